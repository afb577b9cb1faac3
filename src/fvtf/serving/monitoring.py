"""What /metrics reports."""

import os
from collections.abc import Iterable
from functools import lru_cache
from pathlib import Path
from time import perf_counter

from prometheus_client import CollectorRegistry, Counter, Histogram, Metric, ProcessCollector, generate_latest
from prometheus_client.multiprocess import MultiProcessCollector
from starlette.types import ASGIApp, Message, Receive, Scope, Send

SHARED_FOLDER = "PROMETHEUS_MULTIPROC_DIR"  # where it is set, each process counts in files of its own there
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


def report() -> bytes:
    return generate_latest(_Workers(None) if SHARED_FOLDER in os.environ else REGISTRY)


class _Workers(MultiProcessCollector):
    """The sum of all workers' counts, and the process metrics of each living one."""

    def collect(self) -> Iterable[Metric]:
        families: dict[str, Metric] = {}
        for pid in sorted({file.stem.rpartition("_")[2] for file in Path(self._path).glob("*.db")}):
            for own in ProcessCollector(pid=pid.__str__, registry=None).collect():
                family = families.setdefault(own.name, Metric(own.name, own.documentation, own.type))
                family.samples += [sample._replace(labels={"pid": pid}) for sample in own.samples]
        return [*super().collect(), *families.values()]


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
