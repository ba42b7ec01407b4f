import numpy as np
import pandas as pd
import pytest

from airspark.air.standards import DAY_MEAN, EIGHT_HOURS_ENDING, HIGHEST_HOUR, get_standard
from airspark.models.distribution import LOGITS, Distribution
from airspark.models.reconcile import DayHours, reconcile
from airspark.store.outputs import last_issued

ROWS = 200
STATISTICS = [DAY_MEAN, HIGHEST_HOUR, EIGHT_HOURS_ENDING, get_standard("us").statistic("o3")]


def reconciled(statistic, hour, gaps=0):
    """A day and hours that were forecast apart, at midnight, and readings up to `hour` o'clock."""
    random, seen = np.random.default_rng(hour), hour - statistic.first
    medians = random.uniform(10, 80, (ROWS, 1)) * random.uniform(
        0.7, 1.3, (ROWS, statistic.known_at - statistic.first)
    )
    regular = medians * np.array([1, 0.6, 1.6])[:, None, None]
    readings = (medians * random.lognormal(0, 0.4, (ROWS, 1))).round(2)
    readings[:, :gaps] = np.nan
    regular[..., : max(0, -statistic.first)] = readings[:, : max(0, -statistic.first)]
    latest = np.where(np.arange(medians.shape[1]) < seen, readings, regular)
    size = np.full(ROWS, 0.5)
    day = Distribution(np.ones(ROWS), random.uniform(4, 9, ROWS), size, size, LOGITS, 0.0, 0.3, 0.4)
    hours = DayHours(regular, -statistic.first, statistic), DayHours(latest, seen, statistic)
    return *reconcile(day, *hours, 2, False), latest


def official(hours, statistic):
    return pd.DataFrame(hours.T).rolling(statistic.hours).mean().max().to_numpy()


@pytest.mark.parametrize("hour", [0, 10, 23])
@pytest.mark.parametrize("statistic", STATISTICS)
def test_a_day_is_possible_given_its_hours_and_has_one_distribution(statistic, hour):
    day, (median, lower, upper), before = reconciled(statistic, hour)
    value, seen = day.quantile(0.5).round(2), max(0, hour - statistic.first)
    np.testing.assert_array_equal(median[:, :seen], before[0, :, :seen])
    assert ((lower <= median) & (median <= upper)).all()
    assert (
        value >= (median.min(axis=1) if statistic.hours == 24 else official(median, statistic) - 0.0051)
    ).all()
    assert (value <= (upper if statistic.hours == 1 else median).max(axis=1)).all()
    ensured = official(np.where(np.arange(median.shape[1]) < seen, median, 0), statistic)
    assert (day.quantile(0.01) >= ensured - 1e-9).all()
    for level in (30, 60):
        assert ((day.chance_above(level) > 0.5) == (day.quantile(0.5) >= level)).all()


@pytest.mark.parametrize("statistic", STATISTICS)
def test_a_day_that_is_over_has_its_official_value(statistic):
    day, hours, _ = reconciled(statistic, statistic.known_at)
    for share in (0.1, 0.5, 0.9):
        np.testing.assert_allclose(day.quantile(share), official(hours[0], statistic), atol=1e-3)


def test_a_monitor_that_was_silent_all_day_keeps_its_interval_and_its_hours():
    day, hours, before = reconciled(DAY_MEAN, 20, gaps=20)
    np.testing.assert_array_equal(hours, before.round(2))
    assert (day.size_above == 0.5).all()


def test_hours_have_a_category_only_under_hourly_bands():
    assert get_standard("eu-aqi").hourly_category("no2", [5, 500]).tolist() == ["Good", "Extremely poor"]
    assert get_standard("us").hourly_category("o3", [0.1, 0.17]).tolist() == ["", "Unhealthy"]
    assert get_standard("us").hourly_category("pm25", [500]).tolist() == [""]


def test_the_regular_issue_counts_and_the_last_refresh_apart():
    row = {"site": "a", "pollutant": "pm25", "date": "2024-06-30", "horizon": 1}
    times = ["00:00", "10:00", "00:00", "16:00"]
    frames = [
        pd.DataFrame([row | {"issued_at": f"2024-06-30T{time}", "run": n}]) for n, time in enumerate(times)
    ]
    assert last_issued(frames)["run"].tolist() == [2]
    assert last_issued(frames, refreshes=True)["run"].tolist() == [3]
    assert last_issued(frames[1::2])["run"].tolist() == [1]
