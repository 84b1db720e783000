"""Values as NumPy, pandas, Polars, SciPy and the standard library make them."""

import enum
import uuid
from datetime import timedelta
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse

import quietarm as qa
from quietarm._random import new_stream
from quietarm.privacy.seeded import SeededNoise

PRIVATE = qa.Privacy(1.0)
ONLY_CARDS = {"card": [True] * 50, "loan": [False] * 50}


def offers(arms=("loan", "card"), **more):
    return qa.ContextualBandit(dim=2, arms=arms, privacy=PRIVATE, **more)


def texts(arms=("sms",), **more):
    settings = {"budget": 10_000, "reward_range": (0, 1), "cost_range": (0, 1)} | more
    return qa.BudgetedBandit(qa.Uniform(arms, len(arms)), privacy=PRIVATE, **settings)


@pytest.mark.parametrize("key", [None, "again"])
@pytest.mark.parametrize(
    "allowed",
    [
        ONLY_CARDS,
        pd.DataFrame(ONLY_CARDS),
        pd.DataFrame(ONLY_CARDS, dtype="boolean"),
        pd.DataFrame(ONLY_CARDS, dtype=int),
        pl.DataFrame(ONLY_CARDS),
        pd.DataFrame([[False, True]] * 50),
        np.array([[0, 1]] * 50),
        scipy.sparse.csr_matrix([[False, True]] * 50),
        {"card": True, "loan": False},
        pd.Series({"card": True, "loan": False}),
        pd.Series([["card"]] * 50),
        pl.Series([["card"]] * 50),
        pd.Series(["card"]),
        pd.Index(["card"]),
        [{"card": True, "loan": False}] * 50,
        [{"card"}] * 50,
    ],
    ids=lambda allowed: type(allowed).__name__,
)
def test_nobody_gets_an_arm_that_is_not_allowed(allowed, key):
    bandit = offers()
    for _ in range(2):
        made = bandit.decide_many(contexts=np.full((50, 2), 0.5), allowed=allowed, key=key)
        assert set(made.arms) == {"card"}
    assert bandit.progress().decisions == (50 if key else 100)


@pytest.mark.parametrize(
    ("allowed", "cause"),
    [
        (pd.DataFrame({"card": [True], "lone": [True]}), "Did you mean 'loan'"),
        (pd.DataFrame({"card": [True]}), "lacks arm 'loan'"),
        (pd.DataFrame({"card": [True], "loan": [pd.NA]}, dtype="boolean"), "has a gap"),
        (pl.DataFrame({"card": [True], "loan": [None]}), "has a gap"),
        (pd.DataFrame({"card": [True] * 2, "loan": [True] * 2}), "2 rows, for 1"),
        (pd.Series({"x": True, "y": False}), "names arm 'x'"),
    ],
)
def test_an_unclear_table_of_what_is_allowed_is_refused(allowed, cause):
    with pytest.raises(qa.InvalidInput, match=cause):
        offers().decide_many(contexts=[[0, 0]], allowed=allowed)


ROWS = [[0.5, 0.0], [0.0, 0.25]]


@pytest.mark.parametrize(
    "contexts",
    [
        scipy.sparse.csr_matrix(ROWS),
        scipy.sparse.coo_array(ROWS),
        pd.DataFrame(ROWS, dtype="Float64"),
        pl.DataFrame(ROWS, orient="row"),
        pd.Series(ROWS),
        pl.Series(ROWS),
        np.array(ROWS, np.float32, order="F"),
        [[Decimal("0.5"), 0], [False, Fraction(1, 4)]],
        {1: ROWS[0], 2: ROWS[1]}.values(),
    ],
    ids=lambda contexts: type(contexts).__name__,
)
def test_any_table_of_numbers_holds_contexts(contexts):
    bandit = offers(log=True)
    made = bandit.decide_many(contexts=contexts)
    bandit.feedback_many(pd.Series(made.ids), pd.DataFrame({"sold": [True, False]}))
    log = bandit.operator_log()
    assert log.select("x0", "x1").rows() == list(map(tuple, ROWS))
    assert log["reward"].to_list() == [1, 0]


class Offer(str, enum.Enum):  # noqa: UP042  (its str() is not its value)
    LOAN = "loan"


@pytest.mark.parametrize(
    ("given", "name"),
    [(Offer.LOAN, "loan"), (np.str_("a\0b"), "a\0b"), (2**63, 2**63), (np.int8(3), 3), (3.0, 3)],
)
def test_names_come_back_unchanged(given, name):
    bandit = offers([given, 1])
    single = bandit.decide(context=[0, 0], allowed=[given]).arm
    batch = bandit.decide_many(contexts=[[0, 0]], allowed=[given]).arms.tolist()[0]
    for arm in (single, batch, texts([given]).decide().arms[0]):
        assert arm == name and type(arm) is type(name)


@pytest.mark.parametrize(("cost", "most"), [(0.1 + 0.2, 0.3), (np.float32(0.1), 0.1)])
def test_rounding_error_is_no_reason_to_refuse_a_cost(cost, most):
    bandit = texts(cost_range=(0, most))
    bandit.warm_start(["sms"], rewards=[1], costs=[cost])
    bandit.feedback(bandit.decide().id, rewards={"sms": 1}, costs={"sms": cost})
    assert bandit.operator_view().spent == most
    with pytest.raises(qa.InvalidInput, match="outside its cost_range"):
        bandit.feedback(bandit.decide().id, rewards={"sms": 1}, costs={"sms": most * 1.00001})


def test_settings_take_the_values_of_data_libraries():
    settings = texts(
        budget=Decimal("1e4"),
        horizon=0.1 * 3 * 1000,
        max_open=np.float32(50),
        log=np.True_,
        deadline=timedelta(days=1),
        cost_range=(0.3 - (0.1 + 0.2), np.array(1.0)),
    ).settings
    assert (settings.budget, settings.horizon, settings.max_open) == (10_000, 300, 50)
    assert settings.log is True and settings.deadline == 86_400
    for minute in (np.timedelta64(1, "m"), np.timedelta64(60 * 10**9, "ns"), pd.Timedelta("1min")):
        assert offers(deadline=minute).settings.deadline == 60
    for wrong in (np.timedelta64(5, "ns"), np.ma.masked, "5", np.True_, 5.5):
        with pytest.raises(qa.InvalidInput, match="horizon"):
            offers(horizon=wrong)


def test_feedback_comes_as_a_series_or_a_table():
    bandit = texts([1, 2])
    first, *rest = bandit.decide_many(3)
    bandit.feedback(first.id, rewards=pd.Series({2: 1, 1: 0}), costs={"1": 0.25, "2": 0.5})
    table = pl.DataFrame({"2": [1.0, 1.0], "1": [0.0, 0.5]})
    bandit.feedback_many([each.id for each in rest], rewards=table, costs=table)
    assert bandit.operator_view().spent == 3.25


def test_a_person_is_the_same_however_a_table_holds_their_name():
    bandit, name = texts(), uuid.uuid4()
    bandit.decide_many(3, people=pd.Series([7, None, 8]))
    bandit.decide(person=name)
    for again in (7, np.int32(8), "7", str(name)):
        with pytest.raises(qa.QuietarmError, match="all the visits"):
            bandit.decide(person=again)


@pytest.mark.parametrize("ends", [(0, 1), (1, 2)])
def test_features_at_the_ends_of_their_ranges_keep_their_weight(ends):
    names, random = [f"f{j}" for j in range(10)], np.random.default_rng(0)
    bandit = qa.ContextualBandit(
        features=dict.fromkeys(names, ends),
        arms=["a"],
        privacy=PRIVATE,
        horizon=20_000,
        _noise=SeededNoise(new_stream(0)),
    )
    rows = random.integers(0, 2, (20_000, 10))
    made = bandit.decide_many(contexts=dict(zip(names, rows.T + ends[0], strict=True)))
    bandit.feedback_many(made.ids, random.random(20_000) < 0.2 + 0.5 * rows[:, 0])
    first = bandit.estimates()[0]
    assert first.low < 0.5 < first.high and abs(first.weight - 0.5) < 0.05


def test_an_unknown_category_can_count_as_missing():
    settings = {"features": {"town": ["Oslo", "Bonn"]}, "arms": ["a", "b"], "privacy": PRIVATE}
    people = {"town": ["Oslo", "Atlantis", np.nan]}
    strict = qa.ContextualBandit(**settings)
    with pytest.raises(qa.InvalidInput, match="unknown_categories"):
        strict.decide_many(contexts=people)
    assert "unknown category" in str(strict.guarantee) and "who took part" in str(strict.guarantee)
    lenient = qa.ContextualBandit(**settings, unknown_categories="missing")
    assert len(lenient.decide_many(contexts=people).ids) == 3
    assert "unknown category" not in str(lenient.guarantee)
    encode = lenient.settings.inputs.features.encode
    assert encode({"town": "Atlantis"}).tolist() == encode({"town": None}).tolist()


@pytest.mark.parametrize(
    "start",
    [
        lambda privacy: qa.ContextualBandit(dim=2, privacy=privacy),
        lambda privacy: qa.ContextualBandit(
            dim=2, privacy=privacy, policy="feducb", horizon=9, allow_leaks=True
        ),
        *(
            lambda privacy, policy=policy: qa.BudgetedBandit(
                qa.Uniform(["a"], 1),
                budget=9,
                privacy=privacy,
                reward_range=(0, 1),
                cost_range=(1, 1),
                policy=policy,
            )
            for policy in ("auto", "opbm")
        ),
    ],
)
def test_noise_that_would_overflow_is_refused(start):
    with pytest.raises(qa.InvalidInput, match="64-bit"):
        start(qa.Privacy(1e-6, visits=10**9))
