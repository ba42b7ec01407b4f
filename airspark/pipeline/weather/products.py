"""What is asked of Open-Meteo, and how a reply becomes an outlook."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from typing import Any

import numpy as np
import pandas as pd

from airspark.air.calendar import DAY, HOUR, day_number, to_date
from airspark.air.outlook import TOTALS
from airspark.air.units import conversion
from airspark.store.outlooks import CELL

_WEATHER = {
    "temperature_2m": "temperature",
    "dew_point_2m": "dew_point",
    "relative_humidity_2m": "humidity",
    "surface_pressure": "pressure",
    "precipitation": "precipitation",
    "wind_speed_10m": "wind_speed",
    "wind_direction_10m": "wind_direction",
    "cloud_cover": "cloud_cover",
    "shortwave_radiation": "solar_radiation",
}
_MIXING = {"boundary_layer_height": "mixing_height"}  # past runs have only nulls for it
_CHEMISTRY = {
    "pm10": "pm10",
    "pm2_5": "pm25",
    "sulphur_dioxide": "so2",
    "nitrogen_dioxide": "no2",
    "ozone": "o3",
    "carbon_monoxide": "co",
}
RUN_DELAY_HOURS = 8  # some runs of the service's default mix appear 7.5 hours after their nominal time
REANALYSIS_DELAY_DAYS = 7
FIRST_PAST_RUN = day_number(date(2024, 1, 1))


@dataclass(frozen=True)
class Product:
    name: str
    host: str
    path: str
    variables: dict[str, str]  # the service's name: ours


FORECAST = Product("forecast", "api", "/v1/forecast", _WEATHER | _MIXING)
CHEMISTRY = Product("chemistry", "air-quality-api", "/v1/air-quality", _CHEMISTRY)
PAST_RUNS = Product("past runs", "previous-runs-api", "/v1/forecast", _WEATHER)
REANALYSIS = Product("reanalysis", "archive-api", "/v1/archive", _WEATHER | _MIXING)


@dataclass(frozen=True)
class Request:
    """Some days, in UTC, at some cells. Of past runs, those made each of `leads` days earlier."""

    product: Product
    cells: tuple[str, ...]
    days: range
    leads: tuple[int, ...] = (0,)

    @property
    def cost(self) -> float:
        """In the service's calls: each covers ten variables and two weeks at one place."""
        variables = len(self.product.variables) * len(self.leads)
        return len(self.cells) * max(1, variables / 10 * max(1, len(self.days) / 14))

    def query(self) -> dict[str, str]:
        latitudes, longitudes = zip(*(cell.removeprefix(CELL).split(",") for cell in self.cells), strict=True)
        return {
            "latitude": ",".join(latitudes),
            "longitude": ",".join(longitudes),
            "hourly": ",".join(_named(name, lead) for lead in self.leads for name in self.product.variables),
            "start_date": str(to_date(self.days[0])),
            "end_date": str(to_date(self.days[-1])),
            "timezone": "GMT",  # a named zone would get the offset of the day of the request
        }

    def rows(self, reply: Any, now: int) -> pd.DataFrame:
        """An outlook in the plain layout, in seconds of UTC. The latest runs count as issued `now`.

        Raises ValueError, KeyError or TypeError if `reply` is not what was asked for.
        """
        places: Sequence[dict] = reply if isinstance(reply, list) else [reply]
        pieces = [
            self._rows(place, lead, now).assign(site=cell)
            for cell, place in zip(self.cells, places, strict=True)
            for lead in self.leads
        ]
        rows = pd.concat([piece for piece in pieces if len(piece)] or pieces[:1], ignore_index=True)
        # The service fills a past run that is yet to be made from an older one.
        return rows[rows["issued"] <= now] if self.product is PAST_RUNS else rows

    def _rows(self, place: dict, lead: int, issued: int) -> pd.DataFrame:
        hourly = place["hourly"]
        stamps = np.array(hourly["time"], "datetime64[s]").astype(np.int64) - place["utc_offset_seconds"]
        columns = {}
        for theirs, ours in self.product.variables.items():
            values = np.array(hourly[name], float) if (name := _named(theirs, lead)) in hourly else np.nan
            if np.isfinite(values).any():
                if not conversion(ours, unit := place["hourly_units"][name]):
                    raise ValueError(f"{name} is in {unit!r}")
                # Rain and radiation are of the hour before their stamp, and the rest of the hour from it.
                columns[f"{ours} ({unit})"] = (
                    np.r_[values, np.nan] if ours in TOTALS else np.r_[np.nan, values]
                )
        time = np.r_[stamps[:1] - HOUR, stamps]
        available = {
            PAST_RUNS.name: time + HOUR - lead * DAY + RUN_DELAY_HOURS * HOUR,
            REANALYSIS.name: time + REANALYSIS_DELAY_DAYS * DAY,
        }
        rows = pd.DataFrame({"issued": available.get(self.product.name, issued), "time": time, "hours": 1})
        return rows.assign(**columns).dropna(subset=list(columns), how="all") if columns else rows[:0]


def _named(variable: str, lead: int) -> str:
    return f"{variable}_previous_day{lead}" if lead else variable
