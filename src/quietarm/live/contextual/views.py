"""A contextual bandit's estimates, and its operator's log."""

import json
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from quietarm._values import Arm
from quietarm.live.chooser import ArmFindings
from quietarm.live.contextual.model import EVIDENCE, Model
from quietarm.live.contextual.tickets import PROBABILITY, ContextualTickets
from quietarm.live.order import AnswerOrder
from quietarm.live.results import Interval, WeightEstimate
from quietarm.live.tickets import DecisionRequest, is_held_out
from quietarm.privacy.guarantee import Guarantee
from quietarm.releases.outcomes import ADAPTIVITY, with_missing
from quietarm.settings.contextual import ContextualSettings
from quietarm.settings.inputs import Inputs
from quietarm.store.records import LogEntry

if TYPE_CHECKING:
    import polars as pl

    from quietarm.live.contextual.chooser import ContextualChooser

_MOST_EVIDENCE = 500_000  # numbers, past which a model holds its weights alone
_OWN_COLUMNS = ("id", "action", "reward", "propensity", "answered", "allowed", "actions")
_WIDEST = 0.3  # the reach of an interval, as a share of the range, beyond which it says nothing
_NO_ARMS_YET = "Too few of the campaign's people have been released to say anything about the arms."
_MODELLED = (
    "An arm's reward is what a model expects if everyone had got it. Where only some kinds of "
    "people did, that is an extrapolation, and its interval is wider. The numbers of people are "
    "estimates."
)
_NOT_MODELLED = (
    "What an arm would earn if everyone got it is not known, as this campaign {}. The numbers of "
    "people are estimates."
)


def feature_labels(inputs: Inputs) -> list[str]:
    """A name for each place of the feature vector."""
    return inputs.features.labels if inputs.features else [f"x{j}" for j in range(inputs.dim)]


def estimates(chooser: "ContextualChooser") -> list[WeightEstimate]:
    """Every weight in the user's units, from releases alone."""
    inputs, scaling = chooser.inputs, chooser.scaling
    mean, errors = chooser.learner.linear_weights(chooser.site)
    labels, shift = feature_labels(inputs), np.zeros(inputs.shape.dim)
    units = inputs.features.per_unit() if inputs.features else np.ones(inputs.dim)
    units = units * scaling.feature_factor
    if inputs.intercept:
        labels, units = [*labels, "intercept"], np.append(units, scaling.constant)
        shift[-1] = scaling.centre
    if inputs.predictions:
        labels = [*labels, "predicted log odds, mean", "predicted log odds, over the mean"]
        units, shift = np.append(units, [chooser.settings.sign] * 2), np.append(shift, [0, 0])
    weights = (mean * units * scaling.spread + shift).tolist()
    margins = np.abs(1.96 * errors * units * scaling.spread).tolist()
    names: Sequence[Arm | None] = chooser.arms or [None]
    return [
        WeightEstimate(arm, label, weight, weight - margin, weight + margin)
        for arm, *row in zip(names, weights, margins, strict=True)
        for label, weight, margin in zip(labels, *row, strict=True)
    ]


def model(chooser: "ContextualChooser", guarantee: Guarantee) -> Model:
    """What has been learnt, as a model that predicts rewards in the user's own sign."""
    inputs, learner = chooser.inputs, chooser.learner
    link, weights = learner.scorer(chooser.site)
    # Predictions were turned round as the rewards were, and a line's offset is the range's own.
    end = -1 if link == "linear" else -3 if chooser.inputs.predictions else None
    weights[:, :end] *= chooser.settings.sign
    weights[:, -1] *= chooser.settings.sign if end == -3 else 1
    declared = inputs.settings() | {
        "arms": list(chooser.arms) or None,
        "unknown_categories": inputs.unknown_categories,
        "predictions": inputs.predictions,
    }
    before = learner.setup.earlier.spent if learner.setup.earlier else (0.0, 0.0)
    spent = [guarantee.epsilon + before[0], guarantee.delta + before[1]]
    more: dict[str, Any] = {"spent": spent if guarantee.private and before[0] < np.inf else None}
    small = weights.size * weights.shape[1] <= _MOST_EVIDENCE
    if small and (found := learner.for_later(chooser.site)):
        costs = learner.setup.costs
        more["evidence"] = {name: getattr(found, name).tolist() for name in EVIDENCE} | {
            "sign": chooser.settings.sign,
            "costs": np.c_[costs.fixed, costs.span].tolist()
            if costs and len(found.pull) > 1
            else [],
        }
    said = " ".join([guarantee.headline(), *guarantee.about_the_past()])
    return Model(declared, link, weights, said, more)


def arm_findings(chooser: "ContextualChooser", order: AnswerOrder, *, final: bool) -> ArmFindings:
    """For each arm, about how many people got it, and its reward had everyone got it."""
    learner, settings, count = chooser.learner, chooser.settings, len(chooser.arms)
    low, high = settings.reward_range
    found = learner.arm_effects(chooser.site, in_order=order.in_order) if count else None
    if found is None:
        unknown = [Interval(None, low, high)] * count
        return ArmFindings([None] * count, unknown, [_NO_ARMS_YET] * bool(count))
    overtaken = 0 if final and not learner.setup.remote else order.most
    missing, reach = overtaken / (overtaken + found.people.sum()), 2 * ADAPTIVITY * found.errors
    ends = with_missing(np.where(reach < _WIDEST, found.means, np.nan), reach, missing)
    ends[1:] = np.where(reach < _WIDEST, ends[1:], [[0], [1]])
    rows = high - (high - low) * ends if settings.minimize else low + (high - low) * ends
    if comparison := found.comparison:
        comparison, notes = comparison._replace(own=comparison.own + missing**2 / 8), [_MODELLED]
    elif settings.predictions:
        notes = [_NOT_MODELLED.format("follows predictions from the start")]
    else:
        notes = [_NOT_MODELLED.format("has a policy that cannot compare arms at the same times")]
    if learner.among_sites:
        where = "this site's people only" if learner.setup.weighs else "the people of all sites"
        notes.append(f"The arms' figures cover {where}.")
    if learner.warmed(chooser.site):
        notes.append("Past rows are not counted.")
    people: list[int | None] = [max(round(each), 0) for each in found.people]
    return ArmFindings(people, [Interval.of(*row) for row in rows.T], notes, comparison)


def log_note(
    settings: ContextualSettings, request: DecisionRequest, row: int, allowed: np.ndarray
) -> bytes:
    """What a ticket carries for the operator's log: the features as given, and the choice."""
    assert request.features is not None
    inputs, rows = settings.inputs, request.features[row].tolist()
    if inputs.features:
        records = [request.given[row]] if inputs.arms else request.given[row]
        rows = [inputs.features.plain(record) for record in records]
    note = [rows, np.flatnonzero(allowed).tolist()]
    if request.predicted is not None:  # From log-odds back to rewards.
        low, high = inputs.scaling.low, inputs.scaling.high
        odds = request.predicted[row] * settings.sign
        note.append((low + (high - low) / (1 + np.exp(-odds))).round(12).tolist())
    return json.dumps(note).encode()


def log_frame(
    settings: ContextualSettings, tickets: ContextualTickets, entries: Sequence[LogEntry]
) -> "pl.DataFrame":
    """A row for each decision. `allowed`, `actions`, sets and vectors are JSON text."""
    import polars as pl

    inputs, arms, money = settings.inputs, tickets.arms, settings.costs is not None
    names = inputs.features.names if inputs.features else feature_labels(inputs)
    predicted = arms if settings.predictions else []
    more = ["cost"] * money + ["holdout"] * bool(settings.holdout)
    more += [f"predicted.{arm}" for arm in predicted]
    columns = [f"context.{name}" if name in (*_OWN_COLUMNS, *more) else name for name in names]
    table = []
    for id, ticket, outcome, answered in entries:
        fields, values = tickets.unpack([ticket], [outcome])
        rows, offered, *rest = json.loads(ticket[fields.nbytes :])
        places, named = tickets.places(ticket), arms or range(len(rows))
        given = [named[place] for place in places]
        action = json.dumps(given, ensure_ascii=False) if settings.constraint else given[0]
        allowed = json.dumps([named[place] for place in offered], ensure_ascii=False)
        reward, row = float(values[0, : len(places)].sum()), rows[0 if arms else places[0]]
        own = [id, action, reward, fields.item(PROBABILITY), answered, allowed]
        row = [json.dumps(value) if isinstance(value, list) else value for value in row]
        if costs := settings.costs:
            rewards, paid = values.reshape(2, -1)[:, : len(places)]
            due = costs.of_many(np.array(places, int), rewards.clip(*settings.reward_range), paid)
            row.append(float(due.sum()))
        if settings.holdout:
            row.append(bool(is_held_out(tickets.roles(fields))[0]))
        # Arms that were added later have no prediction.
        row += [*(rest[0] if rest else ()), *[None] * len(predicted)][: len(predicted)]
        table.append(own + ([] if arms else [json.dumps(rows)]) + row)
    header = [*(_OWN_COLUMNS[:-1] if arms else _OWN_COLUMNS), *columns, *more]
    cells = zip(*table, strict=True) if table else [()] * len(header)
    return pl.DataFrame(dict(zip(header, map(list, cells), strict=True)), strict=False)
