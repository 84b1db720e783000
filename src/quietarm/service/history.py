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

from quietarm.live.results import Interval, Readout
from quietarm.live.status import Status, status_of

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


def snapshot_of(status: Status, readout: Readout, moment: float) -> Snapshot:
    """The figures of a status and a readout that were read in one transaction."""
    progress, total = status.progress, sum(each.people or 0 for each in readout.arms)
    costs = {row["arm"]: Interval(**row["cost"]) for row in status.estimates if "cost" in row}
    arms = [
        ArmFigures(
            arm=str(each.arm),
            plays=each.people,
            share=(each.people or 0) / total if total else None,
            reward=_figure(each.reward),
            cost=_figure(costs.get(each.arm)),
            chance_of_best=each.chance_of_best,
            paused=each.arm in progress["paused"],
        )
        for each in readout.arms
    ]
    return Snapshot(
        time=moment,
        decisions=progress["decisions"],
        releases=progress["releases"],
        spend=progress["estimated_spend"],
        planned_spend=progress["planned_spend"],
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
        self._seen = (0, 0)  # decisions and releases
        self._next_at = self._not_before = 0.0

    def has_grown(self) -> bool:
        """Whether so many decisions have been made that a snapshot should not wait its turn."""
        return self._bandit.tracker.issued > self._seen[0] * _GROWTH + 50

    def record(self) -> None:
        """Keep a snapshot, if one is due and there is something new."""
        tracker = self._bandit.tracker
        counts = tracker.issued, tracker.engine.releases_made
        due_at = self._not_before if self.has_grown() else max(self._not_before, self._next_at)
        if counts == self._seen or time.monotonic() < due_at:
            return
        started = time.thread_time()
        with tracker.untimed:
            now = snapshot_of(status_of(self._bandit), self._bandit.readout(), tracker.now())
            snapshots = snapshots_up_to(stored_history(tracker), now)
            tracker.put_blob(_BLOB, zlib.compress(_SNAPSHOTS.dump_json(_thinned(snapshots))))
        age = snapshots[-1].time - snapshots[0].time if snapshots else 0
        self._seen, self._next_at = counts, time.monotonic() + max(age / MOST_SNAPSHOTS, _OFTEN)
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
    last = (kept[-1].decisions, kept[-1].releases) if kept else None
    if not now.decisions or last == (now.decisions, now.releases):
        return kept
    return [*kept, replace(now, arms=now.arms[:MOST_ARMS])]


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
