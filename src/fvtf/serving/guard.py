"""Who may ask. A browser lets any site's page send requests to this machine, so loopback alone is no protection."""

import hmac
import ipaddress
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from urllib.parse import urlsplit

from fastapi import HTTPException
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from fvtf.errors import ConfigError

PAGES = ("/", "/docs")
OPEN = (*PAGES, "/health", "/openapi.json")  # these and /static/ say nothing about the model, and need no token
LISTS = ("/recommend", "/similar", "/popular")  # all that the read token may call
READER = "fvtf.reader"  # in a request's scope: the Access, if it came with the read token
ON_EVERY_ANSWER = [
    (b"x-content-type-options", b"nosniff"),
    (b"cross-origin-resource-policy", b"same-origin"),
    (b"cache-control", b"no-store"),
]
POLICY = (
    b"content-security-policy",
    b"default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' blob:; connect-src 'self'; "
    b"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'",
)


@dataclass(frozen=True)
class Access:
    """`host` is the name that the server was started with. An empty token is none."""

    host: str = "127.0.0.1"
    token: str = ""
    read_token: str = ""
    origins: Sequence[str] = ()

    def __post_init__(self) -> None:
        if not re.fullmatch(r"[!-~]*", self.token + self.read_token):
            raise ConfigError("A token goes into a header, so it may hold only ASCII letters, digits and punctuation.")
        if (self.read_token or self.origins) and self.token in ("", self.read_token):
            raise ConfigError(
                "A read token or an allowed origin needs a secret token beside it. Set FVTF_TOKEN to a long random "
                "string that no page holds."
            )
        for origin in self.origins:
            if not re.fullmatch(r"https?://([a-z0-9_.-]+|\[[0-9a-f:]+\])(:\d+)?", origin):
                raise ConfigError(f"{origin[:100]!r} is not an origin. Name each in full, like https://shop.example.")

    def check_signed(self, user: str, signature: str) -> None:
        """Anyone may hold the read token, and what a list lacks tells what its user has seen."""
        right = hmac.new(self.token.encode(), user.encode(), "sha256").hexdigest()
        if not hmac.compare_digest(signature.lower().encode(), right.encode()):
            raise HTTPException(
                403,
                "With the read token, `user` needs its `signature`: the HMAC-SHA256 of the id under the secret "
                "token, in hex. Have your back end make it, or send `liked` or `history` in place of `user`.",
            )


def as_origin(address: str) -> str:
    """As a browser spells it."""
    return re.sub(r"^(http://.*):80$|^(https://.*):443$", r"\1\2", address.lower().removesuffix("/"))


class Guard:
    def __init__(self, app: ASGIApp, access: Access) -> None:
        self.app, self.access = app, access

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        path = scope["path"]
        static = path.startswith("/static/")

        async def send_guarded(message: Message) -> None:
            if message["type"] == "http.response.start":
                policy = [POLICY] if static or path in PAGES else []
                message["headers"] = [*message["headers"], *ON_EVERY_ANSWER, *policy]
            await send(message)

        headers = dict(scope["headers"])
        refusal = self._by_site(scope, headers)
        if not refusal and self.access.token and not (static or path in OPEN):
            refusal = self._by_token(scope, headers)
        await (refusal or self.app)(scope, receive, send_guarded)

    def _by_site(self, scope: Scope, headers: Mapping[bytes, bytes]) -> JSONResponse | None:
        host = headers.get(b"host", b"")
        # Another site can point its own name at 127.0.0.1, and its page then counts as one of ours. It has no token.
        if not self.access.token and not _is_local(host, self.access.host):
            return _refuse(403, "Without a token this server answers only to localhost. Start it with a token.")
        if not _from_elsewhere(headers, host) or (scope["method"] == "GET" and scope["path"] in PAGES):
            return None
        if headers.get(b"origin", b"").decode("latin-1") in self.access.origins:
            return None
        return _refuse(403, "This page's origin is not among those that may call this server.")

    def _by_token(self, scope: Scope, headers: Mapping[bytes, bytes]) -> JSONResponse | None:
        scheme, _, given = headers.get(b"authorization", b"").partition(b" ")
        if scheme.lower() == b"bearer" and (given := given.strip()):
            if hmac.compare_digest(given, self.access.token.encode()):
                return None
            if hmac.compare_digest(given, self.access.read_token.encode()):
                scope[READER] = self.access
                allowed = scope["method"] == "POST" and scope["path"] in LISTS
                return None if allowed else _refuse(403, f"The read token allows only POST to {', '.join(LISTS)}.")
        message = "The token is missing or wrong. Send the header 'Authorization: Bearer TOKEN'."
        return _refuse(401, message, {"www-authenticate": "Bearer"})


def _from_elsewhere(headers: Mapping[bytes, bytes], host: bytes) -> bool:
    """Browsers send Sec-Fetch-Site to secure and local addresses, and else Origin. Other programs send neither."""
    if site := headers.get(b"sec-fetch-site"):
        return site not in (b"same-origin", b"none")
    return b"origin" in headers and headers[b"origin"].partition(b"://")[2] != host


@lru_cache(maxsize=16)
def _is_local(host: bytes, own_name: str) -> bool:
    try:
        name = urlsplit("//" + host.decode("latin-1")).hostname or ""
        return name in ("localhost", own_name.lower()) or ipaddress.ip_address(name).is_loopback
    except ValueError:
        return False


def _refuse(status: int, message: str, headers: dict[str, str] | None = None) -> JSONResponse:
    return JSONResponse({"detail": message}, status, headers)
