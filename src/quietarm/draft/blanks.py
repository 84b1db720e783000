"""What a blank means in the arm, the reward and the cost."""

from collections.abc import Iterator

import numpy as np

from quietarm._checks import shown
from quietarm.draft import vocabulary as usual
from quietarm.draft.arms import ArmRows
from quietarm.draft.columns import Column, sampled
from quietarm.draft.trial import TrialColumns
from quietarm.draft.vocabulary import rank
from quietarm.spec.rows import SKIP
from quietarm.tables import Table
from quietarm.tables.table import MOST_LEFT_OUT

NO_OFFER = "none"
Meaning = str | float


def _of_arm(table: Table, column: Column, blanks: np.ndarray, has_control: bool) -> Meaning:
    """No offer is the control, unless there is one already. No variant means not in the test."""
    is_offer = rank(column.name, (*usual.OFFERS, *usual.GIVEAWAYS, "treatment", "dose")) is not None
    if blanks.all():
        return SKIP
    arms = ArmRows(sampled(table.taken(~blanks)), [column.name])
    if len(arms.names) == 1:
        return 0.0 if column.numeric else NO_OFFER
    if has_control or arms.named_control() or not is_offer or blanks.mean() < 0.01:
        return SKIP
    return 0.0 if column.numeric else NO_OFFER


def _of_reward(table: Table, column: Column, blanks: np.ndarray, arms: ArmRows) -> Meaning:
    """Nothing happened, unless the column is a measurement or mostly writes that as 0."""
    zeros = (table.numbers(column.name, gaps=True) == 0).sum()
    if (arms.totals(blanks) == arms.sizes)[arms.sizes > MOST_LEFT_OUT * table.rows].any():
        return 0.0  # Such as clicks, for those who were sent nothing.
    is_known = rank(column.name, usual.REWARDS + usual.LOOSE_REWARDS) is not None
    is_measure = rank(column.name, usual.MEASURES) is not None
    is_measure |= blanks.mean() < 0.5 and not (is_known or column.is_flag)
    return SKIP if is_measure or zeros > blanks.sum() else 0.0


def _said(table: Table, column: str, text: str) -> Meaning:
    try:
        return float(text) if table.is_numeric(column) else text
    except ValueError:
        return text


def meanings(table: Table, found: TrialColumns) -> Iterator[tuple[str, Meaning, str | None]]:
    """Each column with blanks, what they mean, and the reason if that is a guess."""
    said = {table.column(column): text for column, text in found.roles.hints.blanks.items()}
    for name, text in said.items():
        yield name, _said(table, name, text), None
    if not found.roles.hints.guess_blanks:
        return
    has_control = bool(found.marked_control or found.held_out)
    for column in dict.fromkeys(filter(None, (*found.arm, found.reward, found.cost))):
        if column.name in said or not (blanks := table.blanks(column.name)).any():
            continue
        if column in found.arm:
            value = _of_arm(table, column, blanks, has_control)
            sense = "was not in the test" if value == SKIP else "was given nothing"
            other: Meaning = (0 if column.numeric else NO_OFFER) if value == SKIP else SKIP
        else:
            arms = ArmRows(table, [each.name for each in found.arm])
            value = _of_reward(table, column, blanks, arms) if column is found.reward else 0.0
            sense, other = ("has no known outcome", 0) if value == SKIP else ("counts as 0", SKIP)
        flag = f"--blank {shown(f'{column.name}={other}')}"
        left_out = ", and is left out" * (value == SKIP)
        reason = (
            f"A person with a blank {shown(column.name)} {sense}{left_out}. If not, use {flag}."
        )
        yield column.name, value, reason


def loss_warning(table: Table, found: TrialColumns, column: str, reason: str) -> str | None:
    """What it does to the comparison that many rows with a blank are left out."""
    blanks = table.blanks(column)
    if blanks.mean() <= MOST_LEFT_OUT:
        return None
    if column in [each.name for each in found.arm]:
        effect = "If they were the control, the arms cannot be compared with doing nothing."
    else:
        arms = ArmRows(table, [each.name for each in found.arm])
        shares = arms.totals(blanks) / arms.sizes
        effect = (
            f"That is {shares.min():.0%} to {shares.max():.0%} of each arm. If a blank means 0, "
            f"the means are {1 / max(1 - blanks.mean(), 1e-9):.3g} times too high."
        )
    return f"{shown(column)} is blank for {blanks.mean():.0%} of the people. {effect} {reason}"
