"""From a plan, which people write, to a manifest, which holds the keys and leaves nothing open."""

from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from quietarm.algorithms.contextual.schedule import PRIVATE_SYNCS
from quietarm.errors import InvalidInput
from quietarm.federation.sharing import default_quorum
from quietarm.network.agreement import AMENDABLE, check_same_terms
from quietarm.network.keys import read_public_keys
from quietarm.network.manifest import Amendment, Manifest, ManifestFields
from quietarm.network.schedule import SyncSchedule
from quietarm.spec.load import expanded, validated


def draft(plan: dict[str, Any], *, source: str, folder: Path) -> Manifest:
    """The manifest for a plan's TOML values, where each `keys` is the path of a NAME.pub file."""
    plan = _with_all_keys(plan, folder)
    plan.setdefault("quorum", _default_quorum(plan))
    if plan.get("format") != 1 and plan.get("policy", "auto") == "auto":
        # Named, so that the federation keeps it when the default changes.
        model = validated(plan, ManifestFields, source=source, folder=folder).model
        plan["policy"] = model.setup().policy
    return validated(plan, Manifest, source=source, folder=folder)


def amend(
    old: Manifest,
    plan: dict[str, Any],
    *,
    source: str,
    folder: Path,
    now: float,
    first_sync: int | None = None,
) -> Manifest:
    """`old` with the changes that a plan makes to it, from `first_sync` on or else the next."""
    plan = {"quorum": old.quorum} | _with_all_keys(plan, folder)
    if plan.get("policy", "auto") == "auto":
        plan["policy"] = old.policy
    due = old.schedule.due(now)
    first = first_sync or max([due + 1, *(each.first_sync for each in old.amendments)])
    if first <= due:
        raise InvalidInput(f"Sync {first} has begun. Use --from-sync {due + 1} or later.")
    wanted = validated(plan, ManifestFields, source=source, folder=folder)
    schedule = old.schedule
    if wanted.schedule.model_dump(exclude={"moments"}) != schedule.model_dump(exclude={"moments"}):
        schedule = wanted.schedule
        if (schedule.end, schedule.syncs) == (old.schedule.end, old.schedule.syncs):
            schedule = SyncSchedule.model_validate(
                schedule.model_dump() | {"moments": old.schedule.moments}
            )
        else:
            schedule = schedule.after(old.schedule.times[: first - 1], now)
    keys = {member.name: member.keys for member in wanted.members}
    former: dict[str, Any] = {
        "former_quorum": wanted.quorum != old.quorum and old.quorum,
        "former_arms": wanted.model.arms != old.model.arms and old.model.arms,
        "former_schedule": schedule is not old.schedule and old.schedule,
        "former_keys": [
            member.keys
            for member in old.members
            if member.joins < first and keys.get(member.name, member.keys) != member.keys
        ],
    }
    amendments = list(old.amendments)
    if changes := {key: value for key, value in former.items() if value}:
        made = datetime.fromtimestamp(int(now), UTC)
        amendments.append(Amendment(first_sync=first, made=made, **changes))
    plan["schedule"] = schedule.model_dump(mode="json")
    plan["amendments"] = [each.model_dump(mode="json") for each in amendments]
    new = validated(plan, Manifest, source=source, folder=folder)
    check_same_terms(old.terms, new.terms, source=source)
    for key in ("start", "spacing"):
        if getattr(new.schedule, key) != getattr(old.schedule, key):
            raise InvalidInput(f"{source} changes schedule.{key}. {AMENDABLE}")
    for sync in range(1, due + 1):
        if new.digest(sync) != old.digest(sync):
            raise InvalidInput(
                f"{source} changes the members of sync {sync}, which has begun. Give a new member "
                f"joins = {due + 1} or later, and keep one that goes, with leaves = {due} or later."
            )
    return new


def _with_all_keys(plan: dict[str, Any], folder: Path) -> dict[str, Any]:
    plan = dict(plan)
    if isinstance(plan.get("members"), list):
        plan["members"] = [_with_keys(member, folder) for member in plan["members"]]
    if "coordinator" in plan:
        plan["coordinator"] = _with_keys(plan["coordinator"], folder)
    return plan


def _with_keys(party: Any, folder: Path) -> Any:
    if isinstance(party, dict) and isinstance(party.get("keys"), str):
        path = folder / Path(expanded(party["keys"])).expanduser()
        return party | {"keys": read_public_keys(path).model_dump()}
    return party


def _default_quorum(plan: dict[str, Any]) -> int:
    """For the sync with the fewest members. A plain sum is safe at any size."""
    if plan.get("aggregation") == "plain":
        return 1
    try:
        spans = [(m.get("joins", 1), m.get("leaves", float("inf"))) for m in plan["members"]]
        last = plan["schedule"].get("syncs", PRIVATE_SYNCS)
        changes = {1} | {leaves + 1 for _, leaves in spans if leaves < last}
        fewest = min(sum(joins <= sync <= leaves for joins, leaves in spans) for sync in changes)
        return default_quorum(fewest, plan.get("colluders", 1))
    except (KeyError, TypeError, AttributeError):
        return 2  # Validation names the fault.
