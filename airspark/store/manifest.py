"""The manifest: the state of a store, which names every file that counts."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Literal

from pydantic import BaseModel, ConfigDict

from airspark.air.reviews import Review
from airspark.store.deliveries import Delivery, Part

FORMAT = 3

READINGS, MODELS, ISSUED, SCORED, PUBLISHED = "readings", "models", "issued", "scored", "published"
DELIVERIES, SPARES, OUTLOOKS, HOURS = "deliveries", "spares", "outlooks", "hours"
# These fields grow with every file, so each is kept in a table of its own.
TABLE_FIELDS = ("log", "seen", "outlooks", "outlooks_seen")


def spare_of(path: str) -> str:
    """Where the second copy of a file is."""
    return f"{SPARES}/{path.partition('/')[2]}"


class Record(BaseModel):
    model_config = ConfigDict(frozen=True, ser_json_inf_nan="null")


class Entry(Record):
    """A delivery in the log. Only those `held` count.

    The others were `withdrawn` by the user, `replaced` by a later `run`, or `retracted` when their file went
    back to an earlier content.
    """

    delivery: Delivery
    status: Literal["held", "withdrawn", "replaced", "retracted"] = "held"
    read_with: str  # a digest of the settings that it was parsed under


class Decision(Record):
    """What became of one pollutant's new model."""

    outcome: Literal["accepted", "refused", "failed", "held"]
    reason: str
    gated: bool = True  # not if it was trained by hand
    skill: float | None = None  # over persistence, out of fold
    mae: float | None = None  # on the gate's sample,
    serving_mae: float | None = None  # beside the serving model's
    brier: float | None = None  # of the event, on the same sample
    serving_brier: float | None = None
    sample: int = 0
    refusals: int = 0  # in a row, this one included
    suspects: dict[str, str] = {}  # hash: path of the deliveries that were new when the refusals began


class Version(Record):
    number: int
    run: str
    issue_day: int
    decisions: dict[str, Decision]  # for each pollutant that it has a model of
    skipped: dict[str, str] = {}
    digest: str = ""  # of its version.json

    def accepted(self, pollutant: str) -> bool:
        return pollutant in self.decisions and self.decisions[pollutant].outcome == "accepted"


class Issue(Record):
    """A forecast that was published."""

    run: str
    day: int
    last_day: int
    made_up: bool = False  # for a past night, and never published
    scored: str | None = None  # the file that holds its rows beside their observations
    scored_on: str = ""  # a digest of the deliveries that those came from
    hours_delay: int | None = None  # while its hours are kept: how long after the issue hour they start

    @property
    def hours_path(self) -> str:
        return f"{HOURS}/{self.run}.parquet"

    @property
    def path(self) -> str:
        return f"{ISSUED}/{self.run}.parquet"

    @property
    def paths(self) -> tuple[str, str]:
        """The two files that have its rows. The second is a spare copy until it is scored."""
        return self.path, f"{SCORED}/{self.scored}" if self.scored else spare_of(self.path)


def issues_that_count(issues: Sequence[Issue]) -> list[Issue]:
    """Those that are verified and exported, by day and then in the order of issue.

    A night that was made up counts only if nothing was published on its day. Where several of a day's issues
    forecast the same thing, the last counts.
    """
    published = {issue.day for issue in issues if not issue.made_up}
    counted = [issue for issue in issues if not (issue.made_up and issue.day in published)]
    return sorted(counted, key=lambda issue: issue.day)


class Override(Record):
    """A forecaster's word on an area and day. One with no category clears the one before."""

    area: str
    day: int
    issue_day: int  # of the first forecast that it replaces
    made: str  # the time, in ISO 8601
    name: str
    note: str
    category: str = ""
    aqi: int | None = None
    value: float | None = None
    pollutant: str = ""
    alert: bool = False
    model_warning: str = ""  # the model's `warn_category` when it was made


class Publication(Record):
    run: str
    versions: dict[str, int]  # pollutant: the version that answered
    warnings: tuple[str, ...] = ()
    set_aside: dict[str, str] = {}
    files: tuple[str, ...] = ()


class Manifest(Record):
    format: int = FORMAT

    # Set by each commit.
    commit: int = 0
    tables: dict[str, str] = {}  # each of TABLE_FIELDS that is not empty: its file
    retired: tuple[str, ...] = ()  # what earlier commits named, and may now be deleted

    # Changed only under the `work` lease.
    log: tuple[Entry, ...] = ()  # a later delivery wins
    incremental: bool = False  # `ingest` or `nightly` has added to the log
    seen: dict[str, str] = {}  # path: its size, modification time and read settings when last opened
    versions: tuple[Version, ...] = ()
    serving: dict[str, int] = {}  # pollutant: version
    reviews: tuple[Review, ...] = ()  # a later one wins
    held: bool = False  # by a rollback
    decisions: dict[str, Decision] = {}  # the latest for each pollutant

    # Changed under either lease. An outlook that one run's commit drops from another's is read again.
    outlooks: tuple[Entry, ...] = ()
    outlooks_seen: dict[str, str] = {}

    # Changed only under the `publish` lease.
    issues: tuple[Issue, ...] = ()
    published: Publication | None = None
    overrides: tuple[Override, ...] = ()  # all that were ever made, for verification
    copies: tuple[str, ...] = ("rejected.csv", "summary.json")  # the files at the top that are the store's

    # Found by each run, and never stored: those of `paths()` that are damaged or missing.
    damaged: frozenset[str] = frozenset()

    @property
    def deliveries(self) -> list[Delivery]:
        """Those that count, in winning order, without their damaged parts."""
        held = [entry.delivery for entry in self.log if entry.status == "held"]
        broken = {entry.delivery.hash for entry in self.broken_entries}
        return [
            each.model_copy(update={"parts": self.sound_parts(each)}) if each.hash in broken else each
            for each in held
            if each.hash not in broken or self.sound_parts(each)
        ]

    @property
    def broken_entries(self) -> list[Entry]:
        """Those that are held, and have a damaged part."""
        held = [entry for entry in self.log if entry.status == "held"] if self.damaged else []
        return [entry for entry in held if self.sound_parts(entry.delivery) != entry.delivery.parts]

    def sound_parts(self, delivery: Delivery, folder: str = READINGS) -> list[Part]:
        return [part for part in delivery.parts if self.damaged.isdisjoint(_paths_of(part, folder))]

    def by_damaged_file(self, deliveries: Iterable[Delivery]) -> dict[str, list[Delivery]]:
        found: dict[str, list[Delivery]] = {}
        for delivery in deliveries:
            for path in self.damaged.intersection(
                path for each in delivery.parts for path in _paths_of(each)
            ):
                found.setdefault(path, []).append(delivery)
        return found

    def paths(self) -> Iterator[str]:
        """Every file or folder that the store needs. A commit retires those that it no longer yields."""
        for part in {part for entry in self.log for part in entry.delivery.parts}:
            yield from _paths_of(part)
        for part in {part for entry in self.outlooks for part in entry.delivery.parts}:
            yield from _paths_of(part, OUTLOOKS)
        for path in self.tables.values():
            yield from (path, spare_of(path))
        yield from (f"{MODELS}/{version.run}" for version in self.versions)
        for issue in self.issues:
            yield from issue.paths
            if issue.hours_delay is not None:
                yield issue.hours_path
        if self.published:
            yield f"{PUBLISHED}/{self.published.run}"

    def version(self, number: int) -> Version:
        return next(version for version in self.versions if version.number == number)


def _paths_of(part: Part, folder: str = READINGS) -> list[str]:
    return [f"{folder}/{name}" for name in part.files]
