"""A draft of a table's mapping, from its cells and its names. draft.toml has the words and the questions."""

import glob
import re
from collections.abc import Callable, Iterable
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
from pandas.tseries.api import guess_datetime_format

from airspark.air.calendar import DAY, HOUR
from airspark.air.data_files import read_data
from airspark.air.standards import AQI
from airspark.air.units import GASES, POLLUTANTS, conversion
from airspark.errors import InputError
from airspark.readers import times
from airspark.readers.cells import decimal_of, is_empty, is_word
from airspark.readers.formats import mapped, names
from airspark.readers.layout import Header, Layout
from airspark.readers.tables import Table

DATA = read_data("ingest/draft.toml")
FIELDS = ("year", "month", "day", "hour", "minute")
_MOST_FLAGS = 12
Titles = dict[str, list[str]]  # by variable, the columns or the labels of rows that name it


class Draft:
    """`keys` is the mapping, by dotted key. `ask(key, subject, default)` settles what cells cannot show."""

    def __init__(self, table: Table, header: Header, ask: Callable[..., Any], wanted: list[str]) -> None:
        self.header, self.ask, self.wanted, self.keys = header, ask, wanted, dict[str, Any]()
        self.known: dict = next((each for each in DATA["known"] if header.has(*each["columns"])), {})
        batch = next(table.batches(header, range(len(header.names))))
        self.cells = pd.DataFrame({name: batch.texts(name) for name in header.names if name})
        self.numeric = [name for name in self.cells if self._mostly(name, lambda text: not is_word(text))]
        self.free = [name for name in self.cells if not mapped.is_row_number(header, header.find(name) or 0)]
        self.time = self.keys["time"] = self._take(self._time())
        self._take(_like(self.free, *FIELDS, "not_a_value"))
        columns, pattern = list(map(batch.column, self.time)), self.keys.get("time_format")
        read = [times.read_times(columns, order, pattern) for order in times.ORDERS]
        self.times = min(read, key=lambda each: np.count_nonzero(each.fault))
        is_dated = len(set(self.times.seconds[self.times.fault == 0])) == 1
        self.by_hour = is_dated and set(map(names.hour_named, self.cells)) >= set(range(1, 24))
        self.is_daily = is_dated and not self.by_hour

    def clock(self, is_plain: bool) -> str | None:
        """Adds the clock that the times follow. Returns the sites' zone, if that had to be known."""
        longitude = np.nan_to_num(decimal_of(self.header.first(Layout.longitude)))
        offsets, wall = set(self.times.offset) - {times.NO_OFFSET}, self.times.time[self.times.fault == 0]
        is_standard = is_plain and abs(longitude) < 30 and not self.ask("clock", None)  # as that layout says
        if self.is_daily or is_standard or offsets - {0} or not len(wall):
            return None
        zone = self.ask("timezone")
        first, second = times.clock_offsets(np.sort(wall), ZoneInfo(zone))
        if not first.any() and abs(longitude) > 30:  # The user has named the clock, and not the sites' zone.
            self.keys["timezone"] = "UTC"
            return f"Etc/GMT{-round(longitude / 15):+}"
        if offsets or names.clock_named(str(self.time)):
            return zone
        skips_an_hour = (np.diff(first) > 0).any() and (first >= second).all() and not self.by_hour
        midnights = {-first[0] % DAY, -times.standard_offsets(wall[:1], ZoneInfo(zone))[0] % DAY}
        starts_a_day = wall.min() % DAY in midnights - {0, HOUR}
        is_utc = starts_a_day or names.clock_named(str(self.header.above)) == "UTC"
        seems = self.known.get("clock", "local" if skips_an_hour else "UTC" if is_utc else "standard")
        clock = self.ask("clock", default=seems)
        self.keys["timezone"] = {"standard": None, "local": zone}.get(clock, clock)
        return zone

    def complete(self) -> None:
        """Adds the sites, the values, their units and their flags."""
        flags = self._take(filter(self._is_flag, self.free))
        labels = [name for name in self.free if any(map(_pollutant_in, self.cells[name].unique()[:50]))]
        variable = self._take([*self.known.get("variable", ()), *labels], "variable")
        self._take((name for name in self.free if self._mostly(name, _is_unit)), "unit")
        site = self._take(self._sites(variable), "site")
        numeric = [name for name in self.free if name in self.numeric]
        titles = self._labels(variable[0]) if variable else self._titles(numeric)
        if self.by_hour:
            hours = [name for name in numeric if names.hour_named(name) is not None]
            titles = self._wide("column_per_hour", hours, titles, flags)
        elif variable and (site or _like(numeric, "value") or len(numeric) < 2):
            self.keys["value"] = self._choose("value", _like(numeric, "value") or numeric)
        else:
            others = [name for name in numeric if not names.split_name(name)]
            held = {name: own for name, own in titles.items() if name in POLLUTANTS}
            valued = _like(others, "value")  # One such name among sites may be a town's.
            held = held or {self._pollutant(): valued if len(valued) > (not site) else others}
            first, *rest = held.values()
            if variable or not (site or rest or len(first) < 2 or self._are_alternatives(first)):
                titles = self._wide("column_per_site", numeric if variable else first, held, flags)
            else:
                for name, own in (titles | held).items():
                    self.keys[f"columns.{name}"] = self._choose(f"columns.{name}", own)
                titles = held
        for name in filter(titles.__contains__, POLLUTANTS):
            self._statistic_and_unit(name, titles)
        if flags:
            self._flags(flags)

    def _time(self) -> list[str]:
        """Local times are preferred to those in UTC, and a period's start to its end."""
        named, is_end = _like(self.cells, "time", "hour"), names.WORDS["end"].search
        spelled = [name for name in self.cells if name in named or name not in self.numeric]
        spelled.sort(key=lambda name: (bool(names.clock_named(name)), bool(is_end(name))))
        dates = [name for name in spelled if self._mostly(name, _is_date)]
        clocks = [name for name in _like(spelled, "clock", "hour") if self._mostly(name, _is_clock)]
        fields = [name for field in FIELDS for name in _like(self.cells, field)[:1]]
        if dates and not self.ask("time", None):
            has_hours = any(each.seconds for each in times.stamps_among(self.header.sample(dates[0])))
            found = dates[:1] if has_hours else dates[:1] + clocks[:1]
            self.keys["stamp"] = "end" if is_end(found[-1]) and (has_hours or clocks) else None
            return found
        found = self._columns("time", "", fields if len(fields) > 2 else named[:2] or None)
        if len(found) < 3 and not self._mostly(found[0], _is_date):
            example = " ".join(map(self.header.first, found))
            stated = " ".join(re.findall(r"\b(?:YY|MM|DD|HH)[-YMDHS/.:]*", " ".join(found).upper()))
            stated = re.sub("|".join(DATA["fields"]), lambda field: DATA["fields"][field[0]], stated)
            year_first = guess_datetime_format(example) if re.match(r"\D*\d{4}\D", example) else None
            self.keys["time_format"] = self.ask("time_format", example, stated or year_first)
        return found

    def _sites(self, variable: list[str]) -> list[str]:
        """Best first. A column of any name will do if it tells apart rows that would otherwise repeat."""

        def told_apart(*columns: str) -> int:
            return len(self.cells[[*self.time, *variable, *columns]].drop_duplicates())

        found = list(filter(names.is_id, self.free)) or _like(self.free, "site")
        if not found and (enough := 1.5 * told_apart()) < len(self.cells):
            found = [name for name in self.free[:20] if told_apart(name) > enough]
        return sorted(found, key=lambda name: (-told_apart(name), self.cells[name].nunique()))

    def _titles(self, titles: Iterable[str]) -> Titles:
        found: Titles = {}
        for title in titles:
            variable = self.known.get("names", {}).get(title) or _pollutant_in(title)
            is_other = _like([title], "other_statistic") and not (variable in GASES and self.is_daily)
            if (variable := variable or names.variable_with_unit(title)) and not is_other:
                found.setdefault(variable, []).append(title)
        return found

    def _labels(self, column: str) -> Titles:
        """Of a long table. Where no label is a variable's plain name, the shortest is taken for it."""
        found = self._titles(sorted(self.cells[column].unique()[:200], key=len))
        self.keys |= {f'names."{label}"': name for label, name in self.known.get("names", {}).items()}
        for variable, (label, *_) in found.items():
            if not any(map(names.variable_with_unit, found[variable])) and not self.known:
                self.keys[f'names."{label}"'] = self.ask(f"names.{label}", label, variable)
        return found

    def _wide(self, key: str, columns: list[str], titles: Titles, flags: list[str]) -> Titles:
        """A mapping that names so few columns would fit other tables too, so it names its files."""
        titles = titles or {self._pollutant(): columns}
        self.keys[key] = "variable" in self.keys or next(iter(titles))
        self.keys["files"] = re.sub(r"\d{4,}[\d_-]*", "*", glob.escape(self.header.file))
        used = [*columns, *flags, *self.time, *self.keys.values()]
        unused = [name for name in self.cells if name not in used and self.cells[name].any()]
        self.keys["ignore"] = list(map(glob.escape, unused)) or None
        return titles

    def _pollutant(self) -> str:
        named = _pollutant_in(" ".join([self.header.stem, *map(" ".join, self.header.above)]))
        return named or (self.wanted[0] if len(self.wanted) == 1 else self.ask("pollutant", self.header.file))

    def _choose(self, key: str, columns: list[str]) -> str | list[str]:
        if len(columns) != 1 and not self._are_alternatives(columns):
            named = [name for name in sorted(columns, key=len) if self._titles([name])]
            columns = self._columns(key, ", ".join(columns or self.cells), next(iter(named), None))
        return columns[0] if len(columns) == 1 else columns

    def _columns(self, key: str, subject: str | None, default: object = None) -> list[str]:
        columns = [str(name) for name in np.ravel(self.ask(key, subject, default) or [])]
        if not set(columns) <= set(self.cells) or not (columns or subject is None):
            raise InputError(f"`{key}` must be among its columns: {', '.join(self.cells)[:2000]}")
        return columns

    def _are_alternatives(self, columns: list[str]) -> bool:
        """Whether each row fills one at most."""
        return 1 < len(columns) <= 4 and (self.cells[columns] != "").sum(axis=1).max() == 1

    def _statistic_and_unit(self, name: str, titles: Titles) -> None:
        column = str(np.ravel(self.keys.get(f"columns.{name}", titles[name]))[0])
        title = " ".join([column, *self.header.notes_below(column, self.time[0])])
        if names.WORDS["running"].search(title) and not self.is_daily and not self.by_hour:
            key, hours = f"averaging_hours.{name}", re.search(r"(?<![\d.])(8|24)(?!\d)", title)
            self.keys[key] = self.ask(key, column, hours and int(hours[0]))
        if self.is_daily and name in GASES and not names.hours_averaged(title, name):
            usual = self.known.get("daily_statistic", "official" if set(self.wanted) & {*GASES} else "mean")
            self.keys["daily_statistic"] = self.ask("daily_statistic", default=usual)
        written = names.unit_in(title, name)
        if "unit" in self.keys or (written and conversion(name, written)):
            return
        # A gas whose unit nothing tells is left out (""), unless the user wants it or there is nothing else.
        is_optional = name not in self.wanted and titles.keys() & {*self.wanted, "pm10", "pm25"}
        usual = "ug/m3" if name not in GASES else "" if is_optional else None
        # Those who publish an index give one whole number a day, under the bare name of its pollutant.
        is_bare = self.is_daily and "site" not in self.keys and column in self.cells
        if is_bare and names.variable_named(column) and self.cells[column].str.fullmatch(r"\d*").all():
            usual = None
        written = written or names.unit_in(" ".join(map(" ".join, self.header.above)), name)
        usual = AQI if written == names.INDEX else written or usual
        if unit := self.known.get("units", {}).get(name) or self.ask(f"units.{name}", name, usual):
            self.keys[f"units.{name}"] = unit
        elif not self.keys.pop(f"columns.{name}", None):
            self.keys |= {f'names."{label}"': "" for label in titles[name]}

    def _is_flag(self, name: str) -> bool:
        if self.by_hour and names.hour_named(name) is not None:
            return bool(self._mostly(name, str.isalpha))
        starts_blank = name in self.numeric and not any(self.header.sample(name))
        has_readings = starts_blank and self.cells[name].nunique() > _MOST_FLAGS
        return mapped.holds_flags(self.header, self.header.find(name) or 0) and not has_readings

    def _flags(self, flags: list[str]) -> None:
        is_shared = len(flags) == 1 and "column_per_site" not in self.keys and not _pollutant_in(flags[0])
        self.keys |= {"flag": flags[0]} if is_shared else {"flag_columns": list(map(glob.escape, flags))}
        counts = self.cells[flags].stack().value_counts()
        commonest = set(counts.index[:1]).difference(_like(counts.index, "bad_flag"))
        good = sorted(commonest.union(_like(counts.index, "good_flag")))
        self.keys["valid"] = self.ask("valid", counts.head(_MOST_FLAGS).to_dict(), good or None)

    def _take(self, columns: Iterable[str], key: str = "") -> list[str]:
        """Mark the columns as used. A `key` names only the first, or the one that the user gave."""
        taken = (self._columns(key, None) or list(columns))[:1] if key else list(columns)
        self.keys |= dict(zip([key], taken, strict=False)) if key else {}
        self.free = [name for name in self.free if name not in taken]
        return taken

    def _mostly(self, column: str, test: Callable[[str], object]) -> bool:
        texts = [text for text in self.cells[column].unique()[:40] if not is_empty(text)]
        return 2 * sum(bool(test(text)) for text in texts) > len(texts)


def _like(texts: Iterable[str], *kinds: str) -> list[str]:
    return [text for text in texts if any(re.search(DATA["words"][kind], text, re.I) for kind in kinds)]


def _is_date(text: str) -> bool:
    return bool(times.stamps_among([text]))


def _is_clock(text: str) -> bool:
    """Even an odd spelling counts, or its hours would be taken for sites."""
    return bool(times.clock(text) or re.match(r"[^\w+-]?\d\d?:\d\d(?!.*\d{4})", text))


def _is_unit(text: str) -> bool:
    return conversion("co", text) is not None


def _pollutant_in(title: str) -> str | None:
    """The first pollutant whose name starts a word of the title."""
    found = (names.split_name(title[word.start() : 300]) for word in re.finditer(r"[^\s_-]+", title[:300]))
    return next((each[0] for each in found if each and each[0] in POLLUTANTS), None)
