"""The SVMs through Spark, against scikit-learn; and what their out-of-fold margins may see."""

import numpy as np
import pandas as pd
import pytest
from sklearn.svm import SVC

from airspark.models.settings import SvmParams
from airspark.models.voting import FIXED_POINT, Queries
from airspark.spark import train as training
from airspark.spark.svms import PARTITIONS, aggregate_votes, partition_row, to_votes, train_svms


def test_the_distributed_vote_equals_a_loop_of_svcs(cluster):
    random, sites, neighbours = np.random.default_rng(0), list("abcde"), {"a": ["b", "c"], "new": ["e"]}
    asked, asked_sites = random.normal(size=(300, 3)).astype("f4"), random.choice([*sites, "new", "far"], 300)
    rows, expected, close = [], np.zeros((3, 300)), np.zeros(300, bool)
    for site in sites:
        for window in range(3):
            x = random.normal(size=(80, 3)).astype("f4")
            labels = x[:, 0] * x[:, 1] + random.normal(0, 0.5, 80) > 0.3
            rows.append(partition_row(x, labels, 1 + labels, site=site, window=window, batch=len(rows) // 4))
            margin = SVC(gamma=0.5, class_weight={1: 2}, tol=1e-6).fit(x, labels).decision_function(asked)
            votes = np.array(
                [each in (site, "far") or site in neighbours.get(each, ()) for each in asked_sites]
            )
            expected += votes * np.array([margin >= 0, np.ones(300), margin.clip(-3, 3)])
            close |= votes & (np.abs(margin) < 0.002)

    params, horizons = SvmParams(learner="single", gamma=0.5), range(1)
    partitions = cluster.generate(pd.DataFrame, [rows[:4], rows[4:8], rows[8:]], PARTITIONS)
    queries = Queries.of(asked, asked_sites, sites, "local", neighbours)
    totals = aggregate_votes(
        train_svms(partitions, params, 0), lambda _: (queries, None), params, horizons, 2
    )
    votes = to_votes(cluster.fetch(totals), 300, horizons)
    assert close.mean() < 0.03
    np.testing.assert_array_equal(votes.risk[~close, 0], expected[0, ~close])
    np.testing.assert_array_equal(votes.voters[:, 0], expected[1])
    np.testing.assert_allclose(votes.margin[:, 0] / FIXED_POINT, expected[2], atol=0.01)


@pytest.mark.parametrize("years", [1, 3], ids=["refitted by fold", "from other windows"])
def test_out_of_fold_margins_never_saw_their_own_day(lab, cluster, monkeypatch, years):
    """Some rows' labels are flipped on their way to the SVMs. Only other days' margins may change."""
    days, seen = lab.days(lab.network(3, years)), []
    read_partitions, calibrate = training.read_partitions, training.calibrate

    def keep_votes(context, regions, votes, *others):
        day = context.read(regions[0], "queries")["day"]
        seen.append((day, to_votes(cluster.fetch(votes), len(day), range(1, 2))))
        return calibrate(context, regions, votes, *others)

    def flip_the_last_days(*arguments):
        table = cluster.fetch(read_partitions(*arguments))
        for row in np.flatnonzero(table["window"] == 0):
            labels = np.frombuffer(table.at[row, "labels"], "i1").copy()
            labels[-1] ^= 1
            table.at[row, "labels"] = labels.tobytes()
        return cluster.generate(lambda rows: rows, [table], PARTITIONS)

    monkeypatch.setattr(training, "calibrate", keep_votes)
    lab.train(days, "2024-12-31", threshold=14, horizons=1)
    monkeypatch.setattr(training, "read_partitions", flip_the_last_days)
    lab.train(days, "2024-12-31", threshold=14, horizons=1)
    (day, before), (_, after) = seen
    changed = (before.margin != after.margin)[:, 0]
    assert before.voters.min() > 0
    assert changed.mean() > 0.5
    assert not changed[day >= day.max() - 1].any()
