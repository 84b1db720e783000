import itertools
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import optimize, stats

import quietarm as qa
from quietarm.simulate.budgeted import distributions
from quietarm.simulate.budgeted.problems import (
    chapter_problem,
    posted_price_problem,
    spanning_tree_problem,
    table_problem,
)
from quietarm.simulate.budgeted.worlds import draw

LINKS = {"ab": ("a", "b"), "bc": ("b", "c"), "ca": ("c", "a"), "cd": ("c", "d"), "da": ("d", "a")}
CONSTRAINTS = [
    qa.Uniform(range(5), size=2),
    qa.Uniform(range(5), size=3, bases=False),
    qa.Partition({"x": [0, 1], "y": [2, 3, 4]}),
    qa.Graphic(LINKS),
    qa.AnyOf(qa.Uniform(range(3), size=2), qa.Uniform(range(2, 5))),
]


def draws(problem, rounds, seed=0, chosen=None):
    chosen = np.arange(len(problem.constraint.arms)) if chosen is None else np.array(chosen)
    outcomes = np.empty((rounds, 2, len(chosen)))
    for number in range(rounds):
        draw(problem.world, np.uint64(seed), number + 1, chosen, len(chosen), outcomes[number])
    return outcomes


def records(**changes):
    given = {"arms": list("abab"), "rewards": [1, 0, 3, 8], "costs": [2, 1, 6, 5], "budget": 100}
    ranges = {"reward_range": (0, 10), "cost_range": (0, 10)}
    return table_problem(qa.Uniform(["a", "b"]), **given | ranges | changes)


def prices(**changes):
    given = {"prices": [0.5, 1, 2, 4], "revenue": {"x": 5, "y": 3}, "budget": 100, "horizon": 50}
    return posted_price_problem({"x": [1, 2, 2, 4, 9], "y": [1, 1, 3]}, **given | changes)


PROBLEMS = {
    "chapter": lambda: chapter_problem(CONSTRAINTS[0], seed=3),
    "table": records,
    "prices": prices,
    "tree": lambda: spanning_tree_problem(
        LINKS, lengths=dict(zip(LINKS, range(5), strict=True)), seed=0, budget=50
    ),
}


@pytest.mark.parametrize("kind", PROBLEMS)
def test_draws_stay_in_range_and_have_the_stated_means(kind):
    problem = PROBLEMS[kind]()
    outcomes = draws(problem, 10_000)
    assert ((problem.low <= outcomes) & (outcomes <= problem.high)).all()
    assert (abs(outcomes.mean(axis=0) - problem.means) <= 5 * outcomes.std(axis=0) / 100).all()


def test_an_outcome_depends_on_the_seed_the_round_and_the_arm_alone():
    problem = PROBLEMS["chapter"]()
    everything = draws(problem, 2000)
    assert (draws(problem, 2000, chosen=[4, 1]) == everything[:, :, [4, 1]]).all()
    columns = np.hstack([everything, draws(problem, 2000, seed=1)]).reshape(2000, -1)
    columns = np.hstack([columns[1:], columns[:-1]])
    assert abs(np.corrcoef(columns.T) - np.eye(columns.shape[1])).max() < 0.11


def test_a_reward_and_its_cost_come_from_one_row():
    assert set(map(tuple, draws(records(), 100)[:, :, 0])) == {(1, 2), (3, 6)}


def test_one_worker_answers_every_price():
    problem = prices()
    accepted = draws(problem, 500)[:, 0].reshape(500, 2, 4) > 0
    assert (np.diff(accepted.astype(int)) >= 0).all()
    assert problem.means[0, :4] == pytest.approx([0, 1, 3, 4])
    assert problem.means[1, :4] == pytest.approx([0, 0.2, 1.2, 3.2])


@pytest.mark.parametrize("first", [1e-4, 0.02, 0.5, 0.999])
@pytest.mark.parametrize("second", [1e-4, 0.3, 1.0])
def test_tables_keep_their_distributions_means(first, second):
    a, b, width = np.array([first]), np.array([second]), second**0.5
    gaussian = stats.truncnorm(-first / width, (1 - first) / width, first, width)
    assert distributions.beta(a, b).mean() == pytest.approx(first / (first + second), rel=1e-6)
    assert distributions.truncated_gaussian(a, b).mean() == pytest.approx(gaussian.mean())
    assert distributions.truncated_gaussian(a, b).std() == pytest.approx(gaussian.std(), rel=0.01)
    exponential = stats.truncexpon(1 / first, scale=first)
    assert distributions.truncated_exponential(a).mean() == pytest.approx(exponential.mean())


@settings(max_examples=60)
@given(
    st.sampled_from(CONSTRAINTS),
    st.integers(0, 999),
    st.sampled_from([None, 10, 100, 300, 3000]),
    st.sampled_from([0, 0.3]),
)
def test_the_optimum_is_the_linear_programme_over_sets(constraint, seed, horizon, shift):
    problem = chapter_problem(constraint, seed=seed, budget=100, horizon=horizon)
    problem = replace(problem, means=problem.means - [[shift * bool(horizon)], [0]])
    sets = [
        played
        for played in itertools.product([0, 1], repeat=5)
        if constraint.is_feasible(list(itertools.compress(constraint.arms, played)))
    ]
    rewards, costs = problem.means @ np.transpose(sets)
    best = optimize.linprog(-rewards, [costs, np.ones(len(sets))], [100, horizon or 1e12])
    assert problem.optimum() == pytest.approx(-best.fun, rel=1e-6, abs=1e-9)
    assert problem.best_pulls() @ problem.means[1] <= 100 + 1e-9
    assert problem.still_to_earn(100, horizon) == pytest.approx(-best.fun, rel=1e-4, abs=1e-9)


def test_a_huge_reward_is_clipped():
    assert records(rewards=[1e9, 0, 0, 0]).means[0, 0] == 5


def test_free_arms_need_a_horizon():
    assert records(costs=[0] * 4, horizon=10).optimum() == 40
    for build in (lambda: records(costs=[0] * 4), lambda: records(costs=[0, 1, 0, 1])):
        with pytest.raises(qa.InvalidInput, match="never end"):
            build()


@pytest.mark.parametrize(
    ("build", "change", "message"),
    [
        (records, {"costs": [1, 1, 1, 11]}, "11 is outside cost_range"),
        (records, {"cost_range": (-1, 10)}, "cannot be negative"),
        (records, {"rewards": [1, np.nan, 1, 1]}, "finite numbers"),
        (records, {"rewards": [1]}, "one of each"),
        (records, {"arms": list("abac")}, "'c', which the constraint lacks"),
        (records, {"arms": list("aaaa")}, "No row has the arm 'b'"),
        (records, {"budget": 0}, "budget"),
        (records, {"horizon": 0}, "horizon"),
        (prices, {"revenue": {"x": 1}}, "differs at 'y'"),
        (prices, {"prices": [-1, 2]}, "negative"),
        (prices, {"horizon": None}, "never end"),
    ],
)
def test_bad_problems_are_refused(build, change, message):
    with pytest.raises(qa.InvalidInput, match=message):
        build(**change)
