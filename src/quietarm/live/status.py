"""One look at a bandit of either kind, as plain values, and opening a store just to look."""

import warnings
from dataclasses import asdict, dataclass
from typing import Any, Self

from quietarm.errors import QuietarmWarning, StoreError
from quietarm.privacy.guarantee import Guarantee
from quietarm.store.tracker import Store, stored_settings


@dataclass(frozen=True)
class Status:
    """Everything here follows from public facts and releases, except `operator`."""

    kind: str
    progress: dict[str, Any]
    estimates: list[dict[str, Any]]
    guarantee: Guarantee
    operator: dict[str, Any] | None = None
    title: str | None = None
    units: dict[str, Any] | None = None  # those that the spec's [units] sets

    def as_dict(self) -> dict[str, Any]:
        """The same as JSON values."""
        record = vars(self) | {"guarantee": self.guarantee.as_dict()}
        return {name: value for name, value in record.items() if value is not None}

    @classmethod
    def from_dict(cls, record: dict[str, Any]) -> Self:
        """The status whose `as_dict` gave `record`."""
        guarantee = Guarantee.from_dict(record["guarantee"])
        labels = {name: record.get(name) for name in ("title", "units")}
        return cls(record["kind"], record["progress"], record["estimates"], guarantee, **labels)


def status_of(bandit: Any, *, operator: bool = False) -> Status:
    """A bandit's status at one moment. With `operator`, it holds the exact figures too."""
    with bandit.tracker.reading as tracker:
        progress = asdict(bandit.progress()) | {"open": tracker.open_count}
        estimates = bandit.estimates()
        if tracker.kind == "budgeted":
            rows = [
                {"arm": arm}
                | vars(each)
                | {"reward": each.reward._asdict(), "cost": each.cost._asdict()}
                for arm, each in estimates.items()
            ]
        else:
            rows = [vars(each) for each in estimates]
        exact = asdict(bandit.operator_view()) if operator else None
        return Status(tracker.kind, progress, rows, bandit.guarantee, exact)


def callers_settings(bandit: Any) -> dict[str, Any]:
    """What a caller needs to know to put a request together, as JSON values."""
    settings, constraint = vars(bandit.settings), bandit.constraint
    return {
        "kind": bandit.tracker.kind,
        "policy": bandit.policy,
        "arms": bandit.arms,
        "features": list(settings.get("features") or ()) or None,
        "constraint": constraint and constraint.describe(),
        "control": bandit.settings.controls,
        "declared": settings.get("features"),
        "predictions": settings.get("predictions", False),
    } | {name: settings.get(name) for name in ("timezone", "dim", "unknown_categories")}


def open_for_reading(store: Store) -> Any:
    """The bandit in an existing store. Looking at it lets no deadline pass, and writes nothing."""
    settings = stored_settings(store)
    if settings is None:
        raise StoreError("There is no store there. Check its path or address.")
    if settings["kind"] == "contextual":
        from quietarm.live.contextual.bandit import ContextualBandit

        return ContextualBandit.reopen(store)
    if settings["kind"] != "budgeted":
        raise StoreError(f"This store holds a {settings['kind']}, not a bandit. Check its path.")
    from quietarm.live.budgeted.bandit import BudgetedBandit

    with warnings.catch_warnings():
        warnings.simplefilter("ignore", QuietarmWarning)  # the guarantee's notes repeat it
        return BudgetedBandit.reopen(store)
