"""`[[input_tables]]`: keeping the store's readings the same as those of a table that Spark can read.

A table is a state, and each of its months is one delivery. Spark counts and hashes every month's rows, and
only the months that differ from the store's are brought to Python. They take the place of the old ones.
"""

import hashlib
import pickle
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property, partial

import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from airspark.cluster.dispatch import Cluster
from airspark.config import InputTable, Settings
from airspark.console import notice
from airspark.errors import InputError, keeping_interrupts
from airspark.ingest.parse import Parsed, ReadingsParser, all_sound, announced
from airspark.readers.formats.mapped import applies, named_columns
from airspark.readers.formats.plain import STAMP
from airspark.readers.layout import Header
from airspark.readers.sources import Source
from airspark.readers.tables import ArrowTable, reading
from airspark.readers.timeformat import Conventions
from airspark.store.manifest import Delivery, Failure
from airspark.store.parts import LOAD_ROWS, PartWriter
from airspark.store.readings import Readings

_MONTH = "airspark_month"
_NO_ZONE = "preferTimestampNTZ"  # Without this option, a time with no zone follows this machine's.
_TIME_TYPES = ("date", "timestamp", "timestamp_ntz")
_NESTED_TYPES = ("array", "map", "struct", "binary", "variant")


class TableParser(ReadingsParser):
    """One table. A month is a `Source` whose size is its number of rows."""

    def __init__(self, cluster: Cluster, name: str, table: InputTable, settings: Settings) -> None:
        formats = (table.mapping,) if table.mapping else settings.formats
        super().__init__(settings.model_copy(update={"formats": formats}))
        self.cluster, self.name, self.table = cluster, name, table
        self._is_spark_3_jdbc = table.format == "jdbc" and cluster.spark.version < "4"
        self._months: dict[Source, tuple[object, str]] = {}  # each one's key in Spark, and its hash

    def months(self) -> dict[str, Source]:
        """By the hash of their rows, in order."""
        with self._plain_errors():
            rows, columns = self._rows, self._table.dtypes
            self._require_known_clock()
            # Spark's hash skips nulls, so a value that moves to another column would go unseen.
            gaps = [F.when(F.isnull(name), at) for at, name in enumerate(rows.columns)]
            row_hash = F.shiftright(F.xxhash64("*", *gaps), 24)  # so that the sum cannot overflow
            totals = rows.groupBy(self._month().alias(_MONTH)).agg(F.count("*"), F.sum(row_hash)).collect()
        for month, count, total in sorted(totals, key=lambda row: str(row[0])):
            if month is None:
                notice(f"{self.name}: {count:,} rows have no time, and are left out.")
                continue
            source = Source(f"{self.name}, {str(month)[:7]}", count, time.time())
            content = f"{source.path} {columns} {count} {total}"
            self._months[source] = month, hashlib.sha256(content.encode()).hexdigest()
        return {content: source for source, (_, content) in self._months.items()}

    def deliveries(
        self, months: Sequence[Source], writer: PartWriter, history: Sequence[Delivery] = ()
    ) -> list[Delivery | Failure]:
        with self._plain_errors():
            results = self.parse(self.cluster, months, writer, history=history)
        own = {"table": self.name}
        return [each if isinstance(each, Failure) else each.model_copy(update=own) for each in results]

    def read(self, _: object, months: Mapping, writer: PartWriter, __: object, conventions: Mapping) -> dict:
        if not months:
            return {}
        sources = {self._months[source][0]: source for source in months}
        rows, (first, *_) = self._rows, self._time_columns
        kind = dict(rows.dtypes)[first]
        is_bad_sql = self._is_spark_3_jdbc and kind == "timestamp_ntz"  # It sends such a time unquoted.
        if kind in _TIME_TYPES and not is_bad_sql:  # A database or a partition can apply this.
            start = F.lit(min(map(str, sources))).cast(kind)
            rows = rows.where((rows[first] >= start) | F.isnull(first))
        rows = rows.withColumn(_MONTH, self._month()).where(F.col(_MONTH).isin(*sources))
        tasks = min(len(sources), sum(source.size for source in months) // LOAD_ROWS + self.cluster.cores)
        rows = rows.repartition(tasks, _MONTH).sortWithinPartitions(*self._time_columns)
        parser, header = ReadingsParser(self.settings), Header(self.name, self._table.columns)
        task = partial(_parse_months, parser, header, writer, conventions, sources)
        notice(f"Reading {len(sources):,} changed month{'s' * (len(sources) > 1)} of {self.name}...")
        parsed = dict(pickle.loads(row[0]) for row in rows.mapInArrow(task, "result binary").collect())
        if len(parsed) < len(sources):
            raise InputError("rows were deleted while it was being read")
        for source, own in parsed.items():
            own.digests = [self._months[source][1]]
        return {source: [own] for source, own in parsed.items()}

    @cached_property
    def _rows(self) -> DataFrame:
        """With columns called `c0`, `c1` and so on, since Spark trips over a name such as `PM2.5`."""
        return self._table.toDF(*(f"c{at}" for at in range(len(self._table.columns))))

    @cached_property
    def _table(self) -> DataFrame:
        table, reader = self.table, self.cluster.spark.read
        if table.format == "jdbc":
            reader.option("fetchsize", 10_000).option(_NO_ZONE, not self._is_spark_3_jdbc)
        if table.table:  # A long session remembers a table's files, which another program may have changed.
            self.cluster.spark.catalog.refreshTable(table.table)
        reader.options(**table.spark_options())
        rows = reader.table(table.table) if table.table else reader.load(table.path, table.format)
        rows = rows.where(table.where) if table.where else rows
        return rows.drop(*(name for name, kind in rows.dtypes if kind.startswith(_NESTED_TYPES)))

    @cached_property
    def _time_columns(self) -> list[str]:
        """Those that tell a row's month. A poor choice costs time, but changes no reading."""
        header = Header(self.name, self._table.columns)
        for mapping in self.settings.formats:
            missing = [name for name in named_columns(mapping) if not header.has(name)]
            if missing and self.table.mapping:
                raise InputError(
                    f"it has no column {missing[0]!r}; its columns are {', '.join(header.names)}"
                )
            if not missing and applies(mapping, self.name):
                return [f"c{at}" for at in header.positions(mapping.time[:1])]
        published = [name for name in header.names if "date" in name.lower() or "start" in name.lower()]
        found = header.positions(["date", STAMP]) or header.positions(["year", *published])[:1]
        return [f"c{at}" for at in found or [0]]

    def _require_known_clock(self) -> None:
        """Spark 3 gives a database's times one type, whether or not they have a zone."""
        has_times = "timestamp" in dict(self._rows.select(*self._time_columns).dtypes).values()
        if self._is_spark_3_jdbc and has_times and _NO_ZONE not in self.table.options:
            advice = f"set the option {_NO_ZONE} to true if they have none, or else to false"
            raise InputError(f"Spark 3 cannot tell whether its times have a time zone: {advice}")

    def _month(self) -> Column:
        """The first day of a row's month. Of a text that is no ISO date, its year."""
        kinds, names = dict(self._rows.dtypes), self._time_columns
        if all(kinds[name] in _TIME_TYPES for name in names):
            return F.trunc(F.coalesce(*(F.col(name).cast("date") for name in names)), "month")
        text = F.coalesce(*(F.col(name).cast("string") for name in names))
        return F.regexp_extract(text, r"^\d{4}(-\d\d)?|(19|20)\d\d", 0)

    @contextmanager
    def _plain_errors(self) -> Iterator[None]:
        try:
            with keeping_interrupts():
                yield
        except Exception as error:  # Each catalog and driver has its own, which may quote an option.
            reason = self.table.explain(error)
            raise InputError(f"{self.name} cannot be read: {reason}") from None


def table_parsers(cluster: Cluster, settings: Settings) -> Iterator[TableParser]:
    """A table keeps its name in the store when its `where` or its connection changes."""
    names = [table.name for table in settings.input_tables]
    for at, (name, table) in enumerate(zip(names, settings.input_tables, strict=True)):
        number = names[: at + 1].count(name)
        yield TableParser(cluster, name if number == 1 else f"{name} ({number})", table, settings)


def read_tables(cluster: Cluster, folder: str, settings: Settings) -> Readings:
    """The tables' readings, kept under the scratch `folder`. A bad table is an error."""
    deliveries = []
    for parser in table_parsers(cluster, settings):
        months = list(parser.months().values())
        deliveries += all_sound(parser.deliveries(months, PartWriter(folder, durable=False)))
    return announced(folder, deliveries, settings)


def _parse_months(
    parser: ReadingsParser,
    header: Header,
    writer: PartWriter,
    conventions: Mapping[str, str],
    sources: Mapping[object, Source],
    batches: Iterable[pa.RecordBatch],
) -> Iterator[pa.RecordBatch]:
    """On an executor. A month that has shrunk since it was counted gives no result."""
    if not (received := list(batches)):
        return
    table = pa.Table.from_batches(received).rename_columns([*header.names, _MONTH])
    for month in table[_MONTH].unique():
        source, rows = sources[month.as_py()], table.filter(pc.field(_MONTH) == month).drop_columns(_MONTH)
        parsed = Parsed(conventions=Conventions(conventions))
        try:
            with reading(source.path):
                frames = list(parser.frames(header.file, _tables(header.file, rows), parsed))
            parsed.parts = writer.write(frames)
        except InputError as error:
            parsed.error = str(error)
        if len(rows) >= source.size:
            yield pa.record_batch({"result": [pickle.dumps((source, parsed))]})


def _tables(name: str, rows: pa.Table) -> list[ArrowTable]:
    """In the plain layout an hour has a `time`, and a daily value only a `date`."""
    # Spark labels an instant with the session's zone, which says nothing of where the sites are.
    in_utc = pa.timestamp("us", "UTC")
    fields = [each.with_type(in_utc) if getattr(each.type, "tz", None) else each for each in rows.schema]
    kinds = [rows := rows.cast(pa.schema(fields))]
    if {"time", "date"} <= set(rows.column_names) and pa.types.is_timestamp(rows["time"].type):
        is_daily = pc.field("time").is_null()
        kinds = [rows.filter(~is_daily), rows.filter(is_daily).drop_columns("time")]
    return [ArrowTable(name, each) for each in kinds if len(each)]
