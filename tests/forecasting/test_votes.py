"""The SVMs through Spark, against scikit-learn; and what their out-of-fold margins may see."""

import re

import numpy as np
import pandas as pd
import pytest
from pyspark.sql import functions as F
from sklearn.svm import SVC

from airspark.cluster.mapper import LocalExecutor
from airspark.models.settings import SvmParams
from airspark.models.voting import FIXED_POINT, Queries, predict_votes
from airspark.spark import forecast as forecasting
from airspark.spark import train as training
from airspark.spark.svms import (
    EXAMPLES,
    aggregate_votes,
    pack_examples,
    partition_by_site_window,
    to_votes,
    train_svms,
    vote_rows,
    vote_schema,
)


def test_the_distributed_vote_equals_a_loop_of_svcs(cluster):
    random, sites, neighbours = np.random.default_rng(0), list("abcde"), {"a": ["b", "c"], "new": ["e"]}
    asked, asked_sites = random.normal(size=(300, 3)).astype("f4"), random.choice([*sites, "new", "far"], 300)
    rows, expected, close = [], np.zeros((3, 300)), np.zeros(300, bool)
    for site in sites:
        for window in range(3):
            x = random.normal(size=(80, 3)).astype("f4")
            labels = x[:, 0] * x[:, 1] + random.normal(0, 0.5, 80) > 0.3
            keys = pd.DataFrame({"site": 0, "window": window, "day": range(80)})
            for half in (slice(40), slice(40, 80)):  # Spark must bring a partition's rows together.
                rows.append(pack_examples(keys[half], [site], x[half], np.where(labels, 2, -1)[half, None]))
            margin = SVC(gamma=0.5, class_weight={1: 2}, tol=1e-6).fit(x, labels).decision_function(asked)
            votes = np.array(
                [each in (site, "far") or site in neighbours.get(each, ()) for each in asked_sites]
            )
            expected += votes * np.array([margin >= 0, np.ones(300), margin.clip(-3, 3)])
            close |= votes & (np.abs(margin) < 0.002)

    params = SvmParams(learner="single", gamma=0.5)
    queries = Queries.of(asked, asked_sites, sites, "local", neighbours)

    def vote(region, models):
        return vote_rows(region, predict_votes(models, queries, params))

    partitions = partition_by_site_window(cluster.generate(pd.DataFrame, rows, EXAMPLES), 3)
    totals = aggregate_votes(train_svms(partitions, params, 0, vote, vote_schema(1)), 2)
    votes = to_votes(cluster.fetch(totals), 300, 1)
    assert close.mean() < 0.03
    np.testing.assert_array_equal(votes.risk[~close, 0], expected[0, ~close])
    np.testing.assert_array_equal(votes.voters[:, 0], expected[1])
    np.testing.assert_allclose(votes.margin[:, 0] / FIXED_POINT, expected[2], atol=0.01)


@pytest.mark.parametrize("years", [1, 3], ids=["refitted by fold", "from other windows"])
def test_out_of_fold_margins_never_saw_their_own_day(lab, cluster, monkeypatch, years):
    """Some rows' labels are flipped on their way to the SVMs. Only other days' margins may change."""
    days, seen = lab.days(lab.network(3, years)), []
    svm_examples, calibrate = training.svm_examples, training.calibrate

    def keep_votes(context, regions, votes, *others):
        day = context.read(regions[0].name, "svms")["held_out/day"]
        seen.append((day, to_votes(cluster.fetch(votes), len(day), 1)))
        return calibrate(context, regions, votes, *others)

    def flip_the_last_days(*arguments):
        table = cluster.fetch(svm_examples(*arguments))
        for row in np.flatnonzero(table["window"] == 0):
            values = np.frombuffer(table.at[row, "values"], "f4").copy()
            values[-1] *= -1
            table.at[row, "values"] = values.tobytes()
        return cluster.generate(lambda rows: rows, [table], EXAMPLES)

    monkeypatch.setattr(training, "calibrate", keep_votes)
    lab.train(days, "2024-12-31", threshold=14, horizons=1)
    monkeypatch.setattr(training, "svm_examples", flip_the_last_days)
    lab.train(days, "2024-12-31", threshold=14, horizons=1)
    (day, before), (_, after) = seen
    changed = (before.margin != after.margin)[:, 0]
    assert before.voters.min() > 0
    assert changed.mean() > 0.5
    assert not changed[day >= day.max() - 1].any()


def test_spark_partitions_by_site_and_window_and_its_vote_sums_are_published(
    lab, cluster, monkeypatch, capsys
):
    days, settings, calibrate = (
        lab.days(lab.network(4, 2)),
        {"threshold": 14, "horizons": 1},
        training.calibrate,
    )

    def explain(context, regions, votes, *others):
        votes.explain()
        return calibrate(context, regions, votes, *others)

    monkeypatch.setattr(training, "calibrate", explain)
    models = lab.train(days, "2024-12-31", **settings)
    plan = capsys.readouterr().out
    assert re.search(r"MapInPandas train.*\n.*Sort.*\n.*Exchange hashpartitioning\(.*site#\d+, window#", plan)

    summed = lab.forecast(days, models, "2024-12-31", **settings)
    on_driver = forecasting.forecast(
        LocalExecutor(), days, models, [lab.day("2024-12-31")], lab.settings(**settings)
    )
    pd.testing.assert_frame_equal(summed, on_driver.days, check_exact=True)

    def all_say_risk(*arguments):
        return aggregate_votes(*arguments).withColumn("risk_0", F.col("voters_0"))

    monkeypatch.setattr(forecasting, "aggregate_votes", all_say_risk)
    corrupted = lab.forecast(days, models, "2024-12-31", **settings)
    moved = summed["vote"] < 1
    assert moved.any() and (corrupted["vote"] == 1).all()
    assert (corrupted["probability"] != summed["probability"])[moved].all()
