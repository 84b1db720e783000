"""Group regret on the sphere problem: the default against the published policies.

The published policies are tuned for each cell on seeds from 1000, and all figures are from seeds
that start at 0. Tuning never touches the noise that a policy's own formula asks for.
"""

import argparse
from collections.abc import Iterator
from functools import cache
from itertools import product
from typing import Any

import networkx as nx
import numpy as np

from benchmarks.common import print_table
from quietarm import Privacy
from quietarm.simulate.contextual.problems import Sphere
from quietarm.simulate.contextual.run import ContextualRun, run_once
from quietarm.simulate.intervals import mean_of

# For each number of sites, the runs to report and the runs to tune on.
RUNS = {10: (20, 4), 100: (3, 1)}
# The highest threshold means no sync at all.
SCHEDULES = {
    "zhou-chowdhury": [{}, {"syncs": 16}],
    "feducb": [{}, {"threshold": 100, "syncs": 16}, {"threshold": 1e12}],
}
LEAST_SYNCS = 8


def runs(sites: int, epsilon: float | None, seeds: range, **settings: Any) -> list[ContextualRun]:
    privacy = None if epsilon is None else Privacy(epsilon, delta=1e-5)
    return [run_once(Sphere(sites=sites), privacy=privacy, seed=seed, **settings) for seed in seeds]


def regret(results: list[ContextualRun]) -> float:
    return float(np.mean([run.regret for run in results]))


@cache
def shortlist(epsilon: float, policy: str) -> list[dict[str, float]]:
    """Our reconstruction, and the grid's best on one run of 10 sites, with and without syncs."""
    trials = []
    for width, shift, schedule in product((0, 0.05, 0.3), (1, 0.1, 0.01), SCHEDULES[policy]):
        options = {"exploration": width, "shift": shift, **schedule}
        [run] = runs(10, epsilon, range(1000, 1001), policy=policy, options=options)
        trials.append((run.regret, run.traffic.syncs >= LEAST_SYNCS, options))
    trials.sort(key=lambda trial: trial[0])
    talking = [options for _, talks, options in trials if talks]
    return [{}, *talking[:5], *[options for _, talks, options in trials if not talks][:3]]


def tuned(sites: int, epsilon: float, policy: str) -> list[dict[str, float]]:
    """The best options on the shortlist, and the best of those that really federate."""
    seeds = range(1001, 1001 + RUNS[sites][1])
    trials = [
        (runs(sites, epsilon, seeds, policy=policy, options=options), options)
        for options in shortlist(epsilon, policy)
    ]
    trials.sort(key=lambda trial: regret(trial[0]))
    talking = (options for results, options in trials if results[0].traffic.syncs >= LEAST_SYNCS)
    return [trials[0][1], next(talking)]


def ways() -> Iterator[list[str]]:
    line = {"graph": nx.path_graph(10), "hops": 3}
    for name, epsilon, settings in [
        ("Default", 1, {}),
        ("Default, secure aggregation", 1, {"aggregation": "secure"}),
        ("Default, on a line with γ = 3", 1, line),
        ("Default, each site alone", 1, {"alone": True}),
        ("Zhou and Chowdhury, our reconstruction", 1, {"policy": "zhou-chowdhury"}),
        ("FedUCB, our reconstruction", 1, {"policy": "feducb"}),
        ("Default", None, {}),
        ("Default, each site alone", None, {"alone": True}),
        ("FedUCB", None, {"policy": "feducb"}),
        ("FedUCB, on a line with γ = 3", None, {"policy": "feducb", **line}),
        ("LinUCB, pooled", None, {"policy": "linucb"}),
        ("Random", None, {"policy": "random"}),
    ]:
        results = runs(10, epsilon, range(RUNS[10][0]), **settings)
        mean, _, high = mean_of([run.regret for run in results])
        sent = np.mean([(run.traffic.messages, run.traffic.bytes) for run in results], axis=0)
        figures = [f"{mean:,.0f} ± {high - mean:,.0f}", *(f"{n:,.0f}" for n in sent)]
        yield [name, str(epsilon or "none"), *figures]


def cell(sites: int, epsilon: float) -> list[str]:
    seeds = range(RUNS[sites][0])
    default = regret(runs(sites, epsilon, seeds))
    secure = regret(runs(sites, epsilon, seeds, aggregation="secure"))
    row = [str(sites), f"{epsilon:g}", f"{default:,.0f}", f"{secure:,.0f}"]
    for policy in SCHEDULES:
        best, talking = tuned(sites, epsilon, policy)
        for options in [{}, best, talking][: 3 if policy == "feducb" else 2]:
            results = runs(sites, epsilon, seeds, policy=policy, options=options)
            text = f"{regret(results):,.0f}"
            text = f"**{text}**" if regret(results) < default else text
            row.append(f"{text} ({np.mean([run.traffic.syncs for run in results]):,.0f})")
    return row


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--grid", action="store_true", help="the tuned grid (four minutes)")
    if not parser.parse_args().grid:
        print_table(["10 sites", "ε", "Group regret", "Messages", "Bytes"], ways())
    else:
        print("\nBold beats the default. Brackets hold the number of syncs.")
        published = ["Z&C reconstructed", "Z&C tuned", "FedUCB reconstructed", "FedUCB tuned"]
        print_table(
            ["Sites", "ε", "Default", "Secure", *published, f"FedUCB tuned, ≥ {LEAST_SYNCS} syncs"],
            (cell(sites, epsilon) for sites in RUNS for epsilon in (0.1, 1, 10)),
        )


if __name__ == "__main__":
    main()
