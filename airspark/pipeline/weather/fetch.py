"""Bringing the store's folder of weather up to date. Each reply becomes an ordinary outlook file."""

import uuid
from collections.abc import Sequence
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pyarrow as pa

from airspark.air.calendar import DAY, HOUR, to_date
from airspark.config import Settings
from airspark.console import notice
from airspark.errors import InputError
from airspark.pipeline import clock
from airspark.pipeline.weather.client import Client, LimitError, NotInPlanError, ServiceError
from airspark.pipeline.weather.plan import SETTLED_DAYS, FetchIndex, plan
from airspark.pipeline.weather.products import REANALYSIS, Request
from airspark.readers.zones import standard_offsets
from airspark.store.files import read_bytes, write_bytes, write_table
from airspark.store.outlooks import cell_name
from airspark.store.readings import Readings

INDEX = "_index.json"
RECENT_DAYS = 30  # a forecast corrects the outlook by its recent errors
HISTORY_SHARE = 0.9  # of the free calls, so that the past leaves some for the next night


def fetch_weather(
    readings: Readings,
    settings: Settings,
    issue_day: int | None = None,
    first_issue_day: int | None = None,
    trains: bool = True,
) -> list[str]:
    """Fetch what `[weather]` needs for the issue days from `first_issue_day` to `issue_day`.

    Both are by default the readings' last day. Only a job that `trains` needs the years before.
    Returns warnings: no fault of the service raises.
    """
    ends = [day for each in readings.deliveries for day in (each.first_day, each.last_day) if day is not None]
    if settings.weather is None or not ends:
        return []
    if not settings.timezone:
        raise InputError('`[weather]` needs the network\'s time zone, as in timezone = "Europe/Madrid"')
    cells, warnings = _cells(readings.sites)
    issue_day = max(ends) if issue_day is None else issue_day
    back = round(settings.history_years * 365.25) if trains else RECENT_DAYS
    first_day = max(min(ends) - 1, (first_issue_day or issue_day) - back)
    local = np.array([issue_day * DAY + settings.issue_hour * HOUR])
    issue_time = int((local - standard_offsets(local, ZoneInfo(settings.timezone)))[0])
    index = _read_index(settings.weather_folder)
    requests = plan(index, cells, first_day, issue_day, issue_time, _now(), settings)
    if requests:
        notice(f"Asking Open-Meteo for the weather at {len(cells):,} places, in {len(requests):,} requests.")
    client = Client(settings.weather, index.calls)
    return warnings + _fetch(client, requests, index, settings.weather_folder, issue_time)


def _cells(sites: pd.DataFrame) -> tuple[list[str], list[str]]:
    placed = sites.dropna(subset=["latitude", "longitude"])
    if placed.empty:
        raise InputError(
            "`[weather]` needs the sites' `latitude` and `longitude`: give them in the sites table"
        )
    others = sites["site"].drop(placed.index).tolist()
    named = ", ".join(others[:5]) + (f" and {len(others) - 5:,} more" if len(others) > 5 else "")
    warnings = [f"No weather is fetched for sites with no position: {named}."] if others else []
    return sorted(set(map(cell_name, placed["latitude"], placed["longitude"]))), warnings


def _fetch(
    client: Client, requests: Sequence[Request], index: FetchIndex, folder: str, issue_time: int
) -> list[str]:
    faults: dict[str, list[str]] = {}  # what went wrong: with which products
    ended: set[str] = set()
    for request in requests:
        name = request.product.name
        if name in ended:
            continue
        is_tonights = request.product is not REANALYSIS and request.days.stop * DAY > issue_time
        try:
            rows = _rows(client, request, 1 if is_tonights else HISTORY_SHARE)
            if len(rows):
                _keep(rows, request, index, folder)
            elif is_tonights:
                faults.setdefault("it has only nulls", []).append(name)
            elif request.days.stop < _now() // DAY - SETTLED_DAYS:
                notice(f"Open-Meteo has no {name} before {to_date(request.days.stop)}.")
                ended.add(name)  # its archive starts later
        except NotInPlanError:
            notice(f"Your Open-Meteo plan has no {name}, so training uses the forecasts fetched each night.")
            ended.add(name)
        except LimitError as error:
            faults.setdefault(str(error), []).append(
                "weather for tonight" if is_tonights else "older weather"
            )
            break
        except ServiceError as error:
            faults.setdefault(str(error), []).append(name)
            ended.add(name)
        finally:
            # After every request, so that a run that is killed has lost one at most.
            write_bytes(f"{folder}/{INDEX}", index.model_dump_json().encode())
    return [
        f"Open-Meteo gave no {' or '.join(dict.fromkeys(names))} ({fault}). Forecasts use what was fetched "
        "before, or do without; the next run asks again."
        for fault, names in faults.items()
    ]


def _rows(client: Client, request: Request, share: float) -> pd.DataFrame:
    reply = client.get(request, share)
    try:
        return request.rows(reply, _now())
    except (ValueError, KeyError, TypeError) as error:
        raise ServiceError(f"its reply is not what was asked for: {error!r:.100}") from None


def _keep(rows: pd.DataFrame, request: Request, index: FetchIndex, folder: str) -> None:
    stamps = {name: pd.to_datetime(rows[name], unit="s", utc=True) for name in ("issued", "time")}
    name = f"{request.product.name.replace(' ', '-')}-{to_date(request.days[0])}-{uuid.uuid4().hex[:8]}"
    write_table(f"{folder}/{name}.parquet", pa.Table.from_pandas(rows.assign(**stamps), preserve_index=False))
    own = rows[rows["time"] % DAY < DAY - HOUR]  # the last hour's rain comes with the next day
    days = (own["time"] // DAY).groupby(own["site"]).unique()
    for cell in request.cells:
        index.add(request, cell, set(days.get(cell, ())), _now())


def _read_index(folder: str) -> FetchIndex:
    try:
        return FetchIndex.model_validate_json(read_bytes(f"{folder}/{INDEX}"))
    except (FileNotFoundError, ValueError):
        return FetchIndex()  # a damaged one costs only a second fetch


def _now() -> int:
    return int(clock.now().timestamp())
