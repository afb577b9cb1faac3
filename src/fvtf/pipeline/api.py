"""What Python users call. The command line and the server are thin shells over it."""

from collections.abc import Iterable, Mapping, Sequence
from importlib.util import find_spec
from inspect import signature
from pathlib import Path
from typing import Any

from fvtf.config import Config
from fvtf.errors import ConfigError
from fvtf.extras import needs_extra
from fvtf.forks import check_not_forked
from fvtf.io.dataset import Dataset
from fvtf.io.tables import Source
from fvtf.pipeline.learning.resuming import Run
from fvtf.pipeline.queries.api import Queries
from fvtf.pipeline.queries.events import held_events
from fvtf.pipeline.store import Store
from fvtf.pipeline.writes import changes
from fvtf.storage.destination import check_destination
from fvtf.training import workers


class Recommender(Queries):
    """A trained model. `fvtf.train` and `fvtf.load` make one. It may be shared between threads.

    A table is a path, a pandas, Polars or Arrow table, a dict of lists or a list of dicts. Results come in the
    caller's own ids, as the kind of frame that went in: to this call, or else to training.
    """

    def add(
        self,
        *,
        items: Source | Sequence[Source] | None = None,
        users: Source | Sequence[Source] | None = None,
        images: str | Path | Mapping[Any, str | Path | bytes] | None = None,
        vectors: Mapping[str, Source] | None = None,
        events: Source | None = None,
        relist: Iterable[Any] = (),
        encoding: str | None = None,
    ) -> dict[str, int]:
        """Insert or change items, users, pictures and events, with no training, and `relist` delisted items.

        Gives the number of each that was stored.
        """
        return changes.add(
            self.store,
            items=items,
            users=users,
            images=images,
            vectors=vectors or {},
            events=events,
            relist=relist,
            encoding=encoding,
        )

    def remove(self, *, items: Iterable[Any] = (), users: Iterable[Any] = ()) -> dict[str, int]:
        """Delist items, and erase all that is stored about users. Gives the number of each."""
        return changes.remove(self.store, items, users)

    def update(self, events: Source | None = None, *, encoding: str | None = None) -> dict[str, Any]:
        """Train on `events` and on those added since training, from where the model stands."""
        with needs_extra("train"):
            from fvtf.pipeline.learning import updating

            if not find_spec("torch"):  # a quick update does without it, but any update may be a full one
                raise ModuleNotFoundError(name="torch")

        with self.store.rewriting() as model:
            return updating.update(model, events, encoding)

    def rollback(self) -> None:
        """Go back to the model before the last training or update, keeping all writes. The model must be live."""
        self.store.rollback()

    def events(self) -> Any:
        """Every event that the model holds, in the columns of the training events."""
        with self.store.reading() as model:
            events = held_events(model)
        return self._frame(events)

    def save(self, path: str | Path) -> None:
        """Write the model folder. An earlier model there is replaced whole or not at all, and its writes are kept."""
        self.store.save(Path(path))


def train(
    data: Dataset | Source, *, out: str | Path | None = None, resume: bool = False, fresh: bool = False, **settings: Any
) -> Recommender:
    """Fit a model. The settings are those of `fvtf.config.Config`, such as model, seed, effort and split.

    With `out` the model is saved there, and an interrupted run can `resume`. It also learns from what the
    model there was told in use, and keeps that, unless it is `fresh`.
    """
    check_not_forked()
    with needs_extra("train"):
        from fvtf.pipeline.learning import fitting

    if misplaced := [name for name in settings if name in signature(Dataset).parameters]:
        raise ConfigError(
            f"{misplaced[0]} describes the data: write fvtf.train(fvtf.Dataset(events, {misplaced[0]}=...))."
        )
    config = Config.parse(settings)
    folder = None if out is None else Path(out).expanduser()
    if folder:
        check_destination(folder)
    elif resume or fresh:
        raise ConfigError(f"{'resume' if resume else 'fresh'} needs out, the folder of an earlier training.")
    data = data if isinstance(data, Dataset) else Dataset(data)
    model = Recommender(Store(fitting.fit(data, config, Run(folder, resume, fresh) if folder else None)))
    if folder and not workers.rank():
        model.store.install(folder, fresh=fresh)
    return model


def load(path: str | Path, *, device: str = "auto", live: bool = False) -> Recommender:
    """Open a model folder. Changes stay in memory until `save`, unless `live`: then each is on disk when it returns."""
    return Recommender(Store.open(Path(path), device, live=live))
