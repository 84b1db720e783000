"""Reading the features and outcomes of a user's table, or of one table a site."""

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from quietarm._checks import one_of, shown
from quietarm.errors import InvalidInput
from quietarm.settings.features import Features
from quietarm.simulate.metrics import metric_columns_of
from quietarm.simulate.outcomes import Outcomes, apply_ranges, arm_names, logged
from quietarm.simulate.stack import Stack
from quietarm.spec.contextual import ContextualTable, SiteData
from quietarm.spec.rows import read_tables

if TYPE_CHECKING:
    from quietarm.tables import Table

MOST_CATEGORIES = 100
_GAPS = ("(empty)", "?")


def declared_features(table: "Table | Stack", names: Iterable[str]) -> dict[str, Any]:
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


class Rows(NamedTuple):
    """A table problem as it was read. `origin` is each row's place in `site_names`."""

    stack: Stack
    outcomes: Outcomes
    features: Any  # their declaration
    values: dict[str, Any]  # each feature's column
    origin: np.ndarray | None
    site_names: list[str]


def read_rows(
    section: ContextualTable, data: SiteData, declared: Mapping[str, Any], person: str | None = None
) -> Rows:
    """Read the tables. `declared` holds the bandit's own keywords, and `person` names its ids."""
    stack = Stack(read_tables(data, section))
    predicted = section.predicted.values() if isinstance(section.predicted, dict) else ()
    names = [section.label, section.site, *(section.arm or ())]
    numbers = [*(section.rewards or ()), section.reward, section.cost, section.propensity]
    numbers += metric_columns_of(section, declared)
    stack.complete(names=names, numbers=[*numbers, *predicted], times=[section.date])
    outcomes = _outcomes(stack, section, declared)
    span = (0.0, 1.0) if section.label or section.chances else section.reward_range
    apply_ranges(outcomes, section.model_copy(update={"reward_range": span}), stack, declared)
    answers = [c for c in (*names, *numbers, section.delay) if isinstance(c, str)]
    others = [*predicted, *section.bookkeeping(), *filter(None, (section.date, person))]
    features = _features(stack, section, answers, others, outcomes.notes)
    values = feature_columns(stack, features, outcomes.notes)
    sites, origin = [], None
    if data.files:
        sites, origin = list(data.files), np.repeat(range(len(data.files)), stack.sizes())
    elif section.site is not None:
        distinct, origin = np.unique(stack.names(section.site), return_inverse=True)
        sites = distinct.tolist()
    return Rows(stack, outcomes, features, values, origin, sites)


def _features(
    stack: Stack, section: ContextualTable, answers: list[str], others: list[str], notes: list[str]
) -> Any:
    """The declaration. By default every column is a feature, but for `answers` and `others`."""
    first = stack.tables[0]
    taken, unused = ({first.column(name) for name in own} for own in (answers, others))
    rest = [name for name in first.columns if first.column(name) not in taken | unused]
    names = section.features or rest
    if not names:
        raise InvalidInput(f"{first.name} has no column left to use as a feature. Add one.")
    for name in Features(names).names if isinstance(names, Mapping) else names:
        if first.column(name) in taken and name != section.site:
            raise InvalidInput(
                f"{shown(name)} is the answer, so it cannot be a feature. Remove it."
            )
    if isinstance(names, Mapping):
        return names
    notes.append(
        "The features' ranges and categories were read from the data, which is not private. "
        "Declare them under [features] before going live."
    )
    return declared_features(stack, names)


def _outcomes(stack: Stack, section: ContextualTable, declared: Mapping[str, Any]) -> Outcomes:
    constraint, listed = declared.get("constraint"), declared.get("arms")
    if section.arm and section.reward:
        names = arm_names(stack, section.arm)
        arms = sorted(set(names))
        arms = constraint.build(arms).arms if constraint else listed or arms
        return logged(stack, names, arms, section.reward)
    arms, rewards = _rewards(stack, section)
    if listed := constraint.build(arms).arms if constraint else listed:
        columns = dict(zip(arms, rewards.T, strict=True))
        rewards = np.column_stack([columns[one_of(str(arm), arms, "An arm")] for arm in listed])
    return Outcomes(arms=listed or arms, given=None, rewards=rewards)


def _rewards(stack: Stack, section: ContextualTable) -> tuple[list[str], np.ndarray]:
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


def feature_columns(stack: Stack, declared: Mapping[str, Any], notes: list[str]) -> dict[str, Any]:
    """Each feature's column, with NaN or None for a gap. Counts what is missing or clipped."""
    columns, missing, clipped = {}, 0, 0
    features = Features(declared)
    described = features.describe()
    for name in features.names:
        declaration = described[name]
        categories = declaration.get("categories", [])
        coded = all(category.lstrip("-").isdigit() for category in categories)
        if "vector" in declaration:
            columns[name] = stack.vectors(name)
        elif not categories or (coded and stack.is_numeric(name)):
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
