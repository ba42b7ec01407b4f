"""What every command that changes the store shares: its transaction, its cluster and its summary."""

import posixpath
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from datetime import date, datetime
from functools import cached_property, partial
from typing import TYPE_CHECKING

from pydantic import BaseModel

from airspark.cluster.mapper import Workers
from airspark.config import Settings
from airspark.console import log_crash, named, notice, recording, warn
from airspark.errors import DamagedFileError, InputError
from airspark.ingest import clock
from airspark.ingest.dataset import DailyDataset, updated_days
from airspark.ingest.log import DeliveryLog
from airspark.ingest.outlooks import stored_outlooks
from airspark.ingest.parse import ReadingsParser
from airspark.ingest.update import Sources
from airspark.readers.formats import publishers
from airspark.readers.sources import WEB, Source, with_filesystem
from airspark.store.daily_index import DailyCache, stored_table
from airspark.store.damage import damaged_files, mend_from_copies
from airspark.store.files import write_bytes
from airspark.store.layout import Store
from airspark.store.manifest import OUTLOOKS, READINGS, Decision, Delivery, Manifest, Part, parts_of
from airspark.store.outputs import write_summary
from airspark.store.readings import Outlooks, Readings
from airspark.store.transaction import Lease, Transaction, begin
from airspark.urls import without_secrets

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

    from airspark.cluster.dispatch import Cluster

STALE = 3
FOLDERS_CHECKED = 8
RECENT_ISSUES = 40  # a month of them is verified each night


class Summary(BaseModel):
    command: str
    run: str
    started: datetime
    seconds: float = 0
    status: int = 0
    error: str | None = None
    parsed: list[str] = []
    hashes: list[str] = []  # of the parsed files
    months: dict[str, dict] = {}  # by hash, what `repair` must know of those that came from input tables
    repeats: int = 0  # files whose content the store had already
    unchanged: int = 0  # files that were not opened
    withdrawn: list[str] = []
    set_aside: dict[str, str] = {}  # file or site: why
    version: int | None = None  # the one that this run trained
    decisions: dict[str, Decision] = {}
    skipped: dict[str, str] = {}  # pollutant: why it has no model
    serving: dict[str, int] = {}
    issue_day: date | None = None
    forecasts: int = 0
    alerts: int = 0
    warnings: list[str] = []


class Job:
    """One command's hold on the store. The command itself says which steps are taken."""

    def __init__(
        self,
        command: str,
        settings: Settings,
        transaction: Transaction,
        stack: ExitStack,
        spark: "SparkSession | None" = None,
    ) -> None:
        self.settings = settings
        self.transaction = transaction
        self.store = transaction.store
        self.summary = Summary(command=command, run=transaction.run, started=clock.now())
        self.parsed: Sequence[Delivery] = ()
        self.failed_outlooks: dict[str, str] = {}  # file: why
        self.workers = stack.enter_context(Workers(settings.master, spark, self._check_cluster))
        self.mapper = self.workers.mapper
        # Readings may be changed, and so mended, only under the `work` lease.
        parser = ReadingsParser(settings) if transaction.holds("work") else None
        self.log = DeliveryLog(transaction, READINGS, self.mapper, parser)
        self.archive = DeliveryLog(transaction, OUTLOOKS, self.mapper)
        self._stack = stack
        self._messages = stack.enter_context(recording(self.summary.warnings))

    @property
    def manifest(self) -> Manifest:
        return self.transaction.manifest

    @property
    def cluster(self) -> "Cluster":
        return self.workers.cluster

    def _check_cluster(self, cluster: "Cluster") -> None:
        check_executors(cluster, self.transaction.scratch, self.log.sources)

    def check(self, parts: Iterable[Part]) -> bool:
        """Whether these readings are sound. If not, `readings` is opened afresh when next used."""
        is_sound = self.log.check(parts)
        if not is_sound:
            vars(self).pop("readings", None)
        return is_sound

    def check_outlooks(self, parts: Iterable[Part]) -> bool:
        """Whether these outlooks are sound. Warns of any that cannot be read again."""
        if self.archive.check(parts):
            return True
        for url in self.archive.by_damaged_file(self.archive.broken()):
            self.warn(f"{url} was damaged or missing: the run does without it.")
        return False

    @cached_property
    def readings(self) -> Readings:
        """The deliveries that count. Not to be used before this run has made its changes to them."""
        try:
            readings = Readings(self.store.url(READINGS), self.manifest.deliveries, self.settings)
        except (DamagedFileError, FileNotFoundError):
            if self.check(parts_of(self.log.held)):
                raise
            return self.readings
        for url, sources in self.log.by_damaged_file(self.log.broken()).items():
            self.warn(
                f"{url} is damaged or missing, so its readings are left out. They came from "
                f"{sources}: ingest that again, or see `airspark repair --help`.",
                stale=True,
            )
        self._check_purpleair()
        return readings

    def _check_purpleair(self) -> None:
        """A file that is no longer among the inputs stays as it was first read."""
        corrects = self.settings.purpleair_correction
        other = publishers.RAW if corrects else publishers.CORRECTED
        if paths := [each.path for each in self.manifest.deliveries if other in each.format.split(", ")]:
            self.warn(
                f"PurpleAir's readings from {named(paths, 3)} were stored "
                f"{'without' if corrects else 'with'} EPA's correction, unlike new ones. "
                "Ingest them again, withdraw them, or change `purpleair_correction`."
            )

    def outlooks(self) -> Outlooks:
        """Those in the store's archive that count, all of them checked."""
        self.check_outlooks(parts_of(self.archive.held))
        return self._unchecked_outlooks()

    def _unchecked_outlooks(self) -> Outlooks:
        return stored_outlooks(self.archive, self.readings.network, self.settings, self.failed_outlooks)

    def require_readings(self) -> None:
        if not self.readings.deliveries:
            raise InputError(
                f"the store {self.store.root} holds no readings: add some with `airspark ingest`"
            )

    @cached_property
    def _daily_table(self) -> DailyCache:
        return self._stack.enter_context(stored_table(self.transaction))

    def days(self, until: int | None) -> DailyDataset:
        """The store's readings by day. An outlook file that cannot be read is set aside."""
        self.require_readings()
        scratch, damaged = f"{self.transaction.scratch}/days", self.manifest.damaged
        read_with = {e.delivery.hash: e.read_with for e in (*self.manifest.log, *self.manifest.outlooks)}
        sources = Sources(
            self.readings,
            self._unchecked_outlooks(),
            self.manifest.reviews,
            read_with,
            check=partial(_require_sound, self.check),
            check_outlooks=partial(_require_sound, self.check_outlooks),
        )
        try:
            days = updated_days(self.mapper, self._daily_table, sources, self.settings, scratch, until)
        except DamagedFileError:
            if self.manifest.damaged == damaged:
                raise
            return self.days(until)  # with what has been mended, and without what could not be
        for name, reason in days.failed.items():
            self.set_aside(name, reason)
        return days

    def set_aside(self, name: str, reason: str) -> None:
        name, reason = without_secrets(name), without_secrets(reason)
        self.summary.set_aside[name] = reason
        notice(f"Set aside {name}: {reason.removeprefix(name).lstrip(':, ')}")

    def warn(self, text: str, stale: bool = False) -> None:
        """With `stale`, the results are stale or in doubt, and the exit status is 3."""
        warn(text)
        if stale:
            self.summary.status = STALE

    def record(self) -> None:
        self.summary.seconds = round((clock.now() - self.summary.started).total_seconds(), 2)
        self.summary.parsed = [delivery.path for delivery in self.parsed]
        self.summary.hashes = [delivery.hash for delivery in self.parsed]
        self.summary.months = {
            each.hash: {"table": each.table, "size": each.size, "parts": [part.path for part in each.parts]}
            for each in self.parsed
            if each.table
        }
        self.summary.serving = self.transaction.committed.serving
        as_json = self.summary.model_dump_json(indent=2).encode()
        write_summary(self.transaction, as_json, self._messages.getvalue())


@contextmanager
def start(
    command: str, settings: Settings, lease: Lease = "work", spark: "SparkSession | None" = None
) -> Iterator[Job]:
    """Hold the store and check its files. A summary and a log are left at the end.

    `command` only labels the summary. `spark` is a caller's own session, which is left running.
    """
    with begin(Store(settings.store), lease) as transaction, ExitStack() as stack:
        job = Job(command, settings, transaction, stack, spark)
        try:
            for text in check_records(transaction):
                job.warn(text)
            yield job
        except InputError:
            raise  # Bad input leaves no trace.
        except Exception as error:
            job.summary.status, job.summary.error = getattr(error, "exit_status", 1), explain(error)
            log_crash("The run failed.", error)
            # The store itself may be what failed.
            with suppress(Exception):
                job.store.require(tables=False)
                job.record()
            raise
        job.record()


def _require_sound(check: Callable[[Iterable[Part]], bool], parts: Iterable[Part]) -> None:
    if not check(parts):
        raise DamagedFileError("stored deliveries are damaged: run `airspark repair`")


def explain(error: Exception) -> str:
    """One line. Spark's messages are stack traces, whose last line that is not a frame is the cause."""
    lines = [line for line in without_secrets(str(error)).splitlines() if line[:1].strip()]
    return lines[-1] if lines else type(error).__name__


def check_executors(cluster: "Cluster", scratch: str, sources: Sequence[Source]) -> None:
    """Raise an InputError unless a task on each core sees the inputs and can write to the store."""
    if cluster.local:
        return
    write_bytes(f"{scratch}/driver", b"", durable=False)
    one_per_folder = {posixpath.dirname(source.path): source.path for source in sources}
    inputs = [
        path
        for path in list(one_per_folder.values())[:FOLDERS_CHECKED]
        if not path.startswith(WEB) and _exists(path)
    ]
    problems = cluster.map(partial(_problem, scratch, inputs), range(cluster.cores))
    if problem := next(filter(None, problems), None):
        raise InputError(
            f"the executors cannot {problem}. Put the inputs and the store on an object store, or on a "
            "disk that every worker mounts at the same path, and give the workers access to it"
        )


def _problem(scratch: str, inputs: Sequence[str], task: int) -> str | None:
    store = scratch.rsplit("/", 2)[0]
    try:
        if not _exists(f"{scratch}/driver"):
            return f"see the store {store}"
        write_bytes(f"{scratch}/executor-{task}", b"", durable=False)
        return next((f"see the input {path}" for path in inputs if not _exists(path)), None)
    except Exception as error:  # Each filesystem has its own errors for credentials and packages.
        return f"use the store {store} or the inputs ({error})"


def _exists(url: str) -> bool:
    return with_filesystem(url, lambda filesystem, path: filesystem.exists(path))


def check_records(transaction: Transaction, every_issue: bool = False) -> Iterator[str]:
    """Mend the damaged tables and issued forecasts, or note them as `damaged`. Yields warnings."""
    store = transaction.store
    # Deliveries are checked by their logs, when they are needed. Old issues wait for their turn.
    issues, turn = transaction.manifest.issues, clock.now().toordinal()
    if not every_issue:
        older = issues[:-RECENT_ISSUES]
        issues = (*older[turn % len(older) :][:1], *issues[-RECENT_ISSUES:]) if older else issues
    checked = transaction.manifest.model_copy(update={"log": (), "outlooks": (), "issues": issues})
    damaged = damaged_files(store, checked)
    done = dict(mend_from_copies(transaction, damaged))
    if damaged:  # Another run may have retired a file meanwhile.
        damaged &= {*done, *transaction.manifest.paths()}
    transaction.assume(damaged=transaction.manifest.damaged | damaged.difference(done))
    for path in sorted(damaged):
        yield f"{store.url(path)} was damaged or missing: {done.get(path, 'the run does without it')}."
