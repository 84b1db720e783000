"""Who sends to whom, and how many messages that takes."""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from quietarm._checks import shown, whole
from quietarm.errors import InvalidInput

COORDINATOR = -1
MOST_PEERS = 2000


class Sends(NamedTuple):
    """One exchange: who sends, and how many messages each."""

    senders: np.ndarray
    counts: np.ndarray


class Topology:
    """Sites around a coordinator, or peers on a graph who relay for at most `hops` hops (γ).

    Site i is node i if the nodes are 0, 1, ..., and otherwise the graph's i-th node.

    >>> import networkx as nx
    >>> line = Topology(5, nx.path_graph(5), hops=2)
    >>> line.circles[line.circle_of[0]].tolist(), [clique.tolist() for clique in line.cliques]
    ([0, 1, 2], [[0, 1, 2], [3, 4]])
    """

    def __init__(self, sites: int, graph: Any = None, hops: int | None = None) -> None:
        self.sites, self.graph, self.hops = sites, graph, 1
        # A circle is a set of sites whose vectors some site adds up.
        self.circles, self.circle_of = [np.arange(sites)], np.zeros(sites, np.int64)
        if graph is None:
            if hops is not None:
                raise InvalidInput("hops limits relaying on a graph. Pass graph=, or drop hops.")
            return
        self.nodes, self._distance, self._previous = _shortest_paths(graph, sites)
        self.hops = max(1, int(self._distance[np.isfinite(self._distance)].max()))
        if hops is not None:
            self.hops = min(self.hops, whole(hops, "hops"))
        self._near = self._distance <= self.hops
        distinct, circle_of = np.unique(self._near, axis=0, return_inverse=True)
        self.circles, self.circle_of = [np.flatnonzero(row) for row in distinct], circle_of.ravel()

    @cached_property
    def cliques(self) -> list[np.ndarray]:
        """A greedy cover by groups whose members are all within `hops` of each other."""
        if self.graph is None:
            return self.circles
        cliques, free = [], np.ones(self.sites, bool)
        while free.any():
            members, candidates = [], free.copy()
            while candidates.any():
                members.append(site := int(candidates.argmax()))
                candidates &= self._near[site]
                candidates[site] = free[site] = False
            cliques.append(np.array(members))
        return cliques

    def sends(self, members: np.ndarray | None = None, origin: int | None = None) -> Sends:
        """The messages that reach `members` (or all sites) from each other, or from `origin`."""
        members = np.arange(self.sites) if members is None else members
        origins = members if origin is None else np.array([origin])
        if len(members) == 1:
            return Sends(members[:0], members[:0])
        if self.graph is None:
            counts = np.append(np.ones(len(origins), np.int64), len(members))
            return Sends(np.append(origins, COORDINATOR), counts)
        # Each vector spreads down a tree of shortest paths, and crosses each of its edges once.
        reached = self._near[origins] & np.isin(np.arange(self.sites), members)
        counts, distance = np.zeros(self.sites, np.int64), self._distance[origins]
        for depth in range(self.hops, 0, -1):
            tree, receiver = np.nonzero(reached & (distance == depth))
            sender = self._previous[origins[tree], receiver]
            reached[tree, sender] = True
            counts += np.bincount(sender, minlength=self.sites)
        return Sends(np.flatnonzero(counts), counts[counts > 0])


def _shortest_paths(graph: Any, sites: int) -> tuple[list[Any], np.ndarray, np.ndarray]:
    import networkx as nx
    from scipy.sparse.csgraph import shortest_path

    if not isinstance(graph, nx.Graph) or graph.is_directed():
        raise InvalidInput(f"graph must be an undirected NetworkX graph, not {shown(graph)}.")
    if len(graph) != sites:
        raise InvalidInput(
            f"graph has {len(graph)} nodes, but there are {sites} sites. Give each site one node."
        )
    if sites > MOST_PEERS:
        raise InvalidInput(f"A graph may have {MOST_PEERS:,} sites. For more, use a coordinator.")
    nodes = list(range(sites)) if set(graph) == set(range(sites)) else list(graph)
    links = nx.to_numpy_array(graph, nodes, weight=None)
    distance, previous = shortest_path(links, "D", unweighted=True, return_predecessors=True)
    return nodes, distance, previous
