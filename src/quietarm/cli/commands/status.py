"""`quietarm status`."""

import time
import warnings
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from quietarm._addresses import is_database_address
from quietarm.cli.app import Json, Out, app
from quietarm.cli.campaigns import Cafile, Source, campaign_at, is_service, store_named
from quietarm.cli.output import finish, prepare
from quietarm.errors import InvalidInput, QuietarmWarning

if TYPE_CHECKING:
    from quietarm.report.campaign import CampaignView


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
    from quietarm.store.opening import read_ledger

    prepare(out)
    if log is not None and log.suffix not in (".csv", ".parquet"):
        raise InvalidInput(f"--log {log} must end in .csv or .parquet.")
    with campaign_at(source, operator=operator or log is not None, cafile=cafile) as campaign:
        view = view_at(campaign, source, operator=operator, is_copy=backup)
        if log is not None:
            _write_log(campaign.operator_log(), log)
    report = status_report(view).export(estimates_frame(view.status), "estimates")
    if not is_service(source):
        report.summary["ledger"] = read_ledger(store_named(source))
    details = [*estimates_lines(view.status), "", *view.status.guarantee.explanation()]
    finish(report, as_json=as_json, out=out, details=details)


def view_at(
    campaign: Any, source: str, *, operator: bool = False, is_copy: bool = False
) -> "CampaignView":
    """What `campaign_at(source)` shows now, under the name and in the units that `source` has."""
    from quietarm.live.status import status_of
    from quietarm.report.campaign import CampaignView, view_of

    if is_service(source):
        books = vars(campaign.operator_view()) if operator else None
        now = replace(campaign.status(), operator=books)
        return CampaignView(now, campaign.readout(), time.time())
    title, units, edited = None if is_database_address(source) else Path(source).stem, None, None
    quiet = warnings.catch_warnings(action="ignore", category=QuietarmWarning)  # the view has them
    with quiet:
        if source.lower().endswith(".toml"):
            from quietarm.study.serving import load_service

            served = load_service(Path(source))
            title, edited = served.title or title, served.edit_warning()
            units = served.spec.units.model_dump(exclude_defaults=True) or None
        with campaign.tracker.reading:
            now = replace(status_of(campaign, operator=operator), title=title, units=units)
            view = view_of(campaign, now, is_copy=is_copy)
    return replace(view, cautions=[*view.cautions, edited]) if edited else view


def _write_log(frame: Any, log: Path) -> None:
    from quietarm.report.formats import write_csv

    log.touch(0o600)  # it holds raw data
    write_csv(frame, log) if log.suffix == ".csv" else frame.write_parquet(log)
