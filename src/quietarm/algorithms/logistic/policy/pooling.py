"""A logistic model for each arm, which departs from what all arms share as far as evidence asks.

An arm's weights are shared weights, plus its own. How large each kind of weight tends to be is
unknown, and is estimated from the marginal likelihood. While the arms' own slopes seem small, the
policy acts as one that ignores features. A user's predictions are two more features, whose weights
start at 1 while every other correction starts near 0.
"""

import math
from functools import cache
from typing import NamedTuple

import numpy as np

from quietarm._jit import lean
from quietarm.algorithms.logistic.policy.evidence import WeightEvidence

# The kinds of weight whose size is estimated. Sizes are standard deviations in log odds.
OWN_LEVEL, OWN_SLOPES, SHARED_SLOPES, BY_WORTH, DISTRUST = range(5)
_SIZES = np.log(np.geomspace(0.02, 8, 10))
_USUAL = np.log([0.24, 0.35, 0.5, 0.5, 0.5])
_USUAL_WITH_WORTHS = np.log([0.1, 0.1, 0.5, 0.6, 0.5])
_USUAL_WITH_PREDICTIONS = np.log([0.02, 0.02, 0.1, 0.02, 0.05])
_TAIL, _TAIL_WITH_PREDICTIONS = 2.5, 13.0
# The odds of each size of the arms' own slopes, where neither predictions nor worths say more.
# Often nothing is personal. Where one arm is right for each person they are huge. That needs rates
# which add up to 1, so its odds fall with this power of their total.
_PERSONAL = np.array([4, 0.1, 0.2, 0.4, 0.8, 0.8, 0.25, 0.03, 0.005, 0.001])
_ONE_RIGHT, _ONE_RIGHT_POWER = np.array([0, 0, 0, 0, 0, 0, 0, 10, 20, 0]), 5
# Arms whose own slopes are larger than this suit very different people.
_TARGETED = 0.8
_DISTRUSTED = np.log([0.15, 0.5])
# Larger slopes are put down to each arm, or an arm that is seldom played would be taken to share
# them, and would never be tried where the others do badly.
_MOST_SHARED, _MOST_SHARED_IF_TARGETED = np.log([0.6, 0.1])
_MOST_STEPS = 5
_NODES, _NODE_WEIGHTS = np.polynomial.hermite_e.hermegauss(11)
_NODE_WEIGHTS /= _NODE_WEIGHTS.sum()


class Prior(NamedTuple):
    """What is known before any evidence, in coordinates where features have variance 1 in all."""

    mean: np.ndarray  # (dim,)
    predicted: int  # how many of the last coordinates are predictions
    loadings: np.ndarray  # (models, factors): ones, and each arm's relative worth if it has one
    earlier: tuple[np.ndarray, np.ndarray] | None = None  # a likelihood, as `linearised` gives one
    nil_or_huge: bool = False  # whether the arms' own slopes may well be either

    @property
    def follows(self) -> bool:
        """Whether it starts from a user's predictions."""
        return bool(self.predicted and self.mean[-1])


class Posterior(NamedTuple):
    """Weights are `mean`, plus `shared` and `own` times independent standard normal vectors."""

    mean: np.ndarray  # (models, dim)
    shared: np.ndarray  # (models, dim, factors × dim)
    own: np.ndarray  # (models, dim, dim)
    sizes: np.ndarray

    @property
    def targeted(self) -> bool:
        """Whether the arms suit very different people."""
        return bool(self.sizes[OWN_SLOPES] > _TARGETED)

    def draw(self, widths: np.ndarray, generator: np.random.Generator) -> np.ndarray:
        """(models, dim, draws), in mirrored pairs. `widths` scales each weight's spread in each."""
        pairs = widths.shape[-1]
        offsets = self.shared @ generator.standard_normal((self.shared.shape[2], pairs))
        offsets += self.own @ generator.standard_normal((*self.mean.shape, pairs))
        return self.mean[:, :, None] + np.concatenate([widths * offsets, -widths * offsets], axis=2)


def expit(logits: np.ndarray) -> np.ndarray:
    """Chances from log odds."""
    return 0.5 + 0.5 * np.tanh(0.5 * logits)


def pool(evidence: WeightEvidence, prior: Prior) -> Posterior:
    """The posterior of every model's logistic weights."""
    worths = prior.loadings.shape[1] > 1
    unaided = _USUAL_WITH_WORTHS if worths else _USUAL
    usual, tail = (
        (_USUAL_WITH_PREDICTIONS, _TAIL_WITH_PREDICTIONS) if prior.follows else (unaided, _TAIL)
    )
    sizes, start = usual.copy(), prior.mean[None].repeat(len(prior.loadings), axis=0)
    posterior, precision, pull = _improved(evidence, prior, sizes, start)
    kinds = [DISTRUST] * bool(prior.predicted) + [SHARED_SLOPES] + [BY_WORTH] * worths
    for kind in [*kinds, OWN_LEVEL, OWN_SLOPES]:
        trials = sizes[None].repeat(len(_SIZES), axis=0)
        trials[:, kind] = _SIZES
        scores = _eliminated(precision, pull, prior, np.exp(trials))[0]
        if kind == OWN_SLOPES and prior.nil_or_huge and not (worths or prior.follows):
            total = min(len(start) * evidence.rate, 1)
            odds = _PERSONAL + _ONE_RIGHT * total**_ONE_RIGHT_POWER
            # Under faint evidence, the slopes' posterior mean grows with their mean square size.
            sizes[kind] = _mean_size(scores + np.log(odds), 2)
            if sizes[kind] > math.log(_TARGETED):
                sizes[SHARED_SLOPES] = min(sizes[SHARED_SLOPES], _MOST_SHARED_IF_TARGETED)
        else:
            # The tail is a power's, so strong evidence soon overrules what is usual.
            sizes[kind] = _mean_size(scores - tail * np.log1p((_SIZES - usual[kind]) ** 2 / 4), 0.5)
        sizes[SHARED_SLOPES] = min(sizes[SHARED_SLOPES], _MOST_SHARED)
        if kind == DISTRUST and prior.follows:
            # The further predictions are seen to be off, the less else they are trusted for.
            doubt = np.interp(sizes[kind], _DISTRUSTED, (0, 1))
            usual, tail = usual + doubt * (unaided - usual), tail + doubt * (_TAIL - tail)
            sizes[:DISTRUST] = usual[:DISTRUST]
    return _improved(evidence, prior, sizes, posterior.mean)[0]


def _mean_size(scores: np.ndarray, power: float) -> float:
    """The logarithm of a power mean of the sizes, given the logarithms of their odds."""
    chances = np.exp(scores - scores.max())
    return float(np.log(chances @ np.exp(power * _SIZES) / chances.sum()) / power)


def _improved(
    evidence: WeightEvidence, prior: Prior, sizes: np.ndarray, weights: np.ndarray
) -> tuple[Posterior, np.ndarray, np.ndarray]:
    """Damped Gauss-Newton steps from `weights`. Gives the last step's likelihood too."""
    for _ in range(_MOST_STEPS):
        precision, pull = linearised(evidence, weights, prior.mean)
        if prior.earlier:
            precision, pull = precision + prior.earlier[0], pull + prior.earlier[1]
        posterior = _solved(precision, pull, prior, np.exp(sizes))
        step = posterior.mean - weights
        lengths = np.sqrt((step * step).sum(axis=1, keepdims=True))
        weights = weights + step / np.sqrt(np.maximum(lengths, 1))
        if lengths.max() < 0.15:
            break
    return posterior._replace(mean=weights), precision, pull


def linearised(
    evidence: WeightEvidence, weights: np.ndarray, start: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each model's likelihood of its logistic weights less `start`, near `weights`.

    Among people with Gaussian features, the best linear fit to a logistic model has the same mean,
    and the logistic slopes times the mean steepness of the curve (Stein's lemma).
    """
    local = weights @ evidence.maps.mT
    centre = (evidence.mean * local).sum(axis=-1)
    variance = (local[..., None, :] @ evidence.covariance @ local[..., None])[..., 0]
    chances = expit(centre[..., None] + np.sqrt(np.minimum(np.maximum(variance, 0), 9)) * _NODES)
    steepness = (chances * (1 - chances)) @ _NODE_WEIGHTS + 1e-12
    linear = steepness[..., None] * (evidence.maps @ start)[:, None]
    linear[..., 0] += chances @ _NODE_WEIGHTS - steepness * centre
    pull = evidence.pull - (evidence.precision @ linear[..., None])[..., 0]
    return evidence.combined(steepness, pull)


@cache
def _kinds(dim: int, predicted: int, worths: bool, follows: bool) -> tuple[np.ndarray, np.ndarray]:
    """Matrices from the sizes, and then a 1, to each own and each shared weight's deviation."""
    *kind, wide = np.eye(DISTRUST + 2)
    slopes, none = dim - 1 - predicted, [0 * wide] * predicted
    own = [kind[OWN_LEVEL], *[kind[OWN_SLOPES]] * slopes, *none]
    shared = [wide, *[kind[SHARED_SLOPES]] * slopes, *[kind[DISTRUST]] * predicted]
    if worths:
        shared += [*[kind[BY_WORTH]] * (1 + slopes), *none]
    if follows:
        # Rewards that fall short are more likely due to a wrong ranking than to a wrong level.
        shared[0], shared[dim - 1] = 0.6 * kind[DISTRUST], 2 * kind[DISTRUST]
    return np.transpose(own), np.transpose(shared)


@lean
def _factor(
    precision: np.ndarray,
    pull: np.ndarray,
    deviations: np.ndarray,
    inner: np.ndarray,
    roots: np.ndarray,
    scores: np.ndarray,
) -> None:
    """Eliminate I + DHD = LLᵀ row by row, which turns D into L⁻¹D. `inner` is scratch space."""
    dim = len(inner)
    for trial in range(len(roots)):
        at = min(trial, len(pull) - 1)
        for model in range(roots.shape[1]):
            largest = 0.0
            for i in range(dim):
                roots[trial, model, i, i] = deviations[trial, i]
                for j in range(dim):
                    entry = precision[at, model, j, i] * deviations[trial, i] * deviations[trial, j]
                    inner[i, j], largest = entry, max(largest, abs(entry))
            for i in range(dim):
                # Only rounding can leave a pivot below the 1 that I gives it.
                scale, fit = 1 / math.sqrt(max(inner[i, i], 0.0) + 1 + 1e-9 * largest), 0.0
                for j in range(i + 1):
                    roots[trial, model, i, j] *= scale
                    fit += roots[trial, model, i, j] * pull[at, model, j]
                scores[trial] += fit * fit / 2 + math.log(scale)
                for row in range(np.uint64(i + 1), np.uint64(dim)):
                    factor = inner[i, row] * scale
                    for j in range(row, np.uint64(dim)):
                        inner[row, j] -= factor * scale * inner[i, j]
                    for j in range(i + 1):
                        roots[trial, model, row, j] -= factor * roots[trial, model, i, j]


def _update(
    precision: np.ndarray, pull: np.ndarray, deviations: np.ndarray, scores: np.ndarray
) -> np.ndarray:
    """For each trial's independent priors and each model, R with the posterior covariance RᵀR.

    `pull` is (trials or 1, models, dim). Each trial's log evidence is added to `scores`.
    """
    _, models, dim = pull.shape
    roots = np.zeros((len(deviations), models, dim, dim))
    _factor(precision, pull, deviations, np.empty((dim, dim)), roots, scores)
    return roots


def _eliminated(
    precision: np.ndarray, pull: np.ndarray, prior: Prior, sizes: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """For each row of `sizes`: the log evidence, both roots, and the shared weights' pull."""
    loadings, trials, dim = prior.loadings, len(sizes), len(prior.mean)
    models, factors = loadings.shape
    own_deviations, shared_deviations = (
        sizes @ kinds[:-1] + kinds[-1]
        for kinds in _kinds(dim, prior.predicted, factors > 1, prior.follows)
    )
    scores, width = np.zeros(trials), factors * dim
    own = _update(precision[None], pull[None], own_deviations, scores)
    half = own @ precision
    left = (precision - half.mT @ half).reshape(trials, models, -1)
    left_pull = pull - (half.mT @ (own @ pull[..., None]))[..., 0]
    pairs = (loadings[:, :, None] * loadings[:, None]).reshape(models, -1)
    joint = (pairs.T @ left).reshape(trials, factors, factors, dim, dim).swapaxes(2, 3)
    joint_pull = (loadings.T @ left_pull).reshape(trials, 1, width)
    shared = _update(joint.reshape(trials, 1, width, width), joint_pull, shared_deviations, scores)
    return scores, own.mT, shared[:, 0].mT, joint_pull[:, 0]


def log_evidence(precision: np.ndarray, pull: np.ndarray, prior: Prior, sizes: np.ndarray) -> float:
    """The logarithm of a likelihood's mean, under a prior with a posterior's `sizes`."""
    return float(_eliminated(precision, pull, prior, sizes[None])[0][0])


def _solved(precision: np.ndarray, pull: np.ndarray, prior: Prior, sizes: np.ndarray) -> Posterior:
    _, own, shared, joint_pull = (x[0] for x in _eliminated(precision, pull, prior, sizes[None]))
    dim, gain = len(prior.mean), own @ own.mT
    loaded = (prior.loadings @ shared.reshape(-1, dim * len(shared))).reshape(len(own), dim, -1)
    through = loaded - gain @ precision @ loaded
    mean = prior.mean + through @ (joint_pull @ shared) + (gain @ pull[..., None])[..., 0]
    return Posterior(mean, through, own, sizes)
