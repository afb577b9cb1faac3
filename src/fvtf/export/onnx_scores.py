"""From raw ids to scores with a folder that `fvtf export` wrote. It needs only NumPy and ONNX Runtime.

python onnx_scores.py EXPORT_FOLDER pairs.csv > scores.csv
"""

import argparse
import csv
import json
import math
import re
import sys
import unicodedata
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime

BATCH = 1024  # rows scored at once
LAST_TIME = 1e11  # seconds. A larger number is in a smaller unit.


class Exported:
    def __init__(self, folder: str | Path) -> None:
        self.about, self.users, self.items = (
            json.loads(Path(folder, name).read_bytes()) for name in ("export.json", "users.json", "items.json")
        )
        self.session = onnxruntime.InferenceSession(Path(folder, "model.onnx"), providers=["CPUExecutionProvider"])

    def score(self, pairs: Iterable[Mapping[str, Any]], goal: str | None = None) -> np.ndarray:
        """Each pair has the ids that training had, and may have context values and a time."""
        asked = {}
        if goal is not None and self.about["goals"].index(goal):  # the last field names any goal but the first
            asked[self.about["context"][-1]["name"]] = goal
        rows = [self._code({**pair, **asked}) for pair in pairs]
        names, scores = [each.name for each in self.session.get_inputs()], np.empty(len(rows), np.float32)
        for first in range(0, len(rows), BATCH):
            inputs = {name: np.array([row[name] for row in rows[first : first + BATCH]]) for name in names}
            scores[first : first + BATCH] = self.session.run(["score"], inputs)[0]
        return scores

    def _code(self, pair: dict[str, Any]) -> dict[str, np.ndarray]:
        """One row of each of the graph's inputs."""
        row: dict[str, np.ndarray] = {}
        columns = self.about["columns"]
        for side, rows in ("user", self.users), ("item", self.items):
            name = columns[side] if columns[side] in pair else side
            if columns[side] and name not in pair:
                raise ValueError(f"A pair has no {side}. Give it as {columns[side]!r}.")
            row[side] = np.array(
                rows.get(text(pair.pop(name)), 0) if columns[side] else 0, np.int64
            )  # row 0 is that of every unknown id
        if columns["time"]:
            now = self.about["ahead"].get(str(row["user"]), self.about["now"])
            row["time"] = np.array(seconds(pair.pop(columns["time"], pair.get("time")), now), np.float64)
        slots: list[tuple[int, float]] = []
        for field in self.about["context"]:
            filled = entries(field, pair.get(field["name"], pair.get(field["source"])))
            filled = filled or entries(field, field.get("usual")) or [(field["missing"], 1)]
            slots += filled + [(field["missing"], 0)] * (field["slots"] - len(filled))
        row["context_codes"] = np.array([code for code, _ in slots], np.int64)
        row["context_weights"] = np.array([weight for _, weight in slots], np.float32)
        return row


def entries(field: dict[str, Any], cell: Any) -> list[tuple[int, float]]:
    """The code and the weight of each value in a cell of a context field."""
    if text(cell).lower() in field["empty"]:
        return []
    if field["kind"] == "numeric":
        return [(field["other"], np.interp(number(cell, field["name"]), field["knots"], field["levels"]))]
    cells = [cell]
    if field["kind"] == "multi":
        cells = [part for part in parts(cell, field["separator"]) if text(part).lower() not in field["empty_parts"]]
    values = list(dict.fromkeys(map(category, cells)))[: field["slots"]]
    codes = [field["codes"].get(value, field.get("folded", {}).get(fold(value), field["other"])) for value in values]
    codes = [code for n, code in enumerate(codes) if code == field["other"] or code not in codes[:n]]
    return [(code, 1 / len(codes)) for code in codes]


def text(cell: Any) -> str:
    """7, 7.0 and "7" are the same."""
    if isinstance(cell, float | np.floating):
        return "" if math.isnan(cell) else str(int(cell) if cell.is_integer() else cell)
    return "" if cell is None else str(cell).strip()


def category(cell: Any) -> str:
    value = " ".join(unicodedata.normalize("NFC", text(cell)).split())
    return value.lower() if value in ("True", "TRUE", "False", "FALSE") else re.sub(r"^(-?\d+)[.,]00?$", r"\1", value)


def fold(value: str) -> str:
    """Phone, PHONE and the same in full-width letters are one category."""
    return " ".join(unicodedata.normalize("NFKC", value).upper().lower().split())


def parts(cell: Any, separator: str) -> Iterable[Any]:
    if isinstance(cell, list | tuple | np.ndarray):
        return cell
    cell = text(cell)
    if not (cell.startswith("[") and cell.endswith("]")):
        return cell.split("|" if "|" in cell else separator)
    try:
        return json.loads(cell)
    except ValueError:
        raise ValueError(f'{cell} is not a JSON list. Write it as ["a", "b"] or as a|b.') from None


def number(cell: Any, name: str) -> float:
    try:
        return float(cell)
    except TypeError, ValueError:
        raise ValueError(f"{name} is {cell!r}. Give a plain number, or leave it out.") from None


def seconds(cell: Any, now: float) -> float:
    time = number(cell, "The time, in Unix seconds,") if text(cell) else now
    if not now <= time < LAST_TIME:
        raise ValueError(f"The time {cell} is not in Unix seconds after the last event, at {now:.0f}. Leave it out.")
    return time


def main() -> None:
    parser = argparse.ArgumentParser(description="Print a CSV file of pairs with their scores.")
    parser.add_argument("folder", help="what `fvtf export` wrote")
    parser.add_argument("pairs", help="a UTF-8 CSV file with a user and an item column, and any of the context")
    arguments = parser.parse_args()
    try:
        with open(arguments.pairs, encoding="utf-8-sig", newline="") as file:
            reader = csv.DictReader(file)
            names, pairs = list(reader.fieldnames or []), list(reader)
        exported = Exported(arguments.folder)
        goals = {"score": None} | {f"score_{goal}": goal for goal in exported.about["goals"]}
        scores = [exported.score(pairs, goal) for goal in goals.values()]
    except (OSError, ValueError) as error:
        parser.exit(2, f"Error: {error}\n")
    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerow([*names, *goals])
    writer.writerows([*map(pair.get, names), *row] for pair, *row in zip(pairs, *scores, strict=True))


if __name__ == "__main__":
    main()
