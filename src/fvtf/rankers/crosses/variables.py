"""Every field of a row as whole numbers. A number is read as an amount, in coarse and fine bins, and as a code."""

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

import numpy as np

from fvtf.data.events import SECOND, Events
from fvtf.data.feature_store import FeatureStore
from fvtf.data.fields import Side, with_slots

Array = Any  # of NumPy in scoring, and traced in an export
SIDES: tuple[Side, ...] = ("user", "item", "context")
VALUE_BITS = 28
NO_ID = 2**VALUE_BITS - 1  # a value that no user or item has
LEVELS = 2**21  # for each unit of a number's scaled rank, which lies within ±√3
NO_LEVEL = -(2**30)
BINS = (3, 9, 27)
FINEST = 1024  # bins for a number whose exact values hardly recur
TAGS, TAG_SHARE = 12, 0.02  # so many values of a multi-valued field get a variable each, if so many rows have them
HOUR, DAY = 3600, 86_400
CHUNK, CELLS = 2**14, 2**22  # the most rows, and rows × slots, that are coded at once


class Variable(NamedTuple):
    """Its value is `(source − start) // step`, brought below `size` by wrapping or else by clipping."""

    side: Side
    name: str  # of its column; an id has none
    kind: Literal["id", "category", "tag", "number", "bins", "cycle", "period"]
    source: int  # a column of `Variables.values`'s sources; for a tag, its code
    start: int = 0
    step: int = 1
    size: int = 2**VALUE_BITS


class Variables:
    def __init__(self, data: FeatureStore, variables: Sequence[Variable]) -> None:
        self.each = [Variable(*variable) for variable in variables]
        fields = [field for side in SIDES for field in data.vocabulary.of(side)]
        self.missing = np.array([field.missing for field in fields for _ in range(field.slots)], np.int64)
        tags = [variable.source for variable in self.each if variable.kind == "tag"]
        self.tags = np.array(tags, np.int64)
        first_tag = 3 + 2 * len(self.missing)
        self.columns = np.array(
            [first_tag + tags.index(v.source) if v.kind == "tag" else v.source for v in self.each], np.int64
        )
        self.start, self.step, self.size = np.array([v[-3:] for v in self.each], np.int64).reshape(-1, 3).T.copy()
        self.wraps = np.array([variable.kind == "cycle" for variable in self.each], bool)

    def __call__(self, data: FeatureStore, events: Events, ids: Sequence[np.ndarray] | None = None) -> np.ndarray:
        """[variables, rows]. `ids` are the users and items as training numbered them, if `data` numbers them anew."""
        values = np.empty((len(self.each), len(events)), np.int32)
        at_once = min(CHUNK, CELLS // (1 + len(self.missing)))
        for first in range(0, len(events) if self.each else 0, at_once):
            rows = slice(first, first + at_once)
            own_ids = [side[rows] for side in ids or (events.user, events.item)]
            values[:, rows] = self.values(own_ids, events.time[rows] // int(SECOND), *_coded(data, events.take(rows)))
        return values

    def values(self, ids: Sequence[Array], seconds: Array, codes: Array, weights: Array) -> Array:
        """[variables, rows]. `codes` and `weights` have the slots of all `SIDES`."""
        levels = np.where(codes == self.missing, NO_LEVEL, (weights * LEVELS).astype(np.int64))
        tagged = (codes[:, None, :] == self.tags[None, :, None]).sum(2)
        sources = np.hstack([ids[0][:, None], ids[1][:, None], seconds[:, None], codes, levels, tagged])
        steps = (sources[:, self.columns] - self.start) // self.step
        if self.wraps.any():
            steps = np.remainder(steps, self.size, out=steps, where=self.wraps)
        return steps.clip(0, self.size - 1).T

    def only(self, data: FeatureStore, numbers: Sequence[int]) -> Variables:
        return Variables(data, [self.each[number] for number in numbers])


class Rows(NamedTuple):
    """Events to learn from."""

    values: np.ndarray  # [variables, rows]
    user: np.ndarray
    label: np.ndarray
    weight: np.ndarray
    offset: np.ndarray  # a logit to start from

    @staticmethod
    def of(values: np.ndarray, events: Events, logits: np.ndarray) -> Rows:
        weight = np.ones(len(events), np.float32) if events.weight is None else events.weight
        return Rows(values, events.user, events.label.astype(np.float32), weight, logits)

    def take(self, rows: np.ndarray | slice) -> Rows:
        return Rows(self.values[:, rows], *(column[rows] for column in self[1:]))

    def loss(self, logits: np.ndarray) -> float:
        """In nats, over all rows."""
        return float(self.weight @ (np.logaddexp(0, logits, dtype=np.float64) - self.label * logits))


def variables_of(data: FeatureStore, events: Events, *, periods: bool) -> Variables:
    """All that these events offer. `periods` of the log are of use only for rows from the time of training."""
    sampled = min(50_000, CELLS // (1 + sum(field.slots for field in data.vocabulary.fields)))
    codes = _coded(data, events.take(slice(None, None, -(-len(events) // sampled))))[0]
    context = dict(with_slots(data.vocabulary.of("context")))
    found = [Variable("user", "", "id", 0), Variable("item", "", "id", 1)]
    for field, slots in with_slots(field for side in SIDES for field in data.vocabulary.of(side)):
        about = field.side, field.name
        if field.kind == "numeric":
            source, top = 3 + codes.shape[1] + slots.start, int(3**0.5 * LEVELS) + 2
            recurs = field not in context or 2 * len(np.unique(events.context.weights[:, context[field]])) < len(events)
            step = 1 if recurs else 2 * top // FINEST
            found.append(Variable(*about, "number", source, -top - step, step))
            for bins in BINS:  # an empty cell is 0, and the bins follow
                step = 2 * top // bins + 1
                found.append(Variable(*about, "bins", source, -top - step, step, 1 + bins))
        else:
            found.append(Variable(*about, "category", 3 + slots.start))
        if field.kind == "multi":
            tags, counts = np.unique(codes[:, slots][codes[:, slots] > field.other], return_counts=True)
            common = [n for n in np.argsort(-counts, kind="stable")[:TAGS] if counts[n] >= TAG_SHARE * len(codes)]
            found += [Variable(*about, "tag", int(tags[n])) for n in common]
    if time := data.schema.time:
        for step, count in ((4 * HOUR, 6), (HOUR, 24), (DAY, 7)):
            found.append(Variable("context", time, "cycle", 2, 0, step, count))
        first, last = (int(moment // SECOND) for moment in np.quantile(events.time, [0.001, 0.999]))
        for bins in BINS if periods else ():
            found.append(Variable("context", time, "period", 2, first, (last - first) // bins + 1, bins))
    return Variables(data, found)


def _coded(data: FeatureStore, events: Events) -> tuple[np.ndarray, np.ndarray]:
    users, items = data.users, data.items
    codes = np.hstack([users.codes[events.user], items.codes[events.item], events.context.codes])
    return codes, np.hstack([users.weights[events.user], items.weights[events.item], events.context.weights])
