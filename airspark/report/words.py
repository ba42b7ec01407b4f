"""How numbers, days and pollutants are spelled for people, on pages and in the terminal."""

import math
import re
from collections.abc import Sequence
from datetime import date, datetime, timedelta

import numpy as np
from numpy.typing import ArrayLike

from airspark.air.pollutants import SPECIES

MISSING = "\N{EN DASH}"
_UNITS = {"ug/m3": "µg/m³", "mg/m3": "mg/m³"}


def pollutant(name: str) -> str:
    return SPECIES[name].label if name in SPECIES else name


def unit(name: str) -> str:
    return _UNITS.get(name, name)


def spelled(message: str) -> str:
    """With the names of pollutants and units as people write them, except in a file's name."""
    names = "|".join([*SPECIES, *_UNITS])
    return re.sub(rf"(?<![\w/.-])({names})(?![\w/-]|\.\w)", lambda name: unit(pollutant(name[0])), message)


def listed(items: Sequence[str]) -> str:
    comma = "; " if any("," in item for item in items) else ", "
    return " and ".join(filter(None, [comma.join(items[:-1]), items[-1]]))


def rounded(values: ArrayLike, digits: int = 3) -> np.ndarray:
    """To at least `digits` significant digits. The page's script gets these, and rounds nothing again."""
    values = np.asarray(values, float)
    size = np.abs(np.where(np.isfinite(values) & (values != 0), values, 1))
    scale = 10.0 ** np.clip(digits - 1 - np.floor(np.log10(size)), 0, 6)
    return np.sign(values) * np.floor(np.abs(values) * scale + 0.5) / scale


def percent(shares: ArrayLike) -> np.ndarray:
    return np.floor(100 * np.asarray(shares, float) + 0.5)


def number(value: float, digits: int = 3) -> str:
    """At least `digits` significant digits, and never an exponent."""
    if not math.isfinite(value):
        return MISSING
    value = float(rounded(value, digits))
    decimals = digits - 1 - math.floor(math.log10(abs(value))) if value else 0
    return f"{value:z,.{min(max(decimals, 0), 6)}f}"


def chance(probability: float) -> str:
    """A forecast is never certain, so rounding must not make it look so."""
    if math.isnan(probability):
        return MISSING
    whole = int(percent(probability))
    return {0: "<1%", 100: ">99%"}.get(whole, f"{whole}%")


def count(n: int, noun: str, plural: str = "") -> str:
    return f"{n:,} {noun if n == 1 else plural or noun + 's'}"


def day(when: date) -> str:
    return f"{when:%a} {when.day} {when:%b}"


def full_day(when: date) -> str:
    return f"{day(when)} {when.year}"


def time(when: datetime) -> str:
    return f"{day(when)}, {when:%H:%M}"


def age(span: timedelta) -> str:
    """age.js spells it alike."""
    hours = span // timedelta(hours=1)
    return "Under an hour" if hours < 1 else count(hours, "hour") if hours < 48 else count(hours // 24, "day")


def skill(value: float) -> str:
    return f"{value:+z.0%}" if math.isfinite(value) else MISSING


def event(threshold: float, unit_name: str) -> str:
    """A limit that is exceeded only above it has its threshold a hair higher."""
    limit = round(threshold, 8)
    return (
        f"above {limit:g} {unit(unit_name)}" if limit < threshold else f"{limit:g} {unit(unit_name)} or more"
    )
