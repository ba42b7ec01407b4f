"""How a format is described: which columns hold what. One parser follows every description."""

import re
import unicodedata
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, cached_property, lru_cache, partial
from itertools import takewhile
from pkgutil import resolve_name
from typing import Literal, NamedTuple

from airspark.air.data_files import read_data

Column = str | int
"""A position, or a name. `a|b` is whichever is there; a name that ends in `?` may be missing."""


@lru_cache(maxsize=4096)
def key(name: str) -> str:
    """`PM<sub>2.5</sub>`, `PM2_5` and ` pm 2.5` all give `pm25`."""
    text = re.sub(r"</?su[bp]>", "", unicodedata.normalize("NFKC", name).lower()).replace("μ", "u")
    text = re.sub(r"(pm ?10?)[._,]0(?!\d)", r"\1", text)  # PM1.0 is not PM10
    return re.sub(r"[^\w\0]|_", "", text)  # NULs stay, so that UTF-16 read as UTF-8 matches nothing


@dataclass(frozen=True)
class Header:
    """A row of column names, with the rows around it."""

    file: str  # the name of the file, without its folder
    names: Sequence[str]
    above: Sequence[Sequence[str]] = ()
    below: Sequence[Sequence[str]] = ()
    last_line: int = 0  # the data starts after it
    upper: Sequence[str] = ()  # of two header rows, the first

    @cached_property
    def keys(self) -> list[str]:
        return [key(name) for name in self.names]

    @property
    def stem(self) -> str:
        return re.sub(r"(\.[A-Za-z][A-Za-z0-9]{1,6})+$", "", self.file)

    def joined(self) -> "Header":
        """This as the second of two header rows. A blank in the first continues the cell to its left."""
        written = [cell(self.above[-1] if self.above else (), at) for at in range(len(self.names))]
        upper = [next(filter(None, written[at::-1]), "") for at in range(len(written))]
        names = [
            f"{top} {name}".strip() if name else own
            for top, name, own in zip(upper, self.names, written, strict=True)
        ]
        return replace(self, names=names, upper=upper)

    def notes_below(self, column: Column, time: Column) -> list[str]:
        """The column's cells in the rows, such as one of units, that stand between the names and the data."""
        rows = zip(self.sample(column), self.sample(time), strict=True)
        return [text for text, _ in takewhile(lambda row: not re.search(r"\d", row[1]), rows) if text]

    def find(self, column: Column | None) -> int | None:
        if not isinstance(column, str):
            return column
        if column in self.names:
            return self.names.index(column)
        wanted = (key(name) for name in column.split("|"))
        return next((self.keys.index(name) for name in wanted if name and name in self.keys), None)

    def positions(self, columns: Iterable[Column | None]) -> list[int]:
        """Of those of the `columns` that are there."""
        return [index for index in map(self.find, columns) if index is not None]

    def has(self, *columns: Column) -> bool:
        return all(self.find(column) is not None or str(column).endswith("?") for column in columns)

    def starts_with_data(self, time: Column) -> bool:
        """Whether the first row under the names has a time, and so is no row of units or names."""
        return bool(re.search(r"\d", self.first(time)))

    def first(self, column: Column | None) -> str:
        """The column's cell in the first row under the names that is not blank."""
        return next(iter(self.sample(column)), "")

    def sample(self, column: Column | None) -> list[str]:
        """The column's cells in the first rows that are not blank."""
        index = self.find(column)
        return [cell(row, index) for row in self.below if any(map(str.strip, row))]


def cell(row: Sequence[str], index: int | None) -> str:
    return row[index].strip() if index is not None and 0 <= index < len(row) else ""


class Meaning(NamedTuple):
    """What a value is, going by the labels in its row."""

    variable: str
    unit: str | None
    reason: str = ""  # why it is set aside, if a flag marks it invalid
    preference: int = 0  # among one instrument's rows for a time, the lowest (0 to 3) counts
    hours: int | None = None  # of a daily value known to be the day's mean (24) or its highest 1 or 8 hours
    index_of: str = ""  # the standard whose index the value is, in place of a concentration


class Place(NamedTuple):
    site: str
    latitude: str = ""
    longitude: str = ""


@dataclass(frozen=True)
class Channel:
    """A column of values. `meaning` takes a row's `labels`, and may instead say why it is left out."""

    value: Column
    meaning: Callable[..., Meaning | str]
    labels: tuple[Column, ...] = ()
    place: Place | None = None  # where the column, not the row, tells the site
    is_named_by_row: bool = False  # a row names the variable, so an empty cell withdraws that reading
    hour: int | None = None  # where the column tells the hour, which starts then
    # A sensor's value is derived from several columns. `derive` takes their numbers, and a list for notes.
    sources: tuple[Column | None, ...] = ()
    derive: Callable | None = None
    hours: int | None = None  # as in `Meaning`, for those of its rows that turn out to be daily
    is_unstated: bool = False  # nothing says which statistic its daily values are


def as_written(text: str) -> str:
    return unicodedata.normalize("NFC", text).replace("\xa0", " ")


@dataclass(frozen=True)
class Layout:
    """A table's columns, and the conventions of its format."""

    format: str
    time: tuple[Column, ...]  # one column; date and hour; or year, month, day[, hour[, minute]]
    channels: tuple[Channel, ...]
    site: tuple[Column, ...] = ()
    site_id: Callable[..., str] = as_written  # from the `site` columns; empty if they hold none
    only_site: str = ""  # or the one site of a file that has no `site` columns
    ids_are_unique: bool = False  # worldwide, so positions need not be compared
    constant: tuple[tuple[int, str], ...] = ()  # columns that would show a second "site" or "variable"
    is_wide: bool = False  # its channels are sites or hours

    # A period that ends in `?` is only the default, for a table too short to show its own.
    period: Literal["hour", "day", "hour?", "day?"] | None = None
    period_column: Column | None = None  # whose cells say `day` or `24 hour` in the rows of daily values
    stamp: Literal["start", "end"] | None = None
    date_order: str | None = None  # a mapping's is final; a file's dates may overrule a format's usual one
    time_format: str | None = None
    averaging_hours: Mapping[str, int] = field(default_factory=dict)  # of each variable's running means
    # The zone that stamps with no offset follow, if not local standard time; or a function of the site.
    clock: str | Callable[[str], str] | None = None
    needs_zone: bool = False  # its times in UTC say nothing of where its sites are
    zone: Column | None = None  # the site's own zone, by name or in hours
    usual_offset: Callable[[str], int | None] | None = None  # a site's standard time, if its id tells

    instrument: Column | None = None
    name: Column | None = None
    latitude: Column | None = "latitude|lat|site latitude"
    longitude: Column | None = "longitude|lon|lng|long|site longitude"
    area: Column | None = None

    repeats_may_differ: bool = False  # repeats are no conflict, because preferences choose among them
    decimal: str | None = None
    missing: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()  # for the user

    def required(self) -> list[Column]:
        labelled = [column for channel in self.channels for column in (channel.value, *channel.labels)]
        return [*self.time, *self.site, *labelled]

    def fits(self, header: Header) -> bool:
        return bool(self.channels) and header.has(*self.required())

    def columns(self, header: Header) -> list[int]:
        """The positions of all the columns that are read."""
        about_site = self.zone, self.name, self.latitude, self.longitude, self.area
        sources = [column for channel in self.channels for column in channel.sources]
        optional = [*about_site, self.period_column, self.instrument, *dict(self.constant), *sources]
        return sorted(set(header.positions([*self.required(), *optional])))


@cache
def published_layouts() -> dict[str, Layout]:
    """Those in formats/layouts.toml, which describes its keys."""
    layouts: dict[str, Layout] = {}
    for name, table in read_data("readers/formats/layouts.toml").items():
        like, fields = table.pop("like", None), _fields(table)
        layouts[name] = replace(layouts[like], **fields) if like else Layout(**fields)
    return layouts


def _fields(table: dict) -> dict:
    fields: dict = {name: tuple(value) if isinstance(value, list) else value for name, value in table.items()}
    if "channels" in table:
        fields["channels"] = tuple(Channel(**_fields(each)) for each in table["channels"])
    for name in table.keys() & {"meaning", "site_id", "usual_offset"}:
        function, *arguments = table[name].split()
        fields[name] = partial(resolve_name(f"airspark.readers.formats.publishers:{function}"), *arguments)
    return fields
