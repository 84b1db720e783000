import json
import re
import tomllib

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import quietarm as qa
from quietarm import InvalidInput
from quietarm.draft.sheet import Sheet, rounded_out
from quietarm.spec.jobs import read_spec
from quietarm.study.serving import load_service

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

N = 3000
OFFER = RNG.choice(["none", "five", "ten"], N)
AGE = RNG.integers(18, 80, N)
BOUGHT = 1 * (RNG.random(N) < 0.1 + 0.3 * (OFFER != "none") * (AGE < 40))
WORTH = np.select([OFFER == "five", OFFER == "ten"], [5, 10])
EXPORT = pl.DataFrame(
    {
        "userid": RNG.permutation(N) * 7,
        "MarketID": RNG.integers(1, 9, N),
        "sent": [f"2024-03-{day:02}" for day in RNG.integers(1, 29, N)],
        "children": RNG.choice(["0-1", "2-3", "3.5-4", "4-5.5"], N),
        "offer": OFFER,
        "spend": BOUGHT * RNG.integers(10, 90, N),
        "past_spend": RNG.integers(0, 500, N),
        "bought": BOUGHT,
        "minutes": RNG.random(N) + (OFFER == "ten"),
        "age": AGE,
        "remark": [None] * (N - 2) + ["1", "0"],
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


@pytest.mark.slow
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
    assert text.count("# Guess:") == 8
    assert "replace them with declared ones" in text
    code, out, _ = command("simulate", "spec.toml", "--json")
    assert code == 0
    assert json.loads(out)["answer"]


@pytest.mark.slow
def test_a_labelled_table_becomes_a_contextual_spec_that_runs(init, command):
    text = init(PATIENTS)
    problem = tomllib.loads(text)["problem"]
    assert (problem["label"], problem["site"]) == ("drug", "hospital")
    assert problem["features"] == {'age "now"': [18, 89], "ward": ["007", "NA"]}
    assert "too many different values: 'name'" in text
    assert command("simulate", "spec.toml")[0] == 0


def test_a_trial_with_features_becomes_a_spec_for_personalising(init):
    spec = tomllib.loads(text := init(EXPORT))
    problem = spec["problem"]
    assert (spec["job"], spec["control"]) == ("contextual", "none")
    assert (problem["arm"], problem["reward"]) == (["offer"], "bought")
    assert list(problem["features"]) == ["children", "past_spend", "age"]
    assert not {"budget", "cost"} & {*spec, *problem}
    assert "differs between the arms" in text
    assert "nearly empty: 'remark'" in text
    assert 'date = "sent" would' in text


def test_a_free_control_group_is_found_by_its_costs(init):
    table = EXPORT.select(group=pl.Series(WORTH).replace_strict({0: "A", 5: "B", 10: "C"}))
    spec = tomllib.loads(init(table.with_columns(cost=WORTH, bought=BOUGHT), "--horizon", 9000))
    assert (spec["job"], spec["control"], spec["horizon"]) == ("budgeted", "A", 9000)
    assert spec["problem"]["cost_range"] == {"A": [0, 0], "B": [5, 5], "C": [10, 10]}


def test_a_cost_that_is_paid_on_a_sale_becomes_cost_per_reward(init):
    spec = tomllib.loads(init(EXPORT.with_columns(discount=WORTH * BOUGHT), "--budget", 900))
    assert (spec["job"], spec["budget"]) == ("contextual", 900)
    assert spec["cost_per_reward"] == {"five": 5, "none": 0, "ten": 10}


def test_sites_dates_and_the_control_can_be_named(init):
    flags = ["--site", "marketid", "--control", "FIVE", "--date", "sent", "--feature", "age"]
    spec = tomllib.loads(init(EXPORT, *flags))
    assert (spec["control"], spec["horizon"]) == ("five", N // 8)
    assert (spec["problem"]["site"], spec["problem"]["date"]) == ("MarketID", "sent")
    assert list(spec["problem"]["features"]) == ["age"]


def test_a_numbered_site_is_no_feature(init):
    problem = tomllib.loads(init(EXPORT.with_columns(site=np.arange(N) % 20)))["problem"]
    assert problem["site"] == "site"
    assert "site" not in problem["features"]


def test_of_too_many_features_the_telling_ones_stay_wherever_they_stand(init):
    noise = {f"x{j}": np.random.default_rng(j).random(N) for j in range(60)}
    table = pl.DataFrame(noise).hstack(EXPORT.select("offer", "bought", "age"))
    kept = set(tomllib.loads(init(table))["problem"]["features"])
    assert (len(kept), "age" in kept) == (40, True)
    assert set(tomllib.loads(init(table[:, ::-1], "--force"))["problem"]["features"]) == kept


def test_unclear_roles_and_arms_not_given_at_random_are_said(init):
    assert "do not make their roles clear" in (text := init(PATIENTS))
    assert "--arm" in text
    chosen = EXPORT.select("age", "bought", channel=pl.Series(np.where(AGE < 50, "web", "phone")))
    assert "not seem to have been given" in " ".join(init(chosen, "--force").split("\n# "))


@pytest.mark.parametrize("table", [CALLS, EXPORT, PATIENTS])
def test_a_draft_is_served_once_its_ranges_are_declared(init, tmp_path, table):
    lines, path = init(table).splitlines(), tmp_path / "spec.toml"
    with pytest.raises(InvalidInput, match="read from the data"):
        load_service(path).arguments()
    path.write_text("\n".join(line for line in lines if not line.startswith("from_data")))
    served = load_service(path)
    kind = qa.BudgetedBandit if served.job == "budgeted" else qa.ContextualBandit
    served.open(kind, served.store).close()
    (tmp_path / "$export.csv").unlink()
    with served.open(kind, served.store) as bandit:
        assert bandit.guarantee.overlap == (table is not PATIENTS)
        assert bandit.settings.privacy.epsilon == 1
        assert getattr(bandit.settings, "unknown_categories", "missing") == "missing"


def test_hillstrom_as_it_is(init, data_dir):
    spec = tomllib.loads(init(data_dir / "hillstrom/hillstrom.csv.gz"))
    assert spec["arms"] == ["Mens E-Mail", "No E-Mail", "Womens E-Mail"]
    assert (spec["control"], spec["problem"]["reward"]) == ("No E-Mail", "conversion")
    assert not {"visit", "spend"} & {*spec["problem"]["features"], spec["problem"].get("cost")}
    assert len(spec["problem"]["features"]) == 8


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
        (EXPORT, ["--control", "nine"], "not an arm in column 'offer'. Did you mean"),
        (EXPORT.with_columns(cost=WORTH), ["--control", "ten"], "the control costs 10"),
        (EXPORT, ["--horizon", "0"], "--horizon must be"),
        (EXPORT, ["--reward", "age", "--feature", "age"], "two roles"),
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


def letters():
    rng = np.random.default_rng(0)
    arms = rng.choice(["control", "post card", "letter"], 3000)
    return pl.DataFrame(
        {"age": rng.integers(18, 90, 3000), "variant": arms, "bought": rng.integers(0, 2, 3000)}
    )


@pytest.mark.parametrize(
    ("flags", "costs"),
    [
        (["--cost", "post card=0.4", "--cost", "letter=1.5"], (1.5, 0.4)),
        (["--cost", "0.4"], (0.4, 0.4)),
        (["--cost", "letter=1.5", "--cost", "0.4"], (1.5, 0.4)),
    ],
)
@pytest.mark.parametrize("job", ["contextual", "budgeted"])
def test_costs_can_be_given_as_amounts(drafted, flags, costs, job):
    found = drafted(letters(), *flags, "--value", "20", "--job", job)
    assert found.problem["cost"] == {"control": 0, "letter": costs[0], "post card": costs[1]}
    assert "budget" not in found.spec
    spec = drafted(letters(), *flags, "--horizon", "90000", "--job", job).spec
    assert spec["budget"] == pytest.approx(30_000 * sum(costs), rel=0.06)


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["leter=1", "0.4"], "--cost names 'leter', which is no arm. Did you mean 'letter'?"),
        (["letter=1"], "--cost has nothing for the arm 'post card'"),
        (["letter=1", "age"], "both amounts and 'age'"),
        (["letter=-1", "1"], "--cost"),
        (["0"], "every arm free"),
        (["price"], "has no column 'price'"),
    ],
)
def test_wrong_amounts_are_refused(drafted, flags, words):
    assert words in drafted(letters(), *(f"--cost={each}" for each in flags)).error


def test_the_settings_in_a_drafts_comments_work(drafted):
    path = drafted(letters(), "--value", "20").path
    path.write_text(re.sub(r"(?m)^# (cost|window|deadline) =", r"\1 =", path.read_text("utf-8")))
    spec = read_spec(path)
    assert spec.problem.cost == {"letter": 1, "post card": 1} and spec.window < spec.deadline
