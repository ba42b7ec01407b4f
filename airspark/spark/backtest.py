"""Replaying past nights through the nightly job's own training and forecasting."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import IO

import pandas as pd

from airspark.air.calendar import day_number
from airspark.air.scores import hourly_scores, hourly_tally
from airspark.air.standards import get_standard
from airspark.cluster.dispatch import Cluster
from airspark.cluster.session import connect
from airspark.config import Settings
from airspark.console import notice
from airspark.errors import InputError
from airspark.ingest.clock import Period
from airspark.ingest.dataset import DailyDataset, build_days
from airspark.ingest.parse import read_sources
from airspark.ingest.weather import fetch_weather
from airspark.publish.bulletin import bulletin
from airspark.publish.scores import Scorecard
from airspark.readers.sources import find_sources
from airspark.report.backtest import backtest_page
from airspark.spark.forecast import chances, forecast, published
from airspark.spark.hourly_forecast import hourly_csv, hourly_pieces
from airspark.spark.model import Model
from airspark.spark.train import train
from airspark.store.csv import csv_bytes
from airspark.store.files import open_new, remove, scratch_in, write_bytes

HOURLY_FILES = "hourly.csv", "hourly_scores.csv"

FILES = (
    "predictions.csv",
    "chances.csv",
    "bulletin.csv",
    "scores.csv",
    "area_scores.csv",
    "category_scores.csv",
    "report.html",
    *HOURLY_FILES,
)
_ROWS_AT_ONCE = 500_000  # what the driver holds


class HourlyFiles:
    """Takes the rows of hourly.csv. A backtest that has none leaves no hourly file in `out`."""

    def __init__(self, out: str, stack: ExitStack) -> None:
        self._out, self._stack = out, stack
        self._file: IO[bytes] | None = None
        self._tallies: list[pd.DataFrame] = []

    @classmethod
    @contextmanager
    def open(cls, out: str) -> Iterator["HourlyFiles"]:
        with ExitStack() as stack:
            yield (files := cls(out, stack))
        if files._tallies:
            write_bytes(f"{out}/hourly_scores.csv", csv_bytes(hourly_scores(files._tallies)))
        for name in () if files._tallies else HOURLY_FILES:
            remove(f"{out}/{name}")  # an earlier backtest's

    @property
    def names(self) -> tuple[str, ...]:
        return HOURLY_FILES if self._tallies else ()

    def write(self, pieces: Iterable[pd.DataFrame]) -> None:
        for rows in pieces:
            self._file = self._file or self._stack.enter_context(open_new(f"{self._out}/hourly.csv"))
            self._file.write(hourly_csv(rows, header=not self._tallies))
            self._tallies.append(hourly_tally(rows))

    def print_scores(self) -> None:
        table = hourly_scores(self._tallies)
        for row in table[table["lead"].isna()].itertuples():
            notice(
                f"{row.pollutant}, hour by hour: MAE {row.mae:.4g} {row.unit}, against "
                f"{row.persistence_mae:.4g} for the same hour yesterday."
            )


def predictions(
    cluster: Cluster,
    days: DailyDataset,
    period: Period,
    settings: Settings,
    take_hours: Callable[[Iterator[pd.DataFrame]], None] | None = None,
) -> Iterator[pd.DataFrame]:
    """Every row that the nightly job would have issued for a day of `period`, some nights at a time.

    `take_hours` is given each training's hourly rows. Without it no hourly model is trained.
    """
    settings = settings if take_hours else settings.model_copy(update={"hourly": False})
    at_once = max(1, _ROWS_AT_ONCE // (len(days.summary) * settings.horizons or 1))
    for models, served in _trainings(cluster, days, period, settings):
        for nights in _runs(served, at_once):
            frame = forecast(cluster, days, models, nights, settings)
            yield frame[frame["date"].between(pd.Timestamp(period.first), pd.Timestamp(period.last))]
        if take_hours:
            take_hours(
                hourly_pieces(cluster, days, models, [*filter(period.issue_days.count, served)], settings)
            )


def hourly_predictions(
    cluster: Cluster, days: DailyDataset, period: Period, settings: Settings
) -> Iterator[pd.DataFrame]:
    """The hourly rows alone: every lead of the forecasts issued on the eve of each day of `period`."""
    for models, served in _trainings(cluster, days, period, settings):
        yield from hourly_pieces(cluster, days, models, [*filter(period.issue_days.count, served)], settings)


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
                notice(f"No model of {pollutant}, so persistence answers: {reason}")
            previous = trained.models
            yield trained.models, served


def backtest_files(patterns: Sequence[str], period: Period, settings: Settings, out: str) -> None:
    """Write FILES to `out`."""
    sources, standard = find_sources(patterns), get_standard(settings.standard)
    with connect(settings.master) as cluster, scratch_in(out) as scratch:
        readings = read_sources(cluster, sources, f"{scratch}/readings", settings)
        for warning in fetch_weather(readings, settings, day_number(period.last), day_number(period.first)):
            notice(warning)
        days = build_days(cluster, readings, settings, f"{scratch}/days")
        days.require_whole()
        card = Scorecard(standard)
        with (
            open_new(f"{out}/predictions.csv") as file,
            open_new(f"{out}/chances.csv") as by_category,
            HourlyFiles.open(out) as hours,
        ):
            for frame in predictions(cluster, days, period, settings, hours.write):
                file.write(csv_bytes(published(frame), header=not card.bulletins))
                by_category.write(csv_bytes(chances(frame, standard), header=not card.bulletins))
                card.add(frame, bulletin(frame, standard))
    thresholds = {pollutant: settings.event_threshold(pollutant) for pollutant in days.pollutants(settings)}
    refits = f"retrained every {period.refit} days" if period.refit else "trained once"
    page = backtest_page(card.total, thresholds, f"{period.first} to {period.last}, {refits}", days.simulated)
    write_bytes(f"{out}/report.html", page.encode())
    card.publish(out)
    hours.print_scores()
    written = [name for name in FILES if name not in HOURLY_FILES or name in hours.names]
    notice(f"Wrote {', '.join(written)} to {out}")


def _runs(days: range, length: int) -> list[range]:
    return [days[start : start + length] for start in range(0, len(days), length)]
