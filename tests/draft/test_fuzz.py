"""Whatever a file holds, the reader and `init` give a result or one clear error.

For a longer search, set QUIETARM_FUZZ to the number of cases.
"""

import io
import os
import random
from contextlib import suppress

import polars as pl
import pytest

from quietarm import InvalidInput
from quietarm.draft.roles import Hints
from quietarm.draft.write import draft_spec
from quietarm.tables import ReadOptions
from quietarm.tables.read import table_from_bytes

CASES = int(os.environ.get("QUIETARM_FUZZ", 25))
NAMES = "user_id variant revenue converted cost date coupon is_control discount site event_name"
NAMES += " age propensity churned timestamp label spend status country"
KINDS = [
    ["control", "treatment"],
    ["0", "1"],
    ["1", ""],
    ["", "", "", "12.5", "3"],
    ["0", "5", "10%"],
    ["ja", "nein"],
    ["view", "purchase", "churned"],
    ["0.5", "0.25"],
    [f"2026-03-{day:02}" for day in range(1, 9)],
    [f"{day}/3/2026 1:00 PM" for day in range(1, 9)],
    [str(20260301 + day) for day in range(4)],
    [str(46082 + day) for day in range(4)],
    [str(number) for number in range(60)],
    ["x"],
    [""],
]
ODD = ["", "NULL", "-1", "1e308", "-1e308", "1e-320", "$-", "?", "€1", "1,5", "0000-00-00", "é"]
ODD += ["9999-12-31", "1.2E+15", "nan", "inf", "99:59:59", '="', "skip", "(empty)", "held out"]


def made_up(rng):
    rows, table = rng.choice([1, 2, 5, 40, 200, 200]), {}
    for name in rng.sample(NAMES.split()[:3], rng.randint(0, 3)) + rng.sample(NAMES.split(), 3):
        usual = {"user_id": KINDS[-3], "variant": KINDS[0], "revenue": KINDS[3], "date": KINDS[8]}
        kind = usual[name] if name in usual and rng.random() < 0.7 else rng.choice(KINDS)
        table[name] = rng.choices(kind, k=rows)
        for _ in range(rng.choice([0, 0, 0, 1, 3])):
            table[name][rng.randrange(rows)] = rng.choice(ODD)
    return pl.DataFrame(table)


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("seed", range(CASES))
def test_any_export_is_drafted_or_refused(seed, tmp_path):
    rng = random.Random(seed)
    (table := made_up(rng)).write_csv(path := tmp_path / "a.csv")
    first, second = rng.sample(table.columns, 2)
    flags = [{"arm": [first]}, {"reward": first}, {"person": first}, {"within": [first]}]
    flags += [{"arm": [first], "cost": second}, {"date": first}, {"blanks": {first: "0"}}]
    hints = Hints(**rng.choice([*flags, {"site": first}, {"features": [first]}, *[{}] * 6]))
    options = ReadOptions(**rng.choice([{}, {}, {}, {"missing": "zero"}, {"missing": "skip"}]))
    try:
        account = draft_spec(path, tmp_path / "a.toml", hints, options).account
    except InvalidInput as error:
        assert str(error).endswith((".", "?"))
    else:
        assert account.lines()[0].startswith("a.csv: ")
        assert max(arm["people"] for arm in account.arms) <= account.people.rows <= table.height


@pytest.mark.parametrize("seed", range(CASES))
def test_any_damaged_file_is_read_or_refused(seed):
    rng, file = random.Random(seed), io.BytesIO()
    table = made_up(rng).head(20)
    rng.choice([table.write_csv, table.write_csv, table.write_ndjson, table.write_excel])(file)
    data = bytearray(file.getvalue())
    for _ in range(rng.randint(1, 6)):
        at = rng.randrange(len(data))
        scraps = [
            b"",
            b'"',
            b"\n",
            b"\r",
            b",",
            b"\0",
            b"\xff\xfe",
            b"{",
            b"\\ud800",
            b"[",
            b"\xe9",
        ]
        data[at : at + rng.choice([0, 1, 9])] = rng.choice([*scraps, rng.randbytes(2)])
    options = ReadOptions(missing=rng.choice(["refuse", "skip", "zero"]))
    with suppress(InvalidInput):
        read = table_from_bytes(bytes(data), "a", options)
        for column in read.columns:
            for method in (read.numbers, read.names, read.times, read.blanks):
                with suppress(InvalidInput):
                    assert len(method(column)) == read.rows
