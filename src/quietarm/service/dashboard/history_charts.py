"""Which lines a campaign's charts draw, from its history and its estimates."""

from typing import Any

from quietarm.report.formats import shortened
from quietarm.report.ladders import LadderCurve, ladder_curves
from quietarm.service.campaign import Overview
from quietarm.service.dashboard.charts import Chart, Series, chart
from quietarm.service.history import MOST_ARMS, ArmFigures, Figure, Snapshot

_COLOURS = 8


def history_charts(overview: Overview) -> dict[str, Any]:
    """Each chart, or None where there is nothing to draw. Rewards are those of 100 people."""
    history = overview.history
    lift = [_banded(each.time, each.lift) for each in history if each.lift]
    spend = Series("Spent or promised", "c0", _over_time(history, "spend"))
    plan = Series("Plan", "plan", _over_time(history, "planned_spend"))
    decisions = Series("Decisions", "c0", _over_time(history, "decisions"))
    return {
        "spend": chart([spend, plan], _times(history)) if spend.points else None,
        "decisions": chart([decisions], _times(history)),
        "lift": chart([Series("Lift", "c0", lift)], _times(history), scale=_settled(lift)),
        "shares": _share_chart(overview),
        "arms": _arm_charts(overview),
        "ladders": list(map(_ladder_chart, ladder_curves(overview.view.status.estimates))),
    }


def _ladder_chart(curve: LadderCurve) -> tuple[LadderCurve, Chart | None]:
    rewards, rungs = 100 * curve.rewards[:, curve.known], len(curve.arms)
    series = Series(
        curve.title, "c0", list(zip(curve.known.tolist(), *rewards.tolist(), strict=True))
    )
    labels = {at: shortened(curve.arms[at], 16) for at in curve.labelled}
    return curve, chart([series], range(rungs), scale=rewards.ravel().tolist(), labels=labels)


def _banded(time: float, estimate: Figure) -> tuple[float, ...]:
    return time, 100 * estimate.value, 100 * estimate.low, 100 * estimate.high


def _times(history: list[Snapshot]) -> list[float]:
    return [each.time for each in history]


def _over_time(history: list[Snapshot], name: str) -> list[tuple[float, ...]]:
    return [(each.time, value) for each in history if (value := getattr(each, name)) is not None]


def _settled(points: list[tuple[float, ...]]) -> list[float]:
    """What an axis must hold. The first estimates are so noisy that they would flatten the rest."""
    return [point[1] for point in points[len(points) // 4 :]] + list(
        points[-1][2:] if points else ()
    )


def _past(history: list[Snapshot], arm: str) -> list[tuple[float, ArmFigures]]:
    return [(each.time, found) for each in history for found in each.arms if found.arm == arm]


def _styles(arms: list[ArmFigures]) -> dict[str, str]:
    """A colour for each of the most played arms, which does not change with their ranks."""
    names = sorted(each.arm for each in arms[:_COLOURS])
    return {name: f"c{place}" for place, name in enumerate(names)}


def _share_chart(overview: Overview) -> Chart | None:
    series = []
    for arm, style in _styles(overview.now.arms).items():
        past = _past(overview.history, arm)
        series.append(Series(arm, style, [(at, a.share) for at, a in past if a.share is not None]))
    return chart(series, _times(overview.history), shares=True)


def _arm_charts(overview: Overview) -> list[tuple[ArmFigures, Chart]]:
    """The reward of each of the most played arms, all on one scale."""
    arms, styles = overview.now.arms[:MOST_ARMS], _styles(overview.now.arms)
    rewards = [
        [_banded(at, then.reward) for at, then in _past(overview.history, arm.arm) if then.reward]
        for arm in arms
    ]
    scale = [value for points in rewards for value in _settled(points)]
    times = _times(overview.history)
    charts = [
        chart([Series(arm.arm, styles.get(arm.arm, "other"), points)], times, scale=scale)
        for arm, points in zip(arms, rewards, strict=True)
    ]
    return [(arm, drawn) for arm, drawn in zip(arms, charts, strict=True) if drawn]
