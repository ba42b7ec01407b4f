"""The outlooks of some deliveries, site by site. Their parts are laid out as those of readings are."""

import posixpath
from collections.abc import Iterable, Sequence
from fnmatch import fnmatch

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from airspark.air.calendar import DAY, HOUR
from airspark.air.outlook import KEYS, as_spans, latest
from airspark.air.standards import get_standard
from airspark.air.units import GASES, standard_factor, variable_of
from airspark.config import Settings
from airspark.errors import InputError
from airspark.readers.outlook import EVERY_SITE, STAMPS
from airspark.readers.places import NEVER, PLACES, Frame
from airspark.readers.times import standard_offsets, zone
from airspark.store.manifest import Delivery
from airspark.store.parts import PartReader, positions
from airspark.store.readings import SiteCatalog

CELL = "@"  # starts the name of a place that weather was fetched for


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
            spans = [as_spans(self._for_site(site, name, groups[name])) for name in each if name in groups]
            loaded[site] = latest(spans)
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
        return pd.DataFrame(columns, columns=list(dict.fromkeys([*KEYS, *columns])))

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
