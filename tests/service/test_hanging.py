"""With a store that does not answer, every request gets a reply, and none takes effect later."""

import asyncio
import socket
import threading

import httpx
import pytest

from benchmarks.servers import CALLER, Served
from quietarm import errors
from quietarm.service import campaign, worker
from quietarm.service.client import Client
from tests.service.helpers import wait_for
from tests.store.toy import budgeted, contextual


def test_a_frozen_database_gets_refusals_and_nothing_runs_later(serving, postgres, monkeypatch):
    monkeypatch.setattr(campaign, "PROBE_SECONDS", 0.2)
    bandit = budgeted(store=postgres.new_database())
    bandit.cancel(bandit.decide().id)
    http = serving(bandit, caller_token=None, timeout=0.3).http
    with postgres.frozen():
        assert http.get("/health").status_code == 503
        assert "quietarm_store_up 0" in http.get("/metrics").text
        assert http.get("/").status_code == http.get("/status").status_code == 503
        refused = http.post("/decide")
        assert refused.status_code == 503 and "was not carried out" in refused.text
    wait_for(lambda: http.get("/health").is_success)
    assert (bandit.progress().decisions, bandit.operator_view().reserved) == (1, 0)


@pytest.mark.slow
def test_sigterm_ends_the_service_while_its_database_is_frozen(postgres, tmp_path):
    (spec := tmp_path / "s.toml").write_text('job = "contextual"\ndim = 2\nservice.timeout = 1')
    with Served(spec, "--store", postgres.new_database()) as served:
        client = Client(served.url, token=CALLER, retries=0)
        with client, postgres.frozen():
            with pytest.raises(errors.StoreError, match="in time"):
                client.decide(actions=[[0, 1]])
            assert served.stop()[0] == 0


def test_a_caller_who_hangs_up_gets_no_decision(serving, anywhere, monkeypatch):
    jobs, new_job = [], worker._Job
    monkeypatch.setattr(worker, "_Job", lambda call: jobs.append(new_job(call)) or jobs[-1])
    service = serving(bandit := budgeted(store=anywhere), caller_token=None)
    with bandit.tracker:
        with socket.create_connection(("127.0.0.1", service.server.port)) as caller:
            caller.sendall(b"POST /decide HTTP/1.1\r\nHost: localhost\r\n\r\n")
            wait_for(lambda: jobs)
        wait_for(lambda: jobs[0].abandoned)
    assert service.http.post("/decide").json()["id"] == 1


def test_a_call_that_is_abandoned_midway_is_undone_and_its_neighbours_are_not(store):
    def slow():
        bandit.decide()
        entered.set()
        given_up.wait()

    async def together():
        runner.start = lambda: None  # so that all three wait, and then share a transaction
        calls = [bandit.decide, slow, bandit.decide]
        before, abandoned, after = (asyncio.ensure_future(runner.run(call, 300)) for call in calls)
        await asyncio.sleep(0)
        worker.Worker.start(runner)
        await asyncio.to_thread(entered.wait)
        abandoned.cancel()
        await asyncio.wait([abandoned])
        given_up.set()
        return [(await before).id, (await after).id]

    entered, given_up = threading.Event(), threading.Event()
    with budgeted(store=store) as bandit:
        runner = worker.Worker(bandit.tracker)
        assert asyncio.run(together()) == [1, 2]
        runner.stop()
        assert bandit.progress().decisions == 2


def test_feedback_waits_for_slow_noise_without_holding_up_others(serving):
    def prepare(closing=0):
        if closing:
            drawing.set()
            drawn.wait()

    bandit, drawing, drawn = contextual(), threading.Event(), threading.Event()
    bandit._chooser.slow_noise, bandit._draw_noise_ahead = True, prepare
    client, person = serving(bandit).caller, {"age": 30, "device": "phone"}
    answering = threading.Thread(target=client.feedback, args=[client.decide(context=person).id, 1])
    answering.start()
    drawing.wait()
    try:
        assert client.decide(context=person).id == 2
    finally:
        drawn.set()
        answering.join()
    assert bandit.progress().closed == 1


def test_a_request_that_outlasts_the_shutdown_gets_a_503(serving, monkeypatch):
    monkeypatch.setattr("quietarm.service.server.GRACE", 0.05)
    monkeypatch.setattr(worker, "STOP_WAIT", 0.05)
    service, replies = serving(bandit := budgeted(), caller_token=None), []
    with bandit.tracker, httpx.Client(trust_env=False, timeout=300) as http:
        asking = threading.Thread(target=lambda: replies.append(http.post(f"{service.url}/decide")))
        asking.start()
        wait_for(lambda: service.server._server.server_state.tasks)
        service.server.stop()
        asking.join()
    assert replies[0].status_code == 503 and "stopping" in replies[0].text
    assert bandit.progress().decisions == 0
