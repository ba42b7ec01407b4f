"""Air-quality standards, read from TOML files. docs/standards.md describes them and their format."""

import json
import tomllib
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import pairwise
from pathlib import PurePosixPath
from typing import Annotated, Any, Literal, Self, TypeVar

import numpy as np
from numpy.typing import ArrayLike
from pydantic import AfterValidator, BaseModel, BeforeValidator, Field, ValidationError, model_validator

from airspark.air.data_files import names_in, read_data
from airspark.air.pollutants import GASES, POLLUTANTS, SPECIES

DECIMALS = 10  # Values are rounded here, so that 24 hours of 9.1 average 9.1 and not 9.0999...
JUST_ABOVE = 10.0**-DECIMALS
AQI = "AQI"  # the unit of values that are a standard's index numbers
_Model = TypeVar("_Model", bound=BaseModel)


class StandardSection(BaseModel):
    model_config = {"frozen": True, "extra": "forbid", "allow_inf_nan": False}


@dataclass(frozen=True)
class Statistic:
    """The highest of a day's means over `hours`, which start at `first` to `last` o'clock."""

    hours: Literal[1, 8, 24]
    first: Annotated[int, Field(ge=-7)]
    last: Annotated[int, Field(le=23)]
    needed: Annotated[int, Field(ge=1)]  # valid means that make a day complete
    truncate: Annotated[float, Field(ge=0)] = 0.0  # each hour is first cut down to a multiple of this
    hours_needed: Annotated[int, Field(ge=0)] = 0  # by each mean; three quarters of them unless given

    def __post_init__(self) -> None:
        if not self.needed <= self.last - self.first + 1 <= 24:
            raise ValueError("`first` to `last` must give at least `needed` means, and at most 24")
        if self.hours_needed > self.hours:
            raise ValueError("`hours_needed` cannot be more than `hours`")
        if self.hours == 24 and (self.first or self.last):
            raise ValueError("a 24-hour mean runs from midnight, so `first` and `last` are 0")

    @property
    def known_at(self) -> int:
        """Hours after the day's start at which its value is known."""
        return self.last + self.hours


DAY_MEAN = Statistic(hours=24, first=0, last=0, needed=1)
HIGHEST_HOUR = Statistic(hours=1, first=0, last=23, needed=18)
EIGHT_HOURS_ENDING = Statistic(hours=8, first=-7, last=16, needed=18)
_STATISTICS = {"mean": DAY_MEAN, "highest hour": HIGHEST_HOUR, "highest 8 hours": EIGHT_HOURS_ENDING}


def _named_statistic(given: Any) -> Any:
    if isinstance(given, str) and given not in _STATISTICS:
        raise ValueError(f"write a table, or one of: {', '.join(_STATISTICS)}")
    return _STATISTICS[given] if isinstance(given, str) else given


def _rising(tops: tuple[float, ...]) -> tuple[float, ...]:
    if any(high <= low for low, high in pairwise((0, *tops))):
        raise ValueError("each must be positive, and above the one before")
    return tops


Tops = Annotated[tuple[float, ...], AfterValidator(_rising)]


class Index(StandardSection):
    """How a concentration becomes a number. `tops` are the bands' highest numbers.

    `band` numbers the bands from 1. `separate` interpolates within bands that start one step above the last
    one's top, and rounds half up. `joined` interpolates between shared end points, and rounds up.
    """

    name: str = Field(min_length=1)
    method: Literal["band", "separate", "joined"]
    tops: Tops = ()


class Scale(StandardSection):
    """Bands of one statistic. `tops` are their highest concentrations, from `first_band` (0 is best) on."""

    statistic: Annotated[Statistic, BeforeValidator(_named_statistic)]
    tops: Tops = Field(min_length=1)
    rounding: Literal["none", "down", "nearest"] = "none"
    step: float = Field(1.0, ge=1e-6)  # what a concentration is rounded to
    stop: bool = False  # higher concentrations count as the last top
    first_band: int = Field(0, ge=0)
    bottom: float = Field(0.0, ge=0)  # the first band's lowest concentration

    @model_validator(mode="after")
    def _check_steps(self) -> Self:
        steps = np.array([self.bottom, *self.tops]) / self.step
        if self.rounding != "none" and not np.allclose(steps, steps.round(), rtol=0, atol=1e-6):
            raise ValueError("`tops` and `bottom` must be multiples of `step`")
        if self.bottom >= self.tops[0]:
            raise ValueError("`bottom` must be below the first of `tops`")
        return self

    def edges(self) -> list[float]:
        """The lowest concentration of each band, and of what lies above the last."""
        if self.rounding == "none":
            return [self.bottom, *(top + JUST_ABOVE for top in self.tops)]
        below = self.step / 2 if self.rounding == "nearest" else 0.0
        firsts = (self.bottom, *(top + self.step for top in self.tops))
        return [round(max(first - below, 0.0), 7) for first in firsts]

    def band(self, values: ArrayLike) -> np.ndarray:
        """Each value's band; -1 if it is missing, or below a scale that starts part of the way up."""
        steps, (bottom, *tops) = self._stopped(values), self._steps([self.bottom, *self.tops])
        return np.where(steps >= bottom, self.first_band + np.searchsorted(tops, steps), -1)

    def index(self, values: ArrayLike, index: Index) -> np.ndarray:
        """Each value's number; NaN where it has no band. Above the last top, the last slope goes on."""
        band = self.band(values)
        if index.method == "band":
            return np.where(band < 0, np.nan, band + 1.0)
        gap = int(index.method == "separate")
        tops, highs = self._steps(self.tops), np.array(index.tops)
        bottoms, lows = np.r_[self._steps(self.bottom), tops[:-1] + gap], np.r_[0, highs + gap]
        own = np.clip(band - self.first_band, 0, len(tops) - 1)
        low, high = lows[own + self.first_band], highs[own + self.first_band]
        exact = low + (self._stopped(values) - bottoms[own]) * (high - low) / (tops - bottoms)[own].clip(1e-9)
        rounded = np.floor(exact + 0.5) if gap else np.ceil(np.round(exact, 9))
        return np.where(band < 0, np.nan, rounded)

    def _stopped(self, values: ArrayLike) -> np.ndarray:
        return np.minimum(self._steps(values), self._steps(self.tops[-1]) if self.stop else np.inf)

    def _steps(self, values: ArrayLike) -> np.ndarray:
        values = np.maximum(np.asarray(values, float), 0)
        if self.rounding == "none":
            return values
        return np.floor(np.round(values / self.step, 7) + (self.rounding == "nearest") / 2)


class SecondScale(Scale):
    """Bands of another statistic. The worse of the two scales counts."""

    takes_over: bool = False  # it counts only when the first statistic is above its last top


class Rule(Scale):
    """What a standard says of one pollutant. Its own statistic is the one that is forecast."""

    unit: Literal["ug/m3", "mg/m3", "ppb", "ppm"]
    second: SecondScale | None = None
    levels: dict[str, Annotated[float, Field(gt=0)]] = {}  # such as the EU's information and alert
    note: str = ""  # what a reader should know of its event level


class Category(StandardSection):
    name: str = Field(min_length=1)
    colour: str = Field(pattern=r"^#[0-9a-fA-F]{6}$")
    advice: str = ""
    bands: int = Field(1, ge=1, le=100)  # how many of the scales' bands it spans


class Standard(StandardSection):
    """Daily statistics, bands and categories. `get_standard` gives one."""

    name: str
    title: str
    checked: str = ""  # what its figures were checked against
    celsius: float = Field(ge=-50, le=50)  # at which gases are converted between mass and volume
    event: str  # the best category that counts as an event
    index: Index | None = None
    categories: tuple[Category, ...] = Field(min_length=2)  # best first
    rules: dict[str, Rule] = Field(alias="pollutants", min_length=1)

    @model_validator(mode="after")
    def _check(self) -> Self:
        if len(set(self.names)) < len(self.names) or self.event not in self.names[1:]:
            raise ValueError("categories need different names, and `event` must name one after the first")
        for pollutant, rule in self.rules.items():
            if pollutant not in POLLUTANTS:
                raise ValueError(f"`{pollutant}` is not one of {', '.join(POLLUTANTS)}")
            if pollutant not in GASES and rule.unit != "ug/m3":
                raise ValueError(f"the unit of {pollutant} must be ug/m3")
            if rule.first_band or rule.bottom:
                raise ValueError(f"only a second scale may start part of the way up, not {pollutant}'s first")
            for scale in filter(None, (rule, rule.second)):
                self._check_scale(pollutant, scale)
        for pollutant in self.rules:
            if np.isinf(self.threshold(pollutant)):
                raise ValueError(f"no value of {pollutant} reaches the `event` category")
        return self

    def _check_scale(self, pollutant: str, scale: Scale) -> None:
        bands, used = self._bands, scale.first_band + len(scale.tops)
        interpolated = self.index is not None and self.index.method != "band"
        if used > bands - (not interpolated and not scale.stop) or (used < bands - 1 and not scale.stop):
            raise ValueError(f"the `tops` of {pollutant} do not fit the categories' {bands} bands")
        if self.index and interpolated and len(self.index.tops) < used:
            raise ValueError(f"the index needs a top for each of the {used} bands of {pollutant}")
        if self.index and self.index.method == "separate" and scale.rounding == "none":
            raise ValueError(f"an index of separate bands needs a `rounding` for {pollutant}")

    @property
    def names(self) -> list[str]:
        """The categories' names, best first."""
        return [category.name for category in self.categories]

    @property
    def index_name(self) -> str:
        """Such as AQI; empty if the standard has no number."""
        return self.index.name if self.index else ""

    @property
    def event_level(self) -> int:
        """The position in `categories` from which a day is an event."""
        return self.names.index(self.event)

    def unit(self, pollutant: str) -> str:
        rule = self.rules.get(pollutant)
        return rule.unit if rule else SPECIES[pollutant].unit if pollutant in SPECIES else "ug/m3"

    def statistic(self, pollutant: str) -> Statistic:
        rule = self.rules.get(pollutant)
        return rule.statistic if rule else _STATISTICS[SPECIES[pollutant].statistic]

    def threshold(self, pollutant: str) -> float:
        """The lowest daily value that is an event; inf if the standard leaves the pollutant out."""
        return self._floors[pollutant][self.event_level - 1]

    def event_note(self, pollutant: str) -> str:
        """What a reader should know of the pollutant's event level; usually nothing."""
        return self.rules[pollutant].note if pollutant in self.rules else ""

    def second_scale(self, pollutant: str) -> tuple[Statistic, float] | None:
        """The pollutant's second statistic, if it has one, and the lowest value of it that is an event."""
        if not (scale := pollutant in self.rules and self.rules[pollutant].second):
            return None
        edges = np.array(scale.edges())
        events = edges[self._levels(scale.band(edges)) >= self.event_level]
        return scale.statistic, float(events.min(initial=np.inf))

    def category_floors(self, pollutant: str) -> np.ndarray:
        """The lowest daily value in each category from the second on; inf where none reaches it."""
        return np.array(self._floors[pollutant])

    @cached_property
    def _floors(self) -> dict[str, list[float]]:
        return {pollutant: self._find_floors(pollutant) for pollutant in POLLUTANTS}

    def _find_floors(self, pollutant: str) -> list[float]:
        scales = filter(None, (rule, rule.second)) if (rule := self.rules.get(pollutant)) else ()
        edges = np.array([edge for scale in scales for edge in scale.edges()], float)
        levels = self.level(pollutant, edges)
        return [float(edges[levels >= k].min(initial=np.inf)) for k in range(1, len(self.categories))]

    def aqi(self, pollutant: str, values: ArrayLike, second: ArrayLike = np.nan) -> np.ndarray:
        """The index of daily values; NaN where the standard has none.

        `second` is the pollutant's second statistic, such as ozone's highest hour, where it is known.
        """
        result = np.full(np.shape(values), np.nan)
        if self.index:
            for scale, own in self._scales(pollutant, values, second):
                # Rounding must not leave a number in the band below, or the category would disagree.
                band = scale.band(own).clip(0, self._bands - 1)
                lowest = np.r_[0, np.add(self.index.tops, 1)].take(band, mode="clip")
                result = np.fmax(result, np.maximum(scale.index(own, self.index), lowest))
        return result

    def concentration(self, pollutant: str, numbers: np.ndarray) -> np.ndarray:
        """The middle of the daily values that have each index number; inf if none comes near it."""
        rule = self.rules[pollutant]
        values = np.arange(0, 3 * rule.tops[-1], rule.step / (10 if rule.rounding == "none" else 1)).round(7)
        own = self.aqi(pollutant, values)
        middle = (np.searchsorted(own, numbers) + np.searchsorted(own, numbers, "right") - 1) // 2
        found = np.where((numbers < 0) | (numbers > own[-1]), np.inf, values[middle.clip(0)])
        return np.where(np.isnan(numbers), np.nan, found)

    def level(self, pollutant: str, values: ArrayLike, second: ArrayLike = np.nan) -> np.ndarray:
        """Each value's position in `categories`; -1 if it is missing, or the pollutant is left out."""
        result = np.full(np.shape(values), -1)
        for scale, own in self._scales(pollutant, values, second):
            result = np.maximum(result, self._levels(scale.band(own)))
        return result

    def category(self, pollutant: str, values: ArrayLike, second: ArrayLike = np.nan) -> np.ndarray:
        """Each value's category by name; empty where it has none."""
        return np.array([*self.names, ""], dtype=object)[self.level(pollutant, values, second)]

    def hourly_category(self, pollutant: str, values: ArrayLike) -> np.ndarray:
        """Each hour's category by name; empty where the standard has no bands for single hours."""
        rule, level = self.rules.get(pollutant), np.full(np.shape(values), -1)
        for scale in (rule, rule.second) if rule else ():
            if scale and scale.statistic.hours == 1:
                level = np.maximum(level, self._levels(scale.band(values)))
        return np.array([*self.names, ""], dtype=object)[level]

    def levels_named(self, names: ArrayLike) -> np.ndarray:
        """Each category name's position in `categories`; -1 for any other text."""
        levels = {name: level for level, name in enumerate(self.names)}
        return np.array([levels.get(name, -1) for name in np.asarray(names, object)], int)

    def level_of_index(self, number: int) -> int:
        """The position in `categories` of an index value; -1 if the standard has no such value."""
        if self.index is None or not 0 <= number < 10_000:
            return -1
        if self.index.method != "band":
            return int(self._levels(np.searchsorted(self.index.tops, [number]))[0])
        return int(self._levels(np.array(number - 1))) if number <= self._bands else -1

    @property
    def _bands(self) -> int:
        return sum(category.bands for category in self.categories)

    def level_passed(self, pollutant: str, values: ArrayLike) -> np.ndarray:
        """The name of the highest of the pollutant's `levels` that each value is above; empty if none."""
        levels = self.rules[pollutant].levels if pollutant in self.rules else {}
        names = sorted(levels, key=levels.__getitem__)
        passed = np.searchsorted(sorted(levels.values()), np.nan_to_num(np.asarray(values, float)))
        return np.array(["", *names], dtype=object)[passed]

    def _levels(self, bands: np.ndarray) -> np.ndarray:
        firsts = np.cumsum([0, *(category.bands for category in self.categories[:-1])])
        return np.searchsorted(firsts, bands, side="right") - 1

    def _scales(self, pollutant: str, values: ArrayLike, second: ArrayLike) -> list[tuple[Scale, np.ndarray]]:
        """The pollutant's scales, each with the values that it judges."""
        rule, values = self.rules.get(pollutant), np.asarray(values, float)
        if rule is None or rule.second is None:
            return [(rule, values)] if rule else []
        if rule.second.statistic.hours < rule.statistic.hours:
            second = np.fmax(second, values)  # the highest hour is never below the highest mean
        counts = values >= rule.edges()[-1] if rule.second.takes_over else ~np.isnan(values)
        return [(rule, values), (rule.second, np.where(counts, second, np.nan))]


def shipped() -> list[str]:
    """The names of the standards that come with the package."""
    return names_in("air/standard_files")


def get_standard(name_or_path: str) -> Standard:
    """A shipped standard by name, a user's by the path of its TOML file, or the one in a `portable` text.

    Raises ValueError, with a message for the user, if there is none or it is malformed.
    """
    return _load(portable(name_or_path))


def portable(name_or_path: str) -> str:
    """A text that gives the same standard on any machine: a shipped one's name, or a file's content as JSON.

    Settings hold this, so executors and later commands on a store need no access to the user's file.
    """
    if name_or_path.startswith("{") or name_or_path in shipped():
        _load(name_or_path)
        return name_or_path
    if not name_or_path.lower().endswith(".toml"):
        raise ValueError(f"write the path of a .toml file, or one of {', '.join(shipped())}")
    standard = validated(Standard, _fields(PurePosixPath(name_or_path).stem, read_toml(name_or_path)))
    # Escaped, or the redaction of URLs in a stored config could change the standard's own text.
    return standard.model_dump_json(by_alias=True, exclude_defaults=True).replace("://", ":\\/\\/")


def read_toml(path: str) -> dict[str, Any]:
    """A user's TOML file, or a ValueError."""
    import fsspec

    try:
        with fsspec.open(path, "rb") as file:
            return tomllib.loads(file.read().decode("utf-8-sig"))
    except (OSError, ImportError, UnicodeError) as error:
        raise ValueError(f"cannot read it: {error}") from None


@cache
def _load(text: str) -> Standard:
    return validated(Standard, json.loads(text) if text.startswith("{") else _shipped_fields(text))


def _shipped_fields(name: str) -> dict[str, Any]:
    return _fields(name, read_data(f"air/standard_files/{name}.toml"))


def _fields(name: str, given: dict[str, Any]) -> dict[str, Any]:
    """A file's keys, over those of the standard that it `extends`. A pollutant is replaced whole."""
    fields = {"name": name, "title": name} | given
    if (parent := fields.pop("extends", None)) is None:
        return fields
    if parent not in shipped():
        raise ValueError(f"`extends` must be one of {', '.join(shipped())}")
    base, own = _shipped_fields(parent), fields.get("pollutants", {})
    rules = base["pollutants"] | own if isinstance(own, dict) else own
    return base | {"checked": ""} | fields | {"pollutants": rules}


def validated(kind: type[_Model], fields: dict[str, Any]) -> _Model:
    """A ValueError names the first key that is wrong."""
    try:
        return kind.model_validate(fields)
    except ValidationError as error:
        first = error.errors()[0]
        where, problem = ".".join(map(str, first["loc"])), first["msg"].removeprefix("Value error, ")
        raise ValueError(f"`{where}`: {problem}" if where else problem) from None
