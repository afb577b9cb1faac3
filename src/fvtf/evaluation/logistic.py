"""Logistic regression over a few columns."""

import numpy as np

from fvtf.evaluation.metrics import sigmoid


def logistic_regression(
    inputs: np.ndarray,
    labels: np.ndarray,
    usual: np.ndarray,
    pull: np.ndarray | float,
    weights: np.ndarray | float = 1.0,
) -> np.ndarray:
    """The coefficients, by Newton's method, with a Gaussian prior of precision `pull` around the `usual` ones.

    They leave those only as far as the rows show more than chance would: a few dozen clicks always suggest a change.
    """
    coefficients = usual
    for _ in range(25):
        chance = sigmoid(inputs @ coefficients)
        curvature = (inputs.T * (weights * chance * (1 - chance))) @ inputs + pull * np.eye(len(usual))
        step = np.linalg.solve(curvature, inputs.T @ (weights * (labels - chance)) - pull * (coefficients - usual))
        coefficients = coefficients + step / max(1, 2 * np.abs(step).max())
        if np.abs(step).max() < 1e-5:
            break

    def loss(logits: np.ndarray) -> float:
        return float(np.sum(weights * (np.logaddexp(0, logits) - labels * logits)))

    gain = loss(inputs @ usual) - loss(inputs @ coefficients)
    freedom = np.sum(1 - pull * np.linalg.inv(curvature).diagonal())  # twice what chance gains on average
    return usual + (coefficients - usual) * (1 - freedom / gain if gain > max(freedom, 0) else 0)
