"""The bulletin and its scores, from hand-made forecasts."""

import numpy as np
import pandas as pd
import pytest

from airspark.air.calendar import day_number
from airspark.air.standards import get_standard
from airspark.publish.bulletin import (
    KEYS,
    areas,
    bulletin,
    summarise,
    with_outcomes,
    with_overrides,
)
from airspark.publish.files import reporting_area
from airspark.publish.scores import area_scores, category_scores, episodes
from airspark.report.data import under_overrides
from airspark.store.layout import upgraded_rows
from airspark.store.manifest import Override

US, DAY = get_standard("us"), pd.Timestamp("2024-06-02")
SENSITIVE = "Unhealthy for Sensitive Groups"


def forecasts(*rows, standard=US):
    defaults = dict(
        site="a", area="Town", pollutant="pm25", date=DAY, horizon=1, forecast=5.0, probability=0.01,
        alert=False, alert_cut=0.4, age=0, late=False, name="", latitude=1.0, longitude=2.0,
        persistence=5.0, observed=np.nan,
    )  # fmt: skip
    made = []
    for row in (defaults | each for each in rows):
        pollutant, value = row["pollutant"], [row["forecast"]]
        category = standard.category(pollutant, value)[0]
        implied = dict(
            category=category, warn_category=category, aqi=standard.aqi(pollutant, value)[0],
            unit=standard.unit(pollutant), threshold=min(standard.threshold(pollutant), 1000),
            issued=row["date"] - pd.Timedelta(days=row["horizon"]),
        )  # fmt: skip
        made.append(implied | row)
    return pd.DataFrame(made).astype({"aqi": "Int64"})


def overridden(category, made_days_before=1, **fields):
    day = day_number(DAY)
    given = dict(area="Town", name="Ana", note="Smoke", made="", pollutant="pm25") | fields
    return Override(day=day, issue_day=day - made_days_before, category=category, **given)


def test_an_area_takes_its_highest_index_and_its_worst_warning_from_any_pollutant():
    rows = forecasts(
        dict(site="a", forecast=30.0, warn_category=SENSITIVE, alert=True, probability=0.45),
        dict(site="b", pollutant="pm10", forecast=150.0, probability=0.3),
        dict(site="c", area=""),
    )
    town, rest = bulletin(rows, US).to_dict("records")
    assert [town[key] for key in ("aqi", "category", "pollutant", "site", "sites")] == [
        98,
        "Moderate",
        "pm10",
        "b",
        2,
    ]
    assert (town["warn_category"], town["warn_pollutant"], town["alert"]) == (SENSITIVE, "pm25", True)
    assert town["advice"] == US.categories[2].advice and 0.45 <= town["probability"] <= 1 - 0.55 * 0.7
    assert (rest["area"], rest["category"], rest["alert"]) == ("all", "Good", False)


def test_an_area_is_warned_by_its_own_chances_though_no_site_is():
    cuts = dict(error_correlation=0.0, cut_2=0.4, cut_3=0.4)
    smoke = [dict(site=site, probability=0.2, chance_2=0.2, chance_3=0.15) | cuts for site in "abc"]
    rows = forecasts(*smoke, dict(pollutant="pm10", forecast=100.0, probability=0.3, chance_2=0.3) | cuts)
    [row] = bulletin(rows, US).to_dict("records")
    assert row["probability"] == pytest.approx(1 - 0.8**3) and row["alert"]
    assert (row["category"], row["warn_category"], row["pollutant"]) == ("Moderate", SENSITIVE, "pm10")
    assert row["chance_pollutant"] == row["alert_pollutant"] == row["warn_pollutant"] == "pm25"
    assert areas(rows, US)[["probability", "alert", "warn_category"]].to_numpy().tolist() == [
        [0.3, False, "Moderate"],
        [row["probability"], True, SENSITIVE],
    ]


def test_an_area_takes_the_lowest_cut_of_its_sites():
    rows = forecasts(dict(site="a", probability=0.19), dict(site="b", probability=0.15, alert_cut=0.2))
    (town,) = bulletin(rows, US).itertuples()
    assert town.alert and town.alert_cut == 0.2 < town.probability < 0.4


def test_episodes_are_runs_of_events_with_the_notice_of_their_first_day():
    observed = [5, 40, 130, np.nan, 60, 5, 36, *[np.nan] * 3, 37]
    rows = forecasts(
        *(
            dict(
                date=DAY + pd.Timedelta(days=n),
                horizon=h,
                observed=value,
                alert=(n, h) in [(1, 1), (1, 2), (2, 3)],
            )
            for n, value in enumerate(observed)
            for h in (1, 2, 3)
        )
    )
    table = episodes(with_outcomes(bulletin(rows, US), rows, US), US)
    assert table.iloc[:, :6].astype(str).fillna("<NA>").to_numpy().tolist() == [
        ["Town", "Very Unhealthy", "2024-06-03", "2024-06-06", "130.0", "2"],
        ["Town", SENSITIVE, "2024-06-08", "2024-06-08", "36.0", "<NA>"],
        ["Town", SENSITIVE, "2024-06-12", "2024-06-12", "37.0", "<NA>"],
    ]


def test_with_no_index_the_main_pollutant_is_the_one_nearest_its_limit():
    eu = get_standard("eu")
    rows = forecasts(
        dict(pollutant="no2", forecast=160.0), dict(pollutant="pm25", forecast=24.0), standard=eu
    )
    [row] = bulletin(rows, eu).to_dict("records")
    assert (row["pollutant"], row["aqi"]) == ("pm25", None)
    assert (row["level_passed"], row["level_pollutant"]) == ("information", "no2")


@pytest.mark.parametrize(("hour", "level"), [(180.0, ""), (181.0, "information"), (241.0, "alert")])
def test_a_gas_passes_a_level_by_its_highest_hour_at_any_site(hour, level):
    eu = get_standard("eu")
    rows = forecasts(
        dict(pollutant="o3", site="a", forecast=160.0, highest_hour=170.0),
        dict(pollutant="o3", site="b", forecast=150.0, highest_hour=hour),
        dict(pollutant="pm10", forecast=80.0, highest_hour=200.0),
        standard=eu,
    )
    [row] = bulletin(rows, eu).to_dict("records")
    assert (row["pollutant"], row["level_passed"], row["level_pollutant"]) == ("pm10", level, level and "o3")


@pytest.mark.parametrize("table", [areas, bulletin])
def test_an_alert_from_a_silent_site_says_so_even_when_another_site_is_worse(table):
    silent = dict(site="silent", forecast=20.0, alert=True, probability=0.5, age=9, late=True)
    [row] = table(forecasts(dict(site="live", forecast=25.0), silent), US).to_dict("records")
    assert [row[key] for key in ("site", "alert", "late", "late_site", "age")] == [
        "live",
        True,
        True,
        "silent",
        9,
    ]

    live = dict(site="live", forecast=40.0, alert=True, probability=0.45)
    [row] = table(forecasts(live, silent), US).to_dict("records")
    assert [row[key] for key in ("alert", "late", "late_site", "age", "late_sites")] == [
        True,
        False,
        "",
        0,
        1,
    ]


def test_a_random_network_agrees_with_a_plain_loop():
    rng = np.random.default_rng(0)
    cuts = {"pm10": 0.2, "pm25": 0.35, "no2": 0.5}
    rows = forecasts(
        *(
            dict(site=f"{site}", area=f"{site % 7}", pollutant=name, horizon=h, forecast=rng.gamma(2, 30))
            | dict(probability=round(rng.beta(1, 12), 6), alert_cut=cut)
            for site in range(30)
            for name, cut in cuts.items()
            for h in (0, 1, 2)
        )
    )
    rows["alert"] = rows["probability"] >= rows["alert_cut"]
    by_pollutant = areas(rows, US).set_index(["area", "horizon", "pollutant"]).sort_index()
    table = bulletin(rows.sample(frac=1, random_state=0), US)
    assert len(table) == 21
    for row in table.itertuples():
        own = rows[(rows.area == row.area) & (rows.horizon == row.horizon)]
        assert (row.aqi, row.sites) == (own.aqi.max(), own.site.nunique())
        assert row.alert == (row.probability >= row.alert_cut) >= own.alert.any()
        filed = by_pollutant.loc[row.area, row.horizon]
        assert (row.alert, row.probability) == (filed.alert.any(), filed.probability[row.chance_pollutant])
        assert (row.pollutant, row.category) in set(
            own[own.aqi == row.aqi][["pollutant", "category"]].itertuples(False)
        )


def test_rows_of_store_format_1_and_no_rows_give_a_bulletin():
    old = forecasts(dict(forecast=40.0)).drop(
        columns=["warn_category", "alert_cut", "name", "latitude", "longitude"]
    )
    old = upgraded_rows(old)
    assert bulletin(old, US)["warn_category"].tolist() == [SENSITIVE]
    empty = with_outcomes(with_overrides(bulletin(old[:0], US), [overridden("Good")], US), old[:0], US)
    assert len(empty) == len(area_scores(empty, US)) == len(category_scores(empty, US)) == 0
    assert areas(old[:0], US).empty and episodes(empty, US).empty


def test_an_override_replaces_only_forecasts_issued_from_its_day_until_it_is_cleared():
    table = bulletin(forecasts(*(dict(horizon=horizon) for horizon in range(4))), US)
    word = [overridden("Unhealthy", 2, alert=True), overridden("", 0), overridden("Hazardous", area="Other")]
    result = with_overrides(table, word, US)
    assert result["category"].tolist() == ["Good", "Unhealthy", "Unhealthy", "Good"]
    assert result["aqi"].isna().tolist() == result["alert"].tolist() == [False, True, True, False]
    assert set(result["model_category"]) == {"Good"} and set(result["model_aqi"]) == {28}
    assert result["advice"][1] == US.categories[3].advice


@pytest.mark.parametrize(
    "pollutant, alerts", [("pm25", [True, False, False]), ("o3", [False, True, True]), ("pm10", [True] * 3)]
)
def test_an_override_raises_only_its_own_pollutant_if_the_area_measures_it(pollutant, alerts):
    ozone = dict(pollutant="o3", forecast=0.02)
    rows = forecasts(dict(site="a"), dict(site="a", **ozone), dict(site="b", **ozone))
    word = overridden("Unhealthy", alert=True, pollutant=pollutant)
    result = under_overrides(rows, with_overrides(bulletin(rows, US), [word], US), US)
    assert result["alert"].tolist() == alerts
    assert result["warn_category"].tolist() == ["Unhealthy" if alert else "Good" for alert in alerts]


def test_airnows_layout_has_a_line_for_each_pollutant_with_the_main_one_first():
    ozone = dict(pollutant="o3", forecast=0.07, warn_category=SENSITIVE, alert=True, age=3, late=True)
    rows = forecasts(dict(pollutant="no2"), ozone).assign(area="Reno-Sparks, NV-CA")
    by_pollutant = summarise(rows, [*KEYS, "pollutant"], US)
    zones = {"Reno-Sparks, NV-CA": "America/Los_Angeles"}
    text = reporting_area(with_overrides(bulletin(rows, US), [], US), by_pollutant, zones)
    start, place = "06/01/24|06/02/24||PDT|1|F", "Reno-Sparks, NV-CA|NV|1.0000|2.0000"
    end = f"Yes|Be ready for {SENSITIVE}. Based on a site whose data is 3 d old.|airspark"
    assert text.decode().splitlines() == [
        f"{start}|Y|{place}|OZONE|100|Moderate|{end}",
        f"{start}|N|{place}|NO2|5|Good|{end}",
    ]


def test_the_model_and_the_forecaster_are_scored_as_by_hand():
    days = [DAY + pd.Timedelta(days=n) for n in range(5)]
    rows = forecasts(
        dict(date=days[0], forecast=20.0, probability=0.2, observed=60.0, persistence=40.0),  # overridden
        dict(date=days[1], forecast=40.0, probability=0.7, alert=True, observed=36.0),
        dict(date=days[2], forecast=40.0, probability=0.6, alert=True, observed=5.0),
        dict(date=days[3], probability=0.1, observed=5.0),
        dict(date=days[4], forecast=90.0, alert=True),
    )
    table = with_overrides(bulletin(rows, US), [overridden("Unhealthy", alert=True)], US)
    table = with_outcomes(table, rows, US)
    assert table["observed_category"].tolist() == ["Unhealthy", SENSITIVE, "Good", "Good", ""]
    scores = area_scores(table, US).query("by == 'area'").set_index(["days", "method"])
    columns = ["n", "hits", "misses", "false_alarms", "right_category"]
    assert dict(zip(scores.index, scores[columns].fillna(-1).to_numpy().tolist(), strict=True)) == {
        ("all", "always alert"): [4, 2, 0, 2, -1],
        ("all", "model"): [4, 1, 1, 1, 0.5],
        ("all", "published"): [4, 2, 0, 1, 0.75],
        ("all", "persistence"): [4, 1, 1, 0, 0.5],
        ("overridden", "model"): [1, 0, 1, 0, 0],
        ("overridden", "forecaster"): [1, 1, 0, 0, 1],
        ("overridden", "persistence"): [1, 1, 0, 0, 0],
    }
    assert scores.loc[("all", "model"), "brier"] == pytest.approx((0.64 + 0.09 + 0.36 + 0.01) / 4, abs=1e-3)
    model = category_scores(table, US).query("by == 'horizon' and days == 'all' and method == 'model'")
    assert model[["forecast", "observed", "right", "hits", "false_alarms"]].to_numpy()[:4].tolist() == [
        [1, 2, 1, 4, 0], [1, 0, 0, 2, 1], [2, 1, 1, 1, 1], [0, 1, 0, 0, 0],
    ]  # fmt: skip
