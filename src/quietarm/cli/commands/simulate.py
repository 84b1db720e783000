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
    typer.Option(metavar="SHARE", help="The share to keep.", show_default="0.95"),
]
Of = Annotated[
    str | None,
    typer.Option(help='Keep a share of the "reward", or of the "gain".', show_default="reward"),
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
    """Find if a campaign is worthwhile, and what privacy costs it. The same --out resumes."""
    study = _study(spec, reading)
    with running(out, workers, scheduler) as runner:
        report = study.simulate(**vars(runner)).report
    finish(report, as_json=as_json, out=out, details=report.summary["notes"])


@app.command()
@reads_table
def plan(
    spec: SpecFile,
    keep: Keep = None,
    of: Of = None,
    as_json: Json = False,
    out: Out = None,
    workers: Workers = None,
    scheduler: Scheduler = None,
    *,
    reading: Any,
) -> None:
    """Find the smallest ε, and the fewest people or sites, that keep most of the reward."""
    study = _study(spec, reading)
    with running(out, workers, scheduler, searching=True) as runner:
        report = study.plan(keep, of=of, **vars(runner)).report
    finish(report, as_json=as_json, out=out, details=report.summary["notes"])


def _study(path: Path, reading: Any) -> Any:
    """The spec's study, with the flags that were given in place of the keys of its [data]."""
    from quietarm.study import Study

    study = Study(path)
    if data := study.spec.data:
        data = data.model_copy(update=reading.model_dump(exclude_unset=True))
        study.spec = study.spec.model_copy(update={"data": data})
    return study
