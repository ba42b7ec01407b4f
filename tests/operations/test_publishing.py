"""The published files over several nights, overrides, and `airspark verify`."""

import json
import re
from pathlib import Path
from zipfile import ZipFile

import numpy as np
import pandas as pd
import pytest

from airspark.air.standards import get_standard
from airspark.cli import main
from airspark.config import Settings
from airspark.operations.commands import nightly
from airspark.operations.issue import stale_data
from airspark.operations.report_data import monitor_statuses

US = get_standard("us")
AREAS = {"North, WA": ["simulated-0001", "simulated-0002"], "=1+1|<b>": ["simulated-0003"]}
NOTE = '=cmd|"smoke"</script><img src=x>\nfrom the hills'
DEAD = "simulated-0006"


def command(*arguments):
    with pytest.raises(SystemExit) as stopped:
        main(list(map(str, arguments)))
    return stopped.value.code


def read(path):
    return pd.read_csv(path, keep_default_na=False, na_values=[""]).map(
        lambda cell: cell.removeprefix("'") if isinstance(cell, str) else cell
    )


def assert_files_agree(store):
    rows, bulletin = read(store / "forecast.csv").fillna({"area": "all"}), read(store / "bulletin.csv")
    by_area = rows.groupby(["area", "date"])
    assert list(zip(bulletin.area, bulletin.date, strict=True)) == list(by_area.groups)
    assert bulletin.model_aqi.tolist() == by_area.aqi.max().tolist()
    assert bulletin.model_alert.tolist() == by_area.alert.any().tolist()
    warned = by_area.warn_category.agg(lambda names: max(names, key=US.names.index))
    assert bulletin.model_warn_category.tolist() == warned.tolist()
    assert (bulletin.probability.to_numpy() >= by_area.probability.max().to_numpy() - 1e-3).all()
    chances = read(store / "chances.csv")
    assert chances.category.tolist() == US.names * len(rows)
    assert chances[chances.category == US.event].probability.tolist() == rows.probability.tolist()
    areas = read(store / "areas.csv").merge(bulletin, on=["area", "date"])
    assert len(areas) == 4 and (areas.model_aqi_x == areas.model_aqi_y).all()

    document = json.loads((store / "forecast.json").read_text(), parse_constant=pytest.fail)
    features = json.loads((store / "sites.geojson").read_text(), parse_constant=pytest.fail)["features"]
    mapped = [f["properties"] | each for f in features for each in f["properties"]["forecasts"]]
    shared = ["site", "date", "forecast", "aqi", "category", "warn_category", "probability", "alert"]
    for records in (document["forecasts"], mapped):
        pd.testing.assert_frame_equal(pd.DataFrame(records)[shared], rows[shared])
    shared = ["area", "date", "category", "warn_category", "alert", "note", "model_aqi"]
    assert pd.DataFrame(document["bulletin"])[shared].equals(bulletin[shared].fillna(""))
    assert [f["properties"]["site"] for f in features] == read(store / "monitors.csv").site.tolist()

    lines = [line.split("|") for line in (store / "reportingarea.dat").read_text().splitlines()]
    assert {len(line) for line in lines} == {17}
    assert [(line[1], line[7], line[12], line[13], line[14]) for line in lines] == [
        (
            f"{pd.Timestamp(row.date):%m/%d/%y}",
            row.area.replace("|", "/"),
            "" if np.isnan(row.aqi) else str(int(row.aqi)),
            row.category,
            "Yes" if row.alert else "No",
        )
        for row in bulletin.itertuples()
    ]
    public = re.findall(r"<strong>(.*?)</strong>", (store / "public.html").read_text())
    assert sorted(public) == sorted(bulletin.warn_category)
    return bulletin.set_index(["area", "date"])


def test_nights_and_overrides_give_files_that_agree_and_a_season_that_scores_both(
    agency, monkeypatch, capsys
):
    store, history = agency.store, agency.history()
    agency.deliver("history.csv", history[(history.site != DEAD) | (history.date < agency.day(-40))])
    assert agency.night(0, areas=AREAS)["status"] == 0
    first = assert_files_agree(store)
    assert read(store / "monitors.csv").set_index("site").status[DEAD] == "silent"
    assert "|UTC|1|F|Y|North, WA|WA|" in (store / "reportingarea.dat").read_text()

    day, forecast = str(agency.day(2)), (store / "forecast.csv").read_bytes()
    with monkeypatch.context() as patch:
        patch.setattr("airspark.cluster.session.connect", lambda *_: pytest.fail("Spark was started"))
        given = ("--store", store, "--name", "@Ana", "--note", NOTE)
        assert command("override", "north, wa", day, "--category", "hazardous", *given) == 0
        assert command("override", "all", day, "--value", 35.5, *given) == 0
        assert assert_files_agree(store).loc[("all", day), "aqi"] == 101
        assert command("override", "all", day, "--clear", *given) == 0
    row = assert_files_agree(store).loc["North, WA", day]
    assert (row.category, row.alert, row.forecaster, row.note) == ("Hazardous", True, "@Ana", NOTE)
    assert row.model_aqi == first.loc[("North, WA", day), "aqi"]
    assert (store / "forecast.csv").read_bytes() == forecast
    assert "\"'=cmd" in (store / "bulletin.csv").read_text()
    for name in ("forecast.json", "report.html", "public.html"):
        assert "</script><img" not in (store / name).read_text()
        assert "from the hills" in (store / name).read_text()

    issued = [assert_files_agree(store)]
    for night in (1, 2):
        agency.deliver(f"day-{night}.csv", agency.rows_of(night).query("site != @DEAD"))
        agency.night(night, areas=AREAS)
        issued.append(assert_files_agree(store))
    assert [each.forecaster.count() for each in issued] == [1, 1, 0]
    agency.assert_tidy()

    made_up = agency.settings(areas=AREAS, seed=1)
    assert nightly(made_up, str(agency.day(1))) == 0  # It must not displace what was published that night.
    out, summary = agency.folder / "season", agency.summary
    capsys.readouterr()
    assert command("verify", "--from", agency.day(1), "--to", day, "--out", out, "--store", store) == 0
    assert "where overridden" in capsys.readouterr().err and agency.summary == summary
    season = read(out / "bulletin.csv")
    expected = pd.concat(issued).reset_index().query("date <= @day").sort_values(["area", "date", "horizon"])
    pd.testing.assert_frame_equal(
        season[expected.columns], expected.reset_index(drop=True), check_dtype=False
    )
    highest = agency.rows_of(2).query("site in @AREAS['North, WA']").pm25.max()
    assert set(season.dropna(subset="forecaster").observed_aqi) == {US.aqi("pm25", [highest])[0]}
    scores = read(out / "area_scores.csv").query("days == 'overridden' and by == 'horizon'")
    assert scores.groupby("method").n.sum().to_dict() == {"forecaster": 2, "model": 2, "persistence": 2}
    assert (out / "scores.csv").read_bytes() == (store / "scores.csv").read_bytes()
    page = (out / "report.html").read_text()
    assert "|<b>" not in page and "|&lt;b&gt;" in page and "<img" not in page and "from the hills" in page


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("override Atlantis 2024-11-21 --category Good", "it has 'all'"),
        ("override all 2024-12-25 --category Good", "runs from 2024-11-21 to 2024-11-22"),
        ("override all tomorrow --category Good", "write a date"),
        ("override all 2024-11-21 --category Bad", "Good, Moderate"),
        ("override all 2024-11-21 --category Good --aqi 3", "give one of"),
        ("override all 2024-11-21 --aqi -3", "no index"),
        ("override all 2024-11-21 --value nan", "concentration"),
        ("override all 2024-11-21 --value 3 --pollutant lead", "--pollutant"),
        ("override all 2024-11-21 --clear", "no override"),
        ("verify --from 2020-01-01 --to 2020-02-01 --out", "issued no forecast"),
    ],
)
def test_a_wrong_request_is_refused_and_changes_nothing(first_night, tmp_path, capsys, arguments, message):
    before = first_night.manifest
    rest = [tmp_path / "out"] if arguments.startswith("verify") else ["--name", "Ana", "--note", "Why"]
    assert command(*arguments.split(), *rest, "--store", first_night.store) == 2
    assert message in capsys.readouterr().err and first_night.manifest == before


def test_a_store_of_format_1_is_verified_and_overridden(agency):
    with ZipFile(Path(__file__).with_name("store-format-1.zip")) as archive:
        archive.extractall(agency.folder)
    issued, given = agency.forecast, ("--store", agency.store)
    assert (
        command(
            "verify", "--from", "2024-11-01", "--to", "2024-11-30", "--out", agency.folder / "out", *given
        )
        == 0
    )
    assert read(agency.folder / "out" / "area_scores.csv").n.max() > 0
    assert (
        command("override", "all", "2024-11-22", "--aqi", 151, "--name", "Ana", "--note", "Fire", *given) == 0
    )
    assert read(agency.store / "bulletin.csv").category[0] == "Unhealthy"
    pd.testing.assert_frame_equal(agency.forecast[issued.columns], issued)


def test_a_users_standard_serves_the_store_once_its_file_is_gone(agency, capsys):
    [text] = re.findall(
        "```toml\n(.*?)```", (Path(__file__).parents[2] / "docs/standards.md").read_text(), re.S
    )
    (own := agency.folder / "town.toml").write_text(text)
    agency.deliver("history.csv", agency.history().assign(co_mgm3=0.5))
    assert agency.night(0, standard=str(own))["serving"] == {"pm25": 1}

    own.write_text(text.replace("[10, 25]", "[10, 30]"))
    agency.config.write_text('standard = "town.toml"\nstore = "store"')
    assert command("forecast", "--config", agency.config) == 2
    assert "standard = town, not the present version" in capsys.readouterr().err

    own.unlink()
    assert command("forecast", "--store", agency.store) == 0
    rows = agency.forecast
    assert rows.aqi.tolist() == (1 + (rows.forecast > 10) + (rows.forecast > 25)).tolist()
    assert set(rows.category) <= {"Fine", "Poor"} and set(rows.pollutant) == {"pm25"}
    assert command("forecast", "--store", agency.store, "--pollutant", "co") == 2
    assert "--threshold co=" in capsys.readouterr().err


def test_the_forecast_of_the_issue_day_itself_is_verified(agency):
    agency.deliver("history.csv", agency.history(1))
    for night in (0, 1):
        agency.night(night, issue_hour=14)
    scores = read(agency.store / "scores.csv").query("by == 'horizon' and method == 'forecast'")
    assert scores[["horizon", "n"]].to_numpy().tolist() == [[0, agency.rows_of(0).pm25.count()]]


def test_a_backtests_bulletin_carries_what_was_observed_on_each_day_of_the_period(agency, capsys):
    history = agency.history()
    files = agency.deliver("history.csv", history.assign(co_mgm3=history.pm25 / 10))
    agency.config.write_text('standard = "uk"\nissue_hour = 14\nhorizons = 1\nmlp = { updates = 20000 }')
    out, period = agency.folder / "out", ("--from", agency.day(-20), "--to", agency.day(-1))
    assert (
        command("backtest", files, *period, "--out", out, "--config", agency.config, "--threshold", "co=3")
        == 0
    )
    assert re.search(
        r"pm25, next day: .*forecast \d+ hits?.*CSI.*persistence \d+ hit", capsys.readouterr().err
    )

    bulletin, rows = read(out / "bulletin.csv"), read(out / "predictions.csv")
    days = [agency.day(night) for night in range(-20, 0)]
    assert list(zip(bulletin.date, bulletin.horizon, strict=True)) == [
        (str(d), h) for d in days for h in (0, 1)
    ]
    highest = history.groupby("date").pm25.max()[days].repeat(2).to_numpy()
    assert bulletin.observed_aqi.tolist() == get_standard("uk").aqi("pm25", highest).tolist()
    assert bulletin.event.tolist() == (highest >= 30).tolist()  # CO's threshold is passed first
    assert rows.loc[rows.pollutant == "co", ["category", "warn_category"]].isna().all(axis=None)
    assert read(out / "chances.csv").pollutant.tolist() == ["pm25"] * 4 * (rows.pollutant == "pm25").sum()


def test_a_network_that_is_wholly_silent_still_publishes_every_file(established):
    summary = established.night(40)
    assert (summary["status"], summary["forecasts"]) == (3, 0)
    assert "The pm25 data is stale: 6 of 6 sites have been silent" in " ".join(summary["warnings"])
    assert json.loads((established.store / "forecast.json").read_text())["bulletin"] == []
    assert len(json.loads((established.store / "sites.geojson").read_text())["features"]) == 6
    assert read(established.store / "bulletin.csv").empty


def test_a_pollutant_that_has_been_silent_for_over_a_month_gives_status_3(established):
    old = established.history(-35).rename(columns={"pm25": "pm10"}).tail(20)
    established.deliver("pm10.csv", old)
    summary = established.night(0, pollutants=["pm10", "pm25"])
    assert summary["status"] == 3
    warnings = established.warnings
    starts = [text.partition(":")[0] for text in warnings]
    assert starts == ["The pm10 data is stale", "PM10 has no forecast", "PM10 has no model"]
    assert command("forecast", "--store", established.store, "--as-of", established.day(0)) == 0
    assert established.warnings == warnings


@pytest.mark.parametrize(
    ("silences", "chosen", "stale"),
    [
        ({"pm25": [0, 0, 0], "no2": [31]}, (), ["no2"]),
        ({"pm25": [0, 31, 200]}, (), ["pm25"]),
        ({"pm25": [0, 0, 5, 31, 31]}, (), ["pm25"]),
        ({"pm25": [0, 0, 31, 31]}, (), []),
        ({"pm25": [0, 400, 400], "no2": [400]}, (), []),
        ({"pm25": [0], "no2": [400]}, ("pm25", "no2", "o3"), ["no2", "o3"]),
        ({"pm25": [400]}, (), ["pm25"]),
    ],
)
def test_data_is_stale_when_most_monitors_that_are_not_retired_are_late_or_silent(silences, chosen, stale):
    listed = [(str(n), name, 1000 - days) for name, own in silences.items() for n, days in enumerate(own)]
    monitors = pd.DataFrame(listed, columns=["site", "pollutant", "last_day"])
    sites = monitors[["site"]].drop_duplicates().assign(name="", area="", latitude=0.0, longitude=0.0)
    rows = monitors.query("last_day >= 970").assign(horizon=1, late=lambda rows: rows.last_day < 1000)
    settings = Settings(pollutants=chosen)
    warnings = stale_data(monitor_statuses(sites, monitors, rows, 1000, settings), settings)
    assert [text.split()[1] for _, text in warnings] == stale
