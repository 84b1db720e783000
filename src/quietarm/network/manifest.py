"""The manifest: all that the members agree on, of which each keeps its own copy.

Its values are those of today, and each amendment keeps the ones that it replaced. A message is
bound to the terms and the members that were in force at its sync, so no amendment of later syncs
makes it void. The first *terms* identify the federation, to stores and in requests.
"""

import hashlib
import json
import os
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import AwareDatetime, Field, model_validator

from quietarm._checks import shown, suggestion
from quietarm.errors import InvalidInput
from quietarm.network.keys import Keys, PublicKeys
from quietarm.network.manifest_checks import check_manifest
from quietarm.network.model import LATER_KEYS, ModelSection
from quietarm.network.parties import Member, Party
from quietarm.network.schedule import SyncSchedule
from quietarm.spec.common import Count, Name, PrivacySection
from quietarm.spec.load import Spec, validated

FORMAT = 2
# What a manifest of format 1 means. It has no policy, and no amendments but of members.
FIRST_POLICY = "toeplitz-thompson"


class Amendment(Spec):
    """A change from `first_sync` on, with the values that held until then."""

    first_sync: Count
    made: AwareDatetime
    former_quorum: Count | None = None
    former_arms: list[Name] | None = None
    former_schedule: SyncSchedule | None = None
    former_keys: list[PublicKeys] = Field(default_factory=list)


class ManifestFields(Spec):
    """A manifest's values, each checked by itself."""

    format: Literal[1, 2] = 1
    name: str = Field(min_length=1, max_length=200)
    aggregation: Literal["secure", "plain"] = "secure"
    colluders: Count = 1
    quorum: Count
    hops: Count | None = None
    policy: str | None = None
    privacy: PrivacySection
    model: ModelSection
    schedule: SyncSchedule
    coordinator: Party | None = None
    members: list[Member]
    links: list[tuple[str, str]] = Field(default_factory=list)
    amendments: list[Amendment] = Field(default_factory=list)


class Manifest(ManifestFields):
    """A federation. It has a `coordinator`, or else `links` along which its members relay."""

    @model_validator(mode="after")
    def _is_workable(self) -> Self:
        check_manifest(self)
        return self

    @cached_property
    def versions(self) -> list["Manifest"]:
        """This manifest as it was at first, and after each amendment."""
        if not self.amendments:
            return [self]
        *earlier, last = self.amendments
        former = {keys.name: keys for keys in last.former_keys}
        model: dict[str, Any] = self.model.arguments() | {
            "arms": last.former_arms or self.model.arms
        }
        values: dict[str, Any] = dict(self) | {
            "amendments": earlier,
            "quorum": last.former_quorum or self.quorum,
            "model": ModelSection(**model),
            "schedule": last.former_schedule or self.schedule,
            "members": [
                member.model_copy(update={"keys": former.get(member.name, member.keys)})
                for member in self.members
            ],
        }
        fields = {name: values[name] for name in Manifest.model_fields}
        return [*Manifest.model_construct(**fields).versions, self]

    def in_force(self, sync: int) -> "Manifest":
        """The version that governs a sync. Sync 0, which requests carry, has the latest."""
        begun = sum(amendment.first_sync <= sync for amendment in self.amendments)
        return self.versions[begun] if sync else self

    @cached_property
    def vector_size(self) -> int:
        """The numbers in a share or a sum."""
        return self.model.setup(self.policy or FIRST_POLICY).size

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

    def roster_writer(self, sync: int) -> Party:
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

    def values(self) -> dict[str, Any]:
        """The manifest as JSON values, in the earliest format that can hold it."""
        values = self.model_dump(mode="json")
        values["format"] = 2 if self.policy or self.amendments else 1
        later = [(values, "policy"), (values, "amendments"), (values["schedule"], "moments")]
        later += [(values["model"], key) for key in LATER_KEYS]
        for table, key in later:
            if not table[key]:
                del table[key]
        return values

    @cached_property
    def own_terms(self) -> dict[str, Any]:
        """The model, the noise and the clock of this version, as JSON values."""
        unbound = ("coordinator", "members", "links", "amendments")
        terms = {key: value for key, value in self.values().items() if key not in unbound}
        return terms | {"model": self.model.terms()}

    @property
    def terms(self) -> dict[str, Any]:
        """The first version's terms, which stay the same through all amendments."""
        return self.versions[0].own_terms

    @cached_property
    def _digests(self) -> dict[int, bytes]:
        return {0: _digest(self.terms)}

    def digest(self, sync: int) -> bytes:
        """What a message of this sync is bound to. Sync 0 stands for the first terms alone."""
        if sync not in self._digests:
            version = self.in_force(sync)
            keys = [version.member(each.name).keys.model_dump() for each in self.members_at(sync)]
            self._digests[sync] = _digest([version.own_terms, keys])
        return self._digests[sync]

    @property
    def fingerprint(self) -> str:
        """A hash of the whole manifest, for members to compare by another channel."""
        return _digest([self.terms, self.values()])[:16].hex(" ", 2)

    def keys_of(self, party: Party, path: str | os.PathLike[str]) -> Keys:
        """The private keys in a file, which must be this party's."""
        keys = Keys(Path(path))
        if keys.public != party.keys:
            raise InvalidInput(
                f"{path} does not hold the keys that the manifest lists for {party.name}. "
                "Use the NAME.key that was made together with its NAME.pub."
            )
        return keys

    def to_json(self) -> str:
        """The text of a manifest file."""
        written = self.model_copy(update={"format": self.values()["format"]})
        unused = None if self.amendments else {"amendments"}
        return written.model_dump_json(indent=2, exclude_none=True, exclude=unused) + "\n"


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
    if written_as not in range(1, FORMAT + 1):
        raise InvalidInput(
            f"{path} has format {shown(written_as)}, and this quietarm reads up to {FORMAT}. "
            "Upgrade it."
        )
    return validated(settings, Manifest, source=str(path))


def _digest(values: Any) -> bytes:
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).digest()
