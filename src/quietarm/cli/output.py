"""What every command shows: progress on standard error, and its result on standard output."""

import codecs
import re
import shutil
import sys
import tempfile
import textwrap
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from quietarm.errors import InvalidInput

if TYPE_CHECKING:
    from quietarm.report.page import Report

_SECONDS_BETWEEN_LINES = 5
# Control codes, and the marks that reverse the direction of text.
_CONTROL = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_SPELT = {"ε": "epsilon", "δ": "delta", "≤": "<=", "≥": ">=", "−": "-", "×": "x", "–": "-"}


def _spelt_out(error: UnicodeError) -> tuple[str, int]:
    failed = cast(UnicodeEncodeError, error)
    letters = failed.object[failed.start : failed.end]
    return "".join(_SPELT.get(letter, "?") for letter in letters), failed.end


def tolerate_any_encoding() -> None:
    """Make standard output and error spell out what their encoding lacks, and never fail."""
    codecs.register_error("quietarm", _spelt_out)
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(errors="quietarm")


def say(text: object, *, aside: bool = False) -> None:
    """Print lines that may hold users' names, on standard error if they are an `aside`."""
    print(_CONTROL.sub(" ", str(text)), file=sys.stderr if aside else sys.stdout, flush=True)


def prepare(out: Path | None, *, name: str = "--out") -> None:
    """Make the folder for `--out`. Called before long work, it refuses a bad one in good time."""
    if out is None:
        return
    try:
        out.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=out).close()
    except OSError as error:
        raise InvalidInput(
            f"{name} {out} cannot be used ({error.strerror}). Name a folder that you can write to."
        ) from None


def finish(
    report: "Report", *, as_json: bool, out: Path | None, details: Sequence[str] = ()
) -> None:
    """Write the report to `out`, if given, and print its JSON, or its answer and `details`."""
    prepare(out)
    page = report.write(out) if out is not None else None
    if as_json:
        say(report.to_json())
    else:
        width = min(shutil.get_terminal_size().columns, 100) if sys.stdout.isatty() else 10**6
        warnings = [f"Warning: {warning}" for warning in report.warnings]
        for paragraph in (report.title, *report.answer, *warnings):
            say(textwrap.fill(paragraph, width) + "\n")
        if details:
            say("".join(line.replace("\n", " ") + "\n" for line in details))
    if page is not None:
        say(f"Report: {page}", aside=as_json)
    elif not as_json:
        say("Add --out DIR for the full report.")


class Bar:
    """Call it to advance by some steps, or give `update` the steps done and the total."""

    def __init__(self, description: str, total: float | None, display: Any) -> None:
        self._description, self._total, self._done = description, total, 0.0
        self._display, self._printed = display, time.monotonic()
        self._task = display.add_task(description, total=total)

    def advance(self, steps: float = 1) -> None:
        """Count some more steps as done."""
        self.update(self._done + steps)

    __call__ = advance

    def step(self, description: str, steps: float = 1, total: float | None = None) -> None:
        """Go on to another stage of the work."""
        self._description = description
        self._display.update(self._task, description=description)
        self.update(self._done + steps, total)

    def update(self, done: float, total: float | None = None) -> None:
        """Set the steps done, and the total if it has changed."""
        self._done, self._total = done, total or self._total
        self._display.update(self._task, completed=done, total=self._total)
        if self._display.disable and time.monotonic() > self._printed + _SECONDS_BETWEEN_LINES:
            self._printed = time.monotonic()
            total_text = f" of {self._total:,.0f}" if self._total else ""
            say(f"{self._description}: {done:,.0f}{total_text}", aside=True)


@contextmanager
def progress(description: str, total: float | None = None) -> Iterator[Bar]:
    """A bar on standard error. Where that is not a terminal, a line every few seconds."""
    from rich import progress as rich
    from rich.console import Console

    console = Console(stderr=True)
    console.quiet = not console.is_terminal  # Some versions end even a disabled bar with a line.
    with rich.Progress(
        rich.SpinnerColumn(),
        rich.TextColumn("{task.description}", markup=False),
        rich.BarColumn(),
        rich.MofNCompleteColumn(),
        rich.TimeElapsedColumn(),
        console=console,
        transient=True,
        redirect_stdout=False,
        disable=not console.is_terminal,
    ) as display:
        yield Bar(description, total, display)
