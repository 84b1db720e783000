"""The keys that say what a table's rows mean."""

from pathlib import Path

import polars as pl
import pytest

from quietarm import InvalidInput
from quietarm.spec.jobs import spec_from
from quietarm.spec.rows import read_tables


def read(text, data=(), **keys):
    table = pl.read_csv(text.replace(" ", "\n").encode(), infer_schema=False)
    problem = {"kind": "table", "arm": "arm", "reward": "paid"} | keys
    settings = {"job": "contextual", "problem": problem, "data": dict(data)}
    spec = spec_from(settings, source="a.toml", folder=Path(), data=table)
    (table,) = read_tables(spec.data, spec.problem)
    return table, spec.problem


def rows(table, *numbers):
    columns = [table.names("arm"), *map(table.numbers, numbers or ["paid"])]
    return list(zip(*columns, strict=True))


def test_without_the_keys_a_blank_is_still_refused():
    with pytest.raises(InvalidInput, match="row 2, column 'paid': the cell is empty"):
        rows(read("arm,paid a,1 b,")[0])


def test_blanks_are_filled_or_skipped_but_slips_are_not():
    text = 'arm,paid a,"1,5" ,NULL NA,2 b,'
    table, _ = read(text, blanks={"arm": "none", "paid": 0.5})
    assert rows(table) == [("a", 1.5), ("none", 0.5), ("none", 2), ("b", 0.5)]
    table, _ = read(text, blanks={"Arm": "skip", "paid": 0})
    assert rows(table) == [("a", 1.5), ("b", 0)]
    assert "50% of the rows are left out (2 with a blank in 'arm')" in table.warnings[0]
    with pytest.raises(InvalidInput, match="'#DIV/0!' is not a number"):
        rows(read("arm,paid a,1 b,#DIV/0! c,", blanks={"paid": 0})[0])


EVENTS = "id,day,arm,paid,age 1,3,b,, 1,2,a,, 1,4,,5,30 1,4,,2,31 1,1,,100, "
EVENTS += "2,1,b,,40 ,1,a,1,50 ,1,a,1,60"


def test_a_person_has_their_first_arm_and_what_came_after_it():
    merge = {"person": "id", "time": "day"}
    table, _ = read(EVENTS, merge=merge, blanks={"paid": 0})
    assert rows(table, "paid", "age") == [("a", 7, 30), ("b", 0, 40), ("a", 1, 50), ("a", 1, 60)]
    assert "1 row came before the person's first arm" in " ".join(table.notes)
    assert "1 of 4 people saw several arms" in table.warnings[0]
    assert table.place(0, "arm").endswith("row 2, column 'arm'")
    table, _ = read(
        EVENTS, merge={"person": "id", "reward": "max"}, blanks={"paid": "skip", "arm": "skip"}
    )
    assert rows(table)[0] == ("b", 100)


def test_an_event_can_be_the_reward():
    text = "id,arm,paid 1,a,view 1,a,Buy 1,a,buy 2,b,view"
    assert rows(read(text, merge={"person": "id"}, reward_when=["buy"])[0]) == [("a", 1), ("b", 0)]


def test_within_gives_each_row_its_arms_share_of_the_stratum():
    days = ["2026-03-01T09:00"] * 4 + ["2026-03-02T00:00", "2026-03-02T23:59", "2026-03-03T12:00"]
    text = "at,arm,paid " + " ".join(
        f"{day},{arm},1" for day, arm in zip(days, "aaababb", strict=True)
    )
    table, problem = read(text, within={"at": "day"})
    assert table.numbers(problem.propensity).tolist() == [0.75, 0.75, 0.75, 0.25, 0.5, 0.5]
    assert table.left_out[0].rows == 1
    table, _ = read(text, within={"at": "week"})  # The second is a Monday.
    assert table.numbers(problem.propensity)[4:].tolist() == [1 / 3, 2 / 3, 2 / 3]


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"within": {"arm": "value"}}, "no value of 'arm' has every arm"),
        ({"within": {"arm": "year"}}, "problem.within.arm cannot be 'year'"),
        ({"within": {"arm": "value"}, "propensity": "p"}, "Keep one"),
        ({"merge": {"person": "who"}}, "no column 'who'"),
        ({"merge": {"people": "who"}}, "people is not a known key"),
        ({"blanks": {"pay": 0}}, "no column 'pay'"),
        ({"arm": None, "reward": None, "label": "arm", "held_out": "x"}, "with arm and reward"),
    ],
)
def test_mistakes(keys, message):
    with pytest.raises(InvalidInput, match=message):
        read("arm,paid a,1 b,0", **keys)
