"""Quality control: each row of a table is kept, a duplicate, or rejected for a reason."""

import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from airspark.air.resolve import SET_ASIDE
from airspark.air.units import Conversion, conversion, daily_column, impossible
from airspark.readers import reasons
from airspark.readers.cells import Batch, Numbers, decimal_of
from airspark.readers.layout import Channel, Layout, Meaning
from airspark.readers.reasons import CODE, LINES_KEPT, REASONS, Rejection, RowCounts
from airspark.readers.rows import PREFERENCES, UNDECODED, Rows

# The positions of the columns that `unpivot` adds are negative, so that they are not those of the file's.
KEY, VALUE, MEANING, FIRST_LABEL = -1, -2, -3, -4
REPEAT_WINDOW = 4_000_000  # a repeat further apart than this many rows counts once, but is reported as kept
_MISSHAPEN = (reasons.TOO_FEW_CELLS, reasons.TOO_MANY_CELLS)
_MIX = np.array([0x9E3779B97F4A7C15, 0xC2B2AE3D27D4EB4F, 0x165667B19E3779F9], np.uint64).view(np.int64)


def long_layout(layout: Layout) -> Layout:
    """The layout of the batches that `unpivot` gives."""
    first, meanings = layout.channels[0], list(dict.fromkeys(each.meaning for each in layout.channels))
    labels = (*range(FIRST_LABEL, FIRST_LABEL - len(first.labels), -1), MEANING)
    channel = replace(
        first, value=VALUE, meaning=lambda *own: meanings[int(own[-1])](*own[:-1]), labels=labels
    )
    if first.hour is None:
        return replace(layout, channels=(replace(channel, place=None),), site=(KEY,))
    return replace(layout, channels=(channel,), time=(*layout.time, KEY))


def unpivot(batch: Batch, channels: Sequence[Channel]) -> Batch:
    """The batch's rows once for each channel, with that channel's site or hour, value and labels."""

    def stacked(positions: Sequence[int | None]) -> pa.Array:
        arrays = [pa.nulls(batch.size, pa.string()) if at is None else batch.columns[at] for at in positions]
        mixed = len({array.type for array in arrays}) > 1
        return pa.concat_arrays([array.cast(pa.string()) for array in arrays] if mixed else arrays)

    def repeated(cells: Sequence[object]) -> pa.Array:
        return pa.array(cells).take(np.repeat(np.arange(len(channels)), batch.size))

    values = batch.header.positions(channel.value for channel in channels)
    labels = [[batch.header.find(label) for label in channel.labels] for channel in channels]
    shared = batch.columns.keys() - {*values, *(at for own in labels for at in own)}
    numbers = {meaning: at for at, meaning in enumerate(dict.fromkeys(each.meaning for each in channels))}
    columns = {at: stacked([at] * len(channels)) for at in shared}
    columns |= {FIRST_LABEL - at: stacked(own) for at, own in enumerate(zip(*labels, strict=True))}
    keys = [each.place.site if each.place and each.hour is None else each.hour for each in channels]
    columns[KEY] = repeated(keys)
    columns |= {VALUE: stacked(values), MEANING: repeated([numbers[each.meaning] for each in channels])}
    starts = range(0, batch.size * len(channels), batch.size)
    misshapen = {start + row: fault for row, fault in batch.misshapen.items() for start in starts}
    lines = np.tile(batch.lines, len(channels))
    return Batch(batch.header, columns, lines, batch.last_line, misshapen, wide=batch)


@dataclass(frozen=True)
class Values:
    """What one channel gives for one stored column."""

    column: str
    channel: Channel
    rows: np.ndarray  # by row, or one for all: whether the row holds this column
    values: np.ndarray
    preference: np.ndarray  # by row, or one for all
    daily: bool = False  # then its rows are days, whatever their stamps say


@dataclass(frozen=True)
class CheckedChannel:
    values: list[Values]
    fault: np.ndarray  # by row: the code of the reason that its value is not kept
    subject: np.ndarray  # by row, or one for all: a number for the site and column that it is of


def check_channel(batch: Batch, channel: Channel, numbers: Numbers, missing: Sequence[str]) -> CheckedChannel:
    """Labels are interpreted once for each distinct combination."""
    codes, labels = batch.distinct(*channel.labels)
    meanings = [channel.meaning(*label) for label in labels]
    targets, objections = zip(*map(_target, meanings), strict=True)

    def by_row(values: Sequence[int], dtype: type) -> np.ndarray:
        return np.array(values, dtype)[codes if len(set(values)) > 1 else 0]

    label_fault = by_row([CODE[reason] for reason in objections], np.uint8)
    coded = _has_missing_code(batch, channel, numbers, missing) if missing else None
    preference = by_row([0 if isinstance(meaning, str) else meaning.preference for meaning in meanings], int)
    found, fault = [], np.broadcast_to(label_fault, len(codes))
    for target in filter(None, dict.fromkeys(targets)):
        values, faults = _check(numbers, target, label_fault, coded)
        # An empty cell in a variable's own column may be a placeholder, so it is not marked invalid.
        stated = faults > (0 if channel.is_named_by_row else CODE[reasons.NO_VALUE])
        rows = by_row([target == other for other in targets], bool)
        fault = faults if rows.all() else np.where(rows, faults, fault)
        values = np.where(stated, SET_ASIDE, values) if stated.any() else values
        found.append(Values(target.column, channel, rows, values, preference))
    subjects = [1 + zlib.crc32(f"{channel.place}{target and target.column}".encode()) for target in targets]
    return CheckedChannel(found, fault, by_row(subjects, np.int64))


def _target(meaning: Meaning | str) -> tuple[Conversion | None, str]:
    """Where a value is stored, if anywhere, and any reason in its labels to set it aside."""
    if isinstance(meaning, str):
        return None, meaning
    target, reason = conversion(meaning.variable, meaning.unit), meaning.reason
    if target is None:
        # The row must still replace earlier ones, because publishers leave a withdrawn value's unit empty.
        target = conversion(meaning.variable, "ppb") or Conversion(meaning.variable)
        reason = reason or (reasons.GARBLED if UNDECODED in (meaning.unit or "") else reasons.UNKNOWN_UNIT)
    column = daily_column(target.column, meaning.hours)
    return replace(target, column=column, index_of=meaning.index_of), reason


def _check(
    numbers: Numbers, target: Conversion, label_fault: np.ndarray, coded: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray]:
    """Converted values, and the fault of each."""
    if target.column == "wind_direction":
        numbers = numbers.with_compass_points()
    values = target.apply(numbers.values)
    empty = np.isnan(values)
    fault = empty * np.uint8(CODE[reasons.NO_VALUE])
    fault[impossible(target.column, values)] = CODE[reasons.IMPOSSIBLE]
    if numbers.fault.any():
        np.copyto(fault, numbers.fault, where=numbers.fault > 0, casting="unsafe")
    if coded is not None:
        fault[coded] = CODE[reasons.MISSING_CODE]
    if label_fault.any():
        has_value = ~empty if coded is None else ~empty & ~coded
        applies = (label_fault == CODE[reasons.FLAGGED]) | ((label_fault > 0) & has_value)
        np.copyto(fault, label_fault, where=applies)
    return values, fault


def _has_missing_code(batch: Batch, channel: Channel, numbers: Numbers, missing: Sequence[str]) -> np.ndarray:
    codes, texts = batch.distinct(channel.value)
    spelled = np.array([text in missing for (text,) in texts])[codes]
    return spelled | np.isin(numbers.values, [decimal_of(text) for text in missing]) & (numbers.fault == 0)


class RowValidator:
    """A row is kept if any of its values is. Otherwise its most serious fault is its reason."""

    def __init__(self, totals: RowCounts, layout: Layout, member: str) -> None:
        self.totals, self.layout, self.member = totals, layout, member
        self._keys: list[np.ndarray] = []
        self._contents: list[np.ndarray] = []

    def add(
        self, batch: Batch, rows: Rows, numbers: Sequence[Numbers], checked: Sequence[CheckedChannel]
    ) -> None:
        subject = np.zeros(batch.size, np.int64)  # of the row's first value to be kept
        for found in reversed(checked):
            choice = 0 if self.layout.repeats_may_differ or not found.values else found.values[0].preference
            np.copyto(subject, found.subject + choice, where=found.fault == 0)
        usable = rows.fault == 0
        kept = usable & (subject != 0)
        self.totals.kept += int(kept.sum())
        self.totals.read += int(usable.sum())
        self._reject_rows(batch, rows)
        self._reject_values(batch, checked, usable, usable & ~kept)
        sites = np.array([zlib.crc32(site.encode()) for site in rows.sites], np.int64) * _MIX[0]
        keys = sites[rows.site] + subject * _MIX[1] + rows.instrument // PREFERENCES * _MIX[2]
        self._keys.append((keys + rows.time - rows.offset + rows.daily)[kept])
        contents = np.zeros_like(keys)
        for column in numbers:
            contents *= _MIX[0]
            contents += column.values.view(np.int64)
        self._contents.append(contents[kept])
        if sum(map(len, self._keys)) >= REPEAT_WINDOW:
            self.count_duplicates()

    def count_duplicates(self) -> None:
        """Count as duplicates the kept rows that repeat another's site, time, instrument and variable."""
        if not self._keys:
            return
        keys, contents = np.concatenate(self._keys), self._contents
        self._keys, self._contents = [], []
        repeats = _repeats(keys)
        self.totals.duplicate += repeats
        self.totals.kept -= repeats
        if repeats and not self.layout.repeats_may_differ:
            self.totals.conflicting += repeats - _repeats(keys + np.concatenate(contents))

    def _reject_rows(self, batch: Batch, rows: Rows) -> None:
        shown = {reasons.GARBLED: self.layout.site, reasons.BAD_ZONE: (self.layout.zone,)}
        for reason, at in _by_reason(rows.fault):
            if reason == reasons.NOT_DATA:
                codes, texts = batch.whole_rows(at)
                at = at[np.array([any(text) for text in texts])[codes]]
            if len(at):
                self.totals.read += len(at)
                named = () if reason == reasons.NO_SITE else shown.get(reason, self.layout.time)
                misshapen = batch.misshapen[at[0]][1] if reason in _MISSHAPEN else ""
                example = misshapen or batch.text(at[0], *named) or batch.text(at[0], *batch.columns)
                self._reject(batch, reason, at, len(at), example)

    def _reject_values(
        self, batch: Batch, checked: Sequence[CheckedChannel], usable: np.ndarray, lost: np.ndarray
    ) -> None:
        worst = np.maximum.reduce([found.fault for found in checked])
        for channel, found in zip(self.layout.channels, checked, strict=True):
            decides = lost & (found.fault == worst)
            lost = lost & ~decides
            told = decides | (usable & (found.fault > CODE[reasons.OTHER_STATISTIC]))
            for reason, at in _by_reason(found.fault * told):
                example = batch.text(at[0], channel.value, *(at for at in channel.labels if at != MEANING))
                self._reject(batch, reason, at, int(decides[at].sum()), example)

    def _reject(self, batch: Batch, reason: str, at: np.ndarray, rows: int, example: str) -> None:
        lines = batch.lines[at[:LINES_KEPT]].tolist()
        found = Rejection(rows=rows, values=len(at) - rows, lines=lines, example=example, member=self.member)
        self.totals.reject(reason, found)


def _repeats(keys: np.ndarray) -> int:
    ordered = np.sort(keys)
    return int((ordered[1:] == ordered[:-1]).sum())


def _by_reason(codes: np.ndarray) -> Iterator[tuple[str, np.ndarray]]:
    rows = np.flatnonzero(codes)
    for code in np.flatnonzero(np.bincount(codes[rows])):
        yield REASONS[code], rows[codes[rows] == code]
