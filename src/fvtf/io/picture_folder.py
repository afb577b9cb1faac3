"""Which picture file belongs to which item."""

import os
import re
from collections import deque
from collections.abc import Container, Iterable, Iterator, Mapping
from pathlib import Path
from unicodedata import normalize

import polars as pl

from fvtf.data.numbers import filled_text
from fvtf.errors import DataError

EXTENSIONS = ("jpg", "jpeg", "jfif", "png", "webp", "gif", "bmp", "tif", "tiff", "avif", "heic", "heif")
URL = r"(?i)^https?://"
VIEW = re.compile(r"(?i)(.+)[ _-](?:(\d\d?)|front|main)")  # the name of one of an item's pictures


def picture_files(folder: str | Path) -> dict[str, str]:
    """The absolute path of each `<id>.<ext>` under `folder`. Of two files for one id, the less deep one counts."""
    root = os.path.abspath(os.path.expanduser(folder))
    if not os.path.isdir(root):
        raise DataError(f"There is no folder {folder}. Give --images a folder of pictures named <item>.jpg.")
    found: dict[str, str] = {}
    for parent, names in _folders(root):
        for name in sorted(names):
            stem, _, extension = name.rpartition(".")
            if extension.lower() in EXTENSIONS and stem and not stem.startswith("._"):
                found.setdefault(normalize("NFC", stem), os.path.join(parent, name))  # macOS splits accents off
    return found


def _folders(root: str) -> Iterator[tuple[str, list[str]]]:
    """Each folder with the names of its files, the less deep first. Links are followed, and no folder comes twice."""
    waiting, seen = deque([root]), set(Path(root).resolve().parents)  # a link upwards would bring in the whole disk
    while waiting:
        parent = waiting.popleft()
        if (real := Path(parent).resolve()) in seen:
            continue
        seen.add(real)
        _, folders, names = next(os.walk(parent), (parent, [], []))
        yield parent, names
        # Hidden ones hold the thumbnails and checkpoints of other programs.
        waiting.extend(os.path.join(parent, name) for name in sorted(folders) if not name.startswith("."))


def find_pictures(folder: str | Path, ids: Iterable[str]) -> tuple[list[str | None], bool]:
    """Each item's file, and whether any of them is named as one of several views."""
    names, files = [normalize("NFC", item) for item in ids], picture_files(folder)
    paths = list(map(first_views(files, set(names)).get, names))
    return paths, paths != list(map(files.get, names))


def first_views(files: Mapping[str, str], ids: Container[str]) -> dict[str, str]:
    """`files`, in which the first of `A_1`, `A_2` and so on stands for the item `A`, unless that has its own."""
    views = {name: view for name in files if name not in ids and (view := VIEW.fullmatch(name)) and view[1] in ids}
    found = {name: path for name, path in files.items() if name not in views}
    for name, view in sorted(views.items(), key=lambda each: int(each[1][2] or -1)):
        found.setdefault(view[1], files[name])
    return found


def picture_paths(cells: pl.Series, folders: Iterable[Path]) -> pl.Series:
    """URLs and absolute paths. A relative path starts in the first of `folders` that has it."""
    roots = [os.path.abspath(folder) for folder in folders] or [os.getcwd()]

    def locate(cell: str | None) -> str | None:
        if cell is None or re.match(URL, cell):
            return cell
        names = _paths_of_url(cell) if cell[:5].lower() == "file:" else [os.path.expanduser(cell.replace("\\", "/"))]
        paths = [os.path.normpath(os.path.join(root, name)) for name in names for root in roots]
        return next((path for path in paths if os.path.exists(path)), paths[0])

    first = cells.cast(pl.List(pl.String)).list.first() if cells.dtype == pl.List else cells
    return pl.Series(cells.name, [locate(cell) for cell in filled_text(first)], pl.String)


def _paths_of_url(url: str) -> list[str]:
    """What a file URL means, and then the same without decoding, for one that is only "file://" before a path."""
    from urllib.request import url2pathname  # slow to import

    path = re.sub(r"(?i)^file:(//(localhost(?=/))?)?", "", url.replace("\\", "/"))
    return [url2pathname(path), path]
