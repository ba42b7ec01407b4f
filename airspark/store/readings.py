"""The readings of some deliveries, site by site."""

from collections.abc import Iterable, Iterator, Sequence
from copy import copy
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pandas as pd
import pyarrow as pa

from airspark.air.calendar import HOUR
from airspark.air.daily import SiteSeries, with_weather
from airspark.air.resolve import SiteRows, resolve
from airspark.air.standards import get_standard
from airspark.readers.places import PLACES, merge_places
from airspark.readers.settings import ReadSettings
from airspark.readers.sites import Site, read_sites_table
from airspark.readers.times import offsets_of, standard_offsets, zone
from airspark.store.manifest import Delivery
from airspark.store.parts import KEYS, LOAD_ROWS, PartReader, positions, runs, sort_by_site

_SITE_COLUMNS = ["site", "name", "latitude", "longitude", "area", "rows"]


class SiteCatalog:
    """Built from rows of `PLACES`. Its size depends on the number of sites alone."""

    def __init__(self, places: pa.Table, settings: ReadSettings) -> None:
        delivered = places["site"].combine_chunks().dictionary_encode()
        ids = delivered.dictionary.to_pylist()
        self.listed, self.timezone = read_sites_table(settings, set(ids)), settings.timezone
        self.owners = {alias: site for site, listed in self.listed.items() for alias in listed.aliases}
        owners = pa.array([self.owners.get(name, name) for name in ids], pa.string()).take(delivered.indices)
        rows = merge_places([places.set_column(0, "site", owners)]).sort_by("site").to_pylist()
        self.rows = {row["site"]: row["rows"] for row in rows}
        self.offsets = {
            row["site"]: (row["lowest_offset"], row["highest_offset"])
            for row in rows
            if row["lowest_offset"] is not None
        }
        # Sites whose own offsets show that they are not in the network's zone. UTC shows nothing.
        usual = {0, *offsets_of(self.timezone)} if self.timezone else None
        self.elsewhere = {
            site
            for site, own in self.offsets.items()
            if usual and not usual.issuperset(own) and not self.listed.get(site, Site()).timezone
        }
        sites = pd.DataFrame(map(self._described, rows), columns=_SITE_COLUMNS, dtype=object)
        self.sites = sites.astype({"latitude": float, "longitude": float, "rows": int})

    def _described(self, row: dict) -> tuple:
        listed = self.listed.get(row["site"], Site())
        unplaced = np.isnan(listed.latitude + listed.longitude)
        position = (row["latitude"], row["longitude"]) if unplaced else (listed.latitude, listed.longitude)
        name, area = listed.name or row["name"] or row["site"], listed.area or row["area"] or ""
        return row["site"], name, *position, area, row["rows"]

    def ids(self, site: str) -> tuple[str, ...]:
        """What the site is called in files."""
        return site, *self.listed.get(site, Site()).aliases

    def weather_station(self, site: str) -> str:
        station = self.listed.get(site, Site()).weather_station
        return self.owners.get(station, station)

    def zone_name(self, site: str) -> str | None:
        return self.listed.get(site, Site()).timezone or (None if site in self.elsewhere else self.timezone)

    def standard_time(self, site: str, time: np.ndarray, offset: np.ndarray) -> np.ndarray:
        """`offset` is NaN for times that need no change. With no zone, the lowest offset is standard."""
        if site not in self.offsets:
            return time
        place, (low, high) = zone(self.zone_name(site) or ""), self.offsets[site]
        # An EEA station's id may show that it keeps Greenwich time, although its stamps do not.
        if high == low == 0 and np.nan_to_num(offset).any() and not self.listed.get(site, Site()).timezone:
            place = None
        # Stamps in UTC say nothing of a site whose other stamps are far from it.
        standard = standard_offsets(time, place) if place else (high if low == 0 and high > HOUR else low)
        return time + np.nan_to_num(standard - offset).astype(np.int64)

    def unzoned(self) -> list[str]:
        """Sites whose standard time is taken on trust from the one offset that their times have."""
        return [
            site
            for site, (low, high) in self.offsets.items()
            if low == high and not (self.zone_name(site) or site in self.elsewhere)
        ]

    def chunks(self, sites: Iterable[str]) -> Iterator[list[str]]:
        """Runs of `sites` whose rows fit in memory together, or single sites with more."""
        return runs({site: self.rows.get(site, 0) for site in sites})


class Readings:
    """`deliveries` are in winning order: where two speak of one reading, the later counts."""

    def __init__(self, folder: str, deliveries: Sequence[Delivery], settings: ReadSettings) -> None:
        self.folder, self.deliveries, self.standard = folder, list(deliveries), settings.standard
        self.reader = PartReader(folder, deliveries)
        places, rows = [PLACES.empty_table()], 0
        for part in self.reader.parts:
            places.append(self.reader.places(part).select(PLACES.names))
            if (rows := rows + len(places[-1])) > LOAD_ROWS:
                places, rows = [merge_places(places)], 0
        self.network = SiteCatalog(pa.concat_tables(places), settings)

    def __getstate__(self) -> dict[str, object]:
        return self.__dict__ | {"deliveries": []}  # executors need only the parts

    @property
    def sites(self) -> pd.DataFrame:
        """site, name, latitude, longitude, area and rows, sorted by site."""
        return self.network.sites

    def rejected(self) -> pd.DataFrame:
        """A row per file and reason: whole rows and single values left out, and where the first are."""
        rows = [
            (delivery.path, reason, found.rows, found.values, " ".join(map(str, found.lines)), found.example)
            for delivery in self.deliveries
            for reason, found in delivery.rejected.items()
        ]
        return pd.DataFrame(rows, columns=["file", "reason", "rows", "values", "lines", "example"])

    def only(self, deliveries: Sequence[Delivery]) -> "Readings":
        """The same network, with the readings of some of its deliveries."""
        some = copy(self)
        some.deliveries, some.reader = list(deliveries), PartReader(self.folder, deliveries)
        return some

    def load(self, sites: Iterable[str], borrow_weather: bool = True) -> Iterator[SiteSeries]:
        """Each site's series, in the order given. Neighbours in sorted order share their reads."""
        for chunk in self.network.chunks(sites):
            stations = {site: self.network.weather_station(site) if borrow_weather else "" for site in chunk}
            loaded = self._resolve(sorted({*chunk, *filter(None, stations.values())}))
            for site, station in stations.items():
                if site in loaded:
                    yield with_weather(loaded[site], loaded[station]) if station in loaded else loaded[site]

    def _resolve(self, sites: Sequence[str]) -> dict[str, SiteSeries]:
        owners = {name: code for code, site in enumerate(sites) for name in self.network.ids(site)}
        ids = sorted(owners)
        table = self.reader.rows(self.reader.parts, ids)
        if table is None:
            return {}
        codes = np.array([owners[name] for name in ids], np.int32)[positions(table["site"], ids)]
        table, codes = sort_by_site(table.drop_columns("site"), codes)
        edges = np.searchsorted(codes, np.arange(len(sites) + 1))
        rows = _as_arrays(table)
        offsets = table["offset"].to_numpy() if table["offset"].null_count < len(table) else None
        loaded = {}
        for site, (start, end) in zip(sites, pairwise(edges), strict=True):
            if end > start:
                own = rows.between(start, end)
                if offsets is not None:
                    own = replace(own, time=self.network.standard_time(site, own.time, offsets[start:end]))
                loaded[site] = resolve(site, own, get_standard(self.standard))
        return loaded


def _as_arrays(table: pa.Table) -> SiteRows:
    time, daily, instrument, rank = (
        table[name].to_numpy() for name in ("time", "daily", "instrument", "delivery")
    )
    variables = [name for name in table.column_names if name not in KEYS]
    values = {name: table[name].to_numpy() for name in variables}
    present = {name: table[name].is_valid().to_numpy() for name in variables if table[name].null_count}
    return SiteRows(time, daily, instrument, rank, values, present)
