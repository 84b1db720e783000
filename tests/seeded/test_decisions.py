"""Under the same noise, a campaign makes the decisions that it was recorded making."""

import json

import pytest

from tests.seeded.decisions import CAMPAIGNS, RECORDED, run


@pytest.mark.parametrize("name", CAMPAIGNS)
def test_decisions_are_as_recorded(name):
    assert run(name) == json.loads(RECORDED.read_text())[name]
