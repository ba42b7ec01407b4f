"""A learner from outside the package joins the forecaster, as docs/architecture.md shows."""

import sys
from dataclasses import replace

import numpy as np
from pyspark import cloudpickle

from airspark.models.calibration import TargetModel
from airspark.models.forecaster import Learner
from airspark.spark import day_targets
from airspark.store.files import restore


class UsualChange(Learner):
    def fit(self, examples, rows, seed):
        return {"change": np.median(examples.y[rows])}

    def predict(self, fitted, rows):
        return np.full(len(rows.x), fitted["change"])


def test_a_toy_learner_is_trained_by_fold_stored_blended_and_used(lab, monkeypatch):
    cloudpickle.register_pickle_by_value(sys.modules[__name__])  # executors cannot import a test
    days, usual_learners = lab.days(lab.network(4, 2)), day_targets.day_learners

    def night():
        models = lab.train(days, "2024-12-31", horizons=1)
        arrays = models["pm25"].regions[0].arrays(models["pm25"].folder)
        blend = restore(TargetModel, "targets/day 1", arrays).blend
        return blend, models["pm25"].mae, lab.forecast(days, models, "2024-12-31", horizons=1)["forecast"]

    _, usual_mae, usual = night()

    def with_toy(*given):
        *nets, prior = usual_learners(*given)
        return [*nets, replace(prior, share=0), UsualChange(name="toy")]  # The prior would leave it nothing.

    monkeypatch.setattr(day_targets, "day_learners", with_toy)
    blend, mae, forecast = night()
    assert 0 < blend.fitted["toy"]["change"] < 1  # the anchor is half of today's level
    assert 0 < blend.shares[-1] < 0.25  # the nets are better, and the blend finds that out
    assert mae < 1.02 * usual_mae
    assert (forecast != usual).any()
