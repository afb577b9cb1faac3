import copy
import os
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import load_file

from fvtf.config import Recipe
from fvtf.errors import FolderError, TrainingError
from fvtf.evaluation.metrics import auc
from fvtf.hardware import choose_device
from fvtf.nn import fields
from fvtf.training import batches, checkpoints
from fvtf.training.adam import Adam
from fvtf.training.batches import Batches
from fvtf.training.loop import fit, learning_rate
from fvtf.training.scoring import logits

DEVICE = choose_device("auto")  # so a machine with a GPU tests that
CPU = torch.device("cpu")
SHORT = Recipe(epochs=4, min_steps=8, embedding_l2=5)


@pytest.fixture(params=["dense", "sparse"])
def tables(request, monkeypatch):
    if request.param == "sparse":
        monkeypatch.setattr(fields, "SPARSE_FROM", 0)


def run(log, validate=None, recipe=SHORT, seed=0, **options):
    network = log.build("deepfm", hidden=[16], dropout=0.2)
    check = validate and (lambda: validate(network))
    return network, fit(network, log.examples, check, recipe, seed=seed, device=DEVICE, **options)


def scripted(results, seen=None):
    """A validation that gives these results in turn, and is interrupted when they run out."""
    results = list(results)

    def validate(network):
        assert not network.training
        if seen is not None:
            seen.append(copy.deepcopy(network))
        if not results:
            raise KeyboardInterrupt
        return {"auc": results.pop(0), "logloss": len(results)}

    return validate


def same(one, other):
    return all(map(torch.equal, one.state_dict().values(), other.state_dict().values(), strict=True))


def test_the_seed_alone_decides_the_weights(log, tables):
    assert same(run(log)[0], run(log)[0])
    assert not same(run(log)[0], run(log, seed=1)[0])


def test_stops_early_and_keeps_the_best_weights(log):
    seen = []
    network, curve = run(log, scripted([0.6, 0.8, 0.7, 0.75, 0.9], seen), Recipe(epochs=9, patience=2, min_steps=4))
    assert [row["epoch"] for row in curve] == [1, 2, 3, 4]
    assert same(network, seen[1]) and not same(network, seen[3])


def test_an_undefined_result_stops_nothing(log):
    seen = []
    network, curve = run(log, scripted([None] * 4, seen), SHORT.model_copy(update={"patience": 1}))
    assert len(curve) == 4 and same(network, seen[-1])


def test_divergence_is_reported(log):
    with pytest.raises(TrainingError, match=r"epoch 1.*recipe\.learning_rate"):
        run(log, recipe=Recipe(learning_rate=1e30))


def test_one_row_is_enough(log):
    assert np.isfinite(logits(run(log.take(slice(1)))[0], log.examples, DEVICE)).all()


def test_schedules():
    def rates(schedule, results, part=0.5):
        recipe = Recipe(schedule=schedule, epochs=len(results), learning_rate=1)
        curve = [{"epoch": n + 1, "auc": result} for n, result in enumerate(results)]
        return [learning_rate(recipe, curve[:n], part) for n in range(len(curve))]

    assert rates("paper", range(40)) == [1] * 30 + [0.1] * 10
    assert rates("plateau", [1, 2, 1, 3, 2, 2]) == pytest.approx([1, 1, 1, 0.1, 0.1, 0.01])
    assert rates("linear", range(40), part=1) == pytest.approx([0.5, *np.linspace(1, 0, 39)])


@pytest.mark.parametrize("schedule", ["linear", "plateau"])
@pytest.mark.parametrize("results", [[0.7, 0.6, 0.8, 0.9], [0.7, 0.6, 0.5, 0.4]], ids=["best after", "best before"])
def test_a_resumed_run_ends_like_an_unbroken_one(log, tables, tmp_path, monkeypatch, schedule, results):
    monkeypatch.setattr(checkpoints, "MIN_SECONDS", 0)
    monkeypatch.setattr(checkpoints, "COST_RATIO", 0)
    recipe, path = SHORT.model_copy(update={"schedule": schedule}), tmp_path / "checkpoint"
    with pytest.raises(KeyboardInterrupt):
        run(log, scripted(results[:2]), recipe, checkpoint=path)
    resumed, resumed_curve = run(log, scripted(results[2:]), recipe, checkpoint=path)
    unbroken, curve = run(log, scripted(results), recipe)
    assert same(resumed, unbroken)
    assert [row["train_loss"] for row in resumed_curve] == [row["train_loss"] for row in curve]

    with pytest.raises(FolderError, match="another network"):
        fit(log.build("fm"), log.examples, None, recipe, seed=0, device=DEVICE, checkpoint=path)
    path.write_bytes(path.read_bytes()[:-9])
    with pytest.raises(FolderError, match="damaged"):
        run(log, checkpoint=path)


def test_adam_is_pytorchs(log):
    ours, theirs = log.build("wide-deep", hidden=[]), log.build("wide-deep", hidden=[])
    adam = Adam(ours, Recipe(embedding_l2=50, weight_decay=0.3), rows=1000)
    references = [
        torch.optim.Adam([theirs.inputs.embed.weight, theirs.linear.embed.weight], 0.01, weight_decay=0.05),
        torch.optim.AdamW([theirs.deep[0].weight], 0.01, weight_decay=0.3),
        torch.optim.Adam([theirs.deep[0].bias, theirs.linear.bias], 0.01),
    ]
    for start in range(0, 500, 100):
        theirs.zero_grad()
        for network in ours, theirs:
            (network(Batches(log.examples, CPU)[start : start + 100]) - 1).square().mean().backward()
        adam.step(0.01)
        for reference in references:
            reference.step()
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict())


def test_a_large_table_learns_alike_and_moves_only_the_rows_met(log, monkeypatch):
    recipe = Recipe(epochs=10, learning_rate=0.03, embedding_l2=10)
    log = replace(log, shape=replace(log.shape, vocabulary=log.shape.vocabulary + 100))
    dense = log.build("fm")
    monkeypatch.setattr(fields, "SPARSE_FROM", 0)
    sparse = log.build("fm")
    unused = sparse.inputs.embed.weight[-100:].clone()
    for network in dense, sparse:
        fit(network, log.examples, None, recipe, seed=0, device=DEVICE)
    assert torch.equal(sparse.inputs.embed.weight[-100:].cpu(), unused)
    assert np.abs(logits(dense, log.examples, DEVICE) - logits(sparse, log.examples, DEVICE)).mean() < 0.15


def test_an_update_keeps_the_ids_that_it_does_not_meet(log):
    network, _ = run(log)
    absent = network.inputs.embed.weight[0].clone()  # the first user's id
    newer = log.take(np.flatnonzero(log.examples.rows.user > 0)).examples
    fit(network, newer, None, SHORT.for_update(), seed=0, device=DEVICE)
    assert torch.equal(network.inputs.embed.weight[0], absent)


@pytest.mark.parametrize("rows", [1, 33, 5000, 70_001])
def test_an_epoch_meets_each_row_once(rows, monkeypatch):
    monkeypatch.setattr(batches, "WINDOW", 2**14)
    shuffler = batches.Shuffler(rows, batch=512, min_steps=50)
    epoch = list(shuffler.epoch(np.random.default_rng(0)))
    assert len(epoch) == shuffler.steps >= min(50, rows // batches.MIN_BATCH)
    assert np.array_equal(np.sort(np.concatenate(epoch)), np.arange(rows))
    assert min(map(len, epoch)) >= min(rows, 16)


@pytest.mark.parametrize("size", [1, 3, 400])
def test_a_batch_holds_its_rows_features(log, size):
    examples, index = log.examples, np.random.default_rng(0).permutation(4000)[:size]
    batch, history = Batches(examples, CPU)[index], examples.history[index]
    assert np.array_equal(batch.users.codes[batch.user], examples.users.codes[examples.rows.user[index]])
    assert np.array_equal(
        batch.items.codes[: batch.targets][batch.item], examples.items.codes[examples.rows.item[index]]
    )
    assert np.array_equal(batch.history < 0, history < 0)
    assert np.array_equal(batch.pictures[batch.history[batch.history >= 0]], examples.pictures[history[history >= 0]])
    assert len(batch.items.codes.unique(dim=0)) == len(batch.pictures)


WORKER = """
import os, runpy, sys, torch
from pathlib import Path
from safetensors.torch import save_file
from fvtf.config import Recipe
from fvtf.hardware import choose_device
from fvtf.nn import fields
from fvtf.training import checkpoints, workers
from fvtf.training.loop import fit

generate, out = runpy.run_path(sys.argv[1])["generate"], Path(sys.argv[2])
checkpoints.MIN_SECONDS = checkpoints.COST_RATIO = 0


def train(case, name, rows, results=(), **options):
    network, results = generate().build(name), iter(results)
    validate = (lambda: {"auc": next(results)}) if options else None
    recipe = Recipe(epochs=3, min_steps=7, learning_rate=0.01, embedding_l2=1, mixed_precision=False)
    examples = generate().take(slice(rows)).examples
    fit(network, examples, validate, recipe, seed=0, device=choose_device("auto"), **options)
    save_file(network.state_dict(), out / f"{case}-{workers.count()}-{workers.rank()}")


with workers.join():
    train("dense", "fm", 1001)
    train("one row", "fm", 1)
    train("unbroken", "deepfm", 1001, [1, 2, 3], checkpoint=None)
    mine = out / f"checkpoint-{workers.count()}-{workers.rank()}"  # as on machines that share no disk
    try:
        train("resumed", "deepfm", 1001, [1], checkpoint=mine)
    except StopIteration:
        train("resumed", "deepfm", 1001, [2, 3], checkpoint=mine)
    fields.SPARSE_FROM = 0
    train("sparse", "fm", 1001)
if "RANK" not in os.environ:
    assert "torch._dynamo" not in sys.modules, "training imported the compiler, which takes seconds"
"""


def test_two_workers_end_with_the_weights_of_one(tmp_path, log):
    (tmp_path / "worker.py").write_text(WORKER)
    script = [str(tmp_path / "worker.py"), str(Path(__file__).with_name("conftest.py")), str(tmp_path)]
    torchrun = ["-m", "torch.distributed.run", "--nproc-per-node=2", "--rdzv-backend=c10d"]
    torchrun += ["--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    environment = {**os.environ, "GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo"}
    for launcher in [], torchrun:
        done = subprocess.run(
            [sys.executable, *launcher, *script], capture_output=True, text=True, timeout=240, env=environment
        )
        assert done.returncode == 0, done.stderr
        assert done.stderr.count("Resuming after epoch 1") == 1

    def weights(name):
        return load_file(tmp_path / name)

    for case in "dense", "sparse", "one row":
        torch.testing.assert_close(weights(f"{case}-2-0"), weights(f"{case}-1-0"), atol=1e-4, rtol=0)
    for name in "unbroken-2-1", "resumed-2-0", "resumed-2-1":
        torch.testing.assert_close(weights(name), weights("unbroken-2-0"), atol=0, rtol=0)
    assert not (tmp_path / "checkpoint-2-1").exists()
    network = log.build("deepfm")
    network.load_state_dict(weights("unbroken-2-0"))
    assert auc(log.examples.rows.label, logits(network, log.examples, CPU)) > 0.75
