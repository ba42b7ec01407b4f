"""The shipped prior, on simulated networks, which it never saw."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from airspark.air.grid import Panel
from airspark.config import load_settings
from airspark.features.prior import PriorInputs, load_prior
from airspark.models.calibration import TargetModel
from airspark.store.files import flatten, pack_arrays, restore

NO_HALO = Panel([], np.empty((0, 2)), 0, 40, {})


def forecast_on_day_20(values):
    panel = replace(NO_HALO, sites="abc", positions=np.full((3, 2), np.nan), columns={"pm25.day": values})
    return PriorInputs(panel, NO_HALO, "pm25", np.arange(3) * 40 + 20, load_settings()).forecast()


def test_it_follows_the_unit_and_sees_no_later_day():
    values = np.random.default_rng(0).lognormal(2, 0.5, (3, 40)).astype(np.float32)
    usual = forecast_on_day_20(values)
    assert forecast_on_day_20(100 * values) == pytest.approx(10 * usual, rel=1e-3)
    values[:, 21:] = 500
    assert (forecast_on_day_20(values) == usual).all()


@pytest.mark.parametrize(("daily", "hour"), [(True, 24), (False, 14)])
def test_from_the_third_day_it_beats_persistence_with_honest_intervals(lab, daily, hour):
    days = lab.days(lab.network(8, 1, daily), issue_hour=hour)
    rows = lab.forecast(days, {}, *pd.date_range("2024-01-04", "2024-03-31").astype(str), issue_hour=hour)
    rows = rows.dropna(subset="observed")
    errors = rows[["forecast", "persistence"]].sub(rows["observed"], axis=0).abs()
    by_horizon = errors.groupby(rows["horizon"]).mean()
    assert set(rows["model"]) == {"fallback: prior"}
    assert (by_horizon["forecast"] < 0.99 * by_horizon["persistence"]).all()
    assert 0.7 < rows["observed"].between(rows["lower"], rows["upper"]).mean() < 0.9


def test_a_prior_that_does_badly_here_gives_way(lab, tmp_path):
    prior, days = load_prior(), lab.days(lab.network(4, 1))
    wrong = prior._replace(change=prior.change._replace(output_bias=prior.change.output_bias + 1))
    (tmp_path / "wrong.npy").write_bytes(pack_arrays(flatten(prior=wrong)))
    model = lab.train(days, "2024-12-31", horizons=1, prior=str(tmp_path / "wrong.npy"))["pm25"]
    blend = restore(TargetModel, "targets/day 1", model.regions[0].arrays(model.folder)).blend
    assert 0 < blend.shares[-1] < 0.05  # from a half
