"""A table of results, for a terminal, a page, Markdown and a spreadsheet."""

import csv
import io
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import rich.table
from rich.text import Text

from fvtf.console import table_of
from fvtf.experiments.intervals import Arm, Interval, difference


@dataclass(frozen=True)
class Table:
    header: Sequence[str]
    rows: Sequence[Sequence[str]]

    def __rich__(self) -> rich.table.Table:
        table = table_of()
        for name in self.header:
            table.add_column(Text(name), overflow="fold")
        for row in self.rows:
            table.add_row(*map(Text, row))
        return table

    def markdown(self) -> str:
        lines = [self.header, ["---"] * len(self.header), *self.rows]
        return "\n".join("| " + " | ".join(re.sub(r"([|<\\])", r"\\\1", c) for c in line) + " |" for line in lines)


def number(value: float | None, form: str = ".4f") -> str:
    return "" if value is None or math.isnan(value) else format(value, form)


def interval(gap: Interval, form: str = "+.4f") -> str:
    return f"{gap.value:{form}} ({gap.low:{form}} to {gap.high:{form}})"


def with_spread(arm: Arm, measure: str) -> str:
    return " ± ".join(filter(None, (number(arm.mean(measure)), number(arm.spread(measure)))))


def against(arms: Sequence[Arm], reference: Arm) -> tuple[Table, list[dict[str, Any]]]:
    """Each arm's means and its gap to the reference: as a table to read, and as records in full precision."""
    rows, records = [], []
    for arm in arms:
        gap = Interval(0.0, 0.0, 0.0) if arm is reference else difference([arm], [reference])
        shown = "" if arm is reference else interval(gap)
        rows.append([arm.name, with_spread(arm, "auc"), with_spread(arm, "logloss"), shown])
        record: dict[str, Any] = {"model": arm.name, "seeds": len(arm.runs)}
        for measure in ("auc", "logloss", "user_auc", "calibration_error"):
            record |= {measure: arm.mean(measure), f"{measure}_sd": arm.spread(measure)}
        records.append(record | {"against": reference.name, "gap": gap.value, "gap_low": gap.low, "gap_high": gap.high})
    return Table(["model", "AUC", "log loss", f"AUC less {reference.name} (95%)"], rows), records


def gap_of(record: dict[str, Any]) -> Interval:
    """Of a record from `against`."""
    return Interval(record["gap"], record["gap_low"], record["gap_high"])


def as_csv(records: Sequence[dict[str, Any]]) -> str:
    """Text that a spreadsheet would run as a formula gets an apostrophe before it."""

    def cell(value: Any) -> Any:
        if isinstance(value, str):
            return "'" + value if value.lstrip().startswith(("=", "+", "-", "@")) else value
        return "" if value is None or math.isnan(value) else value

    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows([records[0], *(map(cell, record.values()) for record in records)])
    return text.getvalue()
