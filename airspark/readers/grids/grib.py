"""GRIB files, a message at a time, through ecCodes."""

from collections.abc import Iterator
from datetime import datetime
from typing import IO, Any

import eccodes
import numpy as np

from airspark.air.calendar import EPOCH
from airspark.air.pollutants import SPECIES
from airspark.errors import InputError
from airspark.readers.grids.fields import BY_SHORT_NAME, USUAL_DELAY_HOURS, Field, Sampler, sampler

_NOAA = "kwbc"
NOAA_DELAY_HOURS = 6
# By discipline, category and number, what ecCodes may have no short name for.
_NOAA_MIXING_HEIGHT, _MASS_DENSITY = (0, 3, 196), (0, 20, 0)
_CONSTITUENTS = {species.wmo_code: name for name, species in SPECIES.items() if species.wmo_code is not None}
_TOTAL_AEROSOL = 62000  # GEFS-Aerosols also gives its dust and sea salt, under the same short names
_GROUND = ("surface", "entireAtmosphere", "atmosphere", "atmosphereSingleLayer")
_SECONDS = 13  # as a unit of steps
_KEPT_GRIDS = 8
_samplers: dict[tuple[str, bytes], Sampler] = {}  # a run's files share their grid, which is slow to search


def read_grib(file: IO[bytes], sites: np.ndarray) -> Iterator[Field]:
    """The surface fields that are known, at the `sites`."""
    eccodes.codes_grib_multi_support_on()  # NOAA packs a wind's two components in one message
    try:
        with open(file.name, "rb") as own:  # ecCodes reads by descriptor, past Python's buffer
            eccodes.codes_grib_multi_support_reset_file(own)
            while (message := eccodes.codes_grib_new_from_file(own)) is not None:
                try:
                    if field := _field(message, sites):
                        yield field
                finally:
                    eccodes.codes_release(message)
    except eccodes.GribInternalError as error:
        raise InputError(f"it cannot be read as GRIB: {error}") from None
    finally:
        eccodes.codes_grib_multi_support_off()


def _field(message: int, sites: np.ndarray) -> Field | None:
    def get(key: str, kind: type | None = None) -> Any:
        return eccodes.codes_get(message, key, kind) if eccodes.codes_is_defined(message, key) else None

    variable, unit = BY_SHORT_NAME.get(get("shortName")), get("units")
    parameter = tuple(get(key, int) for key in ("discipline", "parameterCategory", "parameterNumber"))
    if get("centre") == _NOAA and parameter == _NOAA_MIXING_HEIGHT:
        variable, unit = "mixing_height", "m"
    elif parameter == _MASS_DENSITY and not variable:
        variable, unit = _CONSTITUENTS.get(get("constituentType", int)), "kg m-3"
    if get("shortName") in ("pmtf", "pmtc") and get("aerosolType", int) not in (None, _TOTAL_AEROSOL):
        return None
    step_type = get("stepType")
    if not variable or step_type not in ("instant", "accum", "avg") or not _is_near_ground(get):
        return None
    if get("alternativeRowScanning") or get("jPointsAreConsecutive"):
        raise InputError("its points do not run row by row in one direction; rewrite it with wgrib2 or cdo")
    issued, time = (_seconds(get(f"{name}Date"), get(f"{name}Time")) for name in ("data", "validity"))
    since = None
    if step_type != "instant":
        eccodes.codes_set(message, "stepUnits", _SECONDS)
        since = issued + get("startStep", int)
    elif variable == "precipitation" or unit.startswith("J"):
        since = issued  # ECMWF's first edition calls its running totals instantaneous
    eccodes.codes_set(message, "missingValue", 1e30)
    values, at_sites = eccodes.codes_get_values(message), _sampler(message, sites)
    follows_grid = (
        variable.endswith("_wind") and get("uvRelativeToGrid") and not get("gridType").endswith("_gg")
    )
    return Field(
        variable,
        unit,
        at_sites(np.where(values == 1e30, np.nan, values)),
        issued,
        time,
        since,
        step_type == "avg",
        at_sites.angle + np.pi * get("iScansNegatively") if follows_grid else None,
        NOAA_DELAY_HOURS if get("centre") == _NOAA else USUAL_DELAY_HOURS,
    )


def _is_near_ground(get: Any) -> bool:
    kind, level = get("typeOfLevel"), get("level")
    if kind == "hybrid":  # ECMWF counts its levels from the top
        return level == (1 if get("centre") == _NOAA else get("NV") // 2 - 1)
    return kind in _GROUND or (kind, level) == ("sigma", 1) or (kind == "heightAboveGround" and level <= 10)


def _sampler(message: int, sites: np.ndarray) -> Sampler:
    key = eccodes.codes_get(message, "md5GridSection"), sites.tobytes()
    if key not in _samplers:
        if len(_samplers) == _KEPT_GRIDS:
            _samplers.clear()
        positions = [eccodes.codes_get_array(message, name) for name in ("latitudes", "longitudes")]
        if eccodes.codes_is_defined(message, "Ni") and not eccodes.codes_is_missing(message, "Ni"):
            positions = [each.reshape(-1, eccodes.codes_get(message, "Ni")) for each in positions]
        _samplers[key] = sampler(positions[0], positions[1], sites)
    return _samplers[key]


def _seconds(day: int, clock: int) -> int:
    return int((datetime.strptime(f"{day}{clock:04}", "%Y%m%d%H%M") - EPOCH).total_seconds())
