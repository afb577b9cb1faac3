"""A model in memory, kept in step with its folder and shared between threads and processes."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from copy import deepcopy
from pathlib import Path
from threading import RLock
from typing import Self

from fvtf.data.schema import ITEM
from fvtf.errors import FolderError
from fvtf.forks import check_not_forked
from fvtf.locks import SharedLock
from fvtf.pipeline.model import Model
from fvtf.pipeline.swapping import install, load_model, news_of, roll_back, succeed
from fvtf.pipeline.writes.applying import apply
from fvtf.storage import folder, journal, leftovers
from fvtf.storage.destination import check_destination
from fvtf.storage.journal import Change, Entry, Position

MANY_ITEMS = 10_000  # in one write. More are put into a copy of the model, so that readers need not wait


class Store:
    """Locks are taken in this order: the folder's snapshot, `_writer`, the folder's journal, `_memory`."""

    def __init__(self, model: Model) -> None:
        self._model = model
        self._live: Path | None = None  # the folder to which each change goes at once
        self._seen: dict[Path, Position] = {}  # how much of each folder, loaded or saved to, the memory holds
        self._updated = False  # whether `update` has run in memory since the last save
        self._spoilt = False  # whether a live change broke off halfway, so that the memory must be loaded anew
        self._writer, self._memory = RLock(), SharedLock()

    @classmethod
    def open(cls, path: Path, device: str = "auto", *, live: bool = False) -> Self:
        check_not_forked()
        model, position = load_model(path := path.expanduser().absolute(), device)
        store = cls(model)
        store._live, store._seen = path if live else None, {path if live else path.resolve(): position}
        return store

    @contextmanager
    def reading(self) -> Iterator[Model]:
        """The model, which no other thread changes until the block ends. Others may read it meanwhile."""
        check_not_forked()
        while True:
            if self._spoilt and self._live:
                self.refresh()
            with self._memory.shared():
                if not (self._spoilt and self._live):
                    yield self._model
                    return

    def write[Result](self, prepare: Callable[[Model], tuple[Sequence[Change], Result]]) -> Result:
        """Make all of the changes or none. `prepare` sees the model as it stands just before them."""
        self.refresh()  # any long load happens here, where it holds up no other process
        if self._live and folder.read_manifest(self._live).fvtf_format < folder.FORMAT:
            self.save(self._live)  # a journal has the format of its snapshot
        with self._writer, folder.locked(self._live, "journal") if self._live else nullcontext():
            self.refresh()
            with self.reading() as model:
                changes, result = prepare(model)
            entries = journal.entries_of(changes)
            if not self._live:
                with self._memory.exclusive():
                    apply(self._model, journal.changes_of(entries))
            elif entries:
                applied = False
                try:  # applied before the commit, so that no entry is kept that would fail at every later load
                    with journal.appending(self._live, self._seen[self._live], entries) as position:
                        applied = True
                        self._follow(self._live, entries, position)
                except BaseException:
                    self._spoilt |= applied
                    raise
        return result

    def refresh(self) -> bool:
        """Take in what other processes did to a live folder, and say whether there was anything."""
        check_not_forked()
        if not (path := self._live):
            return False
        with self._writer:
            news = None if self._spoilt else news_of(path, self._seen[path])
            if news is None:
                self._swap(path, *load_model(path, self._device))
            elif news[0]:
                self._follow(path, *news)
            return news is None or bool(news[0])

    @contextmanager
    def rewriting(self, *, learns: bool = True) -> Iterator[Model]:
        """A copy to change at will. It becomes the model, on disk too if live, only if the block ends well.

        Meanwhile the earlier model answers, and what is written to a live folder is carried over. If the copy
        `learns`, the folder keeps the earlier model for a rollback.
        """
        check_not_forked()
        if not (path := self._live):
            with self._writer:
                yield (model := self._copy())
                with self._memory.exclusive():
                    self._model, self._updated = model, self._updated or learns
            return
        folder.read_manifest(path)  # a lock would make anew a folder that is gone
        with folder.replacing(path):
            model, position = load_model(path, self._device)
            erasures, updates = model.ledger.erasures, model.report.get("updates")
            yield model
            learned = learns and model.report.get("updates") != updates
            self._adopt(path, model, succeed(path, model, position, erasures, learned=learned))

    def save(self, path: Path) -> None:
        """The folder keeps all that it was told, and a model that is not live takes that in too."""
        path = path.expanduser().resolve()
        if self._live and path == self._live.resolve():
            with self.rewriting(learns=False):
                return
        self.refresh()
        if not self._came_from(path):
            check_destination(path)
        with folder.writing(path):
            path.mkdir(parents=True, exist_ok=True)
        with folder.replacing(path), self._writer:
            model = self._copy()
            if self._came_from(path):
                entries, seen = _owed(path, self._seen[path])
                apply(model, journal.changes_of(entries))
                erasures = model.ledger.erasures.first(folder.read_manifest(path).erasures)
                position = succeed(path, model, seen, erasures, learned=self._updated)
            else:
                position = install(path, model)
            if not self._live:  # a live model follows its own folder alone
                self._swap(path, model, position)
            self._updated = False

    def install(self, path: Path, *, fresh: bool) -> None:
        """`save`, for a model that has just been trained and that nobody else has yet."""
        path = path.expanduser().resolve()
        with folder.writing(path):
            path.mkdir(parents=True, exist_ok=True)
        with folder.replacing(path):
            self._swap(path, self._model, install(path, self._model, fresh=fresh))

    def rollback(self) -> None:
        check_not_forked()
        if not (path := self._live):
            raise FolderError("A rollback changes the model folder. Open that with fvtf.load(folder, live=True).")
        folder.read_manifest(path)
        with folder.replacing(path):
            self._adopt(path, *roll_back(path, self._device))

    def writing_out(self, result: Path | None) -> AbstractContextManager[None]:
        """Wrap the writing of a result that tells of users, so that an erasure finds what a kill leaves of it."""
        home = next(iter(self._seen), None)
        return leftovers.writing_out(home, result) if home and result else nullcontext()

    @property
    def _device(self) -> str:
        return self._model.config.device

    def _copy(self) -> Model:
        with self.reading() as model:
            snapshot = deepcopy(model.snapshot())
        return Model.restore(snapshot, self._device)

    def _came_from(self, path: Path) -> bool:
        if path not in self._seen or not (path / folder.MANIFEST).exists():
            return False
        return folder.lineage(folder.read_manifest(path).snapshot) == folder.lineage(self._seen[path].snapshot)

    def _follow(self, path: Path, entries: Sequence[Entry], end: Position) -> None:
        changes = journal.changes_of(entries)
        if sum(len(table) for kind, table in changes if kind == ITEM) > MANY_ITEMS:
            apply(model := self._copy(), changes)
            return self._swap(path, model, end)
        with self._memory.exclusive():
            try:
                apply(self._model, changes)
                self._seen[path] = end
            except BaseException:
                self._spoilt = True
                raise

    def _adopt(self, path: Path, model: Model, position: Position) -> None:
        """What this process has just put in a live folder, unless another thread has loaded that and gone further."""
        with self._writer:
            if self._seen[path].snapshot != position.snapshot:
                self._swap(path, model, position)

    def _swap(self, path: Path, model: Model, position: Position) -> None:
        with self._writer, self._memory.exclusive():
            self._model, self._seen[path], self._spoilt = model, position, False


def _owed(path: Path, position: Position) -> tuple[list[Entry], Position]:
    if news := news_of(path, position):
        return news
    raise FolderError(
        f"The model in {path} was rewritten after this one was loaded, and saving would undo that. Save to another "
        "folder, or load it again and repeat the changes."
    )
