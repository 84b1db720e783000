"""Turning a table into the people of a trial."""

from collections.abc import Mapping, Sequence

import numpy as np

from quietarm._checks import interval, shown, whole
from quietarm.errors import InvalidInput
from quietarm.sensing.trial import SensingTrial
from quietarm.tables import Table


def trial_from(
    table: Table,
    *,
    columns: Sequence[str] = (),
    label: str | None = None,
    ranges: Mapping[str, tuple[float, float]] | None = None,
    people: int = 10_000,
    seed: int = 0,
) -> tuple[SensingTrial, list[str]]:
    """A trial on at most `people` random rows, and warnings about what had to be assumed.

    Without `columns`, every numeric column but the label is a sensor.
    """
    label = None if label is None else table.column(label)
    declared = {
        table.column(name): interval(pair, f"the range of {shown(name)}")
        for name, pair in (ranges or {}).items()
    }
    sensors = list(dict.fromkeys(map(table.column, columns))) or [
        name for name in table.columns if name != label and table.is_numeric(name)
    ]
    if label in sensors:
        raise InvalidInput(f"{shown(label)} is both the label and a sensor. Make it one of them.")
    if unused := [name for name in declared if name not in sensors]:
        raise InvalidInput(f"{shown(unused[0])} has a range, but is not a sensor. Take it out.")
    table = table.complete(numbers=sensors, names=[label] if label else [])
    bounds, warnings = {}, []
    for name in sensors:
        values = table.numbers(name)
        low, high = declared.get(name) or interval((values.min(), values.max()), shown(name))
        if low == high and name not in declared and not columns:
            warnings.append(f"{shown(name)} never changes, so it is left out.")
            continue
        if low == high:
            raise InvalidInput(f"The range of {shown(name)} has no width. Give it a wider --range.")
        if outside := np.count_nonzero((values < low) | (values > high)):
            warnings.append(f"{shown(name)} is clipped to its range in {outside:,} of the rows.")
        bounds[name] = low, high
    if not bounds:
        raise InvalidInput(f"{table.name} has no column of numbers that vary. {table.listing()}")
    if learnt := [name for name in bounds if name not in declared]:
        warnings.append(
            f"The table's own least and greatest values serve as the range of "
            f"{', '.join(map(shown, learnt))}. "
            "A real task must declare its ranges before it sees any data (--range)."
        )
    random = np.random.default_rng(whole(seed, "seed", least=0))
    rows = random.permutation(table.rows)[: whole(people, "people")]
    readings = np.column_stack([table.numbers(name)[rows] for name in bounds])
    labels = table.categories(label)[1][rows] if label else None
    return SensingTrial(bounds, readings, labels, seed), [*table.notes, *warnings]
