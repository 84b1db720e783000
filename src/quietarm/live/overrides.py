"""Exact counts of the answers that were not taken as the caller gave them. For the operator only.

They depend on what people did, and hold no noise. Nothing public may read them.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from quietarm._jit import lean
from quietarm._jit.shortcut import Shortcut
from quietarm.live.tickets import HELD_OUT_UNCOVERED, UNCOVERED, TicketLayout, Tickets, read_arms
from quietarm.money.funds import UNLEARNT

_CLIPPED, _UNLEARNT = range(2)


@lean
def _count(
    layout: TicketLayout,
    ends: np.ndarray,
    arms: np.ndarray,
    counts: np.ndarray,
    table: np.ndarray,
    outcomes: np.ndarray,
) -> None:
    for row in range(len(table)):
        if layout.probability >= 0 and not table[row, layout.probability]:
            continue  # It was erased.
        role = int(table[row, layout.role]) - layout.role_offset
        beyond = role >= 0 and role & UNLEARNT != 0
        counts[_UNLEARNT] += beyond or role in (UNCOVERED, HELD_OUT_UNCOVERED)
        for slot in range(read_arms(layout, table[row], arms)):
            arm = arms[slot] % ends.shape[1]
            counts[_CLIPPED] += not ends[0, arm] <= outcomes[row, slot] <= ends[1, arm]


class Overrides:
    """Counts closed decisions' rewards that were clipped, and visits that taught nothing."""

    def __init__(self) -> None:
        self._counts, self._call = np.zeros(2, np.int64), Shortcut(_count)

    def take_arms(self, tickets: Tickets, ends: np.ndarray) -> None:
        """Take the `ends` of rewards, with a column for each arm or one for all."""
        self._rules = (
            tickets.layout,
            np.array(ends, float, order="C"),
            np.zeros(tickets.slots, np.int64),
        )

    def count(self, table: np.ndarray, outcomes: np.ndarray) -> None:
        """Look at some decisions as they close."""
        self._call.call(*self._rules, self._counts, table, outcomes)

    def figures(self) -> dict[str, Any]:
        """The counts, by their names in the operator's view."""
        return dict(zip(("clipped", "unlearnt"), self._counts.tolist(), strict=True))

    def state(self) -> dict[str, np.ndarray]:
        """Everything that changes."""
        return {"overrides": self._counts}

    def restore(self, state: Mapping[str, np.ndarray]) -> None:
        """Take on what `state` gave."""
        self._counts = state["overrides"]
