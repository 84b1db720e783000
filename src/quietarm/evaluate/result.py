"""What an evaluation found."""

from dataclasses import asdict, dataclass, field
from typing import Any

import polars as pl

from quietarm.evaluate.intervals import Estimate
from quietarm.privacy.guarantee import Guarantee


@dataclass(frozen=True, kw_only=True)
class Evaluation:
    """Estimates of a target's mean reward, under the keys "ips", "snips", "dr" and "replay".

    `reliable` is false if the log cannot answer, and `warnings` says why. `logged` is the log's own
    mean, and `gain` the target's advantage over it. A private evaluation has a `guarantee`, and
    leaves out all that was not released with noise.

    >>> result = Evaluation(log="a.csv", target="x", rows=9, estimates={"ips": Estimate(1, 0, 2)})
    >>> result.as_dict()["estimates"]
    {'ips': {'value': 1, 'low': 0, 'high': 2}}
    """

    log: str
    target: str
    rows: int
    estimates: dict[str, Estimate]
    level: float = 0.95
    reliable: bool = True
    warnings: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    effective_sample_size: float | None = None
    mean_weight: float | None = None
    largest_weight: float | None = None
    logged: Estimate | None = None
    gain: Estimate | None = None
    actions: pl.DataFrame | None = field(default=None, repr=False, compare=False)
    guarantee: Guarantee | None = None

    def as_dict(self) -> dict[str, Any]:
        """The findings as plain values, without the table of actions."""
        record = {
            key: asdict(value) if isinstance(value, Estimate) else value
            for key, value in vars(self).items()
            if key != "actions"
        }
        record["estimates"] = {key: asdict(value) for key, value in self.estimates.items()}
        return record | {"guarantee": self.guarantee and self.guarantee.as_dict()}
