"""The rows of a spec's `[warm_start]`: for a live campaign, and for each run of a study."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from quietarm._checks import shown
from quietarm.constraints import Uniform
from quietarm.errors import InvalidInput
from quietarm.settings.features import Features
from quietarm.simulate.contextual.from_table import feature_columns
from quietarm.simulate.outcomes import Outcomes, apply_ranges, arm_names
from quietarm.simulate.population import RowPopulation
from quietarm.simulate.respondents import split
from quietarm.simulate.sources import predicted_of
from quietarm.simulate.stack import Stack
from quietarm.spec.rows import read_tables


@dataclass(frozen=True, eq=False)
class PastRows:
    """Rows to start from. If they are `studied`, a study's people come from them too."""

    table: RowPopulation
    overlap: bool
    studied: bool = False
    people: np.ndarray | None = None  # each row's id

    def of_run(self, seed: int) -> np.ndarray:
        """The rows that a run may start from, which are never among those that judge it."""
        return np.setdiff1d(*split(self.table, seed)) if self.studied else self.all

    @property
    def all(self) -> np.ndarray:
        """Every row."""
        return np.arange(len(self.table))

    def at_site(self, rows: np.ndarray, site: int, sites: int) -> np.ndarray:
        """Those that are a site's own. Rows that name no site are dealt out."""
        origin, kinds = self.table.origin, self.table.origins
        own = rows if origin is None else rows[origin[rows] == site % kinds]
        return own[site // kinds :: len(range(site % kinds, sites, kinds))]

    def warm(self, bandit: Any, rows: np.ndarray) -> None:
        """Give a bandit its warm start from some of the rows."""
        table, costs = self.table, bandit.settings.costs
        assert table.given is not None
        paid = None if costs is None or costs.prices is not None else table.costs
        bandit.warm_start(
            **table.inputs(rows),
            arms=[table.arms[arm] for arm in table.given[rows].tolist()],
            rewards=table.rewards[rows],
            costs=None if paid is None else paid[rows],
            people=None if self.people is None else self.people[rows].tolist(),
            overlap=self.overlap,
        )


def read_past(spec: Any, arguments: Mapping[str, Any]) -> PastRows:
    """Read the table for a bandit with these arguments, by its declarations alone.

    An arm may have no rows. `within` is not applied, since it makes each row depend on others.
    """
    known = {key: value for key, value in arguments.items() if value is not None}
    ranges = {key: known.get(key) for key in ("reward_range", "cost_range")}
    section = spec.section().model_copy(update={"within": {}, **ranges})
    data, start = spec.data, spec.warm_start
    if start.path is not None:
        data = data.model_copy(update={"files": None}).holding(start.path)
    stack = Stack(read_tables(data, section))
    predicted = getattr(section, "predicted", None)
    numbers = [
        section.reward,
        section.cost,
        *(predicted.values() if type(predicted) is dict else ()),
    ]
    stack.complete(names=[*section.arm, start.person], numbers=numbers)
    constraint = known.get("constraint") or Uniform(known["arms"])
    places = {str(arm): place for place, arm in enumerate(constraint.arms)}
    given = np.array([places.get(name, -1) for name in arm_names(stack, section.arm)], int)
    if not (kept := given >= 0).any():
        raise InvalidInput(
            f"{stack.name}, column {shown(section.arm[0])}: no row has one of the campaign's arms, "
            f"such as {shown(constraint.arms[0])}. Check the table, or remove [warm_start]."
        )
    stack.keep(kept, "whose arm is not in the spec")
    rewards = stack.numbers(section.reward)
    outcomes = Outcomes(arms=constraint.arms, given=given[kept], rewards=rewards)
    apply_ranges(outcomes, section, stack, known)
    table = RowPopulation(
        constraint=constraint,
        given=outcomes.given,
        rewards=outcomes.rewards,
        costs=outcomes.costs,
        **_inputs(spec, stack, known, constraint.arms) if spec.job == "contextual" else {},
    )
    return PastRows(table, start.overlap, people=start.person and stack.names(start.person))


def _inputs(spec: Any, stack: Stack, known: Mapping[str, Any], arms: Any) -> dict[str, Any]:
    columns = feature_columns(stack, known["features"], [])
    try:
        Features(known["features"], known.get("unknown_categories", "refuse")).encode_table(columns)
    except InvalidInput as error:
        raise InvalidInput(f"{stack.name}, for [warm_start]: {error}") from None
    return {"features": columns, "predicted": predicted_of(spec, stack, arms)}


def past_of(spec: Any, population: Any, arguments: Mapping[str, Any]) -> PastRows | None:
    """What a study starts from: another table, or else a part of its own."""
    if (start := spec.warm_start) is None:
        return None
    if start.path is not None and not _is_copy(other := read_past(spec, arguments), population):
        return PastRows(other.table, start.overlap)
    return PastRows(population, start.overlap, studied=True)


def _is_copy(past: PastRows, population: RowPopulation) -> bool:
    """Whether two tables hold the same rows, in any order."""

    def values(table: RowPopulation) -> list[Any]:
        numeric = [column for column in table.features.values() if column.dtype.kind == "f"]
        return [np.sort(column, axis=0) for column in (table.given, table.rewards, *numeric)]  # type: ignore[arg-type]

    pairs = zip(values(past.table), values(population), strict=True)
    return all(np.array_equal(one, other, equal_nan=True) for one, other in pairs)
