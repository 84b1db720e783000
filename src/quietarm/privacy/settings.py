"""The privacy that a user asks for."""

from dataclasses import KW_ONLY, dataclass

from quietarm._checks import number, one_of, positive, shown, whole
from quietarm.errors import InvalidInput

UNITS = ("person", "arm", "value")
EPSILON_RANGE = (1e-6, 1e6)


@dataclass(frozen=True)
class Privacy:
    """An (ε, δ) guarantee to meet.

    Args:
        epsilon: Smaller is more private, and needs more people.
        delta: The chance allowed for the promise to fail. Keep it well below one over the number of
            people.
        unit: What is protected: all that one decision brings in ("person"), one arm's reward and
            cost ("arm"), or one reward or one cost ("value").
        visits: The number of decisions over which one person is covered.

    >>> Privacy(0.5)
    Privacy(epsilon=0.5, delta=1e-06, unit='person', visits=1)
    """

    epsilon: float = 1.0
    _: KW_ONLY
    delta: float = 1e-6
    unit: str = "person"
    visits: int = 1

    def __post_init__(self) -> None:
        epsilon, delta = _checked_epsilon(self.epsilon), number(self.delta, "delta")
        if not 0 <= delta < 1:
            raise InvalidInput(f"delta is {delta:g}. It must be at least 0 and below 1.")
        one_of(self.unit, UNITS, "unit")
        object.__setattr__(self, "epsilon", epsilon)
        object.__setattr__(self, "delta", delta)
        object.__setattr__(self, "visits", whole(self.visits, "visits"))


@dataclass(frozen=True)
class LocalPrivacy:
    """Rewards get their noise on each person's own device, and costs are public.

    Args:
        epsilon: What each device gives to `quietarm.sensing.noise_rewards` for one round.

    >>> LocalPrivacy(2)
    LocalPrivacy(epsilon=2.0)
    """

    epsilon: float = 1.0

    def __post_init__(self) -> None:
        object.__setattr__(self, "epsilon", _checked_epsilon(self.epsilon))


def _checked_epsilon(value: object) -> float:
    epsilon, (low, high) = positive(value, "epsilon"), EPSILON_RANGE
    if not low <= epsilon <= high:
        raise InvalidInput(
            f"epsilon is {epsilon:g}, outside {low:g} to {high:g}. "
            "To turn privacy off, pass privacy=None."
        )
    return epsilon


def checked_privacy(privacy: object) -> Privacy | None:
    """The `privacy=` argument of a public class, refused unless it is a Privacy or None."""
    if privacy is None or isinstance(privacy, Privacy):
        return privacy
    raise InvalidInput(
        f"privacy cannot be {shown(privacy)}. Pass Privacy(epsilon=...), or None to turn it off."
    )


def any_privacy(privacy: object) -> Privacy | LocalPrivacy | None:
    """The same, where `LocalPrivacy` will do too."""
    return privacy if isinstance(privacy, LocalPrivacy) else checked_privacy(privacy)
