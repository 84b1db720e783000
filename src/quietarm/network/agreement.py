"""Holding a store to the terms that it was made under, and keeping each manifest that it ran."""

import json
from typing import Any

from quietarm._checks import differences, shown
from quietarm.errors import InvalidInput, UnsafeUse
from quietarm.network.manifest import Manifest
from quietarm.spec.load import validated
from quietarm.store.tracker import DecisionTracker

MANIFESTS, SITE_TERMS = "manifest/", "site/terms"
AMENDABLE = (
    "An amendment may add arms, move the end, and change the quorum, members, keys, addresses and "
    "links. For other changes start a new federation, with new stores."
)


class WeakerGuarantee(UnsafeUse, InvalidInput):
    """A changed manifest would protect a site's people less than the one that it agreed to."""


def check_same_terms(agreed: dict[str, Any], offered: dict[str, Any], *, source: str) -> None:
    """Refuse terms that differ from those agreed, and say so if they are weaker."""
    if reason := _weakening(agreed, offered):
        raise WeakerGuarantee(
            f"{source} {reason}, which would weaken the guarantee that people were given. "
            "Keep the earlier value."
        )
    for key in agreed | offered:
        if agreed.get(key) != offered.get(key) and key != "format":
            found = differences({key: agreed.get(key)}, {key: offered.get(key)})
            raise InvalidInput(
                f"{source} changes {key}, and not by an amendment from `quietarm federation "
                f"manifest --amend`. Against the agreed terms, {found}. {AMENDABLE}"
            )


def _weakening(agreed: dict[str, Any], offered: dict[str, Any]) -> str | None:
    then, now = (terms | terms["privacy"] for terms in (agreed, offered))
    secure = now["aggregation"] == "secure"
    if secure and then["aggregation"] == "plain":
        return "changes aggregation from plain to secure, so that a site relies on others' noise"
    for key in ("epsilon", "delta"):
        if now[key] > then[key]:
            return f"changes privacy: it raises {key} from {then[key]:g} to {now[key]:g}"
    if now["visits"] < then["visits"]:
        return f"changes privacy: it lowers visits from {then['visits']} to {now['visits']}"
    if secure and now["colluders"] < then["colluders"]:
        return f"lowers colluders from {then['colluders']} to {now['colluders']}"
    if secure and now["quorum"] < then["quorum"]:
        return (
            f"lowers the quorum from {then['quorum']} to {now['quorum']} for syncs whose noise "
            "was shared among more sites"
        )
    return None


def check_site_store(stored: bytes | None, manifest: Manifest, name: str) -> None:
    """Refuse a store whose `SITE_TERMS` are another member's, or not this manifest's."""
    if stored is None:
        return
    terms = json.loads(stored)
    if (owner := terms.pop("site")) != name:
        raise InvalidInput(
            f"The store was made with another site: {shown(owner)}. Open it with that name, or "
            "start a new store."
        )
    check_same_terms(terms, manifest.terms, source=f"{name} refuses the manifest: it")


def kept_manifests(blobs: dict[str, bytes]) -> list[tuple[float, Manifest]]:
    """The manifests among a store's blobs, each with the time of its first use."""
    entries = [json.loads(blob) for name, blob in blobs.items() if name.startswith(MANIFESTS)]
    return [
        (entry["adopted"], validated(json.loads(entry["manifest"]), Manifest, source="The store"))
        for entry in entries
    ]


def adopt_manifest(tracker: DecisionTracker, manifest: Manifest, now: float) -> None:
    """Keep a new manifest with the time of its first use, if it follows from the last one kept."""
    text = manifest.to_json()
    with tracker.untimed:
        names = tracker.blob_names(MANIFESTS)
        for _, last in kept_manifests({name: tracker.blob(name) or b"" for name in names[-1:]}):
            if last.to_json() == text:
                return
            _check_follows(last, manifest, last.schedule.due(now))
        entry = json.dumps({"adopted": now, "manifest": text}).encode()
        tracker.put_blob(f"{MANIFESTS}{len(names) + 1:06}", entry)


def _check_follows(last: Manifest, new: Manifest, due: int) -> None:
    """The first terms are the same. No later past may be rewritten either."""
    remedy = "Use the manifest that it last ran, or one made from that with --amend."
    kept = len(last.amendments)
    if new.amendments[:kept] != last.amendments:
        raise InvalidInput(f"The manifest lacks an amendment that this store has run. {remedy}")
    then = new.versions[kept]
    if then.own_terms | {"format": 0} != last.own_terms | {"format": 0}:
        raise InvalidInput(f"The manifest rewrites an amendment that this store has run. {remedy}")
    keys = {member.name: member.keys for member in then.members}
    for member in last.members:
        # One that had yet to join when the manifest was changed needs no amendment.
        if member.joins <= due and keys.get(member.name) != member.keys:
            raise InvalidInput(
                f"The manifest drops or replaces the keys of {member.name} for syncs that have "
                f"begun, and this store ran them with the earlier keys. {remedy}"
            )
