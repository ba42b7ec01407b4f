"""Typed settings, from a TOML file and the command line."""

import os
import tomllib
from collections.abc import Mapping, Sequence
from fnmatch import fnmatch
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, TypedDict

from pydantic import Field, ValidationError

from airspark.air.standards import Pollutant, get_standard
from airspark.errors import InputError
from airspark.experiments.settings import StudySettings
from airspark.models.settings import MlpSettings, SvmSettings
from airspark.pipeline.operations.settings import NightlySettings
from airspark.pipeline.weather.settings import WeatherSettings
from airspark.readers.settings import DateOrder, ReadSettings
from airspark.urls import canonical

if TYPE_CHECKING:
    import pandas as pd
    import pyarrow as pa
    from pyspark.sql import DataFrame

Delay = Annotated[float, Field(ge=0, le=240)]  # hours
Threshold = Annotated[float, Field(gt=0, allow_inf_nan=False)]
Share = Annotated[float, Field(gt=0, lt=1)]

_PATH_SETTINGS = ("inputs", "outlook", "sites", "store")


class Settings(ReadSettings):
    """Everything that a job can be told; docs/configuration.md describes each."""

    inputs: tuple[str, ...] = ()
    outlook: tuple[str, ...] = ()
    outlook_delay: Delay | dict[str, Delay] | None = None
    outlook_days: int | None = Field(None, ge=1, le=50 * 365)
    store: str = "airspark-store"
    master: str | None = None
    pollutants: tuple[Pollutant, ...] = ()
    threshold: Threshold | None = None
    thresholds: dict[Pollutant, Threshold] = Field(default_factory=dict)
    alert_probability: Share | dict[Pollutant, Share] | None = None
    quantiles: tuple[Share, ...] = Field((), max_length=99)
    areas: dict[str, tuple[str, ...]] = Field(default_factory=dict)
    horizons: int = Field(3, ge=1, le=7)
    issue_hour: int = Field(24, ge=1, le=24)
    hourly: bool = True
    history_years: int = Field(6, ge=1, le=50)
    full_training_days: int = Field(28, ge=1, le=90)
    without: tuple[
        Literal["neighbours", "last_hours", "other_pollutants", "weather", "shifted_days", "svms", "checks"],
        ...,
    ] = ()
    seed: int = Field(0, ge=0)
    svm: SvmSettings = SvmSettings()
    mlp: MlpSettings = MlpSettings()
    weather: WeatherSettings | None = None
    nightly: NightlySettings = NightlySettings()
    study: StudySettings = StudySettings()

    @property
    def weather_folder(self) -> str:
        """Where fetched weather is kept, for every command."""
        return f"{self.store.rstrip('/')}/weather"

    @property
    def outlook_patterns(self) -> tuple[str, ...]:
        """The user's outlook files, and those that were fetched."""
        return (*self.outlook, self.weather_folder) if self.weather else self.outlook

    def is_side_table(self, path: str) -> bool:
        """An outlook read as readings would bring the future into the past."""
        outlooks = (canonical(each).rstrip("/") for each in self.outlook_patterns)
        in_outlook = any(
            path == each or fnmatch(path, each) or path.startswith(f"{each}/") for each in outlooks
        )
        return in_outlook or super().is_side_table(path)

    @property
    def horizon_range(self) -> range:
        """Horizon 0 is the issue day, if that is unfinished."""
        return range(0 if self.issue_hour < 24 else 1, self.horizons + 1)

    @property
    def quantile_columns(self) -> dict[str, float]:
        return {f"quantile_{share:g}": share for share in self.quantiles}

    def alert_cut(self, pollutant: str) -> float | None:
        """The user's choice of the chance that raises an alert."""
        chosen: Any = self.alert_probability
        return chosen.get(pollutant) if isinstance(chosen, dict) else chosen

    def event_threshold(self, pollutant: str) -> float:
        """The lowest daily value that is an event; inf if neither the standard nor the settings give one."""
        named = {str(name): value for name, value in self.thresholds.items()}
        return named.get(pollutant) or self.threshold or get_standard(self.standard).threshold(pollutant)


class Options(TypedDict, total=False):
    """`Settings` as the keywords of `airspark.api`, on top of those in the TOML file `config`."""

    config: str | None
    standard: str
    timezone: str | None
    sites: str | Path | None
    units: dict[str, str]
    date_order: DateOrder | None
    decimal: Literal[".", ","] | None
    encoding: str
    eea_clocks: dict[str, str]
    purpleair_correction: bool
    formats: Sequence[Mapping[str, object]]
    extra_columns: Sequence[str]
    inputs: Sequence[str | Path]
    outlook: "Sequence[str | Path] | DataFrame | pd.DataFrame | pa.Table"
    outlook_delay: float | dict[str, float] | None
    outlook_days: int | None
    master: str | None
    pollutants: Sequence[Pollutant]
    threshold: float | None
    thresholds: dict[Pollutant, float]
    alert_probability: float | dict[Pollutant, float] | None
    quantiles: Sequence[float]
    areas: Mapping[str, Sequence[str]]
    horizons: int
    issue_hour: int
    hourly: bool
    history_years: int
    full_training_days: int
    without: Sequence[str]
    seed: int
    svm: SvmSettings | dict[str, object]
    mlp: MlpSettings | dict[str, object]
    weather: WeatherSettings | dict[str, object] | None
    nightly: NightlySettings | dict[str, object]
    study: StudySettings | dict[str, object]


class JobOptions(Options, total=False):
    """With `store`, for the functions that do not take it as a parameter."""

    store: str | Path


def load_settings(config: str | None = None, **overrides: Any) -> Settings:
    """The file's settings, with those `overrides` that are given on top."""
    values = _read_toml(config) if config else {}
    for name, value in overrides.items():
        if isinstance(value, dict) and isinstance(values.get(name), dict):
            values[name] |= value
        elif value not in (None, [], (), {}):
            values[name] = value
    if overrides.get("threshold") is not None:
        values["thresholds"] = overrides.get("thresholds") or {}
    for name in {"store", *values}.intersection(_PATH_SETTINGS):
        values[name] = resolved(values.get(name, Settings.model_fields["store"].default), os.getcwd())
    try:
        return Settings(**values)
    except ValidationError as error:
        raise InputError("; ".join(map(_explain, error.errors()))) from None


def resolved(paths: Any, base: str) -> Any:
    """Local paths made absolute, since executors have another working directory."""
    if isinstance(paths, list | tuple):
        return [resolved(path, base) for path in paths]
    if not isinstance(paths, str | Path):
        return paths
    path = canonical(str(paths))
    return path if "://" in path else os.path.normpath(os.path.join(base, os.path.expanduser(path)))


def _read_toml(config: str) -> dict[str, Any]:
    try:
        values = tomllib.loads(Path(config).read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        raise InputError(f"cannot read the config {config}: {error}") from None
    folder = os.path.dirname(os.path.abspath(config))
    for name in ("inputs", "outlook", "pollutants"):
        if isinstance(values.get(name), str):
            values[name] = [values[name]]
    if str(values.get("standard")).lower().endswith(".toml"):
        values["standard"] = resolved(values["standard"], folder)
    return values | {name: resolved(values[name], folder) for name in _PATH_SETTINGS if name in values}


def _explain(problem: Any) -> str:
    name = ".".join(str(part) for part in problem["loc"] if isinstance(part, str) and part != "[key]")
    if problem["type"] == "extra_forbidden":
        return f"unknown setting `{name}`"
    return f"setting `{name}` is {problem['input']!r}: {problem['msg']}"
