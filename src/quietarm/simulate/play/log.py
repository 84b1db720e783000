"""What one run did, in the same form whoever played it."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from quietarm.federation.traffic import Traffic
from quietarm.privacy.guarantee import Guarantee
from quietarm.simulate.timeline import POINTS

# The rows of a run's course. Spend and regret are totals so far. Money is `HELD` for open
# decisions, and the `UNFUNDED` people got no offer because of that.
PEOPLE, SPENT, HELD, CONTROL, REFUSED, UNFUNDED, REGRET = range(7)


class Scored(NamedTuple):
    """Rows that stood in for the people of some `points` of a run.

    What is earned is the scenario's score, which is the reward unless profit counts.
    """

    points: slice
    rows: np.ndarray
    people: np.ndarray  # that each row stood for
    earned: np.ndarray  # by the policy, from those people
    scores: np.ndarray  # (rows, arms): what each arm earns from one of them
    rewards: np.ndarray  # the policy's


@dataclass(kw_only=True)
class RunLog:
    """`pulls` and `course` are taken at each hundredth of the run.

    People who are only draws from each arm's outcomes have nothing `scored`, since their `pulls`
    say what they earn.
    """

    policy: str
    guarantee: Guarantee
    pulls: np.ndarray  # (POINTS, arms)
    arm_spent: np.ndarray
    course: np.ndarray = field(default_factory=lambda: np.zeros((REGRET + 1, POINTS)))
    scored: list[Scored] = field(default_factory=list)
    site_rewards: np.ndarray | None = None  # the scores, by site
    second_half: np.ndarray | None = None  # (rows, arms): what rows with features were given
    drawn_reward: float | None = None
    estimates: np.ndarray | None = None  # (3, arms): with ladders, the last rewards and their bands
    out_of_order: list[bool] = field(default_factory=list)  # for each ladder
    late: int = 0  # people whose answer missed the deadline
    metrics: np.ndarray = field(default_factory=lambda: np.zeros((0, 3)))  # from `final_metrics`
    halted_after: int | None = None  # the people whom the first site to halt had met by then
    traffic: Traffic = field(default_factory=Traffic)
