import re
from datetime import timedelta

import numpy as np
import pandas as pd
import pytest

from airspark.air.calendar import day_number
from airspark.air.scores import hourly_tally
from airspark.air.standards import get_standard
from airspark.config import Settings
from airspark.publish.bulletin import bulletin, with_overrides
from airspark.publish.scores import Scorecard
from airspark.report.score_page import score_page
from airspark.store.manifest import Override

US = get_standard("us")
TAG = "<img src=x>"
FIRST = pd.Timestamp("2024-01-01")
CALM, SMOKE = 5.0, 200.0  # Good and Very Unhealthy


def season(make_report, observed, forecast):
    """One site's PM2.5, forecast alike one and two days ahead. Persistence repeats the issue day."""
    row = make_report(sites=1, pollutants=("pm25",)).forecast.iloc[0].to_dict()
    rows = []
    for horizon in (1, 2):
        for day, (seen, said) in enumerate(zip(observed, forecast, strict=True)):
            date, category, alert = FIRST + timedelta(day), US.category("pm25", [said])[0], said > 35.4
            own = dict(date=date, issued=date - timedelta(horizon), horizon=horizon, observed=seen, area=TAG)
            own |= dict(forecast=said, category=category, warn_category=category, alert=alert)
            own |= dict(probability=0.9 if alert else 0.01, aqi=US.aqi("pm25", [said])[0])
            rows.append(row | own | {"persistence": observed[day - horizon] if day >= horizon else CALM})
    return pd.DataFrame(rows).astype({"aqi": "Int64"})


@pytest.fixture
def page_of(make_report, tmp_path):
    def page(observed, forecast, overrides=None, hours=None, issue_hour=24):
        rows, card = season(make_report, observed, forecast), Scorecard(US)
        table = bulletin(rows, US)
        card.add(rows, table if overrides is None else with_overrides(table, overrides, US))
        card.hour_tallies += [] if hours is None else [hourly_tally(hours)]
        sources, tables = ["s3://key:secret@bucket/readings"], card.publish(str(tmp_path))
        return score_page("Backtest", "", sources, Settings(issue_hour=issue_hour), card.total, tables)

    return page


def text(html):
    return " ".join(re.sub(r"<[^>]*>", " ", html).split())


def cells(page, heading):
    [row] = [row for row in re.findall(r"<tr>(.*?)</tr>", page, re.S) if text(row).startswith(heading)]
    return [text(cell) for cell in re.findall(r"<td.*?</td>", row, re.S)[1:]]


# Three episodes of three days. Only each one's last day is foreseen, but the other errors are small.
EPISODES = ([CALM] * 4 + [SMOKE] * 3) * 3
LATE = ([CALM] * 4 + [35.0, 35.0, SMOKE]) * 3


def test_the_verdict_leads_with_the_worst_days_that_persistence_caught_more_of(page_of):
    page = page_of(EPISODES, LATE)
    verdict = text(page[page.index('id="verdict"') : page.index("<table")])
    assert re.search(
        r"lost to a baseline on \d+ of \d+ scores. It lost on the worst days \(next day\)", verdict
    )
    assert "(Very Unhealthy) it warned of 3 of 9 the day before, against persistence's 6" in verdict
    assert "0 of 3 episodes" in verdict
    for fact in ("1 site in &lt;img", "bucket/readings", "US Air Quality Index", "Midnight", "35.5 µg/m³"):
        assert fact in verdict
    assert "secret" not in page and TAG not in page
    assert cells(page, "The worst days") == ["3 of 9 loss persistence 6", "3 of 9 persistence 3"]
    # Two days ahead it beats persistence, but not an alert on each of the 21 days.
    assert cells(page, "Alerts CSI") == [
        "0.33 loss persistence 0.55 always alert 0.43 events caught 3 of 9 false alarms 0",
        "0.33 loss persistence 0.23 always alert 0.43 events caught 3 of 9 false alarms 0",
    ]


def test_a_perfect_forecast_has_no_loss(page_of):
    page = page_of(EPISODES, EPISODES)
    assert "matched or beat both baselines" in page and 'class="lost"' not in page
    assert cells(page, "First days") == ["3 of 3 persistence 0"] * 2


def test_a_false_alarm_in_a_calm_period_is_a_loss(page_of):
    page = page_of([CALM] * 5, [CALM] * 4 + [SMOKE])
    assert "the alerts are untested" in page and "loss" in cells(page, "Alerts CSI")[0]


def test_the_areas_with_a_loss_come_first(make_report, tmp_path):
    good, late = (season(make_report, EPISODES, said) for said in (EPISODES, LATE))
    rows = [(late if n == 9 else good).assign(area=f"Town {n}", site=str(n)) for n in range(10)]
    rows, card = pd.concat(rows, ignore_index=True), Scorecard(US)
    card.add(rows, bulletin(rows, US))
    page = score_page("Backtest", "", [], Settings(), card.total, card.publish(str(tmp_path)))
    assert "10 sites in 10 areas" in page and ">1 area<" in page
    areas = page.split('id="areas"')[1]
    assert re.findall(r"Town \d", areas)[0] == "Town 9" and "2 more areas" in areas
    assert ["loss" in cell for cell in cells(areas, "Town 9") + cells(areas, "Town 0")] == [
        1,
        1,
        0,
        0,
    ]


def test_a_period_without_observations_says_so(page_of):
    assert "No forecast in this period has an observation" in page_of([np.nan] * 3, [CALM] * 3)


def test_hours_are_pooled_by_the_day_that_they_fall_on(page_of):
    lead = np.arange(1, 59)  # from 14:00, so the next day has leads 11 to 34
    hours = pd.DataFrame({"lead": lead, "forecast": np.where(lead <= 34, 11.0, 16.0), "observed": 10.0})
    hours = hours.assign(pollutant="pm25", unit="ug/m3", lower=0.0, upper=20.0, persistence=14.0)
    page = page_of(EPISODES, EPISODES, hours=hours, issue_hour=14)
    assert cells(page.split("Hours, at the sites")[1], "PM2.5 mean") == [
        "1.00 persistence 4.00",
        "6.00 loss persistence 4.00",
    ]
    assert "It lost on the hours (2 days ahead)." in text(page) and "14:00, local standard time" in page


def overridden(page_of):
    day = day_number(FIRST) + 4
    said = dict(name="Ana", note=TAG, category="Very Unhealthy", pollutant="pm25", alert=True)
    return page_of(EPISODES, LATE, [Override(area=TAG, day=day, issue_day=day - 2, made="", **said)])


def test_each_override_is_named_once_and_counts_in_the_verdict(page_of):
    page = overridden(page_of)
    assert cells(page.split('id="overrides"')[1], "&lt;img") == [
        "Moderate", "Very Unhealthy", "Very Unhealthy", "Ana : &lt;img src=x&gt;"
    ]  # fmt: skip
    assert "Fri 5 Jan 2024" in page and "1 of 3 episodes" in page and TAG not in page


def test_the_verdict_is_on_a_phones_first_screen_and_axe_finds_nothing_serious(
    page_of, browser, serious_violations, tmp_path
):
    (path := tmp_path / "report.html").write_text(overridden(page_of), encoding="utf-8")
    screen = {"width": 390, "height": 800, "deviceScaleFactor": 1, "mobile": False}
    browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", screen)
    browser.get(path.as_uri())
    bottom = "return document.querySelector('.verdict').getBoundingClientRect().bottom"
    assert browser.execute_script(bottom) < 800
    assert serious_violations() == []
    assert browser.execute_script("return document.documentElement.scrollWidth") <= 390
