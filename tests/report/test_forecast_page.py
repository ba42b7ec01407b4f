import html
import io
import re
from dataclasses import replace
from datetime import date, datetime, timedelta
from zoneinfo import ZoneInfo

import pandas as pd
import pytest
from rich.console import Console

from airspark.air.standards import get_standard, shipped
from airspark.report import words
from airspark.report.forecast_page import bulletin_table, forecast_page
from airspark.report.headline import headline, print_headline
from airspark.report.trust import trust_in


def visible_text(report):
    page = re.sub(r"<(script|style).*?</\1>", "", forecast_page(report), flags=re.DOTALL)
    return " ".join(html.unescape(re.sub(r"<.*?>", " ", page, flags=re.DOTALL)).split())


def printed(report, terminal=False):
    out = io.StringIO()
    colours = "truecolor" if terminal else None
    print_headline(report, Console(file=out, force_terminal=terminal, color_system=colours, no_color=False))
    return out.getvalue()


def change(frame, site, **values):
    frame.loc[frame.site == site, list(values)] = list(values.values())


def test_a_calm_fresh_report_has_no_banner_and_says_so(make_report):
    top = headline(make_report())
    assert top.banners == []
    assert top.alerts == f"No alerts through {words.day(top.dates[2])}."


def test_an_alert_on_a_later_day_leads_the_bulletin_and_reaches_the_headline(make_report):
    report = make_report(sites=60, alerts=[("059", "pm10", 3, 200)])
    top = headline(report)
    assert next(iter(bulletin_table(report))) == "Town 19"
    assert top.alerts == f"Alerts on {words.day(top.dates[2])}, in 1 of 20 areas."


def test_a_forecast_of_days_gone_by_is_a_severe_banner(make_report):
    report = make_report()
    late_run = replace(report.run, published=report.run.published + timedelta(days=1))
    report = replace(report, run=late_run)
    (banner,) = headline(report).banners
    assert banner.severe and "2 days before this run" in banner.text
    assert banner.text in visible_text(report) and banner.text in printed(report)


def test_half_past_midnight_in_summer_time_is_still_the_forecast_s_day(make_report):
    report = make_report()
    run = replace(report.run, published=datetime(2024, 7, 3, 0, 30, tzinfo=ZoneInfo("Europe/Madrid")))
    assert headline(replace(report, run=run, issue_day=date(2024, 7, 1))).banners == []


@pytest.mark.parametrize(
    ("values", "banner", "caveat"),
    [
        ({"late": True, "age": 5}, "Stale data", "last valid day"),
        ({"model": "fallback: climatology"}, "Fallback forecasts", "fallback: climatology"),
        ({"model": "mlp+svm (outlook missing)"}, "The outlook is missing", "mlp+svm (outlook missing)"),
        ({"beyond_training": True}, "Conditions beyond the training range", "beyond the training range"),
    ],
)
def test_a_doubtful_forecast_is_named_at_the_top_and_beside_its_forecast(make_report, values, banner, caveat):
    report = make_report(alerts=[("002", "pm25", 1, 60)])
    change(report.forecast, "002", **values)
    text = visible_text(report)
    assert f"{banner}: PM2.5 at 1 of 6 sites (Station 2), PM10 at" in text
    assert report.rows.caveat[0].startswith(caveat)
    assert banner in printed(report)


def test_the_run_s_own_notes_are_shown(make_report):
    report = make_report()
    notes = dict(
        simulated=True, warnings=["Training failed."], skipped={"co": "only 9 days"},
        rows={"read": 1200, "kept": 1100}, rejected={"sentinel": 100}, set_aside={"bad.csv": "no header"},
        gate_notes={"pm10": "refused: MAE 9 against 6"},
    )  # fmt: skip
    text = visible_text(replace(report, run=replace(report.run, **notes)))
    for expected in (
        "Simulated network", "Training failed.", "CO has no model: only 9 days", "sentinel 100",
        "1,200 read, 1,100 kept, 100 rejected", "bad.csv no header", "PM10 refused: MAE 9 against 6",
        "Model version 7", "Gate: accepted",
    ):  # fmt: skip
        assert expected in text


@pytest.mark.parametrize("verified_days", [0, 3])
def test_without_a_record_the_skill_is_out_of_fold_and_labelled(make_report, verified_days):
    report = make_report(verified_days=verified_days)
    assert trust_in(report, "pm10") == (0.25, "out of fold", None)
    assert "Reliability of the chance, out of fold" in visible_text(report)


def test_with_a_record_the_skill_is_that_of_the_issued_forecasts(make_report):
    report = make_report(pollutants=("pm10",))
    past = report.verified
    expected = (
        1 - (past.forecast - past.observed).abs().sum() / (past.persistence - past.observed).abs().sum()
    )
    assert trust_in(report, "pm10")[:2] == (pytest.approx(expected), "30 recent days")


def test_yesterday_s_misses_are_listed_first(make_report):
    report = make_report(sites=12, pollutants=("pm10",))
    change(report.verified, "003", observed=400.0, alert=True)
    change(report.verified, "010", observed=155.0)
    change(report.verified, "011", observed=20.0, alert=True)
    text = visible_text(report)
    assert "1 hit, 1 miss, 1 false alarm in 12 forecasts" in text
    outcomes = re.findall(r"Station (\d+) PM10 (miss|false alarm|hit)", text)
    assert outcomes == [("10", "miss"), ("11", "false alarm"), ("3", "hit")]


def test_no_alerts_does_not_cover_a_pollutant_without_a_forecast(make_report):
    report = make_report()
    (banner,) = headline(replace(report, forecast=report.forecast.query("pollutant == 'pm25'"))).banners
    assert banner.text.startswith("PM10 has no forecast")


def test_the_eu_standard_shows_limits_and_no_index(make_report):
    report = make_report(standard=get_standard("eu"), alerts=[("000", "pm10", 1, 70), ("001", "pm25", 1, 50)])
    text = visible_text(report)
    assert "PM10 above 50 µg/m³" in text and "Town 0 Above limit PM2.5 Alert" in text
    assert list(report.rows.site[:2]) == ["001", "000"]


@pytest.mark.parametrize("name", shipped())
def test_every_standard_shows_its_own_categories_and_index(make_report, name):
    standard = get_standard(name)
    report = make_report(standard=standard, alerts=[("001", "pm10", 1, 900)], issue_hour=14, hours=True)
    text, worst = visible_text(report), report.forecast.query("alert").iloc[0]
    index = f" {standard.index_name} {worst.aqi}" if standard.index_name else ""
    assert f"{standard.names[-1]}{index} PM10 Alert" in text
    assert not re.search(r"\b(nan|inf|none|NA)\b", text + printed(report))


def test_an_alert_on_the_issue_day_alone_reaches_the_verdict(make_report):
    report = make_report(alerts=[("001", "pm10", 0, 200)], issue_hour=14)
    today, first, *_ = map(words.day, headline(report).dates)
    assert f"PM10 in Town 0, on {today}. Alerts on {today}, in 1 of 2 areas." in visible_text(report)
    daily = report.forecast.query("horizon > 0 or pollutant == 'pm10'")
    assert f"forecast for {first}" in visible_text(replace(report, forecast=daily))
    assert "-/0/0/0" in printed(replace(report, forecast=daily))


def test_the_terminal_sets_the_alerts_beside_persistence_s(make_report):
    report = make_report(pollutants=("pm10",), verified_days=0)
    record = report.training["pm10"].model_copy(
        update={"persistence_hits": 35, "persistence_false_alarms": 9}
    )
    assert (
        "PM10 alerts did worse than persistence's: they caught 30 of 40 events with 20 false alarms; "
        "persistence 35 with 9." in printed(replace(report, training={"pm10": record}))
    )


def test_open_suspects_are_listed_with_arguments_that_name_their_pollutant(make_report):
    first, last = pd.Timestamp("2024-05-01 22:00"), pd.Timestamp("2024-05-01 23:00")
    suspect = dict(site="002", pollutant="pm25", first=first, last=last, readings=2, highest=999.0)
    suspects = pd.DataFrame([suspect | {"unit": "ug/m3", "check": check} for check in ("spike", "rejected")])
    text = visible_text(replace(make_report(), suspects=suspects))
    assert "Suspect readings: 2 " in text and "Station 2 PM2.5 Wed 1 May, 22:00 spike 2 999 µg/m³" in text
    assert text.count("002 --pollutant pm25 --from 2024-05-01T22:00 --to 2024-05-01T23:00") == 1


def test_open_meteo_is_credited_only_when_it_is_used(make_report):
    report = make_report()
    assert "Open-Meteo" not in visible_text(report)
    assert "Weather data by Open-Meteo.com , under CC BY 4.0" in visible_text(
        replace(report, open_meteo=True)
    )


def test_sites_go_by_their_id_when_names_are_missing_or_shared(make_report):
    report = make_report(sites=4)
    report.sites["name"] = [None, "", "School", "School"]
    names = dict(zip(report.rows.site, report.rows.name, strict=True))
    assert names == {"000": "000", "001": "001", "002": "School (002)", "003": "School (003)"}


def test_a_report_without_forecasts_still_explains_itself(make_report):
    report = make_report(verified_days=0)
    monitors = report.monitors.assign(last_date=pd.NaT, status="no valid day")
    report = replace(report, forecast=report.forecast[:0], monitors=monitors, training={})
    assert "no site has recent readings" in visible_text(report)
    assert "no site has recent readings" in printed(report)


def test_the_terminal_is_coloured_and_a_pipe_is_plain(make_report):
    report = make_report(alerts=[("001", "pm25", 1, 60)])
    assert "48;2;255;0;0m154 Unhealthy" in printed(report, terminal=True)
    assert re.search(r"PM2.5 +154 Unhealthy +Station 1 +60.0 ug/m3 +80% +35% +1/0/0 ", printed(report))
    assert printed(report).isascii() and "\x1b" not in printed(report)


def test_a_site_s_name_cannot_steer_the_terminal(make_report):
    report = make_report(alerts=[("001", "pm25", 1, 60)])
    change(report.sites, "001", name="[/red]\x1b[2J")
    assert "[/red] [2J" in printed(report)


def test_twenty_thousand_sites_fit_in_a_few_megabytes(make_report):
    page = forecast_page(make_report(sites=20_000, pollutants=("pm25",), verified_days=0))
    assert len(page.encode()) < 6_000_000
    assert "5,667 cleaner areas not shown" in page


def test_a_national_network_s_page_stays_small(make_report):
    report = make_report(sites=1261, pollutants=("pm25",))
    report.forecast["alert"] = True
    page = forecast_page(report)
    assert len(page.encode()) < 2_000_000
    assert "415 more areas" in page
