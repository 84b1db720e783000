"""Calibrating the arms' sums: one computation sets the noise and writes the guarantee."""

import math
from dataclasses import dataclass, replace

import numpy as np

from quietarm.algorithms.budgeted import arm_sums
from quietarm.algorithms.budgeted.arm_sums import GRID, Schedule
from quietarm.algorithms.budgeted.hybrid import SLOTS
from quietarm.constraints import Constraint
from quietarm.privacy import calibration
from quietarm.privacy.exact import epsilon_beside
from quietarm.privacy.guarantee import NO_PRIVACY, Guarantee, Mechanism
from quietarm.privacy.settings import LocalPrivacy, Privacy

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
    learner_gain: float = 1.0  # what exact composition wins back, as a multiple of its ε


@dataclass(frozen=True)
class Calibration:
    """A guarantee, and the noise that gives it."""

    guarantee: Guarantee
    schedule: Schedule
    value_epsilon: float = math.inf
    values: int = 0  # that are private in one visit
    tied: bool = False  # whether each cost is a multiple of its reward, and so needs no sum

    @property
    def sensitivity(self) -> float:
        """How far one visit may move the sums, in the noise's norm and in ranges of a value."""
        return math.sqrt(self.values) if self.schedule.gaussian else self.values


def exposure_of(constraint: Constraint, span: np.ndarray, privacy: Privacy, tied: bool) -> Exposure:
    """What the unit of privacy exposes, given ranges of these widths, shaped (2, arms)."""
    varying = (span[: 1 if tied else 2] > 0).sum(axis=0)
    if privacy.unit == "person":
        values = round(constraint.largest_total(varying.astype(float)))
        money = constraint.largest_total(span[1])
    else:
        values, money = (varying.max() if privacy.unit == "arm" else 1), span[1].max()
    return Exposure(max(int(values), 1), float(money) * privacy.visits, privacy.visits)


def choose_split(privacy: Privacy, exposure: Exposure, share: float, releases: str) -> Split:
    """Pick the quieter kind of noise, for the ε that the stop's `share` leaves."""
    if releases not in ("batched", "clipped") or privacy.delta == 0:
        return Split(share, False)
    laplace, gaussian = (
        _learning(privacy, exposure, Split(share, kind), releases) for kind in (False, True)
    )
    return Split(share, _deviation(gaussian, privacy) < _deviation(laplace, privacy))


def composed(privacy: Privacy, split: Split, beside: tuple[float, ...]) -> Split:
    """A Gaussian learner's split, composed exactly with the stop and with these other ε."""
    delta, stop = privacy.delta / (1 + bool(split.stop_share)), privacy.epsilon * split.stop_share
    if not (split.gaussian and (stop or beside)):
        return split
    epsilon = epsilon_beside(privacy.epsilon + sum(beside), delta, (*beside, stop))
    return replace(split, learner_gain=epsilon / (privacy.epsilon - stop))


def calibrate(privacy: Privacy, exposure: Exposure, split: Split, releases: str) -> Calibration:
    """The noise for the learner's share of the guarantee."""
    learning = _learning(privacy, exposure, split, releases)
    value_epsilon = learning.epsilon / (exposure.values * exposure.visits)
    schedule, parts, leaks = _schedule(releases, learning, privacy, value_epsilon)
    guarantee = Guarantee(
        epsilon=learning.epsilon,
        delta=learning.delta,
        unit=privacy.unit,
        visits=privacy.visits,
        mechanisms=parts,
        leaks=leaks,
    )
    return Calibration(guarantee, schedule, value_epsilon, exposure.values)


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


def _learning(privacy: Privacy, exposure: Exposure, split: Split, releases: str) -> Mechanism:
    """Each value is in one sum, and at worst all of a person's visits fall in the same sums."""
    purpose, epsilon = (
        "sums of rewards and costs",
        privacy.epsilon * (1 - split.stop_share) * split.learner_gain,
    )
    step = GRID * exposure.visits
    if not split.gaussian:
        return calibration.laplace(purpose, step * exposure.values, epsilon)
    delta = privacy.delta / 2 if split.stop_share else privacy.delta
    gaussian = calibration.exact_gaussian if releases == "clipped" else calibration.gaussian
    return gaussian(purpose, step * math.sqrt(exposure.values), epsilon, delta)


def _deviation(learning: Mechanism, privacy: Privacy) -> float:
    """The deviation of the noise in one batch's sum, where Laplace noise is paired if it can be."""
    unpaired = learning.noise == "laplace" and privacy.unit == "value"
    return learning.scale / GRID * (math.sqrt(2) if unpaired else 1)


def _schedule(
    releases: str, learning: Mechanism, privacy: Privacy, value_epsilon: float
) -> tuple[Schedule, tuple[Mechanism, ...], tuple[str, ...]]:
    """The schedule for a kind of release, the mechanisms to record, and any leaks."""
    scale, gaussian = learning.scale, learning.noise == "gaussian"
    if releases in ("batched", "clipped"):
        first = math.ceil(_FIRST_BATCH * _deviation(learning, privacy))
        paired = not gaussian and privacy.unit != "value"
        return Schedule(arm_sums.BATCHED, gaussian, scale, first, _GROWTH, paired), (learning,), ()
    if releases == "doubling":
        return Schedule(arm_sums.DOUBLING, False, scale, 1, 1.0), (learning,), ()
    if releases == "hybrid":
        calibration.checked_scale(scale * 2 * SLOTS)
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
