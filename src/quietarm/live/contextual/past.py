"""A warm start's past rows, checked and scaled."""

from typing import Any

import numpy as np

from quietarm._values import listed, number_column, place_of
from quietarm.algorithms.contextual.base import PastRecords
from quietarm.errors import InvalidInput
from quietarm.live.contextual.chooser import ContextualChooser
from quietarm.live.feedback import check_costs_wanted
from quietarm.settings.predictions import checked_predictions


def past_records(
    chooser: ContextualChooser,
    rewards: Any,
    contexts: Any,
    arms: Any,
    actions: Any,
    costs: Any,
    predicted: Any,
) -> PastRecords:
    """The arguments of `warm_start`, as a learner takes them."""
    inputs, rewards = chooser.inputs, number_column(rewards, "rewards")
    raw = inputs.rows(inputs.given(contexts, actions, "contexts"), "The past rows")
    rows = inputs.scaled(raw, "The past rows")
    if (arms is None) != (inputs.arms is None):
        raise InvalidInput("Pass arms=, the arm of each past row, with contexts= and only then.")
    places = np.zeros(len(rows), np.int64)
    if arms is not None:
        known = {arm: place for place, arm in enumerate(chooser.arms)}
        places = np.array([place_of(arm, known) for arm in listed(arms, "arms")], np.int64)
    if not 0 < len(rows) == len(places) == len(rewards):
        raise InvalidInput(
            f"There are {len(rows)} past rows, {len(places)} arms and {len(rewards)} "
            "rewards. Pass at least one row, and one of each for every row."
        )
    if predicted is not None and not chooser.arms:
        predicted = number_column(predicted, "predicted", gaps=True)[:, None]
    odds = checked_predictions(inputs, predicted, chooser.arms, len(chooser.arms) or 1, len(rows))
    if odds is not None:
        odds *= chooser.settings.sign
        mean = odds.mean(axis=1)
        rows = np.column_stack([rows, mean, odds[np.arange(len(rows)), places] - mean])
    return PastRecords(
        places, rows, chooser.scaling.rewards(rewards), _costs(chooser, places, costs)
    )


def _costs(chooser: ContextualChooser, places: np.ndarray, costs: Any) -> np.ndarray:
    """Where each row's cost fell in its range, if costs are learnt."""
    check_costs_wanted(chooser, costs)
    known = chooser.learner.setup.costs
    if known is None or not known.span.any():
        return np.zeros(len(places))
    if costs is None or len(paid := number_column(costs, "costs")) != len(places):
        raise InvalidInput(
            f"This bandit learns costs, so pass costs=, one for each of {len(places)} rows."
        )
    span = known.span[places]
    return (paid - known.fixed[places]) / np.where(span, span, 1)
