"""A table of sites by days, in immutable tiles: a file for each layer, block of sites and span of days.

A tile is an uncompressed Arrow file with a row per site, so a reader maps it and copies only the rows and
columns that it wants. A cell is a list of the span's values, and is empty where the site has none.
"""

import json
import uuid
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
from fsspec.core import url_to_fs
from fsspec.implementations.local import LocalFileSystem

from airspark.air.calendar import overlap
from airspark.air.grid import Grid, Panel
from airspark.store.files import read_bytes, write_bytes

_TILES_KEPT = 24  # of an object store, in memory
SPAN_DAYS = 256

# The table's layers. SERIES has the readings as they came, and the others derive from it or the outlooks.
SERIES, GRID, OUTLOOK, SUSPECTS, EXTENTS = "series", "grid", "outlook", "suspects", "extents"
HELD_WEATHER, HELD_OUTLOOK = "held-weather", "held-outlook"  # rows, as SUSPECTS has

_NOWHERE = np.nan, np.nan

Wanted = Callable[[str], bool]  # chooses columns by name


class TileKey(NamedTuple):
    layer: str
    block: int
    span: int  # its first day over SPAN_DAYS


class Tile(NamedTuple):
    name: str
    size: int
    checksum: int


def spans_of(days: range) -> range:
    return range(days.start // SPAN_DAYS, (days.stop - 1) // SPAN_DAYS + 1) if days else range(0)


def days_of(span: int) -> range:
    return range(span * SPAN_DAYS, (span + 1) * SPAN_DAYS)


def within(part: range, whole: range) -> slice:
    """Where some days are in an array over the `whole`."""
    return slice(part.start - whole.start, part.stop - whole.start)


@dataclass(frozen=True)
class Tiles:
    """The tiles under `folder`. Writing makes new files, whose names start with `prefix`."""

    folder: str
    prefix: str
    blocks: Sequence[Sequence[str]]
    files: dict[TileKey, Tile] = field(default_factory=dict)

    @cached_property
    def rows(self) -> dict[str, tuple[int, int]]:
        """Each site's block, and its row there."""
        return {site: (block, row) for block, own in enumerate(self.blocks) for row, site in enumerate(own)}

    def read(self, layer: str, sites: Sequence[str], days: range, wanted: Wanted) -> Grid:
        """The `wanted` columns as `[sites, days, ...]`, without those that are all gaps."""
        by_block = defaultdict(list)
        for position, site in enumerate(sites):
            if site in self.rows:
                block, row = self.rows[site]
                by_block[block].append((position, row))
        columns: Grid = {}
        for block, pairs in by_block.items():
            positions, rows = np.array(pairs).T
            for span in spans_of(days):
                shared = overlap(days, days_of(span))
                for name, stored, values in self._columns(TileKey(layer, block, span), wanted):
                    if name not in columns:
                        shape = len(sites), len(days), *values.shape[2:]
                        columns[name] = np.full(shape, np.nan, values.dtype)
                    has = stored[rows] >= 0
                    found = values[stored[rows[has]], within(shared, days_of(span))]
                    columns[name][positions[has], within(shared, days)] = found
        return {name: columns[name] for name in sorted(columns) if _has_values(columns[name])}

    def write(self, layer: str, block: int, days: range, columns: Grid) -> None:
        """Replace all that the layer holds of a block's `days` with `columns`."""
        sites = self.blocks[block]
        for span in spans_of(days):
            whole = days_of(span)
            shared = overlap(days, whole)
            merged = {name: values[:, within(shared, days)] for name, values in columns.items()}
            if shared != whole:
                old = self.read(layer, sites, whole, lambda _: True)
                for values in old.values():
                    values[:, within(shared, whole)] = np.nan
                for name, values in merged.items():
                    if name not in old:
                        old[name] = np.full((len(sites), SPAN_DAYS, *values.shape[2:]), np.nan, values.dtype)
                    old[name][:, within(shared, whole)] = values
                merged = old
            self._put(TileKey(layer, block, span), _as_batch(merged))

    def has_column(self, layer: str, block: int, days: range, suffix: str) -> bool:
        batches = (self._batch(TileKey(layer, block, span)) for span in spans_of(days))
        return any(name.endswith(suffix) for batch in batches if batch for name in batch.schema.names)

    def read_rows(self, layer: str, block: int, days: range) -> Iterator[pd.DataFrame]:
        """Of a layer of sparse rows, those whose `day` is among `days`."""
        for span in spans_of(days):
            if batch := self._batch(TileKey(layer, block, span)):
                rows = batch.to_pandas()
                yield rows[rows["day"].between(days.start, days.stop - 1)]

    def write_rows(self, layer: str, block: int, days: range, rows: pd.DataFrame) -> None:
        """Replace a layer's sparse rows of a block's `days`. They are kept in order."""
        for span in spans_of(days):
            shared = overlap(days, days_of(span))
            pieces = [old[~old["day"].isin(shared)] for old in self.read_rows(layer, block, days_of(span))]
            pieces += [rows[rows["day"].isin(shared)]] if len(rows) else []
            batch = None
            if pieces := [piece for piece in pieces if len(piece)]:
                merged = pd.concat(pieces).sort_values(list(pieces[0].columns))
                batch = pa.RecordBatch.from_pandas(merged, preserve_index=False)
            self._put(TileKey(layer, block, span), batch)

    def is_whole(self, sizes: Mapping[str, int]) -> bool:
        """Whether every tile is as it was written. An object store guards its own bytes: sizes will do."""
        is_local = isinstance(self._location[0], LocalFileSystem)
        return all(
            sizes.get(tile.name) == tile.size
            and (not is_local or _checksum(self._bytes(tile)) == tile.checksum)
            for tile in self.files.values()
        )

    @cached_property
    def _location(self) -> tuple:
        return url_to_fs(self.folder)

    def __getstate__(self) -> dict[str, object]:
        return {name: getattr(self, name) for name in self.__dataclass_fields__}

    def _bytes(self, tile: Tile) -> pa.Buffer:
        filesystem, path = self._location
        if not isinstance(filesystem, LocalFileSystem):
            return _fetched(f"{self.folder}/{tile.name}")
        with pa.memory_map(f"{path}/{tile.name}") as file:
            return file.read_buffer()

    def _batch(self, key: TileKey) -> pa.RecordBatch | None:
        return pa.ipc.open_file(self._bytes(self.files[key])).get_batch(0) if key in self.files else None

    def _columns(self, key: TileKey, wanted: Wanted) -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
        """Each column's name, each site's row in its values (-1 for none), and those values."""
        if not (batch := self._batch(key)):
            return
        for name, shape in json.loads(batch.schema.metadata[b"shapes"]).items():
            if wanted(name):
                column = batch[name]
                offsets = column.offsets.to_numpy()
                stored = np.full(len(self.blocks[key.block]), -1)  # sites may have joined since
                stored[: len(column)] = np.where(np.diff(offsets) > 0, offsets[:-1] // np.prod(shape), -1)
                yield name, stored, column.values.to_numpy().reshape(-1, *shape)

    def _put(self, key: TileKey, batch: pa.RecordBatch | None) -> None:
        self.files.pop(key, None)
        if batch is None:
            return
        # Written into a buffer of the right size, since one that grows is copied again and again.
        content = pa.allocate_buffer(_write(pa.MockOutputStream(), batch))
        _write(pa.FixedSizeBufferWriter(content), batch)
        name = f"{self.prefix}-{key.layer}-{uuid.uuid4().hex}.arrow"
        write_bytes(f"{self.folder}/{name}", content, durable=False)
        self.files[key] = Tile(name, content.size, _checksum(content))


@lru_cache(maxsize=_TILES_KEPT)
def _fetched(url: str) -> pa.Buffer:
    """A tile never changes, and a task reads it several times: for its own sites, a halo and the hours."""
    return pa.py_buffer(read_bytes(url))


def _as_batch(columns: Grid) -> pa.RecordBatch | None:
    lists, shapes = {}, {}
    for name in sorted(columns):
        values = columns[name]
        has = ~np.isnan(values).reshape(len(values), -1).all(axis=1)
        if has.any():
            offsets = np.r_[0, np.cumsum(has)] * values[0].size
            lists[name] = pa.LargeListArray.from_arrays(offsets, values[has].ravel())
            shapes[name] = values.shape[1:]
    return pa.record_batch(lists, metadata={"shapes": json.dumps(shapes)}) if lists else None


def _write(sink: pa.NativeFile, batch: pa.RecordBatch) -> int:
    with pa.ipc.new_file(sink, batch.schema) as writer:
        writer.write_batch(batch)
    return sink.tell()


def _has_values(values: np.ndarray) -> bool:
    return any(not np.isnan(row).all() for row in values)


def _checksum(content: pa.Buffer) -> int:
    """A sum, which any one flipped bit changes, and which is ten times as quick as a CRC."""
    words = np.frombuffer(content, np.uint64, content.size // 8)
    return int(words.sum()) + sum(content[words.nbytes :].to_pybytes())


def shifted_layer(hours: int) -> str:
    """The grid with midnight moved by so many hours."""
    return f"{GRID}{hours:+}h" if hours else GRID


@dataclass(frozen=True)
class Grids:
    """Where the daily table is; small enough to send to every task."""

    folder: str  # for scratch files
    tiles: Tiles
    positions: Mapping[str, tuple[float, float]]
    layers: tuple[str, ...] = (GRID, OUTLOOK)
    until: int | None = None  # the last day that is known
    delays: Mapping[str, int] = field(default_factory=dict)  # column: how many days later it is known
    shifted: tuple["Grids", ...] = ()  # the hourly sites' again, with midnight moved

    def positions_of(self, sites: Sequence[str]) -> np.ndarray:
        return np.array([self.positions.get(site, _NOWHERE) for site in sites], float).reshape(-1, 2)

    def panel(self, sites: Sequence[str], days: range, wanted: Wanted) -> Panel:
        """The `wanted` columns. One that is all gaps on these sites and days may be left out."""
        columns: Grid = {}
        for layer in self.layers:
            columns |= self.tiles.read(layer, sites, days, wanted)
        if self.until is not None:
            for name, values in columns.items():
                values[:, max(0, self.until + 1 - self.delays.get(name, 0) - days.start) :] = np.nan
        return Panel(sites, self.positions_of(sites), days.start, len(days), columns)
