import numpy as np
import pandas as pd
import pytest

from airspark.config import load_settings
from airspark.spark import model
from airspark.spark.backtest import Period, backtest_files

TRAINED = "2024-06-30"
NIGHTS = pd.date_range(TRAINED, "2024-12-27").astype(str)


def mae(rows, column="forecast"):
    return (rows[column] - rows["observed"]).abs().mean()


@pytest.fixture(scope="module")
def table(lab):
    return lab.network(12, 3)


@pytest.fixture(scope="module")
def plain(lab, table):
    days = lab.days(table)
    return lab.forecast(days, lab.train(days, TRAINED, threshold=25), *NIGHTS).dropna(subset="observed")


def test_forecasts_beat_persistence_and_climatology_and_are_calibrated(plain):
    for _, rows in plain.groupby("horizon"):
        assert mae(rows) < 0.95 * mae(rows, "persistence")
        assert 0.72 < rows["observed"].between(rows["lower"], rows["upper"]).mean() < 0.88
    rows = plain[plain["horizon"] == 1]
    event = rows["observed"] >= 25
    assert ((rows["probability"] - event) ** 2).mean() < 0.8 * (
        (rows["climatology_probability"] - event) ** 2
    ).mean()
    assert (rows["vote"][event] >= 0.5).mean() * (rows["vote"][~event] < 0.5).mean() > 0.7**2


def test_a_site_in_an_episode_has_a_lower_cut_for_the_categories_that_it_has_reached(lab, table):
    is_smoky = (table["site"] == "simulated-0001") & (table["date"] > "2024-06-28")
    days = lab.days(table.assign(pm25=(table["pm25"] * 0.6).mask(is_smoky, 60 + table["pm25"])))
    rows = lab.forecast(days, lab.train(days, "2024-06-20"), TRAINED)
    cuts, smoky = rows.filter(regex="^cut_").to_numpy(), rows["site"] == "simulated-0001"
    assert (cuts[smoky, :3] == 0.2).all() and (cuts[smoky, 3:] >= 0.3).all() and (cuts[~smoky] > 0.2).all()
    assert rows["alert_cut"].equals(rows["cut_2"])
    assert rows["alert"].equals(rows["probability"] >= rows["alert_cut"])


def test_several_regions_with_halos_forecast_every_site_as_well(lab, table, plain, monkeypatch):
    monkeypatch.setattr(model, "REGION_SITES", 5)
    days = lab.days(table[(table["site"] != "simulated-0012") | (table["date"] > "2024-08-01")])
    models = lab.train(days, TRAINED, horizons=1)
    assert [(len(region.sites), len(region.halo)) for region in models["pm25"].regions] == [
        (3, 8),
        (4, 7),
        (4, 7),
    ]
    rows = lab.forecast(days, models, *NIGHTS, horizons=1)
    assert rows["site"].nunique() == 12
    assert not rows.duplicated(["site", "date"]).any()
    assert mae(rows) < 1.15 * mae(plain[plain["horizon"] == 1])


@pytest.mark.parametrize(
    "svm",
    [
        {"learner": "boosted", "kernel": "linear", "partition": "window"},
        {"learner": "single", "kernel": "poly", "partition": "site", "electorate": "everyone"},
    ],
)
def test_the_studys_variants_are_settings_of_training(lab, table, svm):
    days = lab.days(table[table["site"] <= "simulated-0003"])
    models = lab.train(days, TRAINED, threshold=20, horizons=1, svm=svm)
    rows = lab.forecast(days, models, *NIGHTS, horizons=1).dropna(subset="observed")
    assert ((rows["vote"] >= 0.5) == (rows["observed"] >= 20)).mean() > 0.7


def test_an_outlook_helps_only_if_issued_in_time_and_its_absence_is_named(lab, table, plain):
    noise = np.random.default_rng(0).lognormal(0, 0.1, len(table))
    outlook = table[["site", "date"]].assign(pm25=table["pm25"].interpolate().bfill() * noise)
    in_time = outlook.assign(issued=outlook["date"] - pd.Timedelta(hours=6))[outlook["date"] != "2024-12-01"]
    too_late = outlook.assign(issued=outlook["date"] + pd.Timedelta(minutes=1), pm25=0.0)
    settings = {"outlook": [lab.file(pd.concat([in_time, too_late]))], "horizons": 2}
    days = lab.days(table, **settings)
    rows = lab.forecast(days, lab.train(days, TRAINED, **settings), *NIGHTS, **settings)
    first, second = (rows[rows["horizon"] == horizon] for horizon in (1, 2))
    missing = first["date"] == "2024-12-01"
    assert first["model"][missing].str.endswith("(outlook missing)").all()
    assert first["model"][~missing].str.endswith("with outlook").all()
    assert first["forecast"].notna().all()
    assert mae(first) < 0.7 * mae(plain[plain["horizon"] == 1])
    assert not second["model"].str.contains("outlook").any()


def test_beijings_next_day_error_is_far_below_persistences(lab, cluster, data_dir, tmp_path):
    settings = load_settings(pollutants=["pm10"], horizons=1)
    backtest_files(
        [str(data_dir / "beijing")], Period.parse("2016-03-01", "2017-02-28"), settings, str(tmp_path)
    )
    overall = pd.read_csv(tmp_path / "scores.csv").query("by == 'overall'").set_index("method")
    assert overall.loc["forecast", "skill"] > 0.35
    assert overall.loc["vote", "g_mean"] > 0.84
    assert 0.76 < overall.loc["forecast", "coverage"] < 0.84
