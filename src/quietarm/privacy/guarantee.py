"""The one record that states what is promised, built by the calibration that sets the noise."""

import json
import math
from dataclasses import asdict, dataclass
from itertools import zip_longest
from typing import Any

from quietarm._extras import require

_NOISES = {"laplace": "discrete Laplace", "gaussian": "discrete Gaussian", "geometric": "geometric"}
# The deviation, on the integers, of the random rounding that `ExactGaussian` allows for.
ROUNDING_WIDTH = 8.0
_PROTECTED = {
    "person": "everything that one person's decision brings in",
    "arm": "one arm's reward and cost in one round (not a person who meets several arms)",
    "value": "one reward or one cost (not a whole person)",
}


@dataclass(frozen=True, kw_only=True)
class Mechanism:
    """One use of noise, and its part of the guarantee.

    `noise` is "laplace", "gaussian" or "geometric", all on the integers. `scale` and `sensitivity`
    share one unit. The sensitivity is the most that replacing one protected unit moves all the
    noised values together: in the ℓ₂ norm for Gaussian noise, and in the ℓ₁ norm otherwise.
    """

    purpose: str
    noise: str
    scale: float
    sensitivity: float
    epsilon: float
    delta: float = 0.0


class ExactGaussian(Mechanism):
    """Discrete Gaussian noise that is accounted for as continuous noise, rounded at random."""


@dataclass(frozen=True, kw_only=True)
class Guarantee:
    """What an observer can learn about one person. `str()` says it in plain words.

    Attributes:
        epsilon: The total ε. Without privacy it is infinite.
        delta: The total δ.
        unit: What is protected, as in `Privacy`.
        visits: The number of decisions over which one person is covered.
        mechanisms: Each source of noise, with its share of ε and δ.
        trusted: Who sees raw data.
        not_covered: What an observer can still learn.
        leaks: The ways in which a published algorithm breaks the threat model. With any, `epsilon`
            is only what its authors claim.
        notes: Further conditions.
        expected_unspent: The share of the budget that the private stop is expected to leave.
        reserve: Under a budget, "worst" for a hard cap, or else "expected".
        overspend_chance: The chance that the budget is passed, which is 0 under a hard cap.
    """

    epsilon: float
    delta: float
    unit: str
    visits: int = 1
    mechanisms: tuple[Mechanism, ...] = ()
    trusted: str = "the operator, who receives the feedback, and the store"
    not_covered: tuple[str, ...] = ()
    leaks: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    expected_unspent: float | None = None
    reserve: str | None = None
    overspend_chance: float | None = None

    @property
    def private(self) -> bool:
        """Whether there is a guarantee, and it holds."""
        return math.isfinite(self.epsilon) and not self.leaks

    def headline(self) -> str:
        """The guarantee in one sentence."""
        if not math.isfinite(self.epsilon):
            return "No privacy: decisions may reveal what any one person did."
        claim = f"(ε = {self.epsilon:.4g}, δ = {self.delta:.3g})-differential privacy"
        verb = "Claims, but does not deliver," if self.leaks else "Gives"
        return f"{verb} {claim} for {_PROTECTED[self.unit]}."

    def explanation(self) -> list[str]:
        """The sentences that follow the headline."""
        lines = [f"Leak: {leak}" for leak in self.leaks]
        if self.private:
            lines.append(self._meaning())
        if math.isfinite(self.epsilon):
            times = "once" if self.visits == 1 else f"at most {self.visits} times"
            lines += [f"Each person is taken to appear {times}.", f"Trusted: {self.trusted}."]
            lines += [
                f"Noise for {part.purpose}: {_NOISES[part.noise]}, "
                f"ε = {part.epsilon:.3g}, δ = {part.delta:.3g}."
                for part in self.mechanisms
            ]
            hidden = (
                "the number of decisions and when each was asked for",
                "who took part",
                "processing time",
                *self.not_covered,
            )
            lines.append(f"Not covered: {'; '.join(hidden)}.")
        return [*lines, *self.notes, *filter(None, [self.about_money()])]

    def about_money(self) -> str | None:
        """What is promised of the budget, if there is one."""
        if self.reserve != "expected":
            return self.reserve and "The budget is a hard cap: decisions hold their largest cost."
        return (
            "The budget is not a hard cap: decisions hold their expected cost. The chance of "
            f"overspending is at most {100 * (self.overspend_chance or 0):.3g}%, if expected_cost "
            "is not too low and costs do not rise between releases."
        )

    def _meaning(self) -> str:
        factor = f"{math.exp(self.epsilon):.3g}" if self.epsilon < 20 else f"e^{self.epsilon:g}"
        slack = f", give or take a chance of {self.delta:.3g}" if self.delta else ""
        return (
            "Had that data been different, whatever anyone else sees would be at most "
            f"{factor} times more or less likely{slack}."
        )

    def __str__(self) -> str:
        return "\n".join([self.headline(), *self.explanation()])

    def as_dict(self) -> dict[str, Any]:
        """The record as JSON values. An infinite ε becomes null."""
        record = asdict(self) | {"private": self.private, "neighbours": "replace one"}
        record["epsilon"] = self.epsilon if math.isfinite(self.epsilon) else None
        # Apart from `mechanisms`, where the first release's client refuses a new key.
        record["exact_gaussian"] = [isinstance(part, ExactGaussian) for part in self.mechanisms]
        return json.loads(json.dumps(record | {"text": str(self)}))

    @classmethod
    def from_dict(cls, record: dict[str, Any]) -> "Guarantee":
        """The guarantee whose `as_dict` gave this.

        Args:
            record: The JSON values, which may be from an earlier release.
        """
        given = {name: value for name, value in record.items() if name in cls.__dataclass_fields__}
        given["epsilon"] = given["epsilon"] or math.inf
        given["mechanisms"] = [
            (ExactGaussian if exact else Mechanism)(**part)
            for part, exact in zip_longest(given["mechanisms"], record.get("exact_gaussian", ()))
        ]
        given.update({name: tuple(each) for name, each in given.items() if isinstance(each, list)})
        return cls(**given)

    def to_json(self) -> str:
        """The record as JSON text."""
        return json.dumps(self.as_dict(), indent=2, ensure_ascii=False)

    def to_dp_event(self) -> Any:
        """The noise as a `dp_accounting` event.

        Sensitivities already count the replacement of a person, so give the event to an accountant
        with the default neighbour relation, which does not double them. Where Gaussian noise was
        calibrated through zCDP, so is the event, for `RdpAccountant`. Otherwise it holds Gaussians
        and the worst case for each pure ε, for `PLDAccountant`. The δ of the private stop has no
        event, and must be added. A warm start is composed with the rest, which overstates its cost.
        """
        events = require("dp_accounting", "accounting").dp_event
        if not self.private:
            return events.NonPrivateDpEvent()
        concentrated = any(
            part.noise == "gaussian" and not isinstance(part, ExactGaussian)
            for part in self.mechanisms
        )

        def event(part: Mechanism) -> Any:
            ratio = part.sensitivity / part.scale
            if isinstance(part, ExactGaussian) and not concentrated:
                continuous = math.sqrt(part.scale**2 - ROUNDING_WIDTH**2)
                return events.GaussianDpEvent(continuous / part.sensitivity)
            if part.noise == "gaussian":
                return events.ZCDpEvent(ratio**2 / 2)
            if concentrated:
                return events.ZCDpEvent(0, xi=ratio)
            return events.DiscreteLaplaceDpEvent(ratio, 1)

        return events.ComposedDpEvent([event(part) for part in self.mechanisms])


NO_PRIVACY = Guarantee(epsilon=math.inf, delta=0.0, unit="person")
