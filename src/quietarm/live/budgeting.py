"""The operator's changes to a campaign's money and dates, and the views of them."""

from collections.abc import Callable
from datetime import date, datetime
from typing import Any

from quietarm._checks import positive, whole, within
from quietarm.errors import InvalidInput
from quietarm.live.engine import Engine
from quietarm.live.tracked import Tracked
from quietarm.money.budget import Budget
from quietarm.money.meter import RESERVED
from quietarm.settings.dates import moment
from quietarm.store.clock import dated


class Budgeting(Tracked):
    """What the operator does here, and when, is public."""

    _engine: Engine

    def top_up(self, amount: float) -> None:
        """Add money. Before the stop nothing is lost; after it, the leftover stays unspent.

        Args:
            amount: The money to add to the budget.
        """
        amount = positive(amount, "amount")

        def change(_: Budget) -> None:
            self._engine.check_running()
            self._engine.top_up(amount)

        self._change_money(change)

    def lower_budget(self, to: float) -> None:
        """Cut the budget. It is refused below what is spent and held.

        Args:
            to: The new budget, for the whole campaign.
        """
        to = positive(to, "to")

        def change(budget: Budget) -> None:
            books = self._books()
            if to > budget.amount:
                raise InvalidInput(
                    f"to is {to:g}, above the budget of {budget.amount:g}. Use top_up() to add."
                )
            if within(to, books["spent"] + books["reserved"], budget.amount) is None:
                raise InvalidInput(
                    f"The budget cannot go down to {to:g}: {books['spent']:.10g} is spent, and "
                    f"open decisions hold {books['reserved']:.10g}. Give at least their sum."
                )
            budget.lower(to)

        self._change_money(change)

    def book_cost(self, amount: float) -> None:
        """Enter a cost that feedback could not report, as it came after its deadline.

        It is always entered, even if it takes the spend past the budget. The amount moves the stop
        and is not covered by the guarantee, so book a day's or a week's total.

        Args:
            amount: The money paid.
        """
        amount = positive(amount, "amount")
        self._change_money(lambda budget: budget.book(amount))

    def refund(self, amount: float) -> None:
        """Enter money that came back. It can be spent again, unless the stop has come.

        The amount is not covered by the guarantee, so book a day's or a week's total.

        Args:
            amount: The money returned, which cannot be more than has been spent.
        """
        amount = positive(amount, "amount")

        def change(budget: Budget) -> None:
            if (due := within(amount, 0, spent := self._books()["spent"])) is None:
                raise InvalidInput(
                    f"The refund is {amount:g}, but only {spent:.10g} has been paid. Report the "
                    "cost first, or correct the amount."
                )
            budget.book(-due)

        self._change_money(change)

    def _change_money(self, change: Callable[[Budget], None]) -> None:
        if (budget := self._engine.budget) is None:
            raise InvalidInput("This bandit has no budget to change. Start one with budget=.")
        with self.tracker:
            self._engine.change_money(lambda: change(budget))

    def reschedule(
        self, *, horizon: int | None = None, ends: datetime | date | str | None = None
    ) -> None:
        """Move the horizon or the end. The money that is left is spread over what remains.

        A store is still reopened with its first arguments, and remembers the change.

        Args:
            horizon: The new number of decisions, counting those already made.
            ends: The new end, in any form that the constructor takes.
        """
        engine, end = self._engine, None
        if horizon is None and ends is None:
            raise InvalidInput("Say what to move: pass horizon= or ends=.")
        if ends is not None:
            if engine.settings.ends is None:
                raise InvalidInput("This campaign has no end to move. Start one with ends=.")
            end = moment(ends, engine.settings.timezone, "ends")
        horizon = None if horizon is None else whole(horizon, "horizon")
        with self.tracker as tracker:
            engine.check_running()
            if horizon and horizon < tracker.issued:
                raise InvalidInput(
                    f"horizon is {horizon:,}, but {tracker.issued:,} decisions have been made. "
                    "Count those too, or call finish()."
                )
            if end:
                check_future(end, tracker.now())
            engine.limits.reschedule(horizon, end)
            engine.repace()

    def _arrive(self, count: int) -> None:
        """Refuse a request for decisions that the campaign cannot take. Money comes later."""
        engine, tracker = self._engine, self.tracker
        engine.check_running()
        tracker.check_room(count)
        if engine.limits.timed:
            engine.arrive(count, tracker.now(), tracker.issued)

    def _books(self) -> dict[str, Any]:
        """The money in the operator's view."""
        engine = self._engine
        budget, limits = engine.budget, engine.limits
        assert budget is not None
        spent, worst = budget.exact(*self.tracker.held_totals()[1:])
        reserved = worst
        if engine.settings.reserve == "expected":
            # The reserve is made for all open decisions, so it includes the answers that wait.
            whole = limits.held(engine.usage()) + budget.terms.coins(budget.retired[RESERVED])
            reserved = min(max(whole - (spent - budget.exact()[0]), 0.0), worst)
        unfunded, choked = limits.unfunded
        money = {"spent": spent, "reserved": reserved, "budget": budget.amount, "worst_case": worst}
        return money | {"unfunded": unfunded, "choked": choked}

    def _schedule(self) -> dict[str, Any]:
        """The dates and limits in the progress."""
        engine = self._engine
        budget, limits = engine.budget, engine.limits
        share, planned = limits.share_passed(self.tracker.issued), None
        if budget and share is not None:
            planned = share * (budget.spendable + budget.terms.coins(budget.booked[0]))
        facts = {"horizon": limits.horizon, "ends": limits.ends, "planned_spend": planned}
        return facts | {"capped": engine.capped}


def check_future(ends: datetime, now: float) -> None:
    """Refuse an end that has passed."""
    if ends.timestamp() <= now:
        raise InvalidInput(
            f"ends is {ends.isoformat()}, which has passed: the time is {dated(now)}. "
            "Give a later one."
        )
