"""The default: after each release, plan the next rounds by an optimistic index.

An arm's index is its expected reward plus a bonus for what one more batch could show. The bonus
grows with the rounds over which that would pay, and falls once the batch is filled, whether or not
its feedback has come. So exploring buys whole batches, and none is left too small for its noise.

A prior that is shared by all arms could shut an unusual one out for good. So every arm gets a first
batch if there is time, and the bonus is never less than the arm's own evidence allows. That
allowance grows with the logarithm of the rounds left, as the tails of Laplace noise do.

The rungs of a ladder share a curve instead. Few of them are played at a time, in large batches, and
a filled batch lowers the bonus of its neighbours too. A ladder that lies on no curve is taken as
unrelated arms.
"""

import math
from collections import defaultdict
from operator import truediv
from typing import NamedTuple

import numpy as np

from quietarm.algorithms.planned_index.policy.curves import fitted_curve
from quietarm.algorithms.planned_index.policy.plans import Mixture, SetPlan, SetSearch, plan_of
from quietarm.algorithms.planned_index.policy.posterior import posterior
from quietarm.algorithms.planned_index.releases import ArmEvidence, BatchRequest, diagonal
from quietarm.constraints.structure import Structure
from quietarm.policies.budgeted.interface import Policy
from quietarm.releases.arms import COST, REWARD, Campaign, largest_variance

# A usual batch is this times the geometric mean of the noise and an arm's even share of the pulls.
# An arm's first is at most a few deviations of unclipped noise, and each later one at most a few
# times its past.
_USUAL_BATCH, _FIRST_MOST, _LEAST_BATCH, _MOST_GROWTH = 1.2, 6.0, 4.0, 2.0
# Once it is quiet, a batch is at most this share of the rounds so far, so that a change shows soon.
_LARGEST_BATCH = 1 / 12
_QUIET = 0.5  # the noise in such a batch, over its sampling error
_GROWTH_WITHOUT_NOISE = 0.3
# Releases are this share of the rounds so far apart. Early on it is a larger share of them, up to a
# share of the whole campaign.
_GAP, _EARLY_GAP, _EARLY_GAP_MOST = 0.08, 0.3, 0.01
# A plan lasts this many gaps, at most a share of the horizon, and is made in so many steps.
_LENGTH, _LONGEST, _STEPS = 1.7, 0.04, 12
# A bonus counts the batches that there is time for, in groups of these sizes.
_PAYBACK, _OWN_PAYBACK = 6.0, 40.0
# The sizes of the bonus, and of the three parts of what an arm's own evidence allows.
_REACH, _NOISE_REACH, _SAMPLING_REACH, _SKEW = 0.55, 1.3, 0.85, 1.2
# With one arm a round, all are tried if the campaign is this many times their first batches.
_SWEEPS = 4.0
# Ample money says little of how long a campaign will run, so look at most this many times as far.
_FORESIGHT = 100.0
_HALF_LIVES = 3.0  # after which what is learnt no longer pays
_LEAST_COST = 1e-15  # as a share of the budget, so that free rounds divide it
_MOST_UNTRIED = 64  # sets in one plan
_SETTLING = 0.3  # how fast doubt falls with the square of an arm's lead, in deviations
# What is learnt late has little time to pay, so it serves the estimates and is not clipped.
_LATE = 0.3
# A rung's first batch is sized as if its ladder had so many arms. Later ones add this share of what
# has been released about the whole ladder.
_RUNGS_IN_PLAY, _RUNG_GROWTH = 5.0, 0.2
# A rung's bonus is this times an arm's. It grows by this share as its batch fills, since what is
# spread over many rungs is never released.
_RUNG_REACH, _BEGUN = 0.35, 1.0
# A probe is so many first batches, and at least enough for so many rewards. It is made beside a
# rung that has had so many probes' worth of people, if there is time for so many more.
_PROBE, _PROBE_REWARDS, _RELIED, _PROBE_PAYBACK = 2.0, 25.0, 3.0, 15.0
# Every rung is probed once the rounds so far, and those left, are so many times what that takes.
_ALL_AFTER, _ALL_PAYBACK = 15.0, 150.0


class Options(NamedTuple):
    """What `start` was given."""

    exploration: float
    clipping: float


def start(campaign: Campaign, *, exploration: float = 1.0, clipping: float = 1.0) -> Options:
    """`exploration` multiplies the bonuses. With `clipping` at 0, no release is clipped."""
    return Options(exploration, clipping)


def plan(
    options: Options,
    structure: Structure,
    campaign: Campaign,
    evidence: ArmEvidence,
    round_number: int,
) -> tuple[SetPlan, BatchRequest]:
    """The rounds from this one on, and what to ask of their releases."""
    view = _View(
        SetSearch(structure, campaign.active, evidence.least_price),
        campaign,
        evidence,
        round_number,
    )
    doubt = options.clipping * view.doubt() if view.share_left > _LATE else 0 * view.batches
    doubt[view.joined] = 0  # clipping would bend a curve
    request = BatchRequest(view.means, view.variances, view.worth, doubt, view.batches, view.gap)
    return _rounds(view, _Index(view, options.exploration)), request


class _View:
    """Where a campaign stands, by its releases."""

    def __init__(
        self, search: SetSearch, campaign: Campaign, evidence: ArmEvidence, round_number: int
    ) -> None:
        self.search, self.campaign, self.evidence = search, campaign, evidence
        self.played, self._varying = round_number - 1, campaign.span.T > 0
        curves = (fitted_curve(evidence, campaign, rungs) for rungs in evidence.ladders)
        self.curves = [curve for curve in curves if curve]
        self.joined = np.zeros(len(campaign.active), bool)  # whether an arm is on a curve
        for curve in self.curves:
            self.joined[curve.rungs] = True
        self.means, self.covariances = posterior(evidence, self._varying, self.curves)
        self._doubts = np.sqrt(diagonal(self.covariances))
        self.variances = largest_variance(self.means, self._doubts / 2)
        self.rewards, self.costs = np.ascontiguousarray(campaign.low + campaign.span * self.means.T)
        self.costs = np.minimum(self.costs, evidence.most_costs)
        budget, horizon = campaign.budget, campaign.horizon or math.inf
        money = max(budget - evidence.pulls @ self.costs, 0.005 * budget)
        rounds = max(horizon - self.played, 1)
        # With no end to the people, money is worth its best ratio, unless it has a known value.
        self.rate = math.inf if evidence.least_price and not campaign.horizon else money / rounds
        self.share_left = min(money / budget, 1 - self.played / horizon)
        self.price, self.best = search.best_mixture(self.rewards, self.costs, self.rate)
        self.worth = campaign.span.T * [1, -self.price]
        self.deviations = np.sqrt(self.of_worth(self.covariances))
        self.size = max(len(self.best[0][0]), 1)
        cost = sum(share * self.costs[arms].sum() for arms, share in self.best)
        cost, memory = max(cost, _LEAST_COST * budget), _HALF_LIVES * evidence.half_life
        self._size_batches(min(budget / cost, horizon, memory))
        self._look_ahead(money, cost, rounds, memory)
        self._choose_probes()

    def _size_batches(self, whole: float) -> None:
        """Set the gap between releases and each arm's batch, for a campaign of `whole` rounds."""
        evidence, alone = self.evidence, (self.campaign.active & ~self.joined).sum()
        arms = max(alone + _RUNGS_IN_PLAY * len(self.curves), 1)
        early_gap = min(_EARLY_GAP * self.played, _EARLY_GAP_MOST * whole)
        self.gap = max(_GAP * min(self.played, evidence.half_life), early_gap)
        usual = _USUAL_BATCH * math.sqrt(evidence.noise * (whole * self.size / arms))
        self.first = max(min(usual, _FIRST_MOST * evidence.unclipped_noise), _LEAST_BATCH)
        self.sweep = self.first * arms / self.size  # the rounds that give every arm a first batch
        variance = np.where(self._varying, self.variances, 1e-9).max(axis=1)
        quiet = (evidence.unclipped_noise / _QUIET) ** 2 / variance
        largest = np.maximum(quiet, _LARGEST_BATCH * self.played)
        growth = 1.0 if evidence.noise else _GROWTH_WITHOUT_NOISE
        grown = np.minimum(usual + growth * evidence.counts, _MOST_GROWTH * evidence.counts)
        for curve in self.curves:
            rungs, counts = curve.rungs, evidence.counts[curve.rungs]
            most = np.maximum(quiet[rungs], _MOST_GROWTH * counts)
            grown[rungs] = np.minimum(usual + _RUNG_GROWTH * counts.sum(), most)
        grown = np.minimum(grown, np.minimum(largest, max(evidence.half_life / 2, usual)))
        self.batches = np.maximum(grown, self.first)

    def _look_ahead(self, money: float, cost: float, rounds: float, memory: float) -> None:
        """Set the rounds over which learning about each arm would pay, at `cost` a round."""
        self.tries_all = self.size == 1 and min(money / cost, rounds) > _SWEEPS * self.sweep
        lasting = money / cost
        if self.size == 1:  # a cheap arm that is played alone makes the money last longer
            low = self.costs - 2 * self._doubts[:, COST] * self.campaign.span[COST]
            least = np.maximum(self.costs / 10, _LEAST_COST * self.campaign.budget)
            lasting = money / np.maximum(low, least)
        foreseen = min(rounds, memory, _FORESIGHT * (self.played + self.sweep))
        self.rounds_left = np.minimum(lasting, foreseen)

    def _choose_probes(self) -> None:
        """Flag the unmeasured rungs that get a small batch whatever their curve says.

        Those beside a rung that the plan relies on cost little if the order is true, and show it
        if it is false. A long campaign can afford all the others too.
        """
        counts, best = self.evidence.counts, [arm for arms, _ in self.best for arm in arms]
        self.probes = np.zeros(len(counts), bool)
        for curve in self.curves:
            rungs = curve.rungs
            size = max(_PROBE * self.first, _PROBE_REWARDS / self.means[rungs, REWARD].max())
            room = np.broadcast_to(self.rounds_left, len(counts))[rungs] / size
            relied = np.isin(rungs, best) & (counts[rungs] > _RELIED * size)
            beside = np.convolve(relied & (room > _PROBE_PAYBACK), [1, 0, 1])[1:-1] > 0
            every = self.joined.sum() / self.size
            affordable = (self.played > _ALL_AFTER * every * size) & (room > _ALL_PAYBACK * every)
            probed = rungs[(beside | affordable) & (counts[rungs] == 0)]
            self.probes[probed], self.batches[probed] = True, np.minimum(self.batches[probed], size)

    def of_worth(self, covariances: np.ndarray) -> np.ndarray:
        """The variance of each arm's reward less the price of its cost."""
        worth = self.worth[:, None] @ covariances @ self.worth[:, :, None]
        return np.maximum(worth[:, 0, 0], 1e-300)

    def doubt(self) -> np.ndarray:
        """1 for each arm, and less for those that are clearly in the best set."""
        doubt, values = np.ones(len(self.means)), self.rewards - self.price * self.costs
        if self.evidence.noise < self.evidence.unclipped_noise:
            best = self.best[0][0]
            lowered = values - 4 * self.deviations
            for arm in best:
                weights = values.copy()
                weights[arm] = lowered[arm]
                lead = values[best].sum() - weights[self.search.heaviest(weights)].sum()
                doubt[arm] = math.exp(-_SETTLING * min(abs(lead) / self.deviations[arm], 4) ** 2)
        return np.maximum(doubt, 0.1)


class _Index:
    """Each arm's reward with its bonus, once some of its batches have been filled."""

    def __init__(self, view: _View, exploration: float) -> None:
        evidence, batches, squares = view.evidence, view.batches, view.worth**2
        self._rewards, room = view.rewards, view.rounds_left / batches
        self._curves, self._batches = view.curves, batches
        self._probe_bonus = exploration * view.probes * np.abs(view.worth).sum(axis=1)
        error = (squares * (view.variances + evidence.noise**2 / batches[:, None])).sum(axis=1)
        self._gain = view.deviations**2 * batches / np.maximum(error, 1e-300)
        self._bonus = (
            exploration * _REACH * view.deviations * np.sqrt(2 * np.log1p(room / _PAYBACK))
        )
        # Where money is dear, little of an arm's range would make it the best.
        upside = 2 * view.worth[:, REWARD] / (np.abs(view.worth).sum(axis=1) + 1e-300)
        odds = np.where(upside > 0, np.minimum(upside, 1.0), 1.0)
        seen, tail = evidence.counts > 0, np.log1p(odds * room / _OWN_PAYBACK)
        self._own_gap = seen * (view.worth * (evidence.means - view.means)).sum(axis=1)
        allowed = (_NOISE_REACH * tail) ** 2 * view.of_worth(evidence.noise_errors)
        allowed += (
            _SAMPLING_REACH**2 * 2 * tail * view.of_worth(evidence.sampling_errors) / view.size
        )
        best_case = np.maximum(view.worth * (1 - view.means), -view.worth * view.means).sum(axis=1)
        # A few observations of a rare event understate its variance too. Where one arm is played
        # alone, missing it can lose most of the reward.
        skew = tail * view.worth[:, REWARD] / (evidence.counts + 1)
        allowed = np.sqrt(allowed + (_SKEW * skew) ** 2 / view.size)
        lone = (view.size == 1) * evidence.lone_skew
        self._own_bonus = exploration * seen * (allowed + lone * skew)
        self._first_bonus = exploration * view.tries_all * ~seen * best_case

    def __call__(self, filled: np.ndarray, awaited: list[float]) -> np.ndarray:
        own = self._own_gap + self._own_bonus / (1 + filled) + self._first_bonus * (filled == 0)
        bonus = np.maximum(self._bonus / (1 + filled * self._gain), own)
        for curve in self._curves:
            rungs = curve.rungs
            begun = np.take(awaited, rungs) / self._batches[rungs] - filled[rungs]
            left = curve.doubt_left((filled * self._gain)[rungs])
            bonus[rungs] = _RUNG_REACH * self._bonus[rungs] * left * (1 + _BEGUN * begun)
        return self._rewards + bonus + self._probe_bonus * (filled == 0)


def _rounds(view: _View, index: _Index) -> SetPlan:
    """Give the best sets by the index enough rounds to fill a batch, again and again."""
    longest = min(_LONGEST * (view.campaign.horizon or math.inf), view.evidence.half_life / 8)
    length = max(min(_LENGTH * view.gap, longest), view.first)
    batches, awaited = view.batches.tolist(), view.evidence.awaited.tolist()
    filled = view.evidence.awaited // view.batches
    priorities = index(filled, awaited) - view.price * view.costs
    rounds: dict[tuple[int, ...], float] = defaultdict(float)

    def add(mixture: Mixture, count: float) -> None:
        for arms, share in mixture:
            rounds[tuple(sorted(arms))] += share * count
            for arm in arms:
                awaited[arm] += share * count
                filled[arm] = (awaited[arm] + 1e-6) // batches[arm]

    left, price = length, view.price
    if untried := _untried(view):
        add(untried, length)
        length *= 2
    trusted = {arm for arms, _ in view.best for arm in arms}
    for _ in range(2 * _STEPS):
        rewards = index(filled, awaited)
        price, mixture = view.search.best_mixture(rewards, view.costs, view.rate, price)
        shares: dict[int, float] = defaultdict(float)
        for arms, share in mixture:
            for arm in arms:
                shares[arm] += share
        needs = (batches[arm] - (awaited[arm] + 1e-6) % batches[arm] for arm in shares)
        needed = min(map(truediv, needs, shares.values()), default=left)
        # Steps are kept few, but an arm that is only being tried gets little more than its batch.
        least = min([length / _STEPS, *(batches[arm] for arm in shares.keys() - trusted)])
        add(mixture, count := min(max(needed + 1e-5, least), left))
        if (left := left - count) < 1e-6:
            break
    return plan_of(rounds, priorities, view.played + math.ceil(length - left))


def _untried(view: _View) -> Mixture:
    """Early on, sets that between them hold the arms which nobody has been given."""
    evidence = view.evidence
    untried = view.campaign.active & ~view.joined & (evidence.pulls == 0) & (evidence.counts == 0)
    sets: list[list[int]] = []
    while view.played < view.sweep and len(sets) < _MOST_UNTRIED and untried.any():
        arms = view.search.heaviest(untried - 1e-9)
        if not untried[arms].any():
            break
        untried[arms] = False
        sets.append(arms)
    return [(arms, 1 / len(sets)) for arms in sets]


POLICY = Policy(
    name="planned-index",
    label="Default",
    start=start,
    plan=plan,
    releases="clipped",
    paces=True,
    automatic=True,
)
