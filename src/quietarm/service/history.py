"""A campaign's public figures over time, kept in its store.

A snapshot holds only what `/status` and `/readout` showed anyone at that moment. Snapshots are
taken by the clock and by the number of decisions, never because feedback came.
"""

import math
import time
import zlib
from dataclasses import dataclass, replace
from typing import Any

from pydantic import TypeAdapter

from quietarm.live.results import Interval
from quietarm.live.status import status_of
from quietarm.report.campaign import CampaignView, view_of

MOST_SNAPSHOTS = 120
MOST_ARMS = 12  # in a stored snapshot: the most played
_BLOB = "service/history"
_GROWTH = 1.1
_OFTEN, _QUICK = 30.0, 0.05  # seconds


@dataclass(frozen=True)
class Figure:
    """An estimate with its 95% interval."""

    value: float
    low: float
    high: float


@dataclass(frozen=True)
class ArmFigures:
    """With features `plays` is itself an estimate, since who got which arm is private."""

    arm: str
    plays: int | None
    share: float | None
    reward: Figure | None
    cost: Figure | None
    chance_of_best: float | None
    paused: bool
    group: str | None = None


@dataclass(frozen=True)
class Snapshot:
    """`time` is in seconds since 1970, `spend` is estimated, and the most played arm is first."""

    time: float
    decisions: int
    releases: int
    spend: float | None
    planned_spend: float | None
    lift: Figure | None
    arms: list[ArmFigures]


_SNAPSHOTS = TypeAdapter(list[Snapshot])


def snapshot_of(view: CampaignView) -> Snapshot:
    """A view's figures. A finished campaign has no plan, which would only run on by the clock."""
    progress, readout = view.progress, view.readout
    total = sum(each.people or 0 for each in readout.arms)
    arms = [
        ArmFigures(
            arm=str(each.arm),
            plays=each.people,
            share=(each.people or 0) / total if total else None,
            reward=_figure(each.reward),
            cost=_figure(each.cost),
            chance_of_best=each.chance_of_best,
            paused=each.arm in progress["paused"],
            group=each.group,
        )
        for each in readout.arms
    ]
    return Snapshot(
        time=view.time,
        decisions=progress["decisions"],
        releases=progress["releases"],
        spend=progress["estimated_spend"],
        planned_spend=None if progress["finished"] else progress["planned_spend"],
        lift=_figure(readout.lift),
        arms=sorted(arms, key=lambda each: -(each.plays or 0)),
    )


def _figure(interval: Interval | None) -> Figure | None:
    if (
        interval is None
        or interval.value is None
        or not math.isfinite(interval.high - interval.low)
    ):
        return None
    return Figure(interval.value, interval.low, interval.high)


class History:
    """Takes a bandit's snapshots, in its worker's thread."""

    def __init__(self, bandit: Any) -> None:
        self._bandit = bandit
        self._decisions = 0  # at the last snapshot
        self._next_at = self._not_before = 0.0

    def has_grown(self) -> bool:
        """Whether so many decisions have been made that a snapshot should not wait its turn."""
        return self._bandit.tracker.issued > self._decisions * _GROWTH + 50

    def record(self) -> None:
        """Keep a snapshot, if one is due and has something new."""
        bandit, tracker = self._bandit, self._bandit.tracker
        due_at = self._not_before if self.has_grown() else max(self._not_before, self._next_at)
        if not tracker.issued or time.monotonic() < due_at:
            return
        started = time.thread_time()
        with tracker.untimed:
            now, stored = snapshot_of(view_of(bandit, status_of(bandit))), stored_history(tracker)
            snapshots = snapshots_up_to(stored, now)
            if (packed := zlib.compress(_SNAPSHOTS.dump_json(_thinned(snapshots)))) != stored:
                tracker.put_blob(_BLOB, packed)
        wait = max((snapshots[-1].time - snapshots[0].time) / MOST_SNAPSHOTS, _OFTEN)
        self._decisions, self._next_at = now.decisions, time.monotonic() + wait
        # With hundreds of arms a snapshot takes long, and decisions wait for it.
        self._not_before = time.monotonic() + 30 * (time.thread_time() - started - _QUICK)


def stored_history(tracker: Any) -> bytes:
    """The snapshots as the store has them. It needs a transaction."""
    return tracker.blob(_BLOB) or b""


def snapshots_up_to(stored: bytes, now: Snapshot) -> list[Snapshot]:
    """The snapshots that were kept, and then `now` if it is new."""
    kept = _SNAPSHOTS.validate_json(zlib.decompress(stored)) if stored else []
    # A clock that ran fast has left times that are still to come.
    kept = [each if each.time <= now.time else replace(each, time=now.time) for each in kept]
    now = replace(now, arms=now.arms[:MOST_ARMS])
    if not now.decisions or (kept and replace(kept[-1], time=now.time) == now):
        return kept
    return [*kept, now]


def _thinned(snapshots: list[Snapshot]) -> list[Snapshot]:
    """Without the snapshot whose neighbours are nearest each other, if there are too many."""
    if len(snapshots) <= MOST_SNAPSHOTS:
        return snapshots
    seconds, decisions = snapshots[-1].time - snapshots[0].time or 1, snapshots[-1].decisions

    def gap(place: int) -> float:
        before, after = snapshots[place - 1], snapshots[place + 1]
        return (after.time - before.time) / seconds + (
            after.decisions - before.decisions
        ) / decisions

    spare = min(range(1, len(snapshots) - 1), key=gap)
    return snapshots[:spare] + snapshots[spare + 1 :]
