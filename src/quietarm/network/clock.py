"""Which sync a site acts on, given a clock that may be wrong for a while."""

from quietarm.network.schedule import SyncSchedule


class CheckedClock:
    """Follows the clock by up to `step` syncs at a poll. A longer jump must first be confirmed.

    A party confirms a time by answering a request that bears it, since it answers none that is
    far from its own.
    """

    def __init__(self, schedule: SyncSchedule, step: int) -> None:
        self._schedule, self._step = schedule, step
        self.due = 0
        self.trouble: str | None = None
        self._confirmed: int | None = None

    def read(self, now: float) -> int:
        """The latest sync that is taken to be due."""
        seen, self.trouble = self._schedule.due(now), None
        if seen <= self.due + self._step or seen == self._confirmed:
            self.due = seen
        elif seen > self.due + 1:
            self.trouble = (
                f"its clock jumped from sync {self.due} to sync {seen} between two polls, so it "
                "waits until another party confirms the time"
            )
        return self.due

    def confirm(self, now: float) -> None:
        """Note that another party has answered a request made at this time."""
        self._confirmed = self._schedule.due(now)
