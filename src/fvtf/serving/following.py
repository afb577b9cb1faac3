"""Keep the model in step with its folder, to which other workers and commands write too."""

import asyncio
import secrets
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from ctypes import c_int64

from fvtf.console import say
from fvtf.pipeline.api import Recommender
from fvtf.serving.batching import Batcher
from fvtf.serving.monitoring import REFRESH_FAILURES

REFRESH_SECONDS = 0.25


class Follower:
    """`stamp` is memory that all workers share. A write gives it a random value, since a count would need a lock."""

    def __init__(self, model: Recommender, stamp: c_int64 | None) -> None:
        self._model, self._stamp = model, stamp
        self._seen: int | None = None  # the stamp before the last look at the folder
        self._trouble: str | None = None
        self._looks = Batcher(self._look)

    def wrote(self) -> None:
        """Call it before a write is answered."""
        if self._stamp is not None:
            self._stamp.value = secrets.randbits(63)

    async def catch_up(self) -> None:
        """Then the model holds every write that any worker has answered."""
        if self._stamp is not None and self._stamp.value != self._seen:
            await self._looks.ask(None)

    @asynccontextmanager
    async def lifespan(self, _: object) -> AsyncIterator[None]:
        async def follow() -> None:
            while True:
                await asyncio.sleep(REFRESH_SECONDS)
                await self._looks.ask(None)

        task = asyncio.create_task(follow())
        yield
        task.cancel()

    def _look(self, waiting: list[None]) -> list[None]:
        """While the folder cannot be read, the model in memory goes on."""
        stamp = None if self._stamp is None else self._stamp.value
        try:
            self._model.refresh()
            self._trouble = None
        except Exception as error:  # whatever it was, the next look may succeed
            REFRESH_FAILURES.inc()
            if str(error) != self._trouble:
                say(f"Still serving the model in memory. {error}")
            self._trouble = str(error)
        self._seen = stamp
        return waiting
