"""The default policy's pilot batch, and the end of a frame's noise."""

import numpy as np
import pytest

import quietarm as qa
from benchmarks.populations import arrivals, seeded, serve
from quietarm.algorithms.logistic.releases import CLOSED, FRAME, VARIANCE

RANGES = {f"x{j}": (-1, 1) for j in range(4)}
# The people fill a corner of the declared ranges, so that better frames are found.
TABLE = np.random.default_rng(0).uniform(0.5, 0.9, (2000, 4))
FEATURES, CHANCES = dict(zip(RANGES, TABLE.T, strict=True)), np.tile([0.2, 0.3], (2000, 1))


def served(bandit, people, seed=0):
    serve(bandit, FEATURES, CHANCES, arrivals(seed, len(TABLE), people))
    return bandit._chooser.learner


def start(**more):
    return seeded(0, features=RANGES, arms=[0, 1], horizon=20_000, **more)


def test_each_frame_ends_with_about_the_noise_of_one_release():
    learner = served(start(), 12_000)
    facts, once = learner.batches[0].facts, learner.stream.moments(0, 0)[0]
    assert len(learner.frames) > 2 and (np.diff(facts[:, CLOSED]) > 0).all()
    assert facts[0, VARIANCE] == once and facts[1, FRAME] == 1
    for frame in range(1, len(learner.frames) - 1):
        first = facts[facts[:, FRAME] == frame][0]
        assert (facts[:, FRAME] == frame).sum() > 1 or first[VARIANCE] < 1.4 * once
    assert learner.closed > len(facts)


def test_the_noise_that_a_joined_batch_states_is_the_noise_that_it_has():
    """Nobody buys, so the sums of rewards are noise alone."""
    ratios = []
    for seed in range(30):
        bandit = seeded(seed, features=RANGES, arms=[0, 1], horizon=20_000)
        serve(bandit, FEATURES, 0 * CHANCES, arrivals(seed, len(TABLE), 5000), step=500)
        learner = bandit._chooser.learner
        sums, facts = learner.batches[0].sums, learner.batches[0].facts
        ends = (np.diff(facts[:, FRAME], append=facts[-1, FRAME]) > 0) & (facts[:, FRAME] > 0)
        rewards = sums[ends].reshape(ends.sum(), 2, learner.blocks.block_size)[..., :5]
        ratios += (rewards / np.sqrt(facts[ends, VARIANCE])[:, None, None]).ravel().tolist()
    assert len(ratios) >= 300 and np.std(ratios) == pytest.approx(1, abs=0.12)


@pytest.mark.parametrize(
    ("more", "pilot"),
    [
        ({}, True),
        ({"privacy": None}, False),
        ({"predictions": True}, False),
        ({"options": {"syncs": 10}}, False),
        ({"budget": 1000, "cost_per_reward": {1: 1}, "control": 0}, False),
        ({"policy": "logistic-thompson"}, False),
    ],
)
def test_a_pilot_is_for_free_arms_of_which_nothing_is_known(more, pilot):
    assert start(**more)._chooser.learner._in_pilot == pilot


def test_past_rows_take_the_place_of_the_pilot(tmp_path):
    with start(store=tmp_path / "a.db") as bandit:
        pilot = bandit._chooser.learner.next_sync
        bandit.warm_start(contexts=FEATURES, arms=[0, 1] * 1000, rewards=[0, 1] * 1000)
    with qa.ContextualBandit.reopen(tmp_path / "a.db") as bandit:
        serve(bandit, FEATURES, CHANCES, arrivals(0, len(TABLE), pilot // 2))
        assert bandit._chooser.learner.closed > 0


def test_past_rows_end_a_pilot_that_has_begun():
    learner = served(bandit := start(), 1)
    bandit.warm_start(contexts=FEATURES, arms=[0, 1] * 1000, rewards=[0, 1] * 1000)
    past, pilot = learner.batches[0].facts
    assert (pilot[CLOSED], pilot[FRAME], past[FRAME]) == (1, 0, 1)
    assert not learner.arrays.unsent.any() and learner.next_sync < 300


@pytest.mark.parametrize("people", [300, 700, 3000])
def test_a_store_carries_on_from_any_stage(people, tmp_path):
    with start(store=tmp_path / "a.db") as bandit:
        before = served(bandit, people)
    with start(store=tmp_path / "a.db") as bandit:
        bandit.progress()
        after = bandit._chooser.learner
        assert (after.next_sync, after._in_pilot) == (before.next_sync, people == 300)
        assert np.array_equal(after.arrays.frame, before.arrays.frame)
        assert np.array_equal(after.arrays.voters, before.arrays.voters)
