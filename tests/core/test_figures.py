"""A readout's figures against a known truth, in the worlds that once made them wrong."""

import warnings

import numpy as np
import pytest

import quietarm as qa
from quietarm._random import new_stream
from quietarm.errors import QuietarmWarning
from quietarm.live.order import AnswerOrder
from quietarm.privacy.seeded import SeededNoise

DAY, ARMS = 86_400, ["none", "five"]
both = pytest.mark.parametrize("kind", ["budgeted", "contextual"])


def start(kind, seed=0, **more):
    given = {"privacy": qa.Privacy(1.0), "seed": seed, "_noise": SeededNoise(new_stream(seed))}
    given |= {"reward_range": (0, 1)} | ({} if "constraint" in more else {"arms": ARMS})
    if kind == "budgeted":
        money = {"budget": 1e6} | ({} if "cost_per_reward" in more else {"cost_range": (0, 0)})
        return qa.BudgetedBandit(**given | money | more)
    if kind == "federation":
        return qa.Federation(2, features={"x": (0, 1)}, **given | more)
    return qa.ContextualBandit(features={"x": (0, 1)}, **given | more)


def held_out(kind, seed=0, **more):
    return start(kind, seed, **{"control": "none", "holdout": 0.3} | more)


def decide(bandit, x, **more):
    """The ids, and who got the offer."""
    if isinstance(bandit, qa.BudgetedBandit):
        made = bandit.decide_many(len(x), **more)
    else:
        made = bandit.decide_many(contexts={"x": x}, **more)
    return made.ids, made.arms == "five"


def meet(bandit, random, count, base, gain=0.0, **more):
    ids, offered = decide(bandit, random.random(count), **more)
    bandit.feedback_many(ids, random.random(count) < base + gain * offered)
    return offered


def holds(interval, truth):
    return interval.low <= truth <= interval.high


@pytest.mark.parametrize(
    ("kind", "ends", "counts"),
    [("contextual", (-5, 8), "-5"), ("federation", (-5, 8), "-5"), ("budgeted", (1, 5), "1")],
)
def test_silence_that_is_not_zero_is_warned_of_and_stated(kind, ends, counts):
    with pytest.warns(QuietarmWarning, match=f"no answer counts as a reward of {counts},"):
        made = start(kind, reward_range=ends, deadline=DAY)
    bandit = made.sites[0] if kind == "federation" else made
    assert f"not answered in time counts as a reward of {counts}," in bandit.readout().notes[0]


def test_a_default_that_was_chosen_is_not_warned_of():
    with warnings.catch_warnings(action="error"):
        zero = start("contextual", reward_range=(-5, 8), deadline=DAY, default_reward=0)
        worst = start("contextual", reward_range=(-5, 8), deadline=DAY, default_reward=-5)
        later = start("contextual", reward_range=(-5, 8))
    assert "counts as a reward" not in str(zero.readout()) and "of -5" in str(worst.readout())
    with pytest.warns(QuietarmWarning, match="no answer counts"):
        later.cancel(later.decide(context={"x": 0}).id)


@both
def test_the_readout_says_that_it_counts_first_visits(kind):
    bandit, random = held_out(kind, horizon=6000), np.random.default_rng(0)
    with warnings.catch_warnings(action="ignore"):
        sends = [meet(bandit, random, 2000, 0.05, 0.3, people=range(2000)) for _ in range(3)]
    bandit.finish()
    readout = bandit.readout()
    assert (readout.covered.decisions, readout.covered.visits) == (2000, 1)
    assert holds(readout.extra_reward, 0.3 * sends[0].sum()) and "first visit" in str(readout)


@both
def test_when_buyers_answer_first_the_lift_waits_for_the_rest(kind):
    bandit, random = held_out(kind), np.random.default_rng(0)
    ids, offered = decide(bandit, random.random(3000))
    bought = random.random(3000) < 0.2 + 0.2 * offered
    truth = 0.2 * offered.sum() / 2100
    bandit.feedback_many(ids[bought], np.ones(bought.sum()))
    assert bandit.readout().lift.value is None and "waits for people" in str(bandit.readout())
    bandit.finish()
    for id in ids[~bought][:-1].tolist():
        bandit.cancel(id)
    assert holds(bandit.readout().lift, truth)
    assert all(map(holds, (arm.reward for arm in bandit.readout().arms), (0.2, 0.4)))
    bandit.cancel(ids[~bought][-1])
    final = bandit.readout()
    assert holds(final.lift, truth) and final.lift.high - final.lift.low < 0.1
    assert final.arms[1].reward.value == pytest.approx(0.4, abs=0.05)


@both
def test_the_lift_changes_only_at_a_release(kind, store):
    random, seen = np.random.default_rng(0), []
    with held_out(kind, horizon=16_000, store=store) as bandit:
        meet(bandit, random, 2000, 0.1, 0.3)
        first = bandit.readout()
        ids, offered = decide(bandit, random.random(2400))
    with type(bandit).reopen(store) as bandit:
        for rows in np.split(random.permutation(2400), 24):
            seen.append(bandit.readout())
            bandit.feedback_many(ids[rows], random.random(100) < 0.1 + 0.3 * offered[rows])
        last = bandit.readout()
    assert first.lift.low > 0 and first.next_release == 4000
    assert {(each.lift, each.covered) for each in seen} == {(first.lift, first.covered)}
    assert last.covered.decisions == 4400 and last.lift.low > 0 and "not answered" not in str(last)


def test_only_a_later_answer_overtakes_a_decision():
    order = AnswerOrder()
    assert order.close([2, 1, 3], 3).tolist() == [1, 0, 2] and order.in_order
    assert order.close([9], 4) is None and (order.overtaken, order.in_order) == (5, False)
    order.close([4, 5, 6, 7, 8], 9)
    assert (order.overtaken, order.most) == (0, 5)


@both
def test_an_arm_that_comes_late_gets_no_credit_for_a_higher_base_rate(kind):
    bandit, random = start(kind, horizon=12_000), np.random.default_rng(0)
    bandit.pause("five")
    for day in range(24):
        if day == 14:
            bandit.resume("five")
        meet(bandit, random, 500, 0.2 + 0.004 * day)
    bandit.finish()
    assert max(arm.chance_of_best for arm in bandit.readout().arms) < 0.975


@both
def test_a_better_arm_is_named_though_the_base_rate_rises(kind):
    bandit, random = start(kind, horizon=12_000, privacy=None), np.random.default_rng(0)
    for day in range(24):
        meet(bandit, random, 500, 0.2 + 0.004 * day, 0.4)
    bandit.finish()
    assert bandit.readout().arms[1].chance_of_best > 0.975


def test_a_site_reports_its_own_people():
    sites, random = start("federation", horizon=8000).sites, np.random.default_rng(0)
    for day in range(16):
        for site in [0] * (day < 12) + [1] * (day >= 8):
            meet(sites[site], random, 500, (0.2, 0.45)[site])
    for site in sites:
        site.finish()
    for site, people, rate in zip(sites, (6000, 4000), (0.2, 0.45), strict=True):
        arms = site.readout().arms
        assert sum(arm.people for arm in arms) == pytest.approx(people, abs=300)
        assert all(holds(arm.reward, rate) and arm.chance_of_best < 0.975 for arm in arms)


@pytest.mark.parametrize("kind", ["budgeted", "contextual", "federation"])
def test_past_rows_are_not_the_campaigns_people(kind):
    made, random = start(kind, horizon=3000), np.random.default_rng(0)
    bandit = made.sites[0] if kind == "federation" else made
    contexts = {} if kind == "budgeted" else {"contexts": {"x": random.random(8000)}}
    bandit.warm_start(arms=ARMS * 4000, rewards=random.random(8000) < 0.8, **contexts)
    assert all(not arm.people and arm.reward.value is None for arm in bandit.readout().arms)
    for _ in range(6):
        meet(bandit, random, 500, 0.2)
    bandit.finish()
    arms = bandit.readout().arms
    assert sum(arm.people for arm in arms) == pytest.approx(3000, abs=500)
    assert max(arms, key=lambda arm: arm.people).reward.value == pytest.approx(0.2, abs=0.06)
    assert "Past rows are not counted." in bandit.readout().arm_notes


@both
def test_only_alternatives_are_ranked(kind):
    def arms_under(constraint):
        bandit, random = start(kind, constraint=constraint, privacy=None), np.random.default_rng(0)
        for _ in range(10):
            contexts = {"contexts": {"x": random.random(200)}}
            made = bandit.decide_many(**{"count": 200} if kind == "budgeted" else contexts)
            rates = [[{"a": 0.1, "b": 0.4, "c": 0.9, "d": 0.5}[x] for x in y] for y in made.arms]
            bandit.feedback_many(made.ids, 1.0 * (random.random((200, 2)) < rates))
        bandit.finish()
        return bandit.readout()

    grouped = arms_under(qa.Partition({"offer": ["a", "b"], "channel": ["c", "d"]})).arms
    assert [round(arm.chance_of_best) for arm in grouped] == [0, 1, 1, 0]
    assert [arm.group for arm in grouped] == ["offer", "offer", "channel", "channel"]
    pairs = arms_under(qa.Uniform(list("abcd"), size=2))
    assert {arm.chance_of_best for arm in pairs.arms} == {None} and "together" in str(pairs)


def test_no_arm_is_called_best_where_that_depends_on_the_person():
    bandit, random = start("contextual", horizon=10_000), np.random.default_rng(0)
    for _ in range(20):
        ids, offered = decide(bandit, x := random.random(500))
        bandit.feedback_many(ids, random.random(500) < np.where(offered, 0.1 + 0.7 * x, 0.35))
    bandit.finish()
    readout = bandit.readout()
    assert {arm.chance_of_best for arm in readout.arms} == {None}
    assert "Different people do best with different arms" in str(readout)
    assert holds(readout.arms[0].reward, 0.35) and holds(readout.arms[1].reward, 0.45)


def test_arms_that_went_to_different_people_are_not_ranked():
    bandit, random = start("budgeted"), np.random.default_rng(0)
    for arm, rate in zip(ARMS * 3, (0.1, 0.6) * 3, strict=True):
        meet(bandit, random, 500, rate, allowed=[arm])
    bandit.finish()
    assert {arm.chance_of_best for arm in bandit.readout().arms} == {None}
    assert "different people" in str(bandit.readout())


PRICED = {"budget": 50_000, "cost_per_reward": {"none": 0, "five": 5}}


@both
def test_late_costs_and_refunds_are_in_the_public_spend(kind):
    bandit, random = held_out(kind, horizon=6000, **PRICED), np.random.default_rng(0)
    for _ in range(12):
        meet(bandit, random, 500, 0.05, 0.2)
    before = bandit.progress().estimated_spend
    bandit.book_cost(60_000), bandit.refund(1000)
    assert bandit.progress().estimated_spend == pytest.approx(before + 59_000)
    bandit.finish()
    readout = bandit.readout()
    assert holds(readout.spend, bandit.operator_view().spent) and readout.spend.low > 50_000
    assert readout.cost_per_extra.value == readout.spend.value / readout.extra_reward.value


@both
def test_there_is_no_spend_before_a_release(kind):
    bandit, random = start(kind, deadline=3600, **PRICED), np.random.default_rng(0)
    assert bandit.progress().estimated_spend == 0
    meet(bandit, random, 3000, 0.05)
    readout = bandit.readout()
    assert readout.spend.value is bandit.progress().estimated_spend is None
    assert holds(readout.spend, bandit.operator_view().spent) and "spend is not known" in str(
        readout
    )


@both
def test_costs_that_are_known_need_no_answers(kind):
    costs = {"none": (0, 0), "five": (5, 5)}
    bandit = start(
        kind, budget=30_000, cost_range=costs, control="none", deadline=DAY, horizon=9000
    )
    spent = 5 * decide(bandit, np.random.default_rng(0).random(9000))[1].sum()
    spend = bandit.readout().spend
    assert holds(spend, spent) and spend.value == pytest.approx(spent, rel=0.1)


@both
def test_the_extra_reward_stands_beside_the_spend_on_the_same_people(kind):
    bandit, random = held_out(kind, horizon=32_000, **PRICED), np.random.default_rng(0)
    books = []
    for _ in range(15):
        meet(bandit, random, 500, 0.05, 0.3)
        books.append(bandit.operator_view().spent)
    readout = bandit.readout()
    assert readout.covered.decisions == 4000 and "covers 4,000 of the 7,500" in str(readout)
    assert holds(readout.covered.spend, books[7]) and not holds(readout.covered.spend, books[-1])
    assert readout.cost_per_extra.value == readout.covered.spend.value / readout.extra_reward.value


@both
def test_the_operator_alone_is_told_what_was_clipped(kind, store):
    def shown(sale, **more):
        with held_out(kind, horizon=1000, **more) as bandit:
            ids, _ = decide(bandit, np.zeros(1000))
            bandit.feedback_many(ids, sale * (ids % 4 == 0))
            bandit.finish()
            return bandit.operator_view().clipped, bandit.readout(), bandit.progress()

    large, small = shown(80.0, store=store), shown(1.0)
    assert (large[0], small[0]) == (250, 0) and large[1:] == small[1:]
    assert "A reward below 0 or above 1 counts as that end" in str(large[1])
    kind = qa.BudgetedBandit if kind == "budgeted" else qa.ContextualBandit
    with kind.reopen(store) as bandit:
        assert bandit.operator_view().clipped == 250


def test_rewards_are_counted_where_there_are_no_arms():
    bandit = qa.ContextualBandit(dim=2, privacy=qa.Privacy(1.0))
    for reward in (0.5, 3, -1):
        bandit.feedback(bandit.decide(actions=np.eye(2), person="ann").id, reward=reward)
    assert (bandit.operator_view().clipped, bandit.operator_view().unlearnt) == (2, 2)


@both
def test_a_cap_on_a_persons_reward_is_stated_and_counted(kind):
    bandit, random = held_out(kind, per_person={"reward": 2}), np.random.default_rng(0)
    for _ in range(5):
        meet(bandit, random, 400, 1.0, people=range(400))
    bandit.finish()
    readout = bandit.readout()
    assert bandit.operator_view().over_own_cap == 3 * 400
    assert (readout.covered.decisions, readout.covered.visits) == (2000, None)
    assert "up to a reward of 2 in all" in str(readout)


@both
def test_without_privacy_the_lift_allows_for_a_persons_visits_agreeing(kind):
    def width(sends):
        bandit, loyal = held_out(kind, privacy=None), np.arange(1000) % 2
        for _ in range(sends):
            bandit.feedback_many(decide(bandit, np.zeros(1000), people=range(1000))[0], loyal)
        bandit.finish()
        return bandit.readout().lift.high - bandit.readout().lift.low

    assert width(9) == pytest.approx(width(1), rel=0.05)


def test_an_arm_that_nobody_got_has_no_chance_of_being_best():
    bandit = start("contextual", horizon=4000)
    meet(bandit, np.random.default_rng(0), 2000, 0.2)
    bandit.add_arms(["ten"])
    *old, new = bandit.readout().arms
    assert (new.people, new.reward.value, new.chance_of_best) == (0, None, None)
    assert sum(arm.chance_of_best for arm in old) == pytest.approx(1)


def test_rewards_that_devices_have_noised_are_read_and_not_clipped():
    bandit = held_out("budgeted", privacy=qa.LocalPrivacy(2.0), horizon=4000)
    random, offers = np.random.default_rng(0), 0
    for _ in range(10):
        ids, offered = decide(bandit, np.zeros(400))
        bandit.feedback_many(ids, 0.1 + 0.2 * offered + random.laplace(0, 0.5, 400))
        offers += offered.sum()
    bandit.finish()
    readout = bandit.readout()
    assert holds(readout.extra_reward, 0.2 * offers) and holds(readout.arms[1].reward, 0.3)
    assert bandit.operator_view().clipped == 0
