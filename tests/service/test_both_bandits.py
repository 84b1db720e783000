"""The calls that both bandits share, through the client and as plain JSON."""

import pytest

import quietarm as qa
from benchmarks.servers import CALLER
from quietarm import errors
from tests.service.helpers import bearer

USUAL = {"budget": 1000, "reward_range": (0, 1), "cost_range": (0, 1), "privacy": None, "log": True}
KINDS = {
    "budgeted": lambda: qa.BudgetedBandit(arms=["a", 7], **USUAL),
    "contextual": lambda: qa.ContextualBandit(dim=1, arms=["a", 7], **USUAL),
    "sets": lambda: qa.ContextualBandit(dim=1, constraint=qa.Uniform(["a", 7], size=1), **USUAL),
}


@pytest.fixture(params=KINDS)
def service(request, serving):
    service = serving(KINDS[request.param]())
    features = request.param != "budgeted"
    service.one = {"context": [0.5]} if features else {}
    service.many = {"contexts": [[0.5]] * 3} if features else {"count": 3}
    return service


def test_one_arm_is_reported_by_number_or_by_name(service):
    client = service.operator
    first, second = (client.decide(**service.one) for _ in range(2))
    assert first.arms == (first.arm,) and client.arms == ("a", 7)
    client.feedback(first.id, reward=1, cost=0.5)
    client.feedback(second.id, rewards={second.arm: 1}, costs={second.arm: 0.25})
    made = client.decide_many(**service.many)
    assert len(made.arms) == len(made.holdout) == 3
    client.feedback_many(made.ids, [1, 0, 1], [1, 1, 1])
    assert client.operator_view().spent == 3.75
    with pytest.raises(errors.InvalidInput, match="reward="):
        client.feedback(client.decide(**service.one).id, cost=1)


def test_each_row_of_a_batch_is_what_feedback_takes(service):
    def send(*rows):
        return service.http.post("/feedback/batch", json={"feedback": rows}, headers=bearer(CALLER))

    arms = [str(service.caller.decide(**service.one).arm) for _ in range(4)]
    by_name = {"id": 2, "rewards": {arms[1]: 1}, "costs": {arms[1]: 0.25}}
    reply = send({"id": 1, "reward": 1, "cost": 0.5}, by_name | {"reward": 0})
    assert reply.status_code == 422 and "feedback[1] has both reward and rewards" in reply.text
    assert service.operator.operator_view().spent == 0
    reply = send({"id": 1, "reward": 1, "cost": 0.5}, by_name)
    assert reply.status_code == 204, reply.text
    reply = send({"id": 3, "reward": 1, "cost": 1}, {"id": 4})
    assert list(reply.json()["refused"]) == ["4"]
    assert service.operator.operator_view().spent == 1.75


def test_only_the_operator_erases_a_person(service):
    client = service.operator
    client.feedback(client.decide(**service.one, person="ann").id, 1, 0.5)
    waiting = client.decide(**service.one, person="ann")
    with pytest.raises(errors.AccessDenied):
        service.caller.erase("ann")
    held = client.held_about("ann")
    assert (held.logged, held.open) == ((1,), (waiting.id,)) and client.erase("ann") == held
    assert client.operator_log().is_empty() and not client.held_about("ann").open
    assert client.operator_view().spent == 0.5


def test_the_document_has_the_shared_calls_and_no_backup(service):
    document = service.http.get("/openapi.json").json()
    assert {"/operator/erase", "/operator/held-about"} <= set(document["paths"])
    assert not [path for path in document["paths"] if "backup" in path]
    for body in ("Feedback", "FeedbackRow"):
        keys = document["components"]["schemas"][body]["properties"]
        assert set(keys) == {"id", "reward", "cost", "rewards", "costs", "metrics"}
