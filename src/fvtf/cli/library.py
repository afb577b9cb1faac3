"""The way from a command into the library."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import fvtf

if TYPE_CHECKING:
    from fvtf.pipeline.api import Recommender


def load(path: Path, device: str = "auto", *, live: bool = False) -> Recommender:
    from fvtf.io.tables import FrameKind
    from fvtf.process import keep_freed_memory

    keep_freed_memory()
    model = fvtf.load(path, device=device, live=live)
    model.frames = FrameKind.POLARS
    return model


@contextmanager
def together(device: str) -> Iterator[bool]:
    """Work with torchrun's other workers, if there are any. Yields whether this one writes the results."""
    from fvtf.training import workers

    with workers.join(device):
        yield workers.rank() == 0
