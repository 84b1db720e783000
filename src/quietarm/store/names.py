"""Keys and people, which a tracker knows by keyed hashes only."""

import hashlib
from collections.abc import Sequence
from numbers import Integral
from typing import Any

from quietarm.errors import Conflict, InvalidInput
from quietarm.store.clock import Timekeeping
from quietarm.store.tags import ERASED

LONGEST_NAME = 256

Name = str | int


class Recognising(Timekeeping):
    """Recognises a repeated call by its key, and a person who comes again."""

    _visits: int | None

    def replay(self, key: Name, request: bytes = b"") -> tuple[int, bytes] | None:
        """The id and reply remembered under a key. It is refused with a different `request`."""
        known = self._records.reply(self.hashed(key, "key"))
        if known and known[0] != self._records.fingerprint(request, known[1]):
            raise Conflict("This key was used for a different request. Use a new key for each.")
        return known[1:] if known else None

    def remember(self, key: Name, request: bytes, id: int, reply: bytes) -> None:
        """Keep a reply for `replay`. A batch keeps its first id and its whole reply."""
        records = self._records
        records.keep_reply(self.hashed(key, "key"), records.fingerprint(request, id), id, reply)

    def covered(self, people: Sequence[Name | None]) -> list[bool]:
        """Whether the guarantee covers one more visit by each in turn. None is a stranger."""
        return self._tally(people)[0]

    def count_visits(self, people: Sequence[Name | None]) -> None:
        """Count a visit by each."""
        self._records.set_visits(self._tally(people)[1])

    def offers(self, people: Sequence[Name | None]) -> tuple[list[int], list[int]]:
        """The id for each person, and the rows of those who have no open decision.

        Those rows are given the ids that they will have if they are opened next, in order.
        """
        records, hashes = self._records, self._offer_hashes(people)
        known = records.visits([person for person in hashes if person])
        known = {person: id for person, id in known.items() if self._is_open(id)}
        ids, new = [], []
        for row, person in enumerate(hashes):
            if person not in known:
                new.append(row)
            ids.append(known.get(person, records.issued + len(new)))
            if person:
                known[person] = ids[-1]
        return ids, new

    def keep_offers(self, people: Sequence[Name | None], ids: Sequence[int]) -> None:
        """Remember whose these new decisions are, for `offers`."""
        pairs = zip(self._offer_hashes(people), ids, strict=False)
        self._records.set_visits({person: id for person, id in pairs if person})

    def forget_offer(self, person: Name) -> int:
        """Unlink a person from their latest decision. Gives its id, or 0 if there was no link."""
        (hashed,) = self._offer_hashes([person])
        if id := self._records.visits([hashed])[hashed]:
            self._records.set_visits({hashed: 0})
        return id

    def _offer_hashes(self, people: Sequence[Name | None]) -> list[bytes]:
        # A person's latest id is kept among the counts of visits, under a hash of its own.
        return [b"" if each is None else self.hashed(each, "person")[::-1] for each in people]

    def _is_open(self, id: int) -> bool:
        records = self._records
        if self.deadline and id <= records.closed:
            return False
        ticket = records.waiting(id)
        if ticket is None and self.deadline:  # an answer that is held must not show
            ticket = (records.answered(id) or (0, None))[1]
        return ticket is not None and not ticket.endswith(ERASED)

    def _tally(self, people: Sequence[Name | None]) -> tuple[list[bool], dict[bytes, int]]:
        hashes = [None if person is None else self.hashed(person, "person") for person in people]
        if self._visits is None:
            return [True] * len(hashes), {}
        visits, covered = self._records.visits([person for person in hashes if person]), []
        for person in hashes:
            covered.append(not person or visits[person] < self._visits)
            if person and covered[-1]:
                visits[person] += 1
        return covered, visits

    def hashed(self, name: Any, place: str) -> bytes:
        """The keyed hash that the records keep in place of a key or a person's id."""
        if isinstance(name, Integral) and not isinstance(name, bool) and abs(int(name)) < 2**256:
            name = str(name)
        if not isinstance(name, str) or not 0 < len(name) <= LONGEST_NAME:
            raise InvalidInput(
                f"{place} must be an integer, or text of 1 to {LONGEST_NAME} characters."
            )
        data = f"{place}:{name}".encode(errors="surrogatepass")
        return hashlib.blake2b(data, key=self._records.secret, digest_size=16).digest()
