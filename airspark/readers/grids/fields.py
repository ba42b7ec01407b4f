"""A model's files and their fields, sampled at the sites, and the outlook that they make together."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from importlib import import_module
from typing import IO

import numpy as np
import pandas as pd

from airspark.air.calendar import HOUR
from airspark.air.data_files import read_data
from airspark.air.outlook import FROM_TIME, TOTALS
from airspark.air.pollutants import KNOWN, MOLAR_MASS, POLLUTANTS
from airspark.air.space import EARTH_KM
from airspark.air.units import conversion, impossible
from airspark.errors import InputError
from airspark.readers.outlook import STAMPS

FARTHEST_KM = 100  # from a site to the point that serves it, where points form no rows and columns
USUAL_DELAY_HOURS = 10  # enough for ECMWF's open data and CAMS, the slowest of the common models
_AIR_MOLAR_MASS = 28.9647
_WINDS = ("west_wind", "south_wind")
BY_SHORT_NAME = {name: variable for variable, each in KNOWN.items() for name in each.grib_names}
_MODEL_UNITS = read_data("air/units.toml")["models"]
_UNITS = {name: dict(_MODEL_UNITS.get(each.quantity, {})) for name, each in KNOWN.items()}
for gas, mass in MOLAR_MASS.items():
    _UNITS[gas] |= {"kgkg1": (1e9 * _AIR_MOLAR_MASS / mass, "ppb"), "molmol1": (1e9, "ppb")}

# In a folder, these are taken as well as tables. GFS's files end in their lead, as in `.f024`.
GRID_NAME = re.compile(r"\.(gri?b[12]?|nc4?|f\d{3})$", re.IGNORECASE)
INDEX_SUFFIXES = (".idx", ".index")  # published beside GRIB files, so a glob finds them too
_NETCDF_STARTS = (b"CDF\x01", b"CDF\x02", b"CDF\x05", b"\x89HDF")


@dataclass(frozen=True)
class Sampler:
    """For each site, some points of a flattened field and their weights, which are zero outside the grid."""

    points: np.ndarray
    weights: np.ndarray
    angle: np.ndarray  # of the grid's rows, in radians anticlockwise from east

    def __call__(self, field: np.ndarray) -> np.ndarray:
        """A point with no value, as at sea, leaves its weight to the others."""
        values = field.ravel()[self.points].astype(float)
        weights = np.where(np.isnan(values), 0, self.weights)
        total = weights.sum(1)
        return np.nansum(values * weights, 1) / np.where(total > 0, total, np.nan)


def sampler(latitudes: np.ndarray, longitudes: np.ndarray, sites: np.ndarray) -> Sampler:
    """Bilinear if the positions are `[rows, columns]`, else the nearest point. `sites` is `[sites, 2]`."""
    from scipy.spatial import KDTree  # It is slow to import, and most runs read no grid.

    grid, targets = _unit_vectors(latitudes, longitudes), _unit_vectors(*sites.T)
    tree = KDTree(grid.reshape(-1, 3), leafsize=512, compact_nodes=False, balanced_tree=False)
    distances, nearest = tree.query(targets, k=2)
    if latitudes.ndim != 2 or min(latitudes.shape) < 2:
        spacing = tree.query(tree.data[nearest[:, 0]], k=2)[0][:, 1]
        near = distances[:, :1] <= np.minimum(spacing, FARTHEST_KM / EARTH_KM)[:, None]
        return Sampler(nearest[:, :1], near.astype(float), np.full(len(sites), np.nan))
    shape = np.array(latitudes.shape)
    start = np.stack(np.unravel_index(nearest[:, 0], latitudes.shape), 1)
    # Near a site, a step along a column or a row moves a steady distance east and north.
    north, east = np.radians(sites.T)
    eastward = np.stack([-np.sin(east), np.cos(east), 0 * east], 1)
    northward = np.stack([-np.sin(north) * np.cos(east), -np.sin(north) * np.sin(east), np.cos(north)], 1)
    local = np.stack([eastward, northward], 1)
    steps = local @ np.stack([_step(grid, start, axis) for axis in (0, 1)], 2)
    away = local @ (targets - grid[tuple(start.T)])[:, :, None]
    position = start + (np.linalg.pinv(steps) @ away)[:, :, 0]
    inside = (abs(position - start) <= 1).all(1) & (distances[:, 0] <= np.linalg.norm(steps, axis=(1, 2)))
    middle = grid[shape[0] // 2]
    seam, spacing = np.linalg.norm(middle[[-1, 1]] - middle[0], axis=1)
    wraps = shape[1] > 3 and seam < 1.5 * spacing  # around the globe
    position = np.where([False, wraps], position, np.clip(position, 0, shape - 1))
    corners = np.floor(position).astype(int)[:, None] + np.array([[0, 0], [0, 1], [1, 0], [1, 1]])
    weights = (1 - abs(corners - position[:, None])).prod(2) * inside[:, None]
    points = np.ravel_multi_index(tuple(corners.transpose(2, 0, 1)), latitudes.shape, mode=("clip", "wrap"))
    return Sampler(points, weights, np.arctan2(steps[:, 1, 1], steps[:, 0, 1]))


def _step(grid: np.ndarray, start: np.ndarray, axis: int) -> np.ndarray:
    """The vector from one point to the next along an axis, at each `start`."""
    one, last = np.eye(2, dtype=int)[axis], np.array(grid.shape[:2]) - 1
    before, after = np.clip(start - one, 0, last), np.clip(start + one, 0, last)
    return (grid[tuple(after.T)] - grid[tuple(before.T)]) / (after - before)[:, [axis]]


def _unit_vectors(latitudes: np.ndarray, longitudes: np.ndarray) -> np.ndarray:
    north, east = np.radians(latitudes, dtype=float), np.radians(longitudes, dtype=float)
    return np.stack([np.cos(north) * np.cos(east), np.cos(north) * np.sin(east), np.sin(north)], -1)


@dataclass(frozen=True)
class Field:
    """One variable at one time, with a value for each site. Times are seconds in UTC."""

    variable: str
    unit: str
    values: np.ndarray
    issued: int  # the run's nominal time
    time: int
    since: int | None = None  # the start of the span up to `time` that it is a total or a mean of
    is_mean: bool = False
    angle: np.ndarray | None = None  # of the x axis from east, if a wind follows the grid
    delay_hours: int = USUAL_DELAY_HOURS


def as_outlook(fields: Iterable[Field], sites: Sequence[str]) -> pd.DataFrame:
    """Rows with the columns of `readers.outlook.STAMPS`. An ensemble's members are averaged."""
    rows: dict[tuple, dict[str, list[np.ndarray]]] = {}
    angles = {}
    for field in fields:
        if stamps := _stamps(field):
            column, values = _converted(field)
            rows.setdefault(stamps, {}).setdefault(column, []).append(values)
            if field.angle is not None:
                angles[stamps] = field.angle
    pieces = []
    for stamps, members in rows.items():
        columns = {column: np.mean(each, 0) for column, each in members.items()}
        if stamps in angles:
            columns |= _earth_winds(columns, angles[stamps])
        if "humidity" not in columns and {"temperature", "dew_point"} <= columns.keys():
            columns["humidity"] = relative_humidity(columns["temperature"], columns["dew_point"])
        named = dict(zip(("issued", "time", "since", "hours", "delay"), stamps, strict=True))
        pieces.append(pd.DataFrame({"site": sites, "offset": 0, "issued_offset": 0, **named, **columns}))
    if not pieces:
        raise InputError("it holds none of the surface fields that are read; docs/weather.md lists them")
    return pd.concat(pieces, ignore_index=True)


def _stamps(field: Field) -> tuple | None:
    """issued, time, since, hours and delay; None for a mean over several hours, such as ozone's eight."""
    delay = field.delay_hours * HOUR
    if field.since is None:
        return field.issued, field.time, np.nan, FROM_TIME, delay
    if field.variable in TOTALS:
        return field.issued, field.time, field.since, FROM_TIME, delay
    is_hourly = field.is_mean and field.time - field.since == HOUR and field.variable in POLLUTANTS
    return (field.issued, field.since, np.nan, 1, delay) if is_hourly else None


def _converted(field: Field) -> tuple[str, np.ndarray]:
    written = re.sub(r"[^a-z0-9%]", "", field.unit.lower())
    factor, unit = _UNITS.get(field.variable, {}).get(written, (1, field.unit))
    if not (field.unit and (target := conversion(field.variable, unit))):
        raise InputError(f"its {field.variable} is in {field.unit!r}, which is not a known unit")
    values = target.apply(field.values * factor)
    if field.since is None or field.variable not in TOTALS:
        return target.column, np.where(impossible(target.column, values), np.nan, values)
    return target.column, values * ((field.time - field.since) / HOUR if field.is_mean else 1)


def _earth_winds(columns: dict[str, np.ndarray], angle: np.ndarray) -> dict[str, np.ndarray]:
    if not columns.keys() >= set(_WINDS):
        raise InputError("its winds follow the grid, so both components must be in the same file")
    wind = (columns["west_wind"] + 1j * columns["south_wind"]) * np.exp(1j * angle)
    return {"west_wind": wind.real, "south_wind": wind.imag}


def relative_humidity(temperature: np.ndarray, dew_point: np.ndarray) -> np.ndarray:
    """By Magnus's formula."""
    saturated, actual = (np.exp(17.625 * each / (243.04 + each)) for each in (temperature, dew_point))
    return np.minimum(100 * actual / saturated, 100)


def grid_kind(file: IO[bytes]) -> str | None:
    """`grib` or `netcdf`, by the file's first bytes; None for anything else."""
    start = file.read(4)
    file.seek(0)
    return "grib" if start == b"GRIB" else "netcdf" if start in _NETCDF_STARTS else None


def read_grid(file: IO[bytes], kind: str, sites: pd.DataFrame) -> Iterator[pd.DataFrame]:
    """The outlook that a model's file gives at the `sites`: their `site`, `latitude` and `longitude`."""
    if sites.empty:
        raise InputError("a grid needs the sites' `latitude` and `longitude`: give them in the sites table")
    try:
        read = getattr(import_module(f"airspark.readers.grids.{kind}"), f"read_{kind}")
        fields = read(file, sites[["latitude", "longitude"]].to_numpy(float))
        rows = as_outlook(fields, sites["site"].tolist())
    except ImportError as error:
        raise InputError(f"install airspark[grids] on every worker to read it ({error})") from None
    if rows.drop(columns=list(STAMPS)).isna().all(axis=None):
        raise InputError("none of the sites lies where its grid has values")
    yield rows
