"""What every command that changes the store shares: its transaction, its cluster and its summary."""

import hashlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import cached_property

from airspark.cluster.dispatch import Cluster
from airspark.cluster.session import connect
from airspark.config import Settings
from airspark.console import log_crash, named, notice, recording, warn
from airspark.errors import DamagedFileError, InputError
from airspark.pipeline import clock
from airspark.pipeline.daily.dataset import DailyDataset, updated_days
from airspark.pipeline.daily.update import Sources
from airspark.pipeline.operations.health import check_files, check_models
from airspark.pipeline.operations.mend import mend_readings, sources_of
from airspark.pipeline.operations.outlooks import stored_outlooks, update_outlooks
from airspark.pipeline.operations.preflight import check_executors
from airspark.pipeline.operations.summary import Summary
from airspark.pipeline.reading.mapper import LocalExecutor, Mapper
from airspark.pipeline.weather.fetch import fetch_weather
from airspark.readers.formats import purpleair
from airspark.readers.sources import Source
from airspark.store.daily_index import DailyCache, stored_table
from airspark.store.damage import held_parts, unsound
from airspark.store.deliveries import Delivery, Part
from airspark.store.layout import READINGS, Store
from airspark.store.manifest import Manifest
from airspark.store.outlooks import Outlooks
from airspark.store.outputs import write_summary
from airspark.store.readings import Readings
from airspark.store.transaction import Lease, Transaction, begin
from airspark.urls import without_secrets

STALE = 3
# The settings that are applied as a file is parsed. The others apply whenever the store is read.
PARSING_SETTINGS = {
    "units",
    "formats",
    "date_order",
    "decimal",
    "encoding",
    "eea_clocks",
    "extra_columns",
    "purpleair_correction",
}
# The driver reads this much text in less time than a Spark job takes.
DRIVER_BYTES = 16_000_000
# It forecasts this many in less time than Spark takes to start.
DRIVER_MONITORS = 4000


class Job:
    def __init__(self, command: str, settings: Settings, transaction: Transaction, stack: ExitStack) -> None:
        self.settings = settings
        self.transaction = transaction
        self.store = transaction.store
        self.summary = Summary(command=command, run=transaction.run, started=clock.now())
        self.sources: Sequence[Source] = ()
        self.parsed: Sequence[Delivery] = ()
        self._outlooks: Outlooks | None = None
        self._checked: set[str] = set()
        self._stack = stack
        self._log = stack.enter_context(recording(self.summary.warnings))

    @property
    def manifest(self) -> Manifest:
        return self.transaction.manifest

    @cached_property
    def cluster(self) -> Cluster:
        """Started on first use, so that a refusal does not wait for the JVM."""
        cluster = self._stack.enter_context(connect(self.settings.master))
        check_executors(cluster, self.transaction.scratch, self.sources)
        return cluster

    def mapper(self, cost: float) -> Mapper:
        """Where to do work that takes as long as reading `cost` bytes of text."""
        return LocalExecutor() if cost <= DRIVER_BYTES and self.summary.command != "run" else self.cluster

    def forecaster(self, days: DailyDataset) -> Mapper:
        """Where to forecast one night. Spark is not started for that alone unless the network is large."""
        is_small = len(days.summary) <= DRIVER_MONITORS
        return LocalExecutor() if is_small and "cluster" not in vars(self) else self.cluster

    @cached_property
    def read_with(self) -> str:
        """A digest of the settings that files are parsed under."""
        text = self.settings.model_dump_json(include=PARSING_SETTINGS)
        return hashlib.sha256(text.encode()).hexdigest()[:12]

    def change_deliveries(self, deliveries: Iterable[Delivery]) -> None:
        """Put these in the place of those with their hashes."""
        new = {each.hash: each for each in deliveries}
        log = [
            e.model_copy(update={"delivery": new.get(e.delivery.hash, e.delivery)}) for e in self.manifest.log
        ]
        self.transaction.change(log=tuple(log))

    def change_parts(self, parts: Mapping[str, list[Part]]) -> None:
        """Say, by hash, where some deliveries' readings now are."""
        moved = (e.delivery for e in self.manifest.log if e.delivery.hash in parts)
        self.change_deliveries(each.model_copy(update={"parts": parts[each.hash]}) for each in moved)

    def check(self, parts: Iterable[Part]) -> bool:
        """Whether these readings are sound. If not, all are checked, and read again where possible."""
        if not self._damaged_among(parts):
            return True
        self._damaged_among(held_parts(self.manifest))
        if self.transaction.holds("work"):
            mend_readings(self)
        vars(self).pop("readings", None)
        return False

    def _damaged_among(self, parts: Iterable[Part]) -> list[str]:
        """A run checks a file once, and trusts those that it wrote."""
        names = {name for part in parts for name in part.files if not name.startswith(self.transaction.run)}
        damaged = unsound(self.store, (f"{READINGS}/{name}" for name in names - self._checked))
        self._checked |= names
        self.transaction.assume(damaged=self.manifest.damaged.union(damaged))
        return damaged

    def _require_sound(self, parts: Iterable[Part]) -> None:
        if not self.check(parts):
            raise DamagedFileError("stored readings are damaged: run `airspark repair`")

    def check_outlooks(self) -> None:
        held = tuple(entry for entry in self.manifest.outlooks if entry.status == "held")
        for text in check_files(self.transaction, Manifest(outlooks=held)):
            self.warn(text)

    @cached_property
    def readings(self) -> Readings:
        """The deliveries that count. Not to be used before this run has made its changes to them."""
        try:
            readings = Readings(self.store.url(READINGS), self.manifest.deliveries, self.settings)
        except (DamagedFileError, FileNotFoundError):
            if self.check(held_parts(self.manifest)):
                raise
            return self.readings
        broken = (entry.delivery for entry in self.manifest.broken_entries)
        for path, deliveries in self.manifest.by_damaged_file(broken).items():
            self.warn(
                f"{self.store.url(path)} is damaged or missing, so its readings are left out. They came from "
                f"{sources_of(deliveries)}: ingest that again, or see `airspark repair --help`.",
                stale=True,
            )
        self._check_purpleair()
        return readings

    def _check_purpleair(self) -> None:
        """A file that is no longer among the inputs stays as it was first read."""
        corrects = self.settings.purpleair_correction
        other = purpleair.RAW if corrects else purpleair.CORRECTED
        if paths := [each.path for each in self.manifest.deliveries if other in each.format.split(", ")]:
            self.warn(
                f"PurpleAir's readings from {named(paths, 3)} were stored "
                f"{'without' if corrects else 'with'} EPA's correction, unlike new ones. "
                "Ingest them again, withdraw them, or change `purpleair_correction`."
            )

    def outlooks(self, until: int | None) -> Outlooks:
        """The archive of outlooks, which the first call brings up to date for the issue day."""
        if self._outlooks is None:
            self.check_outlooks()
            command, network, failed = self.summary.command, self.readings.network, {}
            if command in ("run", "train", "forecast", "nightly"):
                for warning in fetch_weather(
                    self.readings, self.settings, until, trains=command != "forecast"
                ):
                    self.warn(warning)
                before = self.manifest.outlooks
                failed = update_outlooks(self.mapper, self.transaction, network, self.settings)
                # Not left until after the training, which may fail while a feed overwrites its file.
                if command in ("train", "nightly") and self.manifest.outlooks != before:
                    self.transaction.commit()
            self._outlooks = stored_outlooks(self.transaction, network, self.settings, failed)
        return self._outlooks

    @cached_property
    def _daily_table(self) -> DailyCache:
        return self._stack.enter_context(stored_table(self.transaction))

    def days(self, until: int | None) -> DailyDataset:
        """The store's readings by day. A site that cannot be read is set aside."""
        if not self.readings.deliveries:
            raise InputError(
                f"the store {self.store.root} holds no readings: add some with `airspark ingest`"
            )
        outlooks, scratch = self.outlooks(until), f"{self.transaction.scratch}/days"
        read_with = {e.delivery.hash: e.read_with for e in (*self.manifest.log, *self.manifest.outlooks)}
        sources = Sources(
            self.readings, outlooks, self.manifest.reviews, read_with, check=self._require_sound
        )
        try:
            days = updated_days(
                lambda: self.cluster, self._daily_table, sources, self.settings, scratch, until
            )
        except DamagedFileError:
            if sources.readings is self.readings:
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
        self.summary.serving = self.transaction.committed.serving
        write_summary(self.transaction, self.summary.model_dump_json(indent=2).encode(), self._log.getvalue())


@contextmanager
def start(command: str, settings: Settings, lease: Lease = "work") -> Iterator[Job]:
    """Hold the store and check its files. A summary and a log are left at the end."""
    with begin(Store(settings.store), lease) as transaction, ExitStack() as stack:
        job = Job(command, settings, transaction, stack)
        try:
            for text in check_files(
                transaction, transaction.manifest.model_copy(update={"log": (), "outlooks": ()})
            ):
                job.warn(text)
            # `run` replaces the models, and `ingest` does not use them.
            for text, none_left in check_models(transaction) if command not in ("run", "ingest") else ():
                job.warn(text, stale=none_left and lease == "publish")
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


def explain(error: Exception) -> str:
    """One line. Spark's messages are stack traces, whose last line that is not a frame is the cause."""
    lines = [line for line in without_secrets(str(error)).splitlines() if line[:1].strip()]
    return lines[-1] if lines else type(error).__name__
