"""Rows whose labels disagree are refused, and a value means the same however it arrives."""

import json
from datetime import date
from enum import Enum

import numpy as np
import pandas as pd
import polars as pl
import pytest

import quietarm as qa
from quietarm._checks import differences
from quietarm.settings.features import Features
from quietarm.tables import read_table

PAST = pd.DataFrame(
    {"x": [0.1, 0.5, 0.9], "arm": list("aba"), "won": [1.0, 0, 0], "who": list("pqr")}, [7, 3, 5]
)
PAST = PAST.assign(a=0.2, b=0.3, ok=True)
SORTED = PAST.sort_index()


def contextual(**more):
    return qa.ContextualBandit(features={"x": (0, 1)}, arms=["a", "b"], privacy=None, **more)


def budgeted():
    ranges = {"reward_range": (0, 1), "cost_range": (0, 1)}
    return qa.BudgetedBandit(arms=["a", "b"], budget=99, privacy=None, **ranges)


def flags(rows):
    return {"a": rows.ok, "b": rows.ok}


CALLS = {
    "people": lambda rows: contextual().decide_many(contexts=PAST, people=rows.who),
    "allowed": lambda rows: contextual().probabilities(contexts=PAST, allowed=flags(rows)),
    "predicted": lambda rows: contextual(predictions=True).decide_many(
        contexts={"x": PAST.x}, predicted=rows[["a", "b"]]
    ),
    "model": lambda rows: contextual(predictions=True).model().predict(PAST, rows[["a", "b"]]),
    "past": lambda rows: contextual().warm_start(contexts=PAST, arms=PAST.arm, rewards=rows.won),
    "budgeted people": lambda rows: budgeted().decide_many(3, people=PAST.who, allowed=flags(rows)),
    "budgeted past": lambda rows: budgeted().warm_start(PAST.arm, rewards=PAST.won, costs=rows.x),
    "actions": lambda rows: qa.ContextualBandit(dim=1, privacy=None).decide(
        actions=PAST[["x"]], allowed=rows.ok
    ),
}


@pytest.mark.parametrize("call", CALLS)
def test_indexes_that_disagree_are_refused(call):
    CALLS[call](PAST)
    CALLS[call](PAST.reset_index(drop=True))
    with pytest.raises(qa.InvalidInput, match=r"row 0 is [37] in one and [37] in the other"):
        CALLS[call](SORTED)


@pytest.mark.parametrize("remote", [False, True])
def test_rewards_indexed_by_id_must_be_in_the_order_of_the_ids(remote, serving):
    bandit = contextual(log=True)
    caller = serving(bandit).caller if remote else bandit
    ids = list(caller.decide_many(contexts=PAST).ids)
    rewards = pd.Series([1.0, 0, 0], index=ids).sort_values()
    others = pd.Series([1.0, 0, 0], index=pd.Index([*ids[1:], 99], name="id"))
    for given, wrong in ((ids, rewards), (pd.Series(ids), rewards), (np.array(ids), others)):
        with pytest.raises(qa.InvalidInput, match=r"rewards.loc\[ids\]"):
            caller.feedback_many(given, wrong)
    caller.feedback_many(ids, rewards.loc[ids])
    caller.feedback_many(ids, PAST.won)
    frame = pd.DataFrame({"id": ids, "won": [1.0, 0, 0]}, ids[::-1])
    caller.feedback_many(frame["id"], frame["won"])
    assert bandit.operator_log().sort("id")["reward"].to_list() == [1, 0, 0]


def test_contexts_indexed_by_person_must_be_in_their_order():
    with pytest.raises(qa.InvalidInput, match=r"contexts.loc\[people\]"):
        contextual().decide_many(contexts=PAST.set_index("who"), people=list("rqp"))


def test_a_column_of_the_actions_table_allows_its_own_rows():
    actions = pd.DataFrame({"x": [0.1, 0.5, 0.9], "ok": [True, False, False]}, [2, 0, 1])
    bandit = qa.ContextualBandit(features={"x": (0, 1)}, privacy=None)
    assert bandit.decide(actions=actions, allowed=actions.ok).arm == 0


class Colour(Enum):
    RED = "red"


SAME = [
    ([0, 1], [True, np.True_, 1, 1.0, np.float32(1), "1", "1.0", "true", "TRUE"]),
    ([False, True], [True, 1, 1.0, "1", "True", "true"]),
    ([1, 2.5], [2.5, "2.50", np.float32(2.5)]),
    ([7, "007"], ["007", " 007"]),
    (["blue", "red"], [Colour.RED, np.str_("red")]),
    (["Bern", "Zürich"], ["Zu\u0308rich"]),
    (["old", date(2024, 3, 1)], ["2024-03-01", pd.Timestamp("2024-03-01"), "2024-03-01T00:00:00"]),
]


@pytest.mark.parametrize(("declared", "spellings"), SAME)
def test_a_category_is_the_same_however_it_is_spelt(declared, spellings):
    features = Features({"c": {"categories": declared}})
    assert features.describe()["c"]["categories"] == list(map(str, declared))
    for value in spellings:
        tables = [{"c": value}], {"c": [value]}, pd.DataFrame({"c": [value]})
        assert [features.encode_table(table).tolist() for table in tables] == [[[0, 1]]] * 3
        assert features.plain({"c": value}) == [str(declared[1])]


def test_categories_that_were_declared_apart_stay_apart():
    features = Features({"c": {"categories": [1, True, "1.0"]}})
    assert features.encode_table({"c": [1, True, "1.0"]}).tolist() == np.eye(3).tolist()


def test_the_bandits_own_log_reads_as_what_it_was_given(tmp_path):
    declared = {"member": [False, True], "tier": [1, 2, 3], "age": (18, 90)}
    bandit = qa.ContextualBandit(features=declared, arms=["a", "b"], privacy=None, log=True)
    frame = pd.DataFrame({"member": [1, 0, None], "tier": [3, None, 1], "age": [None, 30, 40]})
    bandit.feedback_many(bandit.decide_many(contexts=frame.to_dict("records")).ids, [1, 0, 1])
    log = bandit.operator_log().sort("id").select(*declared)
    log.write_csv(path := tmp_path / "a.csv")
    names = read_table(path).names("member", gaps=True)[:2]
    features = Features(declared)
    wanted = features.encode_table(frame)
    for again in (log, pl.read_csv(path), pd.read_csv(path), json.loads(log.write_json())):
        np.testing.assert_array_equal(features.encode_table(again), wanted)
    np.testing.assert_array_equal(features.encode_table(frame[:2].assign(member=names)), wanted[:2])


@pytest.mark.parametrize("gap", [np.nan, np.float32("nan"), pd.NA, pd.NaT])
def test_nan_in_a_record_is_missing(gap):
    declared = {"n": {"range": (0, 1)}, "c": {"categories": ["x"]}, "v": {"vector": 2}}
    features = Features({name: form | {"missing": "flag"} for name, form in declared.items()})
    found = features.encode_table([dict.fromkeys(declared, gap), dict.fromkeys(declared)])
    assert found[0].tolist() == found[1].tolist()


def test_a_store_says_where_long_settings_differ(tmp_path):
    towns = [f"town {number}" for number in range(30)]
    settings = {"arms": ["a", "b"], "privacy": None, "store": tmp_path / "a.db"}
    qa.ContextualBandit(features={"age": (18, 90), "town": towns}, **settings).close()
    for features, where in (
        (
            {"age": (18, 90), "town": towns[:-1]},
            r"town.categories\[29\] is 'town 29' there",
        ),
        ({"age": (18, 99), "town": towns}, r"age.range is \[18.0, 90.0\] there and \[18.0, 99.0\]"),
        ({"town": towns, "age": (18, 90)}, r"the order of features is \['age', 'town'\] there"),
    ):
        with pytest.raises(qa.InvalidInput, match=where):
            qa.ContextualBandit(features=features, **settings)
    assert "ab' there and '...a" in differences({"k": "a" * 99 + "b"}, {"k": "a" * 99 + "c"})
