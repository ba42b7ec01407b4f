import numpy as np
import pandas as pd
import pytest

from airspark.air.standards import get_standard
from airspark.errors import InputError
from airspark.publish.bulletin import areas

ISSUE, THRESHOLD = "2024-12-31", 100


@pytest.fixture(scope="module")
def table(lab):
    base = lab.network(12, 2)[["site", "date", "pm25"]]
    base["pm25"] = base["pm25"].clip(upper=60)
    names = ["0 events", "1 event", "20 events", "3 days", "stopped", "dead", "third day", "plume"]
    sites = {
        name: rows.assign(site=name) for name, (_, rows) in zip(names, base.groupby("site"), strict=False)
    }
    sites["1 event"].iloc[100, 2] = 120
    sites["20 events"].iloc[50:650:30, 2] = 120
    sites["3 days"] = sites["3 days"][-3:].fillna(10)
    sites["stopped"] = sites["stopped"][:-5].fillna({"pm25": 10})
    sites["dead"] = sites["dead"][:-31]
    sites["third day"] = sites["third day"][:-2][::-3].fillna({"pm25": 10})
    sites["plume"].iloc[-1, 2] = 900
    return pd.concat([*sites.values(), base[base["site"] > "simulated-0008"]])


@pytest.fixture(scope="module")
def rows(lab, table):
    return lab.night(table, ISSUE, threshold=THRESHOLD, areas={"Town": ["plume", "0 events"]})


@pytest.fixture(scope="module")
def tomorrow(rows):
    return rows[rows["horizon"] == 1].set_index("site")


def test_sites_with_few_events_or_days_get_a_forecast_that_names_its_model(tomorrow):
    assert tomorrow.loc[["0 events", "1 event", "20 events", "3 days"], "model"].tolist() == [
        "mlp+svm (no past event here)",
        "mlp+svm",
        "mlp+svm",
        "fallback: other sites' mlp+svm",
    ]


def test_every_row_is_whole_and_no_probability_is_certain(rows):
    assert rows.drop(columns=["latitude", "longitude", "highest_hour"]).notna().all(axis=None)
    assert rows["probability"].between(0, 1, inclusive="neither").all()
    assert (
        (rows["lower"] >= 0) & (rows["lower"] <= rows["forecast"]) & (rows["forecast"] <= rows["upper"])
    ).all()


def test_a_day_far_above_training_is_flagged_and_not_forecast_as_ordinary(tomorrow):
    plume = tomorrow.loc["plume"]
    assert tomorrow.index[tomorrow["beyond_training"]].tolist() == ["plume"]
    assert plume["forecast"] > 2 * THRESHOLD
    assert plume["alert"]
    assert plume["upper"] - plume["lower"] > (tomorrow["upper"] - tomorrow["lower"]).drop("plume").max()
    assert plume["reasons"].startswith("an unusually high level (up)")


def test_a_stopped_feed_gets_the_real_tomorrow_and_its_age(tomorrow):
    assert tomorrow.loc["stopped", ["date", "age", "late"]].tolist() == [pd.Timestamp("2025-01-01"), 5, True]
    assert "dead" not in tomorrow.index


def test_lateness_is_judged_by_a_sites_own_cadence(tomorrow):
    assert tomorrow.loc["third day", ["age", "late"]].tolist() == [2, False]


def test_an_area_takes_its_worst_site(rows, tomorrow):
    town = areas(rows, get_standard("us")).iloc[0]
    assert town[["area", "horizon", "site", "sites"]].tolist() == ["Town", 1, "plume", 2]
    plume = tomorrow.loc["plume"]
    assert town["aqi"] == plume["aqi"] and town["probability"] >= plume["probability"]


def test_with_too_little_data_the_prior_answers(lab, table):
    recent = table[table["date"] > "2024-12-20"]
    rows = lab.night(recent, ISSUE).set_index("site")
    assert set(rows["model"]) == {"fallback: prior"}
    assert rows.loc["plume", "forecast"].between(100, 900).all()  # it fades, but is not forgotten
    assert np.all(np.diff(rows.loc["0 events", "upper"]) > 0)


def test_a_constant_series_is_forecast_as_constant(lab):
    dates = pd.date_range("2024-01-01", ISSUE)
    table = pd.concat([pd.DataFrame({"site": "a", "date": dates, "pm25": 7.0, "pm10": 0.0})])
    rows = lab.night(table, ISSUE, horizons=1).set_index("pollutant")
    assert rows["forecast"].to_dict() == pytest.approx({"pm25": 7, "pm10": 0}, abs=0.1)
    assert not rows["alert"].any()


def test_the_issue_day_is_the_last_on_which_half_the_sites_reported(lab, table):
    early = (table["date"] <= "2024-12-28") | table["site"].isin(["plume", "0 events"])
    assert lab.days(table[early]).issue_day() == lab.day("2024-12-28")


def test_one_threshold_for_two_pollutants_is_refused(lab, table):
    with pytest.raises(InputError, match="--threshold pm10=50"):
        lab.days(table.assign(pm10=table["pm25"]), threshold=50)
