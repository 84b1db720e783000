"""A budgeted bandit's estimates, and its operator's log."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from quietarm._values import Arm
from quietarm.live.budgeted.chooser import BudgetedChooser
from quietarm.live.budgeted.tickets import BudgetedTickets, split_note
from quietarm.live.results import ArmEstimate
from quietarm.releases.arms import COST, REWARD
from quietarm.store.records import LogEntry

if TYPE_CHECKING:
    import polars as pl


def estimates(chooser: BudgetedChooser, active: np.ndarray) -> dict[Arm, ArmEstimate]:
    """What releases say of each arm."""
    counts = chooser.learner.measured().counts, chooser.learner.pulls, ~active
    columns = chooser.intervals(REWARD), chooser.intervals(COST), *(x.tolist() for x in counts)
    return dict(zip(chooser.arms, map(ArmEstimate, *columns), strict=True))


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
