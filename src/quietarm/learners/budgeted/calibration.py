"""Calibrating a budgeted bandit: one computation sets the noise and writes the guarantee."""

import math
from dataclasses import dataclass, replace

import numpy as np

from quietarm.constraints import Constraint
from quietarm.errors import InvalidInput
from quietarm.learners.budgeted import arm_sums
from quietarm.learners.budgeted.arm_sums import GRID, Schedule
from quietarm.money.meter import threshold_share
from quietarm.privacy import calibration
from quietarm.privacy.guarantee import NO_PRIVACY, Guarantee, Mechanism
from quietarm.privacy.settings import LocalPrivacy, Privacy

STOPS = ("private", "exact")
REMEDIES = (
    'Raise the budget or epsilon, narrow cost_range, play fewer arms a round, or use stop="exact", '
    "whose stopping time is not covered."
)
_FIRST_BATCH = 6.0  # in standard deviations of one release's noise
_GROWTH = 1.0


@dataclass(frozen=True)
class Exposure:
    """The most that one protected unit brings in, over all its visits."""

    values: int  # rewards and costs in one visit that are not constants
    money: float  # how far its costs can move the spend
    visits: int

    def covering(self, other: "Exposure") -> "Exposure":
        """An exposure that is enough for the people of both."""
        return Exposure(max(self.values, other.values), max(self.money, other.money), self.visits)


@dataclass(frozen=True)
class Split:
    """The choices that stay fixed for a campaign's life, even when arms are added."""

    stop_share: float
    gaussian: bool


@dataclass(frozen=True)
class Calibration:
    """A guarantee, and the noise that gives it."""

    guarantee: Guarantee
    schedule: Schedule
    value_epsilon: float = math.inf
    stop_scale: float = 0.0  # in money; 0 for an exact stop
    stop_tail: float = 0.0

    def stranded(self, thresholds_drawn: int = 0) -> float:
        """The money that the private stop is expected to leave, beyond part of one round.

        ρ gives back one scale of the margin; the last grant and an early ν take about one each.
        """
        tail = self.stop_tail - math.log(threshold_share(thresholds_drawn))
        return self.stop_scale * (tail + 1)


def exposure_of(constraint: Constraint, span: np.ndarray, privacy: Privacy) -> Exposure:
    """What the unit of privacy exposes, given ranges of these widths, shaped (2, arms)."""
    varying = (span > 0).sum(axis=0)
    if privacy.unit == "person":
        values = round(constraint.largest_total(varying.astype(float)))
        money = constraint.largest_total(span[1])
    else:
        values, money = (varying.max() if privacy.unit == "arm" else 1), span[1].max()
    return Exposure(max(int(values), 1), float(money) * privacy.visits, privacy.visits)


def choose_split(
    privacy: Privacy, exposure: Exposure, *, budget: float, releases: str, stop: str
) -> Split:
    """Share ε between stopping and learning, and pick the quieter kind of noise."""
    share = 0.0
    if stop == "private" and exposure.money:
        _need_delta(privacy)
        # The stop strands about a/share of the budget, and learning loses about k/(1 - share), with
        # a sum that is least at the share below. In simulation k grows like the square root of a.
        a = exposure.money * _tail(privacy.epsilon, privacy.delta) / (privacy.epsilon * budget)
        share = max(0.02, 1 / (1 + math.sqrt(min(1.5 * math.sqrt(a), 0.15) / a)))
        share = min(share, 0.6)
    if releases != "batched" or privacy.delta == 0:
        return Split(share, False)
    laplace, gaussian = (_learning(privacy, exposure, Split(share, kind)) for kind in (False, True))
    return Split(share, _deviation(gaussian, privacy) < _deviation(laplace, privacy))


def calibrate(
    privacy: Privacy, exposure: Exposure, split: Split, *, releases: str, stop: str
) -> Calibration:
    """The noise for these settings. Learning and stopping compose by adding their ε and δ."""
    learning = _learning(privacy, exposure, split)
    value_epsilon = learning.epsilon / (exposure.values * exposure.visits)
    schedule, parts, leaks = _schedule(releases, learning, privacy, value_epsilon)
    stop_scale = stop_tail = 0.0
    not_covered: tuple[str, ...] = ()
    if stop == "exact" and exposure.money:
        not_covered = ("the stopping time, which follows the exact spend",)
    elif exposure.money:
        _need_delta(privacy)
        if not split.stop_share:
            raise InvalidInput(
                "This campaign began with fixed costs, so it kept no epsilon for a private stop. "
                "Start a new campaign for arms whose costs vary."
            )
        delta = privacy.delta - learning.delta
        meter = calibration.laplace("the stop", exposure.money, privacy.epsilon * split.stop_share)
        parts += (replace(meter, noise="geometric", delta=delta),)
        stop_scale, stop_tail = meter.scale, _tail(privacy.epsilon, delta)
    guarantee = Guarantee(
        epsilon=privacy.epsilon,
        delta=privacy.delta if stop_scale else learning.delta,
        unit=privacy.unit,
        visits=privacy.visits,
        mechanisms=parts,
        not_covered=not_covered,
        leaks=leaks,
    )
    return Calibration(guarantee, schedule, value_epsilon, stop_scale, stop_tail)


def without_central_noise(privacy: LocalPrivacy | None) -> Calibration:
    """The settings when the operator adds no noise, and stops at the exact spend."""
    if privacy is None:
        return Calibration(NO_PRIVACY, Schedule(arm_sums.EXACT, False, 0.0, 1, 0.0))
    noise = calibration.laplace("rewards, on each person's device", GRID, privacy.epsilon)
    guarantee = Guarantee(
        epsilon=privacy.epsilon,
        delta=0.0,
        unit="person",
        mechanisms=(noise,),
        trusted="nobody but the person's own device, which must add the noise",
        not_covered=("costs, which are public, and all that they imply about rewards",),
    )
    return Calibration(guarantee, Schedule(arm_sums.LOCAL, False, noise.scale, 1, 0.0))


def _need_delta(privacy: Privacy) -> None:
    if privacy.delta == 0:
        raise InvalidInput(
            'delta is 0, but the private stop needs one, such as 1e-6. Or use stop="exact", whose '
            "stopping time is not covered."
        )


def _tail(epsilon: float, delta: float) -> float:
    """ln(1/p), where the cap may fire with chance p and (1 + e^ε)·p = δ."""
    return float(np.logaddexp(0, epsilon)) - math.log(delta)


def _learning(privacy: Privacy, exposure: Exposure, split: Split) -> Mechanism:
    """Each value is in one sum, and at worst all of a person's visits fall in the same sums."""
    purpose, epsilon = "sums of rewards and costs", privacy.epsilon * (1 - split.stop_share)
    step = GRID * exposure.visits
    if not split.gaussian:
        return calibration.laplace(purpose, step * exposure.values, epsilon)
    delta = privacy.delta / 2 if split.stop_share else privacy.delta
    return calibration.gaussian(purpose, step * math.sqrt(exposure.values), epsilon, delta)


def _deviation(learning: Mechanism, privacy: Privacy) -> float:
    """The deviation of the noise in one batch's sum, where Laplace noise is paired if it can be."""
    unpaired = learning.noise == "laplace" and privacy.unit == "value"
    return learning.scale / GRID * (math.sqrt(2) if unpaired else 1)


def _schedule(
    releases: str, learning: Mechanism, privacy: Privacy, value_epsilon: float
) -> tuple[Schedule, tuple[Mechanism, ...], tuple[str, ...]]:
    """The schedule for a kind of release, the mechanisms to record, and any leaks."""
    scale, gaussian = learning.scale, learning.noise == "gaussian"
    if releases == "batched":
        first = math.ceil(_FIRST_BATCH * _deviation(learning, privacy))
        paired = not gaussian and privacy.unit != "value"
        return Schedule(arm_sums.BATCHED, gaussian, scale, first, _GROWTH, paired), (learning,), ()
    if releases == "doubling":
        return Schedule(arm_sums.DOUBLING, False, scale, 1, 1.0), (learning,), ()
    if releases == "hybrid":
        half = replace(learning, scale=2 * scale, epsilon=learning.epsilon / 2)
        purposes = "the counters' powers of two", "the counters' trees, times their levels"
        halves = tuple(replace(half, purpose=purpose) for purpose in purposes)
        return Schedule(arm_sums.HYBRID, False, scale, 1, 0.0), halves, ()
    every = math.ceil(1 / value_epsilon)
    counts = every * np.arange(1, 100_000 // every + 2)
    composed = learning.epsilon / value_epsilon * np.sum(counts**-arm_sums.INTERVAL_POWER)
    leak = (
        "the same sums are noised again and again, so ε is nominal: over 100,000 pulls of an arm "
        f"the releases add up to ε = {composed:.3g}."
    )
    return Schedule(arm_sums.INTERVAL, False, scale, every, 0.0), (), (leak,)
