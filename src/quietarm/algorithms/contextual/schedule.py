"""When sites sync. A schedule depends on counts of decisions alone, which are public."""

import math
from bisect import bisect_right
from functools import cache

import numpy as np

# Noise grows with the number of syncs. Without it, only bandwidth and time argue for few.
PRIVATE_SYNCS, EXACT_SYNCS = 24, 60
MOST_SYNCS = 10_000
NEVER = 2**62
DENSITY = 2.2
_FIRST_BATCH, _GROWTH = 16, 1.2


def sync_counts(decisions: int | None, syncs: int) -> tuple[int, ...]:
    """After how many closed decisions each sync comes: dense early, and sparse late.

    With no end in sight, each batch adds a fifth to the decisions so far.

    >>> sync_counts(1000, 5), sync_counts(None, 5)[:7]
    ((29, 134, 326, 613, 1000), (16, 32, 48, 64, 80, 96, 116))
    """
    if decisions is None:
        return _endless()
    counts = np.ceil(decisions * (np.arange(1, syncs + 1) / syncs) ** DENSITY)
    return tuple(sorted({min(int(count), decisions) for count in counts}))


def next_count(counts: tuple[int, ...], seen: int) -> int:
    """The first of `counts` after `seen`, or NEVER."""
    at = bisect_right(counts, seen)
    return counts[at] if at < len(counts) else NEVER


@cache
def _endless() -> tuple[int, ...]:
    # Beyond 10¹¹ records the 64-bit sums could overflow.
    counts = [_FIRST_BATCH]
    while counts[-1] < 1e11:
        counts.append(max(counts[-1] + _FIRST_BATCH, math.ceil(counts[-1] * _GROWTH)))
    return tuple(counts)
