"""One site's end of a group of sites, as a tracker sees it."""

import json
import struct
import threading
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from quietarm.errors import InvalidInput
from quietarm.learners.contextual.base import ContextualLearner
from quietarm.live.contextual.steps import FEATURES, decide_rows, learn_rows
from quietarm.live.packing import from_rows
from quietarm.privacy.guarantee import Guarantee
from quietarm.settings.inputs import Arm, Inputs, allowed_mask

# An outcome is the reward as it was given.
OUTCOME = struct.Struct("d")


class Shared:
    """A group with the lock that its sites take in turn. A copy gets a lock of its own."""

    def __init__(self, group: ContextualLearner) -> None:
        self.group, self.lock = group, threading.RLock()

    def __reduce__(self) -> tuple[Any, ...]:
        return Shared, (self.group,)


class Engine:
    """Chooses from the group's releases, and adds closed decisions to the site's private sums."""

    def __init__(
        self, model: Inputs, shared: Shared, site: int, default_reward: float, has_deadline: bool
    ) -> None:
        self.model, self.shared, self.group, self.site = model, shared, shared.group, site
        self.default_reward, self._has_deadline = default_reward, has_deadline
        self.width = FEATURES + model.shape.dim
        uniform = float(self.group.plan.option("uniform", 0))
        self._settings = (model.scaling.max_norm, model.scaling.constant, uniform)
        self._everything = np.ones((1, 0), bool)
        self._stated: tuple[Guarantee, Guarantee] | None = None
        self.set_arms(model.arms or [], np.ones(len(model.arms or []), bool))

    def set_arms(self, arms: list[Arm], active: np.ndarray) -> None:
        """Take on a list of arms, of which the `active` ones are not paused."""
        self.arms, self.active = arms, active
        self.places = {arm: place for place, arm in enumerate(arms)}
        self._names = np.frombuffer(json.dumps(arms).encode(), np.uint8)
        self._open = active[None].copy() if active.any() else None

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
        tickets, group = np.empty((len(raw), self.width)), self.group
        out = np.empty((1, mask.shape[1])) if chances is None else chances
        with self.shared.lock:
            draw = (group.seed, self.site, first_id)
            bad = decide_rows(group.arrays, draw, self._settings, raw, mask, out, tickets)
        if bad >= 0:
            raise InvalidInput(
                f"The features{f' of decision {bad} in the batch' if len(raw) > 1 else ''} hold "
                "NaN or an infinity. Fill them in, or declare features= and pass None."
            )
        return tickets

    def default(self, ticket: bytes) -> bytes:
        """The outcome of a decision that got no answer."""
        return OUTCOME.pack(self.default_reward)

    def absorb(self, ticket: bytes, outcome: bytes) -> None:
        """Add a closed decision to the sums, and sync if it is time."""
        _, _, low, high, centre, spread = self.model.scaling
        reward = (min(max(OUTCOME.unpack(outcome)[0], low), high) - centre) / spread
        self._learn(np.ndarray((1, self.width), buffer=bytearray(ticket)), np.array([reward]))

    def absorb_many(self, tickets: Sequence[bytes], outcomes: Sequence[bytes]) -> None:
        """The same for one or more decisions, in order."""
        if len(tickets[0]) > 8 * self.width:
            tickets = [ticket[: 8 * self.width] for ticket in tickets]
        rewards = self.model.scaling.rewards(np.frombuffer(b"".join(outcomes)))
        self._learn(from_rows(tickets, np.float64), rewards)

    def _learn(self, tickets: np.ndarray, rewards: np.ndarray) -> None:
        group, per_arm = self.group, bool(self.arms)
        with self.shared.lock:
            while True:
                now = tickets[: group.next_sync - group.seen]
                learnt, asked = learn_rows(group.arrays, self.site, per_arm, now, rewards)
                group.advance(learnt, self.site if asked else -1)
                if learnt == len(tickets):
                    return
                tickets, rewards = tickets[learnt:], rewards[learnt:]

    @property
    def guarantee(self) -> Guarantee:
        """The group's guarantee, with what it says about the arrival of feedback."""
        base = self.group.guarantee
        if self._has_deadline or not base.private:
            return base
        if self._stated is None or self._stated[0] is not base:
            arrival = "whether and when feedback arrives (a deadline covers that)"
            self._stated = base, replace(base, not_covered=(*base.not_covered, arrival))
        return self._stated[1]

    @property
    def releases_made(self) -> int:
        """How many syncs there have been."""
        return self.group.traffic.syncs

    def state(self) -> dict[str, np.ndarray]:
        """Everything that changes."""
        return self.group.state() | {"arms": self._names, "active": self.active}

    def restore(self, state: dict[str, np.ndarray]) -> None:
        """Take on what `state` gave."""
        self.group.restore(state)
        self.set_arms(json.loads(state["arms"].tobytes()), state["active"])
