"""Deciding and taking feedback, one at a time or in batches."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from quietarm._checks import number
from quietarm.errors import InvalidInput
from quietarm.live.contextual import views
from quietarm.live.contextual.engine import OUTCOME, Engine
from quietarm.live.contextual.steps import ACTION, COVERED, PROBABILITY
from quietarm.live.contextual.views import Decision, Decisions
from quietarm.live.packing import to_rows
from quietarm.live.tracker import Name, Tracked
from quietarm.settings.features import listed
from quietarm.settings.inputs import numbers


class Deciding(Tracked):
    """The calls that a contextual bandit makes for each person."""

    _engine: Engine

    def decide(
        self,
        *,
        context: Any = None,
        actions: Any = None,
        allowed: Any = None,
        key: Name | None = None,
        person: Name | None = None,
    ) -> Decision:
        """Choose an arm for a `context`, or one row of `actions`, from those `allowed`.

        A call repeated with the same `key` gives the first call's decision. A `person` who has had
        the visits that the guarantee covers still gets a decision, but nothing is learnt from it.
        """
        engine, tracker = self._engine, self.tracker
        given = engine.model.given(context, actions)
        if engine.model.features and not engine.arms:
            given = engine.model.features.records(given)
        raw = engine.model.one(given)
        with tracker:
            if key is None and person is None and not tracker.keeps_log:
                tracker.check_room(1)
                mask = engine.offered(allowed, raw.shape[1], None)
                tickets = engine.choose(raw, mask, tracker.issued + 1)
                id = tracker.open(tickets.tobytes())
            else:
                id, tickets = self._open([given], raw, allowed, key, [person], None)
            action = int(tickets.item(ACTION))
            arm = engine.arms[action] if engine.arms else action
        return Decision(id, arm, tickets.item(PROBABILITY))

    def decide_many(
        self,
        *,
        contexts: Any = None,
        actions: Any = None,
        allowed: Any = None,
        key: Name | None = None,
        people: Sequence[Name | None] | None = None,
    ) -> Decisions:
        """Make a decision for each row of `contexts`, or each matrix of `actions`.

        `allowed` is one list of arms for all, a list for each, or a boolean array.
        """
        engine, model = self._engine, self._engine.model
        given = model.given(contexts, actions, "contexts")
        if model.features and model.arms:
            given = model.features.records(given)
        elif model.features:
            given = [model.features.records(each) for each in listed(given, "actions")]
        raw = model.many(given)
        with self.tracker:
            first, tickets = self._open(given, raw, allowed, key, people, len(raw))
            arms = tickets[:, ACTION].astype(np.int64)
            if engine.arms:
                numbered = all(isinstance(arm, int) for arm in engine.arms)
                arms = np.array(engine.arms, None if numbered else object)[arms]
        return Decisions(first + np.arange(len(raw)), arms, tickets[:, PROBABILITY].copy())

    def _open(
        self, given: Any, raw: np.ndarray, allowed: Any, key: Any, people: Any, batch: int | None
    ) -> tuple[int, np.ndarray]:
        """Open decisions, or find them by their key. Gives the first id and the tickets' start."""
        engine, tracker = self._engine, self.tracker
        people = checked_people(people, len(raw))
        if key is not None:
            allowed = _plain(allowed)
            visitors = [None if person is None else str(person) for person in people]
            request = repr((raw.shape, allowed, visitors)).encode() + raw.tobytes()
            if known := tracker.replay(key, request):
                return known[0], np.frombuffer(known[1]).reshape(-1, COVERED)
        tracker.check_room(len(raw))
        mask = engine.offered(allowed, raw.shape[1], batch)
        tickets = engine.choose(raw, mask, tracker.issued + 1)
        if people:
            tickets[:, COVERED] = tracker.covered(people)
        rows = to_rows(tickets)
        if tracker.keeps_log:
            for i, each in enumerate(given if engine.model.features else raw):
                rows[i] += views.log_note(engine.model, each, raw[i], mask[i % len(mask)])
        first = tracker.open_many(rows).start
        if people:
            tracker.count_visits(people)
        if key is not None:
            tracker.remember(key, request, first, tickets[:, :COVERED].tobytes())
        return first, tickets

    def feedback(self, id: int, reward: float) -> None:
        """Report a decision's reward, which is clipped to `reward_range`."""
        outcome = OUTCOME.pack(number(reward, "reward") + 0.0)
        with self.tracker:
            self.tracker.settle(id, outcome)

    def feedback_many(self, ids: Any, rewards: Any) -> None:
        """Report a reward for each id. If one is refused, all are."""
        outcomes = to_rows(checked_rewards(rewards) + 0.0)
        with self.tracker:
            self.tracker.settle_many(ids, outcomes)

    def probabilities(
        self, *, contexts: Any = None, actions: Any = None, allowed: Any = None
    ) -> np.ndarray:
        """What `decide_many` would draw from now: a row a decision, a column an arm or action.

        Nothing is recorded, and no privacy is spent.
        """
        engine = self._engine
        raw = engine.model.many(engine.model.given(contexts, actions, "contexts"))
        with self.tracker:
            mask = engine.offered(allowed, raw.shape[1], len(raw))
            chances = np.empty((len(raw), mask.shape[1]))
            engine.choose(raw, mask, 0, chances)
        return chances


def _plain(value: Any, depth: int = 2) -> Any:
    """Nested lists of Python values, which every process prints alike."""
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if not depth or not isinstance(value, Iterable) or isinstance(value, str | bytes | Mapping):
        return value
    items = [_plain(item, depth - 1) for item in value]
    return sorted(items, key=repr) if isinstance(value, set | frozenset) else items


def checked_rewards(rewards: Any) -> np.ndarray:
    """A flat array of finite numbers."""
    array = numbers(rewards, "rewards")
    if array.ndim != 1:
        raise InvalidInput(f"rewards has shape {array.shape}. Pass one number for each decision.")
    if not (finite := np.isfinite(array)).all():
        raise InvalidInput(f"rewards[{finite.argmin()}] is not a finite number. Fix or drop it.")
    return array


def checked_people(people: Any, count: int) -> list[Name | None]:
    """One name for each of `count` rows, or an empty list if no one is named."""
    names = [] if people is None else listed(people, "people")
    if people is not None and len(names) != count:
        raise InvalidInput(f"people has {len(names)} names, for {count} rows. Use None for a gap.")
    return names if any(name is not None for name in names) else []
