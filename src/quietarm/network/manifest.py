"""The manifest: all that the members agree on, of which each keeps its own copy.

The *terms* set the model, the noise and the clock, and never change. A message of a sync is bound
to the terms and to the members of that sync. So an amended manifest can add or remove members
from a later sync on, or change addresses and links, and leave earlier messages valid.
"""

import hashlib
import json
import os
from collections import Counter
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import Field, model_validator

from quietarm._checks import shown, suggestion
from quietarm.errors import InvalidInput
from quietarm.network.keys import Keys
from quietarm.network.model import ModelSection
from quietarm.network.parties import Member, Party
from quietarm.network.schedule import Schedule
from quietarm.spec.common import Count, PrivacySection
from quietarm.spec.load import Spec, validated

FORMAT = 1


class Manifest(Spec):
    """A federation. It has a `coordinator`, or else `links` along which its members relay."""

    format: Literal[1] = 1
    name: str = Field(min_length=1, max_length=200)
    aggregation: Literal["secure", "plain"] = "secure"
    colluders: Count = 1
    quorum: Count
    hops: Count | None = None
    privacy: PrivacySection
    model: ModelSection
    schedule: Schedule
    coordinator: Party | None = None
    members: list[Member]
    links: list[tuple[str, str]] = Field(default_factory=list)

    @model_validator(mode="after")
    def _is_workable(self) -> Self:
        self._check_parties()
        self._check_quorum()
        if self.coordinator is None:
            self._check_links()
        elif self.links or self.hops:
            raise InvalidInput("links and hops are for peers. Take them or [coordinator] out.")
        elif self.coordinator.address is None:
            raise InvalidInput('[coordinator] has no address. Add address = "host:port".')
        return self

    def _check_parties(self) -> None:
        if len(self.members) < 2:
            raise InvalidInput("A federation needs at least two [[members]].")
        for field in ("name", "signs_as", "masks_as"):
            counts = Counter(getattr(party.keys, field) for party in self.parties)
            for party in self.parties:
                if counts[getattr(party.keys, field)] > 1:
                    raise InvalidInput(
                        f"The name or a key of {party.name} is used twice. Each member and the "
                        "coordinator need keys of their own."
                    )
        for member in self.members:
            if not member.joins <= self.last_sync(member) <= self.schedule.syncs:
                raise InvalidInput(
                    f"{member.name} joins at sync {member.joins} and leaves after sync "
                    f"{self.last_sync(member)}. Put them in order, within 1 to "
                    f"{self.schedule.syncs}."
                )

    def _check_quorum(self) -> None:
        if self.secure and self.quorum <= self.colluders:
            raise InvalidInput(
                f"With a quorum of {self.quorum} and {self.colluders} colluding, a sum might hold "
                "no honest site's noise. Raise quorum, add members, or lower colluders."
            )
        for sync, members in enumerate(self._members_by_sync, 1):
            if len(members) < self.quorum:
                raise InvalidInput(
                    f"Sync {sync} has {len(members)} members, fewer than the quorum of "
                    f"{self.quorum}. Lower quorum, or change joins and leaves."
                )

    def _check_links(self) -> None:
        if not self.links:
            raise InvalidInput('Add a [coordinator], or links = [["a", "b"], ...] between peers.')
        for one, other in self.links:
            if self.member(one) is self.member(other):
                raise InvalidInput(f"links joins {one} to itself. Take that link out.")
        for member in self.members:
            if member.address is None:
                raise InvalidInput(f'{member.name} is a peer. Give it address = "host:port".')
            if not self.graph[member.name]:
                raise InvalidInput(f"{member.name} has no link. Add one to links.")
        if not self.secure:
            return
        if self.hops:
            raise InvalidInput(
                'Masks cancel only over a whole roster. Drop hops, or set aggregation = "plain".'
            )
        for sync in sorted({1} | {m.leaves + 1 for m in self.members if m.leaves}):
            # A member that has left relays nothing; one that has yet to join may run already.
            staying = [member.name for member in self.members if member.may_read(sync)]
            if staying and len(self.distances(staying[0], among=staying)) < len(staying):
                raise InvalidInput(f"At sync {sync}, links do not connect all members. Add some.")

    @property
    def secure(self) -> bool:
        """Whether sites mask their vectors and share one noise."""
        return self.aggregation == "secure"

    @property
    def has_rosters(self) -> bool:
        """False for peers who each add the full noise, and so need to agree on nothing."""
        return self.secure or self.coordinator is not None

    @cached_property
    def parties(self) -> list[Party]:
        """The members, and the coordinator if there is one."""
        return [*self.members, *filter(None, [self.coordinator])]

    @cached_property
    def signers(self) -> dict[bytes, Party]:
        """Each party by the key that it signs with."""
        return {party.keys.signs_as: party for party in self.parties}

    @cached_property
    def _by_name(self) -> dict[str, Member]:
        return {member.name: member for member in self.members}

    def member(self, name: str) -> Member:
        """The member with this name."""
        if not isinstance(name, str) or name not in self._by_name:
            raise InvalidInput(
                f"No member is named {shown(name)}. {suggestion(name, self._by_name)}"
            )
        return self._by_name[name]

    @cached_property
    def _members_by_sync(self) -> list[list[Member]]:
        ordered = sorted(self.members, key=lambda member: member.name)
        syncs = range(1, self.schedule.syncs + 1)
        return [[member for member in ordered if member.takes_part(sync)] for sync in syncs]

    def members_at(self, sync: int) -> list[Member]:
        """The members who take part in a sync, in the order of their names."""
        return self._members_by_sync[sync - 1]

    def last_sync(self, member: Member) -> int:
        """The last sync in which a member takes part."""
        return member.leaves or self.schedule.syncs

    def chair(self, sync: int) -> Party:
        """Who writes a sync's roster: the coordinator, or else each member in turn."""
        members = self.members_at(sync)
        return self.coordinator or members[(sync - 1) % len(members)]

    @cached_property
    def graph(self) -> Any:
        """The members' names and their links, as a NetworkX graph."""
        import networkx

        graph = networkx.Graph(self.links)
        graph.add_nodes_from(self._by_name)
        return graph

    def distances(self, name: str, *, among: list[str] | None = None) -> dict[str, int]:
        """The number of links to each member within `hops` of this one, itself included."""
        import networkx

        graph = self.graph if among is None else self.graph.subgraph(among)
        return networkx.single_source_shortest_path_length(graph, name, self.hops)

    @cached_property
    def terms(self) -> dict[str, Any]:
        """What no amendment may change, as JSON values."""
        terms = self.model_dump(mode="json", exclude={"coordinator", "members", "links"})
        # The model's own settings keep the features' order, which sorted JSON would lose.
        return terms | {"model": self.model.built.settings()}

    @cached_property
    def _digests(self) -> dict[int, bytes]:
        return {0: _digest(self.terms)}

    def digest(self, sync: int) -> bytes:
        """What a message of this sync is bound to. Sync 0 stands for the terms alone."""
        if sync not in self._digests:
            cards = [member.keys.model_dump() for member in self.members_at(sync)]
            self._digests[sync] = _digest([self.terms, cards])
        return self._digests[sync]

    @property
    def fingerprint(self) -> str:
        """A hash of the whole manifest, for members to compare by another channel."""
        return _digest([self.terms, self.model_dump(mode="json")])[:16].hex(" ", 2)

    def keys_of(self, party: Party, path: str | os.PathLike[str]) -> Keys:
        """The private keys in a file, which must be this party's."""
        keys = Keys(Path(path))
        if keys.card != party.keys:
            raise InvalidInput(
                f"{path} does not hold the keys that the manifest lists for {party.name}. "
                "Use the NAME.key that was made together with its NAME.pub."
            )
        return keys

    def to_json(self) -> str:
        """The text of a manifest file."""
        return self.model_dump_json(indent=2, exclude_none=True) + "\n"


def read_manifest(path: str | os.PathLike[str]) -> Manifest:
    """The manifest in a file that `quietarm federation manifest` wrote."""
    try:
        settings = json.loads(Path(path).read_bytes())
        written_as = settings["format"]
    except OSError as error:
        raise InvalidInput(f"{path} cannot be read: {error.strerror}. Check the path.") from None
    except (ValueError, RecursionError, KeyError, TypeError):
        raise InvalidInput(
            f"{shown(str(path))} is not a manifest. `quietarm federation manifest PLAN.toml` "
            "writes one."
        ) from None
    if written_as != FORMAT:
        raise InvalidInput(
            f"{path} has format {shown(written_as)}, and this quietarm reads {FORMAT}. Upgrade it."
        )
    return validated(settings, Manifest, source=str(path))


def _digest(values: Any) -> bytes:
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).digest()
