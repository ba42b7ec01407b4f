"""Comparing a file with its earlier contents, cell by cell.

Of a file that is written again and again, each delivery keeps only the days that changed. It names its
`base`, the one before it from that file, and the days on which it `repeats` that one.
While the base counts and comes first, leaving those days out changes no reading. So whoever withdraws or
moves a base must first give its dependants their `inherited_parts`.
"""

import zlib
from collections.abc import Collection, Iterable, Iterator, Sequence

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from airspark.air.calendar import DAY, overlap
from airspark.air.pollutants import POLLUTANTS
from airspark.air.units import variable_of
from airspark.readers.places import Frame
from airspark.store.manifest import Delivery, Part
from airspark.store.parts import KEYS, PartReader, PartWriter, positions

# With the site and the column, these say what a value is about. The last two are an outlook's.
_CELL_KEYS = ("time", "offset", "daily", "instrument", "issued", "hours")


def rewrites(held: Sequence[Delivery], new: Collection[str]) -> list[tuple[int, int]]:
    """The ranks of a file's last delivery and of its `new` one, where the two have days in common."""
    latest, pairs = dict[str, int](), []
    for rank, each in enumerate(held):
        if each.hash in new and each.path in latest and overlap(each.days, held[latest[each.path]].days):
            pairs.append((latest[each.path], rank))
        latest[each.path] = rank
    return pairs


def consulted(held: Sequence[Delivery], new: Collection[str]) -> Iterator[Delivery]:
    """The earlier deliveries that `without_repeats` reads."""
    for base, rank in rewrites(held, new):
        yield from (*lineage(held[base], held), *held[base + 1 : rank])


def lineage(delivery: Delivery, held: Sequence[Delivery]) -> list[Delivery]:
    """The delivery, its base, that one's base and so on, as far as they are among `held`."""
    line = [delivery]
    for each in reversed(held):
        if each.hash == line[-1].base:
            line.append(each)
    return line


def without_repeats(writer: PartWriter, held: Sequence[Delivery], ranks: tuple[int, int]) -> Delivery:
    """The later of two of the `held` deliveries, less the days on which it repeats the earlier."""
    base, new = (held[rank] for rank in ranks)
    repeated = _equal_days(writer.folder, new, lineage(base, held))
    # What came in between has overruled the base, and must be overruled in turn.
    if between := held[ranks[0] + 1 : ranks[1]]:
        contested = _contested_days(writer.folder, new, between)
        repeated = repeated[~np.isin(repeated, list(contested))]
    if not len(repeated):
        return new

    def changed() -> Iterator[Frame]:
        for frame in _frames(PartReader(writer.folder, [new])):
            is_kept = ~np.isin(_days(frame.readings), repeated) | _on_last_valid_days(frame.readings)
            if is_kept.any():
                yield _unlabelled(_chosen(frame, is_kept))

    stretches = np.split(repeated, np.flatnonzero(np.diff(repeated) > 1) + 1)
    repeats = [(int(each[0]), int(each[-1])) for each in stretches]
    return new.model_copy(update={"parts": writer.write(changed()), "base": base.hash, "repeats": repeats})


def inherited_parts(writer: PartWriter, held: Sequence[Delivery], delivery: Delivery) -> list[Part]:
    """New parts with the rows that `delivery` left out. They name it, as merged parts do, for `repair`."""
    repeated = [day for first, last in delivery.repeats for day in range(first, last + 1)]

    def labelled(frame: Frame) -> Frame:
        label = pa.repeat(delivery.hash, len(frame.readings)).dictionary_encode()
        return Frame(_unlabelled(frame).readings.append_column("delivery", label), frame.places)

    return writer.write(map(labelled, _content(writer.folder, lineage(delivery, held)[1:], repeated)))


def covers(folder: str, cover: Delivery, other: Delivery) -> bool:
    """Whether `cover` speaks of every cell that `other` does."""

    def cells(delivery: Delivery) -> Iterator[np.ndarray]:
        for frame in _frames(PartReader(folder, [delivery])):
            yield from (keys[is_given] for _, keys, is_given in _cells(frame.readings))

    uncovered = np.concatenate([np.zeros(0, np.uint64), *cells(other)])
    for keys in cells(cover):
        uncovered = uncovered[~np.isin(uncovered, keys)]
    return not len(uncovered)


def disputed_site(folder: str, earlier: Delivery, later: Delivery, sites: Sequence[str]) -> str | None:
    """One of the sorted `sites` whose readings in two deliveries are too far apart to be a revision."""
    first, second = (PartReader(folder, [each]).rows(each.parts, sites) for each in (earlier, later))
    if not (first and second):
        return None
    keys = ["site", "time", "instrument"]
    pairs = pd.merge(*(each.to_pandas().drop_duplicates(keys) for each in (first, second)), on=keys)
    for name in _variables(first):
        if name in second.column_names and variable_of(name) in POLLUTANTS:
            old, new = pairs[f"{name}_x"], pairs[f"{name}_y"]
            change = (abs(new - old) / (abs(old) + 1e-9))[np.isfinite(old + new)]
            for site, own in change.groupby(pairs["site"], observed=True):
                if len(own) >= 48 and own.quantile(0.1) > 0 and own.median() > 0.1:
                    return str(site)
    return None


def _equal_days(folder: str, new: Delivery, line: Sequence[Delivery]) -> np.ndarray:
    """The days on which `new` says just what the first of a lineage did."""
    days = new.days
    differences = np.zeros(len(days), np.uint64)
    for operation, deliveries in ((np.add, [new]), (np.subtract, line)):
        for frame in _content(folder, deliveries, days):
            operation.at(differences, _days(frame.readings) - days.start, _digests(frame.readings))
    return np.intersect1d(np.flatnonzero(differences == 0) + days.start, line[0].days)


def _contested_days(folder: str, new: Delivery, others: Sequence[Delivery]) -> set[int]:
    """The days on which `others` speak of the sites and variables of `new`."""
    own: set[tuple[str, str]] = set()
    for frame in _frames(PartReader(folder, [new])):
        own |= _sites_and_variables(frame.readings)
    reader, sites, days = PartReader(folder, others), sorted({site for site, _ in own}), set[int]()
    for part in reader.parts:
        rows = reader.rows([part], sites)
        if rows and not own.isdisjoint(_sites_and_variables(rows)):
            days.update(np.unique(_days(rows)))
    return days


def _content(folder: str, line: Sequence[Delivery], days: Sequence[int]) -> Iterator[Frame]:
    """What the file of a lineage's first delivery said of some sorted `days`."""
    if not (line and days):
        return
    span = np.arange(days[0], days[-1] + 1)
    is_sought = np.isin(span, days)
    holder = np.full(len(span), -1)  # for each day, the rank of the delivery that has its rows
    for rank, delivery in enumerate(line):
        is_repeated = np.zeros(len(span), bool)
        for first, last in delivery.repeats:
            is_repeated |= (span >= first) & (span <= last)
        holder[is_sought & ~is_repeated] = rank
        is_sought &= is_repeated
    for frame in _frames(PartReader(folder, line)):
        at = _days(frame.readings) - span[0]
        is_held = holder[at.clip(0, len(span) - 1)] == frame.readings["delivery"].to_numpy()
        if (wanted := is_held & (at >= 0) & (at < len(span))).any():
            yield frame if wanted.all() else _chosen(frame, wanted)


def _frames(reader: PartReader) -> Iterable[Frame]:
    for part in reader.parts:
        if rows := reader.rows([part]):
            yield Frame(rows, reader.places(part).drop_columns("delivery"))


def _unlabelled(frame: Frame) -> Frame:
    return Frame(frame.readings.drop_columns("delivery"), frame.places)


def _chosen(frame: Frame, wanted: np.ndarray) -> Frame:
    rows, places = frame.readings.filter(wanted), frame.places
    counts = np.bincount(positions(rows["site"], places["site"].to_pylist()), minlength=len(places))
    places = places.set_column(places.column_names.index("rows"), "rows", pa.array(counts))
    return Frame(rows, places.filter(counts > 0))


def _days(rows: pa.Table) -> np.ndarray:
    return rows["time"].to_numpy() // DAY


def _site_codes(rows: pa.Table) -> tuple[np.ndarray, np.ndarray]:
    sites = pc.unique(rows["site"].unify_dictionaries()).dictionary.to_numpy(zero_copy_only=False)
    return sites, positions(rows["site"], list(sites))


def _variables(rows: pa.Table) -> list[str]:
    return [name for name in rows.column_names if name not in (*KEYS, *_CELL_KEYS)]


def _sites_and_variables(rows: pa.Table) -> set[tuple[str, str]]:
    sites, codes = _site_codes(rows)
    return {
        (site, variable_of(name))
        for name in _variables(rows)
        for site in sites[np.flatnonzero(np.bincount(codes[rows[name].is_valid().to_numpy()]))]
    }


def _cells(rows: pa.Table) -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
    """Each variable, a hash of what each row's cell in it is about, and whether the row has that cell."""
    sites, codes = _site_codes(rows)
    keys = pd.util.hash_array(sites)[codes]
    for name in _CELL_KEYS:
        if name in rows.column_names:
            keys = pd.util.hash_array(keys ^ _bits(rows[name]))
    for name in _variables(rows):
        column = np.uint64(zlib.crc32(name.encode()))
        yield name, pd.util.hash_array(keys + column), rows[name].is_valid().to_numpy()


def _digests(rows: pa.Table) -> np.ndarray:
    """A number per row. Their sum depends on the cells alone, not on how rows and columns are arranged."""
    digests = np.zeros(len(rows), np.uint64)
    for name, keys, is_given in _cells(rows):
        digests += pd.util.hash_array(keys ^ _bits(rows[name])) * is_given
    return digests


def _bits(column: pa.ChunkedArray) -> np.ndarray:
    return np.asarray(column.cast(pa.float64()).fill_null(-1)).view(np.uint64)


def _on_last_valid_days(rows: pa.Table) -> np.ndarray:
    """The rows of each site's last day with a value in each column.

    They are kept, because an empty cell erases a reading only if its column has other values for the site.
    """
    (sites, codes), days, kept = _site_codes(rows), _days(rows), np.zeros(len(rows), bool)
    for name in _variables(rows):
        valid, last = ~np.isnan(rows[name].to_numpy()), np.full(len(sites), days.min() - 1)
        np.maximum.at(last, codes[valid], days[valid])
        kept |= days == last[codes]
    return kept
