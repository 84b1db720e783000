"""The default's sums: how far a person really moves them, and what accountants make of that."""

import itertools

import dp_accounting
import numpy as np
import pytest
from dp_accounting.pld import privacy_loss_distribution as pld
from hypothesis import given, settings
from hypothesis import strategies as st

import quietarm as qa
from quietarm.algorithms.planned_index import sums as clipped_sums
from quietarm.algorithms.planned_index.releases import BatchRequest
from quietarm.audit.privacy.budgeted_live import design_of, new_bandit, play
from tests.privacy.test_accounting import Script

TIED = {"cost_range": None, "cost_per_reward": 2.0}
CASES = {
    "one arm": (qa.Privacy(1.0), 1, {}),
    "one arm, tied": (qa.Privacy(1.0), 1, TIED),
    "three arms": (qa.Privacy(0.3), 3, {}),
    "three arms, tied": (qa.Privacy(1.0), 3, TIED),
    "fixed costs": (qa.Privacy(1.0), 3, {"cost_range": {0: (1, 1), 1: (0, 1), 2: (0, 0)}}),
    "two visits": (qa.Privacy(2.0, visits=2), 2, {}),
    "by arm": (qa.Privacy(1.0, unit="arm"), 3, {}),
    "by value": (qa.Privacy(1.0, unit="value"), 3, {}),
    "Gaussian": (qa.Privacy(1.0), 16, {}),
    "Gaussian, two visits": (qa.Privacy(4.0, visits=2, delta=1e-4), 12, {}),
    "Gaussian, by arm": (qa.Privacy(0.01, unit="arm", delta=0.3), 2, {}),
}
DESIGNS = {name: design_of(new_bandit(*case[:2], **case[2])) for name, case in CASES.items()}


def added(design, request, arms, values, size=0.4):
    """All the integers that one person adds."""
    learner = design.learner(Script())
    learner.follow(request)
    parameters, _, _, pending = learner.arrays
    parameters[clipped_sums.SIZE] = size
    clipped_sums.add_person(*learner.arrays, arms, len(arms), np.ascontiguousarray(values))
    return pending.ravel()


def distance(design, first, second):
    return np.linalg.norm(first - second, 2 if design.calibration.schedule.gaussian else 1)


def replaced(design, first, second):
    """`first`, with as much of `second` as the unit of privacy allows."""
    unit = {"person": np.s_[:], "arm": np.s_[:, 0], "value": np.s_[0, 0]}[design.privacy.unit]
    mixed = first.copy()
    mixed[unit] = second[unit]
    return mixed


@pytest.mark.parametrize("name", CASES)
@settings(max_examples=60)
@given(seed=st.integers(0, 2**32))
def test_no_request_lets_a_person_move_the_sums_past_the_sensitivity(name, seed):
    design, rng = DESIGNS[name], np.random.default_rng(seed)
    count = design.low.shape[1]
    means, worth = rng.choice([0, 0.02, 0.5, 1], (count, 2)), rng.choice([0, 1, -7], (count, 2))
    variances, doubt = 10 ** rng.uniform(-6, -0.6, (count, 2)), rng.choice([0, 0.1, 1], count)
    request = BatchRequest(means, variances, worth, doubt, 10 ** rng.uniform(0, 5, count), 0.0)
    arms, size = rng.permutation(count)[: rng.integers(1, count + 1)], rng.uniform(0.1, 2)
    first = rng.choice([-9, 0, rng.random(), 1, 9], (2, len(arms)))
    second = replaced(design, first, rng.choice([1 - first, rng.random(first.shape)]))
    moved = distance(design, *(added(design, request, arms, x, size) for x in (first, second)))
    assert moved * design.privacy.visits <= design.calibration.guarantee.mechanisms[0].sensitivity


@pytest.mark.parametrize("doubt", [0, 1])
@pytest.mark.parametrize("name", CASES)
def test_an_accountant_agrees_on_the_furthest_people_and_the_noise_that_is_drawn(name, doubt):
    (privacy, count, more), design, script = CASES[name], DESIGNS[name], Script()
    bandit = new_bandit(privacy, count, _noise=script, **more)
    while not bandit.progress().releases:
        id, arms = bandit.decide()
        bandit.cancel(id)
    ((scale,), (kind,)), learning = (set(script.scales), script.kinds), design.calibration.guarantee
    pairs, each, arms = np.ones((count, 2)), np.ones(count), np.arange(count)
    request = BatchRequest(pairs / 2, pairs / 4, pairs, doubt * each, 20 * each, 0.0)
    corners = [np.outer(ends, each) for ends in itertools.product((-9, 9), repeat=2)]
    moved = privacy.visits * max(
        distance(design, *(added(design, request, arms, x) for x in (a, replaced(design, a, b))))
        for a, b in itertools.combinations(corners, 2)
    )
    if kind == "gaussian":
        found = dp_accounting.get_epsilon_gaussian(scale / moved, learning.delta)
    else:
        losses = pld.from_laplace_mechanism(scale / moved, value_discretization_interval=1e-5)
        found = losses.get_epsilon_for_delta(0) - 1e-5
    assert (0.85 if doubt else 0.99) * learning.epsilon <= found <= learning.epsilon
    assert bandit.guarantee.epsilon == privacy.epsilon


def test_each_sum_gets_noise_once_and_is_then_emptied():
    script = Script()
    bandit = new_bandit(qa.Privacy(1.0), 3, _noise=script)
    for _ in range(3000):
        play(bandit, 1.0)
    bandit.finish()
    shrinkages = len(script.scales) - 2 * bandit.progress().releases
    assert 0 <= shrinkages <= bandit.progress().releases / 3
    assert not bandit._engine.learner.arrays[3][:-1].any()
    assert [each.observations for each in bandit.estimates().values()] == [3000] * 3


def test_a_price_for_each_reward_halves_the_private_values():
    plain, tied = (DESIGNS[name].calibration for name in ("three arms", "three arms, tied"))
    assert plain.guarantee.mechanisms[0].sensitivity == 2 * tied.guarantee.mechanisms[0].sensitivity
