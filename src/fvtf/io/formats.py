"""The file formats. To add one, write a function that yields its rows in frames, and give it a line in FORMATS."""

import lzma
import re
import zlib
from collections.abc import Callable, Iterable, Iterator
from compression import zstd
from functools import partial
from pathlib import Path
from typing import NamedTuple

import polars as pl

from fvtf.data.ids import as_text
from fvtf.errors import DataError
from fvtf.files import scratch_folder
from fvtf.io.databases import read_duckdb, read_sqlite
from fvtf.io.delimited import read_delimited, read_sheet
from fvtf.io.formulas import write_delimited
from fvtf.io.movielens_files import layout_of, read_movielens
from fvtf.io.records import read_json, read_xml
from fvtf.io.table_file import TableFile, slices, suffix_of


class Format(NamedTuple):
    suffixes: tuple[str, ...]
    read: Callable[[TableFile], Iterator[pl.DataFrame]]  # at least one frame, and none much longer than a chunk
    write: Callable[[Iterable[pl.DataFrame], Path], None] | None = None
    magic: bytes | None = None  # a pattern of the first bytes, which counts for more than the suffix
    in_parts: bool = False  # whether logs come as folders of such files


def _read_parquet(file: TableFile) -> Iterator[pl.DataFrame]:
    return slices(pl.scan_parquet(file.path, glob=False, hive_partitioning=False))


def _read_arrow(file: TableFile) -> Iterator[pl.DataFrame]:
    return slices(pl.scan_ipc(file.path, glob=False, hive_partitioning=False))


def _write_parquet(frames: Iterable[pl.DataFrame], path: Path) -> None:
    with scratch_folder(path) as folder:
        parts = []
        for number, frame in enumerate(frames):
            parts.append(Path(folder, str(number)))
            frame.write_parquet(parts[-1])
        if len(parts) == 1:
            parts[0].replace(path)
        else:
            scans = [pl.scan_parquet(part, glob=False) for part in parts] or [pl.LazyFrame()]
            pl.concat(scans, how="vertical_relaxed").sink_parquet(path)


def _write_csv(frames: Iterable[pl.DataFrame], path: Path, separator: str = ",") -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        write_delimited(frames, file, separator)


def _write_json_lines(frames: Iterable[pl.DataFrame], path: Path) -> None:
    with path.open("wb") as file:
        for frame in frames:
            frame.with_columns(as_text(c) for c in frame if c.dtype == pl.Binary).write_ndjson(file)


def _refuse(file: TableFile) -> Iterator[pl.DataFrame]:
    raise DataError(f"{file}: such files are not read. Unpack it, or save it as CSV, Parquet or a .zip of those.")


def _refuse_page(file: TableFile) -> Iterator[pl.DataFrame]:
    raise DataError(f"{file} is a web page, perhaps one that asks to sign in. Give the address of the file itself.")


FORMATS = (
    Format((".csv",), read_delimited, _write_csv, in_parts=True),
    Format((".tsv",), read_delimited, partial(_write_csv, separator="\t"), in_parts=True),
    Format((".txt", ".dat", ".inter", ".item", ".user"), read_delimited),
    Format((".parquet", ".pq"), _read_parquet, _write_parquet, magic=rb"PAR1\x15", in_parts=True),
    Format((".arrow", ".feather", ".ipc"), _read_arrow, magic=rb"ARROW1\0", in_parts=True),
    Format((".jsonl", ".ndjson"), read_json, _write_json_lines, in_parts=True),
    Format((".json",), read_json, magic=rb'(\[\s*)?\{\s*"[^"]*"\s*:'),
    Format((), _refuse_page, magic=rb"(?i)\s*<(!doctype html|html)\b"),
    Format((".xml", ".rss", ".atom"), read_xml, magic=rb"(\xef\xbb\xbf)?<(\?xml|rss|feed)\s"),
    Format((".xlsx", ".xlsm", ".xls", ".ods"), read_sheet),
    Format((".sqlite", ".sqlite3", ".db"), read_sqlite, magic=rb"SQLite format 3\0"),
    Format((".duckdb", ".ddb"), read_duckdb, magic=rb"(?s).{8}DUCK.{0,7}\0"),
    Format((".7z", ".rar", ".tar", ".tgz", ".zip", ".pkl", ".pickle", ".orc", ".avro"), _refuse),
)
BY_SUFFIX = {suffix: each for each in FORMATS for suffix in each.suffixes}


def read_file(file: TableFile) -> Iterator[pl.DataFrame]:
    """A file of no known format is taken for delimited text."""
    try:
        start = file.start(256)
        marked = next((each for each in FORMATS if each.magic and re.match(each.magic, start)), None)
        read = (marked or BY_SUFFIX.get(suffix_of(file.path.name), BY_SUFFIX[".txt"])).read
        for frame in read_movielens(file) if layout_of(file) else read(file):
            yield frame.rename(str.strip)
    except UnicodeError:
        raise DataError(
            f"{file} is not {file.encoding or 'UTF-8'} text. Name its encoding with --encoding (such as cp1252 or "
            "gb18030), or save it as UTF-8. Spreadsheets need their usual extension."
        ) from None
    except (
        OSError,
        EOFError,
        zlib.error,
        lzma.LZMAError,
        zstd.ZstdError,
        pl.exceptions.PolarsError,
        pl.exceptions.PanicException,
    ) as e:
        cause = str(e).strip().partition("\n")[0]
        raise DataError(f"{file} cannot be read ({cause}). Check that it is whole, and what its name says.") from None
