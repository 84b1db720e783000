"""There is one study: no option changes how it is judged, and each works with every problem."""

import re
from functools import cache

import pytest

import quietarm as qa
from quietarm.settings.budgeted import BudgetedSettings
from quietarm.settings.contextual import ContextualSettings
from tests.released.interface import keys_of
from tests.study.recorded import KINDS, study_of

DAYS = {"calendar": {"arrivals": 400, "start": "2031-03-03"}}
NEEDS_COSTS = ("stop", "reserve", "expected_cost", "overspend_chance", "daily_budget", "budget")
NEEDS_COSTS += ("value_per_reward", "per_person", "hold")
# A kind's first two arms, where they are not a and b.
ARMS = {"prices": ("task at 0", "task at 2"), "network": ("p–q", "q–r"), "chapter": (0, 1)}
ARMS["sphere"] = 0, 1


@cache
def earlier_model(kind):
    """A model that has learnt nothing, with an arm and a feature of this kind of problem."""
    inputs = {"dim": 3, "reward_range": (-1, 1)}
    if kind != "sphere":
        inputs = {"features": {"x": (-1, 1)}, "arms": ["a", "z"]}
    return qa.ContextualBandit(**inputs, privacy=None).model().to_json()


def options(kind):
    """For each of the bandits' settings, keys for the top of a spec that uses it."""
    free, paid = ARMS.get(kind, "ab")
    measured = {"control": free, "holdout": 0.3, "metrics": {"wage": [0, 8]}}
    expected = {"reserve": "expected", "expected_cost": 0.9}
    return {
        "privacy": {"privacy": {"epsilon": 5, "visits": 2}},
        "horizon": {"horizon": 350},
        "half_life": {"half_life": 200},
        "budget": {"budget": 2500},
        "cost_range": {"cost_range": [0, 5]},
        "cost_per_reward": {"cost_per_reward": 2, "budget": 2500},
        "value_per_reward": {"value_per_reward": 8},
        "per_person": {"per_person": {"cost": 6, "reward": 9}, "calendar": {"people": 100}},
        "hold": {"hold": "flat"},
        "stop": {"stop": "exact"},
        "reserve": expected,
        "expected_cost": expected,
        "overspend_chance": expected | {"overspend_chance": 0.1},
        "ends": DAYS | {"ends": "2031-03-05"},
        "timezone": DAYS | {"ends": "2031-03-05", "timezone": "Asia/Tokyo"},
        "daily_budget": DAYS | {"daily_budget": 600},
        "arm_caps": {"arm_caps": {str(paid): 200}},
        "ladders": {"ladders": [[free, paid]]},
        "returning": {"returning": "same"},
        "control": {"control": free},
        "holdout": {"control": free, "holdout": 0.1},
        "holdout_gets": {"predictions": True, "holdout": 0.2, "holdout_gets": "predictions"},
        "metrics": measured,
        "guardrails": measured | {"guardrails": {"wage": 1}},
        "policy": {"policy": ["auto", "random"]},
        "options": {"options": {"auto": {}}},
        "deadline": {"deadline": 86_400, "calendar": {"arrivals": 400, "delay": [0, 2]}},
        "window": {
            "deadline": 86_400,
            "window": 3600,
            "calendar": {"arrivals": 400, "delay": [0, 2]},
        },
        "default_reward": {"default_reward": 0},
        "default_cost": {"default_cost": 0},
        "max_open": {"max_open": 10},
        "minimize": {"minimize": True},
        "log": {"log": True},
        "allow_leaks": {"allow_leaks": True},
        "constraint": {"constraint": {"size": 2}},
        "reward_range": {"reward_range": [-1, 2]},
        "arms": {"arms": [*ARMS[kind], 2, 3] if kind in ARMS else ["b", "a", "c"]},
        "seed": {"seed": 7},
        "dim": {"dim": 5},
        "features": {"features": {"x": [-2, 2]}},
        "unknown_categories": {"unknown_categories": "missing"},
        "max_norm": {"max_norm": 2},
        "intercept": {"intercept": True},
        "predictions": {"predictions": True},
        "start_from": {"start_from": earlier_model(kind)}
        | ({"reward_range": [0, 1]} if kind == "rewards" else {}),
        "drift": {"calendar": {"drift": [{"at": 0.5, "swap": [free, paid]}]}},
    }


def study_with(kind, option, folder, **more):
    """A study with the option, and with what a user would add to make it apply."""
    keys, problem = options(kind)[option], {}
    if KINDS[kind]["job"] == "contextual":
        if option in (*NEEDS_COSTS, "cost_range"):
            keys = {"budget": 2500} | keys
            problem = {} if kind == "sphere" else {"cost": 1}
        if option in ("predictions", "holdout_gets") and KINDS[kind]["problem"]["kind"] == "table":
            problem = {"predicted": {arm: "x" if arm == "a" else "noise" for arm in "abc"}}
    elif option == "cost_per_reward" and "cost" in KINDS[kind]["problem"]:
        problem = {"cost": None}
    return study_of(kind, keys | more, problem, folder=folder)


SETTINGS = {"budgeted": BudgetedSettings.declared(), "contextual": ContextualSettings.declared()}
MATRIX = [
    (kind, option)
    for kind, spec in KINDS.items()
    for option in dict.fromkeys([*SETTINGS[spec["job"]], "arms", "drift"])
]
_NEED_ARMS = ("arms", "constraint", "control", "holdout", "arm_caps", "drift")
_TRIALS = ("budgeted table", "dated table", "trial")
# Kinds, the options that they cannot take, and the cause.
REFUSALS = [
    (
        ["sphere"],
        [*_NEED_ARMS, *NEEDS_COSTS, "cost_range", "cost_per_reward"],
        "arms that have names",
    ),
    (["sphere"], ["holdout_gets"], "arms that have names"),
    ([x for x in KINDS if x not in _TRIALS], ["metrics", "guardrails"], "To study metrics"),
    (["sphere"], ["predictions"], "no model of yours can predict"),
    (["sphere"], ["dim", "features"], "an action is a vector of problem.dim = 3"),
    (["trial", "labels", "rewards", "chances", "declared"], ["dim"], "has named features"),
    (["prices", "network"], ["constraint", "arms"], "sets its own constraint"),
    (["prices", "network", "chapter"], ["cost_per_reward"], "has costs of its own"),
    (["network", "chapter"], ["control", "holdout"], "can cost 1, but it is what people get"),
]
CAUSES = {(k, o): cause for kinds, refused, cause in REFUSALS for k in kinds for o in refused}


@pytest.mark.parametrize(("kind", "option"), CAUSES)
def test_a_refusal_names_the_real_cause(kind, option, tmp_path):
    with pytest.raises(qa.InvalidInput, match=CAUSES[kind, option]):
        study_with(kind, option, tmp_path).check()


@pytest.mark.slow
@pytest.mark.parametrize(("kind", "option"), [pair for pair in MATRIX if pair not in CAUSES])
def test_every_other_option_works(kind, option, tmp_path):
    study_with(kind, option, tmp_path).check()
    summary = study_with(kind, option, tmp_path, runs=1, privacy=False).simulate(workers=1).summary
    assert summary["rounds"] > 0 and None not in (summary["reward"], *summary["baselines"].values())
    assert not re.search(r"\b(nan|inf|None)\b", " ".join(summary["answer"]))


def method_of(result):
    """The page's headings, and its list of what was simulated."""
    blocks = [block for block in result.report._blocks if block["kind"] in ("section", "bullets")]
    lines = [line for block in blocks for line in block.get("lines", [block.get("text")])]
    return [line for line in lines if "free of arm_caps" not in line]


@pytest.mark.parametrize(
    ("kind", "keys"),
    [
        ("budgeted table", {}),
        *(pytest.param(kind, {}, marks=pytest.mark.slow) for kind in list(KINDS)[1:]),
        pytest.param("chapter", {"horizon": None, "budget": 1500}, marks=pytest.mark.slow),
    ],
)
def test_an_option_that_cannot_bind_changes_neither_keys_nor_method(kind, keys, tmp_path):
    idle = {"arm_caps": {str(ARMS.get(kind, "ab")[1]): 10**9}}
    idle = {"half_life": 1e12} if kind == "sphere" else idle
    keys = keys | {
        "runs": 4,
        "privacy": False,
        "policy": "logistic-thompson-2" if kind == "sphere" else "auto",
    }
    plain, capped = (study_of(kind, keys | more, folder=tmp_path).simulate() for more in ({}, idle))
    assert keys_of(plain.summary | {"guarantee": 0}) == keys_of(capped.summary | {"guarantee": 0})
    assert method_of(plain) == method_of(capped)
    assert {name: table.columns for name, table in plain.tables.items()} == {
        name: table.columns for name, table in capped.tables.items()
    }
    one, other = plain.summary, capped.summary
    assert [key for key in one if (one[key] is None) != (other[key] is None)] == []
    # Only the policy's luck differs, since a live bandit learns between batches.
    assert other["baselines"] == pytest.approx(one["baselines"], rel=0.03, abs=0.02)
    assert other["reward_per_person"] == pytest.approx(one["reward_per_person"], rel=0.05, abs=0.03)


@pytest.mark.slow
def test_a_cap_that_cannot_bind_leaves_the_doubt_about_a_table(tmp_path):
    def width(**keys):
        keys |= {"runs": 8, "privacy": False, "horizon": 20_000, "budget": 20_000}
        study = study_of("budgeted table", keys, {"cost": 1}, folder=tmp_path)
        gain = study.simulate().summary["gains"]["random"]
        return gain["high"] - gain["low"]

    assert width(arm_caps={"b": 10**9}) == pytest.approx(width(), rel=0.2)


@pytest.mark.slow
def test_made_up_predictions_are_as_good_as_declared(tmp_path):
    def followed(explained):
        keys = {"predictions": True, "privacy": False}
        problem = {"explained": explained, "personal": 2}
        summary = study_of("declared", keys, problem, folder=tmp_path).simulate().summary
        return summary["baselines"]["predictions"] - summary["baselines"]["best_fixed"]

    assert followed(1) > followed(0.5) > 0.02 > abs(followed(0))


def test_arms_are_short_for_a_constraint(tmp_path):
    def constraint(**keys):
        return study_of("rates", {"arms": list("abc")} | keys, folder=tmp_path).spec.arguments()[
            "constraint"
        ]

    assert constraint().describe() == qa.Uniform(list("abc")).describe()
    assert constraint(constraint={"size": 2}).max_size == 2
    with pytest.raises(qa.InvalidInput, match="both name the arms"):
        constraint(constraint={"arms": ["a"]})
