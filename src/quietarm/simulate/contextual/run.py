"""One simulated run of a contextual problem."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from quietarm._checks import whole
from quietarm._random import new_stream
from quietarm.federation.sharing import Sharing
from quietarm.federation.topology import Topology
from quietarm.federation.traffic import Traffic
from quietarm.learners.contextual.base import ContextualLearner
from quietarm.learners.contextual.setup import Setup
from quietarm.learners.contextual.start import start_learner
from quietarm.privacy.guarantee import Guarantee
from quietarm.privacy.seeded import SeededNoise
from quietarm.privacy.settings import Privacy
from quietarm.simulate.contextual.loop import BEST, CHANCE, DECISIONS, EARNED, World, play
from quietarm.simulate.contextual.problems import Problem

CURVE_POINTS = 100


@dataclass(frozen=True)
class Run:
    """Sums of mean rewards for each site, in the problem's units. They come from raw data."""

    guarantee: Guarantee
    decisions: np.ndarray
    earned: np.ndarray  # by the chosen actions
    best: np.ndarray  # by each person's best action
    chance: np.ndarray  # by uniform choice
    curve: np.ndarray  # (2, CURVE_POINTS): decisions so far, and group regret
    traffic: Traffic

    @property
    def expected_reward(self) -> float:
        """What all sites earned together."""
        return float(self.earned.sum())

    @property
    def regret(self) -> float:
        """Group regret: what the best actions would have earned beyond that."""
        return float((self.best - self.earned).sum())


def run_once(
    problem: Problem,
    *,
    privacy: Privacy | None,
    policy: str = "auto",
    seed: int = 0,
    alone: bool = False,
    graph: Any = None,
    hops: int | None = None,
    aggregation: str = "plain",
    colluders: int = 1,
    options: Mapping[str, float] | None = None,
) -> Run:
    """Run the sites as a `Federation`, or `alone` as separate `ContextualBandit`s.

    Runs with one seed meet the same people. The policy "random" chooses uniformly.

    >>> from quietarm.simulate.contextual.problems import Sphere
    >>> run = run_once(Sphere(sites=3, horizon=2000), privacy=Privacy(1.0))
    >>> bool(run.chance.sum() < run.expected_reward < run.best.sum()), run.traffic.syncs
    (True, 24)
    """
    seed, horizons = whole(seed, "seed", least=0), problem.horizons()
    if policy == "random":
        policy, privacy, options, alone = "auto", None, {"uniform": 1, "syncs": 1}, True
    learner: dict[str, Any] = {"privacy": privacy, "policy": policy, "options": options}
    learner["shape"], noise = problem.shape, SeededNoise(new_stream(seed, 2))
    tally, curve = np.zeros((4, problem.sites)), np.zeros((2, CURVE_POINTS))
    if alone:
        world = problem.world(seed)
        for site in np.flatnonzero(horizons).tolist():
            group = start_learner(Setup(decisions=int(horizons[site]), **learner), noise, seed)
            own, arrivals = np.zeros((4, 1)), np.zeros(horizons[site], np.int32)
            spans = world.spans[site : site + 1]
            curve += _serve(group, world._replace(spans=spans, first_site=site), arrivals, own)
            tally[:, site] = own[:, 0]
        traffic = Traffic()
    else:
        sharing = Sharing(sites=problem.sites, aggregation=aggregation, colluders=colluders)
        topology = Topology(problem.sites, graph, hops)
        plan = Setup(decisions=int(horizons.sum()), topology=topology, sharing=sharing, **learner)
        group = start_learner(plan, noise, seed)
        curve, traffic = (
            _serve(group, problem.world(seed), problem.arrivals(), tally),
            group.traffic,
        )
    centre, spread = problem.scaling.centre, problem.scaling.spread
    earned, best, chance = tally[[EARNED, BEST, CHANCE]] * spread + tally[DECISIONS] * centre
    curve[1] *= spread
    return Run(group.guarantee, horizons, earned, best, chance, curve, traffic)


def _serve(
    group: ContextualLearner, world: World, arrivals: np.ndarray, tally: np.ndarray
) -> np.ndarray:
    """Serve every arrival, syncing on the way. Gives the curve."""
    uniform, curve = float(group.setup.option("uniform", 0)), np.zeros((2, CURVE_POINTS))
    for point in range(CURVE_POINTS):
        mark = len(arrivals) * (point + 1) // CURVE_POINTS
        while group.seen < mark:
            waiting = arrivals[group.seen : min(mark, group.next_sync)]
            group.advance(*play(group.arrays, world, waiting, uniform, tally))
        curve[:, point] = mark, (tally[BEST] - tally[EARNED]).sum()
    return curve
