"""The `airspark` command. Each command imports its job late, so that the quick ones stay quick."""

import gc
import logging
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from datetime import datetime
from importlib import import_module
from typing import Annotated, Any, Literal

import typer
from typer import Argument, Exit, Option

from airspark import __version__
from airspark.air.pollutants import POLLUTANTS
from airspark.cluster import prefer_installed_pyspark
from airspark.config import Settings, load_settings, resolved
from airspark.console import notice
from airspark.errors import AirsparkError, InputError, keeping_interrupts

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
models = typer.Typer(no_args_is_help=True, help="List, inspect or roll back the trained models.")
app.add_typer(models, name="models")

Files = Annotated[list[str], Argument(help="Files, folders, globs or URLs of readings.", show_default=False)]
Readings = Annotated[
    list[str] | None, Argument(help="Files, folders, globs or URLs. Default: the config's input_tables.")
]
Pollutants = Annotated[
    list[str] | None, Option(help=f"One of {', '.join(POLLUTANTS)}. Repeatable; default: all in the data.")
]
Thresholds = Annotated[
    list[str] | None,
    Option(metavar="[POLLUTANT=]X", help="An event is a daily value >= X. Default: AQI above 100."),
]
Store = Annotated[str | None, Option(metavar="DIR", help="Folder or URL. Default: airspark-store.")]
AsOf = Annotated[
    str | None,
    Option(metavar="DATE|TIME|now", help="Use only what was known then. Default: the data's last day."),
]
Config = Annotated[str | None, Option(metavar="FILE.toml", help="Settings; the other options override it.")]
Master = Annotated[str | None, Option(metavar="URL", help="Spark master or Connect URL. Default: local[*].")]
Out = Annotated[str, Option(metavar="DIR", help="Where to write.", show_default=False)]
Version = Annotated[int | None, Argument(help="A version from `models list`.", show_default=False)]
TableName = Literal[
    "readings", "daily", "forecasts", "bulletins", "hours", "scores", "places", "svms", "deliveries"
]
Study = Literal["svm", "mlp"]
Verdict = Literal["confirm", "reject", "reset"]


@app.callback(invoke_without_command=True)
def airspark(version: Annotated[bool, Option("--version", help="Show the version.")] = False) -> None:
    """Tomorrow's concentration, AQI and risk of exceedance at every site of a monitoring network.

    Start with: airspark run FILES... For a layout of your own: airspark init FILES... --out CONFIG.toml

    Exit status: 0 done, 1 failed, 2 bad input, 3 published but stale or in doubt, 4 the store is busy.
    """
    if version:
        print(f"airspark {__version__}")


@app.command()
def init(
    files: Files,
    out: Annotated[str, Option(metavar="CONFIG.toml", help="The config to write.", show_default=False)],
    pollutant: Pollutants = None,
    timezone: Annotated[str | None, Option(help="The sites' time zone, such as Europe/Madrid.")] = None,
    answer: Annotated[
        list[str] | None, Option("--set", metavar="KEY=VALUE", help="Answer a question.")
    ] = None,
) -> None:
    """Write a config for FILES, try it, and show what was read. It asks what the files cannot show."""
    from airspark.operations.init import Answers, init

    answers = Answers([*(answer or []), *([f"timezone={timezone}"] if timezone else [])])
    init(_absolute(files), list(_settings(None, pollutant).pollutants), answers, out)


@app.command()
def run(
    files: Readings = None,
    pollutant: Pollutants = None,
    store: Store = None,
    threshold: Thresholds = None,
    as_of: AsOf = None,
    config: Config = None,
    master: Master = None,
) -> None:
    """The main job: read FILES, train, and write forecast.csv and report.html to the store."""
    from airspark.operations.commands import run

    settings = _settings(config, pollutant, threshold, store=store, master=master)
    raise Exit(run(_inputs(files, settings), settings, as_of))


@app.command()
def ingest(
    files: Readings = None,
    withdraw: Annotated[list[str] | None, Option(metavar="FILE", help="Retract a delivery.")] = None,
    store: Store = None,
    config: Config = None,
    master: Master = None,
) -> None:
    """Add FILES to the store. A repeat is ignored, and a later value replaces an earlier one."""
    from airspark.operations.ingest import ingest

    settings = _settings(config, store=store, master=master)
    if not (files or withdraw or settings.input_tables):
        raise InputError("name the files to ingest, or one to --withdraw")
    raise Exit(ingest(_absolute(files or []), settings, withdraw or []))


@app.command()
def train(
    pollutant: Pollutants = None,
    store: Store = None,
    threshold: Thresholds = None,
    as_of: AsOf = None,
    config: Config = None,
    master: Master = None,
) -> None:
    """Train a new model version on the store's readings."""
    from airspark.operations.commands import train_step

    raise Exit(train_step(_settings(config, pollutant, threshold, store=store, master=master), as_of))


@app.command()
def forecast(
    pollutant: Pollutants = None,
    store: Store = None,
    threshold: Thresholds = None,
    as_of: AsOf = None,
    config: Config = None,
    master: Master = None,
) -> None:
    """Forecast with the serving model, and publish forecast.csv."""
    from airspark.operations.commands import forecast_step

    raise Exit(forecast_step(_settings(config, pollutant, threshold, store=store, master=master), as_of))


@app.command()
def report(store: Store = None, config: Config = None, master: Master = None) -> None:
    """Write report.html again for the latest forecast."""
    from airspark.operations.commands import report_step

    raise Exit(report_step(_settings(config, store=store, master=master)))


@app.command()
def nightly(
    pollutant: Pollutants = None,
    store: Store = None,
    threshold: Thresholds = None,
    as_of: Annotated[str, Option(metavar="DATE|TIME|now", help="To catch up on a missed night.")] = "now",
    accept_loss: Annotated[
        bool, Option("--accept-loss", help="Follow an input table that has lost most of its rows.")
    ] = False,
    config: Config = None,
    master: Master = None,
) -> None:
    """For a scheduler: ingest the config's inputs, retrain, gate, forecast, verify and publish."""
    from airspark.operations.commands import nightly

    given = {"store": store, "master": master, "accept_loss": accept_loss or None}
    raise Exit(nightly(_settings(config, pollutant, threshold, **given), as_of))


@app.command()
def override(
    area: Annotated[str, Argument(help="An area of bulletin.csv.", show_default=False)],
    date: Annotated[str, Argument(help="One of its days.", show_default=False)],
    name: Annotated[str, Option(help="The forecaster.", show_default=False)],
    note: Annotated[str, Option(help="Why. It is published.", show_default=False)] = "",
    category: Annotated[str | None, Option(help="A category of the standard.")] = None,
    aqi: Annotated[int | None, Option(help="Or a value of its index.")] = None,
    value: Annotated[float | None, Option(help="Or a concentration, in the forecast's unit.")] = None,
    pollutant: Annotated[str | None, Option(help="The main pollutant. Default: the model's.")] = None,
    clear: Annotated[bool, Option("--clear", help="Go back to the model's forecast.")] = False,
    store: Store = None,
    config: Config = None,
) -> None:
    """Publish a forecaster's own category for an area and day. The model's is kept beside it."""
    from airspark.ingest.clock import parse_date
    from airspark.operations.override import override

    settings, day = _settings(config, store=store), parse_date("DATE", date)
    pollutant = _pollutant(pollutant or "")
    raise Exit(override(settings, area, day, name, note, category, aqi, value, pollutant, clear))


@app.command()
def readings(
    verdict: Annotated[Verdict, Argument(help="reset leaves them to the checks again.", show_default=False)],
    site: Annotated[str, Argument(help="A site, or '*' for all.", show_default=False)],
    first: Annotated[str, Option("--from", metavar="DATE|TIME", help="The first day or hour.")],
    last: Annotated[
        str | None, Option("--to", metavar="DATE|TIME", help="The last. Default: --from.")
    ] = None,
    pollutant: Pollutants = None,
    store: Store = None,
    config: Config = None,
) -> None:
    """Confirm readings that the checks hold as suspect, or reject some that they passed."""
    from airspark.operations.override import review

    named = _settings(None, pollutant).pollutants
    raise Exit(review(_settings(config, store=store), verdict, site, first, last or first, named))


@app.command()
def verify(
    first: Annotated[str, Option("--from", metavar="DATE", help="The first day to score.")],
    last: Annotated[str, Option("--to", metavar="DATE", help="The last day to score.")],
    out: Out,
    store: Store = None,
    config: Config = None,
    master: Master = None,
) -> None:
    """Score what the store issued for a period: by site, area and category, the model and the forecasters."""
    from airspark.ingest.clock import Period
    from airspark.operations.verify import FILES, verify_period

    with _output(out, *FILES) as folder:
        verify_period(_settings(config, store=store, master=master), Period.parse(first, last), folder)


@app.command()
def export(
    table: Annotated[TableName, Argument(help="Which table.", show_default=False)],
    out: Out,
    store: Store = None,
    config: Config = None,
    master: Master = None,
) -> None:
    """Write one of the store's tables as ordinary Parquet."""
    from airspark.operations.export import export, file_pattern

    with _output(out, file_pattern(table)) as folder:
        export(table, _settings(config, store=store, master=master), folder)


@app.command()
def repair(
    accept_loss: Annotated[
        bool, Option("--accept-loss", help="Give up damaged readings whose source is gone.")
    ] = False,
    store: Store = None,
    config: Config = None,
    master: Master = None,
) -> None:
    """Rebuild a lost or old manifest, and mend damaged files from their copies and sources."""
    from airspark.operations.commands import repair

    raise Exit(repair(_settings(config, store=store, master=master), accept_loss))


@app.command()
def daily(files: Files, pollutant: Pollutants = None, config: Config = None, master: Master = None) -> None:
    """Print the official daily values and AQI as CSV."""
    from airspark.ingest.daily_values import write_daily

    raise Exit(write_daily(_absolute(files), _settings(config, pollutant, master=master), sys.stdout))


@app.command()
def backtest(
    first: Annotated[str, Option("--from", metavar="DATE", help="The first day to forecast.")],
    last: Annotated[str, Option("--to", metavar="DATE", help="The last day to forecast.")],
    out: Out,
    files: Readings = None,
    refit: Annotated[str, Option(metavar="never|Nd", help="Retrain every N days, as in 30d.")] = "never",
    pollutant: Pollutants = None,
    threshold: Thresholds = None,
    config: Config = None,
    master: Master = None,
) -> None:
    """Replay past nights, and score their forecasts beside persistence and climatology."""
    from airspark.ingest.clock import Period
    from airspark.spark.backtest import FILES, backtest_files

    settings = _settings(config, pollutant, threshold, master=master)
    with _output(out, *FILES) as folder:
        backtest_files(_inputs(files, settings), Period.parse(first, last, refit), settings, folder)


@app.command()
def experiment(
    study: Annotated[Study, Argument(help="svm: the thesis's ensembles. mlp: the metaplasticity paper.")],
    files: Files,
    out: Out,
    pollutant: Pollutants = None,
    threshold: Thresholds = None,
    config: Config = None,
    master: Master = None,
) -> None:
    """Repeat a paper's experiment on FILES, writing results.csv and report.html."""
    from airspark.cluster.session import connect

    settings = _settings(config, pollutant, threshold, master=master)
    run_study = import_module(f"airspark.experiments.{study}").run_study
    with _output(out, "results.csv", "report.html") as folder, connect(settings.master) as cluster:
        run_study(cluster, _absolute(files), settings, folder)


@app.command()
def simulate(
    out: Out,
    sites: Annotated[int, Option(help="How many sites.")] = 12,
    years: Annotated[int, Option(help="How many years.")] = 3,
    daily: Annotated[bool, Option("--daily", help="Daily values instead of hourly.")] = False,
    seed: Annotated[int, Option(min=0, help="The same seed gives the same network.")] = 0,
    end: Annotated[
        datetime | None, Option(formats=["%Y-%m-%d"], help="The last day. Default: yesterday.")
    ] = None,
    pollutant: Annotated[list[str] | None, Option(help="Repeatable. Default: pm10 and pm25.")] = None,
    outlook: Annotated[str | None, Option(metavar="DIR", help="Also write weather forecasts, here.")] = None,
) -> None:
    """Write a simulated network in the plain layout."""
    from airspark.simulation.write import simulate

    pollutants = _settings(None, pollutant).pollutants
    ending = "[0-9][0-9][0-9][0-9][0-9].csv"
    with ExitStack() as stack:
        folder = stack.enter_context(_output(out, f"simulated-{ending}"))
        forecasts = outlook and stack.enter_context(_output(outlook, f"simulated-outlook-{ending}"))
        simulate(sites, years, daily, seed, folder, end.date() if end else None, pollutants, forecasts)


@models.command("list")
def list_models(
    as_json: Annotated[bool, Option("--json", help="Print JSON.")] = False,
    store: Store = None,
    config: Config = None,
) -> None:
    """Every kept version, with the gate's decision."""
    from airspark.operations.versions import list_models

    raise Exit(list_models(_settings(config, store=store), as_json))


@models.command()
def show(version: Version = None, store: Store = None, config: Config = None) -> None:
    """One version's config, data, code version and figures; by default the serving one."""
    from airspark.operations.versions import show_model

    raise Exit(show_model(_settings(config, store=store), version))


@models.command()
def rollback(
    version: Version = None,
    release: Annotated[bool, Option("--release", help="Let new versions serve again.")] = False,
    store: Store = None,
    config: Config = None,
) -> None:
    """Serve an earlier version, by default the previous one, until released."""
    from airspark.operations.versions import rollback

    raise Exit(rollback(_settings(config, store=store), version, release))


def main(arguments: Sequence[str] | None = None) -> None:
    gc.set_threshold(100_000)  # At the default, collections take a fifth of the time of the imports.
    prefer_installed_pyspark()
    # Otherwise py4j prints the traceback of an interrupt through the root logger.
    logging.getLogger().addHandler(logging.NullHandler())
    logging.getLogger("SQLQueryContextLogger").disabled = True  # It prints a trace for a mistyped `where`.
    try:
        with keeping_interrupts():
            app(arguments, prog_name="airspark")
    except KeyboardInterrupt:
        sys.exit(130)
    except (AirsparkError, OSError) as error:
        notice(f"airspark: {error}")
        sys.exit(error.exit_status if isinstance(error, AirsparkError) else 1)


def _settings(
    config: str | None, pollutants: list[str] | None = None, thresholds: list[str] | None = None, **given: Any
) -> Settings:
    by_pollutant = {}
    for text in thresholds or []:
        pollutant, _, value = text.rpartition("=")
        by_pollutant[_pollutant(pollutant)] = value
    for_all = by_pollutant.pop("", None)
    chosen = [_pollutant(name) for name in pollutants or []]
    return load_settings(config, pollutants=chosen, threshold=for_all, thresholds=by_pollutant, **given)


@contextmanager
def _output(out: str, *names: str) -> Iterator[str]:
    """The folder that `--out` names, once it is known that writing `names` there destroys nothing."""
    from airspark.store.out import output_folder

    folder = resolved(out, os.getcwd())
    with output_folder(folder, names):
        yield folder


def _pollutant(name: str) -> str:
    return name.strip().lower().replace(".", "")


def _inputs(files: list[str] | None, settings: Settings) -> list[str]:
    if not (files or settings.input_tables):
        raise InputError("name the FILES of readings, or a --config with [[input_tables]]")
    return _absolute(files or [])


def _absolute(paths: list[str]) -> list[str]:
    return resolved(paths, os.getcwd())
