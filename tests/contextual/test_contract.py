"""What one person can change, and that the live and simulated drivers are one algorithm."""

import networkx as nx
import numpy as np
import pytest

import quietarm as qa
from quietarm._random import new_stream
from quietarm.algorithms.leaky import learner as published
from quietarm.algorithms.linear.learner import ToeplitzLearner
from quietarm.algorithms.linear.sums import SENSITIVITY
from quietarm.algorithms.logistic.learner import LogisticLearner
from quietarm.errors import UnsafeUse
from quietarm.privacy.seeded import SeededNoise
from quietarm.simulate.contextual.loop import meet
from quietarm.simulate.contextual.problems import Sphere
from quietarm.simulate.contextual.run import run_once

PROBLEM = Sphere(sites=4, horizon=150, dim=3, actions=4, traffic=(5, 2, 1, 0))
PEOPLE = range(0, 60, 6)
TALKATIVE = {"shift": 1e-3, "threshold": 5, "exploration": 0.1}


def live(change=None, **settings):
    """Serve the problem's people. `change` replaces the record of one of them."""
    federation = qa.Federation(
        sites=4,
        dim=3,
        horizon=PROBLEM.horizons(),
        privacy=settings.pop("privacy", qa.Privacy(20.0)),
        reward_range=(-1, 1),
        allow_leaks=True,
        seed=5,
        _noise=SeededNoise(new_stream(5, 2)),
        **settings,
    )
    world, rows, means = PROBLEM.world(5), np.empty((4, 3)), np.empty(4)
    decisions, earned = [], np.zeros(4)
    for step, number in enumerate(PROBLEM.arrivals().tolist()):
        site = federation.sites[number]
        luck = meet(world, number, site.progress().decisions + 1, rows, means)
        decision = site.decide(actions=rows * 0.01 if step == change else rows)
        reward = 1 if luck < means[decision.arm] else -1
        site.feedback(decision.id, reward=-reward if step == change else reward)
        decisions.append(decision)
        earned[number] += means[decision.arm]
    return federation, decisions, earned


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"aggregation": "secure"},
        {"graph": nx.path_graph(4), "hops": 1},
        {"policy": "linucb", "privacy": None},
        {"policy": "zhou-chowdhury"},
        {"policy": "feducb", "options": TALKATIVE},
        {"policy": "feducb", "options": TALKATIVE, "graph": nx.path_graph(4), "hops": 2},
    ],
)
def test_live_and_simulated_federations_agree(settings):
    federation, _, earned = live(**settings)
    run = run_once(PROBLEM, seed=5, **{"privacy": qa.Privacy(20.0)} | settings)
    np.testing.assert_allclose(earned, run.earned, rtol=1e-12)
    assert repr(federation.traffic) == repr(run.traffic) and run.traffic.bytes > 0


def check_that_one_person_changes_nothing_but_the_releases(learner, settings, monkeypatch):
    vectors, draw = [], learner._batch_noise

    def held_fixed(group, *arguments):
        """The noise that gives the first run's vectors, which a site's own evidence reads too."""
        vectors.append(group.arrays.unsent + draw(group, *arguments))
        return vectors[group.closed] - group.arrays.unsent

    monkeypatch.setattr(learner, "_batch_noise", held_fixed)
    settings = settings | {"intercept": learner is LogisticLearner}
    first, decisions, _ = live(**settings)
    syncs = len(vectors)
    most = first.guarantee.mechanisms[0].sensitivity if settings["intercept"] else SENSITIVITY
    for person in PEOPLE:
        second, others, _ = live(change=person, **settings)
        others[person] = decisions[person]
        assert decisions == others, "another person's decision changed"
        assert np.array_equal(first.traffic.log(), second.traffic.log())
        moved = np.linalg.norm(np.subtract(vectors[:syncs], vectors[-syncs:]), axis=(1, 2))
        assert np.count_nonzero(moved) == 1 and moved.max() <= most


@pytest.mark.parametrize("learner", [ToeplitzLearner, LogisticLearner])
@pytest.mark.parametrize("settings", [{}, {"graph": nx.path_graph(4), "hops": 1}])
def test_under_the_default_one_person_changes_nothing_but_the_releases(
    learner, settings, monkeypatch
):
    check_that_one_person_changes_nothing_but_the_releases(learner, settings, monkeypatch)


def test_that_check_fails_if_the_default_peeks_at_raw_sums(monkeypatch):
    advance = LogisticLearner.advance

    def peeking(learner, *arguments):
        advance(learner, *arguments)
        learner.arrays.voters[:, 0, 0] += learner.arrays.unsent[:, 1].sum() / 2**30

    monkeypatch.setattr(LogisticLearner, "advance", peeking)
    with pytest.raises(AssertionError, match="another person's decision"):
        check_that_one_person_changes_nothing_but_the_releases(LogisticLearner, {}, monkeypatch)


def test_under_feducb_one_person_changes_decisions_and_message_times(monkeypatch):
    releases, unpack = [], published.unpack
    settings = {"policy": "feducb", "options": TALKATIVE}
    monkeypatch.setattr(published, "unpack", lambda *a: releases.append(unpack(*a)) or releases[-1])
    first, decisions, _ = live(**settings)
    decisions_moved = times_moved = 0
    for person in PEOPLE:
        replay = iter(releases)
        monkeypatch.setattr(published, "unpack", lambda *_, r=replay: next(r, releases[-1]))
        second, others, _ = live(change=person, **settings)
        decisions_moved += decisions[person + 1 :] != others[person + 1 :]
        times_moved += not np.array_equal(first.traffic.log().times, second.traffic.log().times)
    assert decisions_moved and times_moved


@pytest.mark.parametrize("policy", ["feducb", "zhou-chowdhury"])
def test_leaky_policies_need_consent_and_say_so(policy):
    settings = {"dim": 2, "horizon": 50, "privacy": qa.Privacy(1.0), "policy": policy}
    for make in (qa.ContextualBandit, lambda **rest: qa.Federation(sites=2, **rest)):
        with pytest.raises(UnsafeUse, match="allow_leaks"):
            make(**settings)
        guarantee = make(**settings, allow_leaks=True).guarantee
        assert not guarantee.private and "does not deliver" in str(guarantee)


def test_the_seed_does_not_fix_live_noise():
    def learnt():
        site = qa.ContextualBandit(dim=2, privacy=qa.Privacy(1.0), horizon=1, seed=0)
        site.feedback(site.decide(actions=[[1, 0]]).id, reward=1)
        return site.estimates()

    assert learnt() != learnt()
