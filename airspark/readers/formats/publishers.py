"""The layouts of the EEA, Defra's UK-AIR, OpenAQ and PurpleAir."""

import re
from collections.abc import Mapping
from dataclasses import replace
from functools import partial

import numpy as np

from airspark.air.calendar import HOUR
from airspark.air.pollutants import SPECIES
from airspark.air.units import purpleair_correction
from airspark.readers import reasons
from airspark.readers.cells import Numbers, decimal_of, whole
from airspark.readers.formats.names import by_name, variable_named
from airspark.readers.layout import Channel, Header, Layout, Meaning, Place, as_written, cell, key

# The EEA

POLLUTANT_CODES = {species.eea_code: name for name, species in SPECIES.items() if species.eea_code}
# The standard times that are not UTC+1, by the start of a station's code.
HOURS_EAST = {
    -4: ("FR37", "FR39"),  # Guadeloupe, Martinique
    -3: ("FR40",),  # French Guiana
    -1: ("PT07",),  # the Azores
    0: ("GB", "IE", "IS", "PT", "ES35", "ES38"),  # the last two are the Canary Islands
    2: ("BG", "CY", "EE", "FI", "GR", "LT", "LV", "MD", "RO", "UA"),
    3: ("TR", "FR43"),  # Mayotte
    4: ("GE", "FR38"),  # Réunion
}
# Austria, Czechia and Spain name sampling points by their own station codes.
_NATIONAL_CODE = re.compile(r"AT/SPO\.(\d+\.[^.]+)\.|CZ/SPO\.CZ_([A-Z0-9]+)_|ES/SP_(\d{8})_")


def _with_country(site: str) -> str:
    return f"ES{site}" if site.isdigit() else site


def _usual_offset(site: str, otherwise: int | None = HOUR) -> int | None:
    code = _with_country(site)
    return next((hours * HOUR for hours, starts in HOURS_EAST.items() if code.startswith(starts)), otherwise)


def _clock(overruled: Mapping[str, str], site: str) -> str:
    """Parquet files give hours in UTC+1 whatever the country, unless the user knows better."""
    starts = (start for start in overruled if _with_country(site).startswith(start.upper()))
    return overruled.get(max(starts, key=len, default=""), "+1")


def _eea_meaning(pollutant: str, unit: str, period: str, validity: str) -> Meaning | str:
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


def layouts(clocks: Mapping[str, str]) -> tuple[Layout, Layout]:
    """Parquet's and CSV's, with the `eea_clocks` setting."""
    return replace(_PARQUET, clock=partial(_clock, clocks)), _CSV


_PARQUET = Layout(
    "EEA Parquet",
    time=("Start",),
    channels=(
        Channel("Value", _eea_meaning, ("Pollutant", "Unit", "AggType", "Validity"), is_named_by_row=True),
    ),
    site=("Samplingpoint",),
    site_id=station,
    ids_are_unique=True,
    period="hour",
    period_column="AggType",
    stamp="start",
    usual_offset=_usual_offset,
    instrument="Samplingpoint",
)
_CSV_LABELS = ("AirPollutant", "UnitOfMeasurement", "AveragingTime", "Validity")
_CSV = replace(
    _PARQUET,
    format="EEA CSV",
    time=("DatetimeBegin",),
    channels=(Channel("Concentration", _eea_meaning, _CSV_LABELS, is_named_by_row=True),),
    site=("AirQualityStationEoICode|AirQualityStation",),
    site_id=as_written,
    usual_offset=partial(_usual_offset, otherwise=None),  # its stamps have offsets of their own
    period_column="AveragingTime",
    instrument="SamplingPoint",
)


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

_OPENAQ = Layout(
    "OpenAQ",
    time=("datetimeLocal|local",),
    channels=(Channel("value", by_name, ("parameter", "unit|units"), is_named_by_row=True),),
    site=("location_id|location",),
    site_id=lambda site: as_written(whole(site)),
    period="hour",
    stamp="end",
    zone="timezone",
    instrument="sensors_id",
    name="location_name|location",
)

OPENAQ_LAYOUTS = (
    _OPENAQ,
    replace(_OPENAQ, time=("datetime",), site=("location_id",)),
    replace(_OPENAQ, time=("datetimeUtc|utc",), clock="UTC"),
)

# PurpleAir

RAW, CORRECTED = "PurpleAir", "PurpleAir corrected"  # the formats that deliveries record
TIME = "time_stamp|UTCDateTime|created_at"
SENSOR = "sensor_index|mac_address"
HUMIDITY = "humidity|humidity_a|current_humidity"
ASSUMED_HUMIDITY = 50
_ESTIMATES = ("atm", "cf_1", "alt")  # the first that a file has is read; `atm` is the one meant for outdoors


def purpleair_layout(header: Header, corrects: bool) -> Layout | None:
    """Temperature and humidity are not kept, because they are measured inside the warm housing."""
    if header.has("site") or not header.has(TIME):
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
    return Layout(
        CORRECTED if corrects else RAW,
        (TIME,),
        tuple(channels),
        site=(SENSOR,) if header.has(SENSOR) else (),
        only_site=sensor[0] if sensor else "",
        site_id=whole,
        period="hour?",
        stamp="start",
        clock="UTC",
        needs_zone=True,
        notes=tuple(notes),
    )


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
