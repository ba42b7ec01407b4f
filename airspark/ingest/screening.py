"""Running the plausibility checks on some sites of the daily table, with their neighbours' evidence."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from airspark.air.grid import Grid, delay
from airspark.air.plausibility import (
    DAILY,
    REJECTED,
    SPIKE,
    STUCK,
    Pace,
    Review,
    Verdicts,
    is_too_low,
    judge,
    limits_of,
    neighbours_agree,
    other_pollutants_agree,
    reviewed,
    usual_around,
)
from airspark.air.space import distances
from airspark.air.standards import POLLUTANTS, get_standard
from airspark.air.windows import fill
from airspark.config import Settings
from airspark.store.tiles import SERIES, SPAN_DAYS, Grids, within

NEIGHBOUR_KM = 100
_NEIGHBOURS_AT_ONCE = 512
_OTHER_SIZE = {"pm25": ("pm10", 0.25), "pm10": ("pm25", 1)}  # and the least share of it that is usual
_KINDS = {"hourly": 24, "published": 1}  # readings a day


@dataclass
class Screen:
    """Takes the suspect readings out of some sites' series."""

    grids: Grids
    settings: Settings
    reviews: Sequence[Review]
    sites: Sequence[str]
    suspects: list[pd.DataFrame] = field(default_factory=list)  # a row per site, pollutant, day and check
    spans_asked: set[int] = field(default_factory=set)  # where the verdicts depend on neighbours

    def __post_init__(self) -> None:
        self._standard = get_standard(self.settings.standard)
        self._limits = {name: limits_of(name, self._standard) for name in POLLUTANTS}

    def accepted(self, read: range, days: range) -> Grid:
        """The pollutants' series columns on `days`, judged from the readings of the longer span `read`."""
        series = self.grids.tiles.read(
            SERIES, self.sites, read, lambda name: name.split(".")[0] in POLLUTANTS
        )
        kept = {name: values[:, within(days, read)].copy() for name, values in series.items()}
        for kind, per_day in _KINDS.items():
            names = {name: f"{name}.{kind}" for name in POLLUTANTS if f"{name}.{kind}" in series}
            columns = {name: series[column].reshape(len(self.sites), -1) for name, column in names.items()}
            words = {name: reviewed(self.reviews, name, self.sites, read, per_day) for name in names}
            for name, (_, rejected) in words.items():
                columns[name][rejected] = np.nan
            steps = slice((days.start - read.start) * per_day, (days.stop - read.start) * per_day)
            found = self._checks(columns, {name: words[name][0] for name in names}, read, steps, per_day)
            for name, (_, rejected) in words.items():
                checks = found[name][:, steps]
                checks[rejected[:, steps]] = REJECTED
                self._hold(name, kept[names[name]].reshape(checks.shape), checks, days, per_day)
                if per_day == 1 and (second := kept.get(f"{name}.published_second")) is not None:
                    second[checks > 0] = np.nan
        return kept

    def _checks(self, columns: Grid, confirmed: Grid, read: range, steps: slice, per_day: int) -> Grid:
        """The check that each reading fails, or 0. Only those on `steps` are settled."""
        if "checks" in self.settings.without:
            return {name: np.zeros(values.shape, np.int8) for name, values in columns.items()}
        pace = Pace.hourly(self.settings.issue_hour) if per_day > 1 else DAILY
        verdicts = {name: judge(columns[name], pace, self._limits[name], confirmed[name]) for name in columns}
        # Two channels of one instrument stick together, so neither vouches for the other.
        moving = {
            name: np.where(verdicts[name].unconfirmed > SPIKE, np.nan, columns[name]) for name in columns
        }
        for pollutant, own in verdicts.items():
            # A daily value that comes out later than this pollutant's is no evidence for it.
            known = [name for name in columns if per_day > 1 or self._delay(name) <= self._delay(pollutant)]
            evidence = {name: moving[name] for name in known} | {pollutant: columns[pollutant]}
            rows, at = np.nonzero(own.unconfirmed[:, steps])
            at += steps.start
            is_stuck = own.unconfirmed[rows, at] == STUCK
            self._settle_high(pollutant, own, evidence, pace, read, rows[~is_stuck], at[~is_stuck])
            self._settle_stuck(pollutant, own, evidence, pace, read, rows[is_stuck], at[is_stuck])
        return {name: own.checks for name, own in verdicts.items()}

    def _settle_high(
        self,
        pollutant: str,
        own: Verdicts,
        columns: Grid,
        pace: Pace,
        read: range,
        rows: np.ndarray,
        at: np.ndarray,
    ) -> None:
        """Fail the spikes and flat tops that neither another pollutant nor a neighbour supports."""
        alone = ~other_pollutants_agree(pollutant, rows, at, columns, self._limits)
        rows, at = rows[alone], at[alone]
        values, alone = columns[pollutant][rows, at], np.ones(len(rows), bool)
        for chosen, around in self._around(pollutant, pace, rows, at + read.start * pace.per_day, np.fmax):
            alone[chosen] = ~neighbours_agree(values[chosen], around)
        own.checks[rows[alone], at[alone]] = own.unconfirmed[rows[alone], at[alone]]

    def _settle_stuck(
        self,
        pollutant: str,
        own: Verdicts,
        columns: Grid,
        pace: Pace,
        read: range,
        rows: np.ndarray,
        at: np.ndarray,
    ) -> None:
        """Fail those far below the neighbours, or else the other size of particles or the air before."""
        values, air = columns[pollutant][rows, at], np.full(len(rows), np.nan)
        for chosen, around in self._around(pollutant, pace, rows, at + read.start * pace.per_day, np.fmin):
            air[chosen] = usual_around(values[chosen], around)
        other, share = _OTHER_SIZE.get(pollutant, ("", 0))
        if other in columns:
            air = fill(air, share * self._limits[other].without_codes(columns[other][rows, at]))
        air = fill(air, own.before_fall[rows, at])
        failed = is_too_low(values, air, own.is_sudden[rows, at], self._limits[pollutant])
        own.checks[rows[failed], at[failed]] = STUCK

    def _around(
        self, pollutant: str, pace: Pace, rows: np.ndarray, steps: np.ndarray, extreme: np.ufunc
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Some of the readings, and their neighbours' as `[readings, neighbours]`. `steps` count from 1970.

        A span at a time, since only its doubted sites' neighbours are read.
        """
        spans = steps // (SPAN_DAYS * pace.per_day)
        for span in np.unique(spans):
            self.spans_asked.add(int(span))
            chosen = np.flatnonzero(spans == span)
            doubted, which = np.unique(rows[chosen], return_inverse=True)
            times, when = np.unique(steps[chosen], return_inverse=True)
            others, is_near = self._neighbours([self.sites[row] for row in doubted])
            around = np.full((len(times), len(others)), np.nan)
            for start in range(0, len(others), _NEIGHBOURS_AT_ONCE):
                some = slice(start, start + _NEIGHBOURS_AT_ONCE)
                around[:, some] = self._extreme(pollutant, pace, others[some], times, extreme).T
            for number, near in enumerate(is_near):
                yield chosen[which == number], around[np.ix_(when[which == number], near)]

    def _neighbours(self, sites: list[str]) -> tuple[list[str], np.ndarray]:
        """The sites near any of `sites`, and which are near which. Those with no position are all near."""
        everyone = np.array(list(self.grids.positions), object)
        here, there = self.grids.positions_of(sites), np.array(list(self.grids.positions.values()), float)
        is_near = distances(here, there) <= NEIGHBOUR_KM
        is_near |= np.isnan(here[:, :1]) & np.isnan(there[:, 0])
        is_near &= np.array(sites, object)[:, None] != everyone
        return list(everyone[is_near.any(axis=0)]), is_near[:, is_near.any(axis=0)]

    def _extreme(
        self, pollutant: str, pace: Pace, sites: list[str], steps: np.ndarray, extreme: np.ufunc
    ) -> np.ndarray:
        """`[sites, steps]`: the highest or lowest within two hours, or on that day or the day before."""
        first = -2 if pace.per_day > 1 else -1
        # That the air was clean before says nothing for a low reading now.
        near = steps[:, None] + np.arange(first if extreme is np.fmax else 0, 3)
        near = np.minimum(near, pace.due(steps)[:, None] - 1)
        days = range(near.min() // pace.per_day, near.max() // pace.per_day + 1)
        result = np.full((len(sites), len(steps)), np.nan)
        kinds = {f"{pollutant}.{kind}": count for kind, count in _KINDS.items() if count >= pace.per_day}
        for name, values in self.grids.tiles.read(SERIES, sites, days, kinds.__contains__).items():
            _, rejected = reviewed(self.reviews, pollutant, sites, days, kinds[name])
            values[rejected.reshape(values.shape)] = np.nan
            found = values.reshape(len(sites), len(days) * pace.per_day, -1)[
                :, near - days.start * pace.per_day
            ]
            result = extreme(result, extreme.reduce(self._limits[pollutant].without_codes(found), (2, 3)))
        return result

    def _hold(
        self, pollutant: str, values: np.ndarray, checks: np.ndarray, days: range, per_day: int
    ) -> None:
        """Blank the readings that fail a check, and list them under the issue day that judged them."""
        rows, at = np.nonzero((checks > 0) & ~np.isnan(values))
        if not len(rows):
            return
        hour = days.start * 24 + at * (24 // per_day)
        late = hour % 24 >= self.settings.issue_hour if per_day > 1 else self._delay(pollutant)
        keys = {"day": hour // 24 + late, "site": np.array(self.sites, object)[rows], "pollutant": pollutant}
        keys |= {"check": checks[rows, at], "hourly": per_day > 1}
        held = pd.DataFrame(keys | {"hour": hour, "value": values[rows, at]})
        sums = {"first": ("hour", "min"), "last": ("hour", "max"), "readings": ("hour", "size")}
        self.suspects.append(held.groupby(list(keys), as_index=False).agg(**sums, highest=("value", "max")))
        values[rows, at] = np.nan

    def _delay(self, pollutant: str) -> int:
        return delay(self._standard.statistic(pollutant).known_at, self.settings.issue_hour)
