"""The one training loop."""

import math
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from fvtf.config import Recipe
from fvtf.console import progress, say
from fvtf.data.examples import Examples
from fvtf.errors import TrainingError
from fvtf.hardware import fast_dtype
from fvtf.models.base import Network
from fvtf.process import keep_freed_memory
from fvtf.training import exchange, workers
from fvtf.training.adam import Adam
from fvtf.training.batches import Batches, Shuffler, send
from fvtf.training.checkpoints import Checkpoint

Curve = list[dict[str, float]]
OWN_COLUMNS = ("epoch", "train_loss", "seconds")  # of the curve; what validation gives follows them
WARM_UP = 0.05  # share of the steps, on the linear schedule
CHECK_EVERY = 64  # steps between looks at the loss, each of which waits for the device


def fit(
    network: Network,
    examples: Examples,
    validate: Callable[[], dict[str, float]] | None,
    recipe: Recipe,
    *,
    seed: int,
    device: torch.device,
    checkpoint: Path | None = None,
) -> Curve:
    """Train on `examples.rows.label`, and leave the network on the device, in eval mode, with its best weights.

    `validate` is called after each epoch, and the first value that it gives is maximised. Without it all
    epochs run and the last weights stay. A run goes on from `checkpoint` if that file exists. The result
    has a row for each epoch; its `seconds` are those of training, without validation.
    """
    if not len(examples):
        raise TrainingError("There are no rows to train on.")
    weights = network.to(device).state_dict()
    exchange.copy_from(0, weights.values())
    trainer = Trainer(network, examples, recipe, seed, device)
    best = {name: weight.clone() for name, weight in weights.items()} if validate else {}
    parts = {"network": weights, "best": best, "adam": trainer.adam.state}
    state = {f"{part}.{name}": tensor for part, tensors in parts.items() for name, tensor in tensors.items()}
    saved = Checkpoint(checkpoint, state) if checkpoint else None
    curve = saved.restore() if saved else []
    if curve:
        say(f"Resuming after epoch {len(curve)}.")
    while len(curve) < recipe.epochs and _epochs_since_best(curve) < recipe.patience:
        start = time.perf_counter()
        row = {"epoch": len(curve) + 1, "train_loss": trainer.epoch(curve), "seconds": time.perf_counter() - start}
        if validate:
            row |= {name: None if value is None else float(value) for name, value in validate().items()}  # type: ignore[misc]
        curve.append(workers.share(row))  # all workers must decide alike
        improved = bool(validate) and _epochs_since_best(curve) == 0
        if improved:
            _copy(weights, best)
        _report(curve[-1], recipe.epochs, improved)
        if saved:
            saved.save_if_due(curve)
    if _epochs_since_best(curve):
        _copy(best, weights)
        say(f"Keeping the weights of epoch {len(curve) - _epochs_since_best(curve)}.")
    network.eval()
    return curve


class Trainer:
    """Runs epochs. Each depends only on the weights, the optimiser, the seed and the curve so far."""

    def __init__(self, network: Network, examples: Examples, recipe: Recipe, seed: int, device: torch.device) -> None:
        self.network, self.recipe, self.seed, self.device = network, recipe, seed, device
        self.dtype = fast_dtype(device) if recipe.mixed_precision else torch.float32
        self.batches = Batches(examples, device, self.dtype)
        self.shuffler = Shuffler(len(examples), recipe.batch, recipe.min_steps)
        self.adam = Adam(network, recipe, len(examples))
        self.mean_count = 1.0 if examples.rows.weight is None else float(examples.rows.weight.mean(dtype=np.float64))
        keep_freed_memory()

    def epoch(self, curve: Curve) -> float:
        """Train the epoch that follows those in `curve`, and give its mean loss."""
        number, steps = len(curve) + 1, self.shuffler.steps
        random = np.random.default_rng([self.seed, number])
        total = torch.zeros((), device=self.device)
        self.network.train()
        with (
            torch.random.fork_rng([self.device] if self.device.type == "cuda" else []),
            progress(f"Epoch {number}", steps) as advance,
        ):
            seed = int(random.integers(2**62)) + workers.rank()  # for dropout
            torch.default_generator.manual_seed(seed)  # torch.manual_seed would reseed every GPU for good
            if self.device.type == "cuda":
                torch.cuda.manual_seed(seed)
            for step, rows in enumerate(self.shuffler.epoch(random)):
                total += self.step(rows, learning_rate(self.recipe, curve, (step + 0.5) / steps))
                if (step + 1) % CHECK_EVERY == 0 or step + 1 == steps:
                    exchange.average([total])
                    self._require_finite(total, number)
                advance(1)
        exchange.average([buffer for buffer in self.network.buffers() if buffer.is_floating_point()])
        self._require_finite(torch.stack([weight.detach().sum() for weight in self.adam.parameters]).sum(), number)
        self.network.eval()
        return total.item() / steps

    def step(self, rows: np.ndarray, rate: float) -> Tensor:
        mine = rows[workers.rank() :: workers.count()]
        weight = len(mine) * workers.count() / len(rows)  # 1 unless the shares are uneven
        mine = mine if len(mine) else rows  # with no share, a worker still takes part, at weight 0
        with torch.autocast(self.device.type, self.dtype, enabled=self.dtype != torch.float32):
            logits = self.network(self.batches[mine])
        labels = send(self.batches.examples.rows.label[mine].astype(np.float32), self.device)
        if not isinstance(logits, Tensor) or logits.shape != labels.shape:
            name = type(self.network).__name__
            given = list(logits.shape) if isinstance(logits, Tensor) else f"a {type(logits).__name__}"
            raise TrainingError(f"{name} must give one logit a row, shaped [{len(mine)}], not {given}.")
        counts = self.batches.examples.rows.weight
        shares = None if counts is None else send(counts[mine] / self.mean_count, self.device)
        loss = weight * functional.binary_cross_entropy_with_logits(logits.float(), labels, shares)
        loss.backward()
        exchange.average_gradients(self.adam.parameters)
        self.adam.step(rate)
        return loss.detach()

    def _require_finite(self, value: Tensor, epoch: int) -> None:
        if not value.isfinite():
            raise TrainingError(
                f"The loss is no longer finite in epoch {epoch}: training diverged. Lower the learning rate, "
                f"as with --set recipe.learning_rate={self.recipe.learning_rate / 10:g}."
            )


def learning_rate(recipe: Recipe, curve: Curve, part: float) -> float:
    """The rate when `part` of the epoch that follows those in `curve` is done."""
    if recipe.schedule == "linear":
        done = (len(curve) + part) / recipe.epochs
        return recipe.learning_rate * min(done / WARM_UP, (1 - done) / (1 - WARM_UP))
    if recipe.schedule == "paper":
        return recipe.learning_rate * (1 if len(curve) < 0.75 * recipe.epochs else 0.1)
    return recipe.learning_rate * 0.1 ** sum(_epochs_since_best(curve[: n + 1]) > 0 for n in range(len(curve)))


def _epochs_since_best(curve: Curve) -> int:
    """Of equal results the latest counts, so an undefined or saturated measure stops nothing."""
    results = [next((row[name] for name in row if name not in OWN_COLUMNS), None) for row in reversed(curve)]
    results = [-math.inf if result is None or math.isnan(result) else result for result in results]
    return results.index(max(results)) if results else 0  # type: ignore[type-var]


def _copy(source: dict[str, Tensor], target: dict[str, Tensor]) -> None:
    for name, tensor in target.items():
        tensor.copy_(source[name])


def _report(row: dict[str, float], epochs: int, best: bool) -> None:
    shown = {name: value for name, value in row.items() if name not in ("epoch", "seconds") and value is not None}
    measures = "  ".join(f"{name.replace('_', ' ')} {value:.4f}" for name, value in shown.items())
    if not workers.rank():
        say(f"Epoch {row['epoch']:>{len(str(epochs))}}/{epochs}  {measures}  {row['seconds']:.1f} s{'  best' * best}")
