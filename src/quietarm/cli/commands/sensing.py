"""`quietarm sensing`: what noise on people's own devices costs."""

from pathlib import Path
from typing import Annotated, Any

import typer

from quietarm._checks import positive, shown, whole
from quietarm.cli.app import Json, Out, app
from quietarm.cli.output import finish, prepare, progress
from quietarm.cli.reading import reads_table
from quietarm.errors import InvalidInput

_EPSILONS = (0.25, 0.5, 1.0, 2.0, 4.0, 8.0, 16.0)


def _range(text: str) -> tuple[str, tuple[float, float]]:
    name, _, bounds = text.rpartition("=")
    try:
        low, high = map(float, bounds.split(":"))
    except ValueError:
        name = ""
    if not name:
        raise InvalidInput(f"--range cannot be {shown(text)}. Write it as in pulse=40:200.")
    return name, (low, high)


def _trust(path: Path, epsilons: list[float] | None, seed: int) -> Any:
    from quietarm.report.trust import trust_report
    from quietarm.sensing.trust import compare_trust
    from quietarm.simulate.budgeted.from_spec import problem_from
    from quietarm.simulate.runner import Runner
    from quietarm.spec.budgeted import BudgetedSpec
    from quietarm.spec.jobs import read_spec

    if not isinstance(spec := read_spec(path), BudgetedSpec) or not spec.privacy:
        raise InvalidInput(
            f'{path}: local noise is for private budgeted bandits. Use job = "budgeted".'
        )
    privacies = [spec.privacy.at(each) for each in dict.fromkeys(epsilons or spec.privacy.epsilon)]
    source, seeds = problem_from(spec), [seed + each for each in spec.all_seeds()]
    with progress("Simulating") as bar:
        runner = Runner(progress=bar.update)
        rows = compare_trust(source.problem, privacies, seeds=seeds, stop=spec.stop, runner=runner)
    return trust_report(spec.title or source.problem.name, rows, len(seeds), source.warnings)


@app.command()
@reads_table
def sensing(
    table: Annotated[
        Path, typer.Argument(metavar="TABLE", help="Readings, a row a person; or a budgeted spec.")
    ],
    column: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="A sensor; repeat for more. Default: numeric columns."),
    ] = None,
    label: Annotated[
        str | None, typer.Option(metavar="NAME", help="A column of classes, to try classifiers.")
    ] = None,
    ranges: Annotated[
        list[str] | None,
        typer.Option("--range", metavar="NAME=LOW:HIGH", help="A sensor's range; repeat for more."),
    ] = None,
    epsilon: Annotated[
        list[float] | None,
        typer.Option(help="An ε for each sensor; repeat for more. Default: 0.25 to 16."),
    ] = None,
    error: Annotated[float, typer.Option(help="The wanted error, as a share of a range.")] = 0.01,
    bins: Annotated[int, typer.Option(help="Bins in a histogram.", min=2, max=1_000)] = 10,
    people: Annotated[int, typer.Option(help="The most rows to use, drawn at random.")] = 5_000,
    repeats: Annotated[int, typer.Option(help="Collections measured at each ε.")] = 300,
    seed: Annotated[int, typer.Option(help="Fixes the simulated noise.")] = 0,
    as_json: Json = False,
    out: Out = None,
    *,
    reading: Any,
) -> None:
    """Predict the errors that local noise causes, and measure them on a table.

    Given a budgeted spec (a .toml file), compare no privacy, central noise and local noise.
    """
    if table.suffix.lower() == ".toml":
        prepare(out)
        finish(_trust(table, epsilon, seed), as_json=as_json, out=out)
        return
    from quietarm.privacy.settings import LocalPrivacy
    from quietarm.report.sensing import sensing_report
    from quietarm.sensing.reading import trial_from
    from quietarm.tables import read_table

    epsilons = sorted({LocalPrivacy(each).epsilon for each in epsilon or _EPSILONS})
    wanted, repeats = positive(error, "--error"), whole(repeats, "--repeats")
    trial, warnings = trial_from(
        read_table(table, reading),
        columns=column or (),
        label=label,
        ranges=dict(map(_range, ranges or ())),
        people=people,
        seed=seed,
    )
    prepare(out)
    errors, accuracy = [], [trial.accuracy(None)] if label else []
    with progress("Adding noise", len(epsilons)) as bar:
        for each in epsilons:
            errors += trial.errors(each, bins=bins, repeats=repeats)
            accuracy += [trial.accuracy(each)] if label else []
            bar()
    report = sensing_report(trial, errors, accuracy, wanted=wanted, warnings=warnings)
    finish(report, as_json=as_json, out=out)
