"""Further outcomes, which are compared with the holdout's as the reward is, and never learnt from.

They follow a decision's outcome in the store, as a double for each.
"""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

import numpy as np

from quietarm._jit import lean
from quietarm.design.shares import metric_weights
from quietarm.live.accounts import person_cap, read_accounts, write_accounts
from quietarm.live.guardrails import Guardrails
from quietarm.live.holdout import GroupTotals, HoldoutTotals, add_reward, capped_reward
from quietarm.live.lift import ALPHA, Looks
from quietarm.live.tickets import HALTED, HELD_OUT, is_compared
from quietarm.privacy.noise import Noise
from quietarm.settings.base import Settings
from quietarm.store.records import LogEntry
from quietarm.store.tallies import Tallies

if TYPE_CHECKING:
    import polars as pl

_NOBODY, _NO_ACCOUNTS = np.zeros(0, np.int64), np.zeros((0, 2), np.int64)


@lean
def _add_values(
    totals: HoldoutTotals,
    roles: np.ndarray,
    values: np.ndarray,
    owners: np.ndarray,
    accounts: np.ndarray,
) -> None:
    for row in range(len(values)):
        if is_compared(roles[row]):
            group = int(roles[row] == HELD_OUT)
            value = min(max(values[row], totals.low), totals.low + totals.span)
            if len(owners):
                value = capped_reward(totals, group, value, accounts[owners[row]])
            add_reward(totals, group, value, values[row])


class MetricTotals:
    """`shares` of ε pay for all the metrics' totals, in the campaign and in the holdout.

    Attributes:
        looks: Each metric's totals, with what was public when they were released.
        guardrails: The limits on them, if there are any.
        nothing: What follows the outcome of a decision for which no metric was reported.
    """

    def __init__(self, settings: Settings, shares: tuple[float, float], worst_cost: float) -> None:
        weights, guarded = metric_weights(settings), settings.guardrails or ()
        self.looks: dict[str, Looks] = {}
        for name, (low, high) in (settings.metrics or {}).items():
            part = weights[name] / sum(weights.values())
            cap = person_cap(settings, name, high - low, worst_cost)
            totals = GroupTotals(
                settings, (low, high), (part * shares[0], part * shares[1]), cap, name
            )
            # Only an interval's low end can halt a campaign, and that has half of its α.
            alpha = min(ALPHA, 2 * ALPHA / len(guarded)) if totals.guarded else ALPHA
            self.looks[name] = Looks(totals, alpha)
        limits = settings.guardrails
        self.guardrails = Guardrails(limits, self.looks) if limits else None
        self.nothing = bytes(8 * len(self.looks))

    def without(self, outcomes: Sequence[bytes]) -> list[bytes]:
        """Outcomes as they would be with no metrics."""
        return [outcome[: -len(self.nothing)] for outcome in outcomes]

    def values(self, outcomes: Sequence[bytes]) -> np.ndarray:
        """The metrics that follow them, with a row for each."""
        ends = bytearray().join([outcome[-len(self.nothing) :] for outcome in outcomes])
        return np.frombuffer(ends).reshape(len(outcomes), len(self.looks))

    def logged(
        self, entries: list[LogEntry], frame_of: Callable[[list[LogEntry]], "pl.DataFrame"]
    ) -> "pl.DataFrame":
        """The table that `frame_of` makes of a log, with the metrics as they were reported."""
        outcomes, size = [each.outcome for each in entries], len(self.nothing)
        frame = frame_of([each._replace(outcome=each.outcome[:-size]) for each in entries])
        rows = np.searchsorted([each.id for each in entries], frame["id"].to_numpy())
        columns = zip(self.looks, self.values(outcomes)[rows].T, strict=True)
        return frame.with_columns(**{f"metric.{name}": column for name, column in columns})

    def close(
        self,
        ids: Sequence[int],
        roles: np.ndarray,
        values: np.ndarray,
        tallies: Tallies | None,
        noise: Noise,
        overtaken: int,
    ) -> bool:
        """`add` rows in order of id. The guardrails start afresh before the first after a halt.

        That release follows from ids alone, and each row is added on one side of it.
        """
        guards = self.guardrails
        if guards and (later := guards.first_after_halt(ids)) is not None:
            self.add(np.where(later, HALTED, roles), values, tallies)  # HALTED leaves a row out
            guards.start_afresh(noise, overtaken)
            roles = np.where(later, roles, HALTED)
        return self.add(roles, values, tallies)

    def add(self, roles: np.ndarray, values: np.ndarray, tallies: Tallies | None) -> bool:
        """Add closed decisions to the totals, and say whether a release is due."""
        roles = roles.astype(np.int64)
        for place, looks in enumerate(self.looks.values()):
            totals, column, name = looks.totals.totals(), values[:, place].copy(), b"m%d" % place
            if tallies is None:
                _add_values(totals, roles, column, _NOBODY, _NO_ACCOUNTS)
                continue
            accounts = read_accounts(tallies, name, totals.cap)
            _add_values(totals, roles, column, tallies.places, accounts)
            write_accounts(tallies, name, accounts)
        return any(looks.due for looks in self.looks.values())
