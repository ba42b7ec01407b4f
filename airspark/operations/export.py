"""A store's tables for other programs: current rows only, with real types and nulls."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from fnmatch import filter as matching
from functools import partial
from itertools import groupby
from operator import attrgetter
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from airspark.air.calendar import to_date
from airspark.air.daily import SiteSeries
from airspark.air.plausibility import Review, reviewed
from airspark.air.standards import POLLUTANTS
from airspark.cluster.mapper import Workers
from airspark.config import Settings, load_settings
from airspark.console import notice
from airspark.errors import DamagedFileError, InputError
from airspark.ingest import daily_values
from airspark.ingest.daily_values import plain_schema, plain_table
from airspark.operations.versions import can_serve, records, settings_as_trained
from airspark.store.damage import damaged_files
from airspark.store.files import read_table, remove, write_table
from airspark.store.layout import Store, upgraded_rows
from airspark.store.manifest import READINGS, Issue, Manifest, issues_that_count
from airspark.store.outputs import last_issued
from airspark.store.readings import Readings

_VALUE_COST = 8  # Writing a value takes as long as reading this many bytes of text.
_DAYS_PER_FILE = 32
_TIMES = {"date", "time", "issued", "issued_at"}
_FORECAST_ORDER = ["site", "pollutant", "issued", "horizon"]


@dataclass(frozen=True)
class Table:
    """A table in pieces. `rows` makes the rows of one of `pieces`, and can be sent to an executor."""

    schema: pa.Schema
    rows: Callable[[Any], pa.Table]
    pieces: Sequence[Any]
    cost: float = 0

    def piece(self, number: int) -> pa.Table:
        """With null in place of an empty text."""
        table = self.rows(self.pieces[number]).cast(self.schema) if self.pieces else self.schema.empty_table()
        columns = [
            pc.if_else(pc.equal(c, ""), None, c) if c.type == pa.string() else c for c in table.columns
        ]
        return pa.table(columns, schema=self.schema)


def open_table(name: str, settings: Settings) -> Table:
    """One of TABLES or ISSUED_TABLES. Settings that are not given are the serving model's."""
    if name not in (names := [*TABLES, *ISSUED_TABLES]):
        raise InputError(f"there is no table {name!r}; write one of {', '.join(names)}")
    store = Store(settings.store)
    manifest = store.require()
    if name in ISSUED_TABLES:
        return by_issue_day(name, store, manifest)
    if manifest.versions:
        settings = settings_as_trained(store, settings).model_copy(update={"pollutants": settings.pollutants})
    return TABLES[name](store, manifest, settings)


def file_pattern(name: str) -> str:
    return f"{name}-{'[0-9]' * 5}.parquet"


def export(name: str, settings: Settings, out: str) -> None:
    """Write a table to the folder `out` as NAME-00000.parquet and so on, in place of an earlier export."""
    table = open_table(name, settings)
    numbers = range(max(1, len(table.pieces)))  # An empty table gets a file too.
    names = [f"{name}-{number:05d}.parquet" for number in numbers]

    def write(number: int) -> int:
        rows = table.piece(number)
        write_table(f"{out}/{names[number]}", rows)
        return len(rows)

    with Workers(settings.master) as workers:
        counts = workers.mapper(table.cost).map(write, numbers, label=f"Exporting {name}")
    found = set(matching(Store(out).names(""), file_pattern(name)))
    if not found.issuperset(names):
        raise InputError(
            f"the executors' files are not in {out}: give an --out that they and the driver share"
        )
    for earlier in found.difference(names):
        remove(f"{out}/{earlier}")
    notice(f"Wrote {sum(counts):,} rows of {name} to {out}")


def _readings(store: Store, manifest: Manifest, settings: Settings) -> Table:
    readings = sound_readings(store, manifest, settings)
    rows = partial(plain_table, places=readings.sites, settings=settings)
    return _by_sites(readings, rows, plain_schema(settings))


def _daily(store: Store, manifest: Manifest, settings: Settings) -> Table:
    reviews = manifest.reviews

    def rows(sites: Iterable[SiteSeries]) -> pa.Table:
        return daily_values.daily_table((_without_rejected(series, reviews) for series in sites), settings)

    return _by_sites(sound_readings(store, manifest, settings), rows, daily_values.SCHEMA)


def _without_rejected(series: SiteSeries, reviews: Sequence[Review]) -> SiteSeries:
    days = range(series.first_day, series.first_day + series.days)
    for per_day, columns in ((24, series.hourly), (1, series.published)) if reviews else ():
        for pollutant in columns.keys() & POLLUTANTS:
            rejected = reviewed(reviews, pollutant, [series.site], days, per_day)[1]
            columns[pollutant][rejected.reshape(columns[pollutant].shape)] = np.nan
    return series


def sound_readings(store: Store, manifest: Manifest, settings: Settings) -> Readings:
    if damaged := damaged_files(store, Manifest(log=manifest.log)):
        raise DamagedFileError(f"{store.url(min(damaged))} is damaged or missing: run `airspark repair`")
    return Readings(store.url(READINGS), manifest.deliveries, settings)


def _by_sites(
    readings: Readings, rows: Callable[[Iterable[SiteSeries]], pa.Table], schema: pa.Schema
) -> Table:
    batches = readings.network.chunks(readings.sites["site"])
    cost = _VALUE_COST * readings.sites["rows"].sum()
    return Table(schema, lambda sites: rows(readings.load(sites)), list(batches), cost)


def by_issue_day(name: str, store: Store, manifest: Manifest) -> Table:
    """One of ISSUED_TABLES, whose pieces are lists of issue days, a month each.

    The columns are those of the latest day. In older ones, any that were added since are null.
    """
    if not manifest.issues:
        raise InputError(f"the store {store.root} has no forecast yet: run `airspark forecast`")
    issues = {day: list(own) for day, own in groupby(issues_that_count(manifest.issues), attrgetter("day"))}
    read = partial(ISSUED_TABLES[name], store.root)
    with_rows = filter(len, map(read, reversed(issues.values())))
    latest = next(with_rows, read(issues[max(issues)]))
    schema = typed(latest).schema.append(pa.field("issue_day", pa.date32()))

    def rows(own_days: Sequence[int]) -> pa.Table:
        pieces = [schema.empty_table()]
        for day in own_days:
            issued = read(issues[day]).assign(issue_day=to_date(day))
            table = pa.Table.from_pandas(issued, preserve_index=False)
            columns = [
                table[each] if each in table.column_names else pa.nulls(len(table)) for each in schema.names
            ]
            pieces.append(pa.table(columns, schema.names).cast(schema))
        return pa.concat_tables(pieces)

    months = [list(own) for _, own in groupby(issues, lambda day: day // _DAYS_PER_FILE)]
    return Table(schema, rows, months, _VALUE_COST * latest.size * len(issues))


def typed(frame: pd.DataFrame) -> pa.Table:
    """With dates for days, timestamps for hours, and text for a column that is empty throughout."""
    table = pa.Table.from_pandas(frame, preserve_index=False)
    types = {field.name: pa.string() if field.type == pa.null() else field.type for field in table.schema}
    for column in types.keys() & _TIMES:
        is_time = "time" in types or column == "issued_at"
        types[column] = pa.timestamp("us") if is_time else pa.date32()
    return table.cast(pa.schema(types))


def _forecasts(root: str, issues: Sequence[Issue]) -> pd.DataFrame:
    """With observations, once they have been scored."""
    frames = [_first_sound(root, reversed(issue.paths)) for issue in issues]
    rows = last_issued(frames).sort_values(_FORECAST_ORDER)
    return rows.assign(observed=rows.pop("observed") if "observed" in rows else np.nan)


def _bulletins(root: str, issues: Sequence[Issue]) -> pd.DataFrame:
    """A day from before they were kept has its bulletin made again, from its rows and overrides."""
    if issues[-1].tables or issues[-1].made_up:
        return _last_published("bulletins", root, issues)
    from airspark.publish.bulletin import bulletin, with_overrides  # which is slow to import

    store = Store(root)
    manifest, rows = store.require(tables=False), upgraded_rows(_forecasts(root, issues))
    standard = settings_as_trained(store, load_settings(store=root)).published_standard
    return with_overrides(bulletin(rows, standard), manifest.overrides, standard)


def _hours(root: str, issues: Sequence[Issue]) -> pd.DataFrame:
    from airspark.spark.predict import no_hours  # which is slow to import

    last = {issue.hours_delay: issue for issue in issues if issue.hours_delay is not None}
    frames = [_first_sound(root, [issue.hours_path]) for issue in last.values()]
    return pd.concat(frames or [no_hours().drop(columns="observed")])


def _last_published(name: str, root: str, issues: Sequence[Issue]) -> pd.DataFrame:
    return _first_sound(root, [issue.tables[name] for issue in reversed(issues) if name in issue.tables])


def _first_sound(root: str, paths: Iterable[str]) -> pd.DataFrame:
    """No rows if all are damaged, which every job warns of."""
    for path in paths:
        with suppress(FileNotFoundError, DamagedFileError):
            return read_table(f"{root}/{path}").to_pandas()
    return pd.DataFrame()


def _svms(store: Store, manifest: Manifest, settings: Settings) -> Table:
    from airspark.spark.svm_table import EXPORTED, exported_svms

    if not manifest.serving:
        raise InputError(f"the store {store.root} has no model yet: run `airspark train`")
    if not can_serve(store, manifest):
        from airspark.operations.job import start
        from airspark.operations.serving import rebuild_serving

        with start("rebuild", settings) as job:
            rebuild_serving(job)
        manifest = job.manifest
        if not can_serve(store, manifest):
            raise InputError("the serving model cannot be rebuilt: run `airspark train`")
    models = records(store, manifest, dict(sorted(manifest.serving.items()))).values()
    by_region = [model.model_copy(update={"regions": [each]}) for model in models for each in model.regions]
    return Table(EXPORTED, lambda model: next(exported_svms(model), EXPORTED.empty_table()), by_region)


def _deliveries(store: Store, manifest: Manifest, settings: Settings) -> Table:
    """Every delivery, in winning order."""
    types = dict.fromkeys(("hash", "path", "status", "format"), pa.string())
    types |= dict.fromkeys(("size", "read", "kept"), pa.int64())
    schema = pa.schema(types | dict.fromkeys(("first_day", "last_day"), pa.date32()))
    rows = [dict(entry.delivery, status=entry.status) for entry in manifest.log]
    return Table(schema, lambda rows: pa.Table.from_pylist(rows, schema), [rows])


# Each gives the rows of one day, from that day's issues.
ISSUED_TABLES: dict[str, Callable[[str, Sequence[Issue]], pd.DataFrame]] = {
    "forecasts": _forecasts,
    "bulletins": _bulletins,
    "hours": _hours,
    "scores": partial(_last_published, "scores"),
    "places": partial(_last_published, "places"),
}
TABLES = {
    "readings": _readings,
    "daily": _daily,
    "svms": _svms,
    "deliveries": _deliveries,
}
