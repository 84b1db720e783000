"""Limits on how far a campaign may raise its metrics. They read releases only.

A campaign halts when the whole interval of a metric's rise is above its limit. Those intervals hold
together however many releases there are, so a campaign that keeps to its limits halts with a chance
of at most 5%.
"""

import math
from collections.abc import Mapping

import numpy as np

from quietarm._display import figure
from quietarm.live.lift import Looks

_MANY = 0.02  # the share of unanswered decisions from which a limit is hard to watch


class Guardrails:
    """After the operator has resumed, a limit is held against later releases alone."""

    def __init__(self, limits: Mapping[str, float], looks: Mapping[str, Looks]) -> None:
        self._limits, self._looks = limits, [looks[name] for name in limits]
        self._since = np.array([each.totals.mark() for each in self._looks])
        self._breaches = np.full((len(limits), 3), np.nan)  # the intervals behind a halt
        self._halted_at = np.zeros(1, np.int64)  # the decisions before the latest one

    @property
    def breached(self) -> tuple[str, ...]:
        """The metrics for which the campaign is halted now."""
        pairs = zip(self._limits, self._breaches[:, 1].tolist(), strict=True)
        return tuple(name for name, low in pairs if not math.isnan(low))

    def watch(self, looks: Looks, decisions: int) -> None:
        """Halt if a metric's latest release shows that it has passed its limit."""
        place, name = self._looks.index(looks), str(looks.totals.metric)
        rise = looks.on_the_way(since=self._since[place]).interval
        if rise.low > self._limits[name] and name not in self.breached:
            if not self.breached:
                self._halted_at[0] = decisions
            self._breaches[place] = rise.guess(), rise.low, rise.high

    def resume(self) -> None:
        """Go on, and set aside the releases so far."""
        if self.breached:
            self._since[:] = [each.totals.mark() for each in self._looks]
            self._breaches[:] = np.nan

    def notes(self) -> list[str]:
        """Why the campaign is halted, or that it has been."""
        at = f"after {self._halted_at.item():,} decisions"
        found = [
            f"The campaign was halted {at}, as {name} is higher than in the holdout by "
            f"{figure(value)} a person ({figure(low)} to {figure(high)}), where the limit is "
            f"{figure(limit)}."
            for (name, limit), (value, low, high) in zip(
                self._limits.items(), self._breaches.tolist(), strict=True
            )
            if not math.isnan(low)
        ]
        resumed = f"The campaign was halted {at}, and the operator has resumed it."
        return found or [resumed] * bool(self._halted_at.item())

    def warnings(self) -> list[str]:
        """What the operator should know: of a halt, or of a limit that cannot be watched."""
        if self.breached:
            remedy = "Everyone gets what the holdout gets, until the operator resumes it."
            return [f"{note} {remedy}" for note in self.notes()]
        return [
            f"The guardrail on {name} may miss harm, as many people have not answered while later "
            "ones have. Answer or cancel their decisions, or give the campaign a deadline."
            for name, looks in zip(self._limits, self._looks, strict=True)
            if looks.overtaken > _MANY * sum(looks.totals.people())
        ]

    def state(self) -> dict[str, np.ndarray]:
        """Everything that changes."""
        return {"guard.since": self._since, "guard": self._breaches, "guard.at": self._halted_at}

    def restore(self, state: Mapping[str, np.ndarray]) -> None:
        """Take on what `state` gave."""
        self._since, self._breaches = state["guard.since"], state["guard"]
        self._halted_at = state["guard.at"]
