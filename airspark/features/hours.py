"""The hourly nets' inputs. Each is gathered from hours before the issue time, which may be any hour.

Arrays are `[sites, hours]`, counted from the panel's first midnight. An issue time is the number of the first
hour that is not known yet, which is lead 1. A level is the square root of a concentration. An anomaly is a
level less its mean at the same hour on the 30 days before.
"""

from collections.abc import Iterator
from itertools import pairwise, product
from typing import NamedTuple

import numpy as np

from airspark.air.grid import Panel
from airspark.air.space import correlations, strongest
from airspark.air.standards import POLLUTANTS
from airspark.air.windows import Trailing, fill, last_seen, mean, ratio, shift
from airspark.models.examples import Cases, Columns, root

LOOK_BACK_DAYS = 400
USUAL_DAYS = 30
WEEK, YEAR = 7 * 24, 365 * 24
SKEWED = (*POLLUTANTS, "precipitation", "mixing_height")  # taken as levels
# These change by the month, so a short history shows each of their values in one spell of weather only.
SLOW_INPUTS = "last year/", "own/month", "area/96h", "area/168h"
# Every day and site shows these anew, so they need less shrinking than the weather does.
FIRM_INPUTS = "hour/", "usual/", "weekday/", "lead/", "own/now", "own/change"
_AREA_SITES, _NEAREST_SITES, _CONTRASTS = 32, 5, 3
_SPANS = (0, 1, 2, 3, 6, 12, 24, 48, 96, 168, 336)  # their edges, in hours before the issue time
_OTHER_SPANS = (0, 1, 3, 6, 12, 24, 48)
_PERSISTENCE = 0.9  # the share of the latest anomaly that the reference keeps from hour to hour
PREFIX = "outlook."
_STEP = 3  # hours to a stored value
_USUAL_DAYS = 8


class SiteLinks(NamedTuple):
    """What training learns of a region's sites."""

    correlation: np.ndarray  # [sites, sites], of their anomalies
    contrasts: np.ndarray  # [_CONTRASTS, sites]: the main ways in which they differ, such as north and south
    level: np.ndarray  # the mean level of them all
    alone: np.ndarray  # whether each site is kept from the others' readings

    @classmethod
    def fit(cls, level: np.ndarray, anomaly: np.ndarray, alone: bool) -> "SiteLinks":
        correlation = correlations(anomaly[:, ::5])
        # The first principal component is the area's mean, which is an input already.
        contrasts = np.linalg.eigh(correlation)[1].T[-2::-1][: _CONTRASTS * (not alone)]
        contrasts *= np.sign(contrasts @ np.arange(len(level)))[:, None]
        overall = np.maximum(mean(level.ravel()), 1e-3)
        return cls(correlation, contrasts.astype(np.float32), overall, np.array(alone))


class Issues(NamedTuple):
    """A row for each site and issue time."""

    site: np.ndarray
    time: np.ndarray
    scale: np.ndarray  # the site's recent level, the unit of its inputs and its target
    month: np.ndarray  # its mean level over 30 days
    now: np.ndarray  # its latest anomaly
    day: np.ndarray  # its anomaly over the last day, the latest hours counting most
    volatility: np.ndarray  # as in `Cases`

    def take(self, rows: np.ndarray | slice) -> "Issues":
        return Issues(*(column[rows] for column in self))


def hours_of(panel: Panel, variable: str) -> np.ndarray:
    """A variable's readings as `[sites, hours]`."""
    gaps = np.broadcast_to(np.float32(np.nan), (len(panel.sites), panel.days, 24))
    return panel.columns.get(f"{variable}.hours", gaps).reshape(len(panel.sites), -1)


def same_hour_known(time: np.ndarray, lead: np.ndarray, period: int = 24) -> np.ndarray:
    """The latest known hour that lies a whole number of periods before the target."""
    return time + (lead - 1) % period - period


class HourlyInputs:
    """One pollutant's inputs. Without `links` those are learnt from the whole panel."""

    def __init__(
        self, panel: Panel, pollutant: str, links: SiteLinks | None = None, alone: bool = False
    ) -> None:
        self.panel, self.pollutant = panel, pollutant
        self.level = root(hours_of(panel, pollutant))
        self.age = last_seen(self.level)[1]
        self._levels, self.levels_by_day = Trailing(self.level), Trailing(self.level, 24)
        anomaly = self.level - shift(self.levels_by_day.mean(USUAL_DAYS), 24)
        self.links = links or SiteLinks.fit(self.level, anomaly, alone)
        self._area_weights = self._weights(_AREA_SITES, power=2, own=1)
        area = _around(self._area_weights, anomaly)
        self._own, self._own_by_week = Trailing(anomaly), Trailing(anomaly, WEEK)
        self._area, self._area_by_day, self._area_by_week = (Trailing(area, step) for step in (1, 24, WEEK))
        self._loadings = np.pad(self.links.contrasts, ((0, 0), (0, len(area) - len(self.links.correlation))))
        self._contrasts = Trailing(np.einsum("cs,sh->ch", self._loadings, fill(anomaly - area, 0)))
        self._sizes_by_day = Trailing(np.abs(anomaly), 24)
        self._steps = Trailing(np.abs(anomaly - shift(anomaly, 1)))
        self._nearest = Trailing(_around(self._weights(_NEAREST_SITES, power=4, own=0), anomaly))

    def at_issue(self, site: np.ndarray, time: np.ndarray) -> tuple[Issues, Columns]:
        """The inputs that all leads share. Each site must have reported in the 31 days before its time."""
        last = time - 1
        season = self._levels.mean_at(site, last, 90 * 24)
        month = fill(self._levels.mean_at(site, last, USUAL_DAYS * 24), season)
        scale = (season + 0.3 * self.links.level) / np.float32(1.3)
        area, nearest, own = (
            _span_means(sums, site, last, _SPANS) / scale for sums in (self._area, self._nearest, self._own)
        )
        area = _bridge(area, np.zeros_like(area))
        nearest = _bridge(nearest, area)
        own = _bridge(own, nearest)
        columns = {
            "own/now": own[0],
            "own/change": own[0] - own[1],
            **{f"own/{_SPANS[n]}h ago": own[n] - area[n] for n in range(2, len(own))},
            **{f"area/{_SPANS[n]}h ago": area[n] for n in (0, *range(3, len(area)))},
            **{f"area/change {_SPANS[n]}h": area[0] - area[n] for n in (1, 2, 3)},
            **{f"nearest/{_SPANS[n]}h ago": nearest[n] - own[n] for n in (0, 3, 5)},
            "nearest/change": nearest[0] - nearest[2],
            "own/age": np.log1p(np.minimum(self.age[site, last], 72)),
            "own/level": fill(self.level[site, last], own[0] * scale + month) / scale,
            "own/month": month / self.links.level,
            "own/month less season": (month - season) / scale,
            **{f"own/steps {n}h": self._steps.mean_at(site, last, n) / scale for n in (6, 72)},
            "issue/weekend": self._weekday(time - 6) >= 5,
            **{f"issue/{name}": wave for name, wave in _waves(time, 24, 1).items()},
            **dict(self._other_variables(site, last)),
        }
        # A front, or air from a dirtier side, shows in these before it moves the area's mean.
        for n, loading in enumerate(self._loadings):
            own_row = np.full_like(site, n)
            now, lately = (self._contrasts.mean_at(own_row, last, hours) / scale for hours in (2, 12))
            columns |= {f"contrast {n}/now": now, f"contrast {n}/change": now - lately}
            columns[f"contrast {n}/here"] = now * loading[site]
        swings = (_log_swing(columns[f"own/steps {hours}h"]) for hours in (72, 6))
        volatility = np.column_stack([*swings, np.log(scale / self.links.level), columns["own/age"]])
        return Issues(site, time, scale, month, own[0], own[:6].mean(axis=0), volatility), columns

    def at_target(self, issues: Issues, lead: np.ndarray, issue_hour: int) -> tuple[Cases, Columns]:
        """The cases, anchored on a reference level, and the inputs that depend on the hour forecast."""
        site, time, scale, month, now, day, volatility = issues
        hour, by_day = time + lead - 1, self.levels_by_day
        yesterday, last_week = same_hour_known(time, lead), same_hour_known(time, lead, WEEK)
        usual = fill(by_day.mean_at(site, yesterday, USUAL_DAYS), month)
        beside = (by_day.mean_at(site, np.minimum(yesterday + n, time - 1), USUAL_DAYS) for n in (-1, 1))
        # The 40 days around the date a year ago show where the season is taking the daily cycle.
        around = yesterday - YEAR + 20 * 24
        last_year = by_day.mean_at(site, around, 40)

        def weekly(sums: Trailing, weeks: int) -> np.ndarray:
            return sums.mean_at(site, last_week, weeks, weeks // 12 + 1)

        levels = {
            "usual/shape": usual - month,
            "usual/hours beside": sum(beside) / 2 - usual,
            **{f"usual/{n} days": by_day.mean_at(site, yesterday, n) - usual for n in (1, 3, 7, 90)},
            **{f"usual/area {n} days": self._area_by_day.mean_at(site, yesterday, n) for n in (1, 7)},
            **{f"usual/{n} weeks": weekly(self._own_by_week, n) for n in (12, 52)},
            **{f"usual/area {n} weeks": weekly(self._area_by_week, n) for n in (12, 52)},
            "usual/anomaly's size": self._sizes_by_day.mean_at(site, yesterday, USUAL_DAYS),
            "last year/level": last_year - usual,
            "last year/shape": last_year - self._levels.mean_at(site, around, 40 * 24) - usual + month,
            "last year/change": last_year - by_day.mean_at(site, yesterday - YEAR, USUAL_DAYS),
        }
        columns = {name: values / scale for name, values in levels.items()}
        kept, shape = _PERSISTENCE ** lead.astype(np.float32), columns["usual/shape"]
        clock, weekday = _waves(hour, 24, 2), self._weekday(hour)
        calendar = {"weekend": weekday >= 5, "sunday": weekday == 6}
        calendar |= _waves(time + self.panel.first_day * 24, YEAR + 6, 1)
        columns |= {
            "lead/log": np.log(lead, dtype=np.float32),
            "lead/now kept": now * kept,
            "usual/shape by now": shape * now,
            "usual/shape by day": shape * day,
            **{f"hour/{name}": wave for name, wave in clock.items()},
            **{f"hour/{name} by day": clock[name] * day for name in ("sin 1", "cos 1")},
            **{f"hour/{name} by {kind}": clock[name] * calendar[kind] for name in clock for kind in calendar},
            # A night belongs with the evening before it.
            **{f"weekday/{n}": self._weekday(hour - 3) == n for n in (4, 5, 6)},
        }
        reference = usual + now * kept * scale
        columns |= _outlook_inputs(self, issues, lead, reference, issue_hour)
        by_hour = columns["lead/log"], _log_swing(columns["usual/anomaly's size"]), *clock.values()
        anchor, issue_day = reference / scale, time // 24 + self.panel.first_day
        beyond, volatility = np.zeros(len(site), bool), np.column_stack([volatility, *by_hour])
        no_prior = np.empty((len(site), 0, 3), np.float32)
        return Cases(site, issue_day, scale**2, anchor, anchor, beyond, volatility, no_prior), columns

    def _other_variables(self, site: np.ndarray, last: np.ndarray) -> Iterator[tuple[str, np.ndarray]]:
        """The area's anomalies of weather and of the other pollutants, one variable in memory at a time."""
        start = max(0, last.min() // 24 - USUAL_DAYS - 3) * 24
        last = last - start
        for variable in sorted(name.removesuffix(".hours") for name in self.panel.columns):
            if variable == self.pollutant or "." in variable:
                continue
            values = hours_of(self.panel, variable)[:, start:]
            values = root(values) if variable in SKEWED else values
            anomaly = values - shift(Trailing(values, 24).mean(USUAL_DAYS), 24)
            sums = Trailing(_around(self._area_weights, anomaly))
            spans, day = _span_means(sums, site, last, _OTHER_SPANS), sums.mean_at(site, last, 24)
            yield f"{variable}/now", spans[0]
            yield from ((f"{variable}/change {n}", spans[n] - spans[n + 1]) for n in range(3))
            yield f"{variable}/day", day
            yield f"{variable}/change of day", day - spans[-1]
            yield f"{variable}/own", anomaly[site, last] - spans[0]

    def _weights(self, count: int, power: int, own: int) -> np.ndarray:
        """Each site's weights on the `count` most like it. Faint ones serve new sites and wide gaps."""
        sites = len(self.level)
        correlation = np.pad(self.links.correlation, (0, sites - len(self.links.correlation)))
        weights = correlation**power * strongest(correlation, count) + 1e-6
        np.fill_diagonal(weights, own * weights.max(axis=1) + 1e-9)
        return (np.eye(sites) if self.links.alone else weights).astype(np.float32)

    def _weekday(self, hour: np.ndarray) -> np.ndarray:
        """Monday is 0."""
        return (hour // 24 + self.panel.first_day + 3) % 7


def _log_swing(swing: np.ndarray) -> np.ndarray:
    return np.log(fill(swing, 0.1) + 0.02)


def _around(weights: np.ndarray, values: np.ndarray) -> np.ndarray:
    return ratio(weights @ fill(values, 0), weights @ (~np.isnan(values)).astype(np.float32))


def _span_means(sums: Trailing, site: np.ndarray, last: np.ndarray, edges: tuple[int, ...]) -> np.ndarray:
    return np.stack([sums.mean_at(site, last - near, far - near) for near, far in pairwise(edges)])


def _bridge(spans: np.ndarray, guide: np.ndarray) -> np.ndarray:
    """Fill each gap with the `guide`, plus a faded copy of how the span before differed from it."""
    offset = np.zeros_like(spans[0])
    for span in reversed(range(len(spans))):
        offset = fill(spans[span] - guide[span], offset * 0.96 ** (_SPANS[span + 1] - _SPANS[span]))
        spans[span] = guide[span] + offset
    return spans


def _waves(hour: np.ndarray, period: int, harmonics: int) -> Columns:
    angle = (hour % period).astype(np.float32) * np.float32(2 * np.pi / period)
    waves = product(range(1, harmonics + 1), (np.sin, np.cos))
    return {f"{wave.__name__} {n}": wave(n * angle) for n, wave in waves}


def _outlook_inputs(
    inputs: HourlyInputs, issues: Issues, lead: np.ndarray, reference: np.ndarray, issue_hour: int
) -> Columns:
    """Each variable at the target, as differences within the outlook's own model, whose bias then cancels.

    The pollutant's own forecast also comes beside the `reference` level, with its recent errors.
    """
    site, time, hour = issues.site, issues.time, issues.time + lead - 1
    day = np.maximum((time - issue_hour) // 24, 0)
    hours = np.stack([hour, time - 1, same_hour_known(time, lead), hour - 4, hour - 9, hour - 15])
    # A day's row starts with the day before it.
    place = (hours - (day - 1) * 24 - _STEP // 2).astype(np.float32) / _STEP
    last_days = np.maximum(day - np.arange(_USUAL_DAYS)[:, None, None], 0)
    steps = (hours[::4] % 24 + 24) // _STEP
    columns: Columns = {}
    for name in sorted(name for name in inputs.panel.columns if name.startswith(PREFIX)):
        variable, table = name.split(".")[1], inputs.panel.columns[name]
        values, usual = _interpolate(table, site, day, place), mean(table[site, last_days, steps], axis=0)
        if variable in SKEWED:
            values, usual = root(values), root(usual)
        parts = {
            "anomaly": values[0] - usual[0],
            "since now": values[0] - values[1],
            "since yesterday": values[0] - values[2],
            "hours before": mean(values[3:], axis=0) - usual[1],
        }
        scale = issues.scale if variable == inputs.pollutant else 1
        if variable == inputs.pollutant:
            parts["less reference"] = values[0] - reference
            parts["usual error"] = usual[0] - inputs.levels_by_day.mean_at(site, hours[2], _USUAL_DAYS)
            parts["error now"] = values[1] - inputs.level[site, time - 1]
        # An outlook that stops short of the target says nothing of it.
        scale = np.where(np.isnan(values[0]), np.float32(np.nan), scale)
        columns |= {f"{PREFIX}{variable}/{part}": change / scale for part, change in parts.items()}
    return columns


def _interpolate(table: np.ndarray, site: np.ndarray, day: np.ndarray, place: np.ndarray) -> np.ndarray:
    place = place.clip(0, table.shape[2] - 1)
    below, above = (table[site, day, side(place).astype(int)] for side in (np.floor, np.ceil))
    return fill(below + place % 1 * (above - below), np.fmax(below, above))
