from datetime import datetime
from itertools import count

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from airspark.air.grid import site_grid
from airspark.air.plausibility import Review
from airspark.air.standards import POLLUTANTS, get_standard
from airspark.cluster.mapper import LocalExecutor
from airspark.config import load_settings
from airspark.ingest import update
from airspark.ingest.dataset import updated_days
from airspark.ingest.outlooks import read_outlooks
from airspark.ingest.parse import read_files
from airspark.ingest.suspects import suspect_rows
from airspark.ingest.update import Sources
from airspark.simulation.network import Network
from airspark.store.daily_index import DailyCache, Index, stored_table
from airspark.store.layout import Store
from airspark.store.readings import Readings
from airspark.store.transaction import begin

ALL_DAYS = range(19_600, 20_140)
NEW_YEAR = pd.Timestamp("2024-12-31")


class Table:
    """A daily table that is updated as deliveries come and go, with no Spark."""

    def __init__(self, folder):
        self.folder, self.numbers = folder, count()
        self.deliveries, self.reviews, self.changes = [], [], {}
        self.cache = DailyCache(str(folder / "kept"), "tile", Index())

    def file(self, rows, name="in"):
        path = self.folder / f"{name}-{next(self.numbers)}.csv"
        rows.to_csv(path, index=False)
        return str(path)

    def deliver(self, rows):
        settings = load_settings(**self.changes)
        [delivery] = read_files(LocalExecutor(), [self.file(rows)], str(self.folder), settings).deliveries
        self.deliveries.append(delivery)
        return delivery

    def days(self, cache=None, until=None):
        settings, scratch = load_settings(**self.changes), str(self.folder / f"{next(self.numbers)}")
        readings = Readings(str(self.folder), self.deliveries, settings)
        outlooks = read_outlooks(LocalExecutor(), readings.network, scratch, settings)
        sources = Sources(readings, outlooks, self.reviews)
        return updated_days(lambda _: LocalExecutor(), cache or self.cache, sources, settings, scratch, until)

    def assert_as_rebuilt(self):
        """Against a table with all the sites in one block."""
        kept = self.days()
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(update, "BLOCK_SITES", 256)
            rebuilt = self.days(DailyCache(str(self.folder / "rebuilt"), "tile", Index()))
        assert_frame_equal(kept.summary, rebuilt.summary, check_exact=True)
        assert_frame_equal(*map(every_suspect, (kept, rebuilt)), check_exact=True)
        assert contents(kept) == contents(rebuilt)
        return kept


def every_suspect(days):
    return suspect_rows(days.grids.tiles, POLLUTANTS, ALL_DAYS, get_standard("us"))


def contents(days):
    panels = [each.panel(days.sites["site"], ALL_DAYS, bool) for each in (days.grids, *days.grids.shifted)]
    # A NaN's sign bit means nothing.
    return [{name: hash(np.nan_to_num(v, nan=-7).tobytes()) for name, v in p.columns.items()} for p in panels]


def simulated(daily):
    rows = Network(5, 1, daily, pollutants=("pm25", "o3")).table().to_pandas()
    return rows.assign(when=pd.to_datetime(rows["date" if daily else "time"]))


def between(rows, first, last, site=None):
    chosen = rows["when"].dt.normalize().between(first, last) & (site is None or rows["site"] == site)
    return rows[chosen].drop(columns="when")


@pytest.fixture
def table(tmp_path, monkeypatch):
    monkeypatch.setattr(update, "BLOCK_SITES", 2)
    return Table(tmp_path)


@pytest.mark.parametrize(("daily", "issue_hour"), [(True, 24), (False, 11)])
def test_an_updated_table_equals_a_rebuilt_one(table, daily, issue_hour):
    rows, table.changes = simulated(daily), {"issue_hour": issue_hour}
    first, second, *_, fifth = rows["site"].unique()
    table.deliver(between(rows[rows["site"] != fifth], "2024-01-01", "2024-12-29"))
    assert len(table.assert_as_rebuilt().grids.tiles.blocks) == 2

    table.deliver(between(rows, "2024-12-30", "2024-12-30"))  # a new day, and a new site
    table.assert_as_rebuilt()

    # A fault, which a revision in the other block then supports.
    fault = table.deliver(between(rows, "2024-08-28", "2024-09-04", first).assign(pm25=500))
    assert set(every_suspect(table.assert_as_rebuilt())["site"]) == {first}
    support = table.deliver(between(rows, "2024-08-28", "2024-09-04", fifth).assign(pm25=450))
    assert every_suspect(table.assert_as_rebuilt()).empty
    table.deliveries.remove(support)
    table.assert_as_rebuilt()

    table.deliver(between(rows, "2024-08-30", "2024-09-10", first))
    table.assert_as_rebuilt()
    table.deliveries.append(table.deliveries.pop(table.deliveries.index(fault)))  # revised back
    table.assert_as_rebuilt()

    # A change of unit is held for months after the one revised day that shows it.
    slipped = between(rows, "2024-03-02", "2024-07-31", second).assign(pm25=0.02)
    table.deliver(pd.concat([between(rows, "2024-01-15", "2024-03-01", second), slipped]))
    table.assert_as_rebuilt()
    table.deliver(between(rows, "2024-03-01", "2024-03-01", second).assign(pm25=0.9))
    table.assert_as_rebuilt()

    for verdict, site in (("confirm", first), ("reject", "*")):
        span = {"first": datetime(2024, 9, 1, 5), "last": datetime(2024, 9, 2, 3)}
        table.reviews.append(Review(verdict=verdict, site=site, pollutants=(), **span))
        table.assert_as_rebuilt()


def test_a_site_joins_a_block_without_its_old_tiles_being_rewritten(table):
    rows = simulated(daily=True)
    first, second, *_ = rows["site"].unique()
    table.deliver(between(rows, "2024-01-01", "2024-12-30", second))
    before = table.days().grids.tiles.files
    table.deliver(between(rows, NEW_YEAR, NEW_YEAR, first))
    tiles = table.assert_as_rebuilt().grids.tiles
    assert tiles.blocks == [[second, first]]
    assert tiles.files["grid", 0, 77] == before["grid", 0, 77]


def test_new_outlooks_settings_and_weather_stations_reach_an_updated_table(table):
    rows = simulated(daily=True)
    first, *_, fifth = rows["site"].unique()
    rows.loc[rows["site"] == first, "temperature"] = np.nan
    table.deliver(between(rows, "2024-01-01", "2024-12-30"))
    table.changes = {"outlook": [str(table.folder / "outlook-*.csv")]}
    for dates in (pd.date_range("2024-10-01", periods=60), pd.date_range("2024-11-25", periods=9)):
        issued = dates - pd.Timedelta(hours=len(dates) / 3)
        table.file(pd.DataFrame({"issued": issued, "date": dates, "temperature": len(dates)}), "outlook")
        assert any(name.startswith("outlook.") for name in contents(table.assert_as_rebuilt())[0])
    sites = table.file(pd.DataFrame({"site": [first], "weather_station": [fifth]}))
    for changes in ({"horizons": 1}, {"issue_hour": 9}, {"standard": "eu"}, {"sites": sites}):
        table.changes |= changes
        table.assert_as_rebuilt()
    table.deliver(between(rows, "2024-06-01", "2024-06-01", fifth).assign(temperature=44))
    assert np.nanmax(table.assert_as_rebuilt().grids.panel([first], ALL_DAYS, bool)["temperature.day"]) == 44


def test_deliveries_in_utc_and_a_daily_site_among_hourly_ones_update_as_they_rebuild(table):
    table.changes, rows = {"timezone": "Pacific/Honolulu", "issue_hour": 9}, simulated(daily=False)
    rows["time"] = rows["when"].dt.strftime("%Y-%m-%dT%H:00Z")
    table.deliver(
        pd.DataFrame({"site": "a filter", "date": pd.date_range("2024-12-01", NEW_YEAR), "pm25": 7})
    )
    for first, last in (("2024-12-01", "2024-12-28"), ("2024-12-29", "2024-12-29"), ("2024-12-30", NEW_YEAR)):
        table.deliver(between(rows, first, last))
        table.assert_as_rebuilt()
    table.deliveries.pop(-2)
    table.assert_as_rebuilt()


def test_a_table_in_an_object_store_is_kept_swept_and_read_alike(table):
    rows, store = simulated(daily=True), Store(f"memory://{table.folder.name}")
    for first, last in (("2024-01-01", "2024-12-30"), (NEW_YEAR, NEW_YEAR)):
        table.deliver(between(rows, first, last))
        with begin(store, "work") as transaction, stored_table(transaction) as cache:
            assert contents(table.days(cache)) == contents(table.days())
        assert len(store.names("daily")) == len(cache.index.tiles) + 1


def test_a_new_day_rewrites_only_the_last_tiles_and_no_news_rewrites_none(table):
    rows = simulated(daily=True)
    table.deliver(between(rows, "2024-01-01", "2024-12-30"))
    before = table.days().grids.tiles.files
    assert table.days(until=20_000).grids.tiles.files == before
    table.deliver(between(rows, NEW_YEAR, NEW_YEAR, rows["site"].iloc[0]))
    rewritten = [place for place, tile in table.days().grids.tiles.files.items() if before[place] != tile]
    assert {(place.layer, place.span) for place in rewritten} == {
        ("extents", 0),
        ("grid", 78),
        ("series", 78),
    }


def test_a_blocks_grid_is_each_sites_own(table):
    table.changes = {"issue_hour": 14}
    table.deliver(simulated(daily=False).drop(columns="when").sample(frac=0.9, random_state=0))
    days, readings = table.days(), Readings(str(table.folder), table.deliveries, load_settings())
    for series in readings.load(days.sites["site"]):
        panel = days.grids.panel([series.site], range(series.first_day, series.first_day + series.days), bool)
        for name, values in site_grid(series, get_standard("us"), 14).items():
            np.testing.assert_allclose(panel[name][0], values, rtol=1e-6, atol=1e-6, err_msg=name)


def test_monitors_are_summed_up_as_they_stood_on_the_issue_day(table):
    dates = pd.date_range(end=NEW_YEAR, periods=1200)
    spans = {"closed": dates[:90:3], "open": dates[200:], "back": dates[:50].append(dates[-5:])}
    table.deliver(pd.concat(pd.DataFrame({"site": k, "date": v, "pm10": 9}) for k, v in spans.items()))
    day = {number: (dates[number] - pd.Timestamp(0)).days for number in (0, 49, 87, 100, 200, -10)}
    columns = ["site", "first_day", "last_day", "cadence", "capture"]
    assert table.days(until=day[-10]).summary[columns].values.tolist() == [
        ["back", day[0], day[49], 1, 0],
        ["closed", day[0], day[87], 3, 0],
        ["open", day[200], day[-10], 1, 1],
    ]
    assert table.days(until=day[100]).summary["site"].tolist() == ["back", "closed"]
