"""Noise for a running sum that is released several times: the square-root Toeplitz mechanism.

Let x hold each batch's integer sums, and let C be lower-triangular Toeplitz with c₀ = 1 and
cⱼ = cⱼ₋₁(1 - 1/2j), scaled to integers. The mechanism is r = Cx + z, with z discrete Gaussian. One
record lies in one batch, so it moves r by at most its sensitivity times the norm of C's first
column. Batch j is then decoded from r alone, by forward substitution in integers:

    yⱼ = (rⱼ - Σ_{k<j} c_{j-k} y_k + c₀ // 2) // c₀

This equals xⱼ + wⱼ exactly, where w is the same recurrence run on z. So only w is computed and
kept, and a batch's raw sums are gone once it is released. Successive w cancel in part: the noise
of the running sum grows with the logarithm of the number of batches, not with its square root.
docs/explanation/privacy-contextual.md covers adaptive batches and shares of the noise.
"""

import math
from dataclasses import dataclass
from functools import cache

import numpy as np

from quietarm.algorithms.linear.sums import SENSITIVITY
from quietarm.privacy.calibration import gaussian
from quietarm.privacy.guarantee import Mechanism
from quietarm.privacy.noise import Noise
from quietarm.privacy.settings import Privacy

LEADING = 1024
# After this many batches the stream starts afresh. A record is in one epoch only.
LONGEST_EPOCH = 128


@cache
def coefficients(length: int) -> np.ndarray:
    """The first column of C."""
    ratios = 1 - 0.5 / np.arange(1, length)
    return np.rint(LEADING * np.cumprod([1.0, *ratios])).astype(np.int64)


@cache
def _sum_variances(length: int) -> np.ndarray:
    """The variance of the running sum of w after 0, 1, ... batches, if z has variance 1."""
    column, steps = coefficients(length), np.arange(length)
    inverse = np.linalg.inv(np.tril(column[steps[:, None] - steps]))
    return np.array([0.0, *(inverse.cumsum(axis=0) ** 2).sum(axis=1)])


@dataclass(frozen=True)
class Toeplitz:
    """The calibrated noise of one site. Any `shares` sites together hold the whole noise."""

    mechanism: Mechanism
    epoch: int
    shares: int

    @property
    def scale(self) -> float:
        """The scale of one site's z."""
        return self.mechanism.scale / math.sqrt(self.shares)

    def extend(self, history: np.ndarray, noise: Noise) -> np.ndarray:
        """The epoch's w so far, a row a batch, with one more row: the noise for the next batch."""
        if len(history) == self.epoch:
            history = history[:0]
        fresh = noise.gaussian(self.scale, history.shape[1])
        carried = coefficients(self.epoch)[len(history) : 0 : -1] @ history
        return np.vstack([history, (fresh - carried + LEADING // 2) // LEADING])

    def variance(self, batches: int) -> float:
        """The variance of the noise in one site's running sum."""
        epochs, rest = divmod(batches, self.epoch)
        variances = _sum_variances(self.epoch)
        return self.scale**2 * float(epochs * variances[-1] + variances[rest])


def calibrate(privacy: Privacy, batches: int, *, shares: int = 1, size: int = 0) -> Toeplitz:
    """Noise for `batches` releases of `size` sums.

    With shares, a record's change is charged to `shares` sites in near-equal integer parts, and
    the second term under the root pays for their being unequal.
    """
    epoch = min(batches, LONGEST_EPOCH)
    record = math.sqrt(SENSITIVITY**2 + (size * shares**2 / 4 if shares > 1 else 0))
    sensitivity = privacy.visits * record * float(np.linalg.norm(coefficients(epoch)))
    purpose = "the sums of features and rewards"
    mechanism = gaussian(purpose, sensitivity, privacy.epsilon, privacy.delta)
    return Toeplitz(mechanism, epoch, shares)
