"""The calls. Whatever touches the model runs in a thread, so the event loop never waits for it."""

import asyncio
from collections import defaultdict
from collections.abc import Awaitable, Callable
from ctypes import c_int64
from functools import cache, partial
from pathlib import Path
from typing import Any

from anyio import CapacityLimiter
from anyio.to_thread import run_sync
from fastapi import APIRouter, FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse, JSONResponse
from prometheus_client import CONTENT_TYPE_LATEST
from starlette.middleware.cors import CORSMiddleware
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp

import fvtf
from fvtf.errors import FolderError, FvtfError
from fvtf.io.tables import FrameKind
from fvtf.pipeline.api import Recommender
from fvtf.serving import answers, bodies, calls
from fvtf.serving.batching import Batcher
from fvtf.serving.browsing import browsing
from fvtf.serving.following import Follower
from fvtf.serving.guard import Access, Guard
from fvtf.serving.monitoring import Stopwatch, report
from fvtf.serving.receiving import LARGE_AT_ONCE, JsonRoute, StrictRoute, describe

STATIC = Path(__file__).parent / "static"
THREADS = 4  # for each call
TYPES = {".html": "text/html", ".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml"}


def create_app(model: Recommender, access: Access | None = None, stamp: c_int64 | None = None) -> ASGIApp:
    """`stamp` is for a worker among several: see `Follower`."""
    access, follower = access or Access(), Follower(model, stamp)
    app = FastAPI(
        lifespan=follower.lifespan,
        title="fvtf",
        version=fvtf.__version__,
        description="Ids go in as strings or numbers, and come back as strings.",
        openapi_tags=[{"name": name} for name in ("Ask", "Write", "Browse", "Operate")],
        docs_url=None,  # FastAPI's own pages load their scripts from elsewhere
        redoc_url=None,
        responses={422: {"model": answers.Refusal, "description": "A mistake in the request"}},
    )
    app.router.route_class = StrictRoute
    model.frames = FrameKind.POLARS
    app.state.large_bodies = defaultdict(partial(asyncio.Semaphore, LARGE_AT_ONCE))
    app.state.follower = follower

    @app.get("/health", tags=["Operate"], summary="Whether the server is up")
    async def health() -> dict[str, str]:
        return {"status": "ok"}

    _add_calls(app.router, model, follower)
    app.include_router(browsing(model, follower))

    @app.get("/metrics", tags=["Operate"], summary="Prometheus metrics", response_class=Response)
    def metrics() -> Response:
        return Response(report(), media_type=CONTENT_TYPE_LATEST)

    for path, name in {"/": "index.html", "/docs": "docs.html"}.items():
        app.add_route(path, partial(_file, STATIC / name), include_in_schema=False)
    for file in STATIC.iterdir():
        app.add_route(f"/static/{file.name}", partial(_file, file), include_in_schema=False)
    for kind in (FvtfError, RequestValidationError, ClientDisconnect):
        app.add_exception_handler(kind, _refuse)
    app.add_middleware(Guard, access=access)
    app.add_middleware(Stopwatch)
    if not access.origins:
        return app
    # Around it all, so that a preflight needs no token and a page can read any refusal.
    return CORSMiddleware(app, access.origins, ["*"], ["Authorization"], allow_private_network=True, max_age=7200)


def _add_calls(router: APIRouter, model: Recommender, follower: Follower) -> None:
    batcher = Batcher(partial(calls.recommend_batch, model))
    # Each kind of slow work has its own threads, so that a queue of one kind holds up no other.
    lanes = cache(lambda call, kind: CapacityLimiter(1 if kind else THREADS))

    def run(call: Callable, body: Any, kind: str | None = None) -> Awaitable:
        """Work of a named `kind` takes much memory or all cores, so it takes turns."""
        return run_sync(calls.noted, call, model, body, limiter=lanes(call, kind))

    async def write(call: Callable, body: Any, kind: str | None = None) -> Any:
        answer = await run(call, body, kind)
        follower.wrote()
        return answer

    def post(path: str, tag: str, summary: str, answer: Any) -> Callable[[Callable], None]:
        options = {"methods": ["POST"], "tags": [tag], "summary": summary, "response_model": answer}
        return partial(router.add_api_route, path, route_class_override=JsonRoute, **options)

    @post("/recommend", "Ask", "The best items for a user or a visitor", answers.Recommendations)
    async def recommend(body: bodies.Recommend) -> Any:
        """Filters and seen items apply before the cut. `score` is what /predict gives."""
        batched = body.is_quick and not (query := body.query()).has_rules
        return (batched and await batcher.ask(query)) or await run(calls.recommend, body)

    @post("/predict", "Ask", "The probability of a click, for each row", answers.Scores)
    async def predict(body: bodies.Predict) -> Any:
        """An unknown user or item is scored from what is known."""
        return await run(calls.predict, body)

    @post("/similar", "Ask", "What is like or goes with some items, a picture or words", answers.Neighbours)
    async def similar(body: bodies.Similar) -> Any:
        """Give one of `item`, `items`, `image` and `text`. A picture or a text is kept nowhere."""
        return await run(calls.similar, body, None if body.item or body.items else "words" if body.text else "photo")

    @post("/popular", "Ask", "Best sellers, or what is trending", answers.Recommendations)
    async def popular(body: bodies.Popular) -> Any:
        """`score` is the number of likes, or for a trend how many standard deviations it is above the expected."""
        return await run(calls.popular, body)

    @post("/audience", "Ask", "The best users for an item", answers.Audience)
    async def audience(body: bodies.Audience) -> Any:
        """The item may be new. `score` is what /predict gives."""
        return await run(calls.audience, body)

    @post("/explain", "Ask", "What moved a score", answers.Explanation)
    async def explain(body: bodies.Explain) -> Any:
        """How far each past item and each field moved it, in log odds."""
        return await run(calls.explain, body)

    @post("/events", "Write", "Add events", answers.Written)
    async def events(body: bodies.Events) -> Any:
        """They are on disk when the answer comes, and count as history from then on."""
        return await write(calls.events, body)

    @post("/items", "Write", "Insert or change items and their pictures", answers.Written)
    async def items(body: bodies.Items) -> Any:
        """They are on disk when the answer comes, and can be recommended with no training."""
        return await write(calls.items, body, "pictures" if body.images else None)

    @post("/remove", "Write", "Erase users and delist items", answers.Removed)
    async def remove(body: bodies.Remove) -> Any:
        """An erasure rewrites the model folder, so send many users in one call. Other calls go on meanwhile."""
        return await write(calls.remove, body, "erasing" if body.users else None)

    @router.delete("/users/{user:path}", tags=["Write"], summary="Erase a user")
    async def erase(user: bodies.Id) -> dict[str, Any]:
        return await write(calls.remove, bodies.Remove(users=(user,)), "erasing")

    @router.delete("/items/{item:path}", tags=["Write"], summary="Delist an item")
    async def delist(item: bodies.Id) -> dict[str, Any]:
        return await write(calls.remove, bodies.Remove(items=(item,)))


async def _file(path: Path, _: Request) -> Response:
    """Its type is not guessed: on Windows the guess comes from the registry, where it is often wrong."""
    return FileResponse(path, media_type=TYPES.get(path.suffix))


async def _refuse(_: Request, error: Exception) -> Response:
    message = describe(error.errors()[0]) if isinstance(error, RequestValidationError) else str(error)
    if isinstance(error, FolderError):  # no mistake of the caller's, and the rest of its message is for an operator
        return JSONResponse({"detail": f"{message.partition('. ')[0].rstrip('.')}. Send the request again later."}, 503)
    return JSONResponse({"detail": message}, 422)
