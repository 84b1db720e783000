"""When syncs happen. They follow the clock, so no site's traffic or data can move them."""

import math
from bisect import bisect_right
from datetime import UTC, datetime
from functools import cached_property
from itertools import pairwise
from typing import Literal, Self

from pydantic import AwareDatetime, field_validator, model_validator

from quietarm.algorithms.contextual.schedule import PRIVATE_SYNCS
from quietarm.errors import InvalidInput
from quietarm.spec.common import Count, Positive
from quietarm.spec.load import Spec

MOST_SYNCS = 1000
_POWERS = {"even": 1.0, "growing": 2.2}


class SyncSchedule(Spec):
    """`[schedule]`: `syncs` moments after `start`, the last at `end`, numbered from 1.

    A site asks for messages every `poll` seconds. A roster waits `patience` seconds for a missing
    site. Both default to a part of the shortest gap between syncs. An amendment that moves the
    end lists the `moments`, since `spacing` then no longer gives them.
    """

    start: AwareDatetime
    end: AwareDatetime
    syncs: Count = PRIVATE_SYNCS
    spacing: Literal["growing", "even"] = "growing"
    poll: Positive | None = None
    patience: Positive | None = None
    moments: list[AwareDatetime] | None = None

    @field_validator("start", "end")
    @classmethod
    def _in_utc(cls, moment: datetime) -> datetime:
        if not 2000 <= moment.year < 3000:
            raise InvalidInput(f"The year is {moment.year}. Check the date.")
        return moment.astimezone(UTC)

    @model_validator(mode="after")
    def _leaves_time_for_each_sync(self) -> Self:
        if self.end <= self.start:
            raise InvalidInput("end must come after start.")
        if self.syncs > MOST_SYNCS:
            raise InvalidInput(f"syncs is {self.syncs:,}. Use at most {MOST_SYNCS:,}.")
        if self.moments and (len(self.moments), self.moments[-1]) != (self.syncs, self.end):
            raise InvalidInput(
                "moments must hold one time for each sync, of which end is the last."
            )
        needed = self.patience_seconds + 3 * self.poll_seconds
        if needed > self._shortest_gap:
            raise InvalidInput(
                f"A sync may take {needed:.3g} s (patience and three polls), but the closest "
                f"syncs are {self._shortest_gap:.3g} s apart. Use fewer syncs, a later end, "
                'spacing = "even", or a shorter patience and poll.'
            )
        return self

    @cached_property
    def times(self) -> list[float]:
        """The moment of each sync, in seconds since 1970."""
        if self.moments:
            return [moment.timestamp() for moment in self.moments]
        return self._spread(0, self.start.timestamp())

    def _spread(self, done: int, start: float) -> list[float]:
        """The times of the syncs after the first `done`, from `start` to the end."""
        end, power = self.end.timestamp(), _POWERS[self.spacing]
        span = (end - start) / (1 - (done / self.syncs) ** power)
        return [end + span * (((j + 1) / self.syncs) ** power - 1) for j in range(done, self.syncs)]

    def after(self, kept: list[float], now: float) -> "SyncSchedule":
        """This schedule with its first syncs at the times `kept`, and the rest spread out."""
        start = max(now, self.start.timestamp(), *kept)
        if self.syncs <= len(kept):
            raise InvalidInput(
                f"Syncs 1 to {len(kept)} are past, so none is left to move. Raise syncs as well."
            )
        if self.end.timestamp() <= start:
            raise InvalidInput(f"end is before sync {len(kept) + 1} can begin. Choose a later end.")
        times = [*kept, *self._spread(len(kept), start)]
        moments = [datetime.fromtimestamp(time, UTC) for time in times[:-1]]
        return SyncSchedule.model_validate(self.model_dump() | {"moments": [*moments, self.end]})

    @cached_property
    def _shortest_gap(self) -> float:
        return min(b - a for a, b in pairwise([self.start.timestamp(), *self.times]))

    @property
    def poll_seconds(self) -> float:
        """`poll`, or its default."""
        return self.poll or min(10.0, max(0.05, self._shortest_gap / 20))

    @property
    def patience_seconds(self) -> float:
        """`patience`, or its default."""
        return self.patience or 6 * self.poll_seconds

    def due(self, now: float) -> int:
        """The latest sync whose time has come, or 0."""
        return bisect_right(self.times, now)

    def until_next_poll(self, now: float) -> float:
        """Seconds until the next whole number of polls after `start`."""
        polls = (now - self.start.timestamp()) / self.poll_seconds
        return (math.floor(polls) + 1 - polls) * self.poll_seconds
