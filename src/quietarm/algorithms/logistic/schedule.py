"""When the logistic policy releases, and how much of the allowance each release keeps back.

Both follow from settings, counts of closed decisions and earlier releases, which are all public.
"""

import math

from quietarm.algorithms.contextual.schedule import NEVER, PRIVATE_SYNCS, next_count, sync_counts
from quietarm.algorithms.contextual.setup import Setup
from quietarm.algorithms.logistic.releases import Tuning

# A batch adds this share to the decisions since the start or the last change, up to a share of
# the horizon, or with none, of those decisions. Short batches notice a change soon.
_GROWTH, _OF_HORIZON, _OF_PAST = 0.4, 0.04, 0.08
# The least batch, in units of the noise.
_FIRST = 16
# Near the horizon, γ spends so many times its share.
_END = 3.0


class GrowingSchedule:
    """`noise` is the scale of a single release's noise, in people, times the number of models."""

    def __init__(self, setup: Setup, tuning: Tuning, noise: float) -> None:
        self._tuning = tuning
        self._horizon, self._remote, self._noise = setup.decisions, setup.remote, noise
        syncs = setup.option("syncs")
        self._syncs = syncs or PRIVATE_SYNCS
        self._counts = sync_counts(self._horizon, syncs) if syncs and not setup.remote else ()
        self._longest = setup.half_life / 3 if setup.half_life else math.inf
        # A batch that noise would drown is not worth a release.
        most = (self._horizon or math.inf) / 10
        self._first = min(max(_FIRST * noise, 16), most)
        self.pilot = math.ceil(min(max(tuning.pilot * noise, 16), most))

    @property
    def is_given(self) -> bool:
        """Whether the user or a manifest has said how many releases there are."""
        return bool(self._remote or self._counts)

    def to_come(self, seen: float) -> float:
        """The people still expected, in units of the noise. Past the horizon that grows again."""
        if self._remote or not (self._horizon and self._noise):
            return math.inf
        return abs(self._horizon - seen) / self._noise

    def after(self, seen: int, since: int) -> int:
        """The count at which the batch that begins at `seen` ends."""
        if self.is_given:
            return next_count(self._counts, seen) if self._counts else NEVER
        horizon = self._horizon if self._horizon and seen < self._horizon else None
        longest = _OF_HORIZON * horizon if horizon else max(_OF_PAST * seen, 5 * self._first)
        length = max(min(_GROWTH * (seen - since), longest, self._longest), self._first)
        end = seen + math.ceil(length)
        return horizon if horizon and end + length / 2 > horizon else end

    def carry(self, sync: int, seen: int, since: int, rate: float) -> float:
        """γ for the release at `seen`, or in a network, at this sync."""
        if self._remote:
            growth, left = (sync + 1) / (sync + 2), self._syncs - sync
            return min(growth**2, math.sqrt(max(1 - _END / (left + 1), 0))) * (sync > 0)
        if (end := self.after(seen, since)) == NEVER or seen == self._horizon:
            return 0.0
        # While the data could show little through the noise, it is better to keep more back.
        start = self._tuning.hold * self._noise / max(rate * (1 - rate), 0.005)
        start = min(start, (self._horizon or math.inf) / self._tuning.held_parts) - since
        carry = ((start + seen) / (start + end)) ** self._tuning.power
        if self._horizon and seen < self._horizon:
            carry = min(carry, math.sqrt(max(1 - _END * (end - seen) / (self._horizon - seen), 0)))
        return float(carry)
