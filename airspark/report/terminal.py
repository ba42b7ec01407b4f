"""The report's headline as a short table: coloured on a terminal, plain text when piped."""

import math
import re
from collections.abc import Iterator

from rich.console import Console
from rich.table import Table
from rich.text import Text

from airspark.report import words
from airspark.report.data import ReportData
from airspark.report.headline import Headline, alerts_note, headline
from airspark.report.rows import chips

_PIPED_WIDTH = 1000  # so that a log gets whole lines
_CONTROL_CHARACTERS = re.compile(r"[\x00-\x1f\x7f-\x9f]")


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
        chip, index = (
            chips(report.standard)[worst.level],
            "" if math.isnan(worst.aqi) else f"{worst.aqi:.0f} ",
        )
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
