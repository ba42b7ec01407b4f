import subprocess
import sys
from datetime import date, datetime
from pathlib import Path
from zipfile import ZipFile

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from airspark import api
from airspark.cli import main
from airspark.cluster.mapper import DRIVER_COST
from airspark.config import load_settings
from airspark.errors import DamagedFileError, InputError
from airspark.operations import export as exporting
from airspark.operations.commands import forecast_step, repair
from airspark.operations.export import TABLES, export
from airspark.operations.ingest import ingest

WITHOUT_SPARK = """
import sys
from airspark.cli import main
exports = [["export", name, "--out", name] for name in sys.argv[1:]]
for command in (["models", "list"], ["models", "show"], *exports):
    try:
        main([*command, "--store", "store"])
    except SystemExit as stopped:
        assert not stopped.code, command
print(sorted({"pyspark", "numba", "sklearn", "scipy"} & set(sys.modules)))
"""


def exported(agency, name):
    export(name, agency.settings(), str(agency.folder / name))
    return pq.read_table(agency.folder / name)


def test_readings_and_days_have_current_rows_real_types_and_nulls(feed):
    feed.send("1.csv", {1: 10, 2: 20})
    feed.send("2.csv", {2: 35.9})
    feed.send("bad.csv", {3: 30})
    hours = feed.deliver(
        "hours.csv", "site,time,pm25,pm10\n007,2024-01-01 05:00,4,\n007,2024-01-01 06:00,,9\n"
    )
    ingest([hours], feed.settings(), withdraw=[str(feed.inbox / "bad.csv")])
    rows = exported(feed, "readings").select(["site", "time", "date", "pm25", "pm10", "area"]).to_pylist()
    assert [tuple(row.values()) for row in rows] == [
        ("007", datetime(2024, 1, 1, 5), None, 4, None, None),
        ("007", datetime(2024, 1, 1, 6), None, None, 9, None),
        ("a", None, date(2024, 1, 1), 10, None, None),
        ("a", None, date(2024, 1, 2), 35.9, None, None),
    ]
    days = exported(feed, "daily")
    assert (days["date"].to_pylist(), days["aqi"].to_pylist()) == (
        [date(2024, 1, 1), date(2024, 1, 2)],
        [53, 102],
    )
    assert exported(feed, "deliveries")["status"].to_pylist() == ["held", "held", "withdrawn", "held"]


def test_an_export_replaces_every_file_of_an_earlier_one(feed, monkeypatch):
    feed.deliver("1.csv", "site,date,pm25\na,2024-01-01,1\nb,2024-01-01,2\n")
    ingest([str(feed.inbox)], feed.settings())
    with monkeypatch.context() as patch:
        patch.setattr("airspark.store.parts.LOAD_ROWS", 1)
        first = exported(feed, "daily")
    assert len(list(feed.folder.glob("daily/*.parquet"))) == 2
    assert exported(feed, "daily").equals(first)


def test_an_export_is_refused_if_it_would_be_empty_or_incomplete(feed):
    feed.send("1.csv", {1: 10})
    for name, advice in (
        ("forecasts", "airspark forecast"),
        ("svms", "airspark train"),
        ("other", "readings"),
    ):
        with pytest.raises(InputError, match=advice):
            exported(feed, name)
    (part := feed.store / "readings" / feed.manifest.deliveries[0].parts[0].path).write_bytes(b"")
    with pytest.raises(DamagedFileError, match=part.name):
        exported(feed, "readings")


def test_a_small_store_is_listed_and_exported_without_spark_or_the_kernels(tmp_path, cluster):
    with ZipFile(Path(__file__).with_name("store-format-1.zip")) as archive:
        archive.extractall(tmp_path)
    assert repair(load_settings(store=str(tmp_path / "store"))) == 0  # which rebuilds the old model
    names = *TABLES, "forecasts"
    printed = subprocess.check_output([sys.executable, "-c", WITHOUT_SPARK, *names], cwd=tmp_path, text=True)
    assert printed.splitlines()[-1] == "[]"
    assert set(pd.read_parquet(tmp_path / "svms").pollutant) == {"pm25", "o3"}
    assert pd.read_parquet(tmp_path / "forecasts").observed.count() > 0


def test_a_forecast_that_was_issued_twice_is_exported_once(established):
    forecast_step(established.settings())
    table, published = exported(established, "forecasts"), established.forecast
    assert table["forecast"].to_pylist() == published.forecast.tolist()
    assert table["date"].cast(pa.string()).to_pylist() == published.date.tolist()
    assert (table["observed"].null_count, table["alert"].type) == (len(table), pa.bool_())


@pytest.mark.parametrize("name", TABLES)
def test_spark_gives_the_rows_that_are_exported(established, cluster, name, monkeypatch):
    monkeypatch.setattr(exporting, "_VALUE_COST", DRIVER_COST)
    files = exported(established, name)
    rows = api.table(cluster.spark, str(established.store), name).collect()
    assert len(rows) > 0 and [row.asDict() for row in rows] == files.to_pylist()


def test_a_rejected_reading_stays_in_the_readings_but_not_in_the_days(feed):
    feed.send("1.csv", {1: 10, 2: 20})
    with pytest.raises(SystemExit, match="0"):
        main(["readings", "reject", "a", "--from", "2024-01-02", "--config", str(feed.config)])
    assert exported(feed, "readings")["pm25"].to_pylist() == [10, 20]
    assert exported(feed, "daily")["value"].to_pylist() == [10]
