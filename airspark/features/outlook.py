"""The models' inputs from an outlook, named `outlook H/variable: aspect` for the day H days ahead.

Forecasts of a variable that is also observed are regressed onto the observations of the last weeks. The two
then mean the same, so in training the weather that came can stand in where no forecast was kept (perfect
prognosis). The regressions look only backwards, and so follow a weather model's changes with no retraining.
"""

from typing import NamedTuple

import numpy as np

from airspark.air.grid import DRIFTING, Grid, Panel
from airspark.air.outlook import LAGS, QUARTERS
from airspark.air.pollutants import SPECIES
from airspark.air.space import SiteValues
from airspark.air.standards import POLLUTANTS
from airspark.air.windows import Trailing, fill, mean, shift
from airspark.features.history import FeatureState, History
from airspark.models.examples import root

EFFECT = "outlook/effect {}"  # the sum of a horizon's effects: one input for the SVMs, and none of the nets'
_PARTS = {"night": 0, "morning": 1, "afternoon": 2, "evening": 3}  # aspects: a quarter against its day
SHAPE = (*_PARTS, "highest", "lowest")  # the aspects that tell of a day's course
_LEVELS = ("day", "highest", "lowest")  # the aspects in which a model's bias does not cancel
_SKEWED = ("precipitation", "wind_speed", "mixing_height")
_BY_THEIR_PEAK = [name for name, species in SPECIES.items() if species.statistic != "mean"]
_USUAL_DAYS, _CORRECTION_DAYS, _EFFECT_DAYS = 30, 60, 365
_UNEXPLAINED_PER_DAY = 0.1  # of the weather's variance, by a forecast that has not been checked
_VALUE_LAG = 2  # days after which any daily value is known, whatever the issue hour


class OutlookInputs:
    """The inputs of a region's sites, each `[sites, days]`.

    With `stand_in`, for training only, observed weather fills the days that have no forecast. `issued` says,
    for each input of the aspect `day`, where it is from a real forecast.
    """

    def __init__(
        self,
        panel: Panel,
        pollutant: str,
        state: FeatureState,
        history: History,
        horizons: range,
        stand_in: bool,
    ) -> None:
        self._panel, self._pollutant, self._state, self._history = panel, pollutant, state, history
        self._horizons, self._has = horizons, set(state.columns.tolist())
        self.columns: Grid = {}
        self.issued: Grid = {}
        named = (name.split(".") for name in sorted(self._has) if name in panel.columns)
        if variables := [parts[1] for parts in named if parts[::2] == ["outlook", "quarters"]]:
            self._airshed = state.airshed(panel.positions)
            self._level = root(panel[f"{pollutant}.value"], state.typical_of(pollutant))
            known = root(panel[f"{pollutant}.day"], state.typical_of(pollutant))
            self._usual_level = Trailing(known).mean(_USUAL_DAYS)
            self._stands_in = {each: self._find_issued(variables, each, stand_in) for each in horizons}
            for variable in variables:
                (self._add_chemistry if variable in POLLUTANTS else self._add_weather)(variable)

    def _find_issued(self, variables: list[str], horizon: int, stand_in: bool) -> np.ndarray | bool:
        """Record where each variable was forecast. Returns where observed weather is to stand in."""
        days = {name: ~np.isnan(_whole_day(self._forecast(name)[horizon + 1])) for name in variables}
        days = {f"outlook {horizon}/{name}: day": each for name, each in days.items() if each.any()}
        # No row mixes a forecast that is scored with weather that was observed.
        stands_in = stand_in and sum(days.values()) < len(days) / 2
        self.issued |= {name: each & np.logical_not(stands_in) for name, each in days.items()}
        return stands_in

    def _add_weather(self, variable: str) -> None:
        forecast, (known, lag) = _evened(variable, self._forecast(variable)), self._observed(variable)
        usual: np.ndarray | float = 0.0
        # A short archive has one season, so a variable known only from it is taken against its last weeks.
        if variable in DRIFTING or (known is None and variable != "precipitation"):
            recent = forecast[1:3] if known is None else known[None]
            usual = Trailing(mean(mean(recent, 0), 0)).mean(_USUAL_DAYS)
            usual = fill(usual, self._shared(usual))
        error = self._latest_error(variable, forecast)
        for horizon in self._covered(variable):
            aspects = self._aspects(variable, forecast, horizon, usual)
            observed = {} if known is None else self._came(variable, known, lag, horizon, usual)
            for aspect, said in aspects.items():
                if np.isnan(said).all():
                    continue
                values, seen = said, observed.get(aspect, said)
                if aspect in observed:
                    if aspect in _LEVELS:  # until a forecast has been checked, only its change is trusted
                        normal = Trailing(shift(seen, horizon + lag)).mean(_USUAL_DAYS)
                        values = normal + fill(aspects["change"], said * 0) / 2
                    values = fill(_corrected(said, seen, error, horizon + lag), values)
                    if np.any(stands_in := self._stands_in[horizon]):
                        values = np.where(stands_in, fill(values, _degraded(seen, values, horizon)), values)
                self.columns[f"outlook {horizon}/{variable}: {aspect}"] = values
                if aspect in ("day", "eve"):
                    self._add_effect(horizon, f"{variable}: {aspect}", values, seen, lag)

    def _latest_error(self, variable: str, forecast: np.ndarray) -> np.ndarray:
        """Of the model, in the last hours or on the last day that was observed."""
        if f"{variable}.last_3h" in self._has:
            seen, said = (self._panel[f"{prefix}{variable}.last_3h"] for prefix in ("", "outlook."))
            errors = _evened(variable, seen) - _evened(variable, said)
        else:
            errors = _evened(variable, self._daily(variable)) - _whole_day(forecast[self._horizons.start])
        return self._steadied(errors)

    def _came(
        self, variable: str, known: np.ndarray, lag: int, horizon: int, usual: np.ndarray | float
    ) -> Grid:
        """The aspects of the weather that came. They look ahead, by `horizon + lag` days."""
        days = np.stack([shift(_evened(variable, known), -lag - day) for day in range(-1, horizon + 1)])
        aspects = self._aspects(variable, days.repeat(QUARTERS // len(known), axis=1), horizon, usual)
        unresolved = (*SHAPE, "eve") if len(known) == 1 else ()
        return {name: values for name, values in aspects.items() if name not in unresolved}

    def _aspects(self, variable: str, quarters: np.ndarray, horizon: int, usual: np.ndarray | float) -> Grid:
        """Of one day, from `quarters`: `[days from yesterday on, QUARTERS, sites, issue days]`."""
        own, start = quarters[horizon + 1], self._start(horizon)
        day, now = _whole_day(own), _whole_day(quarters[start])
        aspects = {"day": day - usual, "change": day - now, "eve": quarters[horizon, -1] - now}
        if horizon > start:
            aspects["day before"] = _whole_day(quarters[horizon]) - now
        # The air that a day's readings sample has been building up since the afternoon before.
        span = np.concatenate([quarters[horizon, 2:], own[:3]])
        aspects["highest"] = np.fmax.reduce(span) - usual + day * 0
        aspects["lowest"] = np.fmin.reduce(span) - usual + day * 0
        if variable != "precipitation":
            flat = (own == own[0]).all(axis=0)  # as when a forecast has one value a day
            shape = (name for name in _PARTS if name != "morning")
            aspects |= {name: np.where(flat, np.nan, own[_PARTS[name]] - day) for name in shape}
        return {name: self._steadied(values) for name, values in aspects.items()}

    def _add_chemistry(self, variable: str) -> None:
        """A chemistry model's levels are far off, so it is read against its own recent ones."""
        is_own, history = variable == self._pollutant, self._history
        quarters = root(self._forecast(variable), self._state.typical_of(variable))
        for horizon in self._covered(variable):
            level, now = (
                _peak(quarters[day]) if is_own and variable in _BY_THEIR_PEAK else _whole_day(quarters[day])
                for day in (horizon + 1, self._start(horizon))
            )
            aspects = {"day": _anomaly(level), "change": level - now}
            if is_own:
                aspects |= {"level": level, "eve": _anomaly(quarters[horizon, -1] - now)}
                aspects |= {name: _anomaly(quarters[horizon + 1, at] - level) for name, at in _PARTS.items()}
                errors = shift(shift(self._level, -horizon) - level, horizon + _VALUE_LAG)
                corrected = level + Trailing(errors).mean(_USUAL_DAYS)
                self._add_effect(horizon, f"{variable}: day", aspects["day"], aspects["day"], 0)
                aspects = {name: values * history.from_typical for name, values in aspects.items()}
                aspects["corrected"] = corrected * history.from_typical - history.today
                for name in ("day", "change", "corrected"):
                    aspects[f"{name} around"] = self._shared(aspects[name])
            else:
                aspects = {name: self._shared(values) for name, values in aspects.items()}
            self.columns |= {f"outlook {horizon}/{variable}: {name}": each for name, each in aspects.items()}

    def _add_effect(self, horizon: int, name: str, values: np.ndarray, seen: np.ndarray, lag: int) -> None:
        """What such `values` have gone with at this very site. The nets are shared, and cannot tell."""
        anomaly = shift(self._level, -horizon) - self._usual_level
        line = _Line.of(seen, anomaly, horizon + max(lag, _VALUE_LAG), _EFFECT_DAYS)
        effect = line.slope(0, 30) * (values - fill(line.x, values)) * self._history.from_typical
        self.columns[f"outlook {horizon}/{name} effect"] = effect
        if name.endswith("day"):
            total = self.columns.get(EFFECT.format(horizon), effect * np.nan)
            self.columns[EFFECT.format(horizon)] = fill(fill(total, 0) + effect, total)

    def _forecast(self, variable: str) -> np.ndarray:
        return np.moveaxis(self._panel[f"outlook.{variable}.quarters"], (2, 3), (0, 1))

    def _observed(self, variable: str) -> tuple[np.ndarray | None, int]:
        """The latest day that is known, `[QUARTERS or 1, sites, days]`, and how many days back that is."""
        hourly = {source: f"outlook.{variable}.{source}" for source in LAGS}
        if hourly["measured"] not in self._has and f"{variable}.day" in self._has:
            return self._daily(variable)[None], 1 - self._horizons.start
        for source, name in hourly.items():
            if name in self._has:
                gaps = np.full((*self._level.shape, QUARTERS), np.nan, np.float32)
                return np.moveaxis(self._panel.columns.get(name, gaps), 2, 0), LAGS[source]
        return None, 0

    def _daily(self, variable: str) -> np.ndarray:
        return self._panel[f"{variable}.day"] / (24 if variable == "precipitation" else 1)

    def _covered(self, variable: str) -> list[int]:
        """The horizons that the variable is ever forecast for."""
        return [each for each in self._horizons if f"outlook {each}/{variable}: day" in self.issued]

    def _start(self, horizon: int) -> int:
        """The day that changes are taken from, which is that of the last readings. Yesterday is 0."""
        sees_today = self._horizons.start > 0 or f"{self._pollutant}.last_1h" in self._has
        return int(sees_today and horizon > 0)

    def _shared(self, values: np.ndarray) -> np.ndarray:
        return SiteValues(values).around(self._airshed)

    def _steadied(self, values: np.ndarray) -> np.ndarray:
        """Halfway to the airshed's mean, which also serves a site that has no value of its own."""
        around = self._shared(values)
        return (fill(values, around) + around) / 2


class _Line(NamedTuple):
    """A running regression of y on x at each site."""

    x: np.ndarray  # the means
    y: np.ndarray
    fitted: np.ndarray  # the least-squares slope; NaN where x has not varied
    days: np.ndarray

    @classmethod
    def of(cls, x: np.ndarray, y: np.ndarray, lag: int, days: int) -> "_Line":
        """Over the `days` that end `lag` days back."""
        x, y = (shift(np.where(np.isnan(x + y), np.nan, each), lag) for each in (x, y))
        pairs = Trailing(x)
        mean_x = pairs.mean(days)
        mean_y, square, product = (Trailing(each).mean(days) for each in (y, x * x, x * y))
        variance = square - mean_x**2
        variance = np.where(variance > 1e-6 * square + 1e-12, variance, np.nan)
        slope = (product - mean_x * mean_y) / variance
        return cls(mean_x, mean_y, slope, pairs.count(days).astype(np.float32))

    def slope(self, prior: float, prior_days: int) -> np.ndarray:
        return (self.days * fill(self.fitted, prior) + prior_days * prior) / (self.days + prior_days)


def _corrected(forecast: np.ndarray, observed: np.ndarray, error: np.ndarray, lag: int) -> np.ndarray:
    """Less the part of the model's latest `error` that tends to last, and then regressed onto `observed`."""
    lasting = _Line.of(error, observed - forecast, lag, _CORRECTION_DAYS)
    forecast = forecast + fill(np.clip(lasting.slope(0, 10), -1, 1) * (error - lasting.x), 0)
    line = _Line.of(forecast, observed, lag, _CORRECTION_DAYS)
    return line.y + np.clip(line.slope(1, 10), 0, 2) * (forecast - line.x)


def _degraded(observed: np.ndarray, forecast: np.ndarray, horizon: int) -> np.ndarray:
    """`observed`, made as wrong as the corrected `forecast` is, so that the nets trust neither too far.

    The errors are another day's anomalies, and so are alike across sites and variables, as real ones are.
    """
    anomaly, errors = _anomaly(observed), (forecast - observed) ** 2
    days = np.count_nonzero(~np.isnan(mean(errors, 0)))
    measured = fill(mean(errors.ravel()) / (mean(anomaly.ravel() ** 2) + 1e-12), 0)
    usual = _UNEXPLAINED_PER_DAY * (horizon + 1)
    unexplained = np.float32(min(1, (days * measured + 20 * usual) / (days + 20)))
    noise = np.sqrt(unexplained * (1 - unexplained)) * fill(shift(anomaly, 17), 0)
    return observed - unexplained * anomaly + noise


def _whole_day(quarters: np.ndarray) -> np.ndarray:
    """A run may end within a day; half of it will do."""
    return np.where(np.isnan(quarters).sum(axis=0) <= QUARTERS // 2, mean(quarters, 0), np.nan)


def _peak(quarters: np.ndarray) -> np.ndarray:
    return np.fmax.reduce(quarters) + _whole_day(quarters) * 0


def _anomaly(values: np.ndarray) -> np.ndarray:
    return values - Trailing(values).mean(_USUAL_DAYS)


def _evened(variable: str, values: np.ndarray) -> np.ndarray:
    return root(values, 1.0) if variable in _SKEWED else values
