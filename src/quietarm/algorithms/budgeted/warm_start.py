"""One release of past rows, each a person with an arm, a reward and a cost.

A past row's arm may itself be personal, so the counts get noise too. A row adds half a GRID to its
arm's count, and its reward and cost, less half a GRID each, to its arm's sums: at most 1.5 GRID in
all. Replacing a row therefore moves the whole table by at most 3 GRID in the ℓ₁ norm.
"""

import numpy as np

from quietarm.algorithms.budgeted.arm_sums import GRID
from quietarm.privacy.calibration import laplace
from quietarm.privacy.composition import Clause
from quietarm.privacy.guarantee import Mechanism
from quietarm.privacy.noise import Noise
from quietarm.privacy.settings import Privacy
from quietarm.releases.arms import ArmReleases

NO_WARM_START = 'warm_start needs policy="auto", with Privacy(...) or None.'
_HALF = GRID // 2


def past_rows_mechanism(privacy: Privacy) -> Mechanism:
    """A row is one of its person's visits, so it shares no ε with other people's decisions."""
    return laplace("past rows, apart from the rest", 3 * GRID * privacy.visits, privacy.epsilon)


def past_rows_clause(privacy: Privacy, *, overlap: bool = False) -> Clause:
    """What a warm start adds to the guarantee."""
    note = "A past row counts as one of its person's visits. The number of rows is public."
    noise = (past_rows_mechanism(privacy),)
    return Clause(mechanisms=noise, past_mechanisms=noise, notes=(note,), overlap=overlap)


def release_past_rows(
    releases: ArmReleases, arms: np.ndarray, scaled: np.ndarray, scale: float, noise: Noise
) -> None:
    """Fill empty releases from rows of values in [0, 1], shaped (2, rows). Scale 0 is exact."""
    table = np.zeros((3, len(releases.counts)), np.int64)
    centred = np.rint(np.clip(scaled, 0, 1) * GRID).astype(np.int64) - _HALF
    for row, values in enumerate([*centred, _HALF]):
        np.add.at(table[row], arms, values)
    if scale:
        table += noise.laplace(scale, table.size).reshape(table.shape)
    variance = 2 * (scale / GRID) ** 2
    counts = np.rint(table[2] / _HALF).astype(np.int64)
    # A count's noise has twice the deviation of a sum's. One that is lost in it says nothing.
    counts[counts < 6 * np.sqrt(variance)] = 0
    releases.counts[:] = counts
    releases.sums[:] = np.where(counts, table[:2] / GRID + counts / 2, 0)
    releases.noise_variance[:] = np.where(counts, 2 * variance, 0)
    releases.updates[:] += 1
