"""Between DataFrames in the plain layout and the readings that the jobs take."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import TypeAlias

import pandas as pd
import pyarrow as pa
from pandas.api.types import infer_dtype
from pyspark.sql import DataFrame
from pyspark.sql.pandas.types import from_arrow_schema
from pyspark.sql.types import NumericType

from airspark.air.daily import SiteSeries
from airspark.cluster.dispatch import Cluster
from airspark.config import Settings, load_settings
from airspark.console import named, notice
from airspark.errors import InputError
from airspark.ingest.daily_values import plain_schema, plain_table
from airspark.ingest.outlooks import IN_MEMORY, OutlookParser, read_outlooks
from airspark.ingest.parse import Parsed, announced, parse_table
from airspark.readers.formats.mapped import named_columns
from airspark.readers.formats.names import WORDS, is_id
from airspark.readers.formats.plain import has_meaning
from airspark.readers.layout import Header
from airspark.readers.sources import Source
from airspark.store.manifest import Delivery
from airspark.store.readings import Outlooks, Readings, SiteCatalog

AnyFrame: TypeAlias = DataFrame | pd.DataFrame

_BATCH_ROWS = 50_000
_GROUP_ROWS = 1_000_000


def by_sites(
    cluster: Cluster, readings: Readings, table: Callable[[Iterable[SiteSeries]], pa.Table], schema: pa.Schema
) -> DataFrame:
    """`table(some sites' series)` for all the sites."""
    batches = list(readings.network.chunks(readings.sites["site"]))
    return from_tables(cluster, lambda number: table(readings.load(batches[number])), len(batches), schema)


def to_frame(cluster: Cluster, readings: Readings, settings: Settings) -> DataFrame:
    """The plain layout, in which an hour has a `time` and a publisher's daily value a `date`."""
    table = partial(plain_table, places=readings.sites, settings=settings)
    return by_sites(cluster, readings, table, plain_schema(settings))


def from_tables(
    cluster: Cluster, table: Callable[[int], pa.Table], count: int, schema: pa.Schema
) -> DataFrame:
    """The rows of `table(0)` to `table(count - 1)`, which are made on executors."""

    def run(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for number in (number for batch in batches for number in batch["id"].to_pylist()):
            yield from table(number).to_batches(_BATCH_ROWS)

    numbers = cluster.spark.range(0, count, 1, max(1, min(count, cluster.tasks)))
    return numbers.mapInArrow(run, from_arrow_schema(schema, prefer_timestamp_ntz=True))


def checked(frame: AnyFrame) -> AnyFrame:
    """The readings, if they have the columns that are needed. A named pandas index counts as columns."""
    if isinstance(frame, pd.DataFrame):
        keys = [name for name in frame.index.names if name and name not in frame.columns]
        frame = (frame.reset_index(keys) if keys else frame).reset_index(drop=True).rename(columns=str)
    elif not hasattr(frame, "sparkSession"):  # Spark Connect's DataFrame is another class in 3.5
        raise InputError(
            f"the readings are a {type(frame).__name__}; give a Spark or pandas DataFrame, as `read` makes"
        )
    names = list(frame.columns)
    if "site" not in names or not {"time", "date"} & set(names):
        raise InputError(f"the readings need `site` and `time` or `date`, and have {', '.join(names)}")
    if twice := [name for name in names if names.count(name) > 1]:
        raise InputError(f"the readings have two columns called {twice[0]!r}")
    return frame


def from_frame(cluster: Cluster, frame: AnyFrame, folder: str, settings: Settings) -> Readings:
    """A `checked` frame's readings, kept under the scratch `folder`. A pandas one is read on the driver."""
    if isinstance(frame, pd.DataFrame):
        groups = frame.groupby(pd.factorize(frame["site"])[0] % (len(frame) // _GROUP_ROWS + 1))
        parsed = [_parse(folder, settings, number, rows) for number, (_, rows) in enumerate(groups)]
    else:
        parsed = _on_executors(cluster, frame, partial(_parse, folder, settings), settings, "the DataFrame")
    return announced(folder, [delivery for deliveries in parsed for delivery in deliveries], settings)


def with_extra_columns(frame: AnyFrame, settings: Settings, choose: bool) -> Settings:
    """Say what becomes of the frame's other columns. If none is named as an input, `choose` finds them."""
    header = Header("", list(frame.columns))
    if any(header.has(*named_columns(mapping)) for mapping in settings.formats):
        return settings  # the mapping says what is read
    if missing := [name for name in settings.extra_columns if header.find(name) is None]:
        notice(f"The readings lack these `extra_columns`: {named(missing)}.")
    others = [name for name in header.names if not has_meaning(name)]
    if settings.extra_columns or not choose:
        chosen = [header.names[at] for at in header.positions(settings.extra_columns)]
    else:
        chosen = [name for name in others if _is_numeric(frame, name) and _is_measurement(name)]
    if chosen:
        notice(f"Extra inputs of the models: {named(chosen)}.")
    if unused := [name for name in others if name not in chosen]:
        notice(
            f"Columns not used: {named(unused, len(unused))}. To train on numeric ones, set `extra_columns`."
        )
    valid = load_settings(extra_columns=settings.extra_columns or chosen).extra_columns
    return settings.model_copy(update={"extra_columns": valid})


def _is_measurement(name: str) -> bool:
    """Whether a column is not named like an id, a position, a flag, a date or an AQI."""
    words = "_".join(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).lower()))
    return bool(words) and not is_id(name) and not WORDS["not_measured"].fullmatch(words)


def _is_numeric(frame: AnyFrame, name: str) -> bool:
    if isinstance(frame, pd.DataFrame):
        return infer_dtype(frame[name]) in ("floating", "integer", "mixed-integer-float", "decimal")
    return isinstance(frame.schema[name].dataType, NumericType)


def outlooks_from_frame(
    cluster: Cluster,
    frame: DataFrame | pd.DataFrame | pa.Table,
    network: SiteCatalog,
    folder: str,
    settings: Settings,
) -> Outlooks:
    """The config's outlooks and then the `frame`'s rows, kept under the scratch `folder`."""
    given = read_outlooks(cluster, network, folder, settings)
    parser = OutlookParser(network, settings)

    def parse(number: int, rows: pd.DataFrame | pa.Table) -> Parsed:
        return parser.parse_table(folder, IN_MEMORY, rows if isinstance(rows, pa.Table) else _to_arrow(rows))

    if isinstance(frame, pd.DataFrame | pa.Table):
        parsed = [parse(0, frame)]
    else:
        parsed = _on_executors(cluster, frame, parse, settings, "the outlook")
    deliveries = [*given.deliveries, parser.delivery(Source(IN_MEMORY, 0, 0), parsed)]
    return Outlooks(folder, deliveries, network, settings, given.failed)


def _on_executors(cluster: Cluster, frame: DataFrame, parse: Callable, settings: Settings, what: str) -> list:
    """`parse(number, rows)` of each group of sites. With a time zone, a `timestamp` is an instant."""
    stamps = [name for name, kind in frame.dtypes if kind == "timestamp" and name in ("issued", "time")]
    instants = stamps if settings.timezone else []
    for name in instants:  # as seconds, because pandas would get the session's clock time without its offset
        frame = frame.withColumn(name, frame[name].cast("long"))

    def parse_in_utc(number: int, rows: pd.DataFrame) -> object:
        in_utc = {name: pd.to_datetime(rows[name], unit="s", utc=True) for name in instants}
        return parse(number, rows.assign(**in_utc))

    count = frame.count() // _GROUP_ROWS + cluster.cores
    groups = frame.repartition(count, "site") if "site" in frame.columns else frame.coalesce(1)
    return cluster.map_partitions(groups, parse_in_utc, f"Reading {what}")


def _parse(folder: str, settings: Settings, group: int, rows: pd.DataFrame) -> Sequence[Delivery]:
    mixed = {"time", "date"} <= set(rows.columns)
    kinds = [part for _, part in rows.groupby(rows["time"].isna())] if mixed else [rows]
    tables = [part.dropna(axis="columns", how="all") for part in kinds]
    return [
        parse_table(_to_arrow(table), f"DataFrame part {group}.{number}", folder, settings)
        for number, table in enumerate(tables)
    ]


def _to_arrow(rows: pd.DataFrame) -> pa.Table:
    """A column of mixed types, such as degrees and compass points, becomes text."""
    columns = {}
    for name, values in rows.items():
        try:
            columns[str(name)] = pa.array(values, from_pandas=True)
        except (pa.ArrowInvalid, pa.ArrowTypeError, pa.ArrowNotImplementedError):
            columns[str(name)] = pa.array(values.astype("string"), pa.string())
    return pa.table(columns)
