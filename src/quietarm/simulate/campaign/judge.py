"""Scoring a run, and what a user could do instead, on rows that the policy did not learn from."""

import math
from collections import Counter

import numpy as np

from quietarm.simulate.baselines import TEST_SHARE, Alternatives, sampling_variance
from quietarm.simulate.campaign.records import Records
from quietarm.simulate.campaign.respondents import Stratum
from quietarm.simulate.campaign.scenario import Scenario
from quietarm.simulate.campaign.timeline import POINTS
from quietarm.simulate.journal import Record

_PASSES = 4  # how often each judged row is looked at in a run
_TEST_POINTS = round(TEST_SHARE * POINTS)


class Judge:
    """At each point, the people who came are scored by a fresh part of the judged rows."""

    def __init__(self, scenario: Scenario, budget: float | None, seed: int) -> None:
        self._scenario, records = scenario, scenario.records
        money = math.inf if budget is None else budget
        self._plans = _plans(scenario, money, seed)
        self._followed = _followed(records, money / scenario.people)
        names = ["policy", *self._plans, *["predictions"] * (self._followed is not None)]
        self._earned = {name: np.zeros(len(records)) for name in names}
        self._weights, self._looks = np.zeros(len(records)), Counter[int]()
        self._late = np.zeros((len(records), len(records.arms))) if records.features else None

    def sample(self, stratum: Stratum) -> np.ndarray:
        """The places, among a stratum's judged rows, of those to look at next."""
        scenario, rows = self._scenario, len(stratum.judged)
        looks = POINTS // scenario.records.periods * (scenario.sites // scenario.records.origins)
        size = min(math.ceil(_PASSES * rows / looks), rows)
        self._looks[id(stratum)] += 1
        return (self._looks[id(stratum)] * size + np.arange(size)) % rows

    def score(
        self,
        point: int,
        stratum: Stratum,
        sample: np.ndarray,
        chances: np.ndarray | None,
        people: int,
        pulls: np.ndarray,
    ) -> None:
        """Score `people` who got these `pulls`. `chances` are the policy's, for the sample.

        The pulls say how often each arm was given, after any holdout, cap or lack of money. The
        chances say to whom.
        """
        records, (sources, kept) = self._scenario.records, self._scenario.drift
        rows, weight = stratum.judged[sample], people / len(sample)
        scores = stratum.scores[sample][:, sources[point]] * kept[point]
        given = np.broadcast_to(pulls / people, scores.shape)
        if chances is not None:
            paid = 1 - (0 * pulls if records.control is None else records.control)
            served = min(given[0] @ paid / max(chances.mean(axis=0) @ paid, 1e-9), 2)
            given = given + served * (chances - chances.mean(axis=0))
        self._weights[rows] += weight
        self._earned["policy"][rows] += weight * (given * scores).sum(axis=1)
        for name, plan in self._plans.items():
            self._earned[name][rows] += weight * scores @ plan[point]
        if self._followed is not None:
            self._earned["predictions"][rows] += weight * (self._followed[rows] * scores).sum(
                axis=1
            )
        if self._late is not None and chances is not None and 2 * point >= POINTS:
            self._late[rows] += weight * chances

    def record(self) -> Record:
        """The run as `gains_of` takes it, with what each group of people got in the second half."""
        mine, *_ = self._earned.values()
        others = {name: earned for name, earned in self._earned.items() if earned is not mine}
        records = self._scenario.records
        return {
            "people": self._scenario.people * self._scenario.sites,
            "reward": mine.sum(),
            "baselines": {name: earned.sum() for name, earned in others.items()},
            "variances": {
                name: sampling_variance(mine - earned, self._weights)
                for name, earned in others.items()
            },
            "plans": {name: plan.mean(axis=0) for name, plan in self._plans.items()},
            "groups": [
                np.array([np.bincount(codes, arm, len(names)) for arm in self._late.T]).T
                for names, codes in records.groups.values()
                if self._late is not None
            ],
        }


def _plans(scenario: Scenario, budget: float, seed: int) -> dict[str, np.ndarray]:
    """The chance that each baseline gives a person each arm, as (points, arms)."""
    records, moments, people = (
        scenario.records,
        scenario.moments(),
        scenario.people * scenario.sites,
    )
    others = Alternatives(records.constraint, people, budget * scenario.sites, records.control)
    means, early = moments.mean(axis=0)[:2], moments[:_TEST_POINTS].mean(axis=0)
    deviations = np.sqrt(np.maximum(early[2] - early[0] ** 2, 0))
    seen = np.array([early[0], means[1]])
    tested, later = others.ab_test(seen, deviations, records.random_shares, seed)
    plans = {
        "random": others.at_random(means, records.random_shares),
        "ab_test": later / (1 - TEST_SHARE),
    }
    if records.control is not None:
        plans["control"] = people * records.control
    if records.features:
        plans["best_fixed"] = others.best_fixed(means)
    plans = {name: np.tile(pulls / people, (POINTS, 1)) for name, pulls in plans.items()}
    plans["ab_test"][:_TEST_POINTS] = tested / TEST_SHARE / people
    return plans


def _followed(records: Records, allowance: float) -> np.ndarray | None:
    """Each row's chances of each arm, if the user's own predictions were simply followed.

    With an `allowance` of money a person, they are followed at the price that spends it.
    """
    if (predicted := records.predicted) is None or records.constraint.max_size > 1:
        return None
    costs = records.moments[:, 1].mean(axis=0)
    expected = costs if records.rates is None else np.maximum(predicted, 0) * records.rates

    def at(price: float) -> tuple[np.ndarray, float]:
        worth = predicted - price * expected
        chances = worth >= worth.max(axis=1, keepdims=True)
        chances = chances / chances.sum(axis=1, keepdims=True)
        if records.costs is None or records.given is None:
            return chances, 0 if records.costs is None else (chances * records.costs).mean(0).sum()
        rows = np.arange(len(records))
        weights = (
            records.weight_of(rows) / np.bincount(records.given, records.weights)[records.given]
        )
        return chances, weights @ (chances[rows, records.given] * records.costs)

    dear, dear_cost = at(0.0)
    if dear_cost <= allowance:
        return dear
    prices = np.array([-20.0, 20.0]) + np.log((np.ptp(predicted) or 1) / costs.max())
    for _ in range(24):
        prices[int(at(np.exp(prices.mean()))[1] <= allowance)] = prices.mean()
    (dear, dear_cost), (cheap, cheap_cost) = map(at, np.exp(prices))
    if cheap_cost > allowance:
        return cheap * allowance / cheap_cost
    return cheap + (dear - cheap) * min(
        (allowance - cheap_cost) / max(dear_cost - cheap_cost, 1e-300), 1
    )
