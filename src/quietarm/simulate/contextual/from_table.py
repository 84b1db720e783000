"""From a user's table, or one table a site, to a contextual problem."""

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from quietarm._checks import shown, suggestion
from quietarm.errors import InvalidInput
from quietarm.settings.features import Features
from quietarm.settings.inputs import Inputs
from quietarm.simulate.contextual.problems import Tabular
from quietarm.spec.contextual import SiteData, TableProblem

if TYPE_CHECKING:
    from quietarm.tables import Table

MOST_CATEGORIES = 100
_GAPS = ("(empty)", "?")


class _Stack:
    """Tables one below the other, whose columns may be named by position."""

    def __init__(self, tables: list["Table"], columns: list[str] | None = None) -> None:
        self.tables, self._named = tables, columns
        self.columns = columns or tables[0].columns
        for table in tables:
            if columns and len(columns) != len(table.columns):
                raise InvalidInput(
                    f"{table.name} has {len(table.columns)} columns, but data.columns names "
                    f"{len(columns)}. Name them all, in order."
                )

    def own(self, table: "Table", name: str) -> str:
        if self._named is None:
            return table.column(name)
        if name not in self._named:
            raise InvalidInput(
                f"data.columns has no {shown(name)}. {suggestion(name, self._named)}"
            )
        return table.columns[self._named.index(name)]

    def complete(self, numbers: list[str], names: list[str]) -> None:
        self.tables = [
            table.complete(
                numbers=[self.own(table, name) for name in numbers],
                names=[self.own(table, name) for name in names],
            )
            for table in self.tables
        ]

    def notes(self) -> list[str]:
        notes = [note for table in self.tables for note in table.notes]
        return [note for note in notes if not (self._named and "has no header" in note)]

    def is_numeric(self, name: str) -> bool:
        return any(table.is_numeric(self.own(table, name)) for table in self.tables)

    def numbers(self, name: str, *, gaps: bool = False) -> np.ndarray:
        return np.concatenate([t.numbers(self.own(t, name), gaps=gaps) for t in self.tables])

    def names(self, name: str, *, gaps: bool = False) -> np.ndarray:
        return np.concatenate([t.names(self.own(t, name), gaps=gaps) for t in self.tables])


def declared_features(table: "Table | _Stack", names: Iterable[str]) -> dict[str, Any]:
    """A guess at each column's declaration. It reads the data, so it is not private.

    A range runs from the 1st to the 99th percentile, so that a few outliers do not squeeze the
    rest into a sliver of it.
    """
    declared: dict[str, Any] = {}
    for name in names:
        if table.is_numeric(name):
            values = table.numbers(name, gaps=True)
            values = values[~np.isnan(values)] if not np.isnan(values).all() else np.zeros(1)
            low, high = np.quantile(values, [0.01, 0.99], method="nearest").tolist()
            span = [low, high] if low < high else [float(values.min()), float(values.max())]
            declared[name] = {"range": span}
            continue
        categories = sorted(set(table.names(name, gaps=True)) - set(_GAPS))
        if len(categories) > MOST_CATEGORIES:
            raise InvalidInput(
                f"The column {shown(name)} has {len(categories):,} different values, too many for "
                "categories. List the columns to use in problem.features, without it."
            )
        declared[name] = {"categories": categories} if categories else {"range": [0, 0]}
    return declared


def table_problem(section: TableProblem, data: SiteData) -> Tabular:
    """Read the tables, and encode them as a live bandit would."""
    from quietarm.tables import read_table

    paths = [data.path] if data.path else (data.files or {}).values()
    stack = _Stack([read_table(path, data) for path in paths], data.columns)
    texts = [name for name in (section.label, section.site) if name is not None]
    stack.complete(section.rewards or [], texts)
    declared, notes = _features(stack, section, [*texts, *(section.rewards or [])])
    arms, rewards = _rewards(stack, section)
    span = (0.0, 1.0) if section.label else section.reward_range
    if span is None:
        span = float(rewards.min()), float(rewards.max())
        notes.append(f"reward_range was read from the data, as {span[0]:g} to {span[1]:g}.")
    elif clipped := int(((rewards < span[0]) | (rewards > span[1])).sum()):
        notes.append(f"{clipped:,} rewards lie outside reward_range, and were clipped to it.")
    model = Inputs(None, arms, declared, span, section.max_norm, None)
    raw = model.rows(_values(stack, Features(declared).describe(), notes), "The table")
    rows = model.scaled(raw, "The features")
    names, origin = [], None
    if data.files:
        names = list(data.files)
        origin = np.repeat(range(len(names)), [table.rows for table in stack.tables])
    elif section.site is not None:
        distinct, origin = np.unique(stack.names(section.site), return_inverse=True)
        names = distinct.tolist()
    sites = len(names) or section.sites or 10
    traffic = section.traffic or ([] if origin is None else np.bincount(origin).tolist())
    return Tabular(
        name=f"{sites} files" if data.files else stack.tables[0].name,
        sites=sites,
        horizon=section.horizon or max(1, round(len(rows) / sites)),
        traffic=tuple(traffic) or None,
        scaling=model.scaling,
        rows=rows,
        rewards=model.scaling.rewards(rewards),
        arms=tuple(arms),
        origin=origin,
        site_names=tuple(names),
        labelled=section.label is not None,
        notes=(*stack.notes(), *notes),
    )


def _features(stack: _Stack, section: TableProblem, used: list[str]) -> tuple[Any, list[str]]:
    first = stack.tables[0]
    taken = {stack.own(first, name) for name in used}
    names = section.features or [c for c in stack.columns if stack.own(first, c) not in taken]
    if not names:
        raise InvalidInput(f"{first.name} has no column left to use as a feature. Add one.")
    for name in names:
        if stack.own(first, name) in taken and name != section.site:
            raise InvalidInput(
                f"{shown(name)} is the answer, so it cannot be a feature. Remove it."
            )
    if isinstance(names, Mapping):
        return names, []
    note = (
        "The features' ranges and categories were read from the data, which is not private. "
        "Declare them in problem.features before going live."
    )
    return declared_features(stack, names), [note]


def _rewards(stack: _Stack, section: TableProblem) -> tuple[list[str], np.ndarray]:
    if section.label is None:
        arms = section.rewards or []
        return arms, np.column_stack([stack.numbers(arm) for arm in arms])
    labels = stack.names(section.label)
    groups = section.arms or {label: [label] for label in sorted(set(labels))}
    if len(groups) > 10 * MOST_CATEGORIES:
        raise InvalidInput(
            f"The label {shown(section.label)} has {len(groups):,} different values, too many for "
            "arms. Use a column of classes."
        )
    right = np.column_stack([np.isin(labels, list(map(str, own))) for own in groups.values()])
    if not right.any(axis=1).all():
        stray = labels[right.any(axis=1).argmin()]
        raise InvalidInput(
            f"The label {shown(stray)} is under none of problem.arms. Add it to one."
        )
    return list(groups), right.astype(float)


def _values(stack: _Stack, described: Mapping[str, Any], notes: list[str]) -> dict[str, Any]:
    """Each feature's column, with NaN or None for a gap. Counts what is missing or clipped."""
    columns, missing, clipped = {}, 0, 0
    for name, declaration in described.items():
        categories = declaration.get("categories", [])
        coded = all(category.lstrip("-").isdigit() for category in categories)
        if not categories or (coded and stack.is_numeric(name)):
            columns[name] = values = stack.numbers(name, gaps=True)
            low, high = declaration.get("range", (-np.inf, np.inf))
            missing += int(np.isnan(values).sum())
            clipped += int(((values < low) | (values > high)).sum())
        else:
            values = stack.names(name, gaps=True)
            gaps = np.isin(values, [gap for gap in _GAPS if gap not in categories])
            columns[name], missing = np.where(gaps, np.array(None), values), missing + gaps.sum()
    notes += [f"{missing:,} feature values are missing."] * bool(missing)
    notes += [f"{clipped:,} feature values were clipped to their range."] * bool(clipped)
    return columns
