"""Networks given as a line or row for each link."""

import ast
import json
import re
from collections import Counter
from typing import Any

import networkx as nx

from quietarm._checks import counted, shown
from quietarm.errors import InvalidInput
from quietarm.tables.options import ReadOptions, setting
from quietarm.tables.read import table_from_bytes
from quietarm.tables.table import Table

MAX_LINKS = 1_000_000

Link = tuple[str, str, dict[str, Any]]
_COMMENT = re.compile(rb"(?m)^[ \t]*[#%].*$|[ \t]+#[ \t].*$")
_ARROW = re.compile(rb"(?m)^([^,;\t\n]+?) +(?:--|->|<->) +")
_WITH_ATTRIBUTES = re.compile(r"(?m)^(\S+?)[ \t,;](\S+?)[ \t,;](\{.*\})\s*$")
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


def check_links(name: str, links: int) -> None:
    """Refuse a network with too many links."""
    if links > MAX_LINKS:
        raise InvalidInput(
            f"{name} has about {links:,} links, past the limit of {MAX_LINKS:,}. Use a part of it."
        )


def from_edge_list(text: bytes, name: str, options: ReadOptions, notes: list[str]) -> nx.Graph:
    """The network in UTF-8 text with a line for each link."""
    check_links(name, text.count(b"\n") - text.count(b"\n#") - 100)
    is_matrix = text.startswith(b"%%MatrixMarket")
    text = _ARROW.sub(rb"\1 ", _COMMENT.sub(b"", text))
    if is_matrix:  # Its first line gives the sizes.
        text = re.sub(rb"\S.*", b"", text, count=1)
    if _WITH_ATTRIBUTES.match(text[:4096].decode(errors="ignore").lstrip()):
        text = _as_json_lines(text.decode(), name)
    separator = options.separator or _spaces_if_they_fit(text, name)
    options = options.model_copy(update={"encoding": "utf-8", "separator": separator})
    return from_edge_table(text, name, options, notes)


def _as_json_lines(text: str, name: str) -> bytes:
    """NetworkX writes a link's attributes as a Python dict."""

    def record(line: re.Match[str]) -> str:
        # NumPy's scalars are written as calls.
        attributes = ast.literal_eval(re.sub(r"np\.\w+\(", "(", line[3]))
        return json.dumps(attributes | {"source": line[1], "target": line[2]})

    try:
        return _WITH_ATTRIBUTES.sub(record, text).encode()
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        raise InvalidInput(
            f"{name}: a link's attributes must be plain values, as in {{'weight': 2}}."
        ) from None


def _spaces_if_they_fit(text: bytes, name: str) -> str | None:
    """A space, if that parts names which hold commas: it must make the links join up better."""
    lines = [line for line in text.split(b"\n", 5000)[:5000] if line.strip()]
    spaced = [line.split() for line in lines]
    if b"\t" in text or min(map(len, spaced), default=0) < 2:
        return None
    if b"," not in text:
        return None if re.search(rb"[;|{]", text) else " "
    if any(
        row[0].endswith(b",") or b";" in row[0] or row[0].startswith((b"{", b'"')) for row in spaced
    ):
        return None

    def joined(rows: list[list[bytes]]) -> int:
        ends = [{row[end].strip() for row in rows if len(row) > end} for end in (0, 1)]
        return len(ends[0] & ends[1])

    by_spaces, by_commas = joined(spaced), joined([line.split(b",") for line in lines])
    if by_spaces == by_commas and len({len(row) for row in spaced}) == 1:
        raise InvalidInput(
            f"{name}: the ends of a link could be parted by commas or by spaces. "
            f"Set {setting('separator', 'comma')} or {setting('separator', 'space')}."
        )
    return " " if by_spaces > by_commas else None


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


def from_edge_table(data: bytes, name: str, options: ReadOptions, notes: list[str]) -> nx.Graph:
    """The network in a table with a row for each link."""
    table = _edge_table(data, name, options)
    if len(table.columns) < 2:
        raise InvalidInput(f"{table.name} needs two columns, for a link's ends. {table.listing()}")
    ends = _named_ends(table) or table.columns[:2]
    table = table.complete(names=ends)
    check_links(table.name, table.rows)
    attributes = {
        "weight" if column == "column3" else column: (
            table.numbers if table.is_numeric(column) else table.names
        )(column, gaps=True).tolist()
        for column in table.columns
        if column not in ends
    }
    links = [
        (first, second, {key: values[row] for key, values in attributes.items()})
        for row, (first, second) in enumerate(zip(*map(table.names, ends), strict=True))
    ]
    notes += table.notes
    graph = nx.MultiGraph()
    graph.add_edges_from(kept := _one_way(links))
    if merged := len(links) - len(kept):
        notes.append(
            f"{name}: {counted(merged, 'link')} listed both ways counted once, as first listed."
        )
    return graph


def _one_way(links: list[Link]) -> list[Link]:
    """The links, less each that only repeats an earlier one in reverse.

    Where every link is listed both ways, the two may differ in their attributes.
    """
    pairs = Counter(link[:2] for link in links)
    all_twice = all(pairs[second, first] == count for (first, second), count in pairs.items())
    unmatched: Counter[tuple[str, str, str]] = Counter()
    kept = []
    for first, second, attributes in links:
        about = "" if all_twice else repr(attributes)
        if first != second and unmatched[second, first, about]:
            unmatched[second, first, about] -= 1
        else:
            unmatched[first, second, about] += 1
            kept.append((first, second, attributes))
    return kept
