from itertools import count

import numpy as np
import pandas as pd
import pytest

from airspark.air.calendar import day_number
from airspark.cluster.mapper import LocalExecutor
from airspark.config import load_settings
from airspark.ingest.dataset import updated_days
from airspark.ingest.outlooks import read_outlooks
from airspark.ingest.parse import read_files
from airspark.ingest.suspects import input_alarms
from airspark.ingest.update import Sources
from airspark.store.daily_index import DailyCache, Index
from airspark.store.readings import Readings

TODAY = pd.Timestamp("2024-06-30")
DAY = day_number(TODAY)
USUAL = {"pm25": 15, "temperature": 20, "wind_speed": 3}


def wandering(times, usual):
    random = np.random.default_rng(0)
    columns = {name: (each * random.lognormal(0, 0.15, len(times))).round(2) for name, each in usual.items()}
    return pd.DataFrame({"site": "a", "time": times, **columns})


def readings(days=20):
    times = pd.date_range(end=TODAY + pd.Timedelta(hours=23), periods=24 * days, freq="h")
    return wandering(times, USUAL).assign(precipitation=0.0)


def runs(days=20):
    """Issued at 06:00 each day, for that day and the next two."""
    starts = pd.date_range(end=TODAY, periods=days).repeat(72)
    times = starts + pd.to_timedelta(np.arange(len(starts)) % 72, "h")
    rows = wandering(times, USUAL | {"o3_ppb": 30, "mixing_height": 600})
    return rows.assign(issued=starts + pd.Timedelta(hours=6), precipitation=0.0)


def ending(rows, hours, **changes):
    """With each column's last `hours` set to a number, or passed through a function."""
    rows, last = rows.copy(), rows.index[-hours:]
    for name, change in changes.items():
        rows.loc[last, name] = change(rows.loc[last, name]) if callable(change) else change
    return rows


@pytest.fixture
def built(tmp_path):
    numbers = count()

    def write(rows):
        rows.to_csv(path := str(tmp_path / f"{next(numbers)}.csv"), index=False)
        return path

    def build(measured, outlooks=(), cache=None, **changes):
        settings = load_settings(outlook=list(map(write, outlooks)), **changes)
        folder = str(tmp_path / str(next(numbers)))
        files = [read_files(LocalExecutor(), [write(rows)], folder, settings) for rows in measured]
        read = Readings(folder, [each.deliveries[0] for each in files], settings)
        sources = Sources(read, read_outlooks(LocalExecutor(), read.network, f"{folder}/o", settings))
        cache = cache or DailyCache(folder, "tile", Index())
        grids = updated_days(lambda _: LocalExecutor(), cache, sources, settings, folder, None).grids
        panel = grids.panel(["a"], range(DAY - 120, DAY + 1), bool)
        return {name: values[0] for name, values in panel.columns.items()}, [
            *(alarm.text for alarm in input_alarms(grids.tiles, DAY))
        ]

    return build


@pytest.mark.parametrize(
    ("column", "change", "fault"),
    [
        ("pm25", 0.0, "far too low"),
        ("pm25", 999.0, "stuck"),
        ("pm25", 17.0, "stuck"),
        ("pm25", lambda values: values * 10, "far too high"),
        ("pm25", lambda values: values / 10, "far too low"),
        ("pm25", lambda values: values * 1e-9, "far too low"),
        ("wind_speed", 0.0, "stuck"),
        ("precipitation", 5.0, "stuck"),
        ("temperature", 21.0, "stuck"),
        ("mixing_height", lambda values: values / 1000, "far too low"),
    ],
)
def test_a_faulty_variable_is_left_out_as_if_its_runs_had_not_come(built, column, change, fault):
    table, warnings = built([readings()], [ending(runs(), 2 * 72, **{column: change})])
    expected, _ = built([readings()], [ending(runs(), 2 * 72, **{column: np.nan})])
    np.testing.assert_equal(table, expected)
    assert warnings == [f"The forecast leaves out the outlook's {column} at a: it is {fault}."]


def test_daily_chemistry_ten_times_too_high_is_told_by_its_ozone(built):
    daily = runs()[24::72].rename(columns={"time": "date"})
    smoke = ending(daily, 1, pm25=lambda values: values * 10)
    assert built([readings()], [smoke])[1] == []
    table, warnings = built([readings()], [ending(smoke, 1, o3_ppb=lambda values: values * 10)])
    assert len(warnings) == 2 and np.nanmax(table["outlook.pm25.hours"]) < 30


def test_a_foreseen_episode_a_calm_and_a_mended_feed_pass(built):
    smoke = ending(runs(), 60, pm25=lambda values: values * np.geomspace(1, 60, 60))
    calm = ending(readings(), 20, wind_speed=0.0)
    table, warnings = built([calm], [smoke])
    np.testing.assert_equal(table, built([calm], [smoke], without=["checks"])[0])
    assert warnings == []
    mended = ending(runs(), 3 * 72, pm25=lambda values: values * np.repeat([0, 4, 4], 72))
    assert built([readings()], [mended])[1] == []


@pytest.mark.parametrize(
    ("column", "value", "hours"),
    [("wind_speed", 0.0, 30), ("wind_speed", 8.0, 14), ("precipitation", 5.0, 14), ("temperature", 9.0, 200)],
)
def test_a_stuck_sensor_is_left_out(built, column, value, hours):
    table, warnings = built([ending(readings(), hours, **{column: value})])
    assert np.isnan(table[f"{column}.hours"].ravel()[-min(hours, 24) :]).all()
    assert np.isnan(table[f"{column}.last_3h"][-1]) and not np.isnan(table["pm25.last_3h"][-1])
    assert warnings == [f"The forecast leaves out the measured {column} at a: it is stuck."]


def test_a_sensor_is_judged_only_by_what_was_known_at_the_issue_time(built):
    table, warnings = built([ending(readings(), 14, wind_speed=8.0)], issue_hour=14)
    assert table["wind_speed.last_3h"][-1] == 8 and warnings == []


def test_a_revision_reaches_the_verdicts_of_weeks_later(built, tmp_path):
    cache = DailyCache(str(tmp_path / "kept"), "tile", Index())
    measured, outlook = ending(readings(50), 24 * 40, wind_speed=8.0), ending(runs(50), 72 * 40, pm25=17.0)
    recent = [measured[-24 * 40 :]], [outlook[-72 * 40 :]]
    assert built(*recent, cache)[1] == []
    whole = [*recent[0], measured[: 24 * 10]], [*recent[1], outlook[: 72 * 10]]
    updated = built(*whole, cache)
    np.testing.assert_equal(updated, built(*whole))
    assert len(updated[1]) == 2
