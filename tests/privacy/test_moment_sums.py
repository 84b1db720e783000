"""The logistic policy's records, and the noise that is carried from batch to batch."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import quietarm as qa
from quietarm._random import new_stream
from quietarm.algorithms.logistic.noise import LONGEST_RUN, STEPS, calibrate
from quietarm.algorithms.logistic.releases import UNIT
from quietarm.algorithms.logistic.sums import add_moments, blocks_for, sensitivity
from quietarm.audit.privacy import logistic
from quietarm.privacy.seeded import SeededNoise

ARMS = 3
outcomes = st.sampled_from([0.0, 1.0, -5.0, 7.0, math.nan]) | st.floats(0, 1)
places = st.floats(-2, 2) | st.floats(allow_nan=True, allow_infinity=True)
plays = st.tuples(st.tuples(places, places), st.tuples(outcomes, outcomes))
people = st.dictionaries(st.integers(0, ARMS - 1), plays, max_size=2)


def sums_of(person, blocks):
    sums, weights = np.zeros(blocks.size, np.int64), np.array(blocks.outcomes)
    for arm, (u, results) in person.items():
        u = np.array(u)[: blocks.dim]
        add_moments(sums, arm * blocks.block_size, u, np.array(results), weights, blocks.play)
    return sums


@pytest.mark.parametrize(("dim", "norm"), [(2, 2), (0, 2), (0, 1)])
@given(one=people, other=people, costs=st.booleans())
def test_no_two_people_lie_further_apart_than_the_sensitivity(dim, norm, one, other, costs):
    most = max(len(one), len(other), 1)
    blocks = blocks_for(ARMS, 1, dim, costs=costs, plays=most, norm=norm)
    change = sums_of(one, blocks) - sums_of(other, blocks)
    bound, moved = sensitivity(blocks, most, norm)
    assert np.linalg.norm(change, norm) <= bound and np.count_nonzero(change) <= moved


@pytest.mark.parametrize("make", [logistic.vectors, logistic.categories, logistic.sets])
def test_the_audits_neighbours_reach_the_sensitivity(make):
    setup = make(qa.Privacy(1.0))
    change = logistic.furthest_record(setup, 0) - logistic.furthest_record(setup, 1)
    bound = sensitivity(setup.blocks, setup.plays, setup.norm)[0]
    assert np.linalg.norm(change, setup.norm) == pytest.approx(bound, rel=1e-6)


def test_the_sums_are_the_weighted_moments():
    generator, blocks = np.random.default_rng(0), blocks_for(1, 1, 3, costs=True, plays=2, norm=2)
    z, y = np.c_[np.ones(50), generator.normal(size=(50, 3))], generator.random((50, 2))
    sums = sum(sums_of({0: record}, blocks) for record in zip(z[:, 1:], y, strict=True))
    weighted = z.T / (z**2).sum(axis=1)
    for outcome in range(2):
        gram, moment = blocks.split(sums, outcome)
        np.testing.assert_allclose(gram, weighted @ z, atol=1e-6)
        np.testing.assert_allclose(moment, weighted @ y[:, outcome], atol=1e-6)


class Given:
    """Noise that is chosen by the test."""

    def __init__(self, values):
        self.values = values

    def gaussian(self, scale, size):
        self.scale = scale
        return self.values


@given(st.lists(st.floats(-1, 2), min_size=1, max_size=2 * LONGEST_RUN), st.integers(0, 2**32))
def test_a_stream_spends_no_more_than_one_release(wanted, seed):
    """Find the noise that gives a neighbour the same releases, and add up its shifts."""
    change = np.array([UNIT, -UNIT, 0])
    stream = calibrate(qa.Privacy(1.0), math.sqrt(2) * UNIT, 3, norm=2)
    owed, spent, generator = np.zeros((2, 3), np.int64), 0.0, np.random.default_rng(seed)
    for batch, carry in enumerate(wanted, 1):
        steps, noise = stream.steps(carry, batch), Given(generator.integers(-(2**40), 2**40, 3))
        shift = change * (batch == 1) + owed[1] - owed[0]
        first, second = stream.draw(owed[0], steps, noise), Given(noise.values + shift)
        second = stream.draw(owed[1], steps, second)
        assert (first[0] + change * (batch == 1) == second[0]).all()
        owed, spent = np.array([first[1], second[1]]), spent + ((shift / noise.scale) ** 2).sum()
    allowed = (stream.mechanism.sensitivity / stream.mechanism.scale) ** 2
    assert spent <= allowed and (steps or spent > 0.999 * allowed)


def test_the_stated_variances_are_those_of_the_noise():
    stream, noise = calibrate(qa.Privacy(1.0), UNIT, 1, norm=2), SeededNoise(new_stream(0))
    first, owed = stream.draw(np.zeros(100_000, np.int64), STEPS // 2, noise)
    second = stream.draw(owed, 3 * STEPS // 4, noise)[0]
    stated = stream.moments(3 * STEPS // 4, STEPS // 2)
    np.testing.assert_allclose(np.cov(second, first)[0], stated, rtol=0.05)


@pytest.mark.parametrize("features", [{"x": (0, 1)}, {"x": ["a", "b"]}])
@pytest.mark.parametrize("privacy", [qa.Privacy(1.0), qa.Privacy(0.3, delta=1e-8, visits=3)])
@pytest.mark.parametrize("overlap", [False, True])
def test_an_accountant_agrees(features, privacy, overlap):
    accounting = pytest.importorskip("dp_accounting")
    bandit = qa.ContextualBandit(features=features, arms=[0, 1], privacy=privacy)
    if overlap:
        bandit.warm_start(contexts=[{"x": None}], arms=[0], rewards=[1], overlap=True)
    accountant = accounting.pld.PLDAccountant()
    accountant.compose(bandit.guarantee.to_dp_event())
    stated = bandit.guarantee.epsilon
    assert accountant.get_epsilon(privacy.delta) == pytest.approx(stated, rel=2e-3)
    assert (stated > 1.3 * privacy.epsilon) == overlap
