import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression

from airspark.air.daily import SiteSeries
from airspark.config import Settings, StudySettings
from airspark.errors import InputError
from airspark.experiments import mlp
from airspark.experiments.mlp import (
    BACKPROP,
    CLUSTERINGS,
    PAPERS,
    RESCALED,
    SAME_STEP,
    Cell,
    daily_means,
    make_fold,
    paired_interval,
    run_study,
    step_sizes,
)
from airspark.models.nets import initial_nets, predict_nets, shuffled_order, train_nets

STUDY = StudySettings(folds=3, nets=4, epochs=40, rates=(0.1, 1), a=(100,), b=(0.1,))


@pytest.fixture(scope="module")
def readings():
    """Tomorrow's level follows from today's wind speed alone."""
    weather = np.random.default_rng(0).uniform(0, 10, (301, 4)) * [1, 36, 3, 9]
    frame = pd.DataFrame(weather, columns=["wind_speed", "wind_direction", "temperature", "humidity"])
    frame["pm10"] = (150 - 12 * frame["wind_speed"].shift(fill_value=5)).round(1)
    frame["date"] = pd.date_range("2020-01-01", periods=len(frame))
    return pd.concat([frame.assign(site="<i>long"), frame.head(150).assign(site="brief")])


def study(cluster, frame, folder, **options):
    frame.to_csv(folder / "pm10.csv", index=False)
    settings = Settings(study=STUDY.model_copy(update=options))
    run_study(cluster, [str(folder / "pm10.csv")], settings, str(folder / "out"))
    return pd.read_csv(folder / "out" / "results.csv")


def test_the_study_scores_every_method_on_the_best_covered_site(cluster, readings, tmp_path):
    results = study(cluster, readings, tmp_path)
    assert set(results["site"]) == {"<i>long"}
    assert results.groupby(["clustering", "method"])["best"].sum().tolist() == [1] * 14
    level = readings.loc[readings["site"] == "<i>long", "pm10"].to_numpy()
    misses, highest = np.diff(level), level[1:] >= np.quantile(level[1:], 0.9)
    for _, rows in results[results["best"]].set_index("method").groupby("clustering"):
        expected = [np.abs(misses).mean(), np.square(misses).mean(), np.abs(misses[highest]).mean()]
        assert rows.loc["persistence", ["mae", "mse", "top_mae"]].tolist() == pytest.approx(expected)
        assert rows.loc["linear regression", "mae"] < 0.1 < rows.loc[BACKPROP, "mae"] < 8
        assert rows.loc["persistence", "mae_change_low"] > 20
        assert rows.loc[SAME_STEP, "mean_step"] == pytest.approx(rows.loc[PAPERS, "mean_step"])
    page = (tmp_path / "out" / "report.html").read_text()
    assert page.count("<svg") == 6 and "&lt;i&gt;long" in page and "<i>long" not in page


@pytest.mark.parametrize(
    ("dropped", "options", "message"),
    [
        (["wind_speed", "humidity"], {}, "needs `wind_speed`, `humidity`, which site"),
        ([], {"site": "nowhere"}, "no site 'nowhere'"),
    ],
)
def test_what_the_data_lacks_is_named(cluster, readings, tmp_path, dropped, options, message):
    with pytest.raises(InputError, match=message):
        study(cluster, readings.drop(columns=dropped), tmp_path, **options)


def test_a_pattern_is_the_days_mean_with_gaps_interpolated():
    hourly = {
        "pm10": np.arange(72.0),
        "wind_speed": 2,
        "wind_direction": 45,
        "temperature": 20,
        "dew_point": 10,
    }
    hourly = {name: (values * np.ones(72)).reshape(3, 24) for name, values in hourly.items()}
    hourly["pm10"][1] = np.nan
    days = daily_means("pm10", SiteSeries("a", 100, hourly))
    assert days["pm10"].to_dict() == {100: 11.5, 101: 35.5, 102: 59.5}
    assert days["complete"].tolist() == [True, False, True]
    # Water's vapour pressure is 12.28 hPa at 10 C, and 23.39 hPa at 20 C.
    assert days.loc[100, ["wind_direction", "humidity"]].tolist() == pytest.approx([2, 52.5], abs=0.1)


@pytest.fixture
def patterns():
    values = np.random.default_rng(1).uniform(0, 50, (120, 6))
    return values[:, :5], values[:, 5], np.arange(120) % 4 == 0


@pytest.mark.parametrize("clustering", CLUSTERINGS)
def test_scalers_and_clusters_never_see_the_test_rows(patterns, clustering):
    inputs, target, tested = patterns
    plain = make_fold(inputs, target, tested, clustering, seed=0)
    moved = make_fold(inputs + 999 * tested[:, None], target + 999 * tested, tested, clustering, seed=0)
    np.testing.assert_array_equal(plain.x[~tested], moved.x[~tested])
    np.testing.assert_array_equal(plain.y[~tested], moved.y[~tested])
    assert len(np.unique(plain.x[:, 5])) == CLUSTERINGS[clustering]
    assert (plain.x[~tested].min(axis=0) == 0).all() and (plain.x[~tested].max(axis=0) == 1).all()


def test_cells_trained_in_lockstep_match_cells_trained_alone(patterns):
    fold = make_fold(*patterns, "fuzzy c-means", seed=0)
    cells = [Cell(PAPERS, 1, 500, 0.55), Cell(RESCALED, 0.3, None, 0.55)]
    x, y = fold.x[~fold.tested], fold.y[~fold.tested]
    weights = (2 * np.pi) ** 3 * np.exp(0.55 * np.square(x).sum(axis=1))
    steps = weights / 500, 0.3 * weights / weights.mean()
    trained = mlp.train_batch(STUDY, 3, fold, cells)
    for cell, step, errors in zip(cells, steps, trained.values(), strict=True):
        np.testing.assert_allclose(step_sizes(cell, x), step)
        order = shuffled_order(len(x), STUDY.epochs * len(x), (3, 0))
        nets = train_nets(initial_nets(6, 3, STUDY.nets, 0.8, 3), x, y, step, order, 1, "logistic")
        misses = predict_nets(nets, fold.x[fold.tested], "logistic") - fold.y[fold.tested, None]
        np.testing.assert_allclose(errors.absolute, np.abs(misses).mean(axis=1), atol=1e-4)
        assert errors.curve[-1] == pytest.approx(np.square(misses).mean(), abs=1e-5)


def test_the_linear_control_matches_scikit_learn(patterns):
    fold = make_fold(*patterns, "fuzzy c-means", seed=0)
    line = LinearRegression().fit(fold.x[~fold.tested], fold.y[~fold.tested])
    expected = np.abs(line.predict(fold.x) - fold.y)[fold.tested]
    np.testing.assert_allclose(mlp.controls(fold)[Cell(mlp.LINEAR)].absolute, expected)


def test_intervals_cover_the_truth_when_days_come_in_runs():
    differences = np.repeat(np.random.default_rng(0).normal(size=(400, 140)), 7, axis=1)
    _, low, high = paired_interval(differences, np.arange(980), seed=0).T
    assert 0.91 < np.mean((low < 0) & (high > 0)) < 0.98
