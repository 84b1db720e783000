"""What a user could do instead of a bandit, and whether the bandit clearly does better."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from quietarm.constraints import Constraint
from quietarm.simulate.budgeted.optimum import Sets
from quietarm.simulate.intervals import MeanEstimate, mean_of

TEST_SHARE = 0.2  # of the people and the money, which an A/B test spends before it picks
# A campaign is worthwhile if it clearly beats each of these that applies.
TO_BEAT = ("control", "nothing", "random", "best_fixed", "predictions")
_TESTS_A_RUN = 8


@dataclass(frozen=True, eq=False)
class Alternatives:
    """Plans that ignore features, each as the number of times that it plays each arm.

    They have `people` rounds (None for no limit) and a `budget` (which may be infinite). `control`
    is 1 at the control's arms. Every `means` is shaped (2, arms): rewards, then costs.
    """

    constraint: Constraint
    people: Any
    budget: float
    control: np.ndarray | None = None

    def at_random(self, means: np.ndarray, shares: np.ndarray) -> np.ndarray:
        """Random sets, which hold each arm with a chance of `shares`, paced to the horizon.

        People for whom there is no money get the control, or else the cheapest set. Without a
        control, stopping when the money ends is taken instead if it earns more.
        """
        rewards, costs = means
        cost = shares @ costs
        if self.people is not None and self.people * cost <= self.budget:
            return self.people * shares
        stopping, cheap = shares * self.budget / cost, self.control
        if cheap is None:
            cheap = Sets(self.constraint, means).heaviest(-costs)
        if self.people is None or self.people * (cheap @ costs) > self.budget:
            return stopping
        part = (self.budget / self.people - cheap @ costs) / (cost - cheap @ costs)
        paced = self.people * (cheap + part * (shares - cheap))
        return (
            paced if self.control is not None or paced @ rewards > stopping @ rewards else stopping
        )

    def best_fixed(self, means: np.ndarray) -> np.ndarray:
        """The best single set or, where the money will not stretch to it, the best mixture."""
        sets = Sets(self.constraint, means)
        if math.isinf(self.budget):
            return self.people * sets.heaviest(means[0])
        return sets.best_pulls(self.budget, self.people)

    def ab_test(
        self, means: np.ndarray, deviations: np.ndarray, shares: np.ndarray, seed: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """A test without privacy, and the plan that it then finds best, averaged over some tests.

        `deviations` are those of one reward. The test is taken to know the mean costs.
        """
        tested = TEST_SHARE * self.at_random(means, shares)
        rest = replace(
            self,
            people=self.people and self.people * (1 - TEST_SHARE),
            budget=self.budget - tested @ means[1],
        )
        luck = np.random.default_rng([seed, 3]).standard_normal((_TESTS_A_RUN, len(shares)))
        found = means[0] + luck * deviations / np.sqrt(np.maximum(tested, 1))
        return tested, np.mean([rest.best_fixed(np.array([f, means[1]])) for f in found], axis=0)


class Gains(NamedTuple):
    """Scores a person: the policy's, each baseline's, and the policy's less each (`over`).

    A score is the reward, or the profit over the baseline that `without` names. `sign` is -1 where
    less is better, and a gain is then a difference below zero. `spent` is a total.
    """

    people: float
    reward: float
    score: float
    baselines: dict[str, float]
    over: dict[str, MeanEstimate]
    sign: int = 1
    without: str | None = None
    spent: float = 0.0

    def profit(self) -> MeanEstimate:
        """The profit in all, or NaN if the reward has no value."""
        each = self.over[self.without] if self.without else [math.nan] * 3
        return MeanEstimate(*(self.people * end for end in each))

    def money(self) -> dict[str, float]:
        """The profit with its interval, and that for each unit of money spent."""
        figures = dict(zip(("profit", "profit_low", "profit_high"), self.profit(), strict=True))
        return figures | {"return_on_spend": figures["profit"] / (self.spent or math.nan)}

    def beats(self, baseline: str) -> bool:
        """Whether the whole interval of the difference is a gain, by more than rounding."""
        return bool(
            (self.sign * np.array(self.over[baseline])).min()
            > 1e-9 * max(abs(self.reward), abs(self.score))
        )

    def loses_to(self, baseline: str) -> bool:
        """Whether the whole interval is a loss."""
        return bool((self.sign * np.array(self.over[baseline])).max() < 0)

    def unbeaten(self) -> list[str]:
        """The baselines that keep the campaign from being worthwhile, the strongest first."""
        return [name for name in self._rivals() if not self.beats(name)]

    @property
    def worthwhile(self) -> bool:
        """Whether the policy clearly beats each baseline of `TO_BEAT` that applies."""
        return not self.unbeaten()

    @property
    def unsettled(self) -> bool:
        """Whether it is not worthwhile, and yet clearly loses to none of them."""
        return not self.worthwhile and not any(map(self.loses_to, self.unbeaten()))

    @property
    def rival(self) -> str:
        """The strongest of those."""
        return self._rivals()[0]

    def _rivals(self) -> list[str]:
        rivals = [name for name in TO_BEAT if name in self.baselines]
        return sorted(rivals, key=lambda name: -self.sign * self.baselines[name])


def gains_of(runs: Sequence[Mapping[str, Any]]) -> Gains:
    """The gains of some runs, as the judge recorded them.

    A gain's variance is the part that comes from the table being only a sample. It does not
    shrink with more runs, since they all share the table.
    """
    people = max(float(np.mean([run["people"] for run in runs])), 1.0)
    mine, baselines, over = np.array([run["score"] for run in runs]) / people, {}, {}
    for name in runs[0]["baselines"]:
        theirs = np.array([run["baselines"][name] for run in runs]) / people
        variance = np.mean([run["variances"].get(name, 0.0) for run in runs]) / people**2
        baselines[name], over[name] = float(theirs.mean()), mean_of(mine - theirs, variance)
    reward = float((np.array([run["reward"] for run in runs]) / people).mean())
    spent, judged = (
        float(np.mean([run["spent"] for run in runs])),
        (runs[0]["sign"], runs[0]["without"]),
    )
    return Gains(people, reward, float(mine.mean()), baselines, over, *judged, spent)
