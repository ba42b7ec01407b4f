"""A file that is revised, and perhaps revised back to a content that the store already has."""

from collections.abc import Collection, Sequence
from functools import partial

import pyarrow as pa

from airspark.console import notice
from airspark.pipeline.operations.job import Job
from airspark.store.deliveries import Delivery
from airspark.store.files import remove
from airspark.store.manifest import READINGS
from airspark.store.parts import KEYS, PartReader, PartWriter
from airspark.store.rewritten import inherited_parts, lineage, without_repeats
from airspark.store.tiles import overlap

_ROW_KEYS = ["site", "time", "daily", "instrument"]
_BYTES_PER_ROW = 30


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
    kept = job.mapper(_BYTES_PER_ROW * sum(part.rows for part in whole)).map(task, pairs)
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
    verdicts = job.mapper(rows * _BYTES_PER_ROW).map(task, revisions)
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
