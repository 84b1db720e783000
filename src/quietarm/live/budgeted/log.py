"""The operator's log of a budgeted bandit, and the note that a ticket carries for it."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from quietarm.live.engine import HELD_OUT
from quietarm.store.records import LogEntry

if TYPE_CHECKING:
    import polars as pl


def with_note(ticket: bytes, time: float, chances: np.ndarray) -> bytes:
    """A ticket, then its time and each arm's chance, then minus the number of those."""
    return ticket + np.append(time, chances).tobytes() + np.int64(-1 - len(chances)).tobytes()


def split_note(ticket: bytes) -> tuple[bytes, bytes]:
    """A ticket and its note. Without a note it ends in an arm's number, which is not negative."""
    size = -min(int.from_bytes(ticket[-8:], "little", signed=True), 0) * 8
    return (ticket[: -size - 8], ticket[-size - 8 : -8]) if size else (ticket, b"")


def log_frame(entries: Sequence[LogEntry], arms_of: Callable[[bytes], Any]) -> "pl.DataFrame":
    """A row for each arm of each decision."""
    import polars as pl

    rows = []
    for id, ticket, outcome, answered in entries:
        arms, held = arms_of(ticket), memoryview(ticket).cast("q")[0] == HELD_OUT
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
