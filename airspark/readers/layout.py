"""How a format is described: which columns hold what. One parser follows every description."""

import unicodedata
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from airspark.readers.header import Column, Header


class Meaning(NamedTuple):
    """What a value is, going by the labels in its row."""

    variable: str
    unit: str | None
    reason: str = ""  # why it is set aside, if a flag marks it invalid
    preference: int = 0  # among one instrument's rows for a time, the lowest (0 to 3) counts
    hours: int | None = None  # of a daily value known to be the day's mean (24) or its highest 1 or 8 hours


class Place(NamedTuple):
    site: str
    latitude: str = ""
    longitude: str = ""


class Correction(NamedTuple):
    """From a sensor's estimate and its humidity to a concentration."""

    formula: Callable[[np.ndarray, np.ndarray], np.ndarray]
    humidity: Column
    assumed_humidity: float


@dataclass(frozen=True)
class Channel:
    """A column of values. `meaning` takes a row's `labels`, and may instead say why it is left out."""

    value: Column
    meaning: Callable[..., Meaning | str]
    labels: tuple[Column, ...] = ()
    place: Place | None = None  # where the column, not the row, tells the site
    is_named_by_row: bool = False  # a row names the variable, so an empty cell withdraws that reading
    hour: int | None = None  # where the column tells the hour, which starts then
    twin: Column | None = None  # a second sensor's column, to be averaged with this one
    correction: Correction | None = None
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
    ids_are_unique: bool = False  # worldwide, so positions need not be compared
    constant: tuple[tuple[int, str], ...] = ()  # columns that would show a second "site" or "variable"
    is_wide: bool = False  # its channels are sites or hours

    # A period that ends in `?` is only the default, for a table too short to show its own.
    period: Literal["hour", "day", "hour?", "day?"] | None = None
    period_column: Column | None = None  # whose cells say `day` or `24 hour` in the rows of daily values
    stamp: Literal["start", "end"] | None = None
    date_order: str | None = None  # the format's usual one, which a file's dates may overrule
    order_is_given: bool = False  # by the user, so nothing overrules it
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
        optional = (
            self.period_column,
            self.zone,
            self.instrument,
            self.name,
            self.latitude,
            self.longitude,
            self.area,
            *dict(self.constant),
            *(channel.twin for channel in self.channels),
            *(channel.correction.humidity for channel in self.channels if channel.correction),
        )
        return sorted(set(header.positions([*self.required(), *optional])))
