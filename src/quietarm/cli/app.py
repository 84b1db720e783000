"""The groups on which commands register, and the options that they share."""

from pathlib import Path
from typing import Annotated

import typer

from quietarm import __version__

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
audit = typer.Typer(no_args_is_help=True, help="Test a privacy claim, or a log of messages.")
app.add_typer(audit, name="audit")

Json = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]
Out = Annotated[
    Path | None,
    typer.Option("--out", metavar="DIR", help="Write report.html, summary.json and CSV here."),
]


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"quietarm {__version__}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Differentially private bandits: under a budget, over matroids and across sites."""
