"""A campaign at one moment, in words: its state, what it has done, and what needs attention."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from enum import StrEnum
from functools import cached_property
from typing import Any

from quietarm.live.results import Interval, Readout
from quietarm.live.status import Status
from quietarm.report.formats import percent
from quietarm.report.phrases import NOT_KNOWN, Units, duration, known, plain, when

COPY_WARNING = (
    "This store is a copy or a restored backup. If it is used further, people whose feedback the "
    "original had released spend their privacy twice. If it was moved with nothing lost, run "
    "`quietarm confirm STORE --moved`."
)
LONGEST_QUIET = 2 * 86_400  # seconds; a list that is sent each night stays well within it


class CampaignState(StrEnum):
    """Whether a campaign still makes offers."""

    RUNNING = "Running"
    HALTED = "Halted by a guardrail"
    STOPPED = "Stopped for lack of money"
    AT_HORIZON = "At its horizon"
    ENDED = "Ended"
    FINISHED = "Finished"


@dataclass(frozen=True)
class CampaignView:
    """What every page and command describes. `time` is the campaign's, in seconds since 1970.

    `cautions` are warnings about where it runs, such as its store or its clock.
    """

    status: Status
    readout: Readout
    time: float
    cautions: Sequence[str] = ()

    @property
    def progress(self) -> dict[str, Any]:
        """The fields of the bandit's progress."""
        return self.status.progress

    @cached_property
    def units(self) -> Units:
        """The spec's units."""
        return Units(**self.status.units or {})

    @property
    def spend(self) -> Interval | None:
        """The spend so far, if a release has measured it."""
        return known(self.readout.spend)

    @property
    def absent(self) -> str:
        """What stands for a figure that is not measured, and in a final readout never will be."""
        return NOT_KNOWN.removesuffix(" yet") if self.readout.final else NOT_KNOWN

    @property
    def date(self) -> str:
        """The time, in the zone of the campaign's other times."""
        other = self.progress["last_decision"] or self.progress["ends"]
        zone = datetime.fromisoformat(other).tzinfo if other else UTC
        return when(datetime.fromtimestamp(self.time, zone))

    def since(self, moment: str) -> float:
        """The seconds that have passed since a time."""
        return self.time - datetime.fromisoformat(moment).timestamp()

    @cached_property
    def state(self) -> CampaignState:
        """The first reason that it makes no more offers, if there is one."""
        progress = self.progress
        if progress["finished"]:
            return CampaignState.FINISHED
        if progress["ends"] and self.since(progress["ends"]) >= 0:
            return CampaignState.ENDED
        if self.status.kind == "budgeted" and progress["decisions"] == progress["horizon"]:
            return CampaignState.AT_HORIZON
        if progress.get("halted"):
            return CampaignState.HALTED
        return CampaignState.STOPPED if progress["stopped"] else CampaignState.RUNNING

    @property
    def is_over(self) -> bool:
        """Whether more money would not make it go on."""
        return self.state not in (
            CampaignState.RUNNING,
            CampaignState.HALTED,
            CampaignState.STOPPED,
        )

    @property
    def is_quiet(self) -> bool:
        """Whether it is running, but has long had no request."""
        last = self.progress["last_decision"]
        return self.state is CampaignState.RUNNING and bool(
            last and self.since(last) > LONGEST_QUIET
        )

    def activity(self) -> list[str]:
        """How many decisions there have been, the time of the last, and the end."""
        progress = self.progress
        count, horizon = progress["decisions"], progress["horizon"]
        planned = f" of {horizon:,}" if horizon else ""
        still_open = f", {progress['open']:,} still open" if progress["open"] else ""
        lines = [f"{count:,}{planned} decision{'s' * ((horizon or count) != 1)} made{still_open}."]
        if last := progress["last_decision"]:
            lines.append(f"The last was {duration(self.since(last))} ago, on {when(last)}.")
        if (ends := progress["ends"]) and not progress["finished"]:
            lines.append(f"It {'ends' if self.since(ends) < 0 else 'ended'} on {when(ends)}.")
        return lines

    def privacy(self) -> str:
        """The guarantee in a few words."""
        if not (guarantee := self.status.guarantee).private:
            return "No guarantee holds."
        return f"The campaign is differentially private, with ε = {plain(guarantee.epsilon, 4)}."

    def workings(self) -> list[str]:
        """Which arms are not given, and when the model learns."""
        progress = self.progress
        lines = [
            f"{label}: {', '.join(map(str, progress[name]))}."
            for name, label in (("paused", "Paused"), ("capped", "At their caps"))
            if progress[name]
        ]
        if (due := progress.get("next_release")) and not progress["finished"]:
            lines.append(f"The model next learns when {due:,} decisions have closed.")
        if "sync_due" in progress:
            learnt, due = (progress[name] or "none" for name in ("sync_learnt", "sync_due"))
            lines.append(f"The federation's latest sync: {due}. The latest learnt from: {learnt}.")
        return lines

    @cached_property
    def warnings(self) -> list[str]:
        """What needs attention. The first sentence of each is the fact, and the rest the remedy."""
        progress, found = self.progress, self._money_warnings()
        if self.is_quiet:
            found.append(
                f"No decision has been made for {duration(self.since(progress['last_decision']))}. "
                "Check that the callers still reach the campaign."
            )
        found += progress["warnings"]
        if not self.status.guarantee.private:
            found.append("No privacy guarantee holds, so figures may reveal what a person did.")
        if unreachable := progress.get("unreachable"):
            found.append(f"{unreachable:,} of the federation's parties cannot be reached.")
        return [*found, *self.cautions]

    @property
    def warning_facts(self) -> list[str]:
        """The same without their remedies, which are the operator's business."""
        return [warning.partition(". ")[0].removesuffix(".") + "." for warning in self.warnings]

    def _money_warnings(self) -> list[str]:
        progress, units, found = self.progress, self.units, []
        if (
            self.spend
            and progress["budget"]
            and (over := self.spend.guess() - progress["budget"]) > 0
        ):
            found.append(f"The spend is about {units.cash(over)} over the budget.")
        if self.state is CampaignState.STOPPED:
            found.append(
                "Offers have stopped, as the money is used up. Top up to go on, as with "
                "`quietarm budget --top-up`."
            )
        if unfunded := progress["unfunded"]:
            share = percent(unfunded / progress["decisions"])
            found.append(f"{unfunded:,} {units.people} ({share}) got no offer for want of money.")
        if refused := progress["refused"]:
            were = "request was" if refused == 1 else "requests were"
            found.append(f"{refused:,} {were} refused for want of money.")
        return found


def view_of(bandit: Any, status: Status, *, is_copy: bool = False) -> CampaignView:
    """A bandit's view. Call it in the transaction in which `status` was read."""
    tracker = bandit.tracker
    caution = COPY_WARNING if is_copy or tracker.restored else tracker.clock_trouble()
    return CampaignView(status, bandit.readout(), tracker.now(), [caution] if caution else [])
