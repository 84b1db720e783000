"""The contextual engine for a set of arms a person.

A ticket is the usual fields and then a slot for each arm that a set may hold. A slot is laid out
like a single arm's ticket, and an empty one is not covered. An outcome is a reward for each slot,
and then a cost for each.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from quietarm._checks import number, shown
from quietarm._jit import kernel
from quietarm._values import Arm, allowed_mask, by_arm, is_mapping
from quietarm.algorithms.contextual.kernels import add_predictions, pick
from quietarm.algorithms.linear.sums import scale_rows
from quietarm.algorithms.logistic.kernels import LogisticArrays
from quietarm.algorithms.logistic.policy.sets import mark_best, share_of
from quietarm.algorithms.logistic.policy.voters import score_actions
from quietarm.errors import InvalidInput
from quietarm.live.contextual.choosing import Shared
from quietarm.live.contextual.engine import Absorbed, ContextualEngine
from quietarm.live.contextual.steps import ACTION, COVERED, FEATURES, PROBABILITY, learn_rows
from quietarm.live.packing import from_rows
from quietarm.policies.contextual.votes import VOTERS
from quietarm.settings.contextual import ContextualSettings


@kernel
def _decide_sets(
    state: LogisticArrays,
    choice: tuple[Any, np.ndarray, float, int],
    draw: tuple[int, int, int],
    settings: tuple[float, float, float, bool],
    inputs: tuple[np.ndarray, np.ndarray],
    predicted: np.ndarray | None,
    chances: np.ndarray,
    tickets: np.ndarray,
) -> int:
    """Fill in tickets, with the chance of the control set as ACTION, and each arm's `chances`.

    Gives the first row that is not finite, or -1.
    """
    (structure, control, floor, plays), (seed, site, first_id), (raw, allowed) = (
        choice,
        draw,
        inputs,
    )
    arms, slot = allowed.shape[1], (tickets.shape[1] - FEATURES) // plays
    rows = np.empty((1 if predicted is None else arms, slot - FEATURES))
    work, scores = np.empty((arms + 2, VOTERS)), np.empty((VOTERS, arms))
    marks, chosen = np.empty((VOTERS, arms), np.bool_), np.empty(plays, np.int64)
    voters, even = state.voters[state.circle_of[site]], np.empty(VOTERS)
    for i in range(len(raw)):
        if not scale_rows(raw[i], settings[0], settings[1], rows, settings[3]):
            return i
        if predicted is not None:
            add_predictions(rows, 1, predicted[i])
        score_actions(voters, state.costs, state.prices[site], rows, work)
        for v in range(VOTERS):
            even[v] = 1 / VOTERS
            for arm in range(arms):
                scores[v, arm] = work[arm, v] + floor
        mark_best(structure, scores, allowed[i % len(allowed)], chosen, marks)
        given, at = marks[pick(even, seed, site, first_id + i)], FEATURES
        tickets[i, ACTION], tickets[i, COVERED] = share_of(marks, control), 1.0
        tickets[i, PROBABILITY] = share_of(marks, given)
        for arm in range(arms):
            votes = 0
            for v in range(VOTERS):
                votes += marks[v, arm]
            chances[i % len(chances), arm] = votes / VOTERS
            if given[arm]:
                tickets[i, at + ACTION], tickets[i, at + COVERED] = arm, 1.0
                for j in range(rows.shape[1]):
                    tickets[i, at + FEATURES + j] = rows[arm % len(rows), j]
                at += slot
    return -1


class SetEngine(ContextualEngine):
    """Each arm of a set is one record for the learner, with its share of the person's allowance."""

    def __init__(self, settings: ContextualSettings, shared: Shared, site: int) -> None:
        super().__init__(settings, shared, site)
        assert settings.constraint
        self.constraint, self._plays = settings.constraint, settings.constraint.max_size
        starts = FEATURES + self.width * np.arange(self._plays)
        self._sets = np.concatenate([starts + ACTION, starts + COVERED]).tolist()
        self.width = FEATURES + self.width * self._plays
        self.shown, self.booked = [ACTION, PROBABILITY, *self._sets], [COVERED, *self._sets]
        self._control = np.isin(np.arange(len(self.arms)), self.controls)
        self._control_set = self._slots_of(self.controls)
        low, high = settings.reward_range
        self._floor = low / (high - low or 1)

    def _slots_of(self, places: Sequence[int]) -> np.ndarray:
        """The arms and the flags of a set's slots."""
        slots = np.zeros((2, self._plays))
        slots[0, : len(places)], slots[1, : len(places)] = places, 1
        return slots.ravel()

    def sets_in(self, slots: np.ndarray) -> list[tuple[Arm, ...]]:
        """The names in each row of arms and flags."""
        places, sizes = slots[:, : self._plays].astype(int), slots[:, self._plays :].sum(axis=1)
        rows = zip(places.tolist(), sizes.astype(int).tolist(), strict=True)
        return [tuple([self.arms[place] for place in row[:size]]) for row, size in rows]

    def offered(self, allowed: Any, rows: int, decisions: int | None) -> np.ndarray:
        """The mask of arms that are allowed and not paused. The control's arms always are."""
        if allowed is None or not self.controls:
            return super().offered(allowed, rows, decisions)
        return allowed_mask(allowed, self.places, decisions) & self._available | self._control

    def _fill(
        self, draw: Any, raw: Any, predicted: Any, mask: Any, chances: Any, tickets: Any
    ) -> int:
        tickets[:] = 0
        choice = self.constraint.structure(), self._control, self._floor, self._plays
        state, inputs = self.learner.arrays, (raw, mask)
        return _decide_sets(state, choice, draw, self._scaling, inputs, predicted, chances, tickets)

    def holding(self, tickets: np.ndarray, rows: np.ndarray, places: np.ndarray) -> np.ndarray:
        """Whether each of some tickets gives each of some arms."""
        arms, filled = np.hsplit(tickets[np.ix_(rows, self._sets)], 2)
        return np.any((arms[:, :, None] == places) & (filled[:, :, None] > 0), axis=1)

    def _give_control(self, tickets: np.ndarray, rows: np.ndarray, chances: Any) -> None:
        tickets[np.ix_(rows, self._sets)] = self._control_set
        if self.holdout:
            share, usual = self.holdout.fraction, (tickets[:, self._sets] == self._control_set)
            own = (1 - share) * tickets[:, PROBABILITY]
            control = (1 - share) * tickets[:, ACTION] + share
            tickets[:, PROBABILITY] = np.where(usual.all(axis=1), control, own)

    def outcome(self, ticket: bytes, rewards: Any, costs: Any) -> bytes:
        """A decision's checked feedback. Equal feedback gives equal bytes, even with no ticket."""
        if not is_mapping(rewards):
            raise InvalidInput(f"rewards must map each arm to its reward, not {shown(rewards)}.")
        named = by_arm(rewards, self.arms, "rewards", rest=None)
        places = [place for place, reward in enumerate(named) if reward is not None]
        arms = tuple(self.arms[place] for place in places[: self._plays])
        if ticket and (
            given := self.sets_in(np.frombuffer(ticket, count=self.width)[None, self._sets])[0]
        ):
            arms = given
        earned = _numbers(rewards, arms, "rewards")
        paid = [None] * len(arms) if costs is None else _numbers(costs, arms, "costs")
        outcome = np.zeros((2, self._plays))
        outcome[0, : len(arms)] = earned
        if self.funding:
            rows = zip(arms, earned, paid, strict=True)
            due = [self.funding.costs.checked(self.places[arm], y, c) for arm, y, c in rows]
            outcome[1, : len(arms)] = due
        return outcome.tobytes()

    def default(self, ticket: bytes) -> bytes:
        """The outcome of a decision that got no answer."""
        usual = [self.settings.default_reward, self.settings.default_cost]
        return np.repeat(np.array(usual, float), self._plays).tobytes()

    def absorb(self, ticket: bytes, outcome: bytes) -> None:
        """Add a closed decision to the sums, and sync if it is time."""
        self.absorb_many([ticket], [outcome])

    def _unpacked(self, tickets: Sequence[bytes], outcomes: Sequence[bytes]) -> Absorbed:
        table = from_rows([ticket[: 8 * self.width] for ticket in tickets], np.float64)
        places, filled = np.hsplit(table[:, self._sets], 2)
        rewards, costs = np.hsplit(from_rows(outcomes, np.float64), 2)
        places, rewards = places.astype(np.int64), rewards.clip(*self.settings.reward_range)
        if self.funding:
            costs = self.funding.costs.of_many(places, rewards, costs)
        learnt = self.outcomes(places.ravel(), rewards.ravel(), costs.ravel())
        totals = (rewards * filled).sum(axis=1), (costs * filled).sum(axis=1)
        return Absorbed(table, table[:, COVERED] - 1, *totals, learnt.reshape(*places.shape, -1))

    def _learn_some(self, tickets: np.ndarray, outcomes: np.ndarray) -> tuple[int, bool]:
        slots = tickets[:, FEATURES:].reshape(len(tickets) * self._plays, -1).copy()
        slots[:, COVERED] *= tickets[:, COVERED].repeat(self._plays)
        each = outcomes[: len(tickets)].reshape(len(slots), -1)
        learn_rows(self.learner.arrays, self.site, True, slots, each)
        return len(tickets), False

    def logged(self, ticket: np.ndarray, outcome: bytes) -> tuple[Any, float]:
        """The set that was given, and its total reward."""
        [arms] = self.sets_in(ticket[None, self._sets])
        return list(arms), float(np.frombuffer(outcome)[: len(arms)].sum())


def _numbers(given: Mapping[Any, Any], arms: Sequence[Arm], place: str) -> list[Any]:
    values = zip(arms, by_arm(given, arms, place), strict=True)
    return [number(value, f"{place}[{shown(arm)}]") + 0.0 for arm, value in values]
