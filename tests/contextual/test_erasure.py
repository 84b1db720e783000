"""What is held about a person, and erasing it."""

import json

import numpy as np
import pytest

import quietarm as qa
from quietarm.errors import InvalidInput, UnknownDecision
from quietarm.live.results import PersonalData
from tests.network.world import NoNoise

ANN, BOB = {"age": 61.2345}, {"age": 30.0}


def bandit_on(store, **settings):
    return qa.ContextualBandit(
        features={"age": (18, 90)},
        arms=["x", "y"],
        privacy=qa.Privacy(1.0, visits=3),
        store=store,
        seed=0,
        _noise=NoNoise(),
        **settings,
    )


def visit(bandit, context, person, reward=None):
    id = bandit.decide(context=context, person=person).id
    if reward is not None:
        bandit.feedback(id, reward)
    return id


def unsent(bandit):
    with bandit.tracker:
        return bandit._engine.learner.arrays.unsent.tolist()


def test_erasing_takes_the_data_and_leaves_the_limit_on_visits(anywhere):
    now = [0.0]
    with bandit_on(anywhere, deadline=60, log=True, clock=lambda: now[0]) as bandit:
        visit(bandit, ANN, "ann", 1.0)
        now[0] = 60
        before = visit(bandit, BOB, None, 1.0), unsent(bandit)
        held, waiting = visit(bandit, ANN, "ann", 1.0), visit(bandit, ANN, "ann")
        progress, found = bandit.progress(), PersonalData(3, (held, waiting), (1,))
        assert bandit.held_about("ann") == found == bandit.erase("ann")
        assert bandit.held_about("ann") == PersonalData(3, (), ())
        assert bandit.progress() == progress
        bandit.feedback(waiting, 1.0)
        bandit.erase(ids=[before[0]])
        now[0] = 120
        visit(bandit, ANN, "ann", 1.0)
        now[0] = 180
        visit(bandit, BOB, "bob")
        assert unsent(bandit) == before[1]
        assert bandit.operator_log()["id"].to_list() == [5]


def test_others_in_a_batch_are_still_learnt_from(anywhere):
    with bandit_on(anywhere) as bandit, bandit_on(None) as twin:
        ids = bandit.decide_many(contexts=[BOB, BOB, ANN], people=[None, "bob", 7]).ids
        assert bandit.erase("7") == PersonalData(1, (3,), ())
        bandit.feedback_many(ids, [1, 0, 1])
        twin.feedback_many(twin.decide_many(contexts=[BOB, BOB]).ids, [1, 0])
        assert unsent(bandit) == unsent(twin)


def test_an_erased_decision_is_still_paid_for():
    money = {"budget": 100, "cost_range": (0, 2), "horizon": 100, "stop": "exact"}
    bandit = bandit_on(None, **money)
    id = visit(bandit, ANN, "ann")
    bandit.erase("ann")
    bandit.feedback(id, 1.0, cost=1.5)
    assert (bandit.operator_view().spent, bandit.operator_view().reserved) == (1.5, 0)
    assert not np.any(unsent(bandit))


@pytest.mark.parametrize("money", [{}, {"budget": 1e5, "cost_per_reward": 1, "stop": "exact"}])
def test_a_readout_counts_the_erased_as_unanswered(money):
    readouts = []
    for erased in (True, False):
        bandit = bandit_on(None, control="x", holdout=0.3, horizon=200, **money)
        ids = bandit.decide_many(contexts=[ANN] * 200).ids
        if erased:
            bandit.erase(ids=ids[:100])
        bandit.feedback_many(ids, (ids > 100) | erased)
        bandit.finish()
        readouts.append((bandit.readout().held_out, bandit.readout().lift))
    assert readouts[0] == readouts[1]


def test_the_link_to_a_returning_persons_latest_answer_is_erased(anywhere):
    with bandit_on(anywhere, returning="same") as bandit:
        id = visit(bandit, ANN, "ann", 1.0)
        bandit.erase("ann")
        with bandit.tracker.untimed as tracker:
            assert tracker._records.visits([tracker.hashed_people(["ann"])[0][::-1]]) == [0]
        with pytest.raises(InvalidInput, match="was cancelled"):
            bandit.feedback(id, 1.0)
        assert visit(bandit, ANN, "ann") == id + 1


def test_the_command_leaves_no_trace_in_the_file(command, tmp_path):
    def traces():
        return sum(file.read_bytes().count(b"61.2345") for file in tmp_path.iterdir())

    with bandit_on(store := tmp_path / "site.db", log=True) as bandit:
        visit(bandit, ANN, "ann", 1.0)
        visit(bandit, ANN, "ann")
    assert traces() == 2
    printed = command("erase", store, "ann", "--json")[1]
    assert json.loads(printed) == {"visits": 2, "open": [2], "logged": [1]}
    assert traces() == 0


def test_bad_requests_erase_nothing():
    bandit = bandit_on(None)
    visit(bandit, ANN, "ann")
    with pytest.raises(InvalidInput, match="Say whom"):
        bandit.erase()
    with pytest.raises(UnknownDecision):
        bandit.erase("ann", ids=[2])
    assert bandit.held_about("ann").open == (1,)
