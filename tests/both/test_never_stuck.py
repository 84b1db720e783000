"""No change, wrong clock or vast request leaves a campaign unable to go on."""

import tracemalloc
from datetime import UTC, datetime

import numpy as np
import pytest

import quietarm as qa
from quietarm.errors import InvalidInput, LimitReached
from quietarm.settings.base import Settings
from tests.both.campaign import ARMS, DAY, START, decide, serve, start

pytestmark = pytest.mark.filterwarnings("ignore::quietarm.errors.QuietarmWarning")
WITH_TV = {"constraint": qa.Uniform([*ARMS, "tv"], size=1), "reward_range": (0, 1)}


def test_an_arm_dearer_than_a_day_s_budget_is_refused():
    bandit = start("budgeted", daily_budget=200)
    with pytest.raises(InvalidInput, match="with these arms one decision can cost 250"):
        bandit.add_arms(**WITH_TV, cost_per_reward={"tv": 250})
    assert (bandit.arms, decide(bandit).arm != "none") == (tuple(ARMS), True)


@pytest.mark.parametrize("reserve", ["worst", "expected"])
def test_a_campaign_that_has_such_an_arm_goes_on_once_it_is_paused(reserve, monkeypatch):
    bandit = start("budgeted", daily_budget=200, reserve=reserve, budget=1e5)
    monkeypatch.setattr(Settings, "check_daily_budget", lambda *_: None)  # as version 0.2 did
    bandit.add_arms(**WITH_TV, cost_per_reward={"tv": 250})
    assert decide(bandit).arm == "none"
    bandit.pause("tv")
    assert decide(bandit).arm in ("five", "ten")


def test_the_last_arm_cannot_be_paused(kind):
    bandit = start(kind, control=None)
    bandit.pause("none")
    bandit.pause("five")
    with pytest.raises(InvalidInput, match="would leave nothing to play"):
        bandit.pause("ten")
    assert decide(bandit).arm == "ten"


@pytest.mark.parametrize("kind", ["contextual", "contextual sets"])
def test_nor_can_the_last_arm_without_a_private_cap(kind):
    bandit = start(kind, control=None, arm_caps={"five": 900, "ten": 900})
    with pytest.raises(InvalidInput, match="only arms whose caps may run out"):
        bandit.pause("none")
    assert decide(bandit).id == 1


def spend_by_thirds(kind, fast, jump, seed):
    """A month of 400 people a day, with the clock ahead in the quarters of days in `fast`."""
    now, spent, ends = [START], [0], datetime.fromtimestamp(START + 30 * DAY, UTC)
    bandit = start(kind, budget=15_000, ends=ends, clock=lambda: now[0], seed=seed)
    for quarter in range(120):
        now[0] = START + quarter * DAY / 4 + jump * (quarter in fast)
        serve(bandit, 100)
        if quarter in fast and quarter + 1 not in fast:
            now[0] -= jump
            bandit.confirm_clock()
        if quarter % 40 == 39:
            spent.append(bandit.operator_view().spent - sum(spent))
    return spent[1:]


@pytest.mark.parametrize("kind", ["budgeted", "contextual"])
@pytest.mark.parametrize(("fast", "jump"), [([12], 25), ([0, 1], 20), (range(8, 16), 10)])
def test_pacing_is_right_again_after_a_fast_clock(kind, fast, jump):
    first, *later = np.mean([spend_by_thirds(kind, fast, jump * DAY, s) for s in range(5)], axis=0)
    assert later == pytest.approx([(15_000 - first) / 2] * 2, rel=0.2)
    if len(fast) < 4:  # While the clock is fast, the end seems near and money goes sooner.
        assert first == pytest.approx(5000, rel=0.25)


@pytest.mark.parametrize("jump", [1, 2, 25])
def test_so_is_the_daily_budget(kind, anywhere, jump):
    def funded(count):
        return sum(arm != "none" for arm in serve(bandit, count))

    now, prices = [START], {"none": 0, "five": 10, "ten": 10}
    settings = {"daily_budget": 300, "cost_per_reward": prices, "clock": lambda: now[0]}
    with start(kind, store=anywhere, **settings) as bandit:
        before = bandit.operator_view().unfunded
        funded(20)
        now[0] += jump * DAY
        funded(5)
        now[0] -= jump * DAY - 60
        bandit.confirm_clock()
        funded(50)  # of whom 5 fit into the day
        assert bandit.operator_view().unfunded - before == 45
        now[0] += DAY
        funded(50)
        assert bandit.operator_view().unfunded - before == 45 + 20


@pytest.mark.parametrize("more", [{}, {"key": "k"}])
def test_a_vast_batch_is_refused_before_room_is_made_for_it(more):
    bandit = start("budgeted")
    decide(bandit)
    tracemalloc.start()
    with pytest.raises(LimitReached, match="max_open"):
        bandit.decide_many(10**12, allowed=["five"], **more)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (peak < 10**6, decide(bandit).id) == (True, 2)


def test_an_oracle_that_fails_within_a_batch_leaves_no_money_held():
    broken = []

    def fits(arms):
        if broken and "ten" in arms:
            raise RuntimeError("the rules service is down")
        return len(arms) <= 1

    bandit = qa.BudgetedBandit(
        qa.Matroid(["five", "ten"], fits),
        budget=1000,
        privacy=None,
        reward_range=(0, 1),
        cost_range=(1, 1),
    )
    serve(bandit, 10)
    broken.append(True)
    ids = bandit.decide_many(2, allowed=[["five"], ["ten"]]).ids
    bandit.feedback_many(ids, [0] * len(ids))
    assert bandit.operator_view().reserved == 0


def test_an_arm_closes_with_the_decision_that_reaches_its_cap(tmp_path):
    settings = {"arm_caps": {"ten": 3}, "control": None, "store": tmp_path / "caps.db"}
    with start("budgeted", **settings) as one, start("budgeted", **settings) as other:
        serve(one, 3, allowed=["ten"])
        for bandit in (one, other):
            assert bandit.progress().capped == ("ten",)
            assert bandit._engine.offered.tolist() == [True, True, False]
