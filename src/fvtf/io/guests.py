"""Rows without a user belong to their session, or else to their order, or else to nobody."""

from copy import replace

import polars as pl

from fvtf.data.ids import id_column
from fvtf.data.numbers import MISSING
from fvtf.data.schema import USER, Schema

NOBODY = [*MISSING, "0", "0.0", "-1", "-1.0", "guest", "anonymous", "anon", "undefined", "(not set)"]
IMPLAUSIBLE = 3  # times the rows of the busiest real user
STRAY = 0.01  # up to this share, rows with neither a user nor a visit are a fault of the log
FEWEST = 20  # rows
VISIT = "\x1fvisit"


def with_guests(schema: Schema, table: pl.DataFrame, where: str) -> Schema:
    """With the ids that mean nobody, and a prefix for guests wherever a visit could have the id of a user."""
    if not schema.user:
        return schema
    users = id_column(table[schema.user], where)
    counts = users.drop_nulls().alias(USER).value_counts()
    suspect = counts[USER].str.to_lowercase().is_in(NOBODY)
    busiest = counts.filter(~suspect)["count"].to_numpy().max(initial=0)
    nobody = counts.filter(suspect & (counts["count"] >= max(IMPLAUSIBLE * busiest, FEWEST)))[USER]
    update: dict = {"nobody": tuple(nobody.sort()) if busiest or schema.visit else ()}
    visits = id_column(table[schema.visit], where) if schema.visit else None
    if visits is not None:
        alike = visits.str.contains(r"^\d+$").any() or visits.is_in(counts.filter(~suspect)[USER].implode()).any()
        update["guest_prefix"] = "guest " if alike else ""
    schema = replace(schema, **update)
    unnamed = users_and_guests(users, visits, schema, joined=False).null_count()
    return replace(schema, anonymous=bool(schema.label) and len(users) > unnamed > max(STRAY * len(users), FEWEST))


def users_and_guests(users: pl.Series, visits: pl.Series | None, schema: Schema, *, joined: bool) -> pl.Series:
    """If `joined`, a guest's rows go to the one user whom other rows of that visit name."""
    if schema.nobody:
        users = users.set(users.is_in(schema.nobody).fill_null(False), None)
    if visits is None or not users.has_nulls():
        return users
    user, visit = pl.col(USER), pl.col(VISIT)
    named = pl.when(visit.is_not_null() & (user.drop_nulls().n_unique().over(VISIT) == 1) & joined).then(
        user.max().over(VISIT)
    )
    rows = pl.DataFrame({USER: users, VISIT: visits})
    return rows.select(pl.coalesce(user, named, schema.guest_prefix + visit))[USER].alias(users.name)
