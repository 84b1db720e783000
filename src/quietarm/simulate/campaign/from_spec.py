"""From a spec of either job to a scenario."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from quietarm._checks import one_of, shown
from quietarm.constraints import Constraint, Uniform
from quietarm.errors import InvalidInput
from quietarm.settings.dates import moment, own_zone, zone_named
from quietarm.settings.features import Features
from quietarm.simulate.budgeted import from_spec as budgeted
from quietarm.simulate.budgeted.optimum import Sets
from quietarm.simulate.budgeted.worlds import sample
from quietarm.simulate.campaign.records import Records
from quietarm.simulate.campaign.scenario import Scenario
from quietarm.simulate.campaign.timeline import drift_of, timeline_of
from quietarm.simulate.contextual.from_spec import setting_from
from quietarm.simulate.contextual.from_table import feature_columns, read_rows
from quietarm.simulate.outcomes import Outcomes, control_of
from quietarm.simulate.stack import Stack
from quietarm.spec.calendar import CalendarSection
from quietarm.spec.campaign import of_each_arm

MOST_CELLS = 30_000_000
_MADE_UP_PEOPLE = 20_000
_ALIKE_ROWS = 4  # two for each half


class Found(NamedTuple):
    """What a spec's problem gives. `arguments` are the bandit's, for where the spec is silent."""

    name: str
    records: Records
    arguments: dict[str, Any]
    notes: list[str]
    warnings: list[str]
    sites: Mapping[str, Any] = {}
    site_names: tuple[str, ...] = ()
    dates: np.ndarray | None = None
    delays: np.ndarray | None = None


def budgeted_records(spec: Any) -> Found:
    """A table's rows, or a sample of the people of another problem."""
    if spec.section().kind == "table":
        stack, outcomes, constraint = budgeted.read_rows(spec)
        return _found(spec, stack, outcomes, constraint, {"constraint": constraint})
    if spec.section().kind == "rates":
        outcomes, constraint = budgeted.read_rates(spec)
        records = Records(
            constraint=constraint,
            rewards=np.tile(outcomes.rewards, (_ALIKE_ROWS, 1)),
            costs=np.tile(np.asarray(outcomes.costs), (_ALIKE_ROWS, 1)),
            rates=outcomes.rates,
            chances=True,
            control=control_of(spec.declared(), constraint.arms),
        )
        arguments = {"constraint": constraint, **outcomes.ranges}
        return Found("Guessed rates", records, arguments, outcomes.notes, [])
    problem, notes, warnings = budgeted.problem_from(spec)
    constraint = problem.constraint
    people = min(_MADE_UP_PEOPLE, MOST_CELLS // len(constraint.arms))
    rewards, costs = sample(problem.world, people)
    records = Records(constraint=constraint, rewards=rewards, costs=costs, control=problem.control)
    arguments = {"constraint": constraint, **problem.ranges()}
    return Found(problem.name, records, arguments, notes, warnings)


def contextual_records(spec: Any, read_model: Callable[[bytes], Any]) -> Found:
    """A table's rows, with their features. `read_model` is `Model.from_json`."""
    if (section := spec.section()).kind != "table":
        raise InvalidInput(
            f'A problem of kind = "{section.kind}" cannot simulate a '
            'calendar, money or a control. Remove those keys, or use kind = "table".'
        )
    table = read_rows(section, spec.data, spec.declared())
    arms, values = table.outcomes.arms, table.values
    constraint = spec.constraint.build(arms) if spec.constraint else Uniform(arms)
    own = {"constraint": constraint} if spec.constraint else {"arms": list(arms)}
    encoded = Features(table.features, spec.unknown_categories or "refuse").encode_table(values)
    found = _found(
        spec,
        table.stack,
        table.outcomes,
        constraint,
        own | {"features": table.features},
        features=values,
        encoded=encoded,
        predicted=_predicted(spec, table.stack, arms, read_model),
        origin=table.origin,
    )
    found.warnings.extend(_imbalance(found.records))
    return found._replace(sites=table.sites(section, 1), site_names=tuple(table.site_names))


def _found(
    spec: Any,
    stack: Stack,
    outcomes: Outcomes,
    constraint: Constraint,
    arguments: dict[str, Any],
    **columns: Any,
) -> Found:
    """The table in the order of its dates. `columns` are further fields of its records."""
    section, declared, arms = spec.section(), spec.declared(), constraint.arms
    if (cells := len(outcomes.rewards) * len(arms)) > MOST_CELLS:
        raise InvalidInput(
            f"{stack.name}: rows × arms is {cells:,}, past the limit of {MOST_CELLS:,} for a "
            "study with these settings. Use a sample of the rows."
        )
    columns |= {"rewards": outcomes.rewards, "costs": outcomes.costs, "given": outcomes.given}
    if section.propensity is not None:
        chances = _checked(stack, section.propensity, lambda x: (x > 0) & (x <= 1), "a chance")
        columns["weights"] = 1 / chances
    dates = delays = None
    if section.delay is not None:
        delays = _checked(stack, section.delay, lambda x: ~(x < 0), "a number of days", gaps=True)
        delays = delays[~np.isnan(delays)] if not np.isnan(delays).all() else np.zeros(1)
    if section.date is not None:
        order = np.argsort(dates := stack.times(section.date), kind="stable")
        dates, columns = dates[order], _ordered(columns, order)
    records = Records(
        constraint=constraint,
        control=control_of(declared, arms),
        rates=outcomes.rates,
        chances=getattr(section, "chances", False),
        in_order=section.in_order or dates is not None,
        **columns,
    )
    notes = [*outcomes.notes, *stack.notes()]
    return Found(
        stack.name,
        records,
        arguments | outcomes.ranges,
        notes,
        outcomes.warnings,
        dates=dates,
        delays=delays,
    )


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


def _predicted(spec: Any, stack: Stack, arms: Any, read_model: Any) -> np.ndarray | None:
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
    try:
        model = read_model(given.read_bytes())
    except OSError as error:
        raise InvalidInput(f"{given} cannot be read: {error.strerror}. Check the path.") from None
    if model.features is None or model.arms is None:
        raise InvalidInput(f"{given.name} needs named features and arms, to be read with a table.")
    predicted = model.predict(feature_columns(stack, model.features, []))
    known = {str(arm): column for arm, column in zip(model.arms, predicted.T, strict=True)}
    return np.column_stack(
        [known[one_of(str(arm), known, f"For {given.name}, an arm")] for arm in arms]
    )


def _imbalance(records: Records) -> list[str]:
    """A warning, if some feature differs between the arms by far more than luck."""
    if records.given is None or records.weights is not None:
        return []
    sizes = np.bincount(records.given)
    for feature, (names, codes) in records.groups.items():
        shape = len(names), len(sizes)
        counts = np.bincount(codes * len(sizes) + records.given, minlength=np.prod(shape))
        counts = counts.reshape(shape)
        expected = np.outer(counts.sum(axis=1), sizes) / len(records)
        if (np.abs(counts - expected) > 5 * np.sqrt(expected) + 5).any():
            return [
                f"The arms were not given at random: they depend on {shown(feature)}. The "
                "estimates may be biased. Name each row's chance of its arm as problem.propensity."
            ]
    return []


def scenario_of(spec: Any, found: Found) -> Scenario:
    """The campaign that a spec describes, at its first budget."""
    records, calendar = found.records, spec.calendar or CalendarSection(drift=[])
    arguments = spec.arguments(**found.arguments)
    if len(records) <= _ALIKE_ROWS and not (
        calendar.days or arguments.keys() & {"horizon", "ends"}
    ):
        raise InvalidInput("A study must know how many people come. Set horizon, or ends.")
    ends = spec.ends and moment(spec.ends, spec.timezone or "UTC", "ends")
    people, timeline = timeline_of(
        calendar,
        horizon=arguments.get("horizon"),
        usual=found.sites.get("horizon") or _people_paid_for(records, arguments["budget"]),
        ends=ends,
        zone=zone_named(spec.timezone or (own_zone(ends) if ends else "UTC")),
        dates=found.dates,
        delays=found.delays,
    )
    if timeline is None:
        if "daily_budget" in arguments:
            raise InvalidInput(
                "daily_budget needs days. Add arrivals = N, a day, under [calendar]."
            )
        arguments.pop("deadline", None)  # every answer comes at once
    scenario = Scenario(
        arguments={k: v for k, v in arguments.items() if k not in ("store", "log", "options")},
        options={spec.policy_for(name): spec.options_of(name) for name in spec.policy},
        records=records,
        people=people,
        drift=drift_of(calendar.drift, records.arms),
        timeline=timeline,
        sites=found.sites.get("sites", 1),
        traffic=found.sites.get("traffic"),
    )
    if scenario.sites == 1:
        return scenario
    return replace(scenario, federation=setting_from(spec, scenario.sites, found.site_names))


def _people_paid_for(records: Records, budget: float) -> int:
    """The people for whom the money lasts, if it runs out. A replay has the table's own."""
    means = records.moments.mean(axis=0)[:2]
    sets = Sets(records.constraint, means)
    if records.in_order or sets.heaviest(-means[1]) @ means[1] <= 0:
        return len(records)
    return int(np.ceil(sets.best_pulls(budget, None).max()))
