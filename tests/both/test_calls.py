"""The same calls do the same on every kind of bandit."""

import pickle
from itertools import permutations

import numpy as np
import pytest

import quietarm as qa
from quietarm.errors import Conflict, InvalidInput, QuietarmWarning
from tests.both.campaign import ARMS, DAY, START, decide, decide_many, serve, start

pytestmark = pytest.mark.filterwarnings("ignore:The private stop")
RANGED = {"cost_per_reward": None, "cost_range": (0, 10)}


def test_a_decision_has_its_arm_in_both_forms(kind):
    bandit = start(kind)
    decision = decide(bandit, allowed=["five"])
    assert decision.arm in ("none", "five")
    assert (decision.arms, decision.holdout, bandit.arms) == ((decision.arm,), False, tuple(ARMS))


def test_a_decision_with_several_arms_has_no_one_arm():
    bandit = qa.ContextualBandit(dim=1, constraint=qa.Uniform(ARMS, size=2), privacy=None)
    decision = decide(bandit)
    with pytest.raises(AttributeError, match="has 2 arms"):
        _ = decision.arm
    with pytest.raises(InvalidInput, match="Pass rewards="):
        bandit.feedback(decision.id, reward=1)


@pytest.mark.parametrize("arguments", [{}, {"arms": ARMS, "constraint": qa.Uniform(ARMS)}])
def test_a_budgeted_bandit_needs_arms_or_a_constraint(arguments):
    with pytest.raises(InvalidInput, match="either arms="):
        qa.BudgetedBandit(
            budget=9, privacy=None, reward_range=(0, 1), cost_range=(0, 1), **arguments
        )


@pytest.mark.parametrize("deadline", [None, DAY])
def test_every_form_of_feedback_books_the_same_and_can_be_repeated(kind, anywhere, deadline):
    forms = [
        lambda id, arm, y: bandit.feedback(id, y, 3 * y),
        lambda id, arm, y: bandit.feedback(id, reward=y, cost=3 * y),
        lambda id, arm, y: bandit.feedback(id, rewards={arm: y}, costs={arm: 3 * y}),
        lambda id, arm, y: bandit.feedback_many([id], [y], [3 * y]),
        lambda id, arm, y: bandit.feedback_many([id], rewards=[{arm: y}], costs=[{arm: 3 * y}]),
        lambda id, arm, y: bandit.feedback_many(
            np.array([id]), np.array([[y]]), np.array([[3 * y]])
        ),
    ]
    with start(kind, control=None, deadline=deadline, store=anywhere, **RANGED) as bandit:
        for first in forms:
            decision = decide(bandit)
            for form in (first, *forms):
                form(decision.id, decision.arm, 1)
                with pytest.raises(Conflict):
                    form(decision.id, decision.arm, 0)
        books = bandit.operator_view()
        assert (books.settled, books.spent, books.reserved) == (6, 18, 0)


@pytest.mark.parametrize(
    "arguments",
    [{}, {"cost": 1}, {"reward": 1, "rewards": {"five": 1}}, {"reward": 1, "costs": {}}],
)
def test_the_two_forms_are_not_mixed(kind, arguments):
    bandit = start(kind)
    with pytest.raises(InvalidInput, match="Pass reward="):
        bandit.feedback(decide(bandit).id, **arguments)
    assert bandit.operator_view().settled == 0


def test_a_batch_decides_as_single_calls_do(kind):
    one, many = (start(kind, holdout=0.3, horizon=5000) for _ in range(2))
    singles = [decide(one) for _ in range(40)]
    assert decide_many(many, 40)[1:] == ([x.arm for x in singles], [x.holdout for x in singles])


def test_a_seed_fixes_the_decisions_across_restarts(kind, tmp_path):
    def arms(seed, store=None):
        given, bandit = [], start(kind, seed=seed, holdout=0.3, horizon=5000, store=store)
        for _ in range(3):
            given += decide_many(bandit, 20)[1]
            if store:
                bandit.close()
                bandit = type(bandit).reopen(store)
        bandit.close()
        return given

    assert arms(1) == arms(1, tmp_path / "campaign.db") != arms(2)


def test_a_subclass_keeps_its_class_and_its_methods(kind, tmp_path):
    class Mine(qa.BudgetedBandit if kind == "budgeted" else qa.ContextualBandit):
        def feedback(self, id, reward):
            super().feedback(id, reward=reward / 100)

    start(kind, base=Mine, store=tmp_path / "campaign.db", control=None).close()
    with Mine.reopen(tmp_path / "campaign.db") as bandit:
        decision = decide(bandit, allowed=["ten"])
        bandit.feedback(decision.id, 50)
        assert (type(bandit), decision.arms, bandit.operator_view().spent) == (Mine, ("ten",), 5)


def test_a_copy_goes_on_as_its_original_does(kind):
    bandit = start(kind, privacy=None, holdout=0.2, horizon=2000, arm_caps={"ten": 150})
    for _ in range(40):
        serve(bandit, 1)
    copy = pickle.loads(pickle.dumps(bandit))
    assert [serve(copy, 50) for _ in range(9)] == [serve(bandit, 50) for _ in range(9)]
    assert copy.operator_view() == bandit.operator_view()
    assert copy.readout() == bandit.readout()


@pytest.mark.parametrize("deadline", [None, DAY])
@pytest.mark.parametrize("steps", list(permutations(["id", "person", "answer"])))
def test_an_erased_decision_still_closes_and_costs(kind, steps, deadline):
    now = [START]
    bandit = start(kind, control=None, log=True, deadline=deadline, clock=lambda: now[0])
    id = decide(bandit, person="ann", allowed=["ten"]).id
    assert bandit.held_about("ann").open == (id,)
    for step in steps:
        if step == "answer":
            bandit.feedback(id, reward=1)
        else:
            bandit.erase(*["ann"] * (step == "person"), ids=[id] * (step == "id"))
    now[0] += 2 * DAY
    assert (bandit.progress().open, len(bandit.operator_log())) == (0, 0)
    assert (bandit.operator_view().spent, bandit.operator_view().reserved) == (10, 0)
    assert bandit.held_about("ann") == type(bandit.held_about("ann"))(1, (), ())


def test_erased_answers_are_not_learnt(kind):
    def readout(reward):
        bandit = start(kind, privacy=None, holdout=0.5, cost_per_reward=None, cost_range=(0, 1))
        ids, arms, _ = decide_many(bandit, 200)
        bandit.erase(ids=ids)
        bandit.feedback_many(ids, [reward * (arm != "none") for arm in arms], [0] * 200)
        bandit.finish()
        return bandit.readout()

    assert readout(1) == readout(0)


def test_a_backup_opens_with_the_same_books(kind, tmp_path):
    with start(kind, store=tmp_path / "campaign.db", horizon=100) as bandit:
        serve(bandit, 30)
        bandit.backup(tmp_path / "copy.db")
        with type(bandit).reopen(tmp_path / "copy.db") as copy:
            assert copy.operator_view() == bandit.operator_view()


@pytest.mark.parametrize("kind", ["contextual", "contextual sets"])
def test_a_holdout_that_overrides_allowed_warns_where_there_is_no_budget(kind, recwarn):
    bandit = start(kind, budget=None, cost_per_reward=None, holdout=0.5)
    decide_many(bandit, 50, allowed=["none", "five"])
    decide_many(start(kind, holdout=0.5), 50, allowed=["five"])
    assert not [each for each in recwarn if "allowed=" in str(each.message)]
    with pytest.warns(QuietarmWarning, match="holdout get the control whatever is allowed") as said:
        _, arms, held = decide_many(bandit, 50, allowed=["five"])
    assert said[0].filename.endswith("campaign.py")
    assert {arm for arm, out in zip(arms, held, strict=True) if out} == {"none"}


@pytest.mark.filterwarnings("error:allowed=")
def test_that_warning_as_an_error_loses_nothing():
    bandit = start("contextual", budget=None, cost_per_reward=None, holdout=0.5)
    with pytest.raises(QuietarmWarning):
        decide(bandit, allowed=["five"])
    assert decide(bandit).id == 1


def test_with_a_control_nobody_s_allowed_arms_refuse_a_batch(kind):
    bandit = start(kind, arm_caps={"ten": 3000}, horizon=1000)
    bandit.pause("five")
    arms = decide_many(bandit, 3, allowed=[[], ["five"], ["ten"]])[1]
    assert arms[:2] == ["none", "none"]
    assert not any("leaves nothing" in gap for gap in bandit.guarantee.not_covered)


@pytest.mark.parametrize("kind", ["contextual", "contextual sets"])
def test_without_one_the_guarantee_owns_up_to_the_refusal(kind):
    bandit = start(kind, control=None)
    with pytest.raises(InvalidInput, match="in row 1"):
        decide_many(bandit, 2, allowed=[["five"], []])
    assert any(
        "allowed=" in gap and "leaves nothing" in gap for gap in bandit.guarantee.not_covered
    )
    assert bandit.progress().decisions == 0
