"""From files to deliveries: hashing and parsing, on executors."""

import os
import re
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import IO

import pyarrow as pa

from airspark.air.calendar import HOUR, overlap
from airspark.air.standards import POLLUTANTS, get_standard
from airspark.air.units import daily_hours, variable_of
from airspark.cluster.mapper import Mapper
from airspark.console import named, notice, warn
from airspark.errors import InputError
from airspark.readers import sources as files
from airspark.readers.extract import ReadSummary, extract
from airspark.readers.formats import mapped
from airspark.readers.places import Frame
from airspark.readers.settings import Affects, ReadSettings
from airspark.readers.sites import read_sites_table
from airspark.readers.sources import Source, find_sources
from airspark.readers.tables import ArrowTable, PartitionedTable, Piece, Table, reading, tables
from airspark.readers.timeformat import Conventions
from airspark.store.manifest import FILES_NAMED, Delivery, Failure, Part, summary
from airspark.store.parts import PartWriter, compact, parts_to_merge
from airspark.store.readings import Readings
from airspark.store.revisions import disputed_site

Pieces = Mapping[Source, Sequence[Piece]]
Position = tuple[float, float]

MANY_FILES = 500  # so many are merged before they are loaded, or every task would open them all
MAX_SITES = 100_000  # in one file
TOO_MANY_SITES = f"it names more than the limit of {MAX_SITES:,} sites; is the right column read as the site?"
DISPUTED = (
    "{} and {} give site {} different values throughout. If they are two places, give each its own id; "
    "if one file corrects the other, leave out the wrong one"
)
UNPACKING = 8  # a compressed byte costs about this many of text
SAME_PLACE = 0.2  # degrees, or about 20 km: a station may be moved across its town
_SAMPLING_POINT = re.compile(r"[A-Z]{2}/.*(SPO|SamplingPoint)")


@dataclass
class Parsed(ReadSummary):
    """What one task made of a file, or of a piece of one."""

    digests: list[str] = field(default_factory=list)
    parts: list[Part] = field(default_factory=list)
    error: str = ""
    sites: set[str] = field(default_factory=set)


class Parser(ABC):
    """Hashes files and writes their rows as parts. A subclass knows one kind of content."""

    label = "Reading files"
    established: frozenset[str] = frozenset()

    def __init__(self, settings: ReadSettings) -> None:
        self.settings = settings

    @abstractmethod
    def read_with(self, source: Source) -> str:
        """A digest of all that bears on how the source is parsed."""

    @abstractmethod
    def frames(self, name: str, content: Iterable[Table], parsed: Parsed) -> Iterator[Frame]:
        """The rows to store. What is learnt on the way goes into `parsed`."""

    @abstractmethod
    def describe(self, delivery: Delivery, pieces: Sequence[Parsed]) -> None:
        """Add what the `pieces` say of the content, or refuse it with an InputError."""

    def file_frames(self, source: Source, file: IO[bytes], piece: Piece, parsed: Parsed) -> Iterator[Frame]:
        return self.frames(source.name, tables(source.name, file, piece), parsed)

    def pieces(self, source: Source) -> Sequence[Piece]:
        """The ranges of bytes that separate tasks can read. None is the whole file."""
        return [None]

    @staticmethod
    def cost(source: Source) -> float:
        """Roughly the bytes of text that take as long to read. It decides between Spark and the driver."""
        return 250_000 + source.size * (1 if source.is_plain_text else UNPACKING)

    def parse(
        self,
        cluster: Mapper,
        sources: Sequence[Source],
        writer: PartWriter,
        known: Collection[str] = (),
        history: Sequence[Delivery] = (),
    ) -> list[Delivery | Failure]:
        """A result per source. A `known` hash is not parsed again.

        A file too small to show its conventions follows those of the others, and of the `history`.
        """
        pieces = {source: self.pieces(source) for source in sources}
        if known and (large := [source for source in sources if len(pieces[source]) > 1]):
            hashes = cluster.map(_hash_or_none, large, [source.size for source in large])
            pieces |= {source: [None] for source, found in zip(large, hashes, strict=True) if found in known}

        self.established = frozenset(name for delivery in history for name in delivery.pollutants)
        earlier = [delivery.conventions for delivery in history]
        parsed = self.read(cluster, pieces, writer, known, agreed(earlier))
        sound = [piece for own in parsed.values() for piece in own if not piece.error]
        shown = agreed([*earlier, *(piece.conventions.shown for piece in sound)])
        doubtful = {source: pieces[source] for source in sources if _assumed_wrongly(parsed[source], shown)}
        parsed |= self.read(cluster, doubtful, writer, known, shown)

        read_again = {_content_hash(own) for own in parsed.values() if own[0].formats}
        positions = SitePositions(self.settings, [each for each in history if each.hash not in read_again])
        results: list[Delivery | Failure] = []
        for source in sources:
            try:
                delivery = self.delivery(source, parsed[source])
                delivery.positions = positions.add(delivery.path, parsed[source])
                results.append(delivery)
            except InputError as error:
                results.append(Failure(source.public_path, str(error)))
        return _without_disputes(writer.folder, results, [parsed[source] for source in sources])

    def read(
        self,
        cluster: Mapper,
        pieces: Pieces,
        writer: PartWriter,
        known: Collection[str],
        conventions: Mapping,
    ) -> dict[Source, list[Parsed]]:
        """What tasks make of each source's `pieces`."""
        items = [(source, piece) for source in pieces for piece in pieces[source]]
        costs = [Parser.cost(source) / len(pieces[source]) for source, _ in items]
        task = partial(self._task, writer, frozenset(known), conventions)
        results = iter(cluster.map(task, items, costs, self.label))
        return {source: [next(results) for _ in own] for source, own in pieces.items()}

    def parse_table(self, folder: str, name: str, table: pa.Table) -> Parsed:
        """A table in memory, whose parts go under the scratch `folder`."""
        parsed = Parsed(digests=[name])
        with reading(name):
            frames = self.frames(name, [ArrowTable(name, table)], parsed)
            parsed.parts = PartWriter(folder, durable=False).write(frames)
        return parsed

    def delivery(self, source: Source, pieces: Sequence[Parsed]) -> Delivery:
        """The delivery that a source's pieces make up. Raises an InputError if it cannot be used."""
        for piece in pieces:
            if piece.error:
                raise InputError(piece.error)
        days = [day for piece in pieces for day in piece.days]
        delivery = Delivery(
            hash=_content_hash(pieces),
            path=source.public_path,
            modified=source.modified,
            size=source.size,
            parts=[part for piece in pieces for part in piece.parts],
            first_day=min(days, default=None),
            last_day=max(days, default=None),
        )
        self.describe(delivery, pieces)
        return delivery

    def _task(
        self,
        writer: PartWriter,
        known: Collection[str],
        conventions: Mapping[str, str],
        item: tuple[Source, Piece],
    ) -> Parsed:
        source, piece = item
        parsed = Parsed(conventions=Conventions(conventions), established=self.established)

        def frames() -> Iterator[Frame]:
            """A generator, so that a failure to write its frames is not blamed on the file."""
            with reading(source.public_path), files.fetch(source) as file:
                parsed.digests = files.digests(source, file, *piece or ())
                if piece or files.combined(parsed.digests) not in known:
                    yield from self.file_frames(source, file, piece, parsed)

        try:
            parsed.parts = writer.write(frames())
        except InputError as error:
            parsed.error = str(error)
        return replace(parsed, conventions=replace(parsed.conventions, known={}))  # the driver has those


class ReadingsParser(Parser):
    """Reads readings in any recognised layout."""

    @cached_property
    def digest(self) -> str:
        return self.settings.digest(Affects.PARSING)

    def read_with(self, source: Source) -> str:
        return self.digest

    def pieces(self, source: Source) -> Sequence[Piece]:
        encodings = {self.settings.encoding, *(mapping.encoding or "" for mapping in self.settings.formats)}
        wide = any(encoding.startswith(("utf-16", "utf-32")) for encoding in encodings)
        splits = source.is_local and source.is_plain_text and not wide
        is_large = files.PIECE_BYTES < source.size <= files.MAX_FILE_BYTES
        return source.pieces() if splits and is_large else [None]

    def file_frames(self, source: Source, file: IO[bytes], piece: Piece, parsed: Parsed) -> Iterator[Frame]:
        content = (self._with_partitions(each, source) for each in tables(source.name, file, piece))
        return self.frames(source.name, content, parsed)

    def _with_partitions(self, table: Table, source: Source) -> Table:
        """A file that a mapping fits is whole. If it has times, a folder's date may be that of delivery."""
        partitions = source.partitions
        if not partitions or any(mapped.matches(table, self.settings.formats, self.settings)):
            return table
        if any(header.has("year", "month", "day") for header in table.headers(self.settings.encoding)):
            partitions.pop("date", None)
        return PartitionedTable(table, partitions)

    def frames(self, name: str, content: Iterable[Table], parsed: Parsed) -> Iterator[Frame]:
        for frame in extract(name, content, self.settings, parsed):
            parsed.sites.update(frame.places["site"].to_pylist())
            if len(parsed.sites) > MAX_SITES:
                raise InputError(TOO_MANY_SITES)
            yield frame

    def describe(self, delivery: Delivery, pieces: Sequence[Parsed]) -> None:
        if len({site for piece in pieces for site in piece.sites}) > MAX_SITES:
            raise InputError(f"{delivery.path}: {TOO_MANY_SITES}")
        columns = {column for piece in pieces for column in piece.columns}
        notes = [*pieces[0].notes, *_unused(columns, self.settings)] if pieces[0].formats else []
        delivery.format = ", ".join(sorted(pieces[0].formats))
        delivery.pollutants = [name for name in POLLUTANTS if name in map(variable_of, columns)]
        delivery.notes = list(dict.fromkeys(notes))[:FILES_NAMED]
        delivery.conventions = agreed(piece.conventions.shown for piece in pieces)
        lines = 0
        for piece in pieces:
            delivery.add(piece.counts, lines)
            lines += piece.lines
        if refusal := delivery.refusal():
            raise InputError(f"{delivery.path}, {refusal}")


def read_files(cluster: Mapper, patterns: Iterable[str], folder: str, settings: ReadSettings) -> Readings:
    """The readings in some files, kept under the scratch `folder`. A bad file is an error."""
    return read_sources(cluster, find_sources(patterns), folder, settings)


def read_sources(cluster: Mapper, sources: Sequence[Source], folder: str, settings: ReadSettings) -> Readings:
    sources = [source for source in sources if not settings.is_side_table(source.path)]
    held = all_sound(ReadingsParser(settings).parse(cluster, sources, PartWriter(folder, durable=False)))
    return announced(folder, compact(cluster, folder, held, "", parts_to_merge(held, MANY_FILES)), settings)


def all_sound(results: Iterable[Delivery | Failure]) -> list[Delivery]:
    """Each content's first delivery. A failure is an error."""
    deliveries: dict[str, Delivery] = {}
    for result in results:
        if isinstance(result, Failure):
            raise InputError(result.message)
        deliveries.setdefault(result.hash, result)
    return list(deliveries.values())


def announced(folder: str, deliveries: Sequence[Delivery], settings: ReadSettings) -> Readings:
    readings = Readings(folder, deliveries, settings)
    announce(readings, readings.deliveries)
    return readings


def announce(readings: Readings, new: Iterable[Delivery]) -> None:
    """Tell the user what became of the rows of the `new` deliveries."""
    for line in summary(new):
        notice(line)
    if sites := readings.network.unzoned():
        offset = readings.network.offsets[sites[0]][0] / HOUR
        warn(
            f"Days follow the one offset that a site's times have (UTC{offset:+g} at {sites[0]}). "
            "If that is not its standard time, set `timezone`."
        )
    if points := list(filter(_SAMPLING_POINT.match, readings.network.rows)):
        warn(
            f"EEA's sampling points {named(points, 3)} do not name their stations, so each is a site. "
            "To join them, set `sites` to EEA's table of sampling points."
        )
    if sites := sorted(readings.network.elsewhere):
        warn(
            f"The times of {named(sites)} are not in {readings.network.timezone}, so their days follow "
            "their own offsets. A `timezone` in the sites table would overrule those."
        )


def announce_unused(readings: Readings, used: Collection[str], days: set[int] | None = None) -> None:
    """Name the sites that gave no daily value, and the files in whose span none of the valid `days` lies."""
    network = readings.network
    serving = {network.weather_station(site) for site in used}
    if sites := [site for site in network.rows if site not in used and site not in serving]:
        warn(f"No daily value at {named(sites)}: a day needs 18 hours of a pollutant, or a daily value.")
    spans = {each.path: each.days for each in readings.deliveries}
    if days is not None and (paths := [path for path, span in spans.items() if days.isdisjoint(span)]):
        warn(f"No daily value comes from {named(paths)}.")


def parse_table(table: pa.Table, name: str, folder: str, settings: ReadSettings) -> Delivery:
    """A delivery, called `name`, from a table in memory in any recognised layout."""
    parser = ReadingsParser(settings)
    return parser.delivery(Source(name, table.nbytes, 0), [parser.parse_table(folder, name, table)])


def _without_disputes(
    folder: str, results: list[Delivery | Failure], parsed: Sequence[Sequence[Parsed]]
) -> list[Delivery | Failure]:
    """Two files that give one id to two places both fail, or the next night would take in the second."""
    latest, failures = dict[tuple[str, str], int](), dict[str, Failure]()
    deliveries = {at: each for at, each in enumerate(results) if isinstance(each, Delivery)}
    for at, new in deliveries.items():
        monitors = [(site, name) for piece in parsed[at] for site in piece.sites for name in new.pollutants]
        for other in {latest[each] for each in monitors if each in latest}:
            old = deliveries[other]
            shared = sorted({site for site, name in monitors if latest.get((site, name)) == other})
            if overlap(old.days, new.days) and (site := disputed_site(folder, old, new, shared[:20])):
                message = DISPUTED.format(old.path, new.path, site)
                failures |= {each.path: Failure(each.path, message) for each in (old, new)}
        latest |= dict.fromkeys(monitors, at)
    return [failures.get(each.path, each) for each in results]


def _hash_or_none(source: Source) -> str | None:
    return files.content_hash(source) if os.access(source.path, os.R_OK) else None


def _content_hash(pieces: Sequence[Parsed]) -> str:
    return files.combined([digest for piece in pieces for digest in piece.digests])


def _assumed_wrongly(pieces: Sequence[Parsed], shown: Mapping[str, str]) -> bool:
    assumed = (pair for piece in pieces for pair in piece.conventions.assumed.items())
    return any(shown.get(name, value) != value for name, value in assumed)


def _unused(columns: Collection[str], settings: ReadSettings) -> Iterator[str]:
    """Notes on what a file holds that will give no daily value."""
    if not columns:
        yield "it has no usable reading"
    standard = get_standard(settings.standard)
    for pollutant in POLLUTANTS:
        held = {daily_hours(column) for column in columns if variable_of(column) == pollutant}
        if held and not held & {None, standard.statistic(pollutant).hours}:
            kind = "means" if held == {24} else "maxima"
            yield f"its daily {kind} of {pollutant} are not this standard's statistic; deliver hours instead"


def agreed(conventions: Iterable[Mapping[str, str]]) -> dict[str, str]:
    """The conventions that some files have shown and none has contradicted."""
    values: dict[str, set[str]] = {}
    for shown in conventions:
        for name, value in shown.items():
            values.setdefault(name, set()).add(value)
    return {name: value for name, (value, *others) in values.items() if not others}


class SitePositions:
    """Where each site id was first seen, so that two places with one id do not become one site."""

    def __init__(self, settings: ReadSettings, history: Iterable[Delivery]) -> None:
        self.settings = settings
        self.first: dict[str, tuple[Position, str]] = {}
        for delivery in history:
            for site, position in delivery.positions.items():
                self.first.setdefault(site, (position, delivery.path))

    def add(self, path: str, pieces: Sequence[Parsed]) -> dict[str, Position]:
        """Returns the positions of the file's new sites. Refuses a file that puts a site in another place."""
        new: dict[str, tuple[Position, str]] = {}
        for site, here in sorted({position for piece in pieces for position in piece.positions}):
            there, other = self.first.get(site) or new.setdefault(site, (here, path))
            apart = max(abs(here[0] - there[0]), abs((here[1] - there[1] + 180) % 360 - 180))
            if apart > SAME_PLACE and site not in self._placed_by_user:
                raise InputError(
                    f"{path}: site {site} is in two places: {here} here and {there} in {other}. Give each "
                    "place its own id or, if it is one site, give its position in the sites table"
                )
        self.first |= new
        return {site: position for site, (position, _) in new.items()}

    @cached_property
    def _placed_by_user(self) -> set[str]:
        listed = read_sites_table(self.settings).items()
        return {name for site, row in listed if abs(row.latitude) <= 90 for name in (site, *row.aliases)}
