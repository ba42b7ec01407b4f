"""The table of pollutants. docs/architecture.md shows how to add one."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal, NamedTuple

import numpy as np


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


@dataclass(frozen=True, kw_only=True)
class Species:
    """All that is known of one pollutant, apart from a standard's bands. Levels are in ug/m3."""

    label: str  # for people
    aliases: tuple[str, ...] = ()  # its other names in files, in lower case without spaces or punctuation
    molar_mass: float | None = None  # of a gas
    # Wide on purpose: smoke, dust storms and volcanic plumes are kept, and so is noise around zero.
    possible: tuple[float, float]
    possible_ppb: tuple[float, float] = (-25, 200_000)
    limits: Limits
    # How many times above and below its usual level no real outlook lies. Smoke and plumes reach very far.
    outlook_range: tuple[float, float] = (500, 200)

    # A pollutant that a standard leaves out is still read, because it helps to forecast the others.
    unit: Literal["ug/m3", "mg/m3"] = "ug/m3"
    statistic: Literal["mean", "highest hour", "highest 8 hours"] = "mean"
    second_hours: Literal[1, 24] | None = None  # of the daily value that some indices' second scale takes
    # FAIRMODE's relative uncertainty, its reference value, and the share that does not grow with the level.
    uncertainty: tuple[float, float, float] | None = None

    epa_codes: tuple[str, ...] = ()  # where one instrument reports under two, the first is preferred
    eea_code: str | None = None
    wmo_code: int | None = None  # in GRIB's table 4.230
    grib_names: tuple[str, ...] = ()  # ECMWF's and NOAA's short names, which their NetCDF files share
    cf_name: str | None = None  # a pattern for what follows `mass_concentration_of_` in NetCDF
    open_meteo: str | None = None


SPECIES = {
    "pm10": Species(
        label="PM10",
        possible=(-25, 60_000),
        # The daily spikes of particles are wide, because a day of smoke has no next hour to vouch for it.
        limits=Limits(1, 20, 50, 120, 2_000, 1_000),
        uncertainty=(0.28, 50.0, 0.25),
        epa_codes=("81102",), eea_code="5", wmo_code=40008, grib_names=("pm10", "pmtc"),
        cf_name="pm10_((ambient_|dry_)?aerosol.*|in_air)", open_meteo="pm10",
    ),
    "pm25": Species(
        label="PM2.5",
        possible=(-25, 10_000),
        limits=Limits(1, 15, 35, 80, 1_000, 1_000),
        uncertainty=(0.36, 25.0, 0.5),
        epa_codes=("88101", "88502"), eea_code="6001", wmo_code=40009, grib_names=("pm2p5", "pmtf"),
        cf_name="pm2p5_((ambient_|dry_)?aerosol.*|in_air)", open_meteo="pm2_5",
    ),
    "so2": Species(
        label="SO2", aliases=("sulfurdioxide", "sulphurdioxide"), molar_mass=64.066,
        possible=(-50, 90_000), possible_ppb=(-25, 50_000),
        # Wide, because a plume at one site for one hour is its nature.
        limits=Limits(0.2, np.inf, 100, 1_300, 13_000, 5_000, has_plumes=True),
        statistic="highest hour", second_hours=24,
        epa_codes=("42401",), eea_code="1", wmo_code=8, grib_names=("so2",),
        cf_name="sulfur_dioxide_in_air", open_meteo="sulphur_dioxide",
    ),
    "no2": Species(
        label="NO2", aliases=("nitrogendioxide",), molar_mass=46.0055,
        possible=(-50, 8_000), possible_ppb=(-25, 4_000),
        limits=Limits(1, 50, 100, 300, 800, 1_000), outlook_range=(30, 100),
        statistic="highest hour", uncertainty=(0.24, 200.0, 0.2),
        epa_codes=("42602",), eea_code="8", wmo_code=5, grib_names=("no2",),
        cf_name="nitrogen_dioxide_in_air", open_meteo="nitrogen_dioxide",
    ),
    "o3": Species(
        label="Ozone", aliases=("ozone",), molar_mass=47.9982,
        possible=(-50, 1_800), possible_ppb=(-25, 900),
        limits=Limits(1, 90, 120, 250, 500, 1_000), outlook_range=(5, 100),
        statistic="highest 8 hours", second_hours=1, uncertainty=(0.18, 120.0, 0.79),
        epa_codes=("44201",), eea_code="7", wmo_code=0, grib_names=("go3", "ozcon"),
        cf_name="ozone_in_air", open_meteo="ozone",
    ),
    "co": Species(
        label="CO", aliases=("carbonmonoxide",), molar_mass=28.0101,
        possible=(-900, 230_000), possible_ppb=(-900, 200_000),
        limits=Limits(20, 1_500, 4_000, 8_000, 25_000, 50_000),
        unit="mg/m3", statistic="highest 8 hours",
        epa_codes=("42101",), eea_code="10", wmo_code=4, grib_names=("co",),
        cf_name="carbon_monoxide_in_air", open_meteo="carbon_monoxide",
    ),
}  # fmt: skip

POLLUTANTS = tuple(SPECIES)
MOLAR_MASS = {name: species.molar_mass for name, species in SPECIES.items() if species.molar_mass}
GASES = tuple(MOLAR_MASS)
SECOND_HOURS = {name: species.second_hours for name, species in SPECIES.items() if species.second_hours}

if TYPE_CHECKING:
    Pollutant = str
else:
    Pollutant = Literal[POLLUTANTS]
