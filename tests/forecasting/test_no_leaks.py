import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from airspark.cluster.dispatch import Cluster
from airspark.errors import InputError
from airspark.ingest.dataset import build_days
from airspark.ingest.parse import read_files
from airspark.operations.commands import run
from airspark.spark.backtest import Period, backtest_files
from airspark.spark.forecast import forecast


def with_another_future(table, column, first_unknown):
    """Other values, gaps and a new site from `first_unknown` on."""
    table, random = table.copy(), np.random.default_rng(0)
    later = table[column] >= pd.Timestamp(first_unknown)
    for name in table.columns.drop(["site", column, "latitude", "longitude"]):
        values = random.permutation(table.loc[later, name].to_numpy(float))
        table.loc[later, name] = np.where(random.random(len(values)) < 0.1, np.nan, values)
    newcomer = table[later & (table["site"] == table["site"].iloc[0])].assign(site="a newcomer")
    return pd.concat([table, newcomer])


@pytest.mark.parametrize(
    ("issue_hour", "first_unknown"), [(24, "2024-11-02 00:00"), (11, "2024-11-01 11:00")]
)
def test_no_hour_after_the_issue_time_changes_a_forecast(lab, issue_hour, first_unknown):
    table = lab.network(4, 1, daily=False, pollutants=("pm25", "o3"))
    changes = {"issue_hour": issue_hour, "thresholds": {"pm25": 20, "o3": 0.055}}

    def night(readings):
        days = lab.days(readings, **changes)
        models = lab.train(days, "2024-11-01", **changes)
        rows = forecast(lab.cluster, days, models, [lab.day("2024-11-01")], lab.settings(**changes))
        return [each.drop(columns="observed") for each in rows]

    (first, first_hours), (second, second_hours) = map(
        night, (table, with_another_future(table, "time", first_unknown))
    )
    assert len(first_hours) == 4 * 2 * (96 - issue_hour)
    assert_frame_equal(first_hours, second_hours, check_exact=True)
    assert len(first) == 4 * 2 * (3 if issue_hour == 24 else 4)
    assert_frame_equal(first, second, check_exact=True)


@pytest.mark.parametrize(("pollutant", "issue_hour"), [("o3", 24), ("pm25", 11)])
def test_a_daily_value_that_is_not_out_yet_changes_no_forecast(lab, pollutant, issue_hour):
    table = lab.network(4, 1, pollutants=(pollutant,)).filter(regex="site|date|o3|pm25|itude")
    first, second = (
        lab.night(each, "2024-11-01", issue_hour=issue_hour, horizons=1)
        for each in (table, with_another_future(table, "date", "2024-11-01"))
    )
    assert_frame_equal(first, second, check_exact=True)


def test_a_backtests_row_is_what_run_as_of_gives(lab, tmp_path):
    table = lab.network(5, 1.5, daily=False)
    table = table[(table["site"] != "simulated-0005") | (table["time"] >= "2024-11-20")]
    files = [lab.file(table)]
    backtest_files(files, Period.parse("2024-11-01", "2024-12-10", "30d"), lab.settings(), str(tmp_path))
    run(files, lab.settings(store=str(tmp_path / "store")), "2024-11-30")
    nightly = pd.read_csv(tmp_path / "store/forecast.csv")
    replayed = pd.read_csv(tmp_path / "predictions.csv")
    same_night = replayed[replayed["issued"] == "2024-11-30"].reset_index(drop=True)
    assert len(nightly) == 5 * 3
    assert_frame_equal(same_night[nightly.columns], nightly, rtol=0, atol=1e-5)
    hours, replayed_hours = (pd.read_csv(folder / "hourly.csv") for folder in (tmp_path / "store", tmp_path))
    assert len(hours) == 5 * 72
    assert_frame_equal(
        hours[["site", "time", "issued"]].merge(replayed_hours)[hours.columns], hours, rtol=0, atol=0.011
    )
    assert set(replayed["date"]) == set(pd.date_range("2024-11-01", "2024-12-10").astype(str))
    assert replayed.loc[replayed["site"] == "simulated-0005", "issued"].min() == "2024-11-20"
    assert {"forecast", "vote", "persistence", "climatology", "always alert"} == set(
        pd.read_csv(tmp_path / "scores.csv")["method"]
    )


def test_forecasts_do_not_depend_on_batches_tasks_or_row_order(lab, cluster, monkeypatch):
    table, forecasts = lab.network(30, 2.5), []
    try:
        for batch, tasks, rows in ((10_000, 1, table), (7, 8, table.sample(frac=1, random_state=0))):
            cluster.spark.conf.set("spark.sql.execution.arrow.maxRecordsPerBatch", batch)
            monkeypatch.setattr(lab, "cluster", Cluster(cluster.spark, tasks))
            forecasts.append(lab.night(rows, "2024-12-31", horizons=1))
    finally:
        cluster.spark.conf.unset("spark.sql.execution.arrow.maxRecordsPerBatch")
    assert forecasts[0]["vote"].notna().all()
    assert_frame_equal(*forecasts, check_exact=True)


def test_an_outlook_among_the_readings_is_not_read_as_readings_and_a_bad_one_is_named(lab, cluster, tmp_path):
    (tmp_path / "readings.csv").write_text("site,date,pm25\na,2024-01-01,5\n")
    (tmp_path / "outlook-1.csv").write_text("site,issued,date,pm25\na,2024-01-01 09:00,2024-01-02,7\n")
    (tmp_path / "outlook-2.csv").write_text("site,issued,date,pm25\na,soon,2024-01-03,7\n")
    settings = lab.settings(outlook=[str(tmp_path / "outlook-*.csv")])
    days = build_days(
        cluster, read_files(cluster, [str(tmp_path)], lab.path(), settings), settings, lab.path()
    )
    assert days.issue_day() == lab.day("2024-01-01")
    with pytest.raises(InputError, match=r"outlook-2\.csv, line 2"):
        days.require_whole()
