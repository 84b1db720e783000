"""What sets the default policy apart from its first version, which stored campaigns keep."""

from quietarm.algorithms.logistic.releases import Tuning

NAME, FIRST_NAME = "logistic-thompson-2", "logistic-thompson"


_FIRST = Tuning(False, False, pilot=0, hold=3.0, held_parts=20, power=1.25)
_FREE = Tuning(True, True, pilot=55, hold=12.0, held_parts=7, power=1.0)
# Where offers cost money, early mistakes spend it, so releases come sooner and keep less back.
_WITH_COSTS = _FIRST._replace(sees_through_noise=True, ends_frames=True)


def tuning_of(policy: str, *, costs: bool) -> Tuning:
    """The tuning of a policy that reads moments. All but the default have the first version's."""
    if policy != NAME:
        return _FIRST
    return _WITH_COSTS if costs else _FREE
