"""Several models on one split of the user's own data."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from fvtf.config import Config
from fvtf.console import PlainConsole, say
from fvtf.data.schema import USER
from fvtf.data.splits import Parts, split
from fvtf.errors import ConfigError, DataError
from fvtf.experiments import charts, files, page, tables
from fvtf.experiments.intervals import Arm, Interval
from fvtf.experiments.runs import Bench
from fvtf.io.dataset import Dataset
from fvtf.rankers import recipe_of


def compare(data: Dataset, models: Sequence[str], seeds: int, out: str | Path, **settings: Any) -> pl.DataFrame:
    """Train each model `seeds` times, print the ranking, and write results.csv, runs.csv and report.html to `out`.

    The settings are those of `fvtf.train`. `seed` fixes the split and is the first of the seeds. A run that
    `out` already holds, with the same data and settings, is not repeated. The result has the rows of results.csv.
    """
    configs = _configs(models, seeds, settings)
    first, out = configs[0], files.prepare(out)
    say(data.summary())
    parts = with_test(split(data, first.split, first.seed), first.seed)
    bench = Bench(data, parts, out)
    arms = [Arm(c.model, bench.runs(c.model, c, range(c.seed, c.seed + seeds))) for c in configs]
    arms.sort(key=lambda arm: -arm.mean("auc"))

    table, records = tables.against(arms, arms[0])
    rows = [[*row, f"{arm.epoch_seconds:.2f}"] for row, arm in zip(table.rows, arms, strict=True)]
    table = tables.Table([*table.header, "s/epoch"], rows)
    records = [record | {"epoch_seconds": arm.epoch_seconds} for record, arm in zip(records, arms, strict=True)]
    files.write(out / "results.csv", tables.as_csv(records))
    files.write(out / "runs.csv", tables.as_csv(_each_run(arms)))
    lead, note = _lead(data, parts, first), _note(seeds)
    intervals = {row["model"]: tables.gap_of(row) for row in records}
    drawn = [
        charts.gaps("Distance from the best", intervals, "difference in AUC"),
        charts.bars("Training time", {arm.name: arm.epoch_seconds for arm in arms}, "seconds an epoch"),
        _learning(arms),
    ]
    changed = first.model_dump(mode="json", exclude_defaults=True, exclude={"model"})
    chosen = "; ".join(f"{name} = {value}" for name, value in changed.items()) or "Each model's defaults."
    sections = [page.Section("Results", note, table, drawn), page.Section("Settings", chosen)]
    files.write(out / "report.html", page.html("Comparison of models", _conclusion(intervals, arms[0]), lead, sections))
    say(f"\n{lead} {note}\n")
    PlainConsole().print(table)
    say(f"\nThe report is {out / 'report.html'}, beside results.csv and runs.csv.")
    return pl.DataFrame(records).fill_nan(None)


def with_test(parts: Parts, seed: int) -> Parts:
    """Given validation events cannot both steer and measure fairly, so half of their users do each."""
    if parts.kind:
        return parts
    user = parts.valid[USER].rank("dense").to_numpy() - 1
    if not user.max():
        raise DataError("To compare models, --valid needs the events of two users or more. Or use --split.")
    measures = (np.random.default_rng(seed).permutation(int(user.max()) + 1) % 2 == 1)[user]
    return parts._replace(valid=parts.valid.filter(~measures), test=parts.valid.filter(measures))


def _configs(models: Sequence[str], seeds: int, settings: dict[str, Any]) -> list[Config]:
    """All are checked before the first is trained."""
    if isinstance(models, str) or not models:
        raise ConfigError('compare needs a list of models, such as ["fm", "deepfm"].')
    if not isinstance(seeds, int) or seeds < 1:
        raise ConfigError(f"seeds is {seeds!r}, and must be the number of runs of each model: 1 or more.")
    if "model" in settings:
        raise ConfigError("compare takes its models from --models. Leave the setting `model` out.")
    configs = [Config.parse(settings | {"model": name}) for name in dict.fromkeys(models)]
    for config in configs:
        try:
            recipe_of(config)
        except ConfigError as error:
            raise ConfigError(f"{config.model}: {error}") from None
    return configs


def _conclusion(gaps: dict[str, Interval], best: Arm) -> str:
    close = [name for name, gap in gaps.items() if name != best.name and gap.high >= 0]
    others = f", but {', '.join(close)} cannot be told from it" if close else ", clear of the rest" * (len(gaps) > 1)
    return f"{best.name} has the highest AUC, {best.mean('auc'):.4f}{others}."


def _lead(data: Dataset, parts: Parts, config: Config) -> str:
    how = f"Split {parts.kind}" if parts.kind else "With the given validation events, half of whose users are the test"
    text = f"{how}: {len(parts.train):,} to train on, {len(parts.valid):,} to validate, {len(parts.test):,} to test."
    text = f"From {data.name}. {text}"
    if not data.schema.label:
        text += f" The log holds clicks alone, so each is set against {config.negatives} items drawn at random."
    return text


def _note(seeds: int) -> str:
    if seeds == 1:
        return "One seed: the paired intervals cover the choice of test rows, and not that of the seed."
    return (
        f"Means and standard deviations over {seeds} seeds. The paired intervals cover the choice of test rows and "
        "of seeds. One that includes zero does not tell its model from the best."
    )


def _each_run(arms: Sequence[Arm]) -> list[dict[str, Any]]:
    return [
        {"model": arm.name, "seed": run.seed}
        | {name: run.metrics[name] for name in ("auc", "logloss", "user_auc", "calibration_error")}
        | {"epochs": len(run.curve), "epoch_seconds": run.epoch_seconds}
        for arm in arms
        for run in arm.runs
    ]


def _learning(arms: Sequence[Arm]) -> charts.Chart:
    curves = {arm.name: arm.runs[0].curve for arm in arms}
    measure = "valid_auc" if "valid_auc" in arms[0].runs[0].curve[0] else "valid_user_auc"
    series = {name: ([r["epoch"] for r in curve], [r[measure] for r in curve]) for name, curve in curves.items()}
    return charts.by_epoch("Learning, with the first seed", series, "validation AUC")
