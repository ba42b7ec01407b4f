import io
from datetime import datetime
from itertools import count

import numpy as np
import pandas as pd
import pytest

from airspark.air.calendar import day_number
from airspark.air.plausibility import Review
from airspark.air.standards import POLLUTANTS, get_standard
from airspark.cluster.mapper import LocalExecutor
from airspark.config import load_settings
from airspark.ingest.daily_values import write_daily
from airspark.ingest.dataset import updated_days
from airspark.ingest.outlooks import read_outlooks
from airspark.ingest.parse import read_files
from airspark.ingest.suspects import alarms, feed_alarms, suspect_rows
from airspark.ingest.update import Sources
from airspark.store.csv import csv_bytes
from airspark.store.daily_index import DailyCache, Index

END = pd.Timestamp("2024-06-30 23:00")
LAST_DAY = day_number(END)
SITES = ["a", "b", "c", "d"]


def network(step="h", length=24 * 20):
    """Four sites 11 km apart whose PM2.5 wanders about 10 and whose PM10 is twice that."""
    random, times = np.random.default_rng(0), pd.date_range(end=END.floor(step), periods=length, freq=step)
    frames = []
    for number, site in enumerate(SITES):
        pm25 = np.round(10 * np.exp(random.normal(0, 0.2, length)), 1)
        columns = {"pm25": pm25, "pm10": 2 * pm25, "latitude": 40 + number / 10, "longitude": -3.0}
        frames.append(pd.DataFrame({"site": site, "time" if step == "h" else "date": times, **columns}))
    return pd.concat(frames, ignore_index=True)


def ending(table, values, sites=("a",), column="pm25"):
    """With those last readings, or the last so many multiplied as `(count, factor)`."""
    table = table.copy()
    for site in sites:
        own = table.index[table["site"] == site]
        if isinstance(values, tuple):
            table.loc[own[-values[0] :], column] *= values[1]
        else:
            table.loc[own[-len(values) :], column] = values
    return table


@pytest.fixture
def checked(tmp_path):
    numbers = count()

    def build(table, reviews=(), until=None, **changes):
        folder, settings = tmp_path / str(next(numbers)), load_settings(**changes)
        files = table if isinstance(table, str) else f"{folder}.csv"
        if files is not table:
            table.to_csv(files, index=False)
        readings = read_files(LocalExecutor(), [files], str(folder), settings)
        sources = Sources(readings, read_outlooks(LocalExecutor(), readings.network, "", settings), reviews)
        cache = DailyCache(str(folder), "tile", Index())
        return updated_days(lambda _: LocalExecutor(), cache, sources, settings, str(folder), until)

    return build


def held(days):
    return days.suspects.groupby(["site", "check"])["readings"].sum().to_dict()


def unconfirmed(days):
    return [alarm.feed_in_doubt for alarm in alarms(days.suspects, days.summary, days.issue_day())]


def last_day(days, site="a"):
    return days.grids.panel([site], range(LAST_DAY, LAST_DAY + 1), lambda _: True)


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([999], {("a", "spike"): 1}),
        ([140], {("a", "spike"): 1}),
        ([400, 11, 9], {("a", "spike"): 1}),
        ([999, 10, 999], {("a", "spike"): 2}),
        ([985, 985], {("a", "spike"): 2}),
        ([985, 985, 985, 10], {("a", "flat top"): 3}),
        ([985] * 30, {("a", "flat top"): 30}),
        ([60] * 8, {("a", "flat top"): 8}),
        ([30, 0, 0, 0], {("a", "stuck"): 3}),
        ([30, 0, 0, 0.1], {}),
        ([2.0] * 30, {}),
        ([5, 0, 0, 0.1], {}),
        ([12] * 48, {}),
        ([300, 340], {}),
        ([40, 130, 400, 999, 999, 999, 600], {}),
    ],
)
def test_an_hour_is_judged_against_its_own_sites(checked, values, expected):
    assert held(checked(ending(network(), values))) == expected


def test_a_suspect_hour_is_in_no_input_or_target(checked):
    spiked, gapped = (last_day(checked(ending(network(), [value]))) for value in (999, np.nan))
    assert spiked.columns.keys() == gapped.columns.keys()
    for name, values in gapped.columns.items():
        np.testing.assert_array_equal(spiked[name], values)


def test_the_warning_names_the_site_time_and_value_and_the_issue_day_stays(checked):
    days = checked(ending(network(), [999], SITES))
    [alarm] = alarms(days.suspects, days.summary, LAST_DAY)
    assert "a (spike at 2024-06-30 23:00, up to 999 ug/m3)" in alarm.text
    assert (days.issue_day(), alarm.feed_in_doubt, len(days.suspects)) == (LAST_DAY, False, 4)


def test_smoke_in_the_last_hour_passes_if_a_neighbour_or_another_pollutant_sees_it(checked):
    smoke = ending(network(), [300])
    assert held(checked(ending(smoke, [150], ["b"]))) == {}
    assert held(checked(ending(smoke, [360], column="pm10"))) == {}
    far = ending(smoke, [150], ["b"]).assign(latitude=lambda rows: np.where(rows["site"] == "b", 45, 40))
    assert held(checked(far)) == {("a", "spike"): 1, ("b", "spike"): 1}


@pytest.mark.parametrize(("step", "length", "last"), [("h", 480, 30), ("D", 200, 3)])
@pytest.mark.parametrize("factor", [0.001, 1000])
def test_a_change_of_unit_is_held_until_it_ends_and_puts_the_feed_in_doubt(
    checked, step, length, last, factor
):
    table = network(step, length).drop(columns="pm25")
    days = checked(ending(table, (last, factor), SITES, "pm10"))
    assert held(days) == {(site, "step"): last for site in SITES}
    assert (days.issue_day(), unconfirmed(days)) == (LAST_DAY, [True])
    mended = ending(ending(table, (2 * last, factor), SITES, "pm10"), (last, 1 / factor), SITES, "pm10")
    assert held(checked(mended)) == held(days)
    assert not any(unconfirmed(checked(mended)))


def test_a_feed_is_in_doubt_though_most_of_its_readings_are_impossible_in_the_new_unit(checked):
    table = network().drop(columns="pm10")
    days = checked(ending(ending(table, (48, 1000), SITES), [20_000] * 2, SITES))
    assert unconfirmed(days) == [True]
    assert days.observed(LAST_DAY - 5, LAST_DAY)["value"].max() < 20
    all_but_a_few = ending(table, [20_000] * 40 + [9_000] + [20_000] * 7, SITES)
    assert unconfirmed(checked(all_but_a_few)) == [True]


def test_one_stuck_monitor_of_four_is_named_but_the_feed_is_not_in_doubt(checked):
    assert unconfirmed(checked(ending(network(), [985] * 30))) == [False]


@pytest.mark.parametrize(
    ("values", "sites", "expected"),
    [
        ([999], "a", {("a", "spike"): 1}),
        ([1500], "a", {("a", "step"): 1}),
        ([50, 1500], "a", {("a", "spike"): 1}),
        ([985] * 5, "a", {("a", "spike"): 2, ("a", "flat top"): 3}),
        ([900], "a", {}),
        ([150, 500, 1500], "a", {}),
        ([50, 1500], "ab", {}),
    ],
)
def test_a_daily_networks_faults_are_held_and_its_smoke_is_not(checked, values, sites, expected):
    assert held(checked(ending(network("D", 100), values, sites))) == expected


@pytest.mark.parametrize("issue_hour", [24, 11, 2])
def test_no_reading_after_the_issue_time_changes_a_verdict(checked, issue_hour):
    table, random = network(length=24 * 12), np.random.default_rng(issue_hour)
    for column in ("pm25", "pm10"):
        kinds = random.choice(4, len(table) // 2, p=[0.8, 0.1, 0.09, 0.01]).repeat(2)
        table[column] = np.choose(kinds, [table[column], 985, 20 * table[column], table[column] / 1000])
    whole = checked(table, issue_hour=issue_hour)
    assert set(whole.suspects["check"]) >= {"spike", "flat top", "step"}
    for day in range(LAST_DAY - 3, LAST_DAY):
        known = table[table["time"] < pd.Timestamp(0) + pd.Timedelta(days=day, hours=issue_hour)]
        then = checked(known, until=day, issue_hour=issue_hour)
        earlier = whole.suspects[whole.suspects["judged"] <= pd.Timestamp(day, unit="D")]
        pd.testing.assert_frame_equal(then.suspects, earlier.reset_index(drop=True))


def test_an_operator_overrules_the_checks_and_the_latest_word_counts(checked):
    def word(verdict, site, first=END):
        return Review(verdict=verdict, site=site, pollutants=("pm25",), first=first, last=END)

    table = ending(network(), [999])
    confirmed = checked(table, [word("confirm", "a"), word("reject", "b", datetime(2024, 6, 30))])
    assert held(confirmed) == {("b", "rejected"): 24}
    assert last_day(confirmed)["pm25.last_1h"] == 999
    assert np.isnan(last_day(confirmed, "b")["pm25.value"]).all()
    assert held(checked(table, [word("confirm", "a"), word("reset", "*")])) == {("a", "spike"): 1}
    assert held(checked(table, without=["checks"])) == {}


def test_daily_keeps_a_lone_spike_and_names_a_flat_top_at_a_fault_code(tmp_path, capsys):
    hours = pd.date_range("2024-03-13", periods=48, freq="h")
    values = [8] * 18 + [985] * 6 + [8] * 12 + [992] + [8] * 11
    pd.DataFrame({"site": "a", "time": hours, "pm25": values}).to_csv(tmp_path / "in.csv", index=False)
    write_daily([str(tmp_path / "in.csv")], load_settings(), out := io.StringIO())
    assert pd.read_csv(io.StringIO(out.getvalue()))["value"].tolist() == [8, 49]
    assert "6 hours of pm25 stuck at a fault code (985 ug/m3)" in capsys.readouterr().err


def episode(step="h", length=24 * 20, sites=SITES):
    """PM2.5 alone, which climbs to about 80 for the last quarter of the time."""
    table = network(step, length).drop(columns="pm10")
    for factor, part in ((2, 2), (2, 3), (2, 4)):
        table = ending(table, (length // part, factor), SITES)
    return table[table["site"].isin(list(sites))].round(1)


@pytest.mark.parametrize("value", [-5, 0, 2.0])
@pytest.mark.parametrize(
    ("step", "length", "last", "sites"),
    [
        ("h", 480, 1, "abcd"),
        ("h", 480, 30, "abcd"),
        ("h", 480, 30, "a"),
        ("D", 100, 1, "abcd"),
        ("D", 100, 5, "abcd"),
    ],
)
def test_a_monitor_stuck_low_in_an_episode_is_held(checked, value, step, length, last, sites):
    days = checked(ending(episode(step, length, sites), [value] * last))
    assert held(days) == {("a", "stuck"): last}
    assert days.observed(LAST_DAY - 4, LAST_DAY)["value"].min() > 40


def test_a_monitor_that_stuck_in_clean_air_is_held_once_the_air_is_not(checked):
    table = ending(ending(network(), [9.0] * 100), [40, 60, 50, 70], ["b", "c", "d"])
    assert held(checked(table)) == {("a", "stuck"): 4}


def test_two_stuck_channels_do_not_vouch_for_each_other(checked):
    at_ceiling = ending(ending(network(), [500] * 10), [600] * 10, column="pm10")
    assert held(checked(at_ceiling)) == {("a", "flat top"): 20}


@pytest.mark.parametrize(
    "clean", [[0, 1, 0, 2, 0], [0.3, 0.1, 0.4], [0.31, 0.8, 1.3], [0.33, 0.52], [2.0] * 30]
)
def test_a_front_that_cleans_every_site_passes(checked, clean):
    assert held(checked(ending(episode(), clean, SITES))) == {}


def test_a_feed_that_falls_to_nothing_everywhere_is_in_doubt(checked):
    days = checked(ending(episode(), [0] * 30, SITES))
    assert (held(days), unconfirmed(days)) == ({(site, "stuck"): 30 for site in SITES}, [True])


@pytest.mark.parametrize("onset", [[25, np.nan, 1100], [4, 1100]])
def test_smoke_that_arrives_at_once_passes(checked, onset):
    ebb = np.linspace(1000, 350, 37) * np.random.default_rng(0).uniform(0.85, 1.15, 37)
    assert held(checked(ending(network().drop(columns="pm10"), [*onset, *ebb.round()]))) == {}


@pytest.mark.parametrize(
    ("step", "length", "last"), [("h", 480, 3), ("h", 480, 100), ("D", 100, 1), ("D", 100, 9)]
)
def test_a_feed_ten_times_too_high_is_used_but_in_doubt(checked, step, length, last):
    def doubts(table, reviews=()):
        days = checked(table, reviews)
        assert held(days) == {}
        return list(feed_alarms(days.grids, days.summary, LAST_DAY, reviews, load_settings()))

    table = network(step, length).drop(columns="pm10")
    tenfold = ending(table, (last, 10), SITES)
    [alarm] = doubts(tenfold)
    assert alarm.feed_in_doubt
    since = pd.Timestamp(alarm.advice.partition("--from ")[2][:10])
    assert not doubts(tenfold, [Review(verdict="confirm", site="*", pollutants=(), first=since, last=END)])
    assert not doubts(ending(ending(table, (2 * last, 10), SITES), (last, 0.1), SITES))
    assert not doubts(episode(step, length))


@pytest.mark.parametrize(("step", "length", "last"), [("h", 480, 10), ("D", 100, 3)])
def test_a_feed_that_repeats_its_last_readings_is_in_doubt(checked, step, length, last):
    table = network(step, length).drop(columns="pm10")

    def doubts(sites):
        days = checked(ending(table, [21.0] * last, sites))
        return [
            alarm.feed_in_doubt
            for alarm in feed_alarms(days.grids, days.summary, LAST_DAY, (), load_settings())
        ]

    assert doubts(SITES) == [True]
    assert doubts(SITES[:1]) == []


@pytest.mark.parametrize("ceilings", [(1999.9, 999.9), (6553.5, 1000)])
def test_daily_leaves_out_a_sensor_at_its_ceiling(tmp_path, ceilings):
    table = network(length=48).query("site == 'a'").copy()
    table.loc[27:36, ["pm10", "pm25"]] = ceilings
    table.to_csv(tmp_path / "in.csv", index=False)
    write_daily([str(tmp_path / "in.csv")], load_settings(), out := io.StringIO())
    assert set(pd.read_csv(io.StringIO(out.getvalue()))["date"]) == {"2024-06-29"}


def test_suspects_are_written_to_the_second(checked):
    assert b",2024-06-30 23:00:00," in csv_bytes(checked(ending(network(), [999])).suspects)


def every_suspect(days):
    return suspect_rows(days.grids.tiles, POLLUTANTS, range(LAST_DAY), get_standard("us"))


def test_beijings_new_year_fireworks_pass(checked, data_dir):
    suspects = every_suspect(checked(str(data_dir / "beijing")))
    is_stuck = suspects["check"] == "stuck"
    assert suspects.loc[is_stuck, "readings"].sum() < 1_000  # of 2.5 million
    suspects = suspects[~is_stuck]
    for eve in pd.to_datetime(["2014-01-30", "2015-02-18", "2016-02-07", "2017-01-27"]):
        assert not suspects["first"].between(eve, eve + pd.Timedelta(days=2)).any()
    assert 0 < suspects["readings"].sum() < 100


def test_hawaiis_plumes_pass(checked, data_dir):
    assert every_suspect(checked(str(data_dir / "hawaii-so2"))).empty
