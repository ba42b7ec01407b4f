from datetime import datetime

import pytest

from airspark.air.calendar import to_date
from airspark.config import Settings
from airspark.errors import InputError
from airspark.ingest import clock


def issue_date(as_of, **settings):
    return str(to_date(clock.issue_day(as_of, Settings(**settings))))


@pytest.mark.parametrize(
    ("as_of", "issue_hour", "expected"),
    [
        ("2024-06-30", 24, "2024-06-30"),
        ("2024-06-30", 11, "2024-06-30"),
        ("2024-06-30T02:00", 24, "2024-06-29"),
        ("2024-06-30 00:00", 24, "2024-06-29"),
        ("2024-06-30T10:59", 11, "2024-06-29"),
        ("2024-06-30T11:00", 11, "2024-06-30"),
    ],
)
def test_the_issue_day_is_the_latest_whose_issue_hour_has_passed(as_of, issue_hour, expected):
    assert issue_date(as_of, issue_hour=issue_hour) == expected


@pytest.mark.parametrize(
    ("utc", "zone", "expected"),
    [
        ("2024-01-10T07:59Z", "America/Los_Angeles", "2024-01-08"),
        ("2024-01-10T08:00Z", "America/Los_Angeles", "2024-01-09"),
        ("2024-07-10T07:30Z", "America/Los_Angeles", "2024-07-08"),  # 00:30 on the wall, 23:30 standard
        ("2024-01-10T18:00Z", "Asia/Shanghai", "2024-01-10"),
    ],
)
def test_now_is_the_networks_standard_time(utc, zone, expected, monkeypatch):
    monkeypatch.setattr(clock, "now", lambda: datetime.fromisoformat(utc))
    assert issue_date("now", timezone=zone) == issue_date(utc, timezone=zone) == expected


@pytest.mark.parametrize("as_of", ["03/04/2024", "yesterday", "2024-02-30", "0001-01-01T00:00", ""])
def test_an_unclear_time_is_refused(as_of):
    with pytest.raises(InputError, match="--as-of"):
        issue_date(as_of)
