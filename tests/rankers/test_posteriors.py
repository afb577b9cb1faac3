"""The compiled arithmetic against plain NumPy."""

import numpy as np
import pytest

from fvtf.data.fields import Coded
from fvtf.rankers.factorisation.ensemble import joined
from fvtf.rankers.factorisation.gaussian import Lookup, aligned
from fvtf.rankers.factorisation.pairs import Pairs
from fvtf.rankers.factorisation.priors import Regression
from fvtf.rankers.factorisation.side_information import SideInformation
from fvtf.rankers.factorisation.solver import Estimates, Scratch, newton_step

K = 8


def fitted(items, labels):
    """One user's mean, variances and cavities, against items that are known exactly."""
    count = len(labels)
    edges = Pairs([(np.zeros(count, np.int32), np.arange(count), labels)], 1, count).of_users
    user = Estimates(aligned(1, K), aligned(1, K), aligned(1, K), np.full((1, K), 0.5, np.float32))
    others = user._replace(mean=items, variance=np.zeros_like(items))
    cavities = Lookup(aligned(count, K + 3), np.arange(count, dtype=np.int32))
    for _ in range(30):
        newton_step(np.array([0]), edges, user, others, np.float32(0), cavities, Scratch.of(K, count), (0,) * K)
    return user.mean[0], user.variance[0], cavities.table


@pytest.fixture(scope="module")
def rated():
    random = np.random.default_rng(0)
    items = random.normal(0, 0.6, (60, K)).astype(np.float32)
    return items, (random.logistic(size=60) < items @ random.normal(size=K)).astype(np.int8)


def test_steps_end_at_the_laplace_posterior(rated):
    items, labels = rated
    mean, variance, _ = fitted(items, labels)
    phi = np.column_stack([np.ones(60), items[:, 1:]])
    kappa = (1 + np.pi / 8 * phi**2 @ variance) ** -0.5
    chance = 1 / (1 + np.exp(-kappa * (items[:, 0] + phi @ mean)))
    assert phi.T @ (labels - chance) == pytest.approx(mean / 0.5, abs=1e-3)
    precision = np.eye(K) / 0.5 + (phi.T * kappa * chance * (1 - chance)) @ phi
    assert variance == pytest.approx(np.linalg.inv(precision).diagonal(), rel=1e-3)


def test_a_cavity_is_the_posterior_without_that_pair(rated):
    items, labels = rated
    mean, _, cavities = fitted(items, labels)
    for left_out in range(5):
        without = fitted(np.delete(items, left_out, 0), np.delete(labels, left_out))[0]
        assert np.linalg.norm(cavities[left_out, :K] - without) < 0.2 * np.linalg.norm(mean - without)


def test_a_step_is_newtons_with_uncertain_items_and_repeated_events(rated):
    items, labels = rated
    random, base = np.random.default_rng(1), 0.3
    met = np.append(np.arange(60), [0, 0, 1])
    labels = np.append(labels, [1, 0, 1]).astype(np.int8)
    edges = Pairs([(np.zeros(63, np.int32), met, labels)], 1, 60).of_users
    mean, prior_mean = random.normal(0, 0.3, (2, 1, K)).astype(np.float32)
    variance, prior_variance = random.uniform(0.01, 0.05, (2, 1, K)).astype(np.float32)
    item_variance = random.uniform(0, 0.2, items.shape).astype(np.float32)

    x, phi, events = mean[0].copy(), np.column_stack([np.ones(60), items[:, 1:]]), np.bincount(met)
    from_item = item_variance @ np.append(1, x[1:] ** 2)
    kappa = (1 + np.pi / 8 * (phi**2 @ variance[0] + from_item)) ** -0.5
    chance = 1 / (1 + np.exp(-kappa * (base + items[:, 0] + phi @ x)))
    curvature, weight = kappa * chance * (1 - chance), 1 + np.log(events)
    residual = weight * (np.bincount(met, labels) / events - chance)
    precision = weight * curvature / (1 + curvature * from_item)
    shrinkage = np.append(0, precision @ item_variance[:, 1:])
    covariance = np.linalg.inv(np.diag(1 / prior_variance[0] + shrinkage) + (phi.T * precision) @ phi)
    wanted = x + covariance @ (residual @ phi - (x - prior_mean[0]) / prior_variance[0] - shrinkage * x)

    user = Estimates(mean, variance, prior_mean, prior_variance)
    others, no_cavities = user._replace(mean=items, variance=item_variance), Lookup(aligned(0, 0), np.zeros(0, "i4"))
    newton_step(np.array([0]), edges, user, others, np.float32(base), no_cavities, Scratch.of(K, 60), (0,) * K)
    assert mean[0] == pytest.approx(wanted, abs=1e-3)
    assert variance[0] == pytest.approx(covariance.diagonal(), rel=1e-4)


def test_a_prior_learns_from_useful_columns_and_cannot_memorise_noise():
    random = np.random.default_rng(0)
    useful, noise = random.normal(size=(2, 400, 60)).astype(np.float32)
    maker, serial = random.integers(130, size=(400, 1)), 200 + np.arange(400)[:, None]
    truth = useful[:, :1] + random.normal(size=(130, 1))[maker[:, 0]]
    error = random.normal(0, 0.5, (400, 1))
    bags = [Coded(codes, np.ones((400, 1), np.float32)) for codes in (maker, serial)]
    regression = Regression(SideInformation([useful, noise], bags), 400, 600)
    prior, expected = regression.fit(0, (truth + error).astype(np.float32), np.ones(400, np.float32))
    assert np.corrcoef(expected[:, 0], truth[:, 0])[0, 1] > 0.75
    assert abs(np.corrcoef(expected[:, 0] - truth[:, 0], error[:, 0])[0, 1]) < 0.15
    assert np.abs(prior.dense[60:]).max() < 0.1 * prior.dense[0, 0]
    assert not prior.table[200:].any()


def test_joined_fits_give_the_mean_of_their_logits():
    def logit(user, item):
        return user[0] + item[0] + user[1:] @ item[1:]

    users, items = np.random.default_rng(0).normal(size=(2, 2, K))
    assert logit(joined(users, K), joined(items, K)) == pytest.approx(
        np.mean(list(map(logit, users, items, strict=True)))
    )


@pytest.mark.parametrize(("useful", "least"), [(0, -0.03), (2, 0.4), (150, 0.15)])
def test_a_prior_over_many_columns_finds_a_few_strong_ones_or_many_faint_ones(useful, least):
    random = np.random.default_rng(0)
    inputs = random.normal(size=(1200, 400)).astype(np.float32)
    target = (inputs[:, :useful].sum(1) / max(useful, 1) ** 0.5 + random.normal(size=1200)).astype(np.float32)[:, None]
    known, new = (SideInformation(np.hsplit(part, 400), [], range(400)) for part in np.split(inputs, 2))
    prior, left_out = Regression(known, 600, 0).fit(0, target[:600], np.ones(600, np.float32))
    pairs = (left_out, target[:600]), (prior(new, 600), target[600:])
    claimed, real = (1 - np.mean((guess - truth) ** 2) / truth.var() for guess, truth in pairs)
    assert real > least
    assert claimed < real + 0.08
