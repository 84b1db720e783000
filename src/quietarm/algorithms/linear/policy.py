"""The linear policy: models drawn from the posterior vote for an action.

Each release gives a fixed set of plausible models. An action's probability is its share of their
votes, so the policy is Thompson sampling whose probabilities are exact, and it keeps exploring
while it is frozen between two releases.
"""

from typing import Any, NamedTuple

import numpy as np

from quietarm._jit import kernel
from quietarm.policies.contextual.interface import chances
from quietarm.policies.contextual.ridge import fit
from quietarm.policies.contextual.votes import VOTERS, count_votes, score
from quietarm.policies.interface import Policy
from quietarm.releases.linear import LinearReleases

# The width of the draws, as a share of the posterior's, which assumes the noisiest rewards.
_EXPLORATION = 0.3
# The prior variance of a weight about which nothing is known while much is known of the others.
_UNKNOWN_VARIANCE = 9.0


class Voting(NamedTuple):
    """The models that vote until the next release."""

    voters: np.ndarray  # (models, dim, VOTERS)


def start(
    releases: LinearReleases, generator: np.random.Generator, *, exploration: float = _EXPLORATION
) -> Voting:
    """Draw the voters, in mirrored pairs. Before any release they all tie."""
    models, dim = releases.moment.shape
    if not releases.noise and not releases.gram.any():
        return Voting(np.zeros((models, dim, VOTERS)))
    fitted = fit(releases)
    # A direction with far less data than the average, such as a new arm's, gets a wide prior.
    # Otherwise its estimate of zero would never outvote an arm that is known to be fair.
    known = (fitted.values + fitted.ridge) / (fitted.values.mean() + fitted.ridge)
    root = fitted.root(1 / dim + _UNKNOWN_VARIANCE * np.maximum(1 - known, 0) ** 8)
    offsets = exploration * root @ generator.standard_normal((models, dim, VOTERS // 2))
    return Voting(fitted.mean[:, :, None] + np.concatenate([offsets, -offsets], axis=2))


@chances.register(Voting)
@kernel
def _chances(state: Voting, view: int, rows: Any, allowed: Any, work: Any, out: Any) -> None:
    voters = state.voters[view]
    for action in range(len(allowed)):
        score(voters, action % len(voters), rows, action % len(rows), work, action)
    count_votes(allowed, work, out)


POLICY = Policy(
    name="toeplitz-thompson",
    label="Linear Thompson",
    start=start,
    releases="linear",
    automatic=True,
)
