"""A constraint as flat arrays: one Numba type for partitions, and one for all other kinds."""

from typing import Any, NamedTuple

import numpy as np

# The kinds of matroid. A uniform matroid is a partition with one group.
PARTITION, GRAPHIC, TRANSVERSAL, ORACLE = range(4)

# The columns of `Structure.parts`. A part owns the members from START to STOP. FIRST and LAST
# bound its groups in `links` (partition); LAST counts its nodes (graphic) or slots (transversal);
# FIRST is the handle of its oracle.
KIND, BASES, RANK, START, STOP, FIRST, LAST = range(7)

# The rows of `Structure.members`. LEFT and RIGHT are the ends of an edge (graphic), or bound the
# arm's slots in `links` (transversal).
ARM, LEFT, RIGHT = range(3)

# The rows of `Structure.work` and of `Structure.keys`.
ORDER, OWNER, SEEN, QUEUE, CAME_FROM, TRIAL, CANDIDATE = range(7)
WEIGHTS, KEYS, ABOVE, BELOW = range(4)

# Hot loops index by np.uint64, which spares Numba's test for negative indices. This casts back.
signed: Any = np.int64


class Structure(NamedTuple):
    """One part for each matroid. It holds scratch space, so threads must not share one.

    Arms that fit in no set are left out of `members`, so every member is independent alone.
    """

    parts: np.ndarray  # (matroids, 7) int64
    members: np.ndarray  # (3, members) int64
    links: np.ndarray  # int64: a (size, quota) pair for each group; the slots of each arm
    work: np.ndarray  # (7, width) int64 scratch
    keys: np.ndarray  # (4, width) float64 scratch
    general: bool | None  # None if every part is a partition, so that no other kind is compiled
