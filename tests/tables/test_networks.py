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
