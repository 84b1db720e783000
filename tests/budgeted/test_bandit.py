import copy
import math
import os
import pickle
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import quietarm as qa
from quietarm.errors import Conflict, QuietarmWarning, UnsafeUse
from quietarm.privacy.noise import SecureNoise
from quietarm.simulate.budgeted.problems import chapter_problem
from quietarm.simulate.budgeted.run import run_once
from quietarm.simulate.budgeted.worlds import draw
from tests.budgeted.helpers import answer, make, play, snapshot

GOOD = {"a": 0.9, "b": 0.8, "c": 0.1}


@pytest.mark.parametrize(
    ("policy", "privacy", "stop", "horizon"),
    [
        ("auto", qa.Privacy(2.0), "private", None),
        ("auto", qa.Privacy(2.0, unit="value"), "exact", None),
        ("auto", qa.Privacy(2.0), "private", 1500),
        ("auto", None, "private", None),
        ("opbm", qa.Privacy(2.0, unit="arm"), "private", None),
    ],
)
def test_live_and_simulated_agree_under_the_same_noise(policy, privacy, stop, horizon):
    constraint = qa.Partition({"x": [0, 1, 2], "y": [3, 4, 5]})
    problem = chapter_problem(constraint, seed=4, budget=1200, horizon=horizon)
    run = run_once(problem, policy=policy, privacy=privacy, stop=stop, seed=7)
    bandit = make(
        constraint, seed=7, budget=1200, policy=policy, privacy=privacy, stop=stop, horizon=horizon
    )
    outcomes = np.zeros((2, 2))
    with pytest.raises((qa.BudgetExhausted, qa.HorizonReached)):
        while True:
            id, arms = bandit.decide()
            draw(problem.world, np.uint64(7), id, np.array(arms), 2, outcomes)
            rewards, costs = (dict(zip(arms, row, strict=True)) for row in outcomes)
            bandit.feedback(id, rewards=rewards, costs=costs)
    assert [arm.pulls for arm in bandit.estimates().values()] == run.pulls.tolist()
    assert bandit.operator_view().spent == pytest.approx(run.spent)


def test_live_noise_learns_the_best_set_and_stops_short_of_the_budget():
    bandit = make(privacy=qa.Privacy(4.0))
    played = play(bandit, reward=GOOD)
    assert sum(set(arms) == {"a", "b"} for arms in played) > 0.7 * len(played)
    assert 4500 < bandit.operator_view().spent <= 5000
    with pytest.raises(qa.BudgetExhausted):
        bandit.decide()


@settings(max_examples=60)
@given(
    st.lists(st.tuples(st.integers(-6, 5), st.floats(0, 1)), min_size=30, max_size=150),
    st.sampled_from([None, qa.Privacy(50.0)]),
    st.sampled_from(["private", "exact"]),
)
@pytest.mark.filterwarnings("ignore::quietarm.errors.QuietarmWarning")
def test_the_cap_holds_in_any_order_of_feedback(steps, privacy, stop):
    bandit, waiting, paid = make(budget=21.5, privacy=privacy, stop=stop, seed=1), [], Decimal(0)
    for pick, cost in steps:
        if pick >= 0 and waiting:
            answer(bandit, waiting.pop(pick % len(waiting)), cost=cost)
            paid += 2 * Decimal(repr(cost))
        else:
            try:
                waiting.append(bandit.decide())
            except (qa.BudgetExhausted, qa.BudgetReserved):
                continue
        view = bandit.operator_view()
        assert view.reserved == 2 * len(waiting)
        assert float(paid) <= view.spent <= float(paid) + 1e-9
        assert view.spent + view.reserved <= 21.5


@pytest.mark.parametrize("stop", ["private", "exact"])
def test_a_burst_is_told_to_wait_and_does_not_end_the_campaign(stop):
    bandit = make(stop=stop, seed=2)
    waiting = bandit.decide_many(10_000)
    assert len(waiting) == 2500
    with pytest.raises(qa.BudgetReserved):
        bandit.decide()
    for decision in reversed(waiting):
        answer(bandit, decision, cost=0.25)
    assert len(bandit.decide_many(10_000)) > 1000
    assert not bandit.progress().stopped


def test_a_burst_is_refused_on_public_facts_alone():
    sizes = []
    for cost in (0.0, 1.0):
        bandit = make(seed=3)
        answer(bandit, bandit.decide(), cost=cost)
        sizes.append(len(bandit.decide_many(10_000)))
    assert sizes[0] == sizes[1]


def test_threads_share_a_bandit():
    bandit = make(privacy=None, budget=2000)

    def work(_):
        while True:
            try:
                answer(bandit, bandit.decide(), cost=1.0)
            except qa.BudgetReserved:
                continue
            except qa.BudgetExhausted:
                return

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(4)))
    assert bandit.operator_view().spent == 2000


def test_money_adds_up_exactly():
    bandit = make(qa.Uniform(["a"], size=1), budget=0.3, cost_range=(0.1, 0.1), privacy=None)
    assert len(play(bandit, cost=0.1)) == 3
    assert bandit.operator_view().spent == 0.3


def test_a_huge_reward_counts_as_the_top_of_its_range():
    huge, top = make(seed=5), make(seed=5)
    answer(huge, huge.decide(), reward=1e9)
    answer(top, top.decide(), reward=1.0)
    assert (huge.operator_view().clipped, top.operator_view().clipped) == (2, 0)
    assert snapshot(huge) | {"overrides": b""} == snapshot(top) | {"overrides": b""}


def test_repeated_feedback_counts_once_and_different_feedback_is_refused():
    bandit = make()
    decision = bandit.decide()
    answer(bandit, decision, reward=0.0)
    before = snapshot(bandit)
    answer(bandit, decision, reward=-0.0)
    answer(bandit, decision, reward=np.int64(0))
    with pytest.raises(Conflict):
        answer(bandit, decision, reward=0.1)
    assert snapshot(bandit) == before


def test_a_range_across_zero_is_scaled_by_its_width():
    one = qa.Uniform(["a"], size=1)
    wide, unit = make(one, reward_range=(-3, 10), seed=6), make(one, seed=6)
    play(wide, 300, reward=0.25)
    play(unit, 300, reward=0.25)
    np.testing.assert_array_equal(
        wide._engine.learner.measured().means, unit._engine.learner.measured().means
    )
    assert wide.estimates()["a"].reward.high == pytest.approx(
        -3 + 13 * unit.estimates()["a"].reward.high
    )


@pytest.mark.parametrize(
    ("id", "rewards", "costs", "message"),
    [
        (1, {"a": math.nan}, {"a": 0.0}, "finite"),
        (1, {"a": 0.0}, {"a": math.inf}, "finite"),
        (1, {"a": "1"}, {"a": 0.0}, "finite"),
        (1, {"a": 0.0}, {"a": 1.5}, "outside its cost_range"),
        (1, {"a": 0.0}, {"a": -0.1}, "outside its cost_range"),
        (1, {}, {"a": 0.0}, "lacks arm 'a'"),
        (1, {"z": 0.0}, {"a": 0.0}, "names arm 'z'"),
        (1, [0.0], {"a": 0.0}, "must map"),
        (2, {"a": 0.0}, {"a": 0.0}, "No decision"),
        ("1", {"a": 0.0}, {"a": 0.0}, "integer"),
    ],
)
def test_bad_feedback_changes_nothing(id, rewards, costs, message):
    bandit = make(qa.Uniform(["a"], size=1))
    decision, before = bandit.decide(), snapshot(bandit)
    with pytest.raises(qa.QuietarmError, match=message):
        bandit.feedback(id, rewards=rewards, costs=costs)
    assert snapshot(bandit) == before
    answer(bandit, decision)


def test_a_bad_cost_in_a_batch_refuses_its_own_decision_only():
    bandit = make(qa.Uniform(["a"], size=1))
    ids = [decision.id for decision in bandit.decide_many(2)]
    with pytest.raises(qa.InvalidInput) as refusal:
        bandit.feedback_many(ids, rewards=[{"a": 1}] * 2, costs=[{"a": 1}, {"a": 2}])
    assert (list(refusal.value.refused), bandit.operator_view().settled) == ([2], 1)
    bandit.feedback_many(ids, rewards=[{"a": 1}] * 2, costs=[{"a": 1}, {"a": 0.5}])
    assert bandit.operator_view().spent == 1.5


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"budget": 1.5}, "one round can cost 2"),
        ({"budget": 20}, "needs a margin"),
        ({"budget": math.nan}, "budget must be"),
        ({"budget": 1e-20}, "one round can cost 2"),
        ({"privacy": 1.0}, "Pass Privacy"),
        ({"privacy": qa.Privacy(1, delta=0)}, "delta is 0"),
        ({"reward_range": (1, 0)}, "low end first"),
        ({"cost_range": (-1, 1)}, "cannot be negative"),
        ({"cost_range": {"a": (0, 1)}}, "lacks arm 'b'"),
        ({"stop": "exakt"}, "Did you mean 'exact'"),
        ({"policy": "opmb"}, "Did you mean 'opbm'"),
        ({"policy": "ucb1"}, "has no privacy"),
        ({"policy": "dp-ucb-int"}, "allow_leaks=True"),
        ({"horizon": 0}, "horizon must be"),
    ],
)
def test_bad_settings_are_refused(changes, message):
    with pytest.raises(qa.QuietarmError, match=message):
        make(**changes)


@pytest.mark.parametrize("epsilon", [0, -1, math.nan, math.inf, "1", True])
def test_bad_epsilon_is_refused(epsilon):
    with pytest.raises(qa.InvalidInput, match="epsilon"):
        qa.Privacy(epsilon)


def test_a_small_campaign_is_warned_of_its_margin():
    with pytest.warns(QuietarmWarning, match='stop="exact"'):
        bandit = make(budget=300)
    assert bandit.guarantee.expected_unspent > 0.1


def test_the_exact_stop_needs_no_delta_and_says_what_it_leaves_out():
    guarantee = make(stop="exact", privacy=qa.Privacy(1, delta=0)).guarantee
    assert (guarantee.epsilon, guarantee.delta, guarantee.unit) == (1, 0, "person")
    assert "stopping time" in str(guarantee)
    assert "stopping time" not in str(make().guarantee)


def test_free_arms_run_to_the_horizon():
    bandit = make(cost_range=(0, 0), horizon=3000, budget=1, seed=8)
    played = play(bandit, 3000, reward=GOOD, cost=0.0)
    assert sum("c" in arms for arms in played) < 600
    with pytest.raises(qa.HorizonReached):
        bandit.decide()


def test_an_oracle_runs_live():
    bandit = make(qa.Matroid(list("abc"), lambda arms: len(set(arms)) <= 2), seed=9)
    assert sum("c" in arms for arms in play(bandit, 2000, reward=GOOD)) < 600


def test_intervals_cover_the_truth():
    covered = 0
    for seed in range(40):
        bandit = make(qa.Uniform(list("abc"), size=3), seed=seed, stop="exact")
        rng = np.random.default_rng(seed)
        for _ in range(300):
            answer(bandit, bandit.decide(), dict(zip("abc", rng.random(3) < 0.3, strict=True)))
        covered += sum(e.reward.low <= 0.3 <= e.reward.high for e in bandit.estimates().values())
    assert covered >= 0.92 * 120


@pytest.mark.parametrize("duplicate", [pickle.dumps, copy.copy, copy.deepcopy])
def test_a_private_bandit_cannot_be_copied(duplicate):
    with pytest.raises(UnsafeUse, match="store="):
        duplicate(make())


def test_a_copy_keeps_its_oracle_when_the_original_is_gone():
    oracle = qa.Matroid(list("abc"), lambda arms: len(arms) <= 2)
    assert len(copy.deepcopy(make(oracle, privacy=None)).decide().arms) == 2


def test_a_bandit_without_privacy_can_be_copied():
    bandit = make(privacy=None)
    play(bandit, 10)
    twin = pickle.loads(pickle.dumps(bandit))
    assert play(twin, 50, reward=GOOD) == play(bandit, 50, reward=GOOD)
    assert twin.operator_view() == bandit.operator_view()


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_fork_neither_uses_the_bandit_nor_repeats_noise():
    bandit, noise = make(), SecureNoise()
    for _ in range(3):
        noise.laplace(1e12, 1)  # so that samples are in hand
    read, write = os.pipe()
    if not (child := os.fork()):
        try:
            bandit.decide()
        except UnsafeUse:
            os.write(write, noise.laplace(1e12, 4).tobytes())
        finally:
            os._exit(0)
    os.close(write)
    theirs = np.frombuffer(os.read(read, 32), np.int64)
    os.waitpid(child, 0)
    assert len(theirs) == 4
    assert not set(theirs) & set(noise.laplace(1e12, 4))
