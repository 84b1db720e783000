"""What each choice of whom to trust costs one budgeted campaign."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from quietarm.privacy.settings import LocalPrivacy, Privacy
from quietarm.simulate.budgeted.problems import Problem
from quietarm.simulate.budgeted.run import run_once
from quietarm.simulate.runner import Runner

NONE, CENTRAL, LOCAL = "no privacy", "central", "local"


def _reward(problem: Problem, task: dict[str, Any]) -> dict[str, float]:
    return {"reward": run_once(problem, **task).expected_reward}


def compare_trust(
    problem: Problem,
    privacies: Sequence[Privacy],
    *,
    seeds: Sequence[int] = range(10),
    stop: str = "private",
    runner: Runner | None = None,
) -> list[dict[str, Any]]:
    """The default policy's share of the best possible reward, for each trust model and ε.

    The central model trusts the operator, and also hides costs and the stop. The local one trusts
    nobody with rewards, and leaves costs public. Every model meets the same people.
    """
    settings: list[tuple[str, Privacy | LocalPrivacy | None]] = [(NONE, None)]
    settings += [(CENTRAL, privacy) for privacy in privacies]
    settings += [(LOCAL, LocalPrivacy(privacy.epsilon)) for privacy in privacies]
    tasks = [
        {"privacy": privacy, "seed": seed, "stop": stop}
        for _, privacy in settings
        for seed in seeds
    ]
    rewards = [record["reward"] for record in (runner or Runner()).map(_reward, problem, tasks)]
    shares = np.reshape(rewards, (len(settings), len(seeds))) / problem.optimum()
    return [
        {
            "trust": trust,
            "epsilon": privacy.epsilon if privacy else None,
            "kept": float(kept.mean()),
            "worst": float(kept.min()),
            "best": float(kept.max()),
        }
        for (trust, privacy), kept in zip(settings, shares, strict=True)
    ]
