"""Calling Open-Meteo: what is asked, within which limits, and how a reply becomes an outlook."""

import io
import json
import os
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import date
from http.client import HTTPException
from time import sleep
from typing import Any, NamedTuple
from urllib.error import HTTPError
from urllib.parse import urlencode
from urllib.request import urlopen

import numpy as np
import pandas as pd

from airspark.air.calendar import DAY, HOUR, day_number, to_date
from airspark.air.outlook import TOTALS
from airspark.air.pollutants import SPECIES, WEATHER_VARIABLES
from airspark.air.units import conversion
from airspark.config import WeatherSettings
from airspark.ingest import clock
from airspark.readers.sources import watched
from airspark.store.readings import CELL

_WEATHER = {each.open_meteo: name for name, each in WEATHER_VARIABLES.items() if each.open_meteo}
_MIXING = {"boundary_layer_height": _WEATHER.pop("boundary_layer_height")}  # past runs have only nulls for it
_CHEMISTRY = {species.open_meteo: name for name, species in SPECIES.items() if species.open_meteo}
RUN_DELAY_HOURS = 8  # some runs of the service's default mix appear 7.5 hours after their nominal time
REANALYSIS_DELAY_DAYS = 7
FIRST_PAST_RUN = day_number(date(2024, 1, 1))

KEY_VARIABLE = "OPEN_METEO_API_KEY"  # not a setting, since each model version records its config
MINUTE = 60
FREE_CALLS = {MINUTE: 600, HOUR: 5_000, DAY: 10_000}
RETRY_SECONDS = (1, 4)
TIMEOUT_SECONDS = 60
MAX_REPLY_BYTES = 100 << 20


class ServiceError(Exception):
    """The service gave no usable reply."""


class LimitError(ServiceError):
    """The calls of this hour or day are spent."""


class NotInPlanError(ServiceError):
    """The key's plan does not include the product."""


class Product(NamedTuple):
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

        Raises ServiceError if `reply` is not what was asked for.
        """
        places: Sequence[dict] = reply if isinstance(reply, list) else [reply]
        try:
            pieces = [
                self._rows(place, lead, now).assign(site=cell)
                for cell, place in zip(self.cells, places, strict=True)
                for lead in self.leads
            ]
        except (ValueError, KeyError, TypeError) as error:
            raise ServiceError(f"its reply is not what was asked for: {error!r:.100}") from None
        rows = pd.concat([piece for piece in pieces if len(piece)] or pieces[:1], ignore_index=True)
        # The service fills a past run that is yet to be made from an older one.
        return rows[rows["issued"] <= now] if self.product is PAST_RUNS else rows

    def _rows(self, place: dict, lead: int, issued: int) -> pd.DataFrame:
        hourly = place["hourly"]
        stamps = np.array(hourly["time"], "datetime64[s]").astype(np.int64) - place["utc_offset_seconds"]
        columns = {}
        for theirs, ours in self.product.variables.items():
            name = _named(theirs, lead)
            values = np.array(hourly.get(name, ()), float)
            if np.isfinite(values).any():
                if not conversion(ours, unit := place["hourly_units"][name]):
                    raise ValueError(f"{name} is in {unit!r}")
                # Rain and radiation are of the hour before their stamp, and the rest of the hour from it.
                columns[f"{ours} ({unit})"] = np.insert(values, len(values) if ours in TOTALS else 0, np.nan)
        time = np.r_[stamps[:1] - HOUR, stamps]
        available = {
            PAST_RUNS.name: time + HOUR - lead * DAY + RUN_DELAY_HOURS * HOUR,
            REANALYSIS.name: time + REANALYSIS_DELAY_DAYS * DAY,
        }
        rows = pd.DataFrame({"issued": available.get(self.product.name, issued), "time": time, "hours": 1})
        return rows.assign(**columns).dropna(subset=list(columns), how="all") if columns else rows[:0]


def _named(variable: str, lead: int) -> str:
    return f"{variable}_previous_day{lead}" if lead else variable


class Client:
    """`calls` has the time and cost of the last day's requests, and is added to."""

    def __init__(self, settings: WeatherSettings, calls: list[tuple[float, float]]) -> None:
        self.url, self.calls = settings.url, calls
        self.key = "" if settings.url else os.environ.get(KEY_VARIABLE, "").strip()
        self.limited = not (self.url or self.key) if settings.free_limits is None else settings.free_limits
        self._waits = list(RETRY_SECONDS)

    def address(self, request: Request) -> str:
        host = f"https://{'customer-' * bool(self.key)}{request.product.host}.open-meteo.com"
        query = request.query() | ({"apikey": self.key} if self.key else {})
        return f"{(self.url or host).rstrip('/')}{request.product.path}?{urlencode(query, safe=',')}"

    def get(self, request: Request, share: float = 1.0) -> Any:
        """The reply's JSON. The request may take the hour's and the day's calls up to this `share`."""
        while True:
            self._spend(request.cost, share)
            try:
                content = _read_json(lambda: urlopen(self.address(request), timeout=TIMEOUT_SECONDS))
                self._waits = list(RETRY_SECONDS)
                return content
            except HTTPError as error:
                if error.code == 403 and self.key and request.product in (PAST_RUNS, REANALYSIS):
                    raise NotInPlanError from None
                fault, wait = self._refusal(error)
            except (OSError, HTTPException) as error:
                fault, wait = str(getattr(error, "reason", error)), 0
            except ValueError:
                fault, wait = "its reply is not JSON", 0
            # Only a success renews the retries, so that an outage is not waited out for every product.
            if not self._waits:
                raise ServiceError(fault)
            sleep(max(wait, self._waits.pop(0)))

    def _refusal(self, error: HTTPError) -> tuple[str, int]:
        """What the service said, and the least wait before another try. Raises if that would not help."""
        try:
            reason = str(_read_json(lambda: error)["reason"])
        except (ValueError, KeyError, TypeError, OSError, HTTPException):
            reason = error.reason
        without_key = reason.replace(self.key, "...") if self.key else reason
        fault = f"status {error.code}, {without_key}"[:200].rstrip(".")
        asked = error.headers.get("Retry-After", "")
        wait = int(asked) if asked.isdecimal() else MINUTE * ("minute" in reason.lower())
        if error.code == 429 and (wait > 2 * MINUTE or re.search("hourly|daily|monthly", reason.lower())):
            raise LimitError(fault)
        if error.code < 500 and error.code != 429:
            raise ServiceError(fault)
        return fault, min(wait, 2 * MINUTE)

    def _spend(self, cost: float, share: float) -> None:
        now = clock.now().timestamp()
        self.calls[:] = [(at, spent) for at, spent in self.calls if at > now - DAY]

        def is_over(span: int, limit: float) -> bool:
            return self.limited and cost + sum(spent for at, spent in self.calls if at > now - span) > limit

        for span, name in ((HOUR, "hour"), (DAY, "day")):
            if is_over(span, share * FREE_CALLS[span]):
                raise LimitError(f"the {name}'s free calls are spent")
        if is_over(MINUTE, FREE_CALLS[MINUTE]):
            sleep(min(MINUTE, self.calls[-1][0] + MINUTE - now) + 1)
        self.calls.append((clock.now().timestamp(), cost))


def _read_json(open_reply: Callable[[], Any]) -> Any:
    body = io.BytesIO()

    def read(_: object) -> None:
        with open_reply() as reply:
            while body.tell() < MAX_REPLY_BYTES and (block := reply.read1(1 << 20)):
                body.write(block)

    watched(read, body.tell, TIMEOUT_SECONDS)
    return json.loads(body.getvalue())
