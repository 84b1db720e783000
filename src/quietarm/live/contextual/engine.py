"""The contextual job's live driver: one site's end of a learner that sites may share."""

import json
import struct
import threading
from collections.abc import Sequence
from typing import Any

import numpy as np

from quietarm._values import Arm, allowed_mask
from quietarm.errors import InvalidInput
from quietarm.learners.contextual.base import ContextualLearner
from quietarm.learners.contextual.toeplitz import ToeplitzLearner
from quietarm.live.contextual.steps import FEATURES, decide_rows, learn_rows
from quietarm.live.engine import Engine
from quietarm.live.packing import from_rows
from quietarm.privacy.composition import Clause
from quietarm.settings.contextual import ContextualSettings

# An outcome is the reward as it was given.
OUTCOME = struct.Struct("d")


class Shared:
    """A learner with the lock that its sites take in turn. A copy gets a lock of its own."""

    def __init__(self, learner: ContextualLearner) -> None:
        self.learner, self.lock = learner, threading.RLock()

    def __reduce__(self) -> tuple[Any, ...]:
        return Shared, (self.learner,)


class ContextualEngine(Engine):
    """Chooses from the learner's releases, and adds closed decisions to the site's private sums."""

    settings: ContextualSettings
    learner: ContextualLearner

    def __init__(self, settings: ContextualSettings, shared: Shared, site: int) -> None:
        self.settings, self.shared, self.learner, self.site = settings, shared, shared.learner, site
        self.inputs = inputs = settings.inputs
        setup, scaling = self.learner.setup, inputs.scaling
        self.policy, self.options = setup.record, dict(setup.options or {})
        self.width = FEATURES + inputs.shape.dim
        uniform = float(setup.option("uniform", 0))
        self._scaling = scaling.max_norm, scaling.constant, uniform, not inputs.features
        self._everything = np.ones((1, 0), bool)
        self.set_arms(inputs.arms or [], np.ones(len(inputs.arms or []), bool))

    def set_arms(self, arms: list[Arm], active: np.ndarray) -> None:
        """Take on a list of arms, of which the `active` ones are not paused."""
        self.arms, self.active = arms, active
        self.places = {arm: place for place, arm in enumerate(arms)}
        self._names = np.frombuffer(json.dumps(arms).encode(), np.uint8)
        self._open = active[None].copy() if active.any() else None

    def set_active(self, place: int, active: bool) -> None:
        """Resume or pause an arm."""
        flags = self.active.copy()
        flags[place] = active
        self.set_arms(self.arms, flags)

    def offered(self, allowed: Any, rows: int, decisions: int | None) -> np.ndarray:
        """The mask of actions that are allowed and not paused, with at least one in each row."""
        if allowed is None and not self.arms:
            if self._everything.shape[1] != rows:
                self._everything = np.ones((1, rows), bool)
            return self._everything
        if self.arms and self._open is None:
            raise InvalidInput("Every arm is paused. Resume one.")
        if allowed is None and self._open is not None:
            return self._open
        mask = allowed_mask(allowed, self.places or {row: row for row in range(rows)}, decisions)
        mask = mask & self.active if self.arms else mask
        if not mask.any(axis=1).all():
            raise InvalidInput("allowed leaves no action. Allow at least one that is not paused.")
        return mask

    def choose(
        self, raw: np.ndarray, mask: np.ndarray, first_id: int, chances: np.ndarray | None = None
    ) -> np.ndarray:
        """A ticket for each of `raw`, and into `chances` every probability. Changes nothing."""
        tickets, learner = np.empty((len(raw), self.width)), self.learner
        out = np.empty((1, mask.shape[1])) if chances is None else chances
        with self.shared.lock:
            draw = (learner.seed, self.site, first_id)
            bad = decide_rows(learner.arrays, draw, self._scaling, raw, mask, out, tickets)
        if bad >= 0:
            raise InvalidInput(
                f"The features{f' of decision {bad} in the batch' if len(raw) > 1 else ''} hold "
                "NaN or an infinity. Fill them in, or declare features= and pass None."
            )
        return tickets

    def default(self, ticket: bytes) -> bytes:
        """The outcome of a decision that got no answer."""
        return OUTCOME.pack(self.settings.default_reward)

    def absorb(self, ticket: bytes, outcome: bytes) -> None:
        """Add a closed decision to the sums, and sync if it is time."""
        _, _, low, high, centre, spread = self.inputs.scaling
        reward = (min(max(OUTCOME.unpack(outcome)[0], low), high) - centre) / spread
        self._learn(np.ndarray((1, self.width), buffer=bytearray(ticket)), np.array([reward]))

    def absorb_many(self, tickets: Sequence[bytes], outcomes: Sequence[bytes]) -> None:
        """The same for one or more decisions, in order."""
        if len(tickets[0]) > 8 * self.width:
            tickets = [ticket[: 8 * self.width] for ticket in tickets]
        rewards = self.inputs.scaling.rewards(np.frombuffer(b"".join(outcomes)))
        self._learn(from_rows(tickets, np.float64), rewards)

    def _learn(self, tickets: np.ndarray, rewards: np.ndarray) -> None:
        learner, per_arm = self.learner, bool(self.arms)
        with self.shared.lock:
            while True:
                now = tickets[: learner.next_sync - learner.seen]
                learnt, asked = learn_rows(learner.arrays, self.site, per_arm, now, rewards)
                learner.advance(learnt, self.site if asked else -1)
                if learnt == len(tickets):
                    return
                tickets, rewards = tickets[learnt:], rewards[learnt:]

    def _clauses(self) -> list[Clause]:
        strict = self.inputs.features and self.settings.unknown_categories == "refuse"
        example = ', as an unknown category does unless unknown_categories="missing"' * bool(strict)
        refusal = f"that a context was refused, which leaves its batch out of the count{example}"
        return [Clause(not_covered=(refusal,)), *super()._clauses()]

    def state(self) -> dict[str, np.ndarray]:
        """Everything that changes."""
        return super().state() | {"arms": self._names}

    def _reshape(self, state: dict[str, np.ndarray]) -> None:
        added = len(json.loads(state["arms"].tobytes())) - len(self.arms)
        if added > 0 and isinstance(self.learner, ToeplitzLearner):
            self.learner.add_models(added)

    def _take(self, state: dict[str, np.ndarray]) -> None:
        super()._take(state)
        self.set_arms(json.loads(state["arms"].tobytes()), self.active)
