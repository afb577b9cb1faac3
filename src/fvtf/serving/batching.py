"""Answer the requests that are waiting in one call, which costs little more than a call for one."""

import asyncio
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

MAX_BATCH = 256


class Batcher[Question]:
    """Nobody waits for a batch to fill: it is whatever came while the last one was answered.

    `answer` runs in a thread, and gives a result or an exception for each question.
    """

    def __init__(self, answer: Callable[[list[Question]], Sequence[Any]]) -> None:
        self._answer = answer
        self._thread = ThreadPoolExecutor(1, "batches")
        self._waiting: list[tuple[Question, asyncio.Future]] = []
        self._task: asyncio.Task | None = None

    def ask(self, question: Question) -> asyncio.Future:
        future = asyncio.get_running_loop().create_future()
        self._waiting.append((question, future))
        if self._task is None:
            self._task = asyncio.create_task(self._work())
        return future

    async def _work(self) -> None:
        while self._waiting:
            batch, self._waiting = self._waiting[:MAX_BATCH], self._waiting[MAX_BATCH:]
            questions = [question for question, _ in batch]
            try:
                results = await asyncio.get_running_loop().run_in_executor(self._thread, self._answer, questions)
            except Exception as error:
                results = [error] * len(batch)
            for (_, future), result in zip(batch, results, strict=True):
                if not future.done():
                    (future.set_exception if isinstance(result, Exception) else future.set_result)(result)
        self._task = None
