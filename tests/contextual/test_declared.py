"""Planning a federation without pooling its sites' rows."""

import json

import numpy as np
import polars as pl
import pytest

import quietarm as qa
from quietarm._random import new_stream
from quietarm.algorithms.linear.sums import SENSITIVITY, unpack
from quietarm.privacy.seeded import SeededNoise
from quietarm.settings.inputs import Inputs
from quietarm.simulate.contextual import summaries
from quietarm.simulate.contextual.from_spec import problem_from
from quietarm.simulate.contextual.summaries import summarise
from quietarm.spec.jobs import read_spec
from quietarm.study.summarising import summarise_table
from quietarm.tables import ReadOptions
from tests.network.world import NoNoise

FEATURES = {"age": (20, 80), "sex": ["f", "m"]}
HEAD = """
job = "contextual"
runs = 3
arms = ["call", "letter"]
features = { age = [20, 80], sex = ["f", "m"] }
privacy = { epsilon = [1.0, 3.0] }
sweep = { sites = [], syncs = [] }
federation = { aggregation = "secure" }
[problem]
kind = "declared"
[problem.sites]
"""
RATES = """
oslo = { people = 3000, rates = { call = 0.3, letter = 0.1 } }
bonn = { people = 1000, rates = { call = 0.2, letter = 0.15 } }
lyon = { people = 500, rates = { call = 0.3, letter = 0.1 } }
"""


@pytest.fixture
def spec(tmp_path):
    def write(text):
        (path := tmp_path / "study.toml").write_text(text)
        return path

    return write


def past_people(count, slope, oldest=80, seed=0):
    random = np.random.default_rng(seed)
    age, called = random.uniform(20, oldest, count), random.random(count) < 0.5
    chance = 0.3 + slope * (age - 50) / 30 * np.where(called, 1, -1)
    return pl.DataFrame(
        {
            "age": age,
            "sex": random.choice(["f", "m"], count),
            "given": np.where(called, "call", "letter"),
            "came": (random.random(count) < chance).astype(int),
        }
    )


def summarised(spec, tables):
    inputs, lines = Inputs(None, ["call", "letter"], FEATURES, (0, 1), 1.0, None), []
    for site, table in enumerate(tables):
        rows = inputs.scaled(inputs.rows(table, ""), "")
        arms, noise = (table["given"] == "letter").to_numpy() * 1, SeededNoise(new_stream(site, 2))
        made, _ = summarise(
            inputs,
            qa.Privacy(1.0),
            rows,
            arms,
            table["came"].to_numpy(),
            noise=noise,
        )
        spec("").with_name(f"{site}.json").write_text(made.model_dump_json())
        lines.append(f's{site} = {{ summary = "{site}.json" }}')
    return read_spec(spec(HEAD + "\n".join(lines)))


def slopes(study, seed):
    """How much more a call than a letter earns at each site, from the middle age to the oldest."""
    drawn = problem_from(study, seed)
    age, gain = drawn.rows[:, 0] / np.abs(drawn.rows[:, 0]).max(), drawn.rewards @ [0.5, -0.5]
    sites = [drawn.origin == site for site in range(drawn.sites)]
    return [np.polyfit(age[own], gain[own], 1)[0] for own in sites]


def test_made_up_people_have_the_declared_sizes_and_rates(spec):
    problems = [problem_from(read_spec(spec(HEAD + RATES)), seed) for seed in (0, 1)]
    assert problems[0].horizons().tolist() == [3000, 1000, 500]
    for problem in problems:
        chances = (problem.rewards.reshape(3, -1, 2) + 1) / 2
        declared = np.array([[0.3, 0.1], [0.2, 0.15], [0.3, 0.1]])
        assert chances.mean(axis=1) == pytest.approx(declared, abs=1e-4)
        assert np.log(chances / (1 - chances)).std(axis=1) == pytest.approx(np.full((3, 2), 0.5))
    assert not np.allclose(problems[0].rewards, problems[1].rewards)


@pytest.mark.slow
def test_three_members_are_not_promised_a_gain_from_masks(spec, command):
    def regrets(text):
        summary = json.loads(command("simulate", spec(text), "--json", "--workers", 1)[1])
        at_one = [row for row in summary["settings"] if row["epsilon"] == 1]
        return summary, {row["way"]: row["regret"] for row in at_one}

    summary, regret = regrets(HEAD + RATES)
    assert (summary["quorum"], regret["secure"]) == (2, regret["plain"])
    assert "saves no noise" in summary["notes"][-1]
    assert [site["site"] for site in summary["sites"]] == ["oslo", "bonn", "lyon"]
    summary, regret = regrets(HEAD.replace('"secure"', '"secure", quorum = 3') + RATES)
    assert (summary["quorum"], regret["secure"] != regret["plain"]) == (3, True)


def test_summaries_give_back_each_sites_people_and_effects(spec):
    tables = [past_people(20_000, 0.15), past_people(20_000, -0.15, oldest=50, seed=1)]
    problem = problem_from(study := summarised(spec, tables))
    ages = 50 + 30 * problem.rows[:, 0] / np.abs(problem.rows[:, 0]).max()
    assert ages.reshape(2, -1).mean(axis=1) == pytest.approx([50, 35], abs=2)
    drawn = np.mean([slopes(study, seed) for seed in range(10)], axis=0)
    assert drawn == pytest.approx([0.3, -0.3], abs=0.1)


def test_noise_does_not_make_small_sites_look_unlike(spec):
    study = summarised(spec, [past_people(1500, 0.15, seed=seed) for seed in range(8)])
    drawn = np.array([slopes(study, seed) for seed in range(10)])
    assert drawn.mean() == pytest.approx(0.3, abs=0.08)
    assert drawn.std(axis=1).mean() < 0.06


@pytest.mark.parametrize("columns", [["--arm", "given", "--reward", "came"], ["--label", "given"]])
def test_one_command_makes_a_summary_that_holds_no_row(spec, command, tmp_path, columns):
    path = spec(HEAD + 'oslo = { summary = "oslo.json", people = 9000 }')
    past_people(2000, 0.15).write_csv(table := tmp_path / "oslo.csv")
    arguments = ["federation", "summary", table, "--spec", path, *columns]
    code, printed, _ = command(*arguments, "--out", out := tmp_path / "oslo.json")
    summary = json.loads(out.read_text())
    assert (code, "ε = 1," in printed) == (0, True)
    assert (summary["people"], len(summary["sums"])) == (pytest.approx(2000, abs=500), 28)
    assert "spend ε again" in command(*arguments, "--out", out)[2]
    command(*arguments, "--out", again := tmp_path / "again.json")
    assert json.loads(again.read_text())["sums"] != summary["sums"]
    assert problem_from(read_spec(path)).horizon == 9000
    other = spec(path.read_text().replace("[20, 80]", "[20, 90]"))
    assert "other settings than the spec has: features." in command("simulate", other)[2]


@pytest.mark.parametrize("row", ["30,5;f;call;1", "30;F ;visit;1", "n/a;x;call;maybe", "é;;;"])
def test_one_odd_row_changes_nobody_elses_part(spec, tmp_path, monkeypatch, row):
    monkeypatch.setattr(summaries, "SecureNoise", NoNoise)
    path, made = spec(HEAD), []
    for last in ("40.5;m;call;y", row):
        lines = ["age;sex;given;came", *["30.250;f;call;y", "60.500;m;call;n"] * 50, last]
        (table := tmp_path / "site.csv").write_text("\n".join(lines), encoding="utf-8")
        columns = {"arm": "given", "reward": "came", "label": None}
        made.append(summarise_table(table, ReadOptions(), path, **columns)[0])
    assert made[0].people == 101
    assert 0 < np.linalg.norm(np.subtract(made[0].sums, made[1].sums)) <= SENSITIVITY
    with pytest.raises(qa.InvalidInput, match="nor are most cells"):
        summarise_table(table, ReadOptions(), path, **columns | {"arm": "age"})


@pytest.mark.parametrize("row", [";;;", "", "years;sex;arm;answer", "age;sex;given;came"])
@pytest.mark.parametrize("place", [1, 50, 101])
def test_a_summary_shows_a_row_through_its_noisy_sums_alone(
    spec, tmp_path, monkeypatch, row, place
):
    sums = []
    monkeypatch.setattr(summaries, "SecureNoise", lambda: SeededNoise(new_stream(0, 2)))
    for own in ("40.5;m;call;y", row):
        lines = ["age;sex;given;came", *["30.250;f;call;y", "60.500;m;call;n"] * 50]
        lines.insert(place, own)
        (table := tmp_path / "site.csv").write_text("\n".join(lines), encoding="utf-8")
        columns = {"arm": "given", "reward": "came", "label": None}
        made = summarise_table(table, ReadOptions(), spec(HEAD), **columns)[0]
        inputs = Inputs(None, ["call", "letter"], FEATURES, (0, 1), 1.0, None)
        gram = unpack(np.array(made.sums), inputs.shape, 0.0).gram
        assert made.people == max(round(gram[:, -1, -1].sum() / inputs.scaling.constant**2), 1)
        sums.append(made.sums)
    assert 0 < np.linalg.norm(np.subtract(*sums)) <= SENSITIVITY


def test_a_summary_with_an_exact_count_still_opens(spec):
    summarised(spec, [past_people(500, 0.15)])
    path = spec(HEAD + 'oslo = { summary = "0.json" }')
    file = path.with_name("0.json")
    file.write_text(json.dumps(json.loads(file.read_text()) | {"format": 1, "people": 500}))
    assert problem_from(read_spec(path)).horizon == 500


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (HEAD + RATES.replace("letter = 0.15", "leter = 0.15"), "Did you mean 'letter'"),
        (HEAD + RATES.replace(", letter = 0.15", ""), "lacks the arm 'letter'"),
        (HEAD + RATES.replace("0.15", "15"), "rates.letter"),
        (HEAD + RATES.replace("people = 500, ", ""), "either people and rates"),
        (HEAD + RATES + 'bern = { summary = "study.toml" }', "one kind for all"),
        (HEAD + 'bern = { summary = "study.toml" }', "is not a file from"),
        (HEAD + 'bern = { summary = "gone.json" }', "gone.json"),
        (HEAD.replace('arms = ["call", "letter"]', "") + RATES, "arms must be declared"),
        (HEAD.replace('"secure"', '"secure", quorum = 4') + RATES, "only 3 sites"),
    ],
    ids=lambda value: value if len(value) < 40 else "",
)
def test_bad_declarations_get_one_message(spec, command, text, message):
    code, _, error = command("simulate", spec(text), "--workers", 1)
    assert code == 2
    assert message in error
