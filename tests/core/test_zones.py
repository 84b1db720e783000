"""A time zone keeps its summer time, whichever library made it."""

from datetime import datetime

import pandas as pd
import pytest
from dateutil import tz

from quietarm.errors import QuietarmWarning
from quietarm.settings.dates import own_zone, zone_name


def test_a_dateutil_zone_keeps_its_name():
    oslo = tz.gettz("Europe/Oslo")
    assert zone_name(oslo, "timezone") == "Europe/Oslo"
    assert own_zone(datetime(2030, 7, 1, tzinfo=oslo)) == "Europe/Oslo"
    assert own_zone(pd.Timestamp("2030-07-01", tz="dateutil/Europe/Oslo")) == "Europe/Oslo"
    assert zone_name(tz.tzoffset(None, 19_800), "timezone") == "+05:30"


def test_a_zone_with_summer_time_and_no_name_is_warned_about():
    with pytest.warns(QuietarmWarning, match="UTC\\+02:00 all year"):
        assert own_zone(datetime(2030, 7, 1, tzinfo=tz.tzstr("CET-1CEST"))) == "+02:00"
