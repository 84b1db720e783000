"""The two questions that a campaign's pages open with: is it on pace, and is it working?"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Literal

from quietarm.live.results import Interval
from quietarm.report.campaign import CampaignState, CampaignView
from quietarm.report.formats import percent
from quietarm.report.phrases import known, plain, when, with_ends

_NEAR = 0.1  # a spend within this share of the plan is on pace
_SURE = 0.25  # and surely so, if its interval is within this share
_SERIOUS = 0.05  # the share of the budget from which a gap is flagged
_DAY = 86_400

Tone = Literal["good", "bad", "open"]


@dataclass(frozen=True)
class PlainAnswer:
    """A verdict in a few words, the `lines` that it rests on, and `notes` on how to read them."""

    question: str
    verdict: str
    tone: Tone
    lines: Sequence[str]
    notes: Sequence[str] = ()

    def __str__(self) -> str:
        return " ".join([self.question, f"{self.verdict}.", *self.lines])


def answers(view: CampaignView) -> list[PlainAnswer]:
    """Each question with its answer."""
    return [pace_answer(view), result_answer(view), *metric_answers(view)]


def pace_answer(view: CampaignView) -> PlainAnswer:
    """The spend so far, against the budget and the plan."""
    progress, units, spend = view.progress, view.units, view.spend
    answer = partial(PlainAnswer, "Is it on pace?")
    promised = "" if view.readout.final else " or promised"
    amount = spend and f"About {with_ends(spend, units.cash)} is spent{promised}"
    if (budget := progress["budget"]) is None:
        lines = [f"{amount}." if amount else f"The spend is {view.absent}."]
        return answer("There is no budget to keep to", "open", lines if view.readout.spend else [])
    whole, plan = units.exact_cash(budget), progress["planned_spend"]
    if spend:
        lines = [f"{amount}: {percent(spend.guess() / budget)} of the budget of {whole}."]
    else:
        lines = [f"The budget is {whole}. The spend shows once enough decisions have closed."]
    if view.is_over:
        plan = budget * (1 - (view.status.guarantee.expected_unspent or 0))
    elif plan is None:
        lines.append("It has neither an end nor a planned number of decisions.")
    elif progress["decisions"]:
        by = "by now" if progress["ends"] else "for the decisions so far"
        lines.append(f"The plan {by} is {units.cash(plan)}.")
    verdict, tone = _pace_verdict(view, budget, plan)
    if progress["for_profit"] and not (progress["stopped"] or (view.is_over and tone == "good")):
        lines.append("Offers are given only where they pay, so the budget need not be used up.")
    return answer(verdict, tone, lines, _money_notes(view))


def _pace_verdict(view: CampaignView, budget: float, plan: float | None) -> tuple[str, Tone]:
    if not view.progress["decisions"]:
        return ("No, it never started", "bad") if view.is_over else ("It has not started", "open")
    if view.state is CampaignState.HALTED:
        return "No, it is halted", "bad"
    spend, stopped = view.spend, view.state is CampaignState.STOPPED
    if spend and spend.guess() > budget:
        return ("No, it is" if spend.low > budget else "It is probably") + " over budget", "bad"
    if stopped and (plan is None or plan < (1 - 2 * _NEAR) * budget):
        return "No, the money has run out", "bad"
    if view.is_quiet:
        return "No, decisions have stopped", "bad"
    if plan is None:
        return "There is no plan to keep to", "open"
    # What is not measured still has bounds, which may settle the matter.
    bounds = spend or view.readout.spend or Interval(None, 0.0, budget)
    gap, yet = bounds.guess() - plan, "" if view.readout.final else " yet"
    if spend and (abs(gap) <= _NEAR * plan or (view.is_over and gap > 0)):
        sure = max(plan - spend.low, 0 if view.is_over else spend.high - plan) <= _SURE * plan
        return ("Yes" if sure else "Probably") + ", it used its budget" * view.is_over, "good"
    if bounds.low <= plan <= bounds.high or not (spend or bounds.high < (1 - _NEAR) * plan):
        return f"Not {'clear' if spend else 'known'}{yet}", "open"
    if gap < 0 and view.progress["for_profit"]:
        return "It is within its budget", "open"
    if view.is_over:
        return "No, it left money unspent", "bad"
    side = "ahead of" if gap > 0 else "behind"
    if -_SERIOUS * budget < gap < max(_SERIOUS * budget, _one_day(view, budget, plan)):
        return f"It is {side} the plan", "open"
    return f"No, it is well {side} the plan", "bad"


def _one_day(view: CampaignView, budget: float, plan: float) -> float:
    """What a list that is sent each night spends at once, and so may be ahead by."""
    ends = view.progress["ends"]
    return min((budget - plan) * _DAY / -view.since(ends), 3 * _SERIOUS * budget) if ends else 0.0


def _money_notes(view: CampaignView) -> list[str]:
    if (guarantee := view.status.guarantee).reserve != "expected":
        return []
    return [
        "The budget is not a hard cap: if costs are as expected, the chance of passing it is at "
        f"most {plain(100 * (guarantee.overspend_chance or 0))}%."
    ]


def result_answer(view: CampaignView) -> PlainAnswer:
    """What the campaign has earned over its holdout."""
    readout = view.readout
    lines = [*_profit(view), *_gains(view), *_wait(view)]
    notes = ["Brackets hold 95% confidence intervals."] * bool(known(readout.lift))
    return PlainAnswer("Is it working?", *_result_verdict(view), lines, [*notes, *readout.notes])


def _result_verdict(view: CampaignView) -> tuple[str, Tone]:
    readout = view.readout
    if readout.lift is None:
        return "That cannot be measured", "open"
    for_profit, yet = view.progress["for_profit"], "" if readout.final else " yet"
    if (gain := known(readout.profit if for_profit else readout.lift)) is None:
        return "There is too little to say" if readout.final else "Too early to say", "open"
    if gain.low <= 0 <= gain.high:
        return f"No clear {'profit or loss' if for_profit else 'effect'}{yet}", "open"
    if for_profit:
        return ("Yes, it makes a profit", "good") if gain.low > 0 else ("No, it loses money", "bad")
    better = (gain.low > 0) != readout.minimize
    return ("Yes", "good") if better else ("No, the holdout does better", "bad")


def metric_answers(view: CampaignView) -> list[PlainAnswer]:
    """What the campaign has done to its metrics, if it has any."""
    readout, lines = view.readout, []
    limits = readout.guardrails
    for name, rise in readout.metrics.items():
        change, ends = _change(rise, 100, 2)
        found = f"{change} for every 100 {view.units.people} than in the holdout{ends}"
        limit = f" The limit is {plain(100 * limits[name])} more." if name in limits else ""
        lines.append(f"{name}: {found if known(rise) else view.absent}.{limit}")
    if limits:
        return [PlainAnswer("Is it within its limits?", *_limits_verdict(view), lines)]
    clear = [name for name, rise in readout.metrics.items() if not rise.low <= 0 <= rise.high]
    verdict = ", ".join(clear) or "Nothing clearly" + " yet" * (not readout.final)
    return [PlainAnswer("What else has changed?", verdict, "open", lines)] * bool(lines)


def _limits_verdict(view: CampaignView) -> tuple[str, Tone]:
    readout = view.readout
    rises = [(readout.metrics[name], limit) for name, limit in readout.guardrails.items()]
    if readout.breached:
        return "No, a guardrail has halted it", "bad"
    if any(rise.low > limit for rise, limit in rises):
        return "No", "bad"
    if all(rise.high <= limit for rise, limit in rises):
        return "Yes", "good"
    return "No harm is shown, but it is not ruled out", "open"


def _covered(view: CampaignView) -> str:
    """The decisions that the last release measured, which today's spend may have passed."""
    made, covered = view.readout.decisions, view.readout.covered
    if covered and covered.decisions < made:
        return f"{covered.decisions:,} of the {made:,} decisions"
    return f"all {made:,} decisions"


def _profit(view: CampaignView) -> list[str]:
    readout, cash = view.readout, view.units.cash
    if (profit := known(readout.profit)) is None:
        return []
    lines = [f"Over {_covered(view)}, the profit is about {with_ends(profit, cash)}."]
    if returned := known(readout.return_on_spend):
        lines.append(f"That is a return of {with_ends(returned, '{:,.0%}'.format)} on the spend.")
    return [" ".join(lines)]


def _gains(view: CampaignView) -> list[str]:
    readout, units = view.readout, view.units
    if (lift := known(readout.lift)) is None:
        return []
    change, ends = _change(lift, 100, 2)
    lines = [f"{change} {units.reward} for every 100 {units.people} than in the holdout{ends}."]
    if (extra := known(readout.extra_reward)) and (covered := readout.covered):
        change, ends = _change(extra, 1, 3)
        whom = "the same decisions" if readout.profit else _covered(view)
        cost = f", for about {units.cash(spend.guess())}" if (spend := known(covered.spend)) else ""
        lines.append(f"Over {whom}, that is {change} {units.reward}{ends}{cost}.")
    if each := known(readout.cost_per_extra):
        gained = f"{units.reward} avoided" if readout.minimize else f"extra {units.reward}"
        lines.append(f"The {gained} cost {with_ends(each, units.cash)} each.")
    return lines


def _change(interval: Interval, times: int, digits: int) -> tuple[str, str]:
    """A difference in words, and its ends.

    >>> _change(Interval(0.029, 0.012, 0.046), 100, 2)
    ('2.9 more', ' (1.2 to 4.6)')
    >>> _change(Interval(-3, -7, 1), 1, 3)
    ('3 fewer', ' (7 fewer to 1 more)')
    """

    def size(value: float) -> str:
        return plain(abs(value) * times, digits)

    def signed(value: float) -> str:
        return f"{size(value)} {'fewer' if value < 0 else 'more'}"

    _, low, high = interval
    ends = map(signed, (low, high)) if low <= 0 <= high else map(size, sorted((low, high), key=abs))
    return signed(interval.guess()), f" ({' to '.join(ends)})" * (low < high)


def _wait(view: CampaignView) -> list[str]:
    """When the final result comes, once no more decisions are planned."""
    progress = view.progress
    all_made = progress["horizon"] and progress["decisions"] >= progress["horizon"]
    if view.readout.final or not (view.is_over or all_made):
        return []
    if not progress["finished"]:
        return ["The final result comes once the operator has finished the campaign."]
    closes = progress["closes_by"]  # without a deadline, the readout's notes say what it waits for
    return [f"The final result comes on {when(closes)}."] if closes else []
