"""The kernel that a contextual policy provides.

    feedback -> private sums -> release -> start(releases, generator) -> state
                                              context -> chances(state, ...) -> a drawn action

`start` runs after each release, and gives a NamedTuple of arrays. Sites on a graph get different
releases, so each array then gets a first axis, with one *view* for each set of releases.
"""

from typing import Any

import numpy as np

from quietarm._jit import generic

# The columns of the scratch space that `chances` is given.
WORK = 32


@generic
def chances(
    state: Any, view: int, rows: np.ndarray, allowed: np.ndarray, work: np.ndarray, out: np.ndarray
) -> None:
    """Write each action's probability into `out`: zero unless it is `allowed`, and one in all.

    `rows` holds one row of features for each action, or one for all if each has its own model.
    `work` is scratch space, shaped (actions + 2, WORK).
    """
    raise NotImplementedError
