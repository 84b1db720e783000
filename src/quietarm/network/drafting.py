"""From a plan, which people write, to a manifest, which holds the keys and leaves nothing open."""

from pathlib import Path
from typing import Any

from quietarm.errors import InvalidInput
from quietarm.learners.contextual.schedule import PRIVATE_SYNCS
from quietarm.network.keys import read_card
from quietarm.network.manifest import Manifest
from quietarm.spec.load import expanded, read_toml, validated


def draft(
    plan: dict[str, Any], *, source: str, folder: Path, quorum: int | None = None
) -> Manifest:
    """The manifest for a plan's TOML values, where each `keys` is the path of a NAME.pub file."""
    plan = dict(plan)
    if isinstance(plan.get("members"), list):
        plan["members"] = [_with_keys(member, folder) for member in plan["members"]]
    if "coordinator" in plan:
        plan["coordinator"] = _with_keys(plan["coordinator"], folder)
    plan.setdefault("quorum", quorum or _default_quorum(plan))
    return validated(plan, Manifest, source=source, folder=folder)


def read_plan(path: Path, *, amends: Manifest | None = None, now: float = 0.0) -> Manifest:
    """The manifest for a plan file. One that `amends` another may change only its future."""
    quorum = amends.quorum if amends else None
    manifest = draft(read_toml(path), source=str(path), folder=path.parent, quorum=quorum)
    if amends is None:
        return manifest
    if changed := [key for key, value in manifest.terms.items() if value != amends.terms[key]]:
        raise InvalidInput(
            f"{path} changes {changed[0]}. An amendment may change only members, addresses and "
            "links. For other changes start a new federation, with new stores."
        )
    due = manifest.schedule.due(now)
    for sync in range(1, due + 1):
        if manifest.digest(sync) != amends.digest(sync):
            raise InvalidInput(
                f"{path} changes the members of sync {sync}, which has begun. Give a new member "
                f"joins = {due + 1} or later, and keep one that goes, with leaves = {due} or later."
            )
    return manifest


def _with_keys(party: Any, folder: Path) -> Any:
    if isinstance(party, dict) and isinstance(party.get("keys"), str):
        path = folder / Path(expanded(party["keys"])).expanduser()
        return party | {"keys": read_card(path).model_dump()}
    return party


def _default_quorum(plan: dict[str, Any]) -> int:
    """As many as lets one site stay down at every sync. A plain sum is safe at any size."""
    if plan.get("aggregation") == "plain":
        return 1
    try:
        spans = [(m.get("joins", 1), m.get("leaves", float("inf"))) for m in plan["members"]]
        last = plan["schedule"].get("syncs", PRIVATE_SYNCS)
        changes = {1} | {leaves + 1 for _, leaves in spans if leaves < last}
        fewest = min(sum(joins <= sync <= leaves for joins, leaves in spans) for sync in changes)
        return max(fewest - 1, plan.get("colluders", 1) + 1)
    except (KeyError, TypeError, AttributeError):
        return 2  # Validation names the fault.
