"""What is ambiguous or broken is refused, and the setting that the message names settles it."""

import gzip
import re
import tomllib

import numpy as np
import polars as pl
import pytest
import xlsxwriter

from quietarm import InvalidInput
from quietarm.tables import ReadOptions, files, read_table


@pytest.fixture
def read(tmp_path):
    def from_text(text, **options):
        (path := tmp_path / "a.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
        return read_table(path, ReadOptions(**options))

    return from_text


def named_settings(error):
    return [tomllib.loads(text) for text in re.findall(r"(\w+ = \S+) under", str(error.value))]


@pytest.mark.parametrize(
    ("text", "method", "column", "outcomes"),
    [
        ("a;b\nx;1.234\ny;7\n", "numbers", "b", [[1.234, 7], [1234, 7]]),
        ('a,b\nx,"1,234"\ny,7\n', "numbers", "b", [[1234, 7], [1.234, 7]]),
        ("a,b\nx,01/02/1970\n", "times", "b", [[31 * 86400], [86400]]),
        ("a,b\nx,45000\n", "times", "b", [[45000], [(45000 - 25569) * 86400]]),
        ("a,b\nx,1\ny,n/a\nz,3\n", "numbers", "b", [[1, 3]]),
        ("a,b\nx,1\ny,2,5\nz,3\n", "numbers", "b", [[1, 3]]),
        ("a,b,c\nx,1,1\n2,5\nz,3,1\n", "numbers", "b", [[1, 3]]),
    ],
)
def test_the_named_settings_settle_it(read, text, method, column, outcomes):
    with pytest.raises(InvalidInput, match=r"a\.csv, row \d.*flag: --") as error:
        getattr(read(text), method)(column)
    found = [getattr(read(text, **each), method)(column) for each in named_settings(error)]
    assert [values.tolist() for values in found] == outcomes


def test_a_first_row_that_could_be_either(read):
    with pytest.raises(InvalidInput, match="not plainly a header") as error:
        read(text := "shop,2021,2023\nnorth,5,6\nsouth,7,8\n")
    assert [read(text, **each).rows for each in named_settings(error)] == [3, 2]


def test_one_column_settles_the_decimal_mark_of_another(read):
    assert read("a;b\n0,5;1.234\n1,5;7\n").numbers("b").tolist() == [1234, 7]
    assert read("a;b\n0.5;1.234\n1.5;7\n").numbers("b").tolist() == [1.234, 7]
    assert read("b\n0,5\n1,25\n3\n").numbers("b").tolist() == [0.5, 1.25, 3]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("\ufeff \n\n", "is empty"),
        ("a,b\n", "no rows of data"),
        (",,\n,,\n", "no rows"),
        ("a,c\n1,2\n", "no column 'b'. Its columns are 'a', 'c'"),
        ("b,b\n1,2\n", r"'b \(1\)', 'b \(2\)'"),
        ('a,b\nx,1\n"y,2\nz,3\n', "row 3: a quotation mark"),
        ("a,b\n\nx,1\n\ny,inf\n", "row 5, column 'b': 'inf' is not a number"),
        ("a,b\nx,1\ny,12k\n", "'12k' is not a number"),
        ("a,b\nx,$1\ny,€2\n", "row 3.*another currency"),
        ("a,b\nx,10%\ny,20\n", "row 3.*no percent sign"),
        ('{"b": 1}\n{"b": \n', "line 2 is not JSON"),
        ('{"b": 1}\n[1]\n', "record 2"),
        ("<html><table>", "web page"),
        (bytes(range(256)) * 8, "is not text"),
        (gzip.compress(b"a,b\n1,2\n" * 99, mtime=0)[:-20], "damaged gzip"),
        (b"PK\x03\x04 cut short", "not a workbook"),
        (b"PAR1\x15\x00 cut short", "damaged Parquet"),
    ],
)
def test_bad_files_get_one_clear_message(read, content, message):
    with pytest.raises(InvalidInput, match=message):
        read(content).numbers("b")


@pytest.mark.parametrize(
    ("limit", "content"),
    [
        ("MAX_BYTES", b"a,b\n" + b"1,2\n" * 100),
        ("MAX_BYTES", gzip.compress(b"a,b\n" + b"1,2\n" * 1000, mtime=0)),
        ("MAX_ROWS", b"a,b\n" + b"1,2\n" * 101),
        ("MAX_CELLS", b"a,b\n" + b"1,2\n" * 51),
        ("MAX_COLUMNS", b"1," * 101 + b"1\n"),
    ],
)
def test_limits(read, monkeypatch, limit, content):
    monkeypatch.setattr(files, limit, 100)
    with pytest.raises(InvalidInput, match="limit"):
        read(content)


def test_paths_and_objects_that_are_no_table(tmp_path):
    for source, message in ((tmp_path, "folder"), (tmp_path / "x", "not exist"), (3, "not int")):
        with pytest.raises(InvalidInput, match=message):
            read_table(source)


def test_two_sheets_with_tables(tmp_path):
    with xlsxwriter.Workbook(path := tmp_path / "a.xlsx") as book:
        for month in (3, 4):
            pl.DataFrame({"a": ["x"], "b": [month]}).write_excel(book, f"Month {month}")
    with pytest.raises(InvalidInput, match="'Month 3', 'Month 4'"):
        read_table(path)
    assert read_table(path, ReadOptions(sheet="month 4")).numbers("b").tolist() == [4]


GAPPY = "arm,cost,age\nx,1,?\n,2,30\nz,,40\nNA,4,50\n"


def test_skipping_drops_rows_for_the_columns_in_use_and_counts_them(read):
    table = read(GAPPY, missing="skip")
    assert (table.rows, table.names("arm").tolist()) == (1, ["NA"])
    used = table.complete(names=["arm"], numbers=["cost"])
    assert (used.names("arm").tolist(), used.numbers("cost").tolist()) == (["x", "NA"], [1, 4])
    np.testing.assert_array_equal(used.numbers("age", gaps=True), [np.nan, 50])
    assert used.notes == [
        "a.csv: left out 1 row with no number in 'cost' (the first is row 4).",
        "a.csv: left out 1 row with no name in 'arm' (the first is row 3).",
    ]


def test_zero_fills_and_counts(read):
    table = read(GAPPY, missing="zero")
    assert table.numbers("cost").tolist() == [1, 2, 0, 4]
    assert table.names("arm").tolist() == ["x", "(empty)", "z", "NA"]
    assert len(table.notes) == 2


def test_gaps_allow_marks_for_no_value_but_not_slips(read):
    with pytest.raises(InvalidInput, match=r"row 4.*'3O'"):
        read("a,b\nx,?\ny,1\nz,3O\n").numbers("b", gaps=True)


def test_a_total_that_is_no_sum_is_data(read):
    assert read("arm,cost\nx,1\ny,2\nTotal,9\n").rows == 3
