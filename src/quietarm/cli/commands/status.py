"""`quietarm status`."""

import warnings
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from quietarm.cli.app import Json, Out, app
from quietarm.cli.campaigns import Cafile, Source, campaign_at, is_service, store_named
from quietarm.cli.output import finish, prepare
from quietarm.errors import InvalidInput, QuietarmWarning

if TYPE_CHECKING:
    from quietarm.live.status import Status


@app.command()
def status(
    source: Source,
    operator: Annotated[
        bool, typer.Option("--operator", help="Add the exact books, which are not private.")
    ] = False,
    log: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Write the operator's log, as .csv or .parquet."),
    ] = None,
    cafile: Cafile = None,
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
    if log is not None and log.suffix not in (".csv", ".parquet"):
        raise InvalidInput(f"--log {log} must end in .csv or .parquet.")
    if is_service(source):
        now = _from_service(source, operator, log, cafile)
    else:
        now, ledger["ledger"], cautions = _from_store(source, operator, log, backup)
    report = status_report(now).export(estimates_frame(now), "estimates")
    report.summary |= ledger
    for caution in cautions:
        report.warning(caution)
    details = [*estimates_lines(now), "", *now.guarantee.explanation()]
    finish(report, as_json=as_json, out=out, details=details)


def _from_service(url: str, operator: bool, log: Path | None, cafile: Path | None) -> "Status":
    with campaign_at(url, operator=operator or log is not None, cafile=cafile) as client:
        if log is not None:
            _write_log(client.operator_log(), log)
        return replace(client.status(), operator=vars(client.operator_view()) if operator else None)


def _write_log(frame: Any, log: Path) -> None:
    from quietarm.report.formats import write_csv

    log.touch(0o600)  # it holds raw data
    write_csv(frame, log) if log.suffix == ".csv" else frame.write_parquet(log)


def _from_store(
    source: str, operator: bool, log: Path | None, backup: bool
) -> tuple["Status", list[Any], list[str]]:
    from quietarm.live.status import open_for_reading, status_of
    from quietarm.report.status import COPY_WARNING
    from quietarm.store.opening import read_ledger

    store = store_named(source)
    with open_for_reading(store) as bandit, warnings.catch_warnings():
        warnings.simplefilter("ignore", QuietarmWarning)  # the report has them
        with bandit.tracker.reading as tracker:
            now = status_of(bandit, operator=operator)
            frame = log and bandit.operator_log()
            caution = COPY_WARNING if backup or tracker.restored else tracker.clock_trouble()
    if log is not None:
        _write_log(frame, log)
    return now, read_ledger(store), [caution] if caution else []
