"""What layouts.toml cannot say of the publishers' files: their codes, and the columns that vary."""

import re
from collections.abc import Mapping
from dataclasses import replace
from functools import lru_cache, partial

import numpy as np

from airspark.air.calendar import HOUR
from airspark.air.pollutants import KNOWN, POLLUTANTS, SPECIES
from airspark.air.units import purpleair_correction
from airspark.readers import reasons
from airspark.readers.cells import Numbers, decimal_of, whole
from airspark.readers.formats.names import NAMES_FILE, by_name, variable_named
from airspark.readers.layout import (
    Channel,
    Header,
    Layout,
    Meaning,
    Place,
    as_written,
    cell,
    key,
    published_layouts,
)
from airspark.readers.rows import DAILY_PERIODS

# The US EPA, AirNow and US embassies

# A code's variable, and its preference where one instrument reports under two codes.
PARAMETERS = {code: (name, rank) for name, each in KNOWN.items() for rank, code in enumerate(each.epa_codes)}
_AIRNOW_NAMES = "ValidDate,ValidTime,AQSID,SiteName,GMTOffset,Parameter Name,Reporting Units,Value,Source"
_DAILY_DURATIONS = NAMES_FILE["epa_durations"]


@lru_cache(maxsize=1 << 14)
def aqs_site(*parts: str) -> str:
    """Nine digits, from `060370002`, `60370002`, `06-037-0002` or the state, county and site."""
    fields = parts if len(parts) == 3 else parts[0].split("-")
    if len(fields) == 3:
        padded = [whole(field.strip()).zfill(width) for field, width in zip(fields, (2, 3, 4), strict=True)]
        return "".join(padded) if all(fields) and re.fullmatch(r"\w\w\d{7}", "".join(padded)) else ""
    if re.search(r"^\d[.,]?\d{0,6}e", parts[0], re.IGNORECASE):  # a spreadsheet has rounded digits away
        return ""
    digits = re.sub(r"^840(?=\w{9}$)", "", whole(parts[0]))  # AirNow may put the country first
    return digits.zfill(9) if re.fullmatch(r"\d{5,}|(?=.*\d)[A-Z0-9]{9,12}", digits) else ""


def download_meaning(variable: str, unit: str, code: str) -> Meaning:
    preference = PARAMETERS.get(whole(code), ("", 0))[1]
    return Meaning(variable, unit, preference=preference, hours=8 if variable in ("o3", "co") else 1)


def hourly_meaning(code: str, unit: str, duration: str) -> Meaning | str:
    if whole(code) not in PARAMETERS:
        return reasons.OTHER_VARIABLE
    variable, preference = PARAMETERS[whole(code)]
    is_sample = key(duration) in DAILY_PERIODS and variable in POLLUTANTS  # a filter's, as the API lists them
    if not is_sample and key(duration) not in ("", "1hour"):
        return reasons.OTHER_STATISTIC
    return Meaning(variable, unit, preference=preference, hours=24 if is_sample else None)


def daily_meaning(
    column: str, code: str, unit: str, duration: str, standard: str, event: str, percent: str
) -> Meaning | str:
    if whole(code) not in PARAMETERS:
        return reasons.OTHER_VARIABLE
    variable, preference = PARAMETERS[whole(code)]
    hours = key(duration)
    short_mean = column == "mean" and hours == "1hour" and decimal_of(percent) < 75
    durations = _DAILY_DURATIONS[column].get(variable, _DAILY_DURATIONS[column]["others"])
    if hours not in durations or short_mean or "excluded" in key(event):
        return reasons.OTHER_STATISTIC
    # The block mean is EPA's own value; ozone's older standards count other hours into the day.
    stand_in = (variable in ("pm10", "pm25") and hours == "1hour") or (
        variable == "o3" and re.search("1997|2008", standard)
    )
    averaged = 24 if column == "mean" else int(hours[0])
    return Meaning(variable, unit, preference=preference + 2 * bool(stand_in), hours=averaged)


def airnow_meaning(parameter: str, unit: str) -> Meaning | str:
    return by_name(re.sub("^R(?=W[SD]$)", "", parameter), unit)  # RWS and RWD are the resultant wind


def with_airnow_names(header: Header) -> Header:
    """AirNow's `HourlyData` files have no header: their first row gives them away."""
    row = "|".join(header.names)
    if header.above or not re.fullmatch(
        r"\d\d/\d\d/\d{2,4}\|\d\d:00\|\w{9,12}\|[^|]*\|-?[\d.]+(\|[^|]*){4}", row
    ):
        return header
    return Header(header.file, _AIRNOW_NAMES.split(","), below=[header.names, *header.below])


def embassy_meaning(parameter: str, duration: str, quality: str, unit: str = "ug/m3") -> Meaning | str:
    variable = variable_named(parameter.partition(" - ")[0])  # as in `PM2.5 - Principal`
    if variable is None or key(duration) not in ("", "1hr"):
        return reasons.OTHER_STATISTIC if variable else reasons.OTHER_VARIABLE
    return Meaning(variable, unit, "" if key(quality) == "valid" else reasons.FLAGGED)


# The EEA

POLLUTANT_CODES = {species.eea_code: name for name, species in SPECIES.items() if species.eea_code}
_OFFSETS = {tuple(starts): int(hours) * HOUR for hours, starts in NAMES_FILE["eea_hours_east"].items()}
# Austria, Czechia and Spain name sampling points by their own station codes.
_NATIONAL_CODE = re.compile(r"AT/SPO\.(\d+\.[^.]+)\.|CZ/SPO\.CZ_([A-Z0-9]+)_|ES/SP_(\d{8})_")


def _with_country(site: str) -> str:
    return f"ES{site}" if site.isdigit() else site


def eea_offset(site: str, otherwise: int | None = HOUR) -> int | None:
    code = _with_country(site)
    return next((offset for starts, offset in _OFFSETS.items() if code.startswith(starts)), otherwise)


listed_offset = partial(eea_offset, otherwise=None)


def eea_clock(overruled: Mapping[str, str], site: str) -> str:
    """Parquet files give hours in UTC+1 whatever the country, unless the user knows better."""
    starts = (start for start in overruled if _with_country(site).startswith(start.upper()))
    return overruled.get(max(starts, key=len, default=""), "+1")


def eea_meaning(pollutant: str, unit: str, period: str, validity: str) -> Meaning | str:
    variable = POLLUTANT_CODES.get(whole(pollutant)) or variable_named(pollutant)
    if variable is None:
        return reasons.OTHER_VARIABLE
    if key(period) not in ("hour", "day"):
        return reasons.OTHER_STATISTIC
    reason = "" if decimal_of(validity) > 0 else reasons.FLAGGED
    return Meaning(variable, unit, reason, hours=24 if key(period) == "day" else None)


def station(sampling_point: str) -> str:
    """A sampling point measures one pollutant. Most countries put the station's code in its name."""
    country, _, name = sampling_point.partition("/")
    if national := _NATIONAL_CODE.match(sampling_point):
        return national[3] or f"{country}_{national[1] or national[2]}"
    code = re.search(rf"(?<![A-Z0-9]){re.escape(country)}(?=[A-Z]{{0,4}}\d)[A-Z0-9]{{5,}}", name)
    return code[0] if code else sampling_point


# Defra's UK-AIR

SUSPECT = "S"
_LABELS = ("sitename", "latitude", "longitude")


def ukair_layout(header: Header) -> Layout | None:
    date, keys = header.find("Date"), header.keys
    if date is None or "status" not in keys or header.has("site"):
        return None
    step = 1 if date < keys.index("status") else -1
    channels = []
    for index, name in enumerate(keys):
        variable = variable_named(re.sub(r"^modelled|particulatematter(hourly|daily)measured$", "", name))
        if variable and cell(keys, index + step) == "status":
            status, unit = index + step, index + 2 * step
            labels = (status, unit) if cell(keys, unit) == "unit" else (status,)
            place = _place(header, index, step)
            channels.append(Channel(index, partial(_ukair_meaning, variable), labels, place, hours=24))
    if not header.has("time"):
        return Layout("UK-AIR", ("Date",), tuple(channels), period="day", stamp="start", date_order="dmy")
    return Layout("UK-AIR", ("Date", "time"), tuple(channels), period="hour", stamp="end", date_order="dmy")


def _ukair_meaning(variable: str, status: str, unit: str | None = None) -> Meaning:
    """The data selector writes both in one cell: `V ugm-3`."""
    flag, _, rest = status.partition(" ")
    reason = reasons.FLAGGED if flag.upper() == SUSPECT else ""
    return Meaning(variable, rest if unit is None else unit, reason)


def _place(header: Header, index: int, step: int) -> Place:
    """A site's name and position stand above the first of its columns."""
    rows = {label: row for row in header.above for label in map(key, row) if label in _LABELS}
    unlabelled = (row for row in header.above if "".join(row).strip() and not cell(row, 0))
    names = rows.get("sitename") or next(unlabelled, ())
    starts = [start for start, name in enumerate(names) if key(name) not in ("", "sitename")]
    if not starts:
        return Place(header.stem)
    start = min(starts, key=lambda start: ((index - start) * step < 0, abs(index - start)))
    position = (cell(rows.get(label, ()), start) for label in _LABELS[1:])
    return Place(as_written(cell(names, start)), *position)


# OpenAQ


def openaq_location(site: str) -> str:
    return as_written(whole(site))


# PurpleAir

RAW, CORRECTED = "PurpleAir", "PurpleAir corrected"  # the formats that deliveries record
SENSOR = "sensor_index|mac_address"
HUMIDITY = "humidity|humidity_a|current_humidity"
ASSUMED_HUMIDITY = 50
_ESTIMATES = ("atm", "cf_1", "alt")  # the first that a file has is read; `atm` is the one meant for outdoors


def purpleair_layout(header: Header, corrects: bool) -> Layout | None:
    """Temperature and humidity are not kept, because they are measured inside the warm housing."""
    layout = published_layouts()["purpleair"]
    if header.has("site") or not header.has(*layout.time):
        return None
    channels, notes = [], []
    # The download tool starts a file's name with the sensor's index, and ThingSpeak with its name.
    sensor = re.match(r"\d+(?= \d{4}-)|.+?(?=(?: B)? \()|.*", header.stem)
    labels = ("cf_1", "atm", "alt") if _labels_are_swapped(header) else _ESTIMATES
    for variable in ("pm25", "pm10"):
        for estimate, label in zip(_ESTIMATES, labels, strict=True):
            name = f"{variable}_{label}"
            if (value := header.find(_spellings(variable, label))) is None:
                continue
            # On an SD card the name with no letter is channel A; in the API it is the mean of both.
            is_a = value == header.find(f"{name}_a") or header.has("mac_address")
            twin = header.find(f"{name}_b") if is_a else None
            is_corrected = corrects and variable == "pm25" and estimate != "alt"
            if not is_corrected:
                notes.append(f"{header.names[value]} is the sensor's own estimate, and is not corrected")
            meaning = partial(Meaning, variable, "ug/m3")
            derive = partial(_sensor_values, estimate if is_corrected else None)
            sources = twin, HUMIDITY if is_corrected else None
            channels.append(Channel(value, meaning, sources=sources, derive=derive))
            break
    site, only_site = (SENSOR,) if header.has(SENSOR) else (), sensor[0] if sensor else ""
    layout = replace(layout, channels=tuple(channels), site=site, only_site=only_site, notes=tuple(notes))
    return replace(layout, format=CORRECTED) if corrects else layout


def _spellings(variable: str, label: str) -> str:
    name = f"{variable}_{label}"
    return f"{name}|{name}_a|{name}_ugm3|{variable}_cf_{label}_ugm3|{name}_b"


def _labels_are_swapped(header: Header) -> bool:
    """SD cards and ThingSpeak always hold `cf_1` first, but until October 2019 they called it `atm`."""
    variable = "pm25" if header.has("created_at") else "pm1"
    found = header.positions(_spellings(variable, label) for label in ("atm", "cf_1"))
    return header.has("created_at|mac_address") and len(found) == 2 and found[0] < found[1]


def _sensor_values(
    estimate: str | None, own: Numbers, twin: Numbers | None, humidity: Numbers | None, notes: list[str]
) -> Numbers:
    """The mean of the two channels, or the one that reads; corrected, if the `estimate` is named."""
    if twin:
        a, b = (np.where(each.fault, np.nan, each.values) for each in (own, twin))
        mean = (np.fmin(a, b) + np.fmax(a, b)) / 2
        disagree = abs(a - b) > np.maximum(5, 0.7 * mean)  # so one of them is faulty
        own = Numbers(mean, np.where(disagree, reasons.CODE[reasons.DISAGREE], own.fault))
    if not estimate:
        return own
    percent = humidity.values if humidity else np.array(np.nan)
    is_known = (percent >= 0) & (percent <= 100)
    if (np.isfinite(own.values) & ~is_known).any():
        notes.append(f"where it has no humidity, the correction assumes {ASSUMED_HUMIDITY}%")
    percent = np.where(is_known, percent, ASSUMED_HUMIDITY)
    return Numbers(purpleair_correction(estimate, own.values, percent), own.fault)
