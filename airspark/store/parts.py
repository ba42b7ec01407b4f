"""The Parquet files that hold deliveries, sorted by site.

A row of readings has `site`, `time` (seconds), `offset` (null in local standard time), `daily`, `instrument`
and a column per variable, null where the row says nothing of it. A part that several deliveries share also
names each row's `delivery`.
"""

import posixpath
import uuid
from bisect import bisect_left
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from fsspec.core import url_to_fs

from airspark.cluster.mapper import Mapper
from airspark.readers.places import Frame, merge_places
from airspark.store.files import decoding, open_parquet, read_table, write_table
from airspark.store.manifest import Delivery, Part, parts_of

KEYS = ("site", "time", "offset", "daily", "instrument", "delivery")
PART_CELLS = 16_000_000
GROUP_SITES = 8  # a row group holds about this many sites, since a task may want only one of them
GROUP_ROWS = (8_192, 65_536)
LOAD_ROWS = 1_000_000
# Small parts are merged once there are this many, so that a night's cost does not grow with them.
LOOSE_PARTS = 30
SMALL_ROWS = 250_000

Key = TypeVar("Key")


@dataclass(frozen=True)
class PartWriter:
    folder: str
    subfolder: str = ""
    durable: bool = True

    def write(self, frames: Iterable[Frame]) -> list[Part]:
        """Gather frames, and write them whenever they fill a part."""
        parts, held, rows, columns = [], [], 0, set()
        for frame in frames:
            held.append(frame)
            rows += len(frame.readings)
            columns.update(frame.readings.column_names)
            if rows * len(columns) >= PART_CELLS:
                parts.append(self._write(held))
                held, rows, columns = [], 0, set()
        return [*parts, self._write(held)] if held else parts

    def _write(self, frames: Sequence[Frame]) -> Part:
        readings = pa.concat_tables([frame.readings for frame in frames], promote_options="default")
        places = merge_places([frame.places for frame in frames]) if len(frames) > 1 else frames[0].places
        sites = sorted(set(places["site"].to_pylist()))
        name = posixpath.join(self.subfolder, f"{uuid.uuid4().hex}.parquet")
        part = Part(path=name, rows=len(readings), first_site=sites[0], last_site=sites[-1])
        ordered, codes = sort_by_site(readings, positions(readings["site"], sites))
        ordered = ordered.set_column(0, "site", pa.DictionaryArray.from_arrays(codes, sites))
        write_table(
            f"{self.folder}/{part.path}",
            ordered,
            self.durable,
            row_group_size=int(np.clip(GROUP_SITES * part.rows // len(sites), *GROUP_ROWS)),
            compression="lz4",
            use_dictionary=[name for name in ordered.column_names if name != "time"],
            column_encoding={"time": "DELTA_BINARY_PACKED"},
            write_statistics=["site"],
        )
        write_table(f"{self.folder}/{part.places_path}", places, self.durable)
        return part


class PartReader:
    """Reads the parts of some deliveries, and leaves out the rows of any others that share them."""

    def __init__(self, folder: str, deliveries: Sequence[Delivery]) -> None:
        self.folder = folder
        self.hashes = pa.array([delivery.hash for delivery in deliveries], pa.string())
        self.parts: dict[Part, list[int]] = {}  # the ranks of the deliveries that are read from each
        for rank, delivery in enumerate(deliveries):
            for part in delivery.parts:
                self.parts.setdefault(part, []).append(rank)

    def places(self, part: Part) -> pa.Table:
        """The part's summary of its sites, by delivery."""
        table = read_table(f"{self.folder}/{part.places_path}")
        if "delivery" not in table.column_names:
            return table.append_column("delivery", pa.repeat(self.hashes[self.parts[part][-1]], len(table)))
        return table.filter(pc.is_in(table["delivery"], self.hashes.take(self.parts[part])))

    def rows(self, parts: Iterable[Part], sites: Sequence[str] | None = None) -> pa.Table | None:
        """Of some sorted `sites`, or of all. `delivery` is the rank of each row's delivery."""
        tables = []
        for part in parts:
            if sites is not None and not any_between(sites, part.first_site, part.last_site):
                continue
            table = self._row_groups(part, sites)
            if "delivery" in table.column_names:
                among = positions(table["delivery"], self.hashes.take(self.parts[part]))
                ranks = np.array([*self.parts[part], -1], np.int32)[among]
                table = table.drop_columns("delivery")
            else:
                ranks = np.full(len(table), self.parts[part][-1], np.int32)
            wanted = (ranks >= 0) & (True if sites is None else positions(table["site"], sites) >= 0)
            table = table.append_column("delivery", pa.array(ranks))
            if wanted.any():
                tables.append(table if wanted.all() else table.filter(wanted))
        return pa.concat_tables(tables, promote_options="default") if tables else None

    def _row_groups(self, part: Part, sites: Sequence[str] | None) -> pa.Table:
        url = f"{self.folder}/{part.path}"
        filesystem, path = url_to_fs(url)
        with filesystem.open(path, "rb") as file, decoding(url):
            content = open_parquet(file)
            groups = []
            for group in range(content.num_row_groups):
                span = content.metadata.row_group(group).column(0).statistics
                if sites is None or not (span and span.has_min_max) or any_between(sites, span.min, span.max):
                    groups.append(group)
            return content.read_row_groups(groups, use_threads=False)


def runs(rows: Mapping[Key, int], limit: int | None = None) -> Iterator[list[Key]]:
    """The keys in order, in runs whose `rows` fit in memory together; a larger one stands alone."""
    run: list[Key] = []
    total = 0
    for key, count in rows.items():
        if run and total + count > (limit or LOAD_ROWS):
            yield run
            run, total = [], 0
        run.append(key)
        total += count
    if run:
        yield run


def any_between(sites: Sequence[str], first: str, last: str) -> bool:
    """Whether any of the sorted `sites` lies from `first` to `last`."""
    at = bisect_left(sites, first)
    return at < len(sites) and sites[at] <= last


def positions(column: pa.ChunkedArray, names: Sequence[str] | pa.Array) -> np.ndarray:
    """Where each of a dictionary column's texts is in `names`; -1 if it is not."""
    wanted = pa.array(names, pa.string())
    found = [
        pc.index_in(chunk.dictionary, wanted).fill_null(-1).to_numpy()[chunk.indices.to_numpy()]
        for chunk in column.chunks
    ]
    return np.concatenate(found) if found else np.zeros(0, np.int32)


def sort_by_site(table: pa.Table, codes: np.ndarray) -> tuple[pa.Table, np.ndarray]:
    """The rows in the order of their `codes`, and the codes in that order."""
    if (codes[1:] >= codes[:-1]).all():
        return table, codes
    order = np.argsort(codes.astype(np.min_scalar_type(codes.max())), kind="stable")  # a radix sort
    return table.take(order), codes[order]


def parts_to_merge(deliveries: Iterable[Delivery], at_least: int | None = None) -> set[Part]:
    """Nothing until `at_least` parts are small; then those, but for any that outweighs the smaller ones.

    So a row is rewritten only into a part that is about twice as large, and never once its part is large.
    """
    small = [part for part in parts_of(deliveries) if part.rows < SMALL_ROWS]
    small.sort(key=lambda part: part.rows)
    if len(small) < (at_least or LOOSE_PARTS):
        return set()
    rows = sum(part.rows for part in small)
    while len(small) > 2 and 2 * small[-1].rows > rows:
        rows -= small.pop().rows
    return set(small)


def compact(
    cluster: Mapper, folder: str, deliveries: Sequence[Delivery], subfolder: str, parts: Collection[Part]
) -> list[Delivery]:
    """The same deliveries, with these `parts` merged into ones that they share. The old ones stay in place.

    Each row still names its delivery, so any of them can be withdrawn or reordered afterwards.
    """
    if not parts:
        return list(deliveries)
    moving = [each.with_parts(part for part in each.parts if part in parts) for each in deliveries]
    reader = PartReader(folder, [each for each in moving if each.parts])
    groups = list(runs({part: part.rows for part in reader.parts}))
    merged = cluster.map(partial(_merge, reader, PartWriter(folder, subfolder)), groups, label="Compacting")

    def moved(delivery: Delivery) -> Delivery:
        staying = [part for part in delivery.parts if part not in parts]
        shared = [part for new, hashes in merged if delivery.hash in hashes for part in new]
        return delivery.with_parts([*staying, *shared])

    return list(map(moved, deliveries))


def _merge(reader: PartReader, writer: PartWriter, parts: list[Part]) -> tuple[list[Part], set[str]]:
    """New parts, and the hashes of the deliveries in them."""
    rows, places = reader.rows(parts), pa.concat_tables(map(reader.places, parts))
    if rows is None:
        return [], set()
    hashes = pa.DictionaryArray.from_arrays(rows["delivery"].combine_chunks(), reader.hashes)
    frame = Frame(rows.drop_columns("delivery").append_column("delivery", hashes), places)
    return writer.write([frame]), set(pc.unique(places["delivery"]).to_pylist())
