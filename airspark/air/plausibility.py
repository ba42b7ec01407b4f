"""Which readings look like a fault of the monitor or its feed. docs/quality.md outlines the checks.

Arrays are `[sites, steps]`, where a step is an hour or a day and NaN is a gap. A reading is judged once,
from what was known at the first issue time after it, so later readings never change a past forecast.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Literal, NamedTuple

import numpy as np
from pydantic import BaseModel

from airspark.air.calendar import EPOCH
from airspark.air.grid import MARGIN_DAYS, Grid
from airspark.air.pollutants import GASES, SPECIES, Limits
from airspark.air.standards import DECIMALS, Standard
from airspark.air.units import standard_factor
from airspark.air.windows import last_seen, shift

CHECKS = dict(enumerate(("spike", "flat top", "step", "rejected", "stuck", "far too high", "far too low"), 1))
SPIKE, FLAT_TOP, STEP, REJECTED, STUCK, TOO_HIGH, TOO_LOW = CHECKS  # the last two are of outlooks only

HOLD_DAYS = 90  # a new level that has lasted this long is accepted
USUAL_DAYS = 30
LOOK_BACK_DAYS = HOLD_DAYS + USUAL_DAYS  # no verdict depends on anything older
SUPPORT = 0.35  # a reading of this share of a doubtful one supports it
STUCK_HOURS = 24  # of one value, for the report to list a monitor
_JUMP = 4
_SURGE = 5  # half of ten, since the air changes too
_STILL_HIGH = 3
_FROZEN_SITES = 3  # fewer may stand still by chance
_CODE_REPEATS = 3
# Full scale, and the beta-attenuation monitors' full scale less their offset of 15.
_FAULT_CODES = (985, 995, 999, 999.9, 1985, 1999, 1999.9, 4985, 9985, 9999, 9999.9)

Verdict = Literal["confirm", "reject", "reset"]
EVERY_SITE = "*"


def limits_of(pollutant: str, standard: Standard) -> Limits:
    """In the standard's unit. A gas's fault codes are those of a feed in ug/m3 and of one in ppb."""
    columns = [f"{pollutant}_ugm3", f"{pollutant}_ppb"] if pollutant in GASES else [pollutant]
    factors = [standard_factor(column, standard) for column in columns]
    given = SPECIES[pollutant].limits
    limits = given._replace(**{name: getattr(given, name) * factors[0] for name in Limits._fields[:6]})
    codes = np.round(np.outer(factors, _FAULT_CODES), DECIMALS)
    return limits._replace(codes=tuple(codes[codes >= limits.high]))


@dataclass(frozen=True)
class Pace:
    """What differs between hourly and daily readings. Lengths are in steps."""

    per_day: int
    issue_step: int  # each day's issue time, from midnight
    reach: int  # readings further apart than this are not consecutive
    flat: int  # equal readings that make a flat top
    unit_jump: int  # the least jump between consecutive readings that a change of unit is taken to make

    @classmethod
    def hourly(cls, issue_hour: int) -> "Pace":
        return cls(per_day=24, issue_step=issue_hour, reach=3, flat=6, unit_jump=200)

    def due(self, steps: np.ndarray) -> np.ndarray:
        """The first step that was still unknown when each reading was judged."""
        return steps + 1 + (self.issue_step - 1 - steps) % self.per_day


DAILY = Pace(per_day=1, issue_step=1, reach=7, flat=4, unit_jump=100)


class Verdicts(NamedTuple):
    checks: np.ndarray  # int8 [sites, steps]: the check that a reading fails, or 0
    unconfirmed: np.ndarray  # the same, for readings that neighbours may still support
    is_sudden: np.ndarray  # whether a STUCK reading fell from unclean air, and repeats or is nothing
    before_fall: np.ndarray  # the reading that it fell from, if that alone tells against it


def judge(values: np.ndarray, pace: Pace, limits: Limits, confirmed: np.ndarray) -> Verdicts:
    """Check each reading against its own site's. `confirmed` readings pass, and begin no step."""
    readings = _Readings(values, pace, limits)
    checks, unconfirmed = np.zeros((2, values.size), np.int8)
    for held in readings.steps(confirmed):
        checks[readings.cells[held]] = STEP
    is_sudden, before_fall = np.zeros(values.shape, bool), np.full(values.shape, np.nan, np.float32)
    cells, sudden, before = readings.stuck()
    unconfirmed[cells], is_sudden.flat[cells], before_fall.flat[cells] = STUCK, sudden, before
    cells, check, is_certain = readings.tops()
    checks[cells[is_certain]] = FLAT_TOP
    unconfirmed[cells[~is_certain]] = check[~is_certain]
    checks, unconfirmed = checks.reshape(values.shape), unconfirmed.reshape(values.shape)
    checks[confirmed] = 0
    unconfirmed[confirmed | (checks > 0)] = 0
    return Verdicts(checks, unconfirmed, is_sudden, before_fall)


def at_fault_code(hours: np.ndarray, limits: Limits) -> np.ndarray:
    """Which of one site's hours `[days, 24]` lie in a flat top at a fault code or a ceiling, in hindsight."""
    found = np.zeros(hours.size, bool)
    if np.isin(hours, limits.codes).any() or (hours >= limits.extreme).any():
        cells, _, is_certain = _Readings(hours.reshape(1, -1), Pace.hourly(24), limits).tops(hindsight=True)
        found[cells[is_certain]] = True
    return found.reshape(hours.shape)


def other_pollutants_agree(
    pollutant: str, sites: np.ndarray, steps: np.ndarray, columns: Grid, limits: Mapping[str, Limits]
) -> np.ndarray:
    """Whether each reading has its like in the other size of particles, or another emission rose with it."""
    agree = np.zeros(len(sites), bool)
    if pollutant == "o3":  # which nothing emits
        return agree
    recent = np.maximum(steps[:, None] - np.arange(4), 0)
    for other in columns.keys() - {pollutant, "o3"}:
        now, *before = limits[other].without_codes(columns[other][sites[:, None], recent]).T
        if {pollutant, other} == {"pm10", "pm25"}:
            agree |= now >= (0.5 if other == "pm10" else 0.25) * columns[pollutant][sites, steps]
        else:
            agree |= (now >= limits[other].high / 2) & (now >= 3 * np.fmax.reduce(before))
    return agree


def neighbours_agree(values: np.ndarray, around: np.ndarray) -> np.ndarray:
    """Whether one in twenty of the neighbours that reported supports each value.

    `around` is `[values, neighbours]`: each neighbour's highest reading at about that time.
    """
    supporting = (around >= SUPPORT * values[:, None]).sum(axis=1)
    return supporting >= np.maximum(1, (~np.isnan(around)).sum(axis=1) / 20)


def usual_around(values: np.ndarray, around: np.ndarray) -> np.ndarray:
    """The median of the neighbours' readings `[values, neighbours]`, or NaN if they are no evidence.

    They are none if all read the very same nothing, as a dead feed does.
    """
    is_dead = (values <= 0) & ((around == values[:, None]) | np.isnan(around)).all(axis=1)
    return np.where(is_dead, np.nan, median(around))


def is_too_low(values: np.ndarray, air: np.ndarray, is_sudden: np.ndarray, limits: Limits) -> np.ndarray:
    """Whether stuck values cannot be clean air, given other evidence of the `air`."""
    margin = np.where(is_sudden | (values < 0), limits.unclean / 3, limits.unclean)
    return (air >= 3 * values) & (air - values >= margin) & (air >= limits.unclean / 4)


def surge(
    values: np.ndarray, confirmed: np.ndarray, per_day: int, limits: Limits
) -> tuple[int, float] | None:
    """The step of `[sites, steps]` at which a lasting surge began, and its factor now."""
    floored = np.maximum(values, limits.trace)
    earlier = shift(last_seen(floored)[0], 1)
    ratios = np.where(confirmed, 1, floored / earlier)
    # The few sites that report out of turn are not the feed.
    reporting = (~np.isnan(values)).sum(axis=0)
    jumps = np.where(3 * reporting >= reporting.max(), median(ratios.T), np.nan)
    for step in np.flatnonzero(jumps >= _SURGE)[::-1]:
        if step < USUAL_DAYS * per_day or (jumps[step:] <= 1 / _SURGE).any():
            break
        usual = median(floored[:, step - USUAL_DAYS * per_day : step])
        # Air seldom jumps so in an hour, so a new jump counts even if it began from cleaner air than usual.
        if per_day > 1 and values.shape[1] - step <= 2 * per_day:
            usual = np.fmin(usual, earlier[:, step])
        now = median(floored[:, max(step, values.shape[1] - 2 * per_day) :])
        factor, level = median(np.stack([now / usual, now]))
        if factor >= _STILL_HIGH and level >= min(limits.unclean, limits.high):
            return int(step), float(factor)
    return None


def frozen_since(values: np.ndarray, fewest: int) -> int:
    """The step of `[sites, steps]` from which the sites have only repeated their last readings, or 0."""
    changes = values - shift(last_seen(values)[0], 1)
    reporting = (~np.isnan(changes)).sum(axis=0)
    steps = np.flatnonzero(reporting >= max(_FROZEN_SITES, reporting.max() / 3))
    is_still = (changes[:, steps] == 0).sum(axis=0) >= 0.9 * reporting[steps]
    lengths = np.diff(np.flatnonzero(np.r_[True, ~is_still, True])) - 1
    # Coarse instruments in clean air stand still too, but then they have done so before.
    is_frozen = lengths[-1] >= max(fewest, 2 * lengths[:-1].max(initial=0))
    return int(steps[-lengths[-1]]) if is_frozen else 0


def stuck_hours(hourly: np.ndarray) -> np.ndarray:
    """Which hours lie in a run of one value that lasts a day or more."""
    first, last = run_ends(np.diff(hourly.ravel(), prepend=np.nan) != 0)
    return (last - first + 1 >= STUCK_HOURS).reshape(hourly.shape)


def run_ends(is_first: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each position, the first and the last of its run, given which positions begin one."""
    run = np.cumsum(is_first) - 1
    return np.flatnonzero(is_first)[run], np.flatnonzero(np.roll(is_first, -1))[run]


def quantile(values: np.ndarray, share: float = 0.5) -> np.ndarray:
    """Of each row, without its gaps. Of two values that are equally near it is the higher."""
    position = ((~np.isnan(values)).sum(axis=1) * share).astype(int)
    padded = np.pad(values, ((0, 0), (0, 1)), constant_values=np.nan)  # a row may be empty
    return np.sort(padded, axis=1)[np.arange(len(values)), position]


def median(values: np.ndarray) -> np.ndarray:
    """The lower of two middle values."""
    return -quantile(-values)


class _Readings:
    """The valid readings in one row, site after site, so that the reading before any is next to it."""

    def __init__(self, values: np.ndarray, pace: Pace, limits: Limits) -> None:
        self.pace, self.limits, self.width = pace, limits, values.shape[1]
        self.cells = np.flatnonzero(~np.isnan(values))
        self.values = values.ravel()[self.cells]

    def steps(self, confirmed: np.ndarray) -> list[np.ndarray]:
        """The readings from each change of unit until the feed comes back."""
        values, limits, pace = self.values, self.limits, self.pace
        at = np.flatnonzero((values >= limits.extreme) | ((values > 0) & (values < limits.trace)))
        at = at[~confirmed.ravel()[self.cells[at]] & ~np.isin(values[at], limits.codes)]
        usual_steps = USUAL_DAYS * pace.per_day
        before = self._beside(at, [-1], usual_steps)[:, 0]
        # Readings that are impossible in the wrong unit were not stored, so the first that is can be low.
        follows_gap = (self.cells[at] - self.cells[at - 1] > 1) & (values[at] >= 3 * limits.extreme)
        jump = np.where(follows_gap, pace.unit_jump / 8, pace.unit_jump)
        is_up = (values[at] >= limits.extreme) & (before < limits.extreme)
        is_up &= values[at] >= jump * np.maximum(before, limits.trace)
        if limits.has_plumes:
            rises = np.flatnonzero(is_up)
            month = self._beside(at[rises], -1 - np.arange(usual_steps), usual_steps)
            is_up[rises] = (before[rises] > 0) & (values[at[rises]] >= 50 * np.fmax.reduce(month, axis=1))
        is_down = (before < limits.extreme) & (values[at] * pace.unit_jump <= before)
        return [*map(self._too_large, at[is_up]), *map(self._too_small, at[is_down])]

    def _too_large(self, start: int) -> np.ndarray:
        """The readings from a step up. Smoke ebbs, so a step also ends once most are not extreme."""
        extreme = self.limits.extreme
        at = np.arange(start, self._first_after(start, HOLD_DAYS * self.pace.per_day))
        rest = self.values[at]
        falls = rest * 50 <= np.r_[rest[0], rest[:-1]]
        at = at[: _first((rest < extreme / 20) | (falls & (rest < extreme)))]
        known = np.minimum(self._last_known(at), at[-1]) - start
        return at[: _first(2 * np.cumsum(rest >= extreme)[known] <= known + 1)]

    def _too_small(self, start: int) -> np.ndarray:
        """The readings from a step down, unless they are clean air's."""
        trace = self.limits.trace
        rest = self.values[start : self._first_after(start, HOLD_DAYS * self.pace.per_day)]
        low = rest[: _first(rest >= trace)]
        at = start + np.arange(len(low))
        known = self._last_known(at) - start
        # A unit comes back with a jump, but clean air drifts up.
        if len(low) < len(rest) and rest[len(low)] < 20 * low.max():
            at, known = at[known < len(low)], known[known < len(low)]
        # A larger unit also needs more decimals than instruments give: one, or in doubt two.
        is_plain = self.values[start - 1] >= max(self.limits.unclean, 400 * low[0])
        digits = low / trace * (10 if is_plain else 100)
        is_fine = np.logical_or.accumulate(abs(digits - digits.round()) > 1e-3)
        return at[is_fine[np.minimum(known, len(low) - 1)]]

    def stuck(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The cells of readings that repeat or fall too far, and the last two parts of their `Verdicts`."""
        pace, limits, values = self.pace, self.limits, self.values
        if limits.has_plumes:
            return np.empty(0, int), np.empty(0, bool), np.empty(0)
        repeats = np.flatnonzero(values[1:] == values[:-1])
        is_doubted = values <= limits.unclean / 5
        is_doubted[repeats] = is_doubted[repeats + 1] = True
        at, start, end = self._runs(np.flatnonzero(is_doubted))
        has_fallen = values[start - 1] >= np.maximum(limits.unclean, _JUMP * values[at])
        at, start, end = (each[has_fallen | (end - start + 1 >= pace.flat)] for each in (at, start, end))

        value, known = values[at], self._last_known(at)
        length = np.minimum(end, known) - start + 1
        before = self._beside(start, [-1], 3 * pace.reach)[:, 0]
        after = np.where(end < known, self._beside(end, [1], pace.reach)[:, 0], np.nan)
        is_nothing = (value == 0) | (value <= -limits.trace)
        # Real air changes more in a day than in an hour.
        least = np.where(is_nothing | (pace.per_day > 1), limits.unclean, limits.high)
        is_sudden = (before >= np.maximum(least, _JUMP * value)) & ~(after < limits.unclean)
        is_sudden &= self.cells[at] - self.cells[start] < HOLD_DAYS * pace.per_day
        is_steep = is_sudden & (value <= limits.unclean / 5) & (before >= 10 * value)
        # A reading or two may be a shower's work, so they must follow closely, and still be the newest.
        is_steep &= self.cells[start] - self.cells[start - 1] <= pace.flat / 3
        is_steep &= (end >= known) | is_nothing
        # Two weekly samples may be equal by chance.
        is_close = self.cells[start + length - 1] - self.cells[start] < pace.flat
        repeated = is_sudden & (length >= np.where(is_close, pace.flat / 2, pace.flat))
        found = (length >= pace.flat) | repeated | is_steep
        is_telling = (repeated & (before >= limits.high)) | (is_steep & is_nothing)
        before[~is_telling] = np.nan
        return self.cells[at[found]], (repeated | is_telling)[found], before[found]

    def tops(self, hindsight: bool = False) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The cells of spikes and flat tops, their checks, and which are flat at a fault code."""
        pace, limits = self.pace, self.limits
        least = limits.hourly_spike if pace.per_day > 1 else limits.daily_spike
        at, start, end = self._runs(np.flatnonzero(self.values >= limits.high))
        kept = (self.values[at] >= least) | (end - start + 1 >= pace.flat)
        kept |= np.isin(self.values[at], limits.codes)
        at, start, end = at[kept], start[kept], end[kept]
        value, cell = self.values[at], self.cells[at]
        known = np.full(len(at), len(self.cells)) if hindsight else self._last_known(at)
        length, is_code = np.minimum(end, known) - start + 1, np.isin(value, limits.codes)
        is_long = length >= pace.flat

        base = self._highest_before(start)
        usual = np.full(len(at), np.nan)
        needed = is_long | np.isnan(base)
        usual[needed] = self._usual(start[needed])
        base = np.where(np.isnan(base), np.where(np.isnan(usual) & is_code, 0, usual), base)
        jumps = ((value >= least) | is_code) & (value >= _JUMP * base)
        goes_on = (end < known) & (self._beside(end, [1], pace.reach)[:, 0] >= SUPPORT * value)

        is_certain = is_code & (is_long | (jumps & (length >= _CODE_REPEATS)))
        if hindsight:  # no neighbour is asked then, and an instrument's ceiling need not be a known code
            is_certain |= jumps & (length >= _CODE_REPEATS) & (value >= limits.extreme)
        is_flat = is_long & (value >= 2 * usual) & (cell - self.cells[start] < HOLD_DAYS * pace.per_day)
        found = is_certain | is_flat | (jumps & ~goes_on & ~is_long)
        return cell[found], np.where(length >= _CODE_REPEATS, FLAT_TOP, SPIKE)[found], is_certain[found]

    def _runs(self, at: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Some readings, with the first and last of each one's run of equal ones."""
        value, cell = self.values[at], self.cells[at]
        is_first = np.ones(len(at), bool)
        is_first[1:] = (np.diff(at) > 1) | (np.diff(value) != 0) | (np.diff(cell) > self.pace.reach)
        is_first[1:] |= np.diff(cell // self.width) != 0
        first, last = run_ends(is_first)
        return at, at[first], at[last]

    def _last_known(self, at: np.ndarray) -> np.ndarray:
        """The site's newest reading when each was judged."""
        step = self.cells[at] % self.width
        due = self.cells[at] - step + np.minimum(self.pace.due(step), self.width)
        return np.searchsorted(self.cells, due) - 1

    def _highest_before(self, at: np.ndarray) -> np.ndarray:
        """Of the three readings before each; if those are at full scale, of the six before them."""
        reach = 3 * self.pace.reach
        highest = np.fmax.reduce(self._beside(at, -np.arange(1, 4), reach), axis=1)
        coded = np.isnan(highest)
        highest[coded] = np.fmax.reduce(self._beside(at[coded], -np.arange(4, 10), reach), axis=1)
        return highest

    def _usual(self, at: np.ndarray) -> np.ndarray:
        """The median of some readings from the days before each."""
        distinct, back = np.unique(at, return_inverse=True)
        stride = 7 if self.pace.per_day > 1 else 1  # so that every hour of the day is sampled
        sample = self._beside(distinct, -1 - stride * np.arange(USUAL_DAYS), USUAL_DAYS * self.pace.per_day)
        return quantile(sample)[back]

    def _beside(self, at: np.ndarray, offsets: list[int] | np.ndarray, reach: int) -> np.ndarray:
        """`[at, offsets]`: the site's readings so many on, if within `reach` steps and no fault code."""
        wanted = at[:, None] + offsets
        index = wanted.clip(0, len(self.cells) - 1)
        theirs, own = self.cells[index], self.cells[at, None]
        is_same_site = (index == wanted) & (theirs // self.width == own // self.width)
        is_near = is_same_site & (abs(theirs - own) <= reach)
        return np.where(is_near, self.limits.without_codes(self.values[index]), np.nan)

    def _first_after(self, at: int, steps: int) -> int:
        cell = self.cells[at]
        return int(np.searchsorted(self.cells, min(cell + steps, (cell // self.width + 1) * self.width)))


def _first(flags: np.ndarray) -> int:
    """The position of the first that is set, or else their number."""
    return int(np.argmax(np.append(flags, True)))


class Review(BaseModel, frozen=True):
    """Of the readings from the hour that starts at `first` to the one that starts at `last`."""

    verdict: Verdict
    site: str  # or EVERY_SITE
    pollutants: tuple[str, ...]  # all, if it names none
    first: datetime  # local standard time
    last: datetime

    def steps(self, per_day: int) -> range:
        """Its hours or days, counted from 1970."""
        step = timedelta(days=1) / per_day
        return range((self.first - EPOCH) // step, (self.last - EPOCH) // step + 1)

    def bears_on(self, first_day: int, last_day: int) -> bool:
        """Whether it may change a daily value of those days, if only through a later reading's verdict."""
        days = self.steps(1)
        return days.start <= last_day + MARGIN_DAYS and days.stop + LOOK_BACK_DAYS + MARGIN_DAYS > first_day


def reviewed(
    reviews: Iterable[Review], pollutant: str, sites: Sequence[str], days: range, per_day: int
) -> tuple[np.ndarray, np.ndarray]:
    """Which readings `[sites, steps]` are confirmed, and which rejected. The later review counts."""
    confirmed, rejected = np.zeros((2, len(sites), len(days) * per_day), bool)
    rows: dict[str, int | slice] = {site: row for row, site in enumerate(sites)}
    rows[EVERY_SITE] = slice(None)
    for review in reviews:
        if review.site in rows and pollutant in (review.pollutants or [pollutant]):
            steps, origin = review.steps(per_day), days.start * per_day
            at = rows[review.site], slice(max(0, steps.start - origin), max(0, steps.stop - origin))
            confirmed[at], rejected[at] = review.verdict == "confirm", review.verdict == "reject"
    return confirmed, rejected
