"""A campaign to run with a real bandit: its arguments, its people and its calendar."""

import math
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from quietarm.errors import InvalidInput
from quietarm.privacy.settings import Privacy
from quietarm.simulate.campaign.records import Records
from quietarm.simulate.campaign.timeline import POINTS, Timeline
from quietarm.simulate.contextual.problems import apportioned

MOST_PEOPLE = 50_000_000
# The arguments that grow with a campaign.
_AMOUNTS = ("budget", "daily_budget")
_COUNTS = ("horizon", "arm_caps")


class Variant(NamedTuple):
    """One way to run a scenario. With `alone`, its sites do not federate."""

    policy: str
    privacy: Privacy | None
    budget: float | None
    alone: bool = False

    @property
    def epsilon(self) -> float | None:
        """The ε asked for, if any."""
        return self.privacy.epsilon if self.privacy else None


@dataclass(frozen=True, kw_only=True, eq=False)
class Scenario:
    """`people` and the budget are those of the average site. `options` are by policy."""

    arguments: dict[str, Any]
    options: dict[str, dict[str, Any]]
    records: Records
    people: int
    drift: tuple[np.ndarray, np.ndarray]
    timeline: Timeline | None = None
    sites: int = 1
    traffic: tuple[float, ...] | None = None
    federation: dict[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if (people := self.sites * self.people) > MOST_PEOPLE:
            raise InvalidInput(
                f"The campaign meets {people:,} people, past the limit of {MOST_PEOPLE:,} for a "
                "study with these settings. Set a shorter horizon."
            )

    @property
    def start(self) -> float:
        """When the campaign starts, in seconds since 1970."""
        return self.timeline.start if self.timeline else 0.0

    def horizons(self) -> np.ndarray:
        """Each site's people."""
        return apportioned(self.traffic, self.sites, self.people)

    def scaled(self, factor: float) -> "Scenario":
        """The same days, with more people and more money in step."""
        arguments = dict(self.arguments)
        for key in arguments.keys() & {*_AMOUNTS, *_COUNTS}:
            grown = (lambda x: x * factor) if key in _AMOUNTS else (lambda x: math.ceil(x * factor))
            old = arguments[key]
            arguments[key] = (
                {k: grown(x) for k, x in old.items()} if isinstance(old, dict) else grown(old)
            )
        return replace(self, arguments=arguments, people=math.ceil(self.people * factor))

    def moments(self) -> np.ndarray:
        """Each arm's mean reward, mean cost and mean squared reward, as (points, 3, arms)."""
        records, (sources, kept) = self.records, self.drift
        moments = records.moments[np.arange(POINTS) * records.periods // POINTS]
        for kind in (0, 2):
            moments[:, kind] = np.take_along_axis(moments[:, kind], sources, 1) * kept
        if records.rates is not None:
            moments[:, 1] = moments[:, 0] * records.rates
        return moments
