import pytest

from tests.both.campaign import KINDS


@pytest.fixture(params=KINDS)
def kind(request):
    return request.param
