"""A model's fields at the sites, and the outlook that they make together."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from airspark.air.calendar import HOUR
from airspark.air.outlook import FROM_TIME, TOTALS
from airspark.air.standards import POLLUTANTS
from airspark.air.units import MOLAR_MASS, conversion
from airspark.errors import InputError
from airspark.readers.outlook import possible

USUAL_DELAY_HOURS = 10  # enough for ECMWF's open data and CAMS, the slowest of the common models
_AIR_MOLAR_MASS = 28.9647
_WINDS = ("west_wind", "south_wind")
# ECMWF's and NOAA's short names, which their NetCDF files share.
SHORT_NAMES = {
    "temperature": ("2t", "t2m"),
    "dew_point": ("2d", "d2m"),
    "humidity": ("2r", "r2"),
    "pressure": ("sp",),
    "precipitation": ("tp",),
    "wind_speed": ("10si", "si10"),
    "west_wind": ("10u", "u10"),
    "south_wind": ("10v", "v10"),
    "cloud_cover": ("tcc",),
    "mixing_height": ("blh", "hpbl"),
    "solar_radiation": ("ssrd", "sdswrf", "dswrf"),
    "pm10": ("pm10", "pmtc"),
    "pm25": ("pm2p5", "pmtf"),
    "so2": ("so2",),
    "no2": ("no2",),
    "o3": ("go3", "ozcon"),
    "co": ("co",),
}
BY_SHORT_NAME = {name: variable for variable, names in SHORT_NAMES.items() for name in names}
# Units that only models use, with their punctuation removed: a factor, and a unit that readings may have.
_UNITS: dict[str, dict[str, tuple[float, str]]] = {
    "precipitation": {"kgm2": (1, "mm"), "m": (1e3, "mm"), "kgm2s1": (HOUR, "mm")},
    "solar_radiation": {"jm2": (1 / HOUR, "W/m2"), "wm2s": (1 / HOUR, "W/m2")},
    "cloud_cover": {"01": (100, "%"), "1": (100, "%")},
    "humidity": {"01": (100, "%"), "1": (100, "%")},
    **{name: {"kgm3": (1e9, "ug/m3"), "106gm3": (1, "ug/m3")} for name in POLLUTANTS},
}
for gas, mass in MOLAR_MASS.items():
    _UNITS[gas] |= {"kgkg1": (1e9 * _AIR_MOLAR_MASS / mass, "ppb"), "molmol1": (1e9, "ppb")}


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
            columns["humidity"] = _humidity(columns["temperature"], columns["dew_point"])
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
        return target.column, possible(target.column, values)
    return target.column, values * ((field.time - field.since) / HOUR if field.is_mean else 1)


def _earth_winds(columns: dict[str, np.ndarray], angle: np.ndarray) -> dict[str, np.ndarray]:
    if not columns.keys() >= set(_WINDS):
        raise InputError("its winds follow the grid, so both components must be in the same file")
    wind = (columns["west_wind"] + 1j * columns["south_wind"]) * np.exp(1j * angle)
    return {"west_wind": wind.real, "south_wind": wind.imag}


def _humidity(temperature: np.ndarray, dew_point: np.ndarray) -> np.ndarray:
    """By Magnus's formula."""
    saturated, actual = (np.exp(17.625 * each / (243.04 + each)) for each in (temperature, dew_point))
    return np.minimum(100 * actual / saturated, 100)
