"""Results on standard output: tables for a person on a terminal, CSV or JSON for a program."""

import json
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import polars as pl
from rich import box
from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from fvtf.console import PlainConsole, say
from fvtf.data.tables import read_table
from fvtf.data.writing import check_destination, write_table

__all__ = ["check_destination", "give", "give_table", "grid", "outline", "reasons", "show"]
SCREEN = 200  # rows shown on a terminal
REASONS = 10


def show(*parts: RenderableType) -> None:
    console = PlainConsole()
    for part in parts:
        console.print(part, soft_wrap=isinstance(part, str))


def give(result: dict[str, Any], describe: Callable[[dict[str, Any]], RenderableType], as_json: bool) -> None:
    if as_json:
        print(json.dumps(result, indent=2))
    else:
        show(describe(result))


def give_table(parts: Iterable[Any], out: Path | None, first: bool = True) -> None:
    """Workers other than the `first` do their share of the work, and write nothing."""
    frames = map(read_table, parts)
    if not first:
        for _ in frames:
            pass
    elif out or not sys.stdout.isatty():
        write_table(frames, out)
    else:
        _show_table(frames)


def _show_table(frames: Iterator[pl.DataFrame]) -> None:
    table = pl.DataFrame()
    for frame in frames:
        if len(table) <= SCREEN:
            table = pl.concat([table, frame], how="diagonal_relaxed")
    show(grid(table.columns, table.head(SCREEN).rows()))
    if len(table) > SCREEN:
        say(f"These are the first {SCREEN} rows. For all of them, give --out FILE or pipe the output.")


def grid(names: Iterable[str], rows: list[tuple[Any, ...]]) -> Table:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
    for at, name in enumerate(names):
        numeric = any(isinstance(row[at], int | float) for row in rows)
        table.add_column(Text(name), justify="right" if numeric else "left", overflow="fold")
    for row in rows:
        table.add_row(*(Text(_cell(value)) for value in row))
    return table


def reasons(explanation: dict[str, Any]) -> RenderableType:
    user = "a visitor" if explanation["user"] is None else f"user {explanation['user']}"
    heading = f"Item {explanation['item']} scores {explanation['score']:.4f} for {user}. Effects are in log odds."
    past = [(each["item"], each["label"], each["effect"]) for each in explanation["history"][:REASONS]]
    fields = [(each["side"], each["name"], each["value"], each["effect"]) for each in explanation["fields"]]
    parts: list[RenderableType] = [Text(heading, style="bold")]
    for names, rows in ((("past item", "title", "effect"), past), (("of", "field", "value", "effect"), fields)):
        parts += ["", grid(names, rows)] if rows else []
    return Group(*parts)


def outline(facts: Mapping[str, Any]) -> Table:
    """Nested facts, a name and its value on each line."""
    table = Table.grid(padding=(0, 2))
    table.add_column(style="bold", no_wrap=True)
    table.add_column(overflow="fold")
    for name, value in facts.items():
        if value in (None, [], {}):
            continue
        if isinstance(value, list) and all(isinstance(row, Mapping) for row in value):
            cell: RenderableType = grid(value[0], [tuple(map(row.get, value[0])) for row in value])
        else:
            cell = outline(value) if isinstance(value, Mapping) else Text(_cell(value))
        table.add_row(Text(name), cell)
    return table


def _cell(value: Any) -> str:
    if isinstance(value, list | tuple):
        return ", ".join(map(_cell, value))
    if isinstance(value, float):
        return f"{value:.4f}" if value == 0 or abs(value) >= 1e-4 else f"{value:.2g}"
    return "" if value is None else str(value)
