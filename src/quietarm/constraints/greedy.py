"""The greedy algorithm on one matroid. It compares weights and never adds them, so ±∞ are fine.

Ties go to the earlier member, and no result depends on what the scratch space held.
"""

import numpy as np

from quietarm._jit import lean
from quietarm.constraints.oracle import ask
from quietarm.constraints.structure import (
    ABOVE,
    ARM,
    BASES,
    BELOW,
    CAME_FROM,
    FIRST,
    GRAPHIC,
    KEYS,
    KIND,
    LAST,
    LEFT,
    ORDER,
    OWNER,
    PARTITION,
    QUEUE,
    RANK,
    RIGHT,
    SEEN,
    START,
    STOP,
    TRANSVERSAL,
    Structure,
    signed,
)


@lean
def part_greedy(
    structure: Structure, part: int, weights: np.ndarray, active: np.ndarray, chosen: np.ndarray
) -> int:
    """Write the heaviest feasible set of one matroid into `chosen`, and return its size."""
    parts = structure.parts
    count = 0
    if parts[part, RANK] > 1 and parts[part, KIND] == PARTITION:
        count = _fill_groups(structure, part, weights, active, chosen)
    elif parts[part, RANK] > 1:
        count = _fill_in_order(structure.general, structure, part, weights, active, chosen)
    if count == 0:
        chosen[0] = _heaviest(structure, parts[part, START], parts[part, STOP], weights, active)
        count = int(chosen[0] >= 0)
    return count


@lean
def _heaviest(
    structure: Structure, start: int, stop: int, weights: np.ndarray, active: np.ndarray
) -> int:
    best, most = -1, -np.inf
    for member in range(start, stop):
        arm = np.uint64(structure.members[ARM, np.uint64(member)])
        if active[arm] and (weights[arm] > most or best < 0):
            best, most = signed(arm), weights[arm]
    return best


@lean
def _gather(
    structure: Structure, part: int, start: int, stop: int, weights: np.ndarray, active: np.ndarray
) -> int:
    """List the members worth taking in the row ORDER, with their weights in the row KEYS."""
    bases = structure.parts[part, BASES] != 0
    size = np.uint64(0)
    for member in range(start, stop):
        arm = np.uint64(structure.members[ARM, np.uint64(member)])
        structure.work[ORDER, size], structure.keys[KEYS, size] = member, weights[arm]
        size += np.uint64(active[arm] & (bases | (weights[arm] > 0)))
    return signed(size)


@lean
def _fill_groups(
    structure: Structure, part: int, weights: np.ndarray, active: np.ndarray, chosen: np.ndarray
) -> int:
    """Take each group's quota of heaviest arms, without sorting."""
    parts, members, links, work, keys, _ = structure
    count, stop = 0, parts[part, START]
    for group in range(parts[part, FIRST], parts[part, LAST], 2):
        start, stop, quota = stop, stop + links[group], links[group + 1]
        size = _gather(structure, part, start, stop, weights, active)
        cut, ties = _cut(keys, size, quota) if size > quota else (-np.inf, size)
        taken = np.uint64(0)
        for i in range(size):
            tied = keys[KEYS, i] == cut
            work[ORDER, taken] = work[ORDER, i]
            taken += np.uint64((keys[KEYS, i] > cut) | (tied & (ties > 0)))
            ties -= tied
        for i in range(min(signed(taken), quota)):
            chosen[count] = members[ARM, work[ORDER, i]]
            count += 1
    return count


@lean
def _cut(keys: np.ndarray, size: int, wanted: int) -> tuple[float, int]:
    """The `wanted`-th largest key, and how many keys equal to it are among the `wanted` largest.

    This is quickselect with no branch on the data in its inner loop.
    """
    source = KEYS
    while True:
        a, b, c = keys[source, size // 4], keys[source, size // 2], keys[source, 3 * size // 4]
        pivot = max(min(a, b), min(max(a, b), c))
        above = below = np.uint64(0)
        for i in range(size):
            key = keys[source, i]
            keys[ABOVE, above] = keys[BELOW, below] = key
            above += np.uint64(key > pivot)
            below += np.uint64(key < pivot)
        if wanted <= signed(above):
            source, size = ABOVE, signed(above)
        elif wanted <= size - signed(below):
            return pivot, wanted - signed(above)
        else:
            source, size, wanted = BELOW, signed(below), wanted - size + signed(below)


@lean
def _fill_in_order(
    general: bool | None,
    structure: Structure,
    part: int,
    weights: np.ndarray,
    active: np.ndarray,
    chosen: np.ndarray,
) -> int:
    """Try the arms from the heaviest down, and keep each that leaves the set independent."""
    if general is None:  # Numba then drops the rest unseen.
        return 0
    parts, members, _, work, keys, _ = structure
    size = _gather(structure, part, parts[part, START], parts[part, STOP], weights, active)
    _sort(work, keys, size)
    for place in range(parts[part, LAST]):
        work[OWNER, place] = work[SEEN, place] = -1
    count = 0
    for i in range(size):
        member = work[ORDER, i]
        chosen[count] = members[ARM, member]
        if parts[part, KIND] == GRAPHIC:
            count += _join(work, members[LEFT, member], members[RIGHT, member])
        elif parts[part, KIND] == TRANSVERSAL:
            count += _assign_slot(structure, member, count)
        else:
            count += ask(parts[part, FIRST], chosen, count + 1)
        if count == parts[part, RANK]:
            break
    return count


@lean
def _sort(work: np.ndarray, keys: np.ndarray, size: int) -> None:
    """Sort the row ORDER by falling key: a stable merge sort in the scratch rows."""
    order, spare_order, key, spare_key = ORDER, QUEUE, KEYS, ABOVE
    for start in range(0, size, 64):
        # In a short run, counting the keys that go first is quicker, as it is vectorised.
        stop = min(start + 64, size)
        for i in range(start, stop):
            place, own = start, keys[KEYS, i]
            for j in range(np.uint64(start), np.uint64(stop)):
                place += (keys[KEYS, j] > own) | ((keys[KEYS, j] == own) & (signed(j) < i))
            work[QUEUE, place], keys[ABOVE, place] = work[ORDER, i], own
    run = 64
    while run < size or spare_order != ORDER:
        for start in range(0, size, 2 * run):
            middle, stop = min(start + run, size), min(start + 2 * run, size)
            i, j = start, middle
            for place in range(start, stop):
                first = j == stop or (i < middle and keys[spare_key, i] >= keys[spare_key, j])
                taken = i if first else j
                work[order, place] = work[spare_order, taken]
                keys[key, place] = keys[spare_key, taken]
                i, j = i + first, j + 1 - first
        order, spare_order, key, spare_key = spare_order, order, spare_key, key
        run *= 2


@lean
def _join(work: np.ndarray, left: int, right: int) -> bool:
    """Join two nodes' trees unless they are one. A root's OWNER is minus the size of its tree."""
    while work[OWNER, left] >= 0:
        left = work[OWNER, left]
    while work[OWNER, right] >= 0:
        right = work[OWNER, right]
    if left == right:
        return False
    if work[OWNER, left] > work[OWNER, right]:
        left, right = right, left
    work[OWNER, left] += work[OWNER, right]
    work[OWNER, right] = left
    return True


@lean
def _assign_slot(structure: Structure, member: int, assigned: int) -> bool:
    """Give `member` a slot, moving others along an augmenting path found breadth first.

    A search marks slots with the number of arms assigned. The slots of a failed one can never lead
    to a free slot, so they get a mark above all others.
    """
    _, members, links, work, _, _ = structure
    mover, through, head, tail = member, -1, 0, 0
    while True:
        for link in range(members[LEFT, mover], members[RIGHT, mover]):
            slot = links[link]
            if work[OWNER, slot] < 0:
                while through >= 0:
                    work[OWNER, slot] = work[OWNER, through]
                    slot, through = through, work[CAME_FROM, through]
                work[OWNER, slot] = member
                return True
            if work[SEEN, slot] < assigned:
                work[SEEN, slot], work[CAME_FROM, slot], work[QUEUE, tail] = assigned, through, slot
                tail += 1
        if head == tail:
            for place in range(tail):
                work[SEEN, work[QUEUE, place]] = work.shape[1]
            return False
        through = work[QUEUE, head]
        mover, head = work[OWNER, through], head + 1
