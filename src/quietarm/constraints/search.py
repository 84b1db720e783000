"""The heaviest feasible set, and the one with the best ratio of value to cost.

Both write arm numbers into `chosen`, an int64 array of the constraint's `max_size`. Only active
arms are used, and a basis is a set that is maximal among them. The count is 0 if no arm can be
played. No number may be NaN.
"""

import numpy as np

from quietarm._jit import lean
from quietarm.constraints.greedy import part_greedy
from quietarm.constraints.structure import (
    ARM,
    BASES,
    CANDIDATE,
    RANK,
    START,
    STOP,
    TRIAL,
    WEIGHTS,
    Structure,
    signed,
)

LARGEST = 1e150  # the product of two numbers up to this is finite


@lean
def greedy(
    structure: Structure, weights: np.ndarray, active: np.ndarray, chosen: np.ndarray
) -> int:
    """Find the feasible non-empty set with the largest total weight, and return its size."""
    count = part_greedy(structure, 0, weights, active, chosen)
    for part in range(1, len(structure.parts)):
        trial = structure.work[TRIAL]
        size = part_greedy(structure, part, weights, active, trial)
        if size and (count == 0 or total(weights, trial, size) > total(weights, chosen, count)):
            count = copy_set(trial, size, chosen)
    return count


@lean
def best_ratio(
    structure: Structure,
    values: np.ndarray,
    costs: np.ndarray,
    active: np.ndarray,
    guess: float,
    chosen: np.ndarray,
) -> tuple[int, float]:
    """Find the feasible set with the largest Σ values / Σ costs; return its size and that ratio.

    Values are finite, and costs finite and not negative. See `ratio_of` for sets that cost nothing.
    Any `guess` gives the best ratio, and one near it gives it sooner.
    """
    count, best = _part_ratio(structure, 0, values, costs, active, guess, chosen)
    for part in range(1, len(structure.parts)):
        other = structure.work[CANDIDATE]
        size, ratio = _part_ratio(structure, part, values, costs, active, guess, other)
        if size and (count == 0 or ratio > best):
            count, best = copy_set(other, size, chosen), ratio
    return count, best


@lean
def checked_best_ratio(
    parts: np.ndarray,
    members: np.ndarray,
    links: np.ndarray,
    work: np.ndarray,
    keys: np.ndarray,
    general: bool | None,
    values: np.ndarray,
    costs: np.ndarray,
    active: np.ndarray,
    chosen: np.ndarray,
) -> int:
    """`best_ratio` for calls from Python, which pass arrays far sooner than a NamedTuple.

    The arms come in order. The count is -1 if a number is out of range.
    """
    value = cost = 0.0
    for arm in range(len(values)):
        if not (abs(values[arm]) <= LARGEST and 0 <= costs[arm] <= LARGEST):
            return -1
        value, cost = value + values[arm], cost + costs[arm]
    structure = Structure(parts, members, links, work, keys, general)
    count, _ = best_ratio(structure, values, costs, active, value / cost, chosen)
    for arm in range(len(values)):
        work[TRIAL, arm] = 0
    for i in range(count):
        work[TRIAL, chosen[i]] = 1
    count = 0
    for arm in range(len(values)):
        work[CANDIDATE, count] = arm
        count += work[TRIAL, arm]
    return copy_set(work[CANDIDATE], count, chosen)


@lean
def ratio_of(value: float, cost: float) -> float:
    """value / cost, where a set that costs nothing has the ratio +∞, 0 or -∞ by its value."""
    return 0.0 if value == 0 else value / abs(cost)


@lean
def total(numbers: np.ndarray, arms: np.ndarray, count: int) -> float:
    """The sum of `numbers` over the first `count` of `arms`."""
    result = 0.0
    for i in range(count):
        result += numbers[np.uint64(arms[i])]
    return result


@lean
def copy_set(arms: np.ndarray, count: int, chosen: np.ndarray) -> int:
    """Copy the first `count` of `arms` into `chosen`, and return `count`."""
    for i in range(count):
        chosen[i] = arms[i]
    return count


@lean
def _part_ratio(
    structure: Structure,
    part: int,
    values: np.ndarray,
    costs: np.ndarray,
    active: np.ndarray,
    guess: float,
    chosen: np.ndarray,
) -> tuple[int, float]:
    parts = structure.parts
    if parts[part, BASES] and parts[part, RANK] > 1:
        return _best_basis(structure, part, values, costs, active, guess, chosen)
    # A ratio of sums never beats its best term, so where single arms are allowed, one is best.
    best, most = -1, -np.inf
    for member in range(parts[part, START], parts[part, STOP]):
        arm = np.uint64(structure.members[ARM, np.uint64(member)])
        ratio = ratio_of(values[arm], costs[arm])
        if (
            ratio >= most
            and active[arm]
            and (best < 0 or ratio > most or values[arm] > values[best])
        ):
            best, most = signed(arm), ratio
    chosen[0] = best
    return int(best >= 0), most


@lean
def _best_basis(
    structure: Structure,
    part: int,
    values: np.ndarray,
    costs: np.ndarray,
    active: np.ndarray,
    guess: float,
    chosen: np.ndarray,
) -> tuple[int, float]:
    """Dinkelbach's method: take the heaviest basis for value - price × cost, set the price to its
    ratio, and repeat until the ratio stops rising."""
    weights, trial = structure.keys[WEIGHTS], structure.work[TRIAL]
    count, best = 0, -np.inf
    price = guess if np.isfinite(guess) else 0.0
    while True:
        if np.isfinite(price):
            for arm in range(len(values)):
                weights[arm] = values[arm] - price * costs[arm]
        else:  # the last basis was free and worth less than nothing; any with a cost is better
            for arm in range(len(values)):
                weights[arm] = costs[arm]
        size = part_greedy(structure, part, weights, active, trial)
        ratio = ratio_of(total(values, trial, size), total(costs, trial, size))
        if count and not ratio > best:
            break
        count, best = copy_set(trial, size, chosen), ratio
        if size == 0 or ratio == np.inf or ratio == price:
            break
        price = ratio
    if count and not 0 <= best < np.inf:
        # No price ranks the free bases, so look at the most valuable one directly.
        for arm in range(len(values)):
            weights[arm] = values[arm] if costs[arm] == 0 else -np.inf
        size = part_greedy(structure, part, weights, active, trial)
        ratio = ratio_of(total(values, trial, size), total(costs, trial, size))
        if ratio >= best:
            count, best = copy_set(trial, size, chosen), ratio
    return count, best
