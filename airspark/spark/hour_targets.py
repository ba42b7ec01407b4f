"""The hourly targets: a band of leads each, and the examples that teach them.

A band is centred on one lead and fades out at its neighbours' centres, so a forecast has no steps. Its
learners take the lead and the hour as inputs.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from airspark.air.grid import Panel
from airspark.air.standards import POLLUTANTS
from airspark.air.units import EXTRA
from airspark.config import Settings
from airspark.features import hours
from airspark.models.calibration import TargetModel
from airspark.models.distribution import INTERVAL
from airspark.models.examples import Cases, Columns, Examples, Folds, NamedInputs, Rows
from airspark.models.forecaster import Arrays, Target
from airspark.models.learners import LinearMedian, NetCommittee, OutlookCorrection
from airspark.models.nets import recency, step_sizes
from airspark.spark.model import Region, TrainContext
from airspark.store.files import flatten, restore
from airspark.store.tiles import Grids

ISSUE_TIMES = 20_000  # in the examples; more hardly help, since the days' weather is what limits learning
FEWEST_DAYS = 30
_CENTRES = (1, 4, 12, 30, 72, 192)
_SITE_DAYS = 200_000  # bounds a task's memory: 256 sites learn from their last two years
_SLOW_INPUT_DAYS = 540
_OLDEST_HOURS = 72  # an example's latest reading
_ROWS_AT_ONCE = 16_000
_NETS_SHARE = 0.6
# Longer leads are noisier, so these penalties are multiplied by the band's centre or its root.
_DECAY, _PENALTY = 0.007, 7.0
_OUTLOOK_PENALTY = 15.0


class HourState(NamedTuple):
    """What a region keeps of its training hours, so that later ones are read in the same way."""

    links: hours.SiteLinks
    shared: NamedInputs  # those of the issue time, which all leads share
    bands: dict[str, NamedInputs]  # by target: those of the hour that is forecast


@dataclass(frozen=True, kw_only=True)
class HourTarget(Target):
    def examples(self, arrays: Arrays) -> Examples | None:
        return restore(Examples, self.name, arrays) if f"{self.name}/observed" in arrays else None


def longest_lead(settings: Settings) -> int:
    """From the daily issue time to the end of the last horizon."""
    return 24 * (settings.horizons + 1) - settings.issue_hour


def band_weights(longest: int) -> np.ndarray:
    """`[bands, leads]`, from lead 1. Each lead's weights add up to 1."""
    leads, middles = np.log(np.arange(1, longest + 1)), np.log(_centres(longest))
    return np.array([np.interp(leads, middles, unit) for unit in np.eye(len(middles))])


def hour_targets(settings: Settings) -> list[HourTarget]:
    # Each hour is served by two bands, so each has half the nets.
    halved = {name: -(-getattr(settings.mlp, name) // 2) for name in ("nets", "updates")}
    mlp = settings.mlp.model_copy(update=halved | {"learning_rate": 2 * settings.mlp.learning_rate})
    outlook = OutlookCorrection(name="outlook", gain=_outlook_gain, penalty=_OUTLOOK_PENALTY, fewest_days=30)
    targets = []
    for centre in _centres(longest_lead(settings)):
        decay = _DECAY * centre**0.5
        nets = NetCommittee(name="nets", gain=_gain, share=_NETS_SHARE, mlp=mlp, decay_per_day=decay)
        linear = LinearMedian(name="linear", gain=_gain, share=1 - _NETS_SHARE, penalty=_PENALTY * centre)
        name, days_ahead, learners = f"hour {centre}", centre // 24 + 1, [nets, linear]
        targets.append(HourTarget(name=name, days_ahead=days_ahead, learners=learners, corrections=[outlook]))
    return targets


def read_panel(grids: Grids, region: Region, sites: Sequence[str], days: range, settings: Settings) -> Panel:
    """The columns of the daily table that the hourly targets read."""

    def wanted(column: str) -> bool:
        variable = column.partition(".")[0]
        group = "other_pollutants" if variable in POLLUTANTS else "weather"
        is_kept = variable == region.pollutant or column.startswith((hours.PREFIX, EXTRA))
        return column.endswith(".hours") and (is_kept or group not in settings.without)

    panel = grids.panel(sites, days, wanted)
    for name, values in panel.columns.items():
        if name.startswith(hours.PREFIX):
            values[:, panel.day_numbers < region.first_outlook_day] = np.nan
    return panel


def build_hour_examples(context: TrainContext, region: Region) -> tuple[HourState, Arrays] | None:
    """Random issue times, with a lead in each band. None if too few days have hourly readings."""
    settings, inputs = context.settings, _training_inputs(context, region)
    if inputs is None:
        return None
    usable = (inputs.age[:, :-1] < _OLDEST_HOURS) & ~np.isnan(inputs.level[:, 1:])
    days = len(np.unique(np.flatnonzero(usable.any(axis=0)) // 24))
    if days < FEWEST_DAYS:
        return None
    random = np.random.default_rng(context.seed(region))
    issues, columns = inputs.at_issue(*_issue_times(usable, settings.issue_hour, random))
    state = HourState(inputs.links, _varying(columns, days), {})
    shared, examples = state.shared.transform(columns, ISSUE_TIMES), {}
    readings = hours.hours_of(inputs.panel, region.pollutant)
    for target, weights in zip(hour_targets(settings), band_weights(longest_lead(settings)), strict=True):
        lead = 1 + random.choice(len(weights), ISSUE_TIMES, p=weights / weights.sum())
        hour = issues.time + lead - 1
        observed = readings[issues.site, np.minimum(hour, readings.shape[1] - 1)]
        known = np.flatnonzero(~np.isnan(observed) & (hour < readings.shape[1]))
        if len(known) < ISSUE_TIMES // 100:
            return None
        cases, columns = inputs.at_target(issues.take(known), lead[known], settings.issue_hour)
        state.bands[target.name] = _varying(columns, days)
        rows = _rows(state, target, shared[known], columns, cases)
        importance = np.sqrt(cases.scale) * recency(cases.day)
        steps = step_sizes(target.learners[0].view(rows).x, settings.mlp, importance)
        folds = Folds.of(cases.day, settings.horizons)
        examples[target.name] = Examples(rows, observed[known], steps, folds, np.arange(len(known)))
    return state, flatten(**examples)


def predict_hours(
    state: HourState,
    models: Mapping[str, TargetModel],
    inputs: hours.HourlyInputs,
    site: np.ndarray,
    time: np.ndarray,
    settings: Settings,
) -> np.ndarray:
    """`[3, issues, leads]`: the median concentration, and the ends of its 80% interval."""
    issues, columns = inputs.at_issue(site, time)
    shared = state.shared.transform(columns, len(site))
    step = _ROWS_AT_ONCE // longest_lead(settings)
    pieces = (slice(start, start + step) for start in range(0, len(site), step))
    forecasts = [_predict(state, models, inputs, issues.take(own), shared[own], settings) for own in pieces]
    return np.concatenate(forecasts, axis=1)


def _predict(
    state: HourState,
    models: Mapping[str, TargetModel],
    inputs: hours.HourlyInputs,
    issues: hours.Issues,
    shared: np.ndarray,
    settings: Settings,
) -> np.ndarray:
    weights = band_weights(longest_lead(settings))
    issue, column = np.divmod(np.arange(len(shared) * weights.shape[1]), weights.shape[1])
    cases, columns = inputs.at_target(issues.take(issue), column + 1, settings.issue_hour)
    quantiles = np.zeros((3, len(issue)))
    for target, weight in zip(hour_targets(settings), weights[:, column], strict=True):
        served, model = np.flatnonzero(weight), models[target.name]
        own = {name: values[served] for name, values in columns.items()}
        rows = _rows(state, target, shared[issue[served]], own, cases.take(served))
        distribution = model.errors.distribution(rows.cases, model.blend.level(target, rows))
        quantiles[:, served] += weight[served] * [distribution.quantile(share) for share in (0.5, *INTERVAL)]
    return quantiles.reshape(3, len(shared), -1)


def _centres(longest: int) -> tuple[int, ...]:
    """The bands that leads up to `longest` need."""
    return _CENTRES[: int(np.searchsorted(_CENTRES, longest * 0.7)) + 1]


def _gain(name: str) -> float:
    if name.startswith(hours.PREFIX):
        return 0
    return 2 if name.startswith(hours.FIRM_INPUTS) else 1


def _outlook_gain(name: str) -> float:
    return float(name.startswith(hours.PREFIX))


def _training_inputs(context: TrainContext, region: Region) -> hours.HourlyInputs | None:
    """Without the readings of the last day from the issue hour on. None if the region is not hourly."""
    settings, last_day, own = context.settings, region.last_day, f"{region.pollutant}.hours"
    days = range(max(region.first_day, last_day - _SITE_DAYS // len(region.sites)), last_day + 1)
    if not settings.hourly or not context.grids.panel(region.sites, days, own.__eq__).columns:
        return None
    panel = read_panel(context.grids, region, region.sites, days, settings)
    for name, values in panel.columns.items():
        if not name.startswith(hours.PREFIX):
            values[:, -1, settings.issue_hour :] = np.nan
    return hours.HourlyInputs(panel, region.pollutant, alone="neighbours" in settings.without)


def _issue_times(
    usable: np.ndarray, issue_hour: int, random: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Sites and times. Any hour can be an issue time, but those near the daily one are drawn more often."""
    site, last = np.nonzero(usable)
    odds = np.exp(1.25 * np.cos((np.arange(24) + 1 - issue_hour) * (np.pi / 12)))[last % 24]
    drawn = np.sort(random.choice(len(site), ISSUE_TIMES, p=odds / odds.sum()))
    return site[drawn], last[drawn] + 1


def _varying(columns: Columns, days: int) -> NamedInputs:
    left_out = hours.SLOW_INPUTS if days < _SLOW_INPUT_DAYS else ()
    return NamedInputs.fit({name: each for name, each in columns.items() if not name.startswith(left_out)})


def _rows(state: HourState, target: Target, shared: np.ndarray, columns: Columns, cases: Cases) -> Rows:
    own = state.bands[target.name]
    x = np.hstack([shared, own.transform(columns, len(shared))])
    return Rows(x, np.concatenate([state.shared.names, own.names]), cases)
