"""Limits on how far a campaign may raise its metrics. They read releases only.

A campaign halts when the whole interval of a metric's rise is above its limit. Those intervals hold
together however many releases there are, so a campaign that keeps to its limits halts with a chance
of at most 5%.
"""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from quietarm._display import figure
from quietarm.live.lift import Looks
from quietarm.live.tickets import HALTED
from quietarm.privacy.noise import Noise

_MANY = 0.02  # the share of unanswered decisions from which a limit is hard to watch
# The decisions that were made before the latest halt, and before its end. Those of earlier halts.
# Those of any halt that have closed. Whether the first decision after a halt has yet to close.
_BEGAN, _ENDED, _EARLIER, _CLOSED, _WAITS = range(5)


class Guardrails:
    """After a resume, limits are held against all that closes from the first new decision on.

    With a deadline, that is the new decisions alone. Without one, it includes any from before the
    halt that are answered later still, which share their batches.
    """

    def __init__(self, limits: Mapping[str, float], looks: Mapping[str, Looks]) -> None:
        self._limits, self._looks = limits, [looks[name] for name in limits]
        self._since = np.array([each.totals.mark() for each in self._looks])
        self._breaches = np.full((len(limits), 3), np.nan)  # the intervals behind a halt
        self._halts = np.zeros(_WAITS + 1, np.int64)

    @property
    def breached(self) -> tuple[str, ...]:
        """The metrics for which the campaign is halted now."""
        pairs = zip(self._limits, self._breaches[:, 1].tolist(), strict=True)
        return tuple(name for name, low in pairs if not math.isnan(low))

    @property
    def has_halted(self) -> bool:
        """Whether the campaign is halted, or ever was."""
        return bool(self._halts.item(_BEGAN))

    def watch(self, looks: Looks, decisions: int) -> None:
        """Halt if a metric's latest release shows that it has passed its limit."""
        place, name = self._looks.index(looks), str(looks.totals.metric)
        rise = looks.on_the_way(since=self._since[place]).interval
        if rise.low > self._limits[name] and name not in self.breached and not self._halts[_WAITS]:
            if not self.breached:
                self._halts[_EARLIER] += self._halts[_ENDED] - self._halts[_BEGAN]
                self._halts[[_BEGAN, _ENDED]] = decisions
            self._breaches[place] = rise.guess(), rise.low, rise.high

    def resume(self, decisions: int) -> None:
        """Go on. The decisions so far may still be open, so `start_afresh` sets them aside."""
        self._halts[[_ENDED, _WAITS]], self._breaches[:] = (decisions, True), np.nan

    def first_after_halt(self, ids: Sequence[int]) -> np.ndarray | None:
        """Which of these, once sorted, came after the halt, if they are the first such to close."""
        if self._halts[_WAITS] and (later := np.sort(ids) > self._halts[_ENDED]).any():
            return later
        return None

    def start_afresh(self, noise: Noise, overtaken: int) -> None:
        """Release all that has closed, and judge only what closes from now on."""
        for looks in self._looks:
            looks.totals.flush(noise)
            looks.note(overtaken, None, final=False)
            looks.waits_until = 0
        self._since[:], self._halts[_WAITS] = [each.totals.mark() for each in self._looks], False

    def without_halts(
        self, ids: Sequence[int], roles: np.ndarray, closed: int
    ) -> tuple[int, int] | None:
        """The last of some closing ids, and the closed count, had no decision been made in a halt.

        An id from before an earlier halt comes out too low, but a later one has closed by then.
        """
        if not self.has_halted:
            return None
        halted = roles == HALTED
        self._halts[_CLOSED] += halted.sum()
        began, ended, earlier, gone, _ = self._halts.tolist()
        last = int(np.asarray(ids)[~halted].max(initial=0))
        return last - earlier - (ended - began) * (last > ended), closed - gone

    def notes(self) -> list[str]:
        """Why the campaign is halted, or that it has been."""
        at = f"after {self._halts[_BEGAN]:,} decisions"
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
        return found or [resumed] * self.has_halted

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
        return {"guard.since": self._since, "guard": self._breaches, "halts": self._halts}

    def restore(self, state: Mapping[str, np.ndarray]) -> None:
        """Take on what `state` gave."""
        self._since, self._breaches = state["guard.since"], state["guard"]
        self._halts = state["halts"]
