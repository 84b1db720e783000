"""What a contextual bandit holds about one person, and erasing it."""

from collections.abc import Iterable

import numpy as np

from quietarm._values import identifier
from quietarm.errors import InvalidInput
from quietarm.live.bandit import Bandit
from quietarm.live.contextual.engine import ContextualEngine
from quietarm.live.results import PersonalData
from quietarm.store.batches import checked_ids
from quietarm.store.tags import ERASED, tag_of
from quietarm.store.tracker import Name


class Erasing(Bandit):
    """The operator's calls for a person who asks what is held about them, or to be forgotten."""

    _engine: ContextualEngine

    def held_about(self, person: Name) -> PersonalData:
        """What is held under a person's id. It is for the operator only.

        Args:
            person: The id that was given to `decide` as `person`.
        """
        hashed = self.tracker.hashed(identifier(person), "person")
        with self.tracker.untimed:
            return self._find(hashed, set())

    def erase(self, person: Name | None = None, *, ids: Iterable[int] = ()) -> PersonalData:
        """Erase a person's features, answers and rows of the log, and say what there was.

        Their open decisions still close when they would have, so nobody else sees a change, but
        nothing is learnt from them, and a readout counts them as unanswered. The count of their
        visits stays, under a keyed hash. So does their part of sums already made, and under a
        budget what an open decision will cost.

        Args:
            person: The id that was given to `decide` as `person`.
            ids: More decisions to erase, such as those that were made without `person`.
        """
        tracker, named = self.tracker, checked_ids(ids)
        if person is None and not named:
            raise InvalidInput("Say whom to erase: pass person, or the ids of their decisions.")
        hashed = None if person is None else tracker.hashed(identifier(person), "person")
        with tracker.untimed:
            tracker.check_issued(named)
            found, records = self._find(hashed, set(named)), tracker.records
            for id, ticket in records.unclosed():
                if id in found.open:
                    records.replace_open(id, self._blank(ticket), self._engine.budget is not None)
            latest = 0 if person is None else tracker.forget_offer(identifier(person))
            records.forget_answers(sorted({*found.logged, *named, latest} - {0, *found.open}))
        return found

    def _find(self, hashed: bytes | None, named: set[int]) -> PersonalData:
        def theirs(rows: Iterable[tuple[int, bytes]]) -> tuple[int, ...]:
            tags = (tag_of(hashed),) if hashed else ()
            return tuple(sorted(id for id, ticket in rows if id in named or ticket.endswith(tags)))

        records = self.tracker.records
        visits = records.visits([hashed])[hashed] if hashed else 0
        logged = ((entry.id, entry.ticket) for entry in records.log())
        return PersonalData(visits, theirs(records.unclosed()), theirs(logged))

    def _blank(self, ticket: bytes) -> bytes:
        """A ticket with no features and no probability. Money and a holdout need its role."""
        blank, kept = np.zeros(self._engine.width), self._engine.booked
        if self._engine.budget or self._engine.holdout:
            blank[kept] = np.frombuffer(ticket, count=len(blank))[kept]
        return blank.tobytes() + ERASED
