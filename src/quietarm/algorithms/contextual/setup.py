"""The public settings of one or more sites that learn together, checked once for every driver."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from quietarm._checks import whole
from quietarm.algorithms.contextual.registry import DEFAULT, LINEAR, LOGISTIC, POLICIES
from quietarm.algorithms.contextual.schedule import MOST_SYNCS
from quietarm.algorithms.logistic.releases import Blocks, CostModel, EarlierEvidence, RowLayout
from quietarm.algorithms.logistic.sums import blocks_for
from quietarm.constraints import Constraint
from quietarm.errors import InvalidInput
from quietarm.federation.sharing import Sharing
from quietarm.federation.topology import Topology
from quietarm.policies.interface import Policy, at_most
from quietarm.privacy.settings import Privacy, checked_privacy
from quietarm.releases.linear import ModelShape

MOST_SUMS = 5_000_000
_LEARNERS_OPTIONS = {
    "uniform": at_most(1),
    "syncs": at_most(MOST_SYNCS, whole),
    "own_evidence": at_most(1),
}


@dataclass(frozen=True, kw_only=True)
class Setup:
    """Everything public about a group of sites that one process holds.

    `decisions` is the horizon of all of them together. If `remote`, the one site held here is part
    of a larger federation: it has no schedule of its own, and is told when to sync. Its noise is
    that of `privacy`, and it may spend only its `limit`.
    """

    shape: ModelShape
    privacy: Privacy | None
    decisions: int | None
    topology: Topology = field(default_factory=lambda: Topology(1))
    sharing: Sharing = field(default_factory=Sharing)
    policy: str = "auto"
    options: Mapping[str, Any] | None = None
    remote: bool = False
    limit: Privacy | None = None
    layout: RowLayout | None = None
    costs: CostModel | None = None
    constraint: Constraint | None = None
    half_life: float | None = None
    earlier: EarlierEvidence | None = None
    least_price: float = 0.0  # of money, as a share of the range of rewards

    def __post_init__(self) -> None:
        policy = POLICIES.named(self._automatic() if self.policy == "auto" else self.policy)
        object.__setattr__(self, "policy", policy.name)
        object.__setattr__(self, "options", policy.checked(self.options, **_LEARNERS_OPTIONS))
        local = policy.releases == "local"
        if policy.releases != "moments" and (extra := self._beyond_linear()):
            raise InvalidInput(f'{self.policy} cannot work with {extra}. Use policy="{DEFAULT}".')
        if self.constraint and self.option("uniform"):
            raise InvalidInput("The option uniform is for single arms. Leave it out.")
        if self.remote and policy.by_arm:
            raise InvalidInput(
                'policy "fixed" learns nothing from other sites, so it needs no network. Run it at '
                "each site, and combine their readouts with quietarm pool."
            )
        if self.remote and self.constraint:
            raise InvalidInput("Networked sites give single arms only. Drop the constraint.")
        self._check_privacy()
        self.check_size(self.shape.models)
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

    def _automatic(self) -> str:
        """One model through the origin is the linear policy's case, and all else the default's."""
        layout = self.layout_or_plain
        return DEFAULT if layout.per_arm or layout.constant or self._beyond_linear() else LINEAR

    def _beyond_linear(self) -> str | None:
        """The first of these settings that only the logistic policy can serve."""
        uses = {
            "a constraint": self.constraint,
            "a budget": self.costs,
            "predictions": self.layout and self.layout.predictions,
            "half_life": self.half_life,
            "start_from": self.earlier,
        }
        return next((name for name, used in uses.items() if used), None)

    @property
    def plays(self) -> int:
        """The most arms that a person gets."""
        return self.constraint.max_size if self.constraint else 1

    @property
    def layout_or_plain(self) -> RowLayout:
        """The layout, or that of vectors in the unit ball with rewards in [-1, 1]."""
        models, dim = self.shape
        return self.layout or RowLayout(np.zeros(dim), 1.0, 0.0, False, (-1.0, 1.0), models > 1)

    @property
    def weighs(self) -> bool:
        """Whether sites weigh the shared model against their own evidence.

        A networked site does if its manifest asks, since earlier ones did not.
        """
        able = self.sharing.sites > 1 and self.policy in (*LOGISTIC, LINEAR)
        return able and bool(self.option("own_evidence", not self.remote))

    @property
    def norm(self) -> int:
        """1 for Laplace noise, which suits counts of cells but cannot be shared; or else 2."""
        counts = self.record.releases == "moments" and self.layout_or_plain.cells is not None
        return 1 if counts and self.sharing.aggregation == "plain" else 2

    @property
    def blocks(self) -> Blocks:
        """The layout of the logistic policy's sums."""
        layout, learnt = self.layout_or_plain, bool(self.costs and self.costs.span.any())
        cells, dim = (1, len(layout.columns)) if layout.cells is None else (len(layout.cells), 0)
        models = self.shape.models
        return blocks_for(models, cells, dim, costs=learnt, plays=self.plays, norm=self.norm)

    @property
    def size(self) -> int:
        """The length of the vector that a site sends. Each model has an equal part, in order."""
        return self.blocks.size if self.record.releases == "moments" else self.shape.size

    def check_size(self, models: int) -> None:
        """Refuse models whose sums and noise would not fit in memory."""
        if (sums := self.topology.sites * models * self.size // self.shape.models) > MOST_SUMS:
            raise InvalidInput(
                f"This needs {sums:,} sums, and the most is {MOST_SUMS:,}. "
                "Use fewer features, arms or sites."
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
        if privacy.delta == 0 and self.norm == 2:
            raise InvalidInput("delta is 0, but Gaussian noise needs one above 0, such as 1e-6.")

    @property
    def record(self) -> Policy:
        """The policy's record."""
        return POLICIES[self.policy]

    @property
    def policy_options(self) -> dict[str, Any]:
        """Every option that the policy's `start` takes."""
        return {name: self.option(name, value) for name, value in self.record.defaults.items()}

    def option(self, name: str, default: Any = None) -> Any:
        """One of the policy's options."""
        return default if self.record.by_arm else (self.options or {}).get(name, default)
