"""Typed settings, from a TOML file and the command line."""

import os
import re
import tomllib
from copy import deepcopy
from datetime import date
from fnmatch import fnmatch
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    field_serializer,
    model_validator,
)

from airspark.air.language import Language, read_language
from airspark.air.pollutants import Pollutant
from airspark.air.standards import Standard, get_standard
from airspark.errors import InputError
from airspark.models.settings import Kernel, MlpSettings, Partition, SvmSettings
from airspark.readers.settings import Affects, Mapping, ReadSettings
from airspark.urls import canonical, without_secrets

Positive = Annotated[float, Field(gt=0)]
Delay = Annotated[float, Field(ge=0, le=240)]  # hours
Threshold = Annotated[float, Field(gt=0, allow_inf_nan=False)]
Share = Annotated[float, Field(gt=0, lt=1)]
Omission = Literal[
    "neighbours", "last_hours", "other_pollutants", "weather", "shifted_days", "svms", "checks"
]

_VARIABLE = re.compile(r"\$\{(\w+)\}")
_SECRET_OPTION = re.compile(r"(?i)password|pwd|secret|token|credential|(access|account|api|private)[._]?key")
_SECRET_IN_URL = re.compile(r"(?i)(?:(?:password|pwd|secret|token)=|//[^/:@]+:(?=[^/]*@)|thin:\w+/)([^&;@]+)")
_PATH_SETTINGS = ("inputs", "outlook", "sites", "places", "boundaries", "prior", "store")


class StudySettings(BaseModel):
    """The defaults are the papers' own values, where they give one."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    folds: int = Field(default=10, ge=2, le=100)

    rounds: tuple[Annotated[int, Field(ge=1, le=1000)], ...] = Field(default=(10, 30, 50, 70), min_length=1)
    kernels: tuple[Kernel, ...] = Field(default=("linear", "poly", "rbf"), min_length=1)
    partitions: tuple[Partition, ...] = Field(default=("none", "site", "window", "both"), min_length=1)
    samples: int = Field(default=8700, ge=100, le=50_000)
    sites: int = Field(default=24, ge=1, le=1000)
    window_days: int = Field(default=91, ge=7)

    site: str | None = None
    patterns: int = Field(default=962, ge=101, le=40_000)
    nets: int = Field(default=50, ge=1, le=1000)
    epochs: int = Field(default=200, ge=1, le=10_000)
    rates: tuple[Positive, ...] = Field(default=(0.05, 0.1, 0.2, 0.4, 0.6, 0.8, 1.0), min_length=1)
    a: tuple[Positive, ...] = Field(default=(10.0, 100.0, 1000.0, 10_000.0), min_length=1)
    b: tuple[Annotated[float, Field(gt=0, le=5)], ...] = Field(default=(0.1, 0.55, 1.0), min_length=1)


class NightlySettings(BaseModel):
    """When the scheduled job distrusts a model, and how many it keeps."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    tolerance: float = Field(default=0.10, ge=0)  # how much worse a new MAE or Brier score may be
    max_refusals: int = Field(default=7, ge=1)  # in a row, that make the model stale
    max_model_age: int = Field(default=7, ge=0)  # days by which a model may trail the issue day
    retired_after: int = Field(default=365, ge=31)  # days of silence that end a monitor's staleness
    keep_versions: int = Field(default=14, ge=1)  # the newest, beside those in use


class WeatherSettings(BaseModel):
    """Where weather is fetched from; docs/weather.md describes each key."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    source: Literal["open-meteo"]
    url: str | None = Field(None, pattern=r"^https?://[^\s/?#@]+(/[^\s?#]*)?$")  # another server
    chemistry: bool = True
    free_limits: bool | None = None  # by default, kept with the public service unless there is a key


class SparkTable(BaseModel):
    """Where a table is, in the words of `spark.read`. `${NAME}` in an option is an environment variable."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    format: str | None = None
    path: str | None = None
    options: dict[str, str | int | float | bool] = Field(default={}, repr=False)

    def spark_options(self) -> dict[str, str]:
        def value(found: re.Match) -> str:
            if found[1] not in os.environ:
                raise InputError(f"the environment has no variable {found[1]}")
            return os.environ[found[1]]

        return {name: _VARIABLE.sub(value, str(text)) for name, text in self.options.items()}

    def without_secrets(self, text: str) -> str:
        """`text`, with the names of the options' variables in place of their values."""
        secrets = {os.environ.get(name, ""): f"${{{name}}}" for name in _VARIABLE.findall(str(self.options))}
        for name, option in self.options.items():
            secrets |= dict.fromkeys(_written_secrets(name, str(option)), "${PASSWORD}")
        for secret in sorted(filter(None, secrets), key=len, reverse=True):
            text = text.replace(secret, secrets[secret])
        return text

    def explain(self, error: Exception) -> str:
        """Spark's or a driver's error in one line, with no secret."""
        # Spark keeps a driver's own words in the JVM's trace, whose last cause is the first that happened.
        text = self.without_secrets(f"{error}\n{getattr(error, '_stackTrace', None) or ''}").strip()
        causes = re.findall(r"(?m)^(?:Caused by: |: |(?=[\w.]+Error: ))(?:\w+\.)*(.+)", text)
        return causes[-1] if causes else text.partition("\n")[0]

    @field_serializer("options")
    def _stored(self, options: dict[str, Any]) -> dict[str, Any]:
        """Settings are kept with each version, but a password that is written in them is not."""
        secret = [name for name, option in options.items() if _written_secrets(name, str(option))]
        return options | {name: f"${{AIRSPARK_{re.sub(r'[^A-Z]', '_', name.upper())}}}" for name in secret}


def _written_secrets(name: str, option: str) -> list[str]:
    found = [option] if _SECRET_OPTION.search(name) else _SECRET_IN_URL.findall(option)
    return [each for each in found if not _VARIABLE.fullmatch(each)]


class InputTable(SparkTable):
    table: str | None = None  # in the catalog
    where: str | None = None
    mapping: Mapping | None = None  # from the keys that a `[[formats]]` entry has

    @model_validator(mode="before")
    @classmethod
    def _gather_mapping(cls, keys: Any) -> Any:
        if not isinstance(keys, dict) or not (mapping := keys.keys() & Mapping.model_fields):
            return keys
        own = {name: value for name, value in keys.items() if name not in mapping}
        return own | {"mapping": {name: keys[name] for name in mapping}}

    @model_validator(mode="after")
    def _is_one_place(self) -> Self:
        if bool(self.table) == bool(self.path or self.format):
            raise ValueError("give a `table`, or a `format` with its `path` or `options`")
        return self

    @property
    def name(self) -> str:
        """What messages and the store call it."""
        dbtable = str(self.options.get("dbtable", "")).partition("(")[0]  # but not a subquery
        return without_secrets(self.table or self.path or dbtable or f"the {self.format} table")


class OutputTables(SparkTable):
    database: str | None = Field(default=None, pattern=r"^\w+(\.\w+)*$")  # over JDBC, a schema

    @model_validator(mode="after")
    def _is_one_place(self) -> Self:
        if bool(self.path) == bool(self.database or self.format == "jdbc"):
            raise ValueError('give a `database`, or a `path`, or format = "jdbc" with its `options`')
        return self


class Settings(ReadSettings):
    """Everything that a job can be told; docs/configuration.md describes each."""

    inputs: Annotated[tuple[str, ...], Affects.ONE_CALL] = ()
    input_tables: Annotated[tuple[InputTable, ...], Affects.ONE_CALL] = ()
    accept_loss: Annotated[bool, Affects.ONE_CALL] = False  # of most of a table's rows
    outlook: Annotated[tuple[str, ...], Affects.ONE_CALL] = ()
    outlook_delay: Annotated[Delay | dict[str, Delay] | None, Affects.NOTHING] = None
    outlook_days: Annotated[int | None, Affects.TRAINING] = Field(None, ge=1, le=50 * 365)
    store: Annotated[str, Affects.ONE_CALL] = "airspark-store"
    master: Annotated[str | None, Affects.ONE_CALL] = None
    pollutants: Annotated[tuple[Pollutant, ...], Affects.ONE_CALL] = ()
    # A model records its own pollutant's threshold, and is bound by that.
    threshold: Annotated[Threshold | None, Affects.ONE_CALL] = None
    thresholds: Annotated[dict[Pollutant, Threshold], Affects.ONE_CALL] = Field(default_factory=dict)
    alert_probability: Annotated[Share | dict[Pollutant, Share] | None, Affects.NOTHING] = None
    quantiles: Annotated[tuple[Share, ...], Affects.NOTHING] = Field((), max_length=99)
    areas: Annotated[dict[str, tuple[str, ...]], Affects.NOTHING] = Field(default_factory=dict)
    language: Annotated[Language, BeforeValidator(read_language), Affects.NOTHING] = Language()
    places: Annotated[str | None, Affects.NOTHING] = None
    boundaries: Annotated[str | None, Affects.NOTHING] = None
    horizons: Annotated[int, Affects.DAYS, Affects.TRAINING, Affects.BINDING] = Field(3, ge=1, le=7)
    issue_hour: Annotated[int, Affects.DAYS, Affects.TRAINING, Affects.BINDING] = Field(24, ge=1, le=24)
    country: Annotated[str | None, Affects.TRAINING] = None
    holidays: Annotated[dict[str, tuple[date, ...]], Affects.TRAINING] = Field(default_factory=dict)
    hourly: Annotated[bool, Affects.TRAINING] = True
    history_years: Annotated[int, Affects.TRAINING] = Field(6, ge=1, le=50)
    full_training_days: Annotated[int, Affects.NOTHING] = Field(28, ge=1, le=90)
    without: Annotated[tuple[Omission, ...], Affects.DAYS, Affects.TRAINING] = ()
    prior: Annotated[str | None, Affects.TRAINING] = None  # other weights than the shipped ones
    seed: Annotated[int, Affects.TRAINING] = Field(0, ge=0)
    svm: Annotated[SvmSettings, Affects.TRAINING] = SvmSettings()
    mlp: Annotated[MlpSettings, Affects.TRAINING] = MlpSettings()
    output_tables: Annotated[OutputTables | None, Affects.ONE_CALL] = None
    weather: Annotated[WeatherSettings | None, Affects.ONE_CALL] = None
    nightly: Annotated[NightlySettings, Affects.NOTHING] = NightlySettings()
    study: Annotated[StudySettings, Affects.NOTHING] = StudySettings()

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
        return in_outlook or path in (self.places, self.boundaries) or super().is_side_table(path)

    @property
    def published_standard(self) -> Standard:
        """The standard, with its advice in `language`."""
        return self.language.advising(get_standard(self.standard))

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
    _resolve_tables(values := deepcopy(values), os.getcwd())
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
    for name in ("standard", "language"):
        if str(values.get(name)).lower().endswith(".toml"):
            values[name] = resolved(values[name], folder)
    if isinstance(values.get("input_tables"), dict):
        values["input_tables"] = [values["input_tables"]]
    _resolve_tables(values, folder)
    return values | {name: resolved(values[name], folder) for name in _PATH_SETTINGS if name in values}


def _resolve_tables(values: dict[str, Any], base: str) -> None:
    """Hadoop reads the tables' paths, so a URL keeps its spelling."""
    inputs = values.get("input_tables")
    for table in (values.get("output_tables"), *(inputs if isinstance(inputs, list | tuple) else ())):
        if isinstance(table, dict) and ":/" not in str(table.get("path", ":/")):
            table["path"] = resolved(table["path"], base)


def _explain(problem: Any) -> str:
    name = ".".join(str(part) for part in problem["loc"] if isinstance(part, str) and part != "[key]")
    if problem["type"] == "extra_forbidden":
        return f"unknown setting `{name}`"
    if name.startswith(("input_tables", "output_tables")):  # Their options may hold a password.
        return f"setting `{name.replace('.mapping', '')}`: {problem['msg']}"
    return f"setting `{name}` is {problem['input']!r}: {problem['msg']}"
