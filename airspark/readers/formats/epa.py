"""US EPA: AirData's downloads, pre-generated and per-monitor files, and AirNow's hourly files."""

import re
from dataclasses import replace
from functools import lru_cache, partial

from airspark.air.pollutants import POLLUTANTS, SPECIES
from airspark.readers import reasons
from airspark.readers.cells import decimal_of, whole
from airspark.readers.formats.names import NAMES_FILE, by_name, variable_named
from airspark.readers.layout import Channel, Header, Layout, Meaning, key
from airspark.readers.rows import DAILY_PERIODS

# A code's variable, and its preference where one instrument reports under two codes.
PARAMETERS = {
    **{
        code: (name, rank) for name, species in SPECIES.items() for rank, code in enumerate(species.epa_codes)
    },
    "62101": ("temperature", 0),
    "62103": ("dew_point", 0),
    "62201": ("humidity", 0),
    "64101": ("pressure", 0),
    "65102": ("precipitation", 0),
    "61103": ("wind_speed", 0),
    "61101": ("wind_speed", 1),
    "61104": ("wind_direction", 0),
    "61102": ("wind_direction", 1),
}

# The column and the sample durations that give each daily value. A mean of compass degrees or of
# hourly rain is none, so wind direction and precipitation come from hourly files alone.
_WHOLE_DAY = ("24hour", "24hrblkavg", "1hour")
_AVERAGED = (*POLLUTANTS, "temperature", "dew_point", "humidity", "pressure", "wind_speed")
_HOUR = ("1hour",)
DAILY_VALUES: dict[str, dict[str, tuple[str, ...]]] = {
    "mean": dict.fromkeys(_AVERAGED, _WHOLE_DAY),
    "max": {"so2": _HOUR, "no2": _HOUR, "o3": (*_HOUR, "8hrrunavgbeginhour"), "co": ("8hrrunavgendhour",)},
}


@lru_cache(maxsize=1 << 14)
def site_id(*parts: str) -> str:
    """Nine digits, from `060370002`, `60370002`, `06-037-0002` or the state, county and site."""
    fields = parts if len(parts) == 3 else parts[0].split("-")
    if len(fields) == 3:
        padded = [whole(field.strip()).zfill(width) for field, width in zip(fields, (2, 3, 4), strict=True)]
        return "".join(padded) if all(fields) and re.fullmatch(r"\w\w\d{7}", "".join(padded)) else ""
    if re.search(r"^\d[.,]?\d{0,6}e", parts[0], re.IGNORECASE):  # a spreadsheet has rounded digits away
        return ""
    digits = re.sub(r"^840(?=\w{9}$)", "", whole(parts[0]))  # AirNow may put the country first
    return digits.zfill(9) if re.fullmatch(r"\d{5,}|(?=.*\d)[A-Z0-9]{9,12}", digits) else ""


def _download(variable: str, unit: str, code: str) -> Meaning:
    preference = PARAMETERS.get(whole(code), ("", 0))[1]
    return Meaning(variable, unit, preference=preference, hours=8 if variable in ("o3", "co") else 1)


def _hourly(code: str, unit: str, duration: str) -> Meaning | str:
    if whole(code) not in PARAMETERS:
        return reasons.OTHER_VARIABLE
    variable, preference = PARAMETERS[whole(code)]
    is_sample = key(duration) in DAILY_PERIODS and variable in POLLUTANTS  # a filter's, as the API lists them
    if not is_sample and key(duration) not in ("", "1hour"):
        return reasons.OTHER_STATISTIC
    return Meaning(variable, unit, preference=preference, hours=24 if is_sample else None)


def _daily(
    column: str, code: str, unit: str, duration: str, standard: str, event: str, percent: str
) -> Meaning | str:
    if whole(code) not in PARAMETERS:
        return reasons.OTHER_VARIABLE
    variable, preference = PARAMETERS[whole(code)]
    hours = key(duration)
    short_mean = column == "mean" and hours == "1hour" and decimal_of(percent) < 75
    if hours not in DAILY_VALUES[column].get(variable, ()) or short_mean or "excluded" in key(event):
        return reasons.OTHER_STATISTIC
    # The block mean is EPA's own value; ozone's older standards count other hours into the day.
    stand_in = (variable in ("pm10", "pm25") and hours == "1hour") or (
        variable == "o3" and re.search("1997|2008", standard)
    )
    averaged = 24 if column == "mean" else int(hours[0])
    return Meaning(variable, unit, preference=preference + 2 * bool(stand_in), hours=averaged)


def _airnow(parameter: str, unit: str) -> Meaning | str:
    return by_name(re.sub("^R(?=W[SD]$)", "", parameter), unit)  # RWS and RWD are the resultant wind


_AQS = Layout(
    "",
    time=("Date Local",),
    channels=(),
    site=("State Code", "County Code", "Site Num|Site Number"),
    site_id=site_id,
    ids_are_unique=True,
    period="day",
    stamp="start",
    date_order="mdy",
    instrument="POC",
    name="Local Site Name|Site Name",
    area="CBSA Name|MSA or CBSA Name|CBSA",
)
_DAILY_LABELS = (
    "Parameter Code",
    "Units of Measure",
    "Sample Duration|Duration Description",
    "Pollutant Standard?",
    "Event Type|Exceptional Data Type?",
    "Observation Percent?",
)
_AIRNOW = Layout(
    "AirNow hourly",
    time=("ValidDate", "ValidTime"),
    channels=(Channel("Value", _airnow, ("Parameter Name", "Reporting Units"), is_named_by_row=True),),
    site=("AQSID",),
    site_id=site_id,
    ids_are_unique=True,
    period="hour",
    stamp="start",
    date_order="mdy",
    clock="UTC",
    zone="GMTOffset",
    name="SiteName",
)
_AIRNOW_NAMES = "ValidDate,ValidTime,AQSID,SiteName,GMTOffset,Parameter Name,Reporting Units,Value,Source"

LAYOUTS = (
    *(
        replace(
            _AQS,
            format="EPA daily download",
            time=("Date",),
            site=("Site ID|AQS Site ID",),
            channels=(Channel(column, partial(_download, variable), ("Units", "AQS Parameter Code?")),),
        )
        for variable, column in NAMES_FILE["epa_downloads"].items()
    ),
    replace(
        _AQS,
        format="EPA hourly",
        time=("Date Local", "Time Local"),
        period="hour",
        period_column="Sample Duration",
        channels=(
            Channel(
                "Sample Measurement",
                _hourly,
                ("Parameter Code", "Units of Measure", "Sample Duration?"),
                is_named_by_row=True,
            ),
        ),
    ),
    replace(
        _AQS,
        format="EPA daily summary",
        repeats_may_differ=True,
        channels=(
            Channel("Arithmetic Mean", partial(_daily, "mean"), _DAILY_LABELS, is_named_by_row=True),
            Channel(
                "1st Max Value|First Maximum Value|First Max Value",
                partial(_daily, "max"),
                _DAILY_LABELS,
                is_named_by_row=True,
            ),
        ),
    ),
    _AIRNOW,
    replace(
        _AIRNOW,
        channels=tuple(
            Channel(name, partial(_airnow, name), (f"{name}_Unit",))
            for name in ("PM10", "PM25", "SO2", "NO2", "OZONE", "CO")
        ),
    ),
)


def with_airnow_names(header: Header) -> Header:
    """AirNow's `HourlyData` files have no header: their first row gives them away."""
    row = "|".join(header.names)
    if header.above or not re.fullmatch(
        r"\d\d/\d\d/\d{2,4}\|\d\d:00\|\w{9,12}\|[^|]*\|-?[\d.]+(\|[^|]*){4}", row
    ):
        return header
    return Header(header.file, _AIRNOW_NAMES.split(","), below=[header.names, *header.below])


def _meaning(parameter: str, duration: str, quality: str, unit: str = "ug/m3") -> Meaning | str:
    variable = variable_named(parameter.partition(" - ")[0])  # as in `PM2.5 - Principal`
    if variable is None or key(duration) not in ("", "1hr"):
        return reasons.OTHER_STATISTIC if variable else reasons.OTHER_VARIABLE
    return Meaning(variable, unit, "" if key(quality) == "valid" else reasons.FLAGGED)


_LABELS = ("Parameter", "Duration?", "QC Name")
_RAW = Channel("Raw Conc.", _meaning, (*_LABELS, "Conc. Unit?"), is_named_by_row=True)  # NowCast is smoothed
_PM25 = Channel("Value", _meaning, _LABELS, is_named_by_row=True)  # StateAir has nothing else

EMBASSY_LAYOUTS = (
    # A year's file runs from 01:00 on 1 January to the midnight that ends the year.
    Layout("US embassy", ("Date (LT)",), (_RAW,), ("Site",), period="hour", stamp="end"),
    Layout(
        "US embassy", ("Date (LST)",), (_PM25,), ("Site",), period="hour", stamp="start", date_order="mdy"
    ),
)
