"""Sites in towns, and the readings that the weather gives them."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import ArrayLike

from airspark.errors import InputError

CELL_KM = 700.0
SPEED_KM_PER_HOUR = 18.0
KNOT_HOURS = 6
SPELL_KNOTS = 5.0
MAX_SITES = 50_000
MAX_YEARS = 50
SITES_PER_TOWN = 4
TOWN_SPACING_KM = 80.0
TOWN_RADIUS_KM = 15.0
KM_PER_DEGREE = 111.0
# Pollution peaks this long after the air is at its stillest.
BUILD_UP_HOURS = 12


class Air(NamedTuple):
    """The state of the air at one place. Each series has mean 0 and variance 1."""

    stagnation: np.ndarray
    warmth: np.ndarray
    moisture: np.ndarray


def smooth_noise(random: np.random.Generator, length: int, width: float, more: ArrayLike = ()) -> np.ndarray:
    """Noise of variance 1 that stays alike for about `width` steps. `more` white noise makes it longer."""
    reach = int(3 * width)
    kernel = np.exp(-0.5 * (np.arange(-reach, reach + 1) / width) ** 2)
    white = np.append(random.standard_normal(length + 2 * reach), more)
    return np.convolve(white, kernel / np.linalg.norm(kernel), "valid")


class Atmosphere:
    """Random series at the corners of a coarse grid, blended between them and delayed eastward.

    `ahead` carries the same weather on for so many more hours.
    """

    def __init__(self, seed: int, hours: int, width_km: float, ahead: int = 0) -> None:
        self._seed, self._more = seed, -(-ahead // KNOT_HOURS)
        self._knots = np.arange(-24 - width_km / SPEED_KM_PER_HOUR, hours + KNOT_HOURS, KNOT_HOURS)
        self._knots = np.append(self._knots, self._knots[-1] + KNOT_HOURS * np.arange(1, self._more + 1))
        self._corners: dict[tuple[int, int], np.ndarray] = {}

    def at(self, east_km: float, north_km: float, hours: np.ndarray) -> Air:
        column, across = divmod(east_km / CELL_KM, 1)
        row, up = divmod(north_km / CELL_KM, 1)
        weights = np.outer([1 - across, across], [1 - up, up])
        weights /= np.linalg.norm(weights)
        blend = sum(weights[i, j] * self._corner(int(column) + i, int(row) + j) for i, j in np.ndindex(2, 2))
        upwind = hours - east_km / SPEED_KM_PER_HOUR
        return Air(*(np.interp(upwind, self._knots, series) for series in np.asarray(blend)))

    def _corner(self, column: int, row: int) -> np.ndarray:
        if (column, row) not in self._corners:
            random = np.random.default_rng([self._seed, 0, column, row])
            later = np.random.default_rng([self._seed, 4, column, row])
            ahead, length = later.normal(size=(len(Air._fields), self._more)), len(self._knots) - self._more
            series = [smooth_noise(random, length, SPELL_KNOTS, more) for more in ahead]
            self._corners[column, row] = np.array(series)
        return self._corners[column, row]


def observe(air: Air, winter: np.ndarray, afternoon: np.ndarray) -> dict[str, np.ndarray]:
    """A weather station's columns. `winter` and `afternoon` are cycles between -1 and 1."""
    temperature = 13 - 10 * winter + 4 * afternoon + 3.5 * air.warmth
    humidity = np.clip(64 + 14 * air.moisture - 10 * afternoon, 8, 100)
    return {
        "temperature": temperature.round(1),
        "humidity": humidity.round(),
        "pressure": (1014 + 6 * air.stagnation - 2 * air.moisture).round(1),
        "precipitation": np.maximum(air.moisture - 0.5 * air.stagnation - 1, 0).round(1),
        "wind_speed": np.exp(1 - 0.5 * air.stagnation + 0.2 * afternoon).round(1),
        "wind_direction": (270 + 50 * air.warmth + 30 * air.stagnation).round() % 360,
    }


class Climate(NamedTuple):
    """A pollutant's typical level, and how its logarithm answers to each driver."""

    column: str
    decimals: int
    level: float
    stagnation: float
    winter: float
    afternoon: float
    washout: float


CLIMATES = {
    "pm10": Climate("pm10", 0, 62, 0.55, 0.15, -0.1, 0.6),
    "pm25": Climate("pm25", 1, 14, 0.6, 0.25, -0.15, 0.5),
    "so2": Climate("so2_ppb", 1, 20, 0.6, 0.2, 0.1, 0.4),
    "no2": Climate("no2_ppb", 1, 35, 0.35, 0.2, -0.2, 0.1),
    "o3": Climate("o3_ppb", 0, 40, 0.22, -0.25, 0.3, 0.2),
    "co": Climate("co_ppm", 2, 0.8, 0.5, 0.3, -0.2, 0.0),
}


@dataclass(frozen=True)
class Network:
    """A seeded network whose last day is `end`. The same fields always give the same readings."""

    sites: int
    years: float
    daily: bool = False
    seed: int = 0
    end: date = date(2024, 12, 31)
    pollutants: tuple[str, ...] = ("pm10", "pm25")

    def __post_init__(self) -> None:
        if not 1 <= self.sites <= MAX_SITES:
            raise InputError(f"--sites must be from 1 to {MAX_SITES:,}, not {self.sites:,}")
        if not 1 / 365 <= self.years <= MAX_YEARS:
            raise InputError(f"--years must be from one day to {MAX_YEARS}, not {self.years}")
        if self.seed < 0:
            raise InputError(f"--seed must not be negative: {self.seed}")

    @property
    def days(self) -> int:
        return round(self.years * 365.25)

    @property
    def step_hours(self) -> int:
        return 24 if self.daily else 1

    @property
    def rows_per_site(self) -> int:
        return self.days * 24 // self.step_hours

    def table(self) -> pa.Table:
        """The whole network in the plain layout, in memory."""
        return pa.concat_tables(self.site_tables())

    def site_tables(self) -> Iterator[pa.Table]:
        """One table in the plain layout per site."""
        step = self.step_hours
        hours = np.arange(self.rows_per_site) * step
        times = np.datetime64(self.end, "h") + 24 - step - hours[::-1]
        winter, afternoon = cycles(times, hours, self.daily)
        clock = {"date": times.astype("datetime64[D]")} if self.daily else {"time": times.astype("M8[s]")}
        columns = {name: CLIMATES[name].column for name in self.pollutants}
        places = self.places()
        atmosphere = Atmosphere(self.seed, hours[-1] + step, places[:, 0].max())
        for index, (east, north) in enumerate(places):
            weather = observe(atmosphere.at(east, north, hours + step / 2), winter, afternoon)
            stillness = atmosphere.at(east, north, hours + step / 2 - BUILD_UP_HOURS).stagnation
            drivers = np.array([stillness, winter, afternoon, -weather["precipitation"]])
            site = pa.repeat(self.site_name(index), len(hours))
            readings = {column: self._readings(index, name, drivers) for name, column in columns.items()}
            latitude = pa.repeat(round(30 + north / KM_PER_DEGREE, 4), len(hours))
            longitude = pa.repeat(round(-120 + east / (0.8 * KM_PER_DEGREE), 4), len(hours))
            position = {"latitude": latitude, "longitude": longitude}
            yield pa.table({"site": site} | clock | readings | weather | position)

    @staticmethod
    def site_name(index: int) -> str:
        return f"simulated-{index + 1:04d}"

    def places(self) -> np.ndarray:
        """Kilometres east and north of the region's corner. More sites make it larger, not denser."""
        random = np.random.default_rng([self.seed, 1])
        towns = -(-self.sites // SITES_PER_TOWN)
        centres = random.uniform(0, TOWN_SPACING_KM * np.sqrt(towns), (towns, 2))
        offsets = random.uniform(0, 2 * TOWN_RADIUS_KM, (self.sites, 2))
        return centres.repeat(SITES_PER_TOWN, axis=0)[: self.sites] + offsets

    def _readings(self, site: int, pollutant: str, drivers: np.ndarray) -> pa.Array:
        climate = CLIMATES[pollutant]
        random = np.random.default_rng([self.seed, 2, site, list(CLIMATES).index(pollutant)])
        rows = drivers.shape[1]
        per_day = 1 if self.daily else 24
        response = np.array([climate.stagnation, climate.winter, climate.afternoon, climate.washout])
        local = 0.3 * random.normal() + 0.3 * smooth_noise(random, rows, 0.5 * per_day)
        noise = climate.stagnation * (local + 0.2 * random.standard_normal(rows))
        values = climate.level * np.exp(response @ drivers + noise)
        return pa.array(values.round(climate.decimals), mask=_gaps(random, rows, per_day))


def cycles(times: np.ndarray, hours: np.ndarray, daily: bool) -> tuple[np.ndarray, np.ndarray]:
    """The cycles of winter and of the afternoon, from -1 to 1. `hours` start at a midnight."""
    day_of_year = (times - times.astype("datetime64[Y]")).astype(int) / 24
    winter = np.cos(2 * np.pi * (day_of_year - 15) / 365.25)
    return winter, np.zeros(len(hours)) if daily else np.cos(2 * np.pi * (hours - 15) / 24)


def _gaps(random: np.random.Generator, rows: int, per_day: int) -> np.ndarray:
    """Single lost readings, and about two outages a year. The last two days are whole."""
    missing = random.random(rows) < 0.01
    for start in random.integers(0, rows, random.poisson(2 * rows / per_day / 365)):
        missing[start : start + per_day * random.integers(1, 10)] = True
    missing[-2 * per_day :] = False
    return missing
