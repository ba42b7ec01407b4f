"""The `ingest` command, and the steps by which other commands take in readings."""

from collections.abc import Iterable, Sequence

from airspark.config import Settings
from airspark.console import notice
from airspark.errors import InputError
from airspark.ingest import clock
from airspark.ingest.log import Added
from airspark.ingest.parse import announce
from airspark.operations.job import Job, start
from airspark.readers.sources import Source, find_sources, finished_part
from airspark.store.csv import csv_bytes
from airspark.store.damage import share_in_turn
from airspark.store.layout import Store
from airspark.store.manifest import Failure, summary
from airspark.store.outputs import write_copies
from airspark.urls import without_secrets


def ingest(patterns: Sequence[str], settings: Settings, withdraw: Sequence[str] = ()) -> int:
    """The `ingest` command: all of it happens, or none."""
    sources = find_inputs(patterns, settings) if patterns else []
    if withdraw:
        Store(settings.store).require(tables=False)
    with start("ingest", settings) as job:
        job.log.sources = sources
        for name in withdraw:
            _withdraw(job, name)
        added = job.log.add(sources, restore=[*map(without_secrets, patterns)])
        _refuse(added.failures)
        _take_in(job, added)
        if job.parsed and not (withdraw or job.summary.repeats or any(each.parts for each in job.parsed)):
            raise InputError("\n".join(["the files hold nothing that can be used", *summary(job.parsed)]))
        commit_deliveries(job)
        write_copies(job.transaction, {"rejected.csv": csv_bytes(job.readings.rejected())})
    return job.summary.status


def find_inputs(patterns: Sequence[str], settings: Settings) -> list[Source]:
    store = Store(settings.store)
    found = [
        each
        for each in find_sources(patterns)
        if not store.owns(each.path) and not settings.is_side_table(each.path)
    ]
    if not found:
        raise InputError(f"no files of readings found at {', '.join(patterns)}")
    return found


def replace_deliveries(job: Job, sources: Sequence[Source]) -> None:
    """Make `sources` the whole input. All are parsed afresh, so that nothing earlier bears on the result."""
    job.log.mark(job.log.entries, status="replaced")
    job.transaction.change(seen={}, outlooks=(), outlooks_seen={})
    job.log.sources = sources
    added = job.log.add(sources)
    _refuse(added.failures)
    _take_in(job, added)
    announce(job.readings, job.manifest.deliveries)


def add_changed(job: Job, sources: Sequence[Source]) -> list[Failure]:
    """Add the files that have changed since last night, and check tonight's share of the stored ones."""
    seen, listed = job.log.seen, {source.public_path: source for source in sources}
    job.log.sources = [_finished(source, seen.get(path, ""), sources) for path, source in listed.items()]
    job.log.check(share_in_turn(job.log.held, clock.now().toordinal()))
    added = job.log.add_changed(job.log.sources)
    _take_in(job, added)
    return added.failures


def commit_deliveries(job: Job) -> None:
    if job.parsed:
        job.transaction.change(incremental=True)
        job.log.merge_small_parts()
    announce(job.readings, job.parsed)
    if ignored := job.summary.repeats + job.summary.unchanged:
        notice(f"The store already had {ignored:,} of the files.")
    job.transaction.commit()


def _finished(source: Source, last_stamp: str, sources: Sequence[Source]) -> Source:
    """A last line that may be cut off waits for the next run, and is read then if nothing has changed."""
    if f" {source.modified} " in last_stamp and not source.is_recent:
        return source
    finished = finished_part(source, reversed(sources))
    if finished != source:
        notice(f"{source.public_path} may still be being written, so its last line is left for the next run.")
    return finished


def _take_in(job: Job, added: Added) -> None:
    for path in added.withdrawn:
        notice(f"{path} was withdrawn, and is ignored. To restore it, ingest it by its own name.")
    job.log.drop_repeated_days(added.new)
    job.parsed = list(added.new.values())
    job.summary.repeats, job.summary.unchanged = added.repeats, added.unchanged


def _withdraw(job: Job, name: str) -> None:
    readings, outlooks = job.log.find(name), job.archive.find(name)
    if not (readings or outlooks):
        raise InputError(
            f"the store holds no delivery {name}: `airspark export deliveries` lists paths and hashes"
        )
    for outlook in job.archive.withdraw(outlooks):
        job.summary.withdrawn.append(outlook.path)
        notice(f"Withdrew the outlook {outlook.path}.")
    for delivery in job.log.withdraw(readings):
        job.summary.withdrawn.append(delivery.path)
        notice(f"Withdrew {delivery.path} ({delivery.hash[:12]}).")


def _refuse(failures: Iterable[Failure]) -> None:
    if messages := [failure.message for failure in failures]:
        more = f"\n...and {len(messages) - 3:,} more files" if len(messages) > 3 else ""
        raise InputError("\n".join(messages[:3]) + more)
