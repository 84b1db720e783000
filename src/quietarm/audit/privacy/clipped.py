"""The default's clipped sums, on the people who lie furthest apart."""

import numpy as np

from quietarm.algorithms.planned_index.learner import ClippedLearner
from quietarm.algorithms.planned_index.releases import BatchRequest
from quietarm.algorithms.planned_index.sums import add_person
from quietarm.audit.privacy.checks import (
    GAUSSIAN_GROUP,
    AuditNoise,
    Check,
    ClaimedPrivacy,
    group_size,
)
from quietarm.design.budgeted import Design
from quietarm.privacy.settings import Privacy
from quietarm.releases.arms import COST

_COLUMNS = 8


def clipped_check(name: str, design: Design, arms: np.ndarray, *, doubt: float = 1.0) -> Check:
    """The `arms` of one protected unit earn most and cost least, or the other way round.

    They are expected to lie mid-range and to vary little, so their weights are the largest that a
    policy can ask for, and the two inputs are clipped to opposite sides of the ball. With no
    `doubt` nothing is clipped, and they are opposite corners of the box.
    """
    privacy, learning = design.privacy, design.calibration.guarantee
    assert isinstance(privacy, Privacy)
    gaussian, count = design.calibration.schedule.gaussian, design.low.shape[1]
    people = group_size(learning.epsilon, GAUSSIAN_GROUP if gaussian else 1)
    low, span = design.low[:, arms], (design.high - design.low)[:, arms]
    steps = span * [[1], [-1]]
    if privacy.unit == "value" and span.all():
        steps[COST] = 0
    pairs, each = np.ones((count, 2)), np.ones(count)
    request = BatchRequest(pairs / 2, pairs / 1000, pairs, doubt * each, 1e-6 * each, np.inf)

    def experiment(side: int, runs: int, noise: AuditNoise) -> np.ndarray:
        learner = design.learner(noise)
        assert isinstance(learner, ClippedLearner)
        learner.follow(request)
        for _ in range(people * privacy.visits):
            add_person(
                *learner.arrays, arms, len(arms), low + span / 2 + steps * (3 if side else -3)
            )
        sums = learner.noisy_sums(np.tile(arms, runs)).reshape(runs, len(arms), 2)
        # Very many arms are alike and nearly Gaussian together, so their totals lose little.
        groups = range(0, len(arms), len(arms) // _COLUMNS + 1)
        return np.add.reduceat(sums, groups, axis=1).reshape(runs, -1)

    return Check(
        name,
        "the noisy sums, before they are turned into means",
        experiment,
        ClaimedPrivacy(learning.epsilon, learning.delta),
        runs=int(np.clip(1_000_000 / len(arms), 200, 20_000 if gaussian else 50_000)),
        people=people,
        gaussian=gaussian,
    )
