"""How far answers have come out of turn. Figures need it, since buyers tend to answer first."""

from collections.abc import Mapping, Sequence

import numpy as np

# Answers count as in order if no more than this share of them were ever overtaken at once.
_FEW = 0.01


class AnswerOrder:
    """A decision is *overtaken* while it is open and a later one has closed.

    The closed decisions are then no longer simply the first ones, and may be unlike the rest. With
    a deadline none is ever overtaken. Without one, the arrival of feedback is public.
    """

    def __init__(self) -> None:
        self.latest = self.overtaken = self.most = 0

    def close(
        self, ids: Sequence[int], closed: int, counted: tuple[int, int] | None = None
    ) -> np.ndarray | None:
        """Take the ids that bring the closed decisions up to a count, and sort them if need be.

        Where some decisions are in no figure, `counted` has the last id and the count without them.
        """
        rows, last = None, ids[-1]
        if len(ids) > 1 and type(ids) is not range and (np.diff(ids) < 0).any():
            rows, last = np.argsort(ids), max(ids)
        if counted:
            last, closed = counted
        if last > self.latest:
            self.latest = last
        self.overtaken = overtaken = self.latest - closed if self.latest > closed else 0
        if overtaken > self.most:
            self.most = overtaken
        return rows

    @property
    def in_order(self) -> bool:
        """Whether the time at which a decision closed says next to nothing about its answer."""
        return self.most <= _FEW * self.latest

    def state(self) -> dict[str, np.ndarray]:
        """Everything that changes."""
        return {"order": np.array([self.latest, self.overtaken, self.most], np.int64)}

    def restore(self, state: Mapping[str, np.ndarray]) -> None:
        """Take on what `state` gave."""
        self.latest, self.overtaken, self.most = state["order"].tolist()
