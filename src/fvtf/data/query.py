"""A request for lists, the same from Python, the command and HTTP."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any, ClassVar, Literal, TypedDict, get_args

from fvtf.data.filters import Call, Filter
from fvtf.data.schema import ITEM, USER, Entity
from fvtf.errors import ConfigError

Exclude = Literal["auto", "seen", "liked", "none"]
By = Literal["relevance", "score"]
Likeness = Literal["alike", "together"]
EVERYONE: Any = object()  # in place of ids: all that the model knows
MAX_K = 10_000


@dataclass(kw_only=True, slots=True)
class Query:
    """Every part is optional, so a visitor of whom nothing is known is an ordinary case."""

    side: ClassVar[Entity] = ITEM  # what is listed, and so what the filters and rules are about
    max_k: ClassVar[int] = MAX_K

    # For whom
    users: Any = None  # an id, ids, a table with a user column, or EVERYONE. None is a visitor
    liked: Any = ()  # items added to each user's past
    history: Any = None  # a table of events added to their users' pasts
    context: Mapping[str, Any] | None = None
    exclude: Exclude = "auto"
    by: By = "relevance"
    goal: str | None = None  # of a model with several: the one to rank by, if not the first

    # Of which items
    k: int = 10
    where: str | Filter | None = None  # SQL, or the tree that it is parsed into
    candidates: Any = None  # ids, or a table with an item column

    # Under which rules
    value: str | None = None  # an item column by which the figure of the order is multiplied
    boost: Any = ()  # pairs or a mapping of a condition and the factor for the items that meet it
    distinct: str | None = None  # an item column, of each of whose values one item comes
    diversity: float = 0.0  # from 0 to 1: how much an item loses for being like those above it
    pin: Any = ()  # items that come first

    encoding: str | None = None  # of the tables that are text files
    strict: bool = False  # whether `history` may hold only columns and cells that the model can read

    def __post_init__(self) -> None:
        check_k(self.k, self.max_k)
        check_choice("exclude", self.exclude, Exclude)
        check_choice("by", self.by, By)
        if not (isinstance(self.diversity, float | Real) and 0 <= self.diversity <= 1):
            raise ConfigError(f"diversity must be a number from 0 to 1, not {self.diversity!r}.")
        if self.boost != ():
            self.boost = tuple(map(_boost, self.boost.items() if isinstance(self.boost, Mapping) else self.boost))

    @property
    def has_rules(self) -> bool:
        return bool(self.boost or self.diversity or len(self.pin)) or (self.value, self.distinct) != (None, None)

    def options(self) -> str:
        """Equal for queries that differ only in `users` and `liked`, which can be ranked together."""
        tables = [
            each if type(each) in (tuple, list) else id(each) for each in (self.history, self.candidates, self.pin)
        ]
        rules = self.where, self.value, self.boost, self.distinct, self.diversity
        return repr((self.k, self.exclude, self.by, self.goal, self.context, self.strict, tables, rules))


class AudienceQuery(Query):
    """For a list of users."""

    side = USER
    max_k = 10_000_000


class Options(TypedDict, total=False):
    """The parts of a Query that every kind of list takes. An audience has no diversity."""

    where: str | Filter | None
    candidates: Any
    value: str | None
    boost: Any
    distinct: str | None
    diversity: float
    pin: Any
    encoding: str | None


def _boost(pair: object) -> tuple[Filter, float]:
    match pair:
        case (str() | Call() as condition, Real() as factor) if 0 < float(factor) < math.inf:
            return condition, float(factor)
    raise ConfigError(f"A boost is a condition and a factor above 0, such as ('price < 20', 1.5), not {pair!r}.")


def check_k(k: object, most: int = MAX_K) -> None:
    if not isinstance(k, int | Integral) or not 1 <= int(k) <= most:
        raise ConfigError(f"k must be a whole number from 1 to {most:,}, not {k!r}.")


def check_choice(name: str, given: object, choices: Any) -> None:
    if given not in get_args(choices):
        raise ConfigError(f"{name} cannot be {given!r}. Choose from {', '.join(get_args(choices))}.")
