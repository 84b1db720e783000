"""Each arm's chance of being the best of those that are its alternatives."""

from collections.abc import Sequence
from statistics import NormalDist

import numpy as np

from quietarm._values import Arm
from quietarm.constraints import Constraint, Partition
from quietarm.live.results import Interval
from quietarm.releases.outcomes import ADAPTIVITY, ArmComparison

_QUANTILES = np.array([NormalDist().inv_cdf((step + 0.5) / 200) for step in range(200)])
# An arm suits some people best if it beats the leader within this many deviations of features.
_WITHIN = 1.5


def alternatives(constraint: Constraint | None, arms: Sequence[Arm]) -> dict[str | None, list[int]]:
    """The places of the arms in each group of which a person gets just one."""
    if constraint is None or constraint.max_size == 1:
        return {None: list(range(len(arms)))}
    if not isinstance(constraint, Partition):
        return {}
    places = {arm: place for place, arm in enumerate(arms)}
    return {
        str(name): [places[arm] for arm in group]
        for name, group in constraint.groups.items()
        if constraint.per_group[name] == 1
    }


def depends_on_person(comparison: ArmComparison, places: Sequence[int]) -> bool:
    """Whether some people clearly do better with another of these arms than with the leader."""
    from scipy.special import chdtri

    if not (features := comparison.slopes.shape[1]):
        return False
    means, _, _, slopes, variances = (each[places] for each in comparison)
    leader = _leader(comparison, places)
    apart = slopes - slopes[leader]
    surprise = (apart**2 / (variances + variances[leader])).sum(axis=1)
    crosses = _WITHIN * np.linalg.norm(apart, axis=1) > np.abs(means[leader] - means)
    return bool((crosses & (surprise > chdtri(features, 0.002 / len(places)))).any())


def ranked(comparison: ArmComparison, places: Sequence[int]) -> list[float | None]:
    """These arms' chances, from independent errors that give each its true gap to the leader."""
    means, own, shared, *_ = (each[places] for each in comparison)
    leader = _leader(comparison, places)
    gaps = own + own[leader] + ((shared - shared[leader]) ** 2).sum(axis=1)
    first = min(own[leader] + shared[leader] @ shared[leader], np.delete(gaps, leader).min() / 2)
    gaps[leader] = 2 * first
    reach = 2 * ADAPTIVITY * np.sqrt(gaps - first)
    return chances_of_best(list(map(Interval, means, means - reach, means + reach)))


def _leader(comparison: ArmComparison, places: Sequence[int]) -> int:
    """Which of these arms is best if each is counted at the low end of its interval."""
    means, own, shared, *_ = (each[places] for each in comparison)
    apart = shared - np.median(shared, axis=0)
    return int((means - 2 * np.sqrt(own + (apart**2).sum(axis=1))).argmax())


def chances_of_best(rewards: Sequence[Interval]) -> list[float | None]:
    """Each arm's chance of having the highest mean, if its interval is that of a normal."""
    from scipy.special import log_ndtr

    if all(reward.value is None for reward in rewards):
        return [None] * len(rewards)
    means = np.array([reward.guess() for reward in rewards])
    reach = np.array([max(r.high - m, m - r.low) for r, m in zip(rewards, means, strict=True)])
    deviations = np.maximum(reach / 2, 1e-9 * (np.abs(means).max() + reach.max()) or 1.0)
    # Only arms that can pass the best lower end matter, and a few hundred of them are enough.
    tops = means + 5 * deviations
    rivals = np.argsort(-tops)[: min((tops >= (means - 5 * deviations).max()).sum(), 300)]
    chances = np.zeros(len(rewards))
    for arm in rivals:
        others, draws = rivals[rivals != arm], means[arm] + deviations[arm] * _QUANTILES[:, None]
        beaten = log_ndtr((draws - means[others]) / deviations[others]).sum(axis=1)
        chances[arm] = np.exp(beaten).mean()
    return (chances / chances.sum()).tolist()
