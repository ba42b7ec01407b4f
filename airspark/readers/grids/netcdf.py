"""NetCDF files that follow the CF conventions, or ECMWF's and CAMS's own, through xarray."""

import re
from collections.abc import Iterator
from typing import IO

import numpy as np
import pandas as pd
import xarray as xr

from airspark.air.outlook import TOTALS
from airspark.air.pollutants import KNOWN, POLLUTANTS
from airspark.errors import InputError
from airspark.readers.grids.fields import BY_SHORT_NAME, Field, Sampler, sampler

_STANDARD_NAMES = {name: each.cf_name for name, each in KNOWN.items() if each.cf_name}
_REFERENCE = ("forecast_reference_time", "reference_time", "reftime", "init_time", "issued")
_MEMBERS = ("number", "member", "realization", "ensemble_member")
_VERTICAL = re.compile("lev|height|altitude|hybrid|sigma|isobaric|pressure", re.IGNORECASE)
_ECMWF_LEVELS = 137
_CAMS_LEAD = np.timedelta64(96, "h")  # the longest of its European forecast


def read_netcdf(file: IO[bytes], sites: np.ndarray) -> Iterator[Field]:
    """The surface fields that are known, at the `sites`. One time of one field is in memory at once."""
    try:
        with xr.open_dataset(file.name, engine="netcdf4", decode_timedelta=True, cache=False) as data:
            yield from _fields(data, sites)
    except (ValueError, RuntimeError, OverflowError) as error:
        raise InputError(f"it cannot be read as NetCDF: {error}") from None


def _fields(data: xr.Dataset, sites: np.ndarray) -> Iterator[Field]:
    latitude, longitude = _find(data, "latitude", "lat"), _find(data, "longitude", "lon")
    if latitude is None or longitude is None:
        raise InputError("it has no `latitude` and `longitude` of its points")
    latitude, longitude = xr.broadcast(latitude, longitude)
    at_sites = sampler(np.atleast_1d(latitude.values), np.atleast_1d(longitude.values), sites)
    issued, time, before, start = _times(data)
    found: set[str] = set()
    for name in sorted(data.data_vars, key=lambda name: name not in BY_SHORT_NAME):
        variable = _variable(data[name])
        if not variable or variable in found or not set(latitude.dims) <= set(data[name].dims):
            continue
        array = _at_ground(data[name], {*latitude.dims, *time.dims, *_MEMBERS})
        if array is None:
            continue
        found.add(variable)
        unit, angle = str(array.attrs.get("units", "")), _angle(array, latitude, at_sites)
        is_rate = bool(re.search(r"s(\*\*|\^)?-1|/s|/h", unit)) and variable == "precipitation"
        is_total = variable == "precipitation" or (variable in TOTALS and bool(re.match(r"J|W.*s$", unit)))
        # With no bounds, an amount is the running total unless it says that it is each step's.
        by_step = is_rate or "time: sum" in array.attrs.get("cell_methods", "")
        since = start if start is not None else before if by_step else issued
        others = [dim for dim in array.dims if dim not in latitude.dims]
        for index in np.ndindex(*(array.sizes[dim] for dim in others)):
            at = dict(zip(others, index, strict=True))
            run, end, first = (
                _seconds(each.isel(at, missing_dims="ignore")) for each in (issued, time, since)
            )
            values = at_sites(array.isel(at).transpose(*latitude.dims).values)
            yield Field(variable, unit, values, run, end, first if is_total else None, is_rate, angle)


def _find(data: xr.Dataset, *names: str) -> xr.DataArray | None:
    """By CF's standard name, which is the first of the `names`, or else by any of them."""
    standard = (name for name, each in data.variables.items() if each.attrs.get("standard_name") == names[0])
    named = (name for name in names if name in data.variables)
    return next((data[name] for name in (*standard, *named)), None)


def _times(data: xr.Dataset) -> tuple[xr.DataArray, xr.DataArray, xr.DataArray, xr.DataArray | None]:
    """The runs' nominal times, the valid times, those a step earlier, and their lower bounds if given."""
    issued, time = _find(data, *_REFERENCE), _find(data, "time", "valid_time")
    lead = _find(data, "forecast_period", "step", "leadtime", "lead_time")
    if time is not None and time.dtype.kind == "m":
        lead = time
        if issued is None and re.search(r"from \d{8}", time.attrs.get("long_name", "")):
            issued, time = _cams_europe_times(data, time)
    if lead is not None and lead.dtype.kind == "m":
        if issued is None and time is not None and time.dtype.kind == "M":
            issued = time - lead if set(lead.dims) <= set(time.dims) else time
        if issued is not None and (
            time is None or time.dtype.kind == "m" or not set(lead.dims) <= set(time.dims)
        ):
            time = issued + lead
    if issued is None or time is None or {issued.dtype.kind, time.dtype.kind} != {"M"}:
        raise InputError("it must give the run's `forecast_reference_time`, and each valid `time` or `step`")
    time = time.broadcast_like(issued)
    bounds = data.get(time.attrs.get("bounds", ""))
    steps = [dim for dim in time.dims if dim not in issued.dims] or time.dims
    before = time.shift({steps[-1]: 1}).fillna(issued) if steps else issued
    return issued, time, before, None if bounds is None else bounds.min(bounds.dims[-1:])


def _cams_europe_times(data: xr.Dataset, elapsed: xr.DataArray) -> tuple[xr.DataArray, xr.DataArray]:
    """The runs and the valid times. A file of many daily runs counts all its times from the first."""
    title = elapsed.attrs["long_name"]
    if "ANALYSIS" in title.upper():
        raise InputError("it is an analysis, made from the monitors' own readings: download the forecast")
    first_run = pd.Timestamp(re.findall(r"\d{8}", title)[0]).to_datetime64()
    if dates := re.findall(r"\d{8}", data.attrs.get("FORECAST", "")):
        last_run = pd.Timestamp(dates[-1]).to_datetime64()
    else:
        last_run = first_run + elapsed.values.max() if elapsed.values.max() > _CAMS_LEAD else first_run
    # Where runs overlap the latest is assumed, so that no value counts before it was made.
    issued = first_run + (elapsed - elapsed.min()).dt.floor("D")
    return issued.where(issued <= last_run, last_run), first_run + elapsed


def _variable(array: xr.DataArray) -> str | None:
    name, standard = str(array.name).lower().removesuffix("_conc"), array.attrs.get("standard_name", "")
    if name in BY_SHORT_NAME or name in KNOWN:
        return BY_SHORT_NAME.get(name, name)
    return next((each for each, names in _STANDARD_NAMES.items() if re.fullmatch(names, standard)), None)


def _at_ground(array: xr.DataArray, known: set) -> xr.DataArray | None:
    """Without its vertical axis; None if it has no level that is known to be near the ground."""
    for name in _single_levels(array):
        array = array.expand_dims(name)
    for dim in [str(dim) for dim in array.dims if dim not in known]:
        if (ground := _ground_level(array, dim)) is None:
            return None
        array = array.isel({dim: ground})
    return array


def _single_levels(array: xr.DataArray) -> list[str]:
    """The scalar coordinates that give the variable's level."""
    if BY_SHORT_NAME.get(str(array.name)) not in (None, *POLLUTANTS):
        return []  # A name such as `t2m` tells its level, and xarray gives it every other variable's too.
    own = array.encoding.get("coordinates", "").split() or array.coords
    scalars = (array[name] for name in own if name in array.coords and not array[name].dims)
    return [str(each.name) for each in scalars if _is_vertical(each)]


def _is_vertical(levels: xr.DataArray) -> bool:
    named = _VERTICAL.search(f"{levels.name} {levels.attrs.get('standard_name', '')}")
    return bool(named) or "positive" in levels.attrs or levels.attrs.get("axis") == "Z"


def _ground_level(array: xr.DataArray, dim: str) -> int | None:
    """Its position along `dim`, if it is there."""
    levels, about = array[dim].values, array[dim].attrs
    unit = about.get("units", "").lower()
    if re.search("pressure|isobaric|plev", dim) or re.fullmatch("[hk]?pa|mb|mbar|millibars?", unit):
        return None
    if re.fullmatch("m|met(er|re)s?", unit):
        return int(levels.argmin()) if levels.min() <= 10 else None
    if dim not in array.coords or not _is_vertical(array[dim]):
        return 0 if len(levels) == 1 else None
    if "sigma" in f"{dim} {about.get('standard_name')}":
        is_ground = (levels >= 0.99) & (levels <= 1)
    elif about.get("positive") == "up":
        is_ground = levels <= 1
    else:  # ECMWF counts from the top, and its GRIB has two coefficients for each edge of a level.
        is_ground = np.isin(levels, (0, array.attrs.get("GRIB_NV", 0) // 2 - 1, _ECMWF_LEVELS))
    return int(is_ground.argmax()) if is_ground.any() else None


def _angle(array: xr.DataArray, latitude: xr.DataArray, at_sites: Sampler) -> np.ndarray | None:
    standard = array.attrs.get("standard_name", "")
    if re.match("[xy]_wind|grid_", standard) or array.attrs.get("GRIB_uvRelativeToGrid"):
        along_x = array[latitude.dims[-1]].values
        return at_sites.angle + np.pi * (along_x[0] > along_x[-1])
    return None


def _seconds(moment: xr.DataArray) -> int:
    return int(moment.values.astype("datetime64[s]").astype(np.int64))
