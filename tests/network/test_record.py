"""The record for a privacy officer."""

import json

from quietarm.network.messages import Kind
from tests.network.world import LINE, MODEL, kind_of


def record(command, store, *more):
    code, printed, error = command("federation", "record", store, "--json", *more)
    assert code == 0, error
    return json.loads(printed)


def test_a_record_lists_what_went_over_the_wire(stored_world, command, tmp_path):
    world = stored_world(model=MODEL | {"arms": ["x"]}, name="<b>Clinics")
    world["a"].decide(context=[1, 0, 0], person="ann")
    world.run(1, polls=4)
    world.replace_keys("b")
    world.amend(model=MODEL | {"arms": ["x", "y"]}, quorum=4)
    world.run(2, polls=4)
    site = record(command, world.store_of("a"), "--person", "ann", "--out", tmp_path)
    sent = [each for each in site["messages"] if each["from"] == "a"]
    wire = [raw for _, sender, _, raw in world.sent if sender == "a" and kind_of(raw) < Kind.SUM]
    assert [(each["kind"], each["bytes"], each["to"]) for each in sent] == [
        (str(kind_of(raw)), len(raw), ["hub"]) for raw in wire
    ]
    assert (len(sent), sent[0]["time"]) == (4, "2030-01-01T00:01:40+00:00")
    assert site["guarantee"] == world["a"].guarantee.as_dict()
    assert site["person"] == {"visits": 1, "open": [1], "logged": []}
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "&lt;b&gt;Clinics" in page
    hub = record(command, world.store_of("hub"))
    assert [member["name"] for member in hub["members"]] == list("abcd")
    assert [each["to"] for each in hub["messages"] if each["kind"] == "sum"] == [list("abcd")] * 2
    for (amendment,) in (site["amendments"], hub["amendments"]):
        assert amendment["first_sync"] == 2
        assert amendment["changes"] == [
            "adds the arm 'y'",
            "changes the quorum from 3 to 4",
            "replaces the keys of b",
        ]


def test_a_peers_record_names_all_within_its_hops(new_world, command):
    world = new_world(stored="a", links=LINE, aggregation="plain", hops=2)
    world.run(1)
    shares = record(command, world.store_of("a"))["messages"]
    assert [each["to"] for each in shares if each["from"] == "a"] == [["b", "c"]]
    assert (
        "Sync 1: share to b, c at 2030" in command("federation", "record", world.store_of("a"))[1]
    )


def test_another_store_gets_one_message(command, tmp_path):
    code, _, error = command("federation", "record", tmp_path / "none.db")
    assert (code, "not the store of a site" in error) == (2, True)
    assert not list(tmp_path.iterdir())
