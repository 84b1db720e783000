"""The client has the bandits' methods, takes their values, and gives their results and errors."""

import inspect
import socket
import uuid
from dataclasses import fields, is_dataclass
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse

import quietarm as qa
from quietarm import errors
from quietarm.service.calls import CALLS
from quietarm.service.client import Client
from tests.service.helpers import answer, play
from tests.store.toy import Clock, budgeted, contextual

BANDITS = (qa.BudgetedBandit, qa.ContextualBandit)


def members(kind):
    """The public methods and properties. `reopen` makes a bandit, and `backup` is not served."""
    found = inspect.getmembers(kind, lambda m: inspect.isfunction(m) or isinstance(m, property))
    return {name: member for name, member in found if not name.startswith(("_", "backup"))}


@pytest.mark.parametrize("kind", BANDITS)
def test_the_client_has_every_method_and_takes_its_arguments(kind):
    own = members(Client)
    for name, member in members(kind).items():
        assert isinstance(own[name], property) == isinstance(member, property), name
        if isinstance(member, property):
            continue
        parameters = inspect.signature(member).parameters
        by_place = [each for each in parameters.values() if each.kind is each.POSITIONAL_OR_KEYWORD]
        signature = inspect.signature(own[name])
        signature.bind(**dict.fromkeys(parameters))
        signature.bind(*by_place, **dict.fromkeys(list(parameters)[len(by_place) :]))


@pytest.mark.parametrize("make", [budgeted, contextual])
def test_every_argument_has_a_type_in_the_schema(serving, make):
    document = serving(bandit := make()).http.get("/openapi.json").json()
    served = {call.path for name, call in CALLS.items() if hasattr(bandit, name)}
    assert served <= set(document["paths"])
    for title, schema in document["components"]["schemas"].items():
        for name, field in schema["properties"].items():
            for option in field.get("anyOf", [field]):
                assert option.keys() & {"type", "$ref"}, (title, name)


def types_in(value):
    """The type of a result and of all that it holds."""
    if isinstance(value, np.ndarray):
        return value.dtype, value.ndim
    if isinstance(value, pl.DataFrame):
        return value.schema
    if is_dataclass(value):
        return type(value), [types_in(getattr(value, each.name)) for each in fields(value)]
    if isinstance(value, dict):
        return dict, [(key, types_in(item)) for key, item in value.items()]
    if isinstance(value, list | tuple):
        return type(value), list(map(types_in, value))
    return float if isinstance(value, float) else type(value)


@pytest.mark.parametrize("make", [budgeted, contextual])
def test_results_have_the_bandits_types(serving, make):
    bandit = make(log=True, holdout=0.3, control="x" if make is contextual else "a")
    client, person = serving(bandit).operator, {"age": 30, "device": "phone"}
    calls = {"decide": {"key": 1}, "decide_many": {"key": 2, "count": 3}}
    calls |= {name: {"person": "nobody"} for name in ("held_about", "erase")}
    if make is contextual:
        crowd = {"contexts": [person] * 300}
        made = client.decide_many(**crowd)
        client.feedback_many(made.ids, np.ones(300))
        calls["decide"] |= {"context": person}
        calls |= {"decide_many": {"key": 2} | crowd, "probabilities": crowd}
    else:
        play(client, 300, cost=0)
    for name, member in members(type(bandit)).items():
        if isinstance(member, property):
            assert types_in(getattr(client, name)) == types_in(getattr(bandit, name)), name
        elif inspect.signature(member).return_annotation is not None and name != "feedback_events":
            got, expected = (
                getattr(each, name)(**calls.get(name, {})) for each in (client, bandit)
            )
            assert types_in(got) == types_in(expected), name
    assert client.operator_log().equals(bandit.operator_log())
    assert (client.arms[-1], client.policy) == (7, bandit.policy)


def test_the_client_mirrors_a_budgeted_bandit(serving, anywhere):
    bandit = budgeted(store=anywhere)
    client = serving(bandit).operator
    first = client.decide(key="k", person="ann")
    assert first == client.decide(key="k", person="ann") == bandit.decide(key="k", person="ann")
    answer(client, first, np.float32(1), Decimal("0.1"))
    answer(client, first, True, 0.1)
    made = client.decide_many(200)
    values = [dict.fromkeys(decision.arms, 0.1) for decision in made]
    client.feedback_many([decision.id for decision in made], rewards=values, costs=values)
    client.cancel(client.decide().id)
    assert client.operator_view() == bandit.operator_view()
    assert client.operator_view().spent == 40.2
    assert client.guarantee == bandit.guarantee
    assert client.progress() == bandit.progress()
    assert client.estimates() == bandit.estimates()

    for call, error in [
        (lambda: answer(client, first, 0), errors.Conflict),
        (lambda: client.decide(key="k"), errors.Conflict),
        (lambda: client.decide(person="ann"), errors.VisitsUsed),
        (lambda: client.cancel(10**30), errors.UnknownDecision),
        (lambda: answer(client, client.decide(), cost=2), errors.InvalidInput),
        (lambda: answer(client, first, float("nan")), errors.InvalidInput),
        (lambda: client.decide(context=[1.0]), errors.InvalidInput),
        (lambda: client.decide(person=object()), errors.InvalidInput),
    ]:
        with pytest.raises(error):
            call()


def test_the_client_mirrors_a_contextual_bandit(serving, anywhere):
    bandit = contextual(store=anywhere, log=True)
    client = serving(bandit).operator
    asked = {"context": {"age": 30, "device": None}, "allowed": [7], "key": 1}
    assert client.decide(**asked) == bandit.decide(**asked) == (1, 7, 1.0)
    client.feedback(1, reward=1)
    client.add_arms(["new"])
    client.pause("x")
    made = client.decide_many(contexts=pl.DataFrame({"age": [20] * 50, "device": ["phone"] * 50}))
    assert set(made.arms) == {7, "new"}
    client.feedback_many(made.ids, np.ones(50))
    assert bandit.operator_log()["reward"].to_list() == [1.0] * 51
    assert client.estimates() == bandit.estimates()
    assert client.progress().paused == ("x",)


def test_actions_may_be_vectors(serving):
    client = serving(qa.ContextualBandit(dim=2, privacy=None)).caller
    assert client.decide(actions=np.eye(2), allowed=np.array([False, True])).arm == 1
    made = client.decide_many(actions=np.ones((2, 3, 2)), allowed=[[2], [0]])
    assert made.arms.tolist() == [2, 0]
    assert not client.guarantee.private


ROWS = np.array([[0.5, 0.0], [0.0, -0.25], [0.1, 0.2]])
PEOPLE = pd.DataFrame(
    {"device": ["phone", None, "desktop"], "age": [20, 80, np.nan], "since": pd.Timestamp(0)},
    index=["ann", "bo", "cy"],
)
FLAGS = {7: [True, False, True], "x": [False, True, True]}


@pytest.mark.parametrize(
    ("named", "asked"),
    [
        (False, {"contexts": scipy.sparse.csr_matrix(ROWS)}),
        (False, {"contexts": pd.DataFrame(ROWS, columns=["b", "a"])}),
        (False, {"contexts": pl.DataFrame(ROWS).cast(pl.Float32)}),
        (False, {"contexts": [[Decimal("0.5"), Fraction(1, 4)], (True, np.float32(0))]}),
        (False, {"contexts": [pd.Series({"b": 0.5, "a": 0.1})]}),
        (False, {"contexts": ROWS, "allowed": pd.DataFrame(FLAGS)}),
        (False, {"contexts": ROWS, "allowed": pl.DataFrame({str(a): f for a, f in FLAGS.items()})}),
        (False, {"contexts": ROWS, "allowed": pd.DataFrame(np.array([*FLAGS.values()]).T)}),
        (False, {"contexts": ROWS, "allowed": scipy.sparse.csr_matrix([[1, 0], [0, 1], [1, 1]])}),
        (False, {"contexts": ROWS, "allowed": pd.Series({7: True, "x": False})}),
        (False, {"contexts": ROWS, "allowed": pd.Series([False, True])}),
        (False, {"contexts": ROWS, "allowed": pd.Series([["x"], [7], [7, "x"]], PEOPLE.index)}),
        (False, {"contexts": ROWS, "allowed": {np.int64(7)}}),
        (False, {"contexts": ROWS, "allowed": np.array([7.0])}),
        (True, {"contexts": PEOPLE}),
        (True, {"contexts": PEOPLE.convert_dtypes()}),
        (True, {"contexts": pl.DataFrame({"age": [20, None], "device": ["phone", None]})}),
        (True, {"contexts": {"age": PEOPLE["age"], "device": PEOPLE["device"].to_numpy()}}),
        (True, {"contexts": [PEOPLE.drop(columns="since").loc["ann"]]}),
    ],
)
def test_the_client_reads_values_as_the_bandit_does(serving, named, asked):
    shape = {"dim": 2, "arms": ["x", 7], "privacy": None}
    bandit = contextual(log=True) if named else qa.ContextualBandit(**shape, log=True)
    for each in (serving(bandit).caller, bandit):
        made = each.decide_many(**asked)
        each.feedback_many(pl.Series(made.ids), pd.DataFrame({"bought": made.ids > 0}))
    log = bandit.operator_log().select(pl.exclude("id", "action", "propensity", "^.*time.*$"))
    assert log.head(len(made.ids)).equals(log.tail(len(made.ids)))


@pytest.mark.parametrize(
    "predicted",
    [
        np.array([[0.9, 0.1], [0.2, 0.6]]),
        pd.DataFrame({7: [0.1, 0.6], "x": [0.9, 0.2]}),
        pl.DataFrame({"first": [0.9, 0.2], "second": [0.1, 0.6]}),
        {7: pd.Series([0.1, 0.6], index=[5, 3]), "x": [0.9, 0.2]},
        [pd.Series({7: 0.1, "x": 0.9}), {"x": 0.2, 7: 0.6}],
    ],
)
def test_predictions_and_vectors_travel(serving, predicted):
    shape = {"features": {"text": {"vector": 2}}, "arms": ["x", 7], "predictions": True}
    client = serving(bandit := qa.ContextualBandit(**shape, privacy=qa.Privacy(1.0))).caller
    asked = {"contexts": pl.DataFrame({"text": ROWS[:2]}), "predicted": predicted}
    chances = client.probabilities(**asked)
    assert (chances == bandit.probabilities(**asked)).all() and chances[0, 0] > chances[1, 0]
    one = {"context": {"text": ROWS[0]}, "predicted": {"x": 0.9, 7: np.float32(0.1)}, "key": 1}
    assert client.decide(**one) == bandit.decide(**one)
    assert client.model().to_json() == bandit.model().to_json()
    with pytest.raises(errors.InvalidInput, match="predicted"):
        client.decide(context={"text": ROWS[0]}, predicted=[np.nan, 0.5])


def test_the_operator_erases_a_person(serving):
    client = serving(bandit := contextual(log=True)).operator
    client.feedback(client.decide(context={"age": 30, "device": "phone"}, person="ann").id, 1)
    assert client.held_about("ann").logged == client.erase("ann").logged == (1,)
    assert bandit.operator_log().is_empty()


def test_one_decision_takes_such_values_too(serving):
    vectors = qa.ContextualBandit(dim=2, arms=["x", 7], privacy=qa.Privacy(1.0))
    client, person = serving(vectors).caller, uuid.uuid4()
    for key, row in enumerate([scipy.sparse.csr_matrix(ROWS)[0], pd.DataFrame(ROWS).head(1)]):
        asked = {"context": row, "key": np.int64(key), "person": person}
        assert client.decide(**asked) == vectors.decide(**asked)
    client.feedback(np.int64(1), np.array(0.5))

    client = serving(bandit := budgeted(["a", 7])).caller
    made = client.decide_many(np.int64(3), people=pd.Series([1, None, 3]))
    client.feedback(1, rewards=pd.Series({7: 1, "a": 0}), costs={"a": 0.25, np.int64(7): 0})
    table = pl.DataFrame({"7": [0.5, 0.25], "a": [True, False]})
    client.feedback_many([each.id for each in made[1:]], rewards=table, costs=table)
    assert bandit.operator_view().spent == 2
    with pytest.raises(errors.VisitsUsed):
        bandit.decide(person=3)


def test_a_budgeted_bandit_takes_arrays_and_eligibility(serving):
    client = serving(bandit := budgeted(log=True)).caller
    eligible = pd.DataFrame({7: [True, True], "b": [False, False], "a": [True, False]})
    made = client.decide_many(2, allowed=eligible)
    assert [set(each.arms) for each in made] == [{"a", 7}, {7}]
    client.feedback_many([1, 2], np.array([[1, 0.5], [0.25, np.nan]]), [[0, 0], [0.5, None]])
    client.feedback_many([client.decide(allowed=["b"]).id], pl.Series([0.75]), np.zeros(1))
    assert bandit.operator_log()["reward"].to_list() == [1, 0.5, 0.25, 0.75]


def test_a_batch_is_taken_but_for_its_refused_rows(serving):
    def refusal(bandit):
        clock.now = 1000
        late = bandit.decide()
        clock.now += 61
        made = [late, *bandit.decide_many(4)]
        costs = [
            dict.fromkeys(decision.arms, cost)
            for decision, cost in zip(made, [0.5, 0.5, 9, np.nan, np.inf], strict=True)
        ]
        with pytest.raises(errors.Conflict) as raised:
            bandit.feedback_many(range(1, 6), rewards=costs, costs=costs)
        assert bandit.operator_view().spent == 1
        return raised.value

    clock = Clock()
    here = refusal(budgeted(deadline=60, clock=clock))
    clock.now = 1000
    there = refusal(serving(budgeted(deadline=60, clock=clock)).operator)
    assert list(there.refused) == list(here.refused) == [1, 3, 4, 5]
    assert (str(there), there.refused[1]) == (str(here), here.refused[1])


def test_a_warm_start_is_made_once_for_its_key(serving):
    client = serving(budgeted(privacy=None)).operator
    past = {"rewards": np.ones(4), "costs": pl.Series([0.5] * 4), "key": "past"}
    for _ in range(2):
        client.warm_start(np.array([7, 7, 7, "a"], object), **past)
    assert client.estimates()[7].observations == 3


def test_the_client_explains_a_wrong_address():
    with pytest.raises(errors.InvalidInput, match="http://HOST"):
        Client("localhost:8000")
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))  # bound, so that no one else has it, but not listening
        with pytest.raises(errors.ServiceError, match="did not answer"):
            Client(f"http://127.0.0.1:{reserved.getsockname()[1]}", retries=0).status()
