"""CSV and its relatives, and spreadsheets: find the header row, and give every cell as text."""

import csv
import gzip
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import TextIO

import polars as pl

from fvtf.console import say
from fvtf.errors import DataError

HEAD = 200  # lines in which the separator and the header are looked for
# GroupLens ships these without a header, separated by "::" and in Latin-1.
GROUPLENS = {
    "ratings.dat": ["userId", "movieId", "rating", "timestamp"],
    "movies.dat": ["movieId", "title", "genres"],
    "users.dat": ["userId", "gender", "age", "occupation", "zip"],
}
UNIT = "\x1f"  # stands in for "::", since readers take a separator of one character

csv.field_size_limit(2**31 - 1)


def open_text(path: Path, encoding: str | None) -> TextIO:
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    return opener(path, "rt", encoding=encoding or "utf-8-sig")


def read_delimited(path: Path, encoding: str | None) -> pl.DataFrame:
    header = GROUPLENS.get(path.name)
    encoding = encoding or ("latin-1" if header else None)
    with open_text(path, encoding) as file:
        head = [line.lstrip("\ufeff") for line in islice(file, HEAD)]
    if any("\0" in line for line in head):
        raise UnicodeError("it holds zero bytes")
    separator = _separator(head)
    colons = separator == "::"
    separator, quote = (UNIT, None) if colons else (separator, '"')
    rows = list(_split((line.replace("::", UNIT) for line in head) if colons else iter(head), separator, quote))
    if header and colons and rows[0][1][0].isdigit():
        skip = 0
    else:
        skip, header = rows[_header_row([row for _, row in rows], path)]

    body: Path | bytes = path
    if encoding or colons:
        with open_text(path, encoding) as file:
            body = (file.read().replace("::", UNIT) if colons else file.read()).encode()
    columns = {str(n): pl.String for n in range(len(header))}
    try:
        cells = pl.read_csv(
            body, has_header=False, schema=columns, separator=separator, quote_char=quote, skip_lines=skip, glob=False
        )
        regular = not (cells.is_empty() or any(f'{separator} "' in line for line in head))
    except pl.exceptions.PolarsError:
        regular = False
    if not regular:  # stray quotes, ragged rows, old line ends: the slower reader takes them or names the line
        with open_text(path, encoding) as file:
            lines = (line.replace("::", UNIT) for line in file) if colons else file
            rows_left = _checked(_split(islice(lines, skip, None), separator, quote), len(header), skip, path)
            parts = iter(lambda: list(islice(rows_left, 100_000)), [])
            cells = pl.concat(
                [pl.DataFrame(part, columns, orient="row") for part in parts] or [pl.DataFrame(None, columns)]
            )
    return _named(cells, header, path)


def read_sheet(path: Path) -> pl.DataFrame:
    """The sheet with the most rows, so that a cover sheet or notes are passed over."""
    import fastexcel

    try:
        book = fastexcel.read_excel(path)
        sheets = [book.load_sheet(name, header_row=None, dtypes="string") for name in book.sheet_names]
        sheet = max(sheets, key=lambda sheet: (sheet.visible == "visible", sheet.height))
        cells = sheet.to_polars()
    except fastexcel.FastExcelError as error:
        raise DataError(f"{path} is not a readable spreadsheet. Save it again as .xlsx or CSV.") from error
    if len(sheets) > 1:
        say(f"{path}: reading its longest sheet, {sheet.name!r}.")
    head = [[cell or "" for cell in row] for row in cells.head(HEAD).rows()]
    at = _header_row(head, path)
    return _named(cells.slice(at + 1), head[at], path)


def _split(lines: Iterator[str], separator: str, quote: str | None) -> Iterator[tuple[int, list[str]]]:
    """Each row, with the number of its last line."""
    quoting = csv.QUOTE_MINIMAL if quote else csv.QUOTE_NONE
    reader = csv.reader(lines, delimiter=separator, quoting=quoting, skipinitialspace=True)
    return ((reader.line_num, row) for row in reader)


def _separator(head: list[str]) -> str:
    """The separator that gives the most rows one width above 1. A file with none is a single column."""
    lines = [line for line in head if line.strip()]
    scores = {UNIT: (0.4, 0)}
    for separator in ("\t", ";", ",", "::", "|", " "):
        if separator == "::":
            widths = [line.count("::") + 1 for line in lines]
        else:
            widths = [len(row) for _, row in _split(iter(lines), separator, '"')]
        wide = Counter(width for width in widths if width > 1)
        if not wide:
            continue
        width, count = wide.most_common(1)[0]
        if separator in ("::", "|", " "):  # common inside cells, so believed only where the first line agrees
            if widths[0] == width and count == len(widths) and (separator != " " or len(scores) == 1):
                scores[separator] = (1.0, width)
        else:
            scores[separator] = ((count + wide.total()) / 2 / len(widths), width)
    return max(scores, key=lambda separator: scores[separator])


def _header_row(rows: Sequence[Sequence[str]], path: Path) -> int:
    """The first row that is about as full as the fullest. Titles and notes above it fill fewer cells."""
    filled = [sum(bool(cell.strip()) for cell in row) for row in rows]
    if not any(filled):
        raise DataError(f"{path} is empty. It needs a header row and at least one row of data.")
    # A data frame's index is saved as a first column without a name.
    sizes = [count + (count > 0 and not row[0].strip()) for count, row in zip(filled, rows, strict=True)]
    usual = sorted(size for size in sizes if size)[(len(sizes) - sizes.count(0)) * 3 // 4]
    return next(at for at, size in enumerate(sizes) if size > 0.75 * usual)


def _checked(rows: Iterator[tuple[int, list[str]]], width: int, skip: int, path: Path) -> Iterator[list[str]]:
    first = skip + 1
    for last, row in rows:
        if any(cell.strip() for cell in row[width:]):
            raise DataError(
                f"{path}, line {first}: {len(row)} cells, but the header has {width}. "
                "Put quotes around cells that hold the separator, or mend the line."
            )
        if skip + last > first and any(cell.endswith("\n") or '"' in cell for cell in row[-1:]) and len(row) < width:
            raise DataError(f'{path}, line {first}: a quote (") opens and is not closed. Close it or remove it.')
        first = skip + last + 1
        yield row[:width] + [""] * (width - len(row))


def _named(cells: pl.DataFrame, header: Sequence[str], path: Path) -> pl.DataFrame:
    """Name the columns, trim the cells, and drop blank rows, repeated headers and unnamed empty columns."""
    trimmed = pl.all().str.strip_chars()
    cells = cells.select(trimmed).select(pl.when(pl.all() != "").then(pl.all()).name.keep())
    columns = {}
    for at, (name, column) in enumerate(zip(header, cells, strict=True)):
        if name := " ".join(name.split()) or (f"Unnamed: {at}" if column.count() else ""):
            if name in columns and not column.equals(columns[name]):
                raise DataError(f"{path} has two columns named {name!r}. Rename or remove one.")
            columns[name] = column
    table = pl.DataFrame(columns)
    blank = pl.all_horizontal(pl.all().is_null())
    repeated = pl.all_horizontal(
        column.eq_missing(name) for name, column in zip(table.columns, map(pl.nth, range(table.width)), strict=True)
    )
    return table.filter(~blank & ~repeated if table.width > 1 else ~blank)
