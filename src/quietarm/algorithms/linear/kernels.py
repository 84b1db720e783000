"""The linear algorithm's compiled steps for one person."""

from typing import Any, NamedTuple

import numpy as np

from quietarm._jit import kernel, lean
from quietarm.algorithms.contextual import registry  # noqa: F401  (its policies key the cache)
from quietarm.algorithms.contextual.kernels import chances, learn
from quietarm.algorithms.linear.sums import add_record
from quietarm.policies.contextual.interface import chances as policy_chances


class LinearArrays(NamedTuple):
    """Sites that act on releases. Choosing reads `policy` only; learning writes `unsent` only."""

    circle_of: np.ndarray  # (sites,)
    policy: Any  # its state, with a view for each circle
    unsent: np.ndarray  # (sites, size) int64


@chances.register(LinearArrays)
@kernel
def _linear_chances(
    state: LinearArrays,
    site: int,
    rows: np.ndarray,
    allowed: np.ndarray,
    work: np.ndarray,
    out: np.ndarray,
) -> None:
    policy_chances(state.policy, state.circle_of[site], rows, allowed, work, out)


@learn.register(LinearArrays)
@lean
def _linear_learn(state: LinearArrays, site: int, model: int, row: Any, y: float, _: float) -> bool:
    if model >= 0:
        add_record(state.unsent[site], model, row, y)
    return False
