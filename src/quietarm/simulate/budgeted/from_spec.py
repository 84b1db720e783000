"""From a budgeted spec and its files to a problem."""

import math
from collections import Counter
from typing import Any, NamedTuple

import numpy as np

from quietarm._checks import number, shown, suggestion
from quietarm.constraints import Constraint, Partition
from quietarm.errors import InvalidInput
from quietarm.simulate.budgeted import problems
from quietarm.simulate.budgeted.problems import Problem
from quietarm.spec.budgeted import (
    MOST_ARMS,
    BudgetedSpec,
    ChapterProblem,
    NetworkProblem,
    PricesProblem,
    TableProblem,
)
from quietarm.spec.common import ConstraintSection, DataSection
from quietarm.tables.table import Table, counted

_FEW_ROWS = 30


class Source(NamedTuple):
    """A problem, sentences on how it was made, and doubts about it."""

    problem: Problem
    notes: list[str]
    warnings: list[str]


def problem_from(spec: BudgetedSpec) -> Source:
    """The spec's problem, at its first budget."""
    settings, limits = spec.problem, {"budget": spec.budget[0], "horizon": spec.horizon}
    section = spec.constraint or ConstraintSection()
    if isinstance(settings, ChapterProblem):
        return _chapter(settings, section, limits)
    assert spec.data is not None
    if isinstance(settings, NetworkProblem):
        return _network(settings, spec.data, limits)
    if isinstance(settings, PricesProblem):
        return _prices(settings, spec.data.read(), limits)
    return _records(settings, spec.data.read(), section, limits)


def _chapter(settings: ChapterProblem, section: ConstraintSection, limits: Any) -> Source:
    constraint = section.build(range(settings.arms) if settings.arms else None)
    if settings.arms not in (None, len(constraint.arms)):
        raise InvalidInput(
            f"problem.arms is {settings.arms}, but [constraint] has {len(constraint.arms)} arms. "
            "Remove problem.arms."
        )
    note = "Every reward and cost is simulated, from Liu and Li's random distributions."
    return Source(problems.chapter_problem(constraint, seed=settings.seed, **limits), [note], [])


def _records(
    settings: TableProblem, table: Table, section: ConstraintSection, limits: Any
) -> Source:
    labels = [*settings.arm, *([settings.group] if settings.group else [])]
    amounts = [column for column in (settings.reward, settings.cost) if isinstance(column, str)]
    table = table.complete(names=labels, numbers=amounts)
    table, arms, constraint = _arms(settings, table, section)
    rewards = table.numbers(settings.reward)
    if isinstance(settings.cost, str):
        costs = table.numbers(settings.cost)
    else:
        costs = np.full(table.rows, settings.cost)
    reward_range = settings.reward_range or _span(rewards)
    cost_range = settings.cost_range or _span(costs)
    notes = [
        f"Each pull draws one of its arm's rows, with replacement, from the {table.rows:,} in "
        f"{table.name}. Future people are taken to behave like these."
    ]
    warnings = []
    guessed = {"reward_range": reward_range} if settings.reward_range is None else {}
    if settings.cost_range is None and isinstance(settings.cost, str):
        guessed["cost_range"] = cost_range
    if guessed:
        ranges = " and ".join(
            f"{key} = [{low:g}, {high:g}]" for key, (low, high) in guessed.items()
        )
        warnings.append(
            f"This uses {ranges}, read from the data. A live campaign must declare its ranges "
            "without looking at private data. Set them under [problem]; narrower ones need less "
            "noise."
        )
    if clipped := int(((rewards < reward_range[0]) | (rewards > reward_range[1])).sum()):
        notes.append(f"Clipped to reward_range: {counted(clipped, 'reward')}.")
    if settings.cap_costs and (capped := int((costs > cost_range[1]).sum())):
        costs = np.minimum(costs, cost_range[1])
        notes.append(f"Capped at {cost_range[1]:,g}: {counted(capped, 'cost')}.")
    if isinstance(settings.cost, str):
        _check_costs(table, settings.cost, costs, cost_range)
    if few := [arm for arm, rows in Counter(arms).items() if rows < _FEW_ROWS]:
        warnings.append(
            f"{len(few):,} of the arms, such as {shown(few[0])}, have under {_FEW_ROWS} rows. "
            "The simulation takes their averages as the truth, which flatters any learner."
        )
    problem = problems.table_problem(
        constraint,
        arms=arms,
        rewards=rewards,
        costs=costs,
        reward_range=reward_range,
        cost_range=cost_range,
        **limits,
    )
    return Source(problem, notes + table.notes, warnings)


def _arms(
    settings: TableProblem, table: Table, section: ConstraintSection
) -> tuple[Table, list[Any], Constraint]:
    """The rows in use, the arm of each, and the constraint on the arms."""
    keys = list(zip(*map(table.names, settings.arm), strict=True))
    names = {key: " / ".join(key) for key in set(keys)}
    if len(set(names.values())) < len(names):  # some cell holds the separator
        names = {key: " / ".join(map(repr, key)) for key in names}
    if len(names) > MOST_ARMS:
        raise InvalidInput(
            f"{table.name}: problem.arm makes {len(names):,} arms, past the limit of "
            f"{MOST_ARMS:,}. Use columns with fewer distinct values."
        )
    arms = [names[key] for key in keys]
    if settings.group is not None:
        groups: dict[str, list[str]] = {}
        for group, arm in sorted(set(zip(table.names(settings.group), arms, strict=True))):
            groups.setdefault(group, []).append(arm)
        return table, arms, Partition(groups, per_group=settings.per_group)
    present = sorted(names.values())
    constraint = section.build(present)
    listed = {str(arm): arm for arm in constraint.arms}
    if absent := sorted(listed.keys() - set(present)):
        raise InvalidInput(
            f"[constraint] has the arm {shown(absent[0])}, but no row of {table.name} does. "
            f"{suggestion(absent[0], present)}"
        )
    kept = np.array([arm in listed for arm in arms])
    table = table.where(kept, "whose arm is not in the constraint")
    return table, [listed[arm] for arm in arms if arm in listed], constraint


def _span(values: np.ndarray) -> tuple[float, float]:
    return float(values.min()), float(values.max())


def _check_costs(table: Table, column: str, costs: np.ndarray, limits: tuple[float, float]) -> None:
    for row in np.flatnonzero((costs < max(limits[0], 0)) | (costs > limits[1]))[:1]:
        cause = f"is outside cost_range [{limits[0]:g}, {limits[1]:g}]. Widen the range"
        if costs[row] < 0:
            cause = (
                "is negative, which a cost cannot be. Fix the cell, or move refunds to the reward"
            )
        elif costs[row] > limits[1]:
            cause += ", or set cap_costs = true"
        raise InvalidInput(f"{table.place(int(row), column)}: {costs[row]:g} {cause}.")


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
        f"For each task, a worker's least acceptable pay is drawn from {shown(settings.wage)} in "
        f"{table.name}. The worker takes the task if its price is at least that."
    )
    return Source(problem, [note, *table.notes], [])


def _network(settings: NetworkProblem, data: DataSection, limits: Any) -> Source:
    from quietarm.tables.networks import read_network

    graph = read_network(data.path, data)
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
