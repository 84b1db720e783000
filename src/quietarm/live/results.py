"""What bandits hand back. `Client` returns the same types, so nothing here imports Numba."""

import math
from dataclasses import KW_ONLY, dataclass, field, is_dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from quietarm._display import Displayed, Summary, figure
from quietarm._values import Arm


class SetDecision(NamedTuple):
    """The arms to play, and the id to give with their feedback."""

    id: int
    arms: tuple[Arm, ...]

    @property
    def arm(self) -> Arm:
        """The one arm, where there is just one."""
        return _only(self.arms)

    @property
    def holdout(self) -> bool:
        """Whether the person is in the holdout, and so was given the control."""
        return isinstance(self, HeldOutSetDecision)


class Decision(NamedTuple):
    """`arm` is an arm's name, or a row of `actions`. It was drawn with exactly `probability`."""

    id: int
    arm: Any
    probability: float

    @property
    def arms(self) -> tuple[Any, ...]:
        """The arm as a set of one."""
        return (self.arm,)

    @property
    def holdout(self) -> bool:
        """Whether the person is in the holdout, and so was given the control."""
        return isinstance(self, HeldOutDecision)


class ContextualSetDecision(NamedTuple):
    """A person's set of arms. That very set was drawn with exactly `probability`."""

    id: int
    arms: tuple[Arm, ...]
    probability: float

    @property
    def arm(self) -> Arm:
        """The one arm, where there is just one."""
        return _only(self.arms)

    @property
    def holdout(self) -> bool:
        """Whether the person is in the holdout, and so was given the control."""
        return isinstance(self, HeldOutContextualSetDecision)


def _only(arms: tuple[Arm, ...]) -> Arm:
    if len(arms) != 1:
        raise AttributeError(f"This decision has {len(arms)} arms. Read them from .arms.")
    return arms[0]


class HeldOutContextualSetDecision(ContextualSetDecision):
    """The same tuple, for a person in the holdout."""

    __slots__ = ()


class HeldOutSetDecision(SetDecision):
    """The same tuple, for a person in the holdout."""

    __slots__ = ()


class HeldOutDecision(Decision):
    """The same tuple, for a person in the holdout."""

    __slots__ = ()


class SetDecisions(list[SetDecision]):
    """A batch of a budgeted bandit's decisions: a list that also has columns, like `Decisions`."""

    @property
    def ids(self) -> np.ndarray:
        """The decisions' ids."""
        return np.array([each.id for each in self], np.int64)

    @property
    def arms(self) -> np.ndarray:
        """Each decision's arm or, if any has several, each one's tuple of arms."""
        single = all(len(arms) == 1 for _, arms in self)
        return np.fromiter((arms[0] if single else arms for _, arms in self), object, len(self))

    @property
    def holdout(self) -> np.ndarray:
        """Whether each person is in the holdout."""
        return np.array([each.holdout for each in self], bool)


class _Columns(NamedTuple):
    ids: np.ndarray
    arms: np.ndarray
    probabilities: np.ndarray


class Decisions(_Columns):
    """A batch of contextual decisions: a tuple of the arrays `ids`, `arms` and `probabilities`.

    Attributes:
        holdout: Whether each person is in the holdout.
    """

    holdout: np.ndarray

    def __new__(cls, ids: Any, arms: Any, probabilities: Any, holdout: Any = None) -> Self:
        self = super().__new__(cls, ids, arms, probabilities)
        self.holdout = np.zeros(len(ids), bool) if holdout is None else np.asarray(holdout, bool)
        return self


class Interval(NamedTuple):
    """An estimate with a 95% interval. Until releases measure it, the value is None."""

    value: float | None
    low: float
    high: float

    @classmethod
    def of(cls, value: float, one_end: float, other_end: float) -> "Interval":
        """The interval between two ends, where a value of NaN is none."""
        ends = sorted((float(one_end), float(other_end)))
        return cls(None if math.isnan(value) else float(value), *ends)

    def guess(self) -> float:
        """The value, or the middle of the range if there is none."""
        return (self.low + self.high) / 2 if self.value is None else self.value

    def __format__(self, style: str) -> str:
        if not style:
            return repr(self)
        if self.value is None:
            return "not known yet"
        return f"{self.value:{style}} ({self.low:{style}} to {self.high:{style}})"


@dataclass(frozen=True)
class ArmEstimate:
    """An arm's mean reward and cost, from the `observations` that have been released.

    Attributes:
        reward: On a ladder, this is the ladder's curve and its band, which also reach the rungs
            that lie between measured ones. So is `cost`, with `cost_per_reward`.
        ladder: The number of its ladder, from 0, if it is on one.
        rung: Its place on that ladder, from 0.
        out_of_order: Whether releases speak against that order. Each rung then has its own mean.
    """

    reward: Interval
    cost: Interval
    observations: int
    pulls: int
    paused: bool
    ladder: int | None = None
    rung: int | None = None
    out_of_order: bool = False


@dataclass(frozen=True)
class WeightEstimate:
    """How the reward changes with one unit of a feature, with an approximate 95% interval."""

    arm: Arm | None
    feature: str
    weight: float
    low: float
    high: float


@dataclass(frozen=True)
class BudgetedProgress:
    """Public facts. `estimated_spend` comes from releases, and is None until they measure it.

    `changes` has the numbers of closed decisions at which rewards or costs were seen to change.

    Attributes:
        planned_spend: What an even pace has spent by now: by the clock if there is an end, or by
            the share of the horizon if that is more.
        last_decision: When the latest decision was made, as ISO text.
        closes_by: With a deadline, when all the decisions so far will have closed.
        unfunded: How many people got the control for want of money.
        refused: Without a control, how many requests for a decision were refused for want of it.
        halted: Whether a guardrail has everyone get what the holdout gets.
        breached: The metrics for which it does.
        for_profit: Whether it has a `value_per_reward`, and so need not use up a budget.
    """

    decisions: int
    open: int
    budget: float | None
    estimated_spend: float | None
    horizon: int | None
    stopped: bool
    releases: int
    paused: tuple[Arm, ...] = ()
    finished: bool = False
    warnings: tuple[str, ...] = ()
    changes: tuple[int, ...] = ()
    _: KW_ONLY
    ends: str | None = None
    planned_spend: float | None = None
    capped: tuple[Arm, ...] = ()
    last_decision: str | None = field(default=None, compare=False)
    closes_by: str | None = field(default=None, compare=False)
    unfunded: int = 0
    refused: int = 0
    halted: bool = False
    breached: tuple[str, ...] = ()
    for_profit: bool = False


@dataclass(frozen=True)
class ContextualProgress:
    """Public facts. `next_release` is a number of closed decisions, over all sites in process."""

    decisions: int
    closed: int
    horizon: int | None
    releases: int
    next_release: int | None
    paused: tuple[Arm, ...]
    _: KW_ONLY
    open: int = 0
    budget: float | None = None
    estimated_spend: float | None = None
    stopped: bool = False
    finished: bool = False
    unlike: bool = False  # whether a federation's model was found to choose badly for this site
    changes: tuple[int, ...] = ()  # the closed decisions after which rewards were seen to change
    warnings: tuple[str, ...] = ()
    ends: str | None = None
    planned_spend: float | None = None
    capped: tuple[Arm, ...] = ()
    last_decision: str | None = field(default=None, compare=False)
    closes_by: str | None = field(default=None, compare=False)
    unfunded: int = 0
    refused: int = 0
    halted: bool = False
    breached: tuple[str, ...] = ()
    for_profit: bool = False


@dataclass(frozen=True)
class SiteProgress(ContextualProgress):
    """A bandit's progress, with the latest sync that is due and the latest that is learnt."""

    sync_due: int
    sync_learnt: int
    unreachable: int


@dataclass(frozen=True)
class PersonalData:
    """A person's counted `visits`, and the ids of their `open` and their `logged` decisions.

    Attributes:
        events: How many of their events are remembered, so that none is taken twice.
        lists: How many named lists they are on.
    """

    visits: int
    open: tuple[int, ...]
    logged: tuple[int, ...]
    events: int = field(default=0, kw_only=True)
    lists: int = field(default=0, kw_only=True)

    def printed(self) -> dict[str, Any]:
        """The fields as commands print them, with events and lists only where there are any."""
        return {k: x for k, x in vars(self).items() if x or k not in ("events", "lists")}


@dataclass(frozen=True)
class EventReceipt:
    """What became of some events. It is exact, so it is for the operator only.

    Attributes:
        taken: How many were credited to a decision.
        repeated: How many had been taken before, and were ignored.
        strangers: How many name nobody, or someone for whom no decision is known.
        outside: How many came before their person's first decision, or after the window.
        late: How many were reported after their decision's deadline.
        answered: How many belong to a decision that was answered by its id, or cancelled.
        clipped: How many decisions these events took to a total outside `reward_range`. Such a
            total counts as the nearest end.
        unbooked: What the events that were taken cost beyond what their decisions can. The budget
            does not know of it until it is given to `book_cost`.
        rows: For each of the five reasons that left any event out, those events' positions.
    """

    taken: int
    repeated: int
    strangers: int
    outside: int
    late: int
    answered: int
    clipped: int
    unbooked: float
    rows: dict[str, tuple[int, ...]] = field(repr=False)


@dataclass(frozen=True)
class BudgetedOperatorView:
    """Exact figures, which are not private. `spent` is the cost of the `settled` decisions.

    Attributes:
        reserved: The money that the other decisions hold.
        worst_case: The most that they can cost. It is above `reserved` where reserves are expected.
        unfunded: How many people got the control for want of money.
        choked: How many of those got it only because open decisions held the money.
        rationed: How many people were in lists that got fewer offers for that reason.
        returned: How many visits got the control because their people had used up their visits.
        at_own_cap: At how many visits a person's own cap on cost ruled out some offer.
        clipped: How many rewards of closed decisions were outside their range.
        unlearnt: How many closed visits taught nothing, as their people had come too often.
        over_own_cap: How many visits counted for less in the lift, by a person's cap on reward.
    """

    decisions: int
    settled: int
    spent: float
    reserved: float
    budget: float | None
    worst_case: float = 0.0
    unfunded: int = 0
    choked: int = 0
    rationed: int = 0
    returned: int = 0
    at_own_cap: int = 0
    clipped: int = 0
    unlearnt: int = 0
    over_own_cap: int = 0


@dataclass(frozen=True)
class ContextualOperatorView:
    """Exact figures, which are not private: `settled` shows answers before their deadline."""

    decisions: int
    settled: int
    open: int
    spent: float | None = None
    reserved: float | None = None
    budget: float | None = None
    worst_case: float | None = None
    unfunded: int = 0
    choked: int = 0
    rationed: int = 0
    returned: int = 0
    at_own_cap: int = 0
    clipped: int = 0
    unlearnt: int = 0
    over_own_cap: int = 0


@dataclass(frozen=True)
class ArmResult:
    """One arm in a readout. Past rows are not counted, nor in a federation other sites' people.

    Attributes:
        arm: Its name.
        people: How many the policy gave it to. With features this is noisy, and may be unknown.
        reward: Their mean reward. With features, it is what the arm would earn if everyone got it.
        chance_of_best: The chance that none of its alternatives has a higher mean reward, whatever
            they cost. It is None if it has no alternatives, or if that depends on the person.
        released: In a budgeted bandit, how many of the first of those people the means cover.
        cost: Their mean cost, in a budgeted bandit.
        group: Its group in a `Partition`, among which the chances add up to 1.
    """

    arm: Arm
    people: int | None
    reward: Interval
    chance_of_best: float | None
    released: int | None = None
    cost: Interval | None = None
    group: str | None = None


@dataclass(frozen=True)
class Covered:
    """The decisions that a readout's lift, extra reward and cost for each extra unit are about.

    Attributes:
        decisions: How many there are, in both groups.
        held_out: How many of them were in the holdout.
        spend: What they cost, if there is a budget.
        visits: How many of a named person's visits count, or None if all do.
    """

    decisions: int
    held_out: int
    spend: Interval | None
    visits: int | None


@dataclass(frozen=True)
class OutcomeBasis:
    """The reward's or a metric's range, and what its figure in a readout rests on.

    Attributes:
        low: The least that it counts for.
        high: The most.
        decisions: How many the figure covers, in both groups.
        margin: How far luck and noise take its interval. Any more is for people yet to answer.
    """

    low: float
    high: float
    decisions: int
    margin: float


@dataclass(frozen=True)
class ReadoutBasis:
    """What `pool` needs to know of a readout.

    Attributes:
        campaign: A random id, which all the readouts of one campaign have.
        arms: The arms that it began with, in alphabetical order.
        holdout_gets: The control, or "predictions".
        outcomes: For "reward", and for each metric.
        protocol: Any fixed shares, and the settings that decide what an outcome counts for.
    """

    campaign: str = field(compare=False)
    arms: list[str]
    holdout_gets: str
    outcomes: dict[str, OutcomeBasis]
    protocol: dict[str, Any]


@dataclass(frozen=True, repr=False)
class Readout(Displayed):
    """What a campaign earned. All of it comes from releases, and intervals include their noise.

    Attributes:
        final: Whether the campaign is finished and every decision has closed.
        decisions: How many there have been.
        held_out: How many of the closed ones were in the holdout.
        lift: The reward a person in the campaign, less that in the holdout. It is None without a
            holdout, and its value is None while too little has been released.
        extra_reward: The lift, times the people outside the holdout whom it covers.
        spend: What all the decisions so far cost, with late costs and less refunds.
        cost_per_extra: The money for each extra unit of reward, if the lift is clearly above zero.
        arms: Each arm's result.
        notes: Whom the lift and the money cover, why any is missing, and when it will come.
        minimize: Whether less is better. A lift below zero is then a gain, `cost_per_extra` is the
            money for each unit avoided, and the best arm has the lowest mean.
        covered: The decisions behind the lift, and what they cost.
        next_release: The number of closed decisions at which the lift is next brought up to date.
        arm_notes: What the arms' figures mean, and why any is missing.
        profit: With `value_per_reward`, the value of the extra reward, less the spend that it
            covers. It is None until both are known.
        return_on_spend: The profit for each unit of that money.
        metrics: For each metric, its mean in the campaign, less that in the holdout.
        guardrails: The most by which it may raise some of them.
        breached: The metrics for which a guardrail has the campaign halted.
        basis: What is needed to pool it with others, if there is a holdout.
    """

    final: bool
    decisions: int
    held_out: int
    lift: Interval | None
    extra_reward: Interval | None
    spend: Interval | None
    cost_per_extra: Interval | None
    arms: tuple[ArmResult, ...]
    notes: tuple[str, ...]
    minimize: bool = False
    _: KW_ONLY
    covered: Covered | None = None
    next_release: int | None = None
    arm_notes: tuple[str, ...] = ()
    profit: Interval | None = None
    return_on_spend: Interval | None = None
    metrics: dict[str, Interval] = field(default_factory=dict, hash=False)
    guardrails: dict[str, float] = field(default_factory=dict, hash=False)
    breached: tuple[str, ...] = ()
    basis: ReadoutBasis | None = field(default=None, hash=False)

    def headline(self) -> str:
        """The result in one sentence."""
        if (lift := self.lift) is None or lift.value is None:
            return "The lift is not known."
        text = interval_text(self.profit or lift)
        if profit := self.profit:
            if profit.low <= 0 <= profit.high:
                return f"No clear profit or loss against the holdout: {text}."
            side = "made" if profit.low > 0 else "lost"
            return f"The campaign {side} money against the holdout: a profit of {text}."
        if lift.low <= 0 <= lift.high:
            return f"No clear lift over the holdout: {text} a person."
        if self.minimize:
            side = "better" if lift.high < 0 else "worse"
            return f"The campaign did {side} than the holdout: a change of {text} a person."
        side = "more" if lift.low > 0 else "less"
        return f"The campaign earned {side} than the holdout: a lift of {text} a person."

    def as_dict(self) -> dict[str, Any]:
        """The readout as JSON values."""
        return as_json_values(self)

    def _summary(self) -> Summary:
        spend = self.covered and not self.final and self.covered.spend
        unit = "unit avoided" if self.minimize else "extra unit"
        figures = {
            "Lift a person": self.profit and self.lift,
            "Extra reward": self.extra_reward,
            "Spend on the same people": spend,
            f"Cost of each {unit}": self.cost_per_extra,
            "Profit for each 1 spent": self.return_on_spend,
            "Spend" if self.final else "Spend on everyone so far": self.spend,
        }
        lines = [f"{name}: {interval_text(each)}." for name, each in figures.items() if each]
        lines += metric_lines(self.metrics)
        table = [["arm", "people", "reward", "chance of being best"]] + [
            [
                str(each.arm) + ("" if each.group is None else f" ({each.group})"),
                "" if each.people is None else f"{each.people:,}",
                interval_text(each.reward),
                "" if each.chance_of_best is None else f"{each.chance_of_best:.0%}",
            ]
            for each in self.arms
        ]
        title = (
            f"{'Final readout' if self.final else 'Readout so far'}, {self.decisions:,} decisions"
        )
        lines = [self.headline(), *lines, *self.notes, *self.arm_notes]
        return Summary(title, lines, table if self.arms else ())


@dataclass(frozen=True)
class ExactOutcome:
    """The reward or a metric in each group, with no noise.

    Attributes:
        campaign: Its mean outside the holdout, as it was counted.
        holdout: Its mean in the holdout.
        clipped: How many values were cut, by its range or by a person's cap.
        removed_in_campaign: What that took off the total outside the holdout.
        removed_in_holdout: What it took off the holdout's.
        unclipped_lift: The difference of the means, had nothing been cut.
    """

    campaign: float | None
    holdout: float | None
    clipped: int
    removed_in_campaign: float
    removed_in_holdout: float
    unclipped_lift: float | None


@dataclass(frozen=True, repr=False, kw_only=True)
class OperatorReadout(Readout):
    """A readout of every closed decision, with no noise. It is not private, so never share it.

    Attributes:
        outcomes: For "reward", and for each metric.
        exact: Always True. It marks the JSON, which `pool` refuses.
    """

    outcomes: dict[str, ExactOutcome] = field(hash=False)
    exact: bool = True

    def table(self) -> list[list[str]]:
        """Each outcome as text, under a row of headings."""
        rises = {"reward": self.lift or Interval(None, 0, 0)} | self.metrics
        head = ["outcome", "campaign", "holdout", "difference", "values cut", "without cutting"]
        return [head] + [
            [
                name,
                *("" if mean is None else figure(mean) for mean in (x.campaign, x.holdout)),
                interval_text(rises[name]),
                f"{x.clipped:,}",
                "" if x.unclipped_lift is None else figure(x.unclipped_lift),
            ]
            for name, x in self.outcomes.items()
        ]

    def _summary(self) -> Summary:
        title = f"Exact readout, not to be shared, {self.decisions:,} decisions"
        return Summary(title, super()._summary().lines, self.table())


def as_json_values(value: Any) -> Any:
    """A result as dicts and lists, where an interval is a dict too."""
    if is_dataclass(value) or isinstance(value, Interval):
        value = value._asdict() if isinstance(value, Interval) else vars(value)
    if isinstance(value, dict):
        return {name: as_json_values(each) for name, each in value.items()}
    return list(map(as_json_values, value)) if isinstance(value, tuple | list) else value


def metric_lines(metrics: dict[str, Interval]) -> list[str]:
    """A sentence for each metric."""
    return [f"Change in {name} a person: {interval_text(each)}." for name, each in metrics.items()]


def interval_text(interval: Interval) -> str:
    """An estimate, with its ends in brackets."""
    if (value := interval.value) is None:
        return "not known yet"
    if interval.low == interval.high:
        return figure(value)
    return f"{figure(value)} ({figure(interval.low)} to {figure(interval.high)})"
