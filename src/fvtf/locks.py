"""A lock that any number of readers share."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

PATIENCE = 0.02  # seconds for which a writer first keeps new readers waiting behind a slow one


class SharedLock:
    """A writer waits for the readers that are in, and later readers wait for it. A reader may enter again.

    Behind a slow reader, the writer lets the later ones pass. Its patience doubles each time, so its turn does come.
    """

    def __init__(self) -> None:
        self._turnstile, self._changed = threading.Lock(), threading.Condition()
        self._readers: dict[int, object] = {}  # by thread, a mark of its present read

    @contextmanager
    def shared(self) -> Iterator[None]:
        if (thread := threading.get_ident()) in self._readers:
            yield
            return
        try:
            with self._turnstile, self._changed:
                self._readers[thread] = object()
            yield
        finally:
            with self._changed:
                self._readers.pop(thread, None)
                self._changed.notify_all()

    @contextmanager
    def exclusive(self) -> Iterator[None]:
        if threading.get_ident() in self._readers:
            raise RuntimeError("A thread that reads a model cannot change it meanwhile.")
        patience = PATIENCE
        while True:
            with self._turnstile:
                with self._changed:
                    self._changed.wait_for(lambda: not self._readers, patience)
                    slow = set(self._readers.values())
                if not slow:
                    yield
                    return
            with self._changed:
                while not slow.isdisjoint(self._readers.values()):
                    self._changed.wait()
            patience *= 2
