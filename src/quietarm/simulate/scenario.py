"""A campaign to simulate, and the variants of it that a study compares."""

import math
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from quietarm.federation.topology import Topology
from quietarm.privacy.settings import Privacy
from quietarm.simulate.budgeted.optimum import Sets
from quietarm.simulate.budgeted.problems import Problem
from quietarm.simulate.contextual.problems import apportioned
from quietarm.simulate.past import PastRows
from quietarm.simulate.population import ArmPopulation, Population
from quietarm.simulate.timeline import POINTS, Timeline
from quietarm.spec.contextual import FederationSection

# How sites learn: each by itself, through a coordinator with or without masks, or along a graph.
ALONE, PLAIN, SECURE, GRAPH = "alone", "plain", "secure", "graph"


class Variant(NamedTuple):
    """One way to run a scenario. `budget` is each site's, and `syncs` overrides that option.

    A `cold` one starts without the scenario's past rows or earlier model.
    """

    policy: str
    privacy: Privacy | None
    budget: float | None
    way: str = ALONE
    sites: int = 1
    syncs: int | None = None
    cold: bool = False

    @property
    def epsilon(self) -> float | None:
        """The ε asked for, if any."""
        return self.privacy.epsilon if self.privacy else None

    @property
    def money(self) -> float:
        """The budget of all the sites together. It is infinite if there is none."""
        return math.inf if self.budget is None else self.budget * self.sites

    def alone(self) -> "Variant":
        """The same sites, each on its own."""
        return self._replace(way=ALONE)

    def unmasked(self) -> "Variant":
        """The same without secure aggregation."""
        return self._replace(way=PLAIN) if self.way == SECURE else self

    def without_privacy(self) -> "Variant":
        """The same with no noise, and so with no masks."""
        return self.unmasked()._replace(privacy=None)


@dataclass(frozen=True, kw_only=True, eq=False)
class Scenario:
    """Everything that the runs of a study share.

    `people` come to the average site. Without a number, they come until the money is gone.
    `arguments` are the bandit's, but for those that a variant sets. `options` are by policy.
    """

    job: str
    name: str
    population: Population
    people: int | None
    arguments: dict[str, Any]
    options: dict[str, dict[str, Any]]
    past: PastRows | None = None
    different: int | None = None  # the people at a site who come again and again, if they do
    timeline: Timeline | None = None
    drift: tuple[np.ndarray, np.ndarray] | None = None  # as `drift_of` gives it
    sites: int = 1
    traffic: tuple[float, ...] | None = None
    site_names: tuple[str, ...] = ()
    federation: FederationSection = field(default_factory=FederationSection)
    links: list[tuple[int, int]] | None = None  # of a graph that came from a file
    labelled: bool = False  # whether the reward is 1 for the right label, and so an accuracy
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    @property
    def contextual(self) -> bool:
        """Whether people have features."""
        return self.job == "contextual"

    @property
    def starts_warm(self) -> bool:
        """Whether the campaign starts from past rows, or from an earlier model."""
        return self.past is not None or "start_from" in self.arguments

    @property
    def sign(self) -> int:
        """-1 where less is better. Rewards and their differences keep the user's sign."""
        return -1 if self.arguments.get("minimize") else 1

    @property
    def value(self) -> float | None:
        """The money that a unit of reward brings, if the campaign is judged by its profit."""
        return self.arguments.get("value_per_reward")

    @property
    def has_costs(self) -> bool:
        """Whether arms cost money."""
        return bool(self.arguments.keys() & {"cost_range", "cost_per_reward"})

    def score(self, rewards: Any, costs: Any) -> Any:
        """What a plan is judged by: its rewards or, if they have a value, that less its costs."""
        return self.value * self.sign * rewards - costs if self.value else rewards

    @property
    def score_sign(self) -> int:
        """-1 where a lower score is better."""
        return 1 if self.value else self.sign

    @property
    def without(self) -> str | None:
        """The baseline that stands for having no campaign, if a profit is counted from it."""
        if not self.value:
            return None
        return "nothing" if self.population.control is None else "control"

    def worth(self, means: np.ndarray) -> np.ndarray:
        """Scores and costs for a plan that seeks the most. Where less is better, a reward is
        worth as much as it lies below the worst arm's."""
        rewards = means[0] if self.sign > 0 else self.moments()[0].max() - means[0]
        return np.array([self.value * rewards - means[1] if self.value else rewards, means[1]])

    def for_everyone(self, pulls: np.ndarray, people: Any) -> np.ndarray:
        """Where less is better, pulls with the worst set added for each of the people who got
        nothing. Turning people away would otherwise look like a cure."""
        if self.sign > 0:
            return pulls
        means = self.moments()[:2]
        worst = Sets(self.population.constraint, means).heaviest(means[0] - means[0].min() + 1)
        unserved = np.maximum(people - pulls.sum(axis=-1) / worst.sum(), 0)
        return pulls + np.multiply.outer(unserved, worst)

    def horizons(self, sites: int) -> np.ndarray:
        """The people at each of so many sites."""
        assert self.people is not None
        return apportioned(self.traffic, sites, self.people)

    def problem(self, budget: float | None) -> Problem:
        """The budgeted problem of people who have no features and no order."""
        assert isinstance(self.population, ArmPopulation)
        problem = self.population.problem
        budget = budget or 1 + (self.people or 0) * problem.high[1].sum()  # which never runs out
        ladders = self.arguments.get("ladders", ())
        return replace(problem, budget=budget, horizon=self.people, ladders=ladders)

    def scaled(self, factor: float) -> "Scenario":
        """The same days, with more people and, in step, larger limits."""

        def count(old: int) -> int:
            return max(round(old * factor), 1)

        arguments = dict(self.arguments)
        if "daily_budget" in arguments:
            arguments["daily_budget"] *= factor
        if "horizon" in arguments:
            arguments["horizon"] = count(arguments["horizon"])
        if caps := arguments.get("arm_caps"):
            arguments["arm_caps"] = {arm: math.ceil(cap * factor) for arm, cap in caps.items()}
        people, different = (each and count(each) for each in (self.people, self.different))
        return replace(self, arguments=arguments, people=people, different=different)

    def drawn(self, seed: int) -> "Scenario":
        """The scenario of one run, where each has a truth of its own."""
        population = self.population.drawn(seed)
        return self if population is self.population else replace(self, population=population)

    def options_of(self, variant: Variant) -> dict[str, Any]:
        """The options of a variant's policy."""
        syncs = {"syncs": variant.syncs} if variant.syncs else {}
        return self.options.get(variant.policy, {}) | syncs

    def sharing(self, variant: Variant) -> dict[str, Any]:
        """The keywords of a `Federation` that join a variant's sites."""
        section, on_graph = self.federation, variant.way == GRAPH
        return {
            "graph": self._graph(variant.sites) if on_graph else None,
            "hops": section.hops if on_graph else None,
            "aggregation": SECURE if variant.way == SECURE else PLAIN,
            "colluders": section.colluders,
            "quorum": section.quorum_of(variant.sites, self.sites),
        }

    @property
    def way(self) -> str:
        """How the sites are joined, if there are several."""
        return (
            GRAPH
            if self.federation.graph or self.federation.graph_file
            else self.federation.aggregation
        )

    def topology(self) -> Topology:
        """The scenario's own sites, and their links."""
        graph = self._graph(self.sites) if self.way == GRAPH else None
        return Topology(self.sites, graph, self.federation.hops)

    def _graph(self, sites: int) -> Any:
        import networkx as nx

        if (shape := self.federation.graph) == "star":
            return nx.star_graph(sites - 1)
        make = {"line": nx.path_graph, "ring": nx.cycle_graph, "complete": nx.complete_graph}
        graph = make.get(shape or "", nx.empty_graph)(sites)
        graph.add_edges_from(self.links or ())
        return graph

    def drifted(self, scores: np.ndarray, point: int) -> np.ndarray:
        """What the arms earn at a point, where the last axis of `scores` is the arms."""
        if self.drift is None:
            return scores
        sources, kept = self.drift
        return scores[..., sources[point]] * kept[point]

    def moments(self, points: int = POINTS) -> np.ndarray:
        """Each arm's mean reward, mean cost and mean squared reward, over the first `points`."""
        population, total = self.population, np.zeros((3, len(self.population.arms)))
        if self.drift is None and population.periods == 1:
            return population.moments[0]
        for point in range(points):
            moments = population.moments[point * population.periods // POINTS]
            rewards, squares = self.drifted(moments[::2], point)
            costs = moments[1] if population.rates is None else rewards * population.rates
            total += rewards, costs, squares
        return total / points

    @cached_property
    def memo(self) -> dict[Any, Any]:
        """Where the judge keeps what the runs of several variants have in common."""
        return {}
