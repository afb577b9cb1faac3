"""What was measured, as tables for a person."""

from typing import Any

from rich.console import Group
from rich.table import Table
from rich.text import Text

from fvtf.console import table_of

NOTICEABLE = 0.001  # of AUC
MEASURES = {"AUC": "auc", "log loss": "logloss", "per-user AUC": "user_auc", "calibration error": "calibration_error"}
BASELINES = {
    "popularity": "best sellers",
    "own_items": "own items",
    "item_to_item": "item to item",
    "own_and_item_to_item": "the two added",
}


def describe(metrics: dict[str, Any], baseline: dict[str, Any] | None = None) -> Group:
    clicks = table_of("", "rows", *MEASURES)
    rows = [("all", metrics), ("new users", metrics["new_users"]), ("new items", metrics["new_items"])]
    rows += [("shrunken rates", baseline)] if baseline else []
    for title, row in (*rows, *((f"goal: {name}", row) for name, row in metrics.get("goals", {}).items())):
        if row["rows"]:
            clicks.add_row(Text(title), f"{row['rows']:,}", *_cells(row, *MEASURES.values()))
    parts: list[Any] = [clicks]
    if lists := metrics.get("ranking"):
        parts += ["", describe_lists(lists)]
    if known := metrics.get("known_rows"):
        parts.append(f"\n{already_known(known)}")
    return Group(*parts)


def describe_lists(lists: dict[str, Any]) -> Table:
    asked = f"{lists['questions']:,} next steps" if lists["in_order"] else f"{lists['users']:,} users"
    columns = {"recall": "recall", "ndcg": "NDCG", "coverage": "coverage"}
    if lists["repeats"] is not None:
        columns |= {"repeats": "repeats", "new_finds": "new finds"}
    table = table_of(f"top {lists['k']} for {asked}", *columns.values())
    for title, row in list_rows(lists).items():
        table.add_row(title, *_cells(row, *columns))
    return table


def list_rows(lists: dict[str, Any]) -> dict[str, dict[str, Any]]:
    """The measures of the model and of each baseline, by title."""
    return {"this model": lists} | {title: lists[name] for name, title in BASELINES.items() if name in lists}


def describe_beside(report: dict[str, Any], earlier: dict[str, Any]) -> Table:
    """What two trainings measured."""
    table = table_of("", "rows", *MEASURES)
    for title, training in (("this model", report), ("the earlier model", earlier)):
        row = training.get("test") or training["valid"]
        table.add_row(title, f"{row['rows']:,}", *_cells(row, *MEASURES.values()))
    return table


def describe_suspects(suspects: dict[str, float]) -> list[str]:
    return [
        f"The column {name!r} alone has an AUC of {auc:.2f}. If it is known only after the click, these figures "
        f"will not hold in use: leave it out with --ignore '{name}'."
        for name, auc in suspects.items()
    ]


def already_known(rows: int) -> str:
    return (
        f"The model already holds {rows:,} of these events. They flatter its scores, and lists are made without them, "
        "from what is left of each past. Give later events, or see `fvtf info` for what training measured."
    )


def describe_ablation(ablation: list[dict[str, Any]]) -> Group:
    table, idle = table_of("modality", "known items", "new items", ""), 0
    for row in ablation:
        gains = row["known_items"], row["new_items"]
        known, new = (gain is not None and gain >= NOTICEABLE for gain in gains)
        verdict = "helps" if known else "helps new items" if new else "does not help here"
        table.add_row(Text(row["name"]), *_cells(row, "known_items", "new_items", form="+.4f"), verdict)
        idle += not (known or new)
    caution = ["Two that say the same add nothing to each other, so leave out one at a time."] * (idle > 1)
    return Group(Text("\nAUC that each modality adds to all the rest, on the validation events:"), table, *caution)


def describe_columns(columns: list[dict[str, Any]]) -> Group:
    table, idle = table_of("column", "of", "all rows", "new users or items"), []
    measured = [row for row in columns if row["gain"] is not None]
    for row in sorted(measured, key=lambda row: -row["gain"]):
        if max(row["gain"], row["new"] or 0) >= NOTICEABLE:
            table.add_row(Text(row["name"]), row["side"], *_cells(row, "gain", "new", form="+.4f"))
        else:
            idle.append(row["name"])
    parts: list[Any] = [Text("\nAUC that each column adds to all the rest, on the validation events:")]
    parts += [table] if table.row_count else []
    parts += [Text(f"Under {NOTICEABLE}: {', '.join(idle)}.")] if idle else []
    others = len(columns) - len(measured)
    return Group(*parts, *([f"Not measured: {others:,} columns."] if others else []))


def _cells(row: dict[str, Any], *names: str, form: str = ".4f") -> list[str]:
    return ["" if row[name] is None else format(row[name], form) for name in names]
