"""Vowpal Wabbit's and Open Bandit's logs, and the command."""

import json

import pytest

from quietarm import InvalidInput
from quietarm.evaluate import evaluate
from quietarm.evaluate.logs import read_log
from quietarm.tables import ReadOptions

TEXT = """\
shared |User name=Ann age:3
0:-1:0.25 |Action a
|Action b

shared |User name=Bo
|Action a
|Action b
0:-2:0.5 |Action c

|Action a
|Action b
"""


def event(cost, probability, index, tags, **more):
    actions = [{"_tag": tag} for tag in tags]
    label = {"_label_cost": cost, "_label_probability": probability, "_labelIndex": index}
    return json.dumps(label | {"c": {"user": {"name": "Ann"}, "_multi": actions}} | more) + "\n"


EVENTS = event(-1, 0.25, 0, "xy") + event(-2, 0.5, 2, "yzx") + event(-9, 1, 0, "x", _skipLearn=True)


@pytest.fixture
def saved(tmp_path):
    def save(text, encoding="utf-8", newline="\n"):
        (path := tmp_path / "log").write_text(text, encoding, newline=newline)
        return path

    return save


@pytest.mark.parametrize("text", [TEXT, EVENTS], ids=["cb_adf", "dsjson"])
@pytest.mark.parametrize("style", [("utf-8", "\n"), ("utf-16", "\r\n"), ("utf-8-sig", "\r")])
def test_costs_become_rewards_and_each_row_has_its_own_actions(saved, text, style):
    result = evaluate(saved(text, *style))
    assert result.estimates["ips"].value == pytest.approx((1 / 2 / 0.25 + 2 / 3 / 0.5) / 2)
    assert "left out 1 example" in " ".join(result.notes)


def test_dsjson_actions_go_by_their_tags(saved):
    assert evaluate(saved(EVENTS), "always:x").estimates["ips"].value == pytest.approx(4)


def test_a_thinned_event_stands_for_those_dropped(saved):
    result = evaluate(saved(event(-1, 0.5, 0, "xy") + event(0, 0.5, 1, "xy", pdrop=0.75)))
    values = [result.logged.value, *(result.estimates[name].value for name in ("ips", "snips"))]
    assert values == pytest.approx([0.2] * 3)


def test_a_table_with_bars_is_not_taken_for_vowpal_text(saved):
    assert evaluate(saved("action|reward|propensity\na|1|0.5\nb|0|0.5\n")).logged.value == 0.5


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (TEXT.replace("0.25", "0"), "row 2.*not a propensity"),
        (TEXT.replace("-2", "two"), "line 8: 'two' is not a number"),
        (TEXT.replace("\n\n", "\n"), "a second label"),
        ("|Action a\n|Action b\n", "no example with a label"),
        (event(-1, 0.5, 5, "xy"), "line 1: a DSJSON event needs"),
        (event(-1, 0.5, 0, "xy", pdrop=1), "pdrop"),
        (EVENTS[:-9], "line 3 is not JSON"),
    ],
)
def test_broken_vowpal_logs(saved, text, message):
    with pytest.raises(InvalidInput, match=message):
        evaluate(saved(text))


@pytest.mark.parametrize(
    ("name", "rows"),
    [
        ("cb_test.ldf", 2),
        ("explore_eval_egreedy.dat", 50),
        ("cb_simple_pdrop.json", 1),
        ("decisionservice.json", 3),
        ("dsjson_cb.json", 23),
    ],
)
def test_vowpal_wabbits_own_samples(data_dir, command, name, rows):
    code, out, _ = command("evaluate", data_dir / "vw" / name, "--json")
    assert (code, json.loads(out)["rows"], json.loads(out)["reliable"]) == (0, rows, False)


def test_open_bandit(data_dir):
    thompson, random = (
        evaluate(data_dir / "open_bandit" / policy / "men/men.csv.gz")
        for policy in ("bts", "random")
    )
    assert (thompson.logged.value, random.logged.value) == pytest.approx((0.0069, 0.0046))
    assert all(0.0046 in estimate for estimate in thompson.estimates.values())


def test_the_command_writes_json_and_keeps_names_as_text(saved, command, tmp_path):
    log = saved("Action;Reward;Propensity\n" + "<script>;yes;50%\n=1+1;no;50%\n" * 60 + "x;;50%\n")
    code, _, error = command("evaluate", log)
    assert (code, error.count("\n")) == (2, 1)
    assert "--missing skip" in error
    code, out, _ = command("evaluate", log, "--missing", "skip", "--json", "--out", tmp_path)
    estimates = json.loads(out)["estimates"]
    assert (code, list(estimates)) == (0, ["ips", "snips", "dr", "replay"])
    assert all(each["low"] < 0.5 < each["high"] for each in estimates.values())
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "<script>" not in page
    assert "&lt;script&gt;" in page
    assert "left out 1 row" in page
    assert "\n'=1+1," in (tmp_path / "actions.csv").read_text()


def lines_of(*events):
    return "".join(json.dumps(each) + "\n" for each in events)


TWO, LABEL = [{"item": "x"}, {"item": "y"}], {"Action": 2, "Cost": -1, "Probability": 0.25}
KEYS = {f"_label_{key}": value for key, value in LABEL.items()}
# Vowpal Wabbit's flags, and a log of one decision that earned 1 with a chance of 0.25.
FORMS = {
    "one line": ("--cb 2", "2:-1:0.25 | new\n"),
    "tags": ("--cb 2", "2:-1:0.25 ann|User new\n"),
    "actions listed": ("--cb 3", "1 2:-1:0.25 'ann |User new\n"),
    "no features": ("--cb 2", "2:-1:0.25 |\n"),
    "text values": (
        "--cb_adf",
        "shared |User town:ghent a:1:2 b:nan\n|Item x\n0:-1:0.25 |Item y\n",
    ),
    "tagged actions": ("--cb_adf", "first|Item x\n0:-1:.25 second|Item y\n"),
    "json text": ("--cb 2 --json", lines_of({"_label": "2:-1:0.25", "a": 1, "c": {"d": 2}})),
    "json object": ("--cb 2 --json", lines_of({"_label": LABEL, "_text": "a b"})),
    "json keys": ("--cb 2 --json", lines_of({**KEYS, "age": 3})),
    "json within": ("--cb_adf --json", lines_of({"_multi": [TWO[0], {"_label": "0:-1:0.25"}]})),
    "json index": ("--cb_adf --json", lines_of({"_multi": TWO, "_labelIndex": 1, **KEYS})),
    "dsjson": ("--cb_adf --dsjson", event(-1, 0.25, 1, "xy", a=[2, 1], p=[0.25, 0.75])),
}


@pytest.mark.parametrize("form", FORMS)
def test_each_form_reads_as_vowpal_wabbit_reads_it(saved, missing, form):
    flags, text = FORMS[form]
    log = read_log(saved((text + "\n" * (flags == "--cb_adf")) * 3), ReadOptions())
    assert (log.rewards.tolist(), log.propensities.tolist()) == ([1] * 3, [0.25] * 3)
    assert log.actions[log.chosen[0]] == {"--cb_adf": "1", "--cb_adf --dsjson": "y"}.get(flags, "2")
    try:
        import vowpalwabbit
    except ImportError:
        missing("vowpalwabbit")
    workspace = vowpalwabbit.Workspace(f"{flags} --quiet")
    parsed = workspace.parse(text.strip())
    costs = [
        (cost.cost, cost.probability)
        for example in (parsed if isinstance(parsed, list) else [parsed])
        for cost in example.get_label(vowpalwabbit.LabelType.CONTEXTUAL_BANDIT).costs
        if cost.probability > 0
    ]
    assert costs == [(-1, 0.25)]


def test_one_line_examples_may_be_unlabelled(saved):
    result = evaluate(saved("1:-1:0.5 | new\n| who\n| else\n2:0:0.5 | old\n" * 50))
    assert (result.rows, result.estimates["ips"].value) == (100, 0.5)


@pytest.mark.parametrize("text", [EVENTS[:-9], TEXT + "\n0:-1:"])
def test_a_last_line_cut_short_can_be_skipped(saved, text):
    result = evaluate(saved(text), reading=ReadOptions(missing="skip"))
    assert result.rows == 2
    assert "1 line that could not be read" in " ".join(result.notes)


def clicks(count):
    rewards = [1] * count + [0] * (4000 - count)
    return {"action": ["a", "b"] * 2000, "reward": rewards, "propensity": [0.5] * 4000}


def test_an_estimate_that_rests_on_one_click_is_not_reliable():
    assert [evaluate(clicks(count)).reliable for count in (0, 1, 5, 50)] == [0, 0, 1, 1]
    assert "about 1 row" in evaluate(clicks(1)).warnings[0]
    private = [
        evaluate(clicks(n), epsilon=20, actions=2, max_weight=1, level=0.999999) for n in (1, 900)
    ]
    assert [result.reliable for result in private] == [False, True]
    assert private[0].guarantee.epsilon == 20


def test_rounding_error_in_a_probability_is_no_fault():
    log = {"action": ["a", "b"], "reward": [1, 0], "propensity": [1 + 2e-16, 0.5]}
    assert evaluate(log, [1 + 1e-9, -1e-17]).estimates["ips"].value == 0.5
    with pytest.raises(InvalidInput, match="not a propensity"):
        evaluate(log | {"propensity": [1.001, 0.5]})


def test_an_evaluation_shows_its_answer_as_text():
    result = evaluate(clicks(400) | {"action": ["<b>", "b"] * 2000}, "always:<b>")
    assert "would earn 0.1 (" in repr(result)
    assert "Doubly robust" in result._repr_html_()
    assert "<b>" not in result._repr_html_()
