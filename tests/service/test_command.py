"""`quietarm serve`, with one spec."""

import shutil
import socket
from pathlib import Path

import pytest

import quietarm as qa
from benchmarks.servers import CALLER, Served
from quietarm.service.client import Client
from quietarm.study.serving import load_service
from tests.service.helpers import play

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.mark.slow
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
