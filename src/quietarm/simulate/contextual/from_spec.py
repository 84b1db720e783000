"""From a spec to a problem, and to the way in which its sites are joined."""

from typing import Any

from quietarm.errors import InvalidInput
from quietarm.simulate.contextual.from_table import declared_features, table_problem
from quietarm.simulate.contextual.problems import Problem, Sphere
from quietarm.spec.contextual import ContextualSpec, TableProblem

__all__ = ["declared_features", "problem_from", "setting_from"]


def problem_from(spec: ContextualSpec) -> Problem:
    """The problem that a spec describes."""
    section = spec.problem
    if isinstance(section, TableProblem) and spec.data:
        problem: Problem = table_problem(section, spec.data)
    else:
        traffic = tuple(section.traffic) if section.traffic else None
        problem = Sphere(**section.model_dump(exclude={"kind", "traffic"}), traffic=traffic)
    if section.traffic and len(section.traffic) != problem.sites:
        raise InvalidInput(
            f"problem.traffic has {len(section.traffic)} shares, for {problem.sites} sites. "
            "Give each site one."
        )
    return problem


def setting_from(spec: ContextualSpec, problem: Problem | None = None) -> dict[str, Any]:
    """The keywords of `run_once` that `[federation]` sets."""
    section, graph = spec.federation, None
    if section.graph or section.graph_file:
        graph = _graph(spec, problem or problem_from(spec))
    return section.model_dump(include={"hops", "aggregation", "colluders"}) | {"graph": graph}


def _graph(spec: ContextualSpec, problem: Problem) -> Any:
    import networkx as nx

    from quietarm.tables import read_network

    if (path := spec.federation.graph_file) is None:
        if spec.federation.graph == "star":
            return nx.star_graph(problem.sites - 1)
        make = {"line": nx.path_graph, "ring": nx.cycle_graph, "complete": nx.complete_graph}
        return make[str(spec.federation.graph)](problem.sites)
    read, graph = read_network(path), nx.Graph()
    if problem.site_names:
        if strangers := [node for node in read if node not in problem.site_names]:
            raise InvalidInput(
                f"{path.name} has a node {strangers[0]!r}, which is not a site. "
                f"Name its nodes as the sites are named, such as {problem.site_names[0]!r}."
            )
        graph.add_nodes_from(problem.site_names)
    graph.add_nodes_from(read)
    graph.add_edges_from(read.edges())
    return graph
