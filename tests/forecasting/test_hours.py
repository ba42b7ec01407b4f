import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from airspark import api
from airspark.air.scores import hourly_scores, hourly_tally
from airspark.air.windows import Trailing
from airspark.cluster.mapper import LocalExecutor
from airspark.ingest.clock import Period
from airspark.ingest.dataset import build_days
from airspark.ingest.parse import read_files
from airspark.operations.commands import forecast_step, report_step, run
from airspark.operations.verify import verify_period
from airspark.spark.forecast import forecast
from airspark.spark.hour_targets import band_weights

SETTINGS = {"issue_hour": 14, "horizons": 2}


@pytest.fixture(scope="module")
def table(lab):
    return lab.network(4, 1, daily=False)


@pytest.fixture(scope="module")
def trained(lab, table):
    days = lab.days(table, **SETTINGS)
    return days, lab.train(days, "2024-10-01", **SETTINGS)


def issue(lab, days, models, first, count=1, delay=0, **changes):
    issue_days = range(lab.day(first), lab.day(first) + count)
    settings = lab.settings(**SETTINGS | changes)
    return forecast(LocalExecutor(), days, models, issue_days, settings, delay)


def hours(*arguments, **changes):
    return issue(*arguments, **changes).hours


@pytest.mark.parametrize("step", [1, 24, 168])
def test_running_means_are_those_of_the_values_themselves(step):
    random = np.random.default_rng(step)
    values = np.where(random.random((3, 1000)) < 0.3, np.nan, random.random((3, 1000))).astype(np.float32)
    site, last = random.integers(0, 3, 200), random.integers(-300, 1000, 200)
    runs = [
        pd.Series([values[s, t] for t in range(end, end - 4 * step, -step) if t >= 0], dtype=float).mean()
        for s, end in zip(site, last, strict=True)
    ]
    sums = Trailing(values, step)
    np.testing.assert_allclose(sums.mean_at(site, last, 4), runs, rtol=1e-6)
    np.testing.assert_array_equal(sums.mean(4)[site, last % 1000], sums.mean_at(site, last % 1000, 4))


@pytest.mark.parametrize("longest", [24, 58, 72, 191])
def test_every_lead_is_served_by_bands_that_have_leads_to_learn_from(longest):
    weights = band_weights(longest)
    np.testing.assert_allclose(weights.sum(axis=0), 1)
    assert (weights.max(axis=1) > 0.5).all()


def test_scores_count_only_hours_that_both_methods_can_be_scored_on():
    rows = pd.DataFrame(
        {"lead": [1, 1, 2, 2], "forecast": [12.0, 7, 10, 10], "persistence": [20.0, 10, 14, np.nan]}
    ).assign(pollutant="no2", unit="ppb", lower=9.0, upper=11.0, observed=[10.0, 8, 10, 50])
    table = hourly_scores([hourly_tally(rows[:1]), hourly_tally(rows[1:])])
    expected = [[2, 1.5, 0.5, 0.5, 6, 0.75], [1, 0, 0, 1, 4, 1], [3, 1, 1 / 3, 2 / 3, 16 / 3, 13 / 16]]
    np.testing.assert_allclose(table.iloc[:, 3:].to_numpy(float), expected, atol=1e-6)
    assert table["lead"].tolist() == [1, 2, pd.NA]


@pytest.mark.parametrize("delay", [0, 17])
def test_hours_beat_the_same_hour_yesterday_from_any_issue_time(lab, table, trained, delay):
    rows = hours(lab, *trained, "2024-10-01", 85, delay)
    assert len(rows) == 4 * 85 * (58 - delay)
    assert (rows["time"] == rows["issued"] + pd.to_timedelta(rows["lead"] - 1, "h")).all()
    assert (
        (rows["lower"] >= 0) & (rows["lower"] <= rows["forecast"]) & (rows["forecast"] <= rows["upper"])
    ).all()
    readings = rows.dropna().merge(table, on=["site", "time"])
    np.testing.assert_allclose(readings["observed"], readings["pm25"], atol=0.01)
    overall = hourly_scores([hourly_tally(rows)]).iloc[-1]
    assert overall["skill"] > 0.1
    assert 0.7 < overall["coverage"] < 0.9


def test_no_later_reading_changes_a_refresh(lab, table, trained):
    later = table["time"] >= "2024-11-02 07:00"
    changed = table.assign(
        **{name: table[name].mask(later, table[name] * 0.9) for name in ("pm25", "temperature")}
    )
    first, second = (
        issue(lab, days, trained[1], "2024-11-01", delay=17)
        for days in (trained[0], lab.days(changed, **SETTINGS))
    )
    assert first.hours["time"].min() == pd.Timestamp("2024-11-02 07:00")
    assert set(first.days["issued_at"]) == {"2024-11-02T07:00"}
    assert (first.hours["observed"] != second.hours["observed"]).mean() > 0.9
    for ours, theirs in zip(first, second, strict=True):
        assert_frame_equal(ours.drop(columns="observed"), theirs.drop(columns="observed"), check_exact=True)


def test_a_refresh_sharpens_today_and_every_day_lies_within_its_hours(lab, trained):
    regular, refreshed = (issue(lab, *trained, "2024-10-01", 60, delay) for delay in (0, 20))
    for days, rows in (regular, refreshed):
        rows = rows.assign(
            date=rows["time"].dt.floor("D"), eve=(rows["issued"] - pd.Timedelta(hours=14)).dt.floor("D")
        )
        ends = (
            rows.groupby(["site", "eve", "date"])["forecast"].agg(["min", "max", "size"]).query("size == 24")
        )
        days = days.join(ends, on=["site", "issued", "date"], how="inner")
        assert len(days) >= 240 and days["forecast"].between(days["min"], days["max"]).all()
        assert (days["highest_hour"] == days["max"]).all()
    before, after = (
        each.days.query("horizon == 1").dropna(subset="observed") for each in (regular, refreshed)
    )
    assert (after["forecast"] - after["observed"]).abs().mean() < 0.7 * (
        before["forecast"] - before["observed"]
    ).abs().mean()
    assert (after["upper"] - after["lower"]).mean() < 0.7 * (before["upper"] - before["lower"]).mean()
    # A short record borrows the prior's errors, which are larger than a simulated network's.
    covered = [each["observed"].between(each["lower"], each["upper"]).mean() for each in (before, after)]
    assert covered[1] > 0.7 and covered[1] == pytest.approx(covered[0], abs=0.1)
    ended = refreshed.days.query("horizon == 0").dropna(subset="observed")
    # A day with few readings has a value only if it exceeds the limit, and its hours cannot tell that.
    assert np.isclose(ended["forecast"], ended["observed"], atol=0.02).mean() > 0.95


def test_new_silent_and_extreme_sites_get_hours_but_dead_ones_do_not(lab, table, trained):
    sites = dict(list(table.groupby("site")))
    silent, dead, extreme, _ = sites.values()
    spell = extreme["time"] >= "2024-11-20 06:00"
    parts = [
        silent[silent["time"] < "2024-11-15"],
        dead[dead["time"] < "2024-10-10"],
        extreme.assign(pm25=extreme["pm25"].mask(spell, extreme["pm25"] + 150)),
        dead[dead["time"] >= "2024-11-18"].assign(site="new"),
    ]
    rows = hours(lab, lab.days(pd.concat(parts), **SETTINGS), trained[1], "2024-11-20")
    assert rows["site"].value_counts().to_dict() == dict.fromkeys(
        ["new", "simulated-0001", "simulated-0003"], 58
    )
    assert rows[["forecast", "lower", "upper"]].notna().all(axis=None)
    assert rows.query("site == 'simulated-0003' and lead == 1")["forecast"].item() > 100


def test_training_the_hours_changes_no_daily_model(lab, trained):
    days, models = trained
    without = lab.train(days, "2024-10-01", hourly=False, **SETTINGS)
    assert hours(lab, days, without, "2024-10-01").empty
    first, second = (
        lab.forecast(days, each, "2024-10-01", hourly=False, **SETTINGS) for each in (models, without)
    )
    assert_frame_equal(first, second, check_exact=True)


def test_awkward_hourly_histories_give_sound_hours_or_none(lab):
    table = lab.network(2, 0.6, daily=False, pollutants=("pm25", "pm10", "no2", "o3", "so2"))
    time, daily = table["time"], lab.network(2, 0.6, pollutants=("pm25", "pm10"))
    table = table.assign(
        pm25=table["pm25"].where(time >= "2024-11-25"),  # daily values before
        pm10=table["pm10"].where(time >= "2024-12-20"),  # too few days
        **{name: table[name].where(time.dt.hour % 6 > 0) for name in table.filter(regex="no2")},
        **dict.fromkeys(table.filter(regex="so2"), 0.0),
    )
    changes = {"horizons": 7, "without": ["checks"], "mlp": {"updates": 2000}}
    files, settings = (
        [lab.file(table), lab.file(daily[daily["date"] < "2024-11-25"])],
        lab.settings(**changes),
    )
    days = build_days(
        LocalExecutor(), read_files(LocalExecutor(), files, lab.path(), settings), settings, lab.path()
    )
    rows = hours(lab, days, lab.train(days, "2024-12-31", **changes), "2024-12-31", issue_hour=24, **changes)
    assert rows["pollutant"].value_counts().to_dict() == dict.fromkeys(["pm25", "no2", "o3", "so2"], 2 * 168)
    highest = rows.groupby("pollutant")["upper"].max()
    assert highest["so2"] < 0.1
    assert 0.02 < highest["o3"] < 0.2
    assert rows[["forecast", "lower", "upper"]].notna().all(axis=None)


def test_an_outlook_that_was_out_in_time_improves_the_hours(lab, table, trained):
    # Each day's true values, issued at noon on the day before: in time for the first 34 leads only.
    issued = table["time"].dt.floor("D") - pd.Timedelta(hours=12)
    outlook = table[["site", "time", "pm25"]].assign(issued=issued).dropna()
    days = lab.days(table, outlook=[lab.file(outlook)], **SETTINGS)
    rows = hours(lab, days, lab.train(days, "2024-10-01", **SETTINGS), "2024-10-01", 60)
    ours, plain = (
        (each["forecast"] - each["observed"]).abs().groupby(each["lead"] > 34).mean()
        for each in (rows, hours(lab, *trained, "2024-10-01", 60))
    )
    assert ours[False] < 0.7 * plain[False]
    assert ours[True] > 0.85 * plain[True]


def test_the_python_api_gives_the_same_hours(lab, cluster, table, trained):
    found = api.forecast_hours(
        api.read(cluster.spark, lab.file(table)), trained[1], "2024-11-02T07:30"
    ).toPandas()
    expected = hours(lab, *trained, "2024-11-01", delay=17).drop(columns="observed")
    assert_frame_equal(found, expected, check_dtype=False)


def test_a_store_refreshes_its_hours_and_verifies_them(lab, table, tmp_path):
    settings = lab.settings(store=str(tmp_path), **SETTINGS)

    def published(name="hourly.csv"):
        return pd.read_csv(tmp_path / name)

    run([lab.file(table[table["time"] < "2024-11-04 09:00"])], settings, "2024-11-01")
    first = published()
    assert set(first["issued"]) == {"2024-11-01T14:00"}
    assert first["time"].max() == "2024-11-03T23:00"
    assert "observed" not in first

    forecast_step(settings, "2024-11-02T00:20")
    assert set(published()["issued"]) == {"2024-11-02T00:00"}

    assert set(published("forecast.csv")["issued_at"]) == {"2024-11-02T00:00"}

    forecast_step(settings)
    verify_period(settings, Period.parse("2024-11-01", "2024-11-03"), str(tmp_path / "verified"))
    for name in ("scores.csv", "verified/scores.csv"):
        errors = published(name).query("horizon == 0 and method == 'forecast'").groupby("by")["mae"].first()
        assert errors["refresh"] < 0.02 < errors["horizon"]
    latest = published()
    assert set(latest["issued"]) == {"2024-11-04T09:00"}
    seen = (
        first.assign(time=pd.to_datetime(first["time"]))
        .merge(table, on=["site", "time"])
        .dropna(subset="pm25")
    )
    scores = published("hourly_scores.csv")
    assert scores["lead"].max() == 58
    assert scores["mae"].iloc[-1] == pytest.approx((seen["forecast"] - seen["pm25"]).abs().mean(), abs=0.01)
    assert_frame_equal(published("verified/hourly_scores.csv"), scores)

    report_step(settings)
    assert_frame_equal(published(), latest)
    forecast_step(lab.settings(store=str(tmp_path), hourly=False))
    assert published().empty


@pytest.mark.parametrize(("sites", "without"), [(1, []), (4, ["neighbours"])], ids=["one site", "kept apart"])
def test_a_site_with_no_others_to_contrast_with_gets_its_hours(lab, table, sites, without):
    days = lab.days(table[table["site"].isin(table["site"].unique()[:sites])], **SETTINGS)
    models = lab.train(days, "2024-10-01", without=without, **SETTINGS)
    rows = hours(lab, days, models, "2024-10-01", without=without)
    assert len(rows) == sites * 58
    assert np.isfinite(rows[["forecast", "lower", "upper"]]).all(axis=None)
