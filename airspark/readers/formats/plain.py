"""A column per variable, named for it: the plain layout, openair's tables and the UCI Beijing files."""

import re
from dataclasses import replace
from functools import partial

from airspark.air.units import GASES, POLLUTANTS, SECOND_HOURS, conversion, extra_variable, known_units
from airspark.errors import InputError
from airspark.readers import reasons, times
from airspark.readers.cells import is_empty, whole
from airspark.readers.formats import names
from airspark.readers.formats.names import INDEX, by_name, split_name, unit_in, variable_named
from airspark.readers.layout import Channel, Column, Header, Layout, Meaning, key
from airspark.readers.settings import ReadSettings

SITE = "site|site id|site code|station|station id|station code|site name|station name|code"
STAMP = "datetime|timestamp|time"
UNIT = "unit|units"
VARIABLE = "pollutant|parameter|variable"
# Daily values of the second index scales, which set the AQI on the worst days.
SECOND_STATISTICS = {gas: "24h_mean" if hours == 24 else "1h_max" for gas, hours in SECOND_HOURS.items()}
_INSTRUMENT, NAME, ZONE = "poc|instrument", "name|site name|station name", "timezone|tz"
_FLAGS = ("valid", "validity", "isvalid", "flag", "flags", "qc", "qcflag", "status")
_MASS_UNITS = dict.fromkeys(GASES, "ug/m3")


def layout(header: Header, settings: ReadSettings) -> Layout | None:
    time = time_columns(header)
    is_openair = header.has("date", "ws|wd|nox|code")
    if not time or not (header.has(SITE) or is_openair):
        return None
    name, units = "plain", settings.units
    if header.has("No", "year", "TEMP", "PRES", "DEWP", "WSPM", "station"):
        name, units = "UCI Beijing", _MASS_UNITS
    elif header.has("date", "site", "code"):  # as openair imports the UK's networks
        name, units = "openair", _MASS_UNITS | {"co": "mg/m3"} | units
    elif is_openair:
        name = "openair"
    site = SITE if header.has(SITE) else next(filter(names.is_id, header.names), None)
    channels, problems = _channels(header, units, units_in_row=not header.starts_with_data(time[0]))
    if header.has(VARIABLE, "value"):  # a row per pollutant, as openair's `to_narrow` gives
        flag, flag_name = _row_flag(header)
        meaning = partial(_by_name, units, flag_name)
        channels.insert(0, Channel("value", meaning, (VARIABLE, flag, f"{UNIT}?"), is_named_by_row=True))
    if header.has("date", "site", "code", "source"):  # openair imports the networks' daily means
        channels = [replace(channel, hours=24) for channel in channels]
    clock = names.clock_named(header.first(ZONE))
    if problems and (name != "openair" or not channels):
        raise InputError(problems[0])
    channels += _extra_channels(header, settings.extra_columns)
    return Layout(
        name,
        time,
        tuple(channels),
        site=(site,) if site else (),
        only_site=header.stem,
        clock=clock,
        needs_zone=clock == "UTC",
        period="day?" if time == ("date",) or len(time) == 3 else "hour?",
        instrument=_INSTRUMENT,
        name=NAME,
        area="area",
        notes=tuple(f"not read: {problem}" for problem in problems),
    )


def has_meaning(name: str) -> bool:
    """Whether the plain layout has a use of its own for a column of this name."""
    if found := split_name(name):
        variable, rest = found
        return variable in POLLUTANTS or key(rest) in _FLAGS or conversion(variable, rest) is not None
    about = SITE, STAMP, "date|hour|area|value", UNIT, VARIABLE, _INSTRUMENT, NAME, ZONE, *_FLAGS
    return bool(Header("", [name]).positions([*about, Layout.latitude, Layout.longitude]))


def time_columns(header: Header) -> tuple[Column, ...]:
    if header.has(STAMP) and (not header.has("date") or times.stamps_among(header.sample(STAMP))):
        return (STAMP,)
    if header.has("date"):
        has_hours = any(found.seconds for found in times.stamps_among(header.sample("date")))
        return ("date", "time|hour") if header.has("time|hour") and not has_hours else ("date",)
    fields = ("year", "month", "day", "hour", "minute")
    return next((fields[:count] for count in (5, 4, 3) if header.has(*fields[:count])), ())


def _channels(header: Header, units: dict[str, str], units_in_row: bool) -> tuple[list[Channel], list[str]]:
    """A channel for each column that is named for a variable, and a complaint for each gas with no unit."""
    named = {index: found for index, name in enumerate(header.names) if (found := split_name(name))}
    flags = {variable: (at, key(rest)) for at, (variable, rest) in named.items() if _is_flag(header, rest)}
    channels: dict[tuple[str, str, bool], Channel] = {}
    unread: list[tuple[str, str, bool, str | None]] = []
    for index, (variable, rest) in named.items():
        statistic = key(SECOND_STATISTICS.get(variable, ""))
        second = bool(statistic) and key(rest).startswith(statistic)
        rest = key(rest).removeprefix(statistic) if second else rest
        hours, is_alone = None, sum(own == variable for own, _ in named.values()) == 1 + (variable in flags)
        if variable in POLLUTANTS and is_alone and not second:
            rest, hours = names.without_filler(rest), names.hours_averaged(rest, variable)
        below = header.first(index).strip("[]()") if units_in_row else ""
        unit = rest or (units.get(variable) if is_empty(below) else below)
        by_row = not rest and variable in POLLUTANTS and _has_unit_column(header, variable)
        unit = header.first(UNIT) if by_row else unit
        if (target := conversion(variable, unit)) is None:
            unread.append((header.names[index], variable, second, unit))
            continue
        if other := channels.get((variable, target.column, second)):
            both = f"{header.names[int(other.value)]!r} and {header.names[index]!r}"
            raise InputError(f"two columns hold {variable}, {both}; drop one, or choose one in a mapping")
        flag, flag_name = flags.get(variable, _row_flag(header))
        meaning = partial(_meaning, variable, unit, SECOND_HOURS[variable] if second else None, flag_name)
        labels = flag, UNIT if by_row else "?"
        channels[variable, target.column, second] = Channel(index, meaning, labels, hours=hours)
    read = {(variable, second) for variable, _, second in channels}
    lacking = [(name, of, unit) for name, of, second, unit in unread if (of, second) not in read]
    problems = _complaints(lacking)
    problems += [
        f"column `{gas}_{statistic}` needs the day's official {gas} value beside it"
        for gas, statistic in SECOND_STATISTICS.items()
        if (gas, True) in read and (gas, False) not in read
    ]
    return list(channels.values()), problems


def _extra_channels(header: Header, extras: tuple[str, ...]) -> list[Channel]:
    if taken := next(filter(has_meaning, extras), None):
        raise InputError(f"`extra_columns` names {taken!r}, which the plain layout reads already")
    flag, flag_name = _row_flag(header)
    return [
        Channel(at, partial(_meaning, extra_variable(name), None, None, flag_name), (flag, "?"))
        for name in extras
        if (at := header.find(name)) is not None
    ]


def _is_flag(header: Header, name: str) -> bool:
    """In openair's imports `qc` says whether a valid value is ratified yet."""
    return key(name) in _FLAGS and not (key(name) == "qc" and header.has("date", "site", "code"))


def _row_flag(header: Header) -> tuple[Column, str]:
    return next(((at, name) for at, name in enumerate(header.keys) if _is_flag(header, name)), ("?", ""))


def _has_unit_column(header: Header, variable: str) -> bool:
    """A `unit` column can be about one pollutant only, and may instead number the devices."""
    alone = sum(variable_named(name) in POLLUTANTS for name in header.names) == 1
    unit = unit_in(header.first(UNIT), variable)
    return unit == INDEX or (alone and unit is not None)


def _complaints(columns: list[tuple[str, str, str | None]]) -> list[str]:
    """Of the columns of variables that are not read. `temperature_max` is just another column."""
    unitless = [
        f"column {name!r} names no unit; rename it, as in {gas}_ppb or {gas}_ugm3, "
        f"or set `units.{gas}` in the config"
        for name, gas, unit in columns
        if unit is None
    ]
    for name, variable, unit in columns:
        meant_as_unit = variable in POLLUTANTS or name.endswith((")", "]")) or str(unit) not in name
        if not unitless and meant_as_unit and key(unit or "") not in _FLAGS:
            raise InputError(
                f"column {name!r}: {unit!r} is not a unit of {variable}; use one of {known_units(variable)}"
            )
    return unitless


def _meaning(
    variable: str, unit: str | None, hours: int | None, flag_name: str, flag: str, row_unit: str
) -> Meaning:
    return Meaning(variable, row_unit or unit, _flag_reason(flag_name, flag), hours=hours)


def _by_name(units: dict[str, str], flag_name: str, name: str, flag: str, unit: str) -> Meaning | str:
    return by_name(name, unit or units.get(variable_named(name) or ""), _flag_reason(flag_name, flag))


def _flag_reason(flag_name: str, flag: str) -> str:
    """What a flag says, where it can say only one thing."""
    flag = whole(flag).lower()
    if "valid" in flag_name and re.fullmatch(r"-?\d+|[tfyn]|true|false|yes|no", flag):
        return reasons.FLAGGED if re.fullmatch(r"-\d+|0|f|n|false|no", flag) else ""
    if names.WORDS["bad_flag"].fullmatch(key(flag)):
        return reasons.FLAGGED
    is_good = is_empty(flag) or names.WORDS["good_flag"].fullmatch(flag) or flag_name == "status"
    return "" if is_good else reasons.UNKNOWN_FLAG
