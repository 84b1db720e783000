"""FedUCB's regret on the sphere problem, as one setting at a time is varied."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import networkx as nx
import numpy as np

from quietarm.algorithms.leaky import feducb
from quietarm.federation.topology import Topology
from quietarm.papers.effort import Effort
from quietarm.privacy.settings import Privacy
from quietarm.simulate.contextual.problems import Sphere
from quietarm.simulate.contextual.run import run_once
from quietarm.simulate.runner import Runner

DELTA = 1e-5
GRAPHS, GRAPH_SITES = ("complete", "random", "line"), 16
FEDUCB, NOT_PRIVATE = "FedUCB, our reconstruction", "FedUCB, no privacy"
_POLICIES = {
    "Default": "auto",
    FEDUCB: "feducb",
    "Zhou and Chowdhury, our reconstruction": "zhou-chowdhury",
    NOT_PRIVATE: "feducb",
    "Random": "random",
}


class SweepPoint(NamedTuple):
    """One point of a sweep. `syncs` caps their number; 0 leaves it to the policy."""

    horizon: int
    epsilon: float = 1.0
    sites: int = 10
    dim: int = 10
    syncs: int = 0
    graph: str = ""
    hops: int = 0


@dataclass(frozen=True, eq=False)
class Sweep:
    """Each policy's group regret and number of syncs, shaped (runs, settings)."""

    settings: list[SweepPoint]
    values: np.ndarray  # of the setting that varies
    regret: dict[str, np.ndarray]
    syncs: dict[str, np.ndarray]


def graph_of(kind: str) -> nx.Graph:
    """A connected graph of sites. The random one has about three links a site."""
    if kind != "random":
        return {"complete": nx.complete_graph, "line": nx.path_graph}[kind](GRAPH_SITES)
    graphs = (nx.gnp_random_graph(GRAPH_SITES, 0.2, seed=seed) for seed in range(1000))
    return next(filter(nx.is_connected, graphs))


def _topology(setting: SweepPoint) -> Topology:
    graph = graph_of(setting.graph) if setting.graph else None
    return Topology(setting.sites, graph, setting.hops or None)


def bound_factor(setting: SweepPoint) -> int:
    """γ times the cliques that cover G_γ, with γ cut down to the diameter as the protocol does."""
    topology = _topology(setting)
    return topology.hops * len(topology.cliques)


def _options(label: str, setting: SweepPoint, topology: Topology) -> dict[str, Any]:
    """What makes a policy sync about as often as the setting asks."""
    if not (syncs := setting.syncs):
        return {}
    if label != NOT_PRIVATE:
        return {"syncs": syncs}
    rounds, members = setting.horizon / topology.hops, max(map(len, topology.cliques))
    threshold = feducb.threshold_for(syncs, members, rounds, setting.dim, 1.0)
    return {"syncs": syncs, "threshold": threshold}


def play(_: None, task: tuple[tuple[Any, ...], int]) -> dict[str, Any]:
    """Run every policy once at one setting."""
    setting, seed = SweepPoint(*task[0]), task[1]
    problem = Sphere(sites=setting.sites, horizon=setting.horizon, dim=setting.dim)
    topology, privacy = _topology(setting), Privacy(setting.epsilon, delta=DELTA)
    runs = [
        run_once(
            problem,
            privacy=None if label == NOT_PRIVATE else privacy,
            policy=policy,
            seed=seed,
            graph=topology.graph,
            hops=setting.hops or None,
            options=_options(label, setting, topology),
        )
        for label, policy in _POLICIES.items()
    ]
    return {"regret": [run.regret for run in runs], "syncs": [run.traffic.syncs for run in runs]}


def run_federated(effort: Effort, runner: Runner) -> dict[str, Sweep]:
    """A sweep for each of epsilon, sites, dim, horizon and syncs, and of hops on each graph."""
    base = SweepPoint(effort.horizon)
    varied: dict[str, Any] = {
        "epsilon": (0.1, 0.3, 1.0, 3.0, 10.0),
        "sites": (3, 5, 10, 20, 40),
        "dim": (3, 5, 10, 20),
        "horizon": [max(round(effort.horizon * 2.0**power), 1) for power in range(-2, 3)],
        "syncs": (2, 5, 20, 80),
    }
    sweeps = {name: [base._replace(**{name: x}) for x in xs] for name, xs in varied.items()}
    for graph in GRAPHS:
        varied[graph] = (1, 2, 4, 8, 15)
        on_graph = base._replace(sites=GRAPH_SITES, graph=graph)
        sweeps[graph] = [on_graph._replace(hops=hops) for hops in varied[graph]]
    seeds = range(effort.federated_runs)
    distinct = dict.fromkeys(setting for settings in sweeps.values() for setting in settings)
    tasks = [(tuple(setting), seed) for setting in distinct for seed in seeds]
    records = dict(zip(tasks, runner.map(play, None, tasks), strict=True))

    def by_policy(settings: list[SweepPoint], measure: str) -> dict[str, np.ndarray]:
        table = np.array([[records[each, seed][measure] for each in settings] for seed in seeds])
        return {label: table[:, :, place] for place, label in enumerate(_POLICIES)}

    return {
        name: Sweep(own, np.array(varied[name]), by_policy(own, "regret"), by_policy(own, "syncs"))
        for name, own in sweeps.items()
    }
