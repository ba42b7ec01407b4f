"""The `airspark` command. Each command imports its job late, so that the quick ones stay quick."""

import gc
import io
import logging
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from datetime import datetime
from functools import partial, wraps
from importlib import import_module
from inspect import Parameter, Signature, signature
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

Files = Annotated[list[str], Argument(help="Files, folders, globs or URLs of readings.")]
Readings = Annotated[
    list[str] | None, Argument(help="Files, folders, globs or URLs. Default: the config's input_tables.")
]
Pollutants = Annotated[
    list[str] | None, Option(help=f"One of {', '.join(POLLUTANTS)}. Repeatable; default: all in the data.")
]
AsOf = Annotated[
    str | None,
    Option(metavar="DATE|TIME|now", help="Use only what was known then. Default: the data's last day."),
]
Out = Annotated[str, Option(metavar="DIR", help="Where to write.")]
Version = Annotated[int | None, Argument(help="A version from `models list`.")]
TableName = Literal[
    "readings", "daily", "forecasts", "bulletins", "hours", "scores", "places", "svms", "deliveries"
]
Study = Literal["svm", "mlp"]
Verdict = Literal["confirm", "reject", "reset"]

SETTING_OPTIONS = {
    "pollutant": Pollutants,
    "threshold": Annotated[
        list[str] | None,
        Option(metavar="[POLLUTANT=]X", help="An event is a daily value >= X. Default: AQI above 100."),
    ],
    "store": Annotated[str | None, Option(metavar="DIR", help="Folder or URL. Default: airspark-store.")],
    "master": Annotated[
        str | None, Option(metavar="URL", help="Spark master or Connect URL. Default: local[*].")
    ],
    "config": Annotated[
        str | None, Option(metavar="FILE.toml", help="Settings; the other options override it.")
    ],
}


def command(*options: str, group: typer.Typer = app, name: str | None = None) -> Callable:
    """Add a command with --config and these SETTING_OPTIONS, which together make its first argument.

    The function returns the exit status, or None for 0.
    """
    names = [*options, "config"]
    option = partial(Parameter, kind=Parameter.KEYWORD_ONLY, default=None)
    shared = [option(each, annotation=SETTING_OPTIONS[each]) for each in names]

    def add(function: Callable) -> Callable:
        @wraps(function)
        def call(**given: Any) -> None:
            settings = _settings(**{each: given.pop(each) for each in names})
            raise Exit(function(settings, **given) or 0)

        _, *own = signature(function).parameters.values()
        call.__signature__ = Signature([*own, *shared])  # type: ignore[attr-defined]
        return group.command(name)(call)

    return add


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
    out: Annotated[str, Option(metavar="CONFIG.toml", help="The config to write.")],
    pollutant: Pollutants = None,
    timezone: Annotated[str | None, Option(help="The sites' time zone, such as Europe/Madrid.")] = None,
    answer: Annotated[
        list[str] | None, Option("--set", metavar="KEY=VALUE", help="Answer a question.")
    ] = None,
) -> None:
    """Write a config for FILES, try it, and show what was read. It asks what the files cannot show."""
    from airspark.operations.init import Answers, init

    answers = Answers([*(answer or []), *([f"timezone={timezone}"] if timezone else [])])
    init(files, list(_settings(None, pollutant).pollutants), answers, out)


@command("pollutant", "store", "threshold", "master")
def run(settings: Settings, files: Readings = None, as_of: AsOf = None) -> int:
    """The main job: read FILES, train, and write forecast.csv and report.html to the store."""
    from airspark.operations.commands import run

    return run(_inputs(files, settings), settings, as_of)


@command("store", "master")
def ingest(
    settings: Settings,
    files: Readings = None,
    withdraw: Annotated[list[str] | None, Option(metavar="FILE", help="Retract a delivery.")] = None,
) -> int:
    """Add FILES to the store. A repeat is ignored, and a later value replaces an earlier one."""
    from airspark.operations.ingest import ingest

    if not (files or withdraw or settings.input_tables):
        raise InputError("name the files to ingest, or one to --withdraw")
    return ingest(_absolute(files or []), settings, withdraw or [])


@command("pollutant", "store", "threshold", "master")
def train(settings: Settings, as_of: AsOf = None) -> int:
    """Train a new model version on the store's readings."""
    from airspark.operations.commands import train_step

    return train_step(settings, as_of)


@command("pollutant", "store", "threshold", "master")
def forecast(settings: Settings, as_of: AsOf = None) -> int:
    """Forecast with the serving model, and publish forecast.csv."""
    from airspark.operations.commands import forecast_step

    return forecast_step(settings, as_of)


@command("store", "master")
def report(settings: Settings) -> int:
    """Write report.html again for the latest forecast."""
    from airspark.operations.commands import report_step

    return report_step(settings)


@command("pollutant", "store", "threshold", "master")
def nightly(
    settings: Settings,
    as_of: Annotated[str, Option(metavar="DATE|TIME|now", help="To catch up on a missed night.")] = "now",
    accept_loss: Annotated[
        bool, Option("--accept-loss", help="Follow an input table that has lost most of its rows.")
    ] = False,
) -> int:
    """For a scheduler: ingest the config's inputs, retrain, gate, forecast, verify and publish."""
    from airspark.operations.commands import nightly

    return nightly(settings.model_copy(update={"accept_loss": True}) if accept_loss else settings, as_of)


@command("store")
def override(
    settings: Settings,
    area: Annotated[str, Argument(help="An area of bulletin.csv.")],
    date: Annotated[str, Argument(help="One of its days.")],
    name: Annotated[str, Option(help="The forecaster.")],
    note: Annotated[str, Option(help="Why. It is published.")] = "",
    category: Annotated[str | None, Option(help="A category of the standard.")] = None,
    aqi: Annotated[int | None, Option(help="Or a value of its index.")] = None,
    value: Annotated[float | None, Option(help="Or a concentration, in the forecast's unit.")] = None,
    pollutant: Annotated[str | None, Option(help="The main pollutant. Default: the model's.")] = None,
    clear: Annotated[bool, Option("--clear", help="Go back to the model's forecast.")] = False,
) -> int:
    """Publish a forecaster's own category for an area and day. The model's is kept beside it."""
    from airspark.ingest.clock import parse_date
    from airspark.operations.override import override

    day = parse_date("DATE", date)
    pollutant = _pollutant(pollutant or "")
    return override(settings, area, day, name, note, category, aqi, value, pollutant, clear)


@command("store")
def readings(
    settings: Settings,
    verdict: Annotated[Verdict, Argument(help="reset leaves them to the checks again.")],
    site: Annotated[str, Argument(help="A site, or '*' for all.")],
    first: Annotated[str, Option("--from", metavar="DATE|TIME", help="The first day or hour.")],
    last: Annotated[
        str | None, Option("--to", metavar="DATE|TIME", help="The last. Default: --from.")
    ] = None,
    pollutant: Pollutants = None,
) -> int:
    """Confirm readings that the checks hold as suspect, or reject some that they passed."""
    from airspark.operations.override import review

    named = _settings(None, pollutant).pollutants
    return review(settings, verdict, site, first, last or first, named)


@command("store", "master")
def verify(
    settings: Settings,
    first: Annotated[str, Option("--from", metavar="DATE", help="The first day to score.")],
    last: Annotated[str, Option("--to", metavar="DATE", help="The last day to score.")],
    out: Out,
) -> None:
    """Score what the store issued for a period: by site, area and category, the model and the forecasters."""
    from airspark.ingest.clock import Period
    from airspark.operations.verify import FILES, verify_period

    with _output(out, *FILES) as folder:
        verify_period(settings, Period.parse(first, last), folder)


@command("store", "master")
def export(settings: Settings, table: Annotated[TableName, Argument(help="Which table.")], out: Out) -> None:
    """Write one of the store's tables as ordinary Parquet."""
    from airspark.operations.export import export, file_pattern

    with _output(out, file_pattern(table)) as folder:
        export(table, settings, folder)


@command("store", "master")
def repair(
    settings: Settings,
    accept_loss: Annotated[
        bool, Option("--accept-loss", help="Give up damaged readings whose source is gone.")
    ] = False,
) -> int:
    """Rebuild a lost or old manifest, and mend damaged files from their copies and sources."""
    from airspark.operations.commands import repair

    return repair(settings, accept_loss)


@command("pollutant", "master")
def daily(settings: Settings, files: Files) -> int:
    """Print the official daily values and AQI as CSV."""
    from airspark.ingest.daily_values import write_daily

    return write_daily(_absolute(files), settings, sys.stdout)


@command("pollutant", "threshold", "master")
def backtest(
    settings: Settings,
    first: Annotated[str, Option("--from", metavar="DATE", help="The first day to forecast.")],
    last: Annotated[str, Option("--to", metavar="DATE", help="The last day to forecast.")],
    out: Out,
    files: Readings = None,
    refit: Annotated[str, Option(metavar="never|Nd", help="Retrain every N days, as in 30d.")] = "never",
) -> None:
    """Replay past nights, and score their forecasts beside persistence and climatology."""
    from airspark.ingest.clock import Period
    from airspark.spark.backtest import FILES, backtest_files

    with _output(out, *FILES) as folder:
        backtest_files(_inputs(files, settings), Period.parse(first, last, refit), settings, folder)


@command("pollutant", "threshold", "master")
def experiment(
    settings: Settings,
    study: Annotated[Study, Argument(help="svm: the thesis's ensembles. mlp: the metaplasticity paper.")],
    files: Files,
    out: Out,
) -> None:
    """Repeat a paper's experiment on FILES, writing results.csv and report.html."""
    from airspark.cluster.session import connect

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


@command("store", group=models, name="list")
def list_models(
    settings: Settings, as_json: Annotated[bool, Option("--json", help="Print JSON.")] = False
) -> int:
    """Every kept version, with the gate's decision."""
    from airspark.operations.versions import list_models

    return list_models(settings, as_json)


@command("store", group=models)
def show(settings: Settings, version: Version = None) -> int:
    """One version's config, data, code version and figures; by default the serving one."""
    from airspark.operations.versions import show_model

    return show_model(settings, version)


@command("store", group=models)
def rollback(
    settings: Settings,
    version: Version = None,
    release: Annotated[bool, Option("--release", help="Let new versions serve again.")] = False,
) -> int:
    """Serve an earlier version, by default the previous one, until released."""
    from airspark.operations.versions import rollback

    return rollback(settings, version, release)


def main(arguments: Sequence[str] | None = None) -> None:
    gc.set_threshold(100_000)  # At the default, collections take a fifth of the time of the imports.
    prefer_installed_pyspark()
    if isinstance(sys.stdout, io.TextIOWrapper):  # Its encoding may lack a letter of a site's name.
        sys.stdout.reconfigure(errors="backslashreplace")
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
    config: str | None, pollutant: list[str] | None = None, threshold: list[str] | None = None, **given: Any
) -> Settings:
    by_pollutant = {}
    for text in threshold or []:
        name, _, value = text.rpartition("=")
        by_pollutant[_pollutant(name)] = value
    for_all = by_pollutant.pop("", None)
    chosen = [_pollutant(name) for name in pollutant or []]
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
