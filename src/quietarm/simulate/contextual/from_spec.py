"""From a spec to a problem, and to the way in which its sites are joined."""

from collections.abc import Sequence
from typing import Any

from quietarm.errors import InvalidInput
from quietarm.simulate.contextual.declared import declared_problem
from quietarm.simulate.contextual.from_table import check_traffic, table_problem
from quietarm.simulate.contextual.problems import ContextualProblem, Sphere
from quietarm.spec.contextual import ContextualSpec, ContextualTable
from quietarm.spec.declared import DeclaredProblem


def problem_from(spec: Any) -> ContextualProblem:
    """The problem that a spec describes."""
    section = spec.section()
    if isinstance(section, ContextualTable):
        return table_problem(section, spec.data, **spec.declared())
    if isinstance(section, DeclaredProblem):
        return declared_problem(section, **spec.declared())
    check_traffic(section.traffic, section.sites)
    traffic = tuple(section.traffic) if section.traffic else None
    return Sphere(**section.model_dump(exclude={"kind", "traffic"}), traffic=traffic)


def setting_from(spec: ContextualSpec, sites: int, names: Sequence[str]) -> dict[str, Any]:
    """The keywords of `run_once`, and of a `Federation`, that `[federation]` sets."""
    section = spec.federation
    graph = _graph(spec, sites, names) if section.graph or section.graph_file else None
    own = {"graph": graph, "quorum": section.quorum_of(sites)}
    return section.model_dump(include={"hops", "aggregation", "colluders"}) | own


def _graph(spec: ContextualSpec, sites: int, names: Sequence[str]) -> Any:
    import networkx as nx

    from quietarm.tables import read_network

    if (path := spec.federation.graph_file) is None:
        if spec.federation.graph == "star":
            return nx.star_graph(sites - 1)
        make = {"line": nx.path_graph, "ring": nx.cycle_graph, "complete": nx.complete_graph}
        return make[str(spec.federation.graph)](sites)
    read, graph = read_network(path), nx.Graph()
    if names:
        if strangers := [node for node in read if node not in names]:
            raise InvalidInput(
                f"{path.name} has a node {strangers[0]!r}, which is not a site. "
                f"Name its nodes as the sites are named, such as {names[0]!r}."
            )
        graph.add_nodes_from(names)
    graph.add_nodes_from(read)
    graph.add_edges_from(read.edges())
    return graph
