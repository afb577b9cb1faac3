"""What every network owes, and the registry."""

import sys
from dataclasses import replace

import numpy as np
import pytest
import torch

from fvtf import models
from fvtf.data.fields import Coded
from fvtf.errors import ConfigError, TrainingError
from fvtf.evaluation.metrics import auc
from fvtf.hardware import choose_device
from fvtf.models import plus_arrays
from fvtf.training.batches import Batches
from fvtf.training.loop import fit
from fvtf.training.scoring import logits

DEVICE = choose_device("auto")  # so a machine with a GPU tests that
CPU = torch.device("cpu")
NAMES = [name for name in models.NAMES if name != "fvtf-plus"]  # which works on features, and has tests of its own
WITH_PICTURES = ["fvtf", "mlfm", "vbpr", "dicm", "cmbf"]
PLUGIN = "from fvtf.models import lr, register\n@register('mine')\nclass Mine(lr.LR):\n    "
SPARE = {
    "no pictures": {"pictures": False},
    "only ids": {"features": False, "context": False, "pictures": False},
    "only context": {"features": False, "ids": False},
    "no fields": {"features": False, "ids": False, "context": False},
    "one user and one item": {"users": 1, "items": 1},
}


def trained(log, name, recipe=(), **settings):
    network = log.build(name, **settings)
    fit(network, log.examples, None, network.recipe.model_copy(update=dict(recipe)), seed=0, device=DEVICE)
    return network


def auc_on(network, examples):
    return auc(examples.rows.label, logits(network, examples, DEVICE))


@pytest.fixture(scope="module", params=NAMES)
def network(request, log):
    return trained(log.take(slice(3000)), request.param, {"epochs": 2, "min_steps": 30})


def test_finds_the_planted_signal(network, log):
    assert auc_on(network, log.take(slice(3000, None)).examples) > 0.8


@pytest.mark.parametrize("slots", [(), (1, 3)])
def test_the_default_network_gives_the_same_logits_in_numpy(make_log, slots):
    log, random = make_log(rows=1100), np.random.default_rng(0)  # more than one block, and no multiple of a group
    size = len(log.examples), sum(slots)
    context = Coded(random.integers(9, size=size, dtype=np.int32), random.random(size, np.float32))
    features = random.normal(0, 3, (size[0], 7)).astype(np.float32)
    examples = replace(log.examples, rows=replace(log.examples.rows, context=context), features=features)
    network = replace(log, shape=replace(log.shape, context=slots, features=7)).build("fvtf-plus", hidden=(20, 9, 5))
    for weight in network.out.parameters():
        torch.nn.init.normal_(weight)
    weights = {name: weight.numpy() for name, weight in network.state_dict().items()}
    np.testing.assert_allclose(plus_arrays.logits(weights, examples, slots), logits(network, examples, CPU), atol=1e-5)


def test_a_row_scores_the_same_alone(network, log):
    alone = [logits(network, log.take(slice(row, row + 1)).examples, DEVICE)[0] for row in range(12)]
    np.testing.assert_allclose(alone, logits(network, log.examples, DEVICE)[:12], atol=1e-5)


def test_a_training_batch_with_repeated_items_gives_the_same_logits(make_log):
    log = make_log(900, items=3000)
    network = log.build("fvtf").eval()
    plain, rounded = (Batches(log.examples, CPU, dtype)[:] for dtype in (None, torch.float64))
    assert rounded.targets > plain.targets and rounded.targets % 32 == len(rounded.pictures) % 32 == 0
    torch.testing.assert_close(network(rounded._replace(pictures=rounded.pictures.float())), network(plain))


def test_only_embedding_tables_depend_on_the_vocabulary(network, log):
    tables = {f"{name}.weight" for name, part in network.named_modules() if type(part).__name__ == "FieldEmbedding"}
    grown = type(network)(replace(log.shape, vocabulary=1009), network.Settings()).state_dict()
    assert {name for name, weight in network.state_dict().items() if weight.shape != grown[name].shape} == tables


@pytest.mark.parametrize("case", SPARE)
@pytest.mark.parametrize("name", NAMES)
def test_trains_and_scores_on_spare_data(make_log, name, case):
    log = make_log(33, **SPARE[case])
    log.examples.history[:] = -1
    scores = logits(trained(log, name, {"epochs": 1}), log.examples, DEVICE)
    assert scores.shape == (33,) and np.isfinite(scores).all()


@pytest.mark.parametrize("name", WITH_PICTURES)
def test_pictures_rank_new_items_and_shuffled_ones_do_not(make_log, name):
    log = make_log(3000, by="pictures", items=3000)
    old = log.examples.rows.item < 2400
    network = trained(log.take(np.flatnonzero(old)), name, {"epochs": 2, "min_steps": 25})
    new = log.take(np.flatnonzero(~old)).examples
    assert auc_on(network, new) > 0.8
    assert auc_on(network, replace(new, pictures=np.random.default_rng(1).permutation(new.pictures))) < 0.6


@pytest.mark.parametrize(
    ("settings", "sees_picture", "sees_history"),
    [
        ({}, True, True),
        ({"fusion": "mlp"}, True, True),
        ({"fusion": "self-attention", "layers": 1, "heads": 3, "dimension": 8}, True, True),
        ({"visual_preference": False}, True, False),
        ({"pictures": False}, False, False),
    ],
    ids=str,
)
def test_ablations_of_fvtf(log, settings, sees_picture, sees_history):
    log = log.take(slice(200))
    network, examples = trained(log, "fvtf", {"epochs": 1}, **settings), log.examples

    def matters(**change):
        return not np.allclose(
            logits(network, examples, DEVICE), logits(network, replace(examples, **change), DEVICE), atol=1e-5
        )

    assert matters(pictures=-examples.pictures) == sees_picture
    assert matters(history=examples.history[::-1]) == sees_history


def test_an_unknown_model_lists_the_known():
    with pytest.raises(ConfigError, match=r"deepfm.*--plugin"):
        models.network_class("deep-fm")


def test_a_plugin_trains_like_any_model(tmp_path, log, monkeypatch):
    monkeypatch.setattr(models, "_registered", {})
    monkeypatch.setattr(sys, "path", sys.path.copy())
    (tmp_path / "my_layers.py").write_text("from fvtf.models.lr import LR as Base")
    (tmp_path / "mine.py").write_text(
        "from fvtf.models import register\nfrom my_layers import Base\n@register('mine')\nclass Mine(Base): pass"
    )
    models.load_plugin(tmp_path / "mine.py")
    assert auc_on(trained(log, "mine"), log.examples) > 0.8


@pytest.mark.parametrize(("result", "shown"), [((), "a tuple"), (torch.zeros(9, 1), r"\[9, 1\]")])
def test_a_network_must_give_one_logit_a_row(log, monkeypatch, result, shown):
    monkeypatch.setattr(models.network_class("lr"), "forward", lambda *_: result)
    with pytest.raises(TrainingError, match=f"LR must give one logit a row.*not {shown}"):
        trained(log, "lr")


@pytest.mark.parametrize(
    ("code", "message"),
    [
        (None, "is not a file"),
        ("x = 1", "registers no model"),
        ("x = 1\nx / 0", "line 2: ZeroDivisionError"),
        ("def (", "SyntaxError"),
        ("from fvtf.models import register\nregister('fm')", "built-in"),
        ("from fvtf.models import register\nregister('mine')(dict)", "subclass of"),
        ("from fvtf.models import register\n@register\nclass Mine: pass", "needs the model's name"),
        (f"{PLUGIN}class Settings: depth = 2", r"Settings of 'mine'.*Strict"),
        (f"{PLUGIN}recipe = dict(epochs=4)", r"recipe of 'mine'.*Recipe\(epochs"),
    ],
)
def test_a_faulty_plugin_is_explained(tmp_path, code, message):
    if code:
        (tmp_path / "mine.py").write_text(code)
    with pytest.raises(ConfigError, match=message):
        models.load_plugin(tmp_path / "mine.py")
