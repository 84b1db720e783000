"""The public settings of one or more sites that learn together, checked once for every driver."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from quietarm._checks import number, one_of, positive, shown, suggestion, whole
from quietarm.errors import InvalidInput
from quietarm.federation.topology import Topology
from quietarm.learners.contextual.schedule import MOST_SYNCS
from quietarm.privacy.settings import Privacy, checked_privacy
from quietarm.releases.linear import Shape

DEFAULT = "toeplitz-thompson"
LABELS = {
    DEFAULT: "Default",
    "linucb": "LinUCB",
    "feducb": "FedUCB",
    "zhou-chowdhury": "Zhou and Chowdhury",
}
_OPTIONS = {
    DEFAULT: ("exploration", "uniform", "syncs"),
    "linucb": ("exploration", "uniform"),
    "feducb": ("exploration", "uniform", "syncs", "shift", "threshold"),
    "zhou-chowdhury": ("exploration", "uniform", "syncs", "shift"),
}
MOST_SITES = 10_000
MOST_SUMS = 5_000_000


@dataclass(frozen=True, kw_only=True)
class Sharing:
    """How the sites' vectors are added up, and so how much of the noise each must add.

    Under "secure" aggregation a sum is opened for at least `quorum` sites (by default, all), of
    which `colluders` may tell the coordinator their own noise.
    """

    sites: int = 1
    aggregation: str = "plain"
    colluders: int = 1
    quorum: int | None = None

    def __post_init__(self) -> None:
        one_of(self.aggregation, ("plain", "secure"), "aggregation")
        if (sites := whole(self.sites, "sites")) > MOST_SITES:
            raise InvalidInput(f"sites is {sites:,}. The most is {MOST_SITES:,}.")
        quorum = sites if self.quorum is None else whole(self.quorum, "quorum")
        if quorum > sites:
            raise InvalidInput(f"quorum is {quorum}, but there are only {sites} sites. Lower it.")
        colluders = whole(self.colluders, "colluders")
        for name, value in (("sites", sites), ("quorum", quorum), ("colluders", colluders)):
            object.__setattr__(self, name, value)
        if self.shares < 1:
            raise InvalidInput(
                f"Secure aggregation over {quorum} sites cannot withstand {colluders} colluding. "
                'Have more sites than colluders, or use aggregation="plain".'
            )

    @property
    def shares(self) -> int:
        """The fewest honest sites in any sum that is opened (h)."""
        return (self.quorum or self.sites) - self.colluders if self.aggregation == "secure" else 1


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
        policy = one_of(self.policy, ("auto", *LABELS), "policy")
        object.__setattr__(self, "policy", DEFAULT if policy == "auto" else policy)
        object.__setattr__(self, "options", _checked_options(self.options, self.policy))
        self._check_privacy()
        check_size(self.topology.sites, self.shape)
        if self.decisions is None and self.option("syncs") and not self.remote:
            raise InvalidInput("The option syncs spreads syncs over a horizon. Pass horizon=.")
        if self.decisions is None and self.policy not in (DEFAULT, "linucb"):
            raise InvalidInput(f"{self.policy} sets its constants from the horizon. Pass horizon=.")
        secure = self.sharing.aggregation == "secure"
        if secure and self.topology.graph is not None:
            raise InvalidInput(
                "Secure aggregation needs a coordinator, since the sums of overlapping "
                'neighbourhoods could be subtracted. Drop graph, or use aggregation="plain".'
            )
        if (secure or self.remote) and self.policy != DEFAULT:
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


def _checked_options(options: Any, policy: str) -> dict[str, Any]:
    if options is not None and not isinstance(options, Mapping):
        raise InvalidInput(f"options must map names to numbers, not {shown(options)}.")
    checked: dict[str, Any] = {}
    for name, value in (options or {}).items():
        if name not in _OPTIONS[policy]:
            raise InvalidInput(
                f"{policy} has no option {shown(name)}. {suggestion(name, _OPTIONS[policy])}"
            )
        check = {"syncs": whole, "shift": positive, "threshold": positive}.get(name, number)
        checked[name] = check(value, f"The option {name}")
        most = {"syncs": MOST_SYNCS, "uniform": 1}.get(name, 1e12)
        if not 0 <= checked[name] <= most:
            raise InvalidInput(f"The option {name} is {value}. It must be from 0 to {most:g}.")
    return checked
