"""The holdout: who is in it, and the released rewards of it and of everybody else.

Each group has two totals. One is released on the way, when the count of closed decisions reaches a
mark. The other is released only at the finish, so the final comparison holds few draws of noise.
Someone in the holdout is in no other sum, and spends their whole ε here. Each metric has such
totals too. Exact sums are kept beside them for the operator, and nothing public may read those.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from hashlib import blake2b
from typing import NamedTuple

import numpy as np

from quietarm._jit import lean
from quietarm._random import scramble
from quietarm.design.shares import ON_THE_WAY
from quietarm.privacy.composition import Clause
from quietarm.privacy.noise import Noise
from quietarm.privacy.settings import Privacy
from quietarm.privacy.totals import GRID, Mean, Total, add_value, total_mechanism, values_seen
from quietarm.settings.base import Settings
from quietarm.store.tallies import Tallies

CAMPAIGN, HELD = range(2)
_WHOSE = ("campaign", "holdout")
_WORD = np.dtype("<u8")
_FIRST_MARK = 500
_VISITED = b"v"  # the name of a person's tally of visits
_LOCAL_REACH = 1000.0
# A person's account: the steps of the grid that their rewards have counted for, and their visits.
COUNTED_FOR, VISITS = range(2)
# A group's exact sums: of its values from 0 to 1 and their squares, and of what clipping took away.
COUNT, SUM, SQUARES, REMOVED, CLIPPED = range(5)
_ROUNDING = 1e-4  # of the range. A cap on a person's values rounds them by less.


class Coin(NamedTuple):
    """What puts a `fraction` of people in the holdout. It reads none of their data."""

    seed: np.ndarray
    fraction: float


class HoldoutTotals(NamedTuple):
    """The arrays of each group's total on the way, and then of each one's at the finish."""

    arrays: tuple[np.ndarray, ...]
    low: float
    span: float
    reach: float
    cap: int  # the most steps of the grid by which one person's rewards may differ from nothing
    nothing: int  # the step of a reward of 0, or of the nearest that there can be
    pairs: np.ndarray  # in each group, the ordered pairs of two visits that are one person's
    cut: np.ndarray  # how many visits' rewards a cap has cut, which is not public
    exact: np.ndarray  # nor is this


_NONE = np.zeros(0, np.int64)
NO_COIN = Coin(np.zeros(1, np.uint64), 0.0)
NO_TOTALS = HoldoutTotals((_NONE,) * 4, 0.0, 0.0, 0.0, 0, 0, _NONE, _NONE, np.zeros((0, 0)))


@lean
def is_held(coin: Coin, word: np.uint64) -> bool:
    """Toss for a person's name, or else for their decision's id."""
    return float(scramble(scramble(~coin.seed[0]) + word)) < coin.fraction * 2.0**64


@lean
def add_reward(totals: HoldoutTotals, group: int, reward: float, reported: float) -> None:
    """Add what a visit's `reported` value counts for to its group's totals, if there are any."""
    if totals.span:
        value, exact = (reward - totals.low) / totals.span, totals.exact[group]
        for number in range(group, len(totals.arrays), 2):
            add_value(totals.arrays[number], value, totals.reach)
        exact[COUNT] += 1
        exact[SUM] += value
        exact[SQUARES] += value * value
        if abs(reported - reward) > _ROUNDING * totals.span:
            exact[REMOVED] += reported - reward
            exact[CLIPPED] += 1


@lean
def capped_reward(totals: HoldoutTotals, group: int, reward: float, account: np.ndarray) -> float:
    """The part of a visit's reward that its person's cap leaves, which goes into their account."""
    if not totals.span:
        return reward
    totals.pairs[group] += 2 * account[VISITS]
    account[VISITS] += 1
    if totals.reach:  # a device's noise must average out
        return reward
    steps = round(min(max((reward - totals.low) / totals.span, 0.0), 1.0) * GRID) - totals.nothing
    left = max(totals.cap - account[COUNTED_FOR], 0)
    totals.cut[0] += abs(steps) > left + account[VISITS]  # Each visit may be rounded by a step.
    steps = min(max(steps, -left), left)
    account[COUNTED_FOR] += abs(steps)
    return totals.low + totals.span * (totals.nothing + steps) / GRID


@lean
def people_seen(totals: HoldoutTotals) -> int:
    """How many rewards have been added."""
    return values_seen(totals.arrays[0]) + values_seen(totals.arrays[1]) if totals.span else 0


def words_of(people: Sequence[str | int | None], first_id: int) -> np.ndarray:
    """What the coin is tossed for. A named person stays in one group."""
    words = [
        id.to_bytes(8, "little")
        if person is None
        else blake2b(str(person).encode(errors="surrogatepass"), digest_size=8).digest()[::-1]
        for id, person in enumerate(people, first_id)
    ]
    return np.frombuffer(b"".join(words), _WORD)


def new_pairs(held: np.ndarray, tallies: Tallies) -> np.ndarray:
    """What new visits add to each group's `pairs`, where there is neither privacy nor a cap."""
    before = tallies.read(_VISITED)
    earlier = before[tallies.places] + tallies.earlier_rows()
    tallies.write(_VISITED, before + np.bincount(tallies.places))
    return 2 * np.bincount(held, earlier, 2).astype(np.int64)


class GroupTotals:
    """One outcome's totals in both groups: the reward's, or a `metric`'s. `ends` bound its values.

    `shares` of ε pay for the campaign's totals and for the holdout's. `cap` is the most that one
    person's values count for in all, or 0 where their visits are limited instead. A metric with a
    guardrail cannot wait for the finish, so it has one total in each group, released more often.
    """

    def __init__(
        self,
        settings: Settings,
        ends: tuple[float, float],
        shares: tuple[float, float],
        cap: float,
        metric: str | None = None,
    ) -> None:
        self.fraction, self.ends, self._horizon = settings.holdout or 0.0, ends, settings.horizon
        self.metric, self._privacy = metric, settings.privacy
        self.guarded = metric in (settings.guardrails or ())
        self.key = "holdout" if metric is None else f"metric {metric!r}"
        self.cap, self.pairs, self.cut = cap, np.zeros(2, np.int64), np.zeros(1, np.int64)
        self.exact = np.zeros((2, CLIPPED + 1))
        self._together = np.ones((2, 2))  # `visits_together` at the latest releases
        self._cap_steps = min(math.floor(cap / (ends[1] - ends[0] or 1) * GRID), 2**42)
        parts = {", on the way": ON_THE_WAY, ", at the finish": 1 - ON_THE_WAY}
        self._stages = [
            [
                self._total(whose, when, part * share)
                for whose, share in zip(_WHOSE, shares, strict=True)
            ]
            for when, part in ({"": 1.0} if self.guarded else parts).items()
        ]
        self._totals = [total for stage in self._stages for total in stage]
        names = "pairs", "cut", "together", "exact", *range(len(self._totals))
        self._stored_as = [f"{self.key}.{name}" for name in names]

    def _total(self, whose: str, when: str, share: float) -> Total:
        if not isinstance(privacy := self._privacy, Privacy):
            return Total(None, _LOCAL_REACH if privacy else 0.0)
        what = "reward" if self.metric is None else f"of the metric {self.metric}"
        # One person's values may fall in one batch, and their neighbour's in another.
        visits = max(privacy.visits, 2 * self._cap_steps / GRID)
        mechanism = total_mechanism(
            f"the {whose}'s total {what}{when}", privacy.epsilon * share, visits
        )
        return Total(mechanism, spread=not self.cap)

    def stage(self, *, final: bool) -> int:
        """Which totals are read on the way, or at the finish."""
        return int(final and not self.guarded)

    def clause(self) -> Clause:
        """What these totals add to the guarantee."""
        own, held = (
            tuple(total.mechanism for total in totals if total.mechanism)
            for totals in zip(*self._stages, strict=True)
        )
        return Clause(epsilon=sum(x.epsilon for x in own), mechanisms=own, holdout_mechanisms=held)

    def totals(self) -> HoldoutTotals:
        """The totals, as kernels take them."""
        (low, high), arrays = self.ends, tuple(each.array for each in self._totals)
        span, reach = float(high - low or 1), self._stages[0][HELD].reach
        caps = self._cap_steps, round(min(max(-low / span, 0.0), 1.0) * GRID), self.pairs, self.cut
        return HoldoutTotals(arrays, float(low), span, reach, *caps, self.exact)

    @property
    def next_release(self) -> int:
        """The number of closed decisions at which a release is due."""
        released, horizon = sum(total.released for total in self._stages[0]), self._horizon or 0
        if self.guarded:
            return released + max(released // 2, _FIRST_MARK)
        marks = (math.ceil(horizon * share) for share in (1 / 8, 1 / 4, 1 / 2, 3 / 4, 1))
        return next((mark for mark in marks if mark > released), max(2 * released, _FIRST_MARK))

    def release_if_due(self, noise: Noise) -> None:
        """Release both groups at once, so that they cover the same stretch of time."""
        if sum(self.people()) >= self.next_release:
            self._release(noise, 0)

    def flush(self, noise: Noise) -> None:
        """Make the final release, of everyone who has closed since the last one."""
        self._release(noise, self.stage(final=True))

    def _release(self, noise: Noise, stage: int) -> None:
        for total in self._stages[stage]:
            total.release(noise)
        self._together[stage] = self._together_now()

    def _together_now(self) -> np.ndarray:
        return 1 + self.pairs / np.maximum(self.people(), 1)

    def visits_together(self, *, final: bool) -> np.ndarray:
        """For each group: how many visits the average visit's person has in it, at most."""
        return self._at_most(self._together[self.stage(final=final)])

    def _at_most(self, counted: np.ndarray) -> np.ndarray:
        if self._privacy is None or self.cap:
            return counted
        return np.full(2, self._privacy.visits if isinstance(self._privacy, Privacy) else 1)

    @property
    def looks(self) -> int:
        """How many times the groups have been released on the way."""
        return max(total.batches for total in self._stages[0])

    def people(self) -> tuple[int, int]:
        """How many closed decisions each group has. These numbers are public."""
        return self._stages[0][CAMPAIGN].seen, self._stages[0][HELD].seen

    def means(self, *, final: bool, since: np.ndarray | None = None) -> list[Mean | None]:
        """Each group's released mean, on the scale from 0 to 1, in all or `since` a `mark`."""
        totals = self._stages[self.stage(final=final)]
        totals = totals if since is None else list(map(Total.since, totals, since))
        return list(map(self._clustered, totals, self.visits_together(final=final)))

    def mark(self) -> np.ndarray:
        """Where the releases on the way now stand."""
        return np.array([total.array for total in self._stages[0]])

    def _clustered(self, total: Total, together: float) -> Mean | None:
        """A mean whose sampling error allows for one person's visits agreeing."""
        if (mean := total.mean()) is None:
            return None
        if self.cap and self.ends[0] >= 0 and not total.reach and self._privacy:
            # Their cap limits how far they can. This bounds a variance that is taken as m(1 - m).
            together = min(together, self._cap_steps / GRID + together * max(mean.value, 0.0))
        draws = mean.draws if self.guarded else 1  # Only a guardrail needs the shorter tails.
        return mean._replace(sampling=mean.sampling * math.sqrt(together), draws=draws)

    def exact_means(self) -> list[Mean | None]:
        """The means of all closed decisions, with no noise. They are for the operator only."""
        means: list[Mean | None] = []
        for (count, total, squares, *_), together in zip(
            self.exact.tolist(), self._at_most(self._together_now()), strict=True
        ):
            value = total / (count or 1)
            variance = max(squares / (count or 1) - value**2, 0.0) + 2 / (count + 4)
            sampling = math.sqrt(together * variance / (count or 1))
            means.append(Mean(int(count), value, sampling, 0.0) if count else None)
        return means

    def state(self) -> dict[str, np.ndarray]:
        """Everything that changes."""
        arrays = [total.array for total in self._totals]
        own = self.pairs, self.cut, self._together, self.exact
        return dict(zip(self._stored_as, (*own, *arrays), strict=True))

    def restore(self, state: dict[str, np.ndarray]) -> None:
        """Take on what `state` gave."""
        stored = [state[name] for name in self._stored_as]
        self.pairs, self.cut, self._together, self.exact, *arrays = stored
        for total, array in zip(self._totals, arrays, strict=True):
            total.array = array


class Holdout(GroupTotals):
    """The reward's totals, with the coin."""

    def __init__(
        self,
        settings: Settings,
        ends: tuple[float, float],
        shares: tuple[float, float],
        cap: float,
        seed: int,
    ) -> None:
        super().__init__(settings, ends, shares, cap)
        self._seed, self._has_metrics = np.array([seed], np.uint64), bool(settings.metrics)

    def clause(self) -> Clause:
        """What the holdout adds to the guarantee."""
        if not (clause := super().clause()).mechanisms:
            return Clause()
        note = (
            "A coin that ignores their data puts people in the holdout. Their rewards "
            f"{'and metrics ' * self._has_metrics}reach its totals only, which get discrete "
            f"Laplace noise for {'all the ε that learning leaves' if self.cap else 'the whole ε'}."
        )
        return replace(clause, notes=(note,))

    def coin(self) -> Coin:
        """The coin, as kernels take it."""
        return Coin(self._seed, self.fraction)

    def state(self) -> dict[str, np.ndarray]:
        """Everything that changes."""
        return {"holdout.seed": self._seed} | super().state()

    def restore(self, state: dict[str, np.ndarray]) -> None:
        """Take on what `state` gave."""
        self._seed = state["holdout.seed"]
        super().restore(state)
