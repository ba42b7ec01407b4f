"""From files to deliveries: hashing and parsing, on executors."""

import os
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property, partial

import pyarrow as pa

from airspark.air.calendar import HOUR
from airspark.air.standards import POLLUTANTS, get_standard
from airspark.air.units import daily_hours, variable_of
from airspark.cluster.mapper import Mapper
from airspark.console import named, notice, warn
from airspark.errors import InputError
from airspark.readers import sources as files
from airspark.readers.extract import ReadSummary, extract
from airspark.readers.places import Frame
from airspark.readers.settings import ReadSettings
from airspark.readers.sites import read_sites_table
from airspark.readers.sources import Source, find_sources
from airspark.readers.tables import ArrowTable, reading, tables
from airspark.readers.timeformat import Conventions
from airspark.store.manifest import FILES_NAMED, Delivery, Failure, Part, summary
from airspark.store.parts import PartWriter, compact
from airspark.store.readings import Readings

Piece = tuple[int, int] | None
MANY_FILES = 500  # more are merged before they are loaded, or every task would open them all
MAX_SITES = 100_000  # in one file
TOO_MANY_SITES = f"it names more than the limit of {MAX_SITES:,} sites; is the right column read as the site?"
UNPACKING = 8  # a compressed byte costs about this many of text

Position = tuple[float, float]
SAME_PLACE = 0.2  # degrees, or about 20 km: a station may be moved across its town


@dataclass
class _Parsed(ReadSummary):
    """What one task made of a file, or of a piece of one."""

    digests: list[str] = field(default_factory=list)
    parts: list[Part] = field(default_factory=list)
    error: str = ""
    sites: set[str] = field(default_factory=set)


def parse(
    cluster: Mapper,
    sources: Sequence[Source],
    folder: str,
    settings: ReadSettings,
    known: Collection[str] = (),
    subfolder: str = "",
    durable: bool = True,
    history: Sequence[Delivery] = (),
) -> list[Delivery | Failure]:
    """A result per source, with parts under `folder`/`subfolder`. A `known` hash is not parsed again.

    A file too small to show its conventions follows those of the others, and of the deliveries in `history`.
    """
    sources = [source for source in sources if not settings.is_side_table(source.path)]
    pieces = {source: _pieces(source, settings) for source in sources}
    if known and (large := [source for source in sources if len(pieces[source]) > 1]):
        hashes = cluster.map(_hash_or_none, large, [source.size for source in large])
        pieces |= {source: [None] for source, found in zip(large, hashes, strict=True) if found in known}
    writer = PartWriter(folder, subfolder, durable)

    def read(chosen: Sequence[Source], conventions: Mapping[str, str]) -> dict[Source, list[_Parsed]]:
        items = [(source, piece) for source in chosen for piece in pieces[source]]
        costs = [cost(source) / len(pieces[source]) for source, _ in items]
        task = partial(_task, writer, settings, frozenset(known), conventions)
        results = iter(cluster.map(task, items, costs, "Reading files") if items else [])
        return {source: [next(results) for _ in pieces[source]] for source in chosen}

    earlier = [delivery.conventions for delivery in history]
    parsed = read(sources, agreed(earlier))
    shown = agreed(
        [*earlier, *(each.conventions.shown for own in parsed.values() for each in own if not each.error)]
    )
    parsed |= read([source for source in sources if _assumed_wrongly(parsed[source], shown)], shown)
    results = [_delivery(source, parsed[source], settings) for source in sources]
    return list(_check_positions(results, [parsed[source] for source in sources], history, settings))


def _assumed_wrongly(pieces: Sequence[_Parsed], shown: Mapping[str, str]) -> bool:
    return any(
        shown.get(name, value) != value for each in pieces for name, value in each.conventions.assumed.items()
    )


def _check_positions(
    results: Sequence[Delivery | Failure],
    parsed: Sequence[Sequence[_Parsed]],
    history: Sequence[Delivery],
    settings: ReadSettings,
) -> Iterator[Delivery | Failure]:
    """Refuse a delivery that puts a site somewhere else, and record in the others the sites that are new."""
    positions = SitePositions(settings)
    read_again = {result.hash for result in results if isinstance(result, Delivery) and result.format}
    for delivery in (each for each in history if each.hash not in read_again):
        positions.add(delivery.path, delivery.positions)
    for result, pieces in zip(results, parsed, strict=True):
        own = sorted({position for piece in pieces for position in piece.positions})
        if isinstance(result, Failure):
            yield result
        elif conflict := positions.conflict(result.path, own):
            yield Failure(
                **result.model_dump(include={"path", "modified", "size"}),
                message=f"{result.path}: {conflict}",
            )
        else:
            result.positions = positions.add(result.path, dict(own))
            yield result


def read_files(cluster: Mapper, patterns: Iterable[str], folder: str, settings: ReadSettings) -> Readings:
    """The readings in some files, kept under the scratch `folder`. A bad file is an error."""
    return read_sources(cluster, find_sources(patterns), folder, settings)


def read_sources(cluster: Mapper, sources: Sequence[Source], folder: str, settings: ReadSettings) -> Readings:
    deliveries: dict[str, Delivery] = {}
    for result in parse(cluster, sources, folder, settings, durable=False):
        if isinstance(result, Failure):
            raise InputError(result.message)
        deliveries.setdefault(result.hash, result)
    held = list(deliveries.values())
    readings = Readings(
        folder, compact(cluster, folder, held, "") if len(held) > MANY_FILES else held, settings
    )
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
    if points := [
        site for site in readings.network.rows if re.match(r"[A-Z]{2}/.*(SPO|SamplingPoint)", site)
    ]:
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
    parsed = _Parsed(digests=[name])
    with reading(name):
        frames = extract(name, [ArrowTable(name, table)], settings, parsed)
        parsed.parts = PartWriter(folder, durable=False).write(_within_limit(frames, parsed))
    result = _delivery(Source(name, table.nbytes, 0), [parsed], settings)
    if isinstance(result, Failure):
        raise InputError(result.message)
    return result


def cost(source: Source) -> float:
    """Roughly the bytes of text that take as long to read."""
    return 250_000 + source.size * (1 if source.is_plain_text else UNPACKING)


def _pieces(source: Source, settings: ReadSettings) -> Sequence[Piece]:
    encodings = {settings.encoding, *(mapping.encoding or "" for mapping in settings.formats)}
    wide = any(encoding.startswith(("utf-16", "utf-32")) for encoding in encodings)
    splits = source.is_local and source.is_plain_text and not wide
    return source.pieces() if splits and files.PIECE_BYTES < source.size <= files.MAX_FILE_BYTES else [None]


def _hash_or_none(source: Source) -> str | None:
    return files.content_hash(source) if os.access(source.path, os.R_OK) else None


def _task(
    writer: PartWriter,
    settings: ReadSettings,
    known: Collection[str],
    conventions: Mapping[str, str],
    item: tuple[Source, Piece],
) -> _Parsed:
    parsed = _Parsed(conventions=Conventions(conventions))
    try:
        parsed.parts = writer.write(_frames(*item, settings, known, parsed))
    except InputError as error:
        parsed.error = str(error)
    return replace(parsed, conventions=replace(parsed.conventions, known={}))  # the driver has those


def _frames(
    source: Source, piece: Piece, settings: ReadSettings, known: Collection[str], parsed: _Parsed
) -> Iterator[Frame]:
    """A generator, so that a failure to write its frames is not blamed on the file."""
    with reading(source.public_path), files.fetch(source) as file:
        parsed.digests = files.digests(file, *piece or ())
        if piece or files.combined(parsed.digests) not in known:
            frames = extract(source.name, tables(source.name, file, piece), settings, parsed)
            yield from _within_limit(frames, parsed)


def _within_limit(frames: Iterable[Frame], parsed: _Parsed) -> Iterator[Frame]:
    for frame in frames:
        parsed.sites.update(frame.places["site"].to_pylist())
        if len(parsed.sites) > MAX_SITES:
            raise InputError(TOO_MANY_SITES)
        yield frame


def _delivery(source: Source, pieces: Sequence[_Parsed], settings: ReadSettings) -> Delivery | Failure:
    described = asdict(replace(source, path=source.public_path))
    for piece in pieces:
        if piece.error:
            return Failure(**described, message=piece.error)
    if len({site for piece in pieces for site in piece.sites}) > MAX_SITES:
        return Failure(**described, message=f"{source.public_path}: {TOO_MANY_SITES}")
    days = [day for piece in pieces for day in piece.days]
    columns = {column for piece in pieces for column in piece.columns}
    notes = [*pieces[0].notes, *_unused(columns, settings)] if pieces[0].formats else []
    delivery = Delivery(
        **described,
        hash=files.combined([digest for piece in pieces for digest in piece.digests]),
        format=", ".join(sorted(pieces[0].formats)),
        parts=[part for piece in pieces for part in piece.parts],
        first_day=min(days, default=None),
        last_day=max(days, default=None),
        pollutants=[name for name in POLLUTANTS if name in map(variable_of, columns)],
        notes=list(dict.fromkeys(notes))[:FILES_NAMED],
        conventions=agreed(piece.conventions.shown for piece in pieces),
    )
    lines = 0
    for piece in pieces:
        delivery.add(piece.counts, lines)
        lines += piece.lines
    refusal = delivery.refusal()
    return Failure(**described, message=f"{source.public_path}, {refusal}") if refusal else delivery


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

    def __init__(self, settings: ReadSettings) -> None:
        self.settings = settings
        self.first: dict[str, tuple[Position, str]] = {}

    def add(self, path: str, positions: Mapping[str, Position]) -> dict[str, Position]:
        """Returns those of the `positions` whose sites are new."""
        new = {site: position for site, position in positions.items() if site not in self.first}
        self.first |= {site: (position, path) for site, position in new.items()}
        return new

    def conflict(self, path: str, positions: Iterable[tuple[str, Position]]) -> str | None:
        """A message, if the file at `path` puts a site far from where it or an earlier file does."""
        own: dict[str, tuple[Position, str]] = {}
        for site, here in positions:
            there, other = self.first.get(site) or own.setdefault(site, (here, path))
            apart = max(abs(here[0] - there[0]), abs((here[1] - there[1] + 180) % 360 - 180))
            if apart > SAME_PLACE and site not in self._placed_by_user:
                return (
                    f"site {site} is in two places: {here} here and {there} in {other}. Give each place its "
                    "own id or, if it is one site, give its position in the sites table"
                )
        return None

    @cached_property
    def _placed_by_user(self) -> set[str]:
        listed = read_sites_table(self.settings).items()
        return {name for site, row in listed if abs(row.latitude) <= 90 for name in (site, *row.aliases)}
