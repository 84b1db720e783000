"""Deciding and taking feedback, one at a time or in batches."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from quietarm._checks import number
from quietarm._values import identifier, labelled_flags, listed, number_column, people_of
from quietarm.errors import InvalidInput
from quietarm.live.contextual import views
from quietarm.live.contextual.capping import within_caps
from quietarm.live.contextual.engine import OUTCOME, ContextualEngine
from quietarm.live.contextual.erasing import Erasing
from quietarm.live.contextual.funding import Funding
from quietarm.live.contextual.steps import ACTION, COVERED, PROBABILITY
from quietarm.live.engine import HELD_OUT
from quietarm.live.packing import from_rows, to_rows
from quietarm.live.results import Decision, Decisions, HeldOutDecision
from quietarm.settings.predictions import checked_predictions
from quietarm.store.batches import checked_ids
from quietarm.store.tracker import Name

# In place of the arm, with which a ticket starts, if the ticket has been deleted.
_DELETED = OUTCOME.pack(-1)


class _Batch(NamedTuple):
    """The checked arguments of some decisions. A `mask` of one row is for all of them."""

    given: Any  # for the log
    raw: np.ndarray
    predicted: Any
    mask: np.ndarray
    people: list[Any]

    def rows(self, rows: np.ndarray, *, logged: bool = False) -> "_Batch":
        """A copy of some of its rows."""
        given, raw, predicted, mask, people = self
        return _Batch(
            [given[row] for row in rows] if logged else None,
            raw[rows],
            None if predicted is None else predicted[rows % len(predicted)],
            mask[rows % len(mask)],
            [people[row] for row in rows] if people else [],
        )


class Deciding(Erasing):
    """The calls that a contextual bandit makes for each person."""

    _engine: ContextualEngine
    _slow_noise: bool
    _simple: bool  # whether a decision is the policy's choice and nothing more

    def _prepare(self, closing: int = 0) -> None:
        """Have a large model's noise drawn outside the lock. Only a call that needs it waits."""
        learner = self._engine.learner
        if closing and self.settings.deadline is None and not learner.setup.remote:
            learner.prepare(closing, wait=True)
        learner.prepare(self.tracker.open_count, wait=False)

    def decide(
        self,
        *,
        context: Any = None,
        actions: Any = None,
        predicted: Any = None,
        allowed: Any = None,
        key: Name | None = None,
        person: Name | None = None,
    ) -> Decision:
        """Choose an arm for a `context`, or one row of `actions`, from those `allowed`.

        A call repeated with the same `key` gives the first call's decision. A `person` who has had
        the visits that the guarantee covers still gets a decision, but nothing is learnt from it.

        Args:
            context: The person's features, where each arm has a model.
            actions: A row of features for each action, where one model scores them all.
            predicted: With `predictions=True`, each arm's expected reward, by name or in order.
            allowed: The arms or rows that this person may get. By default, all.
            key: Names the call, so that a retry changes nothing.
            person: Who it is for, so that their visits are counted.
        """
        engine, tracker = self._engine, self.tracker
        given = engine.inputs.given(context, actions)
        if engine.inputs.features and not engine.arms:
            given = engine.inputs.features.records(given)
        raw = engine.inputs.one(given)
        with tracker:
            funding = engine.funding
            if key is None and person is None and self._simple and (not funding or funding.granted):
                engine.check_running()
                tracker.check_room(1)
                mask = engine.offered(allowed, raw.shape[1], None)
                predicted = self._predicted(predicted, raw, None)
                tickets = engine.choose(raw, predicted, mask, tracker.issued + 1)
                if funding:
                    engine.fund_granted(tickets, tracker.issued + 1)
                id, held = tracker.open(tickets.tobytes()), False
            else:
                ids, tickets, (held,) = self._record(
                    [given], raw, predicted, allowed, key, [person], None
                )
                id = ids.item()
            decision = self._decision(id, tickets, held)
        if self._slow_noise:
            self._prepare()
        return decision

    def _decision(self, id: int, shown: np.ndarray, held: bool) -> Decision:
        action, arms = int(shown.item(ACTION)), self._engine.arms
        arm = arms[action] if arms else action
        return (HeldOutDecision if held else Decision)(id, arm, shown.item(PROBABILITY))

    def _arms_given(self, shown: np.ndarray) -> np.ndarray:
        places, arms = shown[:, ACTION].astype(np.int64), self._engine.arms
        numbered = all(isinstance(arm, int) and abs(arm) < 2**63 for arm in arms)
        return np.array(arms, np.int64 if numbered else object)[places] if arms else places

    def decide_many(
        self,
        *,
        contexts: Any = None,
        actions: Any = None,
        predicted: Any = None,
        allowed: Any = None,
        key: Name | None = None,
        people: Sequence[Name | None] | None = None,
    ) -> Decisions:
        """Make a decision for each row of `contexts`, or each matrix of `actions`.

        Under a budget with no control, there are fewer decisions than rows if the money runs out.

        Args:
            contexts: A row for each person: an array, a frame, a dict of columns or a list.
            actions: For each decision, a row of features for each action.
            predicted: With `predictions=True`, expected rewards shaped (people, arms).
            allowed: One list of arms for all, a list for each person, or a table of booleans.
            key: Names the call, so that a retry changes nothing.
            people: Who each row is for, or None, so that their visits are counted.
        """
        inputs = self._engine.inputs
        given = inputs.given(contexts, actions, "contexts")
        if inputs.features and inputs.arms and self.settings.log:
            given = inputs.features.records(given)
        elif inputs.features and not inputs.arms:
            given = [inputs.features.records(each) for each in listed(given, "actions")]
        raw = inputs.many(given)
        with self.tracker:
            ids, tickets, held = self._record(given, raw, predicted, allowed, key, people, len(raw))
            arms = self._arms_given(tickets)
        if self._slow_noise:
            self._prepare()
        return Decisions(ids, arms, tickets[:, PROBABILITY].copy(), held)

    def _predicted(self, given: Any, raw: np.ndarray, batch: int | None) -> np.ndarray | None:
        inputs, arms = self._engine.inputs, self._engine.arms
        return checked_predictions(inputs, given, arms, len(arms) or raw.shape[1], batch)

    def _record(
        self,
        given: Any,
        raw: np.ndarray,
        predicted: Any,
        allowed: Any,
        key: Any,
        people: Any,
        batch: int | None,
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Open decisions, or find them by their key.

        Gives the ids, the part of each ticket that is shown, and who is in the holdout.
        """
        engine, tracker = self._engine, self.tracker
        people, key = people_of(people, len(raw)), identifier(key)
        predicted, same = self._predicted(predicted, raw, batch), self.settings.returning == "same"
        if key is not None:
            allowed = _plain(allowed)
            visitors = [None if person is None else str(person) for person in people]
            request = repr((raw.shape, allowed, visitors)).encode() + raw.tobytes()
            request += b"" if predicted is None else predicted.tobytes()
            if known := tracker.replay(key, request):
                shown = len(engine.shown)
                reply = np.frombuffer(known[1]).reshape(-1, shown + bool(engine.holdout) + same)
                ids = reply[:, -1].astype(np.int64) if same else known[0] + np.arange(len(reply))
                held = reply[:, shown] > 0 if engine.holdout else np.zeros(len(reply), bool)
                return ids, reply[:, :shown], held
        given = given if engine.inputs.features else raw
        batch_of = _Batch(
            given, raw, predicted, engine.offered(allowed, raw.shape[1], batch), people
        )
        ids, tickets, held = (
            self._open_unless_open(batch_of) if same and people else self._open_new(batch_of)
        )
        tickets = tickets.take(engine.shown, axis=1)
        if key is not None and len(ids):
            columns = [tickets, *[held] * bool(engine.holdout), *[ids] * same]
            tracker.remember(key, request, int(ids[0]), np.column_stack(columns).tobytes())
        return ids, tickets, held

    def _open_new(self, batch: "_Batch") -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        engine, tracker = self._engine, self.tracker
        given, raw, predicted, mask, people = batch
        self._arrive(len(raw))
        hashes = tracker.hashed_people(people)
        first, covered = tracker.issued + 1, tracker.covered(hashes)
        if engine.caps:
            mask = within_caps(engine.caps, mask, covered)
        chances = np.empty((len(raw), mask.shape[1])) if engine.holdout else None
        tickets = engine.choose(raw, predicted, mask, first, chances)

        def again(row: int, without: np.ndarray) -> None:
            rest = batch._replace(mask=mask).rows(np.arange(row, len(raw)))
            rest.mask[:, without] = False
            into = None if chances is None else chances[row:]
            tickets[row:] = engine.choose(rest.raw, rest.predicted, rest.mask, first + row, into)

        made, held = engine.assign(tickets, chances, first, people, covered, again)
        rows = to_rows(made)
        if tracker.keeps_log:
            for i, each in enumerate(given[: len(rows)]):
                own = None if predicted is None else predicted[i]
                rows[i] += views.log_note(engine.inputs, each, raw[i], mask[i % len(mask)], own)
        tracker.open_many(rows, hashes)
        if people:
            tracker.count_visits(engine.visitors(hashes, made[:, COVERED] - 1))
        return first + np.arange(len(rows)), made, held

    def _open_unless_open(self, batch: "_Batch") -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The same, where a person whose decision is still open is given it again."""

        def open_rows(rows: list[int]) -> None:
            self._open_new(batch.rows(np.array(rows), logged=self.tracker.keeps_log))

        ids = self._with_returning(batch.people, open_rows)
        starts = [ticket[: 8 * self._engine.width] for ticket in self.tracker.tickets(ids)]
        tickets = from_rows(starts, np.float64)
        return np.array(ids), tickets, tickets[:, COVERED] - 1 == HELD_OUT

    def feedback(self, id: int, reward: float, cost: float | None = None) -> None:
        """Report what a decision earned and, under a budget, what it cost.

        Args:
            id: The decision's id.
            reward: It is clipped to `reward_range`.
            cost: One outside `cost_range` is refused. It may be left out under `cost_per_reward`,
                or where the arm's cost is fixed.
        """
        reward, funding = number(reward, "reward") + 0.0, self._funding(cost)
        outcome, cost = OUTCOME.pack(reward), None if cost is None else number(cost, "cost")
        if self._slow_noise:
            self._prepare(closing=1)
        with self.tracker.untimed as tracker:
            if funding:
                outcome += OUTCOME.pack(funding.reported(_given(tracker.ticket(id)), reward, cost))
            tracker.settle(id, outcome)

    def feedback_many(self, ids: Any, rewards: Any, costs: Any = None) -> None:
        """Report on several decisions, as `feedback` does on one.

        If some are refused the rest are still taken, and the error's `refused` has their ids.

        Args:
            ids: The decisions' ids.
            rewards: A reward for each.
            costs: Under a budget, a cost for each.
        """
        rewards, funding = number_column(rewards, "rewards", gaps=True) + 0.0, self._funding(costs)
        refused = {
            row: InvalidInput(f"rewards[{row}] is not a finite number. Fix or drop it.")
            for row in np.flatnonzero(~np.isfinite(rewards)).tolist()
        }
        if self._slow_noise:
            self._prepare(closing=len(rewards))
        ids = checked_ids(ids)
        table, paid = rewards, np.full(len(rewards), np.nan)
        if costs is not None:
            paid = number_column(costs, "costs", gaps=True) + 0.0
        if not len(ids) == len(rewards) == len(paid):
            count = len(paid) if len(ids) == len(rewards) else len(rewards)
            raise InvalidInput(f"There are {len(ids)} ids but feedback for {count}.")
        with self.tracker.untimed as tracker:
            if funding:
                starts = b"".join([ticket[:8] or _DELETED for ticket in tracker.tickets(ids)])
                places = np.frombuffer(starts).astype(np.int64)
                refused = funding.refusals(places, np.nan_to_num(rewards), paid) | refused
                kept = np.isfinite(paid) & (funding.costs.prices is None)
                table = np.c_[rewards, np.where(kept, paid, np.nan)]
            outcomes: list[Any] = to_rows(table)
            for row, error in refused.items():
                outcomes[row] = error
            tracker.settle_many(ids, outcomes)

    def _funding(self, cost: Any) -> Funding | None:
        if cost is not None and self._engine.funding is None:
            raise InvalidInput("This bandit has no budget, so it takes no costs. Leave them out.")
        return self._engine.funding

    def probabilities(
        self,
        *,
        contexts: Any = None,
        actions: Any = None,
        predicted: Any = None,
        allowed: Any = None,
    ) -> np.ndarray:
        """What `decide_many` would draw from now: a row a decision, a column an arm or action.

        Nothing is recorded, and no privacy is spent.

        Args:
            contexts: A row for each person.
            actions: For each decision, a row of features for each action.
            predicted: With `predictions=True`, expected rewards shaped (people, arms).
            allowed: As for `decide_many`.
        """
        engine = self._engine
        raw = engine.inputs.many(engine.inputs.given(contexts, actions, "contexts"))
        with self.tracker.reading:
            mask = engine.offered(allowed, raw.shape[1], len(raw))
            chances = np.empty((len(raw), mask.shape[1]))
            engine.choose(raw, self._predicted(predicted, raw, len(raw)), mask, 0, chances)
            return engine.with_control(chances)


def _given(ticket: bytes) -> int:
    """The place of the arm that a ticket gave, or -1 if the ticket has been deleted."""
    return int(OUTCOME.unpack_from(ticket, 8 * ACTION)[0]) if ticket else -1


def _plain(allowed: Any, depth: int = 2) -> Any:
    """The same `allowed` in lists and dicts of Python values, which every process prints alike."""
    if hasattr(allowed, "toarray"):
        allowed = allowed.toarray() != 0
    if isinstance(allowed, np.ndarray | np.generic):
        return allowed.tolist()
    if (flags := labelled_flags(allowed)) is not None:
        return {arm: _plain(each, 1) for arm, each in flags.items()}
    if not depth or not isinstance(allowed, Iterable) or isinstance(allowed, str | bytes):
        return allowed
    items = [_plain(item, depth - 1) for item in allowed]
    return sorted(items, key=repr) if isinstance(allowed, set | frozenset) else items
