"""Replaying past nights through the nightly job's own training and forecasting."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from functools import cache
from typing import IO

import pandas as pd

from airspark.air.calendar import day_number
from airspark.air.scores import hourly_tally
from airspark.cluster.dispatch import Cluster
from airspark.cluster.session import connect
from airspark.config import Settings
from airspark.console import notice
from airspark.errors import InputError
from airspark.ingest.clock import Period
from airspark.ingest.dataset import DailyDataset, build_days
from airspark.ingest.input_tables import read_tables
from airspark.ingest.parse import read_sources
from airspark.ingest.weather import fetch_weather
from airspark.publish.bulletin import bulletin
from airspark.publish.scores import Scorecard
from airspark.readers.sources import find_sources
from airspark.report.score_page import score_page
from airspark.spark.forecast import Forecast, chances, forecast, published
from airspark.spark.hour_targets import longest_lead
from airspark.spark.model import Model
from airspark.spark.predict import hourly_csv
from airspark.spark.train import train
from airspark.store.csv import csv_bytes
from airspark.store.files import open_new, remove, scratch_in, write_bytes
from airspark.store.layout import PUBLISHED_FILES

HOURLY_FILES = "hourly.csv", "hourly_scores.csv"
FILES = *PUBLISHED_FILES["backtest"], *HOURLY_FILES
# What the driver holds. A day's row is about as large as this many of an hour's.
_ROWS_AT_ONCE, _HOURS_PER_ROW = 500_000, 4


def predictions(
    cluster: Cluster, days: DailyDataset, period: Period, settings: Settings
) -> Iterator[Forecast]:
    """What the nightly job would have issued, some nights at a time.

    These are the rows for the days of `period`, and all the hours that were issued on their eves.
    """
    first, last = pd.Timestamp(period.first), pd.Timestamp(period.last)
    last_eve = last + pd.Timedelta(hours=settings.issue_hour - 24)
    for models, served in _trainings(cluster, days, period, settings):
        is_hourly = any(region.hourly for model in models.values() for region in model.regions)
        per_monitor = settings.horizons + is_hourly * longest_lead(settings) // _HOURS_PER_ROW
        for nights in _runs(served, max(1, _ROWS_AT_ONCE // (len(days.summary) * per_monitor or 1))):
            rows, hours = forecast(cluster, days, models, nights, settings)
            yield Forecast(rows[rows["date"].between(first, last)], hours[hours["issued"] <= last_eve])


def _trainings(
    cluster: Cluster, days: DailyDataset, period: Period, settings: Settings
) -> Iterator[tuple[dict[str, Model], range]]:
    """Each training's models, whose files last until the next, and the issue days that they serve."""
    issue_days = period.issue_days
    if not issue_days.start <= days.issue_day() + 1 or issue_days.stop <= days.summary["first_day"].min():
        raise InputError(f"the readings have no day from {period.first} to {period.last}")
    if settings.issue_hour < 24:  # the last day is also forecast on the day itself
        issue_days = range(issue_days.start, issue_days.stop + 1)
    issue_days = issue_days[: days.summary["latest"].max() + 1 - issue_days.start or 1]
    previous: dict[str, Model] = {}
    with scratch_in(days.grids.folder) as scratch:
        for served in _runs(issue_days, period.refit or len(issue_days)):
            folder = f"{scratch}/{served[0]}"
            trained = train(lambda: cluster, days, served[0], settings, folder, previous.values())
            for model in previous.values():
                remove(model.folder)
            for pollutant, reason in trained.skipped.items():
                notice(f"No model of {pollutant}, so the prior answers: {reason}")
            previous = trained.models
            yield trained.models, served


def backtest_files(patterns: Sequence[str], period: Period, settings: Settings, out: str) -> None:
    """Write FILES to `out`."""
    sources, standard = find_sources(patterns), settings.published_standard
    with connect(settings.master) as cluster, scratch_in(out) as scratch:
        folder = f"{scratch}/readings"
        if patterns:
            readings = read_sources(cluster, sources, folder, settings)
        else:
            readings = read_tables(cluster, folder, settings)
        for warning in fetch_weather(readings, settings, day_number(period.last), day_number(period.first)):
            notice(warning)
        days = build_days(cluster, readings, settings, f"{scratch}/days")
        days.require_whole()
        card = Scorecard(standard)
        with ExitStack() as stack:
            opened = cache(lambda name: stack.enter_context(open_new(f"{out}/{name}")))
            for rows, hours in predictions(cluster, days, period, settings):
                opened("predictions.csv").write(csv_bytes(published(rows), header=not card.bulletins))
                opened("chances.csv").write(csv_bytes(chances(rows, standard), header=not card.bulletins))
                if settings.places:
                    _write_places(opened("places.csv"), cluster, days, rows, settings)
                card.add(rows, bulletin(rows, standard))
                if len(hours):
                    opened("hourly.csv").write(hourly_csv(hours, header=not card.hour_tallies))
                    card.hour_tallies.append(hourly_tally(hours))
    unwritten = HOURLY_FILES * (not card.hour_tallies) + ("places.csv",) * (not settings.places)
    for name in unwritten:
        remove(f"{out}/{name}")  # an earlier backtest's
    refits = f"retrained every {period.refit} days" if period.refit else "trained once"
    tables, when = card.publish(out), f"{period.first} to {period.last}, {refits}"
    page = score_page("Backtest", when, patterns, settings, card.total, tables, days.simulated)
    write_bytes(f"{out}/report.html", page.encode())
    written = [name for name in FILES if name not in unwritten]
    notice(f"Wrote {', '.join(written)} to {out}")


def _write_places(file: IO, on: Cluster, days: DailyDataset, rows: pd.DataFrame, settings: Settings) -> None:
    from airspark.spark.places import COLUMNS, Interpolator  # which is slow to import

    for table in Interpolator(lambda _: on, days, settings).at_places(rows):
        file.write(csv_bytes(table[COLUMNS], header=not file.tell()))


def _runs(days: range, length: int) -> list[range]:
    return [days[start : start + length] for start in range(0, len(days), length)]
