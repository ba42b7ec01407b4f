import numpy as np
import pandas as pd
import pytest

from airspark.air import space
from airspark.air.daily import SiteSeries
from airspark.air.grid import delay, site_grid
from airspark.air.standards import get_standard
from airspark.air.windows import Trailing, last_seen, shift
from airspark.features.history import History
from airspark.models.examples import FOLDS, Folds

NAN = np.nan


def test_on_day_5_of_days_1_2_and_5_yesterday_is_missing():
    values = np.array([1.0, 2, NAN, NAN, 5])
    assert np.isnan(shift(values, 1)[4])
    last, age = last_seen(values)
    assert (last.tolist(), age.tolist()) == ([1, 2, 2, 2, 5], [0, 0, 1, 2, 0])


@pytest.mark.parametrize("length", [1, 7, 500])
def test_trailing_means_are_those_of_pandas(length):
    random = np.random.default_rng(length)
    values = np.where(random.random((3, 200)) < 0.4, NAN, random.random((3, 200)))
    expected = pd.DataFrame(values.T).rolling(length, min_periods=1).mean().to_numpy().T
    np.testing.assert_allclose(Trailing(values).mean(length), expected, rtol=1e-6)


def test_equal_winds_from_350_and_10_degrees_are_north():
    hourly = {"wind_direction": np.tile([350.0, 10.0], 12)[None], "wind_speed": np.full((1, 24), 2.0)}
    grid = site_grid(SiteSeries("a", 0, hourly), get_standard("us"), 24)
    assert grid["west_wind.day"][0] == pytest.approx(0, abs=1e-6)
    assert grid["south_wind.day"][0] == pytest.approx(-2 * np.cos(np.radians(10)))


def test_ozone_is_unknown_until_seven_the_next_day():
    assert [delay(31, hour) for hour in (24, 7, 6)] == [1, 1, 2]
    assert [delay(24, hour) for hour in (24, 11)] == [0, 1]


def test_a_gap_is_never_clean_air():
    values = np.full((2, 100), 80, np.float32)
    values[0, 90:], values[1, 95:] = NAN, 320
    history = History.of(values, 80, 1 - np.eye(2))
    estimate = history.today[0] ** 2 * history.scale[0]
    assert estimate[92] == pytest.approx(80, rel=0.01)
    assert estimate[96] > 200
    assert history.age[0, 96] == 7


def test_distances_are_right_across_the_date_line():
    here, there = np.array([[0.0, 179.5]]), np.array([[0.0, -179.5], [1.0, 179.5]])
    np.testing.assert_allclose(space.distances(here, there), [[111.2, 111.2]], atol=0.1)


def test_no_day_trains_within_the_gap_of_its_folds_blocks():
    days = np.flatnonzero(np.random.default_rng(0).random(700) < 0.7)
    folds = Folds.of(days, gap=3)
    for fold in range(FOLDS):
        apart = np.abs(days[folds.trains[:, fold]][:, None] - days[folds.fold == fold])
        assert apart.min() > 3
        assert folds.trains[:, fold].mean() > 0.7


@pytest.mark.parametrize(("pollutant", "so_far", "at_least"), [("pm25", 200 / 24, 180 / 24), ("no2", 60, 60)])
def test_the_unfinished_day_counts_only_its_hours_so_far(pollutant, so_far, at_least):
    hours = np.full((1, 24), 999.0)
    hours[0, :10] = [10, 10, 10, NAN, 60, 20, 20, 20, 20, 10]
    grid = site_grid(SiteSeries("a", 0, {pollutant: hours}), get_standard("us"), 10)
    assert grid[f"{pollutant}.so_far"][0] == pytest.approx(so_far)
    assert grid[f"{pollutant}.at_least"][0] == pytest.approx(at_least)
