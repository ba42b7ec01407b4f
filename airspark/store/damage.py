"""Finding a store's damaged files, mending them from copies, and rebuilding a lost manifest.

The newest commit is a whole manifest. Where there is none, as in format 1, one is pieced together from
the readings, the models, the issued forecasts and the runs' summaries.
"""

import hashlib
import json
from collections.abc import Collection, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from airspark.air.calendar import DAY
from airspark.air.standards import POLLUTANTS
from airspark.air.units import variable_of
from airspark.errors import DamagedFileError, InputError
from airspark.store.files import is_sound, read_bytes, read_table, write_bytes, write_table
from airspark.store.layout import COPIES, MANIFEST, SCRATCH, SUMMARIES, Store, first_run, parsed, run_of
from airspark.store.manifest import (
    ISSUED,
    MODELS,
    PUBLISHED,
    READINGS,
    Delivery,
    Entry,
    Issue,
    Manifest,
    Part,
    Publication,
    Version,
    parts_of,
    spare_of,
)
from airspark.store.outputs import PROVENANCE, provenance_digest, read_provenance
from airspark.store.parts import KEYS, runs
from airspark.store.transaction import Transaction

_THREADS = 4
SHARE_ROWS = 10_000_000  # of the stored readings, that a night checks although it does not need them
Summaries = dict[str, dict[str, Any]]  # by run, oldest first
RECOVERED = "recovered"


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
    if any(path in damaged for issue in transaction.manifest.issues for path in issue.files):
        with transaction.publishing():
            issues = []
            for issue in transaction.manifest.issues:
                mended = _mended(store, issue, damaged)
                issues += [mended] if mended else []
                done = "it has been restored from its copy" if mended else "that forecast cannot be verified"
                yield from ((path, done) for path in issue.paths if path in damaged)
                yield from ((path, "it is given up") for path in issue.files[2:] if path in damaged)
            if transaction.manifest.issues[-1].run not in {issue.run for issue in issues}:
                transaction.change(published=None)
            transaction.change(issues=tuple(issues))
            transaction.commit()


def _mended(store: Store, issue: Issue, damaged: Collection[str]) -> Issue | None:
    """None if both of the files that hold its rows are damaged."""
    first, second = issue.paths
    tables = {name: path for name, path in issue.tables.items() if path not in damaged}
    delay = None if issue.hours_path in damaged else issue.hours_delay
    issue = issue.model_copy(update={"tables": tables, "hours_delay": delay})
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


class RebuiltStore(Store):
    """A store that reads as well as its files allow, so that a transaction can commit what they hold."""

    def read(self, tables: bool = True) -> Manifest:
        content = self.read_commit()[1]
        self.copy_is_current = True  # The commit that follows writes it.
        if not (self.runs_in(SUMMARIES) or self.runs_in(READINGS)):
            raise InputError(
                f"there is no store at {self.root}, nor any file of one to rebuild {MANIFEST} from"
            )
        manifest = (parsed(content) if content else None) or Manifest()
        readable = {name: path for name, path in manifest.tables.items() if self._has_table(path)}
        is_newest = manifest.commit == max(self.commits().values(), default=-1)
        is_whole = is_newest and ("log" in readable) == ("log" in manifest.tables)
        manifest = self.with_tables(manifest.model_copy(update={"tables": readable}))
        return manifest if is_whole else _with_runs(self, manifest)

    def _has_table(self, path: str) -> bool:
        return any(is_sound(self.url(each)) for each in (path, spare_of(path)))


def _with_runs(store: Store, manifest: Manifest) -> Manifest:
    """`manifest`, with what the runs that it does not know have left."""
    summaries = _summaries(store)
    known = [version for version in manifest.versions if version.run in store.names(MODELS)]
    by_number = {version.number: version for version in (*_versions(store, summaries), *known)}
    versions = dict(sorted(by_number.items()))
    accepted = {name: n for n, each in versions.items() for name in each.decisions if each.accepted(name)}
    serving = accepted | {name: n for name, n in manifest.serving.items() if manifest.held and n in versions}
    issues = tuple(_issues(store, manifest, summaries))
    shown = [run for run in summaries if run in store.runs_in(PUBLISHED)] if issues else []
    added = any(each["command"] in ("ingest", "nightly") and each["parsed"] for each in summaries.values())
    published = [name for run in store.runs_in(PUBLISHED) for name in store.names(f"{PUBLISHED}/{run}")]
    published += ["report.html"] if published else []
    fields = {
        "log": _log(store, manifest, summaries, list(versions.values())),
        "incremental": manifest.incremental or added,
        "versions": tuple(versions.values()),
        "serving": serving,
        "issues": issues,
        "published": Publication(run=shown[-1], versions=serving) if shown else None,
        "copies": tuple(sorted({*manifest.copies, *published}.intersection(COPIES))),
    }
    return manifest.model_copy(update=fields)


def _summaries(store: Store) -> Summaries:
    found = []
    for run in store.runs_in(SUMMARIES):
        with suppress(ValueError, KeyError, FileNotFoundError):
            summary = json.loads(read_bytes(store.url(SUMMARIES, f"{run}.json")))
            found.append((run.partition("-")[0], summary["started"], run, summary))
    return {run: summary for *_, run, summary in sorted(found)}


def _versions(store: Store, summaries: Summaries) -> Iterator[Version]:
    for folder in sorted(store.names(MODELS)):
        with suppress(DamagedFileError, KeyError, ValueError):
            summary = summaries[first_run(folder)]
            models = read_provenance(store, folder).models
            yield Version(
                number=summary["version"],
                run=folder,
                issue_day=max(model["trained_through"] for model in models.values()),
                decisions=summary["decisions"],
                skipped=summary["skipped"],
            )


def _issues(store: Store, manifest: Manifest, summaries: Summaries) -> Iterator[Issue]:
    """Those that the manifest does not know are scored again by the next forecast."""
    known = {issue.run: issue for issue in manifest.issues}
    yield from known.values()
    for run in [run for run in summaries if run not in known and run in store.runs_in(ISSUED)]:
        with suppress(DamagedFileError, KeyError, ValueError):
            path = f"{ISSUED}/{run}.parquet"
            rows = read_table(store.url(path)).select(["issued", "date"])
            day, last_day = (max(column.cast(pa.date32()).cast(pa.int32()).to_pylist()) for column in rows)
            write_bytes(store.url(spare_of(path)), read_bytes(store.url(path)))
            yield Issue(run=run, day=day, last_day=last_day)


def _log(
    store: Store, manifest: Manifest, summaries: Summaries, versions: list[Version]
) -> tuple[Entry, ...]:
    """Replay the runs that the manifest does not know: each adds its readings, and withdraws others."""
    folders = store.unnamed_readings(manifest)
    unfinished = {run_of(folder) or "" for folder in folders} - set(summaries)
    runs = [*sorted(unfinished - set(store.runs_in(SCRATCH))), *summaries]
    paths = _paths_by_hash(store, summaries, versions)
    found: dict[str, Delivery] = {}
    # By hash: the run that read a delivery, or else the first that merged it.
    readers = {key: run for run, summary in summaries.items() for key in summary.get("hashes", [])}
    for run in runs:
        own = [folder for folder in folders if run_of(folder) == run]
        for piece in _deliveries(store, own, summaries.get(run, {}), paths):
            readers.setdefault(piece.hash, run)
            found[piece.hash] = _joined(found.get(piece.hash, piece), piece)
    for summary in summaries.values():
        for key, month in summary.get("months", {}).items():
            if key in found:
                found[key] = found[key].model_copy(update={"table": month["table"], "size": month["size"]})
    log = {entry.delivery.hash: entry for entry in manifest.log}
    for key in log.keys() & found.keys():  # merged since
        log[key] = log[key].model_copy(update={"delivery": log[key].delivery.with_parts(found[key].parts)})
    named = set(map(run_of, manifest.paths())) if log else set()
    last_known = max((at for at, run in enumerate(runs) if run in named), default=-1)
    for at, run in enumerate(runs):
        summary = summaries.get(run, {})
        for path in summary.get("withdrawn", []) if at > last_known else ():
            for entry in [each for each in log.values() if each.delivery.path == path][-1:]:
                log[entry.delivery.hash] = entry.model_copy(update={"status": "withdrawn"})
        new = [key for key in found if readers[key] == run and key not in log]
        if new and summary.get("command") == "run":
            log = {key: entry.model_copy(update={"status": "replaced"}) for key, entry in log.items()}
        # A month takes the place of its earlier content, whose rows may linger in a merged part.
        months = {found[key].path for key in new if found[key].table}
        log = {key: entry for key, entry in log.items() if entry.delivery.path not in months}
        log |= {key: Entry(delivery=found[key], read_with="") for key in new}
    return tuple(log.values())


def _paths_by_hash(store: Store, summaries: Summaries, versions: list[Version]) -> dict[str, str]:
    paths: dict[str, str] = {}
    for version in versions:
        with suppress(DamagedFileError):
            paths |= read_provenance(store, version.run).deliveries
    for summary in summaries.values():
        paths |= zip(summary.get("hashes", []), summary["parsed"], strict=False)
    return paths


def _deliveries(
    store: Store, folders: list[str], summary: dict[str, Any], paths: dict[str, str]
) -> Iterator[Delivery]:
    """What one run's parts hold, in the order written. A merged part names its deliveries; others do not."""
    listed = [info for each in folders for info in store.filesystem.ls(f"{store.path}/{each}", detail=True)]
    month_in = {part: key for key, month in summary.get("months", {}).items() for part in month["parts"]}
    for info in sorted(listed, key=lambda info: (str(info.get("mtime")), info["name"])):
        name = "/".join(info["name"].split("/")[-2:])
        if not name.endswith(".parquet") or name.endswith(".sites.parquet"):
            continue
        try:
            table = read_table(store.url(READINGS, name))
        except DamagedFileError:
            continue
        first, last = pc.min_max(table["site"].cast(pa.string())).as_py().values()
        part = Part(path=name, rows=len(table), first_site=first, last_site=last)
        variables = {variable_of(column) for column in table.column_names if column not in KEYS}
        for named, start, end in _spans(table):
            key = named or month_in.get(name, "")
            path = paths.get(key, f"{READINGS}/{name}")
            if not key and len(summary.get("parsed", [])) == 1:
                [key], [path] = summary.get("hashes", [""]), summary["parsed"]
            yield Delivery(
                hash=key or hashlib.sha256(f"{run_of(folders[0])} {path}".encode()).hexdigest(),
                path=path,
                modified=0,
                size=0,
                format=RECOVERED,
                parts=[part],
                first_day=start // DAY,
                last_day=end // DAY,
                pollutants=[each for each in POLLUTANTS if each in variables],
            )


def _spans(table: pa.Table) -> list[tuple[str, int, int]]:
    """The hash, if the part has it, and the first and last time of each delivery, in winning order."""
    if "delivery" not in table.column_names:
        return [("", pc.min(table["time"]).as_py(), pc.max(table["time"]).as_py())]
    order = {key: rank for rank, key in enumerate(table["delivery"].chunk(0).dictionary.to_pylist())}
    rows = pa.table({"key": table["delivery"].cast(pa.string()), "time": table["time"]})
    spans = rows.group_by("key").aggregate([("time", "min"), ("time", "max")]).to_pylist()
    spans.sort(key=lambda span: order.get(span["key"], len(order)))
    return [(span["key"], span["time_min"], span["time_max"]) for span in spans]


def _joined(one: Delivery, other: Delivery) -> Delivery:
    days = [day for each in (one, other) for day in (each.first_day, each.last_day) if day is not None]
    fields = {
        "parts": list(dict.fromkeys([*one.parts, *other.parts])),
        "first_day": min(days),
        "last_day": max(days),
        "pollutants": [name for name in POLLUTANTS if name in one.pollutants + other.pollutants],
    }
    return one.model_copy(update=fields)
