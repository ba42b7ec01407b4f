"""Reading the text in cells. Python handles each distinct text only once, which keeps it fast."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from math import isnan

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from airspark.errors import InputError
from airspark.readers import reasons
from airspark.readers.layout import Column, Header, as_written
from airspark.readers.reasons import CODE

_EMPTY = re.compile(
    r"[-.?\u2013\u2014*]*|#?n/?a|n\.a\.|nan|null|none|no ?data|missing|calm|vrb|\\n", re.IGNORECASE
)
_NUMBER = r"[+-]?(?:(?:[1-9]\d{{0,2}}(?:[{group} ']\d{{3}})+|\d+)(?:{mark}\d*)?|{mark}\d+)(?:[eE][+-]?\d+)?"
_WITH_POINT = re.compile(_NUMBER.format(mark=r"\.", group=","), re.ASCII)
_WITH_COMMA = re.compile(_NUMBER.format(mark=",", group="."), re.ASCII)

_COMPASS = "N NNE NE ENE E ESE SE SSE S SSW SW WSW W WNW NW NNW"
DEGREES = {point: 22.5 * index for index, point in enumerate(_COMPASS.split())}


@dataclass(frozen=True)
class Batch:
    """Some rows of a table. Columns are held by position, and asked for by name, as in `Header`."""

    header: Header
    columns: dict[int, pa.Array]
    lines: np.ndarray  # the line on which each row starts
    last_line: int = 0
    misshapen: dict[int, tuple[str, str]] = field(default_factory=dict)  # by row, the reason and the text
    wide: "Batch | None" = None  # the batch whose rows this one repeats, once for each site or hour

    @property
    def size(self) -> int:
        return len(self.lines)

    def column(self, column: Column | None) -> pa.Array | None:
        index = self.header.find(column)
        return None if index is None else self.columns[index]

    def distinct(self, *columns: Column | None) -> tuple[np.ndarray, list[tuple[str, ...]]]:
        return distinct([self.column(column) for column in columns], self.size)

    def whole_rows(self, rows: np.ndarray) -> tuple[np.ndarray, list[tuple[str, ...]]]:
        """`distinct`, over all the cells of a few rows."""
        batch = self.wide or self
        return distinct([column.take(rows % batch.size) for column in batch.columns.values()], len(rows))

    def text(self, row: int, *columns: Column | None) -> str:
        arrays = [array.slice(row, 1) for array in map(self.column, columns) if array is not None]
        return " ".join(filter(None, distinct(arrays, 1)[1][0]))

    def texts(self, column: Column) -> list[str]:
        """Each row's trimmed cell; all empty if there is no such column."""
        codes, texts = self.distinct(column)
        written = [as_written(text) for (text,) in texts]
        return [written[code] for code in codes]

    def refuse(self, rows: np.ndarray | Sequence[bool], column: Column, reason: str, *labels: Column) -> None:
        """Name the first of the `rows` that is true, if any is."""
        for row in np.flatnonzero(rows)[:1]:
            raise InputError(f"line {self.lines[row]} ({self.text(row, column, *labels)!r}): {reason}")


def distinct(columns: Sequence[pa.Array | None], size: int) -> tuple[np.ndarray, list[tuple[str, ...]]]:
    """Each row's code, and the trimmed texts that each code stands for. A missing column is empty."""
    codes = np.zeros(size, np.intp)
    texts: list[tuple[str, ...]] = [()]
    for column in columns:
        if column is None:
            texts = [(*known, "") for known in texts]
            continue
        encoded = pc.dictionary_encode(column, null_encoding="encode")
        own = encoded.indices.to_numpy().astype(np.intp)
        written = encoded.dictionary.cast(pa.string()).to_pylist()
        cells = [(text or "").strip(" \t\n\xa0\0") for text in written]
        if len(texts) == 1:
            codes, texts = own, [(*texts[0], text) for text in cells]
        else:
            codes, pairs = pd.factorize(codes * len(cells) + own)
            texts = [(*texts[pair // len(cells)], cells[pair % len(cells)]) for pair in pairs.tolist()]
    return codes, texts


def is_empty(text: str) -> bool:
    return _EMPTY.fullmatch(text) is not None


@lru_cache(maxsize=1 << 16)
def readings_of(text: str) -> tuple[float | None, float | None]:
    """What a cell means with a decimal point, and with a decimal comma; NaN if it is empty."""
    text = unicodedata.normalize("NFKC", text).replace("\u2212", "-")
    if is_empty(text):
        return np.nan, np.nan
    point = float(re.sub("[, ']", "", text)) if _WITH_POINT.fullmatch(text) else None
    comma = float(re.sub("[. ']", "", text).replace(",", ".")) if _WITH_COMMA.fullmatch(text) else None
    return point, comma


def is_word(text: str) -> bool:
    return readings_of(text) == (None, None)


def decimal_of(text: str) -> float:
    """A number too small to have thousands, such as a coordinate; NaN if it is none."""
    value = readings_of(text.replace(",", "."))[0]
    return np.nan if value is None else value


def whole(text: str) -> str:
    """The digits of a code that a spreadsheet took for a number: `42401.0`, `42,401`, `4.2401E+04`."""
    if text.isascii() and text.isdigit():
        return text
    wholes = [value for value in readings_of(text) if value is not None and value.is_integer()]
    grouped = re.fullmatch(r"[1-9]\d{0,2}([.,]\d{3})+", text)
    return str(int(max(wholes) if grouped else wholes[0])) if wholes else text


@dataclass(frozen=True)
class Numbers:
    """A column's values, NaN where it has none. A compass point is unreadable, but has its degrees."""

    values: np.ndarray
    fault: np.ndarray  # by row, or one for all: the code of the reason that a cell is no number

    def with_compass_points(self) -> "Numbers":
        return Numbers(self.values, self.fault * np.isnan(self.values)) if self.fault.any() else self


class NumberReader:
    """Reads one table's numbers.

    `1,234` means what the table's other values show; failing that, what `decimal` says or `hints` show.
    """

    def __init__(self, delimiter: str, decimal: str | None, hints: Iterable[str] = ()) -> None:
        self.points_are_usual = delimiter != ";" and decimal != ","
        self.fallback = decimal or only(_marks(hints))
        self.marks: set[str] = set()

    def read(self, columns: Sequence[pa.Array]) -> list[Numbers]:
        cast = [self._cast(column) for column in columns]
        spelled = {at: distinct([each], len(each)) for at, each in enumerate(columns) if cast[at] is None}
        self.marks |= _marks(text for _, texts in spelled.values() for (text,) in texts)
        types = [each.type for at, each in enumerate(columns) if at not in spelled]
        if "," in self.marks and pa.string() in types:
            return self.read(columns)  # with decimal commas about, a point may mark thousands
        fractions = (np.modf(each)[0].any(where=np.isfinite(each)) for each in cast if each is not None)
        if spelled and not self.marks and any(fractions):
            self.marks.add(".")
        return [
            self._parse(*spelled[index]) if values is None else Numbers(values, np.zeros((), np.uint8))
            for index, values in enumerate(cast)
        ]

    def _cast(self, column: pa.Array) -> np.ndarray | None:
        """Convert typed columns, or text of plain numbers, with Arrow; None for any other column."""
        if pa.types.is_float32(column.type):
            column = column.cast(pa.string())  # widened directly, 9.2 would become 9.1999998
        elif pa.types.is_string(column.type) and ("," in self.marks or not self.points_are_usual):
            return None
        try:
            column[:64].cast(pa.float64())  # a trial, since a long failing cast is slow
            return column.cast(pa.float64()).to_numpy(zero_copy_only=False)
        except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
            return None

    def _parse(self, codes: np.ndarray, texts: Sequence[tuple[str, ...]]) -> Numbers:
        mark = only(self.marks) or self.fallback
        values, faults = np.array([self._number(text, mark) for (text,) in texts]).reshape(-1, 2).T
        return Numbers(values[codes], faults.astype(np.uint8)[codes])

    def _number(self, text: str, mark: str | None) -> tuple[float, int]:
        point, comma = readings_of(text)
        if point is None:
            return (
                (DEGREES.get(text.upper(), np.nan), CODE[reasons.BAD_NUMBER]) if comma is None else (comma, 0)
            )
        if comma in (None, point) or isnan(point) or mark or (self.points_are_usual and "," not in text):
            return comma if mark == "," and comma is not None else point, 0
        return np.nan, CODE[reasons.AMBIGUOUS_NUMBER]


def _marks(texts: Iterable[str]) -> set[str]:
    """The decimal marks of the numbers that can be read in one way only."""
    return {
        "," if point is None else "."
        for point, comma in map(readings_of, texts)
        if (point is None) != (comma is None)
    }


def only(marks: set[str]) -> str | None:
    return next(iter(marks)) if len(marks) == 1 else None
