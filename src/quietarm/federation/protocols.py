"""Starting the protocol that a plan names."""

from quietarm.federation.default import DefaultGroup
from quietarm.federation.group import Group
from quietarm.federation.plan import DEFAULT, Plan
from quietarm.federation.published import PublishedGroup
from quietarm.privacy.noise import Noise


def start_group(plan: Plan, noise: Noise, seed: int) -> Group:
    """Sites that have seen nothing yet. `seed` fixes their exploration, and never their noise."""
    return (DefaultGroup if plan.policy == DEFAULT else PublishedGroup)(plan, noise, seed)
