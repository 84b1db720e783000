"""Short versions of the kill test and the race, and generated requests."""

import itertools

import pytest
import schemathesis
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from schemathesis import GenerationMode, checks
from schemathesis.specs.openapi import checks as conformance

from benchmarks import kills
from benchmarks.race import race
from benchmarks.servers import OPERATOR
from quietarm import Privacy
from quietarm.store.state import StoredState
from tests.store.toy import budgeted, contextual


@pytest.fixture(params=["sqlite", "postgres"])
def new_store(request, tmp_path):
    if request.param == "postgres":
        return request.getfixturevalue("postgres").new_database
    return (tmp_path / f"{number}.db" for number in itertools.count()).__next__


@pytest.mark.slow
def test_kills_lose_nothing(new_store):
    counts = kills.kill_campaigns(new_store, 14, each=2)
    assert counts["kills"] == 14 and counts["answers"] > 200 and counts["releases"] > 20
    assert not any(counts[fault] for fault in (*kills.FAULTS, "crashed")), counts


def test_the_kill_test_catches_a_store_that_keeps_only_its_first_state(tmp_path, monkeypatch):
    save = StoredState.save
    monkeypatch.setattr(
        StoredState, "save", lambda self, state: not self.commits and save(self, state)
    )
    monkeypatch.setattr(kills, "CAMPAIGNS", [{"dim": 2}])
    stores = (tmp_path / f"{number}.db" for number in itertools.count())
    assert kills.kill_campaigns(stores.__next__, 1)["lost"]


@pytest.mark.filterwarnings("ignore::quietarm.errors.QuietarmWarning")
@pytest.mark.parametrize("stop", ["private", "exact"])
def test_the_cap_holds_when_32_clients_race_two_replicas(serving, store, stop):
    options = {"store": store, "budget": 150, "stop": stop, "privacy": Privacy(200)}
    ids, cents, books = race([serving(budgeted(**options)).url for _ in range(2)])
    assert 100 < books.spent == cents / 100 <= 150
    assert ids == list(range(1, books.decisions + 1)) and books.reserved == 0


@pytest.mark.parametrize("make", [budgeted, contextual])
@pytest.mark.slow
def test_generated_requests_cause_no_server_error(serving, tmp_path, make):
    service = serving(make(store=tmp_path / "campaign.db", log=True), max_batch=50)
    schema = schemathesis.openapi.from_dict(service.http.get("/openapi.json").json())
    wanted = [
        checks.not_a_server_error,
        conformance.status_code_conformance,
        conformance.content_type_conformance,
        conformance.response_schema_conformance,
    ]
    for found in schema.get_all_operations():
        operation = found.ok()
        modes = [operation.as_strategy(generation_mode=mode) for mode in GenerationMode]

        @settings(max_examples=25, suppress_health_check=list(HealthCheck), database=None)
        @given(st.one_of(modes) if operation.method == "post" else modes[0])
        def fuzz(case):
            headers = {"Authorization": f"Bearer {OPERATOR}"}
            case.call_and_validate(base_url=service.url, headers=headers, checks=wanted)

        fuzz()
