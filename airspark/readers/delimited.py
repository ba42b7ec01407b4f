"""Delimited text, a block of lines at a time."""

import csv
import io
import posixpath
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.csv as arrow_csv

from airspark.errors import InputError
from airspark.readers import reasons, sources
from airspark.readers.cells import Batch, readings_of
from airspark.readers.layout import Header

DELIMITERS = ",;\t|"
TITLE_ROWS = 60  # at most this many rows stand above the header
MAX_LINE = 1 << 20
BLOCK = 4 << 20
SAMPLE_BLOCK = 1 << 16


class DelimitedTable:
    """Text whose header is found among its first rows.

    A `piece` stands for the lines that start within those bytes; in a later piece they count from 1.
    """

    def __init__(
        self,
        name: str,
        file: IO[bytes],
        limit: int,
        piece: tuple[int, int] | None = None,
        sheet: str | None = None,
    ) -> None:
        self.file_name, self.name = posixpath.basename(name), f"{name}, sheet {sheet}" if sheet else name
        self.file, self.limit, self.piece, self.sheet = file, limit, piece, sheet
        self.delimiter, self.encoding, self.is_spaced = ",", "utf-8", False

    def headers(self, encoding: str) -> Iterator[Header]:
        """Each row that might be the header, from the top."""
        self.encoding = "utf-8" if self.sheet else encoding
        lines = next(self._blocks(self.file, 0, 1 << 16), "").split("\n")[: TITLE_ROWS + 40]
        if not any(line.strip() for line in lines):
            return
        self.delimiter = max(DELIMITERS, key=lambda delimiter: _regularity(lines, delimiter))
        reader = _split([line + "\n" for line in lines], self.delimiter)
        rows, ends = zip(*((row, reader.line_num) for row in reader), strict=True)
        for index, row in enumerate(rows[:TITLE_ROWS]):
            if len(row) > 1:
                self.is_spaced = lines[ends[index] - 1].count(f"{self.delimiter} ") >= len(row) - 1
                names = [name.strip() for name in row]
                yield Header(self.file_name, names, rows[:index], rows[index + 1 :], ends[index])

    def batches(
        self, header: Header, columns: Sequence[int], sample: bool = False, numeric: Collection[int] = ()
    ) -> Iterator[Batch]:
        """The rows under `header`. A `sample` starts small, at the top, and may be left unfinished.

        `numeric` columns come as numbers for as long as they hold nothing else.
        """
        file, skipped = self.file, header.last_line
        if self.piece and not sample:
            file, skipped = _lines_within(self.file, *self.piece), 0 if self.piece[0] else skipped
        widths = Counter(len(row) for row in header.below if len(row) > 1)
        width = max(widths.most_common(1)[0][0] if widths else 0, max(columns) + 1)
        line = skipped + 1
        for block in self._blocks(file, skipped, SAMPLE_BLOCK if sample else BLOCK):
            batch = self._parse(block, line, width, header, columns, numeric) if numeric else None
            if batch is None:  # one odd number suggests more, so later blocks are read as text too
                batch, numeric = self._parse(block, line, width, header, columns, ()), ()
            batch = batch or self._parse_ragged(block, line, header, columns)
            line = batch.last_line + 1
            yield batch

    def _blocks(self, file: IO[bytes], skipped: int, size: int) -> Iterator[str]:
        file.seek(0)
        encoding = "utf-8-sig" if self.encoding == "utf-8" else self.encoding
        text = io.TextIOWrapper(file, encoding, errors="replace")
        try:
            for _ in range(skipped):
                text.readline(MAX_LINE)
            while block := text.read(size):
                yield block + _rest_of_row(text, block)
                sources.check_size(file.tell(), self.limit, "its unpacked size")
        finally:
            if not file.closed:
                text.detach()

    def _parse(
        self,
        block: str,
        line: int,
        width: int,
        header: Header,
        columns: Sequence[int],
        numeric: Collection[int],
    ) -> Batch | None:
        """Parse with Arrow, which is fast but needs regular rows; None if the block has others."""
        if self.is_spaced and '"' in block:  # Arrow takes a quote after a space as text
            return None
        content, unnamed = block.encode(), range(len(header.names), width)
        types = {str(at): pa.float64() if at in numeric else pa.string() for at in (*columns, *unnamed)}
        names = [str(index) for index in range(width)]
        try:
            table = arrow_csv.read_csv(
                pa.BufferReader(content),
                arrow_csv.ReadOptions(column_names=names, use_threads=False, block_size=len(content) + 1),
                arrow_csv.ParseOptions(delimiter=self.delimiter, ignore_empty_lines=False),
                arrow_csv.ConvertOptions(
                    check_utf8=False,
                    column_types=types,
                    include_columns=list(types),
                    null_values=[""],
                    strings_can_be_null=True,
                ),
            )
        except pa.ArrowInvalid:
            return None
        has_breaks = '"' in block and len(table) != block.count("\n") + (not block.endswith("\n"))
        if has_breaks or any(table[str(at)].null_count < len(table) for at in unnamed):
            return None
        arrays = {index: table[str(index)].chunk(0) for index in columns}
        return Batch(header, arrays, np.arange(line, line + len(table)), line + len(table) - 1)

    def _parse_ragged(self, block: str, line: int, header: Header, columns: Sequence[int]) -> Batch:
        """Parse in Python a block with a footer, short or long rows, or cells of several lines."""
        reader = _split(io.StringIO(block), self.delimiter)
        rows, starts, misshapen, named, last = [], [line], {}, len(header.names), max(columns)
        full = [row for row in header.below if len(row) >= named]
        worded = [
            at for at in range(named) if full and all(readings_of(row[at]) == (None, None) for row in full)
        ]
        for index, row in enumerate(reader):
            has_breaks = line + reader.line_num > starts[-1] + 1
            if has_breaks and any(text.count(self.delimiter) >= named - 1 for text in row if "\n" in text):
                raise InputError(f"a quote that opens on line {starts[-1]} is not closed")
            if len(row) > named and "".join(row[named:]).strip():
                misshapen[index] = reasons.TOO_MANY_CELLS, self.delimiter.join(row)
            # A short row may have lost any cell, so it is kept only if its used columns look unshifted.
            elif len(row) <= last or (
                len(row) < named and any(_is_number(row[at]) for at in worded if at < len(row))
            ):
                misshapen[index] = reasons.TOO_FEW_CELLS, self.delimiter.join(row)
            rows.append(tuple(row) + ("",) * (named - len(row)))
            starts.append(line + reader.line_num)
        arrays = {at: pa.array([row[at] or None for row in rows], pa.string()) for at in columns}
        return Batch(header, arrays, np.array(starts[:-1]), starts[-1] - 1, misshapen)


def _is_number(text: str) -> bool:
    return text[-1:].isdigit() and readings_of(text) != (None, None)


def _split(lines: Iterator[str] | Sequence[str], delimiter: str) -> Any:
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=True)


def _regularity(lines: Sequence[str], delimiter: str) -> tuple[int, int]:
    """How many rows split into the commonest number of cells, and that number."""
    rows = [row for row in _split(lines, delimiter) if len(row) > 1] if delimiter in "".join(lines) else []
    width, count = Counter(map(len, rows)).most_common(1)[0] if rows else (0, 0)
    return count, width


def _rest_of_row(text: IO[str], block: str) -> str:
    """What completes the block's last row, which may have line breaks inside quotes."""
    rest = text.readline(MAX_LINE)
    if len(rest) == MAX_LINE:
        raise InputError(f"a line is longer than {MAX_LINE:,} characters")
    inside_quotes = (('"' in block and block.count('"')) + rest.count('"')) % 2
    for _ in range(100 * inside_quotes):
        rest += (more := text.readline(MAX_LINE))
        if more.count('"') % 2:
            break
    return rest


def _lines_within(file: IO[bytes], start: int, end: int) -> IO[bytes]:
    edges = []
    for edge in (start, end):
        file.seek(max(edge - 1, 0))
        edges.append(edge and edge - 1 + len(file.readline()))
    file.seek(edges[0])
    return io.BytesIO(file.read(edges[1] - edges[0]))
