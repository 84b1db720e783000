"""One small table, saved in many ways, always reads the same."""

import bz2
import gzip
import lzma
import re
from datetime import date, timedelta

import numpy as np
import pandas as pd
import polars as pl
import pytest
import xlsxwriter

from quietarm import InvalidInput
from quietarm.tables import ReadOptions, read_table

CLEAN = """\
arm,reward,cost,day
007,1,1234.5,2024-03-01
NA,0,12.25,2024-03-14
Zürich,1,-2,2024-03-05
007,0,25000,2024-03-25
"""
ARMS, REWARDS, COSTS = ["007", "NA", "Zürich", "007"], [1, 0, 1, 0], [1234.5, 12.25, -2, 25000]
DAYS = [date(2024, 3, day) for day in (1, 14, 5, 25)]
HEADER, *ROWS = CLEAN.splitlines(keepends=True)
BODY, SEMICOLONS = "".join(ROWS), CLEAN.replace(",", ";")
COLUMNS = {"arm": ARMS, "reward": REWARDS, "cost": COSTS, "day": DAYS}
JSON_LINES = pl.DataFrame(COLUMNS, strict=False).write_ndjson()


def with_costs(*costs, text=SEMICOLONS):
    for old, new in zip(("1234.5", "12.25", "-2", "25000"), costs, strict=True):
        text = text.replace(f";{old};", f";{new};")
    return text


TEXTS = {
    "clean": CLEAN,
    "windows line ends": CLEAN.replace("\n", "\r\n"),
    "doubled carriage returns": CLEAN.replace("\n", "\r\r\n"),
    "old mac line ends": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.rstrip(),
    "semicolons": SEMICOLONS,
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "aligned with spaces": CLEAN.replace(",", "   "),
    "spaces after commas": CLEAN.replace(",", ", "),
    "quoted": "".join('"' + '","'.join(line.split(",")) + '"\n' for line in CLEAN.splitlines()),
    "quoted loosely": CLEAN.replace("NA,", '"NA" ,').replace(",12.25", ', "12.25"'),
    "separator line": "sep=;\n" + SEMICOLONS,
    "code fence": f"```csv\n{CLEAN}```\n",
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "trailing separators below the header": HEADER + BODY.replace("\n", ",\n"),
    "header in capitals with spaces": " ARM , Reward,COST ,Day\n" + BODY,
    "title": "March campaign\n\n" + CLEAN,
    "padded title": "March campaign,,,\n,,,\n" + CLEAN,
    "title with commas": "Calls, by arm, in March\n" + CLEAN,
    "export details": "Exported,2024-04-01\nRows,4\n\n" + CLEAN,
    "group names": "Choice,Money,,When\n" + CLEAN,
    "units": HEADER + ",(yes/no),EUR,\n" + BODY,
    "dashes for units": HEADER + ",-,-,\n" + BODY,
    "empty rows": HEADER + ROWS[0] + "\n,,,\n  \n" + "".join(ROWS[1:]) + "\n\n,,,\n",
    "totals": CLEAN + "Total,2,26244.75,\n",
    "remark below": CLEAN + "\nSource: billing\n",
    "two exports joined": HEADER + "".join(ROWS[:2]) + HEADER + "".join(ROWS[2:]),
    "decimal commas": SEMICOLONS.replace(".", ","),
    "thousands points": with_costs("1.234,5", "12,25", "-2", "25.000"),
    "thousands commas": with_costs("1,234.5", "12.25", "-2", "25,000"),
    "thousands spaces": with_costs("1\u00a0234,5", "12,25", "−2", "25\u202f000"),
    "swiss": with_costs("CHF 1'234.50", "CHF 12.25", "CHF -2", "CHF 25’000"),
    "dollars": with_costs("$1,234.50", "$12.25", "($2.00)", "$25,000"),
    "euros": with_costs("1.234,50 €", "12,25 €", "2- €", "25.000 €"),
    "no cents": with_costs("1.234,50", "12,25", "-2,-", "25.000,–"),
    "accounts": with_costs(" $1,234.50 ", " $12.25 ", " $(2.00)", " $25,000.00 "),
    "koruny": with_costs("1 234,5 Kč", "12,25 Kč", "-2 Kč", "25 000 Kč"),
    "arabic digits": with_costs("١٬٢٣٤٫٥", "١٢٫٢٥", "-٢", "٢٥٠٠٠"),
    "kept as text": SEMICOLONS.replace("007", '="007"').replace("12.25", '="12.25"'),
    **{
        f"{yes} and {no}": CLEAN.replace(",1,", f",{yes},").replace(",0,", f",{no},")
        for yes, no in map(str.split, ["WAHR FALSCH", "VRAI FAUX", "Sí No", "ja nee", "Да Нет"])
    },
    "german months": re.sub(r"2024-03-(..)", r"\1. März 2024", CLEAN),
    "spanish months": re.sub(r"2024-03-(..)", r"\1 de marzo de 2024", CLEAN),
    "japanese dates": re.sub(r"2024-03-(..)", r"2024年3月\1日", CLEAN),
    "percent": with_costs("123450%", "1225 %", "-200%", "2.5e6%"),
    "yes and no": CLEAN.replace(",1,", ",Yes,").replace(",0,", ",NO,"),
    "true and false": CLEAN.replace(",1,", ",TRUE,").replace(",0,", ",false,"),
    "y and n": CLEAN.replace(",1,", ",Y,").replace(",0,", ",N,"),
    "separate accents": CLEAN.replace("ü", "u\u0308"),
    "json lines": JSON_LINES,
    "json lines with a comment": "// March\n" + JSON_LINES + "\n",
    "json array": "[" + ",\n".join(JSON_LINES.splitlines()) + "]",
}
BYTES = {name: text.encode() for name, text in TEXTS.items()} | {
    "gzip": gzip.compress(CLEAN.encode()),
    "bzip2": bz2.compress(CLEAN.encode()),
    "xz": lzma.compress(CLEAN.encode()),
    **{name: CLEAN.encode(name) for name in ("utf-8-sig", "utf-16", "utf-32", "cp1252")},
}


def check(table):
    assert table.names("arm").tolist() == ARMS
    assert table.numbers("reward").tolist() == REWARDS
    assert table.numbers("cost").tolist() == COSTS
    assert (table.times("day") / 86400).tolist() == [(d - date(1970, 1, 1)).days for d in DAYS]
    assert [table.is_numeric(column) for column in COLUMNS] == [False, True, True, False]


@pytest.mark.parametrize("form", BYTES)
def test_every_form_gives_the_same_values(form, tmp_path):
    (path := tmp_path / "export [1].dat").write_bytes(BYTES[form])
    check(read_table(path))


@pytest.mark.parametrize(
    ("form", "note"),
    [
        ("export details", "2 rows above the table"),
        ("units", "1 row of units"),
        ("empty rows", "3 rows with no cells filled"),
        ("totals", "1 row of totals"),
        ("remark below", "1 row of remarks"),
        ("two exports joined", "1 row repeating the header"),
        ("cp1252", "read as cp1252"),
    ],
)
def test_what_is_left_out_or_guessed_is_noted(form, note, tmp_path):
    (path := tmp_path / "a.csv").write_bytes(BYTES[form])
    assert note in " ".join(read_table(path).notes)


def test_frames_and_parquet(tmp_path):
    frame = pl.DataFrame(COLUMNS, strict=False)
    frame.write_parquet(tmp_path / "a.parquet")
    pandas = pd.DataFrame(COLUMNS).astype({"day": "datetime64[s]", "arm": "category"})
    for source in (frame, frame.lazy(), tmp_path / "a.parquet", pandas, pandas.set_index("arm")):
        check(table := read_table(source))
        assert table.notes == []


def test_a_workbook_with_a_title_and_a_sheet_of_notes(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "a.xlsx", {"default_date_format": "dd/mm/yy"}) as book:
        book.add_worksheet("Notes").write(0, 0, "Made in March")
        sheet = book.add_worksheet("Calls")
        sheet.write(1, 1, "March campaign")
        for place, (name, values) in enumerate((COLUMNS | {"tiny": [1 / 3e11] * 4}).items(), 1):
            sheet.write_column(3, place, [name, *values])
    check(table := read_table(tmp_path / "a.xlsx"))
    assert table.numbers("tiny")[0] == pytest.approx(1 / 3e11, rel=1e-14, abs=0)
    assert table.place(0, "ARM") == "a.xlsx, row 5, column 'arm'"


WINDOWS = [
    ("cp1251", ["Москва и область", "Новосибирск", "Нижний Новгород"]),
    ("cp932", ["東京のお客さま", "大阪のセール", "ありがとうございます"]),
    ("cp1250", ["Łódź", "Kraków", "Gdańsk"]),
    ("cp1250", ["Dvořák", "Novák", "Černý"]),
    ("cp1254", ["İstanbul", "Şanlıurfa", "Muğla"]),
    ("cp1252", ["Cantù", "Forlì", "Fedeltà"]),
]


def places(path, encoding, names, header="id;place"):
    rows = "".join(f"{row};{name}\n" for row, name in enumerate(names))
    path.write_bytes(f"{header}\n{rows}".encode(encoding))
    return path


@pytest.mark.parametrize(("encoding", "names"), WINDOWS)
def test_windows_encodings(encoding, names, tmp_path):
    table = read_table(places(tmp_path / "a.csv", encoding, names * 200))
    assert table.names("place")[:3].tolist() == names
    assert f"read as {encoding}" in table.notes[0]


@pytest.mark.parametrize("encoding", ["cp1252", "utf-8", "utf-16-le", "utf-16-be"])
def test_western_names_however_late_the_first_accent(encoding, tmp_path):
    names = ["Leeds"] * 50_000 + ["Málaga", "Besançon", "Köln"]
    assert read_table(places(tmp_path / "a.csv", encoding, names)).names("place").tolist() == names


@pytest.mark.parametrize(("encoding", "names"), WINDOWS)
def test_a_guess_from_few_accents_is_named_and_can_be_overruled(encoding, names, tmp_path):
    path = places(tmp_path / "a.csv", encoding, ["Leeds"] * 5000 + names)
    assert re.search("read as .*--encoding", read_table(path).notes[0])
    assert read_table(path, ReadOptions(encoding=encoding)).names("place")[-3:].tolist() == names


def test_text_that_starts_as_a_picture_does(tmp_path):
    assert read_table(places(tmp_path / "a.csv", "utf-8", ["ε"], "BMI;b")).names("b")[0] == "ε"
    path = places(tmp_path / "a.csv", "cp1252", ["é"], "BMI;b")
    try:  # One accent is too little to go by, and some versions of chardet see a picture.
        told = " ".join(read_table(path).notes)
    except InvalidInput as error:
        told = str(error)
    assert "--encoding" in told


def test_an_accountants_dash_is_no_money():
    cells = {"dollars": [" $12.50 ", " $-   "], "euros": ["12,50 €", " -   € "]}
    assert [read_table(cells).numbers(column).tolist() for column in cells] == [[12.5, 0]] * 2


@pytest.mark.parametrize("odd", ["BIG ONE", "big one.", "big\u00a0 one", "ｂｉｇ one"])
def test_a_stray_spelling_joins_the_usual_one_unless_that_is_turned_off(odd):
    frame = pl.DataFrame({"arm": [odd, "big one", "big one", "A", "a", "007", "7"]})
    table = read_table(frame)
    assert table.names("arm").tolist() == ["big one", *frame["arm"][1:]]
    assert "exact_names = true" in table.notes[0]
    assert read_table(frame, ReadOptions(exact_names=True)).names("arm")[0] == odd


@pytest.mark.parametrize(
    "cell",
    ["1970-01-14T01:00:00Z", "1970/01/14 01:00", "1970-01-14T06:30:00+0530", "14.01.1970 01:00",
     "1/14/1970 1:00 AM", "14 Jan 1970 01:00", "1126800", "19700114010000",
     "1970-01-14 01:00:00.000 UTC", "1970-01-13 17:00:00.000 -0800", "14 janv. 1970 01:00:00"],
)  # fmt: skip
def test_times(cell):
    assert read_table(pl.DataFrame({"t": [cell]})).times("t").tolist() == [13 * 86400 + 3600]


def test_dates_as_digits():
    table = read_table({"day": [19700114, 19700102], "count": [19701314, 19700102]})
    assert table.times("day").tolist() == [13 * 86400, 86400]
    assert table.times("count").tolist() == [19701314, 19700102]


def test_noon_and_midnight():
    cells = ["1/1/1970 12:05 AM", "1/13/1970 12:00:30 PM", "1/1/1970 11:00 pm", None, "1/1/1970"]
    times = read_table({"t": cells}).times("t", gaps=True)
    np.testing.assert_array_equal(times, [300, 12.5 * 86400 + 30, 23 * 3600, np.nan, 0])


@pytest.mark.parametrize("style", ["[h]:mm:ss", "mm:ss.0"])
@pytest.mark.parametrize("mac", [False, True])
def test_durations_are_seconds_in_a_workbook_its_export_and_a_frame(tmp_path, style, mac):
    seconds = [37.5, 95, 0, 129_600]
    with xlsxwriter.Workbook(tmp_path / "a.xlsx", {"date_1904": mac}) as book:
        sheet = book.add_worksheet()
        sheet.write_column(0, 0, ["arm", *ARMS])
        sheet.write(0, 1, "length")
        sheet.write_column(
            1, 1, [s / 86400 for s in seconds], book.add_format({"num_format": style})
        )
    (tmp_path / "a.csv").write_text("length\n0:00:37.5\n00:01:35\n0:00:00\n36:00:00\n")
    frame = pd.DataFrame({"length": [timedelta(seconds=each) for each in seconds]})
    for source in (tmp_path / "a.xlsx", tmp_path / "a.csv", frame):
        table = read_table(source)
        assert table.is_numeric("length")
        assert table.numbers("length").tolist() == table.times("length").tolist() == seconds


def test_columns_as_python_values_and_32_bit_floats():
    check(read_table(COLUMNS))
    narrow = pl.DataFrame({"cost": [0.1]}, schema={"cost": pl.Float32})
    assert read_table(narrow).numbers("cost").tolist() == [0.1]


def test_a_line_of_json_cut_short_can_be_skipped(tmp_path):
    (path := tmp_path / "a.json").write_text(JSON_LINES + JSON_LINES[:20])
    check(table := read_table(path, ReadOptions(missing="skip")))
    assert "line 5" in table.notes[0]


def test_half_an_emoji_in_json_is_spelt_out(tmp_path):
    (path := tmp_path / "a.json").write_text('{"a": "x\\ud83d"}\n{"a": "y"}')
    assert read_table(path).names("a").tolist() == ["x\\ud83d", "y"]
