import shutil

import pandas as pd
import pytest

from airspark.config import load_settings
from airspark.errors import InputError
from airspark.operations.commands import forecast_step, report_step, run, train_step
from airspark.operations.ingest import ingest

CONTRACT = "site,date,pollutant,horizon,forecast,lower,upper,unit,aqi,category,vote,probability,alert,model"


def test_run_depends_on_its_files_alone(agency, first_night):
    other = agency.history(9).assign(pm25=lambda rows: rows.pm25 * 3, site=lambda rows: rows.site.str[-2:])
    assert run([agency.deliver("other.csv", other)], agency.settings()) == 0
    assert run([agency.deliver("history.csv", agency.history())], agency.settings()) == 0

    assert (agency.store / "forecast.csv").read_text().startswith(CONTRACT)
    pd.testing.assert_frame_equal(agency.forecast, first_night.forecast, check_exact=True)
    assert set(agency.forecast.date) == {str(agency.day(1)), str(agency.day(2))}
    assert [entry.status for entry in agency.manifest.log] == ["replaced", "held"]
    agency.assert_tidy()

    before = agency.files()
    with pytest.raises(InputError, match=r"bad\.csv"):
        run([agency.deliver("bad.csv", "not,readings\n1,2\n")], agency.settings())
    with pytest.raises(InputError, match=r"no-sites\.csv"):
        run([str(agency.inbox / "other.csv")], agency.settings(sites="no-sites.csv"))
    assert agency.files() == before


def test_the_steps_give_the_same_forecast_in_a_store_that_has_moved(agency, first_night):
    ingest([agency.deliver("history.csv", agency.history())], agency.settings())
    with pytest.raises(InputError, match="airspark train"):
        forecast_step(agency.settings())
    train_step(agency.settings())
    agency.store = shutil.move(agency.store, agency.folder / "moved")
    no_config = load_settings(store=str(agency.store))
    with pytest.raises(InputError, match="airspark forecast"):
        report_step(no_config)

    assert forecast_step(no_config) == 0
    (agency.store / "report.html").unlink()
    assert report_step(no_config) == 0
    agency.assert_whole((first_night.store / "forecast.csv").read_bytes())
    assert len(agency.manifest.issues) == 1


def test_run_refuses_a_store_that_has_been_added_to(established):
    before = established.files()
    with pytest.raises(InputError, match="would withdraw"):
        run([str(established.inbox)], established.settings())
    assert established.files() == before


def test_as_of_never_uses_a_model_trained_past_it(established):
    earlier = str(established.day(-1))
    with pytest.raises(InputError, match=f"train --as-of {earlier}"):
        forecast_step(established.settings(), earlier)
    ingest([established.deliver("later.csv", established.history(5))], established.settings())
    train_step(established.settings())

    before = established.forecast
    forecast_step(established.settings(), str(established.day(0)))
    assert established.manifest.serving == {"pm25": 2}
    assert established.manifest.published.versions == {"pm25": 1}
    pd.testing.assert_frame_equal(established.forecast, before, check_exact=True)


@pytest.mark.parametrize("setting", [{"standard": "eu"}, {"issue_hour": 11}, {"threshold": 12}])
def test_a_model_does_not_answer_under_other_settings(established, setting):
    with pytest.raises(InputError, match="the pm25 model was trained with"):
        forecast_step(established.settings(**setting))


def test_long_dead_data_publishes_an_empty_forecast_as_stale(established):
    assert forecast_step(established.settings(), "now") == 3
    assert established.forecast.empty
    assert "silent" in established.summary["warnings"][0]


@pytest.mark.parametrize("step", [train_step, forecast_step, report_step])
def test_a_step_without_a_store_creates_none(agency, step):
    with pytest.raises(InputError, match="no store at"):
        step(agency.settings())
    assert not agency.store.exists()
