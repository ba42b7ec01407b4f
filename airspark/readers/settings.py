"""The settings that decide how files are read."""

import codecs
import hashlib
import re
from enum import Flag, auto
from typing import Annotated, Literal, Self
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from airspark.air.standards import AQI, POLLUTANTS, portable
from airspark.air.units import EXTRA, OUTLOOK_ONLY, VARIABLES, conversion, extra_variable, known_units

DateOrder = Literal["dmy", "mdy", "ymd"]


class Affects(Flag):
    """What a setting bears on, declared on its field. One that declares nothing bears on EVERYTHING."""

    NOTHING = 0  # that is kept between runs, or only what watches the setting's value by itself
    PARSING = auto()  # Files are parsed again when it changes.
    DAYS = auto()  # The daily table is made again, and issued forecasts are scored again.
    TRAINING = auto()  # A large region is trained in full again.
    BINDING = auto()  # A model means nothing under another value.
    EVERYTHING = PARSING | DAYS | TRAINING | BINDING
    ONE_CALL = auto()  # A model of `airspark.api` does not keep it for later calls.


def check_zone(name: str) -> str:
    try:
        ZoneInfo(name)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise ValueError(f"{name!r} is not a time zone; give a name such as Europe/Madrid or UTC") from None
    return name


def _check_variable(name: str) -> str:
    if name not in VARIABLES + OUTLOOK_ONLY:
        raise ValueError(f"{name!r} is not one of {', '.join(VARIABLES)}")
    return name


def _check_units(units: dict[str, str]) -> dict[str, str]:
    for variable, unit in units.items():
        if conversion(variable, unit) is None and not (unit == AQI and variable in POLLUTANTS):
            raise ValueError(f"{unit!r} is not a unit of {variable}; use one of {known_units(variable)}")
    return units


def _check_extras(names: tuple[str, ...]) -> tuple[str, ...]:
    if len({EXTRA, *map(extra_variable, names)}) <= len(names):
        raise ValueError(
            "each needs a letter or digit, and they must differ in more than case or punctuation"
        )
    return names


def _check_encoding(name: str) -> str:
    try:
        return codecs.lookup(name).name
    except LookupError:
        raise ValueError(f"{name!r} is not an encoding; give a name such as cp1252 or utf-16") from None


def _as_texts(value: object) -> object:
    """Let one value stand for a list of one, and a number for its text."""
    return tuple(str(item) for item in (value if isinstance(value, list | tuple) else [value]))


def _for_each(value: object) -> object:
    return value if isinstance(value, dict) else dict.fromkeys(POLLUTANTS, value)


Zone = Annotated[str, AfterValidator(check_zone)]
Variable = Annotated[str, AfterValidator(_check_variable)]
Units = Annotated[dict[Variable, str], AfterValidator(_check_units)]
Encoding = Annotated[str, AfterValidator(_check_encoding)]
Texts = Annotated[tuple[str, ...], BeforeValidator(_as_texts)]
Alternatives = Annotated[Texts, Field(min_length=1, max_length=4)]  # a row has four preferences


class Mapping(BaseModel):
    """How to read one kind of table: a `[[formats]]` entry of the config."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    files: str = "*"  # the file names it applies to, among those that have its columns
    encoding: Encoding | None = None
    decimal: Literal[".", ","] | None = None
    header_rows: Literal[1, 2] = 1
    ignore: Texts = ()  # columns to leave out, by name or glob

    site: str | None = None  # the column of site ids
    site_id: str | None = None  # or the one site that the file is about
    site_within: Texts = ()  # columns, such as a province, within which those ids are unique
    latitude: str | None = None
    longitude: str | None = None
    instrument: str | None = None  # a column of instrument numbers; the lowest with a valid value counts

    time: Texts  # one column; date and hour; or year, month, day[, hour[, minute]]
    issued: Texts = ()  # in an outlook, the same for the time at which a row was issued
    date_order: DateOrder | None = None
    time_format: str | None = None  # as for `strptime`, with a space between columns
    stamp: Literal["start", "end"] | None = None  # by default the start, unless hours run from 1 to 24
    period: Literal["hour", "day"] | None = None  # by default, days if no row has a time of day
    timezone: Zone | None = None  # the clock that stamps with no offset follow; by default standard time

    columns: dict[Variable, Alternatives] = {}  # a column per variable; of several, the first that is filled
    variable: str | None = None  # or a long table: the column that names each row's variable,
    value: str | None = None  # the column of its values,
    unit: str | None = None  # that of their units,
    names: dict[str, Variable | Literal[""]] = {}  # and the file's own names for variables ("" for none)
    # Or every other column is a site, or an hour: of one variable, or (true) of the one that the row names.
    column_per_site: Variable | Literal[True] | None = None
    column_per_hour: Variable | Literal[True] | None = None
    daily_statistic: Literal["mean", "official"] | None = None  # what the daily values of gases are
    averaging_hours: Annotated[dict[Variable, Literal[1, 8, 24]], BeforeValidator(_for_each)] = {}  # running

    units: Units = {}
    missing: Texts = ()
    flag: str | None = None  # a column that flags the whole row
    flags: dict[Variable, str] = {}  # or a flag column per variable
    flag_columns: Texts = ()  # or, by name or glob, a flag column for each column of values
    valid: Texts = ()  # the flags of good readings
    invalid: Texts = ()  # or those of bad ones

    @model_validator(mode="after")
    def _is_complete(self) -> Self:
        wide = self.column_per_site or self.column_per_hour
        if sum(map(bool, (self.columns, self.value, self.column_per_site, self.column_per_hour))) != 1:
            raise ValueError("give exactly one of `columns`, `value`, `column_per_site` or `column_per_hour`")
        in_header = self.column_per_site is True and self.header_rows == 2
        if bool(self.variable) != bool(self.value or wide is True) and not in_header:
            raise ValueError(
                "`variable` goes with `value`, `column_per_site = true` or `column_per_hour = true`"
            )
        if bool(self.flag or self.flags or self.flag_columns) != bool(self.valid or self.invalid):
            raise ValueError(
                "`flag`, `flags` or `flag_columns` goes with a list of `valid` or `invalid` flags"
            )
        if self.column_per_hour and len(self.time) not in (1, 3):
            raise ValueError("with `column_per_hour`, `time` names the date, or the year, month and day")
        for name in ("column_per_hour", "site_within", "header_rows", "time_format", "averaging_hours"):
            if self.issued and getattr(self, name) != Mapping.model_fields[name].default:
                raise ValueError(f"an outlook cannot have `{name}`")
        if self.issued and any(others for _, *others in self.columns.values()):
            raise ValueError("an outlook has one column for each variable")
        named = {*self.columns, *self.names.values(), wide}
        if not self.issued and (others := [name for name in OUTLOOK_ONLY if name in named]):
            raise ValueError(f"only an outlook has {others[0]}, and its mapping names an `issued` column")
        if not 1 <= len(self.time) <= 5:
            raise ValueError("`time` names one column, a date and an hour, or year, month, day, hour, minute")
        return self


class ReadSettings(BaseModel):
    """Top-level keys of the config that bear on reading."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    standard: Annotated[str, AfterValidator(portable), Affects.DAYS, Affects.TRAINING, Affects.BINDING] = "us"
    # The network's zone. The sites table may give a site another.
    timezone: Annotated[Zone | None, Affects.DAYS] = None
    sites: Annotated[str | None, Affects.DAYS] = None  # path of the sites table
    units: Annotated[Units, Affects.PARSING] = {}  # for columns that name none
    date_order: Annotated[DateOrder | None, Affects.PARSING] = None  # for dates that read either way
    decimal: Annotated[Literal[".", ","] | None, Affects.PARSING] = None  # for numbers that read either way
    encoding: Annotated[Encoding, Affects.PARSING] = "utf-8"
    # By country or start of a station's code, where times are not UTC+1.
    eea_clocks: Annotated[dict[str, Zone], Affects.PARSING] = {}
    purpleair_correction: Annotated[bool, Affects.PARSING] = True  # EPA's, of PM2.5
    formats: Annotated[tuple[Mapping, ...], Affects.PARSING] = ()
    # The plain layout's further inputs.
    extra_columns: Annotated[Texts, AfterValidator(_check_extras), Affects.PARSING] = ()

    @classmethod
    def affecting(cls, what: Affects) -> list[str]:
        """The names of the settings that bear on `what`."""
        names = []
        for name, field in cls.model_fields.items():
            declared = [each for each in field.metadata if isinstance(each, Affects)]
            if any(what & each for each in declared or [Affects.EVERYTHING]):
                names.append(name)
        return names

    def digest(self, what: Affects) -> str:
        """Changes when a setting that bears on `what` does."""
        text = self.model_dump_json(include=set(self.affecting(what)))
        if re.search(rf'"{AQI}"|"averaging_hours":(?!{{}})', text):  # Parsing then makes official values.
            text += f"{self.standard} {self.timezone}"
        return hashlib.sha256(text.encode()).hexdigest()[:12]

    def is_side_table(self, path: str) -> bool:
        """Whether the config names this file as something other than readings."""
        return path == self.sites
