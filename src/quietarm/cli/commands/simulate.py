"""`quietarm simulate` and `quietarm plan`."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from quietarm.cli.app import Json, Out, app
from quietarm.cli.output import finish, prepare, progress
from quietarm.cli.reading import reads_table

if TYPE_CHECKING:
    from quietarm.simulate.runner import Runner

SpecFile = Annotated[Path, typer.Argument(metavar="SPEC", help="A TOML file; see examples/.")]
Workers = Annotated[
    int | None, typer.Option(metavar="N", help="Threads to use.", show_default="one a core")
]
Scheduler = Annotated[
    str | None, typer.Option(metavar="ADDRESS", help="Run on this Dask scheduler's workers.")
]
FINISHED_RUNS = "finished-runs.log"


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
    with _runner(out, workers, scheduler) as runner:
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
    keep: Annotated[
        float | None,
        typer.Option(metavar="SHARE", help="The share of the reward to keep.", show_default="0.95"),
    ] = None,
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
    with _runner(out, workers, scheduler, searching=True) as runner:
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


@contextmanager
def _runner(
    out: Path | None, workers: int | None, scheduler: str | None, *, searching: bool = False
) -> Iterator["Runner"]:
    from quietarm.simulate.runner import Runner

    prepare(out)
    with progress("Runs done") as bar:
        # A search cannot know how many runs it will need, so its bar only counts.
        update = (lambda done, total: bar.advance(done > 0)) if searching else bar.update
        resume = out and out / FINISHED_RUNS
        yield Runner(workers=workers, scheduler=scheduler, resume=resume, progress=update)
