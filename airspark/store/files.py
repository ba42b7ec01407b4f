"""Whole files over fsspec: a reader sees all of a file or none of it.

Parquet's checksums cover the pages' data, but not their headers or the footer, where one flipped bit can
rename a column or hide a site. So a durable file also has a CRC-32 of all its bytes, which other programs
see only as an entry of key-value metadata.
"""

import io
import os
import tempfile
import uuid
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import IO, Any, TypeVar, cast, get_args, get_origin

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from fsspec.core import url_to_fs
from fsspec.implementations.local import LocalFileSystem

from airspark.errors import DamagedFileError
from airspark.store.manifest import spare_of
from airspark.urls import without_secrets

Arrays = dict[str, np.ndarray]
Record = TypeVar("Record")

_ARRAYS = pa.schema(
    {"name": pa.string(), "dtype": pa.string(), "shape": pa.list_(pa.int64()), "data": pa.large_binary()}
)
_HEADER_BYTES = 10**7  # NumPy's own limit allows only about 150 arrays

_METADATA = {b"checksum": b"airspark-crc32:00000000"}
_LABEL = b"airspark-crc32:"
_DIGITS = 8


@contextmanager
def open_new(url: str, durable: bool = True) -> Iterator[IO[bytes]]:
    """A file that replaces `url` at once if the block ends well; if `durable`, synced to disk."""
    try:
        with _replacing(url, durable) as file:
            yield file
    except OSError as error:
        if str(error).startswith("cannot write"):  # another file, which the block was writing too
            raise
        kind = type(error) if type(error).__module__ == "builtins" else OSError
        raise kind(without_secrets(f"cannot write {url}: {error.strerror or error}")) from error


@contextmanager
def _replacing(url: str, durable: bool) -> Iterator[IO[bytes]]:
    filesystem, path = url_to_fs(url)
    unfinished = f"{path}.{uuid.uuid4().hex}.tmp"
    if not isinstance(filesystem, LocalFileSystem):
        with tempfile.NamedTemporaryFile() as spool:
            yield spool
            spool.flush()
            # Object stores replace an object at once. HDFS and the like would truncate it and write in place.
            if filesystem.async_impl or not durable:
                filesystem.put_file(spool.name, path)
            else:
                filesystem.put_file(spool.name, unfinished)
                filesystem.mv(unfinished, path)
        return
    os.makedirs(os.path.dirname(path), exist_ok=True)
    try:
        with open(unfinished, "wb") as file:
            yield file
            if durable:
                file.flush()
                os.fsync(file.fileno())
        os.replace(unfinished, path)
    except BaseException:
        remove(unfinished)
        raise


def write_bytes(url: str, content: bytes | memoryview | pa.Buffer, durable: bool = True) -> None:
    with open_new(url, durable) as file:
        file.write(content)


def remove(url: str) -> None:
    """A file or a whole folder, if it is there."""
    filesystem, path = url_to_fs(url)
    with suppress(FileNotFoundError):
        filesystem.rm(path, recursive=True)


@contextmanager
def scratch_in(folder: str) -> Iterator[str]:
    """A new folder inside one that executors can reach, removed on leaving."""
    scratch = f"{folder}/.scratch-{uuid.uuid4().hex}"
    try:
        yield scratch
    finally:
        remove(scratch)


def files_under(folder: str) -> list[str]:
    """The URLs of a folder's files; none if there is no such folder."""
    filesystem, path = url_to_fs(folder)
    return [f"{folder}/{found.rpartition('/')[2]}" for found in sorted(filesystem.find(path, maxdepth=1))]


def read_bytes(url: str) -> bytes:
    filesystem, path = url_to_fs(url)
    return filesystem.cat_file(path)


def write_table(url: str, table: pa.Table, durable: bool = True, **options: object) -> None:
    """Write Parquet, with checksums if `durable`; `options` are those of `pyarrow.parquet.write_table`."""
    sink = pa.BufferOutputStream()
    metadata = {key: text for key, text in (table.schema.metadata or {}).items() if key not in _METADATA}
    table = table.replace_schema_metadata(metadata | (_METADATA if durable else {}))
    pq.write_table(table, sink, write_page_checksum=durable, **options)
    content = memoryview(sink.getvalue()).cast("B")
    if durable and (at := _position(content)):
        content[at : at + _DIGITS] = _crc(content, at)
    write_bytes(url, content, durable)


def read_table(url: str) -> pa.Table:
    """Raises DamagedFileError unless the file is as it was written."""
    content = read_bytes(url)
    with decoding(url):
        if _matches(memoryview(content)) is False:
            raise ValueError("its checksum is wrong")
        return open_parquet(pa.BufferReader(content)).read(use_threads=False)


def open_parquet(file: IO[bytes] | pa.NativeFile) -> pq.ParquetFile:
    return pq.ParquetFile(file, page_checksum_verification=True)


@contextmanager
def decoding(url: str) -> Iterator[None]:
    """Turn a failure to decode a file into an error that names it."""
    try:
        yield
    except (OSError, ValueError, pa.ArrowNotImplementedError) as error:
        why = str(error).strip().partition("\n")[0].rstrip(".")
        raise DamagedFileError(f"{url} is damaged ({why}): run `airspark repair`") from None


def is_sound(url: str) -> bool:
    """Whether a Parquet file is there and as it was written. One with no checksum must at least decode."""
    try:
        content = read_bytes(url)
        if (verdict := _matches(memoryview(content))) is not None:
            return verdict
        with decoding(url):
            for _ in open_parquet(pa.BufferReader(content)).iter_batches(use_threads=False):
                pass
    except (FileNotFoundError, DamagedFileError):
        return False
    return True


def write_with_spare(root: str, path: str, table: pa.Table) -> None:
    """Write a table twice, because nothing else could give it back."""
    write_table(f"{root}/{path}", table, compression="zstd")
    write_bytes(f"{root}/{spare_of(path)}", read_bytes(f"{root}/{path}"))


def read_with_spare(root: str, path: str) -> pa.Table:
    for each in (path, spare_of(path)):
        with suppress(FileNotFoundError, DamagedFileError):
            return read_table(f"{root}/{each}")
    raise DamagedFileError(f"{root}/{path} and its spare copy are damaged or missing: run `airspark repair`")


def write_arrays(url: str, arrays: Arrays) -> None:
    """Write named arrays as Parquet, a row each: name, numpy type, shape and raw bytes."""
    rows = [
        {"name": name, "dtype": array.dtype.str, "shape": array.shape, "data": array.tobytes()}
        for name, array in arrays.items()
    ]
    table = pa.Table.from_pylist(rows, _ARRAYS)
    write_table(url, table, compression="lz4", use_dictionary=False, write_statistics=False)


def read_arrays(url: str) -> Arrays:
    return {
        row["name"]: np.frombuffer(bytearray(row["data"]), row["dtype"]).reshape(row["shape"])
        for row in read_table(url).to_pylist()
    }


def pack_arrays(arrays: Arrays) -> bytes:
    """Named arrays as one record in NumPy's own format. Parquet would copy large ones several times."""
    file = io.BytesIO()
    _write_record(file, arrays)
    return file.getvalue()


def unpack_arrays(packed: bytes | str) -> Arrays:
    """From `pack_arrays`, or from the path of such a file, which is mapped and so read only where used."""
    if isinstance(packed, bytes):
        record = np.load(io.BytesIO(packed), max_header_size=_HEADER_BYTES)
    else:
        record = np.asarray(np.load(packed, "c", max_header_size=_HEADER_BYTES))
    return {name: record[name][0, ...] for name in record.dtype.names}


def write_scratch(url: str, arrays: Arrays) -> None:
    """Keep arrays for a later task of the same job."""
    with open_new(url, durable=False) as file:
        _write_record(file, arrays)


def read_scratch(url: str) -> Arrays:
    filesystem, path = url_to_fs(url)
    return unpack_arrays(path if isinstance(filesystem, LocalFileSystem) else read_bytes(url))


def _write_record(file: IO[bytes], arrays: Arrays) -> None:
    """What `np.save` would write of the record, without a copy of it in memory."""
    record = np.dtype([(name, array.dtype, array.shape) for name, array in arrays.items()], align=True)
    np.lib.format.write_array_header_2_0(file, {"descr": record.descr, "fortran_order": False, "shape": (1,)})
    start = file.tell()
    for name, array in arrays.items():
        file.write(bytes(start + record.fields[name][1] - file.tell()))  # type: ignore[index]
        file.write(np.ascontiguousarray(array).ravel().view(np.uint8).data)
    file.write(bytes(start + record.itemsize - file.tell()))


def flatten(**records: Any) -> Arrays:
    """Named tuples and dicts of arrays, nested to any depth, as arrays called `name/field`."""
    arrays: Arrays = {}
    for name, record in records.items():
        if isinstance(record, tuple | dict):
            fields = record if isinstance(record, dict) else record._asdict()  # type: ignore[attr-defined]
            arrays |= {f"{name}/{field}": array for field, array in flatten(**fields).items()}
        else:
            arrays[name] = np.asarray(record)
    return arrays


def restore(kind: type[Record], name: str, arrays: Arrays) -> Record:
    """What `flatten` was given as `name`. The `kind`'s annotations tell its parts."""
    shape: Any = kind
    if get_origin(kind) is dict:
        keys = {each[len(name) + 1 :].partition("/")[0] for each in arrays if each.startswith(f"{name}/")}
        return shape({key: restore(get_args(kind)[1], f"{name}/{key}", arrays) for key in sorted(keys)})
    if hasattr(kind, "_fields"):
        parts = shape.__annotations__.items()
        return shape._make(restore(part, f"{name}/{field}", arrays) for field, part in parts)
    return cast(Record, arrays[name])


def _matches(content: memoryview) -> bool | None:
    """Whether the file is as it was written; None if it has no checksum."""
    at = _position(content)
    return None if at is None else _crc(content, at) == content[at : at + _DIGITS]


def _position(content: memoryview) -> int | None:
    # A Parquet file ends with its footer, the footer's length and four magic bytes.
    start = max(0, len(content) - 8 - int.from_bytes(content[-8:-4], "little"))
    found = bytes(content[start:]).rfind(_LABEL)
    return None if found < 0 else start + found + len(_LABEL)


def _crc(content: memoryview, at: int) -> bytes:
    return b"%08x" % zlib.crc32(content[at + _DIGITS :], zlib.crc32(content[:at]))
