"""Train the reranker, by a sampled softmax over held-out events."""

from collections.abc import Collection

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from fvtf.config import Recipe
from fvtf.retrieval.examples import Examples
from fvtf.retrieval.reranker import CONSTANT, Reranker
from fvtf.training.adam import Adam

UNITS = 32  # and twice as many in a LONG run
BATCH = 64  # questions
RATE = 0.02
LONG = 800  # steps. From there on, a run is better spent on a wider network at a lower rate.
TOP = 2.0  # the weight of the softmax among close items alone, which is what orders the top of a list
MIN_STEPS, PASSES = 30, 12  # a small log gets no more steps than these two make together
PULL = 4.0  # towards the prior, against the loss summed over all targets: a tiny log cannot bend it far
# The questions with which the rough weights count half beside the prior, and the network half beside those.
HALF_TRUST = 200, 1500


def learn(
    examples: Examples,
    questions: int,
    prior: Reranker,
    searchable: Collection[str],
    steps: int,
    random: np.random.Generator,
) -> Reranker:
    """The examples are of so many `questions`. The rough weights learn to stand alone, from `searchable` features."""
    steps = min(steps, MIN_STEPS + PASSES * questions // BATCH)
    units, rate = (2 * UNITS, RATE * (LONG / steps) ** 0.5 / 2) if steps > LONG else (UNITS, RATE)
    features, targets, offsets = map(torch.from_numpy, examples)
    names, start = prior.names, torch.from_numpy(prior.rough)
    some = examples.features[:: len(features) // 256 + 1]
    sample = some.transpose(1, 0, 2).reshape(len(names), -1).astype(np.float64)
    white, rough_white = _whitening(sample, names, names), _whitening(sample, names, searchable)
    hidden = torch.from_numpy(random.normal(0, len(names) ** -0.5, (units, len(names))).astype(np.float32))
    rough, linear, output = torch.zeros(len(names)), torch.zeros(len(names)), torch.zeros(units)
    free = nn.ParameterList([rough, linear, hidden, output])
    adam = Adam(free, Recipe(), len(targets))

    def current() -> Reranker:
        rough, linear, hidden, output = free
        guess = start + rough @ rough_white
        return Reranker(names, guess, guess + linear @ white, hidden @ white, output)  # type: ignore[arg-type]

    contests, total = torch.tensor([[1], [TOP]]), float(targets.sum())
    with torch.enable_grad():
        for step in range(steps):
            rows = torch.from_numpy(random.integers(len(targets), size=BATCH))
            model, batch = current(), features[rows].transpose(0, 1).flatten(1).float()
            logits = torch.stack([model.rough @ batch, model.logits(batch)]).view(2, BATCH, 1, -1)
            wanted, rivals = (logits + offsets[rows]).tensor_split([targets.shape[2]], dim=3)
            losses = functional.softplus(rivals.logsumexp(dim=3, keepdim=True) - wanted)
            loss = (losses * targets[rows] * contests).sum() * len(targets) / BATCH
            penalty = PULL * len(targets) / questions * sum(weights.square().sum() for weights in free)
            ((loss + penalty) / total).backward()
            adam.step(rate * min(1, 2 * (1 - step / steps)))
    with torch.no_grad():
        learned = [np.array(tensor.tolist(), np.float32) for tensor in current().arrays().values()]
    full = Reranker(names, *learned)
    of_rough, of_network = (questions / (questions + half) for half in HALF_TRUST)
    guess = prior.rough + of_rough * (full.rough - prior.rough)
    return Reranker(names, guess, guess + of_network * (full.linear - guess), full.hidden, of_network * full.output)


def _whitening(sample: np.ndarray, names: list[str], used: Collection[str]) -> torch.Tensor:
    """The matrix that centres and decorrelates the `used` of features [features, rows]. The constant stays as it is."""
    constant, mean = names.index(CONSTANT), sample.mean(axis=1)
    scale = np.array([name in used for name in names]) / np.maximum(sample.std(axis=1), 0.05)
    values, vectors = np.linalg.eigh(np.cov(sample * scale[:, None]))
    white = (vectors / np.sqrt(values + 0.1)) @ vectors.T * scale
    white[:, constant] -= white @ mean
    white[constant] = np.arange(len(names)) == constant
    return torch.from_numpy(white.astype(np.float32))
