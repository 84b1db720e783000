"""Exceptions a user can act on. Each message names the place, the cause and the remedy."""

from collections.abc import Mapping
from types import MappingProxyType


class QuietarmError(Exception):
    """The base of every deliberate error. A call refused with one changes nothing."""


class InvalidInput(QuietarmError, ValueError):
    """An argument, a setting or a file cannot be used as given.

    Attributes:
        refused: After a batch of feedback, the reason for each id that was refused. All the rest
            of the batch was taken. If this is empty, the whole call was refused.
    """

    refused: Mapping[int, str] = MappingProxyType({})


class UnknownDecision(InvalidInput):
    """No decision has this id, or it is too old to be remembered."""


class Conflict(InvalidInput):
    """A repeated call differs from the first one, or came after its deadline."""


class LimitReached(QuietarmError):
    """A stated limit, such as the number of open decisions, would be passed."""


class VisitsUsed(QuietarmError):
    """A person has had all the decisions that the guarantee covers."""


class BudgetExhausted(QuietarmError):
    """The campaign has stopped for lack of money. Only a top-up restarts it."""


class BudgetReserved(QuietarmError):
    """Open decisions hold the money that is left. Try again when some have closed."""


class HorizonReached(QuietarmError):
    """Every round of the campaign has been used."""


class CampaignFinished(HorizonReached):
    """`finish()` has been called, so there are no more decisions."""


class UnsafeUse(QuietarmError):
    """The call would break the privacy guarantee."""


class StoreError(QuietarmError):
    """The store cannot be opened, read or written."""


class WrongClock(StoreError):
    """This machine's clock is too far from the campaign's time, or the database's, to act on."""


class AccessDenied(QuietarmError):
    """A service refused a token."""


class ServiceError(QuietarmError):
    """A service cannot be reached, or gave no usable reply."""


class MissingExtra(QuietarmError, ImportError):
    """A feature needs an optional dependency."""


class QuietarmWarning(UserWarning):
    """The settings work, but probably not as well as their author hopes."""
