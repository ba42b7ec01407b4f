from datetime import UTC, date, datetime

import numpy as np
import pandas as pd
import pytest

from airspark.cluster.mapper import LocalExecutor
from airspark.config import Settings
from airspark.ingest.dataset import build_days
from airspark.ingest.parse import read_files
from airspark.operations import report_data
from airspark.report.data import RunFacts
from airspark.report.forecast_page import forecast_page, monitor_states
from airspark.report.headline import headline
from airspark.spark.forecast import forecast

DATES = pd.date_range(end="2023-06-30", periods=800)
ISSUE_DAY = (date(2023, 6, 30) - date(1970, 1, 1)).days
RUN = RunFacts(datetime(2023, 7, 1, 2, tzinfo=UTC))


@pytest.fixture(scope="module")
def gather_report(tmp_path_factory):
    """Two sites that read the day of the month, and twice that, and one that closed; no model."""
    folder, settings = tmp_path_factory.mktemp("report_data"), Settings()
    cluster = LocalExecutor()
    sites = [
        pd.DataFrame({"site": "007", "date": DATES, "pm10": DATES.day}),
        pd.DataFrame({"site": "7", "date": DATES, "pm10": 2 * DATES.day}),
        pd.DataFrame({"site": "closed", "date": DATES[:100], "pm10": 500}),
    ]
    pd.concat(sites).to_csv(folder / "in.csv", index=False)
    readings = read_files(cluster, [str(folder / "in.csv")], str(folder / "readings"), settings)
    days = build_days(cluster, readings, settings, str(folder / "days"))
    frame = forecast(cluster, days, {}, range(ISSUE_DAY - 2, ISSUE_DAY + 1), settings).days.drop(
        columns="observed"
    )
    today = frame.issued == "2023-06-30"
    issued = frame[~today & (frame.horizon == 1)]
    return lambda first_run=False: report_data.gather_report(
        frame[today], days, ISSUE_DAY, {}, None if first_run else issued, RUN, settings
    )


def test_earlier_forecasts_meet_their_own_observations(gather_report):
    verified = gather_report().verified.sort_values(["site", "date"])
    assert list(zip(verified.site, verified.date.dt.day, verified.observed, strict=True)) == [
        ("007", 29, 29), ("007", 30, 30), ("7", 29, 58), ("7", 30, 60),
    ]  # fmt: skip


def test_a_month_of_readings_and_a_year_of_worst_days_are_held(gather_report):
    report = gather_report()
    assert len(report.observed) == 2 * 30
    np.testing.assert_array_equal(report.worst_days.value, 2 * DATES[-364:].day)


def test_a_large_network_gets_a_shorter_calendar(gather_report, monkeypatch):
    monkeypatch.setattr(report_data, "_CALENDAR_VALUES", 3 * 50)
    assert len(gather_report().worst_days) == 50


def test_a_first_run_without_a_model_says_that_everything_is_a_fallback(gather_report):
    report = gather_report(first_run=True)
    (banner,) = headline(report).banners
    assert banner.severe and banner.text.startswith("Fallback forecasts: PM10 at 2 of 2 sites")
    assert "No earlier forecast has been verified yet" in forecast_page(report)


def test_daily_data_is_as_old_as_the_end_of_its_last_day(gather_report):
    assert headline(gather_report()).age == "2 hours old"


HOURS = pd.date_range(end="2023-07-01 23:00", periods=24 * 40, freq="h")


@pytest.fixture
def hourly_report(tmp_path):
    """Four sites whose ozone is 20 ppb more than the hour of the day, but for one spike.

    The last has lately lost every other hour.
    """

    def gather(settings, hourly=None):
        rows = pd.concat(
            pd.DataFrame({"site": site, "time": HOURS, "o3_ppb": 20 + HOURS.hour}) for site in "abcd"
        )
        rows.loc[(rows.site == "b") & (rows.time == "2023-06-25 10:00"), "o3_ppb"] = 480
        rows = rows[(rows.site != "d") | (rows.time < "2023-06-10") | (rows.time.dt.hour % 2 == 1)]
        rows.to_csv(tmp_path / "in.csv", index=False)
        here = LocalExecutor()
        readings = read_files(here, [str(tmp_path / "in.csv")], str(tmp_path / "readings"), settings)
        days = build_days(here, readings, settings, str(tmp_path / "days"), ISSUE_DAY)
        frame = forecast(here, days, {}, [ISSUE_DAY], settings).days.drop(columns="observed")
        return report_data.gather_report(frame, days, ISSUE_DAY, {}, None, RUN, settings, hourly=hourly)

    return gather


@pytest.mark.parametrize(("issue_hour", "age"), [(24, "2 hours old"), (14, "12 hours old")])
def test_a_punctual_ozone_feed_is_as_old_as_its_last_hour_before_the_issue(hourly_report, issue_hour, age):
    report = hourly_report(Settings(issue_hour=issue_hour))
    assert headline(report).age == age
    hours = report.recent_hours.query("site == 'a'")
    assert list(hours.time) == list(HOURS[: 24 * 38 + issue_hour][-48:])
    np.testing.assert_allclose(1000 * hours.value, 20 + hours.time.dt.hour, rtol=1e-5)


def test_capture_leaves_out_the_unfinished_day_and_shows_a_monitor_that_loses_half_its_hours(hourly_report):
    monitors = monitor_states(hourly_report(Settings(issue_hour=14))).set_index("site")
    assert monitors.capture["a"] == 1 and monitors.state["a"] == "forecast"
    assert monitors.index[0] == "d" and monitors.state["d"] != "forecast"


def test_hours_refreshed_after_midnight_follow_on_from_the_readings(hourly_report):
    report = hourly_report(Settings(), pd.DataFrame({"issued": [pd.Timestamp("2023-07-01 01:00")]}))
    assert report.recent_hours.time.max() == pd.Timestamp("2023-07-01 00:00")
    assert headline(report).age == "1 hour old"


def test_a_suspect_reading_and_the_weather_s_source_reach_the_page(hourly_report):
    page = forecast_page(hourly_report(Settings(timezone="UTC", weather={"source": "open-meteo"})))
    assert "<td>Sun 25 Jun, 10:00</td>" in page and "<td>spike</td>" in page
    assert "Weather data by Open-Meteo.com" in page
