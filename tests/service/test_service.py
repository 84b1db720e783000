"""The service, over real sockets on loopback."""

import asyncio
import base64
import datetime
import ipaddress
import socket
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

import quietarm as qa
from benchmarks.servers import CALLER, OPERATOR
from quietarm import errors
from quietarm.service import worker
from quietarm.service.client import Client
from quietarm.service.guards import BodyLimit
from quietarm.service.server import Server
from quietarm.store.database import Database
from tests.service.helpers import answer, bearer, wait_for
from tests.store.toy import Clock, budgeted


def test_the_operator_changes_a_campaign_and_every_replica_follows(serving, store):
    one, other = (serving(budgeted(store=store, horizon=2)).operator for _ in range(2))
    answer(other, other.decide())
    for client in (one, other):
        client.top_up(500, key="march")
    with pytest.raises(errors.Conflict):
        one.top_up(600, key="march")
    wider = qa.Partition({1: ["a", "b"], 2: [7, 8]})
    one.add_arms(wider, reward_range={8: (0, 2)}, cost_range=(0, 1))
    for arm in (7, "a", "b"):
        one.pause(arm)
    one.resume("b")
    decision = other.decide()
    assert set(decision.arms) == {"b", 8}
    answer(other, decision)
    assert other.operator_view().budget == 100_500
    with pytest.raises(errors.HorizonReached):
        one.decide()


def test_tokens_separate_callers_from_the_operator(serving):
    service = serving(budgeted(), caller_token=[CALLER, "the-token-before-this"])
    assert Client(service.url, token="the-token-before-this").decide().id
    paths = service.http.get("/openapi.json").json()["paths"]
    for path, operations in paths.items():
        ((method, operation),) = operations.items()
        public = path in ("/", "/status", "/history", "/readout", "/report", "/metrics", "/health")
        assert ("security" not in operation) == public
        for token, refusal in [(None, 401), ("wrong", 401), (CALLER, 403), (OPERATOR, None)]:
            headers = {"Authorization": f"Bearer {token}"} if token else {}
            status = service.http.request(method, path, headers=headers).status_code
            allowed = public or not refusal or (token == CALLER and "operator" not in path)
            assert status in (200, 204, 422) if allowed else status == refusal, (path, token)
    password = base64.b64encode(f":{OPERATOR}".encode()).decode()
    assert service.http.get("/operator", headers={"Authorization": f"Basic {password}"}).is_success
    with pytest.raises(errors.AccessDenied):
        service.caller.operator_view()
    closed = serving(budgeted(), public_status=False).http
    assert [closed.get(path).status_code for path in ("/", "/metrics", "/health")] == [
        401,
        401,
        200,
    ]
    for tokens in ({"caller_token": "short"}, {"caller_token": OPERATOR}):
        with pytest.raises(errors.InvalidInput, match="token"):
            serving(budgeted(), **tokens)


def test_without_tokens_only_local_callers_are_served(serving):
    http = serving(budgeted(), caller_token=None, operator_token=None).http
    assert http.post("/decide").json()["id"] == 1
    assert http.get("/operator/view").status_code == 403
    for header in ({"Host": "rebound.invalid"}, {"Origin": "http://other.invalid"}):
        assert http.post("/decide", headers=header).status_code == 403


def test_with_a_deadline_nothing_public_shows_feedback(serving, caplog):
    def public():
        return [service.http.get(path).text for path in ("/", "/status", "/metrics", "/health")]

    clock = Clock()
    service = serving(budgeted(deadline=60, clock=clock))
    made = service.caller.decide_many(300)
    before = public()
    for decision in made[:20]:
        answer(service.caller, decision, cost=0.777)
    service.caller.cancel(made[-1].id)
    with pytest.raises(errors.InvalidInput):
        answer(service.caller, made[-2], cost=5)
    assert public() == before
    assert "quietarm_open_decisions 300" in before[2] and "decide_seconds" not in before[2]
    assert "decide_seconds_count 1" in service.http.get("/metrics", headers=bearer(CALLER)).text
    clock.now += 60
    assert service.operator.operator_view().spent == 31.08
    assert "quietarm_open_decisions 0" in public()[2]
    assert "31.08" not in public()[0]
    assert not [record for record in caplog.records if not record.name.startswith("httpx")]


def test_deadlines_pass_with_no_requests(serving, monkeypatch):
    monkeypatch.setattr(worker, "_TICK", 0.01)
    clock = Clock()
    bandit = budgeted(deadline=60, clock=clock)
    serving(bandit).caller.decide()
    clock.now += 60
    wait_for(lambda: bandit.tracker.closed == 1)


def test_limits_and_bad_bodies_get_a_4xx_that_says_why(serving):
    http = serving(budgeted(max_open=8), caller_token=None, max_body=5000, max_batch=10).http
    as_json = {"Content-Type": "application/json"}
    for path, content, status, words in [
        ("/decide", b" " * 5001, 413, "5,000 bytes"),
        ("/decide", iter([b" " * 3000] * 2), 413, "5,000 bytes"),
        ("/decide/batch", b'{"count": 11}', 413, "limit of 10"),
        ("/decide/batch", b'{"count": 9}', 429, "max_open=8"),
        ("/decide/batch", b'{"cuont": 9}', 422, "'cuont' is not a known key"),
        ("/decide", b"{", 422, "not JSON"),
        ("/decide", b"[" * 4000, 400, "parsing"),
        ("/decide", b"\xff\xfe\xfd", 400, "parsing"),
        ("/decide", b'{"\\ud800": 1}', 422, "body"),
        ("/feedback", b'{"id": 1, "rewards": {"a": NaN}, "costs": {}}', 422, "'rewards.a'"),
        ("/cancel", b'{"id": "1"}', 422, "'id'"),
        ("/nowhere", b"{}", 404, "openapi.json"),
    ]:
        response = http.post(path, content=content, headers=as_json)
        assert response.status_code == status and words in response.json()["message"], response.text
    assert "Content-Type" in http.post("/cancel", data={"id": 1}).text


def test_a_key_is_the_same_in_the_body_and_in_the_header_with_or_without_quotes(serving):
    http = serving(budgeted(), caller_token=None).http

    def decide(header=None, **body):
        return http.post(
            "/decide", json=body, headers={"Idempotency-Key": header} if header else {}
        )

    same = [decide("k"), decide('"k"'), decide(key="k"), decide('"k"', key="k")]
    assert [reply.json()["id"] for reply in same] == [1] * 4
    assert decide(r'"a\"b\\"').json() == decide(key='a"b\\').json()
    for refused in (decide('""'), decide("k" * 257), decide("k", key="other")):
        assert refused.status_code == 422 and "Idempotency-Key" in refused.text


def test_head_works_wherever_get_does(serving):
    http = serving(budgeted()).http
    for path in ("/health", "/", "/status", "/metrics"):
        reply = http.head(path)
        assert (reply.status_code, reply.content) == (200, b"")


def test_a_body_that_never_comes_is_given_up_on():
    app = BodyLimit(None, limit=10, seconds=0.01)
    with (
        Server(app, port=0) as server,
        socket.create_connection(("127.0.0.1", server.port)) as peer,
    ):
        peer.sendall(b"POST / HTTP/1.1\r\nHost: localhost\r\nContent-Length: 5\r\n\r\n")
        assert peer.recv(100).startswith(b"HTTP/1.1 408")


def test_no_reply_leaves_before_its_commit_and_a_retry_is_safe(
    serving, tmp_path, monkeypatch, caplog
):
    def lose_the_acknowledgement(database):
        commit(database)
        if bandit.tracker.issued and not lost:
            lost.append(True)
            raise errors.StoreError("The connection broke.")

    bandit, commit, lost = budgeted(store=tmp_path / "campaign.db"), Database.commit, []
    service = serving(bandit)
    monkeypatch.setattr(Database, "commit", lose_the_acknowledgement)
    assert service.caller.decide().id == 1
    assert "The connection broke." in caplog.text
    assert lost and bandit.progress().decisions == 1
    assert 'refusals_total{error="StoreError"} 1' in service.http.get("/metrics").text

    (tmp_path / "campaign.db").unlink()
    with pytest.raises(errors.StoreError, match="is gone"):
        Client(service.url, token=CALLER, retries=0).decide()
    assert service.http.get("/health").status_code == 503
    assert "quietarm_store_up 0" in service.http.get("/metrics").text


def test_a_fault_in_one_call_undoes_those_that_share_its_commit(tmp_path):
    async def together():
        runner.start = lambda: None  # so that all three wait, and then share a transaction
        waiting = [asyncio.ensure_future(runner.run(call, 120)) for call in calls]
        await asyncio.sleep(0)
        worker.Worker.start(runner)
        return await asyncio.gather(*waiting, return_exceptions=True)

    bandit = budgeted(store=tmp_path / "campaign.db")
    runner, calls = worker.Worker(bandit.tracker), [bandit.decide, lambda: 1 / 0, bandit.decide]
    kinds = list(map(type, asyncio.run(together())))
    runner.stop()
    assert kinds == [errors.StoreError, ZeroDivisionError, errors.StoreError]
    assert bandit.progress().decisions == 0


def test_shutdown_finishes_the_requests_in_flight(serving):
    bandit, entered, go_on = budgeted(), threading.Event(), threading.Event()
    decide = bandit.decide
    bandit.decide = lambda **asked: (entered.set(), go_on.wait(), decide(**asked))[-1]
    service = serving(bandit)
    with ThreadPoolExecutor() as pool:
        decision = pool.submit(Client(service.url, token=CALLER, retries=0).decide)
        entered.wait()
        stopped = pool.submit(service.server.stop)
        wait_for(lambda: not listening(service.server.port))
        go_on.set()
        assert decision.result().id == 1 and stopped.result() is None


def listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def test_tls(serving, tmp_path, caplog):
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.datetime.now(datetime.UTC)
    name, day = x509.Name.from_rfc4514_string("CN=test"), datetime.timedelta(1)
    here = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))])
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
    certificate = builder.add_extension(here, False).sign(key, hashes.SHA256())
    pem, both = serialization.Encoding.PEM, tmp_path / "both.pem"
    private = key.private_bytes(
        pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    both.write_bytes(certificate.public_bytes(pem) + private)
    service = serving(budgeted(), certfile=both)
    url = service.url
    with pytest.raises(errors.ServiceError, match="CERTIFICATE_VERIFY_FAILED"):
        Client(url, token=CALLER, retries=0).decide()
    with Client(url, token=CALLER, cafile=both) as client:
        assert client.decide().id == 1
        service.server.stop()
    assert "graceful shutdown exceeded" not in caplog.text
    with pytest.raises(errors.InvalidInput, match="certificate"):
        Server(None, port=0, certfile=tmp_path / "missing.pem")
