"""Whether to warn anyone, and whether to trust the model: the top of the page, and the terminal's table."""

import math
import re
from collections.abc import Iterator
from typing import NamedTuple

import pandas as pd
from rich.console import Console
from rich.table import Table
from rich.text import Text

from airspark.console import named
from airspark.report import words
from airspark.report.data import NO_AREA, ReportData, chips
from airspark.report.page import macros
from airspark.report.trust import trust_in
from airspark.report.verification import AlertRecord

SIMULATED = "Simulated network: these readings and forecasts are not real."
_PIPED_WIDTH = 1000  # so that a log gets whole lines
_CONTROL_CHARACTERS = re.compile(r"[\x00-\x1f\x7f-\x9f]")
# The run's warnings are free text, so their subject is told from their words.
_SUBJECTS = {"bulletin": "^The override", "trust": r"\b(model|[Tt]raining|Version)\b", "health": ""}


class Banner(NamedTuple):
    text: str
    section: str  # of the page, where the reader finds more
    severe: bool = False


class Headline(NamedTuple):
    level: int  # of the worst warning in the bulletin
    where: str  # its pollutants, areas and days
    alerts: str
    age: str  # of the data
    banners: list[Banner]
    dates: list[pd.Timestamp]
    pollutants: list[str]  # the worst first


def headline(report: ReportData) -> Headline:
    rows, until = report.rows, report.data_until
    level, where, alerts = -1, "No forecast: no site has recent readings.", ""
    if len(rows) and len(report.bulletin):
        level, say = report.warnings["warn_level"].max(), macros("headline.txt")
        where, alerts = say.worst_warning(report.warnings, NO_AREA), say.alerts(report.warnings)
    return Headline(
        level,
        where,
        alerts,
        age=f"{words.age(report.run.published - until)} old" if until else "None",
        banners=sorted(_banners(report), key=lambda banner: not banner.severe),
        dates=sorted(rows["date"].drop_duplicates()),
        pollutants=list(rows["pollutant"].unique()),
    )


def all_warnings(report: ReportData) -> list[str]:
    """The one list in summary.json and forecast.json: all that the page or the terminal warns of."""
    texts = [*report.run.warnings, *(banner.text for banner in _banners(report))]
    for pollutant in report.forecast["pollutant"].unique():
        if (alerts := trust_in(report, pollutant).alerts) and any(alerts) and alerts.worse:
            texts.append(alerts_note(pollutant, alerts))
    if report.run.set_aside:
        texts.append(f"Set aside, and not used: {named(list(report.run.set_aside), 3)}.")
    return list(dict.fromkeys(texts))


def alerts_note(pollutant: str, alerts: AlertRecord) -> str:
    worse = " did worse than persistence's: they" if alerts.worse else ""
    return f"{words.pollutant(pollutant)} alerts{worse} {alerts}."


def _banners(report: ReportData) -> Iterator[Banner]:
    run, rows = report.run, report.rows
    if run.simulated:
        yield Banner(SIMULATED, "")
    if (behind := (run.today - report.issue_day).days) > 1:
        text = f"Not a current forecast: its issue day is {words.full_day(report.issue_day)}"
        yield Banner(f"{text}, {behind:,} days before this run.", "health", severe=True)
    # Otherwise "no alerts" would seem to cover a pollutant that nobody is measuring.
    for name in sorted(set(report.monitors["pollutant"]) - {"", *report.forecast["pollutant"].unique()}):
        yield Banner(
            f"{words.pollutant(name)} has no forecast: its monitors are silent or retired.", "health"
        )
    for text in run.warnings:
        yield Banner(text, next(name for name, pattern in _SUBJECTS.items() if re.search(pattern, text)))
    for name, why in run.skipped.items():
        yield Banner(f"{words.pollutant(name)} has no model: {why}", "trust")
    for flag in ("late", "fallback", "no_outlook", "beyond_training"):
        if rows[flag].any():  # severe once half of the forecasts are touched
            section = "health" if flag == "late" else "only=caveat"
            yield Banner(
                macros("headline.txt").flag_banner(rows, flag), section, bool(rows[flag].mean() >= 0.5)
            )


def print_headline(report: ReportData, console: Console | None = None) -> None:
    console = console or Console()
    if not console.is_terminal:
        console.width = _PIPED_WIDTH
    top, run = headline(report), report.run
    console.print()
    issued = f"Issued: {words.full_day(report.issue_day)}; Data: {top.age}"
    console.print(_text(f"{issued}; Model version: {run.version or 'None'}; Gate: {run.gate}", "dim"))
    if top.pollutants:
        console.print(_table(report, top))
        console.print(*_notes(report, top), sep="\n")
    for banner in top.banners:
        console.print(_text(f"! {banner.text}", "bold red" if banner.severe else "yellow"))
    category = chips(report.standard)[top.level].name
    console.print(_text(f"{category}: " * bool(category) + f"{top.where} {top.alerts}", "bold"))


def _table(report: ReportData, top: Headline) -> Table:
    """Each pollutant's worst site on the next day, and its alerts on every day."""
    table = Table(box=None, pad_edge=False, collapse_padding=True, header_style="underline")
    table.add_column(no_wrap=True)
    table.add_column(f"Worst {report.standard.index_name or 'category'} on {words.day(report.main_date)}")
    table.add_column("Site", overflow="fold")
    for heading in ("Forecast", "Chance", "Cut", "Alerts", "Skill"):
        table.add_column(heading, justify="right", no_wrap=True)
    for pollutant, rows in report.rows.groupby("pollutant", sort=False):
        worst = next(rows[rows["horizon"] == 1].itertuples())
        alerts = [rows.groupby("date")["alert"].sum().get(date, "-") for date in top.dates]
        chip = chips(report.standard)[worst.warn_level]
        index = "" if math.isnan(worst.aqi) or worst.level != worst.warn_level else f"{worst.aqi:.0f} "
        table.add_row(
            words.pollutant(pollutant),
            _text(f"{index}{chip.name}", f"{chip.ink} on {chip.colour}"),
            _text(worst.name),
            f"{words.number(worst.forecast)} {worst.unit}",
            words.chance(worst.probability),
            "-" if math.isnan(worst.alert_cut) else words.chance(worst.alert_cut),
            _text("/".join(map(str, alerts)), "bold red" if set(alerts) - {0, "-"} else ""),
            words.skill(trust_in(report, pollutant).skill),
        )
    return table


def _notes(report: ReportData, top: Headline) -> Iterator[Text]:
    trusts = {pollutant: trust_in(report, pollutant) for pollutant in top.pollutants}
    yield _text(macros("headline.txt").table_key(top.dates, [each.basis for each in trusts.values()]), "dim")
    for pollutant, trust in trusts.items():
        if (alerts := trust.alerts) and any(alerts):
            yield _text(alerts_note(pollutant, alerts), "yellow" if alerts.worse else "dim")


def _text(content: str, style: str = "") -> Text:
    """Names come from files, and must not reach the terminal as markup or escape codes."""
    return Text.assemble((_CONTROL_CHARACTERS.sub(" ", content), style))
