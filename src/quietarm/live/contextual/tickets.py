"""A contextual decision as the tracker keeps it.

A ticket is doubles: an arm, its probability, one more than the role, and the arm's scaled features.
With sets, the first three are followed by a slot of that form for each arm that a set may hold, and
a slot's third entry says whether it is filled. With log=True a note follows. An outcome is a reward
for each slot, and then a cost for each; a single arm without a budget has no cost.
"""

import struct
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from quietarm._values import Arm, labelled_flags
from quietarm.live import results
from quietarm.live.old_stores import upgraded_reply
from quietarm.live.tickets import (
    HELD_OUT,
    HELD_OUT_UNCOVERED,
    UNCOVERED,
    DecisionRequest,
    TicketLayout,
    Tickets,
    is_held_out,
    to_rows,
)
from quietarm.settings.contextual import ContextualSettings

ACTION, PROBABILITY, ROLE, FEATURES = range(4)
_REPLY = b"\3"  # ends a reply. Those of versions 0.1 and 0.2 are whole doubles.
_ONE, _PAIR = struct.Struct("d").pack, struct.Struct("2d").pack
_HEAD: Any = struct.Struct("3d").unpack_from
_new: Any = tuple.__new__  # a third of the time of a NamedTuple's own constructor


class ContextualTickets(Tickets):
    """Its owner keeps `arms` up to date. A closed decision's ticket is deleted."""

    dtype = np.dtype(np.float64)

    def __init__(self, settings: ContextualSettings, arms: list[Arm]) -> None:
        self.arms, self._sets, self._noted = arms, settings.constraint is not None, settings.log
        self._money, self._holdout = settings.costs is not None, bool(settings.holdout)
        self._returning = settings.returning == "same"
        self.slots = settings.constraint.max_size if settings.constraint else 1
        slot, first = FEATURES + settings.inputs.layout.width, FEATURES * self._sets
        self.width = first + slot * self.slots
        self.layout = TicketLayout(ROLE, 1, first, slot, ROLE * self._sets, PROBABILITY)
        self._arms_at = (first + slot * np.arange(self.slots)).tolist()
        self._flags_at = [at + ROLE for at in self._arms_at] if self._sets else []
        sets = (self._arms_at + self._flags_at) * self._sets
        self._replied = np.array([ACTION, PROBABILITY, *sets, ROLE])
        self._values = 2 * self.slots if self._money or self._sets else 1
        self._row, self._outcome_row = (np.dtype((float, (n,))) for n in (self.width, self._values))
        usual = [settings.default_reward, settings.default_cost]
        self._default = np.repeat(np.array(usual, float), self.slots)[: self._values].tobytes()

    write = staticmethod(to_rows)  # type: ignore[assignment]

    def table(self, tickets: Sequence[bytes]) -> np.ndarray:
        """The rows of one or more tickets. It cannot be written to."""
        if self._noted:
            tickets = [ticket[: 8 * self.width] for ticket in tickets]
        return np.frombuffer(b"".join(tickets), self._row)

    def places(self, ticket: bytes) -> Sequence[int]:
        """The places of a ticket's arms, or its row of the actions."""
        if not ticket:
            return ()
        if self._sets:
            return [
                place for place in self.places_in(self.table([ticket]))[0].tolist() if place >= 0
            ]
        action, probability, role = _HEAD(ticket)
        return (int(action),) if probability or role != UNCOVERED + 1 else ()

    def places_of_many(self, tickets: Sequence[bytes]) -> np.ndarray:
        if not all(tickets):
            tickets = [ticket or bytes(8 * self.width) for ticket in tickets]
        places = self.places_in(table := self.table(tickets))
        places[(table[:, PROBABILITY] == 0) & (table[:, ROLE] == UNCOVERED + 1)] = -1
        return places

    def places_in(self, table: np.ndarray) -> np.ndarray:
        places = table.take(self._arms_at, axis=1).astype(np.int64)
        return np.where(table.take(self._flags_at, axis=1), places, -1) if self._sets else places

    def outcome(
        self, rewards: list[float], reported: list[float], due: list[float], named: bool
    ) -> bytes:
        """A repeat comes after the ticket has gone, so what is due needs a set's `named` arms."""
        if not self._sets:
            return _PAIR(rewards[0], reported[0]) if reported else _ONE(rewards[0])
        values, costs = [0.0] * self._values, due if named else reported
        values[: len(rewards)], values[self.slots : self.slots + len(costs)] = rewards, costs
        return np.array(values).tobytes()

    def outcomes(
        self, places: np.ndarray, rewards: np.ndarray, reported: np.ndarray, due: np.ndarray
    ) -> list[bytes]:
        if not self._sets:
            return to_rows(np.hstack([rewards, reported]) if self._money else rewards)
        played = places >= 0
        return to_rows(
            np.hstack([np.where(played, rewards, 0), np.where(played & self._money, reported, 0)])
        )

    def unpack(
        self, tickets: Sequence[bytes], outcomes: Sequence[bytes]
    ) -> tuple[np.ndarray, np.ndarray]:
        """The rows of some tickets, and of their outcomes."""
        return self.table(tickets), np.frombuffer(b"".join(outcomes), self._outcome_row)

    def default(self, ticket: bytes) -> bytes:
        return self._default

    def blank(self, ticket: bytes) -> bytes:
        """A ticket with no features and no probability. Money and a holdout need the rest."""
        blank, kept = np.zeros(self.width), [ROLE, *self._arms_at, *self._flags_at]
        if self._money or self._holdout:
            blank[kept] = self.table([ticket])[0, kept]
        return blank.tobytes()

    def erased(self, ticket: bytes, outcome: bytes) -> bytes:
        """Under a budget the answer stays, as it sets the cost."""
        return outcome if self._money else b""

    def are_erased(self, tickets: Sequence[bytes]) -> np.ndarray:
        return self.table(tickets)[:, PROBABILITY] == 0

    def identify(
        self, request: DecisionRequest, allowed: Any, people: list[Any]
    ) -> tuple[bytes, Any]:
        """The features as numbers, with `allowed` as it was given."""
        _, _, _, features, predicted, _ = request
        assert features is not None
        allowed = None if allowed is None else _plain(allowed)
        named = [None if person is None else str(person) for person in people]
        asked = repr((features.shape, allowed, named)).encode() + features.tobytes()
        return asked if predicted is None else asked + predicted.tobytes(), allowed

    def reply(self, ids: Sequence[int], table: np.ndarray) -> bytes:
        """The fields that are shown, and the role; then the ids, if they may jump; then a mark."""
        fields = table.take(self._replied, 1).tobytes()
        return fields + (np.array(ids, np.int64).tobytes() if self._returning else b"") + _REPLY

    def replayed(self, first_id: int, reply: bytes) -> tuple[Sequence[int], np.ndarray]:
        columns = len(self._replied)
        if not len(reply) % 8:
            reply = upgraded_reply(reply, columns - 1, self._holdout, self._returning) + _REPLY
        count = len(reply) // (8 * (columns + self._returning))
        table = np.zeros((count, self.width))
        table[:, self._replied] = np.frombuffer(reply, count=count * columns).reshape(count, -1)
        if self._returning:
            return np.frombuffer(reply, np.int64, count, 8 * count * columns).tolist(), table
        return range(first_id, first_id + count), table

    def decision(self, id: int, table: np.ndarray) -> Any:
        """What a caller gets for a table of one row."""
        action, probability, role = _HEAD(table)
        held = role == HELD_OUT + 1 or role == HELD_OUT_UNCOVERED + 1
        if self._sets:
            kind = results.HeldOutContextualSetDecision if held else results.ContextualSetDecision
            return kind(id, self._arms_in(table)[0], probability)
        arm = self.arms[int(action)] if self.arms else int(action)
        return _new(results.HeldOutDecision if held else results.Decision, (id, arm, probability))

    def decisions(self, ids: Sequence[int], table: np.ndarray) -> results.Decisions:
        """The same for a batch."""
        numbers = np.arange(ids.start, ids.stop) if isinstance(ids, range) else np.array(ids)
        held = is_held_out(self.roles(table)) if self._holdout else None
        return results.Decisions(numbers, self._arms_in(table), table[:, PROBABILITY].copy(), held)

    def _arms_in(self, table: np.ndarray) -> np.ndarray:
        """For each row its arm, its row of the actions, or a tuple of arms."""
        places, arms = self.places_in(table), self.arms
        if self._sets:
            sets = (tuple([arms[at] for at in row if at >= 0]) for row in places.tolist())
            return np.fromiter(sets, object, len(places))
        numbered = all(isinstance(arm, int) and abs(arm) < 2**63 for arm in arms)
        return (
            np.array(arms, np.int64 if numbered else object)[places[:, 0]] if arms else places[:, 0]
        )


def _plain(allowed: Any, depth: int = 2) -> Any:
    """The same `allowed` in lists and dicts of Python values, which every process prints alike."""
    if hasattr(allowed, "toarray"):
        allowed = allowed.toarray() != 0
    if isinstance(allowed, np.ndarray | np.generic):
        return allowed.tolist()
    if (flags := labelled_flags(allowed)) is not None:
        return {arm: _plain(each, 1) for arm, each in flags.items()}
    if not depth or not isinstance(allowed, Iterable) or isinstance(allowed, str | bytes):
        return allowed
    items = [_plain(item, depth - 1) for item in allowed]
    return sorted(items, key=repr) if isinstance(allowed, set | frozenset) else items
