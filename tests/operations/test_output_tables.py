"""`[output_tables]`, `api.nightly` and `api.bulletin`, against the files that were published."""

from datetime import UTC, datetime, time

import pandas as pd
import pytest

from airspark import api
from airspark.ingest import clock
from airspark.operations.commands import report_step
from airspark.operations.output_tables import _Destination
from airspark.operations.override import override

DERBY = "jdbc:derby:memory:air;create=true"


def night(agency, spark, number, output):
    agency.deliver(f"night-{number}.csv", agency.rows_of(number))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(clock, "now", lambda: datetime.combine(agency.day(number + 1), time(2), UTC))
        return api.nightly(spark, config=str(agency.config), output_tables=output)


@pytest.fixture(
    params=["path", *(pytest.param(each, marks=pytest.mark.slow) for each in ("catalog", "jdbc"))]
)
def place(request, cluster, tmp_path):
    """The setting, and a function that reads a table."""
    spark = cluster.spark
    if request.param == "path":
        yield {"path": str(tmp_path / "out")}, lambda name: spark.read.parquet(str(tmp_path / "out" / name))
    elif request.param == "jdbc":
        spark._jvm.System.setProperty("derby.stream.error.file", str(tmp_path / "derby.log"))
        yield {"format": "jdbc", "options": {"url": DERBY}}, lambda name: spark.read.jdbc(DERBY, name)
    else:
        spark.sql(f"CREATE DATABASE air_out LOCATION '{tmp_path / 'air'}'")
        yield {"database": "air_out"}, lambda name: spark.table(f"air_out.{name}")
        spark.sql("DROP DATABASE air_out CASCADE")


def test_tables_hold_each_issue_once_after_a_failed_write_and_an_override(
    established, cluster, place, monkeypatch
):
    agency, spark, (output, read) = established, cluster.spark, place
    assert night(agency, spark, 0, output)["status"] == 0

    def refuse(*_):
        raise OSError("the disk is full")

    with monkeypatch.context() as patch:
        patch.setattr(_Destination, "replace_days", refuse)
        summary = night(agency, spark, 1, output)
    assert summary["status"] == 3 and "the disk is full" in summary["warnings"][-1]

    assert override(agency.settings(), "all", agency.day(2), "Ann", "smoke", category="Hazardous") == 0
    for name in ("forecasts", "bulletins", "scores"):
        written, stored = read(name).toPandas(), api.table(spark, str(agency.store), name).toPandas()
        assert len(written) == len(stored) > 0
        keys = list(stored.columns)
        pd.testing.assert_frame_equal(
            *(each.astype(str).sort_values(keys, ignore_index=True) for each in (written, stored))
        )
    forecasts, bulletins = read("forecasts").toPandas(), read("bulletins").toPandas()
    assert not forecasts.duplicated(["site", "issued", "horizon"]).any()
    assert forecasts.loc[forecasts["date"] == agency.day(1), "observed"].notna().any()
    latest = bulletins[bulletins["issued"] == agency.day(1)].sort_values("date")
    published = pd.read_csv(agency.store / "bulletin.csv")
    assert latest["category"].tolist() == published["category"].tolist()
    assert latest["category"].iloc[0] == "Hazardous"
    assert "Hazardous" not in set(bulletins.loc[bulletins["issued"] < agency.day(1), "category"])
    assert dict(read("hours").dtypes)["time"].startswith("timestamp")

    rows = api.table(spark, str(agency.store), "forecasts").where(f"issued = '{agency.day(1)}'")
    again = api.bulletin(rows).toPandas()
    assert again["category"].tolist() == published["model_category"].tolist()
    assert again["probability"].tolist() == published["probability"].tolist()


def test_a_table_of_the_users_own_is_not_overwritten(established, cluster, tmp_path):
    theirs = tmp_path / "out/forecasts"
    theirs.mkdir(parents=True)
    pd.DataFrame({"mine": [1]}).to_parquet(theirs / "mine.parquet")
    assert report_step(established.settings(output_tables={"path": str(tmp_path / "out")})) == 3
    assert "a table `forecasts` already" in established.summary["warnings"][-1]
    assert pd.read_parquet(theirs)["mine"].tolist() == [1]
