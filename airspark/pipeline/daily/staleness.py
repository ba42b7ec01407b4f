"""Which days of which blocks of the daily table no longer follow from its inputs."""

import hashlib
from collections.abc import Iterable, Sequence

from airspark.air.reviews import EVERY_SITE, Review
from airspark.store.daily_index import InputVersion
from airspark.store.deliveries import Delivery
from airspark.store.network import SiteCatalog
from airspark.store.parts import any_between, runs

BLOCK_SITES = 256
BLOCK_ROWS = 1_000_000
_OVERGROWN = 4 * BLOCK_ROWS
_ALL_SITES = "", "\U0010ffff"


def digest(*values: object) -> str:
    return hashlib.sha256(repr(values).encode()).hexdigest()[:16]


def delivery_stamps(delivery: Delivery, *read_as: object) -> list[InputVersion]:
    """One per run of changed days. Compaction leaves their keys alone, but the loss of a part does not."""
    if not delivery.parts:
        return []
    sites = min(part.first_site for part in delivery.parts), max(part.last_site for part in delivery.parts)
    return [
        InputVersion(digest(delivery.hash, len(delivery.parts), days, *read_as), days[0], days[-1], *sites)
        for days in delivery.changed_days
    ]


def review_stamp(review: Review, number: int) -> InputVersion:
    days, sites = review.steps(1), _ALL_SITES if review.site == EVERY_SITE else (review.site, review.site)
    return InputVersion(digest(review.model_dump_json(), number), days.start, days.stop - 1, *sites)


def changed(old: Sequence[InputVersion], new: Sequence[InputVersion]) -> list[InputVersion]:
    """Those that came or went, and enough of the others that the rest keep their order."""
    ranks, steady, last = {stamp.key: rank for rank, stamp in enumerate(old)}, set(), -1
    for stamp in new:
        if ranks.get(stamp.key, -1) > last:
            steady.add(stamp.key)
            last = ranks[stamp.key]
    return [stamp for stamp in (*old, *new) if stamp.key not in steady]


def days_touched(stamps: Iterable[InputVersion], ids: Sequence[str] | None = None) -> list[range]:
    """The days of those `stamps` that bear on any of the sorted `ids`, or on any site at all."""
    return merged(
        range(stamp.first_day, stamp.last_day + 1)
        for stamp in stamps
        if ids is None or any_between(ids, stamp.first_site, stamp.last_site)
    )


def merged(spans: Iterable[range], before: int = 0, after: int = 0) -> list[range]:
    """The days of `spans` and so many before and after them, as ranges that are in order and apart."""
    result: list[range] = []
    for start, stop in sorted((span.start - before, span.stop + after) for span in spans if span):
        if result and start <= result[-1].stop:
            start, stop = result[-1].start, max(stop, result.pop().stop)
        result.append(range(start, stop))
    return result


def plan_blocks(old: Sequence[list[str]], sites: Sequence[str], network: SiteCatalog) -> list[list[str]]:
    """Sites keep their blocks, and new ones join the last, until a block outgrows a task's memory."""
    if any(len(block) > 1 and sum(network.rows.get(site, 0) for site in block) > _OVERGROWN for block in old):
        old = []
    placed = {site for block in old for site in block}
    if not (new := [site for site in sites if site not in placed]):
        return list(old)
    least = BLOCK_ROWS // BLOCK_SITES
    waiting = [*(old[-1] if old else []), *new]
    return [*old[:-1], *runs({site: max(network.rows.get(site, 0), least) for site in waiting}, BLOCK_ROWS)]


def describe(sites: Sequence[str], network: SiteCatalog, positions: dict[str, tuple[float, float]]) -> str:
    """A digest of all that a block's tiles depend on apart from the deliveries and the settings."""
    return digest(
        [
            (
                network.ids(site),
                network.zone_name(site),
                network.offsets.get(site, [None])[0],
                network.weather_station(site),
                network.ids(network.weather_station(site)),
                positions.get(site),
            )
            for site in sites
        ]
    )
