"""A contextual bandit's estimates, and its operator's log."""

import json
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from quietarm._values import Arm
from quietarm.live.contextual.engine import ContextualEngine
from quietarm.live.contextual.steps import COVERED, PROBABILITY
from quietarm.live.engine import HELD_OUT
from quietarm.live.results import WeightEstimate
from quietarm.settings.inputs import Inputs
from quietarm.store.records import LogEntry

if TYPE_CHECKING:
    import polars as pl

_OWN_COLUMNS = ("id", "action", "reward", "propensity", "answered", "allowed", "actions")


def feature_labels(inputs: Inputs) -> list[str]:
    """A name for each place of the feature vector."""
    return inputs.features.labels if inputs.features else [f"x{j}" for j in range(inputs.dim)]


def estimates(engine: ContextualEngine) -> list[WeightEstimate]:
    """Every weight in the user's units, from releases alone."""
    inputs, scaling = engine.inputs, engine.inputs.scaling
    with engine.shared.lock:
        mean, errors = engine.learner.linear_weights(engine.site)
    labels, shift = feature_labels(inputs), np.zeros(inputs.shape.dim)
    units = inputs.features.per_unit() if inputs.features else np.ones(inputs.dim)
    units = units * scaling.feature_factor
    if inputs.intercept:
        labels, units = [*labels, "intercept"], np.append(units, scaling.constant)
        shift[-1] = scaling.centre
    if inputs.predictions:
        labels = [*labels, "predicted log odds, mean", "predicted log odds, over the mean"]
        units, shift = np.append(units, [1, 1]), np.append(shift, [0, 0])
    weights = (mean * units * scaling.spread + shift).tolist()
    margins = (1.96 * errors * units * scaling.spread).tolist()
    arms: Sequence[Arm | None] = engine.arms or [None]
    return [
        WeightEstimate(arm, label, weight, weight - margin, weight + margin)
        for arm, *row in zip(arms, weights, margins, strict=True)
        for label, weight, margin in zip(labels, *row, strict=True)
    ]


def log_note(
    inputs: Inputs, given: Any, raw: np.ndarray, offered: np.ndarray, predicted: np.ndarray | None
) -> bytes:
    """What a ticket carries for the operator's log: the features as given, and the choice."""
    rows = raw.tolist()
    if inputs.features:
        records = [given] if inputs.arms else given
        rows = [inputs.features.plain(record) for record in records]
    note = [rows, np.flatnonzero(offered).tolist()]
    if predicted is not None:  # From log-odds back to rewards.
        low, high = inputs.scaling.low, inputs.scaling.high
        note.append((low + (high - low) / (1 + np.exp(-predicted))).round(12).tolist())
    return json.dumps(note).encode()


def log_frame(engine: ContextualEngine, entries: Sequence[LogEntry]) -> "pl.DataFrame":
    """A row for each decision. `allowed`, `actions`, sets and vectors are JSON text."""
    import polars as pl

    inputs, split = engine.inputs, 8 * engine.width
    names = inputs.features.names if inputs.features else feature_labels(inputs)
    more = ["cost"] * bool(engine.funding) + ["holdout"] * bool(engine.holdout)
    arms_predicted = engine.arms if engine.settings.predictions and engine.arms else ()
    more += [f"predicted.{arm}" for arm in arms_predicted]
    columns = [f"context.{name}" if name in (*_OWN_COLUMNS, *more) else name for name in names]
    table = []
    for id, ticket, outcome, answered in entries:
        fields, (rows, offered, *rest) = np.frombuffer(ticket[:split]), json.loads(ticket[split:])
        action, reward = engine.logged(fields, outcome)
        arms, row = engine.arms or range(len(rows)), rows[0 if engine.arms else action]
        allowed = json.dumps([arms[place] for place in offered], ensure_ascii=False)
        action = json.dumps(action, ensure_ascii=False) if isinstance(action, list) else action
        own = [id, action, reward, float(fields[PROBABILITY]), answered, allowed]
        row = [json.dumps(value) if isinstance(value, list) else value for value in row]
        if engine.funding:  # An outcome holds the rewards, and then the costs.
            row.append(float(np.frombuffer(outcome).reshape(2, -1)[1].sum()))
        if engine.holdout:
            row.append(bool(fields[COVERED] - 1 == HELD_OUT))
        # Arms that were added later have no prediction.
        row += [*(rest[0] if rest else ()), *[None] * len(arms_predicted)][: len(arms_predicted)]
        table.append(own + ([] if engine.arms else [json.dumps(rows)]) + row)
    header = [*(_OWN_COLUMNS[:-1] if engine.arms else _OWN_COLUMNS), *columns, *more]
    values = zip(*table, strict=True) if table else [()] * len(header)
    return pl.DataFrame(dict(zip(header, map(list, values), strict=True)), strict=False)
