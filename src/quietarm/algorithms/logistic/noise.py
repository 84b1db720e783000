"""Noise for sums that are released in batches, where each batch takes back some of the last's.

Batch j sends its sums plus eⱼ - ⌊γⱼ₋₁·eⱼ₋₁⌋, where eⱼ is fresh discrete Gaussian noise of scale
σ/√(1 - γⱼ²). In effect each release spends the share 1 - γⱼ² of what is left of everyone's
allowance, and carries the rest over. The shares add up to at most 1 whichever γ are chosen, so a
stream needs no horizon, and γ = 0 spends all that is left. Where γ follows the growth of the data,
a weighted total holds about twice the noise of a single release, however many there have been.

Laplace noise gains nothing from this, and is drawn afresh for each batch.
docs/explanation/privacy-contextual.md has the proof.
"""

import math
from dataclasses import dataclass

import numpy as np

from quietarm.privacy.calibration import checked_scale, exact_gaussian, laplace
from quietarm.privacy.guarantee import ROUNDING_WIDTH, Mechanism
from quietarm.privacy.noise import Noise
from quietarm.privacy.settings import Privacy

# γ is a whole number of these steps, so that the noise which is taken back is exact.
STEPS = 1024
MOST_CARRIED = 0.9
# Nothing is carried past every so many batches, which bounds what rounding can add up to.
LONGEST_RUN = 128
_PURPOSE = "the sums of features and outcomes"


@dataclass(frozen=True)
class CarriedNoise:
    """The calibrated noise of one site. Any `shares` sites together hold the whole noise."""

    mechanism: Mechanism
    shares: int = 1

    def steps(self, wanted: float, batch: int) -> int:
        """The γ to use for a site's batch of this number, in `STEPS`."""
        if self.mechanism.noise == "laplace" or batch % LONGEST_RUN == 0:
            return 0
        return int(STEPS * min(max(wanted, 0.0), MOST_CARRIED))

    def scale(self, steps: int) -> float:
        """The scale of e for a batch that carries this much over."""
        if self.mechanism.noise == "laplace":
            return self.mechanism.scale
        share = math.hypot(self.mechanism.scale / math.sqrt(self.shares), ROUNDING_WIDTH)
        return share / math.sqrt(1 - (steps / STEPS) ** 2)

    def draw(self, owed: np.ndarray, steps: int, noise: Noise) -> tuple[np.ndarray, np.ndarray]:
        """A batch's noise, less what the last batch left `owed`, and what this one leaves owed."""
        source = noise.laplace if self.mechanism.noise == "laplace" else noise.gaussian
        fresh = source(self.scale(steps), owed.size).reshape(owed.shape)
        high, low = np.divmod(fresh, STEPS)
        return fresh - owed, high * steps + low * steps // STEPS

    def moments(self, steps: int, before: int) -> tuple[float, float]:
        """The variance of a batch's noise, and its covariance with that of the batch before."""
        if self.mechanism.noise == "laplace":
            return 2 * self.mechanism.scale**2, 0.0
        taken = before / STEPS * self.scale(before) ** 2
        return self.scale(steps) ** 2 + before / STEPS * taken, -taken


def calibrate(
    privacy: Privacy, sensitivity: float, moved: int, *, norm: int, shares: int = 1
) -> CarriedNoise:
    """Noise for sums of which one decision moves `moved`, by `sensitivity` in the ℓ₁ or ℓ₂ `norm`.

    The slack pays for rounding what is taken back, and for splitting a change among `shares` sites.
    """
    if norm == 1:
        return CarriedNoise(laplace(_PURPOSE, privacy.visits * sensitivity, privacy.epsilon))
    slack = shares * math.sqrt(moved) * (1 + math.sqrt(LONGEST_RUN) / (1 - MOST_CARRIED))
    total = privacy.visits * (sensitivity + slack)
    stream = CarriedNoise(exact_gaussian(_PURPOSE, total, privacy.epsilon, privacy.delta), shares)
    checked_scale(stream.scale(int(STEPS * MOST_CARRIED)))
    return stream
