"""What each column of the user's tables means. Saved with the model, so that later files are read alike."""

from copy import replace
from typing import Final, Literal

import polars as pl

from fvtf.config import Kind, Strict
from fvtf.errors import ConfigError

USER: Final = "user"
ITEM: Final = "item"
LABEL, TIME = "label", "time"
ROLES = (USER, ITEM, LABEL, TIME)
FURTHER_ROLES = ("session", "order", "request", "position", "weight", "impressions")
REQUEST, WEIGHT = "\x1frequest", "\x1fweight"  # columns of labelled events
GOAL = "\x1fgoal"  # before each goal's name in labelled events. Also the context field that tells a ranker the goal
SHUFFLED = "\x1fshuffled"  # the time of a log that has requests and no times: its requests in a random order
GIVEN = "\x1fgiven "  # before the name of a column that is kept as it was written, only to be given back
PERSONAL = "personal data: never stored"  # a reason to leave a column out
OF_THE_ITEM = "fixed by the item, so it is an item column"  # and another
ADDED = "added after training"  # a reason why no model reads a column

Entity = Literal["user", "item"]
SIDES: tuple[Entity, Entity] = ("user", "item")
Table = Literal["events", "users", "items"]
IdType = Literal["int", "text"]
TimeUnit = Literal["epoch", "s", "ms", "us", "ns", "hour"]  # "epoch": a number's size tells its unit. "hour": 14102100


class Column(Strict):
    """A feature. `source` is its name in the user's table, where that is a role's name and cannot be kept."""

    name: str
    kind: Kind
    source: str | None = None
    separator: str = "|"  # between the values of a multi-valued cell
    decimal_comma: bool = False
    date: bool = False  # a numeric column that holds dates, as days since 1970
    day_first: bool | None = None
    width: int | None = None  # of a vector
    unit: str | None = None  # of a numeric column whose cells name theirs, as in 0.3 kg
    unread: str | None = None  # why no model reads this item column. It is kept for filters


def added_column(cells: pl.Series) -> Column:
    """An item column that training never saw. Its cells stay text, which a filter can also compare as numbers."""
    role = cells.name.removesuffix("_")
    name, source = (role + "_", role) if role in ROLES else (cells.name, None)
    is_list = isinstance(cells.dtype, pl.List) and not cells.dtype.inner.is_nested()
    return Column(name=name, source=source, kind="multi" if is_list else "categorical", unread=ADDED)


class LeftOut(Strict):
    table: Table
    name: str
    reason: str


class Schema(Strict):
    """The roles hold the user's own column names; read tables use USER, ITEM, LABEL and TIME instead."""

    user: str | None = None
    item: str | None = None
    label: str | None = None
    time: str | None = None
    session: str | None = None
    order: str | None = None
    request: str | None = None  # or else the order, whose lines do not see one another either
    position: str | None = None  # it is among the context too
    weight: str | None = None
    impressions: str | None = None
    status: str | None = None  # of an order, which may say that it came to nothing
    goals: tuple[str, ...] = ()  # where there are several: the label, and then the others
    steps: dict[str, str] = {}  # the goals that are steps of a funnel, each with its rule for the label column
    history_goal: str | None = None  # the one whose labels a history holds
    middle_position: str | None = None  # stands in where none is given
    nobody: tuple[str, ...] = ()  # user ids that mean a guest
    guest_prefix: str = ""  # before the visit that is a guest's user id
    anonymous: bool = False  # whether rows without a user are learned from, as nobody's
    funnel: bool = False  # whether a success follows rows for its earlier steps
    faint: float = 0  # in a log of clicks alone, a weight up to which an item was met and hardly liked
    mean_weights: tuple[float, float] = (1, 1)  # of the negative and the positive rows
    context: tuple[Column, ...] = ()
    users: tuple[Column, ...] = ()
    items: tuple[Column, ...] = ()
    left_out: tuple[LeftOut, ...] = ()
    suspects: dict[str, float] = {}  # the context columns that alone predict nearly everything, with their AUC
    positive: str | None = None
    negative: str | None = None
    label_values: tuple[str, ...] = ()  # what the label column held in training, where a rule lists values
    constant_label: str | None = None  # a label column with one value, which makes a log of clicks alone
    header: tuple[str, ...] = ()  # the names of the events' columns, for files that have none
    clock: str | None = None  # the time of day, where `time` holds only the date
    time_unit: TimeUnit = "epoch"
    day_first: bool | None = None
    user_type: IdType = "text"
    item_type: IdType = "text"
    user_keys: tuple[str, ...] = ()  # what the side tables call their keys
    item_keys: tuple[str, ...] = ()
    product: str | None = None  # where items are variants, the item column that names their product
    year_from_title: bool = False
    picture_views: bool = False  # whether picture files are named as in A_1.jpg, for the item A

    def with_item_columns(self, table: pl.DataFrame) -> Schema:
        """Declare the new columns of an item table, as `read_entities` gives it."""
        known = {ITEM, *(column.name for column in self.items)}
        new = [added_column(cells) for cells in table if cells.name not in known and cells.name.isprintable()]
        return replace(self, items=(*self.items, *new)) if new else self

    @property
    def has_catalogue(self) -> bool:
        """Whether training was given an item table, which then says what there is to recommend."""
        return bool(self.item_keys and self.items)

    @property
    def has_pairs(self) -> bool:
        return bool(self.user and self.item)

    @property
    def ids_tell_events_apart(self) -> bool:
        """Otherwise two rows at one time are two events if their context differs."""
        return self.has_pairs and not self.impressions and not self.anonymous

    @property
    def visit(self) -> str | None:
        """The column that tells guests apart."""
        return next((name for name in (self.session, self.order) if name and name != self.user), None)

    @property
    def further_columns(self) -> list[str]:
        """Those of the further roles, which later tables may lack."""
        names = (self.session, self.order, self.request, self.weight, self.impressions, self.status, *self.goals[1:])
        return [name for name in names if name and name not in (self.user, *self.steps)]

    @property
    def roles(self) -> list[tuple[str, str]]:
        """Each column that has a role, and that role."""
        named = [(getattr(self, role), role) for role in (*ROLES, *FURTHER_ROLES, "status")]
        named += [(self.clock, "time of day"), *((goal, "goal") for goal in self.goals[1:])]
        return [each for each in named if each[0] not in (None, SHUFFLED) and each != (self.order, "request")]

    @property
    def of_the_item(self) -> list[str]:
        """The columns of the events that went to the catalogue."""
        return [column.name for column in self.left_out if column.reason == OF_THE_ITEM]

    def goal_number(self, name: str | None) -> int:
        goals = self.goals or (self.label,)
        if name is None or name == self.positive:
            return 0
        if name not in goals:
            raise ConfigError(
                f"The model has no goal {name[:60]!r}. It has: {', '.join(filter(None, goals)) or 'none'}."
            )
        return goals.index(name)

    def require(self, side: Entity, what: str) -> None:
        if not getattr(self, side):
            raise ConfigError(f"The model was trained on a log with no {side} column, so it cannot {what}.")

    def keys(self, side: Entity) -> tuple[str, ...]:
        """The names under which the ids of `side` have come so far."""
        return (getattr(self, side) or side, *getattr(self, f"{side}_keys"))
