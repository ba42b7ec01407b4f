"""What is known of each pollutant and weather variable. docs/architecture.md shows how to add a pollutant."""

from typing import TYPE_CHECKING, Literal, NamedTuple

import numpy as np
from pydantic import BaseModel

from airspark.air.data_files import read_data


class Limits(NamedTuple):
    """A pollutant's levels, between which the checks of its readings do nothing."""

    trace: float  # a feed in too large a unit lies below this
    unclean: float  # air at this level is clear of any instrument's floor
    high: float  # a flat top or a fault code is at least this
    hourly_spike: float
    daily_spike: float
    extreme: float  # a feed in too small a unit lies above this
    has_plumes: bool = False
    codes: tuple[float, ...] = ()  # the fault codes, once the unit is known

    def without_codes(self, values: np.ndarray) -> np.ndarray:
        return np.where(np.isin(values, self.codes), np.nan, values)


class Variable(BaseModel, frozen=True, extra="forbid"):
    """A table of weather.toml, and what pollutants share with one."""

    quantity: str = "mass"  # whose units, in units.toml, it is given in
    outlook_only: bool = False
    # Wide on purpose: smoke, dust storms and volcanic plumes are kept, and so is noise around zero.
    possible: tuple[float, float]
    steady: tuple[float, float] = (0, 0)  # the range in which real values may stay the same for long
    # How many times above and below its usual level no real outlook lies.
    outlook_range: tuple[float, float] = (np.nan, np.nan)

    epa_codes: tuple[str, ...] = ()  # where one instrument reports under two, the first is preferred
    grib_names: tuple[str, ...] = ()  # ECMWF's and NOAA's short names, which their NetCDF files share
    cf_name: str | None = None  # a pattern for its standard name in NetCDF
    open_meteo: str | None = None


class Species(Variable, frozen=True):
    """A table of pollutants.toml: all that is known of one, apart from a standard's bands."""

    label: str  # for people
    aliases: tuple[str, ...] = ()  # its other names in files, in lower case without spaces or punctuation
    molar_mass: float | None = None  # of a gas
    possible_ppb: tuple[float, float] = (-25, 200_000)
    limits: Limits
    outlook_range: tuple[float, float] = (500, 200)  # smoke and plumes reach very far
    eea_code: str | None = None
    wmo_code: int | None = None  # in GRIB's table 4.230

    # A pollutant that a standard leaves out is still read, because it helps to forecast the others.
    unit: Literal["ug/m3", "mg/m3"] = "ug/m3"
    statistic: Literal["mean", "highest hour", "highest 8 hours"] = "mean"
    second_hours: Literal[1, 24] | None = None  # of the daily value that some indices' second scale takes
    # FAIRMODE's relative uncertainty, its reference value, and the share that does not grow with the level.
    uncertainty: tuple[float, float, float] | None = None


SPECIES = {name: Species(**table) for name, table in read_data("air/pollutants.toml").items()}
WEATHER_VARIABLES = {name: Variable(**table) for name, table in read_data("air/weather.toml").items()}
KNOWN = {**SPECIES, **WEATHER_VARIABLES}
POLLUTANTS = tuple(SPECIES)
MOLAR_MASS = {name: species.molar_mass for name, species in SPECIES.items() if species.molar_mass}
GASES = tuple(MOLAR_MASS)
SECOND_HOURS = {name: species.second_hours for name, species in SPECIES.items() if species.second_hours}

if TYPE_CHECKING:
    Pollutant = str
else:
    Pollutant = Literal[POLLUTANTS]
