"""What a contextual bandit holds about one person, and erasing it."""

from collections.abc import Iterable

from quietarm.live.bandit import Bandit
from quietarm.live.contextual.engine import ContextualEngine
from quietarm.live.results import PersonalData
from quietarm.store.tracker import Name


class Erasing(Bandit):
    """The operator's calls for a person who asks what is held about them, or to be forgotten."""

    _engine: ContextualEngine

    def held_about(self, person: Name) -> PersonalData:
        """What is held under a person's id. It is for the operator only.

        Args:
            person: The id that was given to `decide` as `person`.
        """
        return PersonalData(*self.tracker.held_about(person))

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
        return PersonalData(*self.tracker.erase(person, ids))
