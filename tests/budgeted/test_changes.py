import pytest

import quietarm as qa
from quietarm._random import new_stream
from quietarm.errors import Conflict, VisitsUsed
from quietarm.money import meter
from quietarm.privacy.seeded import SeededNoise
from tests.budgeted.helpers import answer, make, play, snapshot

RANGES = {"reward_range": (0, 1), "cost_range": (0, 1)}


def test_a_paused_arm_rests_until_it_is_resumed():
    bandit = make(seed=1)
    bandit.pause("a")
    assert {frozenset(arms) for arms in play(bandit, 50)} == {frozenset("bc")}
    bandit.pause("b")
    assert play(bandit, 1) == [("c",)]
    with pytest.raises(qa.InvalidInput, match="nothing to play"):
        bandit.pause("c")
    bandit.resume("a")
    assert set(play(bandit, 1)[0]) == {"a", "c"}


def test_true_does_not_name_arm_one():
    with pytest.raises(qa.InvalidInput, match="no arm True"):
        make(qa.Uniform(range(3), size=2)).pause(True)


def test_added_arms_keep_what_was_learnt_and_what_is_open():
    bandit = make(seed=2)
    play(bandit, 400, reward={"a": 0.9, "b": 0.5, "c": 0.1})
    waiting, before = bandit.decide(), bandit.estimates()
    bandit.add_arms(qa.Uniform(list("dcba"), size=2), **RANGES)
    assert {arm: bandit.estimates()[arm] for arm in "abc"} == before
    answer(bandit, waiting)
    assert bandit.operator_view().reserved == 0
    assert any("d" in arms for arms in play(bandit, 400))


def test_larger_rounds_get_more_noise_and_a_further_threshold():
    bandit = make(seed=3, budget=20_000)
    play(bandit, 10_100)
    before = bandit.guarantee
    bandit.add_arms(qa.Uniform(list("abcd"), size=3), reward_range=(0, 1), cost_range=(0, 2))
    after = bandit.guarantee
    assert (after.epsilon, after.delta) == (before.epsilon, before.delta)
    growth = [
        new.scale / old.scale for new, old in zip(after.mechanisms, before.mechanisms, strict=True)
    ]
    assert growth == pytest.approx([1.5, 2])
    play(bandit)
    assert bandit._engine.budget.meter[meter.THRESHOLDS] == 2


def test_smaller_rounds_do_not_lower_the_noise_on_waiting_people():
    bandit = make()
    before = bandit.guarantee.mechanisms
    bandit.add_arms(qa.Uniform(list("abcd"), size=1), **RANGES)
    assert bandit.guarantee.mechanisms == before


@pytest.mark.parametrize(
    ("arms", "cost_range", "message"),
    [("abd", (0, 1), "lacks arm 'c'"), ("abc", (0, 1), "no new"), ("abcd", (0, 4000), "margin")],
)
def test_bad_additions_change_nothing(arms, cost_range, message):
    bandit = make()
    before = snapshot(bandit)
    with pytest.raises(qa.InvalidInput, match=message):
        bandit.add_arms(qa.Uniform(list(arms), size=2), reward_range=(0, 1), cost_range=cost_range)
    assert snapshot(bandit) == before


def test_a_top_up_before_the_stop_keeps_the_threshold():
    bandit = make(seed=4)
    play(bandit, 3000)
    bandit.top_up(3000)
    play(bandit)
    assert 7700 < bandit.operator_view().spent <= 8000
    assert bandit._engine.budget.meter[meter.THRESHOLDS] == 1


class NoiseByScale(SeededNoise):
    """A stream for each scale, so that the number of releases does not shift the stop's draws."""

    def __init__(self):
        super().__init__(new_stream(0))
        self._streams = {}

    def laplace(self, scale, size):
        return SeededNoise(self._streams.setdefault(scale, new_stream(1))).laplace(scale, size)


@pytest.mark.parametrize("stop", ["private", "exact"])
def test_after_the_stop_a_top_up_owes_nothing_to_earlier_costs(stop):
    lengths = []
    for last_cost in (0.0, 1.0):
        bandit = make(seed=5, stop=stop)
        waiting = bandit.decide()
        play(bandit)
        bandit.top_up(2000)
        bandit._engine.learner.noise = NoiseByScale()
        answer(bandit, waiting, cost=last_cost)
        assert bandit._engine.budget.meter[[meter.BUDGET, meter.SPENT]].tolist() == [2 * 10**14, 0]
        lengths.append(len(play(bandit)))
        view = bandit.operator_view()
        assert view.spent <= view.budget == 7000
        assert view.reserved == 0
    assert lengths[0] == lengths[1] > 1700


def test_a_top_up_below_the_margin_is_refused():
    bandit = make(seed=6)
    play(bandit)
    with pytest.raises(qa.InvalidInput, match="margin"):
        bandit.top_up(10)


def test_with_a_deadline_nothing_public_depends_on_who_answered():
    seen = []
    for zeros_answer in (True, False):
        now = [0.0]
        bandit, history = make(seed=7, deadline=5, clock=lambda now=now: now[0]), []
        for step in range(600):
            now[0] = step
            decision = bandit.decide()
            if step % 3 == 0:
                answer(bandit, decision, 1.0, 1.0)
            elif zeros_answer:
                answer(bandit, decision, 0.0, 0.0)
            history.append((decision, bandit.progress()))
        seen.append((history, bandit.estimates()))
    assert seen[0] == seen[1]
    assert "arrival" not in " ".join(bandit.guarantee.not_covered)


def test_unanswered_decisions_settle_to_the_default():
    now = [0.0]
    bandit = make(deadline=10, default_cost=0.25, clock=lambda: now[0], log=True)
    answered, cancelled, ignored = bandit.decide_many(3)
    answer(bandit, answered, cost=1.0)
    bandit.cancel(cancelled.id)
    view = bandit.operator_view()
    assert (view.settled, view.spent, view.reserved) == (2, 2.5, 2)
    now[0] = 11
    assert bandit.operator_view().spent == 3
    with pytest.raises(Conflict, match="deadline"):
        answer(bandit, ignored)
    assert bandit.operator_log()["answered"].to_list() == [True] * 2 + [False] * 4


def test_visits_scale_the_noise_and_are_counted():
    once, twice = (make(privacy=qa.Privacy(1, visits=n), stop="exact") for n in (1, 2))
    assert twice.guarantee.mechanisms[0].scale == 2 * once.guarantee.mechanisms[0].scale
    first = twice.decide(person="ann", key="k")
    assert twice.decide(person="ann", key="k") == first
    twice.decide(person="ann")
    with pytest.raises(VisitsUsed):
        twice.decide(person="ann")
    assert twice.operator_view().decisions == 2


def test_a_free_later_visit_is_served_and_reaches_no_sum():
    bandit = make(cost_range=(0, 0))
    answer(bandit, bandit.decide(person=1), cost=0.0)
    before = snapshot(bandit)["pending"]
    answer(bandit, bandit.decide(person=1), cost=0.0)
    assert snapshot(bandit)["pending"] == before


def test_a_warm_start_is_noisy_counted_and_useful():
    bandit = make(seed=8)
    bandit.warm_start(list("abc") * 2000, rewards=[0.9, 0.8, 0.1] * 2000, costs=[0.5] * 6000)
    estimates = bandit.estimates()
    assert 0 < abs(estimates["a"].reward.value - 0.9) < 0.02
    assert {arm.observations for arm in estimates.values()} != {2000}
    assert "past rows" in str(bandit.guarantee)
    assert bandit.operator_view().spent == 0
    assert not any("c" in arms for arms in play(bandit, 200))
    with pytest.raises(qa.InvalidInput, match="once"):
        bandit.warm_start(["a"], rewards=[1], costs=[1])


def test_a_bad_past_row_is_named():
    with pytest.raises(qa.InvalidInput, match="Row 2: There is no arm 'z'"):
        make().warm_start(["a", "z"], rewards=[1, 1], costs=[1, 1])
    with pytest.raises(VisitsUsed, match="Row 2"):
        make().warm_start(["a", "b"], rewards=[1, 1], costs=[1, 1], people=[7, 7])


def test_a_store_remembers_every_change(tmp_path):
    ranges = {"reward_range": {"a": (0, 1), "b": (0, 2), "c": (0, 3)}}
    first, second = (make(store=tmp_path / "s.db", **ranges) for _ in range(2))
    first.warm_start(list("abc") * 100, rewards=[1] * 300, costs=[0.5] * 300)
    waiting = first.decide()
    first.add_arms(qa.Uniform(list("dabc"), size=3), **RANGES)
    first.pause("b")
    first.top_up(100)
    assert set(second.decide().arms) == set("acd")
    answer(second, waiting)
    third = qa.BudgetedBandit.reopen(tmp_path / "s.db")
    for view in ("estimates", "operator_view", "progress"):
        assert getattr(third, view)() == getattr(first, view)()
    assert third.guarantee == first.guarantee


def test_local_privacy_takes_noised_rewards_unclipped():
    from quietarm.privacy.local import noise_rewards

    bandit = make(qa.Uniform(["a"], size=1), privacy=qa.LocalPrivacy(1.0))
    for _ in range(3000):
        rewards = noise_rewards({"a": 0.05}, reward_range=(0, 1), epsilon=1.0)
        bandit.feedback(bandit.decide().id, rewards=rewards, costs={"a": 0.5})
    # Clipping would give 0.34; the margin is seven deviations.
    assert bandit.estimates()["a"].reward.value < 0.23
    assert "device" in bandit.guarantee.trusted


def test_local_privacy_counts_visits_and_admits_that_arrival_shows():
    bandit = make(privacy=qa.LocalPrivacy(1.0), deadline=60)
    bandit.decide(person="ann")
    with pytest.raises(VisitsUsed):
        bandit.decide(person="ann")
    assert "whether and when a person answers" in str(bandit.guarantee)


def test_an_oracle_that_is_no_matroid_cannot_pass_the_cap():
    allowed = [{"a", "b"}, {"a", "c"}, {"a", "d"}, {"b", "c"}, {"b", "d"}, {"c", "d"}]
    constraint = qa.Matroid(list("abcd"), lambda arms: any(set(arms) <= s for s in allowed))
    allowed[:] = [{"a", "b"}, {"c", "d"}]  # after any check of the oracle
    costs = {"a": (0, 5), "b": (0, 0), "c": (0, 4), "d": (0, 4)}
    bandit = make(constraint, cost_range=costs, privacy=None)
    bandit.pause("a")
    bandit.pause("b")
    with pytest.raises(qa.InvalidInput, match="not a matroid"):
        bandit.decide()
    assert bandit.operator_view().reserved == 0
