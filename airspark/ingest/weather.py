"""Bringing the store's folder of weather up to date. Each reply becomes an ordinary outlook file."""

import math
import uuid
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pyarrow as pa
from pydantic import BaseModel

from airspark.air.calendar import DAY, HOUR, to_date
from airspark.config import Settings
from airspark.console import named, notice
from airspark.errors import InputError
from airspark.ingest import clock, open_meteo
from airspark.ingest.open_meteo import CHEMISTRY, FORECAST, PAST_RUNS, REANALYSIS, Client, Request
from airspark.readers.times import standard_offsets
from airspark.store.files import read_bytes, write_bytes, write_table
from airspark.store.readings import Readings, cell_name

REQUEST_DAYS = 98
REQUEST_CELLS = 50
REQUEST_COST = 300
CHEMISTRY_DAYS = 4  # CAMS forecasts this far beyond today
SETTLED_DAYS = 14  # an older day that has only nulls will keep them
INDEX = "_index.json"
RECENT_DAYS = 30  # a forecast corrects the outlook by its recent errors
HISTORY_SHARE = 0.9  # of the free calls, so that the past leaves some for the next night


class FetchIndex(BaseModel):
    """What has been fetched, by product and cell, and what it cost."""

    days: dict[str, list[tuple[int, int]]] = {}  # from, and up to, of those that can no longer change
    latest: dict[str, int] = {}  # when the others were last fetched
    calls: list[tuple[float, float]] = []

    def held(self, request: Request, cell: str) -> set[int]:
        return {day for span in self.days.get(_key(request, cell), ()) for day in range(*span)}

    def add(self, request: Request, cell: str, with_values: set[int], now: int) -> None:
        final = range(_first_open_day(request, now))
        days = [day for day in request.days if day in with_values or day < now // DAY - SETTLED_DAYS]
        if held := self.held(request, cell) | {day for day in days if day in final}:
            self.days[_key(request, cell)] = [(span.start, span.stop) for span in _spans(held)]
        if with_values and request.days[-1] not in final:
            self.latest[_key(request, cell)] = now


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
    try:
        index = FetchIndex.model_validate_json(read_bytes(f"{settings.weather_folder}/{INDEX}"))
    except (FileNotFoundError, ValueError):
        index = FetchIndex()  # a damaged one costs only a second fetch
    requests = plan(index, cells, first_day, issue_day, issue_time, _now(), settings)
    if requests:
        notice(f"Asking Open-Meteo for the weather at {len(cells):,} places, in {len(requests):,} requests.")
    client = Client(settings.weather, index.calls)
    return warnings + _fetch(client, requests, index, settings.weather_folder, issue_time)


def plan(
    index: FetchIndex,
    cells: Sequence[str],
    first_day: int,
    issue_day: int,
    issue_time: int,
    now: int,
    settings: Settings,
) -> list[Request]:
    """The night's own requests, then the past back to `first_day`, newest first. Times are UTC seconds."""
    assert settings.weather
    today, last_day = now // DAY, issue_day + settings.horizons + 1
    # Enough days back that the last hour to be forecast has a run that was available at the issue time.
    ahead = 24 - settings.issue_hour + 24 * settings.horizons + open_meteo.RUN_DELAY_HOURS
    past = Request(PAST_RUNS, (), range(0), tuple(range(1, min(7, math.ceil(ahead / 24)) + 1)))
    open_day = _first_open_day(past, now)
    tonight = [replace(past, days=range(open_day, min(last_day, today + 8) + 1))]
    if now - issue_time < DAY:
        # A day further, since a fetch after the issue time serves only the next night.
        days = range(today - 1, min(last_day, today + 8) + 2)
        tonight.append(Request(FORECAST, (), days))
        tonight += [Request(CHEMISTRY, (), days[: CHEMISTRY_DAYS + 2])] * settings.weather.chemistry
    due = issue_time if now >= issue_time else now - HOUR
    requests = []
    for request in (each for each in tonight if each.days):
        stale = [cell for cell in cells if index.latest.get(_key(request, cell), 0) < due]
        requests += _by_cells(request, stale)
    analysed = range(first_day, min(last_day, today - open_meteo.REANALYSIS_DELAY_DAYS) + 1)
    settled = range(max(first_day, open_meteo.FIRST_PAST_RUN), min(last_day + 1, open_day))
    history = replace(past, days=settled), Request(REANALYSIS, (), analysed)
    lacking = [request for whole in history for request in _lacking(index, whole, cells)]
    return requests + sorted(lacking, key=lambda request: -request.days.stop)


def _lacking(index: FetchIndex, whole: Request, cells: Sequence[str]) -> Iterator[Request]:
    """Cells that lack the same days share their requests."""
    by_days: dict[range, list[str]] = {}
    for cell in cells:
        for span in _spans(set(whole.days) - index.held(whole, cell)):
            for stop in range(span.stop, span.start, -REQUEST_DAYS):
                by_days.setdefault(range(max(span.start, stop - REQUEST_DAYS), stop), []).append(cell)
    for days, own in by_days.items():
        yield from _by_cells(replace(whole, days=days), own)


def _by_cells(request: Request, cells: Sequence[str]) -> list[Request]:
    size = int(np.clip(REQUEST_COST // replace(request, cells=("",)).cost, 1, REQUEST_CELLS))
    groups = (tuple(cells[start : start + size]) for start in range(0, len(cells), size))
    return [replace(request, cells=group) for group in groups]


def _first_open_day(request: Request, now: int) -> int:
    """The first day whose values may still change or grow."""
    if request.product is PAST_RUNS:
        return (now - open_meteo.RUN_DELAY_HOURS * HOUR) // DAY + 1
    return now // DAY if request.product is REANALYSIS else 0


def _key(request: Request, cell: str) -> str:
    return f"{request.product.name} {request.leads[-1]} {cell}"


def _spans(days: Iterable[int]) -> list[range]:
    ordered = np.array(sorted(days), int)
    runs = np.split(ordered, np.flatnonzero(np.diff(ordered) > 1) + 1)
    return [range(run[0], run[-1] + 1) for run in runs if len(run)]


def _cells(sites: pd.DataFrame) -> tuple[list[str], list[str]]:
    placed = sites.dropna(subset=["latitude", "longitude"])
    if placed.empty:
        needed = "`[weather]` needs the sites' `latitude` and `longitude`"
        raise InputError(f"{needed}: give them in the sites table")
    others = sites["site"].drop(placed.index).tolist()
    warnings = [f"No weather is fetched for sites with no position: {named(others, 5)}."] if others else []
    return sorted(set(map(cell_name, placed["latitude"], placed["longitude"]))), warnings


def _fetch(
    client: Client, requests: Sequence[Request], index: FetchIndex, folder: str, issue_time: int
) -> list[str]:
    faults: dict[str, list[str]] = defaultdict(list)  # what went wrong: with which products
    ended: set[str] = set()
    for request in requests:
        name = request.product.name
        if name in ended:
            continue
        is_tonights = request.product is not REANALYSIS and request.days.stop * DAY > issue_time
        try:
            reply = client.get(request, 1 if is_tonights else HISTORY_SHARE)
            rows = request.rows(reply, _now())
            if len(rows):
                _keep(rows, request, index, folder)
            elif is_tonights:
                faults["it has only nulls"].append(name)
            elif request.days.stop < _now() // DAY - SETTLED_DAYS:
                notice(f"Open-Meteo has no {name} before {to_date(request.days.stop)}.")
                ended.add(name)  # its archive starts later
        except open_meteo.NotInPlanError:
            notice(f"Your Open-Meteo plan has no {name}, so training uses the forecasts fetched each night.")
            ended.add(name)
        except open_meteo.LimitError as error:
            faults[str(error)].append("weather for tonight" if is_tonights else "older weather")
            break
        except open_meteo.ServiceError as error:
            faults[str(error)].append(name)
            ended.add(name)
        finally:
            # After every request, so that a run that is killed has lost one at most.
            write_bytes(f"{folder}/{INDEX}", index.model_dump_json().encode())
    return [
        f"Open-Meteo gave no {' or '.join(dict.fromkeys(names))} ({fault}). Forecasts use what was fetched "
        "before, or do without; the next run asks again."
        for fault, names in faults.items()
    ]


def _keep(rows: pd.DataFrame, request: Request, index: FetchIndex, folder: str) -> None:
    stamps = {name: pd.to_datetime(rows[name], unit="s", utc=True) for name in ("issued", "time")}
    name = f"{request.product.name.replace(' ', '-')}-{to_date(request.days[0])}-{uuid.uuid4().hex[:8]}"
    write_table(f"{folder}/{name}.parquet", pa.Table.from_pandas(rows.assign(**stamps), preserve_index=False))
    own = rows[rows["time"] % DAY < DAY - HOUR]  # the last hour's rain comes with the next day
    days = (own["time"] // DAY).groupby(own["site"]).unique()
    for cell in request.cells:
        index.add(request, cell, set(days.get(cell, ())), _now())


def _now() -> int:
    return int(clock.now().timestamp())
