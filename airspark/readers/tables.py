"""The tables in a file: delimited text, Parquet, a workbook's sheets, or an archive of those."""

import csv
import io
import lzma
import posixpath
import zipfile
import zlib
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from datetime import date, datetime, time, timedelta
from itertools import islice
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.csv as arrow_csv
import pyarrow.parquet as pq
from fsspec.compression import compr
from fsspec.utils import infer_compression

from airspark.errors import InputError
from airspark.readers import reasons, sources
from airspark.readers.cells import Batch, distinct, is_word
from airspark.readers.layout import Header

DELIMITERS = ",;\t|"
TITLE_ROWS = 60  # at most this many rows stand above the header
MAX_LINE = 1 << 20
BLOCK = 4 << 20
SAMPLE_BLOCK = 1 << 16
BATCH_ROWS = 250_000
READ_AHEAD = 1 << 17  # what a decompressor may have taken from its file, and not yet unpacked
MAX_WORKBOOK_BYTES = sources.GIGABYTE  # unpacked; a sheet is read whole
_SIGNATURES = {b"PK\3\4": ".zip", b"PAR1": ".parquet", b"\x1f\x8b": ".gz", b"\xd0\xcf\x11\xe0": ".xls"}
_DAMAGE = (
    OSError,
    EOFError,
    UnicodeError,
    csv.Error,
    pa.ArrowException,
    zipfile.BadZipFile,
    zlib.error,
    lzma.LZMAError,
)

Piece = tuple[int, int] | None  # the bytes of a file that one task reads; None for all


class DelimitedTable:
    """Text whose header is found among its first rows.

    A `piece` stands for the lines that start within those bytes; in a later piece they count from 1.
    """

    def __init__(self, name: str, file: IO[bytes], limit: int, piece: Piece = None, sheet: str = "") -> None:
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
                sources.check_size(file.tell(), self.limit)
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
        worded = [at for at in range(named) if full and all(is_word(row[at]) for row in full)]
        for index, row in enumerate(reader):
            has_breaks = line + reader.line_num > starts[-1] + 1
            if has_breaks and any(text.count(self.delimiter) >= named - 1 for text in row if "\n" in text):
                raise InputError(f"a quote that opens on line {starts[-1]} is not closed")
            if len(row) > named and "".join(row[named:]).strip():
                misshapen[index] = reasons.TOO_MANY_CELLS, self.delimiter.join(row)
            # A short row may have lost any cell, so it is kept only if its used columns look unshifted.
            elif len(row) <= last or (len(row) < named and _is_shifted(row, worded)):
                misshapen[index] = reasons.TOO_FEW_CELLS, self.delimiter.join(row)
            rows.append(tuple(row) + ("",) * (named - len(row)))
            starts.append(line + reader.line_num)
        arrays = {at: pa.array([row[at] or None for row in rows], pa.string()) for at in columns}
        return Batch(header, arrays, np.array(starts[:-1]), starts[-1] - 1, misshapen)


class ArrowTable:
    """Typed columns, from Parquet or from memory, with the methods of `DelimitedTable`."""

    delimiter = ","

    def __init__(self, name: str, content: pq.ParquetFile | pa.Table) -> None:
        self.name, self.content = name, content
        self.names = (content.schema if isinstance(content, pa.Table) else content.schema_arrow).names

    def headers(self, encoding: str) -> Iterator[Header]:
        first = (row for batch in islice(self._read(self.names, 1), 1) for row in batch.to_pylist())
        below = [[_text(row[name]) for name in self.names] for row in first]
        yield Header(posixpath.basename(self.name), self.names, below=below)

    def batches(
        self, header: Header, columns: Sequence[int], sample: bool = False, numeric: Collection[int] = ()
    ) -> Iterator[Batch]:
        line = 0
        for batch in filter(len, self._read([self.names[index] for index in columns], BATCH_ROWS)):
            lines, line = line + 1 + np.arange(len(batch)), line + len(batch)
            yield Batch(header, {index: _plain(batch[self.names[index]]) for index in columns}, lines, line)

    def _read(self, names: Sequence[str], rows: int) -> Iterator[pa.RecordBatch]:
        if isinstance(self.content, pa.Table):
            return iter(self.content.select(names).to_reader(rows))
        batches = self.content.iter_batches(rows, columns=names, use_threads=False)
        if b"org.apache.spark.version" not in (self.content.metadata.metadata or {}):
            return batches
        # Spark writes a `timestamp` as INT96, which is in UTC and does not say so.
        in_utc = {column.path for column in self.content.schema if column.physical_type == "INT96"}
        fields = [self.content.schema_arrow.field(name) for name in names]
        instant = pa.timestamp("ns", "UTC")
        schema = pa.schema(each.with_type(instant) if each.name in in_utc else each for each in fields)
        return (batch.select(names).cast(schema) for batch in batches)


class PartitionedTable:
    """A file's table, with a further column for each of its `partitions` that it lacks."""

    def __init__(self, table: "Table", partitions: dict[str, str]) -> None:
        self.name: str = table.name
        self.delimiter: str = table.delimiter
        self._table, self._partitions = table, partitions
        self._own_headers: dict[int, Header] = {}  # by their last line

    def headers(self, encoding: str) -> Iterator[Header]:
        for own in self._table.headers(encoding):
            self.delimiter, self._own_headers[own.last_line] = self._table.delimiter, own
            added = {name: value for name, value in self._partitions.items() if not own.has(name)}
            below = [[*added.values(), *row] if any(row) else row for row in own.below]
            yield replace(own, names=[*added, *own.names], below=below)

    def batches(
        self, header: Header, columns: Sequence[int], sample: bool = False, numeric: Collection[int] = ()
    ) -> Iterator[Batch]:
        own = self._own_headers[header.last_line]
        added = len(header.names) - len(own.names)
        wanted = [at - added for at in columns if at >= added] or [0]
        for batch in self._table.batches(own, wanted, sample, [at - added for at in numeric]):
            arrays = {at: pa.repeat(self._partitions[header.names[at]], batch.size) for at in range(added)}
            arrays |= {at + added: array for at, array in batch.columns.items()}
            yield replace(batch, header=header, columns=arrays)


Table = DelimitedTable | ArrowTable | PartitionedTable


def tables(name: str, file: IO[bytes], piece: Piece = None) -> Iterator[Table]:
    """The tables of the file called `name`. Only the `piece` of uncompressed text is read, if given."""
    limit = sources.unpacked_limit(file.seek(0, 2))
    file.seek(0)
    yield from [DelimitedTable(name, file, limit, piece)] if piece else _tables(name, file, limit, depth=0)


@contextmanager
def reading(path: str) -> Iterator[None]:
    """Name the file in an error about its content, and count a damaged file as one."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{path}{', ' if str(error).startswith('line ') else ': '}{error}") from None
    except _DAMAGE as error:
        raise InputError(f"{path}: it cannot be read: {error}") from None


def filled_rows(table: Table, header: Header, rows: float = np.inf) -> Iterator[Batch]:
    """Every column under `header`, without the blank rows, about so many `rows` at a time."""
    columns, held = range(len(header.names)), list[Batch]()
    for batch in table.batches(header, columns):
        for row, (reason, _) in batch.misshapen.items():
            if reason == reasons.TOO_MANY_CELLS:
                raise InputError(f"line {batch.lines[row]}: {reason}")
        held.append(batch)
        if sum(each.size for each in held) >= rows:
            yield from _without_blanks(held)
            held = []
    yield from _without_blanks(held) if held else ()


def _without_blanks(batches: Sequence[Batch]) -> Iterator[Batch]:
    """The `batches` as one, unless all their rows are blank."""
    columns = {at: pa.concat_arrays([each.columns[at] for each in batches]) for at in batches[0].columns}
    lines = np.concatenate([each.lines for each in batches])
    filled = np.zeros(len(lines), bool)
    for column in columns.values():
        codes, texts = distinct([column], len(lines))
        filled |= np.array([bool(text) for (text,) in texts], bool)[codes]
    if filled.any():
        kept = {at: column.filter(filled) for at, column in columns.items()}
        yield Batch(batches[0].header, kept, lines[filled])


def _tables(name: str, file: IO[bytes], limit: int, depth: int) -> Iterator[Table]:
    suffix = _suffix(name, file)
    if suffix == ".zip":
        yield from _archive(file, limit, depth)
    elif suffix in sources.PARQUET:
        yield _parquet(name, file)
    elif suffix in sources.WORKBOOKS:
        yield from _sheets(name, file)
    elif suffix in sources.COMPRESSED:
        yield DelimitedTable(name, _decompressed(suffix, file), limit)
    else:
        yield DelimitedTable(name, file, limit)


def _suffix(name: str, file: IO[bytes]) -> str:
    """A download's name may have no suffix, or a `.gz` that the transfer has already undone."""
    start, suffix = file.read(4), posixpath.splitext(name.lower())[1]
    found = next((kind for signature, kind in _SIGNATURES.items() if start.startswith(signature)), None)
    if found == ".zip" and {"xl/workbook.xml", "content.xml"} & set(zipfile.ZipFile(file).namelist()):
        found = ".xlsx"
    file.seek(0)
    return found or suffix.replace(".gz", "")


def _decompressed(suffix: str, file: IO[bytes]) -> IO[bytes]:
    """These formats state no size, so a file whose start expands too much is refused before it is parsed."""
    content = compr[infer_compression(f"content{suffix}")](file, mode="rb")
    while content.read(1 << 16) and content.tell() > sources.MAX_UNPACKING * max(file.tell() - READ_AHEAD, 0):
        sources.check_size(content.tell(), sources.unpacked_limit(0))
    return content


def _parquet(name: str, file: IO[bytes]) -> ArrowTable:
    content = pq.ParquetFile(file)
    groups = map(content.metadata.row_group, range(content.num_row_groups))
    unpacked = max(sum(group.total_byte_size for group in groups), 16 * content.metadata.num_rows)
    sources.check_size(unpacked, sources.MAX_UNPACKED_BYTES)
    return ArrowTable(name, content)


def _archive(file: IO[bytes], limit: int, depth: int) -> Iterator[Table]:
    if depth == 2:
        raise InputError("it holds archives more than two deep; unpack the outer one")
    archive = zipfile.ZipFile(file)
    members = [member for member in archive.infolist() if sources.holds_data(member.filename)]
    unpacked = sum(member.file_size for member in members)
    sources.check_size(unpacked, limit)
    for member in sorted(members, key=lambda member: member.filename):
        try:
            content = archive.open(member.filename)
        except RuntimeError as error:  # a password, or a method that Python lacks
            raise InputError(f"it cannot be unpacked: {error}") from None
        share = limit * member.file_size // max(unpacked, 1)
        with content:
            yield from _tables(member.filename, content, share, depth + 1)


def _sheets(name: str, file: IO[bytes]) -> Iterator[Table]:
    from python_calamine import CalamineError, CalamineWorkbook

    members = zipfile.ZipFile(file).infolist() if zipfile.is_zipfile(file) else []
    unpacked = max(sum(member.file_size for member in members), file.seek(0, 2))
    sources.check_size(unpacked, MAX_WORKBOOK_BYTES, "the workbook's unpacked size")
    file.seek(0)
    try:
        workbook = CalamineWorkbook.from_filelike(file)
        for sheet in workbook.sheet_names:
            text = io.StringIO()
            rows = workbook.get_sheet_by_name(sheet).to_python(skip_empty_area=False)
            csv.writer(text).writerows([_text(value) for value in row] for row in rows)
            content = io.BytesIO(text.getvalue().encode())
            yield DelimitedTable(name, content, sources.MAX_UNPACKED_BYTES, sheet=sheet)
    except CalamineError as error:
        raise InputError(f"it cannot be read: {error}") from None


def _plain(column: pa.Array) -> pa.Array:
    """Arrow has several types for text; the readers know one."""
    if pa.types.is_dictionary(column.type):
        column = column.dictionary_decode()
    is_text = pa.types.is_large_string(column.type) or column.type in (pa.string_view(), pa.null())
    return column.cast(pa.string()) if is_text else column


def _text(value: object) -> str:
    """A typed cell as a CSV would hold it."""
    if isinstance(value, datetime) and value.year < 1901:  # a spreadsheet's 24:00
        value = timedelta(days=1, hours=value.hour, minutes=value.minute)
    if isinstance(value, timedelta):
        return "{:02}:{:02}".format(*divmod(round(value.total_seconds() / 60), 60))
    if isinstance(value, date | time):
        return value.isoformat()
    return "" if value is None else str(value).removesuffix(".0" if isinstance(value, float) else "")


def _is_shifted(row: Sequence[str], worded: Sequence[int]) -> bool:
    """Whether a number stands in one of the columns that hold words."""
    return any(row[at][-1:].isdigit() and not is_word(row[at]) for at in worded if at < len(row))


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
