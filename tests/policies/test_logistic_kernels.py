"""The compiled parts of the logistic fit, against plain NumPy."""

import numpy as np
import pytest

from quietarm.algorithms.logistic.policy import evidence, pooling, pricing

RANDOM = np.random.default_rng(0)


@pytest.mark.parametrize("dim", [1, 4, 17])
@pytest.mark.parametrize("trials", [1, 3])
def test_the_posterior_and_the_evidence_under_independent_priors(dim, trials):
    rows = RANDOM.normal(size=(trials, 2, dim, 3))
    precision, pull = rows @ rows.mT, RANDOM.normal(size=(trials, 2, dim))
    deviations, scores = RANDOM.uniform(0.1, 3, (3, dim)), np.zeros(3)
    roots = pooling._update(precision, pull, deviations, scores)
    prior = deviations[:, None, :, None] ** 2 * np.eye(dim)
    covariance = np.linalg.inv(precision + np.linalg.inv(prior))
    fit = (pull[..., None, :] @ covariance @ pull[..., None])[..., 0, 0]
    volume = np.linalg.slogdet(covariance)[1] - np.linalg.slogdet(prior)[1]
    assert roots.mT @ roots == pytest.approx(covariance, abs=1e-5)
    assert scores == pytest.approx((fit + volume).sum(axis=1) / 2, rel=1e-5)


def test_tridiagonal_systems():
    diagonal, before, right = RANDOM.uniform(3, 4, (6, 2)), -RANDOM.random(6), RANDOM.random((6, 2))
    links = np.diag(before[1:], 1) + np.diag(before[1:], -1)
    wanted = [np.linalg.solve(np.diag(diagonal[:, j]) + links, right[:, j]) for j in range(2)]
    evidence._solve_tridiagonal(diagonal, before, right)
    assert right == pytest.approx(np.transpose(wanted))


def test_the_spend_on_each_persons_best_allowed_arm():
    (rewards, weighed, costs), allowed = RANDOM.random((3, 50, 4)), np.array([0, 1, 1, 1], bool)
    best = np.where(allowed, rewards - 0.7 * weighed, -np.inf).argmax(axis=1)
    spend = pricing._spend_on_best_arms(rewards, weighed, costs, 0.7, allowed)
    assert spend == pytest.approx(costs[np.arange(50), best].sum())
