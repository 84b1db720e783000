"""A budgeted bandit's decisions and their feedback."""

import json
from collections.abc import Iterable, Mapping, Sequence
from itertools import repeat
from typing import Any

import numpy as np

from quietarm._checks import whole
from quietarm._values import allowed_mask, identifier, people_of
from quietarm.live.bandit import Bandit
from quietarm.live.budgeted import arguments
from quietarm.live.budgeted.engine import BudgetedEngine
from quietarm.live.budgeted.issuing import Crowd, check_allowed, issue, issue_one
from quietarm.live.engine import HELD_OUT
from quietarm.live.results import HeldOutSetDecision, SetDecision
from quietarm.store.tracker import Name

_new: Any = tuple.__new__  # a third of the time of a NamedTuple's own constructor


class Deciding(Bandit):
    """The methods of `BudgetedBandit` that are called for every person."""

    _engine: BudgetedEngine
    _stored: bool
    _simple: bool  # whether a decision is the policy's choice and nothing more

    def decide(
        self, *, key: Name | None = None, person: Name | None = None, allowed: Any = None
    ) -> SetDecision:
        """Choose arms for one person, and reserve the most that they can cost.

        Raises BudgetExhausted or HorizonReached, which are final, or BudgetReserved, which is not.
        With a control, lack of money gives that instead.

        Args:
            key: Names the call. Repeating it gives the first decision again.
            person: Who it is, to be counted against `visits`.
            allowed: The arms that this person may get, or a boolean for each arm. It is taken as
                a public fact, which the guarantee does not cover. The control is always allowed.
        """
        if key is not None or person is not None or allowed is not None or not self._simple:
            return self._decide(None, key, [person], allowed)[0]
        with self.tracker as tracker:
            self._engine.check_running()
            tracker.check_room(1)
            ticket, arms = issue_one(self._engine, tracker.issued + 1)
            return _new(SetDecision, (tracker.open(ticket), arms))

    def decide_many(
        self,
        count: int,
        *,
        key: Name | None = None,
        people: Iterable[Name | None] | None = None,
        allowed: Any = None,
    ) -> list[SetDecision]:
        """Decisions for many people at once: fewer if the money or the horizon runs out midway.

        Args:
            count: How many are wanted.
            key: Names the call. Repeating it gives the same decisions again.
            people: Who each is, or None for a stranger.
            allowed: One list of arms for all, a list for each person, or a table of booleans.
        """
        return self._decide(whole(count, "count"), key, people, allowed)

    def _decide(self, batch: int | None, key: Any, people: Any, allowed: Any) -> list[SetDecision]:
        count, key, tracker = batch or 1, identifier(key), self.tracker
        names = people_of(people, count)
        with tracker:
            engine = self._engine
            masks = None if allowed is None else allowed_mask(allowed, engine.places, batch)
            if key is not None:
                request = _request(count, names, masks, engine)
                if known := tracker.replay(key, request):
                    return [_decision(*each) for each in json.loads(known[1])]
            if masks is not None:
                masks = np.broadcast_to(masks, (count, masks.shape[1])).copy()
                masks[:, engine.control] = True
                check_allowed(engine, masks)
            if names and self.settings.returning == "same":
                decisions = self._same_or_fresh(names, masks)
            else:
                decisions = self._fresh(count, names, masks)
            if key is not None:
                reply = [[*each, True] if each.holdout else each for each in decisions]
                tracker.remember(key, request, decisions[0].id, json.dumps(reply).encode())
            return decisions

    def _same_or_fresh(
        self, names: list[Name | None], masks: np.ndarray | None
    ) -> list[SetDecision]:
        """Each person's open decision, or else a new one."""

        def open_rows(rows: list[int]) -> None:
            own = None if masks is None else masks[rows]
            self._fresh(len(rows), [names[row] for row in rows], own)

        ids = self._with_returning(names, open_rows)
        read = map(self._engine.tickets.read, self.tracker.tickets(ids))
        pairs = zip(ids, read, strict=True)
        return [_decision(id, each.arms, each.table[0, 0] == HELD_OUT) for id, each in pairs]

    def _fresh(
        self, count: int, names: list[Name | None], masks: np.ndarray | None
    ) -> list[SetDecision]:
        """Up to `count` new decisions, with their visits counted."""
        engine, tracker, first = self._engine, self.tracker, self.tracker.issued + 1
        self._arrive(count)
        covered, held = np.ones(count, bool), np.zeros(count, bool)
        if hashes := tracker.hashed_people(names):
            covered[:] = engine.checked_visits(tracker.covered(hashes))
        if engine.holdout:
            held = engine.holdout.holds(first, count, names)
        if self._stored:
            # Another handle's write makes this one drop its policy's cache. If that happened only
            # then, a choice could show whether someone had answered.
            engine.chooser.drop_cache()
        time = tracker.now() if tracker.keeps_log else None
        tickets, arms = issue(engine, Crowd(first, covered, held, masks), time).T.tolist()
        if names:
            roles = [memoryview(ticket).cast("q")[0] for ticket in tickets]
            tracker.count_visits(engine.visitors(hashes, roles))
        pairs = zip(tracker.open_many(tickets, hashes), arms, strict=True)
        decisions = list(map(_new, repeat(SetDecision), pairs))
        for row in np.flatnonzero(held[: len(decisions)]).tolist():
            decisions[row] = _new(HeldOutSetDecision, decisions[row])
        return decisions

    def feedback(
        self, id: int, *, rewards: Mapping[Any, float], costs: Mapping[Any, float] | None = None
    ) -> None:
        """Report what each arm of a decision earned and cost, in any order of decisions.

        The same feedback again does nothing, and different feedback is refused.

        Args:
            id: The decision's id.
            rewards: {arm: reward} for each of its arms. One outside its range is clipped.
            costs: {arm: cost}. One outside its range is refused. Leave them out under
                `cost_per_reward`, or where they are fixed.
        """
        with self.tracker.untimed as tracker:
            outcome = arguments.outcome_of(tracker.ticket(id), rewards, costs, self._engine.tickets)
            tracker.settle(id, outcome)

    def feedback_many(
        self,
        ids: Iterable[int],
        *,
        rewards: Iterable[Mapping[Any, float] | Sequence[float] | float],
        costs: Iterable[Mapping[Any, float] | Sequence[float] | float] | None = None,
    ) -> None:
        """Feedback for several decisions.

        If some are refused the rest are still taken, and the error's `refused` has their ids.

        Args:
            ids: The decisions' ids.
            rewards: A mapping for each, or a table with a column for each arm. An array is much
                quicker: a number for each decision that has one arm, or else a row in the order of
                its `arms`, filled up with NaN.
            costs: The same for their costs.
        """
        ids, rewards, costs = arguments.feedback_columns(ids, rewards, costs)
        with self.tracker.untimed as tracker:
            reader = self._engine.tickets
            tracker.settle_many(
                ids, arguments.outcomes(tracker.tickets(ids), rewards, costs, reader)
            )


def _request(
    count: int, names: list[Name | None], masks: np.ndarray | None, engine: BudgetedEngine
) -> bytes:
    """What a repeated key must repeat. Arms go by name, since more may be added in between."""
    asked: list[Any] = [count, [str(name) for name in names]]
    if masks is not None:
        arms = np.array(list(map(str, engine.places)))
        asked.append([sorted(arms[mask].tolist()) for mask in masks])
    return json.dumps(asked).encode()


def _decision(id: int, arms: Iterable[Any], held: bool = False) -> SetDecision:
    return (HeldOutSetDecision if held else SetDecision)(id, tuple(arms))
