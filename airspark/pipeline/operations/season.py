"""`airspark verify`: the scores of what a store issued for any period."""

from contextlib import ExitStack
from functools import cache
from itertools import groupby

import pandas as pd

from airspark.air.calendar import day_number
from airspark.air.scores import Tally, merge, scores, tally
from airspark.air.standards import get_standard
from airspark.cluster.session import connect
from airspark.config import Settings
from airspark.console import notice
from airspark.errors import InputError
from airspark.pipeline.daily.dataset import DailyDataset, updated_days
from airspark.pipeline.daily.update import Sources
from airspark.pipeline.forecasting.backtest import Period
from airspark.pipeline.forecasting.bulletin import (
    bulletin,
    with_current_columns,
    with_outcomes,
    with_overrides,
)
from airspark.pipeline.forecasting.score_files import print_scores, write_scores
from airspark.pipeline.operations.export import sound_readings
from airspark.pipeline.operations.trained import settings_as_trained
from airspark.pipeline.operations.verify import last_issued, of_standard, with_observations
from airspark.pipeline.reading.mapper import LocalExecutor
from airspark.pipeline.reading.outlooks import read_outlooks
from airspark.report.verification_page import verification_page
from airspark.store.daily_index import DailyCache, Index
from airspark.store.files import scratch_in, write_bytes
from airspark.store.layout import Store
from airspark.store.manifest import Manifest, issues_that_count

FILES = ("bulletin.csv", "scores.csv", "area_scores.csv", "category_scores.csv", "report.html")


def verify_period(settings: Settings, period: Period, out: str) -> None:
    """Score the forecasts for `period` against the store's readings as they are now; write FILES to `out`.

    Of forecasts issued on one day, the last counts. The store is only read.
    """
    store = Store(settings.store)
    settings, manifest = settings_as_trained(store, settings), store.require()
    standard, first, last = get_standard(settings.standard), day_number(period.first), day_number(period.last)
    nothing = f"the store issued no forecast for {period.first} to {period.last}"
    tallies: list[Tally] = []
    bulletins, left_out = [], 0
    issues = [
        each for each in issues_that_count(manifest.issues) if each.day <= last and each.last_day >= first
    ]
    if not issues:
        raise InputError(nothing)
    with scratch_in(out) as scratch:
        days = _observed_days(store, manifest, settings, scratch)
        for _, of_day in groupby(with_observations(store, days, issues, standard), lambda pair: pair[0].day):
            issued = last_issued([rows for _, rows in of_day])
            issued = issued[issued["date"].between(pd.Timestamp(period.first), pd.Timestamp(period.last))]
            rows = with_current_columns(of_standard(issued, standard), days.sites)
            left_out += len(issued) - len(rows)
            if len(rows):
                table = with_overrides(bulletin(rows, standard), manifest.overrides, standard)
                bulletins.append(with_outcomes(table, rows, standard))
                tallies = [merge([*tallies, tally(rows)])]
    if left_out:
        notice(
            f"Left out {left_out:,} forecasts that were issued under another standard than {standard.name}."
        )
    if not bulletins:
        raise InputError(nothing)
    sites = scores(tallies[0])
    areas, categories = write_scores(out, sites, bulletins, standard)
    page = verification_page(f"{period.first} to {period.last}, {standard.title}", sites, areas, categories)
    write_bytes(f"{out}/report.html", page.encode())
    print_scores(sites, areas)
    notice(f"Wrote {', '.join(FILES)} to {out}")


def _observed_days(store: Store, manifest: Manifest, settings: Settings, scratch: str) -> DailyDataset:
    """A daily table under `scratch`, since the store's own may be behind and cannot be written."""
    settings = settings.model_copy(update={"outlook": (), "weather": None})
    readings = sound_readings(store, manifest, settings)
    no_outlooks = read_outlooks(LocalExecutor(), readings.network, scratch, settings)
    sources, table = Sources(readings, no_outlooks, manifest.reviews), DailyCache(scratch, "tile", Index())
    with ExitStack() as stack:
        cluster = cache(lambda: stack.enter_context(connect(settings.master)))
        days = updated_days(cluster, table, sources, settings, scratch, None)
    for reason in days.failed.values():
        notice(f"Set aside {reason}")
    return days
