"""A warm start's past rows, checked and scaled."""

from typing import Any

import numpy as np

from quietarm._values import listed, number_column, place_of
from quietarm.algorithms.contextual.base import PastRecords
from quietarm.errors import InvalidInput
from quietarm.live.contextual.engine import ContextualEngine
from quietarm.settings.predictions import checked_predictions


def past_records(
    engine: ContextualEngine,
    rewards: Any,
    contexts: Any,
    arms: Any,
    actions: Any,
    costs: Any,
    predicted: Any,
) -> PastRecords:
    """The arguments of `warm_start`, as a learner takes them."""
    inputs, rewards = engine.inputs, number_column(rewards, "rewards")
    raw = inputs.rows(inputs.given(contexts, actions, "contexts"), "The past rows")
    rows = inputs.scaled(raw, "The past rows")
    if (arms is None) != (inputs.arms is None):
        raise InvalidInput("Pass arms=, the arm of each past row, with contexts= and only then.")
    places = np.zeros(len(rows), np.int64)
    if arms is not None:
        places = np.array([place_of(arm, engine.places) for arm in listed(arms, "arms")], np.int64)
    if not 0 < len(rows) == len(places) == len(rewards):
        raise InvalidInput(
            f"There are {len(rows)} past rows, {len(places)} arms and {len(rewards)} "
            "rewards. Pass at least one row, and one of each for every row."
        )
    if predicted is not None and not engine.arms:
        predicted = number_column(predicted, "predicted", gaps=True)[:, None]
    odds = checked_predictions(inputs, predicted, engine.arms, len(engine.arms) or 1, len(rows))
    if odds is not None:
        mean = odds.mean(axis=1)
        rows = np.column_stack([rows, mean, odds[np.arange(len(rows)), places] - mean])
    outcomes = engine.outcomes(places, rewards, _costs(engine, costs, len(rows)))
    return PastRecords(places, rows, outcomes[:, 0].copy(), outcomes[:, -1].copy())


def _costs(engine: ContextualEngine, costs: Any, rows: int) -> np.ndarray | None:
    known = engine.learner.setup.costs
    if known is None or not known.span.any():
        if costs is not None and engine.budget is None:
            raise InvalidInput("This bandit has no budget, so it takes no costs. Leave them out.")
        return None
    if costs is None or len(paid := number_column(costs, "costs")) != rows:
        raise InvalidInput(
            f"This bandit learns costs, so pass costs=, one for each of {rows} rows."
        )
    return paid
