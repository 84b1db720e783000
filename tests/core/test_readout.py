"""The control, the holdout, finishing and the readout, for both kinds of bandit."""

import json
import time
import warnings

import numpy as np
import pytest
from dp_accounting import pld

import quietarm as qa
from quietarm._random import new_stream
from quietarm.errors import QuietarmWarning
from quietarm.live.ranking import chances_of_best
from quietarm.live.results import Interval
from quietarm.privacy.seeded import SeededNoise
from quietarm.privacy.totals import GRID, Total

ARMS, PRICES = ["none", "five", "ten"], {"five": 5.0, "ten": 10.0}
RATES = {"none": 0.1, "five": 0.3, "ten": 0.32}
both = pytest.mark.parametrize("kind", ["budgeted", "contextual"])


def start(kind, seed=0, **more):
    settings = {"privacy": qa.Privacy(1.0), "budget": 1e6, "cost_per_reward": PRICES}
    settings |= {"control": "none", "reward_range": (0, 1), "_noise": SeededNoise(new_stream(seed))}
    with warnings.catch_warnings(action="ignore", category=QuietarmWarning):
        if kind == "budgeted":
            return qa.BudgetedBandit(qa.Uniform(ARMS, 1), seed=seed, **settings | more)
        features = {"age": (0, 1)}
        return qa.ContextualBandit(features=features, arms=ARMS, seed=seed, **settings | more)


def decide(bandit, count, **more):
    """The ids, the arms, and who is held out."""
    if isinstance(bandit, qa.BudgetedBandit):
        made = bandit.decide_many(count, **more)
        return [d.id for d in made], [d.arms[0] for d in made], [d.holdout for d in made]
    made = bandit.decide_many(contexts={"age": np.full(count, 0.5)}, **more)
    return made.ids.tolist(), made.arms.tolist(), made.holdout.tolist()


def answer(bandit, ids, arms, rewards):
    if isinstance(bandit, qa.BudgetedBandit):
        rewards = [{arm: reward} for arm, reward in zip(arms, rewards, strict=True)]
    bandit.feedback_many(ids, rewards=rewards)


def run(bandit, people, batch=100):
    """A row a person: the true mean, the reward, the cost, and whether they were held out."""
    rows, random = [], np.random.default_rng(1)
    for _ in range(people // batch):
        ids, arms, held = decide(bandit, batch)
        means = np.array([RATES[arm] for arm in arms])
        rewards = 1.0 * (random.random(batch) < means)
        answer(bandit, ids, arms, rewards)
        rows.append(np.c_[means, rewards, rewards * [PRICES.get(arm, 0) for arm in arms], held])
    return np.vstack(rows).T


@both
def test_the_readout_holds_the_true_lift_and_what_it_cost(kind):
    bandit = start(kind, horizon=8000, holdout=0.2)
    means, _, costs, held = run(bandit, 8000)
    assert set(means[held == 1]) == {RATES["none"]} and 1450 < held.sum() < 1750
    before = bandit.readout()
    assert not before.final and "looking again" in str(before)
    bandit.finish()
    after, truth = bandit.readout(), means[held == 0].mean() - RATES["none"]
    assert after.final and after == bandit.readout() and after.held_out == held.sum()
    assert before.lift.low < after.lift.low < truth < after.lift.high < before.lift.high
    assert after.lift.high - after.lift.low < 0.05 and "earned more" in after.headline()
    extra = truth * (8000 - held.sum())
    assert after.extra_reward.low < extra < after.extra_reward.high
    assert after.spend.low < costs.sum() == bandit.operator_view().spent < after.spend.high
    assert after.cost_per_extra.low < costs.sum() / extra < after.cost_per_extra.high
    chances = {each.arm: each.chance_of_best for each in after.arms}
    assert (
        sum(chances.values()) == pytest.approx(1)
        and chances["none"] < chances["five"] + chances["ten"]
    )
    assert json.loads(json.dumps(after.as_dict()))["lift"]["value"] == after.lift.value


@both
def test_everything_fits_in_the_stated_epsilon(kind):
    guarantee = start(kind, horizon=12_000, holdout=0.2, budget=9000).guarantee
    assert (guarantee.epsilon, guarantee.delta) == (1.0, 1e-6)
    own = pld.PLDAccountant().compose(guarantee.to_dp_event("campaign"))
    assert own.get_epsilon(5e-7) == pytest.approx(1.0, abs=2e-3)
    assert sum(part.delta for part in guarantee.mechanisms) <= 1e-6 * (1 + 1e-12)
    holdout, accountant = start(kind, holdout=0.2)._engine.holdout, pld.PLDAccountant()
    theirs = holdout.clause().holdout_mechanisms
    accountant.compose(
        type(guarantee)(epsilon=1, delta=0, unit="person", mechanisms=theirs).to_dp_event()
    )
    assert accountant.get_epsilon(1e-9) == pytest.approx(1.0, abs=1e-3)


def test_no_two_values_move_a_total_by_more_than_its_sensitivity():
    sums = []
    for value in [-3, 4, *np.linspace(0, 1, 257), *np.geomspace(1e-7, 1e-2, 100)]:
        total = Total(None)
        total.add(np.array([value]))
        sums.append(total.array[1:3])
    sums = np.array(sums)
    assert GRID <= np.abs(sums[:, None] - sums).sum(axis=2).max() <= GRID + 1


def test_rewards_that_hardly_vary_give_a_narrow_interval():
    bandit = start("contextual", horizon=6000, holdout=0.3)
    ids, arms, held = decide(bandit, 6000)
    answer(bandit, ids, arms, np.where(held, 0.5, 0.52))
    bandit.finish()
    assert 0 < bandit.readout().lift.low < 0.02 < bandit.readout().lift.high < 0.04


def test_the_holdout_feeds_no_learner():
    def learnt(reward):
        bandits = [start(kind, holdout=0.5) for kind in ("budgeted", "contextual")]
        for bandit in bandits:
            ids, arms, held = decide(bandit, 600)
            answer(bandit, ids, arms, np.where(held, reward, 1.0))
            bandit.finish()
        return [bandit.estimates() for bandit in bandits]

    assert learnt(0.0) == learnt(1.0)


@both
def test_with_a_control_nobody_is_refused_and_the_cap_holds(kind):
    bandit = start(kind, budget=2000, horizon=None)
    assert len(decide(bandit, 1000)[0]) == 1000
    assert bandit.operator_view().reserved <= 2000
    for id in range(1, 1001):
        bandit.cancel(id)
    _, _, costs, held = run(bandit, 6000, batch=10)
    assert bandit.progress().stopped and not held.any()
    assert 1000 < costs.sum() == bandit.operator_view().spent <= 2000
    assert set(decide(bandit, 50)[1]) == {"none"}
    assert "got the control for want of money" in str(bandit.readout())
    assert ("extrapolation" in str(bandit.readout())) == (kind == "contextual")
    bandit.top_up(2000)
    assert run(bandit, 300, batch=10)[2].sum() > 0


@both
def test_a_returning_person_stays_in_their_group_and_gets_the_control_after_their_visits(kind):
    bandit, people = start(kind, holdout=0.5, privacy=qa.Privacy(1.0, visits=2)), list(range(60))
    first, second, third = (decide(bandit, 60, people=people) for _ in range(3))
    assert first[2] == second[2] == third[2] and 10 < sum(first[2]) < 50
    assert set(third[1]) == {"none"}


@both
def test_finishing_waits_for_open_decisions_and_survives_a_restart(kind, store):
    now = [time.time() - 100]
    with start(kind, holdout=0.3, deadline=60, store=store, clock=lambda: now[0]) as bandit:
        ids, arms, held = decide(bandit, 900, key="batch")
        answer(bandit, ids[:400], arms[:400], np.logical_not(held[:400]))
        bandit.finish()
    with type(bandit).reopen(store, clock=lambda: now[0]) as bandit:
        assert decide(bandit, 900, key="batch") == (ids, arms, held)
        with pytest.raises(qa.HorizonReached, match="finished"):
            decide(bandit, 1)
        assert bandit.progress().finished and "900 decisions are still open" in str(
            bandit.readout()
        )
        answer(bandit, ids[400:], arms[400:], np.logical_not(held[400:]))
        now[0] += 61
        bandit.finish()
        readout = bandit.readout()
        assert readout.final and readout.lift.value > 0.6


def test_finishing_releases_every_waiting_observation():
    bandit = start("budgeted", control=None, cost_per_reward=1.0)
    run(bandit, 700)
    assert sum(each.observations for each in bandit.estimates().values()) < 700
    bandit.finish()
    assert sum(each.observations for each in bandit.estimates().values()) == 700
    assert bandit.readout().lift is None and "no holdout" in str(bandit.readout())


@both
def test_a_readout_that_is_too_small_says_so(kind):
    bandit = start(kind, holdout=0.1)
    assert "Too few people" in str(bandit.readout())
    run(bandit, 100)
    bandit.finish()
    assert bandit.readout().lift.value is None and "larger holdout" in str(bandit.readout())


def test_without_a_deadline_the_lift_allows_for_those_who_have_not_answered():
    bandit, random = start("contextual", holdout=0.3, horizon=4000), np.random.default_rng(0)
    ids, arms, held = map(np.array, decide(bandit, 4000))
    bought = random.random(4000) < np.where(held, 0.6, 0.9)
    answer(bandit, ids[bought], arms[bought], np.ones(bought.sum()))
    readout = bandit.readout()
    assert readout.lift.low < 0.3 < readout.lift.high < 1 and "not answered" in str(readout)


def test_the_holdout_measures_a_control_that_the_policy_never_chose():
    bandit = start("budgeted", holdout=0.5)
    run(bandit, 2000)
    bandit.finish()
    control = bandit.readout().arms[0]
    assert control.people == 0 and 0.05 < control.reward.low < 0.1 < control.reward.high < 0.15


def test_probabilities_allow_for_the_holdout():
    bandit = start("contextual", holdout=0.25, budget=None, cost_per_reward=None)
    chances = bandit.probabilities(contexts=[{"age": 0.5}])[0]
    assert chances == pytest.approx([0.5, 0.25, 0.25])
    made = bandit.decide_many(contexts={"age": np.full(4000, 0.5)})
    assert made.probabilities == pytest.approx(chances[[ARMS.index(arm) for arm in made.arms]])
    assert (made.arms == "none").mean() == pytest.approx(0.5, abs=0.04)
    _, _, _ = decision = bandit.decide(context={"age": 0.5})
    assert type(decision.holdout) is bool


def test_the_chance_of_being_best_follows_the_intervals():
    apart = [
        Interval(0.0, -2.0, 2.0),
        Interval(2**0.5, 2**0.5 - 2, 2**0.5 + 2),
        Interval(-9, -9, -9),
    ]
    assert chances_of_best(apart) == pytest.approx([0.1587, 0.8413, 0], abs=0.002)


@both
@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"control": "nome"}, "one of the arms.*Did you mean 'none'"),
        ({"control": "five"}, "control 'five' can cost 5"),
        ({"cost_per_reward": None, "cost_range": (1, 2)}, "control 'none' can cost 2"),
        ({"control": None, "holdout": 0.1}, "holdout needs control"),
        *(({"holdout": share}, "above 0 and below 1") for share in (0, 1, 10, -0.1)),
        ({"cost_per_reward": None}, "A budget needs costs"),
        ({"cost_range": (0, 5)}, "Keep one"),
        ({"reward_range": (-1, 1)}, "negative"),
        ({"cost_per_reward": {"five": -5, "ten": 1}}, "cannot be negative"),
        ({"cost_per_reward": {"fiv": 5}}, "Did you mean 'five'"),
    ],
)
def test_bad_settings_are_refused(kind, settings, message):
    with pytest.raises(qa.InvalidInput, match=message):
        start(kind, **settings)


def test_the_budgeted_log_has_times_and_the_holdout():
    bandit = start("budgeted", holdout=0.5, log=True, clock=lambda: 86_400.0)
    _, rewards, costs, held = run(bandit, 100)
    log = bandit.operator_log()
    assert str(log["time"][0]) == "1970-01-02 00:00:00+00:00"
    assert log.select("reward", "cost", "holdout").rows() == list(
        zip(rewards, costs, held, strict=True)
    )
