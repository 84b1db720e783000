"""A person's side: which tasks to join, the ε spent, and the reports that leave the device."""

import json
import os
import sqlite3
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from fractions import Fraction
from typing import Any

import numpy as np

from quietarm._checks import ROUNDING, differences, not_negative, number, shown, suggestion
from quietarm._values import mapping
from quietarm.errors import Conflict, InvalidInput, LimitReached
from quietarm.privacy.guarantee import Guarantee
from quietarm.privacy.noise import Noise, SecureNoise
from quietarm.sensing.predict import reconstruction_error
from quietarm.sensing.records import LedgerRecords
from quietarm.sensing.tasks import Sensor, Task

_STREAM = "person = ? AND task = ? AND sensor = ?"


@dataclass(frozen=True)
class Offer:
    """What joining a task would mean for this person. `str()` says it in plain words.

    Attributes:
        task: What the operator asks for.
        refusals: A sentence for each limit that it would pass.
        reconstruction_error: For each sensor, how far off the best guess of the reading would be.
    """

    task: Task
    refusals: tuple[str, ...]
    reconstruction_error: dict[str, float]

    @property
    def admitted(self) -> bool:
        """Whether the person's limits allow the task."""
        return not self.refusals

    def __str__(self) -> str:
        verdict = "within" if self.admitted else "beyond"
        lines = [f"Task {shown(self.task.name)} is {verdict} your limits."]
        for name, sensor in self.task.sensors.items():
            lines.append(
                f"{name}: costs ε = {sensor.epsilon:g}. The best guess of your reading would be "
                f"off by about {self.reconstruction_error[name]:.3g}; "
                f"a blind guess is off by {sensor.width / 12**0.5:.3g}."
            )
        return "\n".join([*lines, *self.refusals])


class Ledger:
    """The ε that one person allows for each sensor, over all tasks, and what is spent so far.

    Args:
        limits: The ε allowed for each sensor. A sensor with no limit is never shared.
        path: The ledger's file. Give one on a real device, or a restart forgets what was spent.
        person: A name under which several people can share one file.

    >>> ledger = Ledger({"pulse": 5.0})
    >>> perturber = ledger.join(Task("rest", {"pulse": Sensor((40, 200), epsilon=2.0, reports=60)}))
    >>> perturber.report({"pulse": 71}) == perturber.report({"pulse": 72})
    True
    >>> ledger.remaining()
    {'pulse': 3.0}
    """

    def __init__(
        self,
        limits: Mapping[str, float],
        *,
        path: str | os.PathLike[str] | None = None,
        person: str = "",
    ) -> None:
        self._limits = {}
        for name, limit in mapping(limits, "limits", '{"pulse": 4.0}').items():
            limit = not_negative(limit, f"The limit of {shown(name)}")
            # Decimal arithmetic, so that three tasks at 0.1 fit a limit of 0.3.
            self._limits[name] = Fraction(repr(limit))
        self._person, self._records = str(person), LedgerRecords(path)

    def spent(self) -> dict[str, float]:
        """The ε granted so far, by sensor. The sum covers the person as a whole."""
        with self._records.transaction() as database:
            return {name: float(total) for name, total in self._spent(database).items()}

    def remaining(self) -> dict[str, float]:
        """The ε still free, by sensor."""
        with self._records.transaction() as database:
            spent = self._spent(database)
        return {name: float(_left(limit, spent[name])) for name, limit in self._limits.items()}

    def offer(self, task: Task) -> Offer:
        """Whether the task may be joined, and how well it could guess. Spends nothing.

        Args:
            task: What the operator asks for.
        """
        with self._records.transaction() as database:
            refusals = [] if self._has_joined(database, task) else self._refusals(database, task)
        errors = {name: reconstruction_error(sensor) for name, sensor in task.sensors.items()}
        return Offer(task, tuple(refusals), errors)

    def join(self, task: Task) -> "Perturber":
        """Spend the task's whole ε, or raise LimitReached. Joining again resumes, at no cost.

        Args:
            task: What the operator asks for.
        """
        with self._records.transaction() as database:
            if not self._has_joined(database, task):
                if refusals := self._refusals(database, task):
                    raise LimitReached(f"Task {shown(task.name)} is refused. {' '.join(refusals)}")
                database.executemany(
                    "INSERT INTO sensing_streams VALUES (?, ?, ?, ?, ?, 0, NULL)",
                    [
                        (self._person, task.name, name, _terms(sensor), repr(sensor.epsilon))
                        for name, sensor in task.sensors.items()
                    ],
                )
        return Perturber(task, self._person, self._records)

    def close(self) -> None:
        """Close the file."""
        self._records.close()

    def _spent(self, database: sqlite3.Connection) -> dict[str, Fraction]:
        spent = dict.fromkeys(self._limits, Fraction(0))
        query = "SELECT sensor, epsilon FROM sensing_streams WHERE person = ?"
        for name, epsilon in database.execute(query, (self._person,)):
            spent[name] = spent.get(name, 0) + Fraction(epsilon)
        return spent

    def _has_joined(self, database: sqlite3.Connection, task: Task) -> bool:
        if not isinstance(task, Task):
            raise InvalidInput(f"task must be a Task, not {shown(task)}.")
        query = "SELECT sensor, terms FROM sensing_streams WHERE person = ? AND task = ?"
        stored = dict(database.execute(query, (self._person, task.name)))
        kept = {name: json.loads(terms) for name, terms in stored.items()}
        given = {name: json.loads(_terms(sensor)) for name, sensor in task.sensors.items()}
        if stored and kept != given:
            raise Conflict(
                f"Task {shown(task.name)} was joined on other terms: {differences(kept, given)}. "
                "Give the new task a new name."
            )
        return bool(stored)

    def _refusals(self, database: sqlite3.Connection, task: Task) -> list[str]:
        spent, refusals = self._spent(database), []
        for name, sensor in task.sensors.items():
            asked, limit = Fraction(repr(sensor.epsilon)), self._limits.get(name)
            wish = f"It asks for ε = {sensor.epsilon:g} on {shown(name)}"
            if limit is None:
                refusals.append(f"{wish}, which has no limit set and so is not shared.")
            elif asked > limit * (1 + ROUNDING):
                refusals.append(f"{wish}, above the limit of {float(limit):g}.")
            elif not (left := _left(limit, spent[name])) or asked > left + limit * ROUNDING:
                refusals.append(f"{wish}, but only {float(left):g} of {float(limit):g} remains.")
        return refusals


def _left(limit: Fraction, spent: Fraction) -> Fraction:
    """What remains of a limit. A remainder that is only rounding error counts as nothing."""
    return limit - spent if limit - spent > limit * ROUNDING else Fraction(0)


def _terms(sensor: Sensor) -> str:
    return json.dumps(asdict(sensor), sort_keys=True)


class Perturber:
    """Turns readings into the reports of one joined task. `Ledger.join` makes one."""

    def __init__(self, task: Task, person: str, records: LedgerRecords) -> None:
        # A copy, so that nothing can change the terms that were paid for.
        self._task, self._person, self._records = replace(task), person, records
        self._noise: Noise = SecureNoise()
        self._rounding = np.random.default_rng()

    @property
    def guarantee(self) -> Guarantee:
        """What all of this task's reports together can reveal."""
        sensors = self._task.sensors
        return Guarantee(
            epsilon=sum(sensor.epsilon for sensor in sensors.values()),
            delta=0.0,
            unit="person",
            mechanisms=tuple(
                replace(each.mechanism, purpose=name) for name, each in sensors.items()
            ),
            trusted="nobody but the person's own device",
            not_covered=(
                "whether the person joined",
                "when reports are sent, and for which sensors",
            ),
            notes=("It covers all readings of this task together, however they change.",),
        )

    def report(self, readings: Mapping[str, float]) -> dict[str, Any]:
        """The next report of each sensor given: a number, or a list of bits with `bins`.

        Readings are clipped to their ranges. A report is stored before it is returned.

        Args:
            readings: The current value of some or all of the task's sensors.
        """
        readings = mapping(readings, "readings", '{"pulse": 71}')
        for name in readings:
            if name not in self._task.sensors:
                hint = suggestion(name, self._task.sensors)
                raise InvalidInput(f"The task has no sensor {shown(name)}. {hint}")
        values = {
            name: number(readings[name], f"The reading of {shown(name)}") for name in readings
        }
        with self._records.transaction() as database:
            return {name: self._next(database, name, value) for name, value in values.items()}

    def _next(self, database: sqlite3.Connection, name: str, reading: float) -> Any:
        sensor, key = self._task.sensors[name], (self._person, self._task.name, name)
        query = f"SELECT sent, latest FROM sensing_streams WHERE {_STREAM}"
        sent, latest = database.execute(query, key).fetchone()
        if sent >= sensor.reports:
            raise LimitReached(
                f"Every report of {shown(name)} that the task asked for (reports={sensor.reports}) "
                "has been made. To send more, join a new task."
            )
        if sensor.is_refresh(sent):
            fresh = sensor.respond(np.array([reading]), self._noise, self._rounding)
            latest = json.dumps(fresh[0].tolist())
        update = f"UPDATE sensing_streams SET sent = sent + 1, latest = ? WHERE {_STREAM}"
        database.execute(update, (latest, *key))
        return json.loads(latest)
