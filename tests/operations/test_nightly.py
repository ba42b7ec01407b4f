import json

import pandas as pd
import pytest

from airspark.errors import BusyError, InputError
from airspark.operations import commands as nightly_job
from airspark.operations import versions
from airspark.operations.commands import forecast_step, report_step
from airspark.operations.ingest import ingest
from airspark.spark import train as training


def scored(agency, issue):
    rows = pd.read_parquet(agency.store / "scored" / agency.manifest.issues[issue].scored)
    return rows[rows.horizon == 1].set_index("site").observed.dropna().to_dict()


def test_a_night_reads_what_is_new_sets_a_bad_file_aside_and_scores_earlier_forecasts(established):
    agency = established
    today = agency.rows_of(1).dropna().set_index("site", drop=False)
    late = today.index[0]
    new = agency.deliver("day-1.csv", today.drop(late))
    corrupt = agency.deliver("corrupt.csv.gz", "this is not gzip")
    summary = agency.night(1)
    assert (summary["status"], summary["parsed"], list(summary["set_aside"])) == (0, [new], [corrupt])
    assert summary["decisions"]["pm25"]["outcome"] == "accepted"
    assert summary["decisions"]["pm25"]["sample"] > 500
    assert agency.forecast.date.min() == str(agency.day(2))
    assert scored(agency, 0) == pytest.approx(today.pm25.drop(late).to_dict())

    arrivals = [agency.deliver("late.csv", today.loc[[late]]), agency.deliver("day-2.csv", agency.rows_of(2))]
    summary = agency.night(2, nightly={"keep_versions": 2})
    assert (summary["parsed"], summary["repeats"], summary["unchanged"]) == (arrivals, 0, 2)
    assert scored(agency, 0) == pytest.approx(today.pm25.to_dict())
    overall = pd.read_csv(agency.store / "scores.csv").query("by == 'horizon' and method == 'forecast'")
    assert overall.n.tolist() == [len(today) + agency.rows_of(2).pm25.count(), agency.rows_of(2).pm25.count()]
    assert [version.number for version in agency.manifest.versions] == [2, 3]
    agency.assert_tidy()


def test_a_poisoned_model_is_refused_every_night_until_its_delivery_is_withdrawn(established):
    agency = established
    poison = agency.poison("poison.csv")
    for night, status in ((1, 0), (2, 3)):
        agency.deliver(f"day-{night}.csv", agency.rows_of(night))
        summary = agency.night(night, nightly={"max_refusals": 2, "keep_versions": 1})
        decision = summary["decisions"]["pm25"]
        assert (summary["status"], decision["outcome"], summary["serving"]) == (
            status,
            "refused",
            {"pm25": 1},
        )
        assert decision["mae"] > 1.1 * decision["serving_mae"]
    assert poison in " ".join(summary["warnings"])
    assert "day-2.csv" not in " ".join(summary["warnings"])

    ingest([], agency.settings(), withdraw=[poison])
    summary = agency.night(2)
    assert (summary["status"], summary["serving"]) == (0, {"pm25": 4})


def test_a_failed_training_leaves_a_forecast_from_the_last_good_model(established, monkeypatch):
    def fail(*_):
        raise MemoryError("out of memory")

    monkeypatch.setattr(nightly_job, "train_candidate", fail)
    established.deliver("day-1.csv", established.rows_of(1))
    summary = established.night(1)
    assert (summary["status"], summary["serving"], summary["forecasts"]) == (0, {"pm25": 1}, 12)
    assert "out of memory" in (established.store / "report.html").read_text()
    log = (established.store / "logs" / f"{summary['run']}.log").read_text()
    assert "ERROR Training failed.\nTraceback" in log and ", in fail\n" in log

    summary = established.night(9)
    assert summary["status"] == 3
    assert [text.split(":")[0] for text in summary["warnings"][1:3]] == [
        "The pm25 data is stale",
        "The pm25 model is stale",
    ]
    assert established.forecast.date.min() == str(established.day(10))
    assert established.forecast.late.all()


def test_a_training_refuses_another_run_but_not_a_forecast(established, monkeypatch):
    train = nightly_job.train_candidate

    def train_amid_other_runs(*arguments):
        candidate = train(*arguments)
        with pytest.raises(BusyError):
            nightly_job.nightly(established.settings())
        assert forecast_step(established.settings()) == 0
        return candidate

    monkeypatch.setattr(nightly_job, "train_candidate", train_amid_other_runs)
    established.deliver("day-1.csv", established.rows_of(1))
    assert established.night(1)["serving"] == {"pm25": 2}
    assert len(established.manifest.issues) == 3
    established.assert_tidy()

    settings = established.settings()
    versions.rollback(settings)
    monkeypatch.undo()
    summary = established.night(1)
    assert (summary["serving"], summary["decisions"]["pm25"]["outcome"]) == ({"pm25": 1}, "held")
    versions.rollback(settings, release=True)
    assert established.night(1)["serving"] == {"pm25": 4}


def test_a_version_shows_its_config_data_and_code(first_night, capsys):
    versions.list_models(first_night.settings())
    assert capsys.readouterr().out.splitlines()[1].split()[:4] == ["1", "2024-11-20", "pm25", "yes"]
    versions.show_model(first_night.settings())
    shown = json.loads(capsys.readouterr().out)
    assert shown["config"]["mlp"]["updates"] == 20000
    assert list(shown["deliveries"].values()) == [str(first_night.inbox / "history.csv")]
    assert {"airspark", "source"} <= set(shown["code"])
    with pytest.raises(InputError, match="no version 7"):
        versions.rollback(first_night.settings(), 7)
    with pytest.raises(InputError, match="no such model"):
        versions.rollback(first_night.settings())


@pytest.mark.parametrize(
    ("missing", "message"), [({"timezone": None}, "time zone"), ({"inputs": ()}, "inputs")]
)
def test_nightly_names_the_setting_that_it_lacks(agency, missing, message):
    with pytest.raises(InputError, match=message):
        nightly_job.nightly(agency.settings().model_copy(update=missing))
    assert not agency.store.exists()


def test_making_up_a_past_night_keeps_todays_forecast_and_model(established):
    agency = established
    published = {name: (agency.store / name).read_bytes() for name in ("forecast.csv", "report.html")}
    assert nightly_job.nightly(agency.settings(), str(agency.day(-5))) == 0
    assert {name: (agency.store / name).read_bytes() for name in published} == published
    assert agency.manifest.serving == {"pm25": 1}

    assert report_step(agency.settings()) == 0
    assert (agency.store / "forecast.csv").read_bytes() == published["forecast.csv"]
    assert scored(agency, 0) == pytest.approx(agency.rows_of(-4).dropna().set_index("site").pm25.to_dict())


def test_a_large_networks_night_reuses_the_stores_training_and_equals_a_replay(agency, tmp_path, monkeypatch):
    monkeypatch.setattr(training, "LARGE_SITE_DAYS", 0)
    agency.deliver("history.csv", agency.history())
    replay = agency.copy_to(tmp_path.with_name(f"{tmp_path.name}-replay"))
    agency.night(0)
    for each in (replay, agency):
        each.deliver("tonight.csv", each.rows_of(1))
        assert each.night(1)["decisions"]["pm25"]["outcome"] == "accepted"
        monkeypatch.setattr(training, "_build_days", None)
    pd.testing.assert_frame_equal(agency.forecast, replay.forecast)


def test_a_rewritten_history_is_scored_again_only_where_it_changed(agency):
    scored = []
    for night in (0, 20, 21):
        agency.deliver("history.csv", agency.history(night))
        agency.night(night)
        scored.append(agency.manifest.issues[0].scored)
    assert scored[1] and scored[2] == scored[1]
    assert agency.readings() == agency.history(21).dropna().set_index(["site", "date"]).pm25.to_dict()
