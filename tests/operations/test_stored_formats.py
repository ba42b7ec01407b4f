"""Stores that earlier releases wrote. Add a zip for each new format, and never remake an old one.

Format 1: two simulated hourly sites, after two nights and one withdrawn delivery, without the report.
Format 2: the same with an outlook, a rejected reading, an override and an updated model, and no daily table.
Format 3: two simulated hourly sites, with a rejected reading, an override and the table of days.
"""

from pathlib import Path
from zipfile import ZipFile

import pandas as pd
import pytest

from airspark import __version__
from airspark.operations.commands import forecast_step, report_step
from airspark.operations.export import open_table
from airspark.operations.ingest import ingest
from airspark.operations.versions import list_models, rollback
from airspark.store.layout import Store
from airspark.store.transaction import begin

ARCHIVES = sorted(Path(__file__).parent.glob("store-format-*.zip"))
RELEASES = {"store-format-1": "0.1.0", "store-format-2": "0.2.0", "store-format-3": "0.3.0"}
KEYS = ["site", "date", "pollutant", "horizon", "unit", "threshold", "persistence"]


def opened(agency, path):
    with ZipFile(path) as archive:
        archive.extractall(agency.folder)
    return agency


def kept(manifest):
    versions = [(each.number, each.issue_day, each.decisions) for each in manifest.versions]
    return versions, manifest.serving, manifest.log, manifest.outlooks, manifest.overrides, manifest.reviews


@pytest.mark.parametrize("path", ARCHIVES, ids=lambda path: path.stem)
def test_an_old_store_opens_forecasts_rolls_back_and_takes_another_night(agency, path, capsys):
    before, issued = opened(agency, path).manifest, agency.forecast
    assert set(issued["model"].str[:7]) == {"mlp+svm"}
    assert (list_models(agency.settings()), report_step(agency.settings())) == (0, 0)
    pd.testing.assert_frame_equal(agency.forecast[issued.columns], issued)
    assert agency.manifest.versions == before.versions

    for _ in range(2):
        assert forecast_step(agency.settings(), "2024-11-21") == 0
    assert capsys.readouterr().err.count("is rebuilt") == (RELEASES[path.stem] != __version__)
    assert kept(agency.manifest) == kept(before)
    assert set(agency.forecast["model"].str[:7]) == {"mlp+svm"}
    pd.testing.assert_frame_equal(agency.forecast[KEYS], issued[KEYS])
    assert agency.forecast["forecast"].between(issued["lower"], issued["upper"]).all()

    other = min({1, 2} - {before.serving["pm25"]})
    assert (rollback(agency.settings(), other), forecast_step(agency.settings(), "2024-11-21")) == (0, 0)
    assert set(agency.manifest.published.versions.values()) == {other}
    assert set(agency.forecast["model"].str[:7]) == {"mlp+svm"}
    rollback(agency.settings(), release=True)

    agency.deliver("tonight.csv", "site,date,pm25\nsimulated-0001,2024-11-22,12\n")
    assert agency.night(2)["version"] == 3
    assert [entry.status for entry in agency.manifest.log] == [*(each.status for each in before.log), "held"]
    assert pd.read_csv(agency.store / "scores.csv")["n"].max() > 0


def test_the_gate_and_an_export_rebuild_what_they_need(agency):
    opened(agency, ARCHIVES[1])
    assert len(open_table("svms", agency.settings()).piece(0)) > 0
    rollback(agency.settings(), 2)
    rollback(agency.settings(), release=True)
    agency.deliver("tonight.csv", "site,date,pm25\nsimulated-0001,2024-11-22,12\n")
    assert agency.night(2)["decisions"]["pm25"]["serving_mae"] > 0


def of_another_release(monkeypatch):
    for module in ("serving", "versions"):
        monkeypatch.setattr(f"airspark.operations.{module}.__version__", "9.0.0")


def test_later_deliveries_do_not_reach_a_rebuilt_version(established, monkeypatch):
    agency = established
    later = agency.network[agency.network.date > agency.day(0)]
    revised = agency.history(-500)
    rows = pd.concat([revised, later]).assign(pm25=lambda rows: rows.pm25 * 1.5)
    ingest([agency.deliver("later.csv", rows)], agency.settings())
    forecast_step(agency.settings(), "2024-11-20")
    issued = agency.forecast
    of_another_release(monkeypatch)
    first = agency.manifest.versions[0].run
    with begin(Store(str(agency.store)), "work"):  # as a training does
        assert forecast_step(agency.settings(), "2024-11-20") == 0
    assert agency.manifest.versions[0].run == first
    pd.testing.assert_frame_equal(agency.forecast, issued)


def test_a_version_whose_delivery_was_withdrawn_learns_the_others_up_to_its_issue_day(
    established, monkeypatch
):
    agency, issued = established, established.forecast
    whole = agency.deliver("whole.csv", agency.network)
    ingest([whole], agency.settings(), withdraw=[str(agency.inbox / "history.csv")])
    of_another_release(monkeypatch)
    assert forecast_step(agency.settings(), "2024-11-20") == 0
    assert "-of-" in agency.manifest.versions[0].run
    columns = ["forecast", "probability", "vote"]
    pd.testing.assert_frame_equal(agency.forecast[columns], issued[columns])


def test_a_version_with_too_few_readings_left_gives_way_to_fallbacks(established, monkeypatch):
    agency, versions = established, established.manifest.versions
    week = agency.deliver("week.csv", agency.history()[lambda rows: rows.date > agency.day(-7)])
    ingest([week], agency.settings(), withdraw=[str(agency.inbox / "history.csv")])
    of_another_release(monkeypatch)
    assert forecast_step(agency.settings()) == 3
    assert "cannot be rebuilt" in " ".join(agency.warnings) and len(agency.forecast) == 12
    assert agency.manifest.versions == versions
