"""What a campaign earned, and how that is shown."""

from dataclasses import KW_ONLY, dataclass, field, is_dataclass
from typing import Any

from quietarm._checks import counted
from quietarm._display import Displayed, Summary, figure
from quietarm._values import Arm
from quietarm.live.results.estimates import Interval, interval_text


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
        stage = "Final readout" if self.final else "Readout so far"
        title = f"{stage}, {counted(self.decisions, 'decision')}"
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
        title = f"Exact readout, not to be shared, {counted(self.decisions, 'decision')}"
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
