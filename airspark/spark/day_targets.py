"""The daily targets: each horizon's value, with and without an outlook, and the examples that teach them."""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from airspark.air.grid import Panel, delay
from airspark.air.standards import get_standard
from airspark.air.windows import last_seen
from airspark.config import Settings
from airspark.features.encoding import Encoder, TrainingSet
from airspark.features.history import LOOK_BACK_DAYS, FeatureState
from airspark.features.holidays import Calendar, HolidayCorrection
from airspark.features.inputs import JUMP, SO_FAR, Inputs
from airspark.features.outlook import SHAPE
from airspark.features.prior import EPISODE_PART, PriorInputs
from airspark.models.calibration import can_stack
from airspark.models.examples import Cases, Examples, Folds, Rows
from airspark.models.forecaster import Arrays, Learner, Target, with_gains
from airspark.models.learners import EpisodeCorrection, NetCommittee, PriorNets, SiteCorrection
from airspark.models.nets import recency, step_sizes
from airspark.models.settings import Electorate
from airspark.models.voting import Queries
from airspark.spark.model import Region, TrainContext
from airspark.spark.svms import HeldOutQueries, SvmExamples
from airspark.store.files import flatten, restore

FEWEST_DAYS = 45
PRIOR, _PRIOR_DAYS = "prior", 730
NET_ROWS = 200_000
CALIBRATION_ROWS = 30_000
_SHIFT_BELOW_ROWS = NET_ROWS // 3
# How much a network can learn from an outlook varies so widely that a smooth committee and a flexible one
# are trained, and their out-of-fold errors set the blend.
_OUTLOOK_GAINS = {"smooth": 1.2, "flexible": 2.4}
_SHAPE_GAIN = 0.5  # the shape of a day tells less than its mean, and so needs more evidence


class DayState(NamedTuple):
    """What a region keeps of its training days, so that later ones are read in the same way."""

    features: FeatureState
    encoder: Encoder
    site_days: np.ndarray  # of each site in training
    site_events: np.ndarray

    def with_prior(self, rows: Rows, inputs: Inputs, at: np.ndarray, settings: Settings) -> Rows:
        """With the prior's forecasts `at` some rows, unless the record is so long that they add nothing."""
        if self.site_days.max() > _PRIOR_DAYS:
            return rows
        panel, cases = inputs.panel, rows.cases
        cells = (cases.site * panel.days + cases.day - panel.first_day)[at]
        prior = np.zeros((len(rows.x), len(settings.horizon_range), 3), np.float32)
        prior[at] = PriorInputs(panel, inputs.halo, inputs.pollutant, cells, settings).forecast()
        return rows._replace(cases=cases._replace(prior=prior / np.sqrt(cases.scale)[:, None, None]))

    def queries(self, rows: Rows, panel: Panel, electorate: Electorate) -> Queries:
        """Rows at some of the `panel`'s sites, as the SVMs take them."""
        sites, trained = np.array(panel.sites)[rows.cases.site], set(panel.sites[: len(self.site_days)])
        x = rows.x[:, self.encoder.svm_columns]
        return Queries.of(x, sites, trained, electorate, self.features.neighbours(panel))


class DayExamples(NamedTuple):
    """What all daily targets share. The real days come first, then any with midnight moved."""

    rows: Rows
    values: np.ndarray  # [rows, horizons]
    steps: np.ndarray
    folds: Folds
    held_out: np.ndarray
    has_outlook: np.ndarray  # [real rows, horizons]: one that had really been issued
    persistence: np.ndarray  # [real rows]


@dataclass(frozen=True, kw_only=True)
class DayTarget(Target):
    column: int  # of arrays that have one for each horizon
    outlook: bool

    def examples(self, arrays: Arrays) -> Examples | None:
        days = restore(DayExamples, "days", arrays)
        real = len(days.persistence)
        own = slice(real if self.outlook else None)  # days with midnight moved have no outlook
        observed = days.values[own, self.column]
        lacks_outlook = not np.char.startswith(days.rows.names, f"outlook {self.days_ahead}/").any()
        if np.isnan(observed).all() or (self.outlook and lacks_outlook):
            return None
        rows, folds = days.rows.take(own), days.folds.take(own)
        return Examples(rows, observed, days.steps[own], folds, days.held_out, copies=len(observed) / real)

    def answers(self, has_outlook: np.ndarray, can_use_outlook: bool) -> np.ndarray:
        """Which rows of `has_outlook[rows, horizons]` are this target's to forecast."""
        return (has_outlook[:, self.column] & can_use_outlook) == self.outlook


def day_name(horizon: int, outlook: bool = False) -> str:
    return f"day {horizon} with outlook" if outlook else f"day {horizon}"


def day_targets(settings: Settings, days: range) -> list[DayTarget]:
    """For issues on `days`. Those with the outlook come last, since they overrule the others."""
    calendar = Calendar.of(settings, days)
    return [
        DayTarget(
            name=day_name(horizon, outlook),
            days_ahead=horizon,
            column=column,
            outlook=outlook,
            learners=day_learners(settings, horizon, outlook),
            corrections=day_corrections(horizon, outlook, calendar),
        )
        for outlook in (False, True)
        for column, horizon in enumerate(settings.horizon_range)
    ]


def day_learners(settings: Settings, horizon: int, outlook: bool) -> list[Learner]:
    gains = _OUTLOOK_GAINS if outlook else {"nets": 1.0}
    nets = [
        NetCommittee(name=name, gain=partial(input_gain, horizon, outlook, gain=gain), mlp=settings.mlp)
        for name, gain in gains.items()
    ]
    share, column = float(not outlook), settings.horizon_range.index(horizon)  # an outlook tells more
    return [*nets, PriorNets(name=PRIOR, gain=lambda _: 0.0, share=share, column=column)]


def day_corrections(horizon: int, outlook: bool, calendar: Calendar) -> list[Learner]:
    sites = SiteCorrection(name="sites", gain=partial(input_gain, horizon, outlook))
    usual = EPISODE_PART / horizon if horizon and not outlook else 0.0
    episodes = EpisodeCorrection(name="episodes", gain="hours/level".__eq__, usual=usual, always_kept=True)
    holidays = HolidayCorrection(gain=JUMP.__eq__, calendar=calendar, horizon=horizon)
    return [sites, episodes, holidays] if outlook else [episodes, holidays]


def input_gain(horizon: int, outlook: bool, name: str, gain: float = 1.0) -> float:
    """A target takes the observed inputs and, if it is wanted, the outlook for its own day."""
    if name == JUMP:
        return 0.0
    if name.startswith("outlook"):
        if not (outlook and name.startswith(f"outlook {horizon}/")):
            return 0.0
        return gain * _SHAPE_GAIN if name.partition(": ")[2] in SHAPE else gain
    return gain if name != SO_FAR or horizon == 0 else 0.0


def build_day_examples(context: TrainContext, region: Region) -> tuple[DayState, Arrays, Arrays] | None:
    """The region's state, its targets' examples and its SVMs'. None if it has too few days."""
    settings, days = context.settings, range(region.first_day, region.last_day + 1)
    panels = region.panels(context.grids, days)
    features = FeatureState.fit(panels[0], region.pollutant)
    whole = _training_set(context, region, panels, features)
    if whole.distinct_days() < FEWEST_DAYS:
        return None
    random = np.random.default_rng(context.seed(region))
    sample = whole.take(_sample(len(whole.cells), NET_ROWS, random))
    held_out = _sample(len(sample.cells), CALIBRATION_ROWS, random)
    encoder = Encoder.fit(sample.inputs, sample.cells, settings.without)
    shifted = _shifted_sets(context, region, features) if len(whole.cells) <= _SHIFT_BELOW_ROWS else []
    calendar = np.flatnonzero(np.bincount(whole.days)) + days.start

    threshold = settings.event_threshold(region.pollutant)
    next_day, sites = whole.values[:, settings.horizon_range.index(1)], len(region.sites)
    site_days = np.bincount(whole.sites[~np.isnan(next_day)], minlength=sites)
    site_events = np.bincount(whole.sites[next_day >= threshold], minlength=sites)
    state = DayState(features, encoder, site_days, site_events)
    examples = _examples([sample, *shifted], state, held_out, settings, calendar)

    queries = _held_out_queries(examples, state, panels[0], threshold, settings)
    svm_examples = SvmExamples.of(whole, encoder, threshold, calendar if len(queries.day) else None, settings)
    return state, flatten(days=examples), flatten(examples=svm_examples, held_out=queries)


def new_examples(context: TrainContext, region: Region, state: DayState) -> dict[str, Examples]:
    """By target: the outcomes that have become known since the region's full training."""
    settings = context.settings
    days = range(region.last_day - settings.horizons - LOOK_BACK_DAYS, context.issue_day + 1)
    recent = _training_set(context, region, region.panels(context.grids, days), state.features)
    recent = recent.take(recent.days >= LOOK_BACK_DAYS)
    if not len(recent.cells):
        return {}
    shared = _examples([recent], state, np.arange(len(recent.cells)), settings)
    found = {}
    for target in context.targets:
        if isinstance(target, DayTarget) and (examples := target.examples(flatten(days=shared))):
            is_new = shared.rows.cases.day + target.days_ahead >= region.last_day
            is_new &= ~np.isnan(examples.observed) & target.answers(shared.has_outlook, target.outlook)
            if is_new.any():
                found[target.name] = examples.take(np.flatnonzero(is_new))
    return found


def _training_set(
    context: TrainContext, region: Region, panels: tuple[Panel, Panel], features: FeatureState, shift: int = 0
) -> TrainingSet:
    """The rows whose outcomes are known on the `panels`' last day. `shift` numbers a moved midnight."""
    settings, seed = context.settings, context.seed(region)
    unknown = delay(get_standard(settings.standard).statistic(region.pollutant).known_at, settings.issue_hour)
    if shift:  # A later midnight makes a value known later.
        unknown, seed = unknown + 1, (*seed, shift)
    return TrainingSet.of(panels, region.pollutant, features, settings.horizon_range, unknown, seed)


def _shifted_sets(context: TrainContext, region: Region, features: FeatureState) -> list[TrainingSet]:
    """An hourly region's days again, with midnight moved."""
    if "shifted_days" in context.settings.without:
        return []
    days = range(region.first_day, region.last_day + 1)
    sets = [
        _training_set(context, region, region.panels(grids, days, outlook=False), features, number)
        for number, grids in enumerate(context.grids.shifted, start=1)
    ]
    return [each for each in sets if each.distinct_days() >= FEWEST_DAYS]


def _sample(count: int, most: int, random: np.random.Generator) -> np.ndarray:
    return np.sort(random.choice(count, min(count, most), replace=False, shuffle=False))


def _examples(
    sets: list[TrainingSet],
    state: DayState,
    held_out: np.ndarray,
    settings: Settings,
    calendar: np.ndarray | None = None,
) -> DayExamples:
    """The first of the `sets` has the real days."""
    real, encoder = sets[0], state.encoder
    # Another hour of the day has other usual values.
    encoders = [encoder, *(encoder.recentred(each.inputs, each.cells) for each in sets[1:])]
    parts = [own.rows(each.inputs, each.cells) for own, each in zip(encoders, sets, strict=True)]
    x = np.concatenate([part.x for part in parts]) if len(parts) > 1 else parts[0].x
    cases = Cases(*map(np.concatenate, zip(*(part.cases for part in parts), strict=True)))
    rows = state.with_prior(Rows(x, encoder.names, cases), real.inputs, held_out, settings)
    observed_inputs = with_gains(rows, partial(input_gain, 1, False))
    return DayExamples(
        rows,
        values=np.concatenate([each.values for each in sets]),
        steps=step_sizes(observed_inputs.x, settings.mlp, recency(cases.day)),
        folds=Folds.of(cases.day, settings.horizons, calendar),
        held_out=held_out,
        has_outlook=encoder.has_outlook(real.inputs, real.cells, settings.horizon_range),
        persistence=last_seen(real.inputs.panel[f"{real.inputs.pollutant}.day"])[0].take(real.cells),
    )


def _held_out_queries(
    examples: DayExamples, state: DayState, panel: Panel, threshold: float, settings: Settings
) -> HeldOutQueries:
    """Out-of-fold votes serve only to adjust the chance of an event, so with few events none are asked."""
    voted = examples.held_out
    days = examples.rows.cases.day[voted]
    if not any(can_stack(events, days) for events in (examples.values[voted] >= threshold).T):
        voted = voted[:0]
    rows = examples.rows.take(voted)
    state.encoder.clear_stand_ins(rows.x, examples.has_outlook[voted], settings.horizon_range)
    queries = state.queries(rows, panel, settings.svm.electorate)
    return HeldOutQueries(queries, rows.cases.day, examples.folds.fold[voted])
