"""A report: an answer in words, then its evidence, as one HTML file that needs no network."""

import json
import math
import re
from collections.abc import Callable, Mapping, Sequence
from importlib.resources import files
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import jinja2
import polars as pl

from quietarm import __version__
from quietarm.privacy.guarantee import Guarantee
from quietarm.report.formats import figure, json_values, write_csv

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MADE_UP = "This is a simulation of made-up people. No site's rows went into it."
RAW_DATA = (
    "This is a simulation, computed from raw data. The guarantee is the live policy's: this report "
    "is not private, so share it only with those who may see the data."
)
_MOST_ROWS = 200
Format = str | Callable[[Any], str]


def source_note(spec: Any) -> str:
    """Where a study's figures come from, and so who may see them."""
    return _MADE_UP if spec.problem and spec.problem.kind == "declared" else RAW_DATA


class Report:
    """Blocks appear in the order in which they are added. All text is shown as text.

    >>> report = Report("A trial", ["<b> wins."], {"winner": "<b>"})
    >>> page = report.section("Scores").table(pl.DataFrame({"n": [12000]}), caption="All").html()
    >>> "&lt;b&gt; wins." in page and "12,000" in page
    True
    """

    def __init__(self, title: str, answer: Sequence[str], summary: Mapping[str, Any]) -> None:
        self.title, self.answer, self.summary = title, list(answer), dict(summary)
        self.warnings: list[str] = []
        self.exports: dict[str, pl.DataFrame] = {}
        self._blocks: list[dict[str, Any]] = []
        self._parquet: list[str] = []

    def _add(self, kind: str, **fields: Any) -> Self:
        self._blocks.append({"kind": kind, **fields})
        return self

    def section(self, title: str) -> Self:
        """Start a section."""
        return self._add("section", text=title)

    def text(self, text: str) -> Self:
        """Add a paragraph."""
        return self._add("text", text=text)

    def bullets(self, items: Sequence[str]) -> Self:
        """Add a list, if it has any items."""
        return self._add("bullets", lines=list(items)) if items else self

    def folded(self, heading: str, items: Sequence[str]) -> Self:
        """Add a list that is shown when its heading is clicked."""
        return self._add("folded", text=heading, lines=list(items))

    def note(self, text: str) -> Self:
        """Add a quiet remark, such as where the figures come from."""
        return self._add("note", text=text)

    def link(self, text: str, address: str) -> Self:
        """Add a link, which is left out in print."""
        return self._add("link", text=text, address=address)

    def warning(self, text: str) -> Self:
        """Add a warning. The terminal and the summary show it too."""
        self.warnings.append(text)
        return self._add("warning", text=text)

    def highlights(self, figures: Mapping[str, str]) -> Self:
        """Add a row of large figures, given as {label: figure}."""
        return self._add("highlights", figures=dict(figures))

    def guarantee(self, guarantee: Guarantee) -> Self:
        """Add a guarantee, with its explanation."""
        return self._add(
            "guarantee",
            text=guarantee.headline(),
            lines=guarantee.explanation(),
            holds=guarantee.private,
        )

    def table(
        self,
        frame: pl.DataFrame,
        *,
        caption: str,
        name: str | None = None,
        formats: Mapping[str, Format] | None = None,
    ) -> Self:
        """Add a table. With a name, all of it is also written to NAME.csv.

        `formats` maps a column to a function or a format such as "{:.1%}", for the page only.
        """
        if name is not None:
            self.export(frame, name)
        if frame.height > _MOST_ROWS:
            rest = f"; {name}.csv has them all" if name else ""
            caption += f" (The first {_MOST_ROWS} of {frame.height:,} rows{rest}.)"
        styles = [(formats or {}).get(column) for column in frame.columns]
        return self._add(
            "table",
            text=caption,
            header=frame.columns,
            numeric=[kind.is_numeric() for kind in frame.dtypes],
            rows=[list(map(_cell, row, styles)) for row in frame.head(_MOST_ROWS).rows()],
        )

    def export(self, frame: pl.DataFrame, name: str, *, parquet: bool = False) -> Self:
        """Write a table to NAME.csv, and if asked NAME.parquet, without showing it."""
        if not re.fullmatch(r"\w[\w.-]*", name):
            raise ValueError(f"{name!r} is not a plain file name")
        self.exports[name] = frame
        self._parquet += [name] * parquet
        return self

    def figure(self, figure: "Figure | Callable[[], Figure]", *, caption: str) -> Self:
        """Add a plot. Given a function, it is drawn only if the page is written."""
        return self._add("figure", figure=figure, text=caption)

    def include(self, other: "Report", *, name: str) -> Self:
        """Add a whole report as a chapter. Its tables' files get `name` as a prefix."""
        self._add("chapter", text=other.title, lines=other.answer)
        self._blocks += other._blocks
        self.warnings += other.warnings
        self.summary[name] = other.summary
        for table, frame in other.exports.items():
            self.export(frame, f"{name}-{table}", parquet=table in other._parquet)
        return self

    def to_json(self) -> str:
        """The summary, with the answer and the warnings, as strict JSON."""
        record = {"answer": self.answer, "warnings": self.warnings} | self.summary
        return json.dumps(json_values(record), indent=2, allow_nan=False)

    def html(self, *, whole_page: bool = True) -> str:
        """The page, or a part to put inside another, whose styles stay its own."""
        environment = jinja2.Environment(
            autoescape=True, trim_blocks=True, lstrip_blocks=True, undefined=jinja2.StrictUndefined
        )
        source = (files("quietarm.report") / "page.html").read_text(encoding="utf-8")
        return environment.from_string(source).render(
            report=self, blocks=self._blocks, svg=_svg, version=__version__, whole_page=whole_page
        )

    def write(self, folder: str | Path) -> Path:
        """Write report.html, summary.json and the named tables. Gives the page's path."""
        folder, page = Path(folder), self.html()
        folder.mkdir(parents=True, exist_ok=True)
        for name, frame in self.exports.items():
            write_csv(frame, folder / f"{name}.csv")
        for name in self._parquet:
            self.exports[name].write_parquet(folder / f"{name}.parquet")
        (folder / "summary.json").write_text(self.to_json() + "\n", encoding="utf-8")
        (folder / "report.html").write_text(page, encoding="utf-8", errors="replace")
        return folder / "report.html"


def _svg(drawing: Any, number: int) -> str:
    from quietarm.report.figures import to_svg

    return to_svg(drawing() if callable(drawing) else drawing, salt=str(number))


def _cell(value: Any, style: Format | None) -> str:
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return "–"
    if style is not None:
        return style.format(value) if isinstance(style, str) else style(value)
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, int):
        return f"{value:,}"
    return figure(value).replace("inf", "∞") if isinstance(value, float) else str(value)
