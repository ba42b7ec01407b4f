"""Any other table, by a mapping in the config."""

import re
from collections.abc import Iterable, Iterator, Sequence
from fnmatch import fnmatch
from functools import cache, partial
from itertools import chain, pairwise

from airspark.air.standards import AQI, get_standard
from airspark.air.units import conversion, known_units
from airspark.errors import InputError
from airspark.readers import reasons
from airspark.readers.cells import decimal_of, whole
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
    values = mapping.variable, mapping.value, mapping.unit, *chain(*mapping.columns.values())
    flags = mapping.flag, *mapping.flags.values()
    return [*filter(None, (*mapping.time, *mapping.issued, *keys, *values, *flags))]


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
        tuple(_channels(header, mapping, settings, unused, notes)),
        site=(*mapping.site_within, mapping.site) if mapping.site else (),
        site_id=lambda *parts: as_written("-".join(parts)) if all(parts) else "",
        only_site=mapping.site_id or header.stem,
        constant=tuple(constant),
        is_wide=bool(mapping.column_per_site or mapping.column_per_hour),
        period="hour" if mapping.column_per_hour else mapping.period,
        stamp="start" if mapping.column_per_hour else mapping.stamp,
        date_order=mapping.date_order,
        time_format=mapping.time_format,
        averaging_hours=mapping.averaging_hours,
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
    header: Header, mapping: Mapping, settings: ReadSettings, unused: list[int], notes: list[str]
) -> Iterator[Channel]:
    flags = {at for at in unused if _matches(header.names[at], mapping.flag_columns)}
    if mapping.flag_columns and not flags:
        raise InputError(f"no column matches its mapping's `flag_columns`: {', '.join(mapping.flag_columns)}")
    # Columns that mean the same share one function, so a thousand sites are interpreted only once.
    meaning = cache(lambda *column: partial(_meaning, mapping, settings, *column))
    columns = _value_columns(header, mapping, [at for at in unused if at not in flags], notes)
    flag_of = _flag_columns(header, flags, {at for at, *_ in columns}, bool(mapping.column_per_hour))
    for at, variable, place, hour in columns:
        title = " ".join([header.names[at], *header.notes_below(at, mapping.time[0])])
        if place:  # a site's name says nothing of its values, apart from a unit in brackets
            title = title[len(re.split(r"[(\[]", place.site)[0]) :]
        if variable:
            written, given = names.unit_in(title, variable), mapping.units.get(variable)
            unit = _unit(mapping, variable, title, settings.units.get(variable))
            if conversion(variable, unit) is None and not mapping.unit and unit != AQI:
                fault = f"{unit!r} is not a unit of" if unit else "its mapping gives no unit for"
                setting = f"set `units.{variable}` ({known_units(variable)})"
                mend = f'set `units.{variable} = "{AQI}"`' if unit == names.INDEX else setting
                raise InputError(f"column {header.names[at]!r}: {fault} {variable}; {mend}")
            if written and given and conversion(variable, written) not in (None, conversion(variable, given)):
                notes.append(f"column {header.names[at]!r} is read in {given}, as its mapping says")
        flag = flag_of.get(at, mapping.flags.get(variable or "", mapping.flag))
        stated = mapping.daily_statistic
        hours = {"mean": 24}.get(stated) if stated else names.hours_averaged(title, variable)
        listed = header.positions(mapping.columns.get(variable or "", [at]))
        yield Channel(
            at,
            meaning(variable, title if hour is None else "", flag is not None, listed.index(at)),
            (mapping.variable or "?", mapping.unit or "?", "?" if flag is None else flag),
            place,
            is_named_by_row=bool(mapping.variable),
            hour=hour,
            hours=hours,
            is_unstated=not (stated or hours or mapping.averaging_hours),
        )


def _value_columns(
    header: Header, mapping: Mapping, free: list[int], notes: list[str]
) -> list[tuple[int, str | None, Place | None, int | None]]:
    """Each value column's position, its variable (unless the row names that), and its site or hour."""
    wide = mapping.column_per_site or mapping.column_per_hour
    if not wide:
        columns = {None: (mapping.value,)} if mapping.value else mapping.columns
        return [(at, own, None, None) for own, listed in columns.items() for at in header.positions(listed)]
    variable = wide if isinstance(wide, str) else None
    counters = [at for at in free if (at == 0 or mapping.column_per_site) and is_row_number(header, at)]
    notes += [f"column {header.names[at]!r} numbers the rows, and is not read" for at in counters if at]
    free = [at for at in free if header.names[at] and at not in counters]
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
        if "flag_columns" not in mapping.model_fields_set and holds_flags(header, at):
            raise InputError(f"column {header.names[at]!r} seems to be flags; set `flag_columns` or `ignore`")
        site = cell(header.upper, at) or header.names[at]
        named = names.split_name(header.names[at].removeprefix(site).strip())
        own = variable or (named[0] if named and not mapping.variable else None)
        if (own or mapping.variable) and found_sites.setdefault((site, own), at) != at:
            raise InputError(f"two columns are about {site}; set `flag_columns`, `ignore` or `header_rows`")
    if not found_sites:
        raise InputError("its mapping leaves no column for a site")
    return [(at, own, Place(as_written(site)), None) for (site, own), at in found_sites.items()]


def _flag_columns(header: Header, flags: set[int], values: set[int], by_hour: bool) -> dict[int, int]:
    """Each value column's flag column: the one with its name or hour, or else the one to its right."""
    paired = {}
    for flag in sorted(flags):
        name, hour = header.keys[flag], names.hour_named(header.names[flag])
        own = [at for at in values if name.startswith(header.keys[at]) or name.endswith(header.keys[at])]
        if by_hour and hour is not None:
            own = [at for at in values if names.hour_named(header.names[at]) == hour] or own
        paired[max(own, key=lambda at: (len(header.keys[at]), at == flag - 1), default=flag - 1)] = flag
    return paired


def is_row_number(header: Header, at: int) -> bool:
    """The index that pandas, R, a spreadsheet or a database adds."""
    cells = [int(text) for text in (header.names[at], *header.sample(at)) if text.isdecimal()]
    counts_up = {after - before for before, after in pairwise(cells)} == {1}
    is_called_so = names.WORDS["row_number"].fullmatch(header.keys[at])
    return bool(is_called_so) or (counts_up and (len(cells) >= 24 or (at == 0 and cells[0] <= 1)))


def holds_flags(header: Header, at: int) -> bool:
    """Whether a column has no readings, and is named for flags or after the column to its left."""
    follows = at > 0 and re.match(rf"{re.escape(header.names[at - 1])}[\W_]+(.*)", header.names[at])
    has_codes = follows and names.WORDS["only_flag"].fullmatch(follows[1])
    has_readings = not has_codes and any(len(text) > 1 and decimal_of(text) > 0 for text in header.sample(at))
    return bool(follows or names.WORDS["flag"].search(header.names[at])) and not has_readings


def _matches(name: str, patterns: Sequence[str]) -> bool:
    return any(name == pattern or fnmatch(name.lower(), pattern.lower()) for pattern in patterns)


def _unit(mapping: Mapping, variable: str, title: str, usual: str | None) -> str | None:
    written = names.unit_in(title, variable)
    given = mapping.units.get(variable)
    return written if written == names.INDEX and given != AQI else given or written or usual


def _meaning(
    mapping: Mapping,
    settings: ReadSettings,
    variable: str | None,
    title: str,
    has_flag: bool,
    preference: int,
    name: str,
    unit: str,
    flag: str,
) -> Meaning | str:
    own = {key(whole(theirs)): ours for theirs, ours in mapping.names.items()}
    stated = variable or own.get(key(whole(name)))
    if not (variable := names.variable_with_unit(name) if stated is None else stated):
        return names.why_unread(name) if stated is None else reasons.OTHER_VARIABLE
    preference += not stated and variable in own.values()  # a name that the mapping lists wins
    flagged = _among(flag, mapping.invalid) or (bool(mapping.valid) and not _among(flag, mapping.valid))
    reason = reasons.FLAGGED if has_flag and flagged else ""
    unit = unit or _unit(mapping, variable, f"{name} {title}".strip(), settings.units.get(variable)) or ""
    if unit != AQI:
        return Meaning(variable, unit, reason, preference)
    if not (standard := get_standard(settings.standard)).index or variable not in standard.rules:
        raise InputError(f"the standard {standard.name} has no index of {variable}; set `standard`")
    return Meaning(variable, standard.unit(variable), reason, preference, index_of=settings.standard)


def _among(flag: str, flags: Sequence[str]) -> bool:
    return whole(flag).lower() in (whole(listed).lower() for listed in flags)
