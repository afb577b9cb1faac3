"""Any table that a user has, as a Polars frame, and results back in the user's kind of frame."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from enum import Enum
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import polars as pl

from fvtf.data import spill
from fvtf.data.ids import as_text, series_of
from fvtf.errors import ConfigError, DataError, without_secrets
from fvtf.io.delimited import read_delimited, read_sheet
from fvtf.io.formats import BY_SUFFIX
from fvtf.io.sources import POSTGRES, URL, read_source
from fvtf.io.table_file import COMPRESSED, suffix_of

if TYPE_CHECKING:
    import pandas
    import pyarrow

type Source = (
    str
    | PathLike
    | pl.DataFrame
    | pl.LazyFrame
    | pandas.DataFrame
    | pyarrow.Table
    | Mapping[str, Any]
    | Sequence[Mapping]
)
type Names = str | Sequence[str] | None  # of the columns of a file that has no header, as in "user,item"


class FrameKind(Enum):
    POLARS = "polars"
    PANDAS = "pandas"
    ARROW = "pyarrow"


def frame_kind(source: object) -> FrameKind:
    """The kind of frame in which a caller who gave `source` gets results."""
    if isinstance(source, FrameKind):
        return source
    libraries = {kind.__module__.partition(".")[0] for kind in type(source).__mro__}
    return next((kind for kind in FrameKind if kind.value in libraries), FrameKind.POLARS)


def like(frame: pl.DataFrame, source: object) -> Any:
    """`frame` as the kind of frame that `source`, a table or its `frame_kind`, is."""
    kind = frame_kind(source)
    if kind is FrameKind.PANDAS:
        return frame.to_pandas()
    return frame.to_arrow() if kind is FrameKind.ARROW else frame


def path_of(source: object) -> Path | None:
    """None for a URL, and for a table in memory."""
    text = _text_of(source)
    return None if text is None or URL.match(text) else Path(text).expanduser()


def name_of(source: object, what: str) -> str:
    """What messages call a source. It holds no password."""
    return without_secrets(_text_of(source) or f"the {what} table")


def named_like_a_table(text: str) -> bool:
    """As opposed to an id, which may be a URL too."""
    return text.lower().startswith(tuple(f"{scheme}://" for scheme in (*POSTGRES, "s3"))) or any(
        suffix_of(name) in BY_SUFFIX or name.endswith(COMPRESSED) for name in without_secrets(text).split("#")
    )


def is_text(source: object) -> bool:
    """Whether the first row of its cells is taken for the names of the columns."""
    text = _text_of(source)
    if text is None or text.lower().startswith(POSTGRES) or os.path.isdir(text):
        return False
    suffixes = [suffix for name in without_secrets(text).split("#") if (suffix := suffix_of(name)) in BY_SUFFIX]
    return not suffixes or BY_SUFFIX[suffixes[-1]].read in (read_delimited, read_sheet)


def _text_of(source: object) -> str | None:
    return os.fspath(source) if isinstance(source, str | PathLike) else None


def read_table(source: Source, encoding: str | None = None, columns: Names = None) -> pl.DataFrame:
    """Cells of CSV files and spreadsheets come as text, so that no id changes. Other sources keep their types."""
    return stack(list(_read_frames(source, encoding, columns, mixed=False)))


def read_batches(source: Source, encoding: str | None = None, columns: Names = None) -> Iterator[pl.DataFrame]:
    """The rows of `read_table`, about a chunk at a time. The first batch of a large log has parts from all over it."""
    held: list[pl.DataFrame] = []
    rows, whole = 0, True
    for frame in _read_frames(source, encoding, columns, mixed=True):
        held.append(frame)
        if (rows := rows + len(frame)) >= spill.CHUNK:
            batch = stack(held)
            # A field that later records lack is empty there.
            held, rows, whole = [pl.DataFrame(schema=dict.fromkeys(batch.columns, pl.Null))], 0, False
            yield from batch.iter_slices(2 * spill.CHUNK)
            del batch
    if whole or rows:
        yield stack(held)


def _read_frames(source: Source, encoding: str | None, columns: Names, mixed: bool) -> Iterator[pl.DataFrame]:
    text = _text_of(source)
    if text is None:
        return iter([_from_memory(source)])
    try:
        if encoding and "é".encode(encoding, "replace").endswith("é".encode()):
            encoding = None  # UTF-8, which is read with or without a byte-order mark
    except LookupError:
        raise ConfigError(f"--encoding {encoding} is unknown. Usual ones are cp1252, utf-16 and gb18030.") from None
    names = columns.split(",") if columns and isinstance(columns, str) else columns or ()
    return read_source(text, encoding, tuple(name.strip() for name in names), mixed)


def stack(parts: Sequence[pl.DataFrame]) -> pl.DataFrame:
    """Rows under one another. A column whose type differs between the parts becomes text, so no id is rounded."""
    if len(parts) == 1:
        return parts[0]
    types: dict[str, set[pl.DataType]] = {}
    for part in parts:
        for column in part:
            types.setdefault(column.name, set()).update([column.dtype] if column.dtype != pl.Null else [])
    mixed = {name for name, found in types.items() if len(found) > 1 and not all(t.is_nested() for t in found)}
    parts = [part.with_columns(as_text(column) for column in part if column.name in mixed) for part in parts]
    return pl.concat(parts, how="diagonal_relaxed", rechunk=False)


def _from_memory(source: Any) -> pl.DataFrame:
    try:
        if isinstance(source, pl.DataFrame | pl.LazyFrame):
            return source.collect() if isinstance(source, pl.LazyFrame) else source
        if frame_kind(source) is FrameKind.PANDAS and hasattr(source, "columns"):
            named = [name for name in source.index.names if name is not None and name not in source.columns]
            source = source.reset_index(named) if named else source
            return pl.DataFrame([series_of(cells).alias(str(name)) for name, cells in source.items()])
        if hasattr(source, "__arrow_c_stream__"):
            return pl.DataFrame(source)
        if isinstance(source, list | tuple) and all(isinstance(row, Mapping) for row in source):
            names = dict.fromkeys(name for row in source for name in row)
            source = {name: [row.get(name) for row in source] for name in names}
        if isinstance(source, Mapping) and all(_is_column(cells) for cells in source.values()):
            return pl.DataFrame([series_of(cells).alias(str(name)) for name, cells in source.items()])
    except (pl.exceptions.PolarsError, TypeError, ValueError) as error:
        cause = str(error).strip().partition("\n")[0]
        raise DataError(f"The table cannot be read ({cause}). Columns need one length and their own names.") from None
    raise DataError(
        f"This {type(source).__name__} is not a table. Give a path, a pandas, Polars or Arrow table, "
        "a dict of lists or a list of dicts."
    )


def _is_column(cells: object) -> bool:
    return isinstance(cells, Iterable) and not isinstance(cells, str | bytes | Mapping)
