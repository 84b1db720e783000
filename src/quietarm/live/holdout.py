"""The holdout: who is in it, and the released rewards of it and of everybody else.

Each group has two totals. One is released on the way, when the count of closed decisions reaches a
mark. The other is released only at the finish, so the final comparison holds few draws of noise.
Someone in the holdout is in no other sum, and spends their whole ε here.
"""

import hashlib
import math
from dataclasses import replace

import numpy as np

from quietarm._jit import lean
from quietarm._random import scramble
from quietarm.privacy.composition import Clause
from quietarm.privacy.noise import Noise
from quietarm.privacy.settings import Privacy
from quietarm.privacy.totals import Mean, Total, total_mechanism
from quietarm.settings.base import Settings

CAMPAIGN, HELD = range(2)
_ON_THE_WAY = 0.28  # the part of a group's ε for the releases before the finish
_FIRST_MARK = 500
_LOCAL_REACH = 1000.0


@lean
def _toss(seed: np.ndarray, words: np.ndarray, fraction: float, held: np.ndarray) -> None:
    for i in range(len(words)):
        held[i] = float(scramble(scramble(~seed[0]) + words[i])) < fraction * 2.0**64


class Holdout:
    """`ends` bound one person's whole reward, and `share` of ε pays for the campaign's totals."""

    def __init__(
        self, settings: Settings, ends: tuple[float, float], share: float, seed: int
    ) -> None:
        self.fraction, self.ends, self._horizon = settings.holdout or 0.0, ends, settings.horizon
        self._seed, self._privacy = np.array([seed], np.uint64), settings.privacy
        self._interim, self._final = (
            [self._total(when, part * share), self._total(when, part)]
            for when, part in (("on the way", _ON_THE_WAY), ("at the finish", 1 - _ON_THE_WAY))
        )

    def _total(self, when: str, share: float) -> Total:
        if not isinstance(privacy := self._privacy, Privacy):
            return Total(None, _LOCAL_REACH if privacy else 0.0)
        purpose = f"the campaign's total reward, {when}"
        return Total(total_mechanism(purpose, privacy.epsilon * share, privacy.visits))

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
        epsilon = sum(part.epsilon for part in mechanisms)
        held = tuple(replace(x, purpose=x.purpose.replace("campaign", "holdout")) for x in held)
        return Clause(
            epsilon=epsilon, mechanisms=mechanisms, holdout_mechanisms=held, notes=(note,)
        )

    def holds(self, first_id: int, count: int, people: list[str | int | None]) -> np.ndarray:
        """Who of `count` people is in the holdout. A named person stays in one group."""
        words = np.arange(first_id, first_id + count, dtype=np.uint64)
        for place, person in enumerate(people):
            if person is not None:
                name = str(person).encode(errors="surrogatepass")
                words[place] = int.from_bytes(hashlib.blake2b(name, digest_size=8).digest())
        held = np.empty(count, np.bool_)
        _toss(self._seed, words, self.fraction, held)
        return held

    def add(self, group: int, rewards: np.ndarray) -> None:
        """Add the whole rewards of some people of one group."""
        low, high = self.ends
        scaled = (rewards - low) / (high - low or 1.0)
        self._interim[group].add(scaled)
        self._final[group].add(scaled)

    def release_if_due(self, noise: Noise) -> None:
        """Release both groups at once, so that they cover the same stretch of time."""
        campaign, held = self._interim
        if campaign.seen + held.seen >= self._next_mark(campaign.released + held.released):
            for total in self._interim:
                total.release(noise)

    def _next_mark(self, released: int) -> float:
        horizon = self._horizon or 0
        marks = (math.ceil(horizon * share) for share in (1 / 8, 1 / 4, 1 / 2, 3 / 4, 1))
        return next((mark for mark in marks if mark > released), max(2 * released, _FIRST_MARK))

    def flush(self, noise: Noise) -> None:
        """Make the final release, of everyone who has closed since the last one."""
        for total in self._final:
            total.release(noise)

    @property
    def looks(self) -> int:
        """How many times the groups have been released on the way."""
        return max(total.batches for total in self._interim)

    def people(self) -> tuple[int, int]:
        """How many closed decisions each group has. These numbers are public."""
        return self._final[CAMPAIGN].seen, self._final[HELD].seen

    def means(self, *, final: bool) -> list[Mean | None]:
        """Each group's released mean, on the scale from 0 to 1."""
        return [total.mean() for total in (self._final if final else self._interim)]

    def state(self) -> dict[str, np.ndarray]:
        """Everything that changes."""
        totals = enumerate([*self._interim, *self._final])
        return {"holdout.seed": self._seed} | {f"holdout.{n}": each.array for n, each in totals}

    def restore(self, state: dict[str, np.ndarray]) -> None:
        """Take on what `state` gave."""
        self._seed = state["holdout.seed"]
        for number, total in enumerate([*self._interim, *self._final]):
            total.array = state[f"holdout.{number}"]
