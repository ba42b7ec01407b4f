"""Each site's position, name and offsets, in a table whose size does not grow with the readings."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import pyarrow as pa

from airspark.errors import InputError
from airspark.readers.cells import Batch, decimal_of, distinct, is_empty
from airspark.readers.layout import Column, Layout, Place
from airspark.readers.rows import Rows
from airspark.readers.settings import ReadSettings
from airspark.readers.times import NO_OFFSET

NEVER = np.iinfo(np.int64).max
PLACES = pa.schema(
    {
        "site": pa.string(),
        "rows": pa.int64(),
        "placed": pa.int64(),  # the time of the earliest row with a position
        "latitude": pa.float64(),
        "longitude": pa.float64(),
        "name": pa.string(),
        "area": pa.string(),
        "lowest_offset": pa.int64(),
        "highest_offset": pa.int64(),
    }
)
_FIRST = ("latitude", "longitude", "name", "area")


@dataclass(frozen=True)
class Frame:
    """Readings as they are stored, and a row of `PLACES` for each of their sites."""

    readings: pa.Table
    places: pa.Table


def places(batch: Batch, layout: Layout, rows: Rows, chosen: np.ndarray, place: Place | None) -> pa.Table:
    """Sum up by site the `rows`, which are the `chosen` ones of the batch."""
    counts = np.bincount(rows.site, minlength=len(rows.sites))
    present = np.flatnonzero(counts)
    sites = [rows.sites[code] for code in present]
    earliest = _earliest(rows, rows.time)[present]
    latitude, longitude, nowhere = _positions(batch, layout, chosen[earliest], place)
    if nowhere.any() and batch.column(layout.latitude) is not None:
        unplaced = ~_is_latitude(_cells(batch, layout.latitude, chosen, decimal_of))
        earliest = _earliest(rows, rows.time + unplaced * (1 << 40))[present]
        latitude, longitude, nowhere = _positions(batch, layout, chosen[earliest], place)
    usual = pa.array([layout.usual_offset and layout.usual_offset(site) for site in sites], pa.int64())
    columns = [
        sites,
        counts[present],
        np.where(nowhere, NEVER, rows.time[earliest]),
        *(pa.array(degrees, mask=nowhere) for degrees in (latitude, longitude)),
        *(_cells(batch, column, chosen[earliest], _label) for column in (layout.name, layout.area)),
        *(usual.fill_null(given) for given in _offset_range(rows, present)),
    ]
    return pa.table(columns, schema=PLACES)


def positions(batch: Batch, layout: Layout, rows: Rows) -> set[tuple[str, tuple[float, float]]]:
    """The sites and positions in a sample of the rows, which shows an id that two places share."""
    good = np.flatnonzero(rows.fault == 0)
    sample = good[:: len(good) // 500 | 1]  # an odd step, or it would see only one of two alternating places
    columns = [each.tolist() for each in _positions(batch, layout, sample)]
    found = zip(rows.site[sample], *columns, strict=True)
    return {(rows.sites[code], (y, x)) for code, y, x, nowhere in found if not nowhere}


def check_zone_is_known(table: pa.Table, layout: Layout, settings: ReadSettings) -> None:
    """Times in UTC do not say where a site's day starts, unless it lies near Greenwich."""
    if settings.timezone or settings.sites or table["lowest_offset"].null_count == len(table):
        return
    for row in table.to_pylist():
        # One such site in a national file must not stop the others, so it gets a notice instead.
        is_far = 30 < abs(row["longitude"] or 0) < 330 and not layout.ids_are_unique
        if row["lowest_offset"] == row["highest_offset"] == 0 and (is_far or layout.needs_zone):
            raise InputError(
                f"its times are in UTC, which does not say when the day starts at {row['site']}; "
                "set `timezone` at the top of the config"
            )


def merge_places(tables: Sequence[pa.Table]) -> pa.Table:
    """One row per site. Position, name and area are those of the earliest reading that has them."""
    table = pa.concat_tables(tables)
    ordered = table.sort_by([(name, "ascending") for name in ("placed", *_FIRST)])
    sums = {"rows": "sum", "placed": "min", "lowest_offset": "min", "highest_offset": "max"}
    aggregates = [*sums.items(), *((name, "first") for name in _FIRST)]
    merged = ordered.group_by("site", use_threads=False).aggregate(aggregates)
    names = {f"{name}_{how}": name for name, how in aggregates}
    return merged.rename_columns(names).select(table.column_names)


def _positions(batch: Batch, layout: Layout, at: np.ndarray, place: Place | None = None) -> list[np.ndarray]:
    """The rows' latitudes and longitudes, and which of them have no position."""
    y, x = (_cells(batch, column, at, decimal_of) for column in (layout.latitude, layout.longitude))
    if place and place.latitude:
        y, x = np.array([[decimal_of(place.latitude)], [decimal_of(place.longitude)]])
    return [y, x, ~(_is_latitude(y) & (abs(x) <= 360))]


def _is_latitude(degrees: np.ndarray) -> np.ndarray:
    return (degrees != 0) & (abs(degrees) <= 90)


def _earliest(rows: Rows, order: np.ndarray) -> np.ndarray:
    """Each site's row that comes first by `order`."""
    least = np.full(len(rows.sites), NEVER)
    np.minimum.at(least, rows.site, order)
    earliest = np.zeros(len(rows.sites), np.intp)
    at = np.flatnonzero(order == least[rows.site])
    earliest[rows.site[at]] = at
    return earliest


def _cells(batch: Batch, name: Column | None, rows: np.ndarray, read: Callable[[str], object]) -> np.ndarray:
    column = batch.column(name)
    codes, texts = distinct([None if column is None else column.take(rows)], len(rows))
    return np.array([read(text) for (text,) in texts])[codes]


@lru_cache(maxsize=1 << 14)
def _label(text: str) -> str | None:
    return None if is_empty(text) else text


def _offset_range(rows: Rows, present: np.ndarray) -> list[pa.Array]:
    if not (given := rows.offset != NO_OFFSET).any():
        return [pa.nulls(len(present), pa.int64())] * 2
    lowest, highest = np.full(present[-1] + 1, NEVER), np.full(present[-1] + 1, -NEVER)
    np.minimum.at(lowest, rows.site[given], rows.offset[given])
    np.maximum.at(highest, rows.site[given], rows.offset[given])
    return [pa.array(values[present], mask=lowest[present] == NEVER) for values in (lowest, highest)]
