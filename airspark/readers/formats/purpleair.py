"""PurpleAir: the history API and its download tool, SD cards, and the older ThingSpeak downloads."""

import re
from functools import partial

import numpy as np

from airspark.readers.cells import whole
from airspark.readers.header import Header
from airspark.readers.layout import Channel, Correction, Layout, Meaning, Place

RAW, CORRECTED = "PurpleAir", "PurpleAir corrected"  # the formats that deliveries record
TIME = "time_stamp|UTCDateTime|created_at"
SENSOR = "sensor_index|mac_address"
HUMIDITY = "humidity|humidity_a|current_humidity"
ASSUMED_HUMIDITY = 50
_ESTIMATES = ("atm", "cf_1", "alt")  # the first that a file has is read; `atm` is the one meant for outdoors


def layout(header: Header, corrects: bool) -> Layout | None:
    """Temperature and humidity are not kept, because they are measured inside the warm housing."""
    channels, notes = [], []
    # The download tool starts a file's name with the sensor's index, and ThingSpeak with its name.
    sensor = re.match(r"\d+(?= \d{4}-)|.+?(?=(?: B)? \()|.*", header.stem)
    place = None if header.has(SENSOR) or not sensor else Place(sensor[0])
    labels = ("cf_1", "atm", "alt") if _labels_are_swapped(header) else _ESTIMATES
    for variable in ("pm25", "pm10"):
        for estimate, label in zip(_ESTIMATES, labels, strict=True):
            name = f"{variable}_{label}"
            if (value := header.find(_spellings(variable, label))) is None:
                continue
            # On an SD card the name with no letter is channel A; in the API it is the mean of both.
            is_a = value == header.find(f"{name}_a") or header.has("mac_address")
            twin = header.find(f"{name}_b") if is_a else None
            correction = None
            if corrects and variable == "pm25" and estimate != "alt":
                correction = Correction(partial(_epa_correction, estimate), HUMIDITY, ASSUMED_HUMIDITY)
            else:
                notes.append(f"{header.names[value]} is the sensor's own estimate, and is not corrected")
            meaning = partial(Meaning, variable, "ug/m3")
            channels.append(Channel(value, meaning, place=place, twin=twin, correction=correction))
            break
    if header.has("site"):
        return None
    return Layout(
        CORRECTED if corrects else RAW,
        (TIME,),
        tuple(channels),
        site=() if place else (SENSOR,),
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


def _epa_correction(estimate: str, values: np.ndarray, humidity: np.ndarray) -> np.ndarray:
    """PM2.5 as on EPA's Fire and Smoke Map, whose equation takes `cf_1` to be 1.5 times `atm` from 50 up."""
    cf_1 = values * np.interp(values, (30, 50), (1, 1.5)) if estimate == "atm" else values
    atm = cf_1 / 1.5
    usual = 0.524 * cf_1 - 0.0862 * humidity + 5.75
    smoke = 2.966 + 0.69 * atm + 0.000884 * atm**2
    corrected = usual + (smoke - usual) * np.interp(atm, (210, 260), (0, 1))
    return np.where(values < 0, values, np.maximum(corrected, 0))  # a code such as -999 stays one
