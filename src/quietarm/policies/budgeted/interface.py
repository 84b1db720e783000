"""The kernel that a budgeted policy provides."""

from typing import Any

import numpy as np

from quietarm._jit import generic
from quietarm.policies.interface import Policy
from quietarm.releases.arms import ArmReleases, Campaign

__all__ = ["Policy", "choose"]


@generic
def choose(
    state: Any,
    structure: Any,
    campaign: Campaign,
    releases: ArmReleases,
    round_number: int,
    stream: np.ndarray,
    chosen: np.ndarray,
) -> int:
    """Write a feasible set of active arms into `chosen`, and return its size.

    Rounds count from 1. Feedback may be late, so an arm can have pulls and no observations yet.
    `state` holds the policy's options and scratch arrays. It is not stored: after a restart the
    policy gets a fresh one, so it may cache but must not remember.
    """
    raise NotImplementedError
