"""report.html: the page that a duty forecaster opens."""

from airspark.report import words
from airspark.report.bulletin import bulletin_table
from airspark.report.data import ReportData, chips
from airspark.report.explorer import explorer_data
from airspark.report.headline import headline
from airspark.report.health import network_health
from airspark.report.page import render
from airspark.report.trust import latest_day, pollutant_plots, track_record


def forecast_page(report: ReportData) -> str:
    """One HTML file that needs no other, and no network."""
    top, published = headline(report), report.run.published
    return render(
        "forecast.html",
        title=f"Air-quality forecast for {words.full_day(report.main_date)}" if top.dates else "No forecast",
        subtitle=f"Published {words.full_day(published)}, {published:%H:%M %Z}",
        report=report,
        standard=report.standard,
        chips=chips(report.standard),
        top=top,
        bulletin=bulletin_table(report),
        data=explorer_data(report),
        records={name: track_record(report, name) for name in top.pollutants},
        plots={name: pollutant_plots(report, name) for name in top.pollutants},
        latest=latest_day(report),
        health=network_health(report),
    )
