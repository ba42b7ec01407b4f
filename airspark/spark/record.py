"""A model's record: its regions, and the cuts and scores that their held-out forecasts give."""

import numpy as np
import pyarrow as pa

from airspark.air.scores import reliability_bins
from airspark.air.standards import get_standard
from airspark.models.calibration import alert_cut
from airspark.spark.calibrate import HELD_OUT
from airspark.spark.context import TrainContext
from airspark.spark.model import BINDING_SETTINGS, Model, Region
from airspark.store.files import read_table


def record_model(context: TrainContext, regions: list[Region]) -> Model:
    """From one pollutant's trained regions."""
    settings, pollutant = context.settings, regions[0].pollutant
    table = pa.concat_tables(read_table(region.url(context.folder, HELD_OUT)) for region in regions)
    held_out = table.to_pandas()
    threshold = settings.event_threshold(pollutant)
    levels = [threshold, *get_standard(settings.standard).category_floors(pollutant)]
    day, half, observed = (held_out[name].to_numpy() for name in ("day", "half", "observed"))
    chances, events = held_out.filter(like="chance_").to_numpy(), observed[:, None] >= levels
    probability, event = chances[:, 0], events[:, 0]
    # Each half is scored with the cut that the other half gives.
    cuts = [alert_cut(probability[other], event[other], day[other]) for other in (~half, half)]
    alert = probability >= (settings.alert_cut(pollutant) or np.where(half, *cuts))
    persistent = held_out["persistence"].to_numpy() >= np.float32(threshold)
    return Model(
        folder=context.folder,
        trained_through=context.issue_day,
        threshold=threshold,
        svm=settings.svm,
        binding={name: getattr(settings, name) for name in BINDING_SETTINGS},
        regions=regions,
        extra_columns=settings.extra_columns,
        cuts=[alert_cut(*level, day) for level in zip(chances.T, events.T, strict=True)],
        mae=np.abs(held_out["forecast"] - observed).mean(skipna=False),
        persistence_mae=np.abs(held_out["persistence"] - observed).mean(),
        hits=(alert & event).sum(),
        misses=(~alert & event).sum(),
        false_alarms=(alert & ~event).sum(),
        persistence_hits=(persistent & event).sum(),
        persistence_false_alarms=(persistent & ~event).sum(),
        reliability=reliability_bins(probability, event),
    )
