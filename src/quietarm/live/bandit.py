"""The calls that both kinds of bandit have. Each checks its arguments, and asks the engine."""

import warnings
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from datetime import date, datetime
from typing import TYPE_CHECKING, Any, ClassVar, Self, TypeVar

from quietarm._checks import positive, shown, whole
from quietarm._display import Displayed, Summary
from quietarm._values import Arm, check_rows
from quietarm.constraints import Constraint
from quietarm.errors import InvalidInput, QuietarmWarning, StoreError, UnsafeUse
from quietarm.live import books
from quietarm.live.chooser import Chooser
from quietarm.live.engine import Engine
from quietarm.live.event_rows import event_rows
from quietarm.live.events import take_events
from quietarm.live.feedback import batch_columns, batch_outcomes, outcome_of
from quietarm.live.lists import erase_from_lists, lists_with
from quietarm.live.metric_values import metric_columns, metric_table, packed, with_metrics
from quietarm.live.operator_readout import exact_readout
from quietarm.live.readout import readout_of
from quietarm.live.results import EventReceipt, OperatorReadout, PersonalData, Readout
from quietarm.policies.interface import Registry
from quietarm.privacy.guarantee import Guarantee
from quietarm.settings.base import Settings
from quietarm.settings.dates import moment
from quietarm.store.batches import checked_ids
from quietarm.store.clock import checked_reading
from quietarm.store.records import LogEntry
from quietarm.store.tracker import DecisionTracker, Name, Store, stored_settings

if TYPE_CHECKING:
    import polars as pl

S = TypeVar("S", bound=Settings)
ByArm = Mapping[Any, float]
_RESTORED = "what the original of this store released after it was copied, which adds as much again"


class Bandit(Displayed):
    """A decision tracker in front of an engine. `settings` names the policy that is in use."""

    settings_type: ClassVar[type[Settings]]
    _policies: ClassVar[Registry]
    _chooser: Chooser

    def _resumed(self, settings: S, store: Store | None) -> S:
        """The settings, where "auto" keeps the meaning that it had when the store was made."""
        automatic = [name for name in ("policy", "hold") if getattr(settings, name, "") == "auto"]
        if not automatic or not (kept := stored_settings(store)):
            return settings
        kept = settings.upgraded(kept)
        policy = self._policies.get(kept.get("policy", ""))
        kept["policy"] = policy.name if policy and policy.automatic else "auto"
        return replace(settings, **{name: kept.get(name, "auto") for name in automatic})

    def _open(
        self, asked: Settings, store: Store | None, clock: Callable[[], float], **more: Any
    ) -> None:
        """Put the chooser in an engine, behind a tracker. A store also keeps `more`."""
        chooser = self._chooser
        self._engine = engine = Engine(asked, chooser)
        if (leaks := engine.guarantee.leaks) and not asked.allow_leaks:
            raise UnsafeUse(
                f"policy {shown(chooser.policy.name)} does not deliver the privacy that it claims: "
                f'{" ".join(leaks)} Use policy="auto", or pass allow_leaks=True.'
            )
        self.policy = chooser.policy.name
        self.settings = settings = replace(asked, policy=self.policy, options=chooser.options)
        if settings.ends and stored_settings(store) is None:
            books.check_future(datetime.fromisoformat(str(settings.ends)), checked_reading(clock()))
        self.tracker = DecisionTracker(
            engine,
            kind=settings.kind,
            settings=settings.stored() | more,
            upgrade=settings.upgraded,
            visits=None if settings.privacy is None else engine.guarantee.visits,
            store=store,
            deadline=settings.deadline,
            event_window=settings.window,
            max_open=settings.max_open,
            log=settings.log,
            public_tickets=not chooser.private_arms,
            clock=clock,
            timed=engine.timed,
            tallied=bool(settings.per_person),
        )
        if engine.budget and (warning := engine.budget.terms.warning()):
            warnings.warn(warning, QuietarmWarning, stacklevel=3)
        self._silence_warning = asked.silence_warning()
        if settings.deadline:
            self._warn_of_silence(stacklevel=4)

    def _warn_of_silence(self, stacklevel: int) -> None:
        """Say once what a missing answer counts as, when it first can matter."""
        if warning := self._silence_warning:
            self._silence_warning = None
            warnings.warn(warning, QuietarmWarning, stacklevel=stacklevel)

    @classmethod
    def reopen(cls, store: Store, **overrides: Any) -> Self:
        """Resume a store without repeating the arguments that made it.

        Args:
            store: The store's path or address.
            **overrides: Arguments that a store cannot keep: a `clock`, or a `constraint` that has
                an oracle.
        """
        kept, kind = stored_settings(store) or {}, cls.settings_type.kind
        if kept.get("kind") != kind:
            raise StoreError(f"This store holds no {kind} bandit. Check its path or address.")
        return cls(**cls._arguments_from(kept, {"store": store, **overrides}))

    @classmethod
    def _arguments_from(cls, kept: dict[str, Any], overrides: dict[str, Any]) -> dict[str, Any]:
        return cls.settings_type.arguments_from(kept, overrides)

    @property
    def guarantee(self) -> Guarantee:
        """What is promised, and what is not. `str()` explains it."""
        with self.tracker.reading as tracker:
            record = self._engine.guarantee
            if tracker.restored and record.private:
                return replace(record, not_covered=(*record.not_covered, _RESTORED))
            return record

    @property
    def arms(self) -> tuple[Arm, ...] | None:
        """The arms, in order. None where one model scores each call's `actions`."""
        with self.tracker.reading:
            return tuple(self._chooser.arms) or None

    @property
    def constraint(self) -> Constraint | None:
        """Which sets of arms a person may get, with any arms that have been added."""
        with self.tracker.reading:
            return self._chooser.constraint

    def feedback(
        self,
        id: int,
        reward: float | None = None,
        cost: float | None = None,
        *,
        rewards: ByArm | None = None,
        costs: ByArm | None = None,
        metrics: Mapping[str, float] | None = None,
    ) -> None:
        """Report what a decision earned and, under a budget, what it cost, in any order.

        The same feedback again does nothing, and different feedback is refused.

        Args:
            id: The decision's id.
            reward: What its one arm earned. A reward outside its range is clipped.
            cost: What that arm cost. One outside its range is refused. Leave it out under
                `cost_per_reward`, or where the cost is fixed.
            rewards: In place of `reward`: {arm: reward}, for each of its arms.
            costs: In place of `cost`: {arm: cost}.
            metrics: {name: value}, for the campaign's `metrics`. One that is left out counts as 0.
        """
        declared = self.settings.metrics
        more = b"" if metrics is None and declared is None else packed(metrics, declared)
        if self._chooser.slow_noise:
            self._draw_noise_ahead(closing=1)
        with self.tracker.untimed as tracker:
            ticket = tracker.ticket(id)
            tracker.settle(
                id, outcome_of(self._chooser, ticket, reward, cost, rewards, costs) + more
            )

    def feedback_many(
        self, ids: Iterable[int], rewards: Any, costs: Any = None, *, metrics: Any = None
    ) -> None:
        """Report on several decisions, as `feedback` does on one.

        If some are refused the rest are still taken, and the error's `refused` has their ids.

        Args:
            ids: The decisions' ids.
            rewards: A number for each decision that has one arm. For sets, a mapping for each, a
                table with a column for each arm, or, quickest, an array whose rows follow each
                decision's `arms` and are filled up with NaN.
            costs: Under a budget, the same for their costs.
            metrics: {name: a value for each decision}, a table, or a mapping for each decision.
        """
        chooser, declared = self._chooser, self.settings.metrics
        check_rows(ids=ids, rewards=rewards, metrics=metrics)
        ids, earned, paid = batch_columns(chooser, ids, rewards, costs)
        more = metric_table(metric_columns(metrics, len(ids), gaps=True), declared, len(ids))
        if chooser.slow_noise:
            self._draw_noise_ahead(closing=len(ids))
        with self.tracker.untimed as tracker:
            outcomes = batch_outcomes(chooser, tracker.tickets(ids), earned, paid)
            tracker.settle_many(ids, with_metrics(outcomes, more, declared))

    def feedback_events(
        self,
        *,
        people: Any,
        rewards: Any,
        at: Any,
        events: Any,
        costs: Any = None,
        metrics: Any = None,
    ) -> EventReceipt:
        """Credit events, such as orders, to each person's latest decision before them.

        An event counts if it falls within `window`, and is reported before the deadline. A
        decision's events add up, and one that has been taken is ignored. The receipt lists those
        that were left out. It needs a `deadline`, and decisions that were made with `person`.

        Args:
            people: Whose each event is, or None for a stranger.
            rewards: What each earned, or one number for all.
            at: When each happened: datetimes, text, or seconds since 1970. A time with no zone is
                in the campaign's, and a date means the end of that day.
            events: Each one's id, such as the order's number.
            costs: What each cost, unless that follows from the settings.
            metrics: {name: each event's value, or one for all}, or a table. They add up too.
        """
        given = {"people": people, "rewards": rewards, "at": at, "events": events, "costs": costs}
        rows = event_rows(self.settings.timezone, **given, metrics=metrics)
        return take_events(self.tracker, self._engine, rows)

    def _draw_noise_ahead(self, closing: int = 0) -> None:
        self._chooser.draw_noise_ahead(closing, self.tracker.open_count)

    def cancel(self, id: int) -> None:
        """Settle a decision that will get no answer to the declared default.

        Args:
            id: The decision's id.
        """
        self._warn_of_silence(stacklevel=3)
        with self.tracker.untimed:
            self.tracker.cancel(id)

    def readout(self) -> Readout:
        """What the campaign has earned: the lift over the holdout, and each arm's result.

        It comes from releases, so it is safe to share, and asking spends no privacy.
        """
        with self.tracker.reading as tracker:
            return readout_of(
                self._engine, tracker.issued, tracker.open_count, tracker.campaign_id()
            )

    def operator_readout(self) -> OperatorReadout:
        """The lift and the metrics among all closed decisions, exactly, with what clipping removed.

        It is for the operator alone, or a safety board that may see the data: no guarantee covers
        it. It needs a holdout.
        """
        with self.tracker.reading as tracker:
            return exact_readout(self._engine, tracker.issued, tracker.open_count)

    def _logged(self, frame_of: Callable[[list[LogEntry]], "pl.DataFrame"]) -> "pl.DataFrame":
        """The operator's log, with a column for each metric."""
        with self.tracker.reading as tracker:
            entries, metrics = tracker.log(), self._engine.metrics
            return metrics.logged(entries, frame_of) if metrics else frame_of(entries)

    def pause(self, arm: Arm) -> None:
        """Stop giving an arm. Its open decisions can still be answered.

        Args:
            arm: The arm's name. A full set then means as full as the other arms allow.
        """
        with self.tracker:
            self._engine.set_active(arm, False)

    def resume(self, arm: Arm | None = None) -> None:
        """Give a paused arm again or, with no arm, go on after a guardrail has halted the campaign.

        The guardrails then judge later decisions alone. Without a deadline, they also judge an
        earlier one that is answered after a later one.

        Args:
            arm: The arm's name.
        """
        with self.tracker:
            self._engine.end_halt() if arm is None else self._engine.set_active(arm, True)

    def _check_not_fixed(self) -> None:
        if self.settings.is_fixed:
            raise InvalidInput('Under policy="fixed" a new arm would have no share. Start anew.')

    def top_up(self, amount: float) -> None:
        """Add money. Before the stop nothing is lost; after it, the leftover stays unspent.

        Args:
            amount: The money to add to the budget.
        """
        books.top_up(self.tracker, self._engine, positive(amount, "amount"))

    def lower_budget(self, to: float) -> None:
        """Cut the budget. It is refused below what is spent and held.

        Args:
            to: The new budget, for the whole campaign.
        """
        books.lower(self.tracker, self._engine, positive(to, "to"))

    def book_cost(self, amount: float) -> None:
        """Enter a cost that feedback could not report, as it came after its deadline.

        It is always entered, even if it takes the spend past the budget. The amount moves the stop
        and is not covered by the guarantee, so book a day's or a week's total.

        Args:
            amount: The money paid.
        """
        books.book(self.tracker, self._engine, positive(amount, "amount"))

    def refund(self, amount: float) -> None:
        """Enter money that came back. It can be spent again, unless the stop has come.

        The amount is not covered by the guarantee, so book a day's or a week's total.

        Args:
            amount: The money returned, which cannot be more than has been spent.
        """
        books.book(self.tracker, self._engine, -positive(amount, "amount"))

    def reschedule(
        self, *, horizon: int | None = None, ends: datetime | date | str | None = None
    ) -> None:
        """Move the horizon or the end. The money that is left is spread over what remains.

        A store is still reopened with its first arguments, and remembers the change.

        Args:
            horizon: The new number of decisions, counting those already made.
            ends: The new end, in any form that the constructor takes.
        """
        if horizon is None and ends is None:
            raise InvalidInput("Say what to move: pass horizon= or ends=.")
        if ends is not None and self.settings.ends is None:
            raise InvalidInput("This campaign has no end to move. Start one with ends=.")
        end = None if ends is None else moment(ends, self.settings.timezone, "ends")
        horizon = None if horizon is None else whole(horizon, "horizon")
        books.reschedule(self.tracker, self._engine, horizon, end)

    def finish(self) -> None:
        """Make no more decisions, and release the feedback that is still waiting for its batch.

        Open decisions still take feedback, and are released when the last of them has closed.
        Finishing again changes nothing.
        """
        with self.tracker as tracker:
            self._engine.finish(tracker.open_count)

    def held_about(self, person: Name) -> PersonalData:
        """What is held under a person's id. It is for the operator only.

        Args:
            person: The id that was given to `decide` as `person`.
        """
        with self.tracker.untimed as tracker:
            found, events = tracker.held_about(person), self._events_of(person)
            return PersonalData(*found, events=events, lists=lists_with(tracker, person))

    def _events_of(self, person: Name | None) -> int:
        return self.tracker.events_taken(self.tracker.hashed_people([person])[0])

    def erase(self, person: Name | None = None, *, ids: Iterable[int] = ()) -> PersonalData:
        """Erase a person's features, answers and rows of lists and the log, and say what there was.

        Their open decisions still close when they would have, so nobody else sees a change, but
        their answers are not learnt, and a readout counts them as unanswered. The count of their
        visits stays, under a keyed hash. So does their part of sums already made, and under a
        budget what an open decision will cost.

        Args:
            person: The id that was given to `decide` as `person`.
            ids: More decisions to erase, such as those that were made without `person`.
        """
        ids = checked_ids(ids)
        with self.tracker.untimed as tracker:
            events, found = self._events_of(person), tracker.erase(person, ids)
            lists = erase_from_lists(tracker, self._engine, person, ids)
            return PersonalData(*found, events=events, lists=lists)

    def confirm_clock(self) -> None:
        """Declare that this machine's clock is right, and make it the campaign's time.

        This is the way on after `WrongClock`, and the way back after a clock has run fast. Overdue
        decisions close, and none stays open for longer than one deadline from now.
        """
        self.tracker.confirm_clock()

    def backup(self, path: Store) -> None:
        """Copy a SQLite store to a new file. It is safe while any process is using the store.

        Args:
            path: Where the copy goes. No file may be there yet.
        """
        self.tracker.backup(path)

    def close(self) -> None:
        """Let go of the store, if there is one. Everything acknowledged is already in it."""
        self.tracker.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def __reduce_ex__(self, protocol: Any) -> Any:
        self.tracker.check_copy()
        return super().__reduce_ex__(protocol)

    def _table(self) -> list[list[str]]:
        raise NotImplementedError

    def _summary(self) -> Summary:
        """Public facts and releases only, so that a bandit is safe to print."""
        title = f"{type(self).__name__}, policy {self.policy}"
        return books.summary(self.tracker, self._engine, title, self._table)
