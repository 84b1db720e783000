"""A site weighs the shared model against its own evidence, within its guarantee."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import multivariate_normal

import quietarm as qa
from quietarm._random import new_stream
from quietarm.algorithms.contextual.membership import WHOLE, weighted
from quietarm.policies.contextual import departure as weighing
from quietarm.privacy.seeded import SeededNoise

SIGNS = [-1, 1, 1, 1, 1]


def serve(site, sign, random, count=200):
    """Gives the share of the people who got their better arm."""
    x = random.uniform(-1, 1, count)
    made = site.decide_many(contexts={"x": x})
    gain = 0.25 * x * sign * np.where(made.arms == "a", 1, -1)
    site.feedback_many(made.ids, random.random(count) < 0.3 + gain)
    return np.mean(gain > 0)


@pytest.mark.parametrize("policy", ["auto", "toeplitz-thompson"])
@pytest.mark.parametrize("aggregation", ["plain", "secure"])
def test_an_unlike_site_finds_out_and_follows_its_own_people(policy, aggregation):
    sites = qa.Federation(
        len(SIGNS),
        features={"x": (-1, 1)},
        arms=["a", "b"],
        privacy=qa.Privacy(2.0),
        horizon=6000,
        aggregation=aggregation,
        policy=policy,
        seed=0,
        _noise=SeededNoise(new_stream(0)),
    ).sites
    random = np.random.default_rng(0)
    right = [[serve(*pair, random) for pair in zip(sites, SIGNS, strict=True)] for _ in range(30)]
    assert np.mean(right[-5:], axis=0).min() > 0.75
    assert [site.progress().unlike for site in sites] == [sign < 0 for sign in SIGNS]
    assert "unlike the rest" in sites[0].progress().warnings[0]
    for site, sign in zip(sites, SIGNS, strict=True):
        low, high = site.model().predict({"x": [-1, 1]})[:, 0]
        assert (high - low) * sign > 0 < site.estimates()[0].weight * sign


@pytest.mark.parametrize("seed", range(3))
def test_the_weighing_against_a_dense_twin(seed):
    random = np.random.default_rng(seed)
    roots, mean = random.normal(size=(2, 3, 2, 2)), random.normal(size=(3, 2))
    covariance, precision = 0.05 * roots[0] @ roots[0].mT, 3 * roots[1] @ roots[1].mT + np.eye(2)
    shared = weighing.SharedModel(mean, covariance, 0)
    seen = -1.2 * shared.contrasts + 0.3 * random.normal(size=(3, 2))
    found = weighing.departure(shared, precision, (precision @ seen[..., None])[..., 0])

    def dense(blocks):
        return np.einsum("mij,mn->minj", blocks, np.eye(3)).reshape(6, 6)

    contrasts, level = shared.contrasts.ravel(), np.tile([1.0, 0.0], 3)
    size, chances, shifts = np.mean(contrasts**2) + np.trace(dense(covariance)) / 6, [], []
    for chance, along, spread, across, moved in weighing.HYPOTHESES:
        prior = dense(covariance) + size * across**2 * np.eye(6)
        prior += spread**2 * np.outer(contrasts, contrasts) + moved**2 * np.outer(level, level)
        total, start = prior + np.linalg.inv(dense(precision)), along * contrasts
        chances.append(chance * multivariate_normal(start, total).pdf(seen.ravel()))
        shifts.append(start + prior @ np.linalg.solve(total, seen.ravel() - start))
    assert found.chances == pytest.approx(np.divide(chances, sum(chances)))
    assert (found.means - mean).reshape(-1, 6)[2:] == pytest.approx(np.array(shifts[2:]))


@given(st.integers(-(2**62), 2**62), st.integers(0, WHOLE))
def test_weighting_is_exact(total, weight):
    assert weighted(np.array([[total]]), np.array([weight])).item() == total * weight // WHOLE
