"""`quietarm simulate` and `quietarm plan`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from quietarm.cli.app import Json, Out, app
from quietarm.cli.output import finish
from quietarm.cli.reading import reads_table
from quietarm.cli.running import Scheduler, Workers, running

SpecFile = Annotated[Path, typer.Argument(metavar="SPEC", help="A TOML file; see examples/.")]
Keep = Annotated[
    float | None,
    typer.Option(metavar="SHARE", help="The share of the reward to keep.", show_default="0.95"),
]


@app.command()
@reads_table
def simulate(
    spec: SpecFile,
    as_json: Json = False,
    out: Out = None,
    workers: Workers = None,
    scheduler: Scheduler = None,
    *,
    reading: Any,
) -> None:
    """Find what privacy costs a campaign. With the same --out, an interrupted sweep resumes."""
    settings = _load(spec, reading)
    with running(out, workers, scheduler) as runner:
        if settings.job == "budgeted":
            from quietarm.report.budgeted import budgeted_report
            from quietarm.simulate.budgeted.study import run_study

            report = budgeted_report(run_study(settings, runner))
        else:
            from quietarm.report.contextual import contextual_report
            from quietarm.simulate.contextual import study

            report = contextual_report(study.run_study(settings, runner))
    finish(report, as_json=as_json, out=out, details=report.summary.get("notes", ()))


@app.command()
@reads_table
def plan(
    spec: SpecFile,
    keep: Keep = None,
    as_json: Json = False,
    out: Out = None,
    workers: Workers = None,
    scheduler: Scheduler = None,
    *,
    reading: Any,
) -> None:
    """Find the smallest ε, and the fewest people or sites, that keep most of the reward."""
    from quietarm.report.plan import plan_report

    settings = _load(spec, reading, keep)
    with running(out, workers, scheduler, searching=True) as runner:
        if settings.job == "budgeted":
            from quietarm.simulate.budgeted.plan import plan_budgeted

            result = plan_budgeted(settings, runner)
        else:
            from quietarm.simulate.contextual.plan import plan_contextual

            result = plan_contextual(settings, runner)
    finish(plan_report(result), as_json=as_json, out=out, details=result.notes)


def _load(path: Path, reading: Any, keep: float | None = None) -> Any:
    """The spec, with the flags that were given in place of its own values."""
    from quietarm.spec.load import job_of, read_toml, validated

    model: Any
    if job_of(path) == "budgeted":
        from quietarm.spec.budgeted import BudgetedSpec as model
    else:
        from quietarm.spec.contextual import ContextualSpec as model
    settings = read_toml(path)
    if isinstance(settings.get("data"), dict):
        settings["data"] |= reading.model_dump(exclude_unset=True)
    if keep is not None and isinstance(settings.setdefault("plan", {}), dict):
        settings["plan"]["keep"] = keep
    return validated(settings, model, source=str(path), folder=path.parent)
