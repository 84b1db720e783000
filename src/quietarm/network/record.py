"""What a site's or a coordinator's store shows of its federation, for a privacy officer."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from quietarm.errors import InvalidInput
from quietarm.live.lists import has_lists
from quietarm.live.status import open_for_reading
from quietarm.network import describe
from quietarm.network.agreement import MANIFESTS, SITE_TERMS, check_same_terms, kept_manifests
from quietarm.network.contribution import with_store_caveats
from quietarm.network.manifest import Manifest, read_manifest
from quietarm.network.message_store import MESSAGES, TIMES
from quietarm.network.messages import HEADER, Kind
from quietarm.privacy.guarantee import Guarantee
from quietarm.store.opening import has_histories, read_blobs, read_settings
from quietarm.store.tracker import Store

_CONTENTS = {
    Kind.OFFER: "a random number",
    Kind.ROSTER: "the sites that offered",
    Kind.SUM: "the noisy sums of all sites on the roster, added up",
}


@dataclass(frozen=True)
class FederationRecord:
    """`facts` are JSON values. They follow from manifests and messages, and from no person."""

    facts: dict[str, Any]
    guarantee: Guarantee


def read_record(store: Store, manifest: Path | None = None) -> FederationRecord:
    """Look at a store without changing it. `manifest` is for one that holds none itself."""
    settings = read_settings(store) or {}
    blobs = read_blobs(store, MANIFESTS, MESSAGES, TIMES, SITE_TERMS)
    if settings.get("kind") != "coordinator" and SITE_TERMS not in blobs:
        raise InvalidInput("This is not the store of a site or a coordinator. Check its path.")
    terms = json.loads(blobs[SITE_TERMS]) if SITE_TERMS in blobs else settings
    history = kept_manifests(blobs) or [(0.0, _given_manifest(manifest, terms))]
    latest = history[-1][1]
    if site := terms.get("site"):
        histories = has_histories(store)
        with open_for_reading(store) as bandit, bandit.tracker.reading as tracker:
            guarantee = with_store_caveats(bandit.guarantee, tracker)
            held = _held_at_a_site(bandit.settings, has_lists(tracker), histories)
    else:
        guarantee = describe.guarantee_of(latest)
        held = ["Nothing. A coordinator receives only noisy sums over many people."]
    party = site or (latest.coordinator and latest.coordinator.name)
    summary = describe.summary(latest)
    facts = {
        "federation": latest.name,
        "party": party,
        "role": "site" if site else "coordinator",
        **{key: summary[key] for key in ("fingerprint", "aggregation", "quorum", "colluders")},
        "coordinator": summary["coordinator"],
        "members": [
            {
                "name": member.name,
                "first_sync": member.joins,
                "last_sync": latest.last_sync(member),
                "key": member.keys.signs_as[:8].hex(),
            }
            for member in latest.members
        ],
        "amendments": _amendments(history),
        "guarantee": guarantee.as_dict(),
        "messages": [
            _message(name.removeprefix(MESSAGES), blobs, latest)
            for name in blobs
            if name.startswith(MESSAGES)
        ],
        "held_about_a_person": held,
    }
    return FederationRecord(facts, guarantee)


def _given_manifest(path: Path | None, terms: dict[str, Any]) -> Manifest:
    if path is None:
        raise InvalidInput(
            "This store was last used by quietarm 0.1, which kept no manifest in it. "
            "Name the manifest with --manifest."
        )
    manifest = read_manifest(path)
    agreed = {key: terms.get(key) for key in manifest.terms}
    check_same_terms(agreed, manifest.terms, source=str(path))
    return manifest


def _amendments(history: list[tuple[float, Manifest]]) -> list[dict[str, Any]]:
    """Those that were made before this store was, and then each manifest that it took on."""
    _, before = history[0]
    found = [each | {"adopted": None, "fingerprint": None} for each in describe.amendments(before)]
    for adopted, manifest in history[1:]:
        new = manifest.amendments[len(before.amendments) :]
        found.append(
            {
                "first_sync": new[0].first_sync if new else None,
                "made": new[0].made.isoformat() if new else None,
                "changes": describe.changes(before, manifest),
                "adopted": describe.iso(adopted),
                "fingerprint": manifest.fingerprint,
            }
        )
        before = manifest
    return found


def _message(place: str, blobs: dict[str, bytes], manifest: Manifest) -> dict[str, Any]:
    raw, sender = blobs[MESSAGES + place], place.rpartition("/")[2]
    code, sync = HEADER.unpack_from(raw)[2:4]
    time = float(blobs[TIMES + place]) if TIMES + place in blobs else None
    kind = Kind(code)
    share = "one site's noisy sums" + (", under masks" if manifest.secure else "")
    return {
        "sync": sync,
        "kind": str(kind),
        "from": sender,
        "to": _recipients(kind, sync, sender, manifest),
        "time": time and describe.iso(time),
        "bytes": len(raw),
        "content": _CONTENTS.get(kind, share),
    }


def _recipients(kind: Kind, sync: int, sender: str, manifest: Manifest) -> list[str]:
    """Everyone whom the protocol lets have a message, now or on joining."""
    readers = [each.name for each in manifest.members if each.may_read(sync)]
    if hub := manifest.coordinator:
        if kind == Kind.OFFER or (kind == Kind.SHARE and manifest.secure):
            return [hub.name]
        readers = [hub.name, *readers]
    elif sender in manifest.graph:
        readers = [name for name in readers if name in manifest.distances(sender)]
    return [name for name in readers if name != sender]


def _held_at_a_site(settings: Any, lists: bool, histories: bool) -> list[str]:
    held = [
        "If the site was told who they are: a keyed hash of their id, with their number of visits. "
        "It stays, since it enforces the limit on visits.",
        "While a decision is open: their features and what they were given"
        + (", and their answer until its deadline" if settings.deadline else "")
        + ". This can be erased.",
        "For the next 100,000 decisions: a keyed hash of their answer and, if the call had a key, "
        "the reply. They stay, so that a repeated call is not counted twice.",
        "Their part of the sums of their batch. The store holds what the site sent, and enough of "
        "its noise to work exact sums out, which for a batch of one is that person's data. This "
        "cannot be erased. Outside the store, the guarantee covers it.",
    ]
    if settings.returning == "same":
        held.insert(1, "Under that hash, the id of their latest decision. This can be erased.")
    if settings.log:
        held.insert(
            -2, "In the operator's log: their features, arm and answer. This can be erased."
        )
    if lists:
        held.append("On each named list, under their hash: their offer. This can be erased.")
    if histories or settings.window:
        held.append(
            "Under their hash: a hash of each event that was taken, and with a window the time of "
            "their latest closed decision. These can be erased."
        )
    return held
