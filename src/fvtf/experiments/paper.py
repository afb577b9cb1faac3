"""The paper's data, and the runs that its experiments consist of."""

import copy
import json
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
import torch

from fvtf.config import DEFAULT_MODEL, Config
from fvtf.console import say
from fvtf.data.content import ENCODED, THUMBNAIL
from fvtf.data.schema import ITEM, USER
from fvtf.data.splits import split
from fvtf.encoders.content import encoded, modalities_of
from fvtf.errors import DataError
from fvtf.experiments import files
from fvtf.experiments.intervals import Arm
from fvtf.experiments.runs import Bench
from fvtf.hardware import choose_device
from fvtf.io.dataset import Dataset
from fvtf.io.movielens import movielens
from fvtf.models.inputs import PAPER_ENCODER
from fvtf.pipeline.learning.fitting import fit_scorer

CLASSIC = ("lr", "fm")
DEEP = ("wide-deep", "deepfm", "xdeepfm", "autoint", "hoafm", "ehafm")
MULTI_MODAL = ("mlfm", "vbpr", "dicm", "cmbf", "fvtf")
MODELS = (*CLASSIC, *DEEP, *MULTI_MODAL)
PLUS = DEFAULT_MODEL  # not in the paper: it is listed, and no claim counts it
SWEEPS: dict[str, tuple[Any, ...]] = {
    "fusion": ("bitwise", "mlp", "self-attention"),
    "layers": (1, 2, 3, 4, 5, 6),
    "dimension": (8, 16, 32, 64, 128),
    "heads": (1, 2, 3, 4),
}
PAPERS = {"fusion": "bitwise", "layers": 4, "dimension": 32, "heads": 2}  # and the defaults of fvtf
FEATURES = ("gender", "age", "occupation", "genres", "year", "image")  # the paper names no id, zip or title
NO_PICTURES, RANDOM_VECTORS = "without pictures", "random vectors for pictures"
TO_CONVERGENCE = {"schedule": "plateau", "epochs": 40, "patience": 3}
MORE_SEEDS = 3  # for fvtf, which everything is set against
QUICK_EVENTS, QUICK_EPOCHS = 40_000, 2
TIMED_BATCH = 4096
TIMES = "epoch-times.json"


@dataclass
class Results:
    """Of all experiments, with ids or without. `noise` has the multi-modal models with random vectors for pictures."""

    models: dict[str, Arm]
    noise: dict[str, Arm]
    sweeps: dict[str, dict[Any, Arm]]
    ablations: dict[str, Arm]
    cold: dict[str, Arm]
    seconds: dict[str, float]
    machine: str


def read(folder: str | Path, images: str | Path | None, quick: bool) -> Dataset:
    """The paper's features, and no ratings of films that have no poster. If `quick`, a sample of the users."""
    if not movielens(folder):
        raise DataError(f"{folder} is not a MovieLens folder: it needs ratings.dat and movies.dat from GroupLens.")
    data = Dataset(folder, images=images)
    if "image" not in data.items:
        raise DataError(f"{folder} has no posters. Fetch them with `fvtf posters {folder}`, or give --images DIR.")
    kept = {side: tuple(c for c in getattr(data.schema, side) if c.name in FEATURES) for side in ("users", "items")}
    data.schema = data.schema.model_copy(update=kept)
    data.events = data.events.join(data.items.drop_nulls("image"), on=ITEM, how="semi", maintain_order="left")
    if quick and len(data.events) > QUICK_EVENTS:
        chosen = np.random.default_rng(0).random(len(data.users)) < QUICK_EVENTS / len(data.events)
        data.events = data.events.join(data.users.filter(chosen), on=USER, how="semi", maintain_order="left")
    return data


def benches_of(data: Dataset, out: Path, device: str) -> dict[tuple[str, str], Bench]:
    """By the kind of split, and by what stands for the pictures."""
    posters = with_vectors(data, device)
    sources = {"posters": posters, "noise": _noise(posters)}
    splits = {kind: split(data, kind, 0) for kind in ("random", "cold")}  # type: ignore[arg-type]
    return {(kind, name): Bench(sources[name], splits[kind], out) for kind in splits for name in sources}


@dataclass
class Experiments:
    """Every model and variant runs `seeds` times. A single run takes its spread over seeds from fvtf."""

    benches: dict[tuple[str, str], Bench]
    out: Path
    ids: bool
    seeds: int
    quick: bool
    device: str

    def run(self) -> Results:
        fvtf = self.arm("fvtf", None)
        plus = (PLUS,) if self.ids else ()  # it cannot do without them
        models = {name: fvtf if name == "fvtf" else self.arm(name, fvtf, name) for name in MODELS + plus}
        noise = {name: self.arm(f"{name}, {RANDOM_VECTORS}", fvtf, name, source="noise") for name in MULTI_MODAL}
        sweeps = {
            setting: {
                value: fvtf if value == PAPERS[setting] else self.arm(f"{setting} {value}", fvtf, **{setting: value})
                for value in values
            }
            for setting, values in SWEEPS.items()
        }
        ablations = [fvtf, self.arm("without visual preference", fvtf, visual_preference=False)]
        ablations += self.picture_controls(fvtf, "random")
        first = self.arm("fvtf", None, kind="cold")
        cold = [first, *self.picture_controls(first, "cold")]
        cold += [self.arm(name, first, name, "cold") for name in ("deepfm", "vbpr", "dicm", *plus)]
        return Results(models, noise, sweeps, _named(ablations), _named(cold), *self.epoch_times())

    def arm(
        self,
        name: str,
        like: Arm | None,
        model: str = "fvtf",
        kind: str = "random",
        source: str = "posters",
        **network: Any,
    ) -> Arm:
        recipe = {} if model == PLUS else {"epochs": QUICK_EPOCHS} if self.quick else TO_CONVERGENCE
        title = f"{name}, {kind} split, {'with' if self.ids else 'without'} ids"
        seeds = range(self.seeds if like else self.seeds + MORE_SEEDS)
        return Arm(name, self.benches[kind, source].runs(title, self.config(model, recipe, network), seeds), like)

    def picture_controls(self, like: Arm, kind: str) -> list[Arm]:
        return [
            self.arm(NO_PICTURES, like, kind=kind, pictures=False),
            self.arm(RANDOM_VECTORS, like, kind=kind, source="noise"),
        ]

    def epoch_times(self) -> tuple[dict[str, float], str]:
        """Measured apart from the runs above, so that deleting one file repeats them on a quiet machine."""
        bench, path = self.benches["random", "posters"], self.out / TIMES
        key, saved = f"{bench.fingerprint} {self.device} ids={self.ids}", {}
        with suppress(FileNotFoundError, ValueError):
            saved = json.loads(path.read_text())
        if key not in saved:
            seconds = {}
            for name in MODELS:
                say(f"\nTiming {name}")
                config = self.config(name, {"epochs": 2, "batch": TIMED_BATCH}, {})
                curve = fit_scorer(bench.data, bench.parts, config)[1]["curve"]
                seconds[name] = min(row["seconds"] for row in curve)  # the first epoch also loads kernels
            on_gpu = choose_device(self.device).type == "cuda"
            machine = torch.cuda.get_device_name() if on_gpu else f"the CPU, threads: {torch.get_num_threads()}"
            saved[key] = seconds, machine
            files.write(path, json.dumps(saved))
        return saved[key]

    def config(self, model: str, recipe: dict[str, Any], network: dict[str, Any]) -> Config:
        shared = {"ids": self.ids, "device": self.device, "image_encoder": PAPER_ENCODER}
        return Config.parse({"model": model, "recipe": recipe, "network": network, **shared})


def with_vectors(data: Dataset, device: str) -> Dataset:
    """With the paper's vectors in place of the posters, so that they are read once for all runs."""
    result = copy.copy(data)
    modalities = modalities_of(data.schema.items, {"image": PAPER_ENCODER})
    result.items = encoded(data.items, "item", modalities, device).drop(THUMBNAIL)
    return result


def _noise(posters: Dataset) -> Dataset:
    """A random vector tells films apart as well as a poster does, and shows nothing."""
    result, cells = copy.copy(posters), posters.items[ENCODED + "image"]
    vectors = np.random.default_rng(0).standard_normal((len(cells), len(cells.drop_nulls()[0])), np.float32)
    result.items = posters.items.with_columns(pl.Series(cells.name, vectors))
    return result


def _named(arms: list[Arm]) -> dict[str, Arm]:
    return {arm.name: arm for arm in arms}
