"""Several files about the same sites, and the table of sites."""

import hashlib
import random
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest

from airspark.cluster.mapper import LocalExecutor
from airspark.config import Settings
from airspark.errors import InputError
from airspark.ingest.daily_values import daily_table
from airspark.ingest.parse import ReadingsParser, parse_table
from airspark.readers import sources, tables
from airspark.readers.sources import content_hash, find_sources
from airspark.store import parts
from airspark.store.parts import PartWriter, compact
from airspark.store.readings import Readings

DAY = "2024-03-20"
PM = "site,time,pm25"
BOTH = "site,date,pm10,pm25"


def days(readings):
    return daily_table(readings.load(readings.sites["site"]), Settings()).to_pydict()


def test_a_day_completes_a_revision_holds_and_a_repeat_changes_nothing(save, values, hours):
    early = [PM, *hours([10] * 12)]
    files = [save(early), save([PM, *hours([10] * 24)]), save([PM, *hours([34])]), save(early)]
    assert [values(*files[:count]) for count in (1, 2, 3, 4)] == [{}, {DAY: 10}, {DAY: 11}, {DAY: 11}]


@pytest.mark.parametrize("cell", ["", "-999"])
def test_a_later_file_can_invalidate_a_value(save, values, hours, cell):
    first = save([PM, *hours([34] + [10] * 23)])
    assert (
        values(first, save([PM, *hours([cell])]))
        == values(first, save([PM, *hours([cell, 10])]))
        == {DAY: 10}
    )


def test_files_that_fill_different_columns_do_not_erase_each_other(save, daily):
    assert daily(save([BOTH, f"A,{DAY},40,"]), save([BOTH, f"A,{DAY},,20", f"B,{DAY},1,"]))[
        "value"
    ].tolist() == [40, 20, 1]


def test_a_gas_may_change_its_kind_of_unit_between_files(save, values):
    first = save(["site,date,no2_ugm3", f"A,{DAY},188", "A,2024-03-21,188"])
    assert values(first, save(["site,date,no2_ppb", f"A,{DAY},7"])) == pytest.approx(
        {DAY: 7, "2024-03-21": 100}, rel=1e-3
    )


def test_a_feed_without_instruments_and_one_with_them_revise_each_other(save, values):
    files = [
        save(["site,date,pm10", f"A,{DAY},1"]),
        save(["site,date,pm10,poc", f"A,{DAY},2,3"]),
        save(["site,date,pm10", f"A,{DAY},3"]),
    ]
    assert (values(*files[:2]), values(*files)) == ({DAY: 2}, {DAY: 3})


def test_a_known_file_is_hashed_but_not_parsed(save, tmp_path):
    found = find_sources([path := save([BOTH, f"A,{DAY},1,2"])])
    digest = hashlib.sha256(Path(path).read_bytes()).hexdigest()
    [repeat] = ReadingsParser(Settings()).parse(
        LocalExecutor(), found, PartWriter(str(tmp_path)), known=[digest]
    )
    assert (repeat.hash, repeat.parts, repeat.read) == (digest, [], 0)


def test_a_failed_write_is_not_blamed_on_the_file(save):
    path = save([BOTH, f"A,{DAY},1,2"])
    with pytest.raises(OSError):
        ReadingsParser(Settings()).parse(LocalExecutor(), find_sources([path]), PartWriter(path))


def test_compacted_deliveries_can_still_be_withdrawn(save, read):
    readings = read(*(save([BOTH, f"A,{DAY},{n},", f"S{n},{DAY},,{n}"]) for n in range(4)))
    merged = compact(LocalExecutor(), readings.folder, readings.deliveries, "merged", readings.reader.parts)
    assert len({part for delivery in merged for part in delivery.parts}) == 1
    assert days(Readings(readings.folder, merged, Settings())) == days(readings)
    for kept in (merged[:2], compact(LocalExecutor(), readings.folder, merged[:2], "again", merged[0].parts)):
        remaining = Readings(readings.folder, kept, Settings())
        assert (remaining.sites["site"].tolist(), days(remaining)["value"]) == (["A", "S0", "S1"], [1, 0, 1])


def test_very_many_files_are_merged_before_they_are_loaded(save, read, hours, monkeypatch):
    monkeypatch.setattr("airspark.ingest.parse.MANY_FILES", 10)
    monkeypatch.setattr(parts, "LOAD_ROWS", 12)
    readings = read(*(save([PM, row]) for row in hours([34] + [10] * 23)))
    assert (len(readings.reader.parts), days(readings)["value"]) == (2, [11])


def test_loading_a_site_reads_only_its_row_groups(save, read, hours, monkeypatch):
    monkeypatch.setattr(parts, "GROUP_ROWS", (24, 24))
    reader = read(save([PM, *(row for site in "CAB" for row in hours([1] * 24, site=site))])).reader
    assert reader._row_groups(*reader.parts, ["B"])["site"].to_pylist() == ["B"] * 24


def test_a_large_file_read_in_pieces_blocks_and_parts_is_read_the_same(save, read, hours, monkeypatch):
    rows = [row for site in range(9) for row in hours(np.arange(96.0) + site, site=f"S{site}")]
    random.Random(0).shuffle(rows)
    rows.insert(800, "S1,2024-03-20 25:00,1")
    path = save([PM, *rows])
    whole = read(path)
    for module, name, size in [
        (sources, "PIECE_BYTES", 5000),
        (tables, "BLOCK", 2000),
        (parts, "PART_CELLS", 500),
        (parts, "GROUP_ROWS", (20, 20)),
    ]:
        monkeypatch.setattr(module, name, size)
    [delivery] = (pieces := read(path)).deliveries
    assert len(delivery.parts) > 5 and delivery.hash == content_hash(find_sources([path])[0])
    assert (delivery.read, pieces.rejected()["lines"].tolist()) == (865, ["802"])
    assert days(pieces) == days(whole)
    assert [series.hourly["pm25"][0, 0] for series in pieces.load(["S7", "S2"])] == [7, 2]


def test_executors_parse_and_load_what_one_process_does(cluster, save, read, hours, tmp_path):
    paths = [save([PM, *hours([site] * 24, site=f"S{site}")]) for site in range(3)]
    readings = Readings(
        str(tmp_path),
        ReadingsParser(Settings()).parse(cluster, find_sources(paths), PartWriter(str(tmp_path))),
        Settings(),
    )
    loaded = cluster.map(
        lambda site: next(readings.load([site])).hourly["pm25"].mean(), readings.sites["site"]
    )
    assert loaded == days(read(*paths))["value"] == [0, 1, 2]


def test_a_bad_file_on_an_executor_is_a_failure_beside_the_good_ones(cluster, save, tmp_path):
    found = find_sources([save([BOTH, f"A,{DAY},1,2"]), save("not a zip", "bad.zip")])
    good, bad = ReadingsParser(Settings()).parse(cluster, found, PartWriter(str(tmp_path)))
    assert good.kept == 1 and "bad.zip: it cannot be read" in bad.message


def test_a_table_in_memory_is_a_delivery(tmp_path):
    delivery = parse_table(
        pa.table({"site": ["A"], "date": [DAY], "pm10": [5]}), "frame", str(tmp_path), Settings()
    )
    assert days(Readings(str(tmp_path), [delivery], Settings()))["value"] == [5]


def test_the_sites_table_names_places_joins_and_serves_sites(save, read):
    columns = "Site;Name;Latitude;Longitude;Time zone;Area;Aliases;Weather station"
    sites = save(
        [columns, "60370002;Azusa;34,1;-117,9;America/Los_Angeles;Basin;AZ|9;airport", ";;;;;;;"], "sites.csv"
    )
    save([PM, "060370002,2024-07-20 00:00,1", "AZ,2024-07-20T09:00Z,2", "9,2024-07-20 02:00,3"])
    save(["site,time,temperature", "airport,2024-07-19 00:00,15", "airport,2024-07-20 01:00,25"])
    readings = read(str(Path(sites).parent), sites=sites)
    assert readings.sites.iloc[0].tolist() == ["060370002", "Azusa", 34.1, -117.9, "Basin", 3]
    assert readings.sites["site"].tolist() == ["060370002", "airport"]
    [series] = readings.load(["060370002"])
    assert series.hourly["pm25"][0, :3].tolist() == [1, 2, 3]
    np.testing.assert_array_equal(series.hourly["temperature"][0, :2], [np.nan, 25])


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        (["site,timezone", "A,Mars/Olympus"], "line 2.*unknown time zone"),
        (["site,aliases", "A,B", "B,"], "listed twice"),
        (["site,latitude,longitude", "A,120,30"], "line 2.*decimal degrees"),
        (["label,area", "A,North"], "needs the columns site"),
    ],
)
def test_a_faulty_sites_table_is_refused(save, read, lines, message):
    with pytest.raises(InputError, match=f"sites.csv.*{message}"):
        read(save([BOTH, f"A,{DAY},1,2"]), sites=save(lines, "sites.csv"))
