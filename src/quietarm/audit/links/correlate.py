"""Pearson correlation between long, sparse, weighted feature vectors, and ranking by it."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from scipy import sparse

# The most cells in one dense working array: 64 MB.
_CELLS = 8_000_000


class TrafficFeatures:
    """A vector a member, given in parts: (sparse columns, times each counts, length with zeros)."""

    def __init__(self, parts: Iterable[tuple[sparse.csr_array, float, int]]) -> None:
        listed = list(parts)
        self._parts = [(values, weight) for values, weight, _ in listed]
        self._length = sum(weight * length for _, weight, length in listed)
        self._sums = np.sum([weight * values.sum(axis=1) for values, weight in self._parts], 0)
        squares = np.sum([weight * values.power(2).sum(1) for values, weight in self._parts], 0)
        spread = squares - self._sums**2 / self._length
        # A flat signal correlates with nothing.
        self._norms = np.sqrt(np.where(spread > 1e-12 * squares, spread, np.inf))
        self.members = len(self._norms)

    def correlations(self, rows: slice) -> np.ndarray:
        """The correlation of each of these members with every member."""
        products = -np.outer(self._sums[rows], self._sums) / self._length
        for values, weight in self._parts:
            products += weight * _products(values, rows)
        return products / np.outer(self._norms[rows], self._norms)


def _products(values: sparse.csr_array, rows: slice) -> np.ndarray:
    members, columns = values.shape
    if values.nnz < 0.05 * members * columns:
        return (values[rows] @ values.T).toarray()
    step = max(_CELLS // members, 1)
    blocks = (values[:, start : start + step].toarray() for start in range(0, columns, step))
    return sum((block[rows] @ block.T for block in blocks), np.zeros(1))


@dataclass(frozen=True)
class Ranking:
    """Each member's best candidates and their scores, and where the true partners came.

    For each true pair, `ahead` counts the others with a higher score and `tied` counts those with
    the same score, the partner included.
    """

    candidates: np.ndarray
    scores: np.ndarray
    ahead: np.ndarray
    tied: np.ndarray

    def hit_rate(self, top: int) -> float:
        """The share of true partners within the first `top`, on average over ways to break ties."""
        return float(np.mean(np.clip((top - self.ahead) / self.tied, 0, 1)))


def rank(features: TrafficFeatures, top: int, pairs: np.ndarray) -> Ranking:
    """Rank every other member by absolute correlation, a block of members at a time."""
    members, shuffler = features.members, np.random.default_rng(0)
    step = max(_CELLS // (4 * members), 1)
    candidates, best, ahead, tied = [], [], [], []
    for start in range(0, members, step):
        # Rounding makes ties of scores that differ only by floating point.
        block = np.abs(features.correlations(slice(start, start + step))).round(9)
        for member, scores in enumerate(block, start):
            scores[member] = -1.0
            # Ties fall at random, so that the order of names cannot pass for a finding.
            near = shuffler.permutation(np.flatnonzero(scores >= np.partition(scores, -top)[-top]))
            candidates.append(near[np.argsort(-scores[near], kind="stable")[:top]])
            best.append(scores[candidates[-1]])
            first, last = np.searchsorted(pairs[:, 0], [member, member + 1])
            for score in scores[pairs[first:last, 1]]:
                ahead.append(np.count_nonzero(scores > score))
                tied.append(np.count_nonzero(scores == score))
    return Ranking(np.array(candidates), np.array(best), np.array(ahead), np.array(tied))
