"""Lists are allocated as a whole, and decisions hold what they will cost."""

import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import quietarm as qa
from benchmarks import list_campaigns as worlds
from benchmarks.populations import seeded
from quietarm._random import new_stream
from quietarm.algorithms.logistic.policy.pricing import PricedPeople, made_up_people
from quietarm.money import blocks, lists
from quietarm.money.lists import least_price
from quietarm.privacy.seeded import SeededNoise
from quietarm.privacy.totals import GRID, Total
from tests.money.campaigns import DAY, START

pytestmark = pytest.mark.filterwarnings("ignore::quietarm.errors.QuietarmWarning")
COUPONS = {"dim": 1, "arms": range(3), "control": 0, "cost_per_reward": {1: 5, 2: 10}}


@pytest.mark.parametrize("best_last", [False, True])
def test_letters_go_to_those_who_gain_most_wherever_they_stand(best_last):
    lift, spent = worlds.mailing(0, "quietarm", best_last=best_last)
    assert lift > 0.92 and 0.9 < spent <= 1


@pytest.mark.parametrize(
    "limit", [{"budget": 2000}, {"daily_budget": 2000}, {"arm_caps": {"five": 700, "ten": 700}}]
)
@pytest.mark.parametrize("more", [{}, {"reserve": "expected", "expected_cost": 2}])
def test_the_chance_of_an_offer_does_not_depend_on_the_place_in_the_list(start, limit, more):
    arms = start(deadline=DAY, **limit | more).ask(20_000)[1]
    first, second = (np.array(arms).reshape(2, -1) != "none").sum(axis=1)
    assert 40 < first + second < 5000 and abs(first - second) < 4 * math.sqrt(first + second)


def test_without_privacy_a_day_counts_each_decision_at_its_own_largest_cost():
    now = [START]
    sizes = {"budget": 10**6, "daily_budget": 2000, "horizon": 10**5}
    bandit = seeded(0, None, **COUPONS, **sizes, clock=lambda: now[0])
    for _ in range(3):
        arms = bandit.decide_many(contexts=np.zeros((5000, 1))).arms
        assert 1200 < 5 * arms.sum() <= 2000  # People who are all alike change over in steps.
        now[0] += DAY


@pytest.mark.parametrize("privacy", [None, qa.Privacy(1.0)])
def test_a_decision_holds_its_own_arm_and_a_known_cost_is_spent_at_once(privacy):
    contexts, sizes = np.zeros((300, 1)), {"budget": 50_000, "horizon": 900}
    bandit = seeded(0, privacy, **COUPONS, **sizes)
    arms = bandit.decide_many(contexts=contexts).arms
    assert bandit.operator_view().reserved == 5 * arms.sum() < 3000
    letters = COUPONS | {"cost_per_reward": None, "cost_range": {1: (5, 5), 2: (10, 10)}}
    bandit = seeded(0, privacy, **letters, **sizes)
    made = bandit.decide_many(contexts=contexts)
    for _ in range(2):
        books = bandit.operator_view()
        assert (books.spent, books.reserved) == (5 * made.arms.sum(), 0)
        bandit.feedback_many(made.ids, np.ones(300))


def test_a_list_that_is_far_dearer_than_foreseen_waits_and_does_not_end_the_campaign():
    now, priced = [START], COUPONS | {"control": None, "cost_per_reward": {0: 0, 1: 5, 2: 10}}
    bandit = seeded(0, **priced, budget=20_000, horizon=10**6, deadline=DAY, clock=lambda: now[0])
    for _ in range(3):
        made = bandit.decide_many(contexts=np.zeros((10_000, 1)), allowed=[2])
        assert 1000 < len(made.ids) <= 2000 and not bandit.progress().stopped
        now[0] += DAY


@pytest.mark.slow
@settings(max_examples=25)
@given(
    st.sampled_from([None, {"cost": 20}]),
    st.booleans(),
    st.lists(st.tuples(st.integers(1, 900), st.integers(0, 900), st.booleans()), max_size=12),
)
def test_the_cap_holds_whatever_lists_come(caps, capped_arm, steps):
    more = {"per_person": caps, "arm_caps": {1: 900} if capped_arm else None}
    bandit = seeded(0, qa.Privacy(4.0), **COUPONS, budget=3000, horizon=3000, **more)
    waiting, paid = {}, 0
    for count, answers, sold in steps:
        people = range(count) if caps else None
        made = bandit.decide_many(contexts=np.zeros((count, 1)), people=people)
        waiting |= zip(made.ids.tolist(), made.arms.tolist(), strict=True)
        ids = list(waiting)[::-1][:answers]
        bandit.feedback_many(ids, [sold] * len(ids))
        paid += 5 * sold * sum(map(waiting.pop, ids))
        books = bandit.operator_view()
        assert (books.spent, books.reserved) == (paid, 5 * sum(waiting.values()))
        assert books.spent + books.reserved <= 3000
        table = bandit._engine.budget.spend.blocks.table
        assert 0 <= table[:, blocks.OPEN].min() <= table[:, blocks.OPEN].sum() <= len(waiting)


@pytest.mark.parametrize("more", [{}, {"reserve": "expected", "per_person": {"cost": 40}}])
def test_one_person_changes_nothing_but_what_is_released(more, monkeypatch):
    """Every release is held to what the first run saw, and the meter is far from its end."""
    seen, release = [], Total.release

    def as_at_first(found):
        seen.append(found)
        return seen[len(seen) - 1 - start]

    def held_fixed(total, noise):
        total.array[1:3] = as_at_first(total.array[1:3].copy())
        release(total, noise)

    def play(odd):
        now, told = [START], np.tile([0.05, 0.06, 0.07], (6000, 1)) + np.eye(3)[1] * contexts / 50
        sizes = {"budget": 30_000, "horizon": 30_000, "deadline": 9 * DAY, "clock": lambda: now[0]}
        bandit = seeded(0, qa.Privacy(4.0), **COUPONS, **sizes, **more, predictions=True)
        told[:50] = odd
        for _ in range(4):
            made = bandit.decide_many(contexts=contexts, predicted=told, people=range(6000))
            yield made.arms[50:].tolist(), made.probabilities[50:].tolist(), bandit.progress()
            now[0] += DAY

    monkeypatch.setattr(Total, "release", held_fixed)
    monkeypatch.setattr(lists, "least_price", lambda *given: as_at_first(least_price(*given)))
    contexts, start = np.linspace(-1, 1, 6000)[:, None], 0
    first = list(play([0.5, 0.01, 0.01]))
    start = len(seen)
    assert list(play([0.01, 0.01, 0.9])) == first
    assert any(np.any(x != y) for x, y in zip(seen[:start], seen[start:], strict=True))


@pytest.mark.parametrize("caps", [None, {"cost": 20}])
def test_a_list_that_is_refused_has_not_been_read(caps):
    bandit = seeded(0, qa.Privacy(4.0), **COUPONS, budget=30_000, horizon=20_000, per_person=caps)
    contexts, stream = np.zeros((20_000, 1)), bandit._engine.learner.noise.stream
    contexts[7], before = np.nan, stream.copy()
    with pytest.raises(qa.InvalidInput, match="decision 7"):
        bandit.decide_many(contexts=contexts, people=range(20_000))
    assert np.array_equal(stream, before) and not bandit.tracker._records._visits
    bandit.decide_many(contexts=np.nan_to_num(contexts), people=range(20_000))
    assert not np.array_equal(stream, before)


def test_two_handles_on_a_store_serve_lists_as_one_does(tmp_path):
    def play(store):
        now, noise, given = [START], SeededNoise(new_stream(0)), []
        own = {"clock": lambda: now[0], "_noise": noise, "store": store, "seed": 0}
        money = {"budget": 20_000, "horizon": 20_000, "reserve": "expected", "expected_cost": 2}
        make = lambda: qa.ContextualBandit(  # noqa: E731
            **COUPONS, **money, **own, privacy=qa.Privacy(2.0), deadline=2 * DAY
        )
        handles = [make(), make()] if store else [make()] * 2
        for night in range(8):
            made = handles[night % 2].decide_many(contexts=np.linspace(-1, 1, 2500)[:, None])
            handles[0].feedback_many(made.ids, made.ids % 9 < 1 + made.arms)
            given.append(made.arms.tolist())
            now[0] += DAY
        for handle in handles:
            handle.close()
        return given

    assert play(None) == play(tmp_path / "nights.db")


@pytest.mark.parametrize("sets", [False, True])
def test_the_curves_and_the_holds_agree_with_plain_sums(sets):
    random, constraint = np.random.default_rng(0), qa.Uniform(range(3), 2) if sets else None
    money = {"budget": 1e5, "horizon": 1e5, "reserve": "expected", "constraint": constraint}
    money["control"] = None if sets else 0
    bandit = seeded(0, **COUPONS | money | {"dim": 2})
    rows, arms = random.uniform(-0.7, 0.7, (9000, 2)), random.integers(3, size=9000)
    sold = random.random(9000) < 0.1 + 0.1 * arms * (rows[:, 0] + 0.7)
    bandit.warm_start(contexts=rows, arms=arms, rewards=sold)
    learner, offers = bandit._chooser.learner, bandit._chooser.offers
    rows = made_up_people(fitted := learner.fit_of(0), random)
    people, allowed = PricedPeople(fitted, learner.arrays.voters[0], rows), np.ones((1, 3), bool)
    holds = blocks.holds_at(rates := offers._rates(people), people.outcomes)
    assert [blocks.hold_of(rates, arm, rows[0, 7], 3) for arm in range(3)] == pytest.approx(
        holds[7]
    )
    tables = np.array([people.costs, holds]) * 1e4
    curves = people.curves(tables, allowed, 10**9, constraint) / len(holds)
    for place in range(0, 1024, 31):
        price = people.list_prices[place]
        plain = [people.spend(table, price, allowed[0], constraint) for table in tables]
        assert curves[:, place] == pytest.approx(plain, abs=1)
    assert people.curves(tables, allowed, 7, constraint).max() <= 7 * len(holds)


def test_the_search_finds_the_least_price_that_fits_both_limits():
    curves, noise = (
        np.array([[9, 7, 7, 4, 0], [20, 20, 9, 8, 0]]) * GRID,
        SeededNoise(new_stream(0)),
    )
    for limits, place in [((99, 99), 0), ((7.5, 99), 1), ((7.5, 10), 2), ((1, np.inf), 4)]:
        for epsilon in (math.inf, 200.0):
            assert least_price(curves, np.array(limits) * GRID, epsilon, noise) == place


@pytest.mark.parametrize("hold", ["chosen", "flat"])
@pytest.mark.parametrize("more", [{}, {"priced": True}, {"budget": 1e5, "daily_budget": 1500}])
def test_a_move_to_a_dear_arm_does_not_overspend(hold, more):
    spent = [worlds.moving_to_a_dear_arm(seed, hold=hold, **more) for seed in range(3)]
    assert 0.3 < np.max(spent) <= 1


@pytest.mark.parametrize(
    ("more", "least"), [(worlds.NIGHTLY, 0.86), (worlds.NIGHTLY | {"rates": 1.3}, 0.83)]
)
def test_nightly_lists_with_late_sales_are_served(more, least):
    lifts, spent = np.transpose([worlds.coupon_lists(s, "quietarm", **more) for s in range(3)])
    assert lifts.mean() > least and spent.mean() > 0.86 and spent.max() <= 1


def test_few_go_without_under_a_hard_cap():
    unfunded, rationed, spent, _ = worlds.hard_cap(0)
    assert unfunded < 0.05 and rationed < 0.1 and 0.85 < spent <= 1
