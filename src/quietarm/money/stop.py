"""Calibrating the private stop: its share of ε, its noise, and the money that it leaves."""

import math
from dataclasses import dataclass, replace

import numpy as np

from quietarm.errors import InvalidInput
from quietarm.money.meter import threshold_share
from quietarm.privacy.calibration import laplace
from quietarm.privacy.guarantee import Mechanism
from quietarm.privacy.settings import Privacy

STOPS = ("private", "exact")
REMEDIES = (
    'Raise the budget or epsilon, narrow cost_range, play fewer arms a round, or use stop="exact", '
    "whose stopping time is not covered."
)


@dataclass(frozen=True)
class PrivateStop:
    """The meter's noise, in money. The margin is `tail` scales, and ρ may be `cut_off` there."""

    mechanism: Mechanism
    tail: float
    cut_off: bool

    def stranded(self, thresholds_drawn: int = 0) -> float:
        """The money that is expected to be left, beyond part of one round.

        ρ gives back one scale of the margin; the last grant and an early ν take about one each.
        """
        share = 1.0 if self.cut_off else threshold_share(thresholds_drawn)
        return self.mechanism.scale * (self.tail - math.log(share) + 1)


def stop_share(privacy: Privacy, exposed: float, budget: float, need: float = 1.0) -> float:
    """The share of ε for the stop, where one person can move the spend by `exposed`.

    `need` is how much the learner loses to noise, beside one that is sized for the worst person.
    """
    if not exposed:
        return 0.0
    # The stop strands about a/share of the budget, and learning loses about k/(1 - share), with
    # a sum that is least at the share below. In simulation k grows like the square root of a.
    a = exposed * _tail(privacy.epsilon, privacy.delta) / (privacy.epsilon * budget)
    return min(max(0.02, 1 / (1 + math.sqrt(need * min(1.5 * math.sqrt(a), 0.15) / a))), 0.6)


def private_stop(
    privacy: Privacy, exposed: float, share: float, delta: float, *, cut_off: bool = True
) -> PrivateStop:
    """The stop that spends this share of the guarantee's ε, and this δ."""
    tail = _tail(privacy.epsilon, delta)
    if not share:
        raise InvalidInput(
            "This campaign began with fixed costs, so it kept no epsilon for a private stop. "
            "Start a new campaign for arms whose costs vary."
        )
    noise = laplace("the stop", exposed, privacy.epsilon * share, on_grid=False)
    if cut_off:  # ln(1/p), where (e^ε - 1)·p/(1 - p) = δ for the stop's own ε
        growth = noise.epsilon + math.log(-math.expm1(-noise.epsilon))
        tail = float(np.logaddexp(0, growth - math.log(delta)))
    return PrivateStop(replace(noise, noise="geometric", delta=delta), tail, cut_off)


def _tail(epsilon: float, delta: float) -> float:
    """ln(1/p), where the cap may fire with chance p and (1 + e^ε)·p = δ."""
    if delta == 0:
        raise InvalidInput(
            'delta is 0, but the private stop needs one, such as 1e-6. Or use stop="exact", whose '
            "stopping time is not covered."
        )
    return float(np.logaddexp(0, epsilon)) - math.log(delta)
