"""From inputs on the calendar to the standardised rows that the daily targets learn from and forecast."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from airspark.air.grid import ACTIVE_DAYS, Panel
from airspark.air.windows import shift
from airspark.features.history import FeatureState
from airspark.features.inputs import Inputs
from airspark.features.outlook import EFFECT
from airspark.models.examples import Cases, NamedInputs, Rows, Scaler, root

# The chances that an outage begins on a day, and that it lasts a day more.
_SITE_OUTAGES, _NETWORK_OUTAGES, _LASTING = 0.008, 0.006, 0.65
_LONGEST_OUTAGE = 7
_OUTLYING_DAYS = 3  # the nets cannot learn a level from so few days
_PERSISTENCE = 0.5  # the share of today's level in the anchor
_LEFT_OUT = {
    "neighbours": ("neighbours/", "distance/"),
    "last_hours": ("hours",),
    "other_pollutants": ("pollutants/",),
    "weather": ("weather/", "wind/"),
}
# An RBF kernel weighs all its inputs alike, so the SVMs get only these.
_SVM_INPUTS = (
    "today/absolute",
    "weeks/week absolute",
    "neighbours/region",
    "neighbours/region change",
    "neighbours/hours last_1h",
    "hours/absolute",
    "hours/level",
    "hours/last_1h",
    "hours/3 h change",
    "wind/wind_speed hours",
    "wind/south_wind hours",
    "weather/pressure hours against 9_12h_ago",
    "weather/dew_point hours",
    EFFECT.format(1),
    EFFECT.format(2),
)


class TrainingSet(NamedTuple):
    """The cells on which a forecast would have been issued and can be scored."""

    inputs: Inputs
    cells: np.ndarray
    values: np.ndarray  # [cells, horizons]

    @classmethod
    def of(
        cls,
        panels: tuple[Panel, Panel],
        pollutant: str,
        state: FeatureState,
        horizons: range,
        days_unknown: int,
        seed: Sequence[int],
    ) -> "TrainingSet":
        """The values of the last `days_unknown` days had not come out by the issue time."""
        panel, halo = panels
        gapped = _with_outages(panel, np.random.default_rng(seed))
        inputs = Inputs(gapped, halo, pollutant, state, horizons, stand_in=True)
        value = panel[f"{pollutant}.value"].copy()
        value[:, panel.days - days_unknown :] = np.nan
        ahead = np.stack([shift(value, -horizon).ravel() for horizon in horizons])
        cells = np.flatnonzero((inputs.history.age.ravel() <= ACTIVE_DAYS) & ~np.isnan(ahead).all(axis=0))
        return cls(inputs, cells, ahead[:, cells].T)

    @property
    def sites(self) -> np.ndarray:
        return self.cells // self.inputs.panel.days

    @property
    def days(self) -> np.ndarray:
        return self.cells % self.inputs.panel.days

    def distinct_days(self) -> int:
        """With a value, at the horizon that has fewest."""
        days = self.days
        return min(int(np.count_nonzero(np.bincount(days[known]))) for known in ~np.isnan(self.values.T))

    def take(self, rows: np.ndarray) -> "TrainingSet":
        return TrainingSet(self.inputs, self.cells[rows], self.values[rows])


class Encoder(NamedTuple):
    """`cells` index the flattened `[sites, days]` panel."""

    inputs: NamedInputs
    highest: np.ndarray  # in training: the concentration, and the level
    usual_anchor: np.ndarray

    @classmethod
    def fit(cls, inputs: Inputs, cells: np.ndarray, without: Collection[str]) -> "Encoder":
        """Keep the inputs that vary over `cells`."""
        wanted = (name for name in inputs.columns if not is_left_out(name, without))
        today, days = inputs.history.today.take(cells), cells % inputs.panel.days
        highest = [_highest(values, days) for values in (today**2 * inputs.history.scale.take(cells), today)]
        varying = NamedInputs.fit(inputs.at(cells, wanted))
        return cls(varying, np.array(highest, np.float32), _PERSISTENCE * today.mean())

    @property
    def names(self) -> np.ndarray:
        return self.inputs.names

    @property
    def svm_columns(self) -> np.ndarray:
        # The weekday always varies, so that even a constant series has a column.
        return np.flatnonzero(np.isin(self.names, (*_SVM_INPUTS, "weekday/5")))

    def recentred(self, inputs: Inputs, cells: np.ndarray) -> "Encoder":
        columns = inputs.at(cells, self.names)
        centre, spread = Scaler.fit(columns.get(name, np.empty(0)) for name in self.names)
        scaler = Scaler(centre, np.maximum(spread, self.inputs.scaler.spread / 10))
        return self._replace(inputs=NamedInputs(self.names, scaler))

    def rows(self, inputs: Inputs, cells: np.ndarray) -> Rows:
        x = self.inputs.transform(inputs.at(cells, self.names), len(cells))
        return Rows(x, self.names, self._cases(inputs, cells))

    def svm_inputs(self, inputs: Inputs, cells: np.ndarray) -> np.ndarray:
        chosen = self.inputs.take(self.svm_columns)
        return chosen.transform(inputs.at(cells, chosen.names), len(cells))

    def has_outlook(self, inputs: Inputs, cells: np.ndarray, horizons: range) -> np.ndarray:
        """bool `[cells, horizons]`: whether half of that day's variables had really been forecast."""
        found = np.zeros((len(cells), len(horizons)), bool)
        for at, horizon in enumerate(horizons):
            variables = self.names[self.outlook_variables(horizon)]
            issued = sum(inputs.issued[name].take(cells) for name in variables if name in inputs.issued)
            found[:, at] = issued >= max(len(variables) / 2, 1)
        return found

    def outlook_variables(self, horizon: int) -> np.ndarray:
        """Which inputs are a variable's mean on that day of the outlook."""
        return np.char.startswith(self.names, f"outlook {horizon}/") & np.char.endswith(self.names, ": day")

    def clear_stand_ins(self, x: np.ndarray, has_outlook: np.ndarray, horizons: range) -> None:
        """Make the SVMs' view of the outlook in `x` neutral wherever no forecast had been issued."""
        for at, horizon in enumerate(horizons):
            x[np.ix_(~has_outlook[:, at], self.names == EFFECT.format(horizon))] = 0

    def _cases(self, inputs: Inputs, cells: np.ndarray) -> Cases:
        history = inputs.history
        site, day = np.divmod(cells, inputs.panel.days)
        scale, today = history.scale.take(cells), history.today.take(cells)
        excess = np.maximum(today - np.minimum(root(self.highest[0], scale), self.highest[1]), 0)
        swings = (np.log(swing.take(cells) + 0.02) for swing in (history.swing_month, history.swing_week))
        size, age = history.size.take(cells), inputs.columns["age/days"].take(cells)
        return Cases(
            site=site,
            day=day + inputs.panel.first_day,
            scale=scale,
            today=today,
            # The nets flatten out beyond their training range, so there the anchor follows today in full.
            anchor=_PERSISTENCE * today + (1 - _PERSISTENCE) * excess,
            beyond=today > root(self.highest[0], scale) + 1e-4,
            volatility=np.column_stack([*swings, size, age]),
            prior=np.empty((len(cells), 0, 3), np.float32),
        )


def is_left_out(name: str, without: Collection[str]) -> bool:
    """Whether the setting `without` names an input's group."""
    parts = (part for group in without for part in _LEFT_OUT.get(group, ()))
    return not name.startswith("extra/") and any(part in name for part in parts)


def _with_outages(panel: Panel, random: np.random.Generator) -> Panel:
    """Hide some readings: an archive has been back-filled, so it lacks the late feeds of real nights."""
    begins = random.random((len(panel.sites), panel.days), np.float32) < _SITE_OUTAGES
    begins |= random.random(panel.days) < _NETWORK_OUTAGES
    hidden = np.zeros_like(begins)
    for length in range(_LONGEST_OUTAGE):
        hidden[:, length:] |= begins[:, : panel.days - length]
        begins = begins & (random.random(panel.days) < _LASTING)
    measured = [name for name in panel.columns if not name.startswith("outlook.")]
    gapped = {name: np.where(hidden, np.nan, panel[name]) for name in measured}
    return replace(panel, columns=panel.columns | gapped)


def _highest(values: np.ndarray, days: np.ndarray) -> float:
    by_day = np.zeros(days.max() + 1, values.dtype)
    np.maximum.at(by_day, days, values)
    return np.sort(by_day)[-1 - _OUTLYING_DAYS]
