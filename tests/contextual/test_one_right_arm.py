"""The default policy where one arm is right for each person, and how it reads noisy moments."""

import numpy as np
import pytest

from benchmarks.populations import arrivals, seeded, serve
from quietarm.algorithms.logistic.policy.grams import likely_grams

ARMS, FEATURES = 8, 16


def classes(seed):
    """People around one point for each arm, and their chances of 0 or 1."""
    generator = np.random.default_rng(seed)
    right = generator.integers(ARMS, size=4000)
    features = generator.normal(size=(ARMS, FEATURES))[right]
    return (features + generator.normal(size=features.shape)) / 6, np.eye(ARMS)[right]


def accuracy(bandit, features, chances, people, seed):
    visitors = arrivals(seed, len(chances), people)
    return chances[visitors[0], serve(bandit, features, chances, visitors, step=200)].mean()


@pytest.mark.slow
def test_it_keeps_up_with_the_linear_policy_and_sees_no_change():
    shares = []
    for seed in range(3):
        settings = {"dim": FEATURES, "arms": range(ARMS), "horizon": 20_000}
        both = [seeded(seed, **settings, policy=name) for name in ("auto", "toeplitz-thompson")]
        shares.append([accuracy(bandit, *classes(seed), 20_000, seed) for bandit in both])
        assert not both[0].progress().changes
    default, linear = np.mean(shares, axis=0)
    assert default > linear - 0.01


def test_it_notices_when_other_arms_become_right():
    features, chances = classes(0)
    bandit = seeded(0, dim=FEATURES, arms=range(ARMS), horizon=60_000)
    accuracy(bandit, features, chances, 30_000, 0)
    assert not bandit.progress().changes
    chances = np.roll(chances, 1, axis=1)
    accuracy(bandit, features, chances, 25_000, 1)
    assert bandit.progress().changes
    assert accuracy(bandit, features, chances, 5000, 2) > 0.8


@pytest.mark.parametrize("seed", range(2))
def test_it_notices_when_an_arm_becomes_right_for_everyone(seed):
    features = np.random.default_rng(seed).uniform(-0.5, 0.5, (4000, 4))
    chances = 1 / (1 + np.exp(1 + 8 * features[:, :1] * [1, -1]))
    bandit = seeded(seed, dim=4, arms=[0, 1], horizon=50_000)
    accuracy(bandit, features, chances, 20_000, seed)
    assert not bandit.progress().changes
    chances[:, 1] = 0.95
    assert accuracy(bandit, features, chances, 30_000, seed + 10) > 0.9
    assert bandit.progress().changes


def usual(dim):
    return np.zeros(dim), np.eye(dim) * 0.64 / dim


def grams(dim, people):
    """ΣWzzᵀ of five arms, whose people differ along one feature each."""
    u = np.random.default_rng(0).normal(size=(5, people, dim)) * 0.8 / dim**0.5
    u[range(5), :, np.arange(5) % dim] += 0.4
    z = np.insert(u, 0, 1, axis=2)
    return (z / (z**2).sum(axis=2, keepdims=True)).mT @ z


@pytest.mark.parametrize("dim", [1, 3, 30])
def test_moments_without_noise_are_taken_as_they_are(dim):
    true = grams(dim, 50)
    assert likely_grams(true, np.zeros(5), *usual(dim)) == pytest.approx(true, abs=1e-6)


@pytest.mark.parametrize(("people", "left"), [(100, 0.6), (1000, 0.6), (10_000, 0.8)])
def test_likely_moments_are_nearer_the_truth_than_noisy_ones(people, left):
    true, noise = grams(30, people), np.random.default_rng(1).normal(size=(5, 31, 31))
    noise = 5 * (noise + noise.mT)
    noise[:, 0] *= 2**0.5
    noise[:, 1:, 0] *= 2**0.5
    error = likely_grams(true + noise, np.full(5, 100.0), *usual(30)) - true
    assert np.linalg.norm(error) < left * np.linalg.norm(noise)
