"""Stores that earlier releases wrote. Add a zip for each new format, and never remake an old one.

Format 1: two simulated hourly sites, after two nights and one withdrawn delivery, without the report.
Format 2: the same with an outlook, a rejected reading, an override and an updated model, and no daily table.
"""

from pathlib import Path
from zipfile import ZipFile

import pandas as pd
import pytest

from airspark.operations.commands import forecast_step

ARCHIVES = sorted(Path(__file__).parent.glob("store-format-*.zip"))


@pytest.mark.parametrize("path", ARCHIVES, ids=lambda path: path.stem)
def test_an_old_store_forecasts_as_it_did_and_takes_another_night(agency, path):
    with ZipFile(path) as archive:
        archive.extractall(agency.folder)
    issued, log = agency.forecast, agency.manifest.log
    assert set(issued["model"].str[:7]) == {"mlp+svm"}

    assert forecast_step(agency.settings(), "2024-11-21") == 0
    issued = issued.drop(columns="reasons")  # their words are not kept with a model
    pd.testing.assert_frame_equal(agency.forecast[issued.columns], issued, rtol=1e-3, atol=1e-4)

    agency.deliver("tonight.csv", "site,date,pm25\nsimulated-0001,2024-11-22,12\n")
    assert agency.night(2)["version"] == 3
    assert [entry.status for entry in agency.manifest.log] == [*(entry.status for entry in log), "held"]
    assert pd.read_csv(agency.store / "scores.csv")["n"].max() > 0
