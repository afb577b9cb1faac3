"""A network's logits for many rows."""

import numpy as np
import torch

from fvtf.data.examples import Examples
from fvtf.models.base import Network
from fvtf.training.batches import Batches

CHUNK = 8192  # rows scored at once


def logits(network: Network, examples: Examples, device: torch.device) -> np.ndarray:
    """[N] float32 logits, in full precision so that a row scores the same alone and among others."""
    if network.training:
        network.eval()
    scores, batches = np.empty(len(examples), np.float32), Batches(examples, device)
    with torch.inference_mode():
        for start in range(0, len(examples), CHUNK):
            rows = slice(start, start + CHUNK)
            scores[rows] = network(batches[rows]).cpu().numpy()
    return scores
