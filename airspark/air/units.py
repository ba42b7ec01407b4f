"""The variables that can be read: their units, their conversions and what an instrument can show."""

import re
import unicodedata
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from airspark.air.data_files import read_data
from airspark.air.pollutants import GASES, KNOWN, MOLAR_MASS, POLLUTANTS, SECOND_HOURS, SPECIES
from airspark.air.standards import DECIMALS, Standard, get_standard
from airspark.errors import InputError

OUTLOOK_ONLY = tuple(name for name, each in KNOWN.items() if each.outlook_only)
WEATHER = tuple(name for name in KNOWN if name not in POLLUTANTS + OUTLOOK_ONLY)
VARIABLES = POLLUTANTS + WEATHER
EXTRA = "extra:"  # begins the name of a variable of the user's own, such as traffic
SECOND = "_second"  # ends the name of a column of daily values for a pollutant's second index scale

_POSSIBLE = {
    **{name: each.possible for name, each in KNOWN.items() if name not in GASES},
    **{f"{gas}_ugm3": SPECIES[gas].possible for gas in GASES},
    **{f"{gas}_ppb": SPECIES[gas].possible_ppb for gas in GASES},
}
_ANY_EXTRA = (-1e15, 1e15)  # its square still fits in float32
_UNITS = read_data("air/units.toml")
_FACTORS = _UNITS["factors"]
_MASS, _VOLUME = _FACTORS["mass"], _FACTORS["volume"]


@dataclass(frozen=True)
class Conversion:
    """From a delivered unit to a stored column: (value + shift) * factor."""

    column: str
    factor: float = 1.0
    shift: float = 0.0
    index_of: str = ""  # the standard whose index numbers are delivered

    def apply(self, values: np.ndarray) -> np.ndarray:
        if self.index_of:
            values = get_standard(self.index_of).concentration(variable_of(self.column), values)
        if self.factor == 1 and self.shift == 0:
            return values
        with np.errstate(over="ignore"):  # an absurd value becomes infinite, and is set aside like any other
            return np.round((values + self.shift) * self.factor, DECIMALS)


@lru_cache(maxsize=1024)
def unit_key(unit: str) -> str:
    """One spelling for `µg/m³`, `ug m-3`, `ugm-3 (Ref.eq)` and `Micrograms/cubic meter (LC)`."""
    text = unicodedata.normalize("NFKC", unit).lower().replace("μ", "u").replace("â", "")
    for spelled, latin in _UNITS["other_scripts"].items():
        text = re.sub(spelled, latin, text)
    if element := re.fullmatch(r"ug[ (-]*([ns])\)?(?: ?/ ?|[ .])m-?3|ug\W*m-?3\W*(?:as )?([ns])\)?", text):
        return f"ugm3as{element[1] or element[2]}"
    # Letters of any script stay, so that a unit which is not known is never taken for none.
    text = re.sub(r"[^\w%]|_", "", re.sub(r"(?<=\S)\s*\(.*\)", "", text.replace("°", "o")))
    text = re.sub(r"(?<=m3)(ref|grav|teom|indic|as).*", "", text)  # a note on the method
    return next((key for key, pattern in _UNITS["spellings"].items() if re.fullmatch(pattern, text)), text)


def conversion(variable: str, unit: str | None) -> Conversion | None:
    """How to store a variable given in `unit`; None if the unit is unknown, or a gas has none.

    A gas keeps its kind of unit, mass or volume, because standards convert at different temperatures.
    """
    key = unit_key(unit or "")
    if variable in GASES:
        if key in _MASS:
            return Conversion(f"{variable}_ugm3", _MASS[key])
        if element := _UNITS["elements"].get(variable, {}).get(key):
            return Conversion(f"{variable}_ugm3", MOLAR_MASS[variable] / element)
        return Conversion(f"{variable}_ppb", _VOLUME[key]) if key in _VOLUME else None
    if not key:
        return Conversion(variable)
    factor = _FACTORS[KNOWN[variable].quantity].get(key)
    return None if factor is None else Conversion(variable, factor, _UNITS["shifts"].get(key, 0.0))


def known_units(variable: str) -> str:
    """The units that a variable may be given in, for messages."""
    keys = _MASS | _VOLUME if variable in GASES else _FACTORS[KNOWN[variable].quantity]
    return ", ".join(_UNITS["written"].get(key, key) for key in keys)


def variable_of(column: str) -> str:
    """The variable that a stored column holds."""
    if column.startswith(EXTRA):
        return column
    return without_statistic(column).removesuffix("_ugm3").removesuffix("_ppb")


def extra_variable(column: str) -> str:
    """The variable of one of the user's `extra_columns`: `Traffic (veh/h)` gives `extra:traffic_veh_h`."""
    return EXTRA + "_".join(re.findall(r"[^\W_]+", column.lower()))


def daily_column(column: str, hours: int | None) -> str:
    """Where a gas's daily mean (24 `hours`), or its highest mean over 1 or 8, is stored.

    Standards use different ones, so these are kept apart from values that are simply called official.
    """
    variable = variable_of(column)
    if hours is None or variable not in GASES or column != without_statistic(column):
        return column
    return column + (SECOND if SECOND_HOURS.get(variable) == hours else f"_{hours}h")


def daily_hours(column: str) -> int | None:
    """The `hours` that `daily_column` was given."""
    suffix = column.removeprefix(without_statistic(column))
    return SECOND_HOURS[variable_of(column)] if suffix == SECOND else int(suffix[1:-1]) if suffix else None


def without_statistic(column: str) -> str:
    """The column of the same variable's hours."""
    if column.startswith(EXTRA):
        return column
    return re.sub(rf"(?:(?<=_ppb)|(?<=_ugm3))({SECOND}|_\d+h)$", "", column)


def standard_factor(column: str, standard: Standard) -> float:
    """What takes a stored column to the standard's unit."""
    return unit_factor(column, standard.unit(variable_of(column)), standard.celsius)


def unit_factor(column: str, unit: str, celsius: float) -> float:
    """What takes a stored column to `unit`, converting a gas at `celsius`. It is 1 for all but gases."""
    variable = variable_of(column)
    if variable not in GASES:
        return 1.0
    target = unit_key(unit)
    litres_per_mole = 8.314462618 * (273.15 + celsius) / 101.325
    ugm3_per_ppb = MOLAR_MASS[variable] / litres_per_mole
    if target in _MASS:
        return (1.0 if "_ugm3" in column else ugm3_per_ppb) / _MASS[target]
    return (1.0 if "_ppb" in column else 1 / ugm3_per_ppb) / _VOLUME[target]


def check_level(column: str, values: np.ndarray) -> None:
    """Refuse a stored column's values if they show that it was given in a larger unit than it names."""
    species, positive = SPECIES.get(variable_of(column)), values[values > 0]
    if species is None or species.limits.has_plumes or len(positive) < 12:
        return
    if np.quantile(positive, 0.9) < species.limits.trace / 4:
        raise InputError(f"no outdoor air has so little {species.label}: mend its unit, or set `units`")


def impossible(column: str, values: np.ndarray) -> np.ndarray:
    """Which values of a stored column cannot be readings, as codes such as -99 and -999 cannot."""
    lowest, highest = _ANY_EXTRA if column.startswith(EXTRA) else _POSSIBLE[without_statistic(column)]
    return (values < lowest) | (values > highest)


def purpleair_correction(estimate: str, values: np.ndarray, humidity: np.ndarray) -> np.ndarray:
    """PM2.5 as on EPA's Fire and Smoke Map, whose equation takes `cf_1` to be 1.5 times `atm` from 50 up."""
    cf_1 = values * np.interp(values, (30, 50), (1, 1.5)) if estimate == "atm" else values
    atm = cf_1 / 1.5
    usual = 0.524 * cf_1 - 0.0862 * humidity + 5.75
    smoke = 2.966 + 0.69 * atm + 0.000884 * atm**2
    corrected = usual + (smoke - usual) * np.interp(atm, (210, 260), (0, 1))
    return np.where(values < 0, values, np.maximum(corrected, 0))  # a code such as -999 stays one
