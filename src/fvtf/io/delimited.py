"""CSV and its relatives, and spreadsheets: find the header row, and give every cell as text."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice, pairwise, tee
from typing import TYPE_CHECKING, TextIO

import polars as pl

from fvtf.console import say
from fvtf.data.schema import ITEM, USER
from fvtf.errors import DataError
from fvtf.io.formulas import unescaped, unescaped_name
from fvtf.io.roles import NO_HEADER, looks_like_data, plain, usual_names
from fvtf.io.table_file import TableFile, blocks

if TYPE_CHECKING:
    from _csv import Reader

HEAD = 200  # lines in which the separator and the header are looked for
TITLES = 20  # rows in which a row that names the ids is preferred as the header
FOOTER = r"(?i)(grand )?(totals?|sum):?|```"
UNIT = "\x1f"  # stands in for "::", since readers take a separator of one character

csv.field_size_limit(2**31 - 1)


def read_delimited(file: TableFile) -> Iterator[pl.DataFrame]:
    with file.open_text() as text:
        head = [line.lstrip("\ufeff") for line in islice(text, HEAD)]
    if head and "\0" in head[0]:
        raise UnicodeError
    separator = _separator(head, len(file.columns))
    reader = _reader(head, separator)
    rows = [(reader.line_num, row) for row in reader]
    first, header = _header([row for _, row in rows], file)
    return read_rows(file, separator, header, skip=rows[first - 1][0] if first else 0)


def read_rows(file: TableFile, separator: str, header: Sequence[str], skip: int = 0) -> Iterator[pl.DataFrame]:
    """The rows after `skip` lines."""
    with file.open_text() as text:
        for cells, following in pairwise(chain(_cells(text, separator, len(header), skip, file), [None])):
            assert cells is not None
            yield _named(cells, header, file, last=following is None)


def read_sheet(file: TableFile) -> Iterator[pl.DataFrame]:
    """The sheet that is named, or the one with the most rows, so that a cover sheet or notes are passed over."""
    import fastexcel

    try:
        book = fastexcel.read_excel(file.path)
        if file.part and file.part not in book.sheet_names:
            raise DataError(f"{file} names no sheet. There are: {', '.join(book.sheet_names)}.")
        names = [file.part] if file.part else book.sheet_names
        sheets = [book.load_sheet(name, header_row=None, dtypes="string") for name in names]
        sheet = max(sheets, key=lambda sheet: (sheet.visible == "visible", sheet.height))
        cells = sheet.to_polars()
    except fastexcel.FastExcelError as error:
        raise DataError(f"{file} is not a readable spreadsheet. Save it again as .xlsx or CSV.") from error
    if len(sheets) > 1:
        say(f"{file}: reading its longest sheet, {sheet.name!r}.")
    first, header = _header([[cell or "" for cell in row] for row in cells.head(HEAD).rows()], file)
    yield _named(cells.slice(first), header, file, last=True)


def _reader(lines: Iterable[str], separator: str, strict: bool = False) -> Reader:
    if separator == "::":
        return csv.reader((line.replace("::", UNIT) for line in lines), delimiter=UNIT, quoting=csv.QUOTE_NONE)
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)


def _separator(head: list[str], named: int) -> str:
    """The separator that gives the most rows one width above 1. A file with none is a single column.

    `named` is the number of columns that the user has named.
    """
    lines = [line for line in head if line.strip()]
    scores = {UNIT: (0.4, 0)}
    for separator in ("\t", ";", ",", "::", "|", " "):
        rows = list(_reader(lines, separator))
        wide = Counter(len(row) for row in rows if len(row) > 1)
        if not wide:
            continue
        width, count = wide.most_common(1)[0]
        # Bars and spaces are common inside cells, so the header has to bear them out.
        if separator in ("::", "|", " ") and len(rows[0]) != width and not any(map(_names_ids, rows[1:TITLES])):
            continue
        expected = width == named or (usual_names(rows[0], USER) and usual_names(rows[0], ITEM))
        if separator == " " and not (expected and len(scores) == 1):
            continue
        scores[separator] = ((count + wide.total()) / 2 / len(rows), width)
    return max(scores, key=lambda separator: scores[separator])


def _header(rows: Sequence[Sequence[str]], file: TableFile) -> tuple[int, Sequence[str]]:
    """The first row of data, and the columns' names: the user's, unless the file has a header of its own."""
    at = _header_row(rows, file)
    given = {plain(name) for name in file.columns if name}
    if not given or _names_ids(rows[at]) or given <= set(map(plain, rows[at])):
        return at + 1, rows[at]
    width = max(map(len, rows))
    filled = max(number + 1 for row in rows for number, cell in enumerate(row) if cell.strip())
    if not filled <= len(file.columns) <= width:
        raise DataError(
            f"{file} has {filled} columns, but --columns names {len(file.columns)}. Name each, in their order. "
            "One with an empty name, as in user,item,,time, is left out."
        )
    # A first row of data may have empty cells, but a title stands alone.
    first = next(n for n, row in enumerate(rows) if n == at or sum(bool(cell.strip()) for cell in row) > 1)
    return first, [*file.columns, *[""] * (width - len(file.columns))]


def _header_row(rows: Sequence[Sequence[str]], file: TableFile) -> int:
    """The first row that is about as full as the others, unless one just below it names the ids."""
    filled = [sum(bool(cell.strip()) for cell in row) for row in rows]
    if not any(filled):
        raise DataError(f"{file} is empty. It needs a header row and at least one row of data.")
    # A data frame's index is saved as a first column without a name.
    sizes = [count + (count > 0 and not row[0].strip()) for count, row in zip(filled, rows, strict=True)]
    usual = sorted(size for size in sizes if size)[(len(sizes) - sizes.count(0)) * 3 // 4]
    first = next(at for at, size in enumerate(sizes) if size > 0.75 * usual)
    return next((at for at, row in enumerate(rows[:TITLES]) if sizes[at] > usual / 2 and _names_ids(row)), first)


def _names_ids(row: Sequence[str]) -> bool:
    """A lone "movie" or "customer" may be a cell of data, but not "movie_id", nor the two together."""
    users, items = ([name for tier in usual_names(row, role) for name in tier] for role in (USER, ITEM))
    return bool(users and items) or any(plain(name).endswith("id") for name in users + items)


def _cells(text: TextIO, separator: str, width: int, skip: int, file: TableFile) -> Iterator[pl.DataFrame]:
    """A frame for each block of the text, and at least one."""
    columns = {str(n): pl.String for n in range(width)}
    done = sum(1 for _ in islice(text, skip))
    for block in chain([next(blocks(text), "")], blocks(text)):
        end = done + block.count("\n")
        cells = _read_regular(block, separator, columns)
        if cells is None:
            rows = []
            # The block may end inside a cell, whose other lines are still in the text.
            for row, line in _irregular_rows(chain(io.StringIO(block), text), separator, width, done, file):
                rows.append(row)
                if line >= end and block.endswith("\n"):
                    end = line
                    break
            cells = pl.DataFrame(rows, columns, orient="row")
        done = end
        yield unescaped(cells) if "'" in block else cells


def _read_regular(block: str, separator: str, columns: dict) -> pl.DataFrame | None:
    """The quick way, which refuses stray or open quotes and surplus cells."""
    quote: str | None = '"'
    if separator == "::":
        block, separator, quote = block.replace("::", UNIT), UNIT, None
    elif '"' in block and (block.count('"') % 2 or f'{separator} "' in block):  # Polars keeps a quote after a space
        return None
    try:
        cells = pl.read_csv(block.encode(), has_header=False, schema=columns, separator=separator, quote_char=quote)
    except pl.exceptions.PolarsError:
        return None
    return cells if len(cells) else None


def _irregular_rows(
    lines: Iterable[str], separator: str, width: int, skip: int, file: TableFile
) -> Iterator[tuple[list[str], int]]:
    """Rows of `width` cells from an untidy file, each with its last line. Or an error that names the line."""
    lines, copies = tee(lines)
    reader, done = _reader(lines, separator), 0
    for row in reader:
        where = f"{file}, line {skip + done + 1}"
        spanned, done = list(islice(copies, reader.line_num - done)), reader.line_num
        try:
            if len(spanned) > 1:  # a cell with line breaks, or an open quote that has swallowed the next rows
                next(_reader(spanned, separator, strict=True))
        except csv.Error:
            raise DataError(f'{where}: a quote (") opens and is not closed. Close it or remove it.') from None
        if any(cell.strip() for cell in row[width:]):
            raise DataError(
                f"{where}: {len(row)} cells, but the header has {width}. "
                "Put quotes around cells that hold the separator, or mend the line."
            )
        yield row[:width] + [""] * (width - len(row)), skip + done


def _named(cells: pl.DataFrame, header: Sequence[str], file: TableFile, last: bool) -> pl.DataFrame:
    """Name the columns, trim the cells, and drop what is not data: blank rows, repeated headers, totals."""
    cells = cells.select(pl.all().str.strip_chars()).select(pl.when(pl.all() != "").then(pl.all()).name.keep())
    unwanted = pl.all_horizontal(pl.all().is_null())
    if cells.width > 1:
        unwanted |= pl.all_horizontal(pl.nth(at).eq_missing(name.strip() or None) for at, name in enumerate(header))
    cells = cells.filter(~unwanted)
    if len(cells) and cells.width > 1 and all(set(cell or "-") == {"-"} for cell in cells.row(0)):
        cells = cells.slice(1)  # a rule under the header, as SQL tools print
    row = cells.row(-1) if last and len(cells) else ()
    if None in row and re.fullmatch(FOOTER, word := next(filter(None, row))):
        say(f"{file}: the last row, which starts with {word!r}, is left out.")
        cells = cells.head(-1)
    columns: dict[str, pl.Series] = {}
    for at, (name, column) in enumerate(zip(header, cells, strict=True)):
        if name := " ".join(unescaped_name(name).split()) or (f"Unnamed: {at}" if column.count() else ""):
            if name in columns and not column.equals(columns[name]):
                fix = NO_HEADER if looks_like_data(header) else "Rename or remove one."
                raise DataError(f"{file} has two columns named {name!r}. {fix}")
            columns[name] = column
    return pl.DataFrame({name: _as_declared(name, column) for name, column in columns.items()})


def _as_declared(name: str, cells: pl.Series) -> pl.Series:
    """The header of a RecBole file says which columns hold sequences, as in `genres:token_seq`."""
    if not name.endswith((":token_seq", ":float_seq")):
        return cells
    values = cells.str.extract_all(r"\S+")
    return values.cast(pl.List(pl.Float32), strict=False) if name.endswith(":float_seq") else values
