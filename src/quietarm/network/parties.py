"""The parties that a manifest names, and where they listen."""

import re
from typing import Annotated

from pydantic import AfterValidator

from quietarm._checks import shown
from quietarm.errors import InvalidInput
from quietarm.network.keys import PublicKeys
from quietarm.spec.common import Count
from quietarm.spec.load import Spec


def host_and_port(address: str) -> tuple[str, int]:
    """The parts of "host:port" or "[IPv6]:port".

    >>> host_and_port("[::1]:8443")
    ('::1', 8443)
    """
    pattern = r"(?:((?:[\w-]{1,63}\.)*[\w-]{1,63})|\[([0-9A-Fa-f:.]+)\]):([0-9]{1,5})"
    match = re.fullmatch(pattern, address, re.ASCII) if isinstance(address, str) else None
    if not match or not 0 < int(match[3]) < 2**16:
        raise InvalidInput(
            f'{shown(address)} is not an address. Write it as "hub.example.org:8443".'
        )
    return match[1] or match[2], int(match[3])


def _checked_address(address: str) -> str:
    host_and_port(address)
    return address


class Party(Spec):
    """The coordinator or a member. One that others connect to has an address."""

    keys: PublicKeys
    address: Annotated[str, AfterValidator(_checked_address)] | None = None

    @property
    def name(self) -> str:
        """The name that its keys were made for."""
        return self.keys.name


class Member(Party):
    """A site, which takes part from sync `joins` to sync `leaves`, both included."""

    joins: Count = 1
    leaves: Count | None = None

    def takes_part(self, sync: int) -> bool:
        """Whether it may contribute to this sync."""
        return self.joins <= sync and self.may_read(sync)

    def may_read(self, sync: int) -> bool:
        """Whether it is given this sync's result. A joiner is given all the earlier ones."""
        return self.leaves is None or sync <= self.leaves
