"""The model folder: `model.json` names a snapshot and the one before it. They are never edited, only replaced."""

import json
import mmap
import os
import re
import secrets
import shutil
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from io import BytesIO
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np
import polars as pl
import safetensors.numpy
from safetensors import SafetensorError

from fvtf.console import say
from fvtf.errors import FolderError
from fvtf.files import replace, sync
from fvtf.storage.snapshot import Snapshot

FORMAT = 2
MANIFEST, DRAFT, CHECKPOINT = "model.json", ".model.json.new", "checkpoint"
META, ARRAYS = "meta.json", "arrays.safetensors"
LARGE = 2**22  # bytes, from which an array has a file of its own. Snapshots share it for as long as it stays the same
BLOCK = 2**18  # bytes that are checked at a time
SNAPSHOT = r"snapshot-[0-9a-f]{8}-[0-9a-f]{8}"  # its lineage, which goes back to one training, and its own name
LEFTOVER = rf"{SNAPSHOT}|{re.escape(DRAFT)}|\.(snapshot|journal)\.lock|\.writing-[0-9a-f]+"


class Manifest(NamedTuple):
    snapshot: str
    checksums: dict[str, int]  # the CRC-32 of each of its files
    holds_writes: bool  # whether its ledger has anything
    fvtf_format: int = FORMAT
    erasures: int = 0  # how many its ledger has
    previous: Manifest | None = None  # the model before the last training or update

    def as_json(self) -> dict[str, Any]:
        return self._asdict() | {"previous": self.previous and self.previous.as_json()}

    @classmethod
    def of(cls, fields: dict[str, Any]) -> Manifest:
        """ValueError for names that would lead out of the folder."""
        manifest = cls(**fields)
        if manifest.previous:
            manifest = manifest._replace(previous=cls.of(fields["previous"]))
        plain = all(re.fullmatch(r"\w[\w.]*", name) for name in manifest.checksums.keys())  # noqa: SIM118
        if not (plain and re.fullmatch(SNAPSHOT, manifest.snapshot) and {META, ARRAYS} <= set(manifest.checksums)):
            raise ValueError(manifest)
        return manifest


def damaged(path: Path, what: str) -> FolderError:
    return FolderError(f"The model folder {path} is damaged: {what}. Restore it from a copy, or train into a new one.")


def read_manifest(path: Path) -> Manifest:
    try:
        fields = json.loads((path / MANIFEST).read_bytes())
        if fields["fvtf_format"] > FORMAT:
            raise FolderError(
                f"The model folder {path} has format {fields['fvtf_format']}, which is newer than this release "
                f"reads ({FORMAT}). Upgrade fvtf."
            )
        return Manifest.of(fields)
    except FileNotFoundError, NotADirectoryError:
        problem = "is missing"
    except OSError as error:
        raise FolderError(f"The model folder {path} cannot be read: {error.strerror}.") from None
    except ValueError, LookupError, TypeError, AttributeError:
        problem = "is not as it was written"
    if (path / CHECKPOINT).is_dir() and problem == "is missing":
        raise FolderError(f"There is no model in {path} yet. If its training was cut short, repeat it with --resume.")
    if snapshots(path):
        raise damaged(path, f"{MANIFEST} {problem}")
    raise FolderError(f"There is no model in {path}. Give a folder that `fvtf train --out` wrote.")


def snapshots(path: Path) -> list[Path]:
    return [each for each in path.glob("snapshot-*") if re.fullmatch(SNAPSHOT, each.name)]


def lineage(snapshot: str) -> str:
    return snapshot.split("-")[1]


def read_snapshot(path: Path, manifest: Manifest) -> Snapshot:
    """The arrays are private maps of the file: they can be written to, and outlive it."""
    home = path / manifest.snapshot
    try:
        for name, checksum in manifest.checksums.items():
            if _checksum(home / name) != checksum:
                raise damaged(path, f"{manifest.snapshot}/{name} is not as it was written")
        meta = json.loads((home / META).read_bytes())
        files = [home / name for name in manifest.checksums]
        arrays = dict(each for file in files if file.suffix == ".safetensors" for each in _mapped(file).items())
        return Snapshot(meta, arrays, {file.stem: _table(file) for file in files if file.suffix == ".parquet"})
    except FileNotFoundError as error:
        raise damaged(path, f"{manifest.snapshot}/{Path(error.filename).name} is missing") from None
    except OSError as error:
        raise FolderError(f"The model folder {path} cannot be read: {error}.") from None


def read_report(path: Path) -> dict[str, Any]:
    """What the training of the model there measured. Nothing if there is no model, or it cannot be read just now."""
    try:
        return json.loads((path / read_manifest(path).snapshot / META).read_bytes())["report"]
    except FolderError, OSError, ValueError, LookupError:
        return {}


def write_snapshot(path: Path, snapshot: Snapshot, parent: Manifest | None) -> Manifest:
    """Write a snapshot beside the current one. It counts once it is `publish`ed."""
    home = path / f"snapshot-{lineage(parent.snapshot) if parent else secrets.token_hex(4)}-{secrets.token_hex(4)}"
    shared, earlier = {}, parent.checksums if parent else {}
    with writing(path):
        home.mkdir()
        (home / META).write_text(json.dumps(snapshot.meta), "utf-8")
        for name, arrays in _by_file(snapshot.arrays).items():
            if parent and name in earlier and _linked(path / parent.snapshot / name, home / name, arrays):
                shared[name] = earlier[name]
            else:
                safetensors.numpy.save_file(arrays, home / name)
                shutil.copymode(home / META, home / name)  # safetensors ignores the umask
        for name, table in snapshot.tables.items():
            (home / f"{name}.parquet").write_bytes(parquet(table))
        files = sorted(home.iterdir())
        for each in (*files, home, path, path.absolute().parent):
            sync(each)
        written = {file.name: _checksum(file) for file in files if file.name not in shared}
        return Manifest(home.name, written | shared, holds_writes=False)


def publish(path: Path, manifest: Manifest) -> None:
    """The one step that replaces the model. The caller holds both locks."""
    with writing(path):
        (path / DRAFT).write_text(json.dumps(manifest.as_json(), indent=2) + "\n", "utf-8")
        sync(path / DRAFT)
        replace(path / DRAFT, path / MANIFEST)
        sync(path)


@contextmanager
def replacing(path: Path) -> Iterator[None]:
    """Be the only writer of snapshots. What killed writers left goes first, and what is no longer named goes last."""
    with locked(path, "snapshot"):
        _sweep(path)
        try:
            yield
        finally:
            _sweep(path)


@contextmanager
def locked(path: Path, what: Literal["snapshot", "journal"]) -> Iterator[None]:
    """Readers take no lock. Whoever needs both takes that of the snapshot first."""
    from filelock import FileLock  # it imports asyncio, which a reader need not wait for

    lock = FileLock(path / f".{what}.lock")
    with writing(path):
        lock.acquire(poll_interval=0.002 if what == "journal" else 0.05)
    try:
        yield
    finally:
        lock.release()


@contextmanager
def writing(path: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, SafetensorError) as error:
        raise unwritable(path, getattr(error, "strerror", None) or error) from None


def unwritable(path: Path, cause: object) -> FolderError:
    return FolderError(f"{path} cannot be written: {cause}. Check its free space and permissions, and try again.")


def parquet(table: pl.DataFrame) -> bytes:
    table.write_parquet(buffer := BytesIO(), compression="lz4", statistics=False)
    return buffer.getvalue()


def _sweep(path: Path) -> None:
    manifest = read_manifest(path) if (path / MANIFEST).exists() else None
    kept = [each.snapshot for each in (manifest, manifest and manifest.previous) if each]
    with writing(path):
        (path / DRAFT).unlink(missing_ok=True)
        if stale := [each for each in snapshots(path) if each.name not in kept]:
            sync(path)  # a killed writer may not have: the swap must reach the disk before the deletions
            for each in stale:
                shutil.rmtree(each, ignore_errors=True)  # NFS keeps the files that a reader has mapped
                if each.exists():
                    say(f"{each} is out of date but still in use. Until it is deleted, it may hold erased users.")
            sync(path)


def _by_file(arrays: dict[str, np.ndarray]) -> dict[str, dict[str, np.ndarray]]:
    files: dict[str, dict[str, np.ndarray]] = {ARRAYS: {}}
    for name, array in arrays.items():
        alone = array.nbytes >= LARGE and re.fullmatch(r"[a-z][a-z0-9_.]*", name)  # a plugin's names may be anything
        files.setdefault(f"{name}.safetensors" if alone else ARRAYS, {})[name] = np.asarray(array, order="C")
    return files


def _linked(earlier: Path, file: Path, arrays: dict[str, np.ndarray]) -> bool:
    """Make `file` a hard link to `earlier`, if that holds these arrays byte for byte and the file system has links."""
    try:
        held = _mapped(earlier)
        if same := held.keys() == arrays.keys() and all(_same(held[name], array) for name, array in arrays.items()):
            file.hardlink_to(earlier)
    except OSError, ValueError, LookupError:  # nothing is lost by a damaged one, since the arrays are written anew
        return False
    return same


def _same(one: np.ndarray, other: np.ndarray) -> bool:
    if (one.dtype, one.shape) != (other.dtype, other.shape):
        return False
    ours, theirs = (array.reshape(-1).view(np.uint8) for array in (one, other))
    return all(np.array_equal(ours[at : at + BLOCK], theirs[at : at + BLOCK]) for at in range(0, len(ours), BLOCK))


def _mapped(file: Path) -> dict[str, np.ndarray]:
    """safetensors' NumPy reader copies every array, and its PyTorch reader turns a Ctrl-C into a ValueError."""
    with file.open("rb") as stream:
        if os.name == "nt":  # where a mapped file cannot be deleted, and an erasure has to delete it
            content = np.fromfile(stream, np.uint8)
        else:
            content = np.frombuffer(mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_COPY), np.uint8)
    start, arrays = 8 + int(content[:8].view("<u8")[0]), {}
    for name, entry in json.loads(content[8:start].tobytes()).items():
        kind, (first, end) = entry["dtype"], entry["data_offsets"]
        dtype = "?" if kind == "BOOL" else f"<{kind[0].lower()}{int(kind[1:]) // 8}"
        arrays[name] = content[start + first : start + end].view(dtype).reshape(entry["shape"])
    return arrays


def _table(file: Path) -> pl.DataFrame:
    with file.open("rb") as stream:  # Polars maps an open file, and would take a path for a pattern
        return pl.read_parquet(stream)


def _checksum(file: Path) -> int:
    checksum = 0
    with file.open("rb", buffering=0) as stream:
        while block := stream.read(BLOCK):
            checksum = zlib.crc32(block, checksum)
    return checksum
