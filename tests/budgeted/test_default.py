"""The default policy and its releases: what they learn, how honestly, and when they forget."""

import itertools
from dataclasses import replace

import numpy as np
import pytest
from scipy.optimize import linprog

import quietarm as qa
from quietarm._random import new_stream
from quietarm.algorithms.planned_index.policy.plans import SetSearch
from quietarm.privacy.seeded import SeededNoise
from quietarm.simulate.budgeted.problems import chapter_problem, table_problem
from quietarm.simulate.budgeted.run import run_once
from tests.budgeted.helpers import make, play, snapshot
from tests.constraints.brute_force import KINDS, random_constraint

TWO = qa.Uniform([0, 1], size=1)


def serve(bandit, chances, people, rng, batch=500):
    """Give each person's arms a reward of 1 with these chances, and count each arm's pulls."""
    pulls = np.zeros(len(chances), int)
    for _ in range(people // batch):
        ids, arms = map(np.array, zip(*bandit.decide_many(batch), strict=True))
        bandit.feedback_many(ids, rewards=rng.random(arms.shape) < np.array(chances)[arms])
        pulls += np.bincount(arms.ravel(), minlength=len(chances))
    return pulls


def fixed_costs(constraint=TWO, **settings):
    return make(constraint, **{"budget": 1e6, "cost_range": (1, 1), "seed": 0, **settings})


def lost(problem, seed, **settings):
    run = run_once(problem, **{"privacy": qa.Privacy(1.0), "seed": seed, **settings})
    return 1 - run.expected_reward / problem.optimum()


def test_large_sets_lose_much_less_than_with_worst_case_noise():
    problems = [
        chapter_problem(qa.Uniform(range(24), size=6), seed=s, budget=8000) for s in range(6)
    ]
    new, old = (
        np.mean([lost(each, 0, policy=policy) for each in problems])
        for policy in ("auto", "batched-thompson")
    )
    assert new < 0.8 * old


def test_a_cheap_arm_is_found():
    steps = np.arange(100) / 100
    values = [np.concatenate([steps < m for m in (0.5, 0.5, 0.5, last)]) for last in (0.05, 0.02)]
    rows = {"arms": np.repeat(range(4), 100).tolist(), "rewards": values[0], "costs": values[1]}
    ranges = {"reward_range": (0, 1), "cost_range": (0, 1)}
    problem = table_problem(qa.Uniform(range(4), size=1), budget=3000, **rows, **ranges)
    assert max(lost(problem, seed) for seed in range(15)) < 0.3


@pytest.mark.parametrize("together", [False, True])
def test_intervals_cover_though_rare_buyers_are_clipped(together):
    """People who buy everything at once are those whom clipping cuts most."""
    chances, rng, covered = np.linspace(0.03, 0.2, 8), np.random.default_rng(0), []
    for seed in range(8):
        bandit = fixed_costs(qa.Uniform(range(8), size=6), seed=seed, budget=12_000)
        for _ in range(40):
            ids, arms = map(np.array, zip(*bandit.decide_many(50), strict=True))
            luck = rng.random((50, 1 if together else 6))
            bandit.feedback_many(ids, rewards=luck < chances[arms])
        bandit.finish()
        found = [each.reward for each in bandit.estimates().values()]
        covered += [each.low <= p <= each.high for each, p in zip(found, chances, strict=True)]
        assert min(each.high - each.low for each in found) < 0.15
    assert np.mean(covered) >= 0.92


def test_without_privacy_estimates_are_the_plain_means_so_far():
    bandit, values = fixed_costs(qa.Uniform([0], size=1), privacy=None), np.arange(333) % 7 / 8
    for value in values:
        bandit.feedback(bandit.decide().id, rewards={0: value})
    (estimate,) = bandit.estimates().values()
    assert estimate.observations == 333 and estimate.reward.value == pytest.approx(values.mean())


def test_a_tied_cost_is_estimated_as_the_price_of_the_reward():
    bandit = make(TWO, cost_range=None, cost_per_reward={0: 5, 1: 2}, seed=0, budget=1e5)
    serve(bandit, [0.3, 0.2], 2000, np.random.default_rng(0))
    for price, each in zip((5, 2), bandit.estimates().values(), strict=True):
        assert each.cost == pytest.approx([price * end for end in each.reward])


@pytest.mark.parametrize("privacy", [qa.Privacy(1.0), None])
def test_a_swap_is_noticed_shown_and_followed(privacy):
    bandit, rng = fixed_costs(privacy=privacy, horizon=200_000), np.random.default_rng(0)
    serve(bandit, [0.03, 0.01], 100_000, rng)
    assert bandit.progress().changes == bandit.progress().warnings == ()
    assert serve(bandit, [0.01, 0.03], 100_000, rng)[1] > 75_000
    progress = bandit.progress()
    assert 100_000 < progress.changes[0] < 120_000 and "changed" in progress.warnings[0]
    assert bandit.estimates()[0].reward.low < 0.02 < bandit.estimates()[1].reward.value


def test_only_a_half_life_finds_an_abandoned_arm_that_has_got_better():
    later = []
    for half_life in (None, 3000):
        bandit, rng = fixed_costs(half_life=half_life, horizon=60_000), np.random.default_rng(0)
        serve(bandit, [0.3, 0.1], 30_000, rng)
        later.append(serve(bandit, [0.3, 0.6], 30_000, rng)[1])
    assert later[0] < 3000 and later[1] > 18_000


def test_a_half_life_is_refused_where_it_would_be_ignored():
    with pytest.raises(qa.InvalidInput, match="cannot forget"):
        make(policy="opbm", half_life=100)
    with pytest.raises(qa.InvalidInput, match="half_life"):
        make(half_life=0)


def test_a_store_that_is_reopened_at_every_step_does_what_memory_does(tmp_path):
    def run(store):
        noise, stream, played = SeededNoise(new_stream(1)), new_stream(2), []
        settings = {"store": store, "_noise": noise, "half_life": 300, "horizon": 900}
        bandit = make(**settings)
        for step in range(12):
            if store:
                bandit.close()
                bandit = make(**settings)
            bandit.progress()
            bandit._chooser.set_stream(stream)
            played += play(bandit, 30, reward={"a": 0.9, "b": 0.5, "c": float(step > 5)})
        with bandit:
            return played, snapshot(bandit)

    assert run(tmp_path / "campaign.db") == run(None)


def test_added_arms_are_explored_and_open_decisions_still_count():
    bandit, rng = fixed_costs(qa.Uniform(range(3), size=3)), np.random.default_rng(0)
    serve(bandit, [0.2, 0.3, 0.4], 2000, rng)
    late = [each.id for each in bandit.decide_many(500)]
    bandit.add_arms(qa.Uniform([3, 0, 1, 2], size=3), reward_range=(0, 1), cost_range=(1, 1))
    bandit.feedback_many(late, rewards=rng.random((500, 3)) < [0.2, 0.3, 0.4])
    assert serve(bandit, [0.2, 0.3, 0.4, 0.8], 5000, rng)[[0, 3]] == pytest.approx(
        [0, 5000], abs=900
    )
    for arm, each in bandit.estimates().items():
        assert each.reward.value == pytest.approx([0.2, 0.3, 0.4, 0.8][arm], abs=0.06)


@pytest.mark.parametrize("privacy", [qa.Privacy(1e-3), qa.Privacy(1e6), qa.LocalPrivacy(0.5)])
@pytest.mark.parametrize("scale", [1e-30, 1e30])
def test_extreme_settings_give_finite_estimates(privacy, scale):
    problem = chapter_problem(qa.Uniform(range(5), size=3), seed=0, budget=3000)
    world = problem.world._replace(outcomes=problem.world.outcomes * scale)
    sizes = {name: getattr(problem, name) * scale for name in ("high", "means", "budget")}
    with np.errstate(divide="raise", over="raise", invalid="raise"):
        run = run_once(replace(problem, world=world, **sizes), privacy=privacy, stop="exact")
    assert np.isfinite(run.measured[1:]).all() and 0.99 < run.spent / sizes["budget"] <= 1


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("bases", [True, False])
def test_the_best_mixture_matches_the_linear_programme(kind, bases):
    rng = np.random.default_rng(0)
    constraint, feasible = random_constraint(kind, bases, rng)
    active = np.ones(len(constraint.arms), bool)
    search, sets = SetSearch(constraint.structure(), active), feasible(active)
    for rate, _ in itertools.product([0, 0.2, 1, 9], range(5)):
        outcomes = rng.random((2, len(active))) + 0.01
        rewards, costs = np.array([outcomes[:, arms].sum(axis=1) for arms in sets]).T
        _, mixture = search.best_mixture(*outcomes, rate)
        reward, cost = sum(share * outcomes[:, arms].sum(axis=1) for arms, share in mixture)
        rate = rate or 1e-3
        best = -linprog(-rewards, A_ub=[costs, np.ones(len(sets))], b_ub=[rate, 1]).fun
        assert reward * rate / max(rate, cost) == pytest.approx(best)
