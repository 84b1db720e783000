"""The integer sums, their sensitivity, and the noise that is calibrated to it."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

import quietarm as qa
from quietarm._random import new_stream
from quietarm.algorithms.leaky.tree import tree_depth, tree_noise
from quietarm.algorithms.linear.noise import LEADING, LONGEST_EPOCH, calibrate, coefficients
from quietarm.algorithms.linear.sums import SENSITIVITY, add_record, scale_rows, scaling_for, unpack
from quietarm.privacy.calibration import zcdp_rho
from quietarm.privacy.seeded import SeededNoise
from quietarm.releases.linear import ModelShape

ANY = st.floats(allow_nan=False, allow_infinity=False)
RECORD = st.tuples(
    st.integers(0, 1), arrays(float, 3, elements=ANY | st.floats(-2, 2)), st.floats(-3, 3)
)


def sums_of(model, raw, reward, max_norm=1.0, constant=0.0):
    rows = np.empty((1, len(raw) + (constant > 0)))
    assert scale_rows(np.array([raw], float), max_norm, constant, rows)
    sums = np.zeros(ModelShape(2, rows.shape[1]).size, np.int64)
    add_record(sums, model, rows[0], reward)
    return sums


def strategy_matrix(length):
    column = coefficients(length)
    return np.array([[column[j - k] * (k <= j) for k in range(length)] for j in range(length)])


@given(RECORD, RECORD, st.sampled_from([1e-300, 1e-3, 1.0, 1e300]), st.sampled_from([0.0, 0.5]))
def test_no_replacement_moves_the_sums_past_the_sensitivity(one, other, max_norm, constant):
    change = sums_of(*one, max_norm, constant) - sums_of(*other, max_norm, constant)
    assert np.linalg.norm(change) <= SENSITIVITY


def test_the_sensitivity_is_reached():
    change = sums_of(0, [0.866, 0.5], 1.0) - sums_of(0, [0.866, -0.5], -1.0)
    assert 0.99 * SENSITIVITY < np.linalg.norm(change) <= SENSITIVITY


def test_sums_match_plain_products():
    generator = np.random.default_rng(0)
    rows, rewards = generator.uniform(-0.5, 0.5, (50, 4)), generator.uniform(-1, 1, 50)
    sums = sum(sums_of(1, row, reward) for row, reward in zip(rows, rewards, strict=True))
    gram, moment, _ = unpack(sums, ModelShape(2, 4), 0.0)
    assert not gram[0].any() and not moment[0].any()
    np.testing.assert_allclose(gram[1], rows.T @ rows, atol=0.02)
    np.testing.assert_allclose(moment[1], rows.T @ rewards, atol=0.02)


def test_rewards_are_centred_only_with_an_intercept():
    ends = np.array([0.0, 10.0, 99.0])
    assert scaling_for(3, (0, 10), 1.0, False).rewards(ends).tolist() == [0, 1, 1]
    assert scaling_for(3, (0, 10), 1.0, True).rewards(ends).tolist() == [-1, 1, 1]


def test_a_vector_is_exactly_a_function_of_the_gaussian_release():
    toeplitz, generator = calibrate(qa.Privacy(1.0), 12), np.random.default_rng(1)
    batches, matrix = generator.integers(-(10**9), 10**9, (12, 5)), strategy_matrix(12)
    release = matrix @ batches
    release += SeededNoise(new_stream(3)).gaussian(toeplitz.scale, 60).reshape(12, 5)
    decoded, history = np.zeros_like(batches), np.zeros((0, 5), np.int64)
    noise = SeededNoise(new_stream(3))
    for j in range(12):
        decoded[j] = (release[j] - matrix[j, :j] @ decoded[:j] + LEADING // 2) // LEADING
        history = toeplitz.extend(history, noise)
    assert (batches + history == decoded).all()


@pytest.mark.parametrize("batches", [1, 24, LONGEST_EPOCH + 30])
def test_the_stated_variance_is_the_real_one(batches):
    toeplitz, noise = calibrate(qa.Privacy(1.0), batches), SeededNoise(new_stream(batches))
    history, total = np.zeros((0, 4000), np.int64), 0
    for _ in range(batches):
        history = toeplitz.extend(history, noise)
        total = total + history[-1]
    assert np.var(total) == pytest.approx(toeplitz.variance(batches), rel=0.1)
    assert len(history) <= LONGEST_EPOCH


@pytest.mark.parametrize("visits", [1, 3])
def test_the_worst_column_costs_the_stated_epsilon(visits):
    toeplitz = calibrate(qa.Privacy(0.5, visits=visits), 24)
    shift = visits * SENSITIVITY * np.linalg.norm(strategy_matrix(24), axis=0).max()
    assert shift**2 / (2 * toeplitz.scale**2) == pytest.approx(zcdp_rho(0.5, 1e-6), rel=1e-9)


def test_an_outside_accountant_agrees():
    from dp_accounting.rdp import RdpAccountant

    guarantee = qa.ContextualBandit(dim=3, privacy=qa.Privacy(1.0)).guarantee
    accountant = RdpAccountant().compose(guarantee.to_dp_event())
    assert accountant.get_epsilon(1e-6) == pytest.approx(1.0, abs=0.005)


@pytest.mark.parametrize(("epsilon", "shares"), [(0.1, 2), (1, 9), (1e6, 9_999)])
def test_shares_meet_the_bound_for_sums_of_discrete_gaussians(epsilon, shares):
    """Kairouz, Liu and Steinke's bound, for one fixed set of sites, is no larger than ours."""
    toeplitz = calibrate(qa.Privacy(epsilon), 24, shares=shares, size=230)
    shift, scale = SENSITIVITY * np.linalg.norm(coefficients(24)), toeplitz.scale
    tau = 10 * sum(math.exp(-2 * math.pi**2 * scale**2 * k / (k + 1)) for k in range(1, shares))
    rho = shift**2 / (2 * shares * scale**2) + tau * 230 * 24
    assert 0.999 * zcdp_rho(epsilon, 1e-6) < rho <= zcdp_rho(epsilon, 1e-6)


def test_noise_too_large_for_the_sums_is_refused():
    with pytest.raises(qa.InvalidInput, match="64-bit"):
        qa.ContextualBandit(dim=2, privacy=qa.Privacy(1e-6, delta=1e-30, visits=100))


def test_tree_noise_reads_one_node_for_each_set_bit():
    nodes, noise = np.zeros((tree_depth(8), 4000), np.int64), SeededNoise(new_stream(0))
    for batch in range(1, 9):
        total = tree_noise(nodes, batch, np.full(4000, 100.0), 3, noise)
        assert np.var(total) == pytest.approx(3e4 * batch.bit_count(), rel=0.1)
