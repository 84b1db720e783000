"""Two searches for the set with the largest OPBM index (Liu and Li, 13.5.2).

    Υ(S) = (Σ gain + ι · Σ doubt) / Σ cost,   where ι is the largest lever in S

An arm's gain is r(ṽ + θ), its doubt sθ, its cost s·c̃ and its lever ς/f. The arm with the largest
lever is the set's sentinel. Equation 13.2 is reconstructed from the proof of Lemma 13.10 and from
the chapter's φ and β.
"""

import numpy as np

from quietarm._jit import kernel, lean
from quietarm.constraints.greedy import part_greedy
from quietarm.constraints.search import best_ratio, copy_set, ratio_of, total
from quietarm.constraints.structure import BASES, CANDIDATE, Structure
from quietarm.policies.budgeted.common import holds

# The rows of a table of terms. The last two are scratch space.
GAIN, DOUBT, PRICE, LEVER, WEIGHT, REMAINING = range(6)


@lean
def index_of(terms: np.ndarray, arms: np.ndarray, count: int) -> float:
    """Υ of the first `count` of `arms`."""
    gain = doubt = cost = lever = 0.0
    for place in range(count):
        arm = np.uint64(arms[place])
        gain, doubt = gain + terms[GAIN, arm], doubt + terms[DOUBT, arm]
        cost, lever = cost + terms[PRICE, arm], max(lever, terms[LEVER, arm])
    return ratio_of(gain + lever * doubt, cost)


@lean
def _weigh(terms: np.ndarray, lever: float, index: float) -> None:
    """Set weights that sum to more than 0 for a set that would beat `index` with this lever."""
    for arm in range(terms.shape[1]):
        weight = terms[GAIN, arm] + lever * terms[DOUBT, arm] - index * terms[PRICE, arm]
        terms[WEIGHT, arm] = weight if terms[REMAINING, arm] else -np.inf


@lean
def _reset_remaining(terms: np.ndarray, active: np.ndarray) -> None:
    for arm in range(len(active)):
        terms[REMAINING, arm] = active[arm]


@lean
def _sentinel(terms: np.ndarray) -> int:
    """The remaining arm with the largest lever, or -1."""
    best, most = -1, -1.0
    for arm in range(terms.shape[1]):
        if terms[LEVER, arm] > most and terms[REMAINING, arm]:
            best, most = arm, terms[LEVER, arm]
    return best


@lean
def fast_search(
    structure: Structure, terms: np.ndarray, active: np.ndarray, chosen: np.ndarray
) -> int:
    """Dinkelbach's method, with bounds that rule out most sentinels unseen.

    Giving every set the largest lever of any remaining arm can only overrate it. If even then no
    set beats the best so far, the search is over; if none with some arm does, that arm is dropped.
    """
    weights, trial = terms[WEIGHT], structure.work[CANDIDATE]
    _reset_remaining(terms, active)
    _weigh(terms, terms[LEVER, _sentinel(terms)], 0.0)
    for arm in range(len(active)):
        weights[arm] = weights[arm] if active[arm] else 0.0
    guess = weights.sum() / terms[PRICE].sum()
    count, bound = best_ratio(structure, weights, terms[PRICE], active, guess, chosen)
    best = index_of(terms, chosen, count)
    if count == 0 or best >= bound:
        return count
    for part in range(len(structure.parts)):
        _reset_remaining(terms, active)
        while True:
            sentinel = _sentinel(terms)
            if sentinel < 0:
                break
            _weigh(terms, terms[LEVER, sentinel], best)
            size = part_greedy(structure, part, weights, active, trial)
            slack = total(weights, trial, size)
            if not slack > 0:
                break
            index = index_of(terms, trial, size)
            if index <= best:
                if holds(trial, size, sentinel):  # so the slack was a rounding error
                    break
                _drop_hopeless(terms, trial, size if structure.parts[part, BASES] else 0, slack)
                if terms[REMAINING, sentinel]:
                    weights[sentinel] = np.inf
                    size = part_greedy(structure, part, weights, active, trial)
                    index = index_of(terms, trial, size)
            if index > best:
                count, best = copy_set(trial, size, chosen), index
            else:
                terms[REMAINING, sentinel] = 0
    return count


@lean
def _drop_hopeless(terms: np.ndarray, basis: np.ndarray, size: int, slack: float) -> None:
    """To take in an arm, the heaviest set must give up its lightest one at least, if it is a
    basis. Drop the arms for which that uses up the slack."""
    lightest = np.inf if size else 0.0
    for place in range(size):
        lightest = min(lightest, terms[WEIGHT, basis[place]])
    for arm in range(terms.shape[1]):
        terms[REMAINING, arm] *= slack + (terms[WEIGHT, arm] - lightest) > 0


@kernel
def parametric_search(
    structure: Structure, terms: np.ndarray, active: np.ndarray, chosen: np.ndarray
) -> int:
    """The chapter's Algorithm 4: for each matroid and sentinel, a parametric sort. O(arms⁴)."""
    order, later = np.empty(len(active), np.int64), np.empty(len(active), np.int64)
    trial, arms, count, best = structure.work[CANDIDATE], 0, 0, -np.inf
    _reset_remaining(terms, active)
    while True:
        sentinel = _sentinel(terms)
        if sentinel < 0:
            break
        order[arms], terms[REMAINING, sentinel] = sentinel, 0
        arms += 1
    for part in range(len(structure.parts)):
        _reset_remaining(terms, active)
        for i in range(arms):
            rest = later[: copy_set(order[i + 1 :], arms - i - 1, later)]
            size = _parametric_sort(structure, part, terms, active, order[i], rest, trial)
            if size and (count == 0 or index_of(terms, trial, size) > best):
                count, best = copy_set(trial, size, chosen), index_of(terms, trial, size)
            terms[REMAINING, order[i]] = 0
    return count


@lean
def _search(
    structure: Structure,
    part: int,
    terms: np.ndarray,
    active: np.ndarray,
    sentinel: int,
    trial: np.ndarray,
) -> tuple[int, float]:
    """Algorithm 5: the heaviest set of the sentinel and later arms, if any, and its weight."""
    weights = terms[WEIGHT]
    own, weights[sentinel] = weights[sentinel], np.inf
    size = part_greedy(structure, part, weights, active, trial)
    weights[sentinel] = own
    weight = total(weights, trial, size)
    return size if holds(trial, size, sentinel) and weight > -np.inf else 0, weight


@lean
def _parametric_sort(
    structure: Structure,
    part: int,
    terms: np.ndarray,
    active: np.ndarray,
    sentinel: int,
    later: np.ndarray,
    trial: np.ndarray,
) -> int:
    """Lines 6 to 27: bubble-sort the later arms by their weight at the unknown best index.

    Where two weights cross between the known bounds, a search tells on which side the best lies.
    The lower bound starts at -∞, not the chapter's 0, since rewards here may be negative.
    """
    lever, low, high = terms[LEVER, sentinel], -np.inf, np.inf
    for end in range(len(later) - 1, 0, -1):
        for place in range(end):
            e, h = later[place], later[place + 1]
            rise = terms[GAIN, e] - terms[GAIN, h] + lever * (terms[DOUBT, e] - terms[DOUBT, h])
            run = terms[PRICE, e] - terms[PRICE, h]
            crossing = rise / run
            if run and low < crossing < high:
                _weigh(terms, lever, crossing)
                size, weight = _search(structure, part, terms, active, sentinel, trial)
                if size == 0 or weight == 0:
                    return size
                low, high = (crossing, high) if weight > 0 else (low, crossing)
            if rise < 0 if run == 0 else (run < 0) == (crossing >= high):
                later[place], later[place + 1] = h, e
    return _post_search(structure, part, terms, active, sentinel, later, trial)


@lean
def _post_search(
    structure: Structure,
    part: int,
    terms: np.ndarray,
    active: np.ndarray,
    sentinel: int,
    later: np.ndarray,
    trial: np.ndarray,
) -> int:
    """Algorithm 6: run greedy in the sorted order, and keep the best of its feasible prefixes.

    The chapter first discards prefixes whose index is outside the bounds. They lose anyway, and
    rounding could discard the winner, so that test is left out.
    """
    _weigh(terms, 0.0, 0.0)
    for place in range(len(later)):
        terms[WEIGHT, later[place]] = len(later) - place
    size, _ = _search(structure, part, terms, active, sentinel, trial)
    if size == 0 or structure.parts[part, BASES]:
        return size
    taken = 0
    for place in range(len(later)):
        later[taken] = later[place]
        taken += holds(trial, size, later[place])
    trial[0], count = sentinel, 1
    for place in range(taken):
        trial[place + 1] = later[place]
        if index_of(terms, trial, place + 2) > index_of(terms, trial, count):
            count = place + 2
    return count
