"""Load a folder's model, and put another in its place while servers write to it. No acknowledged write is lost.

Whoever replaces a model holds `folder.replacing`. The journal's lock is taken only for the last moment.
"""

from collections.abc import Callable
from pathlib import Path

from fvtf.errors import FolderError
from fvtf.pipeline.model import Model
from fvtf.pipeline.writes.applying import apply
from fvtf.pipeline.writes.carrying import Handover, translated
from fvtf.pipeline.writes.merging import Reading
from fvtf.storage import folder, journal, leftovers, migrations
from fvtf.storage.destination import check_replaceable, holds_writes
from fvtf.storage.erasures import Erasures
from fvtf.storage.folder import Manifest
from fvtf.storage.journal import Change, Entry, Position


def load_model(path: Path, device: str) -> tuple[Model, Position]:
    """Without a lock: if a writer deletes the snapshot meanwhile, there is a newer one to read."""
    while True:
        manifest = folder.read_manifest(path)
        try:
            return _load(path, manifest, device)
        except FolderError:
            if folder.read_manifest(path) == manifest:
                raise


def news_of(path: Path, position: Position) -> tuple[list[Entry], Position] | None:
    """The entries after `position`. None if the model there has to be loaded anew."""
    try:
        manifest = folder.read_manifest(path)
        news = journal.read(path, position) if manifest.snapshot == position.snapshot else None
    except FolderError:
        if folder.read_manifest(path).snapshot == position.snapshot:
            raise
        return None
    return None if news and news[0] and manifest.fvtf_format < folder.FORMAT else news


def succeed(path: Path, model: Model, position: Position, erasures: Erasures, *, learned: bool) -> Position:
    """With a changed copy of the folder's own model, which holds its journal up to `position` and had `erasures`."""
    current, reading = folder.read_manifest(path), Reading.of(model.data)

    def late() -> list[Change]:
        changes = _changes_after(path, position)
        return translated(changes, reading, reading, model.ledger.erasures - erasures, model.config.device)

    return _replace(path, model, current, current if learned else current.previous, late)


def install(path: Path, model: Model, *, fresh: bool = False) -> Position:
    """With a model from another training. It takes over all that the folder was told."""
    current = folder.read_manifest(path) if (path / folder.MANIFEST).exists() else None
    if holds_writes(path):
        end = _take_over(path, model, None, current, fresh=fresh)
    else:

        def late() -> list[Change]:
            check_replaceable(path)
            if not holds_writes(path):
                return []
            assert current
            old, _ = _load(path, current, "cpu", replay=False)  # its first writes came this very moment
            return Handover(old, model, fresh=fresh).late(_changes_after(path, Position(current.snapshot)))

        end = _replace(path, model, None, current, late)
    with folder.writing(path):
        leftovers.clear_checkpoint(path)
    return end


def roll_back(path: Path, device: str) -> tuple[Model, Position]:
    """With the model before the last training or update, and all that the folder has been told since."""
    if (previous := folder.read_manifest(path).previous) is None:
        raise FolderError(
            f"{path} holds no earlier model. It keeps one from each training or update until the next, "
            "and none after a rollback or after a user is erased."
        )
    model = _load(path, previous, device)[0]
    return model, _take_over(path, model, previous, None)


def _take_over(
    path: Path, model: Model, parent: Manifest | None, previous: Manifest | None, fresh: bool = False
) -> Position:
    old, position = load_model(path, "cpu")
    handover = Handover(old, model, fresh=fresh)
    handover.carry_ledger()
    return _replace(path, model, parent, previous, lambda: handover.late(_changes_after(path, position)))


def _replace(
    path: Path, model: Model, parent: Manifest | None, previous: Manifest | None, late: Callable[[], list[Change]]
) -> Position:
    """`late` gives the writes that came while the snapshot was written. They start its journal, and the model's."""
    erasures = len(model.ledger.erasures)
    if erasures > (folder.read_manifest(path).erasures if (path / folder.MANIFEST).exists() else 0):
        leftovers.clear(path)
        previous = None
    manifest = folder.write_snapshot(path, model.snapshot(), parent)._replace(
        holds_writes=bool(model.ledger), erasures=erasures, previous=previous and previous._replace(previous=None)
    )
    start = journal.create(path, manifest.snapshot)
    with folder.locked(path, "journal"):
        entries = journal.entries_of(late())
        with journal.appending(path, start, entries) as end:
            apply(model, journal.changes_of(entries))
        folder.publish(path, manifest)
    return end


def _changes_after(path: Path, position: Position) -> list[Change]:
    if (news := news_of(path, position)) is None:
        raise FolderError(f"The model in {path} was changed by other means meanwhile, and is left as it is. Try again.")
    return journal.changes_of(news[0])


def _load(path: Path, manifest: Manifest, device: str, *, replay: bool = True) -> tuple[Model, Position]:
    news = journal.read(path, Position(manifest.snapshot))
    snapshot = folder.read_snapshot(path, manifest)
    assert news
    changes = journal.changes_of(news[0] if replay else [])
    try:
        if manifest.fvtf_format == 1:
            snapshot, changes = migrations.from_format_1(snapshot, changes, holds_writes=manifest.holds_writes)
        model = Model.restore(snapshot, device)
    except (LookupError, TypeError, ValueError) as error:
        raise folder.damaged(path, f"its parts do not fit together ({error!r:.200})") from error
    apply(model, changes)
    return model, news[1]
