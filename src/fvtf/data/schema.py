"""What each column of the user's tables means. Saved with the model, so that later files are read alike."""

from fvtf.config import Kind, Strict

USER, ITEM, LABEL, TIME = "user", "item", "label", "time"


class Column(Strict):
    name: str
    kind: Kind


class Schema(Strict):
    """The roles hold the user's own column names; read tables use USER, ITEM, LABEL and TIME instead."""

    user: str
    item: str
    label: str | None = None
    time: str | None = None
    context: tuple[Column, ...] = ()
    users: tuple[Column, ...] = ()
    items: tuple[Column, ...] = ()
