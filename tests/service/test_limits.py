"""Bodies and folders that are too much for the service are refused, and it carries on."""

import json
import resource
from collections import Counter

import httpx
import pytest
from pydantic import ValidationError

import quietarm as qa
from benchmarks.servers import CALLER, Served
from quietarm.service.call_routes import call_routes
from quietarm.service.campaign import ServedCampaign
from quietarm.spec.service import ServiceSection
from tests.service.helpers import bearer, spec

MANY = 300
BAD = [[{}] * MANY, [[None]] * MANY, [[""] * MANY], {f"k{i}": {} for i in range(MANY)}]
BAD += [[BAD[3]], {"a": BAD[0]}, [{"id": 1, "rewards": BAD[3]}]]


def bandits():
    money = {"budget": 1000, "reward_range": (0, 1), "cost_range": (0, 1), "privacy": None}
    yield qa.BudgetedBandit(qa.Uniform(["a", "b"]), **money)
    yield qa.ContextualBandit(dim=1, arms=["a", "b"], **money)
    yield qa.ContextualBandit(dim=1, constraint=qa.Uniform(["a", "b"]), **money)


def test_validation_stops_at_the_first_bad_item_of_any_argument():
    counts = []
    for bandit in bandits():
        for route in call_routes(ServedCampaign(bandit, None, ServiceSection())):
            for name in route.body.model_fields if route.body else ():
                for value in BAD:
                    try:
                        route.body.model_validate({name: value})
                    except ValidationError as failure:
                        counts.append((failure.error_count(), route.path, name))
    assert len(counts) > 500 and max(counts)[0] < MANY / 3


def test_a_batch_is_measured_before_its_rows_are_read(serving):
    service = serving(qa.ContextualBandit(dim=1, arms=["a", "b"], privacy=None))
    rows = [{}] * 1001
    for path, body in [
        ("/feedback/batch", {"feedback": rows}),
        ("/decide/batch", {"contexts": rows}),
        ("/decide/batch", {"contexts": {"age": rows}}),
        ("/decide/batch", {"contexts": [[0]], "people": rows}),
        ("/decide/batch", {"contexts": [[0]], "allowed": rows}),
        ("/probabilities", {"actions": rows}),
    ]:
        reply = service.http.post(path, json=body, headers=bearer(CALLER))
        assert reply.status_code == 413 and "1,001 items" in reply.text


@pytest.mark.slow
def test_340_000_empty_rows_are_refused_under_a_cap_on_memory(tmp_path):
    (tmp_path / "a.toml").write_text(spec())
    with (
        Served(tmp_path / "a.toml") as served,
        httpx.Client(base_url=served.url, headers=bearer(CALLER), trust_env=False) as http,
    ):
        assert http.post("/decide", timeout=300).is_success
        with open(f"/proc/{served.process.pid}/statm") as sizes:
            cap = int(sizes.read().split()[0]) * resource.getpagesize() + 150 * 2**20
        resource.prlimit(served.process.pid, resource.RLIMIT_AS, (cap, cap))
        for path, name, status in [
            ("/feedback/batch", "feedback", 413),
            ("/decide", "allowed", 422),
        ]:
            body = json.dumps({name: [{}] * 340_000}, separators=(",", ":"))
            assert http.post(path, content=body, timeout=300).status_code == status
        assert http.post("/decide", timeout=300).json()["id"] == 2


@pytest.mark.slow
def test_campaigns_past_the_limit_on_open_files_answer_503(tmp_path):
    for number in range(350):
        (tmp_path / f"c{number}.toml").write_text(spec())
    with Served(tmp_path) as served:
        resource.prlimit(served.process.pid, resource.RLIMIT_NOFILE, (1024, 1024))
        with httpx.Client(
            base_url=served.url, headers=bearer(CALLER), trust_env=False, timeout=300
        ) as http:
            found = Counter(http.post(f"/campaigns/c{n}/decide").status_code for n in range(350))
        code, printed = served.stop()
    assert set(found) == {200, 503} and found[200] > 100
    assert code == 0 and "limit of 1,024 open files" in printed and "Too many" not in printed
