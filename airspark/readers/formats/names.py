"""What files call their variables, units, sites and hours."""

import re
import unicodedata
from functools import lru_cache

from airspark.air.data_files import read_data
from airspark.air.pollutants import POLLUTANTS, SPECIES
from airspark.air.units import conversion, unit_key
from airspark.readers import reasons
from airspark.readers.layout import Meaning, key

NAMES_FILE = read_data("readers/formats/names.toml")
WORDS = {name: re.compile(words, re.IGNORECASE) for name, words in NAMES_FILE["words"].items()}
_NAMES = {name: "|".join((name, *each.aliases)) for name, each in SPECIES.items()} | NAMES_FILE["weather"]
_NAME = re.compile("|".join(f"(?P<{variable}>{names})" for variable, names in _NAMES.items()))
INDEX = "index numbers"


def variable_named(name: str) -> str | None:
    found = _NAME.fullmatch(key(name))
    return found.lastgroup if found else None


def by_name(name: str, unit: str | None, reason: str = "") -> Meaning | str:
    """The meaning of a row that names its variable."""
    return Meaning(variable, unit, reason) if (variable := variable_named(name)) else why_unread(name)


def why_unread(name: str) -> str:
    is_close = (split_name(name) or "?")[0] in POLLUTANTS and not WORDS["running"].search(name)
    return reasons.UNLISTED_NAME if is_close else reasons.OTHER_VARIABLE


def without_filler(text: str) -> str:
    """What a title says after its pollutant, less `(O3) hourly mean in` and the like."""
    first, bracket, rest = text.partition(")")
    return WORDS["filler"].sub("", rest if bracket and variable_named(first) else text).strip(" _-,[]()")


def split_name(name: str) -> tuple[str, str] | None:
    """`NO2 (µg/m³)` gives `no2` and `µg/m³`. A variable's name ends where a word does: `code` is not CO."""
    ends = [found.start() for found in re.finditer(r"[\W_]|$|(?<=\d)(?=[^\W\d])", name)]
    for end in reversed(ends):
        if key(name[end - 1 : end]) and (variable := variable_named(name[:end])):
            return variable, name[end:].strip(" _-,/[]()\uff08\uff09")
    return None


def variable_with_unit(name: str) -> str | None:
    """The variable of `PM10` or of `PM10 (mg/m3)`, but not of `PM10_24h`."""
    variable, rest = split_name(name) or ("", "")
    return variable if variable and (not rest or (unit_key(rest) and conversion(variable, rest))) else None


@lru_cache(maxsize=4096)
def unit_in(title: str, variable: str) -> str | None:
    """The unit that a column's title gives, even one that is not known; `INDEX` if it holds index numbers."""
    text = unicodedata.normalize("NFKC", title)
    if variable in POLLUTANTS and WORDS["index"].search(text):
        return INDEX
    if re.search(r"(?i)(no2.n|so2.s)\b(?!/)", text):  # the mass of the nitrogen or the sulphur alone
        return text
    if scaled := WORDS["scaled"].search(text):  # `x100 ppm` is not ppm
        return scaled[0]
    bracketed = re.findall(r"[(\[]([^()\[\]]*)", text)
    endings = [text[found.end() :].strip(" ()[]") for found in re.finditer(r"^|[\s_,(\[-]+|(?<=\d)", text)]
    known = (unit for unit in (*endings, *bracketed) if unit_key(unit) and conversion(variable, unit))
    unknown = (unit for unit in bracketed if re.search(r"(?i)[/%]|m-?3|\bpp[bmt]\b|立方", unit))
    return (
        next(known, None)
        or next(unknown, None)
        or next(iter(re.findall(r"(?i)\S*[g\u0433克](?: ?/\S+|[_ ]?m-?3)|(?<![a-z])pp[bmt]\b", text)), None)
    )


def is_id(name: str) -> bool:
    """Whether a column seems to tell sites apart."""
    return bool(WORDS["site"].fullmatch(key(name)))


def is_variable_column(name: str) -> bool:
    return key(name.partition("/")[0]) in ("pollutant", "parameter", "species", "variable", "component")


def hours_averaged(title: str, variable: str | None) -> int | None:
    """24 for a daily mean, and 8 or 1 for a daily highest value; None if the title does not say."""
    if not re.search("(?i)m[aá]x|highest|最大|макс", title):
        return 24 if WORDS["mean"].search(title) else None
    hours = re.search(r"(?i)(?<![\d.])([18])[ _-]?(h|小时)", title)
    if hours:
        return int(hours[1])
    return 1 if variable in SPECIES and SPECIES[variable].statistic == "highest hour" else None


def hour_named(name: str) -> int | None:
    """The number in `H07`, `07h`, `7:00`, `7 AM` or `H07//H07`."""
    found = re.fullmatch(r"\D*(\d\d?)(?:[:.]?00)*\D*(?:\1)?", unicodedata.normalize("NFKC", name))
    if found and (half := re.search(r"(?i)(?<![a-z])([ap])\.?m\b", name)) and not split_name(name):
        return int(found[1]) % 12 + 12 * (half[1] in "pP")
    return int(found[1]) if found and int(found[1]) <= 24 and not variable_named(name) else None


def clock_named(text: str) -> str | None:
    """`UTC` for `Date (GMT)` or `timeUtc`, and `+8` for `Time UTC+8`."""
    found = re.search(r"(?i)(?:utc|gmt)(?: ?([+-]\d\d?)(?::?(\d\d))?)?", text)
    if found and found[1]:
        return f"{found[1]}.{int(found[2] or 0) * 100 // 60:02}"
    return found and "UTC"
