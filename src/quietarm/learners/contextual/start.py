"""Starting the protocol that a plan names."""

from quietarm.learners.contextual.base import ContextualLearner
from quietarm.learners.contextual.published import PublishedLearner
from quietarm.learners.contextual.setup import DEFAULT, Setup
from quietarm.learners.contextual.toeplitz import ToeplitzLearner
from quietarm.privacy.noise import Noise


def start_learner(plan: Setup, noise: Noise, seed: int) -> ContextualLearner:
    """Sites that have seen nothing yet. `seed` fixes their exploration, and never their noise."""
    return (ToeplitzLearner if plan.policy == DEFAULT else PublishedLearner)(plan, noise, seed)
