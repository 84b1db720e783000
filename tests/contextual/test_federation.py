"""Sites that learn together: topologies, traffic, shares of noise, and remote sites."""

import copy

import networkx as nx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import quietarm as qa
from quietarm._random import new_stream
from quietarm.algorithms.contextual.schedule import sync_counts
from quietarm.errors import UnsafeUse
from quietarm.federation import masks
from quietarm.federation.topology import Topology
from quietarm.live.contextual.remote import RemoteSite
from quietarm.privacy.seeded import SeededNoise
from quietarm.simulate.contextual.problems import Sphere
from quietarm.simulate.contextual.run import run_once

PRIVACY = qa.Privacy(1.0, delta=1e-5)


def serve(site, count):
    made = site.decide_many(actions=np.tile(np.eye(2), (count, 1, 1)))
    site.feedback_many(made.ids, made.arms)


@given(st.integers(1, 10**12), st.integers(1, 100))
def test_a_schedule_rises_to_its_horizon(decisions, syncs):
    counts = sync_counts(decisions, syncs)
    assert counts[0] >= 1 and counts[-1] == decisions and len(counts) <= syncs
    assert (np.diff(counts) > 0).all()


@given(st.integers(2, 12), st.integers(1, 4), st.integers(0, 50))
def test_topology_matches_networkx(sites, hops, seed):
    graph = nx.gnp_random_graph(sites, 0.25, seed=seed)
    topology, near = Topology(sites, graph, hops), nx.power(graph, hops)
    for site in graph:
        assert set(topology.circles[topology.circle_of[site]]) == {site, *near[site]}
    assert topology.sends().counts.sum() == 2 * near.number_of_edges()
    assert sorted(np.concatenate(topology.cliques)) == list(range(sites))
    assert all(a == b or near.has_edge(a, b) for own in topology.cliques for a in own for b in own)


def test_a_relay_outside_the_clique_is_counted():
    senders, counts = Topology(3, nx.path_graph(3)).sends(np.array([0, 2]))
    assert dict(zip(senders, counts, strict=True)) == {0: 1, 1: 2, 2: 1}


def test_a_site_hears_only_those_within_its_hops():
    graph = nx.Graph([("a", "b"), ("b", "c")])
    graph.add_node("island")
    federation = qa.Federation(sites=4, dim=2, privacy=None, graph=graph, hops=1)
    serve(federation.sites[0], 200)
    chances = [site.probabilities(actions=[np.eye(2)])[0, 1] for site in federation.sites]
    assert chances == [1, 1, 0.5, 0.5]


def test_a_site_with_no_data_learns_from_the_others():
    noise = SeededNoise(new_stream(0))
    federation = qa.Federation(sites=3, dim=2, horizon=[4000, 5, 0], privacy=PRIVACY, _noise=noise)
    serve(federation.sites[0], 4000)
    assert federation.sites[2].decide(actions=np.eye(2))[1:] == (1, 1.0)
    times, senders, sizes = federation.traffic.log()
    assert set(senders) == {-1, 0, 1, 2} and set(sizes) == {40}
    assert set(times) == set(sync_counts(4005, 24)[:-1]) and sizes.sum() == federation.traffic.bytes


def test_secure_aggregation_masks_each_vector_and_shares_the_noise(monkeypatch):
    seen, add_up = [], masks.add_up
    monkeypatch.setattr(masks, "add_up", lambda vectors: seen.append(vectors) or add_up(vectors))
    spread = {}
    for aggregation in ("plain", "secure"):
        federation = qa.Federation(
            sites=6, dim=40, horizon=1, privacy=PRIVACY, aggregation=aggregation, colluders=2
        )
        site = federation.sites[0]
        site.feedback(site.decide(actions=np.zeros((1, 40))).id, reward=0)
        spread[aggregation] = federation._learner.totals.astype(float).std()
    assert spread["plain"] / spread["secure"] == pytest.approx(2, rel=0.25)
    assert np.median(np.abs(np.array(seen, float))) > 2**60
    assert "at most 2 of them collude" in str(federation.guarantee)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"sites": 0}, "sites"),
        ({"hops": 2}, "graph="),
        ({"graph": nx.path_graph(2)}, "2 nodes"),
        ({"graph": [(0, 1)]}, "NetworkX"),
        ({"graph": nx.path_graph(3), "hops": 0}, "hops"),
        ({"graph": nx.path_graph(3), "aggregation": "secure"}, "coordinator"),
        ({"aggregation": "secure", "colluders": 3}, "cannot withstand"),
        ({"aggregation": "secure", "colluders": 0}, "colluders"),
        ({"aggregation": "secure", "policy": "feducb", "horizon": 9}, "plain aggregation"),
        ({"horizon": [1, 2]}, "horizon"),
    ],
)
def test_bad_settings_are_refused(settings, message):
    with pytest.raises(qa.InvalidInput, match=message):
        qa.Federation(**{"sites": 3, "dim": 2, "privacy": PRIVACY} | settings)


def test_a_private_federation_refuses_to_be_copied():
    with pytest.raises(UnsafeUse):
        copy.deepcopy(qa.Federation(sites=2, dim=2, privacy=PRIVACY))


def test_federating_pays_and_masks_pay_more():
    def regret(**settings):
        problem = Sphere(horizon=3000)
        return sum(run_once(problem, privacy=PRIVACY, seed=s, **settings).regret for s in range(2))

    assert regret(aggregation="secure") < 0.7 * regret() < 0.35 * regret(alone=True)


def test_a_remote_site_releases_once_and_folds_once(tmp_path):
    settings = {"sites": 3, "dim": 2, "privacy": PRIVACY, "store": tmp_path / "site.db"}
    with RemoteSite(**settings) as site:
        serve(site, 50)
        vector = site.close_sync(2)
        assert site.fold_sync(2, vector, 1)
        alone = site.estimates()
    with RemoteSite(**settings) as site:
        assert (site.close_sync(2) == vector).all() and (site.close_sync(5) != vector).any()
        assert not site.fold_sync(2, 2 * vector, 1) and site.estimates() == alone
        assert site.fold_sync(2, 3 * vector, 3)
        assert (site._sums.learner.totals == 3 * vector).all()
    with qa.ContextualBandit.reopen(settings["store"]) as site:
        assert site.progress().releases == 2


@given(st.lists(st.integers(-(2**63), 2**63 - 1), min_size=5, max_size=5), st.booleans())
def test_any_sum_from_a_lying_member_leaves_valid_probabilities(total, private):
    site = RemoteSite(sites=2, dim=2, privacy=PRIVACY if private else None)
    site.fold_sync(1, np.array(total, np.int64), 2)
    chances = site.probabilities(actions=[np.eye(2)])
    assert chances.min() >= 0 and chances.sum() == pytest.approx(1)


@pytest.mark.parametrize("model", [{}, {"arms": ["a", "b"]}])
def test_a_site_with_evidence_of_its_own_survives_sums_that_are_nonsense(model):
    site = RemoteSite(sites=100, dim=20, privacy=PRIVACY, aggregation="secure", **model)
    random = np.random.default_rng(0)
    rows = random.normal(size=(50, 2, 20))
    people = {"contexts": rows[:, 0]} if model else {"actions": rows}
    for sync in range(1, 7):
        site.feedback_many(site.decide_many(**people).ids, random.random(50))
        size = len(site.close_sync(sync))
        site.fold_sync(sync, random.integers(-(2**63), 2**63, size), 100)
    assert site.probabilities(**people).sum(axis=1) == pytest.approx(1)
