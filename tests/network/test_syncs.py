"""Syncs when all goes well, and when parties are away."""

import networkx as nx
import numpy as np
import pytest

import quietarm as qa
from quietarm.algorithms.contextual.schedule import sync_counts
from quietarm.network.messages import Kind
from quietarm.privacy.noise import SecureNoise
from tests.network.world import LINE, MODEL, NAMES, RING, START, each_layout, kind_of, totals


class Injected:
    """Hands the same streams of noise to sites apart, or to all of them at once."""

    def __init__(self, names):
        self.streams = [np.random.default_rng(NAMES.index(name)) for name in names]

    def gaussian(self, scale, size):
        each = [stream.normal(0, scale, size // len(self.streams)) for stream in self.streams]
        return np.concatenate(each).astype(np.int64)


@pytest.mark.parametrize(
    ("layout", "local"),
    [
        ({}, {"aggregation": "secure", "quorum": 3}),
        ({"aggregation": "plain"}, {}),
        ({"links": LINE}, {"aggregation": "secure", "quorum": 3}),
        (
            {"links": LINE, "aggregation": "plain", "hops": 2},
            {"graph": nx.path_graph(4), "hops": 2},
        ),
    ],
)
def test_with_the_same_noise_the_model_is_the_in_process_one(new_world, layout, local):
    world = new_world(noise=lambda name: Injected([name]), **layout)
    together = qa.Federation(
        sites=4,
        horizon=100,
        privacy=qa.Privacy(1.0),
        options={"syncs": 4, "own_evidence": 0},
        _noise=Injected(NAMES),
        **MODEL | local,
    )
    random, counts = np.random.default_rng(1), sync_counts(400, 4)
    for person in range(1, 401):
        place, actions, reward = random.integers(4), random.normal(size=(1, 3)), random.random()
        for site in (together.sites[place], world[NAMES[place]]):
            site.feedback(site.decide(actions=actions).id, reward=reward)
        if person in counts:
            before = world["a"].estimates()
            world.reach(counts.index(person) + 1)
            world.poll(12)
            assert world["a"].estimates() != before
            assert [s.estimates() for s in world.sites] == [s.estimates() for s in together.sites]
    assert world["a"].guarantee.mechanisms == together.guarantee.mechanisms
    assert all(site.sync_status().finished for site in world.sites)


@each_layout
def test_the_others_learn_while_a_site_is_down_and_it_catches_up(stored_world, layout):
    world = stored_world(**layout)
    world.run(1)
    world.feed()
    world.stop("d")
    world.run(2, 3)
    assert world["a"].sync_status().learnt == {1: 4, 2: 3, 3: 3}
    world.start("d")
    world.run(4)
    assert [totals(site) for site in world.sites] == [world.exact()] * 4


@each_layout
def test_a_site_that_is_cut_off_keeps_deciding_and_loses_nothing(new_world, layout):
    world = new_world(**layout)
    cut = world.parties.pop("b")
    for sync in (1, 2):
        world.parties["b"] = cut
        world.feed()
        world.reach(sync)
        others, world.parties = world.parties, {}
        assert cut.sync().trouble
        world.parties = {name: party for name, party in others.items() if name != "b"}
        world.poll(16)
    world.parties["b"] = cut
    world.run(3)
    assert not cut.sync_status().trouble
    assert [totals(site) for site in world.sites] == [world.exact()] * 4


@pytest.mark.parametrize("loses_its_store", [False, True])
def test_sites_outlast_the_coordinator(stored_world, loses_its_store, caplog):
    world = stored_world()
    world.run(1)
    world.stop("hub")
    world.run(2, 3)
    assert caplog.text.count("No messages from hub") == 4
    world.stored = not loses_its_store
    world.start("hub")
    world.poll(4)
    assert world["a"].sync_status().learnt == {1: 4, 3: 4}
    assert [totals(site) for site in world.sites] == [world.exact()] * 4


def test_a_dropout_after_the_roster_holds_up_one_sum_until_it_returns(stored_world, caplog):
    world = stored_world()
    world.feed()
    world.reach(1)
    world["a"].sync()
    world.stop("a")
    world.poll(16)
    world.run(2)
    assert world["b"].sync_status().learnt == {2: 3}
    assert "Sync 1 still waits for the shares of a" in caplog.text
    world.start("a")
    world.poll(3)
    assert [totals(site) for site in world.sites] == [world.exact()] * 4


def test_below_the_quorum_nothing_is_shared(new_world):
    world = new_world()
    world.stop("c", "d")
    world.run(1, 2)
    assert not world.shares()


@each_layout
def test_members_join_and_leave_at_stated_syncs(new_world, layout):
    members = ["a", "b", "c", {"name": "d", "leaves": 2}, {"name": "e", "joins": 3}]
    world = new_world(
        members, **layout | ({"links": [*RING, ["e", "a"]]} if "links" in layout else {})
    )
    world.run(1, 2)
    left_with = totals(world["d"])
    assert left_with == world.exact(NAMES) == totals(world["e"])
    assert world["d"].sync_status().finished
    world.run(3, 4)
    assert totals(world["d"]) == left_with
    everything = np.add(world.exact("abce"), world.exact("d", slice(2))).tolist()
    assert [totals(world[name]) for name in "abce"] == [everything] * 4


def test_an_amendment_admits_a_site_that_nobody_foresaw(stored_world, caplog):
    world = stored_world(quorum=3)
    world.run(1, 2)
    world.write([*NAMES, {"name": "e", "joins": 3}])
    world.stop("hub", "a", "b", "c")
    for name in ("hub", "a", "b", "c", "e"):
        world.start(name)
    world.run(3)
    assert "d's offer for sync 3 is for another manifest" in caplog.text
    assert world["e"].sync_status().learnt == {1: 4, 2: 4, 3: 4}
    world.stop("d")
    world.start("d")
    world.run(4)
    assert [totals(site) for site in world.sites] == [world.exact()] * 5


def test_peers_hear_only_those_within_the_hop_limit(new_world):
    world = new_world(links=LINE, aggregation="plain", hops=1)
    world.run(1, 2)
    assert [totals(site) for site in world.sites] == list(
        map(world.exact, ["ab", "abc", "bcd", "cd"])
    )


@each_layout
def test_times_and_sizes_do_not_depend_on_traffic_or_data(new_world, layout):
    traces = []
    for people in (0, 300):
        world = new_world(noise=lambda name: SecureNoise(), **layout)
        for sync in (1, 2):
            world.feed(people)
            world.poll(2)
            world.reach(sync)
            world.poll(10)
        traces.append([(*where, len(raw)) for *where, raw in world.sent])
        assert world["a"].sync_status().learnt == {1: 4, 2: 4}
    assert traces[0] == traces[1]


def test_shares_are_masked_on_the_wire(new_world):
    world = new_world()
    world.run(1)
    shares = [world.codec("hub").open(raw) for (raw,) in world.shares().values()]
    assert len(shares) == 4
    assert all(np.abs(share.vector.astype(float)).max() > 2**56 for share in shares)


def test_a_clock_that_goes_back_closes_no_second_batch(new_world):
    world = new_world(stored=True)
    world.run(2)
    world.stop("a")
    world.now = START + 150
    world.start("a")
    world.feed()
    sent = len(world.sent)
    world["a"].sync()
    assert Kind.SHARE not in {kind_of(raw) for *_, raw in world.sent[sent:] if raw}
    world.run(3)
    assert totals(world["a"]) == world.exact()


def test_processes_that_share_a_store_send_one_share(stored_world):
    world = stored_world()
    twin = world["a"]
    world.start("a")
    world.parties["twin"] = twin
    world.run(1, 2)
    assert all(len(versions) == 1 for versions in world.shares().values())
    assert [totals(site) for site in world.sites] == [world.exact()] * 5
