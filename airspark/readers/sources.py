"""Finding the files that FILES names, and getting at their bytes."""

import gzip
import hashlib
import os
import re
import string
import tempfile
import time
import urllib.request as web
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, InvalidStateError, wait
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from glob import has_magic
from http.client import HTTPException, HTTPResponse, IncompleteRead
from itertools import islice
from posixpath import basename, dirname
from threading import Thread
from typing import IO, Any, TypeVar
from urllib.error import HTTPError
from urllib.parse import quote, unquote, urlsplit

import pandas as pd
from fsspec import AbstractFileSystem
from fsspec.core import url_to_fs

from airspark.errors import InputError
from airspark.urls import canonical, without_secrets

GIGABYTE = 10**9
MAX_FILE_BYTES = 16 * GIGABYTE
MAX_UNPACKED_BYTES = 16 * GIGABYTE
MAX_UNPACKING = 500  # times a file's size, once that is over a quarter of a gigabyte
PIECE_BYTES = 64 << 20  # a larger file is hashed, and a larger CSV is parsed, in pieces of this size

WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")
PARQUET = (".parquet", ".pq")
COMPRESSED = (".gz", ".bz2", ".xz")
_DATA = (".csv", ".tsv", ".txt", ".dat", ".zip", *WORKBOOKS, *PARQUET, *COMPRESSED)
_NOT_DATA = (".", "_", "~$", "readme", "licen")
_LINE_ENDS = (b"\n", b"\r", b"\0")  # in UTF-16 a zero byte follows
_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"
QUIET_SECONDS = 300  # a file changed more recently may still be being written

WEB = ("http://", "https://")
_FTP = ("ftp://", "sftp://")
TIMEOUT = 120  # seconds of silence or of a trickle; a download that keeps up may take any time
SLOWEST = 1000  # bytes a second
RETRY_WAITS = (1, 4, 15)  # seconds
_TRANSIENT = (408, 429, 500, 502, 503, 504)

Result = TypeVar("Result")


@dataclass(frozen=True)
class Source:
    """A file as it was when it was listed."""

    path: str
    size: int
    modified: float  # seconds since 1970

    @property
    def name(self) -> str:
        return as_utf8(basename(self.path.split("?")[0] if self.path.startswith(WEB) else self.path))

    @property
    def public_path(self) -> str:
        return as_utf8(without_secrets(self.path))

    @property
    def partitions(self) -> dict[str, str]:
        """What its `name=value` folders say of all its rows, as Spark and Hive write them."""
        pairs = re.findall(r"/([^/=]+)=([^/]*)(?=/)", self.public_path)
        return {unquote(name): unquote(value).replace(_NULL_PARTITION, "") for name, value in pairs}

    @property
    def is_local(self) -> bool:
        return "://" not in self.path

    @property
    def is_plain_text(self) -> bool:
        return not self.name.lower().endswith((".zip", *PARQUET, *WORKBOOKS, *COMPRESSED))

    @property
    def is_recent(self) -> bool:
        return time.time() - self.modified < QUIET_SECONDS

    def pieces(self) -> list[tuple[int, int]]:
        starts = range(0, max(self.size, 1), PIECE_BYTES)
        return [(start, min(start + PIECE_BYTES, self.size)) for start in starts]


def find_sources(patterns: Iterable[str], required: bool = True) -> list[Source]:
    """The files that paths, folders, globs and URLs name, by modification time and then path.

    A pattern that names no file is an error if `required`.
    """
    found: dict[str, Source] = {}
    for pattern in patterns:
        try:
            url = canonical(str(pattern))
            sources = [_on_the_web(url)] if url.startswith(WEB) else with_filesystem(url, partial(_list, url))
        except Exception as error:  # each remote filesystem has errors of its own
            raise InputError(f"cannot read {pattern}: {_cause(error)}") from None
        if required and not sources:
            raise InputError(f"no files found at {pattern}")
        found |= {source.path: source for source in sources}
    return sorted(found.values(), key=lambda source: (source.modified, source.path))


def holds_data(relative_path: str) -> bool:
    """Whether a file met in a folder or an archive should be read."""
    parts = relative_path.lower().split("/")
    return parts[-1].endswith(_DATA) and not any(part.startswith(_NOT_DATA) for part in parts)


def finished_part(source: Source, others: Iterable[Source]) -> Source:
    """`source`, ending at its last line break if it seems to be still being written.

    Many whole files end without a line break. So a file counts as unfinished only if it changed in the
    last minutes, or if the first few of the `others` in its folder all end with one.
    """
    if (end := _finished_size(source)) == source.size:
        return source
    folder = dirname(source.path)
    beside = (other for other in others if other.is_plain_text and dirname(other.path) == folder)
    whole = [_finished_size(other) == other.size for other in islice(beside, 6) if other != source]
    is_unfinished = source.is_recent or (whole and all(whole))
    return replace(source, size=end) if is_unfinished else source


def _finished_size(source: Source) -> int:
    if source.is_local and source.is_plain_text:
        with suppress(OSError), open(source.path, "rb") as file:
            return _last_line_end(file, source.size)
    return source.size


def _last_line_end(file: IO[bytes], size: int) -> int:
    start = file.seek(max(size - (1 << 16), 0))
    tail = file.read(size - start)
    return start + max(map(tail.rfind, _LINE_ENDS)) + 1


def as_utf8(text: str) -> str:
    """Under an ASCII locale Python leaves the other bytes of a file's name or an option undecoded."""
    return text.encode(errors="surrogateescape").decode(errors="replace")


def _cause(error: Exception) -> str:
    return str(error.__cause__ or error) or type(error).__name__


def _list(pattern: str, filesystem: AbstractFileSystem, path: str) -> list[Source]:
    if filesystem.exists(path):
        matches = [filesystem.info(path)]
    else:
        matches = list(filesystem.glob(path, detail=True).values()) if has_magic(path) else []
        matches = [info for info in matches if not basename(info["name"]).lower().startswith(_NOT_DATA)]
    # Listings leave out the host, which the executors need.
    host = "".join(re.findall(r"^[\w+]+://[^/]*", pattern))
    root = filesystem._strip_protocol(f"{host}/").rstrip("/")
    files = (info for match in matches for info in _files_in(filesystem, match))
    return [_source(f"{host}/{info['name'].removeprefix(root).lstrip('/')}", info) for info in files]


def _files_in(filesystem: AbstractFileSystem, info: dict[str, Any]) -> list[dict[str, Any]]:
    folder = info["name"].rstrip("/")
    if info["type"] != "directory":
        return [info]
    listed = filesystem.find(folder, detail=True)
    # A store kept inside the input folder holds tables that are not input.
    manifests = (path for path in listed if basename(path) == "manifest.json" and dirname(path) != folder)
    inside = (path.removesuffix("manifest.json") for path in manifests)
    stores = tuple(store for store in inside if any(path.startswith(f"{store}readings/") for path in listed))
    return [
        _followed(filesystem, file)
        for path, file in listed.items()
        if holds_data(path[len(folder) + 1 :]) and not path.startswith(stores)
    ]


def _followed(filesystem: AbstractFileSystem, info: dict[str, Any]) -> dict[str, Any]:
    """A dangling link stays in the list, so that it fails alone, and by name, when it is read."""
    with suppress(OSError):
        return filesystem.info(info["name"]) if info.get("islink") else info
    return info


def _source(path: str, info: dict[str, Any]) -> Source:
    """Each filesystem has its own name and spelling for a file's time. One that gives none counts as new."""
    stamps = (info.get(name) for name in ("mtime", "LastModified", "last_modified", "modify"))
    modified = next((stamp for stamp in stamps if stamp is not None), time.time())
    if not isinstance(modified, float | int):
        text = re.sub(r"(?<=^\d{14})\..*", "", str(modified))  # FTP may add a fraction of a second
        moment = pd.to_datetime(text, utc=True, errors="coerce")
        modified = moment.timestamp() if moment.year >= 1970 else time.time()  # old FTP servers give no year
    return Source(path, int(info.get("size") or 0), modified)


def unpacked_limit(size: int) -> int:
    return min(MAX_UNPACKED_BYTES, max(GIGABYTE // 4, MAX_UNPACKING * size))


def check_size(size: int, limit: int, what: str = "its unpacked size") -> None:
    if size > limit:
        raise InputError(
            f"{what} is over the limit of {limit / GIGABYTE:.3g} GB; split it into smaller files"
        )


@contextmanager
def fetch(source: Source) -> Iterator[IO[bytes]]:
    """The file's bytes, seekable. A remote file is downloaded once.

    Local text that has grown past its listed size is read as far as the last line break within that.
    """
    check_size(source.size, MAX_FILE_BYTES, "the file")
    if source.is_local and not (source.is_plain_text and os.path.getsize(source.path) > source.size):
        with open(source.path, "rb") as file:
            yield file
        return
    with tempfile.NamedTemporaryFile() as copy:
        try:
            _download(source.path, copy)
        except Exception as error:  # each remote filesystem has errors of its own
            raise InputError(f"it cannot be downloaded: {_cause(error)}") from None
        copy.flush()
        if source.is_local:
            os.truncate(copy.name, _last_line_end(copy, source.size))
        with open(copy.name, "rb") as file:
            yield file


def digests(source: Source, file: IO[bytes], start: int = 0, end: int | None = None) -> list[str]:
    """The SHA-256 of each piece between `start` and `end`. Equal bytes in two partitions differ."""
    partitions = "".join(f"{name}={value}/" for name, value in source.partitions.items()).encode()
    end = file.seek(0, 2) if end is None else end
    found = []
    for position in range(start, max(end, 1), PIECE_BYTES):
        digest, stop = hashlib.sha256(partitions), min(position + PIECE_BYTES, end)
        file.seek(position)
        while block := file.read(min(1 << 20, stop - file.tell())):
            digest.update(block)
        found.append(digest.hexdigest())
    file.seek(0)
    return found


def combined(piece_digests: list[str]) -> str:
    """A file's hash: its SHA-256 if it is one piece, else that of its pieces' hashes."""
    if len(piece_digests) == 1:
        return piece_digests[0]
    return hashlib.sha256("".join(piece_digests).encode()).hexdigest()


def content_hash(source: Source) -> str:
    """The hash that the source's delivery has."""
    with fetch(source) as file:
        return combined(digests(source, file))


def with_filesystem(url: str, action: Callable[[AbstractFileSystem, str], Result]) -> Result:
    """`action(filesystem, path)` on fresh listings. S3 is asked anonymously if there are no credentials."""
    options = {}
    if url.startswith(_FTP):  # a cached connection may have timed out
        url, user, password = _split_login(url)
        options = {"skip_instance_cache": True} | ({"username": user, "password": password} if user else {})
    filesystem, path = url_to_fs(url, **options)
    filesystem.invalidate_cache()
    try:
        return action(filesystem, path)
    except Exception as error:
        if type(error).__name__ != "NoCredentialsError":  # by name, since botocore is optional
            raise
    return action(*url_to_fs(url, anon=True, use_listings_cache=False))


def watched(
    transfer: Callable[[Callable[[], bool]], Result], received: Callable[[], int] = int, seconds: float = 0
) -> Result:
    """The result of `transfer`, or a TimeoutError once the bytes `received` grow too slowly for `seconds`.

    A socket's own timeout starts again with every byte. So `transfer` runs in a thread that can be left
    behind, and is passed a function that says whether it has been.
    """
    outcome: Future[Result] = Future()
    seconds, before = seconds or TIMEOUT, 0

    def run() -> None:
        with suppress(InvalidStateError):  # it was left behind
            try:
                outcome.set_result(transfer(outcome.cancelled))
            except BaseException as error:
                outcome.set_exception(error)

    Thread(target=run, daemon=True).start()
    while not wait([outcome], seconds).done:
        if received() - before < SLOWEST * seconds and outcome.cancel():
            raise TimeoutError(f"timed out: under {SLOWEST:,} bytes a second came for {seconds:g} s")
        before = received()
    return outcome.result()


def _on_the_web(url: str) -> Source:
    try:
        with watched(lambda _: _open(url, "HEAD")) as response:
            headers = response.headers
    except (OSError, HTTPException):  # a signed URL allows only GET, and the download reports any other fault
        return _source(url, {})
    return _source(url, {"size": headers["Content-Length"], "mtime": headers["Last-Modified"]})


def _download(url: str, copy: IO[bytes]) -> None:
    """Write the URL's content to the named file `copy`."""

    def get_file(_: object = None) -> None:
        with_filesystem(url, lambda filesystem, path: filesystem.get_file(path, copy.name))

    if url.startswith(WEB):
        _web_download(url, copy)
    elif url.startswith(_FTP):
        watched(get_file, lambda: os.path.getsize(copy.name))
    else:  # An object store's client may write nothing until it has the whole file.
        get_file()


def _web_download(url: str, copy: IO[bytes]) -> None:
    def save(is_abandoned: Callable[[], bool]) -> None:
        with _open(url, "GET") as response:
            is_packed = "gzip" in response.headers.get("Content-Encoding", "")
            body = gzip.open(response) if is_packed else response  # noqa: SIM115
            while (block := body.read1(1 << 20)) and not is_abandoned():
                copy.write(block)
                check_size(copy.tell(), MAX_FILE_BYTES, "the file")
            if response.length:
                raise IncompleteRead(b"", response.length)

    for pause in (*RETRY_WAITS, None):
        copy.truncate(copy.seek(0))
        try:
            return watched(save, copy.tell)
        except (OSError, HTTPException, EOFError) as error:
            if pause is None or (isinstance(error, HTTPError) and error.code not in _TRANSIENT):
                raise
            asked = error.headers.get("Retry-After", "") if isinstance(error, HTTPError) else ""
            time.sleep(max(pause, min(int(asked), TIMEOUT) if asked.isdigit() else 0))


def _open(url: str, method: str) -> HTTPResponse:
    """Through urllib, which follows the proxy variables and sends a signed query byte for byte."""
    url, user, password = _split_login(url)
    logins = web.HTTPPasswordMgrWithPriorAuth()
    if user:
        logins.add_password(None, "{}://{}".format(*urlsplit(url)[:2]), user, password, is_authenticated=True)
    request = web.Request(quote(url, string.punctuation), headers={"User-Agent": "airspark"}, method=method)
    return web.build_opener(web.HTTPBasicAuthHandler(logins)).open(request, timeout=TIMEOUT)


def _split_login(url: str) -> tuple[str, str, str]:
    """The URL without its login, then the user and the password."""
    try:
        parts = urlsplit(url)
        parts.port  # noqa: B018
    except ValueError:  # whose message would show a piece of the password
        raise InputError("its port is no number; in a password, write / ? # as %2F %3F %23") from None
    address = url.replace(parts.netloc, parts.netloc.rpartition("@")[2], 1)
    return address, unquote(parts.username or ""), unquote(parts.password or "")
