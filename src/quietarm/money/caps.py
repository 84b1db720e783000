"""Caps on the uses of arms whose choice is private.

Each capped arm has the test of `meter.py`, with uses in place of money. It is made before a grant
of decisions, any of which may take the arm: used + grant + ν <= cap - margin + ρ. ρ is cut off at
the margin, so a pass means that the cap holds. The first failure closes the arm.

Replacing one person's choice moves a count by one, in every test after their decision, so the
meter's proof holds for each arm. The scale pays for all the counts that can move.
"""

import math
from collections.abc import Mapping

import numpy as np

from quietarm.money.stop import PrivateStop
from quietarm.privacy.composition import Clause
from quietarm.privacy.noise import Noise

# The rows of the state. The first two are secret.
_USED, _OFFSET, _UNTESTED, _TESTED, _CLOSED = range(5)


class PrivateCaps:
    """The arms at `places` may be given `caps` times. Without a `stop` the counts are exact."""

    def __init__(self, places: np.ndarray, caps: np.ndarray, stop: PrivateStop | None) -> None:
        self.places, self._caps, self._stop = places, caps, stop
        self._scale = stop.mechanism.scale if stop else 0.0
        self._grant = 1 + math.floor(self._scale)
        self._state = np.zeros((_CLOSED + 1, len(caps)), np.int64)
        self._state[_UNTESTED] = caps  # so many decisions are safe whatever they choose

    @property
    def closed(self) -> np.ndarray:
        """The places of the arms that are no longer given. This is public."""
        return self.places[self._state[_CLOSED] > 0]

    def take(self, given: np.ndarray, noise: Noise) -> int:
        """Count decisions up to the first that an arm closes before, and say how many.

        `given` has a row a decision, and says which of the capped arms it gave.
        """
        state, rows = self._state, len(given)
        before = state[_USED] + given.cumsum(axis=0) - given
        failures = np.full(len(self._caps), rows)
        for arm in np.flatnonzero((state[_UNTESTED] < rows) & (state[_CLOSED] == 0)).tolist():
            tests = np.arange(state[_UNTESTED, arm], rows, self._grant)
            if self._stop and not state[_TESTED, arm]:
                margin = math.ceil(self._scale * self._stop.tail)
                state[_OFFSET, arm] = self._draws(noise, 1)[0] % (margin + 1) - margin
                state[_TESTED, arm] = 1
            wanted = before[tests, arm] + self._grant + self._draws(noise, len(tests))
            if len(failed := tests[wanted > self._caps[arm] + state[_OFFSET, arm]]):
                failures[arm] = failed[0]
        taken = int(failures.min())
        state[_USED] += given[:taken].sum(axis=0)
        untested = state[_UNTESTED] - taken
        state[_UNTESTED] = np.where(untested < 0, untested % self._grant, untested)
        state[_CLOSED] |= (failures == taken) & (taken < rows)
        return taken

    def _draws(self, noise: Noise, count: int) -> np.ndarray:
        """Geometric draws, folded from discrete Laplace ones."""
        if not self._stop:
            return np.zeros(count, np.int64)
        draws = noise.laplace(self._scale, count)
        return np.where(draws >= 0, draws, -draws - 1)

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
        return {"caps": self._state}

    def restore(self, state: Mapping[str, np.ndarray]) -> None:
        """Take on what `state` gave."""
        self._state = state["caps"]
