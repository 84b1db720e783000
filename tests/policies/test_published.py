"""Each published policy against a plain statement of its rule."""

import math

import numpy as np
import pytest
from scipy import optimize, special, stats

from quietarm import Graphic, InvalidInput, Uniform
from quietarm._random import new_stream
from quietarm.algorithms.budgeted.registry import POLICIES
from quietarm.algorithms.published import beta_thompson, dp_imed, mrcb, opbm
from quietarm.algorithms.published.opbm_search import fast_search, parametric_search
from quietarm.constraints.linear_program import best_ratio_by_lp
from quietarm.releases.arms import ArmReleases, Campaign
from tests.constraints.brute_force import KINDS, random_constraint, ratio
from tests.policies.test_battery import ARMS, decide


def setting(rng, counts, *, epsilon=1.0, scales=None):
    """A campaign, its releases, the means that they give, and the logarithm of the round."""
    scales = np.ones((2, ARMS)) if scales is None else scales
    campaign = Campaign(np.zeros((2, ARMS)), scales, np.ones(ARMS, bool), 1e5, 0, epsilon)
    means = rng.uniform(0.1, 0.9, (2, ARMS))
    releases = ArmReleases(counts, counts, counts, means * counts, np.zeros(ARMS))
    return campaign, releases, means, math.log(counts.sum() + 1)


@pytest.mark.parametrize("search", ["fast", "parametric"])
@pytest.mark.parametrize("bases", [True, False])
@pytest.mark.parametrize("kind", KINDS)
def test_opbm_maximises_equation_13_2(kind, bases, search):
    rng = np.random.default_rng(3)
    for epsilon in [1.0, math.inf] * 4:
        constraint, feasible = random_constraint(kind, bases, rng)
        for _ in range(15):
            n, (r, s) = (
                rng.integers(30_000, 10 ** rng.integers(5, 9), ARMS),
                rng.uniform(1, 3, (2, 7)),
            )
            campaign, releases, (v, c), _ = setting(
                rng, n, epsilon=epsilon, scales=np.array([r, s])
            )
            t = float(n.sum())
            theta = np.sqrt(3 * np.log(t) / (2 * n))
            theta += np.sqrt(8) * np.log(4 * t**3) * (1 + np.log(n)) / (epsilon * n)
            index = {
                tuple(S): (r * (v + theta))[S].sum() / (s * c)[S].sum()
                + r.max() / s.min() * (s * theta)[S].sum() / (c - theta)[S].min() / (s * c)[S].sum()
                for S in feasible()
            }
            assert (c > theta).all()
            played = decide(opbm.start(campaign, search=search), constraint, campaign, releases)
            assert index[tuple(played)] == pytest.approx(max(index.values()), rel=1e-12)


@pytest.mark.parametrize("search", [fast_search, parametric_search], ids=["fast", "parametric"])
@pytest.mark.parametrize("bases", [True, False])
@pytest.mark.parametrize("kind", KINDS)
def test_opbm_searches_with_ties_losses_free_arms_and_pauses(kind, bases, search):
    rng = np.random.default_rng(4)
    for _ in range(8):
        constraint, feasible = random_constraint(kind, bases, rng)
        structure, chosen = constraint.structure(), np.empty(constraint.max_size, np.int64)
        for _ in range(40):
            terms, active = rng.integers(0, 4, (6, ARMS)) * 1.0, rng.random(ARMS) < 0.85
            gain, doubt, cost, lever = terms[:4]
            gain[:] = np.where(cost > 0, gain - rng.choice([0, 8]), gain + 1)
            doubt *= cost > 0
            index = {
                tuple(S): ratio(gain + lever[S].max() * doubt, cost, S) for S in feasible(active)
            } or {(): 0}
            played = sorted(chosen[: search(structure, terms, active, chosen)])
            assert index[tuple(played)] == pytest.approx(max(index.values()))


def test_opbm_searches_agree_on_many_arms():
    rng, constraint = np.random.default_rng(5), Uniform(range(60), 25)
    structure, active = constraint.structure(), np.ones(60, bool)
    for _ in range(30):
        terms, (fast, slow) = rng.random((6, 60)), np.empty((2, 25), np.int64)
        terms[1] *= 10.0 ** rng.integers(-3, 1)
        fast_search(structure, terms, active, fast)
        parametric_search(structure, terms, active, slow)
        assert sorted(fast) == sorted(slow)


def test_opbm_plays_the_least_certain_arm_whose_cost_may_be_zero():
    counts = np.array([10**6, 30, 10**6, 20, 10**6, 10**6, 10**6])
    campaign, releases, means, _ = setting(np.random.default_rng(6), counts)
    releases.sums[:, 3], single = (0, 20), Uniform(range(ARMS), 1)
    assert decide(opbm.start(campaign), single, campaign, releases) == [3]
    means[:, 3] = 0, 1
    greedy = decide(opbm.start(campaign, scale=1e-9), single, campaign, releases)
    assert greedy == [np.argmax(means[0] / means[1])]


def _wilson(mean, count, log_time, side):
    def excess(p):
        return count * (mean - p) ** 2 - 0.5 * log_time * p * (1 - p)

    return optimize.brentq(excess, mean, side)


def _dp_imed_divergence(mean, rival, epsilon):
    z = np.linspace(mean, rival, 4001)
    return np.min(
        epsilon * (z - mean) + special.rel_entr(z, rival) + special.rel_entr(1 - z, 1 - rival)
    )


RULES = {
    "ucb1": lambda v, c, n, log, best: v + math.sqrt(2 * log / n),
    "mrcb": lambda v, c, n, log, best: (
        min(v + math.sqrt(log / 16 / n), 1) / (c - math.sqrt(log / 16 / n))
    ),
    "dp-ucb-int": lambda v, c, n, log, best: (
        (v + math.sqrt(2 * log / n)) / max(c - math.sqrt(2 * log / n), 1e-9)
    ),
    "omega-ucb": lambda v, c, n, log, best: _wilson(v, n, log, 1) / _wilson(c, n, log, 0),
    "dp-imed": lambda v, c, n, log, best: -n * _dp_imed_divergence(v, best, 0.05) - math.log(n),
}


@pytest.mark.parametrize("name", RULES)
def test_a_single_pull_follows_the_index(name):
    rng = np.random.default_rng(7)
    for _ in range(100):
        counts = np.exp(rng.uniform(4.6, 9, ARMS)).astype(np.int64)
        campaign, releases, means, log = setting(rng, counts, epsilon=0.05)
        index = [RULES[name](*arm, log, means[0].max()) for arm in zip(*means, counts, strict=True)]
        played = decide(POLICIES[name].start(campaign), Uniform(range(ARMS), 1), campaign, releases)
        assert played == [np.argmax(index)]


@pytest.mark.parametrize("epsilon", [0.01, 1.0, 5.0, 1e6])
@pytest.mark.parametrize(("mean", "rival"), [(0.0, 0.4), (0.2, 0.9), (0.5, 0.51), (0.3, 0.3)])
def test_dp_imed_divergence(mean, rival, epsilon):
    expected = _dp_imed_divergence(mean, rival, epsilon)
    assert dp_imed.divergence(mean, rival, epsilon) == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("shape", [1.0, 2.5, 4000.0])
def test_gamma_draws(shape):
    stream = new_stream(8)
    draws = [beta_thompson.gamma(stream, shape) for _ in range(20_000)]
    assert stats.kstest(draws, stats.gamma(shape).cdf).pvalue > 1e-3


def test_budgeted_thompson_rounds_each_observation():
    campaign, releases, _, _ = setting(np.random.default_rng(9), np.zeros(ARMS, np.int64))
    state = beta_thompson.start(campaign)
    for seed in range(300):
        releases.counts[:], releases.sums[:] = seed + 1, 0.25 * (seed + 1)
        decide(state, Uniform(range(ARMS), 1), campaign, releases, seed)
    assert (state.ones % 1 == 0).all()
    assert state.ones.mean() == pytest.approx(75, abs=8)
    assert state.ones.std() == pytest.approx(7.5, abs=4)


@pytest.mark.parametrize("kind", ["uniform", "partition"])
def test_the_linear_program_matches_brute_force(kind):
    rng = np.random.default_rng(10)
    for _ in range(60):
        constraint, feasible = random_constraint(kind, True, rng)
        (values, costs), active = rng.integers(0, 4, (2, ARMS)) * 1.0, rng.random(ARMS) < 0.8
        sets = feasible(active) or [[]]
        found = sorted(best_ratio_by_lp(constraint.structure(), values, costs, active))
        assert found in sets
        assert ratio(values, costs, found) == pytest.approx(
            max(ratio(values, costs, each) for each in sets)
        )


def test_mrcb_plays_the_same_by_either_solver():
    rng = np.random.default_rng(11)
    for _ in range(10):
        campaign, releases, _, _ = setting(rng, rng.integers(100, 1000, ARMS))
        states = [mrcb.start(campaign, solver=solver) for solver in ("lp", "best_ratio")]
        by_lp, direct = (decide(s, Uniform(range(ARMS), 3), campaign, releases) for s in states)
        assert by_lp == direct
    with pytest.raises(InvalidInput, match="Uniform or Partition"):
        decide(states[0], Graphic({arm: (arm, 9) for arm in range(ARMS)}), campaign, releases)
