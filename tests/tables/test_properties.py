"""Whatever is written comes back, and no text crashes the reader."""

import csv
import io
from contextlib import suppress

from hypothesis import given, settings
from hypothesis import strategies as st

from quietarm import InvalidInput
from quietarm.tables import ReadOptions
from quietarm.tables.read import table_from_bytes

names = st.text('abé07,;" \n', min_size=1, max_size=6).map(str.strip).filter(bool)
amounts = st.floats(allow_nan=False, allow_infinity=False)


@settings(max_examples=120)
@given(
    rows=st.lists(st.tuples(names, amounts, names), min_size=1, max_size=6),
    separator=st.sampled_from(",;\t"),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
)
def test_what_the_csv_module_writes_comes_back(rows, separator, quoting):
    text = io.StringIO()
    csv.writer(text, delimiter=separator, quoting=quoting).writerows([("x", "y", "z"), *rows])
    options = ReadOptions(decimal=".", exact_names=True)
    table = table_from_bytes(text.getvalue().encode(), "a.csv", options)
    assert list(zip(table.names("x"), table.numbers("y"), table.names("z"), strict=True)) == rows


@settings(max_examples=40)
@given(cents=st.lists(st.integers(-(10**11), 10**11), min_size=1, max_size=5), swap=st.booleans())
def test_money_in_either_convention(cents, swap):
    cells = [f"{amount / 100:,.2f}" for amount in cents]
    cells = [cell.translate(str.maketrans(",.", ".,")) if swap else cell for cell in cells]
    text = "who;paid\n" + "".join(f"x;{cell}\n" for cell in cells)
    table = table_from_bytes(text.encode(), "a.csv", ReadOptions())
    assert table.numbers("paid").tolist() == [amount / 100 for amount in cents]


pieces = st.sampled_from([*'ab1,,;\t"\n\n\n\r .-%{', "2.5", "Total", "?", "é", "\0", "1/2/2020"])


@settings(max_examples=200)
@given(st.lists(pieces, max_size=30), st.sampled_from(["refuse", "skip", "zero"]))
def test_any_text_is_read_or_refused(parts, missing):
    with suppress(InvalidInput):
        table = table_from_bytes("".join(parts).encode(), "a.csv", ReadOptions(missing=missing))
        for column in table.columns:
            for method in (table.numbers, table.names, table.times):
                with suppress(InvalidInput):
                    assert len(method(column)) == table.rows
