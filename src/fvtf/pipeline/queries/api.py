"""The calls of a Recommender that change nothing."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Unpack

import polars as pl

from fvtf.data.ids import as_ids
from fvtf.data.query import EVERYONE, AudienceQuery, By, Exclude, Likeness, Options, Query
from fvtf.data.schema import Schema
from fvtf.errors import FvtfError
from fvtf.io.tables import FrameKind, Source, frame_kind, like
from fvtf.pipeline.queries import audience, evaluating, explaining, lists, predicting, similar
from fvtf.pipeline.queries.browsing import Browser
from fvtf.pipeline.queries.info import summarise
from fvtf.pipeline.store import Store
from fvtf.training import workers


class Queries:
    """What a trained model can be asked."""

    def __init__(self, store: Store) -> None:
        self.store = store
        self.browse = Browser(store)
        self.frames: FrameKind | None = None  # if set, it stands for the kind of frame that went into training

    @property
    def schema(self) -> Schema:
        """What each column of the tables means."""
        with self.store.reading() as model:
            return model.data.schema

    def refresh(self) -> bool:
        """Take in what other processes did to the folder of a live model, and say whether there was anything."""
        return self.store.refresh()

    def predict(
        self, pairs: Source, *, history: Source | None = None, encoding: str | None = None, strict: bool = False
    ) -> Any:
        """The rows of `pairs`, in order, plus `score` and any `score_<goal>`. `history` adds events for this call.

        `strict` refuses a column that the model does not know, and a cell that it cannot read.
        """
        with self.store.reading() as model:
            scores = predicting.predict(model, pairs, history, encoding, strict)
        return self._frame(scores, pairs)

    def evaluate(
        self, events: Source, *, history: Source | None = None, k: int = 20, encoding: str | None = None
    ) -> dict[str, Any]:
        """Click metrics, overall and for new users and items, and ranking metrics beside those of popularity."""
        with self.store.reading() as model:
            return evaluating.evaluate(model, events, history, k, encoding).metrics

    def recommend(
        self,
        users: Iterable[Any] | Source | None = None,
        k: int = 10,
        *,
        liked: Iterable[Any] = (),
        history: Source | None = None,
        exclude: Exclude = "auto",
        context: Mapping[str, Any] | None = None,
        by: By = "relevance",
        goal: str | None = None,
        **options: Unpack[Options],
    ) -> Any:
        """The columns user, rank, item and score. `users` are ids, or a table with a user column.

        `liked` and `history` add to the users' pasts. With no `users`, the list is for a visitor known only by those.
        `by="score"` orders by the probability alone. `fvtf.Query` describes the `options`: filters and rules.
        """
        query = Query(
            users=users,
            k=k,
            liked=liked,
            history=history,
            exclude=exclude,
            context=context,
            by=by,
            goal=goal,
            **options,
        )
        return self._frame(pl.concat(self.recommend_in_parts(query), how="vertical_relaxed"), users)

    def recommend_all(self, k: int = 10, **options: Any) -> Any:
        """Lists for every known user. It takes the options of `recommend`."""
        return self.recommend(EVERYONE, k, **options)

    def recommend_in_parts(self, query: Query) -> Iterator[pl.DataFrame]:
        """The same lists as Polars frames of some users each, so that they can be streamed to a file."""
        mine = lists.in_parts(self.store, query, slice(workers.rank(), None, workers.count()))
        while parts := [part for part in workers.collect(next(mine, None)) if part is not None]:
            yield from parts

    def recommend_each(self, queries: Sequence[Query]) -> list[lists.Answer | FvtfError]:
        """For each query, which names one user or none, its list or its mistake. Many cost little more than one."""
        with self.store.reading() as model:
            return lists.answer_each(model, queries)

    def similar(
        self,
        item: Any = None,
        k: int = 10,
        *,
        image: str | Path | bytes | None = None,
        text: str | None = None,
        by: Likeness = "alike",
        user: Any = None,
        **options: Unpack[Options],
    ) -> Any:
        """The columns rank, item and similarity, for one item or several, for any picture, or for some words.

        `by="together"` gives what is bought with the items. The order leans to the taste of `user`.
        """
        return self._frame(similar.similar(self.store, Query(users=user, k=k, **options), item, image, text, by))

    def similar_all(self, k: int = 10, *, by: Likeness = "alike", **options: Unpack[Options]) -> Any:
        """The columns for_item, rank, item and similarity, for every listed item."""
        return self._frame(pl.concat(self.similar_in_parts(Query(k=k, **options), by)))

    def similar_in_parts(self, query: Query, by: Likeness = "alike") -> Iterator[pl.DataFrame]:
        """The same as Polars frames of some items each, so that they can be streamed to a file."""
        return similar.similar_in_parts(self.store, query, by)

    def popular(
        self, k: int = 10, *, days: float | None = None, trending: bool = False, **options: Unpack[Options]
    ) -> Any:
        """The columns rank, item and score: the number of likes, in the log's last `days` or ever.

        `trending` ranks by how far they exceed what the days before foretold.
        """
        with self.store.reading() as model:
            found = similar.popular(model, Query(k=k, **options), days, trending)
        return self._frame(found)

    def audience(self, item: Any, k: int = 10, *, exclude: Exclude = "auto", **options: Unpack[Options]) -> Any:
        """The columns rank, user and score: the best users for an item. Its filters and rules are about users."""
        with self.store.reading() as model:
            found = audience.audience(model, item, AudienceQuery(k=k, exclude=exclude, **options))
        return self._frame(found)

    def explain(
        self, user: Any, item: Any, *, liked: Iterable[Any] = (), context: Mapping[str, Any] | None = None
    ) -> dict[str, Any]:
        """The score, and how far each past item and each field moved it. `user` may be None, for a visitor."""
        with self.store.reading() as model:
            return explaining.explain(model, user, item, as_ids(liked), context or {})

    def info(self) -> dict[str, Any]:
        """What the model is, what it knows, and what training measured."""
        with self.store.reading() as model:
            return summarise(model)

    def _frame(self, frame: pl.DataFrame, source: object = None) -> Any:
        if frame_kind(source) is FrameKind.POLARS and not isinstance(source, pl.DataFrame | pl.LazyFrame):
            with self.store.reading() as model:
                source = self.frames or FrameKind(model.report["frames"])
        return like(frame, source)
