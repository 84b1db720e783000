import json
import tomllib

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from quietarm.draft.sheet import Sheet, rounded_out

RNG = np.random.default_rng(0)
CALLS = pl.DataFrame(
    {
        "Customer ID": range(300),
        "Date": [f"2024-03-{day:02}" for day in RNG.integers(1, 29, 300)],
        "Channel": RNG.choice(["<script>", "=1+1", "007"], 300),
        "Cost (EUR)": [f"{cents / 100:.2f} €".replace(".", ",") for cents in range(131, 431)],
        "Converted": RNG.choice(["yes", "no"], 300),
    }
)
PATIENTS = pl.DataFrame(
    {
        "name": [f"Person {row}" for row in range(300)],
        "hospital": RNG.choice(["North", "South"], 300),
        'age "now"': [*map(str, RNG.integers(18, 90, 299)), "?"],
        "ward": RNG.choice(["007", "NA"], 300),
        "drug": RNG.choice(["A", "B", "C"], 300),
    }
)


@pytest.fixture
def init(command, tmp_path, monkeypatch):
    """Run init in an empty folder; gives the spec's text, or the error."""
    monkeypatch.chdir(tmp_path)

    def run(table, *flags):
        if isinstance(table, pl.DataFrame):
            table.write_csv("$export.csv", separator=";")
            table = "$export.csv"
        code, out, error = command("init", table, "--out", "spec.toml", *flags)
        assert code or out == (tmp_path / "spec.toml").read_text(encoding="utf-8")
        return error if code else out

    return run


def test_an_export_of_calls_becomes_a_budgeted_spec_that_runs(init, command):
    text = init(CALLS)
    assert tomllib.loads(text)["problem"] == {
        "kind": "table",
        "arm": ["Channel"],
        "reward": "Converted",
        "cost": "Cost (EUR)",
        "reward_range": [0, 1],
        "cost_range": [0, 4.3],
    }
    assert text.count("# Guess:") == 5
    assert "replace them with declared ones" in text
    code, out, _ = command("simulate", "spec.toml", "--json")
    assert code == 0
    assert json.loads(out)["answer"]


def test_a_labelled_table_becomes_a_contextual_spec_that_runs(init, command):
    text = init(PATIENTS)
    problem = tomllib.loads(text)["problem"]
    assert (problem["label"], problem["site"]) == ("drug", "hospital")
    assert problem["features"] == {'age "now"': [18, 89], "ward": ["007", "NA"]}
    assert "too many different values: 'name'" in text
    assert command("simulate", "spec.toml")[0] == 0


def test_flags_take_the_place_of_guesses(init):
    text = init(CALLS, "--label", "channel", "--decimal", ",")
    spec = tomllib.loads(text)
    assert (spec["problem"]["label"], spec["data"]["decimal"]) == ("Channel", ",")
    assert list(spec["problem"]["features"]) == ["Cost (EUR)", "Converted"]
    assert "right choice" not in text


def test_gaps_are_skipped_openly_unless_that_is_ruled_out(init):
    gappy = CALLS.with_columns(CALLS["Converted"].clone().scatter(7, "maybe"))
    assert "row 9" in init(gappy, "--missing", "refuse")
    assert "Guess: Rows with an empty" in (text := init(gappy))
    assert tomllib.loads(text)["data"]["missing"] == "skip"


def test_an_edited_spec_is_not_overwritten(init, tmp_path):
    (tmp_path / "spec.toml").write_text("# mine")
    assert "--force" in init(CALLS)
    assert (tmp_path / "spec.toml").read_text() == "# mine"
    assert tomllib.loads(init(CALLS, "--force"))["job"] == "budgeted"


@pytest.mark.parametrize(
    ("table", "flags", "message"),
    [
        (CALLS, ["--reward", "profit"], "no column 'profit'. Its columns are"),
        (CALLS, ["--arm", "Channel", "--label", "Converted"], "those of one job"),
        (CALLS, ["--job", "budget"], "Did you mean 'budgeted'"),
        (CALLS, ["--decimal", "x"], "--decimal cannot be 'x'"),
        (CALLS.with_columns(cost=-1), [], "is negative"),
        (CALLS.select("Customer ID", "Date"), [], "no column looks like"),
    ],
)
def test_bad_input_writes_nothing(init, tmp_path, table, flags, message):
    assert message in init(table, *flags)
    assert not (tmp_path / "spec.toml").exists()


@pytest.mark.parametrize(
    ("name", "key", "expected"),
    [
        ("bank_marketing/bank-additional-full.csv.gz", "cost", "duration"),
        ("balance_scale/balance-scale.data", "label", "Res"),
        ("heart_4_hospitals/processed.va.data", "label", "column14"),
        ("mushroom/agaricus-lepiota.data", "label", "column1"),
        ("open_bandit/bts/men/men.csv.gz", "arm", ["item_id"]),
    ],
)
def test_public_tables(init, data_dir, name, key, expected):
    assert tomllib.loads(init(data_dir / name))["problem"][key] == expected


@given(st.text(), st.text())
def test_any_name_stays_text_in_a_spec(key, value):
    sheet = Sheet()
    sheet.guess(value)
    sheet.set(key, [value])
    assert tomllib.loads(sheet.text()) == {key: [value]}


@given(st.floats(-1e30, 1e30), st.floats(-1e30, 1e30))
def test_a_rounded_range_holds_the_exact_one(first, second):
    low, high = rounded_out(*sorted([first, second]))
    assert low <= min(first, second) <= max(first, second) <= high
