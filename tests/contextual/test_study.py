"""Specs, tables and the report on federating."""

import json
from pathlib import Path

import numpy as np
import pytest

from quietarm.report.study.verdict import on_federating
from quietarm.simulate.contextual.from_spec import problem_from
from quietarm.simulate.contextual.run import run_once
from quietarm.spec.contextual import ContextualSpec
from quietarm.spec.load import load_spec

EXAMPLES = Path(__file__).parents[2] / "examples"
QUICK = "job = 'contextual'\nruns = 2\nsweep = { sites = [], syncs = [] }\n"


@pytest.fixture
def spec(tmp_path):
    """Writes a spec for a table of two shops, whose customers want opposite things."""
    sizes = np.random.default_rng(0).uniform(-1, 1, 200).round(3)
    lines = ["size,colour,shop,bought,tea,cake"]
    for row, size in enumerate(sizes):
        tea = (size > 0) == row % 2
        colour, shop = ["red", "blue", ""][row % 3], ["<b>north", "=south"][row % 2]
        lines.append(f"{size},{colour},{shop},{'tea' if tea else 'cake'},{5 * tea},{5 - 5 * tea}")
    (tmp_path / "shops.csv").write_text("\n".join(lines))

    def write(problem, rest=""):
        text = f"{QUICK}{rest}\n[data]\npath = 'shops.csv'\n[problem]\nkind = 'table'\n{problem}"
        (tmp_path / "spec.toml").write_text(text)
        return tmp_path / "spec.toml"

    return write


def test_verdicts():
    gains = [[5, 6, 7], [-5, -6, -7], [5, -6, 7], [0, 0], [3]]
    expected = ["federate", "go alone", "too close to call", "too close to call", "federate"]
    assert [on_federating(np.array(each)) for each in gains] == expected


def test_the_report_says_when_going_alone_wins(spec, command, tmp_path):
    problem = "label = 'bought'\nsite = 'shop'\nfeatures = ['size', 'colour']\nhorizon = 6000"
    shared_only = spec(problem, "[options.auto]\nown_evidence = 0")
    code, out, _ = command("simulate", shared_only, "--json", "--out", tmp_path / "out")
    summary, page = json.loads(out), (tmp_path / "out" / "report.html").read_text()
    assert (code, summary["verdict"]) == (0, "go alone")
    assert summary["answer"][0].startswith("No: going alone wins")
    assert summary["alone"]["mean_reward"] > 0.8 > summary["federated"]["mean_reward"]
    assert "&lt;b&gt;north" in page and "<b>north" not in page
    assert "'=south" in (tmp_path / "out" / "sites.csv").read_text()


@pytest.mark.slow
def test_a_synthetic_study_on_a_graph_draws_every_plot(command, tmp_path):
    (tmp_path / "links.csv").write_text("source,target\na,b\nc,d\n")
    (tmp_path / "spec.toml").write_text(
        "job = 'contextual'\nruns = 1\npolicy = ['auto', 'feducb', 'linucb', 'random']\n"
        "federation = { graph_file = 'links.csv', hops = 1 }\n"
        "problem = { kind = 'sphere', sites = 4, horizon = 100, dim = 2, traffic = [2, 1, 1, 0] }"
    )
    code, out, _ = command("simulate", tmp_path / "spec.toml", "--json", "--out", tmp_path / "out")
    assert code == 0 and (tmp_path / "out" / "report.html").read_text().count("<svg") == 6
    assert json.loads(out)["sites"][3]["verdict"] == "no data"


def test_one_site_is_told_what_privacy_costs(spec, command, tmp_path):
    path = spec("rewards = ['tea', 'cake']\nsites = 1")
    code, out, _ = command("simulate", path, "--json", "--out", tmp_path / "out")
    assert code == 0 and json.loads(out)["baselines"]["random"] == pytest.approx(2.5)
    assert "Federated" not in (tmp_path / "out" / "report.html").read_text()


def test_reward_columns_keep_their_units(spec):
    problem = "rewards = ['tea', 'cake']\nsites = 2\nfeatures = { size = [-0.5, 0.5] }"
    problem = problem_from(load_spec(spec(problem), ContextualSpec))
    run = run_once(problem, privacy=None, policy="random")
    assert (run.best.sum(), run.chance.sum()) == (1000, 500)
    assert any("clipped" in note for note in problem.notes)


@pytest.mark.parametrize(
    ("problem", "rest", "message"),
    [
        ("", "", "either label"),
        ("label = 'nothing'", "", "no column"),
        ("label = 'bought'\nfeatures = ['bought']", "", "is the answer"),
        ("label = 'bought'\narms = { hot = ['tea'] }", "", "'cake' is under none"),
        ("label = 'bought'\nsite = 'shop'\nsites = 3", "", "Keep one"),
        ("label = 'bought'\ntraffic = [1, 2]", "", "2 shares"),
        ("label = 'bought'\nfeatures = { colour = ['red'] }", "", "cannot be 'blue'"),
        ("label = 'bought'", "policy = 'fedubc'", "mean 'feducb'"),
        ("label = 'bought'", "federation = { hops = 2 }", "graph"),
    ],
)
def test_a_bad_spec_gets_one_message(spec, command, problem, rest, message):
    code, _, error = command("simulate", spec(problem, rest))
    assert code == 2 and message in error


@pytest.mark.parametrize(
    ("name", "rows", "least"),
    [("magic", 19_020, 0.77), ("adult", 32_561, 0.8), ("hospitals", 920, 0.7)],
)
def test_the_examples_read_their_data_and_learn(data_dir, name, rows, least):
    problem = problem_from(load_spec(EXAMPLES / f"{name}.toml", ContextualSpec))
    run = run_once(problem, privacy=None)
    assert len(problem.rows) == rows and run.expected_reward / run.decisions.sum() > least
