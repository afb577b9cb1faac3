"""The folder of an experiment's results."""

from pathlib import Path

from fvtf.errors import FolderError
from fvtf.files import drafting

RUNS = "runs"


def prepare(out: str | Path) -> Path:
    """Make the folder, or take up one that an earlier run made. Nobody's own files are ever written over."""
    out = Path(out)
    try:
        if out.is_dir() and any(out.iterdir()) and not (out / RUNS).is_dir():
            raise FolderError(f"--out {out} holds files that are not an experiment's results. Name a new folder.")
        (out / RUNS).mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise FolderError(f"--out {out} cannot be used as a folder ({error.strerror}). Name another.") from None
    return out


def write(path: Path, content: str | bytes) -> None:
    try:
        with drafting(path) as draft:
            draft.write_bytes(content.encode() if isinstance(content, str) else content)
    except OSError as error:
        raise FolderError(f"{path} cannot be written ({error.strerror}). Check the folder and its space.") from None
