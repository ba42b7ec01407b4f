"""The models' inputs, named `group/input`, from whatever columns a network has.

Each is `[sites, days]` or broadcasts to it, and on each day depends on that day's columns and earlier ones.
NaN stands for "as usual", never for clean air.
"""

from collections.abc import Iterable, Iterator

import numpy as np

from airspark.air import space
from airspark.air.grid import ACTIVE_DAYS, DRIFTING, SPANS, WEATHER_SPANS, Grid, Panel
from airspark.air.space import SiteValues
from airspark.air.standards import POLLUTANTS
from airspark.air.units import EXTRA
from airspark.air.windows import Trailing, fill, shift
from airspark.features.history import USUAL_DAYS, FeatureState, History, anomaly
from airspark.features.outlook import OutlookInputs
from airspark.models.examples import root

Named = Iterator[tuple[str, np.ndarray]]

# The change in a pollutant that fireworks give off. Only the holidays' correction takes it.
JUMP = "today/jump"
SO_FAR = "hours/today so far"  # an input of the unfinished issue day alone
_SKEWED = ("precipitation", "wind_speed")
_CLEARING = (
    "wind/south_wind hours",
    "wind/west_wind hours",
    "wind/wind_speed hours",
    "weather/pressure hours against 3_6h_ago",
    "weather/pressure hours against 9_12h_ago",
    "weather/dew_point hours against 9_12h_ago",
    "weather/dryness hours",
)


class Inputs:
    """`halo` has the sites around the region, of which only the pollutant's daily column is used.

    An outlook gives inputs for each of the `horizons`; see `OutlookInputs` for `stand_in`.
    """

    def __init__(
        self,
        panel: Panel,
        halo: Panel,
        pollutant: str,
        state: FeatureState,
        horizons: range = range(0),
        stand_in: bool = False,
    ) -> None:
        self.panel, self.pollutant = panel, pollutant
        self.halo, self._state = halo, state
        self._similarity = state.similarity(panel.positions)
        self._airshed = state.airshed(panel.positions)
        self._has = set(state.columns.tolist())
        self.history = History.of(panel[f"{pollutant}.day"], state.typical_of(pollutant), self._similarity)
        self.columns: Grid = {}
        for group in (self._own, self._neighbours, self._hours, self._others, self._weather, self._clearing):
            self.columns |= dict(group())
        self.columns |= dict(self._extras())
        outlook = OutlookInputs(panel, pollutant, state, self.history, horizons, stand_in)
        self.columns |= dict(self._calendar()) | outlook.columns
        self.issued = outlook.issued

    def at(self, cells: np.ndarray, names: Iterable[str]) -> Grid:
        """Those of the named inputs that exist, at `cells` of the flattened `[sites, days]` panel."""
        days = cells % self.panel.days
        found = {name: self.columns[name] for name in names if name in self.columns}
        return {name: values.take(cells if len(values) > 1 else days) for name, values in found.items()}

    def _own(self) -> Named:
        own = self.history
        yield "today/level", own.today
        yield "today/absolute", self._absolute(own.today)
        yield "today/change", _change(own.today)
        if self.pollutant in ("pm25", "pm10", "so2"):
            yield JUMP, _change(own.today)
        yield "today/change before", _earlier(_change(own.today), 1)
        week = Trailing(own.today).mean(7)
        yield "weeks/week", week - own.month
        yield "weeks/week absolute", self._absolute(week)
        yield "weeks/month", own.month - own.year
        yield "weeks/year", own.year
        yield "weeks/size", own.size
        yield "weeks/swing", own.swing_month
        yield "weeks/swing lately", own.swing_week
        same_weekdays = [_earlier(own.anomaly, days) for days in (6, 13, 20, 27)]
        yield "weeks/tomorrow's weekday", np.mean(same_weekdays, 0)
        yield "age/days", np.log1p(np.minimum(own.age, ACTIVE_DAYS).astype(np.float32))
        yield "age/late", (own.age > 0).astype(np.float32)

    def _neighbours(self) -> Named:
        own = self.history
        region = fill(SiteValues(own.seen).overall(), 0)
        yield "neighbours/similar", own.around - own.anomaly
        yield "neighbours/similar change", _change(own.around)
        yield "neighbours/region", region
        yield "neighbours/region change", _change(region)
        yield "neighbours/region change before", _earlier(_change(region), 1)
        yield "neighbours/region week", Trailing(region).mean(7)
        # The nets learn which bearing is upwind.
        name, typical = f"{self.pollutant}.day", self._state.typical_of(self.pollutant)
        field = SiteValues(anomaly(root(np.concatenate([self.panel[name], self.halo[name]]), typical)))
        everywhere = np.concatenate([self.panel.positions, self.halo.positions])
        for sector, weights in space.sectors(self.panel.positions, everywhere).items():
            there = field.around(weights, own.around, 0.1) if weights.any() else own.around
            yield f"distance/{sector}", there - own.around
            yield f"distance/{sector} change", _change(there - own.around)

    def _hours(self) -> Named:
        if f"{self.pollutant}.last_1h" not in self._has:
            return
        own, above = self.history, {}
        for part in (*SPANS, "highest", "lowest"):
            seen = root(self.panel[f"{self.pollutant}.{part}"], own.scale) - own.today
            above[part] = fill(fill(seen, self._shared(seen)), 0)
            yield f"hours/{part}", above[part]
            if part in list(SPANS)[:4]:
                yield f"neighbours/hours {part}", fill(self._shared(seen), 0)
            if part == "last_3h":
                around = fill(SiteValues(seen).around(self._similarity), 0) + own.around
                yield "neighbours/hours similar", around - above[part] - own.anomaly
        level = own.today + above["last_3h"]
        latest, trend = self._absolute(own.today + above["last_1h"]), above["last_3h"] - above["3_6h_ago"]
        if f"{self.pollutant}.so_far" in self._has:
            yield SO_FAR, root(self.panel[f"{self.pollutant}.so_far"], own.scale) - own.today
        yield "hours/level", level
        yield "hours/absolute", latest
        yield "hours/1 h change", above["last_1h"] - above["last_3h"]
        yield "hours/3 h change", trend
        yield "hours/24 h change", _change(level)
        # Sites disagree when a front has reached only some of them.
        latest, trend = (np.where(own.age == 0, values, np.nan) for values in (latest, trend))
        yield "neighbours/hours level", (shared := self._shared(latest))
        yield "neighbours/hours spread", np.sqrt(self._shared((latest - shared) ** 2))
        yield "neighbours/hours falling", self._shared(np.minimum(trend, 0))
        yield "neighbours/hours rising", self._shared(np.maximum(trend, 0))

    def _others(self) -> Named:
        for other in POLLUTANTS:
            if other != self.pollutant and f"{other}.day" in self._has:
                parts = self._parts(other, ("day", "last_1h", "last_3h", "3_6h_ago", "6_12h_ago"))
                roots = {part: root(values, self._state.typical_of(other)) for part, values in parts.items()}
                usual = Trailing(roots["day"]).mean(30)
                yield from self._levels_and_changes(f"pollutants/{other}", roots, usual)

    def _weather(self) -> Named:
        variables = {name.split(".")[0] for name in self._has} - {*POLLUTANTS, "outlook"}
        for variable in sorted(name for name in variables if not name.startswith(EXTRA)):
            parts = self._parts(variable, ("day", *WEATHER_SPANS))
            parts = {part: _evened(variable, values) for part, values in parts.items()}
            usual = Trailing(self.panel[f"{variable}.day"]).mean(30) if variable in DRIFTING else 0.0
            group = "wind" if "wind" in variable else "weather"
            yield from self._levels_and_changes(f"{group}/{variable}", parts, usual)
        if "temperature.range" in self._has:
            yield "weather/temperature range", self._shared(self.panel["temperature.range"])
        for part in ("day", "last_3h"):
            if {f"temperature.{part}", f"dew_point.{part}"} <= self._has:
                dryness = self.panel[f"temperature.{part}"] - self.panel[f"dew_point.{part}"]
                yield f"weather/dryness{' hours' * (part != 'day')}", self._shared(dryness)

    def _extras(self) -> Named:
        """The user's own variables, at the site itself. Sites may differ in their scale as well as level."""
        for variable in sorted({name.split(".")[0] for name in self._has if name.startswith(EXTRA)}):
            name, parts = f"extra/{variable.removeprefix(EXTRA)}", self._parts(variable, ("day", "last_3h"))
            for part, values in parts.items():
                label, departure = name + (": hours" if part != "day" else ""), _departure(values)
                yield f"{label}: against usual", departure
                yield f"{label}: change", _change(departure)
                yield label, values

    def _clearing(self) -> Named:
        """Weather times the level, since wind removes more from air that holds more."""
        if "hours/level" in self.columns:
            burden = self.columns["hours/level"] - self.history.year
            for name in filter(self.columns.__contains__, _CLEARING):
                values = self.columns[name]
                yield f"{name} by level", burden * (values - Trailing(values).mean(30))

    def _calendar(self) -> Named:
        days = self.panel.day_numbers[None]
        yield "season/sine", np.sin(days * 2 * np.pi / 365.25).astype(np.float32)
        yield "season/cosine", np.cos(days * 2 * np.pi / 365.25).astype(np.float32)
        for weekday in range(7):
            yield f"weekday/{weekday}", ((days + 3) % 7 == weekday).astype(np.float32)

    def _levels_and_changes(self, name: str, parts: Grid, usual: np.ndarray | float) -> Named:
        levels = {part: self._shared(values - usual) for part, values in parts.items()}
        if (day := levels.pop("day", None)) is not None:
            yield name, day
            yield f"{name} change", _change(day)
        if (latest := levels.pop("last_3h", None)) is not None:
            yield f"{name} hours", latest
            yield f"{name} hours 24 h change", _change(latest)
            for part, level in levels.items():
                yield f"{name} hours against {part}", latest - level

    def _parts(self, variable: str, parts: tuple[str, ...]) -> Grid:
        return {part: self.panel[f"{variable}.{part}"] for part in parts if f"{variable}.{part}" in self._has}

    def _shared(self, values: np.ndarray) -> np.ndarray:
        """The airshed's mean, which also serves a site that lacks the instrument."""
        return SiteValues(values).around(self._airshed)

    def _absolute(self, level: np.ndarray) -> np.ndarray:
        """A level on the region's common scale, on which the threshold is the same for every site."""
        return np.log(np.maximum(level, 0) / self.history.from_typical + 0.3)


def _earlier(values: np.ndarray, days: int) -> np.ndarray:
    return fill(shift(values, days), values)


def _change(values: np.ndarray) -> np.ndarray:
    return values - _earlier(values, 1)


def _departure(values: np.ndarray) -> np.ndarray:
    """From the last weeks' mean, in units of the usual distance from it."""
    usual = Trailing(values).mean(USUAL_DAYS)
    spread = Trailing(np.abs(values - usual)).mean(USUAL_DAYS)
    return (values - usual) / (spread + 1e-4 * np.abs(usual) + 1e-30)


def _evened(variable: str, values: np.ndarray) -> np.ndarray:
    return root(values, 1.0) if variable in _SKEWED else values
