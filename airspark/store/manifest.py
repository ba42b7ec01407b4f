"""The manifest: the state of a store, which names every file that counts."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Literal, NamedTuple

from pydantic import BaseModel, ConfigDict, Field

from airspark.air.plausibility import Review
from airspark.readers import reasons
from airspark.readers.reasons import RowCounts

FORMAT = 3
FILES_NAMED = 10

READINGS, MODELS, ISSUED, SCORED, PUBLISHED = "readings", "models", "issued", "scored", "published"
DELIVERIES, SPARES, OUTLOOKS, HOURS = "deliveries", "spares", "outlooks", "hours"
HISTORY = "history"  # each issue's bulletin and scores
FOLDERS = (READINGS, OUTLOOKS, MODELS, ISSUED, HOURS, HISTORY, SCORED, PUBLISHED, DELIVERIES, SPARES)
# These fields grow with every file, so each is kept in a table of its own.
TABLE_FIELDS = ("log", "seen", "outlooks", "outlooks_seen")


class Part(BaseModel, frozen=True):
    """A Parquet file of rows sorted by site, and a small one beside it that sums up those sites."""

    path: str  # relative to its log's folder
    rows: int
    first_site: str
    last_site: str

    def __hash__(self) -> int:
        return hash(self.path)  # Much quicker than pydantic's own, and every delivery names a part.

    @property
    def places_path(self) -> str:
        return self.path.removesuffix(".parquet") + ".sites.parquet"

    @property
    def files(self) -> tuple[str, str]:
        return self.path, self.places_path


class Delivery(RowCounts):
    """A file's content. One whose hash was known already comes back unread, with no format."""

    hash: str
    path: str
    modified: float
    size: int
    format: str = ""
    parts: list[Part] = Field(default_factory=list)
    first_day: int | None = None
    last_day: int | None = None
    pollutants: list[str] = Field(default_factory=list)
    notes: list[str] = Field(default_factory=list)
    # How it wrote dates and numbers, for files too small to show that.
    conventions: dict[str, str] = Field(default_factory=dict)
    # Of the sites that it first placed.
    positions: dict[str, tuple[float, float]] = Field(default_factory=dict)
    base: str = ""  # the hash of the delivery before it from the same file,
    repeats: list[tuple[int, int]] = Field(default_factory=list)  # and the days that are left to that one
    table: str = ""  # the input table of which it is a month; its `size` is then in rows

    @property
    def content(self) -> str:
        """The hash of its bytes. Format 2 added a digest of the settings to an outlook's."""
        return self.hash.partition("-")[0]

    @property
    def days(self) -> range:
        """From its first day to its last."""
        if self.first_day is None or self.last_day is None:
            return range(0)
        return range(self.first_day, self.last_day + 1)

    @property
    def changed_days(self) -> list[range]:
        """Its days, less those on which it only repeats its base."""
        starts = [self.days.start, *(max(last + 1, self.days.start) for _, last in self.repeats)]
        stops = [*(first for first, _ in self.repeats), self.days.stop]
        return [days for days in map(range, starts, stops) if days]

    def with_parts(self, parts: Iterable[Part]) -> "Delivery":
        return self.model_copy(update={"parts": list(parts)})

    def made_whole(self, parts: list[Part]) -> "Delivery":
        """With `parts` that hold all its days, so that it needs no base."""
        return self.model_copy(update={"parts": parts, "base": "", "repeats": []})


class Failure(NamedTuple):
    """A file that could not be read; `message` names it and says why."""

    path: str
    message: str


def parts_of(deliveries: Iterable[Delivery]) -> list[Part]:
    """Each part once, in the deliveries' order."""
    return list(dict.fromkeys(part for delivery in deliveries for part in delivery.parts))


def summary(deliveries: Iterable[Delivery]) -> Iterator[str]:
    """Lines that account for every row, and name the file and line of each fault."""
    read = [delivery for delivery in deliveries if delivery.format]
    if not read:
        return
    total = RowCounts.total(read)
    counts = [f"{total.kept:,} kept", f"{total.duplicate:,} duplicate"]
    rejected = total.rejected.items()
    counts += [f"{found.rows:,} rejected ({reason})" for reason, found in rejected if found.rows]
    kind = "month" if all(delivery.table for delivery in read) else "file"
    yield f"Read {total.read:,} rows from {len(read):,} {kind}{'s' * (len(read) > 1)}: {', '.join(counts)}."
    if values := [f"{found.values:,} ({reason})" for reason, found in rejected if found.values]:
        yield f"Single values set aside in other rows: {', '.join(values)}."
    for reason in reasons.REASONS:
        faulty = [each for each in read if reason in each.rejected and reason not in reasons.ROUTINE]
        for delivery in faulty[:FILES_NAMED]:
            yield f"{delivery.path}, {delivery.rejected[reason].where()}: {reason}"
        if len(faulty) > FILES_NAMED:
            yield f"...and {len(faulty) - FILES_NAMED:,} more files: {reason}"
    notes = [f"{delivery.path}: {note}" for delivery in read for note in delivery.notes]
    notes += [
        f"{delivery.path}: {delivery.conflicting:,} duplicate rows have other values; the highest counts"
        for delivery in read
        if delivery.conflicting
    ]
    yield from notes[:FILES_NAMED]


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
    tables: dict[str, str] = {}  # the files of its `bulletins` and `scores`, as they were last published
    written: str = ""  # where the output tables got its day, and a digest of what they got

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

    @property
    def files(self) -> list[str]:
        """`paths`, and then those that have no copy."""
        return [*self.paths, *self.tables.values(), *[self.hours_path] * (self.hours_delay is not None)]


def issues_that_count(issues: Sequence[Issue]) -> list[Issue]:
    """Those that are verified and exported, by day and then in the order of issue.

    A night that was made up counts only if nothing was published on its day. Where several of a day's issues
    forecast the same thing, `last_issued` chooses.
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
        """The deliveries of readings that count."""
        return self.sound_deliveries(self.log, READINGS)

    def sound_deliveries(self, log: Iterable[Entry], folder: str) -> list[Delivery]:
        """Those of a log that are held, in winning order, without their damaged parts."""
        deliveries = []
        for delivery in (entry.delivery for entry in log if entry.status == "held"):
            parts = self.sound_parts(delivery, folder)
            if len(parts) == len(delivery.parts):
                deliveries.append(delivery)
            elif parts:
                deliveries.append(delivery.with_parts(parts))
        return deliveries

    def sound_parts(self, delivery: Delivery, folder: str) -> list[Part]:
        if not self.damaged:
            return delivery.parts
        return [part for part in delivery.parts if self.damaged.isdisjoint(_paths_of(part, folder))]

    def paths(self) -> Iterator[str]:
        """Every file or folder that the store needs. A commit retires those that it no longer yields."""
        for folder, log in ((READINGS, self.log), (OUTLOOKS, self.outlooks)):
            for part in parts_of(entry.delivery for entry in log):
                yield from _paths_of(part, folder)
        for path in self.tables.values():
            yield from (path, spare_of(path))
        yield from (f"{MODELS}/{version.run}" for version in self.versions)
        for issue in self.issues:
            yield from issue.files
        if self.published:
            yield f"{PUBLISHED}/{self.published.run}"

    def version(self, number: int) -> Version:
        return next(version for version in self.versions if version.number == number)


def _paths_of(part: Part, folder: str) -> list[str]:
    return [f"{folder}/{name}" for name in part.files]
