"""The readings and the outlooks of some deliveries, site by site. Their parts are laid out alike."""

import posixpath
from collections.abc import Iterable, Iterator, Sequence
from copy import copy
from dataclasses import replace
from fnmatch import fnmatch
from itertools import pairwise

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from airspark.air import outlook
from airspark.air.calendar import DAY, HOUR
from airspark.air.daily import SiteSeries, with_weather
from airspark.air.resolve import SiteRows, resolve
from airspark.air.standards import get_standard
from airspark.air.units import GASES, standard_factor, variable_of
from airspark.config import Settings
from airspark.errors import InputError
from airspark.readers.outlook import EVERY_SITE, STAMPS
from airspark.readers.places import NEVER, PLACES, Frame, merge_places
from airspark.readers.settings import ReadSettings
from airspark.readers.sites import Site, read_sites_table
from airspark.readers.times import offsets_of, standard_offsets, zone
from airspark.store.manifest import Delivery
from airspark.store.parts import KEYS, LOAD_ROWS, PartReader, positions, runs, sort_by_site

_SITE_COLUMNS = ["site", "name", "latitude", "longitude", "area", "rows"]
CELL = "@"  # starts the name of a place that weather was fetched for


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


def cell_name(latitude: float, longitude: float) -> str:
    """Sites in the same tenth of a degree, about 10 km, share their fetched weather."""
    return f"{CELL}{round(latitude, 1) + 0:.1f},{round((longitude + 180) % 360 - 180, 1) + 0:.1f}"


def names_by_site(network: SiteCatalog) -> dict[str, list[str]]:
    """The names whose rows serve each site. Where they say the same thing, the later name counts."""
    names = {}
    for site, *position in network.sites[["site", "latitude", "longitude"]].itertuples(index=False):
        cell = "" if np.isnan(position).any() else cell_name(*position)
        station = network.weather_station(site)
        shared = (EVERY_SITE, cell, *network.ids(station))
        names[site] = [name for name in dict.fromkeys([*shared, *reversed(network.ids(site))]) if name]
    return names


def as_frame(rows: pd.DataFrame) -> Frame:
    """A reader's rows as they are stored."""
    types = dict.fromkeys(rows.columns.drop(list(STAMPS)), "float32") | {"site": "category"}
    types |= dict.fromkeys(("time", "hours", "issued", "delay"), "int64")
    types |= dict.fromkeys(("offset", "since", "issued_offset"), "float64")
    columns = {name: pa.array(values) for name, values in rows.astype(types).items()}
    site = columns.pop("site").cast(pa.dictionary(pa.int32(), pa.string()))
    counts = rows["site"].value_counts()
    places = [{"site": name, "rows": count, "placed": NEVER} for name, count in counts.items()]
    return Frame(pa.table({"site": site, **columns}), pa.Table.from_pylist(places, PLACES))


class Outlooks:
    """`deliveries` are in winning order. `failed` has a message for each file that was left out."""

    def __init__(
        self,
        folder: str,
        deliveries: Sequence[Delivery],
        network: SiteCatalog,
        settings: Settings,
        failed: dict[str, str] | None = None,
    ) -> None:
        self.deliveries, self.failed = list(deliveries), failed or {}
        self.reader, self.network, self.standard = PartReader(folder, deliveries), network, settings.standard
        self.names = names_by_site(network) if deliveries else {}
        self.delays = np.array([_delay(delivery.path, settings) for delivery in deliveries], float)

    def __getstate__(self) -> dict[str, object]:
        return self.__dict__ | {"deliveries": []}  # executors need only the parts

    def load(self, sites: Iterable[str], days: range | None = None) -> dict[str, pd.DataFrame]:
        """For each of the `sites` that has any: `issued`, `time`, `hours` and a column per variable.

        Times are seconds in the site's standard time, and `issued` is when the run was available. A row
        stands for the `hours` that start at `time`. Values are in the readings' units. With `days`, only
        rows about those are loaded; those within a day of either end may be left out or have another length.
        """
        names = {site: self.names.get(site, []) for site in sites}
        wanted = sorted(set().union(*names.values()))
        table = self.reader.rows(self.reader.parts, wanted)
        if table is None:
            return {}
        if days is not None:
            time = pc.field("time")
            table = table.filter((time >= days.start * DAY) & (time < days.stop * DAY))
        rows = table.drop_columns("site").to_pandas().assign(site=positions(table["site"], wanted))
        rows = rows.sort_values("delivery", kind="stable")
        groups = {wanted[code]: own for code, own in rows.groupby("site")}
        loaded = {}
        for site, each in names.items():
            served = (self._for_site(site, name, groups[name]) for name in each if name in groups)
            loaded[site] = outlook.latest(list(map(outlook.as_spans, served)))
        return {site: own for site, own in loaded.items() if len(own)}

    def _for_site(self, site: str, name: str, rows: pd.DataFrame) -> pd.DataFrame:
        # Fetched rows carry their own availability, so the user's delay is not theirs.
        delay = np.nan if name.startswith(CELL) else self.delays[rows["delivery"]]
        time = self._standard_time(site, rows["time"].to_numpy(), rows["offset"].to_numpy())
        issued = self._standard_time(site, rows["issued"].to_numpy(), rows["issued_offset"].to_numpy())
        columns = {
            "issued": issued + np.where(np.isnan(delay), rows["delay"], delay).astype(np.int64),
            "time": time,
            "hours": rows["hours"],
            "since": rows["since"] + (time - rows["time"]),
        }
        for column, values in rows.drop(columns=[*STAMPS, "delivery"]).dropna(axis=1, how="all").items():
            if variable_of(column) in GASES:
                values = values * standard_factor(column, get_standard(self.standard))
                column = variable_of(column)
            columns[column] = values.fillna(columns[column]) if column in columns else values
        return pd.DataFrame(columns, columns=list(dict.fromkeys([*outlook.KEYS, *columns])))

    def _standard_time(self, site: str, time: np.ndarray, offset: np.ndarray) -> np.ndarray:
        if np.isnan(offset).all():
            return time
        if place := zone(self.network.zone_name(site) or ""):
            return time + np.nan_to_num(standard_offsets(time, place) - offset).astype(np.int64)
        if site in self.network.offsets:
            return self.network.standard_time(site, time, offset)
        raise InputError(
            "the outlook's times have UTC offsets, so set `timezone` to place them in the site's day"
        )


def _delay(path: str, settings: Settings) -> float:
    """The seconds that the user gives for this file; NaN if none."""
    given = settings.outlook_delay
    delays = given if isinstance(given, dict) else {} if given is None else {"*": given}
    for files, hours in delays.items():
        if fnmatch(posixpath.basename(path), files) or fnmatch(path, files):
            return hours * HOUR
    return np.nan
