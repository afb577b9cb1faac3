"""The `parts` suite, which reaches into the default model: LightGBM on its summaries, and what each part adds."""

from dataclasses import replace
from unittest.mock import patch

import lightgbm
import numpy as np
from common import heading, row
from measures import of_scores
from ratings import BOOKS, COLD, RANDOM, SPLITS, TIME, dataset
from sklearn.metrics import roc_auc_score

from fvtf.config import Config
from fvtf.data.splits import split
from fvtf.io.reading import read_events
from fvtf.models.shape import LOGIT
from fvtf.pipeline.learning.fitting import fit_scorer
from fvtf.rankers import recipe_of
from fvtf.rankers.factorisation import cavities, features, fitting, sweeps
from fvtf.rankers.factorisation.side_information import SideInformation
from fvtf.rankers.head import Head, examples_of
from fvtf.training import loop

HISTORY = features.RATES, features.TIME, features.REPEATS, features.CONTENT, features.VALUES


def fitted(folder):
    """The default model without retrieval, which only lists need, and its network's training and validation rows."""
    data = dataset(folder)
    with patch.object(Head, "fit", autospec=True, side_effect=Head.fit) as fit:
        scorer, _ = fit_scorer(data, split(data, None, 0), Config())
    _, train, valid, *_ = fit.call_args.args
    return scorer, train, valid


def boosted(folder):
    """LightGBM on our summaries of the history, the content's leading components, the fields and target encodings.

    It gets no product of a user's factors with an item's: those are the model that it is compared with.
    """
    scorer, train, valid = fitted(folder)
    data, factorisation = scorer.data, scorer.ranker.factorisation
    events = read_events(folder / "answers.csv", data.schema, labelled=True)
    test = data.instances(events, events if folder.name == TIME else None)
    test = examples_of(data, test, 0, factorisation.features(data, test))
    summaries = [feature.group in HISTORY for feature in factorisation.declared]
    random, rate, tables = np.random.default_rng(0), train.rows.label.mean(), {}
    for side, layout in factorisation.layouts.items():
        entities, modalities = data.side(side), len(layout.spans)
        blocks, bags, _ = SideInformation.of(entities, layout)
        dense = [block[:, :32] for block in blocks[:modalities]]
        dense += [ramps.sum(1, keepdims=True) for ramps in blocks[modalities:]]
        for codes, _ in bags:
            if len(values := np.unique(codes)) <= 32:
                dense.append((codes[:, :, None] == values).any(1))
        ids = np.arange(len(entities))[:, None]
        tables[side] = np.hstack(dense, dtype=np.float32), [ids, *(bag.codes for bag in bags)]

    def encodings(rows, known):
        """The shrunken like rate and the count of each id and each value, among the `known` rows."""
        columns = []
        for side, (_, keys) in tables.items():
            for codes in keys:
                theirs, mine = codes[getattr(known, side)], codes[getattr(rows, side)]
                counts = np.bincount(theirs.ravel(), minlength=codes.max() + 1)
                likes = np.bincount(theirs.ravel(), np.repeat(known.label, codes.shape[1]), codes.max() + 1)
                columns += [((likes + 5 * rate) / (counts + 5))[mine].mean(1), counts[mine].min(1)]
        return np.column_stack(columns).astype(np.float32)

    def inputs(examples, encoded):
        rows = examples.rows
        return np.hstack(
            [examples.features[:, summaries], tables["user"][0][rows.user], tables["item"][0][rows.item], encoded]
        )

    # Training rows are encoded out of fold. For a cold split the folds are of items, as the test is.
    fold = (
        random.integers(10, size=len(data.items))[train.rows.item]
        if "cold" in folder.name
        else random.integers(10, size=len(train))
    )
    parts = [encodings(train.rows.take(fold == n), train.rows.take(fold != n)) for n in range(10)]
    encoded = np.vstack(parts)[np.argsort(np.argsort(fold, kind="stable"))]
    settings = {
        "objective": "binary",
        "metric": "auc",
        "learning_rate": 0.08,
        "num_leaves": 63,
        "min_data_in_leaf": 200,
    }
    settings |= {"feature_fraction": 0.4, "max_bin": 63, "lambda_l2": 50, "verbose": -1}
    booster = lightgbm.train(
        settings,
        lightgbm.Dataset(inputs(train, encoded), train.rows.label),
        600,
        valid_sets=[lightgbm.Dataset(inputs(valid, encodings(valid.rows, train.rows)), valid.rows.label)],
        callbacks=[lightgbm.early_stopping(25, verbose=False)],
    )
    return of_scores(folder, booster.predict(inputs(test, encodings(test.rows, train.rows))))


def without_features(folder):
    """Validation AUC with all features, and with the network trained again without each group."""
    scorer, train, valid = fitted(folder)
    groups = [feature.group for feature in scorer.ranker.factorisation.declared]
    results = {"the network: the factorisation's logit alone": valid.features[:, LOGIT]}
    for part in ("nothing", *(group for group in dict.fromkeys(groups) if group != features.BASELINE)):
        keep = np.array(groups) != part
        head, less = Head(scorer.config, scorer.ranker.head.shape), replace(train, features=train.features * keep)
        loop.fit(head.network, less, None, recipe_of(scorer.config), seed=0, device=head.device)
        results[part] = head.logits(replace(valid, features=valid.features * keep))
    return {part: roc_auc_score(valid.rows.label, results[part]) for part in ("nothing", *results)}


def without_coordinates(*given, labelled, initialise=fitting.initialise):
    return initialise(*given, labelled=False)


def without_content(entities, layout, extra=(), of=SideInformation.of):
    return of(entities, layout._replace(spans=[]), extra)


PATCHES = {
    "who met what, in the priors": (fitting, "initialise", without_coordinates),
    "content, in the priors": (SideInformation, "of", without_content),
    "training examples read as new items": (cavities, "AS_NEW_ITEM", 0),
    "training examples read as later ones": (cavities, "AS_LATER", 0),
    "learned variances": (sweeps.SideEstimator, "learn_variance", lambda _: None),
}


def refitted(folder, part):
    with patch.object(*PATCHES[part]):
        scorer, _, valid = fitted(folder)
    return roc_auc_score(valid.rows.label, scorer.ranker.head.logits(valid))


def run(work):
    heading("split", "LightGBM's AUC")
    for label, names in SPLITS.items():
        if work.wanted(*names) and all(peer := [work.theirs(name, boosted, work.split(name)) for name in names]):
            row(label, f"{np.mean([each['AUC'] for each in peer]):.4f}")

    columns = {}
    for name in filter(work.wanted, (RANDOM, TIME, COLD[0], BOOKS)):
        columns[name] = work.ours(name, without_features, work.split(name))
        columns[name] |= {part: work.ours(f"{name} {part}", refitted, work.split(name), part) for part in PATCHES}
    heading("without", *columns)
    row("nothing (the AUC itself)", *(f"{column['nothing']:.4f}" for column in columns.values()))
    for part in dict.fromkeys(part for column in columns.values() for part in column if part != "nothing"):
        row(part, *(f"{each[part] - each['nothing']:+.4f}" if part in each else "" for each in columns.values()))
