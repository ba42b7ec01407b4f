"""Changing the store's log of deliveries: adding, replacing and withdrawing."""

import os
from collections.abc import Collection, Iterable, Sequence
from functools import partial

import pyarrow as pa

from airspark.config import Settings, resolved
from airspark.console import notice
from airspark.errors import InputError
from airspark.ingest import clock
from airspark.ingest.parse import announce, cost, parse
from airspark.operations.job import Job, start
from airspark.operations.outlooks import withdraw_outlook
from airspark.readers.sources import Source, content_hash, find_sources, finished_part
from airspark.store.csv import csv_bytes
from airspark.store.damage import share_in_turn
from airspark.store.files import remove
from airspark.store.layout import Store
from airspark.store.manifest import READINGS, Delivery, Entry, Failure, summary
from airspark.store.outputs import write_copies
from airspark.store.parts import KEYS, PartReader, PartWriter, compact, parts_to_merge
from airspark.store.rewritten import inherited_parts, lineage, without_repeats
from airspark.store.tiles import overlap
from airspark.urls import without_secrets

# Small parts are merged once there are this many, so that a night's cost does not grow with them.
LOOSE_DELIVERIES = 30
_BYTES_PER_ROW = 10  # of text, that take as long to read as a row takes to merge

_ROW_KEYS = ["site", "time", "daily", "instrument"]
_BYTES_PER_COMPARED_ROW = 30


def ingest(patterns: Sequence[str], settings: Settings, withdraw: Sequence[str] = ()) -> int:
    """The `ingest` command: all of it happens, or none."""
    sources = find_inputs(patterns, settings) if patterns else []
    if withdraw:
        Store(settings.store).require(tables=False)
    with start("ingest", settings) as job:
        job.sources = sources
        for name in withdraw:
            _withdraw(job, name)
        _refuse(add_deliveries(job, sources, restore=[*map(without_secrets, patterns)]))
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
    log = [entry.model_copy(update={"status": "replaced"}) for entry in job.manifest.log]
    job.transaction.change(log=tuple(log), seen={}, outlooks=(), outlooks_seen={})
    job.sources = sources
    _refuse(add_deliveries(job, sources))
    announce(job.readings, job.manifest.deliveries)


def add_changed(job: Job, sources: Sequence[Source]) -> list[Failure]:
    """Add those of `sources` whose size or time differs from last night's, without opening the others."""
    seen, listed = job.manifest.seen, {source.public_path: source for source in sources}
    by_path = {path: _finished(source, seen.get(path, ""), sources) for path, source in listed.items()}
    sources = list(by_path.values())
    stamps = {path: f"{source.size} {source.modified} {job.read_with}" for path, source in by_path.items()}
    changed = [source for path, source in by_path.items() if seen.get(path) != stamps[path]]
    job.summary.unchanged = len(sources) - len(changed)
    job.sources = sources
    job.check(share_in_turn(job.manifest, clock.now().toordinal()))
    failures = add_deliveries(job, changed)
    for failure in failures:
        del stamps[failure.path]  # It is tried again tomorrow: the fault may have been the network's.
    job.transaction.change(seen=stamps)
    return failures


def add_deliveries(job: Job, sources: Sequence[Source], restore: Collection[str] = ()) -> list[Failure]:
    """Log each new content after the others. A withdrawn one returns only if `restore` has its path."""
    if not sources:
        return []
    log = {entry.delivery.hash: entry for entry in job.manifest.log}
    known = {key for key, entry in log.items() if entry.status == "held" and entry.read_with == job.read_with}
    withdrawn = {key for key, entry in log.items() if entry.status == "withdrawn"}
    unread, mapper = known if restore else known | withdrawn, job.mapper(sum(map(cost, sources)))
    folder, run = job.store.url(READINGS), job.transaction.run
    results = parse(mapper, sources, folder, job.settings, unread, run, history=job.manifest.deliveries)
    arrivals = [result for result in results if isinstance(result, Delivery)]
    # A file that is given again may be meant to mend its readings.
    job.check(part for each in arrivals if each.hash in known for part in log[each.hash].delivery.parts)
    overwritten = later_contents(job, arrivals)
    fresh: dict[str, Delivery] = {}
    for delivery in arrivals:
        entry = log.get(delivery.hash)
        if delivery.hash in withdrawn and delivery.path not in restore:
            notice(
                f"{delivery.path} was withdrawn, and is ignored. To restore it, ingest it by its own name."
            )
            continue
        is_old_copy = entry and entry.status == "retracted" and entry.delivery.path != delivery.path
        is_new = not (delivery.hash in known or delivery.hash in fresh or is_old_copy)
        if is_new:
            fresh[delivery.hash] = delivery
        if delivery.path in overwritten:
            _log(job, fresh)  # What came before it in this command goes before it in the log.
            is_new |= revert(job, delivery, overwritten[delivery.path])
        job.summary.repeats += not is_new
    _log(job, fresh)
    drop_repeats(job, fresh)
    job.parsed = list(fresh.values())
    return [result for result in results if isinstance(result, Failure)]


def commit_deliveries(job: Job) -> None:
    if job.parsed:
        job.transaction.change(incremental=True)
        _merge_small_parts(job)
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


def _log(job: Job, fresh: dict[str, Delivery]) -> None:
    # One that is only parsed again keeps its place.
    log = {e.delivery.hash: e for e in job.manifest.log if e.status == "held" or e.delivery.hash not in fresh}
    log |= {key: Entry(delivery=delivery, read_with=job.read_with) for key, delivery in fresh.items()}
    job.transaction.change(log=tuple(log.values()))


def _merge_small_parts(job: Job) -> None:
    held = job.manifest.deliveries
    small = parts_to_merge({part for each in held for part in each.parts}, LOOSE_DELIVERIES)
    if not small or not job.check(small):
        return
    moving = [
        each.model_copy(update={"parts": [part for part in each.parts if part in small]})
        for each in held
        if not small.isdisjoint(each.parts)
    ]
    mapper = job.mapper(_BYTES_PER_ROW * sum(part.rows for part in small))
    merged = compact(mapper, job.store.url(READINGS), moving, f"{job.transaction.run}-merged")
    logged = {entry.delivery.hash: entry.delivery.parts for entry in job.manifest.log}
    job.change_parts(
        {
            each.hash: [*(part for part in logged[each.hash] if part not in small), *each.parts]
            for each in merged
        }
    )


def _withdraw(job: Job, name: str) -> None:
    hashes, outlooks = _deliveries_named(job, name), withdraw_outlook(job.transaction, name)
    for outlook in outlooks:
        job.summary.withdrawn.append(outlook.path)
        notice(f"Withdrew the outlook {outlook.path}.")
    if not (hashes or outlooks):
        raise InputError(
            f"the store holds no delivery {name}: `airspark export deliveries` lists paths and hashes"
        )
    make_whole(job, hashes)
    log = list(job.manifest.log)
    for index, entry in enumerate(log):
        if entry.delivery.hash in hashes and entry.status != "withdrawn":
            log[index] = entry.model_copy(update={"status": "withdrawn"})
            job.summary.withdrawn.append(entry.delivery.path)
            notice(f"Withdrew {entry.delivery.path} ({entry.delivery.hash[:12]}).")
    job.transaction.change(log=tuple(log))


def _deliveries_named(job: Job, name: str) -> set[str]:
    """By the file's content; if it is gone or has changed, its path's last delivery; or by a hash."""
    path = resolved(name, os.getcwd())
    logged = {entry.delivery.hash for entry in job.manifest.log}
    by_content = logged.intersection(map(content_hash, find_sources([path], required=False)))
    by_path = [
        delivery.hash for delivery in job.manifest.deliveries if delivery.path == without_secrets(path)
    ]
    return (
        by_content or set(by_path[-1:]) or {key for key in logged if len(name) >= 8 and key.startswith(name)}
    )


def _refuse(failures: Iterable[Failure]) -> None:
    if messages := [failure.message for failure in failures]:
        more = f"\n...and {len(messages) - 3:,} more files" if len(messages) > 3 else ""
        raise InputError("\n".join(messages[:3]) + more)


def drop_repeats(job: Job, fresh: Collection[str]) -> None:
    """Of the `fresh` hashes, keep only the days that differ from what their files held before."""
    held = job.manifest.deliveries
    job.check(
        part for pair in _rewrites(held, fresh) for each in _consulted(held, *pair) for part in each.parts
    )
    held = job.manifest.deliveries  # without what has proved damaged
    if not (pairs := _rewrites(held, fresh)):
        return
    whole = {part for _, rank in pairs for part in held[rank].parts}
    task = partial(without_repeats, PartWriter(job.store.url(READINGS), job.transaction.run), held)
    kept = job.mapper(_BYTES_PER_COMPARED_ROW * sum(part.rows for part in whole)).map(task, pairs)
    job.change_deliveries(kept)
    for part in whole.difference(*(each.parts for each in kept)):
        for name in part.files:
            remove(job.store.url(READINGS, name))


def make_whole(job: Job, leaving: Collection[str]) -> None:
    """Give back their repeated days to the deliveries whose base is among the `leaving` hashes."""
    _inherit(
        job,
        [each.hash for each in job.manifest.deliveries if each.base in leaving and each.hash not in leaving],
    )


def later_contents(job: Job, arrivals: Sequence[Delivery]) -> dict[str, list[Delivery]]:
    """By path, what each of these known contents has been overwritten with since it was logged."""
    held = job.manifest.deliveries
    ranks = {delivery.hash: rank for rank, delivery in enumerate(held)}
    later: dict[str, list[Delivery]] = {each.path: [] for each in arrivals if each.hash in ranks}
    logged_at = {each.path: ranks[each.hash] for each in arrivals if each.hash in ranks}
    for rank, delivery in enumerate(held):
        if rank > logged_at.get(delivery.path, rank):
            later[delivery.path].append(delivery)
    return {path: deliveries for path, deliveries in later.items() if deliveries}


def retracted_by(job: Job, returned: Delivery, revisions: Sequence[Delivery]) -> set[str]:
    """The hashes of those revisions that speak only of readings that the `returned` content has too.

    The others still count where it is silent: a feed may put each day's readings in the same file.
    """
    rows = sum(part.rows for each in (returned, *revisions) for part in each.parts)
    task = partial(_covers, job.store.url(READINGS), returned)
    verdicts = job.mapper(rows * _BYTES_PER_COMPARED_ROW).map(task, revisions)
    return {each.hash for each, covered in zip(revisions, verdicts, strict=True) if covered}


def revert(job: Job, arrival: Delivery, revisions: Sequence[Delivery]) -> bool:
    """Put a known content last in the log, unless it is just an old file under a name that is in use."""
    job.check(part for each in revisions for part in each.parts)
    _inherit(job, [arrival.hash])
    returned = next(each for each in job.manifest.deliveries if each.hash == arrival.hash)
    revised = {each.hash for each in revisions}
    retracted = retracted_by(
        job, returned, [each for each in job.manifest.deliveries if each.hash in revised]
    )
    if returned.path != arrival.path and not retracted:
        return False
    make_whole(job, {arrival.hash, *retracted})
    log = {entry.delivery.hash: entry for entry in job.manifest.log}
    entry = log.pop(arrival.hash)
    log |= {key: log[key].model_copy(update={"status": "retracted"}) for key in retracted}
    delivery = entry.delivery.model_copy(update={"path": arrival.path, "modified": arrival.modified})
    job.transaction.change(log=(*log.values(), entry.model_copy(update={"delivery": delivery})))
    notice(f"{arrival.path} has been revised back to an earlier content, which counts again.")
    return True


def _rewrites(held: Sequence[Delivery], fresh: Collection[str]) -> list[tuple[int, int]]:
    """The ranks of a file's last delivery and of its fresh one, where the two have days in common."""
    latest, pairs = dict[str, int](), []
    for rank, each in enumerate(held):
        if each.hash in fresh and each.path in latest and overlap(each.days, held[latest[each.path]].days):
            pairs.append((latest[each.path], rank))
        latest[each.path] = rank
    return pairs


def _consulted(held: Sequence[Delivery], base: int, rank: int) -> list[Delivery]:
    return [*lineage(held[base], held), *held[base + 1 : rank]]


def _inherit(job: Job, hashes: Collection[str]) -> None:
    writer = PartWriter(job.store.url(READINGS), f"{job.transaction.run}-merged")
    for delivery in [e.delivery for e in job.manifest.log if e.delivery.hash in hashes and e.delivery.base]:
        job.check(part for each in lineage(delivery, job.manifest.deliveries) for part in each.parts)
        # The check may have read it again, whole.
        [now] = (e.delivery for e in job.manifest.log if e.delivery.hash == delivery.hash)
        parts = [*now.parts, *inherited_parts(writer, job.manifest.deliveries, now)]
        job.change_deliveries([now.model_copy(update={"parts": parts, "base": "", "repeats": []})])


def _covers(folder: str, cover: Delivery, other: Delivery) -> bool:
    ours, theirs = PartReader(folder, [cover]), PartReader(folder, [other])
    for part in other.parts:
        if (rows := theirs.rows([part])) is None:
            continue
        covering = ours.rows(cover.parts, sorted(_keys(rows)["site"].unique().to_pylist()))
        if covering is None or _variables(rows) - _variables(covering):
            return False
        if len(_keys(rows).join(_keys(covering), _ROW_KEYS, join_type="left anti", use_threads=False)):
            return False
    return True


def _keys(rows: pa.Table) -> pa.Table:
    return rows.select(_ROW_KEYS).set_column(0, "site", rows["site"].cast(pa.string()))


def _variables(rows: pa.Table) -> set[str]:
    return {name for name in rows.column_names if name not in KEYS and rows[name].null_count < len(rows)}
