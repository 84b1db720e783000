"""`qa.Study`, and the one spec that is studied and served."""

import json
import os
import subprocess
import sys

import numpy as np
import pytest

import quietarm as qa
from quietarm.errors import QuietarmWarning
from quietarm.settings.budgeted import BudgetedSettings
from quietarm.settings.contextual import ContextualSettings
from quietarm.spec.jobs import SPECS
from quietarm.study.serving import load_service
from tests.study.helpers import export, simulated, spec_of

CALLS = export(lambda x: (0.2, 0.4, 0.7), rows=900)
SPEC = """job = "budgeted"
budget = 6000
runs = 3
reward_range = [0, 1]
data.path = "calls.csv"
problem = { kind = "table", arm = "offer", reward = "sold", cost = { a = 1, b = 1, c = 1.5 } }
"""
FEATURES = SPEC.replace("budgeted", "contextual").replace("budget = 6000", "features.x = [-1, 1]")


@pytest.fixture
def written(tmp_path):
    CALLS.write_csv(tmp_path / "calls.csv")

    def write(text):
        (path := tmp_path / "spec.toml").write_text(text)
        return path

    return write


@pytest.mark.slow
def test_a_dict_and_a_frame_give_what_the_command_prints(command, written, tmp_path):
    printed = json.loads(command("simulate", written(SPEC), "--json")[1])
    problem = {
        "kind": "table",
        "arm": "offer",
        "reward": "sold",
        "cost": {"a": 1, "b": 1, "c": 1.5},
    }
    spec = {"job": "budgeted", "budget": np.int64(6000), "runs": 3, "problem": problem}
    spec |= {"reward_range": np.array([0, 1]), "privacy": qa.Privacy(1.0), "horizon": None}
    result = qa.Study(spec, data=CALLS).simulate()
    assert result.summary | {"notes": []} == printed | {"notes": []}
    assert qa.Study(tmp_path / "spec.toml").simulate().summary == printed
    assert result.save(tmp_path / "out").exists()
    assert json.loads((tmp_path / "out" / "summary.json").read_text()) == result.summary
    assert result.tables["baselines"].height == 2


@pytest.mark.slow
def test_another_process_recognises_the_runs_of_a_study(written):
    text = FEATURES.replace("cost = {", "horizon = 9, max_norm = 2, sites = 3, cost = {")
    path = written(text + 'federation = { graph = "line", hops = 1, quorum = 2, colluders = 1 }')
    program = (
        "import sys, quietarm as qa\n"
        "from quietarm.simulate.from_spec import scenario_of\n"
        "from quietarm.simulate.journal import digest\n"
        "print(digest(scenario_of(qa.Study(sys.argv[1]).spec)))"
    )
    digests = {
        subprocess.check_output(
            [sys.executable, "-c", program, path], env=os.environ | {"PYTHONHASHSEED": seed}
        )
        for seed in "123"
    }
    assert len(digests) == 1


def test_a_result_displays_its_answer_and_keeps_its_styles_to_itself():
    spec = spec_of("budgeted", {"cost": 1}, budget=3000, title="<script>")
    study = qa.Study(spec, data=CALLS)
    result = study.simulate()
    assert result.summary["answer"][0] in repr(result) and "simulate()" in repr(study)
    page = result._repr_html_()
    assert "<svg" in page and "&lt;script&gt;" in page
    assert not any(part in page for part in ("<script", "<html", "body {"))


def test_options_reach_the_policy():
    def reward(**keys):
        return simulated("budgeted", CALLS, {"cost": 1}, budget=3000, **keys).summary["reward"]

    bold = reward(policy="omega-ucb", options={"rho": 50})
    assert bold < 0.97 * reward(policy="omega-ucb")
    assert bold == reward(policy=["omega-ucb", "random"], options={"omega-ucb": {"rho": 50}})
    with pytest.raises(qa.InvalidInput, match="Did you mean 'rho'"):
        reward(policy="omega-ucb", options={"rhoo": 1})


def test_each_arm_may_have_its_own_range():
    ranges = {"a": (0, 1), "b": (0, 1), "c": (0, 0.1)}
    arms = simulated("budgeted", CALLS, {"cost": 1}, budget=3000, reward_range=ranges).tables[
        "arms"
    ]
    assert arms["arm"][0] == "b"


@pytest.mark.parametrize("settings", [BudgetedSettings, ContextualSettings])
def test_every_setting_of_a_bandit_is_a_key(settings):
    assert settings.declared().keys() <= SPECS[settings.kind].model_fields.keys()


@pytest.mark.parametrize(
    ("text", "bandit"),
    [
        (SPEC + 'constraint.arms = ["a", "b", "c"]', qa.BudgetedBandit),
        (FEATURES + 'arms = ["a", "b", "c"]', qa.ContextualBandit),
    ],
    ids=["budgeted", "contextual"],
)
def test_the_studied_spec_is_served_without_its_table(written, tmp_path, text, bandit):
    path = written(text + "\nprivacy.epsilon = [0.5, 2]\ndeadline = 60")
    qa.Study(path).check()
    (tmp_path / "calls.csv").unlink()
    with bandit(**load_service(path).arguments()) as served:
        assert (served.guarantee.epsilon, served.settings.deadline) == (0.5, 60)
    assert (tmp_path / "spec.db").exists()


def test_arms_that_are_not_listed_come_from_the_table(written):
    with pytest.warns(QuietarmWarning, match="names were read from the table"):
        arguments = load_service(written(SPEC)).arguments()
    assert arguments["constraint"].arms == ("a", "b", "c")
    assert arguments["cost_range"]["c"] == [1.5, 1.5]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (SPEC.replace("reward_range = [0, 1]", ""), "reward_range is missing"),
        (SPEC.replace("{ a = 1, b = 1, c = 1.5 }", '"p"'), "cost_range is missing"),
        (FEATURES.replace("features.x = [-1, 1]", ""), "features is missing"),
        (SPEC + 'from_data = ["reward_range"]', "were read from the data"),
        (SPEC + "# Read from the data: replace with declared limits", "were read from the data"),
    ],
    ids=range(5),
)
def test_ranges_from_the_data_are_studied_but_never_served(
    command, written, tmp_path, text, message
):
    qa.Study(path := written(text)).check()
    code, _, error = command("serve", path, "--port", 0)
    assert code == 2 and message in error
    assert not (tmp_path / "spec.db").exists()


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        (3, "path of a TOML file, or a dict"),
        ({}, "has no job"),
        ({"job": "budgeted", "budget": 5}, "needs \\[problem\\]"),
        (spec_of("budgeted", budget=500), "cost is missing"),
        (spec_of("budgeted", {"cost": {"a": 1}}, budget=500), "nothing for the arm 'b'"),
        (spec_of("budgeted", {"cost": 1, "reward_range": (0, 1)}, budget=500), "Keep one"),
        (spec_of("budgeted", {"cost": 1}, budget=object()), "holds text, numbers"),
        (spec_of("contextual", arms=["a", "bb"]), "no row .* Did you mean 'b'"),
        (
            spec_of("contextual", {"propensity": "sold"}),
            "row \\d+, column 'sold': 0 is not a chance",
        ),
        (spec_of("contextual", features={"sold": (0, 1)}), "is the answer"),
        (spec_of("contextual", deadline=-1), "deadline must be"),
        (spec_of("contextual", dedline=5), "Did you mean 'deadline'"),
    ],
)
def test_a_bad_spec_gets_one_message(spec, message):
    with pytest.raises(qa.InvalidInput, match=message):
        qa.Study(spec, data=CALLS).check()
