"""Only stores of versions 0.1 and 0.2 need this: their state and replies, as they are now."""

from typing import TYPE_CHECKING

import numpy as np

from quietarm.algorithms.planned_index.learner import first_ledger
from quietarm.live.tickets import HELD_OUT
from quietarm.money import blocks, funds
from quietarm.money.budget import Budget
from quietarm.money.meter import RESERVED

if TYPE_CHECKING:
    from quietarm.live.engine import Engine


def upgraded(old: dict[str, np.ndarray], engine: "Engine") -> dict[str, np.ndarray]:
    """The same state. Version 0.1 lacks some of the arrays, which then start afresh."""
    decisions, priced_at, most_held = old.get("paced", np.zeros(3, np.int64)).tolist()
    state = old | {
        "engine": np.append(old.get("ending", [0, 0]), decisions).astype(np.int64),
        "priced_at": np.array([priced_at]),
    }
    limits, marks = old.get("limits", np.zeros(12)), old.get("limits.marks", np.zeros((2, 0), int))
    if "limits" in old:
        state["calendar"] = limits[:6].copy()
    day_end, allowed, granted, _, unfunded, while_held = limits[6:]
    if engine.budget:
        counts = np.zeros_like(engine.budget.counts)
        counts[[funds.TERM, funds.SPENDABLE]] = old["public"]
        counts[[funds.ALLOWED, funds.GRANTED]] = allowed, granted
        counts[[funds.UNFUNDED, funds.UNFUNDED_WHILE_HELD]] = unfunded, while_held
        counts[funds.MOST_HELD] = most_held
        if "spend.counts" in old:
            counts[funds.FUNDED] = old["spend.counts"][0]
            state["spend.marks"] = old["spend.counts"][1:].copy()
            state |= _contextual_money(old, engine.budget)
        state |= {"budget.counts": counts, "budget.earlier_uses": marks[1].copy()}
        state |= {"day.ends": np.array([day_end, 0.0]), "day.uses": marks[[0, 0]]}
    if engine.caps and "caps" not in old:  # Without features, the learner's pulls served as uses.
        engine.caps.count_from(old["pulls"] if "pulls" in old else old["counts"][0])
    return state | (first_ledger(old) if "joint" in old else {})


def _contextual_money(old: dict[str, np.ndarray], budget: Budget) -> dict[str, np.ndarray]:
    """Open decisions make one block, and hold the user's guess. Plans had a column more."""
    table, pacing = budget.spend.state()["blocks.table"].copy(), {}
    table[0, blocks.OPEN] = old["meter"][RESERVED] // max(budget.terms.worst_round, 1)
    if "pacing" in old:
        pacing["pacing"] = np.column_stack([old["pacing"][:, :-1], np.zeros(len(old["pacing"]))])
    return pacing | {"blocks.table": table, "spend.plans": old["spend.plans"][:, :2].copy()}


def upgraded_reply(old: bytes, shown: int, holdout: bool, returning: bool) -> bytes:
    """A contextual reply had a row of doubles for each decision: the fields that are `shown`, any
    flag for the holdout, and the id if people may be `returning`."""
    rows = np.frombuffer(old).reshape(-1, shown + holdout + returning)
    roles = rows[:, shown] * (HELD_OUT + 1) if holdout else np.zeros(len(rows))
    ids = rows[:, -1].astype(np.int64).tobytes() if returning else b""
    return np.column_stack([rows[:, :shown], roles]).tobytes() + ids
