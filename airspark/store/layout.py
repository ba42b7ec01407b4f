"""Where a store keeps what, and how earlier formats are read. docs/store.md describes the format.

The newest file in `commits/` is the manifest, and manifest.json repeats it for other programs. So that file
may be torn, or replaced by an old one, and nothing is lost. A commit's name holds a digest of its content,
which tells whether it is whole.

A log has a row per delivery, in winning order: `hash`, `path`, `status`, and the whole `entry` as JSON.
The other tables have a `path` and its `stamp`.
"""

import hashlib
import json
import re
import tomllib
from collections.abc import Mapping, Sequence
from contextlib import suppress
from importlib import resources
from typing import TYPE_CHECKING, Any

import pyarrow as pa
from fsspec.core import url_to_fs
from fsspec.implementations.local import LocalFileSystem

from airspark.errors import AirsparkError, InputError
from airspark.store.files import read_bytes, read_with_spare, write_bytes, write_with_spare
from airspark.store.manifest import DELIVERIES, FOLDERS, FORMAT, READINGS, TABLE_FIELDS, Entry, Manifest

if TYPE_CHECKING:
    import pandas as pd

MANIFEST = "manifest.json"
COMMITS, LOGS, SCRATCH, SUMMARIES = "commits", "logs", "scratch", "summaries"
DAILY, DAILY_INDEX = "daily", "daily/index.json.gz"
PUBLISHED_FILES = tomllib.loads((resources.files(__package__) / "published.toml").read_text("utf-8"))
COPIES: list[str] = PUBLISHED_FILES["copies"]

# Whatever a run writes in these starts with its id. Nothing else is ever deleted, so a store
# can share a folder with the user's own files.
RUN_FOLDERS = (*FOLDERS, SCRATCH)
_COMMIT = re.compile(r"(?P<number>\d{8})-[0-9a-f]{16}\.json")
_RUN_ID = r"\d{8}T\d{6}Z-[0-9a-f]{8}"
_RUN_PATH = re.compile(rf"(?:{'|'.join((*RUN_FOLDERS, SUMMARIES, LOGS))})/({_RUN_ID})(?!.*\.\.).*")
_TOP_FILE = "|".join(map(re.escape, (MANIFEST, *COPIES)))
_UNFINISHED = re.compile(rf"({_TOP_FILE})\.[0-9a-f]{{32}}\.tmp")
_FETCHED = r"weather/.*-[0-9a-f]{8}\.parquet"
_CACHED = rf"{DAILY}/{_RUN_ID}[^/]*|{re.escape(DAILY_INDEX)}[^/]*"
_OWN_PATH = re.compile(
    rf"{_RUN_PATH.pattern}|{_FETCHED}|{_CACHED}|{COMMITS}/\d{{8}}-.*|{_TOP_FILE}|.*\.{_RUN_ID}\..*\.lease"
)


def upgraded_rows(rows: "pd.DataFrame", sites: "pd.DataFrame | None" = None) -> "pd.DataFrame":
    """Issued rows of any format, with the columns that format 1 lacks. Its warning is its category."""
    unknown = float("nan")
    added = {"mean": unknown, "warn_category": rows["category"], "alert_cut": unknown, "name": ""}
    added |= {"latitude": unknown, "longitude": unknown, "issued_at": None, "standard": None}
    if sites is not None:
        known = sites.set_index("site")
        added |= {name: rows["site"].map(known[name]) for name in ("name", "latitude", "longitude")}
    return rows.assign(**{name: value for name, value in added.items() if name not in rows})


def name_of(number: int, content: bytes) -> str:
    return f"{number:08d}-{hashlib.sha256(content).hexdigest()[:16]}.json"


def parsed(content: bytes) -> Manifest | None:
    """A manifest of any format without its tables, or None if `content` is not one.

    Format 1 has its log inline, which moves to a table at the next commit. Format 3 only adds fields.
    """
    with suppress(ValueError, KeyError, TypeError):
        fields = json.loads(content)
        if fields["format"] == 1:
            published = ["forecast.csv", "areas.csv", "scores.csv", "report.html"]
            fields["copies"] = ["rejected.csv", "summary.json", *(published if fields["published"] else [])]
        return Manifest.model_validate(fields | {"format": FORMAT})
    return None


def _stated(content: bytes, field: str) -> int:
    try:
        return int(json.loads(content)[field])
    except (ValueError, KeyError, TypeError):
        return 0


def _as_table(value: Sequence[Entry] | Mapping[str, str]) -> pa.Table:
    if isinstance(value, Mapping):
        return pa.table({"path": list(value), "stamp": list(value.values())})
    columns = {
        "hash": [entry.delivery.hash for entry in value],
        "path": [entry.delivery.path for entry in value],
        "status": [entry.status for entry in value],
        "entry": [entry.model_dump_json() for entry in value],
    }
    return pa.table(columns)


def _read_field(root: str, path: str) -> tuple[Entry, ...] | dict[str, str]:
    table = read_with_spare(root, path)
    if "entry" in table.column_names:
        return tuple(map(Entry.model_validate_json, table["entry"].to_pylist()))
    return dict(zip(table["path"].to_pylist(), table["stamp"].to_pylist(), strict=True))


def run_of(path: str) -> str | None:
    """The run that wrote a path within a store; None if it is the user's."""
    return found[1] if (found := _RUN_PATH.fullmatch(path)) else None


def first_run(folder: str) -> str:
    """The run that made a version. Once rebuilt, its folder is `RUN-of-FIRST`."""
    return folder.rpartition("-of-")[2]


def entry_of(path: str) -> str:
    """The file or folder, `FOLDER/RUN...`, that is or holds a path."""
    return "/".join(path.split("/")[:2])


class Store:
    def __init__(self, url: str) -> None:
        self.root = url.rstrip("/")
        try:
            # Other processes write here, so a listing is never reused.
            self.filesystem, self.path = url_to_fs(url, use_listings_cache=False)
        except (ImportError, ValueError) as error:
            raise InputError(f"cannot open the store {url}: {error}") from None
        self.is_local = isinstance(self.filesystem, LocalFileSystem)
        self.copy_is_current = True  # whether manifest.json was the newest commit when last read
        self._tables: dict[str, Any] = {}  # by path, since a table never changes

    def url(self, *names: str) -> str:
        return "/".join([self.root, *names])

    def owns(self, url: str) -> bool:
        """Whether the store wrote this file, which is then no input."""
        return url.startswith(self.url("")) and bool(_OWN_PATH.fullmatch(url.removeprefix(self.url(""))))

    def read(self, tables: bool = True) -> Manifest | None:
        """The newest commit, or None if there is no store here yet. Without `tables` its log is empty."""
        url = self.url(MANIFEST)
        copy, content = self.read_commit()
        if copy is None and self._has_lost_its_manifest():
            raise InputError(f"{url} is missing: run `airspark repair` to rebuild it")
        if content is None:
            return None
        if not (manifest := parsed(content)):
            raise InputError(f"{url} is not airspark's, or is damaged and needs `airspark repair`")
        if not self.names(COMMITS) and self._is_behind(self.with_tables(manifest)):
            raise InputError(f"{url} is older than the store's readings: run `airspark repair`")
        return self.with_tables(manifest) if tables else manifest

    def require(self, tables: bool = True) -> Manifest:
        if manifest := self.read(tables):
            return manifest
        raise InputError(f"there is no store at {self.root}: start with `airspark run` or `airspark ingest`")

    def read_commit(self) -> tuple[bytes | None, bytes | None]:
        """What manifest.json holds, and the content that counts."""
        try:
            copy = read_bytes(self.url(MANIFEST))
        except FileNotFoundError:
            copy = None
        except NotADirectoryError:
            raise InputError(f"the store {self.root} is a file, not a folder") from None
        except Exception as error:  # Each object store has its own errors for credentials and outages.
            raise AirsparkError(f"cannot read the store {self.root}: {error}") from error
        content = self._newest(copy)
        if (number := max(_stated(each or b"", "format") for each in {copy, content})) > FORMAT:
            newer = f"the store {self.root} has format {number}"
            raise InputError(f"{newer}, and this airspark reads format {FORMAT}: upgrade airspark")
        self.copy_is_current = copy == content
        return copy, content

    def commits(self) -> dict[str, int]:
        """The name and number of each commit, finished or not, newest first."""
        names = sorted(self.names(COMMITS), reverse=True)
        return {name: int(found["number"]) for name in names if (found := _COMMIT.match(name))}

    def _newest(self, copy: bytes | None) -> bytes | None:
        """The content of the newest whole commit, unless manifest.json's `copy` is newer."""
        for name, number in self.commits().items():
            if copy is not None and (name == name_of(number, copy) or _stated(copy, "commit") > number):
                break
            with suppress(FileNotFoundError):
                if name == name_of(number, content := read_bytes(self.url(COMMITS, name))):
                    return content
        return copy

    def with_tables(self, manifest: Manifest) -> Manifest:
        self._tables = {
            path: self._tables.get(path) or _read_field(self.root, path) for path in manifest.tables.values()
        }
        fields = {name: self._tables[path] for name, path in manifest.tables.items()}
        return manifest.model_copy(update=fields)

    def write_tables(self, manifest: Manifest, stem: str) -> dict[str, str]:
        """The path of each of the manifest's tables. Those that changed are written, under `stem`."""
        paths = {}
        for name in TABLE_FIELDS:
            if value := getattr(manifest, name):
                paths[name] = manifest.tables.get(name, "")
                if self._tables.get(paths[name]) != value:
                    paths[name] = f"{DELIVERIES}/{stem}-{name}.parquet"
                    write_with_spare(self.root, paths[name], _as_table(value))
                    self._tables[paths[name]] = value
        return paths

    def write_commit(self, manifest: Manifest) -> None:
        content = manifest.model_dump_json(exclude={*TABLE_FIELDS, "damaged"}).encode()
        write_bytes(self.url(COMMITS, name_of(manifest.commit, content)), content)
        write_bytes(self.url(MANIFEST), content)
        self.copy_is_current = True

    def runs_in(self, folder: str) -> list[str]:
        """The runs that have written in a folder, oldest first."""
        return sorted({run for name in self.names(folder) if (run := run_of(f"{folder}/{name}"))})

    def unnamed_readings(self, manifest: Manifest) -> list[str]:
        """The folders of readings that `manifest` neither names nor has retired."""
        known = set(map(entry_of, (*manifest.paths(), *manifest.retired)))
        folders = (f"{READINGS}/{name}" for name in sorted(self.names(READINGS)))
        return [folder for folder in folders if run_of(folder) and folder not in known]

    def refuse_users_files(self, manifest: Manifest | None) -> None:
        """Raise an InputError if a publication could overwrite a file that the store did not write."""
        own = manifest.copies if manifest else ()
        # Some disks ignore case.
        if found := [name for name in self.names("") if name.lower() in COPIES and name not in own]:
            raise InputError(
                f"{self.root} holds {', '.join(sorted(found))}, which this store did not write and would "
                "overwrite: move that elsewhere, or choose another --store"
            )

    def sweep_unfinished_copies(self) -> None:
        """Only for the holder of the `publish` lease, who alone writes at the top."""
        for name in filter(_UNFINISHED.fullmatch, self.names("")):
            self.filesystem.rm_file(f"{self.path}/{name}")

    def names(self, folder: str) -> list[str]:
        try:
            paths = self.filesystem.ls(f"{self.path}/{folder}".rstrip("/"), detail=False)
        except (FileNotFoundError, NotADirectoryError):
            return []
        return [path.rpartition("/")[2] for path in paths]

    def _is_behind(self, manifest: Manifest) -> bool:
        """With no commits to compare with, as in format 1, readings of a finished run give it away."""
        finished = set(self.runs_in(SUMMARIES)) - set(self.runs_in(SCRATCH))
        return any(run_of(folder) in finished for folder in self.unnamed_readings(manifest))

    def _has_lost_its_manifest(self) -> bool:
        # Where a rename cannot replace a file, the old one is deleted just before.
        being_replaced = any(_UNFINISHED.fullmatch(name) and MANIFEST in name for name in self.names(""))
        return bool(self.runs_in(SUMMARIES)) and not (being_replaced and self.names(COMMITS))
