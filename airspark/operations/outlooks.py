"""The store's archive of outlooks, which grows as their files come and go."""

import math
import os
from collections.abc import Callable, Iterable, Sequence

from airspark.cluster.mapper import Mapper
from airspark.config import Settings, resolved
from airspark.console import warn
from airspark.ingest.outlooks import FETCHED, OutlookParser, find_outlooks, merged
from airspark.ingest.parse import cost
from airspark.readers.sources import content_hash, find_sources, holds_data
from airspark.store.manifest import OUTLOOKS, Delivery, Entry, Manifest, Part
from airspark.store.outlooks import Outlooks
from airspark.store.parts import PartWriter
from airspark.store.readings import SiteCatalog
from airspark.store.transaction import Transaction
from airspark.urls import without_secrets

_ROW_COST = 20  # merging a row takes as long as reading this many bytes of text


def update_outlooks(
    mapper: Callable[[float], Mapper], transaction: Transaction, network: SiteCatalog, settings: Settings
) -> dict[str, str]:
    """Log the outlook files that are new, changed or damaged in the store. Returns each bad file's fault.

    `mapper(cost)` says where to do work that takes as long as reading so many bytes.
    """
    if not settings.outlook_patterns:
        return {}
    folder, manifest = transaction.store.url(OUTLOOKS), transaction.manifest
    parser = OutlookParser.create(PartWriter(folder, transaction.run), network, settings)
    sources, failed = find_outlooks(settings)
    broken = {
        e.delivery.hash: e.delivery.path for e in manifest.outlooks if not _is_sound(e.delivery, manifest)
    }
    seen = {path: stamp for path, stamp in manifest.outlooks_seen.items() if path not in broken.values()}
    stamps = {each.public_path: f"{each.size} {each.modified} {parser.read_with(each)}" for each in sources}
    changed = [each for each in sources if seen.get(each.public_path) != stamps[each.public_path]]
    # Only the executors need the libraries that read grids.
    work = sum(cost(each) if holds_data(each.name) else math.inf for each in changed)
    results = parser.files(
        mapper(work), changed, {e.delivery.hash for e in manifest.outlooks}.difference(broken)
    )
    failed |= {
        each.public_path: why for each, why in zip(changed, results, strict=True) if isinstance(why, str)
    }
    log = _logged(manifest.outlooks, [each for each in results if isinstance(each, Delivery)])
    if log != manifest.outlooks:
        sound = [e.delivery for e in log if e.status == "held" and _is_sound(e.delivery, manifest)]
        parts = merged(lambda rows: mapper(rows * _ROW_COST), folder, sound, f"{transaction.run}-merged")
        transaction.change(outlooks=_with_parts(log, {each.hash: each.parts for each in parts}))
    # A file that failed is tried again next time: it may have been half written.
    seen = {path: stamp for path, stamp in stamps.items() if path not in failed}
    if seen != manifest.outlooks_seen:
        transaction.change(outlooks_seen=seen)
    if settings.outlook and not (log or failed):
        warn(f"No outlook was found at {', '.join(settings.outlook)}, so the forecast does without.")
    return failed


def stored_outlooks(
    transaction: Transaction, network: SiteCatalog, settings: Settings, failed: dict[str, str]
) -> Outlooks:
    """Those that count: the user's while `outlook` is set, and the fetched ones while `[weather]` is."""
    manifest = transaction.manifest
    deliveries = [
        entry.delivery.model_copy(update={"parts": _sound_parts(entry.delivery, manifest)})
        for entry in manifest.outlooks
        if entry.status == "held"
        and (settings.weather if entry.delivery.format == FETCHED else settings.outlook)
    ]
    return Outlooks(
        transaction.store.url(OUTLOOKS),
        [each for each in deliveries if each.parts],
        network,
        settings,
        failed,
    )


def withdraw_outlook(transaction: Transaction, name: str) -> list[Delivery]:
    """Retract an outlook by its file's content, or else its path's last delivery. Returns what matched."""
    path, log = resolved(name, os.getcwd()), transaction.manifest.outlooks
    if not log:
        return []
    contents = set(map(content_hash, find_sources([path], required=False)))
    by_path = [e for e in log if e.status == "held" and e.delivery.path == without_secrets(path)]
    found = [entry for entry in log if _content(entry.delivery) in contents] or by_path[-1:]
    if found:
        log = tuple(e.model_copy(update={"status": "withdrawn"}) if e in found else e for e in log)
        transaction.change(outlooks=_with_parts(log, {entry.delivery.hash: [] for entry in found}))
    return [entry.delivery for entry in found]


def _logged(entries: Sequence[Entry], deliveries: Iterable[Delivery]) -> tuple[Entry, ...]:
    """New contents go last. One that is only parsed again keeps its place, and a withdrawn one stays so."""
    log = {_content(entry.delivery): entry for entry in entries}
    last_at = {entry.delivery.path: content for content, entry in log.items()}
    for delivery in deliveries:
        content = _content(delivery)
        if content in log and last_at.get(delivery.path, content) != content:
            log[content] = log.pop(content)  # its file was revised back, so it wins again
        if delivery.format and (content not in log or log[content].status == "held"):
            log[content] = Entry(delivery=delivery, read_with=delivery.hash.partition("-")[2])
    return tuple(log.values())


def _with_parts(log: Iterable[Entry], parts: dict[str, list[Part]]) -> tuple[Entry, ...]:
    return tuple(
        entry.model_copy(update={"delivery": entry.delivery.model_copy(update={"parts": parts[key]})})
        if parts.get(key := entry.delivery.hash, entry.delivery.parts) != entry.delivery.parts
        else entry
        for entry in log
    )


def _sound_parts(delivery: Delivery, manifest: Manifest) -> list[Part]:
    return manifest.sound_parts(delivery, OUTLOOKS)


def _is_sound(delivery: Delivery, manifest: Manifest) -> bool:
    return _sound_parts(delivery, manifest) == delivery.parts


def _content(delivery: Delivery) -> str:
    return delivery.hash.partition("-")[0]
