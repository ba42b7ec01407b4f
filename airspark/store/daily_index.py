"""The index of a store's daily table: its tiles, and what they were made from.

The table is a cache. It lies outside the manifest, and each run compares it with the deliveries that count,
so a failed commit, a restored manifest or a deleted folder costs only the time to bring it up to date.
"""

import gzip
import os
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from pydantic import BaseModel

from airspark.console import notice
from airspark.store.files import read_bytes, write_bytes
from airspark.store.layout import DAILY, DAILY_INDEX, Store
from airspark.store.tiles import Tile, TileKey, Tiles
from airspark.store.transaction import Transaction


class Inputs(BaseModel):
    """The deliveries and reviews that some layers were made from."""

    first_days: dict[str, int] = {}  # by each one's digest, in winning order: the first day that it bears on
    last_day: int = -(2**31)  # that any bears on

    def changed_since(self, old: "Inputs") -> range:
        """The days from the first input that came, went or moved, up to the last day of either."""
        old_ranks = {key: rank for rank, key in enumerate(old.first_days)}
        changed, last_rank = old.first_days | self.first_days, -1
        for key in self.first_days:
            if old_ranks.get(key, -1) > last_rank:
                last_rank = old_ranks[key]
                del changed[key]
        stop = max(old.last_day, self.last_day) + 1
        return range(min(changed.values(), default=stop), stop)


class Index(BaseModel):
    key: str = ""  # a digest of the settings and the sites' descriptions, which every tile depends on
    blocks: list[list[str]] = []
    reading_inputs: Inputs = Inputs()
    outlook_inputs: Inputs = Inputs()
    tiles: list[tuple[TileKey, Tile]] = []


@dataclass
class DailyCache:
    """A daily table's folder and index. Set `index` to keep an update."""

    folder: str
    prefix: str  # starts the name of each new file
    index: Index

    def tiles(self) -> Tiles:
        return Tiles(self.folder, self.prefix, self.index.blocks, dict(self.index.tiles))


@contextmanager
def stored_table(transaction: Transaction) -> Iterator[DailyCache]:
    """The store's table. Its update is kept only if the block ends well."""
    store = transaction.store
    cache = DailyCache(store.url(DAILY), transaction.run, _read_index(store))
    if not cache.tiles().is_whole(_sizes(store)):
        notice(f"A file in {cache.folder} is damaged or missing, so the daily table is built again.")
        cache.index = Index()
    found = cache.index
    try:
        yield cache
        if cache.index != found:
            content = gzip.compress(cache.index.model_dump_json().encode(), compresslevel=1, mtime=0)
            try:
                write_bytes(store.url(DAILY_INDEX), content, durable=False)
            except OSError as error:  # The run's own work is committed by now.
                notice(f"The daily table's update could not be kept, so the next run repeats it: {error}")
    finally:
        with suppress(OSError):  # The next run will try again.
            _sweep(transaction)


def _read_index(store: Store) -> Index:
    try:
        return Index.model_validate_json(gzip.decompress(read_bytes(store.url(DAILY_INDEX))))
    except FileNotFoundError:
        return Index()
    except (gzip.BadGzipFile, EOFError, ValueError, zlib.error):
        notice(f"{store.url(DAILY_INDEX)} is damaged, so the daily table is built again.")
        return Index()


def _sizes(store: Store) -> dict[str, int]:
    try:
        listed = store.filesystem.ls(f"{store.path}/{DAILY}", detail=True)
    except FileNotFoundError:
        return {}
    return {each["name"].rpartition("/")[2]: each["size"] for each in listed}


def _sweep(transaction: Transaction) -> None:
    """Delete the tiles that the index does not name, unless another run may be using them."""
    store = transaction.store
    # Listed first, so that the files of a run that starts meanwhile are not among them.
    listed = {f"{DAILY}/{name}" for name in _sizes(store)}
    if any(holder.run != transaction.run for holder in transaction.leases.holders()):
        return
    needed = {DAILY_INDEX, *(f"{DAILY}/{tile.name}" for _, tile in _read_index(store).tiles)}
    if unused := [f"{store.path}/{path}" for path in listed - needed if store.owns(store.url(path))]:
        store.filesystem.rm(unused)
    if store.is_local:
        os.rmdir(f"{store.path}/{DAILY}")  # if it is empty
