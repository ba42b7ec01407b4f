"""Whole files over fsspec: a reader sees all of a file or none of it.

Parquet's checksums cover the pages' data, but not their headers or the footer, where one flipped bit can
rename a column or hide a site. Other programs see only an entry of key-value metadata.
"""

import os
import tempfile
import uuid
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import IO, Any, NamedTuple, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from fsspec.core import url_to_fs
from fsspec.implementations.local import LocalFileSystem

from airspark.errors import DamagedFileError
from airspark.store.manifest import spare_of
from airspark.urls import without_secrets

Arrays = dict[str, np.ndarray]
Record = TypeVar("Record", bound=NamedTuple)

_READ_TOGETHER = 32

METADATA = {b"checksum": b"airspark-crc32:00000000"}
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


def write_bytes(url: str, content: bytes | pa.Buffer, durable: bool = True) -> None:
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


def read_bytes(url: str) -> bytes:
    filesystem, path = url_to_fs(url)
    return filesystem.cat_file(path)


def read_each(folder: str, names: Sequence[str]) -> Iterator[bytes]:
    """Many small files, in order. An object store is asked for several at a time."""
    filesystem, path = url_to_fs(folder)
    for start in range(0, len(names), _READ_TOGETHER):
        paths = [f"{path}/{name}" for name in names[start : start + _READ_TOGETHER]]
        for content in filesystem.cat_ranges(paths, None, None):
            if isinstance(content, Exception):
                raise content
            yield content


def write_table(url: str, table: pa.Table, durable: bool = True, **options: object) -> None:
    """Write Parquet, with checksums if `durable`; `options` are those of `pyarrow.parquet.write_table`."""
    sink = pa.BufferOutputStream()
    metadata = {key: text for key, text in (table.schema.metadata or {}).items() if key not in METADATA}
    table = table.replace_schema_metadata(metadata | (METADATA if durable else {}))
    pq.write_table(table, sink, write_page_checksum=durable, **options)
    content = memoryview(sink.getvalue()).cast("B")
    with open_new(url, durable) as file:
        for piece in stamped(content) if durable else [content]:
            file.write(piece)


def read_table(url: str, columns: Sequence[str] | None = None) -> pa.Table:
    """Raises DamagedFileError unless the file is as it was written."""
    content = read_bytes(url)
    with decoding(url):
        if matches(memoryview(content)) is False:
            raise ValueError("its checksum is wrong")
        return open_parquet(pa.BufferReader(content)).read(columns, use_threads=False)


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
        if (verdict := matches(memoryview(content))) is not None:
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


def write_arrays(url: str, arrays: Mapping[str, np.ndarray], durable: bool = True) -> None:
    """Write named arrays as Parquet, a row each: name, numpy type, shape and raw bytes."""
    table = pa.table(
        {
            "name": pa.array(arrays.keys(), pa.string()),
            "dtype": pa.array([array.dtype.str for array in arrays.values()], pa.string()),
            "shape": pa.array([array.shape for array in arrays.values()], pa.list_(pa.int64())),
            "data": pa.array([array.tobytes() for array in arrays.values()], pa.large_binary()),
        }
    )
    compression = "lz4" if durable else "none"
    write_table(url, table, durable, compression=compression, use_dictionary=False, write_statistics=False)


def read_arrays(url: str) -> Arrays:
    return {
        row["name"]: np.frombuffer(bytearray(row["data"]), row["dtype"]).reshape(row["shape"])
        for row in read_table(url).to_pylist()
    }


def flatten(**records: Any) -> Arrays:
    """Named tuples of arrays, as arrays called `name/field`."""
    return {
        f"{name}/{field}": np.asarray(value)
        for name, record in records.items()
        for field, value in record._asdict().items()
    }


def restore(kind: type[Record], name: str, arrays: Arrays) -> Record:
    return kind._make(arrays[f"{name}/{field}"] for field in kind._fields)


def stamped(content: memoryview) -> list[bytes | memoryview]:
    """The pieces of a file that was written with `METADATA`, with its checksum filled in."""
    at = _position(content)
    assert at is not None
    return [content[:at], _crc(content, at), content[at + _DIGITS :]]


def matches(content: memoryview) -> bool | None:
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
