"""An IPS estimate that is itself differentially private.

Neighbouring logs differ in one row; the number of rows is public. Rewards are clipped to a declared
range and weights to a declared cap, so each row's term lies in a known range. Four sums are put on
an integer grid and released with discrete Laplace noise: the terms, their squares, the weights, and
the number of rows that were clipped. Replacing a row moves each by at most its range, and their
shares of ε add up. The estimate, its interval and every warning are functions of these releases.

A uniform target also depends on which actions exist. Unless that is declared, it is released
first, by the stable histogram (Korolova et al., 2009): an action counts if its noisy count passes a
threshold that an action with one row passes with chance at most δ.
"""

import math
from dataclasses import dataclass, replace
from statistics import NormalDist

import numpy as np

from quietarm.errors import InvalidInput
from quietarm.evaluate.intervals import Estimate, half_width
from quietarm.evaluate.logs import Log
from quietarm.evaluate.result import Evaluation
from quietarm.evaluate.targets import Target
from quietarm.privacy.calibration import laplace
from quietarm.privacy.guarantee import Guarantee, Mechanism
from quietarm.privacy.noise import Noise
from quietarm.privacy.settings import EPSILON_RANGE, Privacy

_STEPS = 2**20
_ACTIONS_SHARE = 0.3


@dataclass(frozen=True)
class Release:
    """A noisy mean, and the scale of the Laplace noise in it."""

    mean: float
    scale: float

    def above(self, chance: float) -> float:
        """A value that the true mean passes with about this chance."""
        return self.mean - self.scale * math.log(2 * chance)


class PrivateSums:
    """Spends one guarantee on the sums of one log."""

    def __init__(self, privacy: Privacy, noise: Noise) -> None:
        if privacy.epsilon / privacy.visits < EPSILON_RANGE[0]:  # Noise could overflow 64 bits.
            raise InvalidInput("epsilon is too small for so many visits. Raise it, or lower them.")
        self._privacy, self._noise, self._left = privacy, noise, privacy.epsilon
        self._mechanisms: list[Mechanism] = []

    def common_actions(self, log: Log) -> Target:
        """The uniform target over the actions that are frequent enough to be known privately."""
        visits, delta = self._privacy.visits, self._privacy.delta
        if not delta:
            raise InvalidInput("With delta = 0, say how many actions there are, with --actions.")
        epsilon = _ACTIONS_SHARE * self._left
        mechanism = laplace("the list of actions", 2 * visits, epsilon)
        self._mechanisms.append(replace(mechanism, delta=delta))
        self._left -= epsilon
        threshold = visits + math.ceil(mechanism.scale * math.log(visits / delta))
        counts = np.bincount(log.chosen, minlength=len(log.actions))
        noisy = counts + self._noise.laplace(mechanism.scale, len(counts))
        common = (counts > 0) & (noisy >= threshold)
        if not (count := int(common.sum())):
            raise InvalidInput(
                f"No action has the {threshold:,} rows or so that are needed to find it privately. "
                "Say how many actions there are, with --actions."
            )
        note = (
            f"The actions were found privately, which misses those with under about {threshold:,} "
            f"rows. If there are not {count:,}, say how many with --actions; that also saves ε."
        )
        description = f"choosing at random among the {count:,} common actions"
        return Target(description, common[log.chosen] / count, notes=[note])

    def mean(
        self, purpose: str, values: np.ndarray, low: float, high: float, share: float
    ) -> Release:
        """Release the mean of values in [low, high], for this share of the ε left for means."""
        step = (high - low) / _STEPS
        total = int(np.clip(np.rint((values - low) / step), 0, _STEPS).astype(np.int64).sum())
        mechanism = laplace(purpose, _STEPS * self._privacy.visits, share * self._left)
        self._mechanisms.append(mechanism)
        noisy = total + int(self._noise.laplace(mechanism.scale, 1)[0])
        return Release(low + noisy * step / len(values), mechanism.scale * step / len(values))

    def guarantee(self, notes: tuple[str, ...]) -> Guarantee:
        """The record of all that was spent."""
        return Guarantee(
            epsilon=self._privacy.epsilon,
            delta=sum(mechanism.delta for mechanism in self._mechanisms),
            unit="person",
            visits=self._privacy.visits,
            mechanisms=tuple(self._mechanisms),
            trusted="whoever holds the log and runs the evaluation",
            not_covered=(
                "the file's layout and spelling, and messages that refuse a malformed file",
                "what a row reveals about earlier people through the policy that wrote the log",
                "a target, or a column of its choices, that was fitted to these rows",
            ),
            notes=notes,
        )


def private_ips(
    log: Log,
    target: Target,
    sums: PrivateSums,
    *,
    reward_range: tuple[float, float],
    max_weight: float,
    level: float,
) -> Evaluation:
    """The private estimate. Its interval counts sampling, noise and the weight lost to the cap."""
    (worst, best), rows = reward_range, log.rows
    raw = target.logged / log.propensities
    weights, rewards = np.minimum(raw, max_weight), np.clip(log.rewards, worst, best)
    was_clipped = (weights != raw) | ((rewards != log.rewards) & (raw > 0))
    low, high = max_weight * min(worst, 0), max_weight * max(best, 0)
    terms, largest_square = weights * rewards, max(low * low, high * high)
    mean = sums.mean("the weighted rewards", terms, low, high, 0.7)
    square = sums.mean("their squares", terms * terms, 0, largest_square, 0.1)
    weight = sums.mean("the weights", weights, 0, max_weight, 0.1)
    clipped = sums.mean("the count of clipped rows", was_clipped, 0, 1, 0.1)

    # From here on, only the releases are used.
    z, noise = NormalDist().inv_cdf((1 + level) / 2), -mean.scale * math.log(1 - level)
    variance = min(max(square.above(0.1) - mean.mean**2, 0), (high - low) ** 2 / 4)
    bottom = mean.mean - half_width(variance, -low, rows, z, noise)
    top = mean.mean + half_width(variance, high, rows, z, noise)
    # Weights average 1 when none is capped or absent, and their variance is then below the cap.
    doubt = half_width(max(max_weight - 1, 0), 0, rows, z, -weight.scale * math.log(1 - level))
    many_clipped, warnings = clipped.above(0.5) > -clipped.scale * math.log(0.002), []
    unbalanced = abs(weight.mean - 1) > max(2 * doubt, 0.02)
    if many_clipped or unbalanced:
        lost = min(max(1 - weight.mean + doubt, 0), 1)
        bottom, top = bottom + lost * min(worst, 0), top + lost * max(best, 0)
    count = f"About {min(max(clipped.mean, 0), 1) * rows:,.0f} rows (a noisy count) were clipped"
    if many_clipped:
        warnings.append(
            f"{count}. The interval allows for capped weights, but not for rewards outside "
            f"{worst:g} to {best:g}. Consider --reward-range and --max-weight."
        )
    if unbalanced:
        warnings.append(
            f"This log cannot answer: its capped weights average about {weight.mean:.2g}, not 1. "
            "It seldom makes the target's choices, or the cap or the propensities are wrong."
        )
    if too_wide := top - bottom >= best - worst:
        warnings.append(
            "This log cannot answer at this ε: the interval is as wide as the rewards' range. "
            "Use more rows, a larger ε or a lower --max-weight."
        )
    if too_few := not too_wide and bottom <= worst:
        warnings.append(
            "This log cannot answer at this ε: it has too few rewards to tell them from none. "
            "Use more rows, a larger ε or a lower --max-weight."
        )
    declared = (
        f"Rewards are clipped to the declared range, {worst:g} to {best:g}, and weights to "
        f"{max_weight:g}."
    )
    noisy_count = f"{count}, give or take {3 * clipped.scale * rows:,.0f}."
    return Evaluation(
        log=log.table.name,
        target=target.description,
        rows=rows,
        estimates={"ips": Estimate(mean.mean, bottom, top)},
        level=level,
        reliable=not (unbalanced or too_wide or too_few),
        warnings=warnings,
        notes=[declared, noisy_count, *target.notes],
        mean_weight=weight.mean,
        guarantee=sums.guarantee(
            ("Each evaluation of the same rows spends ε again.", *target.notes)
        ),
    )
