"""Starting the learner whose releases a policy reads."""

from quietarm.algorithms.contextual.base import ContextualLearner
from quietarm.algorithms.contextual.setup import Setup
from quietarm.algorithms.leaky.learner import PublishedLearner
from quietarm.algorithms.linear.learner import ToeplitzLearner
from quietarm.algorithms.logistic.learner import LogisticLearner
from quietarm.privacy.noise import Noise

_LEARNERS: dict[str, type[ContextualLearner]] = {
    "moments": LogisticLearner,
    "linear": ToeplitzLearner,
    "local": PublishedLearner,
}


def start_learner(setup: Setup, noise: Noise, seed: int) -> ContextualLearner:
    """Sites that have seen nothing yet. `seed` fixes their exploration, and never their noise."""
    return _LEARNERS[setup.record.releases](setup, noise, seed)
