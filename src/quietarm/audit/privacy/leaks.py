"""Known leaks, which the audit must catch. The broken parts exist here only."""

from dataclasses import replace
from typing import Any, cast

import numpy as np

from quietarm.algorithms.linear import noise as toeplitz
from quietarm.audit.privacy.budgeted_live import campaign_check, learning_check
from quietarm.audit.privacy.campaigns import offers_check
from quietarm.audit.privacy.checks import AuditNoise, Check
from quietarm.audit.privacy.replicas import Replicas
from quietarm.audit.privacy.stored import handles_check
from quietarm.live.contextual.bandit import ContextualBandit
from quietarm.live.federation import Federation
from quietarm.privacy.settings import Privacy

PRIVACY = Privacy(1.0)
_BATCH = 25


class _SharedNoise(AuditNoise):
    """Gives each draw twice, so that two arms released together get the same noise."""

    _kept: np.ndarray | None = None

    def laplace(self, scale: float, size: int) -> np.ndarray:
        draws = super().laplace(scale, size) if self._kept is None else self._kept
        self._kept = draws if self._kept is None else None
        return draws


def _with_noise(check: Check, kind: type[AuditNoise], share: float = 1.0) -> Check:
    def experiment(side: int, runs: int, noise: AuditNoise) -> np.ndarray:
        return check.experiment(side, runs, kind(noise.stream, share))

    return replace(check, experiment=experiment)


def _trigger(side: int, runs: int, noise: AuditNoise) -> np.ndarray:
    """When FedUCB first syncs, if its first person's features are zero or not."""
    # A low threshold brings the first sync forward. The claimed ε does not depend on it.
    options, times = {"threshold": 3e-4, "syncs": 8}, []
    for _ in range(runs):
        federation = Federation(
            2, 1, privacy=PRIVACY, horizon=100, policy="feducb", options=options,
            allow_leaks=True, seed=0, _noise=noise,
        )  # fmt: skip
        site, feature = federation.sites[0], float(side)
        while not federation.traffic.syncs:
            site.feedback(site.decide(actions=[[feature]]).id, reward=0.0)
            feature = 1.0
        times.append(federation.traffic.log().times[:1])
    return np.array(times)


def _raw_local_data(side: int, runs: int, noise: AuditNoise) -> np.ndarray:
    """LinUCB on a site's own records, whose message has exactly the noise that one record needs.

    The first reward decides which of two opposite actions everyone after is given.
    """
    site = ContextualBandit(1, privacy=None, reward_range=(-1, 1), policy="linucb", seed=0)
    for reward in [2.0 * side - 1] + [1.0] * (_BATCH - 1):
        site.feedback(site.decide(actions=[[1.0], [-1.0]]).id, reward=reward)
    sums = site._chooser.learner.arrays.unsent[0]
    nothing_yet = np.zeros((0, runs * len(sums)), np.int64)
    return sums + toeplitz.calibrate(PRIVACY, 1).extend(nothing_yet, noise).reshape(runs, -1)


def _cache_dropped_by_answers(pair: Replicas) -> None:
    """Keep the policy's cache between calls, but reload it after any commit by another handle."""
    engine, records = pair.web.tracker.engine, cast(Any, pair.web.tracker._records)
    chooser = cast(Any, engine).chooser
    begin, chooser.begin_call = records.begin, lambda stored: None

    def beginning(until: float) -> None:
        known = records._state.commits
        begin(until)
        if records._state.commits != known:
            engine.restore(engine.state())

    records.begin = beginning


def _time_moved_by_answers(pair: Replicas) -> None:
    """Let feedback close whatever is overdue by its own replica's clock."""
    pair.hook.tracker.untimed = pair.hook.tracker


def known_leaks() -> list[Check]:
    """Ten ways to print ε = 1 and not deliver it."""
    by_value = replace(PRIVACY, unit="value")
    checks = [
        replace(campaign_check("exact stop", PRIVACY, stop="exact"), runs=300),
        learning_check("per-value noise, judged per person", by_value, arms=2),
        Check("FedUCB's trigger", "the time of the first message", _trigger, PRIVACY, runs=120),
        Check("acting on raw local data", "one message", _raw_local_data, PRIVACY, runs=10_000),
        _with_noise(learning_check("too little noise", PRIVACY), AuditNoise, 1 / 2),
        _with_noise(
            replace(learning_check("noise shared between arms", PRIVACY, arms=2, only=0), runs=500),
            _SharedNoise,
        ),
        replace(
            learning_check("noise redrawn after a restart", PRIVACY, replays=20),
            sees="the same batch, released at each of 20 restarts",
            runs=400,
        ),
        handles_check(
            "a cache that an answer clears",
            PRIVACY,
            _cache_dropped_by_answers,
            policy="batched-thompson",
        ),
        handles_check("feedback that moves the clock", PRIVACY, _time_moved_by_answers),
        offers_check("reserving the chosen offer's cost", PRIVACY, broken=True),
    ]
    return [replace(check, expected="leak") for check in checks]
