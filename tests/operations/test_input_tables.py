"""`[[input_tables]]`: a catalog and a real PostgreSQL give the forecasts that files give."""

import os
import shutil
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pytest
from pyarrow.dataset import write_dataset

from airspark.config import load_settings
from airspark.errors import InputError
from airspark.ingest.daily_values import daily_table
from airspark.operations.commands import repair
from airspark.operations.ingest import ingest
from airspark.operations.override import override
from airspark.store.readings import Readings

from .conftest import CONFIG, Agency

POSTGRES = max(Path("/usr/lib/postgresql").glob("*/bin"), default=None)
DRIVER = Path("/usr/share/java/postgresql.jar")
PASSWORD = "Tr0ub4dor-xyzzy"
LOOPBACK = "spark.driver.host 127.0.0.1\nspark.driver.bindAddress 127.0.0.1\nspark.ui.enabled false\n"
COLUMNS = ["site", "date", "pm25", "latitude", "longitude"]


def configured(folder, tables):
    agency = Agency(folder)
    agency.config.write_text(CONFIG.replace('inputs = ["inbox"]', "") + tables)
    return agency


def states():
    """Each night's table. The first has a faulty month, which is then deleted; the last a late correction."""
    first, second, third = (Agency.network.loc[Agency.network.date <= day, COLUMNS] for day in NIGHTS)
    first = first.assign(pm25=first.pm25.mask(month_of(first) == "2024-10", first.pm25 + 60))
    second, third = (rows[month_of(rows) != "2024-10"] for rows in (second, third))
    return first, second, third.assign(pm25=third.pm25.mask(month_of(third) == "2024-09", third.pm25 * 1.5))


def month_of(rows):
    return rows.date.astype(str).str[:7]


NIGHTS = [day.date() for day in pd.date_range(Agency.first_night, periods=3)]


@pytest.fixture(scope="module")
def from_files(tmp_path_factory, cluster):
    """Each night's forecast, from a new store that is given that night's readings as a file."""
    forecasts = []
    for night, rows in enumerate(states()):
        agency = Agency(tmp_path_factory.mktemp("files"))
        agency.deliver("all.csv", rows)
        agency.night(night)
        forecasts.append(agency.forecast)
    return forecasts


def check_night(agency, night, expected):
    if night == 2:
        assert override(agency.settings(), "all", agency.day(3), "Ann", "smoke", "Hazardous") == 0
    assert agency.night(night)["status"] == 0, agency.warnings
    same = [name for name in expected if name != "version"]
    pd.testing.assert_frame_equal(agency.forecast[same], expected[same])
    months = [path.rpartition(", ")[2] for path in agency.summary["parsed"]]
    assert months == [None, ["2024-11"], ["2024-09", "2024-11"]][night] or not night
    if night == 2:
        assert pd.read_csv(agency.store / "bulletin.csv")["category"].iloc[0] == "Hazardous"
    agency.assert_tidy()
    assert len(agency.manifest.log) == month_of(states()[night]).nunique()


def test_three_nights_from_a_partitioned_catalog_table(tmp_path, cluster, from_files):
    spark, agency = cluster.spark, configured(tmp_path, '[[input_tables]]\ntable = "lake.readings"\n')
    spark.sql(f"CREATE DATABASE lake LOCATION '{tmp_path / 'lake'}'")
    for night, rows in enumerate(states()):
        if night == 1:
            spark.sql("ALTER TABLE lake.readings DROP PARTITION (month = '2024-10')")
        frame = spark.createDataFrame(rows.assign(month=month_of(rows))).coalesce(1)
        if night == 1:
            frame.where(f"date = '{NIGHTS[1]}'").write.insertInto("lake.readings")
        else:
            frame.write.saveAsTable("lake.readings", mode="overwrite", partitionBy="month")
        check_night(agency, night, from_files[night])

    kept = agency.readings()
    spark.sql("DROP DATABASE lake CASCADE")
    assert agency.night(2)["status"] == 3 and "lake.readings cannot be read" in agency.warnings[0]
    assert agency.readings() == kept


@pytest.fixture(scope="module")
def database():
    """A server of our own on 127.0.0.1. Yields its JDBC URL and a function that runs SQL."""
    if not (POSTGRES and DRIVER.exists()):
        pytest.skip("Debian's postgresql and libpostgresql-jdbc-java are not installed")
    user = "postgres" if os.geteuid() == 0 else None  # The server refuses to run as root.
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    with tempfile.TemporaryDirectory() as folder:

        def run(program, *arguments, stdin=None):
            command, environment = [POSTGRES / program, *arguments], os.environ | {"PGPASSWORD": PASSWORD}
            options = {"cwd": folder, "user": user, "env": environment, "input": stdin, "text": True}
            return subprocess.run(command, check=True, stdout=subprocess.PIPE, **options).stdout

        def sql(statement, stdin=None):
            login = f"host=127.0.0.1 port={port} user=air dbname=postgres"
            return run("psql", login, "-AtXq", "-c", statement, stdin=stdin).strip()

        Path(folder, "password").write_text(PASSWORD)
        if user:
            shutil.chown(folder, user)
        run("initdb", "-D", "data", "-U", "air", "-A", "scram-sha-256", "--pwfile=password", "--no-sync")
        options = f"-h 127.0.0.1 -p {port} -k '' -F"
        run("pg_ctl", "-D", "data", "-l", "log", "-o", options, "-w", "start")
        try:
            yield f"jdbc:postgresql://127.0.0.1:{port}/postgres", sql
        finally:
            run("pg_ctl", "-D", "data", "-m", "immediate", "stop")


def jdbc(url, table="readings", password="${AIR_PASSWORD}"):
    login = f'url = "{url}", user = "air", password = "{password}", driver = "org.postgresql.Driver"'
    source = f'[[input_tables]]\nformat = "jdbc"\noptions = {{ {login}, dbtable = "{table}" }}\n'
    return source, f'[output_tables]\nformat = "jdbc"\noptions = {{ {login} }}\n'


def test_three_nights_from_and_to_postgresql(tmp_path, cluster, database, from_files, monkeypatch, capfd):
    (url, sql), first = database, states()[0]
    agency = configured(tmp_path, "".join(jdbc(url)))
    monkeypatch.setenv("AIR_PASSWORD", PASSWORD)
    cluster.spark.sql(f"ADD JAR '{DRIVER}'")
    sql("CREATE TABLE readings (site text, date date, pm25 float, latitude numeric, longitude numeric)")
    changes = [
        "SELECT",
        "DELETE FROM readings WHERE to_char(date, 'YYYY-MM') = '2024-10'",
        "UPDATE readings SET pm25 = pm25 * 1.5 WHERE to_char(date, 'YYYY-MM') = '2024-09'",
    ]
    for night, change in enumerate(changes):
        rows = agency.rows_of(night)[COLUMNS] if night else first
        sql("COPY readings FROM STDIN CSV", rows.to_csv(index=False, header=False))
        sql(change)
        check_night(agency, night, from_files[night])
    assert sql("SELECT count(*), count(DISTINCT (site, issued, horizon)) FROM forecasts") == "36|36"
    assert sql("SELECT count(*) FROM bulletins WHERE category = 'Hazardous'") == "2"

    kept = agency.readings()
    monkeypatch.setenv("AIR_PASSWORD", f"wrong {PASSWORD}")
    assert agency.night(2)["status"] == 3 and "password authentication failed" in agency.warnings[0]
    assert agency.readings() == kept
    assert not [path for path, content in agency.files().items() if content and PASSWORD.encode() in content]
    assert PASSWORD not in "".join(capfd.readouterr())


def test_the_command_takes_a_driver_from_spark_defaults_and_tells_clocks_from_instants(tmp_path, database):
    url, sql = database
    hours = "generate_series(timestamp '2024-01-01', '2024-01-02 23:00', '1 hour') AS time"
    sql(f"CREATE TABLE clocks AS SELECT 'a' AS site, time, extract(day FROM time) AS pm25 FROM {hours}")
    sql("CREATE TABLE instants AS SELECT 'b' AS site, timezone('Asia/Tokyo', time) AS time, pm25 FROM clocks")
    agency = configured(tmp_path, jdbc(url, "clocks", PASSWORD)[0] + jdbc(url, "instants", PASSWORD)[0])
    agency.config.write_text(agency.config.read_text().replace("UTC", "Asia/Tokyo"))
    command(agency, f"spark.jars {DRIVER}", "-m", "airspark", "ingest", "--config", agency.config)
    readings = Readings(str(agency.store / "readings"), agency.manifest.deliveries, agency.settings())
    days = daily_table(readings.load(["a", "b"]), agency.settings()).to_pandas()
    found = [(row.site, row.date.day, row.value) for row in days.itertuples()]
    assert found == [("a", 1, 1), ("a", 2, 2), ("b", 1, 1), ("b", 2, 2)]


def test_spark_3_is_not_left_to_guess_a_databases_clock(tmp_path, cluster, database, monkeypatch):
    url, sql = database
    hours = "generate_series(timestamp '2024-01-01', '2024-01-01 23:00', '1 hour') AS time"
    sql(f"CREATE TABLE one_day AS SELECT 'a' AS site, time, extract(hour FROM time) AS pm25 FROM {hours}")
    cluster.spark.sql(f"ADD JAR '{DRIVER}'")
    monkeypatch.setattr(type(cluster.spark), "version", property(lambda _: "3.5.0"))
    agency = configured(tmp_path, jdbc(url, "one_day", PASSWORD)[0])
    with pytest.raises(InputError, match="set the option preferTimestampNTZ"):
        ingest([], agency.settings())
    agency.config.write_text(
        agency.config.read_text().replace("dbtable", "preferTimestampNTZ = true, dbtable")
    )
    assert ingest([], agency.settings()) == 0
    readings = Readings(str(agency.store / "readings"), agency.manifest.deliveries, agency.settings())
    assert daily_table(readings.load(["a"]), agency.settings())["value"].to_pylist() == [11.5]


@pytest.mark.slow
def test_the_command_reads_and_writes_a_lasting_catalog(tmp_path):
    agency = configured(tmp_path, '[[input_tables]]\ntable = "readings"\n[output_tables]\ndatabase = "air"')
    agency.history()[COLUMNS].to_parquet(tmp_path / "rows")
    hive = "spark.sql.catalogImplementation hive"
    spark = "from pyspark.sql import SparkSession; spark = SparkSession.builder.getOrCreate()"
    command(agency, hive, "-c", f"{spark}; spark.read.parquet('rows').write.saveAsTable('readings')")
    command(agency, hive, "-m", "airspark", "nightly", "--config", agency.config, "--as-of", str(NIGHTS[0]))
    assert command(agency, hive, "-c", f"{spark}; print(spark.table('air.forecasts').count())") == "12"


def command(agency, spark_defaults, *arguments):
    """Run Python with a Spark of its own, on a machine in another zone. Returns the last line printed."""
    (agency.folder / "spark-defaults.conf").write_text(f"{spark_defaults}\n{LOOPBACK}")
    environment = os.environ | {"SPARK_CONF_DIR": str(agency.folder), "TZ": "America/Denver"}
    done = subprocess.run(
        [sys.executable, *arguments], env=environment, cwd=agency.folder, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.strip().rpartition("\n")[2]


def ingested(agency, **changes):
    assert ingest([], agency.settings(**changes)) == 0
    return agency.values()


def write_lake(agency, **columns):
    pd.DataFrame({"site": "a"} | columns).to_parquet(agency.folder / "lake.parquet")


LAKE = '[[input_tables]]\nformat = "parquet"\npath = "lake.parquet"\n'
DAYS = [day.date() for day in pd.date_range("2024-01-01", periods=4)]


def test_a_table_that_has_lost_most_rows_or_left_the_config_loses_nothing_until_accepted(tmp_path, cluster):
    agency = configured(tmp_path, LAKE)
    write_lake(agency, date=DAYS, pm25=[1.0, 2, 3, 4])
    assert ingested(agency) == {1: 1, 2: 2, 3: 3, 4: 4}
    write_lake(agency, date=DAYS[:1], pm25=[1.0])
    with pytest.raises(InputError, match=r"has 1 rows, and had 4.*--accept-loss"):
        ingested(agency)
    assert len(agency.values()) == 4
    assert ingested(agency, accept_loss=True) == {1: 1}

    with pytest.raises(InputError, match="no longer in the config"):
        ingest([], load_settings(store=str(agency.store)))
    (tmp_path / "lake.parquet").rename(tmp_path / "moved.parquet")
    agency = configured(tmp_path, LAKE.replace("lake", "moved"))
    assert ingested(agency) == {1: 1}
    assert [each.table for each in agency.manifest.deliveries] == [str(tmp_path / "moved.parquet")]


def test_deleted_rows_are_followed_after_a_lost_manifest_is_rebuilt(tmp_path, cluster):
    agency, days = configured(tmp_path, LAKE), [*DAYS[:3], DAYS[3].replace(month=2)]
    write_lake(agency, date=days, pm25=[1.0, 2, 3, 4])
    assert len(ingested(agency)) == 4
    months = {(each.hash, each.path, each.table, each.size) for each in agency.manifest.deliveries}
    (agency.store / "manifest.json").unlink()
    shutil.rmtree(agency.store / "commits")
    assert repair(agency.settings()) == 0
    assert {(each.hash, each.path, each.table, each.size) for each in agency.manifest.deliveries} == months
    write_lake(agency, date=days[:2], pm25=[1.0, 2])
    assert ingested(agency) == {1: 1, 2: 2}


def test_a_value_that_moves_to_another_column_and_a_new_where_are_followed(tmp_path, cluster):
    agency, values = configured(tmp_path, LAKE), [1.0, 2, 3]
    write_lake(agency, date=DAYS, pm25=[*values, 900], pm10=[*values, None])
    assert ingested(agency)[4] == 900
    write_lake(agency, date=DAYS, pm25=[*values, None], pm10=[*values, 900])
    assert ingested(agency) == {1: 1, 2: 2, 3: 3}
    assert ingested(configured(tmp_path, LAKE + 'where = "pm25 > 1"')) == {2: 2, 3: 3}


def test_a_mistyped_year_is_set_aside_and_files_that_others_add_to_a_table_are_seen(tmp_path, cluster):
    agency, lake = configured(tmp_path, '[[input_tables]]\ntable = "outside"'), tmp_path / "lake"
    lake.mkdir()
    pd.DataFrame({"site": "a", "date": DAYS[:2], "pm25": 1.0}).to_parquet(lake / "first.parquet")
    cluster.spark.catalog.createTable("outside", str(lake))
    assert ingested(agency) == {1: 1, 2: 1}
    days = [DAYS[2], DAYS[3].replace(year=2204), None]
    pd.DataFrame({"site": "a", "date": days, "pm25": 2.0}).to_parquet(lake / "second.parquet")
    assert ingested(agency) == {1: 1, 2: 1, 3: 2}
    cluster.spark.sql("DROP TABLE outside")


def test_a_mapping_reads_text_dates_and_names_a_missing_column(tmp_path, cluster):
    keys = 'site = "site"\ntime = "Fecha"\ndate_order = "dmy"\ncolumns.pm25 = "PM2.5 fino"\n'
    agency = configured(tmp_path, LAKE + keys)
    write_lake(agency, **{"Fecha": ["01/02/2024", "02/02/2024", "03/02/2024"], "PM2.5 fino": [1.0, 2, 3]})
    assert ingested(agency) == {1: 1, 2: 2, 3: 3}
    with pytest.raises(InputError, match="no column 'qc'"):
        ingested(configured(tmp_path, LAKE + keys + 'flag = "qc"\nvalid = "ok"'))


@pytest.mark.parametrize(
    "options",
    [
        {"password": PASSWORD},
        {"url": f"jdbc:sqlserver://db;user=air;password={PASSWORD};encrypt=true"},
        {"url": f"jdbc:mysql://air:{PASSWORD}@db/air"},
        {"url": f"jdbc:oracle:thin:air/{PASSWORD}@db:1521/air"},
    ],
)
def test_a_written_password_is_in_no_stored_setting_or_message(options):
    table = {"format": "jdbc", "options": options}
    settings = load_settings(input_tables=[table], output_tables=table)
    assert settings.output_tables.spark_options() == options
    assert PASSWORD not in settings.model_dump_json() + repr(settings)
    assert PASSWORD not in settings.input_tables[0].explain(OSError(f"no driver for {options}"))
    with pytest.raises(InputError, match="give a `table`") as refused:
        load_settings(input_tables=[table | {"table": "both"}])
    assert PASSWORD not in str(refused.value)


@pytest.mark.parametrize("kind", ["parquet", "csv"])
@pytest.mark.parametrize("by", [["site"], ["date", "site"]])
def test_partitioned_folders_are_ordinary_inputs(feed, kind, by):
    rows = pd.DataFrame([(site, day, 5.0, 9.0) for site in ("007", "a/b c") for day in DAYS])
    table = pa.table(rows.set_axis(["site", "date", "pm25", "pm10"], axis=1))
    write_dataset(table, feed.inbox / "run=1", format=kind, partitioning=by, partitioning_flavor="hive")
    assert ingest([str(feed.inbox)], feed.settings()) == 0
    assert feed.readings() == {(site, day): 5 for site in ("007", "a/b c") for day in DAYS}


def test_a_folder_named_for_its_day_of_delivery_changes_no_time(feed):
    (feed.inbox / "date=2024-03-01").mkdir()
    feed.deliver("date=2024-03-01/a.csv", "site,year,month,day,pm25\na,2024,1,2,7\n")
    assert ingest([str(feed.inbox)], feed.settings()) == 0
    assert feed.readings() == {("a", DAYS[1]): 7}
