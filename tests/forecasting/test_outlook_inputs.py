"""What is taken from an outlook's rows, with no Spark."""

import numpy as np
import pandas as pd
import pytest

from airspark.air.calendar import DAY, HOUR
from airspark.air.daily import SiteSeries
from airspark.air.grid import Panel, aligned, site_grid
from airspark.air.outlook import outlook_columns, outlook_grid, outlook_hours
from airspark.air.standards import get_standard
from airspark.features.history import LOOK_BACK_DAYS, FeatureState
from airspark.features.inputs import Inputs
from airspark.features.reasons import reasons
from airspark.models.examples import NamedInputs, Scaler

DAYS = 500
RANDOM = np.random.default_rng(0)
WEATHER = RANDOM.normal(10, 3, (DAYS + 2, 1)) + RANDOM.normal(0, 1, (DAYS + 2, 24))
PM25 = np.exp(WEATHER[:DAYS].mean(axis=1) / 5)


def runs(first_day, **variables):
    """Issued at 06:00 on each day from `first_day` on, for that day and the next two."""
    day, hour = (each.ravel() for each in np.mgrid[first_day:DAYS, :72])
    values = {name: hours.ravel()[day * 24 + hour] for name, hours in variables.items()}
    return pd.DataFrame(
        {"issued": day * DAY + 6 * HOUR, "time": day * DAY + hour * HOUR, "hours": 1, **values}
    )


def panel_of(rows, days=range(DAYS), hourly=None, published=None):
    """One site's, issued at 14:00."""
    series = SiteSeries("a", 0, hourly or {}, {"pm25": PM25} | (published or {}))
    grid = site_grid(series, get_standard("eu"), 14) | outlook_grid(rows, range(DAYS), 14, 2)

    def read(wanted):
        columns = {name: values for name, values in grid.items() if wanted(name)}
        return Panel(
            ["a"], np.full((1, 2), np.nan), days.start, len(days), aligned(["a"], days, [("a", 0, columns)])
        )

    panel = read(lambda name: not name.endswith(".hours"))
    panel.columns.update(outlook_columns(read, 0))
    return panel


def inputs_of(panel, state=None, stand_in=False):
    halo = Panel([], np.zeros((0, 2)), panel.first_day, panel.days, {})
    return Inputs(panel, halo, "pm25", state or FeatureState.fit(panel, "pm25"), range(3), stand_in)


@pytest.mark.parametrize("issue_hour", [0, 14, 24])
def test_each_hour_has_the_latest_value_issued_in_time(issue_hour):
    random = np.random.default_rng(issue_hour)
    rows = pd.DataFrame(
        {
            "issued": random.integers(0, 8 * 24, 300) * HOUR,
            "time": random.integers(0, 10 * 24, 300) * HOUR,
            "hours": random.choice([1, 3, 24], 300),
            "precipitation": np.where(random.random(300) < 0.2, np.nan, random.random(300)),
        }
    )
    expected = np.full((5, 4, 24), np.nan)
    for row in rows.dropna().sort_values("issued", kind="stable").itertuples():
        for day, ahead, hour in np.ndindex(expected.shape):
            within = 0 <= (day + 2 + ahead - 1) * 24 + hour - row.time // HOUR < row.hours
            if within and row.issued <= (day + 2) * DAY + issue_hour * HOUR:
                expected[day, ahead, hour] = row.precipitation / row.hours
    found = outlook_hours(rows, range(2, 7), issue_hour, 2)["precipitation"]
    np.testing.assert_allclose(found, expected, rtol=1e-6)


@pytest.mark.parametrize("source", ["hourly", "published", "reanalysis"])
def test_a_biased_forecast_is_corrected_onto_the_weather_that_stands_in_for_it(source):
    rows, observed = runs(300, humidity=2 * WEATHER + 30), {}
    if source == "reanalysis":
        time = np.arange(DAYS * 24) * HOUR
        past = {"issued": time + 7 * DAY, "time": time, "hours": 1, "humidity": WEATHER[:DAYS].ravel()}
        rows = pd.concat([rows, pd.DataFrame(past)])
    else:
        observed = {source: {"humidity": WEATHER[:DAYS] if source == "hourly" else WEATHER[:DAYS].mean(1)}}
    name, panel, came = "outlook 1/humidity: day", panel_of(rows, **observed), WEATHER[1:-1].mean(axis=1)
    training, night = inputs_of(panel, stand_in=True), inputs_of(panel)
    # What stands in is made as wrong as a forecast.
    assert np.corrcoef(training.columns[name][0, :300], came[:300])[0, 1] > 0.85
    assert np.isnan(night.columns[name][0, :300]).all()
    np.testing.assert_array_equal(training.issued[name][0], np.arange(DAYS) >= 300)
    errors = np.abs(night.columns[name][0] - came)  # uncorrected, they are about 40
    assert errors[300:].max() < 20
    assert errors[360:].mean() < 0.5


def test_no_input_looks_further_back_than_a_night_reads():
    rows = runs(
        0, temperature=WEATHER + RANDOM.normal(size=WEATHER.shape), pm25=WEATHER, mixing_height=WEATHER
    )
    whole, recent = (
        panel_of(rows, range(first, DAYS), {"temperature": WEATHER[:DAYS]})
        for first in (0, DAYS - 1 - LOOK_BACK_DAYS)
    )
    state = FeatureState.fit(whole, "pm25")
    first, second = inputs_of(whole, state).columns, inputs_of(recent, state).columns
    assert "outlook 2/pm25: corrected" in first
    for name, values in first.items():
        np.testing.assert_allclose(second[name][0, -1], values[0, -1], atol=1e-5, err_msg=name)


@pytest.mark.parametrize(
    ("name", "value", "weight", "expected"),
    [
        ("outlook 1/wind_speed: day", -1, -1, "light wind (up)"),
        ("outlook 1/precipitation: day", 1, -1, "rain (down)"),
        ("outlook 1/west_wind: day", -1, -1, "east wind (up)"),
        ("outlook 1/o3: day", 1, 1, "the chemistry model (up)"),
        ("outlook 1/snow_depth: day", 1, 1, "high snow depth (up)"),
        ("wind/wind_speed", 1, -1, "strong wind lately (down)"),
        ("wind/wind_speed", 1, 0, ""),
    ],
)
def test_reasons_name_the_weather_as_a_forecaster_would(name, value, weight, expected):
    inputs = NamedInputs(np.array([name]), Scaler(np.zeros(1), np.ones(1)))
    x = np.array([[value]], np.float32)
    assert reasons(lambda rows: weight * rows[:, 0], x, inputs, np.zeros(1)) == [expected]


def test_reasons_leave_out_an_ordinary_level_and_the_readings_that_a_stale_site_lacks():
    names = np.array(["today/level", "hours/level", "season/sine"])
    inputs = NamedInputs(names, Scaler(np.zeros(3), np.ones(3)))
    x = np.array([[1.5, 1, 0.5], [3, 1, 0.5], [3, 1, 0.5]], np.float32)
    assert list(
        reasons(lambda rows: rows.sum(axis=1), x, inputs, np.zeros(3), np.array([0, 0, 1], bool))
    ) == [
        "the last hours (up); season (up)",
        "an unusually high level (up); the last hours (up); season (up)",
        "season (up)",
    ]
