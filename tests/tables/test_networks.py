import json

import networkx as nx
import pytest

from quietarm import InvalidInput
from quietarm.tables import read_network

LINKS = [("007", "Bonn", 2.5), ("Bonn", "NA", 1.0), ("NA", "007", 4.0)]
GRAPH = nx.Graph()
GRAPH.add_weighted_edges_from(LINKS)
ROWS = "".join(f"{first},{second},{weight}\n" for first, second, weight in LINKS)
FORMS = {
    "bare": ROWS,
    "spaces and comments": "# made by hand\n" + ROWS.replace(",", " "),
    "usual header": "Source,Target,weight\n" + ROWS,
    "own header": "here,there,weight\n" + ROWS,
    "ends last": "weight;to;from\n2,5;Bonn;007\n1;NA;Bonn\n4;007;NA\n",
    "both ways": ROWS + "".join(f"{b},{a},{weight + 1}\n" for a, b, weight in LINKS),
    "one repeated in reverse": ROWS + "Bonn,007,2.5\n",
    "networkx": "\n".join(nx.generate_edgelist(GRAPH)),
    "arrows and remarks": "".join(f"  # a link\n{a} -> {b} {w}  # fine\n" for a, b, w in LINKS),
    "matrix market": "%%MatrixMarket matrix coordinate real\n3 3 3\n" + ROWS.replace(",", " "),
    "gml": "\n".join(nx.generate_gml(GRAPH)),
    "pajek": "\n".join(nx.generate_pajek(GRAPH)),
    "graphml": "\n".join(nx.generate_graphml(GRAPH)),
    "links": json.dumps(nx.node_link_data(GRAPH, edges="links")),
    "edges": json.dumps(nx.node_link_data(GRAPH, edges="edges"), indent=1),
}


@pytest.fixture
def read(tmp_path):
    def from_text(text, encoding="utf-8"):
        (path := tmp_path / "network").write_text(text, encoding)
        return read_network(path)

    return from_text


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_network(read, form, encoding):
    graph = read(FORMS[form], encoding)
    assert type(graph) is nx.Graph
    assert nx.to_dict_of_dicts(graph) == nx.to_dict_of_dicts(GRAPH)


@pytest.mark.parametrize(
    ("text", "links"),
    [("a b\n", 1), ("a,b\nb,c\n", 2), ("0 1 {}\n1 2 {}\n", 2), ("a b\na b\nb c\n", 3)],
)
def test_no_link_is_taken_for_a_header_or_merged(read, text, links):
    assert read(text).number_of_edges() == links


def test_a_first_row_that_is_an_island_or_a_header_is_asked_about(read):
    with pytest.raises(InvalidInput, match="header = false"):
        read("a,b\nc,d\nd,e\n")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a\nb\n", "two columns"),
        ("source,target\n", "no rows"),
        ("graph [ node [", "not valid GML"),
        ("a b {'weight': x}", "plain values"),
        ("Hub 1,Leaf 2\nHub 1,Leaf 3\n", "separator"),
        ("<graphml><graph>", "not valid GraphML"),
        ('<!DOCTYPE a [<!ENTITY b "c">]><a/>', "entities"),
        ('{"nodes": [{"id": 1}], "links": []}', "no links"),
        ('{"nodes": [{"id": 1}], "links": [{"source": 1, "target": 2}]}', "not in"),
        ('{"links": [[1, 2]]}', "not node-link JSON"),
    ],
)
def test_bad_networks(read, text, message):
    with pytest.raises(InvalidInput, match=message):
        read(text)


@pytest.mark.parametrize(
    "text",
    [
        "Oslo,+Norway1 Bonn,+Germany2 7\nBonn,+Germany2 Lyon,+France3 7\n",
        "New York,San Jose\nSan Jose,Las Vegas\n",
    ],
)
def test_names_may_hold_commas_or_spaces(read, text):
    assert sorted(degree for _, degree in read(text).degree) == [1, 1, 2]


def test_links_listed_both_ways_are_noted(read):
    assert "3 links listed both ways" in read(FORMS["both ways"]).graph["notes"][-1]
