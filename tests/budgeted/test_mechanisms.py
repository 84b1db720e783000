import itertools
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import linprog

import quietarm as qa
from quietarm.algorithms.budgeted import arm_sums, hybrid
from quietarm.algorithms.budgeted.arm_sums import GRID, Schedule
from quietarm.algorithms.thompson.pacing import new_search, paced_set
from quietarm.money import meter
from quietarm.releases.arms import no_releases
from quietarm.simulate.budgeted.problems import chapter_problem
from quietarm.simulate.budgeted.run import run_once


def intervals(count):
    """The plain twin: the (first, last) items of each noised piece of a sum."""
    power, pieces = 1, [(1, 1)]
    while 2 * power <= count:
        pieces.append((power + 1, 2 * power))
        power *= 2
    end, size = power, power // 2
    while size:
        if end + size <= count:
            pieces.append((end + 1, end + size))
            end += size
        size //= 2
    return pieces


@given(st.lists(st.tuples(st.integers(0, GRID), st.integers(-(10**9), 10**9)), max_size=140))
def test_the_hybrid_counter_matches_its_definition(stream):
    counter = np.zeros((2, hybrid.SLOTS), np.int64)
    for count, (item, noise) in enumerate(stream, 1):
        ends = [last for _, last in intervals(count)]
        exact = sum(item for item, _ in stream[:count])
        assert hybrid.append(counter, count, item, noise) == exact + sum(
            stream[e - 1][1] for e in ends
        )
        assert hybrid.variance_factor(count) == sum(2 * hybrid.scale_factor(e) ** 2 for e in ends)


def test_no_item_costs_the_hybrid_counter_more_than_epsilon():
    cost = np.zeros(1025)
    for count in range(1, 1025):
        first, last = intervals(count)[-1]
        cost[first : last + 1] += 1 / hybrid.scale_factor(count)
    assert cost.max() == pytest.approx(1)


def released(schedule, values, draws):
    sums, releases, span = arm_sums.no_sums(schedule, 1), no_releases(1), np.ones((2, 1))
    arms, due, draws = np.zeros(1, np.int64), np.zeros(1, np.int64), iter(draws)
    for pair in values:
        outcomes = np.array(pair, float).reshape(2, 1)
        if arm_sums.add_round(schedule, sums, releases, 0 * span, span, arms, 1, outcomes, due):
            arm_sums.release(schedule, sums, releases, span, 0, np.array(next(draws)))
    return releases


def test_paired_noise_is_noise_on_the_sum_and_the_difference():
    schedule = Schedule(arm_sums.BATCHED, False, 2.0 * GRID, 2, 1.0, True)
    reward, cost = released(schedule, [(1, 0.25), (0.5, 0)], [(700, -90)]).sums[:, 0] * GRID
    assert (reward + cost, reward - cost) == (1.75 * GRID + 700, 1.25 * GRID - 90)


def test_batches_are_weighted_by_precision_and_none_is_dropped():
    schedule = Schedule(arm_sums.BATCHED, False, 3.0 * GRID, 2, 1.0)
    values = np.repeat([0.25, 0.5, 1.0], [2, 4, 8])
    releases = released(schedule, [(v, v) for v in [*values, 0.0]], itertools.repeat((0, 0)))
    sizes = np.array([2, 4, 8])
    precision = 1 / (0.1 / sizes + 18 / sizes**2)
    assert releases.counts[0] == 14
    assert releases.sums[0, 0] / 14 == pytest.approx(np.average([0.25, 0.5, 1], weights=precision))


def stop_chances(costs, scale=2):
    """The exact law of the stopping round, by summing the real meter over both noises."""
    chance = (1 - math.exp(-1 / scale)) * np.exp(-np.arange(80) / scale)
    law = np.zeros(len(costs) + 1)
    for threshold, alive in enumerate(chance[:60]):
        book = meter.new_meter(10**6, 1, scale, 1.0)
        book[[meter.OFFSET, meter.GRANT]] = 16 - 10**6, 0
        for step, cost in enumerate(costs):
            passes = [meter.admit(book.copy(), np.array([v, threshold])) for v in range(80)]
            law[step] += alive * (1 - chance @ passes)
            alive *= chance @ passes
            if not meter.admit(book, np.array([0, threshold])):
                break
            meter.reserve(book, 1)
            meter.settle(book, 1, cost)
        law[-1] += alive
    return law


@pytest.mark.parametrize("costs", [[0] * 30, [1] * 30, [1, 0, 0] * 10])
@pytest.mark.parametrize("person", [0, 11])
def test_one_cost_moves_the_law_of_the_stop_by_at_most_epsilon(costs, person):
    other = [1 - cost if step == person else cost for step, cost in enumerate(costs)]
    first, second = stop_chances(costs), stop_chances(other)
    likely = np.maximum(first, second) > 1e-7
    assert 0.3 < np.abs(np.log(first[likely] / second[likely])).max() <= 0.5 + 1e-4


def test_the_cap_fires_no_more_often_than_delta_allows():
    bandit = qa.BudgetedBandit(
        qa.Uniform([1], size=1),
        budget=1e4,
        privacy=qa.Privacy(1.0),
        reward_range=(0, 1),
        cost_range=(0, 1),
        policy="batched-thompson",
    )
    book, chance = bandit._engine.budget.meter, 0.0
    for book[meter.THRESHOLDS] in range(1000):
        chance += math.exp(-(meter.margin(book) + 1) / book[meter.SCALE])
    assert 0.99e-6 < (1 + math.e) * chance <= 1e-6


@pytest.mark.slow
def test_the_stop_leaves_what_the_guarantee_expects():
    problem = chapter_problem(qa.Uniform(range(6), size=2), seed=0, budget=2000)
    runs = [run_once(problem, privacy=qa.Privacy(1.0), seed=seed) for seed in range(100)]
    unspent = np.mean([1 - run.spent / 2000 for run in runs])
    assert unspent == pytest.approx(runs[0].guarantee.expected_unspent, rel=0.1)


@pytest.mark.parametrize(
    "constraint",
    [
        qa.Uniform(range(6), size=2),
        qa.Uniform(range(6), size=3, bases=False),
        qa.Partition({"x": [0, 1, 2], "y": [3, 4, 5]}),
        qa.Graphic(dict(enumerate(itertools.combinations("abcd", 2)))),
        qa.Transversal({0: ["t"], 1: ["t", "s"], 2: ["s"], 3: ["u"], 4: ["u", "t"], 5: ["s"]}),
        qa.AnyOf(qa.Uniform(range(3), size=2), qa.Uniform(range(3, 6), size=1)),
        qa.Matroid(range(6), lambda arms: len(list(arms)) <= 2),
    ],
    ids=repr,
)
def test_pacing_matches_the_linear_programme(constraint):
    every = (s for size in range(1, 7) for s in itertools.combinations(range(6), size))
    sets = [list(arms) for arms in every if constraint.is_feasible(arms)]
    rng, pacer, structure = np.random.default_rng(0), new_search(6), constraint.structure()
    chosen, active = np.zeros(constraint.max_size, np.int64), np.ones(6, bool)
    for _ in range(25):
        outcomes, rate = rng.random((2, 6)) * (rng.random((2, 6)) > 0.1), rng.uniform(0.05, 2)
        rewards, costs = np.array([outcomes[:, arms].sum(axis=1) for arms in sets]).T
        best = -linprog(-rewards, A_ub=[costs, np.ones(len(sets))], b_ub=[rate, 1]).fun
        mixture = np.zeros(2)
        for coin in (np.arange(200) + 0.5) / 200:
            count = paced_set(pacer, structure, outcomes, active, rate, coin, chosen)
            mixture += outcomes[:, chosen[:count]].sum(axis=1) / 200
        assert mixture[0] * rate / max(rate, mixture[1]) == pytest.approx(best, rel=0.03)
