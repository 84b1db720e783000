"""One trial, in the shapes of several tools' exports, gives the same arms, people and means.

The columns follow each tool's published schema, with outcomes joined on where it keeps them apart.
The rows are made up.
"""

import re
from datetime import datetime

import numpy as np
import polars as pl
import pytest

N, RNG = 1200, np.random.default_rng(0)
TREATED = RNG.random(N) < 0.5
BOUGHT = RNG.random(N) < np.where(TREATED, 0.3, 0.2)
FIRST = BOUGHT * RNG.integers(500, 9000, N) / 100
SECOND = BOUGHT * (RNG.random(N) < 0.3) * RNG.integers(500, 9000, N) / 100
PEOPLE = pl.DataFrame(
    {
        "who": [f"u{number:05}" for number in RNG.permutation(N)],
        "at": np.datetime64(datetime(2026, 3, 1), "ms") + RNG.integers(0, 8 * 86400, N) * 1000,
        "treated": TREATED,
        "bought": BOUGHT,
        "total": (FIRST + SECOND).round(2),
        "city": RNG.choice(["Köln", "Zürich", "München"], N),
    }
)
who, at, treated, bought, total = map(pl.col, PEOPLE.columns[:5])


def _events(name, rows, hours, amounts=None):
    amount = pl.Series([None] * N if amounts is None else amounts, dtype=pl.Float64)
    later = at + pl.duration(hours=hours)
    return PEOPLE.with_columns(later, kind=pl.lit(name), amount=amount).filter(rows)


# The treated come back more often, so a mean over rows hides their gain.
EVENTS = pl.concat(
    [
        _events("seen", np.ones(N, bool), 0),
        _events("seen", TREATED, 1),
        _events("bought", BOUGHT, 2, FIRST),
        _events("bought", SECOND > 0, 30, SECOND),
    ]
).sample(fraction=1, shuffle=True, seed=0)
seen = pl.col("kind") == "seen"


def either(condition, yes, no):
    return pl.when(condition).then(pl.lit(yes)).otherwise(pl.lit(no))


def row_id(prefix):
    return pl.format(prefix + "{}", pl.int_range(pl.len()))


arm = either(treated, "test", "control")
TOOLS = {
    "tidy": PEOPLE.select(user_id=who, city="city", variant=arm, revenue=total),
    "Optimizely": EVENTS.select(
        uuid=row_id("e"),
        timestamp=at.dt.epoch("ms"),
        account_id=pl.lit(1234),
        visitor_id=who,
        experiment_id=pl.lit(10676850402),
        variation_id=pl.when(seen).then(either(treated, 20461100432, 20461100017)),
        is_holdback=pl.when(seen).then(False),
        revenue="amount",
    ),
    "Google Analytics": EVENTS.select(
        at.dt.strftime("%Y%m%d").alias("event_date"),
        at.dt.epoch("us").alias("event_timestamp"),
        either(seen, "page_view", "purchase").alias("event_name"),
        who.alias("user_pseudo_id"),
        pl.col("city").alias("geo.city"),
        pl.when(seen).then(treated.cast(int)).alias("variation_id"),
        pl.when(seen).then(pl.lit("(not set)")).otherwise(row_id("T")).alias("transaction_id"),
        pl.col("amount").alias("ecommerce.purchase_revenue"),
    ),
    "PostHog": EVENTS.select(
        either(seen, "$feature_flag_called", "purchase").alias("event"),
        who.alias("distinct_id"),
        at.dt.strftime("%Y-%m-%dT%H:%M:%S%.3fZ").alias("timestamp"),
        pl.when(seen).then(pl.lit("new-checkout")).alias("properties.$feature_flag"),
        pl.when(seen).then(arm).alias("properties.$feature_flag_response"),
    ),
    "Statsig": PEOPLE.select(
        name=pl.lit("new_checkout"),
        experiment_group=either(treated, "Test", "Control"),
        first_exposure_utc=at.dt.strftime("%Y-%m-%d %H:%M:%S UTC"),
        first_exposure_pst_date=(at - pl.duration(hours=8)).dt.date(),
        unit_id=who,
        unit_type=pl.lit("userID"),
        revenue=pl.when(bought).then(total.cast(pl.String)).otherwise(pl.lit("NULL")),
    ),
    "Braze": EVENTS.select(
        id=row_id("e"),
        external_user_id=who,
        time=at.dt.epoch("s"),
        event_type=either(seen, "users.canvas.Entry", "users.canvas.Conversion"),
        canvas_variation_id=either(treated, "5f1c", "9ab2"),
        in_control_group=pl.when(seen).then(~treated),
    ),
    "Mailchimp": EVENTS.select(
        campaign_id=pl.lit("42694e9e57"),
        member_id=who,
        combination_id=either(treated, 882, 881),
        action=either(seen, "open", "click"),
        timestamp=at.dt.strftime("%Y-%m-%d %H:%M:%S%.3f +0000"),
        url=pl.when(~seen).then(pl.lit("https://shop.example/")),
    ),
    "REDCap": pl.concat(
        [
            PEOPLE.select(
                record_id=who,
                redcap_event_name=pl.lit("baseline_arm_1"),
                redcap_data_access_group="city",
                treatment=treated.cast(int),
            ),
            PEOPLE.select(
                record_id=who,
                redcap_event_name=pl.lit("day_30_arm_1"),
                redcap_data_access_group="city",
                outcome=bought.cast(int),
            ),
        ],
        how="diagonal",
    ).sort("record_id", maintain_order=True),
    "a German spreadsheet": PEOPLE.select(
        Kundennummer=who,
        Datum=at.dt.strftime("%d.%m.%Y"),
        Stadt="city",
        Kontrollgruppe=either(treated, "FALSCH", "WAHR"),
        Umsatz=pl.when(bought)
        .then(pl.format("{} €", total.cast(pl.String).str.replace(r"\.", ",")))
        .otherwise(pl.lit(" -   € ")),
    ),
}
# The control's name, the other arm's, whether the control can be told, and the reward.
EXPECTED = {
    "tidy": ("control", "test", True, "total"),
    "Optimizely": ("20461100017", "20461100432", False, "total"),
    "Google Analytics": ("0", "1", True, "bought"),
    "PostHog": ("control", "test", True, "bought"),
    "Statsig": ("Control", "Test", True, "total"),
    "Braze": ("9ab2", "5f1c", True, "bought"),
    "Mailchimp": ("881", "882", False, "bought"),
    "REDCap": ("0", "1", True, "bought"),
    "a German spreadsheet": ("WAHR", "FALSCH", True, "total"),
}


def on_windows(table, path):
    text = table.write_csv(separator=";", line_terminator="\r\n", decimal_comma=True)
    path.write_bytes(text.encode("cp1252"))


def as_unicode_text(table, path):
    text = table.write_csv(separator="\t", line_terminator="\r\n")
    path.write_bytes(re.sub(r"2026-03-0?(\d+)(?=\t)", r"3/\1/2026", text).encode("utf-16"))


SAVED = {
    "csv": pl.DataFrame.write_csv,
    "windows": on_windows,
    "unicode text": as_unicode_text,
    "workbook": pl.DataFrame.write_excel,
    "json lines": pl.DataFrame.write_ndjson,
    "parquet": pl.DataFrame.write_parquet,
}


@pytest.mark.parametrize(
    "saved", [pytest.param(way, marks=[pytest.mark.slow] * (way != "windows")) for way in SAVED]
)
@pytest.mark.parametrize("tool", TOOLS)
def test_every_shape_gives_the_tidy_tables_people_and_means(drafted, tmp_path, tool, saved):
    SAVED[saved](TOOLS[tool], path := tmp_path / "export.xlsx")
    found, (control, other, told, reward) = drafted(path), EXPECTED[tool]
    assert found.error is None
    groups = {control: PEOPLE.filter(~treated), other: PEOPLE.filter(treated)}
    assert found.means == {
        name: (rows.height, pytest.approx(rows[reward].mean())) for name, rows in groups.items()
    }
    assert (found.control, found.left_out) == (control if told else None, [])
    assert found.said == "" or (tool == "Mailchimp" and found.said.startswith("'url' all but"))


def test_another_outcome_of_the_same_events_can_be_named(drafted):
    found = drafted(TOOLS["Google Analytics"], "--reward", "ecommerce.purchase_revenue")
    assert found.means["1"][1] == pytest.approx(PEOPLE.filter(treated)["total"].mean())
