"""The compiled steps of every campaign, for one person or many.

A decision is: hold out, admit, choose, hold money, record. `decide_rows` returns to Python only
when it needs noise or a new plan, and is then called again.
"""

from typing import Any, NamedTuple

import numpy as np

from quietarm._jit import lean
from quietarm.live.chooser import best_predicted, choose_ahead, choose_now
from quietarm.live.holdout import (
    Coin,
    HoldoutTotals,
    add_reward,
    capped_reward,
    is_held,
    people_seen,
)
from quietarm.live.tickets import (
    HALTED,
    HELD_OUT,
    HELD_OUT_UNCOVERED,
    UNCOVERED,
    UNFUNDED,
    TicketLayout,
    is_compared,
    read_arms,
    write_arms,
)
from quietarm.money.blocks import add_hold, hold_of
from quietarm.money.caps import count_uses, needs_test
from quietarm.money.funds import RETURNED, UNLEARNT, Funds, cost_of, hold, is_granted, settle
from quietarm.money.units import cost_units

# What `decide_rows` is to do: only work out chances; only choose, and add up what that would hold;
# begin; go on.
LOOK, MEASURE, BEGIN, RESUME = range(4)
# Why it returned. MONEY_IN_DOUBT is for someone held out, whose probability depends on the money.
DONE, NOT_FINITE, NOTHING_ALLOWED, CAPS_DUE, MONEY_DUE, MONEY_IN_DOUBT, CHOICE_DUE = range(7)
# The entries of `progress`: the next row, the people from it on who want money, whether they have
# been refused, one more than a row for which there would have been money, and how many are done.
ROW, WANTING, REFUSED, CLEARED, TURN = range(5)
# The flags of a visit: whether the learner may see it, and whether a total of holds may.
LEARNT, COUNTED = 1, 2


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
    serves_returning: bool  # whether those may have money too, as their people have caps
    states_chances: bool  # whether anyone is told the probability of a held-out decision
    follows_predictions: bool  # whether the holdout does, in place of getting the control
    halted: bool
    progress: np.ndarray
    arms: np.ndarray  # room for one decision's
    order: np.ndarray  # in which the rows are served, if not their own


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
    owners: np.ndarray  # where people have caps, each row's place in the next two
    paid: np.ndarray  # each person's, in money units
    accounts: np.ndarray  # each person's, as the holdout keeps it


@lean
def _role(rules: DecisionRules, words: np.ndarray, visits: np.ndarray, row: int, id: int) -> int:
    """A person's role before money is looked at. It is not negative if they want some."""
    if rules.halted:
        return HALTED
    held = is_held(rules.coin, words[row] if len(words) else np.uint64(id))
    if not len(visits) or visits[row] & LEARNT:
        return HELD_OUT if held else 0
    if rules.serves_returning:
        return HELD_OUT if held else UNLEARNT
    return HELD_OUT_UNCOVERED if held else UNCOVERED


@lean
def _add_hold(rules: DecisionRules, visits: np.ndarray, row: int, ticket: np.ndarray) -> None:
    layout, rates, amount = rules.layout, rules.funds.blocks.rates, 0.0
    if len(rates) and (not len(visits) or visits[row] & COUNTED):
        for slot in range(read_arms(layout, ticket, rules.arms)):
            end = layout.first_slot + (slot + 1) * layout.slot_width
            amount += hold_of(rates, rules.arms[slot], ticket, end)
        add_hold(rules.funds.blocks, amount)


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
            funded = hold(rules.funds, rules.arms, count)
            role += funded * (role >= 0)
    else:
        write_arms(layout, ticket, rules.control)
        if layout.probability >= 0:
            ticket[layout.probability] = ticket[layout.role] if offered else 1.0
        if role == UNCOVERED and len(rules.funds.meter) and not rules.serves_uncovered:
            rules.funds.counts[RETURNED] += 1
        role = UNFUNDED if role >= 0 else role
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
    visits: np.ndarray,
    first_id: int,
    table: np.ndarray,
    chances: np.ndarray,
) -> int:
    """Fill in a ticket for each row of `table`, until DONE or something else is needed.

    `mask` has a row for each person or one for all. `words` name people to the holdout's coin, and
    `visits` has each one's flags. Both may be empty, as they are if nobody is named.
    """
    progress = rules.progress
    if mode != RESUME:
        bad = choose_ahead(arrays, features, predicted, mask, chances, table, first_id)
        progress[ROW] = bad
        if bad >= 0 or mode == LOOK:
            return NOT_FINITE if bad >= 0 else DONE
        progress[TURN] = progress[WANTING] = progress[REFUSED] = progress[CLEARED] = 0
        for row in range(len(table)):
            wants = _role(rules, words, visits, row, first_id + row) >= 0
            progress[WANTING] += wants
            if wants and mode == MEASURE:
                _add_hold(rules, visits, row, table[row])
    for turn in range(progress[TURN], len(table) * (mode != MEASURE)):
        row = rules.order[turn] if len(rules.order) else turn
        progress[TURN], progress[ROW], id, allowed = (
            turn,
            row,
            first_id + row,
            mask[row % len(mask)],
        )
        role = _role(rules, words, visits, row, id)
        given = role != HELD_OUT and role != HELD_OUT_UNCOVERED and role != HALTED
        # Whether the policy's choice is given, or would be but for the holdout's coin.
        offered = rules.serves_uncovered or role >= 0 or role == HELD_OUT
        offered &= (given or rules.states_chances) and not (progress[REFUSED] or rules.halted)
        if offered and not _allows_any(allowed):
            if not len(rules.control):
                return NOTHING_ALLOWED
            offered = False
        if offered:
            obstacle = _obstacle(rules, row, given)
            if obstacle != DONE or not choose_now(arrays, allowed, table[row], id, given):
                return obstacle or CHOICE_DUE
            if role >= 0:
                _add_hold(rules, visits, row, table[row])
        _record(rules, table[row], role, offered, given)
        if rules.follows_predictions and not given:
            table[row, rules.layout.first_slot] = best_predicted(predicted, row, allowed)
        progress[WANTING] -= role >= 0
    return DONE


@lean
def flag_wanting(rules: DecisionRules, words: Any, visits: Any, first_id: int, out: Any) -> None:
    """Flag the rows that want money."""
    for row in range(len(out)):
        out[row] = _role(rules, words, visits, row, first_id + row) >= 0


@lean
def book_rows(rules: BookingRules, table: np.ndarray, outcomes: np.ndarray) -> bool:
    """Settle closed decisions and add them to the totals. Says whether a total's release is due."""
    layout, ends, values, due = rules.layout, rules.reward_ends, rules.values, False
    slots, has_money = outcomes.shape[1] // 2, len(rules.funds.meter) > 0
    for row in range(len(table)):
        role, whole = int(table[row, layout.role]) - layout.role_offset, 0.0
        count, reported = read_arms(layout, table[row], rules.arms), 0.0
        for slot in range(count):
            arm, reward = rules.arms[slot], outcomes[row, slot]
            clipped = min(max(reward, ends[0, arm]), ends[1, arm])
            whole += reward if rules.totals.reach else clipped  # a device's noise must average out
            reported += reward
            if has_money:
                values[1, slot] = cost_of(rules.costs, arm, clipped, outcomes[row, slots + slot])
            if has_money and role >= 0 and len(rules.owners):
                rules.paid[rules.owners[row]] += cost_units(values[1, slot], rules.funds.per_coin)
        if has_money and role >= 0:
            due |= settle(rules.funds, role, rules.arms, count, values) >= rules.spend_due
        if layout.probability >= 0 and not table[row, layout.probability]:
            whole = reported = rules.default_reward
        if is_compared(role):
            group = int(role == HELD_OUT)
            if len(rules.owners):
                whole = capped_reward(rules.totals, group, whole, rules.accounts[rules.owners[row]])
            add_reward(rules.totals, group, whole, reported)
    return due or people_seen(rules.totals) >= rules.holdout_due
