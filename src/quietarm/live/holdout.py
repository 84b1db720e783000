"""The holdout: who is in it, and the released rewards of it and of everybody else.

Each group has two totals. One is released on the way, when the count of closed decisions reaches a
mark. The other is released only at the finish, so the final comparison holds few draws of noise.
Someone in the holdout is in no other sum, and spends their whole ε here.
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
_WORD = np.dtype("<u8")
_FIRST_MARK = 500
_VISITED = b"v"  # the name of a person's tally of visits
_LOCAL_REACH = 1000.0
# A person's account: the steps of the grid that their rewards have counted for, and their visits.
COUNTED_FOR, VISITS = range(2)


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


_NONE = np.zeros(0, np.int64)
NO_COIN = Coin(np.zeros(1, np.uint64), 0.0)
NO_TOTALS = HoldoutTotals((_NONE,) * 4, 0.0, 0.0, 0.0, 0, 0, _NONE, _NONE)


@lean
def is_held(coin: Coin, word: np.uint64) -> bool:
    """Toss for a person's name, or else for their decision's id."""
    return float(scramble(scramble(~coin.seed[0]) + word)) < coin.fraction * 2.0**64


@lean
def add_reward(totals: HoldoutTotals, group: int, reward: float) -> None:
    """Add one person's whole reward to their group's totals, if there is a holdout."""
    if totals.span:
        for number in (group, 2 + group):
            add_value(totals.arrays[number], (reward - totals.low) / totals.span, totals.reach)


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


class Holdout:
    """`ends` bound one decision's whole reward.

    `shares` of ε pay for the campaign's totals and for the holdout's. `cap` is the most that one
    person's rewards count for in all, or 0 where their visits are limited instead.
    """

    def __init__(
        self,
        settings: Settings,
        ends: tuple[float, float],
        shares: tuple[float, float],
        cap: float,
        seed: int,
    ) -> None:
        self.fraction, self.ends, self._horizon = settings.holdout or 0.0, ends, settings.horizon
        self._seed, self._privacy = np.array([seed], np.uint64), settings.privacy
        self.cap, self._pairs, self.cut = cap, np.zeros(2, np.int64), np.zeros(1, np.int64)
        self._together = np.ones((2, 2))  # `visits_together` at the latest releases
        self._cap_steps = min(math.floor(cap / (ends[1] - ends[0] or 1) * GRID), 2**42)
        self._interim, self._final = (
            [self._total(when, part * share) for share in shares]
            for when, part in (("on the way", ON_THE_WAY), ("at the finish", 1 - ON_THE_WAY))
        )

    def _total(self, when: str, share: float) -> Total:
        if not isinstance(privacy := self._privacy, Privacy):
            return Total(None, _LOCAL_REACH if privacy else 0.0)
        purpose = f"the campaign's total reward, {when}"
        # One person's rewards may fall in one batch, and their neighbour's in another.
        visits = max(privacy.visits, 2 * self._cap_steps / GRID)
        return Total(total_mechanism(purpose, privacy.epsilon * share, visits), spread=not self.cap)

    def clause(self) -> Clause:
        """What the holdout adds to the guarantee."""
        mechanisms, held = (
            tuple(total.mechanism for total in totals if total.mechanism)
            for totals in zip(self._interim, self._final, strict=True)
        )
        if not mechanisms:
            return Clause()
        note = (
            "A coin that ignores their data puts people in the holdout. Their rewards reach its "
            "totals only, which get discrete Laplace noise for the whole ε."
        )
        if self.cap:
            note = note.replace("the whole ε", "all the ε that learning leaves")
        epsilon = sum(part.epsilon for part in mechanisms)
        held = tuple(replace(x, purpose=x.purpose.replace("campaign", "holdout")) for x in held)
        return Clause(
            epsilon=epsilon, mechanisms=mechanisms, holdout_mechanisms=held, notes=(note,)
        )

    def coin(self) -> Coin:
        """The coin, as kernels take it."""
        return Coin(self._seed, self.fraction)

    def totals(self) -> HoldoutTotals:
        """The totals, as kernels take them."""
        (low, high), arrays = self.ends, [each.array for each in (*self._interim, *self._final)]
        span = float(high - low or 1)
        caps = self._cap_steps, round(min(max(-low / span, 0.0), 1.0) * GRID), self._pairs, self.cut
        return HoldoutTotals(tuple(arrays), float(low), span, self._final[HELD].reach, *caps)

    @property
    def next_release(self) -> int:
        """The number of closed decisions at which a release is due."""
        released, horizon = sum(total.released for total in self._interim), self._horizon or 0
        marks = (math.ceil(horizon * share) for share in (1 / 8, 1 / 4, 1 / 2, 3 / 4, 1))
        return next((mark for mark in marks if mark > released), max(2 * released, _FIRST_MARK))

    def release_if_due(self, noise: Noise) -> None:
        """Release both groups at once, so that they cover the same stretch of time."""
        if sum(total.seen for total in self._interim) >= self.next_release:
            self._release(noise, final=False)

    def flush(self, noise: Noise) -> None:
        """Make the final release, of everyone who has closed since the last one."""
        self._release(noise, final=True)

    def _release(self, noise: Noise, *, final: bool) -> None:
        for total in self._final if final else self._interim:
            total.release(noise)
        self._together[int(final)] = 1 + self._pairs / np.maximum(self.people(), 1)

    def count_visits(self, held: np.ndarray, tallies: Tallies) -> None:
        """Count new visits where nothing else does, as there is neither privacy nor a cap."""
        before = tallies.read(_VISITED)
        earlier = before[tallies.places] + tallies.earlier_rows()
        self._pairs += 2 * np.bincount(held, earlier, 2).astype(np.int64)
        tallies.write(_VISITED, before + np.bincount(tallies.places))

    def visits_together(self, *, final: bool) -> np.ndarray:
        """For each group: how many visits the average visit's person has in it, at most."""
        if self._privacy is None or self.cap:
            return self._together[int(final)]
        return np.full(2, self._privacy.visits if isinstance(self._privacy, Privacy) else 1)

    @property
    def looks(self) -> int:
        """How many times the groups have been released on the way."""
        return max(total.batches for total in self._interim)

    def people(self) -> tuple[int, int]:
        """How many closed decisions each group has. These numbers are public."""
        return self._final[CAMPAIGN].seen, self._final[HELD].seen

    def means(self, *, final: bool) -> list[Mean | None]:
        """Each group's released mean, on the scale from 0 to 1."""
        totals = self._final if final else self._interim
        return list(map(self._clustered, totals, self.visits_together(final=final)))

    def _clustered(self, total: Total, together: float) -> Mean | None:
        """A mean whose sampling error allows for one person's visits agreeing."""
        if (mean := total.mean()) is None:
            return None
        if self.cap and self.ends[0] >= 0 and not total.reach and self._privacy:
            # Their cap limits how far they can. This bounds a variance that is taken as m(1 - m).
            together = min(together, self._cap_steps / GRID + together * max(mean.value, 0.0))
        return mean._replace(sampling=mean.sampling * math.sqrt(together))

    def state(self) -> dict[str, np.ndarray]:
        """Everything that changes."""
        totals = enumerate([*self._interim, *self._final])
        own = {"holdout.seed": self._seed, "holdout.pairs": self._pairs, "holdout.cut": self.cut}
        own["holdout.together"] = self._together
        return own | {f"holdout.{n}": each.array for n, each in totals}

    def restore(self, state: dict[str, np.ndarray]) -> None:
        """Take on what `state` gave."""
        self._seed, self._pairs = state["holdout.seed"], state["holdout.pairs"]
        self.cut, self._together = state["holdout.cut"], state["holdout.together"]
        for number, total in enumerate([*self._interim, *self._final]):
            total.array = state[f"holdout.{number}"]
