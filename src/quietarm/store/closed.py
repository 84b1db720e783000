"""What memory keeps of closed decisions."""

from array import array
from bisect import bisect_right, insort
from collections.abc import Iterable, Sequence
from itertools import repeat
from operator import itemgetter

_SHORTEST_RUN = 16
_first = itemgetter(0)


class ClosedDecisions:
    """Each one's fingerprint and what is left of its ticket.

    A batch of consecutive ids is kept whole, as a run, which is far quicker than an entry for each.
    """

    def __init__(self) -> None:
        self.singles: dict[int, tuple[int, bytes]] = {}
        self._runs: list[tuple[int, array[int], list[bytes] | None]] = []

    def add(self, ids: Sequence[int], prints: Iterable[int], stubs: list[bytes] | None) -> None:
        """Keep a batch. Without `stubs`, nothing is left of its tickets."""
        if len(ids) >= _SHORTEST_RUN and (
            isinstance(ids, range) or ids == list(range(ids[0], ids[0] + len(ids)))
        ):
            insort(self._runs, (ids[0], array("L", prints), stubs), key=_first)
        else:
            records = zip(prints, stubs or repeat(b""), strict=False)
            self.singles.update(zip(ids, records, strict=True))

    def get(self, id: int) -> tuple[int, bytes] | None:
        """A decision's record, if it is here."""
        if id in self.singles or not (run := self._run_of(id)):
            return self.singles.get(id)
        first, prints, stubs = run
        return prints[id - first], stubs[id - first] if stubs else b""

    def replace(self, id: int, fingerprint: int) -> None:
        """Overwrite a decision's fingerprint, if it is here."""
        if id in self.singles:
            self.singles[id] = fingerprint, self.singles[id][1]
        elif run := self._run_of(id):
            run[1][id - run[0]] = fingerprint

    def _run_of(self, id: int) -> "tuple[int, array[int], list[bytes] | None] | None":
        if place := bisect_right(self._runs, id, key=_first):
            run = self._runs[place - 1]
            return run if id < run[0] + len(run[1]) else None
        return None
