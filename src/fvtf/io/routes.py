"""Where a request may go, and through which proxy. Sellers write a catalogue's URLs, so none may reach inwards."""

import os
import socket
from contextlib import suppress
from functools import cache
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network
from typing import Any
from urllib.request import getproxies, proxy_bypass

import httpx

from fvtf.errors import ConfigError, DataError

NAT64 = ip_network("64:ff9b::/96")


class Routes(httpx.BaseTransport):
    """Sees every request, a redirect's too. httpx's own choice of a proxy fails on usual forms of NO_PROXY.

    The extension "secret" is a host and a query for it. That is added here, below the client, which logs every URL.
    """

    def __init__(self) -> None:
        self._allowed = {host.strip(" []") for host in os.environ.get("FVTF_PRIVATE_HOSTS", "").lower().split(",")}
        self._direct = httpx.HTTPTransport()
        proxies = getproxies()
        self._proxies = {name: _proxy(name, proxies[name]) for name in ("http", "https", "all") if proxies.get(name)}
        self._addresses = cache(addresses_of)

    def handle_request(self, request: httpx.Request) -> httpx.Response:
        url, extensions = request.url, dict(request.extensions)
        proxy = self._proxies.get(url.scheme) or self._proxies.get("all")
        if proxy and (proxy_bypass(url.host) or proxy_bypass(url.netloc.decode())):
            proxy = None
        if not self._allowed & {"*", url.host}:
            if any(map(is_private, self._addresses(url.raw_host))):
                raise _refusal(url.host)
            if not proxy:
                extensions["trace"] = lambda event, facts: _check_peer(url.host, event, facts)
        host, query = extensions.pop("secret", (None, None))
        if query and host == url.netloc:
            url = url.copy_merge_params(query)
        sent = httpx.Request(request.method, url, headers=request.headers, stream=request.stream, extensions=extensions)
        return (proxy or self._direct).handle_request(sent)

    def close(self) -> None:
        for transport in (self._direct, *self._proxies.values()):
            transport.close()


def is_private(address: str) -> bool:
    """Whether it is anything but a public host's: private, loopback, link-local, reserved, or one of those in IPv6."""
    found = ip_address(address)
    if isinstance(found, IPv6Address):
        translated = IPv4Address(found.packed[-4:]) if found in NAT64 else None
        found = found.ipv4_mapped or found.sixtofour or translated or found
    site_local = isinstance(found, IPv6Address) and found.is_site_local
    return not found.is_global or found.is_multicast or found.is_reserved or site_local


def addresses_of(host: bytes) -> list[str]:
    """None where it does not resolve here. A proxy may still know it."""
    with suppress(OSError):
        return [str(found[4][0]) for found in socket.getaddrinfo(host, None, type=socket.SOCK_STREAM)]
    return []


def _check_peer(host: str, event: str, facts: dict[str, Any]) -> None:
    """A name can resolve to another address the second time, so the connection is checked before it carries a byte."""
    if event == "connection.connect_tcp.complete":
        stream = facts["return_value"]
        try:
            private = is_private(stream.get_extra_info("server_addr")[0])
        except OSError as error:
            stream.close()
            raise httpx.ConnectError("the connection was dropped") from error
        if private:
            stream.close()
            raise _refusal(host)


def _refusal(host: str) -> DataError:
    return DataError(f"{host} is a private address (if it is your own server, name it in FVTF_PRIVATE_HOSTS)")


def _proxy(scheme: str, url: str) -> httpx.HTTPTransport:
    url = url.replace("socks://", "socks5://", 1) if "://" in url else f"http://{url}"  # GNOME writes the former
    try:
        return httpx.HTTPTransport(proxy=url)
    except ValueError, httpx.InvalidURL:  # their messages may hold the password
        raise ConfigError(f"{scheme.upper()}_PROXY must be an http, https, socks5 or socks5h URL.") from None
