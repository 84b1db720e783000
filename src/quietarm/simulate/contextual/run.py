"""One simulated run of a contextual problem."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from quietarm._checks import whole
from quietarm._random import new_stream
from quietarm.algorithms.contextual.base import ContextualLearner
from quietarm.algorithms.contextual.registry import LINEAR
from quietarm.algorithms.contextual.setup import Setup
from quietarm.algorithms.contextual.start import start_learner
from quietarm.federation.sharing import Sharing
from quietarm.federation.topology import Topology
from quietarm.federation.traffic import Traffic
from quietarm.privacy.guarantee import Guarantee
from quietarm.privacy.seeded import SeededNoise
from quietarm.privacy.settings import Privacy
from quietarm.simulate.contextual.held_out import baselines, judge, split
from quietarm.simulate.contextual.loop import BEST, CHANCE, DECISIONS, EARNED, ContextualWorld, play
from quietarm.simulate.contextual.problems import ContextualProblem, Tabular

CURVE_POINTS = 100


@dataclass(frozen=True)
class ContextualRun:
    """Sums of mean rewards for each site, in the problem's units. They come from raw data."""

    guarantee: Guarantee
    decisions: np.ndarray
    earned: np.ndarray  # by the chosen actions
    best: np.ndarray  # by each person's best action
    chance: np.ndarray  # by uniform choice
    curve: np.ndarray  # (2, CURVE_POINTS): decisions so far, and group regret
    traffic: Traffic
    others: dict[str, Any]  # the baselines and their variances, as `gains_of` takes them

    @property
    def expected_reward(self) -> float:
        """What all sites earned together."""
        return float(self.earned.sum())

    @property
    def regret(self) -> float:
        """Group regret: what the best actions would have earned beyond that."""
        return float((self.best - self.earned).sum())


def run_once(
    problem: ContextualProblem,
    *,
    privacy: Privacy | None,
    policy: str = "auto",
    seed: int = 0,
    alone: bool = False,
    graph: Any = None,
    hops: int | None = None,
    aggregation: str = "plain",
    colluders: int = 1,
    quorum: int | None = None,
    options: Mapping[str, float] | None = None,
    held_out: bool = False,
) -> ContextualRun:
    """Run the sites as a `Federation`, or `alone` as separate `ContextualBandit`s.

    Runs with one seed meet the same people. The policy "random" chooses uniformly. With
    `held_out`, half of a table's rows are learnt from, and the figures come from the others.

    >>> from quietarm.simulate.contextual.problems import Sphere
    >>> run = run_once(Sphere(sites=3, horizon=2000), privacy=Privacy(1.0))
    >>> bool(run.chance.sum() < run.expected_reward < run.best.sum()), run.traffic.syncs
    (True, 24)
    """
    seed, horizons = whole(seed, "seed", least=0), problem.horizons()
    problem = problem.drawn(seed)
    if policy == "random":
        policy, privacy, options, alone = LINEAR, None, {"uniform": 1, "syncs": 1}, True
    policy = problem.policy_for(policy)
    learner: dict[str, Any] = {"privacy": privacy, "policy": policy, "options": options}
    learner |= {"shape": problem.shape, "layout": problem.layout}
    noise = SeededNoise(new_stream(seed, 2))
    tally, curve = np.zeros((4, problem.sites)), np.zeros((2, CURVE_POINTS))
    table = problem if held_out and isinstance(problem, Tabular) else None
    worlds = [each.world(seed) for each in (split(table, seed) if table else [problem])]
    scored = np.zeros((2, len(worlds[-1].rows)))
    if alone:
        for site in np.flatnonzero(horizons).tolist():
            group = start_learner(Setup(decisions=int(horizons[site]), **learner), noise, seed)
            own, arrivals = np.zeros((4, 1)), np.zeros(horizons[site], np.int32)
            parts = [w._replace(spans=w.spans[site : site + 1], first_site=site) for w in worlds]
            curve += _serve(group, parts, arrivals, own, scored)
            tally[:, site] = own[:, 0]
        traffic = Traffic()
    else:
        sharing = Sharing(
            sites=problem.sites, aggregation=aggregation, colluders=colluders, quorum=quorum
        )
        topology = Topology(problem.sites, graph, hops)
        plan = Setup(decisions=int(horizons.sum()), topology=topology, sharing=sharing, **learner)
        group = start_learner(plan, noise, seed)
        curve, traffic = _serve(group, worlds, problem.arrivals(), tally, scored), group.traffic
    centre, spread = problem.scaling.centre, problem.scaling.spread
    earned, best, chance = tally[[EARNED, BEST, CHANCE]] * spread + tally[DECISIONS] * centre
    curve[1] *= spread
    # Where actions have no names, an A/B test has no winner to find.
    others = {"baselines": dict.fromkeys(("random", "ab_test"), chance.sum()), "variances": {}}
    if table:
        others = baselines(table, worlds[1], scored, seed)
    return ContextualRun(group.guarantee, horizons, earned, best, chance, curve, traffic, others)


def _serve(
    group: ContextualLearner,
    worlds: list[ContextualWorld],
    arrivals: np.ndarray,
    tally: np.ndarray,
    scored: np.ndarray,
) -> np.ndarray:
    """Serve every arrival, syncing on the way. Gives the curve. A second world is the judge."""
    (world, *judged), learnt = worlds, tally.copy() if worlds[1:] else tally
    uniform, curve = float(group.setup.option("uniform", 0)), np.zeros((2, CURVE_POINTS))
    for point in range(CURVE_POINTS):
        mark = len(arrivals) * (point + 1) // CURVE_POINTS
        while group.seen < mark:
            waiting = arrivals[group.seen : min(mark, group.next_sync)]
            served, asking = play(group.arrays, world, waiting, uniform, learnt)
            for other in judged:
                judge(group.arrays, other, waiting[:served], uniform, tally, scored)
            group.advance(served, asking)
        curve[:, point] = mark, (tally[BEST] - tally[EARNED]).sum()
    return curve
