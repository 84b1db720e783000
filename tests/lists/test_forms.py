"""Lists and order files as Windows and spreadsheets save them."""

import csv
import io
from datetime import timedelta
from pathlib import Path
from zoneinfo import ZoneInfo

import polars as pl
import pytest

import quietarm as qa
from tests.lists.conftest import LIST, tomorrow

PEOPLE = pl.read_csv(LIST.encode(), schema_overrides={"customer": pl.String})


def orders():
    """Half-hourly around the end of the window, by the clocks of Oslo."""
    end = tomorrow(13 * 24).astimezone(ZoneInfo("Europe/Oslo")).replace(tzinfo=None)
    return pl.DataFrame(
        {
            "order": [10_001, 10_002, 10_003, 10_004],
            "customer": ["0001", "0001", "0002", "0003"],
            "time": [end + timedelta(minutes=each) for each in (-2000, -45, -15, 15)],
            "amount": [1234.5, -1000.25, 20, 7],
        }
    )


def text(frame, number=str, time="%Y-%m-%d %H:%M:%S", **dialect):
    def cell(x):
        return number(x) if type(x) is float else f"{x:{time}}" if hasattr(x, "hour") else x

    csv.writer(out := io.StringIO(), **dialect).writerows(
        [frame.columns, *(map(cell, row) for row in frame.rows())]
    )
    return out.getvalue()


def german(frame):
    swap = str.maketrans(".,", ",.")
    return text(frame, lambda x: f"{x:,.2f} €".translate(swap), "%d.%m.%Y %H:%M", delimiter=";")


def saved(write):
    def save(frame):
        write(frame, out := io.BytesIO())
        return out.getvalue()

    return save


def guarded(frame):
    return frame.with_columns(pl.format('="{}"', "customer").alias("customer"))


FORMS = {
    "Excel's UTF-8": lambda frame: text(frame).encode("utf-8-sig"),
    "Unicode text": lambda frame: text(frame, delimiter="\t").encode("utf-16"),
    "German Windows": lambda frame: german(frame).encode("cp1252"),
    "sep= and a title": lambda frame: f"sep=;\r\nTonight\r\n\r\n{german(frame)};;\r\n".encode(),
    "guarded ids": lambda frame: text(guarded(frame)).encode(),
    "quoted capitals": lambda frame: text(frame, quoting=csv.QUOTE_ALL).upper().encode(),
    "workbook": saved(pl.DataFrame.write_excel),
    "Parquet": saved(pl.DataFrame.write_parquet),
    "JSON Lines": saved(pl.DataFrame.write_ndjson),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_is_the_same_list_and_the_same_orders(shop, form):
    shop.start(more='timezone = "Europe/Oslo"\nlog = true\n')
    shop.decide()
    offers = [list(row.values()) for row in shop.read()]
    Path("list").write_bytes(FORMS[form](PEOPLE))
    assert shop.decide(file="list")["new"] == 0
    assert [list(row.values()) for row in shop.read()] == offers

    Path("orders").write_bytes(FORMS[form](orders()))
    receipt = shop.feedback("--day-first", file="orders")
    assert (receipt["taken"], receipt["outside"]) == (3, 1)
    assert shop.feedback(text=text(orders()))["repeated"] == 3
    with qa.ContextualBandit.reopen("shop.db", clock=tomorrow(400).timestamp) as bandit:
        bandit.confirm_clock()
        assert bandit.operator_log()["reward"].to_list()[:3] == [234.25, 20, 0]


@pytest.mark.parametrize("form", ["Excel's UTF-8", "workbook", "Parquet"])
def test_a_date_alone_counts_on_the_day_of_its_decision(shop, form):
    shop.decide()
    dated = orders().with_columns(time=tomorrow(-24).date())
    Path("orders").write_bytes(FORMS[form](dated))
    receipt = shop.feedback(file="orders")
    assert receipt["taken"] == 4 and "end of that day" in receipt["notes"][-1]


def test_ids_that_were_numbers_on_their_way(shop):
    shop.start("budgeted")
    assert shop.decide(text="Tonight\n\nCustomer\n1001\n1002\n")["new"] == 2
    assert shop.decide(text="customer\n1001.0\n1002.0\n")["new"] == 0
    assert "'1,001' is written as an amount" in shop.decide(text='customer\n"1,001"\n"1,002"\n')
    assert shop.decide("--exact-names")["new"] == 2
    assert "row 3, column 'customer': there is no id" in shop.decide(text="customer\n1001\n#REF!\n")


def test_a_doubt_names_its_flag_and_an_empty_feature_is_noticed(shop):
    empty = text(PEOPLE.with_columns(city=None))
    assert "column 'city' is empty" in shop.decide(text=empty)["warnings"][0]
    said = shop.feedback(text="order,customer,time,amount\n1,0001,01/02/2027,5\n")
    assert said.endswith("Set --day-first or --no-day-first.\n")
