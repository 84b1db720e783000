"""Networks from edge lists, GraphML and node-link JSON."""

import io
import os
import re
import warnings
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import ParseError

import networkx as nx

from quietarm._checks import shown
from quietarm.errors import InvalidInput
from quietarm.tables.files import as_utf8, read_bytes
from quietarm.tables.options import ReadOptions, setting
from quietarm.tables.read import is_binary_table, table_from_bytes
from quietarm.tables.records import parsed_json
from quietarm.tables.table import Table

MAX_LINKS = 1_000_000

_ENDS = (
    ("source", "target"),
    ("from", "to"),
    ("src", "dst"),
    ("u", "v"),
    ("node1", "node2"),
    ("site1", "site2"),
    ("node a", "node b"),
    ("site a", "site b"),
    ("start", "end"),
    ("origin", "destination"),
)


def read_network(path: str | os.PathLike[str], options: ReadOptions | None = None) -> nx.Graph:
    """Read an undirected network, a MultiGraph if some pair of nodes has several links.

    Nodes are strings. Links keep their attributes; in an edge list with no header, the third column
    is "weight". `graph.graph["notes"]` says what was left out or guessed.
    """
    file, options = Path(os.path.expanduser(path)), options or ReadOptions()
    data, notes = read_bytes(file), list[str]()
    if is_binary_table(data):
        graph = _from_table(_edge_table(data, file.name, options), notes)
    else:
        text = as_utf8(data, file.name, options.encoding, notes).strip()
        if text.startswith(b"<"):
            graph = _from_graphml(text, file.name)
        elif text.startswith(b"{") and re.search(rb'"(?:links|edges)"\s*:\s*\[', text):
            graph = _from_node_link(parsed_json(text.decode(), file.name), file.name)
        else:
            uncommented = re.sub(rb"(?m)^[#%].*$|[ \t]+\{\}(?=\r?$)", b"", text)
            utf8 = options.model_copy(update={"encoding": "utf-8"})
            graph = _from_table(_edge_table(uncommented, file.name, utf8), notes)
    if not graph.number_of_edges():
        raise InvalidInput(f"{file.name} has no links. Export it again.")
    _check_size(file.name, graph.number_of_edges())
    simple = nx.Graph(graph)
    if simple.number_of_edges() == graph.number_of_edges() or graph.is_directed():
        if graph.is_directed():
            notes.append(f"{file.name}: directions were ignored, leaving one link for each pair.")
        graph = simple
    graph = nx.relabel_nodes(graph, str)
    graph.graph["notes"] = notes
    return graph


def _check_size(name: str, links: int) -> None:
    if links > MAX_LINKS:
        raise InvalidInput(f"{name} has {links:,} links, past the limit of {MAX_LINKS:,}.")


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


def _named_ends(table: Table) -> list[str] | None:
    found = ([table.find(end) for end in ends] for ends in _ENDS)
    return next(([first, second] for first, second in found if first and second), None)


def _edge_table(data: bytes, name: str, options: ReadOptions) -> Table:
    """An edge list. Node names look like column names, so only known headers are taken as such."""
    if options.header is not None:
        return table_from_bytes(data, name, options)
    try:
        table = table_from_bytes(data, name, options.model_copy(update={"header": True}))
    except InvalidInput:
        table = None  # A single link is all header; any other fault is met again below.
    if table and _named_ends(table):
        return table
    bare = table_from_bytes(data, name, options.model_copy(update={"header": False}))
    first = [bare.names(column, gaps=True)[0] for column in bare.columns[:2]]
    if bare.rows == 1 and tuple(map(str.lower, first)) in _ENDS:
        raise InvalidInput(f"{name} has a header and no rows. Export it again.")
    if table and len(table.columns) > 1:
        others = {node for column in bare.columns[:2] for node in bare.names(column, gaps=True)[1:]}
        if others.isdisjoint(first):  # The first row is a header, or an island.
            if any(map(table.is_numeric, table.columns)):
                return table_from_bytes(data, name, options)
            raise InvalidInput(
                f"{name}: {shown(first)} could be a header or a link. "
                f"Set {setting('header', True)} or {setting('header', False)}."
            )
    return bare


def _from_table(table: Table, notes: list[str]) -> nx.Graph:
    if len(table.columns) < 2:
        raise InvalidInput(f"{table.name} needs two columns, for a link's ends. {table.listing()}")
    ends = _named_ends(table) or table.columns[:2]
    table = table.complete(names=ends)
    _check_size(table.name, table.rows)
    attributes = {
        "weight" if column == "column3" else column: (
            table.numbers if table.is_numeric(column) else table.names
        )(column, gaps=True).tolist()
        for column in table.columns
        if column not in ends
    }
    graph = nx.MultiGraph()
    graph.add_edges_from(
        (first, second, {key: values[row] for key, values in attributes.items()})
        for row, (first, second) in enumerate(zip(*map(table.names, ends), strict=True))
    )
    notes += table.notes
    return graph
