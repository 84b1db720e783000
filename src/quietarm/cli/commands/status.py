"""`quietarm status`."""

import warnings
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from quietarm.cli.app import Json, Out, app
from quietarm.cli.commands.serve import CALLER_TOKEN, OPERATOR_TOKEN, tokens_in
from quietarm.cli.output import finish, prepare
from quietarm.errors import InvalidInput, QuietarmWarning

if TYPE_CHECKING:
    from quietarm.live.status import Status

_COPY = (
    "This store is a copy or a restored backup. If it is used further, people whose feedback the "
    "original had released spend their privacy twice. If it was moved with nothing lost, run "
    "`quietarm confirm STORE --moved`."
)


@app.command()
def status(
    source: Annotated[
        str, typer.Argument(help="A store's path or address, a serve spec, or a service's address.")
    ],
    operator: Annotated[
        bool, typer.Option("--operator", help="Add the exact books, which are not private.")
    ] = False,
    log: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Write the operator's log, as .csv or .parquet."),
    ] = None,
    cafile: Annotated[
        Path | None, typer.Option(help="A certificate to trust a service by.")
    ] = None,
    backup: Annotated[
        bool, typer.Option("--backup", help="The store is a copy, even if that cannot be noticed.")
    ] = False,
    as_json: Json = False,
    out: Out = None,
) -> None:
    """Show a campaign's progress, estimates and guarantee. This changes nothing."""
    from quietarm.report.status import estimates_frame, estimates_lines, status_report

    prepare(out)
    ledger: dict[str, Any] = {}
    cautions: list[str] = []
    if source.startswith(("http://", "https://")):
        if log is not None:
            raise InvalidInput("A service does not hand out its log. Name its store instead.")
        now = _from_service(source, operator, cafile)
    else:
        now, ledger["ledger"], cautions = _from_store(source, operator, log, backup)
    report = status_report(now).export(estimates_frame(now), "estimates")
    report.summary |= ledger
    for caution in cautions:
        report.warning(caution)
    details = [*estimates_lines(now), "", *now.guarantee.explanation()]
    finish(report, as_json=as_json, out=out, details=details)


def _from_service(url: str, operator: bool, cafile: Path | None) -> "Status":
    from quietarm.service.client import Client

    tokens = tokens_in(OPERATOR_TOKEN)
    tokens = tokens if operator else tokens_in(CALLER_TOKEN) or tokens
    with Client(url, token=tokens[0] if tokens else None, cafile=cafile, retries=0) as client:
        return replace(client.status(), operator=vars(client.operator_view()) if operator else None)


def store_named(source: str) -> str:
    """A store's path or address, or that of the store which a spec names."""
    if not source.lower().endswith(".toml"):
        return source
    from quietarm.study.serving import load_service

    return str(load_service(Path(source)).store)


def _from_store(
    source: str, operator: bool, log: Path | None, backup: bool
) -> tuple["Status", list[Any], list[str]]:
    from quietarm.live.status import open_for_reading, status_of
    from quietarm.live.store.opening import read_ledger
    from quietarm.report.formats import write_csv

    store = store_named(source)
    if log is not None and log.suffix not in (".csv", ".parquet"):
        raise InvalidInput(f"--log {log} must end in .csv or .parquet.")
    with open_for_reading(store) as bandit, warnings.catch_warnings():
        warnings.simplefilter("ignore", QuietarmWarning)  # the report has them
        with bandit.tracker.reading as tracker:
            now = status_of(bandit, operator=operator)
            frame = log and bandit.operator_log()
            caution = _COPY if backup or tracker.restored else tracker.clock_trouble()
    if log is not None:
        log.touch(0o600)  # it holds raw data
        write_csv(frame, log) if log.suffix == ".csv" else frame.write_parquet(log)
    return now, read_ledger(store), [caution] if caution else []
