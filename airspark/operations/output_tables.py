"""`[output_tables]`: what was issued, kept up to date in a catalog, under a path or over JDBC.

A table is replaced one issue day at a time, so a night's work does not grow with its history. The store
notes what each day's rows were made from, and whatever differs is written by the next run.
"""

import hashlib
from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby
from operator import attrgetter

from py4j.protocol import Py4JJavaError
from pyspark.errors import PySparkException
from pyspark.sql import DataFrame, SparkSession

from airspark.air.calendar import to_date
from airspark.config import OutputTables
from airspark.console import notice
from airspark.errors import AirsparkError
from airspark.ingest.frames import from_tables
from airspark.operations.export import ISSUED_TABLES, by_issue_day
from airspark.operations.job import Job
from airspark.store.manifest import Issue, issues_that_count

_DAY = "issue_day"
_OVERWRITE_MODE = "spark.sql.sources.partitionOverwriteMode"


def write_output_tables(job: Job, output: OutputTables) -> None:
    """A failure is a warning with exit status 3, since the forecast has been published."""
    place = _digest(output.model_dump_json())
    counted = issues_that_count(job.manifest.issues)
    by_day = {day: list(own) for day, own in groupby(counted, attrgetter("day"))}
    states = {day: f"{place} {_state(own)}" for day, own in by_day.items()}
    due = [day for day, own in by_day.items() if own[-1].written != states[day]]
    is_ours = any(issue.written.startswith(place) for issue in counted)
    names = [name for name in ISSUED_TABLES if name != "places" or job.settings.places]
    try:
        for name in names:
            _write(job, _Destination(job.cluster.spark, output, name), list(by_day), due, is_ours)
    except Exception as error:  # Each catalog and driver has errors of its own.
        reason = output.explain(error)
        job.warn(f"The output tables were not written ({reason}). The next run makes up for it.", stale=True)
        return
    issues = (each.model_copy(update={"written": states[each.day]}) for each in job.manifest.issues)
    job.transaction.change(issues=tuple(issues))
    job.transaction.commit()
    notice(f"Wrote the tables {', '.join(names)}.")


class _Destination:
    """One table, where the settings put it."""

    def __init__(self, spark: SparkSession, output: OutputTables, name: str) -> None:
        self.name, self._spark, self._output = name, spark, output
        self._table = f"{output.database}.{name}" if output.database else name
        self._path = f"{output.path}/{name}" if output.path else None
        self._options = output.spark_options()
        if output.format == "jdbc":
            self._options["dbtable"] = self._table
        self._in_catalog = not self._path and output.format != "jdbc"

    def columns(self) -> list[str] | None:
        """None if there is no such table."""
        try:
            return (self._spark.table(self._table) if self._in_catalog else self._load()).columns
        except (PySparkException, Py4JJavaError):
            return None  # If it is only out of reach, creating it fails too.

    def has_partitions(self) -> bool:
        return not self._path or any(f"/{_DAY}=" in url for url in self._load().inputFiles())

    def create(self, rows: DataFrame, overwrite: bool, is_empty: bool) -> None:
        writer = rows.write.mode("overwrite" if overwrite else "errorifexists").options(**self._options)
        if self._output.format:
            writer.format(self._output.format)
        if self._in_catalog:
            if not self._spark.catalog.databaseExists(str(self._output.database)):
                self._spark.sql(f"CREATE DATABASE {self._output.database}")
            writer.partitionBy(_DAY).saveAsTable(self._table)
        elif self._path:
            # Partitions with no rows would leave no file to tell the columns.
            writer.save(self._path, partitionBy=None if is_empty else _DAY, partitionOverwriteMode="static")
        else:
            writer.save()

    def replace_days(self, rows: DataFrame, days: Sequence[int]) -> None:
        writer = rows.write.format(self._output.format or "parquet").options(**self._options)
        if self._in_catalog:
            # `insertInto` takes this from the session alone, which may be the caller's.
            before = self._spark.conf.get(_OVERWRITE_MODE)
            self._spark.conf.set(_OVERWRITE_MODE, "dynamic")
            try:
                rows.write.insertInto(self._table, overwrite=True)
            finally:
                self._spark.conf.set(_OVERWRITE_MODE, str(before))
        elif self._path:
            writer.partitionBy(_DAY).save(self._path, mode="overwrite", partitionOverwriteMode="dynamic")
        else:
            self._delete(days)
            writer.save(mode="append")

    def _delete(self, days: Sequence[int]) -> None:
        """Spark has no DELETE over JDBC, but it runs a statement before it reads."""
        quote = "`" if self._options.get("url", "").startswith(("jdbc:mysql", "jdbc:mariadb")) else '"'
        dates = ", ".join(f"{{d '{to_date(day)}'}}" for day in days)
        statement = f"DELETE FROM {self._table} WHERE {quote}{_DAY}{quote} IN ({dates})"
        self._load(sessionInitStatement=statement).select(_DAY).first()

    def _load(self, **options: str) -> DataFrame:
        return self._spark.read.load(self._path, self._output.format or "parquet", **self._options, **options)


def _write(job: Job, destination: _Destination, every: list[int], due: list[int], is_ours: bool) -> None:
    """A table that is missing, or whose columns have changed, gets every day."""
    table, found = by_issue_day(destination.name, job.store, job.manifest), destination.columns()
    if found and found != table.schema.names and not is_ours:
        raise AirsparkError(f"there is a table `{destination.name}` already, with other columns")
    is_empty = not table.cost
    is_current = found == table.schema.names and (is_empty or destination.has_partitions())
    days = [] if is_empty else due if is_current else every
    table = replace(table, pieces=[[day] for day in days])
    rows = from_tables(job.cluster, table.piece, len(days), table.schema)
    if not is_current:
        destination.create(rows, overwrite=bool(found) or is_ours, is_empty=is_empty)
    elif days:
        destination.replace_days(rows, days)


def _state(issues: Sequence[Issue]) -> str:
    return _digest("".join(issue.model_dump_json(exclude={"written"}) for issue in issues))


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:12]
