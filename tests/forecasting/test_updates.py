"""Large regions, which reuse their full training. Every region counts as large here."""

import numpy as np
import pandas as pd
import pytest

from airspark.cluster.mapper import LocalExecutor
from airspark.spark import train as training
from airspark.spark.model import plan_regions
from airspark.spark.train import train
from airspark.store.tiles import Grids

EVE, NIGHT = "2024-12-19", "2024-12-20"
SETTINGS = {"horizons": 2, "threshold": 14}


@pytest.fixture(scope="module", autouse=True)
def every_region_is_large():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(training, "LARGE_SITE_DAYS", 0)
        yield


@pytest.fixture(scope="module")
def table(lab):
    """The last site opened after the full training."""
    table = lab.network(4, 2)
    return table[(table["site"] != table["site"].max()) | (table["date"] > "2024-12-10")]


@pytest.fixture(scope="module")
def last_night(lab, table):
    return lab.train(lab.days(table, EVE), EVE, **SETTINGS)


def retrained(lab, table, previous, issue=NIGHT, **changes):
    """The night's models, and whether they needed the cluster."""
    asked, settings = [], lab.settings(**SETTINGS | changes)

    def cluster():
        asked.append(True)
        return lab.cluster

    days = lab.days(table, issue)
    trained = train(cluster, days, lab.day(issue), settings, lab.path(), previous.values(), LocalExecutor())
    return trained.models, bool(asked)


def forecast(lab, table, models):
    return lab.forecast(lab.days(table, NIGHT), models, NIGHT, **SETTINGS)


def tripled(table, first, last):
    return table.assign(pm25=table["pm25"] * np.where(table["date"].between(first, last), 3, 1))


def test_a_night_needs_no_cluster_and_equals_a_replay_that_has_later_readings(lab, table, last_night):
    models, in_full = retrained(lab, table, last_night)
    assert not in_full
    assert models["pm25"].trained_through == lab.day(NIGHT) > models["pm25"].regions[0].last_day
    replayed = lab.night(tripled(table, "2024-12-21", "2024-12-31"), NIGHT, **SETTINGS)
    assert replayed["site"].nunique() == 4
    pd.testing.assert_frame_equal(forecast(lab, table, models).drop(columns="observed"), replayed)


def test_the_nets_learn_from_the_newest_day(lab, table, last_night):
    usual, _ = retrained(lab, table, last_night)
    raised, in_full = retrained(lab, tripled(table, NIGHT, NIGHT), last_night)
    assert not in_full
    change = forecast(lab, table, raised)["forecast"] - forecast(lab, table, usual)["forecast"]
    assert change.min() >= 0 and 0 < change.max() < 1


def test_a_revision_of_old_days_trains_in_full_as_a_replay_does(lab, table, last_night):
    revised = tripled(table, "2023-06-01", "2023-06-01")
    models, in_full = retrained(lab, revised, last_night)
    assert in_full
    replayed = lab.train(lab.days(revised, NIGHT), NIGHT, **SETTINGS)
    pd.testing.assert_frame_equal(forecast(lab, revised, models), forecast(lab, revised, replayed))


@pytest.mark.parametrize("changes", [{"seed": 1}, {"threshold": 15}, {"svm": {"c": 2}}], ids=str)
def test_other_settings_train_in_full(lab, table, last_night, changes):
    assert retrained(lab, table, last_night, **changes)[1]


def test_a_new_feed_is_learned_from_at_once(lab, table, last_night):
    with_no2 = table.assign(no2_ppb=table["pm25"].where(table["date"] > "2024-12-01"))
    [region] = retrained(lab, with_no2, last_night, pollutants=["pm25"])[0]["pm25"].regions
    assert (region.last_day, region.digest) == (lab.day(NIGHT), "")


def test_a_full_training_is_one_to_five_weeks_old(lab):
    ages = [day - training.full_training_day(day, 10**6, lab.settings()) for day in range(20_000, 20_056)]
    assert sorted(ages) == sorted([*range(7, 35)] * 2)
    assert training.full_training_day(20_000, 10**6, lab.settings(full_training_days=1)) == 20_000


def test_one_more_site_leaves_most_regions_as_they_were():
    random, changed = np.random.default_rng(0), []
    positions = {f"site-{n}": random.uniform((25, -125), (49, -67)) for n in range(2020)}
    grids, sites = Grids("", None, positions), list(positions)
    before = plan_regions("pm25", sorted(sites[:2000]), grids)
    for new in sites[2000:]:
        after = plan_regions("pm25", sorted([*sites[:2000], new]), grids)
        changed.append(sum(region not in before for region in after))
    assert len(before) == 8
    assert np.mean(changed) < 2.5
