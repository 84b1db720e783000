"""A manifest in words, for a member to read before it agrees."""

from datetime import UTC, datetime
from typing import Any

from quietarm.live.contextual.remote import RemoteSite
from quietarm.network.manifest import Manifest
from quietarm.network.parties import Member
from quietarm.network.site import bandit_settings
from quietarm.privacy.guarantee import Guarantee


def guarantee_of(manifest: Manifest) -> Guarantee:
    """The record that each site's own calibration gives."""
    return RemoteSite(**bandit_settings(manifest)).guarantee


def summary(manifest: Manifest) -> dict[str, Any]:
    """The manifest's facts, as JSON values."""
    return {
        "fingerprint": manifest.fingerprint,
        **manifest.terms,
        "coordinator": manifest.coordinator and manifest.coordinator.name,
        "members": [{"name": m.name} | m.model_dump(exclude={"keys"}) for m in manifest.members],
        "links": manifest.links,
        "sync_times": [_moment(time).isoformat() for time in manifest.schedule.times],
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
        "Members": ", ".join(map(_member, manifest.members)),
        "Coordinator": hub and f"{hub.name} at {hub.address}",
        "Links": links and links + (f"; at most {manifest.hops} hops" if manifest.hops else ""),
        "Aggregation": f"{manifest.aggregation}, with a quorum of {manifest.quorum}",
        "Features": features,
        "Arms": model.arms and ", ".join(map(repr, model.arms)),
        "Syncs": f"{schedule.syncs}, from {_when(times[0])} to {_when(times[-1])}",
        "Next sync": f"{due + 1}, at {_when(times[due])}"
        if due < schedule.syncs
        else "none, as the schedule has ended",
    }
    lines = [f"{label + ':':13}{fact}" for label, fact in facts.items() if fact]
    return "\n".join([*lines, "", str(guarantee_of(manifest))])


def _member(member: Member) -> str:
    span = [f"from sync {member.joins}"] * (member.joins > 1)
    span += [f"until sync {member.leaves}"] * bool(member.leaves)
    return f"{member.name} ({' '.join(span)})" if span else member.name


def _moment(time: float) -> datetime:
    return datetime.fromtimestamp(time, UTC)


def _when(time: float) -> str:
    return f"{_moment(time):%Y-%m-%d %H:%M:%S} UTC"
