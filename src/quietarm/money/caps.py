"""Caps on the uses of arms.

Where the choice is private, each capped arm has the test of `meter.py`, with uses in place of
money. It is made before a grant of decisions, any of which may take the arm:
used + grant + ν <= cap - margin + ρ. ρ is cut off at the margin, so a pass means that the cap
holds. The first failure closes the arm.

Replacing one person's choice moves a count by one, in every test after their decision, so the
meter's proof holds for each arm. The scale pays for all the counts that can move.
"""

import math
from collections.abc import Mapping

import numpy as np

from quietarm._jit import lean
from quietarm.money.stop import PrivateStop
from quietarm.privacy.composition import Clause
from quietarm.privacy.noise import Noise, geometric

# The rows of `counts`. Where the choice is private, the first two are secret.
_USED, _OFFSET, _UNTESTED, _TESTED, _CLOSED = range(5)


@lean
def needs_test(counts: np.ndarray) -> bool:
    """Whether an arm that is open has used up its grant."""
    due = False
    for cap in range(counts.shape[1]):
        due |= counts[_UNTESTED, cap] <= 0 and not counts[_CLOSED, cap]
    return due


@lean
def count_uses(counts: np.ndarray, places: np.ndarray, private: bool, arms: np.ndarray) -> None:
    """Count a decision's arms. A private choice draws on every grant, whatever it was."""
    for cap in range(len(places)):
        used = False
        for arm in arms:
            used |= arm == places[cap]
        counts[_USED, cap] += used
        counts[_UNTESTED, cap] -= used or private


class ArmCaps:
    """The arms at `places` may be given `caps` times. Without a `stop` the counts are exact."""

    def __init__(self, places: np.ndarray, caps: np.ndarray, stop: PrivateStop | None) -> None:
        self.places, self._caps, self._stop, self.private = places, caps, stop, stop is not None
        self.counts = np.zeros((_CLOSED + 1, len(caps)), np.int64)
        self.counts[_UNTESTED] = caps  # so many decisions are safe whatever they choose

    @property
    def closed(self) -> np.ndarray:
        """The places of the arms that are no longer given. This is public."""
        full = self.counts[_CLOSED] > 0 if self.private else self.counts[_USED] >= self._caps
        return self.places[full]

    def test(self, noise: Noise) -> bool:
        """Renew the grants that are used up, and say whether an arm closed instead."""
        counts, closed = self.counts, False
        for cap in np.flatnonzero((counts[_UNTESTED] <= 0) & (counts[_CLOSED] == 0)).tolist():
            room = self._caps[cap] - counts[_USED, cap]
            grant = max(room, 1)
            if self._stop:
                scale = self._stop.mechanism.scale
                if not counts[_TESTED, cap]:
                    margin = math.ceil(scale * self._stop.tail)
                    counts[_OFFSET, cap] = geometric(noise, scale, 1).item() % (margin + 1) - margin
                    counts[_TESTED, cap] = 1
                grant = 1 + math.floor(scale)
                room += counts[_OFFSET, cap] - geometric(noise, scale, 1).item()
            counts[_UNTESTED, cap], counts[_CLOSED, cap] = grant, grant > room
            closed |= bool(grant > room)
        return closed

    def count_from(self, uses: np.ndarray) -> None:
        """Take every arm's exact uses so far."""
        self.counts[_USED], self.counts[_UNTESTED] = uses[self.places], 0

    def clause(self) -> Clause:
        """What the caps add to the guarantee."""
        if self._stop is None:
            return Clause()
        noise = self._stop.mechanism
        note = f"A capped arm is expected to close about {self._stop.stranded():,.0f} uses early."
        return Clause(epsilon=noise.epsilon, delta=noise.delta, mechanisms=(noise,), notes=(note,))

    def warning(self) -> str | None:
        """What to do, if noise will take more than a fifth of a cap."""
        if self._stop is None or 5 * (early := self._stop.stranded()) <= self._caps.min():
            return None
        return (
            f"With features an arm's uses are private, so it closes about {early:,.0f} uses before "
            f"its cap, which is as low as {self._caps.min():,}. Raise the cap or epsilon."
        )

    def state(self) -> dict[str, np.ndarray]:
        """Everything that changes."""
        return {"caps": self.counts}

    def restore(self, state: Mapping[str, np.ndarray]) -> None:
        """Take on what `state` gave."""
        self.counts = state["caps"]
