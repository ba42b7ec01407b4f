"""Stamps, clocks and periods that could put a reading on the wrong day."""

import pandas as pd
import pytest

from airspark.cluster.mapper import LocalExecutor
from airspark.config import Settings
from airspark.errors import InputError
from airspark.ingest.parse import ReadingsParser
from airspark.readers import tables
from airspark.readers.sources import find_sources
from airspark.store.parts import PartWriter

DAY, NEXT = "2024-03-20", "2024-03-21"
PM = "site,time,pm25"
STARTS = pd.date_range(DAY, periods=48, freq="h")
LAST_IS_HIGH = [10] * 23 + [130] + [10] * 24
TWO_DAYS = {DAY: 15, NEXT: 10}
BY_HOUR = {"time": ["Day", "Hour"], "column_per_site": "pm10"}


def stamped(times, spelling="%F %T"):
    return [f"A,{time:{spelling}},{cell}" for time, cell in zip(times, LAST_IS_HIGH, strict=True)]


@pytest.mark.parametrize("drift", [[3], [-3], [60, 0], [0, -60], [-1], [95, -40, 2]])
def test_end_stamps_that_drift_close_their_own_hour(save, values, drift):
    ends = STARTS + pd.to_timedelta([3600 + drift[n % len(drift)] for n in range(48)], "s")
    mapping = {"site": "site", "time": "time", "stamp": "end", "columns": {"pm25": "pm25"}}
    assert values(save([PM, *stamped(ends)]), formats=[mapping]) == TWO_DAYS


@pytest.mark.parametrize("drift", [[0, -60], [-60, 0], [-3], [40], [3599], [3540], [1800]])
def test_start_stamps_that_drift_stay_in_their_hour(save, values, drift):
    starts = STARTS + pd.to_timedelta([drift[n % len(drift)] for n in range(48)], "s")
    assert values(save([PM, *stamped(starts)])) == TWO_DAYS


def test_readings_every_minute_are_not_rounded(save, read):
    rows = [f"A,{time},{60 * (time.minute == 59)}" for time in pd.date_range(DAY, periods=120, freq="min")]
    [series] = read(save([PM, *rows])).load(["A"])
    assert series.hourly["pm25"][0, :2].tolist() == [1, 1]


def part_day(save, hours):
    return save(["Day,Hour,A", *(f"{DAY},{hour},{130 if hour == 14 else 10}" for hour in hours)])


@pytest.mark.parametrize("first", [0, 1])
def test_parts_of_a_day_share_one_stamp(save, values, first):
    files = part_day(save, range(first, 14)), part_day(save, range(14, first + 24))
    assert values(*files, formats=[BY_HOUR]) == {DAY: 15}


def test_hours_that_may_count_from_one_need_a_stamp(save, values):
    with pytest.raises(InputError, match="stamp"):
        values(path := part_day(save, range(1, 21)), formats=[BY_HOUR])
    assert values(path, formats=[BY_HOUR | {"stamp": "end"}]) == {DAY: 16}


@pytest.mark.parametrize(
    ("header", "history", "small"),
    [
        ("site,date,pm10", ["A,13/02/2024,5"], "A,01/03/2024,5"),
        ("site;date;co_ugm3", ["A;2024-02-13;987,5"], "A;2024-03-01;1.234"),
        ("site,time,pm10", [f"A,2024-02-1{day} 00:00,5" for day in range(3)], "A,2024-03-01 00:00,5"),
    ],
    ids=["date order", "decimal mark", "period"],
)
def test_a_small_file_follows_its_feeds_history(save, values, tmp_path, header, history, small):
    old, new = save([header, *history]), save([header, small])
    assert "2024-03-01" in values(old, new)
    earlier = ReadingsParser(Settings()).parse(
        LocalExecutor(), find_sources([old]), PartWriter(str(tmp_path))
    )
    [later] = ReadingsParser(Settings()).parse(
        LocalExecutor(), find_sources([new]), PartWriter(str(tmp_path)), history=earlier
    )
    assert (later.kept, later.first_day) == (1, 19783)


def test_a_feed_that_has_shown_two_date_orders_decides_nothing(save, values):
    files = [save(["site,date,pm10", f"A,{date},5"]) for date in ("13/02/2024", "02/14/2024", "01/03/2024")]
    with pytest.raises(InputError, match="date_order"):
        values(*files)


@pytest.mark.parametrize("name", ["Time (UTC)", "time_gmt", "datetimeUtc"])
def test_a_column_named_for_utc_needs_the_networks_zone(save, values, name):
    path = save([f"site,{name},v", *stamped(STARTS + pd.Timedelta(hours=5))])
    mapping = {"site": "site", "time": name, "columns": {"pm25": "v"}}
    with pytest.raises(InputError, match="set `timezone`"):
        values(path, formats=[mapping])
    assert values(path, formats=[mapping], timezone="America/New_York") == TWO_DAYS


def test_a_column_of_zones_that_says_utc_is_followed(save, values):
    rows = [f"{row},UTC" for row in stamped(STARTS - pd.Timedelta(hours=2))]
    assert values(save([f"{PM},Time zone", *rows]), timezone="Europe/Helsinki") == TWO_DAYS


def test_a_sites_own_offsets_overrule_a_zone_that_never_has_them(save, values, capsys):
    path = save([PM, *stamped(STARTS, "%FT%T-10:00")])
    assert values(path, timezone="America/New_York") == TWO_DAYS
    assert "A are not in America/New_York" in capsys.readouterr().err
    sites = save(["site,timezone", "A,America/New_York"], "sites.csv")
    assert values(path, timezone="America/New_York", sites=sites) == {DAY: 10, NEXT: 15}


def test_airnows_offset_of_zero_can_be_overruled(save, values):
    times = zip(STARTS - pd.Timedelta(hours=6), LAST_IS_HIGH, strict=True)
    path = save([f"{at:%m/%d/%y|%H:%M}|DK1010001|Dhaka|0|PM2.5|UG/M3|{cell}|State" for at, cell in times])
    sites = save(["site,timezone", "DK1010001,Asia/Dhaka"], "sites.csv")
    assert values(path, timezone="Asia/Dhaka") == values(path, sites=sites) == TWO_DAYS


@pytest.mark.parametrize("dates", [pd.date_range("2023", periods=12, freq=freq) for freq in ("MS", "ME")])
def test_monthly_means_are_not_days(save, values, dates):
    path = save(["site,date,pm25", *(f"A,{date:%F},20" for date in dates)])
    with pytest.raises(InputError, match="monthly means"):
        values(path)
    mapping = {"site": "site", "time": "date", "period": "day", "columns": {"pm25": "pm25"}}
    assert len(values(path, formats=[mapping])) == 12


@pytest.mark.parametrize("sample", [1 << 16, 40])
def test_a_daily_site_beside_an_hourly_one(save, daily, hours, monkeypatch, sample):
    monkeypatch.setattr(tables, "SAMPLE_BLOCK", sample)
    sampler = [f"B,2024-03-{day} 00:00,50" for day in (17, 18, 19, 20)]
    table = daily(
        save([PM, *sampler, *hours([10] * 24)]), save([PM, f"B,{NEXT} 00:00,60", *hours([10] * 24, NEXT)])
    )
    assert table.groupby("site")["value"].agg(list).to_dict() == {"A": [10, 10], "B": [50] * 4 + [60]}


def test_a_daily_column_beside_hourly_ones(save, daily, hours):
    table = daily(save([PM + ",pm10", *hours((["10,40"] + ["10,"] * 23) * 3)]))
    assert table["value"].tolist() == [40] * 3 + [10] * 3


def test_buddhist_years_are_refused_with_the_cause(save, values):
    with pytest.raises(InputError, match=r"line 2.*future.*Buddhist"):
        values(save(["site,date,pm25", "A,20/03/2567,20"]))


def test_the_api_places_a_dataframes_instants_by_the_timezone(cluster):
    from airspark import api

    instants = (STARTS + pd.Timedelta(hours=10)).tz_localize("UTC").to_pydatetime()
    rows = [("A", time, float(cell)) for time, cell in zip(instants, LAST_IS_HIGH, strict=True)]
    frame = cluster.spark.createDataFrame(rows, "site string, time timestamp, pm25 double")
    found = api.daily(frame, timezone="Pacific/Honolulu").collect()
    assert {str(row.date): row.value for row in found} == TWO_DAYS


@pytest.mark.parametrize("by_site", [True, False])
def test_a_midnight_listed_after_its_dates_last_hour_ends_that_date(save, daily, by_site):
    rows = [
        f"{site},2024-03-{day},{hour % 24:02}:00,{day + 24 * (hour == 24)}"
        for day in (20, 21)
        for hour in range(1, 25)
        for site in "AB"
    ]
    path = save(["s,d,h,v", *(sorted(rows, key=lambda row: row[0]) if by_site else rows)])
    mapping = {"site": "s", "time": ["d", "h"], "stamp": "end", "columns": {"pm25": "v"}}
    assert daily(path, formats=[mapping])["value"].tolist() == [21, 22, 21, 22]
