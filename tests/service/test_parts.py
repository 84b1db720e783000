"""A batch of any size goes through the client, and a list reaches the bandit as one call."""

import base64
import json

import numpy as np
import pytest

import quietarm as qa
from benchmarks.servers import CALLER
from quietarm.errors import Conflict, LimitReached
from quietarm.service import uploads
from quietarm.service.calls import UPLOAD_HEADER
from tests.both.campaign import DAY, KINDS, START, start
from tests.service.helpers import bearer, wait_for
from tests.store.toy import Clock, contextual

SMALL = {"max_body": 2000, "max_batch": 50}
TOKEN = "t" * 32


def asked(kind, count):
    people = {"people": [f"customer {each}" for each in range(count)]}
    contexts = np.linspace(-1, 1, count)[:, None]
    return people | ({"count": count} if kind == "budgeted" else {"contexts": contexts})


def parts_in(bandit):
    with bandit.tracker.untimed as tracker:
        return {name: tracker.blob(name) for name in tracker.blob_names("part/")}


def put(service, number, data, token=TOKEN):
    part = {"upload": token, "number": number, "data": base64.b64encode(data).decode()}
    return service.http.post("/parts", json=part, headers=bearer(CALLER))


def join(service, count, path="/decide/batch"):
    return service.http.post(path, headers=bearer(CALLER) | {UPLOAD_HEADER: f"{TOKEN}/{count}"})


@pytest.mark.parametrize("kind", KINDS)
def test_large_batches_give_what_the_bandit_would(kind, serving, anywhere, monkeypatch):
    settings = {"deadline": DAY, "clock": lambda: START, "holdout": 0.2}
    bandit, twin = start(kind, store=anywhere, **settings), start(kind, **settings)
    client, rows, sizes = serving(bandit, **SMALL).operator, asked(kind, 300), []
    check_room = bandit.tracker.check_room
    monkeypatch.setattr(bandit.tracker, "check_room", lambda n: check_room(sizes.append(n) or n))
    past = {"arms": ["five", "ten"] * 150, "rewards": [0, 1] * 150}
    past |= {} if kind == "budgeted" else {"contexts": rows["contexts"]}
    events = {"people": rows["people"][200:], "at": [START] * 100, "events": range(100)}
    results = []
    for each in (client, twin):
        each.warm_start(**past)
        made = each.decide_many(**rows, name="tonight")
        assert each.decide_many(**rows, name="tonight").ids.tolist() == made.ids.tolist()
        each.feedback(3, 0)
        each.feedback(190, 0)
        with pytest.raises(Conflict) as refusal:
            each.feedback_many(made.ids[:210], np.ones(210))
        receipt = each.feedback_events(**events, rewards=1)
        seen = made.arms.tolist(), made.holdout.tolist(), refusal.value.refused, receipt
        results.append((*seen, each.operator_view()))
    assert results[0] == results[1] and sizes == [300] and not parts_in(bandit)
    assert set(refusal.value.refused) == {3, 190} and (receipt.taken, receipt.answered) == (90, 10)
    if kind == "contextual":
        chances = (each.probabilities(contexts=rows["contexts"]) for each in (client, twin))
        assert np.allclose(*chances)


def test_replicas_share_parts_which_may_be_repeated_and_cannot_be_read(serving, store):
    bandit = contextual(store=store)
    one, other = serving(bandit, **SMALL), serving(contextual(store=store), **SMALL)
    columns = {"age": [30] * 100, "device": ["phone"] * 100}
    body = json.dumps(
        {"key": "k", "people": ["annabel"] + [None] * 99, "contexts": columns}
    ).encode()
    assert put(one, 1, body[1000:]).status_code == 204
    assert "has 1" in join(one, 2).text and join(one, 1).status_code == 422
    for service in (other, one):
        assert put(service, 0, body[:1000]).status_code == 204
    kept = b"".join(parts_in(bandit).values())
    assert len(kept) > len(body) and b"annabel" not in kept and b"phone" not in kept
    assert join(other, 2).json() == join(one, 2).json() and bandit.progress().decisions == 100
    assert join(one, 2, "/operator/warm-start").status_code == 403


def test_a_reply_that_is_lost_decides_nothing_twice(serving, monkeypatch):
    client = serving(bandit := start("budgeted"), **SMALL).caller
    http, sent = client._service._http, []
    request = http.request

    def losing_every_other_reply(*arguments, **more):
        sent.append(request(*arguments, **more))
        if len(sent) % 2:
            raise client._service._httpx.ReadError("lost")
        return sent[-1]

    monkeypatch.setattr(http, "request", losing_every_other_reply)
    assert len(client.decide_many(**asked("budgeted", 120))) == bandit.progress().decisions == 120


def test_abandoned_parts_are_limited_and_expire(serving, monkeypatch):
    monkeypatch.setattr("quietarm.service.campaign._EXPIRE_EVERY", 0)
    service = serving(bandit := contextual(clock=(clock := Clock())), max_upload=1000)
    assert put(service, 0, b"x" * 600).status_code == 204
    assert put(service, 1, b"x" * 600).status_code == 413
    codes = [
        put(service, 0, b"x", f"{each:032}").status_code for each in range(uploads.MOST_UPLOADS)
    ]
    assert codes == [204] * (uploads.MOST_UPLOADS - 1) + [429]
    clock.now += uploads.KEPT_FOR + 1
    wait_for(lambda: not parts_in(bandit))
    assert "Send them all again" in join(service, 1).text


def test_the_overall_limits_are_named_and_decide_nothing(serving):
    service = serving(bandit := start("budgeted"), max_list=500, max_upload=3000, **SMALL)
    with pytest.raises(LimitReached, match="501 items, past the service's max_list of 500"):
        service.caller.decide_many(501)
    with pytest.raises(LimitReached, match="max_upload of 3,000"):
        service.caller.decide_many(**asked("budgeted", 400))
    put(service, 0, b'{"count": 501}')
    assert join(service, 1).status_code == 413 and not bandit.progress().decisions
    many = {"people": ["ann"] * 5, "rewards": 1, "at": [0] * 5, "events": range(5)}
    with pytest.raises(qa.InvalidInput, match="no deadline"):
        service.caller.feedback_events(**many)


def test_events_come_over_plain_http_with_their_zone(serving):
    service = serving(start("budgeted", deadline=DAY, clock=lambda: START))
    service.caller.decide(person="ann")
    replies = [
        service.http.post(
            "/feedback/events",
            json={"people": ["ann"], "rewards": [1], "at": [at], "events": [1]},
            headers=bearer(CALLER),
        )
        for at in ("2027-01-15T12:00:00", "2027-01-15T01:59:00+01:00", "2027-01-15T02:00:00+01:00")
    ]
    assert replies[0].status_code == 422
    assert [(each.json()["outside"], each.json()["taken"]) for each in replies[1:]] == [
        (1, 0),
        (0, 1),
    ]


def test_the_client_notices_limits_that_have_been_lowered(serving):
    client = serving(start("budgeted"), **SMALL).caller
    client._service.settings()["limits"]["max_batch"] = 1000
    assert len(client.decide_many(200)) == 200
