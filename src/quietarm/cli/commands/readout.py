"""`quietarm readout`."""

from dataclasses import replace
from typing import Annotated, Any

import typer

from quietarm.cli.app import Json, Out, app
from quietarm.cli.campaigns import Cafile, Source, campaign_at, is_service
from quietarm.cli.commands.status import view_at
from quietarm.cli.output import finish, prepare
from quietarm.errors import UnsafeUse


@app.command()
def readout(
    source: Source,
    finishing: Annotated[
        bool, typer.Option("--finish", help="First end the campaign, for good, as finish() does.")
    ] = False,
    operator: Annotated[
        bool, typer.Option("--operator", help="Give the exact figures, which are not private.")
    ] = False,
    cafile: Cafile = None,
    as_json: Json = False,
    out: Out = None,
) -> None:
    """Show what a campaign earned: its lift over the holdout, its cost, and each arm's result.

    It comes from releases, so it spends no privacy and is safe to share, unless you add --operator.
    """
    from quietarm.report.readout import (
        EXACT_TABLE,
        arms_frame,
        arms_table,
        readout_report,
        text_frame,
    )
    from quietarm.report.status import table_lines

    prepare(out)
    with campaign_at(source, operator=finishing or operator, cafile=cafile) as campaign:
        if finishing:
            campaign.finish() if is_service(source) else _finish_unless_a_copy(campaign)
        view = view_at(campaign, source)
        if out and isinstance(campaign.estimates(), list):  # for the next campaign's start_from
            (out / "model.json").write_text(campaign.model().to_json(), encoding="utf-8")
        exact = campaign.operator_readout() if operator else None
    if exact:
        details = [*table_lines(text_frame(exact.table())), "", EXACT_TABLE]
        report = readout_report(replace(view, readout=exact))
        finish(report, as_json=as_json, out=out, details=details)
        return
    report, arms = readout_report(view), view.readout.arms
    table = [*table_lines(arms_table(view)), "", *view.readout.arm_notes, ""] if arms else []
    if arms:
        report.export(arms_frame(arms), "arms")
    finish(report, as_json=as_json, out=out, details=[*table, view.status.guarantee.headline()])


def _finish_unless_a_copy(bandit: Any) -> None:
    with bandit.tracker.untimed as tracker:
        if tracker.restored:
            raise UnsafeUse(
                "This store is a copy, and finishing it would draw new noise on the same people. "
                "Finish the original, or leave out --finish."
            )
    bandit.finish()
