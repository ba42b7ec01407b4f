"""Running the checks on some sites of the daily table, with their neighbours' evidence."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from airspark.air import plausibility
from airspark.air.grid import Grid, delay
from airspark.air.input_checks import HISTORY_DAYS, checked_weather
from airspark.air.plausibility import DAILY, REJECTED, SPIKE, STUCK, Pace, Review, Verdicts, reviewed
from airspark.air.space import distances
from airspark.air.standards import POLLUTANTS, get_standard
from airspark.air.units import WEATHER
from airspark.air.windows import fill
from airspark.config import Settings
from airspark.store.tiles import SERIES, SPAN_DAYS, Grids, Tiles, Wanted, within

NEIGHBOUR_KM = 100
_NEIGHBOURS_AT_ONCE = 512
_OTHER_SIZE = {"pm25": ("pm10", 0.25), "pm10": ("pm25", 1)}  # and the least share of it that is usual
_KINDS = {"hourly": 24, "published": 1}  # readings a day


def _columns_of(variables: Sequence[str]) -> Wanted:
    return lambda name: name.split(".")[0] in variables


def accepted_weather(
    tiles: Tiles, sites: Sequence[str], stations: Sequence[str], days: range, settings: Settings
) -> tuple[Grid, Grid]:
    """Each site's own that passes, with the gaps filled from the station that serves it; and its faults."""
    read = range(days.start - HISTORY_DAYS, days.stop + 1)
    own, borrowed = (tiles.read(SERIES, names, read, _columns_of(WEATHER)) for names in (sites, stations))
    faults: Grid = {}
    if "checks" not in settings.without:
        faults = checked_weather(own, settings.issue_hour)
        checked_weather(borrowed, settings.issue_hour)  # a station's faults are listed under its own name
    own |= {name: fill(own[name], values) if name in own else values for name, values in borrowed.items()}
    part = within(days, read)
    return {name: own[name][:, part] for name in own}, {name: faults[name][:, part] for name in faults}


class Screen:
    """Takes the suspect readings out of some sites' series on some days."""

    def __init__(
        self, grids: Grids, settings: Settings, reviews: Sequence[Review], sites: Sequence[str], days: range
    ) -> None:
        self.grids, self.settings, self.reviews, self.sites, self.days = grids, settings, reviews, sites, days
        # The last reading's verdict may rest on the rest of its issue day.
        self._read = range(days.start - plausibility.LOOK_BACK_DAYS - 1, days.stop + 1)
        self._standard = get_standard(settings.standard)
        self._limits = {name: plausibility.limits_of(name, self._standard) for name in POLLUTANTS}

    def accepted(self) -> tuple[Grid, pd.DataFrame]:
        """The pollutants' series that pass, and a row for each site, pollutant, day and check that failed."""
        series = self.grids.tiles.read(SERIES, self.sites, self._read, _columns_of(POLLUTANTS))
        kept = {name: values[:, within(self.days, self._read)].copy() for name, values in series.items()}
        suspects = []
        for kind, per_day in _KINDS.items():
            names = [name for name in POLLUTANTS if f"{name}.{kind}" in series]
            columns = {name: series[f"{name}.{kind}"].reshape(len(self.sites), -1) for name in names}
            pace = Pace.hourly(self.settings.issue_hour) if per_day > 1 else DAILY
            for name, checks in self._checks(columns, pace):
                values = kept[f"{name}.{kind}"].reshape(checks.shape)
                if (is_held := (checks > 0) & ~np.isnan(values)).any():
                    suspects.append(self._listed(name, values, checks * is_held, per_day))
                values[is_held] = np.nan
                if per_day == 1 and f"{name}.published_second" in kept:
                    kept[f"{name}.published_second"][checks > 0] = np.nan
        return kept, pd.concat(suspects) if suspects else pd.DataFrame()

    def _checks(self, columns: Grid, pace: Pace) -> Iterator[tuple[str, np.ndarray]]:
        """Each pollutant, and the check that each of its readings on `days` fails, or 0."""
        part = within(self.days, self._read)
        steps = slice(part.start * pace.per_day, part.stop * pace.per_day)
        verdicts, rejected = {}, {}
        for name, values in columns.items():
            confirmed, rejected[name] = reviewed(self.reviews, name, self.sites, self._read, pace.per_day)
            values[rejected[name]] = np.nan
            confirmed |= "checks" in self.settings.without
            verdicts[name] = plausibility.judge(values, pace, self._limits[name], confirmed)
        # Two channels of one instrument stick together, so neither vouches for the other.
        moving = {
            name: np.where(verdicts[name].unconfirmed > SPIKE, np.nan, columns[name]) for name in columns
        }
        for pollutant, own in verdicts.items():
            # A daily value that comes out later than this pollutant's is no evidence for it.
            known = [
                name for name in columns if pace.per_day > 1 or self._delay(name) <= self._delay(pollutant)
            ]
            evidence = {name: moving[name] for name in known} | {pollutant: columns[pollutant]}
            rows, at = np.nonzero(own.unconfirmed[:, steps])
            at += steps.start
            doubt, fails = own.unconfirmed[rows, at], np.zeros(len(rows), bool)
            is_low = doubt == STUCK
            fails[is_low] = self._is_too_low(pollutant, evidence, pace, rows[is_low], at[is_low], own)
            fails[~is_low] = self._is_alone(pollutant, evidence, pace, rows[~is_low], at[~is_low])
            own.checks[rows[fails], at[fails]] = doubt[fails]
            own.checks[rejected[pollutant]] = REJECTED
            yield pollutant, own.checks[:, steps]

    def _is_alone(
        self, pollutant: str, columns: Grid, pace: Pace, rows: np.ndarray, at: np.ndarray
    ) -> np.ndarray:
        """Which spikes and flat tops neither another pollutant nor a neighbour supports."""
        values = columns[pollutant][rows, at]
        is_alone = ~plausibility.other_pollutants_agree(pollutant, rows, at, columns, self._limits)
        asking = np.flatnonzero(is_alone)
        for chosen, around in self._around(pollutant, pace, rows[asking], at[asking], np.fmax):
            is_alone[asking[chosen]] = ~plausibility.neighbours_agree(values[asking[chosen]], around)
        return is_alone

    def _is_too_low(
        self, pollutant: str, columns: Grid, pace: Pace, rows: np.ndarray, at: np.ndarray, own: Verdicts
    ) -> np.ndarray:
        """Which are far below the neighbours, or else the other size of particles or the air before."""
        values, air = columns[pollutant][rows, at], np.full(len(rows), np.nan)
        for chosen, around in self._around(pollutant, pace, rows, at, np.fmin):
            air[chosen] = plausibility.usual_around(values[chosen], around)
        other, share = _OTHER_SIZE.get(pollutant, ("", 0))
        if other in columns:
            air = fill(air, share * self._limits[other].without_codes(columns[other][rows, at]))
        air = fill(air, own.before_fall[rows, at])
        return plausibility.is_too_low(values, air, own.is_sudden[rows, at], self._limits[pollutant])

    def _around(
        self, pollutant: str, pace: Pace, rows: np.ndarray, at: np.ndarray, extreme: np.ufunc
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Some of the readings, and their neighbours' as `[readings, neighbours]`.

        A span at a time, since only its doubted sites' neighbours are read.
        """
        steps = at + self._read.start * pace.per_day  # from 1970
        spans = steps // (SPAN_DAYS * pace.per_day)
        for span in np.unique(spans):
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
            by_step = values.reshape(len(sites), len(days) * pace.per_day, -1)
            found = by_step[:, near - days.start * pace.per_day]
            result = extreme(result, extreme.reduce(self._limits[pollutant].without_codes(found), (2, 3)))
        return result

    def _listed(self, pollutant: str, values: np.ndarray, checks: np.ndarray, per_day: int) -> pd.DataFrame:
        """The readings that fail a check, summed up under the issue day that judged them."""
        rows, at = np.nonzero(checks)
        hour = self.days.start * 24 + at * (24 // per_day)
        late = hour % 24 >= self.settings.issue_hour if per_day > 1 else self._delay(pollutant)
        keys = {"day": hour // 24 + late, "site": np.array(self.sites, object)[rows], "pollutant": pollutant}
        keys |= {"check": checks[rows, at], "hourly": per_day > 1}
        held = pd.DataFrame(keys | {"hour": hour, "value": values[rows, at]})
        sums = {"first": ("hour", "min"), "last": ("hour", "max"), "readings": ("hour", "size")}
        return held.groupby(list(keys), as_index=False).agg(**sums, highest=("value", "max"))

    def _delay(self, pollutant: str) -> int:
        return delay(self._standard.statistic(pollutant).known_at, self.settings.issue_hour)
