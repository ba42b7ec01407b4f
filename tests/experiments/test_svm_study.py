import numpy as np
import pandas as pd
import pytest
from sklearn import metrics
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler
from sklearn.svm import SVC

from airspark.config import Settings
from airspark.errors import InputError
from airspark.experiments.svm import (
    NEXT_DAY,
    SAME_DAY,
    confusion,
    measures,
    next_day_task,
    read_study_rows,
    run_study,
    run_trial,
    same_day_task,
)

SETTINGS = Settings(study={"folds": 3, "rounds": [2, 5], "kernels": ["linear", "rbf"]})


@pytest.fixture(scope="module")
def readings():
    """Each day is drawn afresh, so nothing can be forecast."""
    days = pd.date_range("2020-01-01", periods=400)
    frame = pd.DataFrame({"site": np.repeat(["a", "b", "<i>c"], len(days)), "date": np.tile(days, 3)})
    frame["so2_ppb"] = np.random.default_rng(0).uniform(0, 130, len(frame)).round()
    return frame.sample(frac=0.95, random_state=0).sort_index()


@pytest.fixture(scope="module")
def folder(readings, tmp_path_factory):
    folder = tmp_path_factory.mktemp("svm-study")
    readings.to_csv(folder / "so2.csv", index=False)
    return folder


@pytest.fixture(scope="module")
def rows(cluster, folder):
    return read_study_rows(cluster, [str(folder / "so2.csv")], SETTINGS, str(folder))[1]


@pytest.fixture(scope="module")
def results(cluster, folder):
    run_study(cluster, [str(folder / "so2.csv")], SETTINGS, str(folder / "out"))
    return pd.read_csv(folder / "out" / "results.csv")


def test_every_combination_is_scored_on_every_row(results, readings):
    leaking = results[results["task"] == SAME_DAY]
    assert (
        len(leaking.drop_duplicates(["kernel", "learner", "rounds", "partition", "electorate"])) == 2 * 5 * 6
    )
    assert (leaking["tp"] + leaking["fn"] == (readings["so2_ppb"] >= 76).sum()).all()
    assert (leaking["tn"] + leaking["fp"] == (readings["so2_ppb"] < 76).sum()).all()


def test_noise_is_classified_by_the_thesis_protocol_but_cannot_be_forecast(results):
    accuracy = results[results["partition"] == "none"].groupby("task")["accuracy"]
    assert accuracy.min()[SAME_DAY] > 0.93
    assert accuracy.max()[NEXT_DAY] < 0.62


def test_the_output_is_two_files_and_the_page_marks_the_leak(results, folder):
    assert sorted(path.name for path in (folder / "out").iterdir()) == ["report.html", "results.csv"]
    page = (folder / "out" / "report.html").read_text()
    assert "leaks its label" in page and "persistence" in page and page.count("<svg") == 3


def test_persistence_is_scored_on_the_same_consecutive_days(results, readings):
    tomorrow = readings.assign(date=readings["date"] - pd.Timedelta(days=1))
    pairs = readings.merge(tomorrow, on=["site", "date"])
    days = np.unique(pairs["date"])
    pairs = pairs[pairs["date"] >= days[-(-len(days) // 4)]]
    expected = metrics.confusion_matrix(pairs["so2_ppb_y"] >= 76, pairs["so2_ppb_x"] >= 76).ravel()
    counts = results.loc[results["task"] == NEXT_DAY, ["tn", "fp", "fn", "tp"]]
    assert counts[results["learner"][counts.index] == "persistence"].to_numpy().tolist() == [
        expected.tolist()
    ]
    assert (counts.sum(axis="columns") == len(pairs)).all()


def test_folds_are_stratified(rows):
    task = same_day_task(rows, 120, 10, seed=0)
    for label in False, True:
        assert np.ptp(np.bincount(task.fold[task.labels == label])) <= 1


def test_a_forecast_trains_only_on_earlier_days(rows):
    task = next_day_task(rows, 76, 10)
    for train, test in map(task.split, range(10)):
        assert task.days[train].max() < task.days[test].min()


def test_a_trial_matches_scikit_learns_pipeline(rows):
    task = same_day_task(rows, 76, 3, seed=0)
    train, test = task.split(0)
    model = make_pipeline(MinMaxScaler(), SVC(kernel="linear")).fit(task.x[train], task.labels[train])
    expected = metrics.confusion_matrix(task.labels[test], model.predict(task.x[test])).ravel()
    single = run_trial(SETTINGS.study, 0, task, 0, "linear", "none")[0]
    assert [single[name] for name in ("tn", "fp", "fn", "tp")] == expected.tolist()


def test_measures_match_scikit_learns():
    said, happened = np.random.default_rng(0).random((2, 200)) < [[0.4], [0.2]]
    keys = dict.fromkeys(["task", "kernel", "learner", "rounds", "partition", "electorate", "svms"], 1)
    folds = [keys | confusion(said[half], happened[half]) for half in (slice(50), slice(50, None))]
    row = measures(pd.DataFrame(folds).assign(unconverged=0, build_seconds=1)).iloc[0]
    precision, recall, f_measure, _ = metrics.precision_recall_fscore_support(happened, said)
    expected = [
        metrics.accuracy_score(happened, said),
        precision[1],
        recall[1],
        f_measure[1],
        recall.prod() ** 0.5,
    ]
    assert row[["accuracy", "precision", "recall", "f_measure", "g_mean"]].tolist() == pytest.approx(expected)


def test_data_with_one_class_is_refused_with_a_hint(rows):
    with pytest.raises(InputError, match=r"0 of its .* reach 500; choose another --threshold"):
        same_day_task(rows, 500, 10, seed=0)


def test_a_missing_pollutant_is_named(cluster, folder):
    with pytest.raises(InputError, match="`no2`"):
        run_study(cluster, [str(folder / "so2.csv")], Settings(pollutants=["no2"]), str(folder / "none"))


def test_the_thesis_attributes_come_from_the_lowest_pocs_row_of_epas_file(cluster, data_dir, tmp_path):
    file = data_dir / "hawaii-so2" / "2010.csv"
    _, rows = read_study_rows(cluster, [str(file)], Settings(), str(tmp_path))
    raw = pd.read_csv(file, parse_dates=["Date"]).sort_values(["Date", "Site ID", "POC"])
    raw = raw.drop_duplicates(["Date", "Site ID"])
    columns = {
        "site id": "Site ID",
        "POC": "POC",
        "AQI": "DAILY_AQI_VALUE",
        "observation count": "DAILY_OBS_COUNT",
        "percent complete": "PERCENT_COMPLETE",
        "CBSA code": "CBSA_CODE",
        "county code": "COUNTY_CODE",
    }
    np.testing.assert_array_equal(rows[list(columns)], raw[list(columns.values())])
