from functools import partial

import pytest

from tests.money.campaigns import Campaign


@pytest.fixture(params=["budgeted", "contextual"])
def start(request):
    return partial(Campaign, request.param)


@pytest.fixture(params=["memory", "stored"])
def place(request, tmp_path):
    """The setting that keeps a campaign in memory, or in a store."""
    return {"store": tmp_path / "campaign.db"} if request.param == "stored" else {}
