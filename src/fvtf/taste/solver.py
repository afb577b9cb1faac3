"""One Newton step for each user or each item, given the other side."""

import numpy as np

from fvtf.taste.kernels import F, Lanes, absorb, evidence, kernel, project
from fvtf.taste.pairs import Edges

MAX_STEP = 1.5  # in logits


@kernel
def solve(
    which: np.ndarray,
    edges: Edges,
    mean: np.ndarray,
    variance: np.ndarray,
    prior: np.ndarray,
    prior_variance: np.ndarray,
    other_mean: np.ndarray,
    other_variance: np.ndarray,
    base: F,
    slots: np.ndarray,
    cavities: np.ndarray,
    lanes: Lanes,
) -> None:
    """Move `mean` and `variance` of the entities `which` towards their Laplace posteriors.

    Unless `slots` is empty, `cavities[slots[edge]]` gets the belief that the entity would have without that edge.
    """
    width, start = len(lanes), edges.start
    longest = 0
    for entity in which:
        longest = max(longest, start[entity + 1] - start[entity])
    residuals, precisions = np.empty(longest, F), np.empty(longest, F)
    covariance = np.empty((width, width), F)
    x, phi, pulled, step = np.empty(width, F), np.empty(width, F), np.empty(width, F), np.empty(width, F)
    gradient, blur, square = np.empty(width, F), np.empty(width, F), np.empty(width, F)
    for entity in which:
        first, count = start[entity], start[entity + 1] - start[entity]
        for k in range(width):
            x[k], gradient[k], blur[k], square[k] = mean[entity, k], 0, 0, 0
        bias, x[0] = x[0], 1
        for n in range(count):
            other = edges.other[first + n]
            logit, own, theirs = base + bias, F(0), F(0)
            for k in range(width):
                phi[k] = other_mean[other, k]
                logit += x[k] * phi[k]
                theirs += x[k] * x[k] * other_variance[other, k]
            phi[0] = 1
            for k in range(width):
                own += phi[k] * phi[k] * variance[entity, k]
            residual, precision = evidence(logit, own, theirs, F(edges.likes[first + n]) / F(255))
            if edges.events[first + n] > 1:  # meeting an item again says less than meeting another
                weight = F(1) + np.log(F(edges.events[first + n]))
                residual, precision = weight * residual, weight * precision
            residuals[n], precisions[n] = residual, precision
            for k in range(width):
                gradient[k] += residual * phi[k]
                blur[k] += precision * other_variance[other, k]
                square[k] += phi[k] * phi[k]
        x[0], blur[0] = bias, 0
        for j in range(width):
            for k in range(width):
                covariance[j, k] = 0
            covariance[j, j] = F(1) / (F(1) / prior_variance[j] + blur[j])
            gradient[j] -= (x[j] - prior[entity, j]) / prior_variance[j] + blur[j] * x[j]
        for n in range(count):
            for k in range(width):
                phi[k] = other_mean[edges.other[first + n], k]
            phi[0] = 1
            absorb(covariance, phi, precisions[n], pulled, lanes)
        project(covariance, gradient, step, lanes)
        size = F(0)
        for k in range(width):
            size += step[k] * step[k] * square[k]
        scale = min(F(1), F(MAX_STEP) / np.sqrt(size / F(max(count, 1)) + F(1e-12)))
        for k in range(width):
            step[k] *= scale
            mean[entity, k], variance[entity, k] = x[k] + step[k], max(covariance[k, k], F(1e-8))
        for n in range(count if len(slots) else 0):
            slot, precision = slots[first + n], precisions[n]
            if slot < 0:
                continue
            for k in range(width):
                phi[k] = other_mean[edges.other[first + n], k]
            phi[0] = 1
            gain = F(1) / max(F(1) - precision * project(covariance, phi, pulled, lanes), F(0.2))
            moved, total = F(0), F(0)
            for k in range(width):
                moved += phi[k] * step[k]
            for k in range(width):
                cavities[slot, k] = mean[entity, k] - gain * (residuals[n] - precision * moved) * pulled[k]
                total += variance[entity, k] + gain * precision * pulled[k] * pulled[k]
            cavities[slot, width] = variance[entity, 0] + gain * precision * pulled[0] * pulled[0]
            cavities[slot, width + 1] = (total - cavities[slot, width]) / F(width - 1)
            cavities[slot, width + 2] = count - 1
