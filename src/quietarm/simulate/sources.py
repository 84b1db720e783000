"""From a spec's [problem], and its files, to the people of a study."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from quietarm._checks import one_of, shown
from quietarm.constraints import Constraint, Uniform
from quietarm.errors import InvalidInput
from quietarm.settings.costs import costs_of
from quietarm.settings.features import Features
from quietarm.simulate.budgeted import from_spec as budgeted
from quietarm.simulate.contextual.declared import declared_population
from quietarm.simulate.contextual.from_table import feature_columns, read_rows
from quietarm.simulate.contextual.problems import Sphere
from quietarm.simulate.metrics import metric_columns_of
from quietarm.simulate.outcomes import Outcomes, control_of, controls_of
from quietarm.simulate.population import ArmPopulation, Population, RowPopulation, SpherePopulation
from quietarm.simulate.stack import Stack
from quietarm.spec.campaign import of_each_arm, with_arms_named

_MADE_UP_PEOPLE = 20_000
# What only arms that have names can have.
_NEED_ARMS: tuple[str, ...] = ("arms", "constraint", "control", "holdout", "budget", "arm_caps")
_NEED_ARMS += ("value_per_reward", "per_person")


@dataclass(kw_only=True)
class PeopleSource:
    """What a problem gives. `arguments` are the bandit's, for where the spec is silent.

    `people` come to the average site unless the spec says how many. `traffic` is the sites' shares.
    """

    name: str
    population: Population
    arguments: dict[str, Any]
    people: int | None
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    sites: int = 1
    traffic: tuple[float, ...] | None = None
    site_names: tuple[str, ...] = ()
    dates: np.ndarray | None = None
    delays: np.ndarray | None = None


def source_of(spec: Any) -> PeopleSource:
    """Read a spec's problem."""
    section = spec.section()
    metrics = metric_columns_of(section, spec.declared())
    if spec.job == "contextual":
        if spec.dim is not None and section.kind != "sphere":
            raise InvalidInput(
                f'dim is for unnamed vectors, and a problem of kind = "{section.kind}" has named '
                "features. Remove it."
            )
        return {"table": _table, "sphere": _sphere, "declared": _declared}[section.kind](spec)
    if section.kind != "table":
        people = None if section.kind == "rates" else _MADE_UP_PEOPLE
        return _of_arms(spec, budgeted.problem_from(spec, horizon=1), people)
    stack, outcomes, constraint = budgeted.read_rows(spec)
    if section.propensity or section.date or section.in_order or spec.warm_start or metrics:
        return _of_rows(spec, stack, outcomes, constraint, {"constraint": constraint})
    made = budgeted.rows_problem(spec, stack, outcomes, constraint, horizon=1)
    source = _of_arms(spec, made, len(outcomes.rewards))
    source.delays = _delays(stack, section.delay)
    return source


def _of_arms(spec: Any, source: budgeted.Source, people: int | None) -> PeopleSource:
    problem, notes, warnings = source
    arms, rates = problem.constraint.arms, None
    arguments = {"constraint": problem.constraint, **problem.ranges()}
    arguments |= {"ladders": problem.ladders} if problem.ladders else {}
    declared = with_arms_named(spec.declared(), arms)
    if "cost_per_reward" in declared:
        del arguments["cost_range"]
        ends = np.array([problem.low[0], problem.high[0]])
        controls = controls_of(declared, arms)
        rates = costs_of(arms, ends, None, declared["cost_per_reward"], controls).prices
    return PeopleSource(
        name=problem.name,
        population=ArmPopulation.of(problem, rates),
        arguments=arguments,
        people=people,
        notes=notes,
        warnings=warnings,
    )


def _sphere(spec: Any) -> PeopleSource:
    section, declared = spec.section(), spec.declared()
    drifts = ["calendar.drift"] * bool(spec.calendar and spec.calendar.drift)
    for key in [*(key for key in _NEED_ARMS if declared.get(key, False) is not False), *drifts]:
        raise InvalidInput(
            f'{key} needs arms that have names, and kind = "sphere" offers each person new '
            'actions. Remove it, or use kind = "declared" or "table".'
        )
    if declared.get("predictions"):
        raise InvalidInput(
            'Every run of kind = "sphere" has a new truth, which no model of yours can predict. '
            'Remove predictions, or use kind = "declared" or "table".'
        )
    low, high = declared.get("reward_range", (-1, 1))
    if (
        "features" in declared
        or declared.get("dim", section.dim) != section.dim
        or low > -1
        or high < 1
    ):
        raise InvalidInput(
            f'With kind = "sphere", an action is a vector of problem.dim = {section.dim} numbers '
            "and earns ±1. Remove the features, dim or reward_range that says otherwise."
        )
    sphere = Sphere(dim=section.dim, actions=section.actions)
    return PeopleSource(
        name=sphere.name,
        population=SpherePopulation(constraint=Uniform(range(sphere.actions)), sphere=sphere),
        arguments={"dim": sphere.dim, "reward_range": (-1.0, 1.0)},
        people=section.horizon,
        notes=["Each person is offered new actions, so an A/B test has no winner to find."],
        sites=section.sites,
        traffic=_traffic(section.traffic, section.sites),
    )


def _declared(spec: Any) -> PeopleSource:
    section = spec.section()
    population, arguments, people, notes = declared_population(section, spec.declared())
    return PeopleSource(
        name="Summarised sites" if section.summarised else "Declared sites",
        population=population,
        arguments=arguments,
        people=max(1, round(sum(people) / len(people))),
        notes=notes,
        sites=len(people),
        traffic=tuple(people),
        site_names=tuple(section.sites),
    )


def _table(spec: Any) -> PeopleSource:
    section, start = spec.section(), spec.warm_start
    stack, outcomes, features, values, origin, names = read_rows(
        section, spec.data, spec.declared(), start.person if start and not start.path else None
    )
    arms = outcomes.arms
    constraint = spec.constraint.build(arms) if spec.constraint else Uniform(arms)
    own = {"constraint": constraint} if spec.constraint else {"arms": list(arms)}
    # A budget is one site's, so it is not handed to sites that the spec does not name.
    dealt = section.is_plain() and not (spec.budget or spec.value_per_reward)
    sites = len(names) or section.sites or (10 if dealt else 1)
    rows = None if origin is None else np.bincount(origin)
    traffic = _traffic(section.traffic, sites)
    source = _of_rows(
        spec,
        stack,
        outcomes,
        constraint,
        own | {"features": features},
        None if rows is None or traffic is None else np.array(traffic) / rows,
        features=values,
        encoded=Features(features, spec.unknown_categories or "refuse").encode_table(values),
        predicted=predicted_of(spec, stack, arms),
        origin=origin,
    )
    source.sites, source.site_names = sites, tuple(names)
    source.traffic = traffic or (None if rows is None else tuple(rows.tolist()))
    source.people = max(1, round(len(outcomes.rewards) / sites))
    return source


def _traffic(shares: list[float] | None, sites: int) -> tuple[float, ...] | None:
    if shares and len(shares) != sites:
        raise InvalidInput(
            f"problem.traffic has {len(shares)} shares, for {sites} sites. Give each site one."
        )
    if shares and not any(shares):
        raise InvalidInput("problem.traffic brings no one. Give some site a share above 0.")
    return tuple(shares) if shares else None


def _of_rows(
    spec: Any,
    stack: Stack,
    outcomes: Outcomes,
    constraint: Constraint,
    arguments: dict[str, Any],
    visitors: np.ndarray | None = None,
    **columns: Any,
) -> PeopleSource:
    """The table in the order of its dates. `columns` are further fields of its population."""
    section, dates = spec.section(), None
    columns |= {"rewards": outcomes.rewards, "costs": outcomes.costs, "given": outcomes.given}
    if metrics := metric_columns_of(section, spec.declared()):
        columns["metrics"] = np.column_stack([stack.numbers(column) for column in metrics])
    if section.propensity is not None:
        chances = _checked(stack, section.propensity, lambda x: (x > 0) & (x <= 1), "a chance")
        columns["weights"] = 1 / chances
    if section.date is not None:
        order = np.argsort(dates := stack.times(section.date), kind="stable")
        dates, columns = dates[order], _ordered(columns, order)
    population = RowPopulation(
        constraint=constraint,
        control=control_of(spec.declared(), constraint.arms),
        rates=outcomes.rates,
        ends=(0.0, 1.0) if getattr(section, "chances", False) else None,
        visitors=visitors,
        in_order=section.in_order or dates is not None,
        **columns,
    )
    return PeopleSource(
        name=stack.name,
        population=population,
        arguments=arguments | outcomes.ranges,
        people=len(population),
        notes=[*outcomes.notes, *stack.notes()],
        warnings=[*outcomes.warnings, *stack.warnings(), *_imbalance(population)],
        dates=dates,
        delays=_delays(stack, section.delay),
    )


def _delays(stack: Stack, column: str | None) -> np.ndarray | None:
    if column is None:
        return None
    delays = _checked(stack, column, lambda x: ~(x < 0), "a number of days", gaps=True)
    return delays[~np.isnan(delays)] if not np.isnan(delays).all() else np.zeros(1)


def _ordered(columns: Any, order: np.ndarray) -> Any:
    if isinstance(columns, dict):
        return {name: _ordered(values, order) for name, values in columns.items()}
    return None if columns is None else columns[order]


def _checked(
    stack: Stack, column: str, fits: Callable[[Any], Any], what: str, *, gaps: bool = False
) -> np.ndarray:
    values = stack.numbers(column, gaps=gaps)
    for row in np.flatnonzero(~fits(values))[:1]:
        raise InvalidInput(
            f"{stack.place(row, column)}: {values[row]:g} is not {what}. Fix the cell."
        )
    return values


def predicted_of(spec: Any, stack: Stack, arms: Any) -> np.ndarray | None:
    """Each row's predicted rewards, from columns or from an earlier campaign's model."""
    given = spec.section().predicted
    if (given is None) == bool(spec.declared().get("predictions")):
        raise InvalidInput(
            "predictions = true, at the top, and problem.predicted, which names each arm's column "
            "or a model's file, go together. Add the one that is missing."
        )
    if given is None:
        return None
    if not isinstance(given, Path):
        columns = of_each_arm(given, arms, "problem.predicted")
        return np.column_stack([stack.numbers(column) for column in columns])
    from quietarm.live.contextual.model import Model

    try:
        model = Model.from_json(given.read_bytes())
    except OSError as error:
        raise InvalidInput(f"{given} cannot be read: {error.strerror}. Check the path.") from None
    if model.features is None or model.arms is None:
        raise InvalidInput(f"{given.name} needs named features and arms, to be read with a table.")
    predicted = model.predict(feature_columns(stack, model.features, []))
    known = {str(arm): column for arm, column in zip(model.arms, predicted.T, strict=True)}
    return np.column_stack(
        [known[one_of(str(arm), known, f"For {given.name}, an arm")] for arm in arms]
    )


def _imbalance(population: RowPopulation) -> list[str]:
    """A warning, if some feature differs between the arms by far more than luck."""
    if population.given is None or population.weights is not None:
        return []
    sizes = np.bincount(population.given)
    for feature, (names, codes) in population.groups.items():
        shape = len(names), len(sizes)
        counts = np.bincount(codes * len(sizes) + population.given, minlength=np.prod(shape))
        counts = counts.reshape(shape)
        expected = np.outer(counts.sum(axis=1), sizes) / len(population)
        if (np.abs(counts - expected) > 5 * np.sqrt(expected) + 5).any():
            return [
                f"The arms were not given at random: they depend on {shown(feature)}. The "
                "estimates may be biased. Name each row's chance of its arm as problem.propensity."
            ]
    return []
