"""Finding a store's damaged files, and mending those of which it has a second copy."""

from collections.abc import Collection, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor

from airspark.errors import DamagedFileError
from airspark.store.files import is_sound, read_bytes, read_table, write_bytes, write_table
from airspark.store.layout import Store
from airspark.store.manifest import MODELS, Delivery, Issue, Manifest, Part, Version, parts_of, spare_of
from airspark.store.outputs import PROVENANCE, provenance_digest, read_provenance
from airspark.store.parts import runs
from airspark.store.transaction import Transaction

_THREADS = 4
SHARE_ROWS = 10_000_000  # of the stored readings, that a night checks although it does not need them


def damaged_files(store: Store, manifest: Manifest) -> frozenset[str]:
    """The Parquet files that the manifest names, models aside, and that are damaged or missing."""
    in_use = manifest.model_copy(update={"log": [entry for entry in manifest.log if entry.status == "held"]})
    return frozenset(unsound(store, (path for path in in_use.paths() if path.endswith(".parquet"))))


def share_in_turn(deliveries: Iterable[Delivery], day: int) -> list[Part]:
    """The parts to check on a day, so that all get their turn."""
    shares = list(runs({part: part.rows for part in parts_of(deliveries)}, SHARE_ROWS))
    return shares[day % len(shares)] if shares else []


def damaged_model_files(store: Store, version: Version) -> list[str]:
    folder = f"{MODELS}/{version.run}"
    try:
        names = read_provenance(store, version.run).files
    except DamagedFileError:
        return [f"{folder}/{PROVENANCE}"]
    if version.digest not in ("", provenance_digest(store, version.run)):
        return [f"{folder}/{PROVENANCE}"]
    return unsound(store, (f"{folder}/{name}" for name in names))


def mend_from_copies(transaction: Transaction, damaged: Collection[str]) -> Iterator[tuple[str, str]]:
    """Mend the damaged tables and issued forecasts. Yields each path and what was done about it."""
    store = transaction.store
    for path in transaction.manifest.tables.values():
        for target, source in ((path, spare_of(path)), (spare_of(path), path)):
            if target in damaged and source not in damaged:
                write_bytes(store.url(target), read_bytes(store.url(source)))
                yield target, "it has been restored from its copy"
    if any(path in damaged for issue in transaction.manifest.issues for path in issue.paths):
        with transaction.publishing():
            issues = []
            for issue in transaction.manifest.issues:
                mended = _mended(store, issue, damaged)
                issues += [mended] if mended else []
                done = "it has been restored from its copy" if mended else "that forecast cannot be verified"
                yield from ((path, done) for path in issue.paths if path in damaged)
            if transaction.manifest.issues[-1].run not in {issue.run for issue in issues}:
                transaction.change(published=None)
            transaction.change(issues=tuple(issues))
            transaction.commit()


def _mended(store: Store, issue: Issue, damaged: Collection[str]) -> Issue | None:
    """None if both of the files that hold its rows are damaged."""
    first, second = issue.paths
    if first in damaged and second in damaged:
        return None
    if first in damaged:
        table = read_table(store.url(second))
        as_issued = [name for name in table.column_names if name != "observed"]
        write_table(store.url(first), table.select(as_issued))
    elif second in damaged:
        write_bytes(store.url(spare_of(first)), read_bytes(store.url(first)))
        return issue.model_copy(update={"scored": None, "scored_on": ""})
    return issue


def unsound(store: Store, paths: Iterable[str]) -> list[str]:
    listed = sorted(paths)
    with ThreadPoolExecutor(1 if store.is_local else _THREADS) as pool:
        verdicts = pool.map(is_sound, map(store.url, listed))
        return [path for path, sound in zip(listed, verdicts, strict=True) if not sound]
