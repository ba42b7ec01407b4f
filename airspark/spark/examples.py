"""Training's first step: from a region's daily table to the rows that its models learn from."""

from typing import NamedTuple

import numpy as np

from airspark.air.grid import Panel, delay
from airspark.air.standards import get_standard
from airspark.air.windows import last_seen
from airspark.config import Settings
from airspark.features.encoding import Cases, Encoder
from airspark.features.history import FeatureState
from airspark.features.training import TrainingSet
from airspark.models.calibration import can_stack
from airspark.models.committee import recency, step_sizes
from airspark.models.folds import Folds
from airspark.spark.context import TrainContext
from airspark.spark.hourly_training import write_hourly_examples
from airspark.spark.model import Region
from airspark.spark.outlook_nets import without_stand_ins
from airspark.spark.partitions import partition_by_site_window, write_partitions
from airspark.spark.region_model import RegionModel, SiteCounts

FEWEST_DAYS = 45
NET_ROWS = 200_000
CALIBRATION_ROWS = 30_000
_SHIFT_BELOW_ROWS = NET_ROWS // 3


class NetExamples(NamedTuple):
    x: np.ndarray
    target: np.ndarray  # [rows, horizons]: the level less the anchor
    unshifted: np.ndarray  # the number of rows, at the start, that are of real days
    steps: np.ndarray
    held_out: np.ndarray  # the rows whose out-of-fold forecasts calibrate the model
    copies: np.ndarray  # rows for each real day at a site


class Outcomes(NamedTuple):
    """Of the held-out rows."""

    value: np.ndarray  # [rows, horizons]
    persistence: np.ndarray
    has_outlook: np.ndarray  # [rows, horizons]: a real one


def build_examples(context: TrainContext, region: Region) -> Region | None:
    """Write the region's examples to scratch. Returns it with its batches, or None if it has too few days."""
    settings = context.settings
    state, whole, shifted = _training_sets(context, region)
    if whole.distinct_days() < FEWEST_DAYS:
        return None
    random = np.random.default_rng(context.seed(region))
    sample = whole.take(_sample(len(whole.cells), NET_ROWS, random))
    held_out = _sample(len(sample.cells), CALIBRATION_ROWS, random)
    encoder = Encoder.fit(sample.inputs, sample.cells, settings.without)
    folds = Folds.of(whole.days, whole.inputs.panel.days, settings.horizons)
    threshold = settings.event_threshold(region.pollutant)

    examples = _net_examples([sample, *shifted], encoder, held_out, settings)
    row_folds = folds.take(np.concatenate([each.days for each in (sample, *shifted)]))
    context.write(region, "examples", examples=examples, folds=row_folds, encoder=encoder)

    calibration = sample.take(held_out)
    cases, outcomes = _outcomes(calibration, encoder, settings.horizon_range)
    untrained = RegionModel(state, encoder, _site_counts(whole, threshold, settings.horizon_range.index(1)))
    context.write(region, "outcomes", untrained.to_arrays(), cases=cases, outcomes=outcomes)

    # The SVMs' out-of-fold margins serve only the stacker.
    stacked = any(can_stack(events, cases.day) for events in (outcomes.value >= threshold).T)
    voted = held_out if stacked else held_out[:0]
    x = without_stand_ins(
        examples.x[voted], encoder, outcomes.has_outlook[: len(voted)], settings.horizon_range
    )
    queries = untrained.queries(x, sample.sites[voted], whole.inputs.panel, settings.svm.electorate)
    context.write(region, "queries", {"day": cases.day, "fold": row_folds.fold[voted]}, queries=queries)
    partitions = partition_by_site_window(whole, encoder, threshold, folds if stacked else None, settings.svm)
    return write_hourly_examples(context, write_partitions(context, region, partitions), folds)


def training_set(
    context: TrainContext, region: Region, panels: tuple[Panel, Panel], state: FeatureState, shift: int = 0
) -> TrainingSet:
    """The rows whose outcomes are known on the `panels`' last day. `shift` numbers a moved midnight."""
    settings, seed = context.settings, context.seed(region)
    unknown = delay(get_standard(settings.standard).statistic(region.pollutant).known_at, settings.issue_hour)
    if shift:  # A later midnight makes a value known later.
        unknown, seed = unknown + 1, (*seed, shift)
    return TrainingSet.of(panels, region.pollutant, state, settings.horizon_range, unknown, seed)


def _training_sets(
    context: TrainContext, region: Region
) -> tuple[FeatureState, TrainingSet, list[TrainingSet]]:
    """The region's days and, if it is small and hourly, the same with midnight moved."""
    days = range(region.first_day, region.last_day + 1)
    panels = region.panels(context.grids, days)
    state = FeatureState.fit(panels[0], region.pollutant)
    whole = training_set(context, region, panels, state)
    wanted = len(whole.cells) <= _SHIFT_BELOW_ROWS and "shifted_days" not in context.settings.without
    shifted = [
        training_set(context, region, region.panels(grids, days, outlook=False), state, number)
        for number, grids in enumerate(context.grids.shifted if wanted else (), start=1)
    ]
    return state, whole, [each for each in shifted if each.distinct_days() >= FEWEST_DAYS]


def _sample(count: int, most: int, random: np.random.Generator) -> np.ndarray:
    return np.sort(random.choice(count, min(count, most), replace=False, shuffle=False))


def _net_examples(
    sets: list[TrainingSet], encoder: Encoder, held_out: np.ndarray, settings: Settings
) -> NetExamples:
    parts = []
    for each in sets:
        # Another hour of the day has other usual values.
        own = encoder if each is sets[0] else encoder.recentred(each.inputs, each.cells)
        cases, x = encoder.cases(each.inputs, each.cells), own.rows(each.inputs, each.cells)
        target = (cases.level(each.values.T) - cases.anchor).T.astype(np.float32)
        parts.append((x, target, step_sizes(encoder.for_nets(x), settings.mlp, recency(cases.day))))
    x, target, steps = map(np.concatenate, zip(*parts, strict=True))
    unshifted = np.array(len(sets[0].cells))
    return NetExamples(x, target, unshifted, steps, held_out, np.array(len(x) / unshifted))


def _outcomes(rows: TrainingSet, encoder: Encoder, horizons: range) -> tuple[Cases, Outcomes]:
    has_outlook = encoder.has_outlook(rows.inputs, rows.cells, horizons)
    persistence = last_seen(rows.inputs.panel[f"{rows.inputs.pollutant}.day"])[0].take(rows.cells)
    return encoder.cases(rows.inputs, rows.cells), Outcomes(rows.values, persistence, has_outlook)


def _site_counts(rows: TrainingSet, threshold: float, next_day: int) -> SiteCounts:
    value, sites = rows.values[:, next_day], len(rows.inputs.panel.sites)
    counted = ~np.isnan(value), value >= threshold
    return SiteCounts(*(np.bincount(rows.sites[each], minlength=sites) for each in counted))
