"""The operator's changes to a campaign's money and dates, and the views of its progress.

What the operator changes, and when, is public.
"""

from collections.abc import Callable
from datetime import datetime
from typing import Any

from quietarm._checks import within
from quietarm._display import Summary
from quietarm.errors import InvalidInput, QuietarmError
from quietarm.live.engine import Engine
from quietarm.money.budget import Budget
from quietarm.store.clock import dated
from quietarm.store.tracker import DecisionTracker


def _budget_of(engine: Engine, *, capped: bool = True) -> Budget:
    if engine.budget is None or (capped and engine.budget.cap is None):
        raise InvalidInput("This bandit has no budget to change. Start one with budget=.")
    return engine.budget


def top_up(tracker: DecisionTracker, engine: Engine, amount: float) -> None:
    """Add money."""
    budget = _budget_of(engine)
    with tracker:
        engine.check_running()
        engine.change(lambda: budget.top_up(amount))


def lower(tracker: DecisionTracker, engine: Engine, to: float) -> None:
    """Cut the budget, but not below what is spent and held."""
    budget = _budget_of(engine)
    with tracker:
        spent, held, _ = budget.exact(*tracker.held_totals()[1:])
        if to > budget.amount:
            raise InvalidInput(
                f"to is {to:g}, above the budget of {budget.amount:g}. Use top_up() to add."
            )
        if within(to, spent + held, budget.amount) is None:
            raise InvalidInput(
                f"The budget cannot go down to {to:g}: {spent:.10g} is spent, and open decisions "
                f"hold {held:.10g}. Give at least their sum."
            )
        engine.change(lambda: budget.lower(to))


def book(tracker: DecisionTracker, engine: Engine, amount: float) -> None:
    """Enter a late cost or, if the amount is negative, a refund of what has been paid."""
    budget = _budget_of(engine, capped=False)
    with tracker:
        if amount < 0:
            spent = budget.exact(*tracker.held_totals()[1:])[0]
            if (due := within(-amount, 0, spent)) is None:
                raise InvalidInput(
                    f"The refund is {-amount:g}, but only {spent:.10g} has been paid. Report the "
                    "cost first, or correct the amount."
                )
            amount = -due
        engine.change(lambda: budget.book(amount))


def reschedule(
    tracker: DecisionTracker, engine: Engine, horizon: int | None, ends: datetime | None
) -> None:
    """Move whichever is given."""
    with tracker:
        engine.check_running()
        if horizon and horizon < tracker.issued:
            raise InvalidInput(
                f"horizon is {horizon:,}, but {tracker.issued:,} decisions have been made. "
                "Count those too, or call finish()."
            )
        if ends:
            check_future(ends, tracker.now())
        engine.change(lambda: engine.calendar.reschedule(horizon, ends))


def check_future(ends: datetime, now: float) -> None:
    """Refuse an end that has passed."""
    if ends.timestamp() <= now:
        raise InvalidInput(
            f"ends is {ends.isoformat()}, which has passed: the time is {dated(now)}. "
            "Give a later one."
        )


def exact_figures(tracker: DecisionTracker, engine: Engine) -> dict[str, Any]:
    """The fields that both operator's views have."""
    answered, *units = tracker.held_totals()
    figures: dict[str, Any] = {"decisions": tracker.issued, "settled": tracker.closed + answered}
    figures |= engine.overrides.figures()
    figures["over_own_cap"] = engine.holdout.cut.item() if engine.holdout else 0
    if budget := engine.budget:
        names = "spent", "reserved", "worst_case", "budget", "unfunded", "choked"
        money = *budget.exact(*units), budget.cap, *budget.unfunded
        figures |= dict(zip(names, money, strict=True)) | budget.went_without()
    return figures


def public_figures(tracker: DecisionTracker, engine: Engine) -> dict[str, Any]:
    """The fields that both kinds of progress have."""
    budget, calendar, planned = engine.budget, engine.calendar, None
    now, deadline = tracker.now(), tracker.deadline
    if budget and budget.cap and (share := calendar.share_passed(tracker.issued, now)) is not None:
        planned = share * (budget.spendable + budget.terms.coins(budget.booked[0]))
    return {
        "decisions": tracker.issued,
        "open": tracker.open_count,
        "budget": budget and budget.cap,
        "estimated_spend": engine.spend()[0] if engine.spends else None,
        "planned_spend": planned,
        "stopped": bool(budget and budget.stopped),
        "horizon": calendar.horizon,
        "ends": calendar.ends,
        "last_decision": calendar.after_last_decision(),
        "closes_by": calendar.after_last_decision(deadline) if deadline else None,
        "unfunded": budget.unfunded[0] if budget else 0,
        "refused": budget.refused if budget else 0,
        "for_profit": bool(engine.settings.value_per_reward),
        "releases": engine.releases_made,
        "paused": engine.paused,
        "capped": engine.capped,
        "finished": engine.finished,
        "halted": engine.halted,
        "breached": engine.guardrails.breached if engine.guardrails else (),
        "changes": engine.chooser.changes,
        "warnings": tuple(engine.warnings()),
    }


def summary(
    tracker: DecisionTracker, engine: Engine, title: str, table: Callable[[], list[list[str]]]
) -> Summary:
    """A bandit as it is printed."""
    try:
        with tracker.reading:
            horizon = engine.calendar.horizon
            facts = [
                f"{tracker.issued:,}{f' of {horizon:,}' if horizon else ''} decisions",
                f"{tracker.open_count:,} open",
                f"{engine.releases_made:,} releases",
                *([f"budget {cap:,.10g}"] if (cap := engine.budget and engine.budget.cap) else []),
                *(["halted"] if engine.halted else []),
                *(["finished"] if engine.finished else []),
            ]
            return Summary(title, [engine.guarantee.headline(), ", ".join(facts) + "."], table())
    except QuietarmError as error:
        return Summary(title, [str(error)])
