"""Web, FTP, S3 and Hadoop-style sources, each served on this machine."""

import base64
import gzip
import io
import os
import time
import zipfile
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from threading import Thread

import fsspec
import pytest
from fsspec.implementations.memory import MemoryFileSystem
from fsspec.registry import _registry as registered
from fsspec.utils import infer_storage_options

from airspark.config import load_settings, resolved
from airspark.errors import InputError
from airspark.readers import sources
from airspark.readers.sources import find_sources

PLAIN = b"site,date,pm10\nA,2024-01-01,125\n"
READ = {"2024-01-01": 125}


class Handler(BaseHTTPRequestHandler):
    """Answers each GET with the server's next reply, and refuses HEAD as a signed URL does."""

    def do_HEAD(self):
        self.send_error(403)

    def do_GET(self):
        self.server.requests.append((self.path, self.headers))
        status, headers, body = self.server.replies.pop(0)
        self.send_response(status)
        for name, value in ({"Content-Length": len(body)} | headers).items():
            self.send_header(name, value)
        self.end_headers()
        for byte in body:
            time.sleep(self.server.pause)
            self.wfile.write(bytes([byte]))

    def log_message(self, *_):
        pass


@pytest.fixture
def web(monkeypatch):
    monkeypatch.setattr(sources, "RETRY_WAITS", (0, 0))
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.url, server.requests, server.pause = f"http://127.0.0.1:{server.server_port}", [], 0
        server.replies = [(200, {}, PLAIN)]
        server.handle_error = lambda *_: None
        Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def test_a_signed_query_and_a_login_arrive_unchanged(web, values):
    target = "/a%7Eb.csv?Credential=k%2F2024%2fx&Signature=a%2Bb%3D~"
    assert values(web.url.replace("//", "//me@agency.org:p%2F@ss@") + target) == READ
    [(path, headers)] = web.requests
    assert (path, base64.b64decode(headers["Authorization"].split()[1])) == (target, b"me@agency.org:p/@ss")


def test_a_password_that_breaks_the_url_is_explained_and_not_shown(web, values):
    with pytest.raises(InputError, match="%2F") as refusal:
        values(web.url.replace("//", "//me:hunter2/x@") + "/a.csv")
    assert "hunter2" not in str(refusal.value)


@pytest.mark.parametrize("fault", [(503, {}, b""), (429, {}, b""), (200, {"Content-Length": 32}, PLAIN[:-2])])
def test_a_busy_server_or_a_cut_download_is_tried_again(web, values, fault):
    web.replies.insert(0, fault)
    assert values(f"{web.url}/a.csv") == READ


def test_a_server_that_stays_down_is_named_with_its_answer(web, values):
    web.replies = [(503, {}, b"")] * 3
    with pytest.raises(InputError, match=r"a\.csv.*503"):
        values(f"{web.url}/a.csv")


def test_a_slow_download_goes_on_but_a_trickle_or_silence_ends_it(web, values, monkeypatch):
    monkeypatch.setattr(sources, "TIMEOUT", 0.4)
    monkeypatch.setattr(sources, "RETRY_WAITS", ())
    web.pause, web.replies = 0.02, [(200, {}, PLAIN)] * 3
    with pytest.raises(InputError, match="timed out"):
        values(f"{web.url}/a.csv")
    monkeypatch.setattr(sources, "SLOWEST", 5)
    assert values(f"{web.url}/a.csv") == READ
    web.pause = 0.8
    with pytest.raises(InputError, match="timed out"):
        values(f"{web.url}/a.csv")


def test_the_proxy_variables_are_followed(web, values, monkeypatch):
    monkeypatch.setenv("http_proxy", web.url)
    assert values(f"{web.url}/a.csv") == READ
    assert web.requests[0][0] == f"{web.url}/a.csv", "a proxy is asked for the whole URL"


@pytest.mark.parametrize("name", ["a.csv.gz", "a.csv"])
def test_content_encoding_is_undone_once(web, values, name):
    web.replies = [(200, {"Content-Encoding": "gzip"}, gzip.compress(PLAIN))]
    assert values(f"{web.url}/{name}") == READ


def test_a_zip_needs_no_suffix(web, values):
    with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
        archive.writestr("a.csv", PLAIN)
    web.replies = [(200, {}, content.getvalue())]
    assert values(f"{web.url}/export?id=3") == READ


def test_an_ftp_folder_keeps_its_host_and_login(save, values):
    from pyftpdlib.authorizers import DummyAuthorizer
    from pyftpdlib.handlers import FTPHandler
    from pyftpdlib.servers import ThreadedFTPServer

    os.utime(path := save(PLAIN, "day/a.csv"), (1_700_000_000,) * 2)
    handler = type("Handler", (FTPHandler,), {"authorizer": DummyAuthorizer()})
    handler.authorizer.add_user("me", "p@ss", str(Path(path).parents[1]))
    server = ThreadedFTPServer(("127.0.0.1", 0), handler)
    Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    try:
        folder = f"ftp://me:p%40ss@127.0.0.1:{server.address[1]}/day"
        assert [(each.path, each.modified) for each in find_sources([folder])] == [(f"{folder}/a.csv", 1.7e9)]
        assert values(folder) == values(f"{folder}/*.csv") == READ
    finally:
        server.close_all()


@pytest.mark.parametrize("root", ["hdfs://namenode:8020", "abfs://box@account.example.org"])
def test_hadoop_and_azure_urls_keep_their_host(values, monkeypatch, root):
    class Hosted(MemoryFileSystem):
        """Like the real ones, it takes the host from the URL and lists paths without it."""

        cachable = False

        def __init__(self, host, **_):
            super().__init__()
            self.store, self.pseudo_dirs = {}, [""]
            self.pipe("/day/a.csv", PLAIN)

        _strip_protocol = classmethod(lambda _, url: infer_storage_options(url)["path"])
        _get_kwargs_from_urls = staticmethod(lambda url: {"host": infer_storage_options(url)["host"]})

    monkeypatch.setitem(registered, root.partition(":")[0], Hosted)
    assert [source.path for source in find_sources([f"{root}/day"])] == [f"{root}/day/a.csv"]
    assert values(f"{root}/day") == READ


def test_a_public_bucket_is_listed_afresh_and_read_without_credentials(values, monkeypatch):
    import boto3
    from moto.server import ThreadedMotoServer

    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    endpoint = f"http://127.0.0.1:{server.get_host_and_port()[1]}"
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    for name in ("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "BOTO_CONFIG"):
        monkeypatch.setenv(name, os.devnull)
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setitem(fsspec.config.conf, "s3", {"endpoint_url": endpoint})
    owner = boto3.client(
        "s3", "us-east-1", endpoint_url=endpoint, aws_access_key_id="a", aws_secret_access_key="b"
    )
    try:
        owner.create_bucket(Bucket="open", ACL="public-read")
        owner.put_object(Bucket="open", Key="in/a.csv", Body=PLAIN, ACL="public-read")
        assert values("s3://open/in") == READ
        owner.put_object(
            Bucket="open", Key="in/b.csv", Body=PLAIN.replace(b"-01,", b"-02,"), ACL="public-read"
        )
        assert values("s3a://open/in") == READ | {"2024-01-02": 125}
    finally:
        server.stop()


def test_urls_with_one_slash_are_not_relative_paths():
    given = ["file:/data/a%20b.csv", "file:///data", "hdfs:/data", "dbfs:/data", "data"]
    assert resolved(given, "/home") == [
        "/data/a b.csv",
        "/data",
        "hdfs:///data",
        "dbfs:///data",
        "/home/data",
    ]


def test_an_outlook_is_no_input_however_its_url_is_spelled(save, values):
    folder = Path(save(PLAIN)).parent
    outlook = save("site,issued,date,pm10\nA,2024-01-01,2024-01-02,9\n", "outlook/a.csv")
    for name in (f"file://{outlook}", f"file:{folder}/outlook/"):
        assert values(folder, settings=load_settings(outlook=[name])) == READ
    assert load_settings(outlook=["s3a://air/in/outlook/"]).is_side_table("s3://air/in/outlook/a.csv")
