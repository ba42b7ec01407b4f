"""The store's log of deliveries, which readings and outlooks each have one of.

The log holds the rules: what is a repeat, which delivery wins, and what a withdrawal or damage does. Its
`Parser` knows the content. So a new kind of input needs only a parser that gives each content a hash.
"""

import os
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial

from airspark.cluster.mapper import Mapper
from airspark.config import resolved
from airspark.console import named, notice, warn
from airspark.errors import InputError
from airspark.ingest.parse import Parser
from airspark.readers.sources import Source, content_hash, find_sources
from airspark.store import revisions
from airspark.store.damage import unsound
from airspark.store.files import remove
from airspark.store.manifest import OUTLOOKS, READINGS, Delivery, Entry, Failure, Part, parts_of
from airspark.store.parts import PartWriter, compact, parts_to_merge
from airspark.store.transaction import Transaction
from airspark.urls import without_secrets

# The manifest's fields for each log's entries, and for the files that it has seen.
_FIELDS = {READINGS: ("log", "seen"), OUTLOOKS: ("outlooks", "outlooks_seen")}
# So many bytes of text take as long to read as a row takes to merge, or to compare.
_MERGE_COST, _COMPARE_COST = 10, 30


@dataclass
class Added:
    """What became of some files."""

    new: dict[str, Delivery] = field(default_factory=dict)  # by hash, as they were parsed
    failures: list[Failure] = field(default_factory=list)
    withdrawn: list[str] = field(default_factory=list)  # the paths that were ignored for that reason
    repeats: int = 0
    unchanged: int = 0


class DeliveryLog:
    """The log of the parts in `folder`. `mapper(cost)` says where to do some work.

    Without a `parser`, deliveries can be withdrawn but not added or mended.
    """

    def __init__(
        self,
        transaction: Transaction,
        folder: str,
        mapper: Callable[[float], Mapper],
        parser: Parser | None = None,
    ) -> None:
        self.transaction, self.folder, self.mapper, self.parser = transaction, folder, mapper, parser
        self.url = transaction.store.url(folder)
        self.sources: Sequence[Source] = ()  # the run's files, among which a damaged delivery may be found
        self._entries_field, self._seen_field = _FIELDS[folder]
        self._checked: set[str] = set()

    @property
    def entries(self) -> dict[str, Entry]:
        """A copy, by content, in winning order."""
        return {e.delivery.content: e for e in getattr(self.transaction.manifest, self._entries_field)}

    @property
    def held(self) -> list[Delivery]:
        """The deliveries that count, without their damaged parts."""
        return self.transaction.manifest.sound_deliveries(self.entries.values(), self.folder)

    @property
    def seen(self) -> dict[str, str]:
        """By path, each file's size, time and read settings when it was last opened."""
        return dict(getattr(self.transaction.manifest, self._seen_field))

    def add_changed(self, sources: Sequence[Source]) -> Added:
        """Add those of `sources` whose size or time differs from last time, without opening the others."""
        assert self.parser
        seen = self.seen
        stamps = {s.public_path: f"{s.size} {s.modified} {self.parser.read_with(s)}" for s in sources}
        changed = [each for each in sources if seen.get(each.public_path) != stamps[each.public_path]]
        added = self.add(changed)
        added.unchanged = len(sources) - len(changed)
        for failure in added.failures:
            del stamps[failure.path]  # It is tried again next time: it may have been half written.
        if stamps != seen:
            self.transaction.change(**{self._seen_field: stamps})
        return added

    def add(self, sources: Sequence[Source], restore: Collection[str] = ()) -> Added:
        """Log each new content after the others. A withdrawn one returns only if `restore` has its path."""
        assert self.parser
        added, before = Added(), self.entries
        read_with = {source.public_path: self.parser.read_with(source) for source in sources}
        current = set(read_with.values())
        known = {key for key, e in before.items() if e.status == "held" and e.read_with in current}
        withdrawn = {key for key, entry in before.items() if entry.status == "withdrawn"}
        results = self._parse(sources, known if restore else known | withdrawn)
        added.failures = [each for each in results if isinstance(each, Failure)]
        arrivals = [each for each in results if isinstance(each, Delivery)]
        # A file that is given again may be meant to mend its rows.
        self.check(parts_of(before[each.hash].delivery for each in arrivals if each.hash in known))
        overwritten = _overwritten(self.held, arrivals)
        for arrival in arrivals:
            key, entry = arrival.hash, before.get(arrival.hash)
            if key in withdrawn and arrival.path not in restore:
                added.withdrawn.append(arrival.path)
                continue
            is_old_copy = entry and entry.status == "retracted" and entry.delivery.path != arrival.path
            is_new = not (key in known or key in added.new or is_old_copy)
            if is_new:
                added.new[key] = arrival
            if arrival.path in overwritten:
                self._append(added.new.values(), read_with)  # Earlier arrivals go before it in the log.
                is_new |= self._revert(arrival, overwritten[arrival.path])
            added.repeats += not is_new
        self._append(added.new.values(), read_with)
        return added

    def supersede(self, gone: Collection[str], new: Iterable[Delivery] = (), read_with: str = "") -> None:
        """Forget the `gone` contents, and so free their parts. A `new` one takes the place of its path's."""
        arrivals = {each.path: Entry(delivery=each, read_with=read_with) for each in new}
        kept = [arrivals.pop(e.delivery.path, None) if key in gone else e for key, e in self.entries.items()]
        self._save({e.delivery.content: e for e in (*kept, *arrivals.values()) if e})

    def drop_repeated_days(self, new: Collection[str]) -> None:
        """Of the `new` hashes, keep only the days that differ from what their files held before."""
        self.check(parts_of(revisions.consulted(self.held, new)))
        held = self.held  # without what has proved damaged
        if not (pairs := revisions.rewrites(held, new)):
            return
        whole = parts_of(held[rank] for _, rank in pairs)
        task = partial(revisions.without_repeats, self._writer(), held)
        kept = self._mapper_for(whole, _COMPARE_COST).map(task, pairs)
        self._replace(kept)
        for part in set(whole).difference(parts_of(kept)):
            for name in part.files:
                remove(f"{self.url}/{name}")

    def merge_small_parts(self) -> None:
        small = parts_to_merge(self.held)
        if small and self.check(small):
            held = [entry.delivery for entry in self.entries.values() if entry.status == "held"]
            mapper = self._mapper_for(small, _MERGE_COST)
            self._replace(compact(mapper, self.url, held, f"{self.transaction.run}-merged", small))

    def find(self, name: str) -> list[Entry]:
        """By the file's content; if it is gone or has changed, its path's last delivery; or by a hash."""
        if not (entries := self.entries):
            return []
        path = resolved(name, os.getcwd())
        contents = map(content_hash, find_sources([path], required=False))
        by_content = [key for key in contents if key in entries]
        paths = without_secrets(path), name  # A table's month has a name that is no path.
        by_path = [key for key, e in entries.items() if e.status == "held" and e.delivery.path in paths]
        by_hash = [key for key in entries if len(name) >= 8 and key.startswith(name)]
        return [entries[key] for key in dict.fromkeys(by_content or by_path[-1:] or by_hash)]

    def withdraw(self, entries: Iterable[Entry]) -> list[Delivery]:
        """Returns the deliveries that were not withdrawn already."""
        leaving = {e.delivery.content: e.delivery for e in entries if e.status != "withdrawn"}
        self._free_dependants(leaving)
        self.mark(leaving, status="withdrawn")
        return list(leaving.values())

    def mark(self, contents: Iterable[str], **fields: object) -> None:
        """Change some entries' `status` or `read_with`."""
        entries = self.entries
        self._save(entries | {key: entries[key].model_copy(update=fields) for key in contents})

    def check(self, parts: Iterable[Part]) -> bool:
        """Whether these parts are sound. If not, all are checked, and read again where possible."""
        if not self._damaged_among(parts):
            return True
        self._damaged_among(parts_of(self.held))
        self.mend()
        return False

    def broken(self) -> list[Delivery]:
        """Those that are held, and are known to have a damaged part."""
        manifest = self.transaction.manifest
        held = [entry.delivery for entry in self.entries.values() if entry.status == "held"]
        return [each for each in held if manifest.sound_parts(each, self.folder) != each.parts]

    def mend(self) -> None:
        """Look for each damaged delivery where it was read from, and among the run's files."""
        broken = {each.content: each for each in self.broken()}
        if not (broken and self.parser):
            return
        entries = self.entries
        # A file that has been written again since holds the same days, so it is read again whole.
        for key, entry in entries.items():
            if entry.status == "held" and entry.delivery.base in broken:
                broken[key] = entry.delivery
        sources = self._likely_sources(broken.values())
        # One that was parsed under other settings would come back with other rows.
        current = set(map(self.parser.read_with, sources))
        sought = {key for key in broken if entries[key].read_with in current}
        results = self._parse(sources, entries.keys() - sought, "-mended") if sought else []
        found = {each.hash: each for each in results if isinstance(each, Delivery) and each.hash in sought}
        self._replace(broken[key].made_whole(each.parts) for key, each in found.items())
        for url, paths in self.by_damaged_file(broken[key] for key in found).items():
            warn(f"{url} was damaged, and {paths} has been read again.")

    def give_up(self) -> None:
        """Keep what is sound of each damaged delivery. It is read again if its file ever returns."""
        if not (broken := self.broken()):
            return
        manifest = self.transaction.manifest
        self._replace(each.with_parts(manifest.sound_parts(each, self.folder)) for each in broken)
        self.mark([each.content for each in broken], read_with="")
        self.transaction.change(**{self._seen_field: {}})
        warn(f"Gave up the damaged readings of {named([each.path for each in broken], 3)}.")

    def by_damaged_file(self, deliveries: Iterable[Delivery]) -> dict[str, str]:
        """For each damaged file of these deliveries, the files that its rows came from, in words."""
        paths = defaultdict(list)
        for delivery in deliveries:
            for name in (name for part in delivery.parts for name in part.files):
                if f"{self.folder}/{name}" in self.transaction.manifest.damaged:
                    paths[f"{self.url}/{name}"].append(delivery.path)
        return {url: named(each, 3) for url, each in paths.items()}

    def _damaged_among(self, parts: Iterable[Part]) -> list[str]:
        """A run checks a file once, and trusts those that it wrote."""
        names = {name for part in parts for name in part.files if not name.startswith(self.transaction.run)}
        damaged = unsound(self.transaction.store, (f"{self.folder}/{name}" for name in names - self._checked))
        self._checked |= names
        self.transaction.assume(damaged=self.transaction.manifest.damaged.union(damaged))
        return damaged

    def _likely_sources(self, deliveries: Collection[Delivery]) -> list[Source]:
        sizes, paths = {each.size for each in deliveries}, {each.path for each in deliveries}
        sources = [each for each in self.sources if each.size in sizes or each.public_path in paths]
        for path in paths.difference(each.public_path for each in sources):
            with suppress(InputError):
                sources += find_sources([path], required=False)
        return list(dict.fromkeys(sources))

    def _parse(
        self, sources: Sequence[Source], known: Collection[str], suffix: str = ""
    ) -> list[Delivery | Failure]:
        if not (sources and self.parser):
            return []
        mapper = self.mapper(sum(map(self.parser.cost, sources)))
        return self.parser.parse(mapper, sources, self._writer(suffix), known, self.held)

    def _append(self, deliveries: Iterable[Delivery], read_with: dict[str, str]) -> None:
        entries = self.entries
        for each in deliveries:
            # One that is only parsed again keeps its place.
            if each.hash in entries and entries[each.hash].status != "held":
                del entries[each.hash]
            entries[each.hash] = Entry(delivery=each, read_with=read_with[each.path])
        self._save(entries)

    def _revert(self, arrival: Delivery, later: Sequence[Delivery]) -> bool:
        """Put a known content last in the log, unless it is just an old file under a name that is in use.

        Of the `later` contents of its path, those that it wholly overrules are retracted. The others stay,
        because a feed may put each day's readings in the same file.
        """
        key = arrival.hash
        self.check(parts_of(later))
        self._make_whole([key])
        returned, hashes = self.entries[key].delivery, {each.hash for each in later}
        later = [each for each in self.held if each.hash in hashes]  # as the check has left them
        mapper = self._mapper_for(parts_of([returned, *later]), _COMPARE_COST)
        covered = mapper.map(partial(revisions.covers, self.url, returned), later)
        retracted = [each.content for each, is_covered in zip(later, covered, strict=True) if is_covered]
        if returned.path != arrival.path and not retracted:
            return False
        self._free_dependants({key, *retracted})
        self.mark(retracted, status="retracted")
        entries = self.entries
        entry = entries.pop(key)
        delivery = entry.delivery.model_copy(update={"path": arrival.path, "modified": arrival.modified})
        self._save(entries | {key: entry.model_copy(update={"delivery": delivery})})
        notice(f"{arrival.path} has been revised back to an earlier content, which counts again.")
        return True

    def _free_dependants(self, leaving: Collection[str]) -> None:
        self._make_whole([e.hash for e in self.held if e.base in leaving and e.hash not in leaving])

    def _make_whole(self, hashes: Iterable[str]) -> None:
        """Give these deliveries back the days that they left to their bases."""
        for key in hashes:
            if not (delivery := self.entries[key].delivery).base:
                continue
            self.check(parts_of(revisions.lineage(delivery, self.held)))
            delivery = self.entries[key].delivery  # The check may have read it again, whole.
            inherited = revisions.inherited_parts(self._writer("-merged"), self.held, delivery)
            self._replace([delivery.made_whole([*delivery.parts, *inherited])])

    def _replace(self, deliveries: Iterable[Delivery]) -> None:
        entries = self.entries
        for each in deliveries:
            entries[each.content] = entries[each.content].model_copy(update={"delivery": each})
        self._save(entries)

    def _save(self, entries: dict[str, Entry]) -> None:
        if list(entries.items()) != list(self.entries.items()):
            self.transaction.change(**{self._entries_field: tuple(entries.values())})

    def _writer(self, suffix: str = "") -> PartWriter:
        return PartWriter(self.url, self.transaction.run + suffix)

    def _mapper_for(self, parts: Iterable[Part], cost_per_row: int) -> Mapper:
        return self.mapper(cost_per_row * sum(part.rows for part in parts))


def _overwritten(held: Sequence[Delivery], arrivals: Sequence[Delivery]) -> dict[str, list[Delivery]]:
    """By path, what each of the known `arrivals` has been overwritten with since it was logged."""
    ranks = {delivery.content: rank for rank, delivery in enumerate(held)}
    logged_at = {each.path: ranks[each.hash] for each in arrivals if each.hash in ranks}
    later = defaultdict(list)
    for rank, delivery in enumerate(held):
        if rank > logged_at.get(delivery.path, rank):
            later[delivery.path].append(delivery)
    return later
