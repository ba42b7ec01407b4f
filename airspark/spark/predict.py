"""One region's forecast: a draft of its days and hours, and then their rows once the votes are summed."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from airspark.air.grid import ACTIVE_DAYS, Panel
from airspark.air.standards import get_standard
from airspark.air.windows import fill, last_seen
from airspark.config import Settings
from airspark.features.history import LOOK_BACK_DAYS
from airspark.features.holidays import HolidayCorrection
from airspark.features.hours import LOOK_BACK_DAYS as HOURLY_LOOK_BACK_DAYS
from airspark.features.hours import HourlyInputs, hours_of, same_hour_known
from airspark.features.inputs import Inputs
from airspark.features.prior import PriorInputs
from airspark.features.reasons import Holidays, reasons
from airspark.ingest import clock
from airspark.ingest.dataset import DailyDataset
from airspark.ingest.monitors import baselines
from airspark.models.calibration import TargetModel
from airspark.models.distribution import INTERVAL, Distribution
from airspark.models.examples import Cases, Rows
from airspark.models.forecaster import Arrays, Blend
from airspark.models.reconcile import DayHours, reconcile
from airspark.models.voting import Queries, Votes, predict_votes
from airspark.spark.day_targets import DayState, DayTarget, day_name
from airspark.spark.hour_targets import HourState, longest_lead, predict_hours, read_panel
from airspark.spark.model import Model, Region
from airspark.spark.svm_table import load_svms
from airspark.store.csv import csv_bytes
from airspark.store.files import restore
from airspark.store.layout import PUBLISHED_FILES
from airspark.store.tiles import Grids

DECIMALS = {"ug/m3": 2, "ppb": 2, "mg/m3": 4, "ppm": 5}
SHORT_DAYS = 30
FULL = "mlp+svm"
NO_EVENT = "mlp+svm (no past event here)"
BORROWED = "fallback: other sites' mlp+svm"
PRIOR_ALONE = "fallback: prior"
_LOW_LEVEL = 0.3  # below this, a ratio of levels means little
HOUR_COLUMNS: dict[str, str] = PUBLISHED_FILES["hourly"]


@dataclass(frozen=True)
class ForecastTask:
    """One region, with the sites that are new to it, on some issue days."""

    grids: Grids
    settings: Settings
    targets: Sequence[DayTarget]
    issue_days: list[int]
    region: Region
    new_sites: list[str]
    areas: list[str]  # of its sites, then of the new ones
    model: Model | None
    delay: int = 0  # for a refresh: the hours, under 24, by which it follows the issue time

    @property
    def threshold(self) -> float:
        return self.model.threshold if self.model else self.settings.event_threshold(self.region.pollutant)

    @property
    def decimals(self) -> int:
        return DECIMALS[get_standard(self.settings.standard).unit(self.region.pollutant)]

    @property
    def hours_known(self) -> int:
        """From the start of the issue day's eve."""
        return 24 + self.settings.issue_hour + self.delay

    @cached_property
    def arrays(self) -> Arrays:
        assert self.model
        return self.region.arrays(self.model.folder)

    @cached_property
    def trained(self) -> dict[str, TargetModel]:
        return restore(dict[str, TargetModel], "targets", self.arrays)

    def votes_by_window(self, queries: Queries) -> list[Votes]:
        assert self.model
        svms = load_svms(self.region.url(self.model.folder, "svms"))
        targets, windows = len(self.settings.horizon_range), sorted({svm.window for svm in svms}) or [0]
        by_window = ([svm for svm in svms if svm.window == window] for window in windows)
        return [predict_votes(own, queries, self.model.svm, targets) for own in by_window]


class Draft(NamedTuple):
    """All of a forecast that does not depend on the SVMs."""

    rows: pd.DataFrame  # for each case and horizon; with the case's number, and its target, level and floor
    cases: Cases


class HourDraft(NamedTuple):
    """The hours, before they agree with the days."""

    rows: pd.DataFrame  # for each site, issue and lead
    # `DayHours.values` of each site and issue, from the start of its eve, and then a row of gaps for
    # the sites that have no hours. They are given as at the issue time, and then as at any refresh.
    values: np.ndarray


class _Cells(NamedTuple):
    """The active sites on the issue days, as positions in a flattened `[sites, days]` panel."""

    panel: Panel
    halo: Panel
    cells: np.ndarray
    described: pd.DataFrame  # the columns that all horizons share

    @classmethod
    def of(cls, task: ForecastTask) -> "_Cells":
        pollutant, issue_days = task.region.pollutant, np.array(task.issue_days)
        days = range(issue_days.min() - LOOK_BACK_DAYS, issue_days.max() + task.settings.horizons + 1)
        panel, halo = task.region.panels(task.grids, days, task.new_sites)
        known = panel[f"{pollutant}.day"]
        cells = (np.arange(len(panel.sites))[:, None] * panel.days + issue_days - days.start).ravel()
        cells = cells[last_seen(known)[1].take(cells) <= ACTIVE_DAYS]
        site, day = np.divmod(cells, panel.days)
        described = baselines(known, task.threshold, cells).assign(
            site=np.array(panel.sites, object)[site],
            area=np.array(task.areas, object)[site],
            issued=day + days.start,
            pollutant=pollutant,
            threshold=task.threshold,
        )
        return cls(panel, halo, cells, described)

    def rows(self, pollutant: str, horizon: int, chosen: np.ndarray | slice = slice(None)) -> pd.DataFrame:
        """With the `floor` that the hours seen so far ensure."""
        cells = self.cells[chosen]
        floor = fill(self.panel[f"{pollutant}.at_least"].take(cells), 0) if horizon == 0 else 0.0
        observed = self.panel[f"{pollutant}.value"].take(cells + horizon).astype(float)
        return self.described.iloc[chosen].assign(horizon=horizon, observed=observed, floor=floor)


def draft_forecast(task: ForecastTask) -> tuple[Draft, Queries] | None:
    """The draft, and its cases as the SVMs take them. None if the region has no active site."""
    assert task.model
    active, pollutant, horizons = _Cells.of(task), task.region.pollutant, task.settings.horizon_range
    if not len(active.cells):
        return None
    state = restore(DayState, "days", task.arrays)
    inputs = Inputs(active.panel, active.halo, pollutant, state.features, horizons)
    rows = state.encoder.rows(inputs, active.cells)
    rows = state.with_prior(rows, inputs, np.arange(len(rows.x)), task.settings)
    has_outlook = state.encoder.has_outlook(inputs, active.cells, horizons)
    state.encoder.clear_stand_ins(rows.x, has_outlook, horizons)
    names, is_stale = _model_names(state, rows.cases.site), active.described["age"].to_numpy() > 0
    correlation = state.features.correlation_within(task.areas)[rows.cases.site]
    frames = []
    for target in task.targets:
        if not (model := task.trained.get(target.name)):
            continue
        can_use_outlook = day_name(target.days_ahead, outlook=True) in task.trained
        chosen = np.flatnonzero(target.answers(has_outlook, can_use_outlook))
        own = rows.take(chosen)
        suffix = " with outlook" if target.outlook else " (outlook missing)" * can_use_outlook
        level = model.blend.level(target, own)
        occasion, effect = _holiday(target, model.blend, own, level)
        frame = active.rows(pollutant, target.days_ahead, chosen).assign(
            case=chosen,
            target=target.name,
            level=level,
            holiday_factor=(np.maximum(level, _LOW_LEVEL) / np.maximum(level - effect, _LOW_LEVEL)) ** 2,
            model=names[chosen] + suffix,
            beyond_training=own.cases.beyond,
            reasons=_explain(target, model.blend, own, state, is_stale[chosen], (occasion, effect)),
            error_correlation=np.clip(model.correlation_ratio * correlation[chosen], 0, 0.97),
        )
        frames.append(frame)
    queries = state.queries(rows, active.panel, task.model.svm.electorate)
    return Draft(pd.concat(frames, ignore_index=True), rows.cases), queries


def finish_forecast(task: ForecastTask, draft: Draft, votes: Votes, hours: HourDraft) -> pd.DataFrame:
    """A row for each active site, issue day and horizon. Days are numbers, and nothing is rounded yet."""
    share, evidence, frames = votes.share(), votes.evidence(), []
    columns = {target.name: target.column for target in task.targets}
    for (_, name), rows in draft.rows.groupby(["horizon", "target"]):
        case, level = rows["case"].to_numpy(), rows["level"].to_numpy()
        errors, own_votes = task.trained[name].errors, evidence[case, columns[name]]
        distribution = errors.distribution(draft.cases.take(case), level, own_votes)
        if len(hours.rows):
            rows, distribution = _with_hours(rows, distribution, task, hours)
        frames.append(_summarised(rows.assign(vote=share[case, columns[name]]), distribution, task))
    return pd.concat(frames)


def _with_hours(
    rows: pd.DataFrame, day: Distribution, task: ForecastTask, hours: HourDraft
) -> tuple[pd.DataFrame, Distribution]:
    """Reconcile one target's rows with their hours, whose values change in place."""
    issues, horizon = hours.rows[hours.rows["lead"] == 1], rows["horizon"].iloc[0]
    times = (rows["issued"].to_numpy() * 24 + task.hours_known - 24).astype("datetime64[h]")
    keys = pd.MultiIndex.from_arrays([rows["site"], times])
    at, midnight = issues.set_index(["site", "issued"]).index.get_indexer(keys), 24 * horizon + 24
    statistic = get_standard(task.settings.standard).statistic(task.region.pollutant)
    span = slice(midnight + statistic.first, midnight + statistic.known_at)
    if midnight >= task.hours_known:  # The hourly nets have no calendar.
        hours.values[:, :, at, midnight : midnight + 24] *= rows["holiday_factor"].to_numpy()[:, None]
    regular = DayHours(hours.values[0][:, at, span], task.hours_known - task.delay - span.start, statistic)
    latest = DayHours(hours.values[-1][:, at, span], task.hours_known - span.start, statistic)
    has_outlook = rows["target"].iloc[0] == day_name(horizon, outlook=True)
    day, hours.values[-1][:, at, span] = reconcile(day, regular, latest, task.decimals, has_outlook)
    highest = np.fmax.reduce(hours.values[-1][0, at, midnight : midnight + 24], -1)
    return rows.assign(floor=day.floor, highest_hour=highest.round(task.decimals)), day


def forecast_by_prior(task: ForecastTask) -> pd.DataFrame:
    """As `finish_forecast`, with no model of this network."""
    active, pollutant, frames = _Cells.of(task), task.region.pollutant, []
    inputs = PriorInputs(active.panel, active.halo, pollutant, active.cells, task.settings)
    for horizon, distribution in zip(task.settings.horizon_range, inputs.distributions(), strict=True):
        rows = active.rows(pollutant, horizon).assign(model=PRIOR_ALONE, beyond_training=False, reasons="")
        frames.append(_summarised(rows, distribution, task))
    return pd.concat(frames)


def _summarised(rows: pd.DataFrame, distribution: Distribution, task: ForecastTask) -> pd.DataFrame:
    distribution = distribution._replace(floor=rows["floor"].to_numpy())
    shares = {"forecast": 0.5, "lower": INTERVAL[0], "upper": INTERVAL[1]} | task.settings.quantile_columns
    floors = get_standard(task.settings.standard).category_floors(task.region.pollutant)
    return rows.assign(
        mean=distribution.mean(),
        probability=distribution.chance_above(task.threshold),
        **{name: distribution.quantile(share) for name, share in shares.items()},
        **{f"chance_{n}": distribution.chance_above(floor) for n, floor in enumerate(floors, start=1)},
    )


def _model_names(state: DayState, site: np.ndarray) -> np.ndarray:
    trained = np.where(state.site_events > 0, FULL, NO_EVENT)
    trained = np.where(state.site_days < SHORT_DAYS, BORROWED, trained)
    return np.append(trained, BORROWED).astype(object).take(site, mode="clip")


def _holiday(target: DayTarget, blend: Blend, rows: Rows, level: np.ndarray) -> Holidays:
    """Each row's occasion, and how far that has moved its `level`."""
    correction = next(each for each in target.corrections if isinstance(each, HolidayCorrection))
    occasions = correction.occasions(rows)
    if not occasions.any():
        return occasions, np.zeros(len(level))
    return occasions, level - blend.without(HolidayCorrection.name).level(target, rows)


def _explain(
    target: DayTarget, blend: Blend, rows: Rows, state: DayState, is_stale: np.ndarray, holiday: Holidays
) -> np.ndarray:
    learners = *target.learners, *target.corrections
    quick = blend.without(HolidayCorrection.name).simplified(target)
    taken = np.array([any(each.gain(name) for each in learners) for name in rows.names.tolist()])
    inputs, lift = state.encoder.inputs.take(taken), rows.cases.anchor - state.encoder.usual_anchor

    def level_of(x: np.ndarray) -> np.ndarray:
        return quick.level(target, Rows(x, inputs.names, rows.cases))

    return reasons(level_of, rows.x[:, taken], inputs, lift, is_stale, holiday)


def draft_hours(task: ForecastTask) -> HourDraft:
    """The hours of each active hourly site, from each issue time to the end of the last horizon."""
    region, settings, pollutant = task.region, task.settings, task.region.pollutant
    if not (settings.hourly and region.hourly):
        return HourDraft(no_hours(), np.empty(0))
    state, issue_days = restore(HourState, "hours", task.arrays), np.array(task.issue_days)
    days = range(issue_days.min() - HOURLY_LOOK_BACK_DAYS, issue_days.max() + settings.horizons + 1)
    grids = _with_next_morning(task.grids) if task.delay else task.grids
    panel = read_panel(grids, region, [*region.sites, *task.new_sites], days, settings)
    inputs = HourlyInputs(panel, pollutant, state.links)
    times = (issue_days - days.start) * 24 + settings.issue_hour + task.delay
    site, issue = np.nonzero(inputs.age[:, times - 1] < (ACTIVE_DAYS + 1) * 24)
    if not len(site):
        return HourDraft(no_hours(), np.empty(0))
    readings, leads = hours_of(panel, pollutant), longest_lead(settings) - task.delay
    past = readings[site[:, None], times[issue, None] + np.arange(-task.hours_known, 0)].astype(float)
    if step := get_standard(settings.standard).statistic(pollutant).truncate:
        past = np.trunc(np.round(past / step, 4)) * step
    values = np.full((1 + bool(task.delay), 3, len(site) + 1, 24 * (settings.horizons + 3)), np.nan)
    for own, earlier in zip(values, sorted({task.delay, 0}, reverse=True), strict=True):
        known, ahead = task.hours_known - earlier, leads + earlier
        forecasts = predict_hours(state, task.trained, inputs, site, times[issue] - earlier, settings)
        own[:, :-1, :known] = past[:, :known].round(task.decimals)
        own[:, :-1, known : known + ahead] = forecasts[:, :, :ahead]
    lead = np.tile(np.arange(1, leads + 1), len(site))
    site, time = site.repeat(leads), times[issue].repeat(leads)
    by_hour = readings.reshape(len(readings), -1, 24).swapaxes(1, 2)
    yesterday, hour = np.divmod(same_hour_known(time, lead), 24)
    rows = {
        "site": np.array(panel.sites, object)[site],
        "time": (days.start * 24 + time + lead - 1).astype("datetime64[h]"),
        "pollutant": pollutant,
        "issued": (days.start * 24 + time).astype("datetime64[h]"),
        "lead": lead,
        "unit": get_standard(settings.standard).unit(pollutant),
        "area": np.array(task.areas, object)[site],
        "persistence": last_seen(by_hour)[0][site, hour, yesterday],
        "observed": readings[site, time + lead - 1],
    }
    return HourDraft(pd.DataFrame(rows), values)


def finish_hours(task: ForecastTask, draft: HourDraft) -> pd.DataFrame:
    """HOUR_COLUMNS, once `finish_forecast` has made the values agree with the days."""
    if draft.rows.empty:
        return no_hours()
    ahead = draft.values[-1, :, :-1, task.hours_known : -24]
    rows = draft.rows.assign(**dict(zip(("forecast", "lower", "upper"), ahead.reshape(3, -1), strict=True)))
    rows = rows.round(task.decimals)
    category = get_standard(task.settings.standard).hourly_category(task.region.pollutant, rows["forecast"])
    return rows.assign(category=category)[list(HOUR_COLUMNS)].astype(HOUR_COLUMNS)


def no_hours() -> pd.DataFrame:
    return pd.DataFrame(columns=list(HOUR_COLUMNS)).astype(HOUR_COLUMNS)


def hourly_csv(rows: pd.DataFrame, header: bool = True) -> bytes:
    """The rows as hourly.csv has them, with times to the minute, midnight included."""
    times = {}
    for name in ("time", "issued"):
        codes, distinct = pd.factorize(rows[name].to_numpy())
        texts = pd.Index(np.datetime_as_string(distinct, "m"), "string")
        times[name] = pd.Categorical.from_codes(codes, texts)
    return csv_bytes(rows.assign(**times), header)


def forecasts_hours(models: Mapping[str, Model], settings: Settings) -> bool:
    return settings.hourly and any(region.hourly for model in models.values() for region in model.regions)


def refresh_delay(
    days: DailyDataset, models: Mapping[str, Model], issue_day: int, settings: Settings, as_of: str | None
) -> int:
    """The hours from the issue time to the last one before `as_of` in which most reporting monitors read."""
    if not forecasts_hours(models, settings):
        return 0
    wanted = {f"{name}.hours" for name in days.pollutants(settings)}
    sites, span = list(days.summary["site"].unique()), range(issue_day, issue_day + 2)
    counts = np.zeros(48, int)
    for hours in _with_next_morning(days.grids).panel(sites, span, wanted.__contains__).columns.values():
        counts += (~np.isnan(hours)).sum(axis=0).ravel()
    counts = counts[: settings.issue_hour + clock.hours_past_issue(issue_day, as_of, settings)]
    latest = int(np.flatnonzero(counts > counts.max() / 2).max(initial=0))
    return max(0, latest + 1 - settings.issue_hour)


def _with_next_morning(grids: Grids) -> Grids:
    return grids if grids.until is None else replace(grids, until=grids.until + 1)
