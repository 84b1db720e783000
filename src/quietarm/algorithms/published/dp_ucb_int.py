"""DP-UCB-INT (Tossou and Dimitrakakis, 2016), adapted to budgets as in Liu and Li, 13.7.1.

The rule is our reconstruction. The chapter ranks arms by estimated reward over estimated cost; we
make both estimates optimistic. The releases noise the same sums again and again, so ε is nominal.
"""

import math

import numpy as np

from quietarm.algorithms.published.ratio_of_bounds import Bounds
from quietarm.policies.budgeted.interface import Policy
from quietarm.releases.arms import Campaign

_LEAST_COST = 1e-9  # so that arms whose cost may be zero are ranked by reward


def start(campaign: Campaign) -> Bounds:
    """The radius is √(2 ln t / n), and a reward's bound may pass its range."""
    return Bounds(2.0, math.inf, _LEAST_COST, np.zeros_like(campaign.low))


POLICY = Policy(name="dp-ucb-int", label="DP-UCB-INT", start=start, releases="interval")
