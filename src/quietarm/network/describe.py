"""A manifest in words, for a member to read before it agrees."""

from collections.abc import Callable
from datetime import UTC, datetime
from itertools import pairwise
from typing import Any

from quietarm.federation.sharing import no_gain_note
from quietarm.live.contextual.remote import RemoteSite
from quietarm.network.manifest import FIRST_POLICY, Manifest
from quietarm.network.parties import Member, Party
from quietarm.network.site import bandit_settings
from quietarm.privacy.guarantee import Guarantee
from quietarm.store.clock import dated


def guarantee_of(manifest: Manifest) -> Guarantee:
    """The record that each site's own calibration gives."""
    latest: dict[str, Any] = {"quorum": manifest.quorum, "cost_range": None}
    return RemoteSite(**bandit_settings(manifest) | latest).guarantee


def summary(manifest: Manifest) -> dict[str, Any]:
    """The manifest's facts, as JSON values."""
    return {
        "fingerprint": manifest.fingerprint,
        **manifest.own_terms,
        "coordinator": manifest.coordinator and manifest.coordinator.name,
        "members": [{"name": m.name} | m.model_dump(exclude={"keys"}) for m in manifest.members],
        "links": manifest.links,
        "amendments": amendments(manifest),
        "sync_times": [iso(time) for time in manifest.schedule.times],
        "guarantee": guarantee_of(manifest).as_dict(),
    }


def as_text(manifest: Manifest, now: float) -> str:
    """The same for a terminal."""
    schedule, model, hub = manifest.schedule, manifest.model.built, manifest.coordinator
    due, times = schedule.due(now), schedule.times
    links = ", ".join(f"{one}–{other}" for one, other in manifest.links)
    features = ", ".join(map(repr, model.features.names)) if model.features else f"{model.dim}"
    facts = {
        "Federation": repr(manifest.name),
        "Fingerprint": manifest.fingerprint,
        "Members": ", ".join(map(_party, manifest.members)),
        "Coordinator": hub and f"{hub.name} at {hub.address}",
        "Links": links and links + (f"; at most {manifest.hops} hops" if manifest.hops else ""),
        "Aggregation": f"{manifest.aggregation}, with a quorum of {manifest.quorum}",
        "Policy": manifest.policy or FIRST_POLICY,
        "Features": features,
        "Arms": model.arms and ", ".join(map(repr, model.arms)),
        "Syncs": f"{schedule.syncs}, from {dated(times[0])} to {dated(times[-1])}",
        "Next sync": f"{due + 1}, at {dated(times[due])}"
        if due < schedule.syncs
        else "none, as the schedule has ended",
    }
    lines = [f"{label + ':':13}{fact}" for label, fact in facts.items() if fact]
    lines += [
        f"{'Amended:':13}from sync {each['first_sync']}, {'; '.join(each['changes'])}"
        for each in amendments(manifest)
    ]
    return "\n".join([*lines, "", str(guarantee_of(manifest))])


def amendments(manifest: Manifest) -> list[dict[str, Any]]:
    """Each amendment that the manifest holds, in words."""
    return [
        {"first_sync": each.first_sync, "made": each.made.isoformat(), "changes": changes(*pair)}
        for each, pair in zip(manifest.amendments, pairwise(manifest.versions), strict=True)
    ]


def changes(old: Manifest, new: Manifest) -> list[str]:
    """A phrase for each way in which two manifests of one federation differ."""
    found = [f"adds the arm {arm!r}" for arm in (new.model.arms or [])[len(old.model.arms or []) :]]
    values: dict[str, Callable[[Manifest], Any]] = {
        "quorum": lambda each: each.quorum,
        "end": lambda each: dated(each.schedule.times[-1]),
        "number of syncs": lambda each: each.schedule.syncs,
        "poll": lambda each: each.schedule.poll or "its default",
        "patience": lambda each: each.schedule.patience or "its default",
        "links": lambda each: each.links,
    }
    found += [
        f"changes the {name} from {value(old)} to {value(new)}"
        for name, value in values.items()
        if value(old) != value(new)
    ]
    before, after = ({party.name: party for party in each.parties} for each in (old, new))
    found += [f"removes {name}" for name in before if name not in after]
    for name, party in after.items():
        if (was := before.get(name)) is None:
            found.append(f"admits {_party(party)}")
            continue
        found += [f"replaces the keys of {name}"] * (was.keys != party.keys)
        found += [f"moves {name} to {party.address}"] * (was.address != party.address)
        found += [f"changes {_party(was)} to {_party(party)}"] * (_party(was) != _party(party))
    return found


def advice(manifest: Manifest) -> list[str]:
    """What the writer of a plan should know before the members agree to it."""
    if not manifest.secure or manifest.quorum - manifest.colluders > 1:
        return []
    return [no_gain_note(len(manifest.members), manifest.quorum, manifest.colluders)]


def _party(member: Party) -> str:
    if not isinstance(member, Member):
        return member.name
    span = [f"from sync {member.joins}"] * (member.joins > 1)
    span += [f"until sync {member.leaves}"] * bool(member.leaves)
    return f"{member.name} ({' '.join(span)})" if span else member.name


def iso(time: float) -> str:
    """A reading of the clock, for JSON."""
    return datetime.fromtimestamp(time, UTC).isoformat()
