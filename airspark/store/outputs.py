"""The files that a run adds to a store, apart from readings and model arrays."""

import hashlib
from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd
import pyarrow as pa
from pydantic import BaseModel, ConfigDict

from airspark.air.plausibility import Review
from airspark.errors import DamagedFileError
from airspark.store.files import read_bytes, read_table, write_bytes, write_table, write_with_spare
from airspark.store.layout import LOGS, SUMMARIES, Store, upgraded_rows
from airspark.store.manifest import HISTORY, ISSUED, MODELS, PUBLISHED, SCORED, Issue, Publication
from airspark.store.transaction import Transaction

PROVENANCE = "version.json"


class Provenance(BaseModel):
    """A version's recipe, and the record of each pollutant's model."""

    model_config = ConfigDict(frozen=True, ser_json_inf_nan="constants")

    code: dict[str, str]
    config: dict[str, Any]
    deliveries: dict[str, str]  # hash: path
    reviews: tuple[Review, ...] | None = None  # if they were recorded
    models: dict[str, dict[str, Any]]
    files: tuple[str, ...] = ()  # in its folder


def read_provenance(store: Store, run: str) -> Provenance:
    url = store.url(MODELS, run, PROVENANCE)
    try:
        return Provenance.model_validate_json(read_bytes(url))
    except (FileNotFoundError, ValueError):
        raise DamagedFileError(f"{url} is damaged or missing: run `airspark repair`") from None


def provenance_digest(store: Store, run: str) -> str:
    return hashlib.sha256(read_bytes(store.url(MODELS, run, PROVENANCE))).hexdigest()[:16]


def write_issued(transaction: Transaction, frame: pd.DataFrame) -> None:
    table = pa.Table.from_pandas(frame, preserve_index=False)
    write_with_spare(transaction.store.root, f"{ISSUED}/{transaction.run}.parquet", table)


def read_issued(store: Store, issue: Issue, sites: pd.DataFrame | None = None) -> pd.DataFrame:
    """Its rows, with today's columns. They come from its second file if the first is damaged."""
    try:
        rows = read_table(store.url(issue.path)).to_pandas()
    except (FileNotFoundError, DamagedFileError):
        rows = read_table(store.url(issue.paths[1])).to_pandas().drop(columns="observed", errors="ignore")
    return upgraded_rows(rows, sites)


def write_scored(transaction: Transaction, issue: Issue, frame: pd.DataFrame) -> str:
    name = f"{transaction.run}-of-{issue.run}.parquet"
    write_table(transaction.store.url(SCORED, name), pa.Table.from_pandas(frame, preserve_index=False))
    return name


def read_scored(store: Store, name: str) -> pd.DataFrame:
    return upgraded_rows(read_table(store.url(SCORED, name)).to_pandas())


def keep_table(transaction: Transaction, name: str, frame: pd.DataFrame) -> None:
    """Keep one of the latest issue's tables, in place of an earlier publication's."""
    *earlier, latest = transaction.manifest.issues
    path = f"{HISTORY}/{transaction.run}-{name}.parquet"
    write_table(transaction.store.url(path), pa.Table.from_pandas(frame, preserve_index=False))
    transaction.change(issues=(*earlier, latest.model_copy(update={"tables": latest.tables | {name: path}})))


def last_issued(frames: Sequence[pd.DataFrame], refreshes: bool = False) -> pd.DataFrame:
    """The rows of some `issues_that_count`: of each forecast, the last that was made from its earliest hour.

    With `refreshes`, the last that was made from any later hour.
    """
    rows = pd.concat([frame for frame in frames if len(frame)] or frames, ignore_index=True)
    keys = ["site", "pollutant", "date", "horizon"]
    time = pd.to_datetime(rows.reindex(columns=["issued_at"])["issued_at"])
    is_refresh = time > time.groupby([rows[key] for key in keys]).transform("min")
    return rows[is_refresh == refreshes].drop_duplicates(keys, keep="last")


def commit_publication(
    transaction: Transaction, publication: Publication, files: Mapping[str, bytes]
) -> None:
    """Write `files`, commit, and only then copy them to the top of the store."""
    store = transaction.store
    for name, content in files.items():
        write_bytes(store.url(PUBLISHED, publication.run, name), content)
    with transaction.publishing():
        store.refuse_users_files(store.read(tables=False))  # One may have been put there since the run began.
        copies = tuple(sorted({*transaction.manifest.copies, *files}))
        transaction.change(published=publication, copies=copies)
        transaction.commit()
        write_copies(transaction, files)


def write_copies(transaction: Transaction, files: Mapping[str, bytes]) -> None:
    with transaction.publishing():
        for name, content in files.items():
            write_bytes(transaction.store.url(name), content)


def write_summary(transaction: Transaction, summary: bytes, log: str) -> None:
    write_bytes(transaction.store.url(LOGS, f"{transaction.run}.log"), log.encode(errors="replace"))
    write_bytes(transaction.store.url(SUMMARIES, f"{transaction.run}.json"), summary)
    write_copies(transaction, {"summary.json": summary})
