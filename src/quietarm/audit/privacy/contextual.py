"""Contextual bandits and federations: their messages in bulk, and the live objects."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from quietarm._random import new_stream
from quietarm.algorithms.contextual.schedule import NEVER, PRIVATE_SYNCS, sync_counts
from quietarm.algorithms.contextual.setup import Setup
from quietarm.algorithms.contextual.start import start_learner
from quietarm.algorithms.contextual.synced import SyncedLearner
from quietarm.algorithms.linear.sums import add_record
from quietarm.algorithms.logistic.learner import LogisticLearner
from quietarm.algorithms.logistic.policy.frames import first_frame
from quietarm.audit.privacy.checks import GAUSSIAN_GROUP, AuditNoise, Check, checkpoint, group_size
from quietarm.audit.privacy.logistic import furthest_record
from quietarm.federation.topology import Topology
from quietarm.federation.traffic import Traffic
from quietarm.live.contextual.bandit import ContextualBandit
from quietarm.live.federation import Federation
from quietarm.privacy.noise import Noise
from quietarm.privacy.settings import Privacy

Messages = Callable[[Setup, Noise, Any], Iterator[np.ndarray]]
# The two records that lie furthest apart: unit features at 60°, with opposite rewards.
_FEATURES, _REWARDS = np.array([[1.0, 0.0], [0.5, math.sqrt(0.75)]]), (1.0, -1.0)
# The draws that one input of a quick check may use, and that are held at once.
_WORK, _AT_ONCE = 5_000_000, 2_000_000
_MOST_SYNCS = 120


def _record(plan: Setup, side: int) -> np.ndarray:
    if plan.record.releases == "moments":
        return furthest_record(plan, side)
    sums, features = np.zeros(plan.shape.size, np.int64), np.ones(1)
    if plan.shape.dim > 1:
        features = np.pad(_FEATURES[side], (0, plan.shape.dim - 2))
    add_record(sums, 0, features, _REWARDS[side])
    return sums


def _messages(plan: Setup, noise: Noise, first: Any) -> Iterator[np.ndarray]:
    """Each sync's vectors, and what sites release to themselves, if `first` is in the first batch.

    They are shaped (1 or 2, sites, size).
    """
    learner = start_learner(plan, noise, 0)
    assert isinstance(learner, SyncedLearner)
    learner.skip_pilot()  # whose people are in one release alone
    own: list[np.ndarray] = []
    if learner.own:
        vars(learner.own)["add"] = lambda released, weights: own.append(released)
    learner.arrays.unsent[:: plan.sharing.shares] = first
    for _ in range(plan.option("syncs", PRIVATE_SYNCS) if plan.remote else _MOST_SYNCS):
        if not plan.remote and learner.seen >= (plan.decisions or NEVER):
            return
        learner.seen = 0 if plan.remote else learner.next_sync
        own.clear()
        yield np.array([learner.close(), *own[: plan.sharing.shares > 1]])


def through_frames(plan: Setup, noise: Noise, first: Any, *, batch: int) -> Iterator[np.ndarray]:
    """Like `_messages`, for a pilot and two more batches, each of which ends its frame.

    The people who differ are in this `batch`, where 0 is the pilot.
    """
    learner, sent = LogisticLearner(plan, noise, 0), []
    frame = first_frame(learner.layout)

    def tap(vectors: np.ndarray, sync: int) -> np.ndarray:
        sent.append(vectors[None])
        return 0 * vectors[0]  # so that no site's run depends on another's

    vars(learner).update(add_up=tap, _next_frame=lambda: frame)
    for number in range(3):
        learner.arrays.unsent[:] = first * (number == batch)
        learner.advance(learner.next_sync - learner.seen)
    return iter(sent)


def messages_check(name: str, plan: Setup, messages: Messages = _messages) -> Check:
    """Every message of a site, one of whose batches holds the people who differ.

    Sites draw their noise apart, so each site of one large group is a run. Under secure
    aggregation a run is the sum of the honest sites, as a coordinator and its colluders know it,
    and what the person's site releases to itself, which its decisions may give away.
    """
    privacy, honest, size = plan.privacy, plan.sharing.shares, plan.size
    assert privacy is not None
    gaussian = plan.norm == 2
    people = group_size(privacy.epsilon, GAUSSIAN_GROUP if gaussian else 1)
    # The schedule follows the number of sites that are added up, so no group has fewer.
    least = -(-plan.sharing.sites // honest)
    smallest = replace(plan, topology=Topology(least * honest))
    syncs = len(list(messages(smallest, AuditNoise(new_stream(0)), 0)))
    records = [_record(plan, side) for side in (0, 1)]
    direction, draws = (
        (records[1] - records[0]).astype(float),
        honest * size * syncs * min(honest, 2),
    )

    def experiment(side: int, runs: int, noise: AuditNoise) -> np.ndarray:
        rows, step = [], max(_AT_ONCE // draws, 1)
        for start in range(0, runs, step):
            count = max(min(step, runs - start), least)
            group = replace(plan, topology=Topology(count * honest))
            sent = messages(group, noise, records[side] * people * privacy.visits)
            seen = np.array([vectors @ direction for vectors in sent]).T.reshape(
                count, honest, -1, syncs
            )
            rows.append(np.hstack([seen[:, :, 0].sum(axis=1), seen[:, 0, 1:].reshape(count, -1)]))
        return np.vstack(rows)[:runs]

    return Check(
        name,
        f"all {syncs} releases of a site"
        if honest == 1
        else f"all {syncs} unmasked sums, and a site's own releases",
        experiment,
        privacy,
        runs=int(np.clip(_WORK / draws, 300, 20_000)),
        people=people,
        gaussian=gaussian,
    )


def live_check(name: str, privacy: Privacy, *, sites: int = 1) -> Check:
    """The people who differ come first. Then a bystander at each site completes the first batch."""
    people = group_size(privacy.epsilon, GAUSSIAN_GROUP)
    horizon = next(
        total
        for total in range(0, 10**9, 100 * sites)
        if total and sync_counts(total, PRIVATE_SYNCS)[0] >= people + sites
    )
    settings: dict[str, Any] = {"dim": 2, "privacy": privacy, "reward_range": (-1, 1), "seed": 0}

    def experiment(side: int, runs: int, noise: AuditNoise) -> np.ndarray:
        if sites > 1:
            members = Federation(sites, horizon=horizon // sites, _noise=noise, **settings).sites
        else:
            members = (ContextualBandit(horizon=horizon, _noise=noise, **settings),)
        site, group, rows = members[0], members[0]._chooser.learner, []
        assert isinstance(group, SyncedLearner)
        sent: list[np.ndarray] = []

        def tap(vectors: np.ndarray, sync: int) -> np.ndarray:
            sent.append(vectors[0])
            return vectors.sum(axis=0)

        group.add_up, restore = tap, checkpoint(group)
        # Features and rewards lie beyond their declared bounds, so that clipping is tested too.
        actions, rewards = (
            np.tile(9 * _FEATURES[side], (people, 1, 1)),
            [9 * _REWARDS[side]] * people,
        )
        for _ in range(runs):
            group.traffic = Traffic()
            restore()
            site.feedback_many(site.decide_many(actions=actions).ids, rewards=rewards)
            before = _bystander(site)
            while not sent:
                member = members[group.seen % sites]
                member.feedback(member.decide(actions=[[0.0, 0.0]]).id, reward=0.0)
            wire = group.seen, group.traffic.messages, group.traffic.bytes
            rows.append([before, _bystander(members[-1]), *wire, *sent.pop()])
        return np.array(rows)

    return Check(
        name,
        "others' decisions, and the first "
        + ("message, time and size" if sites > 1 else "release"),
        experiment,
        privacy,
        runs=1_000,
        people=people,
        gaussian=True,
    )


def _bystander(site: ContextualBandit) -> float:
    """The chance that someone else is given the first of two opposite actions."""
    decision = site.decide(actions=[[1.0, 0.0], [-1.0, 0.0]])
    return 1 - decision.probability if decision.arm else decision.probability
