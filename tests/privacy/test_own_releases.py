"""What a site sends and what it releases to itself cost no more than its guarantee together."""

import math

import dp_accounting
import numpy as np
import pytest

import quietarm as qa
from quietarm.algorithms.contextual.membership import room
from quietarm.algorithms.contextual.setup import Setup
from quietarm.algorithms.contextual.start import start_learner
from quietarm.algorithms.linear import sums as linear_sums
from quietarm.algorithms.logistic import sums as moment_sums
from quietarm.audit.privacy.contextual import _record
from quietarm.federation.sharing import Sharing
from quietarm.settings.inputs import Inputs
from tests.network.world import NoNoise

PRIVACY = qa.Privacy(1.0)


class Scales(NoNoise):
    def __init__(self):
        self.drawn = []

    def gaussian(self, scale, size):
        self.drawn.append(scale)
        return super().gaussian(scale, size)


def setup_of(policy, sites=5, dim=2, **more):
    inputs = Inputs(dim, ["only"], None, (0, 1), 1.0, None)
    sharing = Sharing(sites=sites, aggregation="secure")
    options = {"syncs": 1, "own_evidence": 1}
    place = {"privacy": PRIVACY, "decisions": None, "remote": True, "sharing": sharing}
    return Setup(
        shape=inputs.shape, layout=inputs.layout, policy=policy, options=options, **place | more
    )


@pytest.mark.parametrize("policy", ["logistic-thompson-2", "toeplitz-thompson"])
@pytest.mark.parametrize("limit", [None, qa.Privacy(0.6, delta=5e-7)])
@pytest.mark.parametrize("share", [0.1, 0.7, 1.0])
def test_the_furthest_neighbours_against_an_accountant(policy, limit, share):
    setup, released = setup_of(policy, limit=limit), []
    for side in (0, 1):
        learner = start_learner(setup, noise := Scales(), 0)
        learner.own.shares = lambda: np.array([share])
        learner.own.add = lambda own, weights: released.append(own[0])
        learner.arrays.unsent[0] = _record(setup, side)
        released.append(learner.close(last=True)[0])
    own, sent = (np.linalg.norm((released[i] - released[i + 2]).astype(float)) for i in (0, 1))
    # The linear policy's noise is drawn at 1,024 times the size of the sums.
    sent_scale, own_scale = np.divide(noise.drawn, 1024 if policy == "toeplitz-thompson" else 1)
    shift = math.hypot(sent / (sent_scale * math.sqrt(setup.sharing.shares)), own / own_scale)
    stated = learner.guarantee
    assert (stated.epsilon, stated.delta) == ((limit or PRIVACY).epsilon, (limit or PRIVACY).delta)
    assert dp_accounting.get_epsilon_gaussian(1 / shift, stated.delta) <= stated.epsilon
    (mechanism,) = stated.mechanisms
    assert 0.99 < shift / (mechanism.sensitivity / mechanism.scale) <= 1


@pytest.mark.parametrize("sites", [3, 100, 10_000])
@pytest.mark.parametrize("dim", [1, 300])
def test_the_room_covers_rounding_and_the_slack_of_shares(sites, dim):
    for policy in ("logistic-thompson-2", "toeplitz-thompson"):
        setup = setup_of(policy, sites, dim)
        (mechanism,) = start_learner(setup, NoNoise(), 0).guarantee.mechanisms
        stated, exact = mechanism.sensitivity, moment_sums.sensitivity(setup.blocks, 1, 2)[0]
        if policy == "toeplitz-thompson":
            stated, exact = stated / 1024, linear_sums.SENSITIVITY
        fixed = stated - exact + math.sqrt(setup.size)
        assert fixed / stated < room(setup.size, setup.sharing.shares)
