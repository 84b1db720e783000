"""From outputs on two neighbouring inputs to a lower confidence bound on ε.

(ε, δ)-DP says P(S) <= e^ε Q(S) + δ for every set S of outputs. One half of the runs picks S. The
other half, which that choice has not seen, gives Clopper-Pearson bounds on P(S) and Q(S). Inputs
that differ in k people obey the same with kε (Jagielski, Ullman and Oprea, 2020), which lets few
runs test a small ε.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
from scipy.optimize import brentq
from scipy.special import betaincinv, log_ndtr, ndtr, ndtri

# The most that a bound can be too high by luck.
FALSE_ALARM = 1e-3
_TAILS = np.geomspace(1e-4, 0.5, 24)
_QUANTILES = np.unique(np.concatenate([_TAILS, 1 - _TAILS, np.linspace(0, 1, 21)]))
_MOST_COLUMNS = 6

Score = Callable[[np.ndarray], np.ndarray]
Merit = Callable[[np.ndarray, np.ndarray], np.ndarray]


@dataclass(frozen=True)
class AttackRates:
    """Confidence bounds: some event has chance at least `likely`, and at most `unlikely`."""

    likely: float
    unlikely: float

    def epsilon(self, delta: float, people: int = 1) -> float:
        """The least ε that allows both chances, if the inputs differ in this many people."""

        def slack(epsilon: float) -> float:
            group_delta = delta * np.exp(epsilon * np.arange(people)).sum()
            return math.exp(people * epsilon) * self.unlikely + group_delta - self.likely

        return 0.0 if slack(0) >= 0 else brentq(slack, 0, 50 / people)

    def gaussian_epsilon(self, delta: float, people: int = 1) -> float:
        """The same, for a mechanism known to be Gaussian (after Nasr and others, 2023).

        Most of such a mechanism's ε lies in tails too rare to sample, but the rest of the curve
        fixes them.
        """
        shift = (ndtri(self.likely) - ndtri(self.unlikely)) / people

        def excess(epsilon: float) -> float:
            second = math.exp(epsilon + log_ndtr(-epsilon / shift - shift / 2))
            return ndtr(shift / 2 - epsilon / shift) - second - delta

        return 0.0 if shift <= 0 or excess(0) <= 0 else brentq(excess, 0, shift * (shift + 40))


def distinguish(first: np.ndarray, second: np.ndarray) -> tuple[AttackRates, AttackRates]:
    """The best evidence for `AttackRates.epsilon`, and the best for `AttackRates.gaussian_epsilon`.

    Each input has a row a run, and a column for each thing observed.
    """
    half = len(first) // 2
    training, held_out = (first[:half], second[:half]), (first[half:], second[half:])
    merits: tuple[Merit, Merit] = (lambda p, q: p / q, lambda p, q: ndtri(p) - ndtri(q))
    tests: list[list[tuple[float, Score, float, int, int]]] = [[], []]
    for score in _scores(*training):
        values = [np.sort(score(side)) for side in training]
        places = (_QUANTILES * (half - 1)).astype(int)
        cuts = np.unique([side[places] for side in values])
        above = np.array([half - np.searchsorted(side, cuts) for side in values])
        below = np.array([np.searchsorted(side, cuts, side="right") for side in values])
        for sign, hits in ((1, above), (-1, below)):
            # A stricter level than the final one keeps lucky tails from being chosen.
            low, high = _chances(hits, half, FALSE_ALARM / 30)
            for merit, found in zip(merits, tests, strict=True):
                worth = merit(low, high[::-1])
                side, place = divmod(int(worth.argmax()), len(cuts))
                found.append((worth[side, place], score, cuts[place], sign, side))
    evidence = []
    for found in tests:
        _, score, cut, sign, side = max(found, key=lambda test: test[0])
        hits = np.array([np.count_nonzero(sign * score(runs) >= sign * cut) for runs in held_out])
        # Each of the two tests rests on two one-sided bounds.
        low, high = _chances(hits, len(first) - half, FALSE_ALARM / 4)
        evidence.append(AttackRates(float(low[side]), float(high[1 - side])))
    return evidence[0], evidence[1]


def _chances(hits: np.ndarray, runs: int, risk: float) -> tuple[np.ndarray, np.ndarray]:
    """One-sided Clopper-Pearson bounds on the chance behind each count."""

    def lower(count: np.ndarray) -> np.ndarray:
        return np.where(count, betaincinv(np.maximum(count, 1), runs - count + 1, risk), 0.0)

    return lower(hits), 1 - lower(runs - hits)


def _scores(first: np.ndarray, second: np.ndarray) -> Iterator[Score]:
    """Ways to turn a run into one number that might tell the inputs apart."""
    gap = second.mean(axis=0) - first.mean(axis=0)
    centred = np.vstack([first - first.mean(axis=0), second - second.mean(axis=0)])
    spread = np.hypot(centred.std(axis=0), 1e-6 * gap) + 1e-100
    centred /= spread
    strength = np.abs(gap) / spread
    telling = np.argsort(-strength)[:_MOST_COLUMNS].tolist()
    for column in telling:
        yield lambda runs, i=column: runs[:, i]  # type: ignore[misc]
    # Noise that two outputs share cancels in their difference.
    correlation = centred.T @ centred / len(centred)
    for a in telling[:2]:
        for b in np.flatnonzero((correlation[a] > 1 - 1e-9) & (gap != gap[a])):
            yield lambda runs, a=a, b=b: runs[:, a] - runs[:, b]  # type: ignore[misc]
    # The likelihood ratio under Gaussian noise is linear (Fisher's discriminant).
    for ridge in (1e-6, 0.1):
        weights = np.linalg.solve(correlation + ridge * np.eye(len(gap)), gap / spread) / spread
        yield lambda runs, w=weights: runs @ w  # type: ignore[misc]
    # Under Laplace noise it is linear between the two centres, and flat outside them.
    ends = np.sort([np.median(first, axis=0), np.median(second, axis=0)], axis=0)
    slopes = np.sign(gap) / spread * (strength > 4 * math.sqrt(2 / len(first)))
    yield lambda runs: (np.clip(runs, *ends) * slopes).sum(axis=1)
