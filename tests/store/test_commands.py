"""`quietarm serve`, `quietarm status`, and the status page in a browser."""

import json
import re
import shutil
import socket
import subprocess
from html.parser import HTMLParser
from pathlib import Path

import polars as pl
import pytest

import quietarm as qa
from benchmarks.servers import CALLER, OPERATOR, Served
from quietarm.service.client import Client
from quietarm.spec.service import load_service
from tests.store.toy import budgeted, contextual

EXAMPLES = Path(__file__).parents[2] / "examples"


def play(bandit, count, cost=0.123):
    made = bandit.decide_many(count)
    costs = [dict.fromkeys(decision.arms, cost) for decision in made]
    bandit.feedback_many([decision.id for decision in made], rewards=costs, costs=costs)
    return bandit


def test_serve_stops_gracefully_and_leaves_a_whole_store(tmp_path, command):
    spec = shutil.copy(EXAMPLES / "serve_prices.toml", tmp_path)
    with Served(spec) as served, Client(served.url, token=CALLER) as client:
        first = client.decide(key="k")
        play(client, 10)
        code, printed = served.stop()
    assert code == 0 and printed.count("\n") == 2 and "new campaign" in printed
    assert sorted(path.suffix for path in tmp_path.iterdir()) == [".db", ".db-commits", ".toml"]
    with qa.BudgetedBandit(**load_service(Path(spec)).arguments()) as resumed:
        assert resumed.decide(key="k") == first
    assert "2.46 is spent" in command("status", spec, "--operator")[1]


def test_a_spec_gives_the_librarys_arguments(tmp_path):
    arguments = load_service(EXAMPLES / "serve_offers.toml").arguments()
    site = qa.ContextualBandit(**arguments | {"store": None})
    assert (site.guarantee.visits, site.tracker.deadline, len(site.arms)) == (3, 600, 3)
    (spec := tmp_path / "s.toml").write_text(
        'job = "budgeted"\nbudget = 10\nprivacy = false\nstore = "in/c.db"\nreward_range = [0, 1]\n'
        "cost_range = { 1 = [0, 1], 2 = [0, 2] }\nconstraint = { arms = [1, 2], size = 1 }"
    )
    arguments = load_service(spec).arguments()
    assert (arguments["privacy"], arguments["store"]) == (None, str(tmp_path / "in/c.db"))
    assert arguments["cost_range"] == {1: (0, 1), 2: (0, 2)}


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("dim = 2", ["--host", "0.0.0.0"], "needs tokens"),
        ("dim = 2\ndeadlin = 5", [], "Did you mean 'deadline'"),
        ("dim = 2\nprivacy = { epsilon = -1 }", [], "privacy.epsilon"),
        ("", [], "Give either dim"),
        ('dim = 2\n[service]\ntoken = "x"', [], "QUIETARM_CALLER_TOKEN"),
        ('dim = 2\n[service]\ncertfile = "none.pem"', [], "certificate"),
        ('dim = 2\n[federation]\nmanifest = "m"\nname = "a"', [], "manifest sets dim"),
    ],
)
def test_serve_refuses_bad_settings_before_it_makes_a_store(
    tmp_path, command, monkeypatch, text, options, message
):
    monkeypatch.delenv("QUIETARM_CALLER_TOKEN", raising=False)
    monkeypatch.setattr("socket.create_server", lambda *_, **__: pytest.fail("It went on to bind."))
    (spec := tmp_path / "s.toml").write_text(f'job = "contextual"\n{text}')
    code, _, error = command("serve", spec, *options)
    assert code == 2 and message in error
    assert list(tmp_path.iterdir()) == [spec]


def test_serve_names_a_port_in_use(tmp_path, command):
    (spec := tmp_path / "s.toml").write_text('job = "contextual"\ndim = 2')
    with socket.create_server(("127.0.0.1", 0)) as taken:
        code, _, error = command("serve", spec, "--port", taken.getsockname()[1])
    assert code == 2 and "already in use" in error


def test_status_shows_exact_spend_to_the_operator_only(store, command, serving, monkeypatch):
    url = serving(play(budgeted(store=store), 333)).url
    monkeypatch.setenv("QUIETARM_OPERATOR_TOKEN", OPERATOR)
    for source in (store, url):
        code, text, _ = command("status", source)
        assert code == 0 and "333 decisions" in text and "81.918" not in text
        assert re.search(r"\n7 +\d+ +\d+ +[\d.]+ \([\d.]+ to [\d.]+\)", text)
        assert "operator" not in json.loads(command("status", source, "--json")[1])
        exact = json.loads(command("status", source, "--json", "--operator")[1])
        assert exact["operator"]["spent"] == 81.918


def test_status_exports_the_log(tmp_path, command):
    with contextual(store=tmp_path / "c.db", log=True) as site:
        site.feedback(site.decide(context={"age": 30, "device": "phone"}).id, reward=1)
    for name, read in (("log.csv", pl.read_csv), ("log.parquet", pl.read_parquet)):
        command("status", tmp_path / "c.db", "--log", tmp_path / name, "--out", tmp_path / "out")
        assert read(tmp_path / name)["reward", "propensity", "age"].rows() == [(1, 0.5, 30)]
    assert pl.read_csv(tmp_path / "out/estimates.csv").columns[:3] == ["arm", "feature", "weight"]


class Elements(HTMLParser):
    def __init__(self, page):
        super().__init__()
        self.tags, self.texts = [], []
        self.feed(page)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)

    def handle_data(self, text):
        self.texts.append(text)


def test_the_status_page_in_chromium(serving, tmp_path, missing):
    browser = next(filter(None, map(shutil.which, ("chromium", "chromium-browser"))), None)
    hostile = "<script>document.write(6*7)</script>"
    url = serving(play(budgeted([hostile, "$a_b$"]), 333)).url
    flags = (
        "--headless --no-sandbox --disable-gpu --disable-quic --no-first-run --disable-sync "
        "--disable-background-networking --disable-component-update --no-proxy-server --dump-dom"
    )
    arguments = [browser or missing("Chromium"), *flags.split(), f"--user-data-dir={tmp_path}", url]
    dom = subprocess.run(arguments, capture_output=True, text=True, timeout=120, check=True).stdout
    page = Elements(dom)
    assert "script" not in page.tags and "svg" in page.tags and page.tags.count("tr") == 3
    assert hostile in page.texts and page.texts.count("$a_b$") == 2
    words = " ".join(page.texts)
    assert "333 decisions made" in words and "(ε = 5, δ = 1e-06)" in words and "81.918" not in words
