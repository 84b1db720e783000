"""What a tracker knows of people: their visits, their open offers, and how to erase them."""

from collections.abc import Sequence

from quietarm.store.absorbing import Absorber
from quietarm.store.records import ERASED, EVENT_SIZE, DecisionRecords, Owner

# A person's number of visits, and the ids of their open and their logged decisions.
Found = tuple[int, tuple[int, ...], tuple[int, ...]]


class Visitors:
    """Every person here is a keyed hash, or None for a stranger.

    `visits` is how many the guarantee covers, or None without privacy, when none is counted.
    """

    def __init__(self, records: DecisionRecords, absorber: Absorber, visits: int | None) -> None:
        self._records, self._absorber, self._visits = records, absorber, visits

    def covered(self, people: Sequence[Owner]) -> list[bool]:
        """Whether the guarantee covers one more visit by each in turn."""
        return self._tally(people)[0]

    def count_visits(self, people: Sequence[Owner]) -> None:
        """Count a visit by each."""
        self._records.set_visits(self._tally(people)[1])

    def _tally(self, people: Sequence[Owner]) -> tuple[list[bool], dict[bytes, int]]:
        most, covered = self._visits, [True] * len(people)
        counts: dict[bytes, int] = {}
        if most is not None:
            for row, before in enumerate(self._records.visits(people)):
                if person := people[row]:
                    if (count := counts.get(person, before)) < most:
                        counts[person] = count + 1
                    else:
                        covered[row] = False
        return covered, counts

    def offers(self, people: Sequence[Owner]) -> tuple[list[int], list[int]]:
        """The id for each person, and the rows of those who have no open decision.

        Those rows are given the ids that they will have if they are opened next, in order.
        """
        records = self._records
        latest = records.visits([person and _offer_of(person) for person in people])
        still_open = self._standing(latest)
        known = {person: id for person, id in zip(people, latest, strict=True) if id in still_open}
        ids, new = [], []
        for row, person in enumerate(people):
            if person not in known:
                new.append(row)
            ids.append(known.get(person, records.issued + len(new)))
            if person:
                known[person] = ids[-1]
        return ids, new

    def keep_offers(self, people: Sequence[Owner], ids: Sequence[int]) -> None:
        """Remember whose these new decisions are, for `offers`."""
        pairs = zip(people, ids, strict=False)
        self._records.set_visits({_offer_of(person): id for person, id in pairs if person})

    def _standing(self, ids: Sequence[int]) -> set[int]:
        """Those that are neither closed nor erased. An answer that is held must not show."""
        found = self._records.unclosed(list(set(ids) - {0}))
        return {id for id, record in found.items() if record.owner != ERASED}

    def find(self, person: Owner, named: Sequence[int]) -> Found:
        """What is held about a person, and which of the decisions `named` are open or logged."""
        records = self._records
        visits, still_open, logged = 0, set(records.unclosed(named)), set(records.logged(named))
        if person:
            visits, latest = records.visits([person, _offer_of(person)])
            own, own_logged = records.owned(person)
            # Before version 0.3, a budgeted bandit's only link to a person was their offer.
            still_open |= {*own, *self._standing([latest])}
            logged |= {*own_logged, *records.logged([latest])}
        return visits, tuple(sorted(still_open)), tuple(sorted(logged))

    def events_taken(self, person: Owner) -> int:
        """How many of a person's events are remembered."""
        found = self._records.histories([person] if person else [])
        return sum(len(events) for _, events in found.values()) // EVENT_SIZE

    def erase(self, person: Owner, named: Sequence[int]) -> Found:
        """Erase what `find` finds, and every link to it, and give that."""
        records, found = self._records, self.find(person, named)
        ids = {*found[1], *found[2], *named}
        if person and (latest := records.visits([_offer_of(person)])[0]):
            records.set_visits({_offer_of(person): 0})
            ids.add(latest)
        if person:
            records.forget_history(person)
        still_open = records.unclosed(sorted(ids))
        for id, (ticket, answer, _) in still_open.items():
            self._absorber.erase(id, ticket, answer)
        records.forget_answers(sorted(ids - still_open.keys()))
        return found


def _offer_of(person: bytes) -> bytes:
    """A person's latest id is kept among the counts of visits, under this hash."""
    return person[::-1]
