"""Whether to warn anyone, and whether to trust the model: the top of the page, and the terminal's table."""

import math
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import pandas as pd
from rich.console import Console
from rich.table import Table
from rich.text import Text

from airspark.air.calendar import to_date
from airspark.console import named
from airspark.report import words
from airspark.report.data import ReportData, chips, hours_issued
from airspark.report.trust import Trust, trust_in
from airspark.report.verification import AlertRecord

SIMULATED = "Simulated network: these readings and forecasts are not real."
_NAMED = 3  # a banner names up to this many of a pollutant's sites
_PIPED_WIDTH = 1000  # so that a log gets whole lines
_CONTROL_CHARACTERS = re.compile(r"[\x00-\x1f\x7f-\x9f]")
_FLAG_BANNERS = {
    "late": "Stale data: {}. Those forecasts rest on older readings.",
    "fallback": "Fallback forecasts: {}. The full model did not answer there.",
    "no_outlook": "The outlook is missing: {}. Those forecasts were made without it.",
    "beyond_training": "Conditions beyond the training range: {}. Levels may pass the forecast.",
}


class Banner(NamedTuple):
    text: str
    severe: bool = False


class Fact(NamedTuple):
    label: str
    value: str
    detail: str


class HeadlineCell(NamedTuple):
    """One pollutant on one day."""

    worst: Any  # a readable row
    alerts: int
    chance: float  # the highest at any site


class PollutantSummary(NamedTuple):
    pollutant: str
    event: str
    cells: dict[pd.Timestamp, HeadlineCell]  # a pollutant without hourly readings may lack the issue day
    trust: Trust


class Headline(NamedTuple):
    verdict: str
    asides: list[str]
    banners: list[Banner]
    facts: list[Fact]
    dates: list[pd.Timestamp]
    pollutants: list[PollutantSummary]  # the worst on the next day first


def headline(report: ReportData) -> Headline:
    rows = report.rows
    next_day_first = rows.sort_values("horizon", key=lambda days: days != 1, kind="stable")
    by_pollutant = next_day_first.groupby("pollutant", sort=False)
    return Headline(
        verdict=_verdict(rows),
        asides=list(_asides(report)),
        banners=sorted(_banners(report), key=lambda banner: not banner.severe),
        facts=_facts(report, rows),
        dates=sorted(rows["date"].drop_duplicates()),
        pollutants=[_summary(report, pollutant, its_rows) for pollutant, its_rows in by_pollutant],
    )


def all_warnings(report: ReportData) -> list[str]:
    """The one list in summary.json and forecast.json: all that the page or the terminal warns of."""
    texts = [*report.run.warnings, *(banner.text for banner in _banners(report))]
    for pollutant in report.forecast["pollutant"].unique():
        if (alerts := trust_in(report, pollutant).alerts) and any(alerts) and alerts.worse:
            texts.append(alerts_note(pollutant, alerts))
    if report.run.set_aside:
        texts.append(f"Set aside, and not used: {named(list(report.run.set_aside), _NAMED)}.")
    return list(dict.fromkeys(texts))


def alerts_note(pollutant: str, alerts: AlertRecord) -> str:
    worse = " did worse than persistence's: they" if alerts.worse else ""
    return f"{words.pollutant(pollutant)} alerts{worse} {alerts}."


def _verdict(rows: pd.DataFrame) -> str:
    if rows.empty:
        return "No forecast: no site has recent readings."
    ahead = rows[rows["horizon"] > 0]
    first, date = ahead["date"].min(), ahead.loc[ahead["alert"], "date"].min()
    if pd.isna(date):
        since = f" from {words.day(first)}" if rows["alert"].any() else ""
        return f"No alerts{since} through {words.day(ahead['date'].max())}."
    calm = "" if date == first else f"No alerts on {words.day(first)}. "
    return f"{calm}Alerts on {words.day(date)}: {_where(ahead[ahead['date'] == date], 'alert')}."


def _asides(report: ReportData) -> Iterator[str]:
    """What a verdict on the model's whole days must not hide."""
    today, bulletin = report.rows[report.rows["horizon"] == 0], report.bulletin
    if today["alert"].any():
        yield f"Alerts for the issue day, {words.day(report.issue_day)}: {_where(today, 'alert')}."
    if len(bulletin) and (areas := bulletin.loc[bulletin["forecaster"] != "", "area"].nunique()):
        yield f"A forecaster has changed the bulletin for {words.count(areas, 'area')}."


def _where(rows: pd.DataFrame, flag: str, most_named: int = 0) -> str:
    """Each pollutant's sites that have the flag, with their names if there are `most_named` or fewer."""
    parts = []
    for pollutant, flagged in rows[rows[flag]].groupby("pollutant", sort=False):
        sites = _share_of_sites(flagged["site"], rows.loc[rows["pollutant"] == pollutant, "site"])
        names = flagged["name"].unique()
        listed = f" ({', '.join(names)})" if len(names) <= most_named else ""
        parts.append(f"{words.pollutant(pollutant)} at {sites}{listed}")
    return ", ".join(parts)


def _share_of_sites(some: pd.Series, sites: pd.Series) -> str:
    return f"{some.nunique():,} of {words.count(sites.nunique(), 'site')}"


def _summary(report: ReportData, pollutant: str, rows: pd.DataFrame) -> PollutantSummary:
    cells = {
        date: HeadlineCell(next(day.head(1).itertuples()), int(day["alert"].sum()), day["probability"].max())
        for date, day in rows.groupby("date")
    }
    event = words.event(rows["threshold"].iloc[0], rows["unit"].iloc[0])
    return PollutantSummary(pollutant, event, cells, trust_in(report, pollutant))


def _facts(report: ReportData, rows: pd.DataFrame) -> list[Fact]:
    run, sites = report.run, rows["site"]
    on_time = f"{_share_of_sites(sites[~sites.isin(sites[rows['late']])], sites)} on time"
    if inactive := report.monitors["site"].nunique() - sites.nunique():
        on_time += f", {inactive:,} more inactive"
    if until := report.data_until:
        data = Fact("Data", f"{words.age(run.published - until)} old", f"to {words.time(until)}; {on_time}")
    else:
        data = Fact("Data", "None", "no valid day")
    trained = min((record.trained_through for record in report.training.values()), default=None)
    training = f"trained to {words.full_day(to_date(trained))}" if trained is not None else ""
    known = f"as known at {report.issue_hour:02d}:00"
    hours = hours_issued(report.issue_day, report.issue_hour, report.hourly)
    if hours > hours_issued(report.issue_day, report.issue_hour, report.hourly[:0]):
        known += f"; the hours as known on {words.time(hours)}"
    return [
        Fact("Issued", words.full_day(report.issue_day), known),
        data,
        Fact("Model version", run.version or "None", training),
        Fact("Gate", run.gate, "tests each night's new model against the one in use"),
    ]


def _banners(report: ReportData) -> Iterator[Banner]:
    run, rows = report.run, report.rows
    if run.simulated:
        yield Banner(SIMULATED)
    if (behind := (run.today - report.issue_day).days) > 1:
        text = f"Not a current forecast: its issue day is {words.full_day(report.issue_day)}"
        yield Banner(f"{text}, {behind:,} days before this run.", severe=True)
    # Otherwise "no alerts" would seem to cover a pollutant that nobody is measuring.
    for name in sorted(set(report.monitors["pollutant"]) - set(report.forecast["pollutant"])):
        yield Banner(f"{words.pollutant(name)} has no forecast: its monitors are inactive.")
    yield from map(Banner, run.warnings)
    for name, why in run.skipped.items():
        yield Banner(f"{words.pollutant(name)} has no model: {why}")
    for flag, message in _FLAG_BANNERS.items():
        if rows[flag].any():  # severe once half of the forecasts are touched
            yield Banner(message.format(_where(rows, flag, _NAMED)), severe=bool(rows[flag].mean() >= 0.5))


def print_headline(report: ReportData, console: Console | None = None) -> None:
    console = console or Console()
    if not console.is_terminal:
        console.width = _PIPED_WIDTH
    top = headline(report)
    console.print()
    console.print(_text("; ".join(f"{fact.label}: {fact.value}" for fact in top.facts), "dim"))
    if top.pollutants:
        console.print(_table(report, top))
        console.print(*_notes(top), sep="\n")
    for banner in top.banners:
        console.print(_text(f"! {banner.text}", "bold red" if banner.severe else "yellow"))
    console.print(_text(" ".join([top.verdict, *top.asides]), "bold"))


def _table(report: ReportData, top: Headline) -> Table:
    """Each pollutant's worst site on the next day, and its alerts on every day."""
    table = Table(box=None, pad_edge=False, collapse_padding=True, header_style="underline")
    table.add_column(no_wrap=True)
    table.add_column(f"Worst {report.standard.index_name or 'category'} on {words.day(report.main_date)}")
    table.add_column("Site", overflow="fold")
    for heading in ("Forecast", "Chance", "Cut", "Alerts", "Skill"):
        table.add_column(heading, justify="right", no_wrap=True)
    for summary in top.pollutants:
        worst = summary.cells[report.main_date].worst
        alerts = [summary.cells[date].alerts if date in summary.cells else "-" for date in top.dates]
        chip = chips(report.standard)[worst.level]
        index = "" if math.isnan(worst.aqi) else f"{worst.aqi:.0f} "
        table.add_row(
            words.pollutant(summary.pollutant),
            _text(f"{index}{worst.category}", f"{chip.ink} on {chip.colour}"),
            _text(worst.name),
            f"{words.number(worst.forecast)} {worst.unit}",
            words.chance(worst.probability),
            "-" if math.isnan(worst.alert_cut) else words.chance(worst.alert_cut),
            _text("/".join(map(str, alerts)), "bold red" if set(alerts) - {0, "-"} else ""),
            words.skill(summary.trust.skill),
        )
    return table


def _notes(top: Headline) -> Iterator[Text]:
    days = "/".join(f"{date:%a}" for date in top.dates)
    bases = " or ".join(dict.fromkeys(summary.trust.basis for summary in top.pollutants))
    key = f"Alerts: sites whose chance reaches the cut on {days}. Skill: over persistence, {bases}."
    yield _text(key.replace("out of fold", "out of fold (on training days that were held out)"), "dim")
    for summary in top.pollutants:
        if (alerts := summary.trust.alerts) and any(alerts):
            yield _text(alerts_note(summary.pollutant, alerts), "yellow" if alerts.worse else "dim")


def _text(content: str, style: str = "") -> Text:
    """Names come from files, and must not reach the terminal as markup or escape codes."""
    return Text.assemble((_CONTROL_CHARACTERS.sub(" ", content), style))
