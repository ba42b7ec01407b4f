import io
import logging
from datetime import date

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from airspark import api
from airspark.config import Settings
from airspark.errors import InputError
from airspark.ingest.daily_values import write_daily
from airspark.ingest.frames import with_extra_columns


def test_daily_values_of_hourly_and_daily_files_together_are_the_commands(lab, cluster):
    hourly = lab.network(2, 0.05, daily=False, pollutants=("pm25", "o3"))
    files = [lab.file(hourly), lab.file(lab.network(1, 0.05).assign(site="007"))]
    printed = io.StringIO()
    write_daily(files, lab.settings(), printed)
    expected = pd.read_csv(io.StringIO(printed.getvalue()), dtype={"site": str})
    found = api.daily(api.read(cluster.spark, files)).orderBy("site", "pollutant", "date").toPandas()
    assert_frame_equal(found.astype({"date": str}), expected)


def test_the_second_index_scales_survive_a_dataframe(cluster, tmp_path):
    (tmp_path / "plume.csv").write_text(
        "site,date,so2_ppb,SO2 24h mean (ppb),o3_ppm,o3_1h_max_ppb\n"
        "a,2024-07-01,900,604,0.071,204\n"
        "a,2024-07-02,900,,0.071,\n"
    )
    found = api.daily(api.read(cluster.spark, str(tmp_path))).orderBy("pollutant", "date").collect()
    assert [(row.value, row.aqi) for row in found] == [(0.071, 200), (0.071, 101), (900, 300), (900, 200)]


def test_a_users_dataframe_gives_the_jobs_forecast(lab, cluster):
    table = lab.network(3, 1)
    readings = cluster.spark.createDataFrame(table.assign(date=table["date"].dt.date))
    models = api.train(readings, lab.path(), horizons=2, mlp={"updates": 20_000})
    found = api.forecast(readings, models).toPandas()
    columns = ["site", "horizon", "forecast", "probability", "vote", "model"]
    assert_frame_equal(found[columns], lab.night(table, "2024-12-31", horizons=2)[columns])
    with pytest.raises(InputError, match="trained past the issue day"):
        api.forecast(readings, models, as_of="2024-12-01")


def test_a_forecast_keeps_the_models_settings_and_speaks_of_stale_readings(lab, cluster, caplog):
    table = lab.network(3, 0.5)
    given = {"timezone": "Asia/Tokyo", "areas": {"Hills": ["simulated-0001"]}, "mlp": {"updates": 2000}}
    saved = api.train(table, lab.path(), **given)["pm25"].model_dump_json()
    models = {"pm25": api.Model.model_validate_json(saved)}
    rows = api.forecast(table, models, as_of="2025-01-10T16:00Z").toPandas()
    assert set(rows["issued"]) == {date(2025, 1, 10)} and "Hills" in set(rows["area"])
    assert "The pm25 data is stale" in caplog.text
    assert "Vale" in set(api.forecast(table, models, areas={"Vale": ["simulated-0001"]}).toPandas()["area"])
    with pytest.raises(InputError, match="no site has a valid value"):
        api.forecast(table, models, as_of="2025-03-01")


def test_a_forecast_speaks_of_a_feed_in_doubt_and_of_readings_that_it_leaves_out(lab, cluster, caplog):
    table = lab.network(4, 0.5)
    models = api.train(table, lab.path(), mlp={"updates": 2000})
    is_last = table["date"] == table["date"].max()
    api.forecast(table, models)
    assert "pm25" not in caplog.text
    api.forecast(table.assign(pm25=table["pm25"].mask(is_last, table["pm25"] * 10)), models)
    assert "The pm25 feed is in doubt: most sites jumped together" in caplog.text
    spiked = is_last & (table["site"] == "simulated-0001")
    api.forecast(table.assign(pm25=table["pm25"].mask(spiked, 1985)), models)
    assert "leaves out 1 suspect pm25 reading: simulated-0001" in caplog.text
    assert "suspects.csv" not in caplog.text and "airspark readings" not in caplog.text


def test_a_model_of_another_release_is_rebuilt_from_the_readings(lab, cluster, capsys):
    table, given = lab.network(3, 0.5), {"mlp": {"updates": 2000}}
    models = api.train(table, lab.path(), threshold=17, horizons=2, **given)
    saved = models["pm25"].model_dump(exclude={"release", "settings"}) | {"folder": "gone"}
    rows = api.forecast(table, {"pm25": api.Model.model_validate(saved)}, **given).toPandas()
    assert "model is of another release" in capsys.readouterr().err
    assert_frame_equal(rows, api.forecast(table, models).toPandas())


def test_an_unknown_keyword_is_named(lab):
    with pytest.raises(InputError, match="unknown setting `treshold`"):
        api.daily(lab.network(1, 1), treshold=25)


def test_a_pandas_frame_is_read_like_a_spark_one(lab, cluster):
    table = lab.network(2, 0.05, daily=False).assign(time=lambda rows: pd.to_datetime(rows["time"]))
    mixed = table.assign(wind_direction=["NNW", 350] * (len(table) // 2)).set_index(["site", "time"])
    frames = api.daily(mixed), api.daily(api.read(cluster.spark, lab.file(table)))
    found, expected = (frame.orderBy("site", "date").collect() for frame in frames)
    assert len(found) == 2 * 18
    assert found == expected


@pytest.mark.parametrize(
    ("readings", "message"),
    [
        ("readings.csv", "give a Spark or pandas DataFrame"),
        (pd.DataFrame({"site": ["a"], "pm25": [1.0]}), "need `site` and `time` or `date`"),
        (pd.DataFrame(columns=["site", "date", "pm25"]), "no valid day"),
    ],
)
def test_what_is_not_readings_is_refused(cluster, readings, message):
    with pytest.raises(InputError, match=message):
        api.features(readings)


def test_measurements_become_inputs_and_every_other_column_is_named(caplog):
    inputs = ["Traffic (veh/h)", "nox_ppb", "temperature_max", "fire_index"]
    unused = ["sensorId", "county_code", "utm_x", "elevation", "qa_level", "traffic_flag", "AQI", "year"]
    known = ["site", "date", "pm25", "pm25_flag", "lat", "longitude", "poc", "wind_speed"]
    frame = pd.DataFrame([dict.fromkeys(known + inputs + unused, 1) | {"note": "x", "holiday": True}])
    with caplog.at_level(logging.INFO, "airspark"):
        assert with_extra_columns(frame, Settings(), choose=True).extra_columns == tuple(inputs)
    assert f"Columns not used: {', '.join(unused)}, note, holiday." in caplog.text


def test_a_file_keeps_the_extra_columns_that_are_named(cluster, tmp_path):
    (tmp_path / "a.csv").write_text("site,date,pm25,nox_ppb,nox_ugm3,lane\na,2024-07-01,9,10,19,2\n")
    [row] = api.read(cluster.spark, tmp_path, extra_columns=["nox_ppb", "nox_ugm3"]).collect()
    assert (row.pm25, row.nox_ppb, row.nox_ugm3, "lane" in row) == (9, 10, 19, False)


def test_a_sites_own_traffic_lowers_the_error_and_is_given_as_the_reason(lab):
    table = lab.network(4, 1.5)
    busy = np.random.default_rng(0).lognormal(0, 0.5, len(table))
    table["pm25"] *= pd.Series(busy).groupby(table["site"]).shift(fill_value=1)
    with_traffic = table.assign(traffic=busy * 10.0 ** pd.factorize(table["site"])[0])
    blind, informed = (
        api.backtest(readings, "2024-10-01", "2024-12-31", horizons=1, mlp={"updates": 20_000}).toPandas()
        for readings in (table, with_traffic)
    )
    errors = [(rows["forecast"] - rows["observed"]).abs().mean() for rows in (blind, informed)]
    assert errors[1] < 0.9 * errors[0]
    assert informed["reasons"].str.contains("high traffic lately (up)", regex=False).any()


def test_a_model_remembers_its_extra_columns(lab, caplog):
    table = lab.network(2, 0.4, daily=False)
    table["lane_code"] = np.random.default_rng(0).random(len(table))
    models = api.train(table, lab.path(), extra_columns=["lane_code"], horizons=1, mlp={"updates": 2000})
    given = api.forecast(table, models).collect()
    with caplog.at_level(logging.INFO, "airspark"):
        lacking = api.forecast(table.drop(columns="lane_code"), models).collect()
        assert api.forecast_hours(table.drop(columns="lane_code"), models).count() == 2 * 24
    assert "lack these `extra_columns`: lane_code" in caplog.text
    assert [row.forecast for row in given] != [row.forecast for row in lacking]


def test_no_feature_depends_on_anything_after_its_issue_time(lab):
    hours = lab.network(3, 0.4, daily=False).assign(time=lambda rows: pd.to_datetime(rows["time"]))
    random = np.random.default_rng(0)
    days = hours.loc[hours["time"].dt.hour == 0, ["site"]].assign(date=hours["time"].dt.date)
    table = pd.concat(
        [hours.assign(traffic=random.random(len(hours))), days.assign(fires=random.random(len(days)))]
    )
    later = (table["time"] >= "2024-12-10 11:00") | (pd.to_datetime(table["date"]) >= "2024-12-10")
    changed = table.copy()
    changed.loc[later.to_numpy(), ["pm25", "temperature", "traffic", "fires"]] *= 1.5
    first, second = (
        api.features(each, issue_hour=11)
        .toPandas()
        .set_index(["issued", "site"])
        .sort_index()
        .filter(regex="^x_")
        for each in (table, changed)
    )
    assert_frame_equal(first.loc[: date(2024, 12, 10)], second.loc[: date(2024, 12, 10)], check_exact=True)
    moved = (first.loc[date(2024, 12, 11)] != second.loc[date(2024, 12, 11)]).all()
    assert moved[["x_today_level", "x_extra_traffic", "x_extra_traffic__hours", "x_extra_fires"]].all()


def test_features_have_the_readings_of_later_days_as_targets(lab, cluster):
    table = lab.network(2, 0.5).dropna(subset="pm25")
    readings = cluster.spark.createDataFrame(table.assign(date=table["date"].dt.date))
    rows = api.features(readings, "2024-11-30", "2024-11-01", without=["neighbours"]).toPandas()
    values = table.set_index(["site", "date"])["pm25"]
    for horizon in (1, 3):
        dates = pd.to_datetime(rows["issued"]) + pd.Timedelta(days=horizon)
        expected = values.reindex(pd.MultiIndex.from_arrays([rows["site"], dates]))
        np.testing.assert_array_equal(rows[f"target_{horizon}"], expected)
    assert len(rows) == 2 * 61
    assert all(name.isidentifier() and "neighbours" not in name for name in rows)


def test_later_traffic_changes_no_forecast(lab):
    table = lab.network(2, 0.5)
    table["traffic"] = np.random.default_rng(0).random(len(table))
    changed = table.assign(traffic=table["traffic"].where(table["date"] < "2024-12-10", 5.0))
    settings = {"extra_columns": ["traffic"], "issue_hour": 11, "horizons": 1, "mlp": {"updates": 2000}}
    first, second = (lab.night(each, "2024-12-10", **settings) for each in (table, changed))
    assert_frame_equal(first, second, check_exact=True)
