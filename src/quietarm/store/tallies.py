"""Running totals for each person. They are kept among the counts of visits, under longer keys."""

from collections.abc import Sequence
from typing import Self

import numpy as np

from quietarm.store.records import ERASED, DecisionRecords, Owner


class Tallies:
    """The distinct people behind some rows. A stranger is new each time, and is not kept.

    Attributes:
        places: Each row's person.
        count: How many people there are.
        erased: The people whose rows have been erased, so that it is not known who they are.
    """

    def __init__(self, records: DecisionRecords, owners: Sequence[Owner]) -> None:
        found: dict[bytes | int, int] = {}
        places = [found.setdefault(owner or row, len(found)) for row, owner in enumerate(owners)]
        self.places, self.count, self._records = np.array(places, np.int64), len(found), records
        self.erased = self.places[[row for row, owner in enumerate(owners) if owner == ERASED]]
        self._people = [person if isinstance(person, bytes) else None for person in found]
        self._read: dict[bytes, np.ndarray] = {}

    def in_order(self, rows: np.ndarray) -> Self:
        """The same, once the rows have been put in this order."""
        self.places = self.places[rows]
        return self

    def earlier_rows(self) -> np.ndarray:
        """How many rows before each are the same person's."""
        earlier = np.zeros(len(self.places), np.int64)
        if self.count < len(earlier):
            order = self.places.argsort(kind="stable")
            earlier[order] = np.arange(len(order)) - self.places[order].searchsorted(
                self.places[order]
            )
        return earlier

    def read(self, name: bytes) -> np.ndarray:
        """Each person's tally of this name. It begins at 0."""
        keys = [person and person + name for person in self._people]
        self._read[name] = np.array(self._records.visits(keys), np.int64)
        return self._read[name].copy()

    def write(self, name: bytes, values: np.ndarray) -> None:
        """Keep those that have changed since they were `read`."""
        changed, people = np.flatnonzero(values != self._read[name]), self._people
        pairs = zip(
            map(people.__getitem__, changed.tolist()), values[changed].tolist(), strict=True
        )
        self._records.set_visits({person + name: value for person, value in pairs if person})
