"""What a budgeted policy provides."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from quietarm._jit import generic
from quietarm.releases.arms import ArmReleases, Campaign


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


@dataclass(frozen=True, kw_only=True)
class Policy:
    """A budgeted policy: its name, its state, and the releases that it reads.

    `start(campaign, **options)` makes the NamedTuple for which `choose` is registered. `releases`
    is one of:

    - "batched": each observation is noised once, in batches that grow geometrically;
    - "doubling": the same with batches of 1, 2, 4, ... and Laplace noise only;
    - "hybrid": the hybrid counter, which releases after every observation;
    - "interval": DP-UCB-INT's repeated Laplace releases, whose ε is nominal;
    - "exact": no noise, so the policy needs `privacy=None`.

    Without privacy every kind gives exact sums after each observation.
    """

    name: str
    label: str
    start: Callable[..., Any]
    releases: str
    paces: bool = False  # whether it spreads the budget over a horizon
    leaks: tuple[str, ...] = ()
