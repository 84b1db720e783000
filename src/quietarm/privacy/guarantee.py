"""The one record that states what is promised, built by the calibration that sets the noise."""

import json
import math
from dataclasses import asdict, dataclass, replace
from itertools import zip_longest
from typing import Any

from quietarm._checks import one_of
from quietarm._extras import require

_NOISES = {"laplace": "discrete Laplace", "gaussian": "discrete Gaussian", "geometric": "geometric"}
# The deviation, on the integers, of the random rounding that `ExactGaussian` allows for.
ROUNDING_WIDTH = 8.0
# In JSON, the key that says which mechanisms of a field are `ExactGaussian`.
_EXACT_FLAGS = {
    "mechanisms": "exact_gaussian",
    "holdout_mechanisms": "holdout_exact_gaussian",
    "past_mechanisms": "past_exact_gaussian",
}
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

    @property
    def ratio(self) -> float:
        """The sensitivity in scales of the noise. Unless that is Gaussian, it is a pure ε."""
        return self.sensitivity / self.scale


class ExactGaussian(Mechanism):
    """Discrete Gaussian noise that is accounted for as continuous noise, rounded at random."""


@dataclass(frozen=True, kw_only=True)
class Guarantee:
    """What an observer can learn about one person. `str()` says it in plain words.

    Attributes:
        epsilon: The total ε, for the worst-placed person. Without privacy it is infinite.
        delta: The total δ.
        unit: What is protected, as in `Privacy`.
        visits: The number of decisions over which one person is covered.
        mechanisms: Each source of noise for the people in the campaign, with its share of ε and δ.
        trusted: Who sees raw data.
        not_covered: What an observer can still learn.
        leaks: The ways in which a published algorithm breaks the threat model. With any, `epsilon`
            is only what its authors claim.
        notes: Further conditions.
        expected_unspent: The share of the budget that the private stop is expected to leave.
        reserve: Under a budget, "worst" for a hard cap, or else "expected".
        overspend_chance: The chance that the budget is passed, which is 0 under a hard cap.
        holdout_mechanisms: The noise for the people in a holdout, whom `mechanisms` never read.
        past_mechanisms: The noise for a warm start's past rows. It may be among `mechanisms` too.
        overlap: Whether the people of the past rows are covered if they come again.
        returning: Whether named people are covered however often they come, by `per_person`.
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
    holdout_mechanisms: tuple[Mechanism, ...] = ()
    past_mechanisms: tuple[Mechanism, ...] = ()
    overlap: bool = False
    returning: bool = False

    @property
    def private(self) -> bool:
        """Whether there is a guarantee, and it holds."""
        return math.isfinite(self.epsilon) and not self.leaks

    def groups(self) -> dict[str, tuple[Mechanism, ...]]:
        """The noise for each group that has people: "campaign", "holdout" and "past"."""
        own = tuple(part for part in self.mechanisms if part not in self.past_mechanisms)
        others = {"holdout": self.holdout_mechanisms, "past": self.past_mechanisms}
        return {"campaign": own} | {name: parts for name, parts in others.items() if parts}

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
            who = "Each person who is not named" if self.returning else "Each person"
            lines += [f"{who} is taken to appear {times}.", f"Trusted: {self.trusted}."]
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

    def about_the_past(self) -> list[str]:
        """The notes on people who were in past rows or an earlier campaign, and come again."""
        return [note for note in self.notes if " in both" in note]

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
        for field, flags in _EXACT_FLAGS.items():
            record[flags] = [isinstance(part, ExactGaussian) for part in getattr(self, field)]
        return json.loads(json.dumps(record | {"text": str(self)}))

    @classmethod
    def from_dict(cls, record: dict[str, Any]) -> "Guarantee":
        """The guarantee whose `as_dict` gave this.

        Args:
            record: The JSON values, which may be from an earlier release.
        """
        given = {name: value for name, value in record.items() if name in cls.__dataclass_fields__}
        given["epsilon"] = given["epsilon"] or math.inf
        for field, flags in _EXACT_FLAGS.items():
            given[field] = [
                (ExactGaussian if exact else Mechanism)(**part)
                for part, exact in zip_longest(record.get(field, ()), record.get(flags, ()))
            ]
        if "holdout_mechanisms" not in record:
            given["holdout_mechanisms"] = _unlisted_holdout(given["mechanisms"], given["epsilon"])
        given.update({name: tuple(each) for name, each in given.items() if isinstance(each, list)})
        return cls(**given)

    def to_json(self) -> str:
        """The record as JSON text."""
        return json.dumps(self.as_dict(), indent=2, ensure_ascii=False)

    def to_dp_event(self, group: str | None = None) -> Any:
        """The noise as a `dp_accounting` event that covers everyone, wherever their visits fall.

        Sensitivities already count the replacement of a person, so give the event to an accountant
        with the default neighbour relation, which does not double them. Where Gaussian noise was
        calibrated through zCDP, so is the event, for `RdpAccountant`. Otherwise it holds Gaussians
        and the worst case for each pure ε, for `PLDAccountant`. The δ of geometric noise, which the
        private stop and caps use, has no event and must be added.

        No event means "the worse of two". So where one group gets Gaussian noise and another gets
        Laplace noise, the event holds both, and its ε can be nearly twice `epsilon`.

        Args:
            group: One of `groups()`, for the exact event of someone who is in that group alone.
        """
        events = require("dp_accounting", "accounting").dp_event
        if not self.private:
            return events.NonPrivateDpEvent()
        groups = self.groups()
        if group is not None:
            cases = [groups[one_of(group, list(groups), "group")]]
        else:
            past = groups.pop("past", ()) if self.overlap else ()
            cases = [parts + past for parts in groups.values()]
            if self.returning and (past := groups.get("past", ())):
                # Their past rows stand in for the learner, and they meet all the rest later.
                cases += [past + groups["campaign"][1:], past + groups.get("holdout", ())]
        gaussians = max(
            ([part for part in case if part.noise == "gaussian"] for case in cases),
            key=lambda parts: math.hypot(*(part.ratio for part in parts)),
        )
        pure = [[part.ratio for part in case if part.noise != "gaussian"] for case in cases]
        epsilons = pure[0] if len(cases) == 1 else list(filter(None, [max(map(sum, pure))]))
        if all(isinstance(part, ExactGaussian) for part in gaussians):
            parts = [
                events.GaussianDpEvent(
                    math.sqrt(part.scale**2 - ROUNDING_WIDTH**2) / part.sensitivity
                )
                for part in gaussians
            ] + [events.DiscreteLaplaceDpEvent(epsilon, 1) for epsilon in epsilons]
        else:
            parts = [events.ZCDpEvent(part.ratio**2 / 2) for part in gaussians]
            parts += [events.ZCDpEvent(0, xi=epsilon) for epsilon in epsilons]
        return events.ComposedDpEvent(parts)


def _unlisted_holdout(mechanisms: list[Mechanism], epsilon: float) -> list[Mechanism]:
    """For records of version 0.2, which listed the campaign's totals and not the holdout's."""
    totals = [part for part in mechanisms if part.purpose.startswith("the campaign's total reward")]
    share = sum(part.epsilon for part in totals) / epsilon
    return [
        replace(part, scale=part.scale * share, epsilon=part.epsilon / share) for part in totals
    ]


NO_PRIVACY = Guarantee(epsilon=math.inf, delta=0.0, unit="person")
