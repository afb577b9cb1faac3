"""Train the transformer to foretell each event from those before it, by a sampled softmax."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from fvtf.config import Recipe
from fvtf.data.history import Past
from fvtf.hardware import fast_dtype
from fvtf.retrieval.transformer import WIDTH, WINDOW, Operations, Transformer, Windows
from fvtf.training.adam import Adam

BATCH = 48  # windows
RIVALS = 768  # items that a batch shares
DRAW_POWER = 0.5  # of an item's events, by which it is drawn
ITEM_SCALE = 0.1  # an item's vector counts by its direction alone, so a shorter one learns faster
WARM_UP = 0.05


def train(
    start: Transformer, past: Past, ends: np.ndarray, rate: float, dropout: float, random: np.random.Generator
) -> Transformer:
    """One pass over the windows that foretell the events up to `ends`, in that order."""
    weights = nn.ParameterList(map(torch.tensor, start._replace(items=start.items * ITEM_SCALE)))
    model, adam, owner = Transformer(*weights), Adam(weights, Recipe(weight_decay=0.01), len(ends)), past.owner
    chance = np.bincount(past.item, minlength=len(start.items)) ** DRAW_POWER
    chance /= chance.sum()
    correction = torch.from_numpy(-np.log(RIVALS * chance.clip(1e-12), dtype=np.float32))
    steps = len(ends) // BATCH
    drawn = torch.from_numpy(random.choice(len(chance), (steps, RIVALS), p=chance))

    def thinned(values: Tensor) -> Tensor:
        kept = random.integers(256, size=values.shape, dtype=np.uint8) >= 256 * dropout
        return values * torch.from_numpy(kept * np.float32(1 / (1 - dropout)))

    def vectors(items: Tensor) -> Tensor:
        return _normalise(functional.embedding(items, model.items))

    ops = Operations(_normalise, functional.silu, lambda logits: logits.softmax(-1), thinned)
    is_mixed = fast_dtype(torch.device("cpu")) == torch.bfloat16
    with torch.enable_grad():
        for step, rivals in enumerate(drawn):
            last = ends[step * BATCH : (step + 1) * BATCH]
            windows = Windows(*map(torch.from_numpy, Windows.of(past, owner, last)))
            events = (last[:, None] + np.arange(1 - WINDOW, 1)).clip(0).ravel()
            wanted = torch.from_numpy(past.item[events].astype(np.int64))
            counted = torch.from_numpy(events > past.start[owner[events]])  # a user's first event follows none
            with torch.autocast("cpu", torch.bfloat16, enabled=is_mixed):
                given = vectors(windows.item) + functional.embedding(windows.gap, model.gaps)
                states = model.states(given, windows, ops).flatten(0, 1)
                others = functional.linear(states, vectors(rivals), correction[rivals])
                total = others[:, 0].float() - others.log_softmax(1)[:, 0].float()  # the log of the sum of exponentials
            right = (states * vectors(wanted)).sum(1) + correction[wanted]
            (functional.softplus(total - right) * counted).mean().backward()
            done = (step + 1) / steps
            adam.step(rate * min(done / WARM_UP, (1 - done) / (1 - WARM_UP) + 0.01))
    trained = Transformer(*(weight.detach() for weight in weights))
    return Transformer(*(weight.numpy() for weight in trained._replace(items=_normalise(trained.items))))


def _normalise(values: Tensor) -> Tensor:
    return functional.layer_norm(values, (WIDTH,), eps=1e-6)
