"""From a spec of either job to a scenario."""

import math
from collections.abc import Sequence
from typing import Any

from quietarm.errors import InvalidInput
from quietarm.federation.topology import Topology
from quietarm.settings.dates import moment, own_zone, zone_named
from quietarm.simulate.budgeted.optimum import Sets
from quietarm.simulate.past import past_of
from quietarm.simulate.population import ArmPopulation, Population, RowPopulation
from quietarm.simulate.scenario import Scenario
from quietarm.simulate.sources import PeopleSource, source_of
from quietarm.simulate.timeline import Timeline, drift_of, timeline_of
from quietarm.spec.calendar import CalendarSection
from quietarm.spec.campaign import CampaignSpec

# The bandit's arguments that a variant or a run sets, and those that a study has no use for.
_NOT_SHARED = {"policy", "options", "privacy", "budget", "seed", "allow_leaks", "max_open"}
_NOT_SHARED |= {"store", "log"}


def scenario_of(spec: Any) -> Scenario:
    """The campaign that a spec describes."""
    source, calendar = source_of(spec), spec.calendar or CalendarSection(drift=[])
    # A study plays every site, so no manifest sets any of the arguments.
    arguments = CampaignSpec.arguments(spec, **source.arguments)
    people, timeline = _people(spec, source, calendar, arguments.get("horizon"))
    if spec.asks_about_federating() and not spec.budget:
        arguments.setdefault("horizon", people)
    if calendar.people and arguments.get("returning") == "same":
        raise InvalidInput(
            "A study of people who come back gives each visit a decision, so it cannot have "
            'returning = "same". Remove that, or people under [calendar].'
        )
    if timeline is None:
        if "daily_budget" in arguments:
            raise InvalidInput(
                "daily_budget needs days. Add arrivals = N, a day, under [calendar]."
            )
        for wait in ("deadline", "window"):  # every answer comes at once
            arguments.pop(wait, None)
    options = {spec.policy_for(name): spec.options_of(name) for name in spec.policy}
    return Scenario(
        job=spec.job,
        name=source.name,
        population=source.population,
        people=people,
        arguments={key: arguments[key] for key in sorted(arguments.keys() - _NOT_SHARED)},
        options={policy: own for policy, own in options.items() if own},
        past=past_of(spec, source.population, arguments),
        different=calendar.people,
        timeline=timeline,
        drift=drift_of(calendar.drift, source.population.arms),
        sites=source.sites,
        traffic=source.traffic,
        labelled=getattr(spec.problem, "label", None) is not None,
        notes=source.notes,
        warnings=source.warnings,
        **_federation(spec, source) if spec.job == "contextual" else {},
    )


def _people(
    spec: Any, source: PeopleSource, calendar: CalendarSection, horizon: int | None
) -> tuple[int | None, Timeline | None]:
    """The people at each site, or None if they come until the money is gone, and their calendar."""
    population, usual = source.population, source.people
    ends = spec.ends and moment(spec.ends, spec.timezone or "UTC", "ends")
    if spec.job == "budgeted" and horizon is None:
        # Where less is better, plans that meet fewer people could not be compared.
        timed = spec.calendar or ends or source.delays is not None or spec.minimize
        timed = timed or spec.value_per_reward or not spec.budget
        if isinstance(population, ArmPopulation) and population.control is None and not timed:
            return None, None
        if spec.budget:
            usual = _people_paid_for(population, spec.budget[0], spec.minimize) or usual
    if not (horizon or usual or (calendar.arrivals and (calendar.days or ends))):
        raise InvalidInput(
            "The money would never run out, so the study must know how many people come. Set "
            "horizon, or under [calendar] both arrivals and days."
        )
    return timeline_of(
        calendar,
        horizon=horizon,
        usual=usual or 0,
        ends=ends,
        zone=zone_named(spec.timezone or (own_zone(ends) if ends else "UTC")),
        dates=source.dates,
        delays=source.delays,
    )


def _people_paid_for(population: Population, budget: float, minimize: bool) -> int | None:
    """The people for whom the money lasts, if it runs out. A replay has the table's own."""
    means = population.moments.mean(axis=0)[:2]
    sets = Sets(population.constraint, means)
    replayed = isinstance(population, RowPopulation) and population.in_order
    if replayed or sets.heaviest(-means[1]) @ means[1] <= 0:
        return None
    if minimize:  # Any plan can then serve them all.
        return max(math.floor(budget / (sets.heaviest(means[1]) @ means[1])), 1)
    return math.ceil(sets.best_pulls(budget, None).max())


def _federation(spec: Any, source: PeopleSource) -> dict[str, Any]:
    """A scenario's `federation`, `links` and `site_names`."""
    section, names, links = spec.federation, source.site_names, None
    if section.graph_file is not None:
        graph = _graph(section.graph_file, names)
        nodes = Topology(source.sites, graph).nodes
        site_of = {node: site for site, node in enumerate(nodes)}
        # Plain links, unlike a graph, are recognised by a sweep that is resumed.
        names, links = tuple(map(str, nodes)), [(site_of[a], site_of[b]) for a, b in graph.edges()]
    elif section.graph is None:
        Topology(source.sites, None, section.hops)  # refuses hops
    if section.aggregation == "secure" and (section.graph or section.graph_file):
        raise InvalidInput(
            "Secure aggregation needs a coordinator, since the sums of overlapping neighbourhoods "
            'could be subtracted. Remove the graph, or use aggregation = "plain".'
        )
    return {"federation": section, "links": links, "site_names": names}


def _graph(path: Any, names: Sequence[str]) -> Any:
    import networkx as nx

    from quietarm.tables import read_network

    read, graph = read_network(path), nx.Graph()
    if strangers := [node for node in read if names and node not in names]:
        raise InvalidInput(
            f"{path.name} has a node {strangers[0]!r}, which is not a site. "
            f"Name its nodes as the sites are named, such as {names[0]!r}."
        )
    graph.add_nodes_from([*names, *read])
    graph.add_edges_from(read.edges())
    return graph
