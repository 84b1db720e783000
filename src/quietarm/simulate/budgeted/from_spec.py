"""From a budgeted spec and its files to a problem."""

import math
from collections import Counter
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from quietarm._checks import number, shown, suggestion
from quietarm.constraints import Constraint, Partition
from quietarm.errors import InvalidInput
from quietarm.settings.costs import both_ends, costs_of
from quietarm.settings.ranges import range_ends, ranges_of
from quietarm.simulate.budgeted import problems
from quietarm.simulate.budgeted.problems import Problem
from quietarm.simulate.metrics import metric_columns_of
from quietarm.simulate.outcomes import (
    Outcomes,
    apply_declared,
    apply_ranges,
    arm_names,
    control_of,
    controls_of,
    logged,
)
from quietarm.simulate.stack import Stack
from quietarm.spec.budgeted import (
    BudgetedSpec,
    BudgetedTable,
    ChapterProblem,
    NetworkProblem,
    PricesProblem,
    RatesProblem,
)
from quietarm.spec.campaign import of_each_arm, with_arms_named
from quietarm.spec.common import ConstraintSection, DataSection
from quietarm.spec.rows import read_tables
from quietarm.tables.table import Table


class Source(NamedTuple):
    """A problem, sentences on how it was made, and doubts about it."""

    problem: Problem
    notes: list[str]
    warnings: list[str]


def problem_from(spec: Any, **limits: Any) -> Source:
    """The spec's problem, at its first budget. `limits` override its `budget` or `horizon`."""
    settings = spec.section()
    if isinstance(settings, BudgetedTable):
        return rows_problem(spec, *read_rows(spec), **limits)
    limits = _limits(spec) | limits
    if isinstance(settings, RatesProblem):
        return _with_control(_rates(spec, limits), spec)
    if "cost_per_reward" in spec.declared():
        raise InvalidInput(
            f'A problem of kind = "{settings.kind}" has costs of its own. Remove cost_per_reward.'
        )
    if isinstance(settings, ChapterProblem):
        source = _chapter(settings, spec.constraint or ConstraintSection(), limits)
    elif isinstance(settings, NetworkProblem):
        source = _network(settings, spec.data, limits)
    else:
        source = _prices(settings, spec.data.read(), limits)
    return _with_control(source._replace(problem=_widened(source.problem, spec)), spec)


def _limits(spec: BudgetedSpec) -> dict[str, Any]:
    """A problem always has a budget. Where the spec has none, a scenario sets its own."""
    return {"budget": spec.budget[0] if spec.budget else 1e12, "horizon": spec.horizon}


def _with_control(source: Source, spec: BudgetedSpec) -> Source:
    control = control_of(spec.declared(), source.problem.constraint.arms)
    return source._replace(problem=replace(source.problem, control=control))


def _widened(problem: Problem, spec: BudgetedSpec) -> Problem:
    """A problem that has ranges of its own, with those that the spec declares."""
    arms, own = problem.constraint.arms, problem.ranges()
    ranges = with_arms_named(own | spec.declared(), arms)
    rewards = range_ends(arms, ranges["reward_range"], "reward_range")
    costs = costs_of(arms, rewards, ranges["cost_range"], None, controls_of(ranges, arms))
    low, high = both_ends(rewards, costs)
    for kind, arm in np.argwhere((low > problem.low) | (high < problem.high)):
        key = list(own)[kind]
        raise InvalidInput(
            f"{key} must hold {own[key][arms[arm]]} for the arm {shown(arms[arm])}. "
            "Widen it, or remove it."
        )
    return replace(problem, low=low, high=high)


def _chapter(settings: ChapterProblem, section: ConstraintSection, limits: Any) -> Source:
    constraint = section.build(range(settings.arms) if settings.arms else None)
    if settings.arms not in (None, len(constraint.arms)):
        raise InvalidInput(
            f"problem.arms is {settings.arms}, but [constraint] has {len(constraint.arms)} arms. "
            "Remove problem.arms."
        )
    note = "Every reward and cost is simulated, from Liu and Li's random distributions."
    return Source(problems.chapter_problem(constraint, seed=settings.seed, **limits), [note], [])


def read_rows(spec: Any) -> tuple[Stack, Outcomes, Constraint]:
    """The rows of a table problem that are in use, and the constraint on their arms."""
    settings = spec.section()
    stack = Stack(read_tables(spec.data, settings))
    metrics = metric_columns_of(settings, spec.declared())
    stack.complete(
        numbers=[settings.reward, settings.cost, settings.propensity, *metrics],
        names=[*settings.arm, settings.group],
        times=[settings.date],
    )
    names = arm_names(stack, settings.arm)
    if settings.group is None:
        constraint = (spec.constraint or ConstraintSection()).build(sorted(set(names)))
    else:
        groups: dict[str, list[str]] = {}
        for group, arm in sorted(set(zip(stack.names(settings.group), names, strict=True))):
            groups.setdefault(group, []).append(arm)
        constraint = Partition(groups, per_group=settings.per_group)
    outcomes = logged(stack, names, constraint.arms, settings.reward)
    apply_ranges(outcomes, settings, stack, spec.declared())
    return stack, outcomes, constraint


def _rates(spec: BudgetedSpec, limits: Any) -> Source:
    settings = spec.section()
    constraint = (spec.constraint or ConstraintSection()).build(list(settings.rates))
    rates = np.array([of_each_arm(settings.rates, constraint.arms, "problem.rates")])
    outcomes = Outcomes(arms=constraint.arms, given=None, rewards=rates)
    apply_declared(outcomes, settings.cost, spec.declared())
    note = "Each arm earns 1 with the chance in problem.rates, which is taken as the truth."
    fixed = np.asarray(outcomes.costs if outcomes.rates is None else 0 * outcomes.rates).ravel()
    costs = fixed, fixed if outcomes.rates is None else outcomes.rates
    ranges = ranges_of(constraint.arms, **outcomes.both_ranges())
    problem = problems.rates_problem(constraint, outcomes.rewards[0], costs, *ranges, **limits)
    return Source(problem, [note, *outcomes.notes], [])


def rows_problem(
    spec: BudgetedSpec, stack: Stack, outcomes: Outcomes, constraint: Constraint, **limits: Any
) -> Source:
    """The problem of what `read_rows` gave, with every row as likely as any other."""
    problem = problems.table_problem(
        constraint,
        arms=outcomes.of_rows(np.array(constraint.arms, object)).tolist(),
        rewards=outcomes.rewards,
        costs=outcomes.costs,
        **outcomes.both_ranges(),
        **_limits(spec) | limits,
    )
    note = (
        f"{stack.name} has {len(outcomes.rewards):,} rows. Each pull draws one of its arm's, with "
        "replacement. Future people are taken to behave like these."
    )
    notes = [note, *outcomes.notes, *stack.notes()]
    return _with_control(Source(problem, notes, [*outcomes.warnings, *stack.warnings()]), spec)


def _prices(settings: PricesProblem, table: Table, limits: Any) -> Source:
    flags, tasks = settings.task_flags or {}, [settings.task] if settings.task else []
    table = table.complete(numbers=[settings.wage, *flags.values()], names=tasks)
    asked = table.numbers(settings.wage)
    wages = {task: asked[table.numbers(column) != 0] for task, column in flags.items()}
    if settings.task:
        names, codes = table.categories(settings.task)
        wages = {task: asked[codes == code] for code, task in enumerate(names)}
    if empty := [task for task, sample in wages.items() if not len(sample)]:
        raise InvalidInput(
            f"{table.name} has no row with {shown(flags[empty[0]])} set. Remove it from task_flags."
        )
    problem = problems.posted_price_problem(
        wages or {"task": asked},
        prices=settings.prices,
        revenue=settings.revenue,
        bases=settings.bases,
        **limits,
    )
    note = (
        f"{table.name} gives the least pay that workers accept, in {shown(settings.wage)}. "
        "A worker draws one for each task, and takes the task if its price is at least that."
    )
    return Source(problem, [note, *table.notes], [])


def _network(settings: NetworkProblem, data: DataSection, limits: Any) -> Source:
    from quietarm.tables.networks import read_network

    graph = read_network(data.source(), data)
    label = {
        node: str(about.get("name") or about.get("label") or node)
        for node, about in graph.nodes(data=True)
    }
    links: dict[str, tuple[str, str]] = {}
    lengths, seen = {}, Counter[str]()
    for first, second, about in graph.edges(data=True):
        name = f"{label[first]}–{label[second]}"
        seen[name] += 1
        name += f" ({seen[name]})" if seen[name] > 1 else ""
        place = f"{data.path.name}: the link {shown(name)}"
        length = 1.0 if settings.length is None else about.get(settings.length)
        if length is None or (isinstance(length, float) and math.isnan(length)):
            others = [key for key in about if key != settings.length]
            remedy = suggestion(settings.length, others) if others else "Remove problem.length."
            raise InvalidInput(f"{place} has no {shown(settings.length)}. {remedy}")
        links[name], lengths[name] = (first, second), number(length, f"{place}'s length")
    problem = problems.spanning_tree_problem(links, lengths=lengths, seed=settings.seed, **limits)
    note = (
        f"The {len(links):,} links come from {data.path.name}. Each link's chance of delivering "
        "and its load are simulated. A link earns 1 when it delivers, and costs length × load."
    )
    return Source(problem, [note, *graph.graph["notes"]], [])
