"""A budgeted decision as the tracker keeps it.

A ticket is int64s: its role, then its arms, numbered in the order in which they joined the
campaign. With log=True a note follows. An outcome is doubles: each arm's reward, then each cost.
A row has the role, the places of the arms, and -1 to fill it.
"""

import json
import struct
from collections.abc import Callable, Sequence
from itertools import repeat
from typing import Any, NamedTuple

import numpy as np

from quietarm._values import Arm, allowed_mask
from quietarm.live.results import HeldOutSetDecision, SetDecision, SetDecisions
from quietarm.live.tickets import (
    HELD_OUT,
    DecisionRequest,
    TicketLayout,
    Tickets,
    is_held_out,
    to_rows,
)
from quietarm.releases.arms import REWARD
from quietarm.settings.budgeted import BudgetedSettings
from quietarm.settings.costs import Costs

_ERASED = 2**40  # is added to the role of a decision that has been erased
_REMEMBERED = 4096
_new: Any = tuple.__new__  # a third of the time of a NamedTuple's own constructor


class Contents(NamedTuple):
    """What one ticket says."""

    ticket: bytes
    arms: tuple[Arm, ...]
    places: tuple[int, ...]
    held_out: bool
    table: np.ndarray  # its row, with no room to spare


class _Memo(dict[bytes, Contents]):
    """Few sets are played, so most tickets and rows have been seen before."""

    def __init__(self, read: Callable[[bytes], Contents]) -> None:
        self._read = read

    def __missing__(self, data: bytes) -> Contents:
        if len(self) >= _REMEMBERED:
            self.clear()
        contents = self[data] = self._read(data)
        return contents


class BudgetedTickets(Tickets):
    """The tickets of a campaign whose arms `joined` in this order. `order` has their places."""

    layout = TicketLayout(
        role=0, role_offset=0, first_slot=1, slot_width=1, filled=0, probability=-1
    )
    dtype = np.dtype(np.int64)

    def __init__(
        self,
        settings: BudgetedSettings,
        joined: Sequence[Arm],
        costs: Costs,
        reward_ends: np.ndarray,
        slots: int,
    ) -> None:
        self.slots, self.width, self._costs, self._noted = slots, 1 + slots, costs, settings.log
        self._by_name = {arm: place for place, arm in enumerate(costs.arms)}
        # The last entry turns the -1 that fills a short row into itself.
        self._places = np.array([*(self._by_name[arm] for arm in joined), -1])
        self.order = self._places[:-1]
        self._numbers = self.order.argsort()
        rewards = np.clip(settings.default_reward, *reward_ends)
        paid = costs.of_many(np.arange(len(joined)), rewards, settings.default_cost)
        self._defaults = np.array([rewards, paid])
        self._of_ticket, self._of_row = _Memo(self._read_ticket), _Memo(self._read_row)

    def read(self, ticket: bytes) -> Contents:
        """What a ticket says."""
        return self._of_ticket[split_note(ticket)[0] if self._noted else ticket]

    def _read_ticket(self, ticket: bytes) -> Contents:
        table = self.table([ticket])
        role, *places = table[0].tolist()
        arms = tuple([self._costs.arms[place] for place in places])
        return Contents(ticket, arms, tuple(places), is_held_out(role), table)

    def _read_row(self, row: bytes) -> Contents:
        places = np.frombuffer(row, np.int64)[1:]
        return self._of_ticket[row[:8] + self._numbers[places[places >= 0]].tobytes()]

    def write(self, table: np.ndarray) -> list[bytes]:
        known = self._of_row
        return [known[row].ticket for row in to_rows(table)]

    def table(self, tickets: Sequence[bytes]) -> np.ndarray:
        """The rows of one or more tickets. They are as wide as the largest set among them."""
        if self._noted:
            tickets = [split_note(ticket)[0] for ticket in tickets]
        lengths = set(map(len, tickets))
        width = max(16, *lengths)
        if lengths != {width}:
            tickets = [ticket.ljust(width, b"\xff") for ticket in tickets]
        table = np.frombuffer(bytearray().join(tickets), np.int64).reshape(len(tickets), -1)
        table[:, 1:] = self._places[table[:, 1:]]
        return table

    def places(self, ticket: bytes) -> Sequence[int]:
        """The places of a ticket's arms."""
        return self.read(ticket).places if ticket else ()

    def places_in(self, table: np.ndarray) -> np.ndarray:
        return table[:, 1:]

    def places_of_many(self, tickets: Sequence[bytes]) -> np.ndarray:
        return self.table(tickets)[:, 1:]

    def outcome(
        self, rewards: list[float], reported: list[float], due: list[float], named: bool
    ) -> bytes:
        """The rewards, and what is due. The ticket is public, and outlives the decision."""
        return struct.pack(f"{len(rewards) + len(due)}d", *rewards, *due)

    def outcomes(
        self, places: np.ndarray, rewards: np.ndarray, reported: np.ndarray, due: np.ndarray
    ) -> list[bytes]:
        table, played = np.stack([rewards, due], axis=1), places >= 0
        if played.all():
            return to_rows(table)
        data = table[np.broadcast_to(played[:, None], table.shape)].tobytes()
        ends = (16 * played.sum(axis=1).cumsum()).tolist()
        return [data[start:end] for start, end in zip([0, *ends], ends, strict=False)]

    def unpack(
        self, tickets: Sequence[bytes], outcomes: Sequence[bytes]
    ) -> tuple[np.ndarray, np.ndarray]:
        """The rows of some tickets, and of their outcomes. An erased one counts as unanswered."""
        if len(tickets) == 1 and (table := self.read(tickets[0]).table).item(0) < _ERASED // 2:
            return table, np.ndarray((1, len(outcomes[0]) // 8), np.float64, bytearray(outcomes[0]))
        table, given = self.table(tickets), np.frombuffer(bytearray().join(outcomes))
        places, shape = table[:, 1:], (len(table), 2, table.shape[1] - 1)
        if len(given) == 2 * places.size:
            values = given.reshape(shape)
        else:
            values = np.zeros(shape)
            values[np.broadcast_to(places[:, None] >= 0, shape)] = given
        if (erased := table[:, 0] > _ERASED // 2).any():
            table[erased, 0] -= _ERASED
            values[erased, REWARD] = self._defaults[REWARD, places[erased]]
        return table, values.reshape(len(table), -1)

    def default(self, ticket: bytes) -> bytes:
        """The declared reward and cost, each moved into its arm's range."""
        return self._defaults.take(self.places(ticket), axis=1).tobytes()

    def blank(self, ticket: bytes) -> bytes:
        """The same arms, which are public, with a mark and no note."""
        ticket = self.read(ticket).ticket
        role = int.from_bytes(ticket[:8], "little", signed=True)
        return struct.pack("q", role + _ERASED * (role < _ERASED // 2)) + ticket[8:]

    def erased(self, ticket: bytes, outcome: bytes) -> bytes:
        """The costs, with default rewards."""
        half = len(outcome) // 2
        return self.default(ticket)[:half] + outcome[half:]

    def are_erased(self, tickets: Sequence[bytes]) -> np.ndarray:
        return self.table(tickets)[:, 0] > _ERASED // 2

    def identify(
        self, request: DecisionRequest, allowed: Any, people: list[Any]
    ) -> tuple[bytes, Any]:
        """Arms go by name, since more may be added before the call is repeated."""
        asked: list[Any] = [request.people, [str(name) for name in people]]
        if allowed is not None:
            masks = allowed_mask(allowed, self._by_name, request.people if request.batch else None)
            arms, allowed = (
                np.array(list(map(str, self._by_name))),
                masks.squeeze(0) if len(masks) == 1 else masks,
            )
            asked.append([sorted(arms[mask].tolist()) for mask in masks])
        return json.dumps(asked).encode(), allowed

    def reply(self, ids: Sequence[int], table: np.ndarray) -> bytes:
        """JSON, with a third entry for someone in the holdout."""
        made = self.decisions(ids, table)
        return json.dumps([[*each, True] if each.holdout else each for each in made]).encode()

    def replayed(self, first_id: int, reply: bytes) -> tuple[Sequence[int], np.ndarray]:
        made = json.loads(reply)
        table = np.full((len(made), self.width), -1)
        for row, (_, arms, *held) in zip(table, made, strict=True):
            row[: 1 + len(arms)] = HELD_OUT * bool(held), *(self._by_name[arm] for arm in arms)
        return [each[0] for each in made], table

    def decision(self, id: int, table: np.ndarray) -> SetDecision:
        """What a caller gets for a table of one row."""
        _, arms, _, held_out, _ = self._of_row[table.tobytes()]
        return _new(HeldOutSetDecision if held_out else SetDecision, (id, arms))

    def decisions(self, ids: Sequence[int], table: np.ndarray) -> SetDecisions:
        """The same for a batch."""
        known = self._of_row
        pairs = zip(ids, [known[row].arms for row in to_rows(table)], strict=True)
        made = SetDecisions(map(_new, repeat(SetDecision), pairs))
        for row in np.flatnonzero(is_held_out(table[:, 0])).tolist():
            made[row] = _new(HeldOutSetDecision, made[row])
        return made


def with_note(ticket: bytes, time: float, chances: np.ndarray) -> bytes:
    """A ticket, then its time and each arm's chance, then minus the number of those."""
    return ticket + np.append(time, chances).tobytes() + np.int64(-1 - len(chances)).tobytes()


def split_note(ticket: bytes) -> tuple[bytes, bytes]:
    """A ticket and its note. Without a note it ends in an arm's number, which is not negative."""
    size = -min(int.from_bytes(ticket[-8:], "little", signed=True), 0) * 8
    return (ticket[: -size - 8], ticket[-size - 8 : -8]) if size else (ticket, b"")
