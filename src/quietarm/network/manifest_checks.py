"""Whether a manifest describes a federation that can work."""

from collections import Counter
from itertools import pairwise
from typing import TYPE_CHECKING

from quietarm.errors import InvalidInput

if TYPE_CHECKING:
    from quietarm.network.manifest import Manifest


def check_manifest(manifest: "Manifest") -> None:
    """Refuse values that do not fit together."""
    manifest.vector_size  # noqa: B018 (it refuses a policy that cannot learn the model)
    _check_parties(manifest)
    _check_quorum(manifest)
    _check_amendments(manifest)
    if manifest.coordinator is None:
        _check_links(manifest)
    elif manifest.links or manifest.hops:
        raise InvalidInput("links and hops are for peers. Take them or [coordinator] out.")
    elif manifest.coordinator.address is None:
        raise InvalidInput('[coordinator] has no address. Add address = "host:port".')


def _check_parties(manifest: "Manifest") -> None:
    if len(manifest.members) < 2:
        raise InvalidInput("A federation needs at least two [[members]].")
    for field in ("name", "signs_as", "masks_as"):
        counts = Counter(getattr(party.keys, field) for party in manifest.parties)
        for party in manifest.parties:
            if counts[getattr(party.keys, field)] > 1:
                raise InvalidInput(
                    f"The name or a key of {party.name} is used twice. Each member and the "
                    "coordinator need keys of their own."
                )
    for member in manifest.members:
        if not member.joins <= manifest.last_sync(member) <= manifest.schedule.syncs:
            raise InvalidInput(
                f"{member.name} joins at sync {member.joins} and leaves after sync "
                f"{manifest.last_sync(member)}. Put them in order, within 1 to "
                f"{manifest.schedule.syncs}."
            )


def _check_quorum(manifest: "Manifest") -> None:
    for sync in range(1, manifest.schedule.syncs + 1):
        members, quorum = manifest.members_at(sync), manifest.in_force(sync).quorum
        if manifest.secure and quorum <= manifest.colluders:
            raise InvalidInput(
                f"With a quorum of {quorum} and {manifest.colluders} colluding, a sum might hold "
                "no honest site's noise. Raise quorum, add members, or lower colluders."
            )
        if len(members) < quorum:
            raise InvalidInput(
                f"Sync {sync} has {len(members)} members, fewer than the quorum of "
                f"{quorum}. Lower quorum, or change joins and leaves."
            )


def _check_amendments(manifest: "Manifest") -> None:
    firsts = [amendment.first_sync for amendment in manifest.amendments]
    if firsts != sorted(firsts) or max(firsts, default=0) > manifest.schedule.syncs:
        raise InvalidInput(
            f"An amendment must begin at a sync from that of the one before to the last, "
            f"{manifest.schedule.syncs}. Change --from-sync, or raise syncs and move the end."
        )
    for before, after in pairwise(each.model.arms or [] for each in manifest.versions):
        if after[: len(before)] != before or bool(before) != bool(after):
            raise InvalidInput(
                "An amendment can only add arms, after those that there are. "
                "To stop using an arm, pause it at each site."
            )


def _check_links(manifest: "Manifest") -> None:
    if not manifest.links:
        raise InvalidInput('Add a [coordinator], or links = [["a", "b"], ...] between peers.')
    for one, other in manifest.links:
        if manifest.member(one) is manifest.member(other):
            raise InvalidInput(f"links joins {one} to itself. Take that link out.")
    for member in manifest.members:
        if member.address is None:
            raise InvalidInput(f'{member.name} is a peer. Give it address = "host:port".')
        if not manifest.graph[member.name]:
            raise InvalidInput(f"{member.name} has no link. Add one to links.")
    if not manifest.secure:
        return
    if manifest.hops:
        raise InvalidInput(
            'Masks cancel only over a whole roster. Drop hops, or set aggregation = "plain".'
        )
    for sync in sorted({1} | {m.leaves + 1 for m in manifest.members if m.leaves}):
        # A member that has left relays nothing; one that has yet to join may run already.
        staying = [member.name for member in manifest.members if member.may_read(sync)]
        if staying and len(manifest.distances(staying[0], among=staying)) < len(staying):
            raise InvalidInput(f"At sync {sync}, links do not connect all members. Add some.")
