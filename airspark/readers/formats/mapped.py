"""Any other table, by a mapping in the config."""

import glob
import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from fnmatch import fnmatch
from functools import cache, partial

from airspark.air.standards import POLLUTANTS
from airspark.air.units import GASES, conversion, known_units
from airspark.errors import InputError
from airspark.readers import reasons, times
from airspark.readers.cells import whole
from airspark.readers.formats import names
from airspark.readers.layout import Channel, Header, Layout, Meaning, Place, as_written, cell, key
from airspark.readers.settings import Mapping, ReadSettings
from airspark.readers.tables import Table


def matches(
    table: Table, mappings: Iterable[Mapping], settings: ReadSettings
) -> Iterator[tuple[Header, Layout, Mapping]]:
    """Each header of the table that one of the `mappings` fits, in their order."""
    for mapping in mappings:
        for header in table.headers(mapping.encoding or settings.encoding):
            if mapping.header_rows == 2:
                header = header.joined()
                if not header.starts_with_data(mapping.time[0]):
                    continue  # the data starts further down
            if applies(mapping, header.file) and header.has(*named_columns(mapping)):
                yield header, _layout(header, mapping, settings), mapping


def applies(mapping: Mapping, file: str) -> bool:
    return fnmatch(file.lower(), mapping.files.lower())


def named_columns(mapping: Mapping) -> list[str]:
    keys = mapping.site, *mapping.site_within, mapping.latitude, mapping.longitude, mapping.instrument
    values = mapping.variable, mapping.value, mapping.unit, *mapping.columns.values()
    return [
        *filter(None, (*mapping.time, *mapping.issued, *keys, *values, mapping.flag, *mapping.flags.values()))
    ]


def _layout(header: Header, mapping: Mapping, settings: ReadSettings) -> Layout:
    for name in named_columns(mapping):
        if header.names.count(header.names[header.find(name) or 0]) > 1:
            raise InputError(
                f"two columns are called {name!r}; if the row above tells them apart, set `header_rows = 2`"
            )
    named = header.positions(named_columns(mapping))
    unused = [
        at for at, name in enumerate(header.names) if at not in named and not _matches(name, mapping.ignore)
    ]
    is_one_site = not (mapping.site or mapping.column_per_site)
    clock = names.clock_named(" ".join(mapping.time))
    constant = [(at, "site") for at in unused if is_one_site and names.is_id(header.names[at])]
    if not mapping.variable and len(mapping.columns) < 2:
        constant += [(at, "variable") for at in unused if names.is_variable_column(header.names[at])]
    notes: list[str] = []
    return Layout(
        "mapping",
        mapping.time,
        tuple(_channels(header, mapping, settings.units, unused, notes)),
        site=(*mapping.site_within, mapping.site) if mapping.site else (),
        site_id=lambda *parts: as_written("-".join(parts)) if all(parts) else "",
        only_site=mapping.site_id or header.stem,
        constant=tuple(constant),
        is_wide=bool(mapping.column_per_site or mapping.column_per_hour),
        period="hour" if mapping.column_per_hour else mapping.period,
        stamp="start" if mapping.column_per_hour else mapping.stamp,
        date_order=mapping.date_order,
        clock=mapping.timezone or clock,
        needs_zone=not mapping.timezone and clock == "UTC",
        instrument=mapping.instrument,
        latitude=mapping.latitude or Layout.latitude,
        longitude=mapping.longitude or Layout.longitude,
        decimal=mapping.decimal,
        missing=mapping.missing,
        notes=tuple(notes),
    )


def _channels(
    header: Header, mapping: Mapping, units: dict[str, str], unused: list[int], notes: list[str]
) -> Iterator[Channel]:
    flags = {at for at in unused if _matches(header.names[at], mapping.flag_columns)}
    if mapping.flag_columns and not flags:
        raise InputError(f"no column matches its mapping's `flag_columns`: {', '.join(mapping.flag_columns)}")
    # Columns that mean the same share one function, so a thousand sites are interpreted only once.
    meaning = cache(lambda *column: partial(_meaning, mapping, units, *column))
    columns = _value_columns(header, mapping, [at for at in unused if at not in flags])
    flag_of = _flag_columns(header, flags, {at for at, *_ in columns})
    for at, variable, place, hour in columns:
        title = " ".join([header.names[at], *header.notes_below(at, mapping.time[0])])
        if place:  # a site's name says nothing of its values, apart from a unit in brackets
            title = title[len(re.split(r"[(\[]", place.site)[0]) :]
        if variable:
            written, given = names.unit_in(title, variable), mapping.units.get(variable)
            unit = _unit(mapping, variable, title, units.get(variable))
            if conversion(variable, unit) is None and not mapping.unit:
                fault = f"{unit!r} is not a unit of" if unit else "its mapping gives no unit for"
                setting = f"set `units.{variable}` ({known_units(variable)})"
                mend = "deliver concentrations" if unit == names.INDEX else setting
                raise InputError(f"column {header.names[at]!r}: {fault} {variable}; {mend}")
            if written and given and conversion(variable, written) not in (None, conversion(variable, given)):
                notes.append(f"column {header.names[at]!r} is read in {given}, as its mapping says")
        flag = flag_of.get(at, mapping.flags.get(variable or "", mapping.flag))
        stated = mapping.daily_statistic
        hours = {"mean": 24}.get(stated) if stated else names.hours_averaged(title, variable)
        yield Channel(
            at,
            meaning(variable, title if hour is None else "", flag is not None),
            (mapping.variable or "?", mapping.unit or "?", "?" if flag is None else flag),
            place,
            is_named_by_row=bool(mapping.variable),
            hour=hour,
            hours=hours,
            is_unstated=not (stated or hours),
        )


def _value_columns(
    header: Header, mapping: Mapping, free: list[int]
) -> list[tuple[int, str | None, Place | None, int | None]]:
    """Each value column's position, its variable (unless the row names that), and its site or hour."""
    wide = mapping.column_per_site or mapping.column_per_hour
    if not wide:
        columns = {None: mapping.value} if mapping.value else mapping.columns
        return [(header.find(name) or 0, variable, None, None) for variable, name in columns.items()]
    variable = wide if isinstance(wide, str) else None
    free = [at for at in free if header.names[at] and not _is_row_number(header, at)]
    if mapping.column_per_hour:
        hours = {at: hour for at in free if (hour := names.hour_named(header.names[at])) is not None}
        if list(hours.values()) == [*range(1, 24), 0]:  # the midnight that ends the day
            hours = {at: hour or 24 for at, hour in hours.items()}
        first = int(24 in hours.values() or mapping.stamp == "end")
        if sorted(hours.values()) != list(range(first, first + 24)):
            found = ", ".join(header.names[at] for at in hours) or "none"
            raise InputError(
                f"it needs 24 columns numbered by hour, and has {found}; set `flag_columns` or `ignore`"
            )
        return [(at, variable, None, hour - first) for at, hour in hours.items()]
    found_sites: dict[tuple[str, str | None], int] = {}
    for at in free:
        site = cell(header.upper, at) or header.names[at]
        named = names.split_name(header.names[at].removeprefix(site).strip())
        own = variable or (named[0] if named and not mapping.variable else None)
        if (own or mapping.variable) and found_sites.setdefault((site, own), at) != at:
            raise InputError(f"two columns are about {site}; set `flag_columns`, `ignore` or `header_rows`")
    if not found_sites:
        raise InputError("its mapping leaves no column for a site")
    return [(at, own, Place(as_written(site)), None) for (site, own), at in found_sites.items()]


def _flag_columns(header: Header, flags: set[int], values: set[int]) -> dict[int, int]:
    """Each value column's flag column: the one with its name or hour, or else the one to its right."""
    paired = {}
    for flag in sorted(flags):
        name, hour = header.keys[flag], names.hour_named(header.names[flag])
        own = [at for at in values if header.keys[at] in name]
        if hour is not None:
            own = [at for at in values if names.hour_named(header.names[at]) == hour] or own
        paired[max(own, key=lambda at: (len(header.keys[at]), at == flag - 1), default=flag - 1)] = flag
    return paired


def _is_row_number(header: Header, at: int) -> bool:
    """The index that pandas, R or a spreadsheet puts in front."""
    cells = [text for text in (header.names[at], *header.sample(at)) if text.isdigit()]
    counts_up = len(cells) > 1 and all(int(text) == int(cells[0]) + step for step, text in enumerate(cells))
    is_called_so = re.fullmatch(r"unnamed0|index|row|no|", key(header.names[at]))
    return at == 0 and bool(is_called_so or (counts_up and int(cells[0]) <= 1))


def _matches(name: str, patterns: Sequence[str]) -> bool:
    return any(name == pattern or fnmatch(name.lower(), pattern.lower()) for pattern in patterns)


def _unit(mapping: Mapping, variable: str, title: str, usual: str | None) -> str | None:
    written = names.unit_in(title, variable)
    return written if written == names.INDEX else mapping.units.get(variable) or written or usual


def _meaning(
    mapping: Mapping,
    units: dict[str, str],
    variable: str | None,
    title: str,
    has_flag: bool,
    name: str,
    unit: str,
    flag: str,
) -> Meaning | str:
    own = {key(whole(theirs)): ours for theirs, ours in mapping.names.items()}
    if not (variable := variable or own.get(key(whole(name))) or names.variable_with_unit(name)):
        return reasons.OTHER_VARIABLE
    flagged = _among(flag, mapping.invalid) or (bool(mapping.valid) and not _among(flag, mapping.valid))
    unit = unit or _unit(mapping, variable, f"{name} {title}".strip(), units.get(variable)) or ""
    return Meaning(variable, unit, reasons.FLAGGED if has_flag and flagged else "")


def _among(flag: str, flags: Sequence[str]) -> bool:
    return whole(flag).lower() in (whole(listed).lower() for listed in flags)


def suggestion(header: Header) -> str:
    """A `[[formats]]` entry, as TOML."""

    def like(pattern: str) -> list[str]:
        return [name for name in header.names if re.search(pattern, key(name))]

    ids, flags = [name for name in header.names if names.is_id(name)], like("flag|valid|qc|qualifier|status")
    hours = Counter(map(names.hour_named, header.names))
    by_hour = all(hours[hour] for hour in range(1, 24))
    entry: dict = {"files": glob.escape(header.file), "site": _one(ids, "SITE COLUMN, OR USE site_id")}
    entry |= _time(header, by_hour)
    variable = like("species|param|pollutant|variable|component|^type$|^item$")
    value, unit = like("value|conc|^result$"), like("unit")
    others = [name for name in header.names if name and name not in (*entry["time"], *flags, *variable)]
    named = [(found[0], name) for name in others if (found := names.split_name(name))]
    gases = True
    if by_hour:
        entry |= {"column_per_hour": "POLLUTANT, OR true WITH variable"}
    elif variable and value:
        entry |= {"variable": _one(variable, ""), "value": _one(value, "")}
        entry |= {"unit": _one(unit, "UNIT COLUMN, OR USE units")}
    elif not ids and 2 * len(named) < len(others):  # stations, of which one may be called NO2
        entry["site"] = "SITE COLUMN, OR USE site_id OR column_per_site"
        entry["columns.pm10"] = "PM10 COLUMN, UNLESS column_per_site"
    else:
        for each in dict(named or [("pm10", "")]):
            column = _one([name for own, name in named if own == each], "PM10 COLUMN")
            entry[f"columns.{each}"] = column
            is_mass = each not in GASES and "conc" in key(column)
            written = names.unit_in(column, each)
            if not (conversion(each, written) if written else is_mass or each not in POLLUTANTS):
                entry[f"units.{each}"] = "UNIT"
        gases = any(each in GASES for each, _ in named)
    if gases and "stamp" not in entry and not by_hour and not _has_hours(header, entry["time"]):
        entry["daily_statistic"] = "mean OR official"
    if like("timezone|^tz$") or names.clock_named(str(header.above)):
        entry["timezone"] = "ZONE OF THE TIMES"
    if flags:
        entry |= {"flag": _one(flags, ""), "valid": []}
    lines = [f"{name} = {json.dumps(setting, ensure_ascii=False)}" for name, setting in entry.items()]
    return "\n".join(["[[formats]]", *lines]) + ("  # THE FLAGS OF GOOD READINGS" if flags else "")


def _one(columns: list[str], otherwise: str) -> str:
    return columns[0] if len(columns) == 1 else f"ONE OF {', '.join(columns)}" if columns else otherwise


def _time(header: Header, by_hour: bool) -> dict:
    """Local columns are preferred to those in UTC, and a period's start to its end."""
    found = [name for name in header.names if re.search("date|time|hour|when|fecha|datum|^day$", key(name))]
    ends = [name for name in found if re.search(r"(?i)(\b|_)(to|end|until)|End", name)]
    for less_useful in ([name for name in found if names.clock_named(name)], ends):
        found = [name for name in found if name not in less_useful] or found
    dated = [name for name in found if times.stamps_among(header.sample(name))]
    clocks = [name for name in found if name not in dated and any(map(times.clock, header.sample(name)))]
    time = [_one(dated, "DATE COLUMN")]
    if clocks and not _has_hours(header, time):
        time.append(_one(clocks, ""))
    if by_hour or not _has_hours(header, time) or re.search("(?i)start|from|begin", time[-1]):
        return {"time": time}
    return {"time": time, "stamp": "end" if time[-1] in ends else "start OR end"}


def _has_hours(header: Header, time: list[str]) -> bool:
    return len(time) > 1 or any(stamp.seconds for stamp in times.stamps_among(header.sample(time[0])))
