"""From inputs on the calendar to the standardised rows that the models take, and from targets back."""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from airspark.air.windows import fill, mean
from airspark.features.history import root
from airspark.features.inputs import SO_FAR, Inputs
from airspark.features.outlook import EFFECT

CLIP = 5  # standard deviations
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


class Cases(NamedTuple):
    """What each (site, issue day) needs beside its inputs."""

    site: np.ndarray  # the row in the panel
    day: np.ndarray
    scale: np.ndarray
    today: np.ndarray  # the level
    anchor: np.ndarray  # the nets forecast the level's departure from this
    beyond: np.ndarray  # whether today is above anything in training
    volatility: np.ndarray  # [cases, 4]: the site's swings and size, and the data's age

    def take(self, rows: np.ndarray) -> "Cases":
        return Cases(*(values[rows] for values in self))

    def error_covariates(self, level: np.ndarray) -> np.ndarray:
        """What the size of a forecast's error depends on, beside its `level`."""
        swing, size, angle = self.volatility[:, 0], self.volatility[:, 2], self.day * (2 * np.pi / 365.25)
        # New ones go last, since a stored model has weights for the first ones only.
        first = self.volatility, self.today, np.abs(level - self.today)
        return np.column_stack(
            [*first, np.sin(angle), np.cos(angle), level, size**2, size * level, size * swing]
        )

    def level(self, concentration: np.ndarray | float) -> np.ndarray:
        return root(np.asarray(concentration), self.scale)

    def concentration(self, level: np.ndarray) -> np.ndarray:
        return np.maximum(level, 0).astype(np.float64) ** 2 * self.scale


class Encoder(NamedTuple):
    """`cells` index the flattened `[sites, days]` panel."""

    names: np.ndarray
    centre: np.ndarray
    spread: np.ndarray
    highest: np.ndarray  # in training: the concentration, and the level
    usual_anchor: np.ndarray

    @classmethod
    def fit(cls, inputs: Inputs, cells: np.ndarray, without: Collection[str]) -> "Encoder":
        """Keep the inputs that vary over `cells`."""
        kept = {}
        for name in inputs.columns:
            centre, spread = _moments(inputs, name, cells)
            if spread > 1e-5 * (1 + abs(centre)) and not is_left_out(name, without):
                kept[name] = centre, spread
        centres, spreads = np.array(list(kept.values()), np.float32).T
        today, days = inputs.history.today.take(cells), cells % inputs.panel.days
        highest = [_highest(values, days) for values in (today**2 * inputs.history.scale.take(cells), today)]
        return cls(
            np.array(list(kept), str),
            centres,
            spreads,
            np.array(highest, np.float32),
            _PERSISTENCE * today.mean(),
        )

    def recentred(self, inputs: Inputs, cells: np.ndarray) -> "Encoder":
        centres, spreads = np.array([_moments(inputs, name, cells) for name in self.names], np.float32).T
        return self._replace(centre=centres, spread=np.fmax(spreads, self.spread / 10))

    @property
    def groups(self) -> np.ndarray:
        return np.array([name.split("/")[0] for name in self.names])

    @property
    def svm_columns(self) -> np.ndarray:
        # The weekday always varies, so that even a constant series has a column.
        return np.flatnonzero(np.isin(self.names, (*_SVM_INPUTS, "weekday/5")))

    def net_columns(self, horizon: int = 1, outlook: bool = False) -> np.ndarray:
        """The observed inputs and, if wanted, the outlook for the horizon's own day."""
        groups = self.groups
        observed = ~np.char.startswith(groups, "outlook") & ((self.names != SO_FAR) | (horizon == 0))
        return np.flatnonzero(observed | (outlook & (groups == f"outlook {horizon}")))

    def for_nets(self, x: np.ndarray, horizon: int = 1, outlook: bool = False) -> np.ndarray:
        columns = self.net_columns(horizon, outlook)
        return x if len(columns) == x.shape[1] else x.take(columns, axis=1)

    def rows(self, inputs: Inputs, cells: np.ndarray, columns: np.ndarray | None = None) -> np.ndarray:
        """float32 `[cells, columns]`; an unknown input is at its mean."""
        chosen = np.arange(len(self.names)) if columns is None else columns
        rows = np.empty((len(chosen), len(cells)), np.float32)
        for row, column in zip(rows, chosen, strict=True):
            values = _gather(inputs, self.names[column], cells)
            np.clip(fill((values - self.centre[column]) / self.spread[column], 0), -CLIP, CLIP, out=row)
        return np.ascontiguousarray(rows.T)

    def has_outlook(self, inputs: Inputs, cells: np.ndarray, horizons: range) -> np.ndarray:
        """bool `[cells, horizons]`: whether half of that day's variables had really been forecast."""
        whole = np.zeros((len(cells), len(horizons)), bool)
        for at, horizon in enumerate(horizons):
            names = self.names[self.groups == f"outlook {horizon}"]
            variables = names[np.char.endswith(names, ": day")]
            # The nets of format 1 never saw a gap, so they need all their inputs.
            names, needed = (variables, len(variables) / 2) if len(variables) else (names, len(names) or 1)
            whole[:, at] = (
                sum(inputs.issued[name].take(cells) for name in names if name in inputs.issued) >= needed
            )
        return whole

    def cases(self, inputs: Inputs, cells: np.ndarray) -> Cases:
        history = inputs.history
        site, day = np.divmod(cells, inputs.panel.days)
        scale, today = history.scale.take(cells), history.today.take(cells)
        excess = np.maximum(today - np.minimum(root(self.highest[0], scale), self.highest[1]), 0)
        swings = (np.log(swing.take(cells) + 0.02) for swing in (history.swing_month, history.swing_week))
        return Cases(
            site=site,
            day=day + inputs.panel.first_day,
            scale=scale,
            today=today,
            # The nets flatten out beyond their training range, so there the anchor follows today in full.
            anchor=_PERSISTENCE * today + (1 - _PERSISTENCE) * excess,
            beyond=today > root(self.highest[0], scale) + 1e-4,
            volatility=np.column_stack(
                [*swings, history.size.take(cells), inputs.columns["age/days"].take(cells)]
            ),
        )


def is_left_out(name: str, without: Collection[str]) -> bool:
    """Whether the setting `without` names an input's group."""
    parts = (part for group in without for part in _LEFT_OUT.get(group, ()))
    return not name.startswith("extra/") and any(part in name for part in parts)


def _gather(inputs: Inputs, name: str, cells: np.ndarray) -> np.ndarray:
    if name.startswith("outlook") and name not in inputs.columns:
        return np.full(len(cells), np.nan, np.float32)
    column = inputs.columns[name]
    return column.take(cells if len(column) > 1 else cells % inputs.panel.days)


def _moments(inputs: Inputs, name: str, cells: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    values = _gather(inputs, name, cells)
    centre = mean(values)
    return centre, np.sqrt(mean((values - centre) ** 2))


def _highest(values: np.ndarray, days: np.ndarray) -> float:
    by_day = np.zeros(days.max() + 1, values.dtype)
    np.maximum.at(by_day, days, values)
    return np.sort(by_day)[-1 - _OUTLYING_DAYS]
