"""Read a request within the limits, and keep a large body off the event loop."""

import asyncio
from collections.abc import Callable, Collection, Coroutine, Mapping
from contextlib import AsyncExitStack
from inspect import signature
from typing import Any, get_type_hints

from fastapi import HTTPException, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.routing import APIRoute
from pydantic import BaseModel, ValidationError
from pydantic_core import from_json, to_json
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from fvtf.serving.guard import READER
from fvtf.serving.limits import MAX_BYTES, MAX_HEAD, MAX_READER_BYTES, MAX_VALUES

SMALL = 2**15  # bytes that are parsed on the event loop
LARGE_AT_ONCE = 4  # further large bodies wait unread, so memory does not grow with the number of callers
UPLOAD_SECONDS = 120
Handler = Callable[[Request], Coroutine[Any, Any, Response]]


class StrictRoute(APIRoute):
    """Refuses a query parameter that the endpoint does not take, which FastAPI would pass over."""

    def get_route_handler(self) -> Handler:
        handle, known = super().get_route_handler(), signature(self.endpoint).parameters.keys() - self.param_convertors

        async def checked(request: Request) -> Response:
            _check_parameters(request, known)
            return await handle(request)

        return checked


class JsonRoute(APIRoute):
    """For `async def endpoint(body: Model)`. FastAPI describes the call, but would parse any size on the loop."""

    def get_route_handler(self) -> Handler:
        endpoint, kind = self.endpoint, get_type_hints(self.endpoint)["body"]

        async def call(request: Request, body: Any) -> Any:
            if READER in request.scope and (user := getattr(body, "user", None)):
                request.scope[READER].check_signed(user, body.signature)
            await request.app.state.follower.catch_up()
            return await endpoint(body)

        async def handle(request: Request) -> Response:
            _check_parameters(request, ())
            headers = dict(request.scope["headers"])
            # A form on another site can send text/plain, but never this type.
            if headers.get(b"content-type", b"").partition(b";")[0].strip().lower() != b"application/json":
                raise HTTPException(415, "Send JSON, with the header 'Content-Type: application/json'.")
            size = int(headers.get(b"content-length", 0))
            _check_size(request, size)
            if 0 < size <= SMALL:
                answer = await call(request, _parse(kind, await request.body()))
            else:
                async with AsyncExitStack() as stack:
                    answer = await call(request, await run_in_threadpool(_parse, kind, await _read(request, stack)))
            return Response(to_json(answer, inf_nan_mode="null"), media_type="application/json")

        return handle


def _check_parameters(request: Request, known: Collection[str]) -> None:
    for name in request.query_params if request.scope["query_string"] else ():
        if name not in known:
            there = f"There are: {', '.join(sorted(known))}" if known else "This call takes none"
            raise HTTPException(422, f"There is no query parameter {name[:60]!r}. {there}.")


def _check_size(request: Request, size: int) -> None:
    if size > (most := MAX_READER_BYTES if READER in request.scope else MAX_BYTES):
        raise HTTPException(413, f"The request is larger than the limit of {most // 10**6} MB. Send it in parts.")


async def _read(request: Request, stack: AsyncExitStack) -> bytearray:
    """A body that turns out large takes a place among LARGE_AT_ONCE, until `stack` closes.

    The read token has places of its own, so that its holders cannot keep writes waiting.
    """
    body = bytearray()
    try:
        async with asyncio.timeout(UPLOAD_SECONDS):
            async for chunk in request.stream():
                if len(body) <= SMALL < len(body) + len(chunk):
                    await stack.enter_async_context(request.app.state.large_bodies[READER in request.scope])
                body += chunk
                _check_size(request, len(body))
    except TimeoutError:
        raise HTTPException(408, f"The request was not read within {UPLOAD_SECONDS} s. Send it in parts.") from None
    return body


def _parse(kind: type[BaseModel], body: bytes | bytearray) -> Any:
    # Parsed, `[],[],...` takes fifty times its size.
    if len(body) > MAX_VALUES and body.count(b",") + body.count(b"[") + body.count(b"{") > MAX_VALUES:
        raise HTTPException(413, f"The request has more than {MAX_VALUES:,} values. Send it in parts.")
    try:
        values = from_json(body)
    except ValueError as error:
        raise HTTPException(422, f"The request is not JSON: {error}.") from None
    try:
        return kind.model_validate(values)
    except ValidationError as error:
        raise HTTPException(422, describe(error.errors()[0])) from None


def describe(problem: Mapping[str, Any]) -> str:
    """One of pydantic's errors as a sentence. It never repeats the input, which may be huge."""
    place = ".".join(str(part)[:60] for part in problem["loc"]) or "The request"
    cause = problem["msg"].removeprefix("Value error, ").replace("a valid tuple", "a list")
    example = ', such as [{"column": "price", "op": "<", "value": 30}]' * (place == "where" and "a list" in cause)
    return f"{place}: {cause}{example}."


class BoundedHead(HttpToolsProtocol):
    """Uvicorn's fast parser would gather a header of any length. With h11, which has a limit, a list costs 29% more."""

    _head = 0

    def data_received(self, data: bytes | memoryview) -> None:
        self._head += len(data)
        super().data_received(data)
        if self._head > MAX_HEAD and not self.transport.is_closing():
            self.send_400_response(f"The URL and headers are longer than the limit of {MAX_HEAD // 1000} kB.")

    def on_body(self, body: bytes) -> None:
        self._head = 0
        super().on_body(body)

    def on_message_complete(self) -> None:
        self._head = 0
        super().on_message_complete()
