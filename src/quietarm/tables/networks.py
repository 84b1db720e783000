"""Networks from edge lists, GraphML, GML, Pajek and node-link JSON."""

import io
import os
import re
import warnings
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import ParseError

import networkx as nx

from quietarm.errors import InvalidInput
from quietarm.tables.edge_lists import check_links, from_edge_list, from_edge_table
from quietarm.tables.files import read_bytes
from quietarm.tables.options import ReadOptions
from quietarm.tables.read import is_binary_table
from quietarm.tables.records import parsed_json
from quietarm.tables.text import as_utf8

_GML = re.compile(rb"(?m)^\s*graph\s*\[")
_PAJEK = re.compile(rb"(?mi)^\*vertices\s+(\d{1,18})")


def read_network(path: str | os.PathLike[str], options: ReadOptions | None = None) -> nx.Graph:
    """Read an undirected network, a MultiGraph if some pair of nodes has several links.

    Nodes are strings. Links keep their attributes; in an edge list with no header, the third column
    is "weight". `graph.graph["notes"]` says what was left out or guessed.

    Args:
        path: An edge list, or a GraphML, GML, Pajek or node-link JSON file.
        options: Settles what the file leaves open.
    """
    file, options = Path(os.path.expanduser(path)), options or ReadOptions()
    data, notes = read_bytes(file), list[str]()
    if is_binary_table(data):
        graph = from_edge_table(data, file.name, options, notes)
    else:
        graph = _from_text(
            as_utf8(data, file.name, options.encoding, notes), file.name, options, notes
        )
    if not graph.number_of_edges():
        raise InvalidInput(f"{file.name} has no links. Export it again.")
    check_links(file.name, graph.number_of_edges())
    simple = nx.Graph(graph)
    if simple.number_of_edges() == graph.number_of_edges() or graph.is_directed():
        if graph.is_directed():
            notes.append(f"{file.name}: directions were ignored, leaving one link for each pair.")
        graph = simple
    graph = nx.relabel_nodes(graph, str)
    graph.graph["notes"] = notes
    return graph


def _from_text(text: bytes, name: str, options: ReadOptions, notes: list[str]) -> nx.Graph:
    start = text[:4096].lstrip()
    if start.startswith(b"<"):
        check_links(name, text.count(b"<edge "))
        return _from_graphml(text.strip(), name)
    if start.startswith(b"{") and re.search(rb'"(?:links|edges)"\s*:\s*\[', text):
        check_links(name, text.count(b'"source"'))
        return _from_node_link(parsed_json(text.decode(), name), name)
    try:
        if found := _GML.search(start):
            check_links(name, text.count(b"source "))
            return _from_gml(text.decode())
        if found := _PAJEK.search(start):
            check_links(name, text.count(b"\n") - int(found[1]) - 3)
            return nx.parse_pajek(text.decode())
    except InvalidInput:
        raise
    except (
        nx.NetworkXError,
        LookupError,
        ValueError,
        TypeError,
        StopIteration,
        RecursionError,
    ) as error:
        kind = "GML" if found and found.re is _GML else "Pajek"
        raise InvalidInput(f"{name} is not valid {kind} ({error}). Export it again.") from None
    return from_edge_list(text, name, options, notes)


def _from_gml(text: str) -> nx.Graph:
    """Nodes go by their labels if those are distinct. Files often repeat links unannounced."""
    graph = nx.parse_gml(re.sub(r"(graph\s*\[)", r"\1 multigraph 1 ", text, count=1), label=None)
    labels = {node: str(label) for node, label in nx.get_node_attributes(graph, "label").items()}
    return nx.relabel_nodes(graph, labels) if len({*labels.values()}) == len(graph) else graph


def _from_graphml(text: bytes, name: str) -> nx.Graph:
    if b"<!ENTITY" in text:
        raise InvalidInput(f"{name} declares XML entities, which are not read. Remove them.")
    try:
        with warnings.catch_warnings(action="ignore"):
            # The text is UTF-8 by now, whatever its declaration says.
            return nx.read_graphml(io.BytesIO(re.sub(rb"\A<\?xml.*?\?>", b"", text)))
    except (ParseError, nx.NetworkXError, KeyError, ValueError) as error:
        raise InvalidInput(f"{name} is not valid GraphML ({error}). Export it again.") from None


def _from_node_link(document: dict[str, Any], name: str) -> nx.Graph:
    graph = nx.MultiDiGraph() if document.get("directed") else nx.MultiGraph()
    try:
        nodes = document.get("nodes", [])
        graph.add_nodes_from((str(node.get("id", i)), node) for i, node in enumerate(nodes))
        for link in document["links" if "links" in document else "edges"]:
            ends = str(link.pop("source")), str(link.pop("target"))
            if nodes and not all(end in graph for end in ends):
                raise InvalidInput(f'{name}: the link {ends} has an end that is not in "nodes".')
            graph.add_edges_from([(*ends, link)])
    except (KeyError, TypeError, AttributeError):
        raise InvalidInput(
            f'{name} is not node-link JSON. It needs "nodes", each with an "id", and "links" or '
            '"edges", each with a "source" and a "target".'
        ) from None
    return graph
