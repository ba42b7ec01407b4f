"""One region's hourly model, as plain functions of a panel: its examples, its file and its forecasts."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from airspark.air.grid import Panel
from airspark.air.standards import POLLUTANTS
from airspark.air.units import EXTRA
from airspark.config import Settings
from airspark.features.hours import (
    FIRM_INPUTS,
    PREFIX,
    SLOW_INPUTS,
    Columns,
    HourlyInputs,
    Issues,
    SiteLinks,
    outlook_inputs,
)
from airspark.models import hourly
from airspark.models.hourly import Calibration, Examples, NamedScaler
from airspark.models.nets import Nets
from airspark.spark.model import Region
from airspark.store.files import Arrays, flatten, restore
from airspark.store.tiles import Grids

PART = "hours"  # of a region's files
EXAMPLES = 20_000  # issue times; more hardly help, since the days' weather is what limits learning
FEWEST_DAYS = 30
_SLOW_INPUT_DAYS = 540
_OLDEST_HOURS = 72  # an example's latest reading
_ROWS_AT_ONCE = 16_000


class Band(NamedTuple):
    target_scaler: NamedScaler
    outlook_scaler: NamedScaler
    nets: Nets
    calibration: Calibration


@dataclass(frozen=True)
class HourlyModel:
    links: SiteLinks
    scaler: NamedScaler  # of the inputs that all leads share
    bands: list[Band]

    def to_arrays(self) -> Arrays:
        parts = {
            f"{n}/{name}": part for n, band in enumerate(self.bands) for name, part in band._asdict().items()
        }
        return flatten(links=self.links, scaler=self.scaler, **parts)

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> "HourlyModel":
        count = sum(name.endswith("/nets/output_bias") for name in arrays)
        kinds = Band.__annotations__.items()
        bands = [Band(*(restore(kind, f"{n}/{name}", arrays) for name, kind in kinds)) for n in range(count)]
        return cls(restore(SiteLinks, "links", arrays), restore(NamedScaler, "scaler", arrays), bands)


def longest_lead(settings: Settings) -> int:
    """From the daily issue time to the end of the last horizon."""
    return 24 * (settings.horizons + 1) - settings.issue_hour


def read_panel(grids: Grids, region: Region, sites: Sequence[str], days: range, settings: Settings) -> Panel:
    """The columns of the daily table that the hourly model reads."""

    def wanted(column: str) -> bool:
        variable = column.partition(".")[0]
        group = "other_pollutants" if variable in POLLUTANTS else "weather"
        is_used = (
            variable == region.pollutant
            or column.startswith((PREFIX, EXTRA))
            or group not in settings.without
        )
        return column.endswith(".hours") and is_used

    panel = grids.panel(sites, days, wanted)
    for name, values in panel.columns.items():
        if name.startswith(PREFIX):
            values[:, panel.day_numbers < region.first_outlook_day] = np.nan
    return panel


def build_examples(panel: Panel, pollutant: str, settings: Settings, seed: tuple[int, ...]) -> Arrays | None:
    """Random issue times, with a lead in each band, from a panel that ends on the issue day.

    Returns None if too few days have hourly readings.
    """
    if f"{pollutant}.hours" not in panel.columns:
        return None
    inputs = HourlyInputs(
        _until(panel, settings.issue_hour), pollutant, alone="neighbours" in settings.without
    )
    usable = (inputs.age[:, :-1] < _OLDEST_HOURS) & ~np.isnan(inputs.level[:, 1:])
    if (days := len(np.unique(np.flatnonzero(usable.any(axis=0)) // 24))) < FEWEST_DAYS:
        return None
    random, cells = np.random.default_rng(seed), np.flatnonzero(usable)
    # Any hour can be an issue time, but those near the daily one are drawn more often.
    odds = np.exp(1.25 * np.cos((np.arange(24) + 1 - settings.issue_hour) * (np.pi / 12)))[
        cells % usable.shape[1] % 24
    ]
    site, last = np.divmod(np.sort(random.choice(cells, EXAMPLES, p=odds / odds.sum())), usable.shape[1])
    issues, columns = inputs.at_issue(site, last + 1)
    scaler = _fit_scaler(columns, days)
    arrays = flatten(links=inputs.links, scaler=scaler) | {"x": scaler.apply(columns, EXAMPLES)}
    for band, weights in enumerate(hourly.band_weights(longest_lead(settings))):
        lead = 1 + random.choice(len(weights), EXAMPLES, p=weights / weights.sum())
        hour = np.minimum(issues.time + lead - 1, inputs.level.shape[1] - 1)
        rows = np.flatnonzero(~np.isnan(inputs.level[site, hour]) & (hour == issues.time + lead - 1))
        if len(rows) < EXAMPLES // 100:
            return None
        own, lead = issues.take(rows), lead[rows]
        reference, columns = inputs.at_target(own, lead)
        outlook = outlook_inputs(inputs, own, lead, reference, settings.issue_hour)
        scalers = {
            f"{band}/target_scaler": _fit_scaler(columns, days),
            f"{band}/outlook_scaler": NamedScaler.fit(outlook),
        }
        x, outlook_x = (
            s.apply(c, len(rows)) for s, c in zip(scalers.values(), (columns, outlook), strict=True)
        )
        target = (inputs.level[own.site, hour[rows]] - reference) / own.scale
        examples = Examples(x, outlook_x, target, own.scale / own.scale.mean(), own.time // 24)
        arrays |= flatten(**scalers, **{f"{band}/examples": examples}) | {f"{band}/rows": rows}
    return arrays


def band_examples(arrays: Arrays, band: int) -> Examples:
    """From `build_examples`, with the shared inputs joined on."""
    examples = restore(Examples, f"{band}/examples", arrays)
    return examples._replace(x=np.hstack([arrays["x"][arrays[f"{band}/rows"]], examples.x]))


def assemble(arrays: Arrays, fitted: list[tuple[Nets, Calibration]]) -> HourlyModel:
    """The model, from `build_examples` and what was fitted to each band."""
    parts = {
        f"{n}/{k}": v for n, pair in enumerate(fitted) for k, v in zip(Band._fields[2:], pair, strict=True)
    }
    return HourlyModel.from_arrays(arrays | flatten(**parts))


def predict(
    model: HourlyModel, inputs: HourlyInputs, site: np.ndarray, time: np.ndarray, settings: Settings
) -> np.ndarray:
    """`[3, issues, leads]`: the median concentration, and the ends of its 80% interval."""
    issues, columns = inputs.at_issue(site, time)
    shared = model.scaler.apply(columns, len(site))
    weights = hourly.band_weights(longest_lead(settings))
    step = _ROWS_AT_ONCE // weights.shape[1]
    levels = [
        _levels(model, inputs, issues.take(rows), shared[rows], weights, settings.issue_hour)
        for rows in np.split(np.arange(len(site)), range(step, len(site), step))
    ]
    return np.maximum(np.concatenate(levels, axis=1), 0) ** 2


def _fit_scaler(columns: Columns, days: int) -> NamedScaler:
    left_out = SLOW_INPUTS if days < _SLOW_INPUT_DAYS else ()
    kept = {name: values for name, values in columns.items() if not name.startswith(left_out)}
    return NamedScaler.fit(kept, FIRM_INPUTS)


def _levels(
    model: HourlyModel,
    inputs: HourlyInputs,
    issues: Issues,
    shared: np.ndarray,
    weights: np.ndarray,
    issue_hour: int,
) -> np.ndarray:
    issue, column = np.divmod(np.arange(len(shared) * weights.shape[1]), weights.shape[1])
    each = issues.take(issue)
    reference, columns = inputs.at_target(each, column + 1)
    outlook, change = (
        outlook_inputs(inputs, each, column + 1, reference, issue_hour),
        np.zeros((3, len(issue))),
    )
    for band, weight in zip(model.bands, weights[:, column], strict=True):
        rows = np.flatnonzero(weight)
        own, outlook_x = (
            scaler.apply({name: values[rows] for name, values in given.items()}, len(rows))
            for scaler, given in ((band.target_scaler, columns), (band.outlook_scaler, outlook))
        )
        x = np.hstack([shared[issue[rows]], own])
        change[:, rows] += weight[rows] * hourly.predict(band.nets, band.calibration, x, outlook_x)
    return (reference + change * each.scale).reshape(3, len(shared), -1)


def _until(panel: Panel, hour: int) -> Panel:
    """Without the readings of the last day from `hour` on."""
    known = np.arange(panel.days * 24).reshape(-1, 24) < (panel.days - 1) * 24 + hour
    columns = {
        name: values if name.startswith(PREFIX) else np.where(known, values, np.nan)
        for name, values in panel.columns.items()
    }
    return replace(panel, columns=columns)
