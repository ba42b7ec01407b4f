"""What is recorded of each file that has been read."""

from collections.abc import Iterable, Iterator

from pydantic import BaseModel, Field

from airspark.readers import reasons
from airspark.readers.counts import RowCounts

FILES_NAMED = 10


class Part(BaseModel, frozen=True):
    """A Parquet file of readings sorted by site, and a small one beside it that sums up those sites."""

    path: str  # relative to the readings' folder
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
    conventions: dict[str, str] = Field(
        default_factory=dict
    )  # what it showed, for files too small to show it
    positions: dict[str, tuple[float, float]] = Field(
        default_factory=dict
    )  # of the sites that it first placed
    base: str = ""  # the hash of the delivery before it from the same file,
    repeats: list[tuple[int, int]] = Field(default_factory=list)  # and the days that are left to that one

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


class Failure(BaseModel):
    """A file that could not be read; `message` names it and says why."""

    path: str
    modified: float
    size: int
    message: str


def summary(deliveries: Iterable[Delivery]) -> Iterator[str]:
    """Lines that account for every row, and name the file and line of each fault."""
    read = [delivery for delivery in deliveries if delivery.format]
    if not read:
        return
    total = RowCounts.total(read)
    counts = [f"{total.kept:,} kept", f"{total.duplicate:,} duplicate"]
    counts += [
        f"{found.rows:,} rejected ({reason})" for reason, found in total.rejected.items() if found.rows
    ]
    yield f"Read {total.read:,} rows from {len(read):,} file{'s' * (len(read) > 1)}: {', '.join(counts)}."
    if values := [f"{found.values:,} ({reason})" for reason, found in total.rejected.items() if found.values]:
        yield f"Single values set aside in other rows: {', '.join(values)}."
    for reason in reasons.REASONS:
        faulty = [
            delivery for delivery in read if reason in delivery.rejected and reason not in reasons.ROUTINE
        ]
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
