"""The public settings of one or more sites that learn together, checked once for every driver."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from quietarm._checks import whole
from quietarm.errors import InvalidInput
from quietarm.federation.sharing import Sharing
from quietarm.federation.topology import Topology
from quietarm.learners.contextual.schedule import MOST_SYNCS
from quietarm.policies.contextual.registry import POLICIES
from quietarm.policies.interface import Policy, at_most
from quietarm.privacy.settings import Privacy, checked_privacy
from quietarm.releases.linear import Shape

MOST_SUMS = 5_000_000
_LEARNERS_OPTIONS = {"uniform": at_most(1), "syncs": at_most(MOST_SYNCS, whole)}


@dataclass(frozen=True, kw_only=True)
class Setup:
    """Everything public about a group of sites that one process holds.

    `decisions` is the horizon of all of them together. If `remote`, the one site held here is part
    of a larger federation: it has no schedule of its own, and is told when to sync.
    """

    shape: Shape
    privacy: Privacy | None
    decisions: int | None
    topology: Topology = field(default_factory=lambda: Topology(1))
    sharing: Sharing = field(default_factory=Sharing)
    policy: str = "auto"
    options: Mapping[str, Any] | None = None
    remote: bool = False

    def __post_init__(self) -> None:
        policy = POLICIES.named(self.policy)
        object.__setattr__(self, "policy", policy.name)
        object.__setattr__(self, "options", policy.checked(self.options, **_LEARNERS_OPTIONS))
        local = policy.releases == "local"
        self._check_privacy()
        check_size(self.topology.sites, self.shape)
        if self.decisions is None and self.option("syncs") and not self.remote:
            raise InvalidInput("The option syncs spreads syncs over a horizon. Pass horizon=.")
        if self.decisions is None and local and self.policy != "linucb":
            raise InvalidInput(f"{self.policy} sets its constants from the horizon. Pass horizon=.")
        secure = self.sharing.aggregation == "secure"
        if secure and self.topology.graph is not None:
            raise InvalidInput(
                "Secure aggregation needs a coordinator, since the sums of overlapping "
                'neighbourhoods could be subtracted. Drop graph, or use aggregation="plain".'
            )
        if (secure or self.remote) and local:
            raise InvalidInput(
                f"{self.policy} runs in one process, with plain aggregation. "
                'Use policy="auto" for anything else.'
            )

    def _check_privacy(self) -> None:
        if (privacy := checked_privacy(self.privacy)) is None:
            return
        if self.policy == "linucb":
            raise InvalidInput('linucb adds no noise. Pass privacy=None, or use policy="auto".')
        if privacy.unit != "person":
            raise InvalidInput(
                f"unit={privacy.unit!r} is for budgeted bandits. A contextual decision is about "
                'one person, so use unit="person".'
            )
        if privacy.delta == 0:
            raise InvalidInput("delta is 0, but Gaussian noise needs one above 0, such as 1e-6.")

    @property
    def record(self) -> Policy:
        """The policy's record."""
        return POLICIES[self.policy]

    def option(self, name: str, default: Any = None) -> Any:
        """One of the policy's options."""
        return (self.options or {}).get(name, default)


def check_size(sites: int, shape: Shape) -> None:
    """Refuse models whose sums and noise would not fit in memory."""
    if sites * shape.size > MOST_SUMS:
        raise InvalidInput(
            f"This needs {sites * shape.size:,} sums, and the most is {MOST_SUMS:,}. "
            "Use fewer features, arms or sites."
        )
