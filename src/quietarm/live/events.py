"""Feedback as a warehouse has it: events by person, which add up to each decision's outcome."""

from functools import partial
from typing import NamedTuple

import numpy as np

from quietarm._checks import shown
from quietarm.errors import InvalidInput
from quietarm.live.engine import Engine
from quietarm.live.event_rows import EventRows
from quietarm.live.feedback import check_costs_wanted
from quietarm.live.metric_values import metric_table, with_metrics
from quietarm.live.results import EventReceipt
from quietarm.privacy.settings import LocalPrivacy
from quietarm.store.events import FATES, TAKEN
from quietarm.store.tracker import DecisionTracker

_REWARD, _COST, _METRICS = range(3)  # the columns of a decision's totals


class _Booked(NamedTuple):
    """What some decisions' totals count for, each as a column."""

    places: np.ndarray
    rewards: np.ndarray
    costs: np.ndarray


def take_events(tracker: DecisionTracker, engine: Engine, rows: EventRows) -> EventReceipt:
    """Credit events to decisions, in one transaction."""
    people, events = tracker.hashed_people(rows.people), tracker.hashed_events(rows.events)
    costs = np.zeros(len(people)) if rows.costs is None else rows.costs
    metrics = metric_table(rows.metrics, engine.settings.metrics, len(people))
    with tracker.untimed:
        _check_possible(engine, rows)
        fates, tickets, before, after = tracker.credit(
            people,
            events,
            rows.at,
            np.column_stack([rows.rewards, costs, metrics]),
            partial(_outcomes, engine),
        )
        clipped, unbooked = _beyond_range(engine, tickets, before, after) if tickets else (0, 0.0)
    counts = dict(zip(FATES, np.bincount(fates, minlength=len(FATES)).tolist(), strict=True))
    left_out = {
        name: tuple(np.flatnonzero(fates == fate).tolist())
        for fate, name in enumerate(FATES)
        if fate != TAKEN and counts[name]
    }
    return EventReceipt(**counts, clipped=clipped, unbooked=unbooked, rows=left_out)


def _check_possible(engine: Engine, rows: EventRows) -> None:
    chooser, settings = engine.chooser, engine.settings
    if settings.deadline is None:
        raise InvalidInput(
            "This campaign has no deadline, so a decision would never know that its events are "
            "all in. Start one with deadline and window, or give feedback by the decisions' ids."
        )
    if chooser.tickets.slots > 1:
        raise InvalidInput(
            "A decision of this campaign can have several arms, and an event does not say which "
            "earned it. Give feedback by the decisions' ids, with a reward for each arm."
        )
    if isinstance(settings.privacy, LocalPrivacy):
        raise InvalidInput(
            "With LocalPrivacy each person's device adds up their events before it adds noise. "
            "Give its one answer as feedback, by the decision's id."
        )
    check_costs_wanted(chooser, rows.costs)
    costs = chooser.costs
    if costs and rows.costs is None and costs.prices is None and (costs.low != costs.high).any():
        arm = costs.arms[int((costs.low != costs.high).argmax())]
        raise InvalidInput(
            f"The cost of arm {shown(arm)} varies, so each event needs its own. Pass costs= "
            "(flag: --cost COLUMN)."
        )


def _booked(engine: Engine, tickets: list[bytes], totals: np.ndarray) -> _Booked:
    """Totals are moved into range only here, so the order of events makes no difference."""
    chooser = engine.chooser
    places, known = chooser.tickets.places_of_many(tickets), chooser.costs
    low, high = chooser.reward_ends[:, places] if known else chooser.whole_rewards
    rewards, costs = np.clip(totals[:, [_REWARD]], low, high) + 0.0, totals[:, [_COST]]
    return _Booked(places, rewards, known.of_many(places, rewards, costs) + 0.0 if known else costs)


def _outcomes(engine: Engine, tickets: list[bytes], totals: np.ndarray) -> list[bytes]:
    """Rewards stay as they add up, so that the operator learns what clipping takes from them."""
    (places, _, due), rewards = _booked(engine, tickets, totals), totals[:, [_REWARD]] + 0.0
    known = engine.chooser.costs
    reported = due if known and known.prices is None else np.full_like(due, np.nan)
    outcomes = engine.chooser.tickets.outcomes(places, np.nan_to_num(rewards), reported, due)
    return with_metrics(outcomes, np.nan_to_num(totals[:, _METRICS:]), engine.settings.metrics)


def _beyond_range(
    engine: Engine, tickets: list[bytes], before: np.ndarray, after: np.ndarray
) -> tuple[int, float]:
    """How many of these decisions' rewards are newly clipped, and the new cost not booked."""
    pairs = [(totals, _booked(engine, tickets, totals)) for totals in (before, after)]
    excess = [np.fmax(x[:, _COST] - y.costs[:, 0], 0) for x, y in pairs]
    was, now = (~np.isclose(y.rewards[:, 0], x[:, _REWARD], rtol=1e-9) for x, y in pairs)
    return int((now & ~(was & before.any(axis=1))).sum()), round(
        float((excess[1] - excess[0]).sum()), 9
    ) + 0.0
