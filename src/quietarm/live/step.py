"""The compiled steps of every campaign, for one person or many.

A decision is: hold out, admit, choose, hold money, record. `decide_rows` returns to Python only
when it needs noise or a new plan, and is then called again.
"""

from typing import Any, NamedTuple

import numpy as np

from quietarm._jit import lean
from quietarm.live.chooser import choose_ahead, choose_now
from quietarm.live.holdout import Coin, HoldoutTotals, add_reward, is_held, people_seen
from quietarm.live.tickets import (
    HELD_OUT,
    HELD_OUT_UNCOVERED,
    UNCOVERED,
    UNFUNDED,
    TicketLayout,
    read_arms,
    write_arms,
)
from quietarm.money.caps import count_uses, needs_test
from quietarm.money.funds import Funds, cost_of, hold, is_granted, settle

# What `decide_rows` is to do: only work out chances; begin; choose again for the rest; go on.
LOOK, BEGIN, AGAIN, RESUME = range(4)
# Why it returned. MONEY_IN_DOUBT is for someone held out, whose probability depends on the money.
DONE, NOT_FINITE, NOTHING_ALLOWED, CAPS_DUE, MONEY_DUE, MONEY_IN_DOUBT, CHOICE_DUE = range(7)
# The entries of `progress`: the next row, the people from it on who want money, whether they have
# been refused, and one more than a row for which there would have been money.
ROW, WANTING, REFUSED, CLEARED = range(4)


class DecisionRules(NamedTuple):
    """What `decide_rows` needs of a campaign. A part that it lacks has empty arrays."""

    layout: TicketLayout
    funds: Funds
    coin: Coin
    cap_counts: np.ndarray
    capped: np.ndarray
    private_caps: bool
    control: np.ndarray
    serves_uncovered: bool  # whether the policy chooses for visits beyond those that are covered
    states_chances: bool  # whether anyone is told the probability of a held-out decision
    progress: np.ndarray
    arms: np.ndarray  # room for one decision's


class BookingRules(NamedTuple):
    """What `book_rows` needs of a campaign."""

    layout: TicketLayout
    funds: Funds
    costs: np.ndarray
    totals: HoldoutTotals
    reward_ends: np.ndarray
    default_reward: float
    spend_due: int  # the counts at which the spend and the holdout's totals are next released
    holdout_due: int
    arms: np.ndarray  # room for one decision's
    values: np.ndarray  # and for their rewards and costs


@lean
def _role(coin: Coin, words: np.ndarray, covered: np.ndarray, row: int, id: int) -> int:
    """A person's role before money is looked at, or 0 if they want some."""
    held = is_held(coin, words[row] if len(words) else np.uint64(id))
    if len(covered) and not covered[row]:
        return HELD_OUT_UNCOVERED if held else UNCOVERED
    return HELD_OUT if held else 0


@lean
def _allows_any(allowed: np.ndarray) -> bool:
    found = len(allowed) == 0
    for flag in allowed:
        if flag:
            return True
    return found


@lean
def _obstacle(rules: DecisionRules, row: int, given: bool) -> int:
    """What Python must settle before the policy may choose for a row, or DONE."""
    if given and needs_test(rules.cap_counts):
        return CAPS_DUE
    if (
        len(rules.funds.meter)
        and rules.progress[CLEARED] != row + 1
        and not is_granted(rules.funds)
    ):
        return MONEY_DUE if given else MONEY_IN_DOUBT
    return DONE


@lean
def _record(
    rules: DecisionRules, ticket: np.ndarray, role: int, offered: bool, given: bool
) -> None:
    """Hold money for the policy's choice, or put the control in its place."""
    layout = rules.layout
    if offered and given:
        count = read_arms(layout, ticket, rules.arms)
        count_uses(rules.cap_counts, rules.capped, rules.private_caps, rules.arms[:count])
        if len(rules.funds.meter):
            term = hold(rules.funds, rules.arms, count)
            role = role or term
    else:
        write_arms(layout, ticket, rules.control)
        if layout.probability >= 0:
            ticket[layout.probability] = ticket[layout.role] if offered else 1.0
        role = role or UNFUNDED
    ticket[layout.role] = role + layout.role_offset


@lean
def decide_rows(
    mode: int,
    rules: DecisionRules,
    arrays: Any,
    features: Any,
    predicted: Any,
    mask: np.ndarray,
    words: np.ndarray,
    covered: np.ndarray,
    first_id: int,
    table: np.ndarray,
    chances: np.ndarray,
) -> int:
    """Fill in a ticket for each row of `table`, until DONE or something else is needed.

    `mask` has a row for each person or one for all. `words` name people to the holdout's coin, and
    `covered` says whose visit the guarantee covers. Both are empty if nobody is named.
    """
    progress = rules.progress
    if mode <= BEGIN:
        progress[ROW] = progress[WANTING] = progress[REFUSED] = progress[CLEARED] = 0
        for row in range(len(table)):
            progress[WANTING] += _role(rules.coin, words, covered, row, first_id + row) == 0
    if mode != RESUME:
        bad = choose_ahead(
            arrays, features, predicted, mask, chances, table, first_id, progress[ROW]
        )
        if bad >= 0 or mode == LOOK:
            progress[ROW] = bad
            return NOT_FINITE if bad >= 0 else DONE
    for row in range(progress[ROW], len(table)):
        progress[ROW], id, allowed = row, first_id + row, mask[row % len(mask)]
        role = _role(rules.coin, words, covered, row, id)
        given = role != HELD_OUT and role != HELD_OUT_UNCOVERED
        # Whether the policy's choice is given, or would be but for the holdout's coin.
        offered = rules.serves_uncovered or role == 0 or role == HELD_OUT
        offered &= (given or rules.states_chances) and not progress[REFUSED]
        if offered and not _allows_any(allowed):
            if not len(rules.control):
                return NOTHING_ALLOWED
            offered = False
        if offered:
            obstacle = _obstacle(rules, row, given)
            if obstacle != DONE or not choose_now(arrays, allowed, table[row], id, given):
                return obstacle or CHOICE_DUE
        _record(rules, table[row], role, offered, given)
        progress[WANTING] -= role == 0
    return DONE


@lean
def book_rows(rules: BookingRules, table: np.ndarray, outcomes: np.ndarray) -> bool:
    """Settle closed decisions and add them to the totals. Says whether a total's release is due."""
    layout, ends, values, due = rules.layout, rules.reward_ends, rules.values, False
    slots, has_money = outcomes.shape[1] // 2, len(rules.funds.meter) > 0
    for row in range(len(table)):
        role, whole = int(table[row, layout.role]) - layout.role_offset, 0.0
        count = read_arms(layout, table[row], rules.arms)
        for slot in range(count):
            arm, reward = rules.arms[slot], outcomes[row, slot]
            clipped = min(max(reward, ends[0, arm]), ends[1, arm])
            whole += reward if rules.totals.reach else clipped  # a device's noise must average out
            if has_money:
                values[1, slot] = cost_of(rules.costs, arm, clipped, outcomes[row, slots + slot])
        if has_money and role >= 0:
            due |= settle(rules.funds, role, rules.arms, count, values) >= rules.spend_due
        if layout.probability >= 0 and not table[row, layout.probability]:
            whole = rules.default_reward
        if role != UNCOVERED and role != HELD_OUT_UNCOVERED:
            add_reward(rules.totals, int(role == HELD_OUT), whole)
    return due or people_seen(rules.totals) >= rules.holdout_due
