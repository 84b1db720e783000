"""A campaign's public pages."""

from typing import Any

from starlette.requests import Request
from starlette.responses import Response

from quietarm.report.ladders import ABOUT_BANDS, OUT_OF_ORDER
from quietarm.report.readout import readout_report
from quietarm.service.campaign import ServedCampaign
from quietarm.service.dashboard.history_charts import history_charts
from quietarm.service.dashboard.rendering import MOST_ROWS, html_reply, page


async def status_page(campaign: ServedCampaign, request: Request) -> Response:
    """The dashboard."""
    return page("campaign.html", request.scope, **await campaign_values(campaign))


async def readout_page(campaign: ServedCampaign, request: Request) -> Response:
    """The readout, to print or to send on. Anyone may ask, so it has no plot, which is slow."""
    report = readout_report((await campaign.current()).view, plot=False)
    return html_reply(report.link("Back to the dashboard", "./").html())


async def campaign_values(campaign: ServedCampaign) -> dict[str, Any]:
    """What the dashboard's template shows."""
    overview = await campaign.current()
    arms = overview.now.arms
    return {
        "campaign": campaign,
        "view": overview.view,
        "arms": arms[:MOST_ROWS] + [each for each in arms[MOST_ROWS:] if each.paused],
        "charts": history_charts(overview),
        "about_bands": ABOUT_BANDS,
        "out_of_order": OUT_OF_ORDER,
    }
