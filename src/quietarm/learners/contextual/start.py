"""Starting the learner whose releases a policy reads."""

from quietarm.learners.contextual.base import ContextualLearner
from quietarm.learners.contextual.logistic import LogisticLearner
from quietarm.learners.contextual.published import PublishedLearner
from quietarm.learners.contextual.setup import Setup
from quietarm.learners.contextual.sites.linear import LinearSites
from quietarm.learners.contextual.sites.logistic import LogisticSites
from quietarm.learners.contextual.toeplitz import ToeplitzLearner
from quietarm.privacy.noise import Noise

_LEARNERS: dict[str, type[ContextualLearner]] = {
    "moments": LogisticLearner,
    "linear": ToeplitzLearner,
    "local": PublishedLearner,
}
_AT_SITES: dict[str, type[ContextualLearner]] = {"moments": LogisticSites, "linear": LinearSites}


def start_learner(setup: Setup, noise: Noise, seed: int) -> ContextualLearner:
    """Sites that have seen nothing yet. `seed` fixes their exploration, and never their noise."""
    together = setup.sharing.sites > 1 and setup.record.releases in _AT_SITES
    return (_AT_SITES if together else _LEARNERS)[setup.record.releases](setup, noise, seed)
