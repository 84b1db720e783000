"""`[calendar]`: when simulated people come, how late they answer, and how they change."""

from datetime import date
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, PlainValidator, model_validator

from quietarm._checks import interval, number, positive
from quietarm.errors import InvalidInput
from quietarm.spec.common import Count, Name
from quietarm.spec.load import Spec

Share = Annotated[float, Field(ge=0, le=1)]


def _delay(value: Any) -> tuple[float, float] | dict[str, float]:
    if isinstance(value, dict):
        if list(value) != ["mean"]:
            raise InvalidInput("delay is a number of days, [least, most], or { mean = days }.")
        return {"mean": positive(value["mean"], "delay's mean")}
    days = interval(value, "delay") if isinstance(value, list) else (number(value, "delay"),) * 2
    if days[0] < 0:
        raise InvalidInput(f"delay cannot be {days[0]:g} days. An answer follows its decision.")
    return days


class Drift(Spec):
    """From the share `at` of the campaign on, two arms trade rewards, or some earn less often."""

    at: Share
    swap: tuple[Name, Name] | None = None
    scale: dict[str, Share] | None = None

    @model_validator(mode="after")
    def _one_change(self) -> Self:
        if (self.swap is None) == (self.scale is None):
            raise InvalidInput('Give either swap = ["a", "b"], or scale = { a = 0.5 }.')
        return self


class CalendarSection(Spec):
    """`arrivals` are people a day at each site. A list repeats, and seven start on a Monday.

    With `lists`, a day's people are decided in one call. With `people`, there are only so many
    different ones at a site, who come in turn.
    """

    arrivals: (
        Annotated[
            list[Annotated[float, Field(ge=0, le=1e9)]],
            BeforeValidator(lambda value: value if isinstance(value, list) else [value]),
        ]
        | None
    ) = None
    start: date | None = None
    days: Count | None = None
    delay: Annotated[tuple[float, float] | dict[str, float], PlainValidator(_delay)] | None = None
    lists: bool = False
    people: Count | None = None
    drift: list[Drift] = Field([])

    @model_validator(mode="after")
    def _someone_comes(self) -> Self:
        if self.arrivals is not None and not any(self.arrivals):
            raise InvalidInput("arrivals brings no one. Give the people who come in a day.")
        return self
