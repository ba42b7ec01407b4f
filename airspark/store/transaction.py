"""One run's hold on a store: it writes new files, and they count once the manifest names them.

Two leases keep runs apart. `work` covers ingesting and training, which may take hours. `publish`
covers forecasting and every write of the manifest, so `forecast` does not wait for a training.

A run claims a lease by creating an empty file whose name says who it is, and holds it if it then sees
no rival's. It touches the file while it lives. Whoever finds a dead run's file deletes it, and a run
whose file is gone may commit nothing more.

A sweep deletes what a commit has retired, and what a run left that ended without committing it.
A file that the manifest merely does not name is left alone, since the manifest may be an old one.
"""

import os
import random
import re
import socket
import time
import uuid
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path
from threading import Event, Thread
from typing import Any, Literal, NamedTuple

import psutil
from fsspec import AbstractFileSystem

from airspark.console import notice
from airspark.errors import AirsparkError, BusyError, InputError
from airspark.store.files import write_bytes
from airspark.store.layout import COMMITS, MANIFEST, RUN_FOLDERS, SCRATCH, Store, entry_of, run_of
from airspark.store.manifest import Manifest

COMMITS_KEPT = 2
HEARTBEAT_SECONDS = 15
EXPIRY_SECONDS = 120
# How long to wait for the `publish` lease. A finished training is worth the longer wait.
COMMIT_PATIENCE_SECONDS = 900
FORECAST_PATIENCE_SECONDS = 60

_FILE = re.compile(r"(?P<name>[a-z]+)\.(?P<run>[\w-]+)\.(?P<host>[\w.-]+)\.(?P<pid>\d+)\.lease")

Lease = Literal["work", "publish"]


class Holder(NamedTuple):
    name: str
    run: str
    host: str
    pid: str

    @property
    def file(self) -> str:
        return ".".join([*self, "lease"])


class Leases:
    """The leases in one folder."""

    def __init__(self, filesystem: AbstractFileSystem, folder: str) -> None:
        self._filesystem = filesystem
        self._folder = folder

    @contextmanager
    def hold(self, name: str, run: str, patience: float = 0) -> Iterator[Holder]:
        """Hold the lease `name`, waiting up to `patience` seconds for it."""
        holder = Holder(name, run, _this_host(), str(os.getpid()))
        released = Event()
        heart = Thread(target=self._beat, args=(holder, released), daemon=True)
        heart.start()
        try:
            self._acquire(holder, time.monotonic() + patience)
            yield holder
        finally:
            released.set()
            heart.join()
            self._delete(holder)

    def renew(self, holder: Holder) -> None:
        if not self._filesystem.exists(self._path(holder)):
            raise AirsparkError("this run stalled and lost its hold on the store; it has published nothing")
        self._filesystem.pipe_file(self._path(holder), b"")

    def holders(self) -> list[Holder]:
        """The living holders. The files of the others are deleted."""
        names = (path.rpartition("/")[2] for path in self._filesystem.ls(self._folder, detail=False))
        living = []
        for holder in (Holder(*match.groups()) for match in map(_FILE.fullmatch, names) if match):
            with suppress(FileNotFoundError):
                if self._is_alive(holder):
                    living.append(holder)
                else:
                    self._delete(holder)
        return living

    def _acquire(self, holder: Holder, deadline: float) -> None:
        # Two runs that start together see each other and both step back, so look more than once.
        deadline += 0.5
        while True:
            self._filesystem.pipe_file(self._path(holder), b"")
            rivals = [other for other in self.holders() if other.name == holder.name and other != holder]
            if not rivals:
                return
            self._delete(holder)
            if time.monotonic() > deadline:
                rival = rivals[0]
                raise BusyError(f"the store is held by run {rival.run} (process {rival.pid} on {rival.host})")
            time.sleep(random.uniform(0.02, 0.2))

    def _beat(self, holder: Holder, released: Event) -> None:
        while not released.wait(HEARTBEAT_SECONDS):
            # A missed beat is harmless, and a lost lease is reported at the commit.
            with suppress(Exception):
                self.renew(holder)

    def _is_alive(self, holder: Holder) -> bool:
        try:
            if holder.host == _this_host() and psutil.Process(int(holder.pid)).status() == "zombie":
                return False
        except psutil.NoSuchProcess:
            return False
        # Arrow's filesystems give None for a file that has just been deleted.
        if not (modified := self._filesystem.modified(self._path(holder))):
            raise FileNotFoundError(holder.file)
        return time.time() - modified.timestamp() < EXPIRY_SECONDS

    def _delete(self, holder: Holder) -> None:
        with suppress(FileNotFoundError):
            self._filesystem.rm_file(self._path(holder))

    def _path(self, holder: Holder) -> str:
        return f"{self._folder}/{holder.file}"


def _this_host() -> str:
    return re.sub(r"[^\w.-]", "-", socket.gethostname())


def retired_by(store: Store, old: Manifest, new: Manifest) -> tuple[str, ...]:
    """What `old` names and `new` does not, and what was retired before but has yet to be deleted."""
    needed = set(new.paths())
    needed_entries = set(map(entry_of, needed))
    dropped = {
        path if entry_of(path) in needed_entries else entry_of(path) for path in set(old.paths()) - needed
    }
    waiting = {path for path in old.retired if store.filesystem.exists(f"{store.path}/{path}")}
    return tuple(sorted((dropped | waiting) - needed - needed_entries))


class Transaction:
    def __init__(self, store: Store) -> None:
        self.store = store
        self.run = f"{datetime.now(UTC):%Y%m%dT%H%M%SZ}-{uuid.uuid4().hex[:8]}"
        self.scratch = store.url(SCRATCH, self.run)
        self.leases = Leases(store.filesystem, store.path)
        self.committed = Manifest()
        self._held: dict[str, Holder] = {}
        self._ended: set[str] = set()
        self._changes: dict[str, Any] = {}
        self._assumed: dict[str, Any] = {}

    @property
    def manifest(self) -> Manifest:
        """The store as this run sees it, with its own changes, committed or not."""
        return self.committed.model_copy(update=self._changes | self._assumed)

    def change(self, **fields: Any) -> None:
        self._changes |= fields

    def assume(self, **fields: Any) -> None:
        """See the store with these fields for the rest of the run, but do not commit them."""
        self._assumed |= fields

    def holds(self, lease: Lease) -> bool:
        return lease in self._held

    def commit(self) -> None:
        with self.publishing():
            number = max([self.committed.commit, *self.store.commits().values()]) + 1
            manifest = self.committed.model_copy(update=self._changes | {"commit": number})
            tables = self.store.write_tables(manifest, f"{self.run}-{number}")
            manifest = manifest.model_copy(update={"tables": tables})
            retired = retired_by(self.store, self.committed, manifest)
            manifest = manifest.model_copy(update={"retired": retired})
            for holder in self._held.values():
                self.leases.renew(holder)
            self.store.write_commit(manifest)
            self.committed, self._changes = manifest, {}

    def publishing(self) -> AbstractContextManager[None]:
        return self.holding("publish", COMMIT_PATIENCE_SECONDS)

    @contextmanager
    def holding(self, lease: Lease, patience: float) -> Iterator[None]:
        """Take a lease and read the store again, unless this run holds it already."""
        if self.holds(lease):
            yield
            return
        with self.leases.hold(lease, self.run, patience) as self._held[lease]:
            try:
                self.committed = self.store.read() or Manifest()
                if lease == "publish":
                    self._restore_copy()
                    self.store.sweep_unfinished_copies()
                yield
            finally:
                del self._held[lease]

    def sweep(self) -> None:
        """Delete what is retired, and whatever the runs that have ended wrote and did not commit."""
        store = self.store
        # In this order, a run that has a scratch folder and no lease has ended.
        begun = set(store.runs_in(SCRATCH))
        running = {holder.run for holder in self.leases.holders()} - {self.run}
        # Remembered, since a killed run's executors may write for a moment after its first sweep.
        self._ended |= begun - running
        manifest = store.read() or Manifest()
        needed = set(map(entry_of, manifest.paths()))
        written = [f"{folder}/{name}" for folder in RUN_FOLDERS for name in store.names(folder)]
        doomed = [path for path in written if run_of(path) in self._ended and path not in needed]
        # Other programs find the publication through manifest.json, so it must be up to date first.
        if store.copy_is_current:
            last_old = manifest.commit - COMMITS_KEPT
            doomed += [f"{COMMITS}/{name}" for name, number in store.commits().items() if number <= last_old]
            doomed += [path for path in manifest.retired if run_of(path)]
        # A run's scratch folder is the sign that it has left something behind, so it goes last.
        for path in sorted(doomed, key=lambda path: path.startswith(SCRATCH)):
            # Another run may be sweeping too, and the next one will try again.
            with suppress(OSError):
                store.filesystem.rm(f"{store.path}/{path}", recursive=True)
        for folder in (*RUN_FOLDERS, COMMITS) if store.is_local else ():
            with suppress(OSError):
                os.rmdir(f"{store.path}/{folder}")

    def _restore_copy(self) -> None:
        if not self.store.copy_is_current:
            self.store.write_commit(self.committed)
            notice(f"{self.store.url(MANIFEST)} was old or damaged: rewrote it from the newest commit.")


@contextmanager
def begin(store: Store, lease: Lease) -> Iterator[Transaction]:
    """A transaction that leaves nothing behind but what it commits, and clears up after crashed ones."""
    # A store that we cannot read, or may not write, is refused before even a lease is written.
    store.refuse_users_files(store.read(tables=False))
    transaction = Transaction(store)
    with ExitStack() as stack:
        try:
            stack.enter_context(_folder(store))
            patience = FORECAST_PATIENCE_SECONDS if lease == "publish" else 0
            stack.enter_context(transaction.holding(lease, patience))
        except (PermissionError, FileNotFoundError) as error:
            raise InputError(f"cannot write to the store {store.root}: {error}") from None
        if store.runs_in(SCRATCH):
            transaction.sweep()
        stack.callback(transaction.sweep)
        write_bytes(f"{transaction.scratch}/begun", b"", durable=False)
        yield transaction


@contextmanager
def _folder(store: Store) -> Iterator[None]:
    """Make a local store's folder, and remove it again if it stays empty."""
    root = Path(store.path)
    missing = [folder for folder in (root, *root.parents) if store.is_local and not folder.exists()]
    if missing:
        root.mkdir(parents=True, exist_ok=True)
    try:
        yield
    finally:
        with suppress(OSError):
            for folder in missing:
                folder.rmdir()
