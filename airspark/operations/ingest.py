"""The `ingest` command, and the steps by which other commands take in readings."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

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
from airspark.store.parts import PartWriter
from airspark.urls import without_secrets

if TYPE_CHECKING:
    from airspark.ingest.input_tables import TableParser

_ACCEPTING = "If its rows are meant to go, run `airspark nightly --accept-loss` once."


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
        _refuse([each.message for each in added.failures])
        _take_in(job, added)
        if not (patterns or withdraw):
            _refuse(update_tables(job))
        elif job.parsed and not (withdraw or job.summary.repeats or any(each.parts for each in job.parsed)):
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
    """Make `sources`, or else the tables, the whole input. Nothing earlier bears on how they are parsed."""
    job.log.mark(job.log.entries, status="replaced")
    job.transaction.change(seen={}, outlooks=(), outlooks_seen={})
    job.log.sources = sources
    added = job.log.add(sources)
    _refuse([each.message for each in added.failures])
    _take_in(job, added)
    if not sources:
        job.log.supersede([key for key, entry in job.log.entries.items() if entry.delivery.table])
        _refuse(update_tables(job))
    announce(job.readings, job.manifest.deliveries)


def add_changed(job: Job, sources: Sequence[Source]) -> list[Failure]:
    """Add the files that have changed since last night, and check tonight's share of the stored ones."""
    seen, listed = job.log.seen, {source.public_path: source for source in sources}
    job.log.sources = [_finished(source, seen.get(path, ""), sources) for path, source in listed.items()]
    job.log.check(share_in_turn(job.log.held, clock.now().toordinal()))
    added = job.log.add_changed(job.log.sources)
    _take_in(job, added)
    return added.failures


def update_tables(job: Job) -> list[str]:
    """Make the store's months those of the input tables. Returns why any stayed as they were."""
    names, problems = [], []
    if job.settings.input_tables:
        from airspark.ingest.input_tables import table_parsers  # It imports Spark.

        for parser in table_parsers(job.cluster, job.settings):
            names.append(parser.name)
            try:
                problems += _update_table(job, parser)
            except InputError as error:
                problems.append(str(error))
    dropped = [each for each in job.log.held if each.table and each.table not in names]
    left = sum(each.size for each in job.log.held if each.table in names)
    if _is_loss(job, left, sum(each.size for each in dropped)):
        problems.append(f"{dropped[0].table} is no longer in the config. {_ACCEPTING}")
    elif dropped:
        job.log.supersede({each.hash for each in dropped})
    return problems


def _update_table(job: Job, parser: "TableParser") -> list[str]:
    stored = {key: entry for key, entry in job.log.entries.items() if entry.delivery.table == parser.name}
    months = parser.months()
    now, before = sum(each.size for each in months.values()), sum(e.delivery.size for e in stored.values())
    if _is_loss(job, now, before):
        raise InputError(f"{parser.name} has {now:,} rows, and had {before:,}. {_ACCEPTING}")
    sound = {key for key, e in stored.items() if e.read_with == parser.digest and e.status != "replaced"}
    sound -= {each.hash for each in job.log.broken()}
    current = {key for key in months if key in sound or (key in stored and stored[key].status == "withdrawn")}
    history = [each for each in job.log.held if each.hash in current or each.hash not in stored]
    changed = [source for key, source in months.items() if key not in current]
    results = parser.deliveries(changed, PartWriter(job.log.url, job.transaction.run), history)
    failures = dict(each for each in results if isinstance(each, Failure))
    new = [each for each in results if not isinstance(each, Failure)]
    gone = {key for key, e in stored.items() if key not in current and e.delivery.path not in failures}
    job.log.supersede(gone, new, parser.digest)
    job.parsed = [*job.parsed, *new]
    # A month that the store never had may be one mistyped date, so it is set aside like a bad file.
    if current or new:
        for month in sorted(failures.keys() - {e.delivery.path for e in stored.values()}):
            job.set_aside(month, failures.pop(month))
    return list(failures.values())[:3]


def _is_loss(job: Job, rows: int, rows_before: int) -> bool:
    return 2 * rows < rows_before and not job.settings.accept_loss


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


def _refuse(messages: Sequence[str]) -> None:
    if messages:
        more = f"\n...and {len(messages) - 3:,} more files" if len(messages) > 3 else ""
        raise InputError("\n".join(messages[:3]) + more)
