"""Finding or starting the Spark session."""

import hashlib
import os
import re
import shlex
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

import pyspark
from pyspark import SparkConf, SparkContext
from pyspark.errors import PySparkException
from pyspark.sql import SparkSession

from airspark.cluster.dispatch import Cluster
from airspark.errors import AirsparkError, InputError

_MASTER = re.compile(r"local(\[(\*|[1-9]\d*)(,\d+)?\])?|yarn|(spark|k8s)://.+")
_ONE_MACHINE = {
    "spark.driver.host": "127.0.0.1",
    "spark.driver.bindAddress": "127.0.0.1",
    # Keep freed arrays for reuse: fresh pages from the kernel cost more than the arithmetic on them.
    "spark.executorEnv.GLIBC_TUNABLES": "glibc.malloc.hugetlb=1",
    "spark.executorEnv.MALLOC_MMAP_MAX_": "0",
    "spark.executorEnv.MALLOC_TOP_PAD_": str(32 * 2**20),
    "spark.executorEnv.MALLOC_TRIM_THRESHOLD_": str(256 * 2**20),
    "spark.python.daemon.module": "airspark.cluster.daemon",
    "spark.shuffle.compress": "false",
    "spark.sql.adaptive.enabled": "false",
    "spark.sql.artifact.isolation.enabled": "false",
    "spark.sql.shuffle.partitions": str(os.cpu_count() or 1),
}
NO_JAVA = (
    "Spark needs Java 17 or newer: install it with `sudo apt install default-jre-headless` "
    "or `brew install openjdk@17`, or set JAVA_HOME."
)


@contextmanager
def connect(master: str | None = None, spark: SparkSession | None = None) -> Iterator[Cluster]:
    """`spark`, or the running session, or else a new one that is stopped on leaving.

    Under `spark-submit`, the master and settings given there stand, and `master` is ignored.
    """
    if active := spark or SparkSession.getActiveSession():
        yield Cluster(active)
        return
    spark = _start(master)
    try:
        yield Cluster(spark)
    finally:
        spark.stop()


def lasting_session(master: str | None = None) -> SparkSession:
    """The running session, or else a new one that stays open for the DataFrames that are made from it."""
    return SparkSession.getActiveSession() or _start(master)


def _start(master: str | None) -> SparkSession:
    if "PYSPARK_GATEWAY_PORT" in os.environ:
        return _submitted()
    master = master or os.environ.get("SPARK_REMOTE") or "local[*]"
    if master.startswith("sc://"):
        return SparkSession.builder.remote(master).getOrCreate()
    return _launch(master)


def _submitted() -> SparkSession:
    """The JVM is running already. On one machine the workers are tuned, but the user's settings stand."""
    SparkContext._ensure_initialized()
    given, defaults = SparkConf(), {"spark.log.level": "WARN"}
    if given.get("spark.master", "").startswith("local"):
        # The daemon starts before Spark has handed out the files of --py-files.
        paths = [str(Path(__file__).parents[2]), os.environ.get("PYTHONPATH", "")]
        defaults |= _ONE_MACHINE | {"spark.executorEnv.PYTHONPATH": os.pathsep.join(filter(None, paths))}
    unset = {name: value for name, value in defaults.items() if not given.contains(name)}
    return SparkSession.builder.config(map={**unset}).getOrCreate()


def _launch(master: str) -> SparkSession:
    if not _MASTER.fullmatch(master):
        raise InputError(
            f"`master` is {master!r}; write local[4], spark://HOST:7077, sc://HOST:15002 or yarn"
        )
    if not (java := find_java()):
        raise AirsparkError(NO_JAVA)
    builder = SparkSession.builder.master(master).appName("airspark")
    builder.config("spark.ui.showConsoleProgress", "false")
    if master.startswith("local"):
        os.environ["PYSPARK_PYTHON"] = sys.executable
        builder.config(map={**local_settings(java)})
    with tempfile.TemporaryFile() as log:
        try:
            with _output_to(log):
                return builder.getOrCreate()
        except PySparkException as error:
            log.seek(0)
            said = log.read().decode(errors="replace").strip()
            raise AirsparkError(f"Spark did not start. {NO_JAVA}\n{said}") from error


@contextmanager
def _output_to(log: IO[bytes]) -> Iterator[None]:
    """The JVM inherits this stdout and stderr, which keeps its log out of the terminal for good."""
    sys.stdout.flush()
    saved = {stream: os.dup(stream) for stream in (1, 2)}
    for stream in saved:
        os.dup2(log.fileno(), stream)
    try:
        yield
    finally:
        for stream, copy in saved.items():
            os.dup2(copy, stream)
            os.close(copy)


def find_java() -> str | None:
    home = os.environ.get("JAVA_HOME")
    return shutil.which("java", path=os.path.join(home, "bin") if home else None)


def local_settings(java: str) -> dict[str, str]:
    options = ["-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", *_class_sharing(Path(java).resolve())]
    return {
        "spark.driver.extraJavaOptions": shlex.join(options),
        **_ONE_MACHINE,
        "spark.ui.enabled": "false",
    }


def _class_sharing(java: Path) -> list[str]:
    """An archive of Spark's loaded classes halves the start. It can always be deleted.

    Writing it slows a run, so the second run does that: a throwaway container never pays.
    """
    try:
        # The archive extends the JVM's own, and is valid only for these very files.
        sources = java.parent.parent / "lib/server/classes.jsa", Path(pyspark.__file__)
        stamps = str([(path, path.stat().st_mtime) for path in sources])
        key = hashlib.sha256(stamps.encode()).hexdigest()[:16]
        folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "airspark")
        archive, seen = folder / f"{key}.jsa", folder / f"{key}.seen"
        if archive.exists():
            return [f"-XX:SharedArchiveFile={archive}"]
        if not seen.exists():
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            seen.touch()
            return []
        seen.unlink()
        for older in sorted(folder.glob("*.jsa"), key=os.path.getmtime)[:-1]:
            older.unlink()
        return [f"-XX:ArchiveClassesAtExit={archive}"]
    except (OSError, RuntimeError):
        return []
