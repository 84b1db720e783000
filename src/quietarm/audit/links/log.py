"""A log of messages with no direction, and the true links to judge an audit by."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from quietarm._checks import shown, suggestion
from quietarm.errors import InvalidInput


@dataclass(frozen=True)
class MessageLog:
    """A row for each message that a member sent or received.

    Attributes:
        members: The members' names.
        who: Each message's member, as a place in `members`.
        seconds: Each message's time.
        sizes: Each message's bytes.
    """

    members: tuple[str, ...]
    who: np.ndarray
    seconds: np.ndarray
    sizes: np.ndarray

    def __post_init__(self) -> None:
        if (count := len(self.members)) < 2:
            raise InvalidInput(
                f"The log has {count} member{'' if count == 1 else 's'}. "
                "A link audit needs the messages of at least two."
            )
        if not np.isfinite(self.seconds).all():
            raise InvalidInput("The log has times that are not finite. Fix or drop those rows.")
        if not (np.isfinite(self.sizes) & (self.sizes >= 0)).all():
            raise InvalidInput("The log has sizes that are negative or not finite. Fix those rows.")

    @classmethod
    def of(cls, members: Sequence[object], seconds: object, sizes: object) -> "MessageLog":
        """A log from its three columns.

        Args:
            members: The name of the member who sent or received each message.
            seconds: Each message's time.
            sizes: Each message's bytes.
        """
        names, who = np.unique(np.asarray(members, dtype=str), return_inverse=True)
        return cls(tuple(names.tolist()), who, np.asarray(seconds, float), np.asarray(sizes, float))

    def pairs(self, links: Iterable[tuple[object, object]]) -> np.ndarray:
        """Each link in both directions, once, as sorted rows (member, partner) of indices.

        Args:
            links: Pairs of members' names.
        """
        index = {name: position for position, name in enumerate(self.members)}
        found = set()
        for link in links:
            for name in map(str, link):
                if name not in index:
                    raise InvalidInput(
                        f"The true links name {shown(name)}, who is not in the log. "
                        + suggestion(name, index)
                    )
            first, second = (index[str(name)] for name in link)
            if first != second:
                found |= {(first, second), (second, first)}
        if not found:
            raise InvalidInput("The true links join no two members. List some, or leave them out.")
        return np.array(sorted(found))
