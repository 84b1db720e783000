"""A budgeted decision as the tracker keeps it.

A ticket is int64s: its term or role, then its arms, numbered in the order in which they joined the
campaign. With log=True a note follows. An outcome is doubles: each arm's reward, then each cost.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from quietarm.constraints import Arm
from quietarm.live.budgeted.log import split_note
from quietarm.settings.costs import Costs

_REMEMBERED = 4096


class Contents(NamedTuple):
    """What one ticket says."""

    arms: tuple[Arm, ...]
    table: np.ndarray  # one row of `Tickets.table`
    costs: list[tuple[Arm, float, float, float | None]]  # each arm, its range and its price


class Tickets:
    """Writes and reads the tickets of a campaign whose arms `joined` in this order."""

    def __init__(self, joined: Sequence[Arm], costs: Costs, *, noted: bool) -> None:
        self.costs, self._noted = costs, noted
        places = {arm: place for place, arm in enumerate(costs.arms)}
        # The last entry turns the -1 that fills a short row into itself.
        self._places = np.array([*(places[arm] for arm in joined), -1])
        self.places = self._places[:-1]
        self._numbers = self.places.argsort()
        self._read: dict[bytes, Contents] = {}

    def write(self, role: int, places: np.ndarray) -> bytes:
        """The ticket for the arms at these places."""
        return role.to_bytes(8, "little", signed=True) + self._numbers[places].tobytes()

    def read(self, ticket: bytes) -> Contents:
        """What a ticket says. Few sets are played, so most have been read before."""
        if self._noted:
            ticket = split_note(ticket)[0]
        if contents := self._read.get(ticket):
            return contents
        if len(self._read) >= _REMEMBERED:
            self._read.clear()
        table, costs = self.table([ticket]), self.costs
        places = table[0, 1:]
        arms = tuple([costs.arms[place] for place in places.tolist()])
        prices = [None] * len(arms) if costs.prices is None else costs.prices[places].tolist()
        ranges = zip(
            arms, costs.low[places].tolist(), costs.high[places].tolist(), prices, strict=True
        )
        contents = self._read[ticket] = Contents(arms, table, list(ranges))
        return contents

    def table(self, tickets: Sequence[bytes]) -> np.ndarray:
        """A row for each ticket: its role, the places of its arms, and -1 to fill the row."""
        if self._noted:
            tickets = [split_note(ticket)[0] for ticket in tickets]
        lengths = set(map(len, tickets))
        width = max(8, *lengths)
        if lengths != {width}:
            tickets = [ticket.ljust(width, b"\xff") for ticket in tickets]
        table = np.frombuffer(bytearray().join(tickets), np.int64).reshape(len(tickets), -1)
        table[:, 1:] = self._places[table[:, 1:]]
        return table


def with_role(ticket: bytes, role: int) -> bytes:
    """The same ticket with another role."""
    return role.to_bytes(8, "little", signed=True) + ticket[8:]


def outcome_table(outcomes: Sequence[bytes], places: np.ndarray) -> np.ndarray:
    """Outcomes shaped (decisions, 2, arms), to go with the `places` of a table of tickets."""
    values, shape = np.frombuffer(bytearray().join(outcomes)), (len(places), 2, places.shape[1])
    if len(values) == 2 * places.size:
        return values.reshape(shape)
    table = np.zeros(shape)
    table[np.broadcast_to(places[:, None] >= 0, shape)] = values
    return table


def outcomes_of(table: np.ndarray, places: np.ndarray) -> list[bytes]:
    """The outcomes that `outcome_table` would make this table from."""
    if (played := places >= 0).all() and places.size:
        return table.reshape(len(table), -1).view(f"V{table[0].nbytes}").ravel().tolist()
    data = table[np.broadcast_to(played[:, None], table.shape)].tobytes()
    ends = (16 * played.sum(axis=1).cumsum()).tolist()
    return [data[start:end] for start, end in zip([0, *ends], ends, strict=False)]
