"""One simulated run of a contextual problem."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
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
from quietarm.simulate.contextual.loop import (
    BEST,
    CHANCE,
    DECISIONS,
    EARNED,
    ContextualWorld,
    play,
    score,
)
from quietarm.simulate.contextual.problems import ContextualProblem, Tabular

CURVE_POINTS = 100


@dataclass(frozen=True)
class ContextualRun:
    """Sums of mean rewards for each site, in the problem's units. They come from raw data."""

    guarantee: Guarantee
    policy: str
    decisions: np.ndarray
    earned: np.ndarray  # by the chosen actions
    best: np.ndarray  # by each person's best action
    chance: np.ndarray  # by uniform choice
    curve: np.ndarray  # (2, CURVE_POINTS): decisions so far, and group regret
    traffic: Traffic
    # Where rows are held out:
    pulls: np.ndarray  # (CURVE_POINTS, arms): the expected number given each arm
    judged: np.ndarray  # the rows
    scored: np.ndarray  # (rows, 2 + arms): turns, reward, and choices in the second half

    @property
    def expected_reward(self) -> float:
        """What all sites earned together."""
        return float(self.earned.sum())

    @property
    def regret(self) -> float:
        """Group regret: what the best actions would have earned beyond that."""
        return float((self.best - self.earned).sum())


def setups_for(
    problem: ContextualProblem,
    *,
    privacy: Privacy | None,
    policy: str = "auto",
    alone: bool = False,
    graph: Any = None,
    hops: int | None = None,
    options: Mapping[str, float] | None = None,
    **sharing: Any,
) -> dict[int | None, Setup]:
    """The settings of each busy site that learns `alone`, or under None those of all together.

    The policy "random" chooses uniformly. `sharing` is `aggregation`, `colluders` and `quorum`.
    """
    if policy == "random":
        policy, privacy, options, alone = LINEAR, None, {"uniform": 1, "syncs": 1}, True
    shared = {"privacy": privacy, "policy": policy, "options": options}
    setup = partial(Setup, shape=problem.shape, layout=problem.layout, **shared)  # type: ignore[arg-type]
    horizons, sites = problem.horizons().tolist(), problem.sites
    if alone:
        return {site: setup(decisions=people) for site, people in enumerate(horizons) if people}
    joined = Sharing(sites=sites, **sharing)
    return {
        None: setup(decisions=sum(horizons), topology=Topology(sites, graph, hops), sharing=joined)
    }


def run_once(
    problem: ContextualProblem,
    *,
    seed: int = 0,
    split: tuple[np.ndarray, np.ndarray] | None = None,
    **settings: Any,
) -> ContextualRun:
    """Run the sites as a `Federation`, or alone, with the `settings` of `setups_for`.

    Runs with one seed meet the same people. With a `split` of a table's rows, the first part is
    learnt from, and the figures come from the second.

    >>> from quietarm.simulate.contextual.problems import Sphere
    >>> run = run_once(Sphere(sites=3, horizon=2000), privacy=Privacy(1.0))
    >>> bool(run.chance.sum() < run.expected_reward < run.best.sum()), run.traffic.syncs
    (True, 24)
    """
    seed, horizons = whole(seed, "seed", least=0), problem.horizons()
    noise, traffic = SeededNoise(new_stream(seed, 2)), Traffic()
    if split and isinstance(problem, Tabular):
        (learnt, _), (held_out, judged) = (problem.world_of(rows, seed) for rows in split)
        worlds = [learnt, held_out]
    else:
        worlds, judged = [problem.world(seed)], np.zeros(0, int)
    tally, curve = np.zeros((4, problem.sites)), np.zeros((2, CURVE_POINTS))
    arms = worlds[0].actions
    pulls, scored = np.zeros((CURVE_POINTS, arms)), np.zeros((len(judged), 2 + arms))
    for site, setup in setups_for(problem, **settings).items():
        group = start_learner(setup, noise, seed)
        if site is None:
            curve = _serve(group, worlds, problem.arrivals(), tally, scored, pulls)
            traffic = group.traffic
            continue
        own, arrivals = np.zeros((4, 1)), np.zeros(horizons[site], np.int32)
        parts = [w._replace(spans=w.spans[site : site + 1], first_site=site) for w in worlds]
        curve += _serve(group, parts, arrivals, own, scored, pulls)
        tally[:, site] = own[:, 0]
    centre, spread = problem.scaling.centre, problem.scaling.spread
    earned, best, chance = tally[[EARNED, BEST, CHANCE]] * spread + tally[DECISIONS] * centre
    curve[1] *= spread
    scored[:, 1] = scored[:, 1] * spread + scored[:, 0] * centre
    return ContextualRun(
        group.guarantee,
        group.setup.policy,
        horizons,
        earned,
        best,
        chance,
        curve,
        traffic,
        pulls,
        judged,
        scored,
    )


def _serve(
    group: ContextualLearner,
    worlds: list[ContextualWorld],
    arrivals: np.ndarray,
    tally: np.ndarray,
    scored: np.ndarray,
    pulls: np.ndarray,
) -> np.ndarray:
    """Serve every arrival, syncing on the way. Gives the curve. A second world is held out."""
    (world, *held_out), learnt = worlds, tally.copy() if worlds[1:] else tally
    uniform, curve = float(group.setup.option("uniform", 0)), np.zeros((2, CURVE_POINTS))
    for point in range(CURVE_POINTS):
        mark, late = len(arrivals) * (point + 1) // CURVE_POINTS, 2 * point >= CURVE_POINTS
        while group.seen < mark:
            waiting = arrivals[group.seen : min(mark, group.next_sync)]
            served, asking = play(group.arrays, world, waiting, uniform, learnt)
            for other in held_out:
                met = waiting[:served]
                score(group.arrays, other, met, uniform, tally, scored, pulls[point], late)
            group.advance(served, asking)
        curve[:, point] = mark, (tally[BEST] - tally[EARNED]).sum()
    return curve
