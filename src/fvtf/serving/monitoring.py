"""What /metrics reports."""

from functools import lru_cache
from time import perf_counter

from prometheus_client import CollectorRegistry, Counter, Histogram, ProcessCollector
from starlette.types import ASGIApp, Message, Receive, Scope, Send

REGISTRY = CollectorRegistry()
ProcessCollector(registry=REGISTRY)
SECONDS = Histogram(
    "fvtf_request_seconds",
    "Time from a request's headers to its answer.",
    ["path", "status"],
    buckets=(0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 5, 30),
    registry=REGISTRY,
)
BATCH = Histogram(
    "fvtf_recommend_batch_size", "Lists that were ranked together.", buckets=(1, 4, 16, 64, 256), registry=REGISTRY
)
REFRESH_FAILURES = Counter("fvtf_refresh_failures", "Looks at the model folder that failed.", registry=REGISTRY)
_series = lru_cache(maxsize=None)(SECONDS.labels)


class Stopwatch:
    """Times every request under its route's path, so that made-up paths add no series."""

    def __init__(self, app: ASGIApp) -> None:
        self.app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        start, status = perf_counter(), 500

        async def send_noted(message: Message) -> None:
            nonlocal status
            status = message.get("status", status)
            await send(message)

        try:
            await self.app(scope, receive, send_noted)
        finally:
            _series(getattr(scope.get("route"), "path", "other"), status).observe(perf_counter() - start)
