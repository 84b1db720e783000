"""The lift over the holdout, as of a release. It stays as it is until the next one."""

import math
from collections.abc import Mapping, Sequence
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from quietarm.live.holdout import HELD, GroupTotals
from quietarm.live.results import Interval
from quietarm.money.spend import SpendEstimate
from quietarm.privacy.totals import Mean
from quietarm.releases.outcomes import with_missing

LEAST_PEOPLE = 30  # in each group, for the normal approximation
ALPHA = 0.05
_GROUP_DEVIATIONS = 3.0  # how far the coin may have taken a group's size from what is expected


class Lift(NamedTuple):
    """The lift by one release, with the decisions that it covers and what those cost."""

    interval: Interval
    people: int = 0  # outside the holdout
    held_out: int = 0
    overtaken: int = 0  # those of both groups whose answers it had to do without
    spend: Interval | None = None
    margin: float = 0.0  # the part of the interval's reach that luck and noise account for


class Looks:
    """What was public at an outcome's latest release on the way, and at its latest final one.

    A release that falls due while decisions are overtaken waits for them, until one that was made
    after `waits_until` is about to close. With chance `alpha`, some interval on the way misses.
    """

    def __init__(self, totals: GroupTotals, alpha: float = ALPHA) -> None:
        self.totals, self.waits_until, self._alpha = totals, 0, alpha
        self._key = "looks" if totals.metric is None else f"{totals.key}.looks"
        self._facts = np.full((2, 4), np.nan)  # the overtaken decisions, and the spend

    @property
    def due(self) -> bool:
        """Whether enough decisions have closed for the next release on the way."""
        return sum(self.totals.people()) >= self.totals.next_release

    @property
    def overtaken(self) -> float:
        """How many answers the latest release on the way had to do without."""
        return np.nan_to_num(self._facts[0, 0]).item()

    def note(self, overtaken: int, spend: SpendEstimate | None, *, final: bool) -> None:
        """Keep what belongs to the release that has just been made."""
        self._facts[self.totals.stage(final=final)] = np.array(
            [overtaken, *(spend or [None] * 3)], float
        )

    def lift(self, *, finished: bool, still_open: int, overtaken: int, halted: bool) -> Lift:
        """The lift by the release that says most. `overtaken` is for one that was never noted.

        If the campaign was ever `halted`, results chose where it ends, so the end is one more look.
        """
        if finished and not still_open and halted:
            return self.on_the_way(final=True)
        if finished and not still_open:
            return self._lift(self.totals.means(final=True), ALPHA, 0, final=True)
        stages = range(1 + self.totals.stage(final=finished))
        found = [self.on_the_way(overtaken, final=bool(stage)) for stage in stages]
        return min(
            found, key=lambda x: (x.interval.value is None, x.interval.high - x.interval.low)
        )

    def on_the_way(
        self, overtaken: int = 0, *, final: bool = False, since: np.ndarray | None = None
    ) -> Lift:
        """The k-th look may miss with chance α/k(k + 1), and these add up to α."""
        look, noted = max(self.totals.looks + final, 1), self._facts.item(int(final), 0)
        means, alpha = (
            self.totals.means(final=final, since=since),
            self._alpha / (look * (look + 1)),
        )
        return self._lift(means, alpha, overtaken if math.isnan(noted) else int(noted), final=final)

    def exactly(self, overtaken: int) -> Lift:
        """The lift among all closed decisions, with no noise. It is for the operator only."""
        return self._lift(self.totals.exact_means(), ALPHA, overtaken, final=False)

    def _lift(
        self, means: Sequence[Mean | None], alpha: float, overtaken: int, *, final: bool
    ) -> Lift:
        totals, (campaign, held) = self.totals, means
        span = totals.ends[1] - totals.ends[0]
        if campaign is None or held is None or min(campaign.people, held.people) < LEAST_PEOPLE:
            return Lift(Interval(None, -span, span))
        people = np.array([campaign.people, held.people])
        absent = self._overtaken_in_groups(
            people, overtaken, totals.visits_together(final=final).max()
        )
        both = np.array([campaign.value, held.value])
        values, lows, highs = with_missing(both, np.zeros(2), absent / (people + absent))
        difference, inside = both[0] - both[1], -np.diff(both.clip(0, 1)).item()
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
            span * reach,
        )

    def _overtaken_in_groups(self, closed: np.ndarray, overtaken: int, visits: float) -> np.ndarray:
        """The most of them that each group can have, given the share that the coin gives it."""
        share, everyone = self.totals.fraction, closed.sum() + overtaken
        luck = _GROUP_DEVIATIONS * math.sqrt(everyone * share * (1 - share) * visits)
        return np.clip(np.array([1 - share, share]) * everyone + luck - closed, 0, overtaken)

    def control_mean(self, *, final: bool) -> Interval:
        """The control's reward as the holdout shows it, for a policy that never chose it."""
        (low, high), held = self.totals.ends, self.totals.means(final=final)[HELD]
        if held is None or held.people < LEAST_PEOPLE:
            return Interval(None, low, high)
        overtaken = np.nan_to_num(self._facts[int(final), 0]) * self.totals.fraction * 2
        missing = overtaken / (held.people + overtaken)
        found = with_missing(np.array(held.value), np.array(_reach(held, ALPHA)), missing)
        return Interval.of(*(low + (high - low) * found))

    def state(self) -> dict[str, np.ndarray]:
        """Everything that changes."""
        return {self._key: self._facts, f"{self._key}.wait": np.array([self.waits_until])}

    def restore(self, state: Mapping[str, np.ndarray]) -> None:
        """Take on what `state` gave."""
        self._facts, self.waits_until = state[self._key], state[f"{self._key}.wait"].item()


def _reach(mean: Mean, alpha: float) -> float:
    sampling = NormalDist().inv_cdf(1 - alpha / 2) * mean.sampling
    return math.hypot(sampling, noise_deviations(alpha, mean.draws) * mean.noise)


def noise_deviations(alpha: float, draws: int) -> float:
    """How many of its deviations a sum of Laplace draws passes with chance at most α, up to 5%.

    One draw has the longest tails. For more, this is Cornish and Fisher's first term, rounded up.
    """
    normal = NormalDist().inv_cdf(1 - alpha / 2)
    return min(
        -math.log(alpha) / math.sqrt(2), normal + (normal**3 - 3 * normal + 0.2) / (8 * draws)
    )
