"""Access to web servers, and to the file systems that fsspec opens."""

import gzip
import os
import string
import time
import urllib.request as web
from collections.abc import Callable
from concurrent.futures import Future, InvalidStateError, wait
from contextlib import suppress
from http.client import HTTPException, HTTPResponse, IncompleteRead
from threading import Thread
from typing import IO, TypeVar
from urllib.error import HTTPError
from urllib.parse import quote, unquote, urlsplit

from fsspec import AbstractFileSystem
from fsspec.core import url_to_fs

from airspark.errors import InputError

WEB = ("http://", "https://")
_FTP = ("ftp://", "sftp://")
TIMEOUT = 120  # seconds of silence or of a trickle; a download that keeps up may take any time
SLOWEST = 1000  # bytes a second
RETRY_WAITS = (1, 4, 15)  # seconds
_TRANSIENT = (408, 429, 500, 502, 503, 504)

Result = TypeVar("Result")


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


def web_info(url: str) -> dict[str, object]:
    """The size and date that a server gives for a URL, as fsspec names them."""
    try:
        with watched(lambda _: _open(url, "HEAD")) as response:
            headers = response.headers
    except (OSError, HTTPException):  # a signed URL allows only GET, and the download reports any other fault
        return {}
    return {"size": int(headers["Content-Length"] or 0), "last_modified": headers["Last-Modified"]}


def download(url: str, copy: IO[bytes], check_size: Callable[[int], None]) -> None:
    """Write the URL's content to the named file `copy`. A web server's bytes so far go to `check_size`."""

    def get_file(_: object = None) -> None:
        with_filesystem(url, lambda filesystem, path: filesystem.get_file(path, copy.name))

    if url.startswith(WEB):
        _web_download(url, copy, check_size)
    elif url.startswith(_FTP):
        watched(get_file, lambda: os.path.getsize(copy.name))
    else:  # An object store's client may write nothing until it has the whole file.
        get_file()


def _web_download(url: str, copy: IO[bytes], check_size: Callable[[int], None]) -> None:
    def save(is_abandoned: Callable[[], bool]) -> None:
        with _open(url, "GET") as response:
            is_packed = "gzip" in response.headers.get("Content-Encoding", "")
            body = gzip.open(response) if is_packed else response  # noqa: SIM115
            while (block := body.read1(1 << 20)) and not is_abandoned():
                copy.write(block)
                check_size(copy.tell())
            if response.length:
                raise IncompleteRead(b"", response.length)

    waits = list(RETRY_WAITS)
    while True:
        copy.truncate(copy.seek(0))
        try:
            return watched(save, copy.tell)
        except (OSError, HTTPException, EOFError) as error:
            if not waits or (isinstance(error, HTTPError) and error.code not in _TRANSIENT):
                raise
            asked = error.headers.get("Retry-After", "") if isinstance(error, HTTPError) else ""
            time.sleep(max(waits.pop(0), min(int(asked), TIMEOUT) if asked.isdigit() else 0))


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
