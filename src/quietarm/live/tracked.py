"""The calls that a bandit hands straight to its tracker."""

from typing import Any, Self

from quietarm.store.tracker import DecisionTracker


class Tracked:
    """What bandits with a tracker have in common."""

    tracker: DecisionTracker

    def cancel(self, id: int) -> None:
        """Settle a decision that will get no answer to the declared default.

        Args:
            id: The decision's id.
        """
        with self.tracker.untimed:
            self.tracker.cancel(id)

    def confirm_clock(self) -> None:
        """Declare that this machine's clock is right, and make it the campaign's time.

        This is the way on after `WrongClock`, and the way back after a clock has run fast. Overdue
        decisions close, and none stays open for longer than one deadline from now.
        """
        self.tracker.confirm_clock()

    def close(self) -> None:
        """Let go of the store, if there is one. Everything acknowledged is already in it."""
        self.tracker.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def __reduce_ex__(self, protocol: Any) -> Any:
        self.tracker.check_copy()
        return super().__reduce_ex__(protocol)
