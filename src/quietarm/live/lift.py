"""The lift over the holdout, as of a release. It stays as it is until the next one."""

import math
from collections.abc import Mapping
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from quietarm.live.holdout import HELD, Holdout
from quietarm.live.results import Interval
from quietarm.money.spend import SpendEstimate
from quietarm.privacy.totals import Mean
from quietarm.releases.outcomes import with_missing

LEAST_PEOPLE = 30  # in each group, for the normal approximation
_ALPHA = 0.05
_GROUP_DEVIATIONS = 3.0  # how far the coin may have taken a group's size from what is expected


class Lift(NamedTuple):
    """The lift by one release, with the decisions that it covers and what those cost."""

    interval: Interval
    people: int = 0  # outside the holdout
    held_out: int = 0
    overtaken: int = 0  # those of both groups whose answers it had to do without
    spend: Interval | None = None


class Looks:
    """What was public at the holdout's latest release on the way, and at its latest final one.

    A release that falls due while decisions are overtaken waits for them, until one that was made
    after `waits_until` is about to close.
    """

    def __init__(self, holdout: Holdout) -> None:
        self.holdout, self.waits_until = holdout, 0
        self._facts = np.full((2, 4), np.nan)  # the overtaken decisions, and the spend

    @property
    def due(self) -> bool:
        """Whether enough decisions have closed for the next release on the way."""
        return sum(self.holdout.people()) >= self.holdout.next_release

    def note(self, overtaken: int, spend: SpendEstimate | None, *, final: bool) -> None:
        """Keep what belongs to the release that has just been made."""
        self._facts[int(final)] = np.array([overtaken, *(spend or [None] * 3)], float)

    def lift(self, *, finished: bool, still_open: int, overtaken: int) -> Lift:
        """The lift by the release that says most. `overtaken` is for one that was never noted."""
        if finished and not still_open:
            return self._lift(True, _ALPHA, 0)
        # The k-th look on the way may miss with chance α/k(k + 1), and these add up to α.
        found = []
        for final in range(1 + finished):
            look, noted = max(self.holdout.looks + final, 1), self._facts.item(final, 0)
            missing = overtaken if math.isnan(noted) else int(noted)
            found.append(self._lift(bool(final), _ALPHA / (look * (look + 1)), missing))
        return min(
            found, key=lambda x: (x.interval.value is None, x.interval.high - x.interval.low)
        )

    def _lift(self, final: bool, alpha: float, overtaken: int) -> Lift:
        holdout = self.holdout
        span, (campaign, held) = holdout.ends[1] - holdout.ends[0], holdout.means(final=final)
        if campaign is None or held is None or min(campaign.people, held.people) < LEAST_PEOPLE:
            return Lift(Interval(None, -span, span))
        people = np.array([campaign.people, held.people])
        absent = self._overtaken_in_groups(
            people, overtaken, holdout.visits_together(final=final).max()
        )
        means = np.array([campaign.value, held.value])
        values, lows, highs = with_missing(means, np.zeros(2), absent / (people + absent))
        difference, inside = means[0] - means[1], -np.diff(means.clip(0, 1)).item()
        reach = math.hypot(*(_reach(mean, alpha) for mean in (campaign, held)))
        ends = 0, lows[0] - highs[1] - inside - reach, highs[0] - lows[1] - inside + reach
        value, low, high = (span * np.clip(difference + np.array(ends), -1, 1)).tolist()
        if reach >= 1 or np.isnan(values).any():
            return Lift(Interval(None, low, high), overtaken=overtaken * (reach < 1))
        outside = round((absent[0] + overtaken - absent[1]) / 2)
        money, least, most = self._facts[int(final), 1:].tolist()
        spend = Interval(None if math.isnan(money) else money, least, most)
        return Lift(
            Interval(value, low, high),
            campaign.people + outside,
            held.people + overtaken - outside,
            overtaken,
            None if math.isnan(most) else spend,
        )

    def _overtaken_in_groups(self, closed: np.ndarray, overtaken: int, visits: float) -> np.ndarray:
        """The most of them that each group can have, given the share that the coin gives it."""
        share, everyone = self.holdout.fraction, closed.sum() + overtaken
        luck = _GROUP_DEVIATIONS * math.sqrt(everyone * share * (1 - share) * visits)
        return np.clip(np.array([1 - share, share]) * everyone + luck - closed, 0, overtaken)

    def control_mean(self, *, final: bool) -> Interval:
        """The control's reward as the holdout shows it, for a policy that never chose it."""
        (low, high), held = self.holdout.ends, self.holdout.means(final=final)[HELD]
        if held is None or held.people < LEAST_PEOPLE:
            return Interval(None, low, high)
        overtaken = np.nan_to_num(self._facts[int(final), 0]) * self.holdout.fraction * 2
        missing = overtaken / (held.people + overtaken)
        found = with_missing(np.array(held.value), np.array(_reach(held, _ALPHA)), missing)
        return Interval.of(*(low + (high - low) * found))

    def state(self) -> dict[str, np.ndarray]:
        """Everything that changes."""
        return {"looks": self._facts, "looks.wait": np.array([self.waits_until])}

    def restore(self, state: Mapping[str, np.ndarray]) -> None:
        """Take on what `state` gave."""
        self._facts, self.waits_until = state["looks"], state["looks.wait"].item()


def _reach(mean: Mean, alpha: float) -> float:
    """Sampling error is normal. Noise is taken as one Laplace draw, whose tails are the longest."""
    sampling = NormalDist().inv_cdf(1 - alpha / 2) * mean.sampling
    return math.hypot(sampling, -math.log(alpha) / math.sqrt(2) * mean.noise)
