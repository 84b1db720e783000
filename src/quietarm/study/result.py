"""What a study found."""

import json
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from quietarm._display import Displayed, Summary

if TYPE_CHECKING:
    import polars as pl

    from quietarm.report.page import Report


class Result(Displayed):
    """A simulation's or a plan's findings. They come from raw data, so they are not private.

    At a prompt it prints its answer, and in a notebook it shows the whole report.
    """

    def __init__(self, report: "Report") -> None:
        self.report = report

    @cached_property
    def summary(self) -> dict[str, Any]:
        """The dict that `--json` prints."""
        return json.loads(self.report.to_json())

    @property
    def tables(self) -> "dict[str, pl.DataFrame]":
        """The report's tables, by the names of their CSV files."""
        return self.report.exports

    def save(self, folder: str | Path) -> Path:
        """Write report.html, summary.json and the tables.

        Args:
            folder: Where to write them. It is made if need be.

        Returns:
            The page's path.
        """
        return self.report.write(folder)

    def _summary(self) -> Summary:
        warnings = [f"Warning: {warning}" for warning in self.report.warnings]
        return Summary(self.report.title, [*self.report.answer, *warnings])

    def _repr_html_(self) -> str:
        return self.report.html(whole_page=False)
