"""Who may ask. A browser lets any site's page send requests to this machine, so loopback alone is no protection."""

import hmac
import ipaddress
from collections.abc import Mapping
from functools import lru_cache
from urllib.parse import urlsplit

from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

PAGES = ("/", "/docs")
OPEN = (*PAGES, "/health", "/openapi.json")  # these and /static/ say nothing about the model, and need no token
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


class Guard:
    """`name` is the host that the server was started with."""

    def __init__(self, app: ASGIApp, name: str, token: str | None) -> None:
        self.app, self.name, self.token = app, name.lower(), token.encode() if token else None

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

        refusal = self._refusal(scope["method"], path, dict(scope["headers"]), static or path in OPEN)
        await (refusal or self.app)(scope, receive, send_guarded)

    def _refusal(self, method: str, path: str, headers: Mapping[bytes, bytes], is_open: bool) -> JSONResponse | None:
        host = headers.get(b"host", b"")
        # Another site can point its own name at 127.0.0.1, and its page then counts as one of ours. It has no token.
        if not self.token and not _is_local(host, self.name):
            return _refuse(403, "Without a token this server answers only to localhost. Start it with a token.")
        if _from_elsewhere(headers, host) and not (method == "GET" and path in PAGES):
            return _refuse(403, "Pages of other sites may not call this server. Call it from your own back end.")
        if self.token and not is_open:
            scheme, _, given = headers.get(b"authorization", b"").partition(b" ")
            if not hmac.compare_digest(given.strip(), self.token) or scheme.lower() != b"bearer":
                message = "The token is missing or wrong. Send the header 'Authorization: Bearer TOKEN'."
                return _refuse(401, message, {"www-authenticate": "Bearer"})
        return None


def _from_elsewhere(headers: Mapping[bytes, bytes], host: bytes) -> bool:
    """Browsers send Sec-Fetch-Site to secure and local addresses, and else Origin. Other programs send neither."""
    if site := headers.get(b"sec-fetch-site"):
        return site not in (b"same-origin", b"none")
    return b"origin" in headers and headers[b"origin"].partition(b"://")[2] != host


@lru_cache(maxsize=16)
def _is_local(host: bytes, own_name: str) -> bool:
    try:
        name = urlsplit("//" + host.decode("latin-1")).hostname or ""
        return name in ("localhost", own_name) or ipaddress.ip_address(name).is_loopback
    except ValueError:
        return False


def _refuse(status: int, message: str, headers: dict[str, str] | None = None) -> JSONResponse:
    return JSONResponse({"detail": message}, status, headers)
