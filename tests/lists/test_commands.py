"""`quietarm decide` and `quietarm feedback`."""

import re
import subprocess
import sys
from pathlib import Path

import polars as pl
import pytest

import quietarm as qa
from benchmarks.servers import CALLER, OPERATOR
from quietarm.study.serving import load_service
from tests.lists.conftest import LIST, SPECS, tomorrow

ARMS = ["none", "five", "ten"]
ORDERS = f"""order,customer,time,amount
A1,0001,{tomorrow().isoformat()},20.5
A2,0001,{tomorrow(1).isoformat()},30
A3,1,{tomorrow().isoformat()},40
A4,,{tomorrow().isoformat()},40
A5,0002,{tomorrow(-48).isoformat()},40
A6,0003,{tomorrow().isoformat()},900
"""


@pytest.mark.parametrize("kind", SPECS)
@pytest.mark.parametrize("place", ["spec", "postgres", "service"])
def test_a_night_and_its_orders(shop, kind, place, request, monkeypatch):
    shop.start(kind)
    source = "shop.toml"
    if place != "spec":
        make = qa.BudgetedBandit if kind == "budgeted" else qa.ContextualBandit
        arguments = load_service(Path(source)).arguments() | {"store": None}
    if place == "postgres":
        source = request.getfixturevalue("postgres").new_database()
        make(**arguments | {"store": source}).close()
    elif place == "service":
        source = request.getfixturevalue("serving")(make(**arguments), max_batch=3).url
        monkeypatch.setenv("QUIETARM_CALLER_TOKEN", CALLER)
        monkeypatch.setenv("QUIETARM_OPERATOR_TOKEN", OPERATOR)

    result, offers = shop.decide(source=source), shop.read()
    assert list(offers[0]) == ["customer", "id", "arm", "holdout"]
    assert [(x["customer"], x["id"]) for x in offers] == [(f"{n:04}", str(n)) for n in range(1, 41)]
    held = [each["arm"] for each in offers if each["holdout"] == "true"]
    assert held == ["none"] * result["held_out"] and result["new"] == sum(result["arms"].values())

    for taken in (3, 0):
        receipt = shop.feedback("--out", "left.csv", text=ORDERS, source=source)
        assert (receipt["taken"], receipt["clipped"]) == (taken, taken // 3)
        assert (receipt["rows"]["strangers"], receipt["rows"]["outside"]) == ([4, 5], [6])
    assert [tuple(each.values()) for each in shop.read("left.csv")][1:3] == [
        ("3", "0001", "A2", "repeated"),
        ("4", "1", "A3", "strangers"),
    ]
    books = shop.books(source)
    assert shop.decide(source=source)["new"] == 0 and shop.read() == offers
    assert shop.books(source) == books and books["settled"] == 2
    assert shop.decide("--name", "tuesday", source=source)["new"] == 40


def test_what_makes_a_list_the_same_one(shop):
    header, *rows = LIST.splitlines(keepends=True)
    shop.decide()
    offers = shop.read()
    assert shop.decide(text="".join([header, *rows[::-1]]), file="again.csv")["new"] == 0
    assert shop.read() == offers[::-1]
    changed = LIST.replace("61.75", "62")
    assert shop.decide("--name", "monday", text=LIST)["new"] == 40
    assert shop.decide("--name", "monday", text=changed)["new"] == 0
    assert "a new name" in shop.decide("--name", "monday", text=LIST + "0099,1,Oslo\n")
    assert shop.decide(text=changed)["new"] == 40


def test_ids_stay_text_and_a_repeated_person_has_one_decision(shop, command):
    ids = ["007", "7", "ab", "AB", "=1+1", "007"]
    result = shop.decide(text="customer,spend,city\n" + "".join(f"{x},1,oslo \n" for x in ids))
    assert result["new"] == 5 and "repeats a person in 1" in result["warnings"][0]
    assert [(x["customer"], x["id"]) for x in shop.read()][-2:] == [("'=1+1", "5"), ("007", "1")]
    assert command("erase", "shop.toml", "ab")[0] == 0
    said = command("decide", "shop.db", "list.csv", "--person", "customer", "--out", "o.parquet")[1]
    offers = pl.read_parquet("o.parquet")
    assert offers["customer"].to_list() == ids and offers["id"].to_list() == [1, 2, None, 4, 5, 1]
    assert "nothing new was decided or spent" in said


def test_a_new_category_need_not_cost_the_night(shop):
    shop.decide()
    tonight = LIST.replace("Oslo", "Bonn", 2)
    assert "list.csv, row 4, column 'city': 'Bonn' is not one" in shop.decide(text=tonight)
    shop.start(more='unknown_categories = "missing"\n')
    result = shop.decide()
    assert result["new"] == 40 and "missing, in 2 rows" in result["warnings"][0]


def test_a_specs_warm_start_comes_before_the_first_list_and_only_once(shop):
    rows = (f"{n},Oslo,{arm},{400 * (arm == 'ten')}\n" for n in range(300) for arm in ARMS)
    Path("past.csv").write_text("spend,city,arm,sales\n" + "".join(rows))
    table = 'data.path = "past.csv"\nproblem = { kind = "table", arm = "arm", reward = "sales" }\n'
    shop.start(more=f"privacy = false\nwarm_start = {{}}\n{table}")
    result = shop.decide(text=LIST.replace("Köln", "Oslo"))
    assert result["arms"]["ten"] > 0.7 * (40 - result["held_out"])
    Path("past.csv").unlink()
    assert shop.decide("--name", "tuesday")["new"] == 40


def test_eligibility_predictions_and_features_without_names(shop):
    Path("shop.toml").write_text('job = "contextual"\ndim = 1\narms = [1, 2]\npredictions = true')
    text = "customer,x,p1,p2,may 1,may 2\na,0.1,0.9,0,no,yes\nb,0.2,0,0.9,yes,no\n"
    assert "each with --feature" in shop.decide(text=text)
    assert "no column '1'" in shop.decide("--feature", "x")
    shop.decide("--feature", "x", "--predicted", "p{arm}", "--allowed", "may_{arm}")
    assert [each["arm"] for each in shop.read()] == ["2", "1"]


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("customer,", "client,", "list.csv has no column 'customer'"),
        (",spend", ",spent", "list.csv has no column 'spend'"),
        ("0040,", ",", "row 41, column 'customer': there is no id"),
        ("0040,", "1.23457E+11,", "row 41, column 'customer': '1.23457E+11' has lost digits"),
        ("2450.5", "lots", "row 41, column 'spend': 'lots' is not a number"),
    ],
)
def test_a_bad_list_decides_nothing(shop, old, new, cause):
    assert cause in shop.decide(text=LIST.replace(old, new))
    assert not Path("offers.csv").exists()
    assert shop.decide(text=LIST)["new"] == 40 and shop.read()[0]["id"] == "1"


def test_a_bad_place_for_the_offers_decides_nothing(shop):
    assert "is the file that is read" in shop.decide("--out", "list.csv")
    assert ".csv or .parquet" in shop.decide("--out", "offers.xlsx")
    assert "no store" in shop.feedback(text=ORDERS) and not Path("shop.db").exists()


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("A9,0001,soon,1", "row 8, column 'time': 'soon' is not a time"),
        ("A9,0001,,1", "row 8, column 'time': the cell is empty"),
        ("A9,0001,10:30,1", "row 8, column 'time': '10:30' is not a date"),
        ("A9,0001,{tomorrow},", "row 8, column 'amount': the cell is empty"),
        (",0001,{tomorrow},1", "row 8, column 'order': there is no id"),
    ],
)
def test_a_bad_order_books_nothing(shop, row, cause):
    shop.decide()
    assert cause in shop.feedback(text=ORDERS + row.format(tomorrow=tomorrow().isoformat()))
    assert shop.books()["settled"] == 0
    if "10:30" not in row:
        assert shop.feedback("--missing", "skip")["taken"] == 3


def test_feedback_warns_of_order_lines_and_of_ids_that_match_nobody(shop):
    shop.decide()
    assert "order's lines" in shop.feedback(text=ORDERS.replace("A2", "A1"))["warnings"][0]
    assert "leading zeros" in shop.feedback(text=ORDERS.replace(",000", ","))["warnings"][0]


KILLED = """
import os, signal, sys
from quietarm.cli import main
from quietarm.live import event_rows
from quietarm.store.sql import SqlRecords

def commit(records, only_reading, usual=SqlRecords.commit):
    changed = records._wrote
    if sys.argv[1] == "after" or not changed:
        usual(records, only_reading)
    if changed:
        os.kill(os.getpid(), signal.SIGKILL)

SqlRecords.commit, event_rows.PIECE = commit, 1
main(sys.argv[2:])
"""


@pytest.mark.slow
@pytest.mark.parametrize("when", ["before", "after"])
def test_a_kill_around_a_commit_loses_and_doubles_nothing(shop, when):
    def killed(*arguments):
        words = [sys.executable, "-c", KILLED, when, *arguments, "--person", "customer"]
        assert subprocess.run(words).returncode == -9

    shop.start(more="log = true\n")
    Path("orders.csv").write_text(ORDERS)
    killed("decide", "shop.toml", "list.csv", "--out", "offers.csv")
    assert not Path("offers.csv").exists()
    assert shop.decide()["new"] == 40 * (when == "before") and len(shop.read()) == 40
    columns = "--at", "time", "--event", "order", "--reward", "amount"
    killed("feedback", "shop.toml", "orders.csv", *columns)
    assert shop.feedback()["repeated"] == (when == "after")
    with qa.ContextualBandit.reopen("shop.db", clock=tomorrow(400).timestamp) as bandit:
        bandit.confirm_clock()
        assert bandit.operator_log()["reward"].to_list() == [50.5, 0, 900] + [0] * 37  # as reported


@pytest.mark.parametrize("kind", SPECS)
def test_a_list_says_who_went_without_and_money_can_be_added(shop, command, kind):
    spec = SPECS[kind].replace("100_000", "20").replace("holdout = 0.2", "privacy = false")
    Path("shop.toml").write_text(spec, "utf-8")
    shop.decide()
    before = shop.books()["unfunded"]
    warnings = shop.decide("--name", "tuesday")["warnings"]
    assert (unfunded := shop.books()["unfunded"] - before) > 0
    assert any(x.startswith(f"{unfunded} of these people got the control") for x in warnings)

    Path("shop.toml").write_text(spec.replace("budget = 20", "budget = 900"), "utf-8")
    assert "run `quietarm budget shop.toml`" in shop.decide("--name", "friday")
    assert "and not shop.toml's budget." in command("readout", "shop.toml")[1]
    Path("shop.toml").write_text(spec, "utf-8")
    assert command("budget", "shop.toml", "--top-up", "980")[1] == "The budget is 1,000.\n"
    assert "shop.toml's" not in command("readout", "shop.toml")[1]
    assert command("budget", "shop.toml", "--lower-to", "900", "--json")[1] == '{"budget": 900.0}\n'
    spent = shop.books()["spent"]
    assert "A cost of 7.5 is" in command("budget", "shop.db", "--book-cost", "7.5")[1]
    assert shop.books()["spent"] == spent + 7.5
    assert "Give one of" in command("budget", "shop.toml")[2]


def test_values_beyond_a_range_are_counted(shop):
    result = shop.decide(text=LIST.replace("61.75", "6175"))
    assert not result["warnings"] and result["notes"][-1] == (
        "list.csv, row 2, column 'spend': 6,175 is outside the campaign's range of 0 to 5,000. "
        "Such values count as the nearest end, in 1 row."
    )
    in_cents = "customer,spend,city\n" + "".join(f"n{n},{n}000,Oslo\n" for n in range(10))
    assert "in 4 rows. Check that the column" in shop.decide(text=in_cents)["warnings"][0]


def test_a_backup_that_is_used_says_so(shop, command):
    assert not shop.decide()["warnings"]
    command("backup", "shop.toml", "copy.db")
    assert "is a copy" in shop.decide("--name", "next", source="copy.db")["warnings"][-1]
    assert "is a copy" in shop.feedback(text=ORDERS, source="copy.db")["warnings"][-1]


def test_the_first_list_warns_of_a_missing_deadline(shop):
    Path("shop.toml").write_text(re.sub("(deadline|window) = .*", "", SPECS["contextual"]), "utf-8")
    assert "has no deadline" in shop.decide()["warnings"][0]
    assert "deadline" in shop.feedback(text=ORDERS)


def test_a_night_after_the_deadline_warns_of_late_orders_alone(shop, command):
    arguments = load_service(Path("shop.toml")).arguments()
    with qa.ContextualBandit(**arguments, clock=lambda: tomorrow(-18 * 24).timestamp()) as bandit:
        bandit.decide(context={"spend": 1, "city": "Oslo"}, person="early")
    header = "order,customer,time,amount\n"
    code, _, aside = command("budget", "shop.toml", "--top-up", "1")
    assert (code, aside) == (0, "")
    late = shop.feedback(text=f"{header}B1,early,{tomorrow(-17 * 24).isoformat()},5\n")
    assert late["late"] == 1 and "as 1 of these events were" in late["warnings"][0]
    assert not shop.decide()["warnings"]
    early = shop.feedback(text=f"{header}B2,0001,{tomorrow(-48).isoformat()},5\n")
    assert "their time zone" in early["warnings"][0]


def test_a_campaign_outlives_the_file_that_it_started_from(shop, command):
    shop.decide()
    command("readout", "shop.toml", "--out", "readout")
    Path("next.toml").write_text(
        f'start_from = "readout/model.json"\n{SPECS["contextual"]}', "utf-8"
    )
    assert shop.decide(source="next.toml")["new"] == 40
    model = Path("readout/model.json").read_text("utf-8")
    command("readout", "next.toml", "--out", "readout")
    assert Path("readout/model.json").read_text("utf-8") != model
    assert shop.decide("--name", "tuesday", source="next.toml")["new"] == 40
    Path("readout/model.json").unlink()
    assert shop.decide("--name", "friday", source="next.toml")["new"] == 40


def test_starting_from_a_model_and_a_table_is_questioned_once(shop, command):
    shop.decide()
    command("readout", "shop.toml", "--out", "readout")
    Path("past.csv").write_text("spend,city,arm,sales\n" + "1,Oslo,ten,9\n" * 50)
    table = 'data.path = "past.csv"\nproblem = { kind = "table", arm = "arm", reward = "sales" }\n'
    both = f'start_from = "readout/model.json"\nwarm_start = {{}}\n{table}'
    Path("next.toml").write_text(both + SPECS["contextual"], "utf-8")
    flags = "next.toml", "list.csv", "--person", "customer", "--out", "offers.csv"
    assert ["count twice" in command("decide", *flags)[2] for _ in range(2)] == [True, False]
