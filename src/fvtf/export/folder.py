"""The folder of an export, which appears whole or not at all."""

import json
import shutil
from pathlib import Path

from fvtf.console import say
from fvtf.errors import FolderError
from fvtf.export import coding, onnx_scores
from fvtf.export.converting import check, convert
from fvtf.files import scratch_folder, sync
from fvtf.pipeline.api import Recommender
from fvtf.storage.folder import writing

GRAPH, ABOUT, USERS, ITEMS, EXAMPLE = "model.onnx", "export.json", "users.json", "items.json", "onnx_scores.py"
OURS = {GRAPH, f"{GRAPH}.data", ABOUT, USERS, ITEMS, EXAMPLE, "__pycache__"}


def export(model: Recommender, out: str | Path) -> None:
    """Write the model as it stands to a new or empty folder, or in place of an earlier export."""
    path = Path(out).expanduser().resolve()
    with writing(path):
        _check_destination(path)
        path.parent.mkdir(parents=True, exist_ok=True)
        with model.store.writing_out(path), scratch_folder(path) as scratch:
            (draft := Path(scratch, "new")).mkdir()
            say("Converting the model to ONNX.")
            difference = _fill(draft, model)
            _check_destination(path)  # converting takes a while
            _swap(draft, path, Path(scratch, "old"))
    say(f"Wrote {out}. On drawn pairs its scores are within {difference:.0e} of the model's.")
    say(f"To score a table of pairs: python {Path(out, EXAMPLE)} {out} pairs.csv")


def _fill(draft: Path, model: Recommender) -> float:
    with model.store.reading() as trained:
        data = trained.data
        convert(trained, draft / GRAPH)
        (draft / ABOUT).write_text(json.dumps(coding.description(data, trained.config.model), indent=2) + "\n")
        for name, entities in (USERS, data.users), (ITEMS, data.items):
            (draft / name).write_text(json.dumps(coding.row_numbers(entities)) + "\n")
        shutil.copyfile(onnx_scores.__file__, draft / EXAMPLE)
        return check(trained, draft)


def _swap(draft: Path, path: Path, aside: Path) -> None:
    for each in draft.iterdir():
        sync(each)
    try:
        if path.exists():
            shutil.copymode(path, draft)  # a private folder stays private
            path.rename(aside)
        draft.rename(path)
    except BaseException:
        if aside.exists() and not path.exists():
            aside.rename(path)
        raise


def _check_destination(path: Path) -> None:
    if not path.exists():
        return
    if not path.is_dir():
        raise FolderError(f"{path} is not a folder. Give --out a new or empty one.")
    names = {each.name for each in path.iterdir()}
    if foreign := sorted(names - OURS if _holds_export(path) else names):
        shown = ", ".join(foreign[:3]) + ", ..." * (len(foreign) > 3)
        raise FolderError(f"{path} holds something other than an export ({shown}). Give --out a new or empty folder.")
    if path == Path.cwd() or path.is_mount():
        raise FolderError(f"An export replaces its whole folder, and {path} is in use. Give --out a folder inside it.")


def _holds_export(path: Path) -> bool:
    try:
        return bool(json.loads((path / ABOUT).read_bytes())[coding.MARK])
    except FileNotFoundError, ValueError, LookupError, TypeError:
        return False
