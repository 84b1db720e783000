"""A campaign's page and the list of campaigns, from public figures and the operator's books."""

import secrets
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any
from urllib.parse import quote

import jinja2
from starlette.responses import HTMLResponse, Response

from quietarm import __version__
from quietarm.report import status as words
from quietarm.report.formats import figure, percent
from quietarm.report.readout import chance, readout_answer
from quietarm.service.campaign import Overview, ServedCampaign
from quietarm.service.dashboard.charts import Chart, Series, chart
from quietarm.service.history import MOST_ARMS, ArmFigures, Figure, Snapshot

MOST_ROWS = 200
_COLOURS = 8
_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "default-src 'none'; style-src 'unsafe-inline'; img-src data:; "
    "form-action 'self'; frame-ancestors 'none'; base-uri 'none'",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "X-Frame-Options": "DENY",
}


@dataclass(frozen=True)
class Listed:
    """A row of the list of campaigns. One that is not running has a `problem` and no overview."""

    name: str
    title: str
    overview: Overview | None
    problem: str | None


def campaign_page(
    campaign: ServedCampaign,
    overview: Overview | None,
    *,
    base: str = "./",
    books: dict[str, Any] | None = None,
    done: str | None = None,
    refused: str | None = None,
    status_code: int = 200,
) -> Response:
    """With `books` it is the operator's page. `base` leads from its address to the campaign's."""
    shown: dict[str, Any] = {}
    if overview is not None:
        status = overview.status
        shown = {
            "status": status,
            "progress": status.progress,
            "now": overview.now,
            "warnings": overview.warnings,
            "minimize": overview.readout.minimize,
            "lift_lines": readout_answer(overview.readout),
            "weights": status.estimates if status.kind == "contextual" else [],
            "pace_chart": _pace_chart(overview),
            "lift_chart": _lift_chart(overview.history),
            "share_chart": _share_chart(overview),
            "arm_charts": _arm_charts(overview),
        }
    return _page(
        "campaign.html",
        status_code if overview else 503,
        operator=books is not None,
        campaign=campaign,
        available=overview is not None,
        base=base,
        books=books,
        done=done,
        refused=refused,
        new_key=lambda: secrets.token_hex(16),
        **shown,
    )


def list_page(rows: Sequence[Listed], *, operator: bool, has_operator: bool) -> Response:
    """Every campaign that the reader may see."""
    return _page("campaigns.html", 200, operator=operator, rows=rows, has_operator=has_operator)


def _page(template: str, status_code: int, *, operator: bool, **values: Any) -> Response:
    text = _templates().get_template(template).render(operator=operator, **values)
    # The operator's pages do not reload, which would empty a form.
    headers = _HEADERS if operator else _HEADERS | {"Refresh": "30"}
    return HTMLResponse(text.encode(errors="replace"), status_code, headers)


@cache
def _templates() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("quietarm.service.dashboard", "."),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
        undefined=jinja2.StrictUndefined,
        auto_reload=False,
    )
    environment.globals |= {"version": __version__, "words": words, "most_rows": MOST_ROWS}
    environment.filters |= {
        "figure": figure,
        "percent": percent,
        "chance": chance,
        "count": "{:,.0f}".format,
        "segment": lambda name: quote(name, safe=""),
    }
    return environment


def _times(history: list[Snapshot]) -> list[float]:
    return [each.time for each in history]


def _over_time(history: list[Snapshot], name: str) -> list[tuple[float, ...]]:
    return [(each.time, value) for each in history if (value := getattr(each, name)) is not None]


def _banded(time: float, estimate: Figure) -> tuple[float, ...]:
    return time, estimate.value, estimate.low, estimate.high


def _settled(points: list[tuple[float, ...]]) -> list[float]:
    """What an axis must hold. The first estimates are so noisy that they would flatten the rest."""
    return [point[1] for point in points[len(points) // 4 :]] + list(
        points[-1][2:] if points else ()
    )


def _pace_chart(overview: Overview) -> Chart | None:
    history = overview.history
    if overview.status.progress["budget"] is None:
        return chart([Series("Decisions", "c0", _over_time(history, "decisions"))], _times(history))
    spend = Series("Estimated spend", "c0", _over_time(history, "spend"))
    plan = Series("Plan", "plan", _over_time(history, "planned_spend"))
    return chart([spend, plan], _times(history))


def _lift_chart(history: list[Snapshot]) -> Chart | None:
    points = [_banded(each.time, each.lift) for each in history if each.lift]
    return chart([Series("Lift", "c0", points)], _times(history), scale=_settled(points))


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
