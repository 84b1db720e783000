"""Starting the learner whose releases a policy reads."""

from quietarm.learners.contextual.base import ContextualLearner
from quietarm.learners.contextual.logistic import LogisticLearner
from quietarm.learners.contextual.published import PublishedLearner
from quietarm.learners.contextual.setup import Setup
from quietarm.learners.contextual.toeplitz import ToeplitzLearner
from quietarm.privacy.noise import Noise

_LEARNERS: dict[str, type[ContextualLearner]] = {
    "moments": LogisticLearner,
    "linear": ToeplitzLearner,
    "local": PublishedLearner,
}


def start_learner(setup: Setup, noise: Noise, seed: int) -> ContextualLearner:
    """Sites that have seen nothing yet. `seed` fixes their exploration, and never their noise."""
    return _LEARNERS[setup.record.releases](setup, noise, seed)
