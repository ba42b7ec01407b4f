"""The parts of a standard: daily statistics, concentration bands, and the arithmetic of an index."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Annotated, Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, model_validator

DECIMALS = 10  # Values are rounded here, so that 24 hours of 9.1 average 9.1 and not 9.0999...
JUST_ABOVE = 10.0**-DECIMALS


class StandardSection(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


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
