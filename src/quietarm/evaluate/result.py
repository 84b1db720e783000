"""What an evaluation found."""

import math
from dataclasses import asdict, dataclass, field
from typing import Any

import polars as pl

from quietarm._display import Displayed, Summary, figure
from quietarm.evaluate.estimators import ESTIMATORS
from quietarm.evaluate.intervals import Estimate
from quietarm.privacy.guarantee import Guarantee


def with_interval(estimate: Estimate) -> str:
    """An estimate in words, with as many digits as its interval warrants."""
    if math.isnan(estimate.value):
        return "unknown"
    if math.isinf(estimate.high):
        return f"{figure(estimate.value)} (too few rows for an interval)"
    width = estimate.high - estimate.low
    extra = math.log10(abs(estimate.value) / width) if width and estimate.value else 0
    digits = min(max(3, 2 + math.ceil(extra)), 9)
    value, low, high = (figure(x, digits) for x in (estimate.value, estimate.low, estimate.high))
    return f"{value} ({low} to {high})"


@dataclass(frozen=True, kw_only=True, repr=False)
class Evaluation(Displayed):
    """Estimates of a target's mean reward, under the keys "ips", "snips", "dr" and "replay".

    Attributes:
        log: The log's name.
        target: The policy that was judged, in words.
        rows: The decisions that were used.
        estimates: The estimate of each estimator.
        level: The confidence of the intervals.
        reliable: False if the log cannot answer.
        warnings: Why it cannot, or why to take care.
        notes: How the log was read.
        effective_sample_size: The rows that the log is worth for this target: (Σw)² / Σw².
        mean_weight: It should be close to 1.
        largest_weight: The weight of the row that counts most.
        logged: The log's own mean reward.
        gain: The target's advantage over that.
        actions: A row for each action, with its share in the log and under the target.
        guarantee: That of a private evaluation, which leaves out all that was not released with
            noise.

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

    def answer(self) -> list[str]:
        """The findings, in a few sentences."""
        main = "snips" if "snips" in self.estimates else next(iter(self.estimates))
        target = self.target[0].upper() + self.target[1:]
        lines = [
            f"{target} would earn {with_interval(self.estimates[main])} a decision. "
            f"Brackets give {100 * self.level:g}% intervals."
        ]
        if not self.reliable:
            lines = [f"This log cannot tell what {self.target} would earn. The warning says why."]
        elif self.logged and self.gain:
            verdict = "The log cannot tell the two apart"
            if 0 not in self.gain:
                verdict = f"The target is {'better' if self.gain.value > 0 else 'worse'}"
            lines.append(
                f"The policy that wrote the log earned {with_interval(self.logged)}. "
                f"{verdict}: the difference is {with_interval(self.gain)}."
            )
        if self.guarantee is not None:
            lines.append(f"{self.guarantee.headline()} The interval includes the noise.")
        return lines

    def _summary(self) -> Summary:
        rows = [[ESTIMATORS.get(key, key), with_interval(e)] for key, e in self.estimates.items()]
        lines = [*self.answer(), *(f"Warning: {warning}" for warning in self.warnings)]
        title = f"Evaluation of {self.log}, {self.rows:,} rows"
        return Summary(title, lines, [["Estimator", "Reward a decision"], *rows])
