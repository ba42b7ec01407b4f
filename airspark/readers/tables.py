"""The tables in a file: delimited text, Parquet, a workbook's sheets, or an archive of those."""

import csv
import io
import lzma
import posixpath
import zipfile
import zlib
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from datetime import date, datetime, time, timedelta
from itertools import islice
from typing import IO

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from fsspec.compression import compr
from fsspec.utils import infer_compression

from airspark.errors import InputError
from airspark.readers import sources
from airspark.readers.cells import Batch
from airspark.readers.delimited import DelimitedTable
from airspark.readers.layout import Header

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
        return (_as_utc(batch, in_utc) for batch in batches)


Table = DelimitedTable | ArrowTable


def tables(name: str, file: IO[bytes], piece: tuple[int, int] | None = None) -> Iterator[Table]:
    """The tables of the file called `name`. Only the `piece` of uncompressed text is read, if given."""
    size = file.seek(0, 2)
    file.seek(0)
    limit = sources.unpacked_limit(size)
    yield from [DelimitedTable(name, file, limit, piece)] if piece else _tables(name, file, limit, depth=0)


def _tables(name: str, file: IO[bytes], limit: int, depth: int) -> Iterator[Table]:
    suffix = _suffix(name, file)
    if suffix == ".zip":
        yield from _archive(file, limit, depth)
    elif suffix in sources.PARQUET:
        yield _parquet(name, file)
    elif suffix in sources.WORKBOOKS:
        yield from _sheets(name, file)
    else:
        yield DelimitedTable(
            name, _decompressed(suffix, file) if suffix in sources.COMPRESSED else file, limit
        )


def _suffix(name: str, file: IO[bytes]) -> str:
    """A download's name may have no suffix, or a `.gz` that the transfer has already undone."""
    start, suffix = file.read(4), posixpath.splitext(name.lower())[1]
    found = next((kind for signature, kind in _SIGNATURES.items() if start.startswith(signature)), None)
    if found == ".zip" and {"xl/workbook.xml", "content.xml"} & set(zipfile.ZipFile(file).namelist()):
        found = ".xlsx"
    file.seek(0)
    return found or suffix.replace(".gz", "")


@contextmanager
def reading(path: str) -> Iterator[None]:
    """Name the file in an error about its content, and count a damaged file as one."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{path}{', ' if str(error).startswith('line ') else ': '}{error}") from None
    except _DAMAGE as error:
        raise InputError(f"{path}: it cannot be read: {error}") from None


def _decompressed(suffix: str, file: IO[bytes]) -> IO[bytes]:
    """These formats state no size, so a file whose start expands too much is refused before it is parsed."""
    content = compr[infer_compression(f"content{suffix}")](file, mode="rb")
    while content.read(1 << 16) and content.tell() > sources.MAX_UNPACKING * max(file.tell() - READ_AHEAD, 0):
        sources.check_size(content.tell(), sources.unpacked_limit(0), "its unpacked size")
    return content


def _parquet(name: str, file: IO[bytes]) -> ArrowTable:
    content = pq.ParquetFile(file)
    groups = map(content.metadata.row_group, range(content.num_row_groups))
    unpacked = max(sum(group.total_byte_size for group in groups), 16 * content.metadata.num_rows)
    sources.check_size(unpacked, sources.MAX_UNPACKED_BYTES, "its unpacked size")
    return ArrowTable(name, content)


def _archive(file: IO[bytes], limit: int, depth: int) -> Iterator[Table]:
    if depth == 2:
        raise InputError("it holds archives more than two deep; unpack the outer one")
    archive = zipfile.ZipFile(file)
    members = [member for member in archive.infolist() if sources.holds_data(member.filename)]
    unpacked = sum(member.file_size for member in members)
    sources.check_size(unpacked, limit, "its unpacked size")
    for member in sorted(members, key=lambda member: member.filename):
        try:
            content = archive.open(member.filename)
        except RuntimeError as error:  # a password, or a method that Python lacks
            raise InputError(f"it cannot be unpacked: {error}") from None
        with content:
            yield from _tables(
                member.filename, content, limit * member.file_size // max(unpacked, 1), depth + 1
            )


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
            yield DelimitedTable(
                name, io.BytesIO(text.getvalue().encode()), sources.MAX_UNPACKED_BYTES, sheet=sheet
            )
    except CalamineError as error:
        raise InputError(f"it cannot be read: {error}") from None


def _as_utc(batch: pa.RecordBatch, names: Collection[str]) -> pa.RecordBatch:
    columns = [
        column.cast(pa.timestamp("ns", "UTC")) if name in names else column
        for name, column in zip(batch.schema.names, batch.columns, strict=True)
    ]
    return pa.record_batch(columns, batch.schema.names)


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
