"""The prior: nets that were trained once on other networks, and so can forecast from a site's first days.

Its inputs are differences of logarithms, so they suit any unit, and none is fitted to the network.
`benchmarks/train_prior.py` makes the weights, and NOTICE credits the data.
"""

from collections.abc import Iterator
from functools import cache
from importlib import resources
from typing import NamedTuple

import numpy as np

from airspark.air import space
from airspark.air.grid import ACTIVE_DAYS, SPANS, Panel, delay
from airspark.air.space import SiteValues
from airspark.air.standards import get_standard
from airspark.air.windows import Trailing, fill, last_seen, shift
from airspark.config import Settings
from airspark.models.distribution import Distribution
from airspark.models.examples import Columns, NamedInputs
from airspark.models.nets import Nets, predict_nets
from airspark.store.files import read_bytes, restore, unpack_arrays

EPISODE_PART = 0.5  # of an episode's forecast fall by the next day, which does not come on most networks
_MEMORY_DAYS = 120
_FLOOR = 0.1  # of the network's mean; added before the logarithm, so that readings near 0 tell little


class PriorInputs:
    """Of the `cells` of a flattened `[sites, days]` panel. A level is the root of a value over `scale`."""

    def __init__(
        self, panel: Panel, halo: Panel, pollutant: str, cells: np.ndarray, settings: Settings
    ) -> None:
        self._panel, self._pollutant, self._cells, self._settings = panel, pollutant, cells, settings
        values = np.maximum(np.concatenate([panel[f"{pollutant}.day"], halo[f"{pollutant}.day"]]), 0)
        self._floor = _FLOOR * fill(Trailing(SiteValues(values).overall()).mean(_MEMORY_DAYS), 0) + 1e-6
        self._everywhere = np.concatenate([panel.positions, halo.positions])
        distances = fill(space.distances(panel.positions, self._everywhere), 200)
        np.fill_diagonal(distances, np.inf)
        self._near, self._far = (20 / (distances + 20)) ** 3, np.exp(-distances / 200)
        self._logs = np.log(values + self._floor)
        last, self._age = last_seen(self._logs)
        self._last = np.where(self._age <= _MEMORY_DAYS, last, np.nan)
        self._columns = {name: each.take(cells) for name, each in (*self._days(), *self._hours())}
        last = last_seen(values)[0].take(cells)
        week = fill(Trailing(values).mean(7).take(cells), last)
        self.usual = self._floor.take(cells % panel.days) / _FLOOR
        self.scale = (last + week) / 2 + _FLOOR * self.usual
        self.today = np.sqrt(last / self.scale)

    def forecast(self) -> np.ndarray:
        """`[cells, horizons, 3]`: the median of the value's root, and the mean errors below and above it."""
        prior, forecasts = load_prior(self._settings.prior), []
        for horizon in self._settings.horizon_range:
            x = prior.inputs.transform(self.columns(horizon), len(self.scale))
            change, *sizes = (predict_nets(nets, x).mean(axis=1) for nets in prior[:3])
            forecasts.append(np.column_stack([np.maximum(self.today + change, 0), *np.exp(sizes)]))
        return np.stack(forecasts, axis=1) * np.sqrt(self.scale)[:, None, None]

    def distributions(self) -> Iterator[Distribution]:
        """Each horizon's, when the prior answers alone. It too lets episodes clear early, and is too sure."""
        today, shape = self.today * np.sqrt(self.scale), load_prior(self._settings.prior).shape
        episode, forecasts = np.clip(today / np.sqrt(self.usual) - 1, 0, 1), self.forecast().astype(float)
        for column, horizon in enumerate(self._settings.horizon_range):
            level, below, above = forecasts[:, column].T
            held = EPISODE_PART / horizon * episode * np.maximum(today - level, 0) if horizon else 0
            wider = max(horizon, 1) ** 0.13 * (1 + 0.5 * episode)
            yield Distribution(np.ones(len(level)), level + held, below * wider, above * wider, shape)

    def columns(self, horizon: int) -> Columns:
        hour, day = self._settings.issue_hour, self._panel.day_numbers.take(self._cells % self._panel.days)
        hourly = ~np.isnan(self._columns["last_3h"])
        days_late = delay(get_standard(self._settings.standard).statistic(self._pollutant).known_at, hour)
        lead = np.log(horizon + self._columns["age"] + np.where(hourly, 1 - hour / 24, days_late) + 0.25)
        shared = {"horizon": min(horizon, 3), "today": horizon == 0}
        shared |= {name: self._pollutant == name for name in ("pm25", "o3", "no2", "so2", "co")}
        return self._columns | {
            **{name: np.full(len(day), value, np.float32) for name, value in shared.items()},
            **{f"weekday {n}": (day + horizon + 3) % 7 == n for n in (0, 5, 6)},
            **{f"issued on weekday {n}": (day + 3) % 7 == n for n in (0, 5, 6)},
            **{f"{name} by lead": self._columns[name] * lead for name in ("day", "week", "month")},
            "lead": lead,
            "hourly": hourly,
            "hour's sine": hourly * np.sin(hour * np.pi / 12),
            "hour's cosine": hourly * np.cos(hour * np.pi / 12),
            "so_far": self._columns["so_far"] if horizon == 0 else np.full(len(day), np.nan),
        }

    def _days(self) -> Iterator[tuple[str, np.ndarray]]:
        logs, last, past = self._logs, self._last, Trailing(self._logs)
        week, month, season = (fill(past.mean(days), last) for days in (7, ACTIVE_DAYS, _MEMORY_DAYS))
        change = logs - shift(last, 1)
        swings = Trailing(np.abs(change))
        yield from {"day": last - week, "week": week - month, "month": month - season}.items()
        yield from {"change": change, "change before": shift(change, 1)}.items()
        yield from {"swing lately": swings.mean(7), "swing": swings.mean(ACTIVE_DAYS)}.items()
        yield "spread", Trailing(np.abs(logs - month)).mean(_MEMORY_DAYS)
        yield "held", np.fmin(last, shift(last, 1)) - season
        yield "against the network", last - np.log(self._floor)
        yield "days known", 1 / np.sqrt(past.count(_MEMORY_DAYS) + 1)
        yield "age", self._age
        sectors = space.sectors(self._panel.positions, self._everywhere)
        around = {name: sectors[name] for name in sectors if name.endswith(("west", "east"))}
        around |= {"near": self._near, "far": self._far}
        own = slice(len(self._panel.sites))
        for name, values in (("anomaly", logs - month), ("change", change)):
            field, here = SiteValues(values), fill(values, last - month if name == "anomaly" else 0)[own]
            for place, weights in around.items():
                yield f"{name} {place}", field.around(weights, here, 0.01) - here
        yield "level near", SiteValues(logs).around(self._near, last[own], 0.01) - last[own]
        yield "swing far", SiteValues(np.abs(change)).around(self._far)
        yield "sites near", np.log(self._near @ ~np.isnan(logs) + 0.01)

    def _hours(self) -> Iterator[tuple[str, np.ndarray]]:
        own = len(self._panel.sites)
        for part in (*SPANS, "highest", "lowest", "so_far"):
            logs = np.log(np.maximum(self._panel[f"{self._pollutant}.{part}"], 0) + self._floor)
            above = logs - self._last[:own]
            yield part, above
            if part in ("last_1h", "last_3h", "3_6h_ago", "so_far"):
                # Most of an hour's departure from the day is the daily cycle.
                unusual = above - shift(Trailing(above).mean(14), 1)
                yield f"{part} unusual", unusual
                yield f"{part} near", SiteValues(unusual).around(self._near[:, :own], fill(unusual, 0), 0.01)


class Prior(NamedTuple):
    change: Nets  # of the level
    below: Nets  # the logarithm of an error's size, if the forecast is too high
    above: Nets
    inputs: NamedInputs
    shape: np.ndarray  # of the errors over their sizes, as a `Distribution` has it


@cache
def load_prior(url: str | None = None) -> Prior:
    """The weights in a file, or by default those that come with airspark."""
    packed = read_bytes(url) if url else (resources.files("airspark.features") / "prior.npy").read_bytes()
    return restore(Prior, "prior", unpack_arrays(bytes(packed)))
