"""Why a pair has its score: score it again without each past item, and without each field."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from fvtf.console import say
from fvtf.data.content import ENCODED
from fvtf.data.entities import UNKNOWN
from fvtf.data.events import Events
from fvtf.data.examples import Instances
from fvtf.data.fields import Coded
from fvtf.data.history import Past
from fvtf.data.ids import as_ids
from fvtf.data.schema import Entity
from fvtf.pipeline.model import Scorer
from fvtf.pipeline.queries.catalogue import item_rows, some_rows
from fvtf.pipeline.queries.predicting import count_unseen
from fvtf.pipeline.queries.situation import neutral_context, with_liked

MAX_ITEMS = 200  # the latest past items, each of which is left out in turn
MAX_EVENTS = 2_500  # of the past on which effects are measured, since each effect costs a pass over it


def explain(scorer: Scorer, user: Any, item: Any, liked: Sequence[Any], context: Mapping[str, Any]) -> dict[str, Any]:
    """An effect is the score's log odds less those without the thing. Effects overlap, so they need not add up."""
    user_id = None if user is None else as_ids([user])[0]
    users, items = scorer.data.users.rows([user_id]), item_rows(scorer.data, [item])
    past = with_liked(scorer.data, scorer.data.history.of(users), [some_rows(scorer.data, liked, "liked items")])
    row = Events(users, items, scorer.data.now_of(past), np.zeros(1, np.int8), neutral_context(scorer.data, context))
    count_unseen(scorer.data, row.context)
    score = scorer.probabilities(Instances(row, np.zeros(1, np.int32), past, row.item))[0]
    past = _shortened(past, items[0])
    fields = [*_side_effects(scorer, "user", row, past), *_side_effects(scorer, "item", row, past)]
    fields += _context_effects(scorer, row, past, context)
    return {
        "user": None if user_id is None else scorer.data.as_given("user", pl.Series([user_id]))[0],
        "item": scorer.data.outward("item", items)[0],
        "score": float(score),
        "history": _largest_first(_past_effects(scorer, row, past)),
        "fields": _largest_first(fields),
    }


def _shortened(past: Past, item: int) -> Past:
    """The latest events, and the latest with the item itself."""
    if len(past.item) <= MAX_EVENTS:
        return past
    say(f"The score rests on all {len(past.item):,} events of this user, and the effects on the last {MAX_EVENTS:,}.")
    keep = np.zeros(len(past.item), bool)
    keep[-MAX_EVENTS:] = keep[np.flatnonzero(past.item == item)[-MAX_ITEMS:]] = True
    return past.where(keep)


def _past_effects(scorer: Scorer, row: Events, past: Past) -> list[dict[str, Any]]:
    met, back = np.unique(past.item[::-1], return_index=True)
    latest = np.argsort(back)[:MAX_ITEMS]
    met, labels = met[latest], past.label[::-1][back[latest]]
    copies = np.zeros(1 + len(met), np.int64)
    variants = past.take(copies)
    variants = variants.where(variants.item != np.append(-1, met)[variants.owner])
    rows = row.take(copies)
    if not scorer.data.schema.time:
        # Without times a score may also rest on what training learned of the user, which cannot forget an item. So the
        # items are weighed for a user with the same features and past, who is known by those alone.
        scorer = scorer.take("user", np.append(UNKNOWN, row.user), cold=True)
        rows = replace(rows, user=np.ones_like(rows.user))
    effects = _effects(scorer, rows, np.arange(len(rows)), variants)
    columns = zip(scorer.data.outward("item", met), labels.tolist(), effects, strict=True)
    return [{"item": item, "label": label, "effect": effect} for item, label, effect in columns]


def _side_effects(scorer: Scorer, side: Entity, row: Events, past: Past) -> list[dict[str, Any]]:
    """Each field is emptied in a copy of the user or the item."""
    own = getattr(row, side)
    record = scorer.data.side(side).records(own)
    names = [f.name for f in scorer.data.vocabulary.of(side) if f.kind != "id" and record[f.name].count()]
    content = scorer.data.content[side]
    used = [
        m for m, span in zip(content.modalities, content.spans, strict=True) if _uses(scorer, side, m.kind, own, span)
    ]
    count = 1 + len(names) + len(used)
    others = past.item if side == "item" else own[:0]
    kept, places = np.unique(np.append(own, others), return_inverse=True)
    copy = scorer.take(side, np.concatenate([[UNKNOWN], kept, np.repeat(own, count - 1)]))
    entities, variants = copy.data.side(side), np.append(1 + places[0], 1 + len(kept) + np.arange(count - 1))
    for variant, name in zip(variants[1:], [*names, *(ENCODED + each.name for each in used)], strict=True):
        copy.describe(side, variant[None], entities.records(variant[None]).with_columns(pl.lit(None).alias(name)))
    if side == "item":
        past = past._replace(item=(1 + places[1:]).astype(np.int32))
    rows = row.take(np.zeros(count, np.int64))
    getattr(rows, side)[:] = variants
    pasts = past.take(np.zeros(count, np.int64))
    if side == "item":  # each copy is still the item that the user may have met
        same = pasts.item == variants[0]
        pasts = Past.of(pasts.owner, np.where(same, variants[pasts.owner], pasts.item), *pasts[2:], count)
    values = [
        *(record[name].to_list()[0] for name in names),
        *(record[m.name][0] if m.kind == "text" else None for m in used),
    ]
    columns = zip(
        [*names, *(each.name for each in used)], values, _effects(copy, rows, np.arange(count), pasts), strict=True
    )
    return [{"side": side, "name": name, "value": value, "effect": effect} for name, value, effect in columns]


def _context_effects(scorer: Scorer, row: Events, past: Past, context: Mapping[str, Any]) -> list[dict[str, Any]]:
    less = [neutral_context(scorer.data, {k: v for k, v in context.items() if k != name}) for name in context]
    coded = Coded(*map(np.concatenate, zip(row.context, *less, strict=True)))
    copies = np.zeros(1 + len(less), np.int64)
    effects = _effects(scorer, replace(row.take(copies), context=coded), copies, past)
    columns = zip(context.items(), effects, strict=True)
    return [{"side": "context", "name": name, "value": value, "effect": effect} for (name, value), effect in columns]


def _uses(scorer: Scorer, side: Entity, kind: str, own: np.ndarray, span: slice) -> bool:
    return kind in scorer.ranker.needs(scorer.config).reads and bool(scorer.data.side(side).content[own, span].any())


def _effects(scorer: Scorer, rows: Events, owner: np.ndarray, past: Past) -> list[float]:
    """The first row is the whole pair, and each later one lacks something."""
    scores = scorer.probabilities(Instances(rows, owner, past, rows.item)).astype(np.float64)
    odds = np.log(scores / (1 - scores))
    return (odds[0] - odds[1:]).tolist()


def _largest_first(entries: list[dict[str, Any]]) -> list[dict[str, Any]]:
    return sorted(entries, key=lambda entry: -abs(entry["effect"]))
