"""`quietarm evaluate`: what a policy would earn, from a log."""

from pathlib import Path
from typing import Annotated, Any

import typer

from quietarm.cli.app import Json, Out, app
from quietarm.cli.output import finish, prepare
from quietarm.cli.reading import reads_table


def _column(text: str) -> Any:
    return typer.Option(metavar="COLUMN", help=text, rich_help_panel="Columns")


def _private(text: str, metavar: str | None = None) -> Any:
    return typer.Option(help=text, metavar=metavar, rich_help_panel="A private estimate")


@app.command()
@reads_table
def evaluate(
    log: Annotated[Path, typer.Argument(help="A table of decisions, or a Vowpal Wabbit log.")],
    *,
    target: Annotated[
        str,
        typer.Option(
            help="The policy to judge: uniform, a column of its probabilities, always:ACTION, "
            "choice:COLUMN, a spec (.toml) to learn, or a store."
        ),
    ] = "uniform",
    action: Annotated[str | None, _column("The action taken.")] = None,
    reward: Annotated[str | None, _column("What it earned.")] = None,
    propensity: Annotated[str | None, _column("Its chance of being taken, or one number.")] = None,
    context: Annotated[list[str] | None, _column("Known before the choice. Repeatable.")] = None,
    actions: Annotated[int | None, typer.Option(help="How many actions were on offer.")] = None,
    estimator: Annotated[
        list[str] | None, typer.Option(help="Only ips, snips, dr or replay. Repeatable.")
    ] = None,
    level: Annotated[float, typer.Option(help="The intervals' confidence.")] = 0.95,
    seed: Annotated[int, typer.Option(help="For the folds and for replay; never for noise.")] = 0,
    epsilon: Annotated[float | None, _private("Give only IPS, with this guarantee.")] = None,
    reward_range: Annotated[
        tuple[float, float] | None, _private("Rewards are clipped to this (0 1).", "LOW HIGH")
    ] = None,
    max_weight: Annotated[float | None, _private("Weights are capped at this (20).")] = None,
    visits: Annotated[int, _private("The most rows that one person has.")] = 1,
    as_json: Json = False,
    out: Out = None,
    reading: Any,
) -> None:
    """Estimate what a policy would earn, from logged decisions."""
    from quietarm.evaluate import evaluate as evaluate_log
    from quietarm.report.evaluation import details, evaluation_report

    prepare(out)
    result = evaluate_log(
        log,
        target,
        action=action,
        reward=reward,
        propensity=propensity,
        context=context or None,
        actions=actions,
        estimators=estimator,
        level=level,
        seed=seed,
        epsilon=epsilon,
        visits=visits,
        reward_range=reward_range,
        max_weight=max_weight,
        reading=reading,
    )
    finish(evaluation_report(result), as_json=as_json, out=out, details=details(result))
