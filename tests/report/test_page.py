import csv
import json
import math
from html.parser import HTMLParser

import numpy as np
import polars as pl
import pytest

from quietarm import InvalidInput
from quietarm.cli.output import finish
from quietarm.privacy.guarantee import Guarantee
from quietarm.report.figures import Line, bars, lines
from quietarm.report.page import Report

AWKWARD = ['"><script>alert(1)</script>', "$x^{$", "_hidden", "{{ 7 * 7 }}", "日本語 & co"]


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.attributes, self.texts = set(), [], []
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes += attributes

    def handle_data(self, data):
        self.texts.append(data.strip())


@pytest.mark.parametrize("text", AWKWARD)
def test_text_stays_text_in_every_block(text):
    report = Report(text, [text], {}).section(text).text(text).warning(text).note(text)
    report.bullets([text]).highlights({text: text}).table(
        pl.DataFrame({text: [text]}), caption=text
    )
    report.guarantee(Guarantee(epsilon=1, delta=0, unit="person", notes=(text,)))
    page = Page(report.html())
    assert page.texts.count(text) == 14
    assert "script" not in page.tags


def test_plots_keep_their_labels_and_the_page_needs_no_network():
    curves = [Line(text, [1, 10, 1e4], [1, 2, 3], [0, 1, 2], [2, 3, 4]) for text in AWKWARD]
    report = Report("Plots", [], {})
    report.figure(lines(curves, x_label="x", y_label="y", log_x=True), caption="Lines")
    report.figure(lambda: bars(AWKWARD, {"a": range(5)}, x_label="x"), caption="Bars")
    page = Page(report.html())
    assert [page.texts.count(text) for text in AWKWARD] == [2] * 5
    assert "10k" in page.texts
    assert not page.tags & {"script", "link", "img"}
    assert all(value[0] == "#" for name, value in page.attributes if name.endswith(("href", "src")))
    ids = [value for name, value in page.attributes if name == "id"]
    assert len(ids) == len(set(ids))


def test_files_are_safe_for_spreadsheets_and_strict_json(tmp_path):
    cells = ["=1+1", "+1", "-1", "@a", "\tb", " =c", "plain", None]
    frame = pl.DataFrame({"=h": cells, "kind": pl.Series(cells, dtype=pl.Categorical), "n": -1.5})
    summary = {"nan": math.nan, "array": np.array([1, np.inf]), "count": np.int64(3)}
    Report("T", ["A"], summary).table(frame, caption="", name="cells").write(tmp_path)
    with (tmp_path / "cells.csv").open(newline="") as file:
        header, *rows = csv.reader(file)
    safe = [f"'{cell}" for cell in cells[:6]] + ["plain", ""]
    assert header == ["'=h", "kind", "n"]
    assert rows == [[cell, cell, "-1.5"] for cell in safe]
    written = json.loads((tmp_path / "summary.json").read_text())
    assert written == {"answer": ["A"], "warnings": [], "nan": None, "array": [1, None], "count": 3}


def test_a_long_table_is_cut_on_the_page_and_whole_in_its_file(tmp_path):
    report = Report("T", [], {}).table(pl.DataFrame({"n": range(5000)}), caption="C.", name="long")
    assert "first 200 of 5,000 rows" in report.write(tmp_path).read_text(encoding="utf-8")
    assert pl.read_csv(tmp_path / "long.csv").height == 5000


def test_the_terminal_gets_no_control_codes_and_json_stands_alone(capsys, tmp_path):
    report = Report("T", ["a\x1b[2Jb"], {"n": 1}).warning("Careful.")
    finish(report, as_json=False, out=None, details=["c\x07d"])
    printed = capsys.readouterr().out
    assert all(text in printed for text in ("a [2Jb", "Warning: Careful.", "c d"))
    finish(report, as_json=True, out=tmp_path)
    assert json.loads(capsys.readouterr().out)["n"] == 1
    with pytest.raises(InvalidInput, match="--out"):
        finish(report, as_json=False, out=tmp_path / "report.html")
