"""`quietarm reproduce`."""

from typing import Annotated

import typer

from quietarm.cli.app import Json, Out, app
from quietarm.cli.output import finish
from quietarm.cli.running import Scheduler, Workers, running


@app.command()
def reproduce(
    quick: Annotated[
        bool, typer.Option("--quick", help="Fewer and shorter runs: minutes, not an hour.")
    ] = False,
    runs: Annotated[
        int | None, typer.Option(metavar="N", help="Runs a cell; the slow experiments get a fifth.")
    ] = None,
    as_json: Json = False,
    out: Out = None,
    workers: Workers = None,
    scheduler: Scheduler = None,
) -> None:
    """Rerun the papers' experiments and judge their claims. With the same --out, it resumes."""
    from quietarm.papers import effort
    from quietarm.papers.report import reproduction_report
    from quietarm.papers.reproduce import reproduce as rerun

    chosen = effort.QUICK if quick else effort.FULL
    if runs is not None:
        chosen = chosen.with_runs(runs)
    with running(out, workers, scheduler) as runner:
        result = rerun(chosen, runner)
    verdicts = [f"{claim.source}: {claim.text} {claim.verdict.upper()}" for claim in result.claims]
    finish(reproduction_report(result), as_json=as_json, out=out, details=verdicts)
