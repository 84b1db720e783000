"""Allocating a list as a whole: the money that it may take, and a private search for its price."""

import math
from typing import NamedTuple

import numpy as np

from quietarm.money.blocks import DEAREST, MEAN
from quietarm.money.budget import Budget
from quietarm.money.total_spend import TotalSpend
from quietarm.privacy.calibration import laplace
from quietarm.privacy.noise import Noise, geometric
from quietarm.privacy.totals import GRID

LEAST_LIST = 30  # people. A smaller batch is served as single decisions are.
# A list's own people set its price if its money is this many scales of the search's noise. Fewer
# will do where nothing else is known, or no later list can make up for an error.
_CLEAR, _BARELY_CLEAR = 25, 10
_MOST_LISTS = 30  # over which a person's ε is spread
_UNDER_DEADLINE = 0.2  # of what may be held under a hard cap, the share that any list may take


class ListTerms(NamedTuple):
    """What is decided about a list from public facts alone."""

    people: int  # who want money
    money: float  # that they are to cost
    room: float  # that they may hold
    part: float  # of the lists' ε, which each visit pays
    searched: bool  # whether half of that goes to a search for the price
    measured: bool  # whether their holds are released before any is funded


def terms_for(
    budget: Budget, spend: TotalSpend, people: int, decisions: int, part: float, *, priced: bool
) -> ListTerms | None:
    """The terms of a list, or None if they would change nothing. A `part` of 0 reads nobody."""
    blocks, to_come = spend.blocks, max(budget.pacer.to_come(decisions), people)
    mean, dearest = blocks.table[0, [MEAN, DEAREST]].tolist()
    if people * dearest < budget.spendable / 200:
        return None
    noise = blocks.noise(part) if part else math.inf
    money, room = people * budget.pacer.target(budget, decisions, people), _room(budget, 0.0)
    if budget.pacer.daily and not (budget.reserves.expected or spend.counts_days(budget)):
        # The day counts each decision at its worst. The few whom it admits share the list's money.
        share = max(min(budget.pacer.allowance(budget)[0] / people, 1.0), 1 / people)
        if share < 1:
            return ListTerms(people, money / share, room / share, 0.0, False, False)
    if not budget.pacer.people and money < blocks.unit:
        return None  # Nothing is left to share out, so its people wait or meet the stop.
    if spend.in_order and not budget.reserves.expected and (not decisions or spend.held(budget)):
        share = max(people / to_come, _UNDER_DEADLINE)  # The rest is for the lists that follow.
    else:
        share = 1.0
    scales = min(money, room * share) / max(2 * math.sqrt(2) * noise, 2 * blocks.unit)
    searched = scales >= (_CLEAR if spend.foresees and to_come > 2 * people else _BARELY_CLEAR)
    searched &= priced and min(money, room * share) < people * dearest
    noise *= 1 + searched
    measured = searched or spend.doubt_about(budget, people) >= 1.5 * noise
    room = _room(budget, noise if measured else people * dearest)
    budget.note_asked(int(people * mean * budget.terms.per_coin))
    if measured or room * share < people * mean or people > budget.pacer.to_come(decisions):
        return ListTerms(people, money, room * share, part, searched, measured)
    return None


def _room(budget: Budget, noise: float) -> float:
    return min(budget.reserves.list_room(budget, noise), budget.pacer.day_room(budget, noise))


def part_of_epsilon(budget: Budget, people: int, visits: int) -> float:
    """What a visit pays where people come back at will, and so may be in every list.

    It is 0 where nothing tells how many lists there will be.
    """
    lists = min(math.ceil(budget.pacer.people / people - 0.1), _MOST_LISTS)
    return bool(budget.pacer.people) / max(lists, visits)


def least_price(curves: np.ndarray, limits: np.ndarray, epsilon: float, noise: Noise) -> int:
    """The place of about the lowest price at which each curve is within its limit.

    A curve is a sum over visits, to which each adds from 0 to GRID at every price. Replacing one
    moves each price's miss by at most GRID. The least miss after geometric noise of scale 2·GRID/ε
    is then ε-DP: adding 2·GRID to the winner's draw keeps it the winner.
    """
    excess = (curves - np.minimum(limits, 2.0**61).astype(np.int64)[:, None]).max(axis=0)
    miss = np.maximum(excess, 0)
    miss[1:] = np.maximum(miss[1:], -excess[:-1])
    if epsilon < math.inf:
        miss -= geometric(noise, laplace("a list's price", 2 * GRID, epsilon).scale, len(miss))
    return int(miss.argmin())
