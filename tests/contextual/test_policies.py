"""The policies' kernels against plain twins."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from quietarm.algorithms.contextual.kernels import pick
from quietarm.algorithms.leaky import feducb, zhou_chowdhury
from quietarm.algorithms.leaky.linucb import most_optimistic, regress
from quietarm.algorithms.linear.policy import VOTERS, Voting
from quietarm.policies.contextual.interface import chances as policy_chances
from quietarm.policies.contextual.ridge import fit
from quietarm.privacy.settings import Privacy
from quietarm.releases.linear import LinearReleases
from quietarm.simulate.contextual.problems import Sphere
from quietarm.simulate.contextual.run import run_once


@given(st.integers(0, 999), st.integers(1, 9), st.integers(1, 6), st.booleans())
def test_votes_match_a_plain_count(seed, dim, actions, per_arm):
    generator = np.random.default_rng(seed)
    # Small integers make many ties.
    voters = generator.integers(-2, 3, (actions if per_arm else 1, dim, VOTERS)).astype(float)
    rows = generator.integers(-1, 2, (1 if per_arm else actions, dim)).astype(float)
    allowed = (generator.random(actions) < 0.7) | (np.arange(actions) == seed % actions)
    scores = np.where(allowed[:, None], (rows[:, :, None] * voters).sum(axis=1), -np.inf)
    winners, out = scores == scores.max(axis=0), np.empty(actions)
    policy_chances(Voting(voters[None]), 0, rows, allowed, np.empty((actions + 2, VOTERS)), out)
    np.testing.assert_allclose(out, (winners / winners.sum(axis=0)).mean(axis=1))


def test_picks_follow_the_probabilities():
    chances = np.array([0.0, 0.25, 0.0, 0.75, 0.0])
    counts = np.bincount([pick(chances, 7, 0, id) for id in range(20_000)], minlength=5)
    assert counts[[0, 2, 4]].sum() == 0
    assert counts[1] == pytest.approx(5000, abs=250)


def test_linucb_matches_the_textbook():
    generator = np.random.default_rng(0)
    rows, rewards = generator.uniform(-0.5, 0.5, (60, 4)), generator.uniform(-1, 1, 60)
    inverse, weights = np.eye(4), np.zeros(4)
    growth = sum(regress(inverse, weights, rows[i], rewards[i], np.empty(4)) for i in range(60))
    matrix = np.eye(4) + rows.T @ rows
    np.testing.assert_allclose(weights, np.linalg.solve(matrix, rows.T @ rewards))
    assert growth == pytest.approx(np.linalg.slogdet(matrix)[1])
    for actions in generator.uniform(-0.5, 0.5, (30, 5, 4)):
        bounds = [x @ weights + 2 * np.sqrt(x @ np.linalg.solve(matrix, x)) for x in actions]
        chosen = most_optimistic(inverse[None], weights[None], 2.0, actions, np.ones(5, bool))
        assert chosen == np.argmax(bounds)


def test_an_indefinite_release_gives_a_finite_fit():
    fitted = fit(LinearReleases(np.array([[[-50.0, 9], [9, 1]]]), np.array([[3.0, -4]]), 20.0))
    assert (fitted.values >= 0).all() and np.abs(fitted.mean).max() < 1


def test_published_noise_follows_the_formulas():
    privacy, log = Privacy(2.0, delta=1e-5), np.log(2e5)
    assert feducb.constants(privacy, 10, 1e4, 10, syncs=16).sigma ** 2 == pytest.approx(
        16 * 5 * 4 * log**2 / 4
    )
    sigma = zhou_chowdhury.constants(privacy, 10, 16, 10).sigma
    assert sigma**2 == pytest.approx(8 * 5 * (log + 2) / 4)


@pytest.mark.parametrize("epsilon", [0.1, 1.0, 10.0])
@pytest.mark.parametrize("horizon", [250, 4000])
def test_feducb_syncs_about_log_t_times_whatever_its_regulariser(epsilon, horizon):
    problem = Sphere(sites=3, horizon=horizon, dim=5)
    run = run_once(problem, privacy=Privacy(epsilon), policy="feducb")
    assert 0.7 * math.log2(horizon) < run.traffic.syncs < 1.3 * math.log2(horizon)
