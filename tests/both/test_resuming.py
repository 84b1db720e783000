"""The release with which guardrails start afresh, after the operator has ended a halt."""

import numpy as np
import pytest

from quietarm._random import new_stream
from quietarm.live.holdout import COUNT
from quietarm.privacy.seeded import SeededNoise
from tests.both.campaign import DAY, START, decide_many, start

pytestmark = pytest.mark.filterwarnings("ignore::quietarm.errors.QuietarmWarning")
# No other total has the ε of the guarded one, so its draws can be told by their scales.
TRIAL = {
    "holdout": 0.5,
    "budget": 10**6,
    "metrics": {"bleed": (0, 1), "revenue": (0, 100)},
    "guardrails": {"bleed": 0.01},
}


class NotedNoise(SeededNoise):
    def __init__(self):
        super().__init__(new_stream(2))
        self.scales = []

    def laplace(self, scale, size):
        self.scales.append(scale)
        return super().laplace(scale, size)


def bleed(bandit, ids, held):
    """Everyone outside the holdout does."""
    bandit.feedback_many(ids, np.zeros(len(ids)), metrics={"bleed": ~np.array(held)})


def releases(bandit):
    """How many releases the guarded metric has had, and how many decisions they cover."""
    with bandit.tracker.reading:
        totals = bandit._engine.metrics.looks["bleed"].totals
        return totals.looks, sum(mean.people for mean in totals.means(final=False))


def halted_with_some_open(kind, now, **changes):
    """500 decisions halt it. The ids and groups of 100 more, which are open, come with it."""
    bandit = start(kind, **TRIAL, deadline=2 * DAY, clock=lambda: now[0], **changes)
    bleed(bandit, *decide_many(bandit, 500)[::2])
    now[0] += DAY
    ids, _, held = decide_many(bandit, 100)
    now[0] += 1.5 * DAY
    decide_many(bandit, 50)
    assert bandit.progress().halted
    return bandit, ids, held


def test_two_handles_make_the_release_once(kind, store):
    now, noise = [START], NotedNoise()
    halted, ids, held = halted_with_some_open(kind, now, store=store)
    halted.close()
    arguments = {"clock": lambda: now[0], "_noise": noise}
    with halted.reopen(store, **arguments) as one, halted.reopen(store, **arguments) as other:
        guarantee = one.guarantee
        parts = *guarantee.mechanisms, *guarantee.holdout_mechanisms
        scales = sorted(part.scale for part in parts if "bleed" in part.purpose)

        def draws():
            return sorted(scale for scale in noise.scales if scale in scales)

        one.resume()
        other.resume()
        bleed(other, ids, held)
        decide_many(other, 40)
        assert releases(one) == (1, 500) and not draws()

        now[0] += 3 * DAY
        for handle in one, other, one:
            decide_many(handle, 1)
            assert releases(handle) == (2, 600) and draws() == scales
        assert one.readout() == other.readout() and not other.progress().halted

        now[0] += 3 * DAY
        other.finish()
        assert releases(one) == (3, 643) and draws() == sorted(2 * scales)
        assert one._engine.metrics.looks["bleed"].totals.exact[:, COUNT].sum() == 643
        assert one.guarantee == guarantee


def test_with_a_deadline_no_answer_moves_it(kind):
    def timeline(answered):
        now = [START]
        bandit, *earlier = halted_with_some_open(kind, now)
        bandit.resume()
        for ids, held in (decide_many(bandit, 40)[::2], earlier)[:answered]:
            bleed(bandit, ids, held)
        seen = []
        for _ in range(4):
            seen.append(releases(bandit))
            now[0] += 0.75 * DAY
        return seen

    assert timeline(0) == timeline(1) == timeline(2) == [(1, 500)] * 3 + [(2, 600)]


def test_a_persons_cap_holds_across_it_in_a_batch_that_is_out_of_order(kind):
    bandit = start(kind, **TRIAL, per_person={"cost": 50, "bleed": 1})
    before = decide_many(bandit, 40, people=range(40))[0]
    bleed(bandit, *decide_many(bandit, 2000)[::2])
    assert bandit.progress().halted
    bandit.resume()
    after = decide_many(bandit, 60, people=range(59, -1, -1))[0]
    bandit.feedback_many(after + before, np.zeros(100), metrics={"bleed": 1})
    assert releases(bandit) == (2, 2040)
    assert bandit.operator_readout().outcomes["bleed"].clipped == 40


def test_without_a_deadline_harm_that_is_reported_late_halts_it_again(kind):
    bandit = start(kind, **TRIAL)
    earlier = decide_many(bandit, 1000)[::2]
    bleed(bandit, *decide_many(bandit, 4000)[::2])
    assert bandit.progress().halted
    bandit.resume()
    bandit.feedback_many(decide_many(bandit, 1000)[0], np.zeros(1000))
    assert not bandit.progress().halted
    bleed(bandit, *earlier)
    assert bandit.progress().halted
