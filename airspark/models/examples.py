"""What every learner is given: standardised inputs, the cases that they describe, and folds of days."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

FOLDS = 5
BLOCK_DAYS = 28  # long enough that a spell of weather seldom lies in two folds
CLIP = 5  # standard deviations

Columns = dict[str, np.ndarray]


def root(values: np.ndarray, scale: np.ndarray | float = 1.0) -> np.ndarray:
    """The square-root scale on which the models work: it evens out the noise of high and low days."""
    return np.sqrt(np.maximum(values, 0) / scale)


class Scaler(NamedTuple):
    """Standardises columns, and clips them. A gap takes the mean."""

    centre: np.ndarray
    spread: np.ndarray  # infinite for a column that never varied, which then counts for nothing

    @classmethod
    def fit(cls, columns: Iterable[np.ndarray]) -> "Scaler":
        return cls(*np.array([_moments(values) for values in columns]).reshape(-1, 2).T)

    def transform(self, columns: Sequence[np.ndarray] | np.ndarray, limit: float = CLIP) -> np.ndarray:
        """float32 `[rows, columns]`."""
        x = np.empty((len(columns), len(columns[0])), np.float32)
        centres, spreads = self.centre.tolist(), self.spread.tolist()
        for row, values, centre, spread in zip(x, columns, centres, spreads, strict=True):
            np.clip((values - centre) / spread, -limit, limit, out=row)
            row[np.isnan(row)] = 0
        return np.ascontiguousarray(x.T)


class NamedInputs(NamedTuple):
    """The inputs that varied in training, and their scaler."""

    names: np.ndarray
    scaler: Scaler

    @classmethod
    def fit(cls, columns: Columns) -> "NamedInputs":
        every = cls(np.array(list(columns), str), Scaler.fit(columns.values()))
        centre, spread = every.scaler
        return every.take(np.isfinite(spread) & (spread > 1e-5 * (1 + np.abs(centre))))

    def take(self, chosen: np.ndarray) -> "NamedInputs":
        return NamedInputs(self.names[chosen], Scaler(self.scaler.centre[chosen], self.scaler.spread[chosen]))

    def transform(self, columns: Mapping[str, np.ndarray], rows: int) -> np.ndarray:
        """float32 `[rows, names]`. An input that has gone takes its mean."""
        gaps = np.full(rows, np.nan, np.float32)
        return self.scaler.transform([columns.get(name, gaps) for name in self.names])


class Cases(NamedTuple):
    """What each forecast needs beside its inputs. A level is the root of a concentration over `scale`."""

    site: np.ndarray  # the row in the panel
    day: np.ndarray  # of the issue
    scale: np.ndarray
    today: np.ndarray  # the level that has been seen
    anchor: np.ndarray  # learners forecast the level's departure from this
    beyond: np.ndarray  # whether today is above anything in training
    volatility: np.ndarray  # [cases, 4 or more]: the site's swings and size, the data's age, and any others
    prior: np.ndarray  # [cases, horizons, 3]: `Prior.forecast`, as levels; with no horizons if it has no part

    def take(self, rows: np.ndarray | slice) -> "Cases":
        return Cases(*(values[rows] for values in self))

    def error_covariates(self, level: np.ndarray) -> np.ndarray:
        """What the size of a forecast's error depends on, beside its `level`."""
        swing, size = self.volatility[:, 0], self.volatility[:, 2]
        angle = self.day * (2 * np.pi / 365.25)
        levels = self.today, np.abs(level - self.today), level
        by_size = size**2, size * level, size * swing
        return np.column_stack([self.volatility, *levels, np.sin(angle), np.cos(angle), *by_size])

    def level(self, concentration: np.ndarray | float) -> np.ndarray:
        return root(np.asarray(concentration), self.scale)

    def concentration(self, level: np.ndarray) -> np.ndarray:
        return np.maximum(level, 0).astype(np.float64) ** 2 * self.scale

    def mean_error(self, level: np.ndarray, observed: np.ndarray) -> float:
        return float(np.abs(self.concentration(level) - observed).mean())


class Rows(NamedTuple):
    """Cases with their standardised inputs."""

    x: np.ndarray  # float32 [cases, inputs]
    names: np.ndarray  # of the inputs, as `group/input`
    cases: Cases

    def take(self, rows: np.ndarray | slice) -> "Rows":
        return Rows(self.x[rows], self.names, self.cases.take(rows))

    def anchored(self, level: np.ndarray) -> "Rows":
        return self._replace(cases=self.cases._replace(anchor=level))


class Folds(NamedTuple):
    """Blocks of days, dealt into folds that serve the nets and the SVMs alike."""

    fold: np.ndarray  # [rows]
    trains: np.ndarray  # bool [rows, FOLDS]: whether a row may train the models that are tested on a fold

    @classmethod
    def of(cls, days: np.ndarray, gap: int, calendar: np.ndarray | None = None) -> "Folds":
        """A row for each of `days`. Nothing within `gap` days of a block trains for it.

        Only the days of the `calendar`, by default `days` themselves, count towards a block's length.
        """
        counted = np.unique(days if calendar is None else calendar)
        length = np.clip(len(counted) // FOLDS, 1, BLOCK_DAYS)
        nearby_days = np.arange(len(counted))[:, None] + np.arange(-gap, gap + 1)
        nearby_folds = nearby_days.clip(0, len(counted) - 1) // length % FOLDS
        trains = (nearby_folds[:, :, None] != np.arange(FOLDS)).all(axis=1)
        rank = np.maximum(np.searchsorted(counted, days, "right") - 1, 0)
        return cls(nearby_folds[:, gap].astype(np.int8), trains).take(rank)

    def take(self, rows: np.ndarray | slice) -> "Folds":
        return Folds(self.fold[rows], self.trains[rows])


class Examples(NamedTuple):
    """Rows with their outcomes."""

    rows: Rows
    observed: np.ndarray  # the concentration; NaN if it is not known
    steps: np.ndarray  # how much each row counts in a net's training
    folds: Folds
    held_out: np.ndarray  # the rows whose out-of-fold forecasts calibrate the model
    copies: float = 1.0  # rows for each real case

    @property
    def y(self) -> np.ndarray:
        """What a learner forecasts: the level less the anchor."""
        cases = self.rows.cases
        return (cases.level(self.observed) - cases.anchor).astype(np.float32)

    @property
    def days(self) -> int:
        """Penalties fall with these, not with the rows: neighbouring hours and sites share their weather."""
        return len(np.unique(self.rows.cases.day))

    def take(self, rows: np.ndarray) -> "Examples":
        """Some rows, all of them held out."""
        chosen = self.rows.take(rows), self.observed[rows], self.steps[rows], self.folds.take(rows)
        return Examples(*chosen, held_out=np.arange(len(rows)))


def _moments(values: np.ndarray) -> tuple[float, float]:
    known = values[~np.isnan(values)]
    if not len(known) or known.min() == known.max():
        return 0.0, np.inf
    centre = float(known.mean(dtype=np.float64))
    return centre, float(np.sqrt(np.mean((known - centre) ** 2, dtype=np.float64)))
