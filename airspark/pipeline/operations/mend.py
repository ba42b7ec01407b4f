"""Reading a delivery again from its source when its stored readings are damaged."""

from collections.abc import Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

from airspark.console import named
from airspark.errors import InputError
from airspark.pipeline.reading.parse import cost, parse
from airspark.readers.sources import find_sources
from airspark.store.deliveries import Delivery
from airspark.store.manifest import READINGS

if TYPE_CHECKING:
    from airspark.pipeline.operations.job import Job


def mend_readings(job: "Job") -> None:
    """Look for each damaged delivery where it was read from, and among the job's files."""
    manifest = job.manifest
    broken = {e.delivery.hash: e.delivery for e in manifest.broken_entries if e.read_with == job.read_with}
    if not broken:
        return
    # A file that has been written again since holds the same days, so it is read again whole.
    for entry in manifest.log:
        if entry.status == "held" and entry.delivery.base in broken and entry.read_with == job.read_with:
            broken[entry.delivery.hash] = entry.delivery
    sizes, paths = ({getattr(each, name) for each in broken.values()} for name in ("size", "path"))
    sources = {
        each.public_path: each for each in job.sources if each.size in sizes or each.public_path in paths
    }
    for path in paths - set(sources):
        with suppress(InputError):
            sources |= {each.public_path: each for each in find_sources([path], required=False)}
    others = {entry.delivery.hash for entry in manifest.log} - set(broken)
    mapper, folder = job.mapper(sum(map(cost, sources.values()))), f"{job.transaction.run}-mended"
    results = parse(
        mapper,
        list(sources.values()),
        job.store.url(READINGS),
        job.settings,
        others,
        folder,
        history=manifest.deliveries,
    )
    found = {each.hash: each for each in results if isinstance(each, Delivery) and each.hash in broken}
    job.change_deliveries(
        broken[key].model_copy(update={"parts": each.parts, "base": "", "repeats": []})
        for key, each in found.items()
    )
    for path, deliveries in manifest.by_damaged_file(broken[key] for key in found).items():
        job.warn(f"{job.store.url(path)} was damaged, and {sources_of(deliveries)} has been read again.")


def sources_of(deliveries: Sequence[Delivery]) -> str:
    return named([delivery.path for delivery in deliveries], 3)
