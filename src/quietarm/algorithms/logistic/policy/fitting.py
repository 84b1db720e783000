"""From releases to a posterior to act on."""

import math
from typing import NamedTuple

import numpy as np

from quietarm.algorithms.logistic.policy.earlier import with_earlier
from quietarm.algorithms.logistic.policy.evidence import (
    FrameTotals,
    WeightEvidence,
    add_up,
    joined,
    weigh,
)
from quietarm.algorithms.logistic.policy.frames import (
    LENGTH,
    Spread,
    cleaned_spread,
    declared_spread,
    first_frame,
    frame_of,
    likely_spread,
    whitening,
)
from quietarm.algorithms.logistic.policy.pooling import Posterior, Prior, expit, linearised, pool
from quietarm.algorithms.logistic.releases import FRAME, KEPT, EarlierEvidence, MomentReleases

# Until the first release, money is spent as if outcomes had these log odds.
_FIRST_GUESS = -1.4
FIRST_RATE = 1 / (1 + math.exp(-_FIRST_GUESS))
# An earlier campaign's shares of the cells count as so many people.
_EARLIER_PEOPLE = 200


class LogisticFit(NamedTuple):
    """A posterior for the reward, and one for the cost if that is learnt.

    Their weights apply to `basis` times (1, features). They rest on `evidence` and `priors`.
    """

    posteriors: tuple[Posterior, ...]
    evidence: tuple[WeightEvidence, ...]
    basis: np.ndarray
    spread: Spread
    releases: MomentReleases
    priors: tuple[Prior, ...] = ()

    @property
    def informed(self) -> bool:
        """Whether it rests on data: releases, or an earlier model of every outcome."""
        earlier = self.releases.earlier
        carried = earlier is not None and earlier.precision.any(axis=(1, 2, 3)).all()
        return bool(carried or self.evidence[0].precision.any())

    @property
    def cell_people(self) -> np.ndarray:
        """Where people are sorted into cells, positive numbers in proportion to each one's."""
        earlier, counts = self.releases.earlier, self.evidence[0].people.sum(axis=1)
        before = (
            1e-9 if earlier is None or earlier.cells is None else _EARLIER_PEOPLE * earlier.cells
        )
        return np.maximum(counts, 0) + before

    def with_earlier_doubts(self, doubts: np.ndarray) -> np.ndarray:
        """The deviations of the arms' mean rewards, once any earlier model's evidence is added."""
        if (earlier := self.priors[0].earlier) is None:
            return doubts
        rates = expit(self.posteriors[0].mean[:, 0])
        return (doubts**-2 + earlier[0][:, 0, 0] / (rates * (1 - rates) + 1e-12) ** 2) ** -0.5

    def for_later(self) -> EarlierEvidence:
        """All the evidence behind it, with any that it started from."""
        precisions, pulls, back = [], [], np.linalg.inv(self.basis)
        for posterior, evidence, prior in zip(
            self.posteriors, self.evidence, self.priors, strict=True
        ):
            precision, pull = linearised(evidence, posterior.mean, prior.mean)
            if prior.earlier:
                precision, pull = precision + prior.earlier[0], pull + prior.earlier[1]
            precisions.append(back @ precision @ back.T)
            pulls.append((pull + precision @ prior.mean) @ back.T)
        mean, covariance, _ = self.spread
        if (cells := self.releases.layout.cells) is not None:
            shares = self.cell_people / self.cell_people.sum()
            mean = shares @ cells
            covariance = (cells - mean).T * shares @ (cells - mean)
        return EarlierEvidence(np.array(precisions), np.array(pulls), mean, covariance)

    @property
    def weights(self) -> np.ndarray:
        """(outcomes, models, 1 + features): the likeliest weights of (1, features)."""
        return np.array([posterior.mean for posterior in self.posteriors]) @ self.basis


def fit(releases: MomentReleases) -> LogisticFit:
    """Read the releases."""
    outcomes = [_totals(releases, outcome) for outcome in range(len(releases.blocks.outcomes))]
    spread, in_frames = _spread(releases, outcomes[0])
    basis = _basis(releases, spread)
    evidence = [
        joined(
            [
                weigh(each, maps @ basis.T, u)
                for (each, maps), u in zip(totals, in_frames, strict=True)
            ]
        )
        for totals in outcomes
    ]
    if releases.costs:
        evidence[1:] = [_of_arms(each, releases.costs.span > 0) for each in evidence[1:]]
    fitted = LogisticFit((), tuple(evidence), basis, spread, releases)
    priors = tuple(_prior(fitted, each, outcome) for outcome, each in enumerate(evidence))
    return fitted._replace(posteriors=tuple(map(pool, evidence, priors)), priors=priors)


def evidence_of(releases: MomentReleases, basis: np.ndarray) -> WeightEvidence:
    """The likelihood of the reward's linear weights on `basis` times (1, features), for figures."""
    totals = _totals(releases, 0)
    return joined([weigh(each, maps @ basis.T, discount_noise=True) for each, maps in totals])


def _of_arms(evidence: WeightEvidence, told: np.ndarray) -> WeightEvidence:
    """The evidence of some arms alone. One whose cost is known says nothing about the others'."""
    return evidence._replace(
        precision=evidence.precision * told[:, None, None],
        pull=evidence.pull * told[:, None],
        people=evidence.people * told,
        rewards=evidence.rewards * told,
    )


def _totals(releases: MomentReleases, outcome: int) -> list[tuple[FrameTotals, np.ndarray]]:
    """Each frame's totals, with the maps from weights on (1, features) to its groups' own."""
    batches, blocks, cells = releases.batches, releases.blocks, releases.layout.cells
    if not len(batches):
        batches = batches.add(np.zeros(blocks.size, np.int64), 0, 0, 0, (0.0, 0.0))
    if cells is not None:
        return [(add_up(batches, blocks, outcome), np.insert(cells, 0, 1, axis=1)[:, None])]
    numbers, maps = batches.facts[:, FRAME].astype(int), np.linalg.inv(releases.frames).mT
    return [
        (add_up(batches.rows(numbers == number), blocks, outcome), maps[number, None])
        for number in sorted(set(numbers.tolist()))
    ]


def _spread(
    releases: MomentReleases, totals: list[tuple[FrameTotals, np.ndarray]]
) -> tuple[Spread, list[tuple[np.ndarray, np.ndarray] | None]]:
    """How features are spread, and the mean and covariance of u in each frame, if `weigh` may know.

    Each frame's people are expected to be as those of the frames before it were.
    """
    layout, earlier = releases.layout, releases.earlier
    if layout.cells is not None:
        dim = len(layout.centre)
        return Spread(layout.centre, np.eye(dim) * layout.length**2 / dim, 1.0), [None]
    spread = earlier and Spread(earlier.mean, earlier.covariance, 1.0)
    if not releases.tuning.sees_through_noise:
        frame = releases.frames[int(releases.batches.facts[:, FRAME].max(initial=0))]
        expected = spread and spread.before(np.linalg.inv(frame))
        return cleaned_spread(totals[-1][0], expected).before(frame), [None] * len(totals)
    spread = spread or declared_spread(layout)
    in_frames: list[tuple[np.ndarray, np.ndarray] | None] = []
    for each, (maps,) in totals:
        found = likely_spread(each, spread.before(maps.T))
        in_frames.append((found.mean, found.covariance))
        spread = found.before(np.linalg.inv(maps.T))
    return spread, in_frames


def _basis(releases: MomentReleases, spread: Spread) -> np.ndarray:
    """Coordinates in which features are centred and vary alike. Predictions keep their units."""
    count, stretch = len(releases.layout.centre), np.eye(len(spread.mean))
    first = first_frame(releases.layout)[1 : 1 + count, 1 : 1 + count] / LENGTH
    stretch[:count, :count] = whitening(first @ spread.covariance[:count, :count] @ first) @ first
    # An arm's advantage over the others is measured from zero, so its weight scales it.
    return frame_of(spread.mean * (np.arange(len(stretch)) != count + 1), stretch)


def _prior(fitted: LogisticFit, evidence: WeightEvidence, outcome: int) -> Prior:
    releases, mean = fitted.releases, np.zeros(len(fitted.basis))
    predicted = 2 * releases.layout.predictions
    mean[0] = math.log(evidence.rate / (1 - evidence.rate))
    if predicted and not outcome:
        mean[0], mean[-2:] = fitted.spread.mean[-2], 1
    elif releases.costs and not len(releases.batches):
        mean[0] = _FIRST_GUESS
    loadings = np.ones((releases.blocks.models, 1))
    if releases.costs and np.ptp(worth := np.sum(releases.costs, axis=0)):
        # Offers of like worth tend to work alike.
        loadings = np.column_stack([loadings, (worth - worth.mean()) / np.ptp(worth)])
    prior = Prior(mean, predicted, loadings, nil_or_huge=releases.tuning.sees_through_noise)
    basis = fitted.basis
    if (earlier := releases.earlier) is None:
        return prior
    # It fades with the oldest batch, and says nothing of arms that were added since.
    belief = releases.batches.facts[0, KEPT] if len(releases.batches) else 1.0
    added = (0, len(loadings) - earlier.pull.shape[1]), (0, 0)
    precision = np.pad(basis @ earlier.precision[outcome] @ basis.T, (*added, (0, 0)))
    pull = np.pad(earlier.pull[outcome] @ basis.T, added)
    return with_earlier(prior, belief * precision, belief * pull, evidence)
