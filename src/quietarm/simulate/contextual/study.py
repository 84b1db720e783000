"""The runs that answer "should we federate?", and those behind a federation's plan."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from quietarm.algorithms.contextual.registry import DEFAULT, LINEAR
from quietarm.federation.sharing import no_gain_note
from quietarm.federation.topology import Topology
from quietarm.privacy.guarantee import Guarantee
from quietarm.privacy.settings import Privacy
from quietarm.simulate.contextual.from_spec import problem_from, setting_from
from quietarm.simulate.contextual.problems import ContextualProblem
from quietarm.simulate.contextual.run import run_once
from quietarm.simulate.journal import Record
from quietarm.simulate.planning import Outcome, Size, StudyPlan, make_plan, starting
from quietarm.simulate.runner import Runner
from quietarm.spec.contextual import ContextualSpec, FederationSection

ALONE, PLAIN, SECURE = "alone", "plain", "secure"
NOISELESS = ("linucb", "random")
_MOST_SITES = 1000
_SUMS, _TRAFFIC = ("earned", "best", "chance", "curve"), ("syncs", "messages", "bytes")


class Case(NamedTuple):
    """One setting, which is run with every seed. `way` is "alone", or the aggregation."""

    policy: str
    epsilon: float | None
    way: str
    sites: int
    syncs: int | None = None
    on_graph: bool = False

    def alone(self) -> "Case":
        """The same sites, each on its own."""
        return self._replace(way=ALONE, on_graph=False)

    def unmasked(self) -> "Case":
        """The same without secure aggregation."""
        return self._replace(way=PLAIN) if self.way == SECURE else self

    def exact(self) -> "Case":
        """The same without privacy."""
        return self.unmasked()._replace(epsilon=None)


@dataclass(frozen=True)
class Result:
    """A case's runs. Each array has a row a seed; the first three have a column a site."""

    earned: np.ndarray
    best: np.ndarray
    chance: np.ndarray
    curve: np.ndarray
    syncs: np.ndarray
    messages: np.ndarray
    bytes: np.ndarray
    guarantee: Guarantee
    runs: list[Record]  # as `gains_of` takes them

    @property
    def regret(self) -> np.ndarray:
        """Each run's group regret."""
        return (self.best - self.earned).sum(axis=1)


@dataclass(frozen=True)
class FederationRuns:
    """`main` is the case that the spec asks about. The other fields are lists of cases to show."""

    spec: ContextualSpec
    problem: ContextualProblem
    topology: Topology
    main: Case
    ways: list[Case]
    policies: list[Case]
    by_epsilon: list[Case]
    by_sites: list[Case]
    by_syncs: list[Case]
    results: dict[Case, Result]


def run_study(spec: ContextualSpec, runner: Runner | None = None) -> FederationRuns:
    """Run every case with the same seeds, so that comparisons are paired."""
    problem = problem_from(spec)
    topology = _topology(spec, problem)
    study = _design(spec, problem, topology)
    lists = study.ways, study.policies, study.by_epsilon, study.by_sites, study.by_syncs
    cases = list(dict.fromkeys([study.main, *(case for each in lists for case in each)]))
    study.results.update(
        _results(spec, problem, topology, cases, runner or Runner(), problem.sites)
    )
    return study


def plan_study(spec: ContextualSpec, runner: Runner) -> StudyPlan:
    """A federation can grow by the people at each site, or by more sites like its own."""
    problem, federation = problem_from(spec), spec.federation

    def trial(privacy: Privacy | None, size: Size) -> Outcome:
        sites, horizon = round(problem.sites * size.sites), round(problem.horizon * size.people)
        with starting():
            sized = replace(problem, sites=sites, horizon=max(horizon, 1))
        topology, policy = _topology(spec, sized), sized.policy_for(spec.policy[0])
        case = Case(policy, None, federation.aggregation, sites, None, topology.graph is not None)
        case = case._replace(epsilon=privacy.epsilon) if privacy else case.exact()
        result = _results(spec, sized, topology, [case], runner, problem.sites)[case]
        return Outcome(result.runs, sites * sized.horizon, result.guarantee)

    notes = [f"The spec has {problem.sites:,} sites, with {problem.horizon:,} people each."]
    notes += [
        *problem.notes,
        *quorum_notes(spec, problem.sites) * (federation.aggregation == SECURE),
    ]
    fewest = federation.colluders + 1 if federation.aggregation == SECURE else 1
    counts: range | None = range(min(fewest, problem.sites), max(_MOST_SITES, problem.sites) + 1)
    if federation.graph_file is not None:
        counts = None
        notes.append("graph_file fixes the sites, so their number is not varied.")
    return make_plan(
        spec,
        trial,
        noiseless=NOISELESS,
        notes=notes,
        warnings=[],
        sites=counts,
        sites_now=problem.sites,
    )


def quorum_notes(spec: ContextualSpec, sites: int) -> list[str]:
    """Which quorum secure aggregation was simulated with, and whether it saves any noise."""
    quorum, colluders = spec.federation.quorum_of(sites), spec.federation.colluders
    if quorum - colluders == 1:
        return [no_gain_note(sites, quorum, colluders)]
    whose = "the spec's" if spec.federation.quorum else "the one that a manifest has by default"
    return [f"Secure aggregation is simulated with a quorum of {quorum}, which is {whose}."]


def _topology(spec: ContextualSpec, problem: ContextualProblem) -> Topology:
    setting = setting_from(spec, problem.sites, problem.site_names)
    return Topology(problem.sites, setting["graph"], setting["hops"])


def _results(
    spec: ContextualSpec,
    problem: ContextualProblem,
    topology: Topology,
    cases: list[Case],
    runner: Runner,
    sites_now: int,
) -> dict[Case, Result]:
    # The graph travels as plain links, which a resumed sweep can recognise.
    links = []
    if topology.graph is not None:
        site_of = {node: site for site, node in enumerate(topology.nodes)}
        links = [(site_of[a], site_of[b]) for a, b in topology.graph.edges()]
    tasks = [(tuple(case), seed) for seed in spec.all_seeds() for case in cases]
    records, results = (
        runner.map(_run, (problem, links, _Fixed.of(spec, problem, sites_now)), tasks),
        {},
    )
    for place, case in enumerate(cases):
        own = records[place :: len(cases)]
        arrays = {key: np.array([run[key] for run in own]) for key in (*_SUMS, *_TRAFFIC)}
        results[case] = Result(**arrays, guarantee=own[0]["guarantee"], runs=own)
    return results


def _design(spec: ContextualSpec, problem: ContextualProblem, topology: Topology) -> FederationRuns:
    policies = list(dict.fromkeys(problem.policy_for(name) for name in spec.policy))
    policy = next((name for name in policies if name not in NOISELESS), problem.policy_for("auto"))
    privacy, sites, on_graph = spec.privacies()[0], problem.sites, topology.graph is not None
    main = Case(
        policy, privacy and privacy.epsilon, spec.federation.aggregation, sites, None, on_graph
    )
    main = main if privacy else main.exact()
    if sites == 1:
        main = main.alone()

    def ways(case: Case) -> list[Case]:
        """The same case alone and federated; with masks too, where they can be used."""
        if case.sites == sites == 1:
            return [case]
        masks = (
            case.epsilon
            and case.policy in (DEFAULT, LINEAR)
            and case.sites > spec.federation.colluders
        )
        secure = [case._replace(way=SECURE)] if masks and not case.on_graph else []
        return [case.alone(), case._replace(way=PLAIN), *secure]

    counts = spec.sweep.sites
    if counts is None:
        counts = sorted({max(1, round(sites**power)) for power in (0, 1 / 3, 2 / 3, 1)})
    plain = main.unmasked()
    others = [
        plain._replace(policy=name, epsilon=None if name in NOISELESS else main.epsilon)
        for name in policies
        if name != policy
    ]
    # FedUCB's syncs follow its data, so it has no schedule to vary.
    schedules = [] if policy == "feducb" or sites == 1 else sorted(set(spec.sweep.syncs))
    return FederationRuns(
        spec=spec,
        problem=problem,
        topology=topology,
        main=main,
        ways=list(dict.fromkeys([*ways(main), *ways(main.exact())])),
        policies=[main, *others] if others else [],
        by_epsilon=[
            case for p in spec.swept(0.1, 10) for case in ways(main._replace(epsilon=p.epsilon))
        ],
        by_sites=[
            case
            for count in (sorted(set(counts)) if len(set(counts)) > 1 else [])
            for case in ways(main._replace(sites=count, on_graph=False))
        ],
        by_syncs=[main._replace(syncs=syncs) for syncs in schedules],
        results={},
    )


@dataclass(frozen=True)
class _Fixed:
    """What all runs share of the spec. The rest of it can change without voiding a resume."""

    protection: dict[str, Any]
    federation: FederationSection
    sites: int
    options: dict[str, dict[str, float]]

    @staticmethod
    def of(spec: ContextualSpec, problem: ContextualProblem, sites: int) -> "_Fixed":
        options = {problem.policy_for(policy): spec.options_of(policy) for policy in spec.policy}
        protection = spec.privacy.model_dump(exclude={"epsilon"}) if spec.privacy else {}
        joined = spec.federation.model_dump(include={"hops", "colluders", "quorum"})
        return _Fixed(protection, FederationSection(**joined), sites, options)


def _run(shared: tuple[ContextualProblem, Any, _Fixed], task: tuple[Any, int]) -> dict[str, Any]:
    (problem, links, fixed), case, graph = shared, Case(*task[0]), None
    if case.on_graph:
        import networkx as nx

        graph = nx.empty_graph(case.sites)
        graph.add_edges_from(links)
    run = run_once(
        replace(problem, sites=case.sites),
        privacy=None if case.epsilon is None else Privacy(case.epsilon, **fixed.protection),
        policy=case.policy,
        seed=task[1],
        alone=case.way == ALONE,
        graph=graph,
        hops=fixed.federation.hops if case.on_graph else None,
        aggregation=SECURE if case.way == SECURE else PLAIN,
        colluders=fixed.federation.colluders,
        quorum=fixed.federation.quorum_of(case.sites, fixed.sites),
        options=fixed.options.get(case.policy, {}) | ({"syncs": case.syncs} if case.syncs else {}),
        held_out=True,
    )
    own = {name: getattr(run, name) for name in (*_SUMS, "guarantee")} | run.others
    own |= {"people": int(run.decisions.sum()), "reward": run.expected_reward}
    return own | {name: getattr(run.traffic, name) for name in _TRAFFIC}
