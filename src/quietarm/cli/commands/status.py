"""`quietarm status`."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from quietarm.cli.app import Json, Out, app
from quietarm.cli.commands.serve import CALLER_TOKEN, OPERATOR_TOKEN, tokens_in
from quietarm.cli.output import finish, prepare
from quietarm.errors import InvalidInput

if TYPE_CHECKING:
    from quietarm.live.status import Status


@app.command()
def status(
    source: Annotated[
        str, typer.Argument(help="A store's path or URL, a serve spec, or a service's address.")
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
        bool, typer.Option("--backup", help="Let no deadline pass, as for a copy that is noticed.")
    ] = False,
    as_json: Json = False,
    out: Out = None,
) -> None:
    """Show a campaign's progress, estimates and guarantee."""
    from quietarm.report.status import estimates_frame, estimates_lines, status_report

    prepare(out)
    ledger: dict[str, Any] = {}
    frozen = False
    if source.startswith(("http://", "https://")):
        if log is not None:
            raise InvalidInput("A service does not hand out its log. Name its store instead.")
        now = _from_service(source, operator, cafile)
    else:
        now, ledger["ledger"], frozen = _from_store(source, operator, log, backup)
    report = status_report(now).export(estimates_frame(now), "estimates")
    report.summary |= ledger
    if frozen:
        report.warning(
            "This copy is shown as its last call left it, which can reveal when feedback came. "
            "Keep it to the operator."
        )
    details = [*estimates_lines(now), "", *now.guarantee.explanation()]
    finish(report, as_json=as_json, out=out, details=details)


def _from_service(url: str, operator: bool, cafile: Path | None) -> "Status":
    from quietarm.service.client import Client

    tokens = tokens_in(OPERATOR_TOKEN)
    tokens = tokens if operator else tokens_in(CALLER_TOKEN) or tokens
    with Client(url, token=tokens[0] if tokens else None, cafile=cafile, retries=0) as client:
        return replace(client.status(), operator=vars(client.operator_view()) if operator else None)


def _from_store(
    store: str, operator: bool, log: Path | None, backup: bool
) -> tuple["Status", list[Any], bool]:
    from quietarm.live.status import open_for_reading, status_of
    from quietarm.live.store.opening import is_copy, read_ledger
    from quietarm.report.formats import write_csv

    if store.lower().endswith(".toml"):
        from quietarm.spec.service import load_service

        store = str(load_service(Path(store)).store)
    if log is not None and log.suffix not in (".csv", ".parquet"):
        raise InvalidInput(f"--log {log} must end in .csv or .parquet.")
    frozen = backup or is_copy(store)
    with open_for_reading(store, frozen=frozen) as bandit:
        if log is not None:
            frame = bandit.operator_log()
            log.touch(0o600)  # it holds raw data
            write_csv(frame, log) if log.suffix == ".csv" else frame.write_parquet(log)
        now = status_of(bandit, operator=operator)
        return now, read_ledger(store), frozen and bandit.tracker.deadline is not None
