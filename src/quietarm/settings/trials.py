"""The settings of a trial: further outcomes, the limits on them, and fixed shares of arms."""

from collections.abc import Mapping, Sequence
from typing import Any

from quietarm._checks import interval, not_negative, shown, suggestion
from quietarm._values import Arm, by_arm, mapping
from quietarm.errors import InvalidInput

MOST_METRICS, _LONGEST_NAME = 20, 64
_TAKEN = ("reward", "cost")


def checked_metrics(given: Any, place: str) -> dict[str, list[float]] | None:
    """`metrics`: each one's range. They are put in the order of their names."""
    ranges = mapping(given, place, '{"revenue": (0, 400)}')
    if len(ranges) > MOST_METRICS:
        raise InvalidInput(
            f"{place} has {len(ranges):,} names, past the limit of {MOST_METRICS}. Keep those that "
            "you will act on, since each takes some of ε."
        )
    for name in ranges:
        fits = isinstance(name, str) and 0 < len(name) <= _LONGEST_NAME and name.isprintable()
        if not fits or name in _TAKEN:
            raise InvalidInput(
                f"{place} cannot have the name {shown(name)}. Use text of up to {_LONGEST_NAME} "
                'characters, other than "reward" and "cost".'
            )
        ranges[name] = low, high = interval(ranges[name], f"{place}[{shown(name)}]")
        if low == high or not low <= 0 <= high:
            raise InvalidInput(
                f"{place}[{shown(name)}] is ({low:g}, {high:g}), but a metric that is left out "
                "counts as 0. Give a range that holds 0 and more, such as (0, 1)."
            )
    return {str(name): list(ranges[name]) for name in sorted(ranges)} or None


def checked_guardrails(given: Any, place: str) -> dict[str, float] | None:
    """`guardrails`: the most by which the campaign may raise each of some metrics."""
    limits = mapping(given, place, '{"bleed": 0.01}')
    return {
        name: not_negative(limits[name], f"{place}[{shown(name)}]")
        for name in sorted(limits, key=str)
    } or None


def check_declared(names: Any, metrics: Any, place: str) -> None:
    """Refuse a name that is not among the campaign's metrics."""
    for name in names:
        if not isinstance(name, str) or name not in (metrics or ()):
            remedy = suggestion(name, metrics) if metrics else "Start a campaign that has metrics=."
            raise InvalidInput(
                f"{place} names {shown(name)}, which is no declared metric. {remedy}"
            )


def check_limits_can_bind(limits: Mapping[str, float], metrics: Any) -> None:
    """Refuse a guardrail that no difference could pass."""
    check_declared(limits, metrics, "guardrails")
    for name, limit in limits.items():
        low, high = metrics[name]
        if limit >= high - low:
            raise InvalidInput(
                f"guardrails[{shown(name)}] is {limit:g}, but that metric only runs from {low:g} "
                f"to {high:g}. Give a rise for one person, such as 0.01 for one point in a rate."
            )


def checked_shares(
    given: Any, arms: Sequence[Arm] | None, control: Sequence[Arm]
) -> dict[str, float]:
    """The options of `policy="fixed"`. By default, all arms but the control have equal shares."""
    if arms is None:
        raise InvalidInput('policy="fixed" gives shares to arms that have names. Pass arms=.')
    given = given or {arm: 1 for arm in arms if arm not in control or len(arms) == 1}
    pairs = zip(arms, by_arm(given, arms, "options", rest=0), strict=True)
    shares = {str(arm): not_negative(x, f"options[{shown(arm)}]") for arm, x in pairs}
    if not 0 < sum(shares.values()) < 1e300:
        raise InvalidInput(
            'With policy="fixed", options has the shares of the arms. Give one above 0, as in '
            f"{{{shown(arms[-1])}: 1}}."
        )
    return {arm: share for arm, share in shares.items() if share}
