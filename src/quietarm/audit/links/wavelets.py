"""Signals of bytes over time and their Haar transform, kept sparse.

A thousand members over ten minutes are 600 million milliseconds, nearly all empty. A message
touches one coefficient a level, so the work here grows with the messages instead.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from quietarm._checks import positive
from quietarm.audit.links.log import MessageLog
from quietarm.errors import InvalidInput


@dataclass(frozen=True)
class Signals:
    """A row a member. Only used slots have a column; `slots` gives each column's place in time."""

    values: sparse.csr_array
    slots: np.ndarray
    length: int

    def halve(self) -> tuple["Signals", sparse.csr_array]:
        """One Haar step: the approximation, and the detail coefficients."""
        slots, parent = np.unique(self.slots >> 1, return_inverse=True)
        rows, shape = np.arange(len(parent) + 1), (len(parent), len(slots))

        def step(signs: np.ndarray) -> sparse.csr_array:
            return self.values @ sparse.csr_array((signs / np.sqrt(2), parent, rows), shape)

        coarser = Signals(step(np.ones(len(parent))), slots, (self.length + 1) // 2)
        return coarser, step(1.0 - 2 * (self.slots & 1))


def slots_of(log: MessageLog, resolution: float) -> np.ndarray:
    """Each message's time, in whole slots of `resolution` seconds since the first."""
    elapsed = (log.seconds - log.seconds.min()) / positive(resolution, "resolution")
    if elapsed.max() >= 2**38:
        raise InvalidInput(
            f"The log spans {np.ptp(log.seconds):.3g} s, too many slots of {resolution:g} s. "
            "Check that times are in seconds, or choose a coarser resolution."
        )
    # A time written as a whole number of slots must not slip into the slot before it.
    return (elapsed + 1e-3).astype(np.int64)


def signals_of(log: MessageLog, resolution: float) -> Signals:
    """Bytes in each slot, zero-padded to the span of the whole log."""
    return _signals(log, slots_of(log, resolution), log.sizes / (log.sizes.max() or 1.0))


def signals_by_size(log: MessageLog, resolution: float, depth: int) -> Signals:
    """A signal of message counts for each distinct size, laid end to end."""
    slots, kind = slots_of(log, resolution), np.unique(log.sizes, return_inverse=True)[1]
    stretch = ((slots.max() >> depth) + 1) << depth
    return _signals(log, kind * stretch + slots, np.ones(len(slots)))


def _signals(log: MessageLog, slots: np.ndarray, heights: np.ndarray) -> Signals:
    used, column = np.unique(slots, return_inverse=True)
    values = sparse.csr_array((heights, (log.who, column)), (len(log.members), len(used)))
    return Signals(values, used, int(used[-1]) + 1)


def _entropy(coefficients: sparse.csr_array) -> np.ndarray:
    """Each member's -Σ p ln p, where p is a coefficient's share of the row's energy."""
    members = coefficients.shape[0]
    member = np.repeat(np.arange(members), np.diff(coefficients.indptr))
    energy = np.maximum(coefficients.data**2, 1e-300)
    share = energy / np.bincount(member, energy, members)[member]
    return np.bincount(member, -share * np.log(share), members)


def entropy_depth(signals: Signals) -> int:
    """The 95th percentile, over members, of the depth that Shannon entropy picks.

    While messages stand alone, a step's approximation and detail have equal entropy. A member's
    depth is the first step whose approximation has less, because messages have begun to merge into
    bursts. Members who never get there have no say. This reading of the rule is ours.
    """
    depths = np.zeros(signals.values.shape[0], np.int64)
    for level in range(1, signals.length.bit_length()):
        signals, detail = signals.halve()
        depths[(depths == 0) & (_entropy(signals.values) < _entropy(detail) - 1e-9)] = level
    return int(np.percentile(depths[depths > 0], 95, method="lower")) if depths.any() else 1


def weighted_levels(signals: Signals, depth: int) -> Iterator[tuple[sparse.csr_array, float, int]]:
    """Each level's coefficients, how many times they count, and how many there are with zeros.

    A level counts twice as often as the next finer one, as if stretched to the signal's length.
    """
    for level in range(depth):
        signals, detail = signals.halve()
        yield detail, 2.0**level, signals.length
    yield signals.values, 2.0 ** (depth - 1), signals.length
