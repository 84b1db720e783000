"""Many campaigns in one service."""

import os

import pytest
from prometheus_client.parser import text_string_to_metric_families

from benchmarks.servers import CALLER, OPERATOR, Served
from quietarm import errors
from quietarm.service import folder
from quietarm.service.client import Client
from tests.service.helpers import bearer, play, spec, wait_for

OFFERS = 'job = "contextual"\ndim = 2\narms = ["x", "y"]\nservice.timeout = 300'
ODD = 'été "50%25" <b>&?#{x}'


def series(text, name):
    return {
        tuple(sample.labels.get(label) for label in ("campaign", "arm")): sample.value
        for family in text_string_to_metric_families(text)
        for sample in family.samples
        if sample.name == f"quietarm_{name}"
    }


@pytest.mark.slow
def test_the_command_serves_a_folder(tmp_path):
    (specs := tmp_path / "specs").mkdir()
    small = spec().replace("100_000", "200")
    for name, text in {"prices": small, "offers": OFFERS, "broken": "job = "}.items():
        (specs / f"{name}.toml").write_text(text)
    with Served(specs, "--store", tmp_path) as served:
        with Client(f"{served.url}/campaigns/prices", token=CALLER) as client:
            assert client.decide().id == 1
        code, printed = served.stop()
    assert code == 0 and "'prices' is new" in printed and "'broken' cannot start" in printed
    assert "WARNING Campaign 'prices': " in printed
    assert {path.name for path in tmp_path.glob("*.db")} == {"prices.db", "offers.db"}


def test_campaigns_are_apart_and_survive_a_restart(serving_folder):
    service = serving_folder({"one": spec(), ODD: spec('title = "Summer"'), "offers": OFFERS})
    play(service.caller.campaign("one"), 5)
    play(service.caller.campaign(ODD), 300)
    service.caller.campaign("offers").decide(context=[0, 1])
    service.stop()
    service = serving_folder()
    listed = {
        c["name"]: (c["title"], c["progress"]["decisions"]) for c in service.caller.campaigns()
    }
    assert listed == {"one": ("one", 5), ODD: ("Summer", 300), "offers": ("offers", 1)}
    assert service.http.get("/campaigns/one/openapi.json").json()["paths"]["/decide"]
    assert "/operator/campaigns" in service.http.get("/openapi.json").json()["paths"]
    with pytest.raises(errors.InvalidInput, match="no campaign 'two'"):
        service.caller.campaign("two").decide()

    text = service.http.get("/metrics").text
    assert series(text, "decisions") == {(name, None): made for name, (_, made) in listed.items()}
    assert sum(series(text, "arm_plays")[ODD, arm] for arm in "ab7") == 300
    assert ODD in {name for name, _ in series(text, "arm_reward_high")}
    assert len(series(text, "decide_seconds_count")) == 3
    assert series(service.http.get("/campaigns/one/metrics").text, "decisions") == {
        ("one", None): 5
    }


def test_a_broken_campaign_does_not_stop_the_rest(serving_folder, tmp_path, monkeypatch):
    monkeypatch.setattr(folder, "RETRY_EVERY", 0.05)
    (tmp_path / "damaged.db").write_bytes(b"?" * 4096)
    (tmp_path / os.fsdecode(b"\xff.toml")).write_text(spec())
    specs = {"good": spec(), "lost": spec(), "damaged": spec(), "typo": spec("horzon = 5")}
    service = serving_folder(specs)
    (tmp_path / "lost.db").unlink()
    assert service.caller.campaign("good").decide().id == 1
    for name in ("lost", "damaged", "typo"):
        with pytest.raises(errors.StoreError):
            service.caller.campaign(name).decide()
    assert service.http.get("/health").json() == {"status": "ok", "running": 1, "down": 4}
    assert sum(series(service.http.get("/metrics").text, "store_up").values()) == 1
    assert "horzon" not in service.http.get("/").text + service.http.get("/campaigns").text
    assert "horzon" in service.http.get("/operator", headers=bearer(OPERATOR)).text

    (tmp_path / "damaged.db").unlink()
    (tmp_path / "typo.toml").write_text(spec("horizon = 5000"))
    wait_for(lambda: service.http.get("/health").json()["running"] == 3)


def test_files_add_change_and_remove_campaigns(serving_folder, tmp_path):
    def problem():
        return service.operator.campaigns()[0]["problem"]

    service, path = serving_folder(), tmp_path / "new.toml"
    client = service.caller.campaign("new")
    path.write_text(spec())
    wait_for(service.caller.campaigns)
    assert client.decide().id == 1

    path.write_text(spec("deadline = 5"))
    wait_for(problem)
    assert "runs on" in problem() and "deadline" in problem() and client.decide().id == 2
    path.write_text(spec("service.max_batch = 2"))
    wait_for(lambda: not problem())
    batch = {"json": {"count": 3}, "headers": bearer(CALLER)}
    assert service.http.post("/campaigns/new/decide/batch", **batch).status_code == 413

    (tmp_path / "other.toml").write_text(spec('store = "new.db"'))
    wait_for(lambda: len(service.caller.campaigns()) == 2)
    assert "that of 'new'" in service.operator.campaigns()[1]["problem"]
    path.unlink()
    wait_for(lambda: service.http.get("/campaigns/new/health").status_code == 404)
    assert (tmp_path / "new.db").exists()


def test_the_operator_adds_a_campaign_over_http(serving_folder, tmp_path):
    service = serving_folder()
    for _ in range(2):
        added = service.operator.add_campaign(ODD, spec())
    assert added.decide().id == 1
    before = set(tmp_path.iterdir())
    for name, text, words in [
        (ODD, spec("horizon = 9"), "already a campaign"),
        ("../up", spec(), "cannot be named"),
        (".hidden", spec(), "cannot be named"),
        ("a\nb", spec(), "cannot be named"),
        ("x" * 201, spec(), "cannot be named"),
        ("x", "job =", "The spec is not valid TOML"),
        ("x", spec("horzon = 5"), "horizon"),
        ("x", spec('store = "elsewhere.db"'), "cannot have a store"),
        ("x", spec('start_from = "model.json"'), "cannot name a file as start_from"),
    ]:
        with pytest.raises(errors.InvalidInput, match=words):
            service.operator.add_campaign(name, text)
    with pytest.raises(errors.AccessDenied):
        service.caller.add_campaign("x", spec())
    assert set(tmp_path.iterdir()) == before and len(service.caller.campaigns()) == 1


def test_one_campaigns_token_opens_no_other(serving_folder, tmp_path, monkeypatch):
    def opens(token):
        routes = [("POST", "decide"), ("GET", "operator/view")]
        return {
            f"{name}/{path}"
            for name in ("a", "b", "shared", "unset")
            for verb, path in routes
            if http.request(verb, f"/campaigns/{name}/{path}", headers=bearer(token)).is_success
        }

    monkeypatch.setenv("A_CALLER", "the-callers-token-of-a")
    (tmp_path / "a.token").write_text("the-operators-token-of-a\r\n", encoding="utf-8-sig")
    (tmp_path / "b.token").write_text("the-callers-token-of-b\n")
    specs = {
        "a": spec('service.caller_token_env = "A_CALLER"\nservice.operator_token_file = "a.token"'),
        "b": spec('service.caller_token_file = "b.token"\nservice.public_status = false'),
        "shared": spec(),
        "unset": spec('service.caller_token_env = "NOT_SET"'),
    }
    http = serving_folder(specs).http
    assert opens("the-callers-token-of-a") == {"a/decide"}
    assert opens("the-operators-token-of-a") == {"a/decide", "a/operator/view"}
    assert opens("the-callers-token-of-b") == {"b/decide"}
    assert opens(CALLER) == {"shared/decide"}
    assert len(opens(OPERATOR)) == 6
    own = bearer("the-operators-token-of-a")
    assert http.get("/operator", headers=own).status_code == 401
    assert http.get("/campaigns/a/%2E%2E/shared/operator/view", headers=own).status_code == 404

    for token, sees in [("", False), (CALLER, False), ("the-callers-token-of-b", True)]:
        headers = bearer(token) if token else {}
        names = [
            each["name"] for each in http.get("/campaigns", headers=headers).json()["campaigns"]
        ]
        assert (
            ("b" in names) == ('campaign="b"' in http.get("/metrics", headers=headers).text) == sees
        )


def test_a_model_travels_from_one_served_campaign_to_the_next(serving_folder):
    text = 'job = "contextual"\narms = ["a", "b"]\nfeatures = { x = [0, 1] }\n'
    service = serving_folder()
    first = service.operator.add_campaign("first", text)
    first.warm_start(["a", "b"] * 400, contexts={"x": [0.5] * 800}, rewards=[0, 1] * 400)
    text += f"start_from = '''{first.model().to_json()}'''"
    second = service.operator.add_campaign("second", text)
    assert second.probabilities(contexts={"x": [0.5]})[0, 1] > 0.9
    assert "both campaigns gets at most ε = 2" in str(second.guarantee)
