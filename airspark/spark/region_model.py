"""What a region keeps of its training, apart from the SVMs."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from airspark.air.grid import Panel
from airspark.features.encoding import Cases, Encoder
from airspark.features.history import FeatureState
from airspark.models.calibration import ResidualModel, Stacker
from airspark.models.distribution import Distribution
from airspark.models.nets import Nets
from airspark.models.settings import Electorate
from airspark.models.voting import Queries
from airspark.spark import format1
from airspark.spark.model import Region
from airspark.store.files import Arrays, flatten, read_arrays, restore

UPDATED = "updated"  # the file of a model that has learned the days since its full training


class HorizonKey(NamedTuple):
    horizon: int
    outlook: bool

    @property
    def name(self) -> str:
        return f"day {self.horizon}{' with outlook' * self.outlook}"


def horizon_keys(horizons: range) -> list[HorizonKey]:
    """Those with the outlook come last, since they overrule the others."""
    return [HorizonKey(horizon, outlook) for outlook in (False, True) for horizon in horizons]


class HorizonModel(NamedTuple):
    """What forecasts one horizon, with or without the outlook."""

    nets: Nets
    residuals: ResidualModel
    stacker: Stacker

    def distribution(
        self, cases: Cases, level: np.ndarray, margins: np.ndarray, threshold: float
    ) -> Distribution:
        """The nets' `level` and its errors, adjusted near the threshold by the SVMs' `margins`."""
        plain = self.residuals.distribution(cases.scale, level, cases.error_covariates(level))
        alone = plain.log_odds_above(threshold)
        stacked = self.stacker.log_odds(alone, np.hstack([margins, cases.volatility]))
        # Far from all training data an RBF margin decays to its intercept, which says "no risk".
        return plain.with_log_odds(threshold, np.where(cases.beyond, np.maximum(stacked, alone), stacked))


class SiteCounts(NamedTuple):
    """Of each site in training."""

    days: np.ndarray
    events: np.ndarray


@dataclass(frozen=True)
class RegionModel:
    """All of a region's model but its SVMs."""

    state: FeatureState
    encoder: Encoder
    counts: SiteCounts
    horizons: dict[HorizonKey, HorizonModel] = field(default_factory=dict)
    correlation_ratios: dict[int, float] = field(default_factory=dict)  # by horizon
    site_weights: dict[HorizonKey, np.ndarray] = field(default_factory=dict)  # of those with the outlook

    def queries(self, x: np.ndarray, site: np.ndarray, panel: Panel, electorate: Electorate) -> Queries:
        """Rows of inputs at some of the `panel`'s sites, as the SVMs take them."""
        names, trained = np.array(panel.sites)[site], set(panel.sites[: len(self.counts.days)])
        return Queries.of(
            x[:, self.encoder.svm_columns], names, trained, electorate, self.state.neighbours(panel)
        )

    def to_arrays(self) -> Arrays:
        arrays = flatten(state=self.state, encoder=self.encoder, counts=self.counts)
        for key, model in self.horizons.items():
            arrays |= flatten(**{f"{key.name}/{part}": value for part, value in model._asdict().items()})
        arrays |= {f"{key.name}/site_weights": weights for key, weights in self.site_weights.items()}
        return arrays | {"correlation_ratios": np.array(list(self.correlation_ratios.items()))}

    @classmethod
    def from_arrays(cls, arrays: Arrays, horizons: range) -> "RegionModel":
        models = {
            key: HorizonModel(
                restore(Nets, f"{key.name}/nets", arrays),
                restore(ResidualModel, f"{key.name}/residuals", arrays),
                restore(Stacker, f"{key.name}/stacker", arrays),
            )
            for key in horizon_keys(horizons)
            if f"{key.name}/stacker/weights" in arrays
        }
        return cls(
            restore(FeatureState, "state", arrays),
            restore(Encoder, "encoder", arrays),
            restore(SiteCounts, "counts", arrays),
            models,
            {int(horizon): ratio for horizon, ratio in arrays["correlation_ratios"]},
            {key: arrays[name] for key in models if (name := f"{key.name}/site_weights") in arrays},
        )

    @classmethod
    def load(cls, folder: str, region: Region, horizons: range) -> "RegionModel":
        url = region.url(folder, UPDATED if region.digest else "model")
        arrays = read_arrays(url) if region.format > 1 else format1.arrays(folder, region)
        return cls.from_arrays(arrays, horizons)
