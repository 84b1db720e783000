"""The metrics' totals, and the halt that a guardrail makes of them."""

import warnings
from typing import Any

import numpy as np

from quietarm.audit.privacy.checks import AuditNoise, Check, ClaimedPrivacy, checkpoint, group_size
from quietarm.errors import QuietarmWarning
from quietarm.live.contextual.bandit import ContextualBandit
from quietarm.live.holdout import CAMPAIGN, HELD
from quietarm.live.tickets import HELD_OUT
from quietarm.privacy.settings import Privacy
from quietarm.store.tallies import Tallies

_METRICS = {"harm": (-1, 1), "spent": (-3, 3)}


def _bandit(privacy: Privacy, **more: Any) -> ContextualBandit:
    trial: dict[str, Any] = {"arms": ["usual", "new"], "control": "usual", "holdout": 0.5}
    with warnings.catch_warnings(action="ignore", category=QuietarmWarning):
        return ContextualBandit(
            dim=1, privacy=privacy, policy="fixed", seed=0, guardrails={"harm": 0}, **trial, **more
        )


def totals_check(name: str, privacy: Privacy, group: int, *, returning: int = 0) -> Check:
    """The people who differ are in one `group`, with every metric far below or far above its range.

    Those who are `returning` come so many times, and only their caps hold them.
    """
    caps = {name: 4 * high for name, (_, high) in _METRICS.items()} if returning else None
    bandit = _bandit(privacy, metrics=_METRICS, horizon=1, per_person=caps)
    metrics = bandit._engine.metrics
    assert metrics is not None
    totals = [looks.totals for looks in metrics.looks.values()]
    clauses = [each.clause() for each in totals]
    parts = [x.holdout_mechanisms if group == HELD else x.mechanisms for x in clauses]
    epsilon = sum(part.epsilon for own in parts for part in own)
    people, restores = group_size(epsilon), list(map(checkpoint, totals))
    visits = returning or privacy.visits
    roles = np.full(people * visits, HELD_OUT * (group == HELD))

    def strangers(run: str) -> Tallies | None:
        names = [f"{run} {person}" for person in range(people)] * visits
        return bandit.tracker.tallies(bandit.tracker.hashed_people(names)) if returning else None

    def experiment(side: int, runs: int, noise: AuditNoise) -> np.ndarray:
        rows, values = [], np.full((len(roles), len(totals)), 9.0 if side else -9.0)
        trial = noise.generator().integers(2**62)
        for run in range(runs):
            for restore in restores:
                restore()
            metrics.add(roles, values, strangers(f"{trial} {noise.share} {run}"))
            for each in totals:
                each.release_if_due(noise)
                each.flush(noise)
            stages = (each.means(final=final)[group] for each in totals for final in (False, True))
            rows.append([mean.value for mean in stages if mean])
        return np.array(rows)

    sees = "each metric's mean in a group, on the way and at the finish"
    return Check(name, sees, experiment, ClaimedPrivacy(epsilon), runs=2_000, people=people)


def halt_check(name: str, privacy: Privacy) -> Check:
    """Some people outside the holdout are harmed in one input. Others bring it close to a halt."""
    bandit = _bandit(privacy, metrics={"harm": (0, 1)})
    engine = bandit._engine
    assert engine.metrics is not None
    looks, restore = engine.metrics.looks["harm"], checkpoint(engine)
    epsilon, count = looks.totals.clause().epsilon, 2 * max(250, round(400 / privacy.epsilon))
    people, roles = group_size(epsilon), np.arange(count) % 2 * HELD_OUT

    def observe(harmed: int, noise: AuditNoise) -> list[float]:
        restore()
        values = np.zeros((count, 1))
        values[: 2 * harmed : 2] = 1
        assert engine.metrics is not None
        engine.metrics.add(roles, values, None)
        looks.totals.release_if_due(noise)
        engine.note_look(looks)
        return [bandit.progress().halted, looks.on_the_way().interval.low]

    def experiment(side: int, runs: int, noise: AuditNoise) -> np.ndarray:
        others = round(14 / epsilon)
        return np.array(
            [observe(others + side * people * privacy.visits, noise) for _ in range(runs)]
        )

    sees = "whether the campaign is halted, and the interval that says why"
    return Check(name, sees, experiment, ClaimedPrivacy(epsilon), runs=1_000, people=people)


def metric_checks(privacy: Privacy) -> list[Check]:
    """The checks that must pass."""
    return [
        totals_check("metrics, those held out", privacy, HELD),
        totals_check("metrics, the others", privacy, CAMPAIGN),
        totals_check("metrics, people who come back", privacy, CAMPAIGN, returning=40),
        halt_check("guardrail, the halt", privacy),
    ]
