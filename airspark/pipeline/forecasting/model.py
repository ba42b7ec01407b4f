"""The record of a trained model."""

from typing import Any

from pydantic import Field

from airspark.air.record import TrainingRecord
from airspark.models.settings import SvmSettings
from airspark.pipeline.forecasting.regions import Region

# A model means nothing under other values of these.
BINDING_SETTINGS = ("standard", "issue_hour", "horizons")


class Model(TrainingRecord):
    """One pollutant's model. Keep it with `model_dump_json()`; its regions' arrays are in `folder`.

    `mae` and `skill` are those of its out-of-fold forecasts of the next day.
    """

    folder: str
    threshold: float
    svm: SvmSettings
    binding: dict[str, str | int]
    regions: list[Region]
    extra_columns: tuple[str, ...] = ()  # the user's own inputs that it was given
    settings: dict[str, Any] = Field(default_factory=dict)  # given to `api.train`; `api.forecast` uses them
    cuts: list[float] = Field(default_factory=list)  # of an event, then of each category from the second on
