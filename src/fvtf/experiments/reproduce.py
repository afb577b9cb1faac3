"""The paper's experiments on MovieLens-1M, and those that it lacks, in one call."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from fvtf.console import PlainConsole, say
from fvtf.data.schema import ITEM, LABEL, USER
from fvtf.data.splits import Parts
from fvtf.errors import ConfigError
from fvtf.experiments import charts, claims, files, page, paper, tables
from fvtf.experiments.intervals import Arm, difference
from fvtf.experiments.page import Section
from fvtf.experiments.tables import Table
from fvtf.io.dataset import Dataset

Records = list[dict[str, Any]]
FEATURES = (
    "The main result is on the paper's own features: gender, age, occupation, genres, year and posters. "
    "Beside it stand the same experiments with user and film ids added."
)
NOTES = {
    "Models": (
        "All train until the validation AUC stops rising. AUC and log loss are means over the seeds, with their "
        f"standard deviations. {paper.PLUS} is not in the paper, and always has ids."
    ),
    "Cold items": "No validation or test film has a training rating. The intervals cover the choice of test films.",
}


def reproduce(
    folder: str | Path,
    out: str | Path,
    *,
    quick: bool = False,
    images: str | Path | None = None,
    device: str = "auto",
    seeds: int = 2,
) -> list[claims.Claim]:
    """Write report.html, report.md with its charts, results.csv and claims.csv to `out`.

    The result has the verdicts on the paper's own features. The files also have those with ids. Runs that `out`
    already holds are not repeated. `quick` takes a sample of the users, two epochs and one seed a model.
    """
    if seeds < 1:
        raise ConfigError(f"seeds is {seeds}, and must be the number of runs of each model: 1 or more.")
    data, seeds = paper.read(folder, images, quick), 1 if quick else seeds
    out = files.prepare(out)
    benches = paper.benches_of(data, out, device)
    main, with_ids = (paper.Experiments(benches, out, ids, seeds, quick, device).run() for ids in (False, True))

    judged, judged_with_ids = claims.claims(main), claims.claims(with_ids)
    header = [*claims.Claim._fields, "verdict with ids", "evidence with ids"]
    verdicts = [[*claim, *other[1:]] for claim, other in zip(judged, judged_with_ids, strict=True)]
    measured = [_measured(*each, other) for each, (_, other) in zip(_arms(main), _arms(with_ids), strict=True)]
    sections = [Section("Claims", claims.RULE, Table(header, verdicts))]
    sections += [_data_set(data, benches["random", "posters"].parts), *(section for section, _ in measured)]
    sections += [_against_noise(main, with_ids), _times(main, with_ids)]

    title = "The FVTF paper's experiments"
    conclusion = f"Of {len(judged)} claims: {_tally(judged)}. With ids: {_tally(judged_with_ids)}."
    lead = f"From {folder}. The models are reconstructed from the paper's prose. {FEATURES} "
    lead += f"Seeds: {seeds}, and {seeds + paper.MORE_SEEDS} for fvtf."
    lead += " This is a quick trial on a sample of the users: its verdicts say little about the paper." * quick
    files.write(out / "report.html", page.html(title, conclusion, lead, sections))
    files.write(out / "report.md", _markdown(title, f"{conclusion} {lead}", sections))
    for chart in (chart for section in sections for chart in section.charts):
        files.write(out / _file(chart), chart.svg)
    files.write(out / "results.csv", tables.as_csv([record for _, records in measured for record in records]))
    files.write(out / "claims.csv", tables.as_csv([dict(zip(header, row, strict=True)) for row in verdicts]))
    say(f"\n{lead} {claims.RULE}\n")
    PlainConsole().print(Table(header[:-1], [row[:-1] for row in verdicts]))
    say(f"\nAll tables and charts are in {out / 'report.html'}.")
    return judged


def _tally(judged: list[claims.Claim]) -> str:
    return ", ".join(f"{count} {verdict}" for verdict, count in sorted(Counter(c.verdict for c in judged).items()))


def _data_set(data: Dataset, parts: Parts) -> Section:
    events = data.events
    counts = {"users": events[USER].n_unique(), "films": events[ITEM].n_unique(), "ratings": len(events)}
    counts |= {"positive": int(events[LABEL].sum())}
    counts |= {"training": len(parts.train), "validation": len(parts.valid), "test": len(parts.test)}
    note = "Ratings above 3 are positive and those below 3 negative. A 3, or a film without a poster, is dropped."
    return Section("Data", note, Table(list(counts), [[f"{count:,}" for count in counts.values()]]))


def _arms(results: paper.Results) -> Iterator[tuple[str, dict[str, Arm]]]:
    """Each experiment's title, and its arms by the names of their rows. One of them is fvtf."""
    yield "Models", dict(sorted(results.models.items(), key=lambda each: -each[1].mean("auc")))
    for setting, arms in results.sweeps.items():
        yield setting.capitalize(), {f"{value}{' (fvtf)' * (arm.name == 'fvtf')}": arm for value, arm in arms.items()}
    yield "Ablations", results.ablations
    yield "Cold items", results.cold


def _measured(title: str, main: dict[str, Arm], with_ids: dict[str, Arm]) -> tuple[Section, Records]:
    """One experiment against fvtf: on the paper's features, and to the right of that with ids."""
    rows, drawn, records = {name: [name] for name in main | with_ids}, [], []
    for ids, arms in enumerate((main, with_ids)):
        table, found = tables.against(list(arms.values()), next(arm for arm in arms.values() if arm.name == "fvtf"))
        cells = dict(zip(arms, table.rows, strict=True))
        for name, row in rows.items():
            row += cells[name][1:] if name in cells else [""] * len(table.header[1:])
        gaps = dict(zip(arms, map(tables.gap_of, found), strict=True))
        drawn.append(charts.gaps(title + " with ids" * ids, gaps, "AUC less that of fvtf"))
        records += [{"experiment": title, "ids": bool(ids), **record} for record in found]
    header = [*table.header, *(f"with ids: {name}" for name in table.header[1:])]
    return Section(title, NOTES.get(title, ""), Table(header, list(rows.values())), drawn), records


def _against_noise(main: paper.Results, with_ids: paper.Results) -> Section:
    def cells(results: paper.Results, name: str) -> list[str]:
        posters, noise = results.models[name], results.noise[name]
        return [tables.with_spread(noise, "auc"), tables.interval(difference([posters], [noise]))]

    header = ["AUC with random vectors", "posters less random (95%)"]
    rows = [[name, *cells(main, name), *cells(with_ids, name)] for name in paper.MULTI_MODAL]
    note = "A poster also identifies its film, so what it shows counts only against a random vector for each film."
    return Section("Random vectors", note, Table(["model", *header, *(f"with ids: {name}" for name in header)], rows))


def _times(main: paper.Results, with_ids: paper.Results) -> Section:
    named = {"seconds": main.seconds, "with ids": with_ids.seconds}
    rows = [[name, *(f"{each:.2f}" for each in seconds.values())] for name, seconds in named.items()]
    note = (
        f"The faster of two epochs, in batches of at most {paper.TIMED_BATCH:,}, on {main.machine}. The pictures are "
        f"already encoded. To measure again, delete {paper.TIMES} and repeat the command."
    )
    chart = charts.bars("Epoch times", main.seconds, "seconds; multi-modal models in blue", paper.MULTI_MODAL, "%.2f")
    return Section("Epoch times", note, Table(["model", *main.seconds], rows), [chart])


def _markdown(title: str, lead: str, sections: list[Section]) -> str:
    parts = [f"# {title}", lead]
    for section in sections:
        parts += [f"## {section.title}", section.note, section.table.markdown() if section.table else ""]
        parts += [f"![{chart.title}]({_file(chart)})" for chart in section.charts]
    return "\n\n".join(filter(None, parts)) + "\n"


def _file(chart: charts.Chart) -> str:
    return chart.title.lower().replace(" ", "-") + ".svg"
