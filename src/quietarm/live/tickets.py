"""How a decision and its feedback are written down: as a *ticket* and an *outcome*, both bytes.

The engine works on tables with a row for each. Stores keep the bytes, so each kind of bandit keeps
the form that it was released with, and a `TicketLayout` tells compiled code where things are.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from quietarm._jit import lean

# A decision's role is what `funds.hold` gave, or 0 without a budget, or else:
UNCOVERED = -1  # a visit beyond those that the guarantee covers, which must reach no release
HELD_OUT = -2
UNFUNDED = -3  # the control, for want of money
HELD_OUT_UNCOVERED = -4
HALTED = -5  # what the holdout gets, while a guardrail has halted the campaign. It is in no sum.


def is_held_out(roles: Any) -> Any:
    """Whether a role, or each of an array of them, is that of someone in the holdout."""
    return (roles == HELD_OUT) | (roles == HELD_OUT_UNCOVERED)


@lean
def is_compared(role: int) -> bool:
    """Whether a decision counts in the comparison of the campaign with its holdout."""
    return role != UNCOVERED and role != HELD_OUT_UNCOVERED and role != HALTED


class TicketLayout(NamedTuple):
    """Where a row has its role, and its slots for arms. A single arm is a set with one slot."""

    role: int
    role_offset: int  # which is added to the role
    first_slot: int
    slot_width: int
    filled: int  # where in a slot a flag says that it holds an arm; or 0, and -1 is no arm
    probability: int  # or -1. Where there is one, a probability of 0 marks an erased decision.


@lean
def read_arms(layout: TicketLayout, ticket: np.ndarray, arms: np.ndarray) -> int:
    """Write the places of a ticket's arms into `arms`, and say how many it has."""
    for slot in range(len(arms)):
        at = layout.first_slot + slot * layout.slot_width
        if (
            at >= len(ticket)
            or ticket[at] < 0
            or (layout.filled and not ticket[at + layout.filled])
        ):
            return slot
        arms[slot] = int(ticket[at])
    return len(arms)


@lean
def write_arms(layout: TicketLayout, ticket: np.ndarray, arms: np.ndarray) -> None:
    """Put these arms into a ticket's slots, and empty the others."""
    for slot in range((len(ticket) - layout.first_slot) // layout.slot_width):
        at, filled = layout.first_slot + slot * layout.slot_width, slot < len(arms)
        ticket[at] = arms[slot] if filled else 0 if layout.filled else -1
        if layout.filled:
            ticket[at + layout.filled] = filled


class DecisionRequest(NamedTuple):
    """What is known of the people who are to be decided for."""

    people: int
    batch: bool  # whether they came as one
    actions: int  # the columns of a mask of what they may get, or 0 if that needs no mask
    features: np.ndarray | None = None  # (people, rows, dim)
    predicted: np.ndarray | None = None  # (people, actions)
    given: Any = None  # the features as they were passed, for the operator's log

    def part(self, rows: list[int]) -> "DecisionRequest":
        """The request of some of the people."""
        arrays = (None if each is None else each[rows] for each in (self.features, self.predicted))
        given = None if self.given is None else [self.given[row] for row in rows]
        return DecisionRequest._make([len(rows), self.batch, self.actions, *arrays, given])


class Tickets(ABC):
    """One campaign's tickets and outcomes. A set holds up to `slots` arms."""

    layout: TicketLayout
    width: int
    dtype: np.dtype
    slots: int

    def roles(self, table: np.ndarray) -> np.ndarray:
        """The role of each row."""
        return table[:, self.layout.role] - self.layout.role_offset

    @abstractmethod
    def write(self, table: np.ndarray) -> list[bytes]:
        """The ticket for each row."""

    @abstractmethod
    def table(self, tickets: Sequence[bytes]) -> np.ndarray:
        """The rows of one or more tickets."""

    @abstractmethod
    def places(self, ticket: bytes) -> Sequence[int]:
        """The places of a ticket's arms. One that was deleted or erased may have none."""

    @abstractmethod
    def places_in(self, table: np.ndarray) -> np.ndarray:
        """The places of each row's arms, filled up with -1."""

    @abstractmethod
    def places_of_many(self, tickets: Sequence[bytes]) -> np.ndarray:
        """The same for tickets, of which some may have been deleted or erased."""

    @abstractmethod
    def outcome(
        self, rewards: list[float], reported: list[float], due: list[float], named: bool
    ) -> bytes:
        """One decision's outcome. Equal feedback must give equal bytes, even with no ticket.

        A cost that was not `reported`, or follows from a price, is NaN. What is `due` is known only
        with the arms: from the ticket, or where the feedback has `named` them.
        """

    @abstractmethod
    def outcomes(
        self, places: np.ndarray, rewards: np.ndarray, reported: np.ndarray, due: np.ndarray
    ) -> list[bytes]:
        """The same for tables with a row a decision and a column a slot."""

    @abstractmethod
    def unpack(
        self, tickets: Sequence[bytes], outcomes: Sequence[bytes]
    ) -> tuple[np.ndarray, np.ndarray]:
        """The rows of some tickets, and of their outcomes: each slot's reward, then any costs."""

    @abstractmethod
    def default(self, ticket: bytes) -> bytes:
        """The outcome of a decision that got no answer."""

    @abstractmethod
    def blank(self, ticket: bytes) -> bytes:
        """What is kept of an erased decision while it is open: what its money and holdout need."""

    @abstractmethod
    def erased(self, ticket: bytes, outcome: bytes) -> bytes:
        """The same for an answer that waits for its deadline."""

    @abstractmethod
    def are_erased(self, tickets: Sequence[bytes]) -> np.ndarray:
        """Whether each is a `blank`."""

    @abstractmethod
    def identify(
        self, request: DecisionRequest, allowed: Any, people: list[Any]
    ) -> tuple[bytes, Any]:
        """What a call with the same key must repeat, and `allowed` in a form that can be reread."""

    @abstractmethod
    def reply(self, ids: Sequence[int], table: np.ndarray) -> bytes:
        """What is remembered under a key: as much of the rows as their caller sees."""

    @abstractmethod
    def replayed(self, first_id: int, reply: bytes) -> tuple[Sequence[int], np.ndarray]:
        """The ids and the rows of a `reply`."""


def to_rows(table: np.ndarray) -> list[bytes]:
    """The bytes of each `table[i]`.

    >>> [np.frombuffer(row).tolist() for row in to_rows(np.arange(4.0).reshape(2, 2))]
    [[0.0, 1.0], [2.0, 3.0]]
    """
    if len(table) == 1:
        return [table.tobytes()]
    if not table.size:
        return [b""] * len(table)
    flat = np.ascontiguousarray(table).reshape(len(table), -1)
    return flat.view(f"V{flat.shape[1] * flat.itemsize}").ravel().tolist()
