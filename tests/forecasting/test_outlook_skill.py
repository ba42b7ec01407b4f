"""Learning from an outlook, through the pipeline's own training and forecasting."""

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from airspark.models.calibration import TargetModel
from airspark.simulation.network import Network
from airspark.store.files import restore

TRAINED = "2024-09-01"
NIGHTS = pd.date_range(TRAINED, "2024-12-29").astype(str)
SETTINGS = {"issue_hour": 14, "horizons": 1, "threshold": 20}


# Each day's wind is new, so only a forecast can tell it.
WIND = pd.Series(
    np.random.default_rng(0).lognormal(1, 0.4, 600), pd.date_range(end="2025-01-05", periods=600)
)


@pytest.fixture(scope="module")
def table():
    rows = Network(4, 1.5, False, pollutants=("pm25",)).table().to_pandas()
    wind = WIND[rows["time"].dt.normalize()].to_numpy()
    return rows.assign(wind_speed=wind, pm25=rows["pm25"] * 3 / wind).drop(columns="wind_direction")


@pytest.fixture(scope="module")
def outlook():
    """For the whole network, at 06:00, every three hours. The wind is noisy, and too strong."""
    issued = pd.date_range("2024-03-01 06:00", "2024-12-31").repeat(24)
    time = issued.normalize() + pd.to_timedelta(np.tile(np.arange(0, 72, 3), len(issued) // 24), "h")
    noise = np.random.default_rng(1).lognormal(0, 0.2, (2, len(time)))
    wind = 1.5 * WIND[time.normalize()].to_numpy() * noise[0]
    return pd.DataFrame({"issued": issued, "time": time, "wind_speed": wind, "temperature": 13 * noise[1]})


def test_nothing_issued_or_measured_after_the_issue_time_changes_a_forecast(lab, table, outlook):
    random, issue_time = np.random.default_rng(0), pd.Timestamp(f"{TRAINED} 14:00")
    # With this delay the issue day's own run comes an hour too late.
    delay = pd.Timedelta(hours=9)
    analyses = table.groupby("time", as_index=False)["temperature"].mean()
    analyses["issued"] = analyses["time"] + pd.Timedelta(days=7)
    rows, table = pd.concat([outlook, analyses]), table.drop(columns="temperature")

    def changed(frame, later):
        names = frame.select_dtypes(float).columns.difference(["latitude", "longitude"])
        frame = frame.copy()
        frame.loc[later, names] = random.permutation(frame.loc[later, names].to_numpy())
        return frame

    first, second = (
        lab.night(readings, TRAINED, outlook=[lab.file(runs)], outlook_delay=9, **SETTINGS)
        for readings, runs in (
            (table, rows),
            (changed(table, table["time"] >= issue_time), changed(rows, rows["issued"] + delay > issue_time)),
        )
    )
    assert first["model"].str.endswith("with outlook").all()
    assert_frame_equal(first, second, check_exact=True)


def test_with_no_archive_observed_weather_teaches_but_neither_calibrates_nor_scores(lab, table, outlook):
    days = lab.days(table, outlook=[lab.file(outlook)], **SETTINGS)
    model = lab.train(days, TRAINED, outlook_days=1, **SETTINGS)["pm25"]
    plain_days = lab.days(table, **SETTINGS)
    plain_model = lab.train(plain_days, TRAINED, **SETTINGS)["pm25"]
    rows, plain = (
        lab.forecast(each, {"pm25": own}, *NIGHTS, **SETTINGS).query("horizon == 1").dropna(subset="observed")
        for each, own in ((days, model), (plain_days, plain_model))
    )
    assert rows["model"].str.endswith("with outlook").all()
    errors = [(each["forecast"] - each["observed"]).abs().mean() for each in (rows, plain)]
    assert errors[0] < 0.8 * errors[1]
    assert rows["observed"].between(rows["lower"], rows["upper"]).mean() > 0.78
    assert rows["reasons"].str.contains(r"light wind \(up\)").any()
    assert (rows["vote"] != plain["vote"]).any()

    assert model.mae == pytest.approx(plain_model.mae, rel=0.01)
    trained = restore(dict[str, TargetModel], "targets", model.regions[0].arrays(model.folder))
    np.testing.assert_equal(
        *(tuple(trained[name].errors.residuals) for name in ("day 1", "day 1 with outlook"))
    )
