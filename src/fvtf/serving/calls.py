"""From a request's body to the Python call, and its result to JSON values. Each of these blocks."""

from collections.abc import Callable
from itertools import compress
from typing import Any

import polars as pl

from fvtf.console import collected_notes
from fvtf.data.query import Query
from fvtf.data.schema import ITEM, USER, Schema
from fvtf.errors import DataError, FvtfError
from fvtf.io import pictures
from fvtf.io.roles import plain
from fvtf.pipeline.api import Recommender
from fvtf.pipeline.queries.lists import Answer
from fvtf.serving import bodies, limits
from fvtf.serving.monitoring import BATCH


def noted(call: Callable[[Recommender, Any], dict], model: Recommender, body: Any) -> dict[str, Any]:
    """What a command would print, such as cells that it cannot read, is a part of the answer: callers see no log."""
    with collected_notes() as notes:
        answer = call(model, body)
    return answer | {"notes": notes} if notes else answer


def recommend_batch(model: Recommender, queries: list[Query]) -> list[Any]:
    """An answer or an error for each query, or None where the user's past is so long that the others would wait."""
    BATCH.observe(len(queries))
    quick = [count <= limits.BATCHED_EVENTS for count in model.browse.event_counts([each.users for each in queries])]
    results = map(_list, model.recommend_each(list(compress(queries, quick))))
    return [next(results) if is_quick else None for is_quick in quick]


def recommend(model: Recommender, body: bodies.Recommend) -> dict[str, Any]:
    if isinstance(answer := _list(*model.recommend_each([body.query()])), Exception):
        raise answer
    return answer


def _list(result: Answer | FvtfError) -> dict[str, Any] | FvtfError:
    if isinstance(result, FvtfError):
        return result
    entries = [{"item": item, "score": score} for item, score in zip(result.items, result.scores, strict=True)]
    return {"items": entries, "notes": result.notes} if result.notes else {"items": entries}


def predict(model: Recommender, body: bodies.Predict) -> dict[str, Any]:
    if not body.rows:
        return {"scores": []}
    scored = model.predict(body.rows, strict=True)
    goals = {goal: scored[f"score_{goal}"].to_list() for goal in model.schema.goals if f"score_{goal}" in scored}
    return {"scores": scored["score"].to_list()} | ({"goals": goals} if goals else {})


def similar(model: Recommender, body: bodies.Similar) -> dict[str, Any]:
    if body.image is not None:
        _pixels(body.image, "The picture")
    found = model.similar(
        body.items or body.item, body.k, image=body.image, text=body.text, by=body.by, user=body.user, **body.options()
    )
    return {"items": _entries(found)}


def popular(model: Recommender, body: bodies.Popular) -> dict[str, Any]:
    return {"items": _entries(model.popular(body.k, days=body.days, trending=body.trending, **body.options()))}


def audience(model: Recommender, body: bodies.Audience) -> dict[str, Any]:
    return {"users": _entries(model.audience(body.item, body.k, exclude=body.exclude, **body.options()))}


def explain(model: Recommender, body: bodies.Explain) -> dict[str, Any]:
    explanation = model.explain(body.user, body.item, liked=body.liked, context=body.context)
    history = [{**past, ITEM: str(past[ITEM])} for past in explanation["history"]]
    return {**explanation, "user": body.user, "item": body.item, "history": history}


def events(model: Recommender, body: bodies.Events) -> dict[str, int]:
    return model.add(events=body.events)


def items(model: Recommender, body: bodies.Items) -> dict[str, int]:
    _refuse_links({name for row in body.items for name in row}, model.schema)
    pixels = 0
    for item, content in body.images.items():
        pixels += _pixels(content, f"The picture of item {item!r}")
        if pixels > limits.MAX_ALL_PIXELS:
            raise DataError(f"The pictures together may have {limits.MAX_ALL_PIXELS:,} pixels. Send them in parts.")
    return model.add(items=body.items or None, images=body.images or None, relist=body.relist)


def remove(model: Recommender, body: bodies.Remove) -> dict[str, int]:
    return model.remove(users=body.users, items=body.items)


def _pixels(picture: bytes, name: str) -> int:
    """Refuses one that is unusable, or over the server's limit, which is lower than the library's."""
    try:
        width, height = pictures.decode(picture, most_pixels=limits.MAX_PIXELS).size
    except DataError as error:
        raise DataError(f"{name} cannot be used: {error}.") from None
    return width * height


def _refuse_links(names: set[str], schema: Schema) -> None:
    """A picture column holds paths and URLs, which the library would open. Names match loosely, as they do there."""
    linked = {plain(name) for c in schema.items if c.kind == "image" for name in (c.name, c.source or c.name)}
    for name in names:
        if plain(name) in linked:
            raise DataError(f"items: {name!r} would be a path or a URL. Send pictures in base64, under 'images'.")


def _entries(frame: pl.DataFrame) -> list[dict[str, Any]]:
    ids = [name for name in (USER, ITEM) if name in frame]
    return frame.drop("rank").with_columns(pl.col(ids).cast(pl.String)).to_dicts()
