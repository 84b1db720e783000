"""A budgeted bandit's estimates, and its operator's log."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from quietarm._values import Arm
from quietarm.live.budgeted.tickets import BudgetedTickets, split_note
from quietarm.live.chooser import ArmFindings
from quietarm.live.order import AnswerOrder
from quietarm.live.results import ArmEstimate
from quietarm.releases.arms import COST, REWARD
from quietarm.releases.ladders import along_ladders
from quietarm.releases.outcomes import ADAPTIVITY, with_missing
from quietarm.store.records import LogEntry

if TYPE_CHECKING:
    import polars as pl

    from quietarm.live.budgeted.chooser import BudgetedChooser

_AVERAGES = (
    "An arm's reward is the mean among the people whom the policy gave it to, as far as they have "
    "been released."
)
_RESTRICTED = "Arms are not ranked, as some went to different people, who were allowed no others."
_NO_BATCHES = "Arms are not ranked, as this policy cannot compare them at the same times."


def estimates(chooser: "BudgetedChooser", active: np.ndarray) -> dict[Arm, ArmEstimate]:
    """What the policy has learnt of each arm, from releases."""
    measured, design = chooser.learner.measured(), chooser.design
    ranges, tied = (design.low, design.high), design.calibration.tied
    found, contradicted = along_ladders(measured, chooser.ladders, *ranges, tied)
    columns = [chooser.in_units(row, found[row]) for row in (REWARD, COST)]
    counts = (each.tolist() for each in (measured.counts, chooser.learner.pulls, ~active))
    arms = dict(zip(chooser.arms, map(ArmEstimate, *columns, *counts), strict=True))
    for number, (ladder, flag) in enumerate(zip(design.ladders, contradicted, strict=True)):
        for rung, arm in enumerate(ladder):
            arms[arm] = replace(arms[arm], ladder=number, rung=rung, out_of_order=flag)
    return arms


def arm_findings(chooser: "BudgetedChooser", order: AnswerOrder) -> ArmFindings:
    """For each arm, how often the policy chose it, and those people's mean reward and cost."""
    learner, low = chooser.learner, chooser.design.low
    found, span, notes = learner.outcomes(), chooser.design.high - low, [_AVERAGES]
    overtaken = np.minimum(found.awaited, order.most)
    missing = np.where(found.counts, overtaken / np.maximum(found.counts + overtaken, 1), 1.0)
    ends = with_missing(found.means, 2 * ADAPTIVITY * np.sqrt(found.variances), missing)
    ends = low + span * np.where(span > 0, ends, 0)
    rewards, costs = (chooser.in_units(row, ends[:, row]) for row in (REWARD, COST))
    comparison = learner.compared(in_order=order.in_order)
    if chooser.warm:
        notes.append(f"Past rows are {'not ' * bool(comparison)}counted.")
    if comparison is None or chooser.restricted[0]:
        notes.append(_NO_BATCHES if comparison is None else _RESTRICTED)
        comparison = None
    else:
        comparison = comparison._replace(
            means=np.where(learner.pulls, low[REWARD] + span[REWARD] * comparison.means, np.nan),
            own=span[REWARD] ** 2 * (comparison.own + missing**2 / 8),
            shared=span[REWARD, :, None] * comparison.shared,
        )
    people, released = learner.pulls.tolist(), found.counts.tolist()
    return ArmFindings(people, rewards, notes, comparison, released, costs)


def log_frame(tickets: BudgetedTickets, entries: Sequence[LogEntry]) -> "pl.DataFrame":
    """A row for each arm of each decision."""
    import polars as pl

    rows = []
    for id, ticket, outcome, answered in entries:
        _, arms, _, held, _ = tickets.read(ticket)
        time, *chances = np.frombuffer(split_note(ticket)[1]).tolist() or [None] * (len(arms) + 1)
        values = zip(arms, *np.frombuffer(outcome).reshape(2, -1).tolist(), chances, strict=True)
        rows += [
            (id, str(arm), reward, cost, answered, time, chance, held)
            for arm, reward, cost, chance in values
        ]
    schema = {"id": int, "arm": str, "reward": float, "cost": float, "answered": bool}
    schema |= {"time": float, "propensity": float, "holdout": bool}
    return pl.DataFrame(rows, schema, orient="row").with_columns(
        (pl.col("time") * 1e6).cast(pl.Int64).cast(pl.Datetime("us", "UTC")),
        pl.col("propensity").fill_nan(None),
    )
