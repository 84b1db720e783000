"""Blanks, events, ramps and roles. In each table, 8% of the control buy, and 12% of the others."""

import re

import numpy as np
import polars as pl
import pytest
from pytest import approx

from quietarm.draft import columns, write

N, RNG = 6000, np.random.default_rng(0)
TREATED = RNG.random(N) < 0.5
BOUGHT = 1 * (RNG.random(N) < np.where(TREATED, 0.12, 0.08))
REVENUE = BOUGHT * RNG.gamma(4, 15, N).round(2)
PEOPLE = pl.DataFrame({"user_id": RNG.permutation(N) + 100_000, "age": RNG.integers(18, 80, N)})
TRIAL = PEOPLE.with_columns(variant=np.where(TREATED, "treatment", "control"))
TIDY = TRIAL.with_columns(converted=BOUGHT)
DAY = np.sort(RNG.integers(1, 29, N))
LUCK = RNG.random((3, N))


def only(rows, values):
    """A column that is blank outside these rows."""
    return pl.Series(np.broadcast_to(values, N).tolist()).scatter(np.flatnonzero(~rows), None)


def means(rewards=BOUGHT, control="control", other="treatment", rows=True):
    groups = {control: ~TREATED & rows, other: TREATED & rows}
    return {arm: (own.sum(), approx(rewards[own].mean())) for arm, own in groups.items()}


def test_init_ends_with_what_it_understood(command, tmp_path):
    TIDY.with_columns(converted=only(np.arange(N) >= 7, BOUGHT)).write_csv(tmp_path / "a.csv")
    lines = command("init", tmp_path / "a.csv", "--out", tmp_path)[2].splitlines()
    rows = [BOUGHT[7:][TREATED[7:] == arm] for arm in (False, True)]
    assert [" ".join(line.split()) for line in lines[-7:-2]] == [
        "a.csv: 6,000 rows, 5,993 people.",
        "variant People Mean converted",
        f"control {len(rows[0]):,} {rows[0].mean():.4g} (the control)",
        f"treatment {len(rows[1]):,} {rows[1].mean():.4g}",
        "Left out: 7 rows with a blank in 'converted'.",
    ]


@pytest.mark.parametrize("blank", ["", "NULL", "NA", "#N/A", "\\N", " - "])
def test_blank_revenue_is_none(drafted, blank):
    found = drafted(TRIAL.with_columns(revenue=np.where(BOUGHT, REVENUE.astype(str), blank)))
    assert (found.means, found.problem["blanks"]) == (means(REVENUE), {"revenue": 0})
    assert (found.said, found.problem["reward_range"][0]) == ("", 0)


@pytest.mark.parametrize(
    ("name", "mark"), [("converted", 1), ("converted", "x"), ("converted_at", "2026-03-04")]
)
def test_a_mark_or_a_date_says_that_something_happened(drafted, name, mark):
    assert drafted(TRIAL.with_columns(only(BOUGHT > 0, mark).alias(name))).means == means()


def test_a_reward_that_the_control_could_not_have_is_none_for_it(drafted):
    found = drafted(TRIAL.with_columns(clicked=only(TREATED, BOUGHT)))
    assert found.means == means(BOUGHT * TREATED)


@pytest.mark.parametrize("name", ["converted", "rating"])
def test_unknown_outcomes_are_left_out_with_a_warning(drafted, name):
    known, values = LUCK[0] < 0.8, BOUGHT + (name == "rating")
    table = TRIAL.with_columns(only(known, values).alias(name))
    found = drafted(table)
    assert (found.means, found.problem["blanks"]) == (means(values, rows=known), {name: "skip"})
    assert f"1.25 times too high. A person with a blank '{name}'" in found.said
    assert drafted(table, "--blank", f"{name}=0").means == means(values * known)


def test_skipping_most_rows_on_request_is_warned_of(drafted):
    found = drafted(TRIAL.with_columns(revenue=only(BOUGHT > 0, REVENUE)), "--missing", "skip")
    assert "blanks" not in found.problem
    assert "times too high" in found.said
    assert "90% of the rows are left out" in found.said


def test_a_blank_cost_is_no_cost(drafted):
    found = drafted(TIDY.with_columns(cost=only(TREATED, 5 * BOUGHT)))
    assert (found.means, found.problem["blanks"]) == (means(), {"cost": 0})
    assert found.spec["cost_per_reward"] == {"control": 0, "treatment": 5}


@pytest.mark.parametrize("codes", [["SAVE5"], ["SAVE5", "SAVE10"]])
def test_those_with_no_coupon_are_the_control(drafted, codes):
    coupon = only(TREATED, np.resize(codes, N))
    found = drafted(PEOPLE.with_columns(coupon_code=coupon, purchased=BOUGHT))
    assert (found.control, set(found.means), found.people) == ("none", {"none", *codes}, N)
    assert found.means["none"] == means()["control"]


def test_those_with_no_variant_were_not_in_the_test(drafted):
    found = drafted(TIDY.with_columns(variant=only(LUCK[0] < 0.7, TIDY["variant"])))
    assert found.means == means(rows=LUCK[0] < 0.7)
    assert "--blank 'variant=none'" in found.said


def test_a_coupon_that_only_buyers_have_is_no_arm(drafted):
    table = TIDY.with_columns(coupon=only(BOUGHT > 0, "SAVE5"), variant=np.where(TREATED, "B", "A"))
    assert drafted(table).problem["arm"] == ["variant"]
    assert "Everyone with 'SAVE5' has a reward" in drafted(table, "--arm", "coupon").said


EVENTS = pl.concat([TIDY, TIDY.with_columns(converted=0 * BOUGHT), TIDY.filter(TREATED)])


def test_events_are_merged_into_people(drafted):
    found = drafted(EVENTS)
    assert (found.means, found.rows, found.said) == (means(), EVENTS.height, "")
    assert found.problem["merge"] == {"person": "user_id", "reward": "max"}
    assert drafted(EVENTS, "--no-merge").people == EVENTS.height
    assert drafted(EVENTS.rename({"user_id": "k"}), "--person", "k").means == means()


def test_amounts_are_added_up_unless_each_row_repeats_the_total(drafted):
    whole = TRIAL.with_columns(revenue=REVENUE)
    parts = [TRIAL.with_columns(revenue=REVENUE * share) for share in (0.25, 0.75)]
    for rows in ([whole, whole.filter(TREATED)], parts):
        assert drafted(pl.concat(rows)).means == means(REVENUE)


@pytest.mark.parametrize(("count", "warned"), [(30, False), (900, True)])
def test_those_who_saw_several_arms_are_counted_under_their_first(drafted, count, warned):
    other = TIDY.with_columns(variant=np.where(TREATED, "control", "treatment")).head(count)
    dated = [t.with_columns(date=pl.lit(f"2026-03-{d}")) for t, d in ((other, "20"), (TIDY, "19"))]
    found = drafted(pl.concat(dated))
    assert found.means == means()
    assert f"{count} of 6,000 people saw several arms" in (
        found.said if warned else str(found.notes)
    )


def test_ids_that_are_not_peoples_are_not_merged(drafted):
    numbered = TIDY.with_columns(user_id=pl.int_range(pl.len()).over("variant"))
    rounded = TIDY.with_columns(user_id=pl.format("1.{}E+15", pl.col("user_id") // 10))
    for table, cause in ((numbered, "saw several arms"), (rounded, "spreadsheet has rounded")):
        assert (found := drafted(table)).means == means()
        assert cause in found.said
    assert "row 2, column 'user_id'" in drafted(rounded, "--person", "user_id").error


LATE = DAY > 14
RAMPED = PEOPLE.with_columns(
    variant=np.where(LUCK[0] < np.where(LATE, 0.5, 0.1), "treatment", "control"),
    converted=1 * (LUCK[1] < np.where(LATE, 0.4, 0.04)),
)
STAGES = {
    "iso": ("date", [f"2026-03-{day:02}" for day in DAY]),
    "digits": ("partition", 20260300 + DAY),
    "spreadsheet days": ("Assigned", 46081 + DAY + LUCK[2].round(3) * 0.99),
    "milliseconds": ("ts", ((20512 + DAY + LUCK[2] * 0.99) * 86_400_000).astype(int)),
    "either order": ("date", [f"{day // 3 + 1:02}/03/2026" for day in DAY]),
    "week": ("week", (DAY - 1) // 7),
    "site": ("clinic", np.where(LATE, "North", "South")),
    "country": ("country_code", np.where(LATE, "NO", "SE")),
}


@pytest.mark.parametrize("stage", STAGES)
def test_a_ramped_test_is_compared_within_its_stages(drafted, stage):
    name, values = STAGES[stage]
    found = drafted(RAMPED.with_columns(pl.Series(name, values)))
    control, treatment = found.arms
    assert list(found.problem["within"]) == [name]
    assert treatment["mean_reward"] - control["mean_reward"] > 0.13
    assert abs(treatment["weighted_reward"] - control["weighted_reward"]) < 0.03
    assert f"shares change with '{name}'" in found.said
    assert "at random" not in found.said


def test_a_steady_test_is_not_and_its_dates_are_no_features(drafted):
    dates = [pl.Series(name, values) for name, values in list(STAGES.values())[:4]]
    found = drafted(TIDY.with_columns(dates))
    assert ("within" in found.problem, list(found.problem["features"])) == (False, ["age"])
    assert drafted(TIDY.with_columns(dates), "--within", "date").problem["within"] == {
        "date": "day"
    }


def test_days_without_a_control_are_left_out_with_a_warning(drafted):
    table = TIDY.with_columns(
        date=20260300 + DAY, variant=np.where(TREATED | (DAY > 21), "treatment", "control")
    )
    found = drafted(table)
    assert found.means == means(rows=DAY <= 21)
    assert "whose day of 'date' lacks an arm" in found.said
    apart = drafted(table.with_columns(variant=np.where(LATE, "treatment", "control")))
    assert "this is not corrected" in apart.said


def test_thin_days_are_joined_into_weeks(drafted):
    days = np.datetime64("2026-01-05") + (np.arange(N) * 364 // N)
    rare = LUCK[0] < np.where(np.arange(N) < N / 2, 0.05, 0.15)
    table = TIDY.with_columns(date=days, variant=np.where(rare, "treatment", "control"))
    assert drafted(table).problem["within"] == {"date": "week"}


def test_a_split_far_from_the_stated_one(drafted):
    lossy = TIDY.filter(~TREATED | (LUCK[0] < 0.82))
    assert "too far for chance from an even one" in drafted(lossy).said
    assert "from the stated 'control' 50%" in drafted(lossy, "--split", "even").said
    stated = ["--split", "control=55%", "--split", "Treatment=45%"]
    assert (drafted(lossy, *stated).said, drafted(TIDY, "--split", "even").said) == ("", "")
    assert "from the stated 'control' 55%" in drafted(TIDY, *stated).said
    assert "lacks the arm 'treatment'" in drafted(TIDY, *stated[:2]).error
    assert "as in --split" in drafted(TIDY, "--split", "50/50").error
    assert "that its propensities imply" in drafted(TIDY.with_columns(propensity=0.3)).said


@pytest.mark.parametrize(
    ("name", "values", "control", "other"),
    [
        ("is_control_variant", 1 - TREATED, "1", "0"),
        ("holdout", ~TREATED, "true", "false"),
        ("InControlGroup", only(~TREATED, 1), "1", "0"),
        ("treated", np.where(TREATED, "Y", "N"), "N", "Y"),
        ("discount", np.where(TREATED, "10%", "0%"), "0%", "10%"),
        ("discount_amount", only(TREATED, 7.5), "0", "7.5"),
        ("dose_mg", 20 * TREATED, "0", "20"),
    ],
)
def test_an_arm_may_be_a_flag_or_an_amount(drafted, name, values, control, other):
    device = np.where(LUCK[0] < 0.5, "phone", "desktop")
    found = drafted(PEOPLE.with_columns(pl.Series(name, values), device=device, bought=BOUGHT))
    assert (found.means, found.control, found.said) == (means(BOUGHT, control, other), control, "")


def test_an_amount_can_be_both_the_arm_and_its_cost(drafted):
    table = PEOPLE.with_columns(bonus=5 * TREATED, bought=BOUGHT)
    found = drafted(table, "--arm", "bonus", "--cost", "bonus")
    assert found.problem["cost_range"] == {"0": [0, 0], "5": [5, 5]}


def test_those_held_out_are_the_control_whatever_their_variant(drafted):
    table = TIDY.with_columns(variant=np.where(LUCK[0] < 0.5, "A", "B"), is_holdback=~TREATED)
    found = drafted(table)
    assert (found.control, set(found.means)) == ("held out", {"A", "B", "held out"})
    assert found.means["held out"] == means()["control"]


def test_a_column_that_gives_the_reward_away_is_named(drafted):
    table = TIDY.with_columns(pages=np.random.default_rng(1).poisson(3 + 6 * BOUGHT))
    found = drafted(table)
    assert "'pages' all but gives the reward away" in found.said
    assert list(found.problem["features"]) == ["age"]
    kept = drafted(table, "--feature", "pages")
    assert (list(kept.problem["features"]), "gives the reward away" in kept.said) == (
        ["pages"],
        True,
    )


def test_a_reward_in_words(drafted):
    found = drafted(TRIAL.with_columns(status=np.where(BOUGHT, "Converted", "Not converted")))
    assert found.means == means()
    table = TRIAL.with_columns(outcome=np.where(BOUGHT, "won", "lost"))
    assert "--reward 'outcome=won'" in drafted(table).error
    assert drafted(table, "--reward", "outcome=Won").means == means()
    assert "Did you mean 'won'" in drafted(table, "--reward", "outcome=wonn").error


@pytest.mark.parametrize(
    ("table", "doubt"),
    [
        (TRIAL.with_columns(z=BOUGHT), "'z' is taken. If it is not .* --reward"),
        (
            TIDY.with_columns(offer=np.where(LUCK[0] < 0.5, "x", "y")),
            "'offer' could be too.* --arm",
        ),
        (TIDY.with_columns(revenue=0), "since 'revenue' never varies.* --reward"),
        (TIDY.with_columns(experiment_id=np.where(LATE, "x", "y")), "2 experiments.* --arm"),
    ],
)
def test_a_role_in_doubt_is_said_with_its_flag(drafted, table, doubt):
    assert re.search(doubt, drafted(table).said)


def test_a_large_table_is_guessed_from_a_sample_but_counted_in_full(drafted, monkeypatch):
    monkeypatch.setattr(columns, "SAMPLE_ROWS", 500)
    monkeypatch.setattr(write, "MOST_CELLS", 9000)
    last = np.arange(N) == N - 1
    table = TIDY.with_columns(
        variant=np.where(np.arange(N) < 3, "rare", TIDY["variant"]),
        revenue=np.where(last, 9999, REVENUE),
        device=np.where(last, "watch", np.where(LUCK[0] < 0.5, "phone", "desktop")),
    )
    found = drafted(table)
    assert found.error is None
    assert (found.people, found.means["rare"][0]) == (N, 3)
    assert "takes at most 3,000 people" in found.said
    assert found.problem["reward_range"] == [0, 10_000]
    assert found.problem["features"]["device"] == ["desktop", "phone", "watch"]
    refund = table.with_columns(cost=np.where(last, -1, table["variant"] != "control"))
    assert "row 6001, column 'cost'" in drafted(refund).error


def test_less_churn_is_better(drafted):
    found = drafted(table := TRIAL.with_columns(churned=BOUGHT, visits=DAY))
    assert (found.spec["minimize"], found.minimize, found.means) == (True, True, means())
    assert "minimize" not in drafted(table, "--no-minimize").spec
    assert "minimize" not in drafted(TRIAL.with_columns(not_churned=BOUGHT)).spec
    assert drafted(TRIAL.with_columns(status=np.where(BOUGHT, "Cancelled", "Active"))).minimize
    assert drafted(TIDY, "--minimize").spec["minimize"]
