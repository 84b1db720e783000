"""Metrics in a study: their columns in a trial's table, and what one run makes of them."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from quietarm.errors import InvalidInput
from quietarm.live.pooling import pool
from quietarm.settings.trials import check_declared, checked_metrics

# The columns of a run's figures for one metric: its change with no noise, and the readout's ends.
CHANGE, LOW, HIGH = range(3)


def metric_columns_of(section: Any, declared: Mapping[str, Any]) -> list[str]:
    """Each metric's column, in the bandit's order. By default it has the metric's name."""
    names, columns = (
        checked_metrics(declared.get("metrics") or {}, "metrics"),
        getattr(section, "metrics", {}),
    )
    check_declared(columns, names, "problem.metrics")
    if names and not (section.kind == "table" and section.arm):
        raise InvalidInput(
            'To study metrics, [problem] needs kind = "table", with the arm that each row got and '
            "a column for each metric. Add those, or remove metrics."
        )
    return [columns.get(name, name) for name in names or ()]


def final_metrics(bandits: Sequence[Any]) -> np.ndarray:
    """A row for each metric, from finished sites together. What is not known is NaN."""
    pooled, exact = pool([x.readout() for x in bandits]), [x.operator_readout() for x in bandits]
    rows = np.full((len(pooled.metrics), HIGH + 1), np.nan)
    for row, (name, shown) in zip(rows, pooled.metrics.items(), strict=True):
        if known := [x for x in exact if x.covered]:
            changes = [x.metrics[name].value for x in known]
            row[CHANGE] = np.average(changes, weights=[x.covered.decisions for x in known])
        if shown.value is not None:
            row[[LOW, HIGH]] = shown.low, shown.high
    return rows
