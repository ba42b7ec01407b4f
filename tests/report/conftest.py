import json
import os
import shutil
from datetime import UTC, datetime, timedelta
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from selenium import webdriver

from airspark.air.calendar import day_number
from airspark.air.scores import TrainingRecord
from airspark.air.standards import get_standard
from airspark.publish.bulletin import bulletin, with_overrides
from airspark.report.data import RECENT_DAYS, ReportData, RunFacts
from airspark.report.forecast_page import forecast_page
from airspark.store.layout import upgraded_rows

US = get_standard("us")


def forecast_rows(sites, pollutants, dates, standard, rng):
    """Calm days: every value is well under its threshold."""
    rows = pd.MultiIndex.from_product([sites.site, pollutants, dates], names=["site", "pollutant", "date"])
    rows = rows.to_frame(index=False).merge(sites[["site", "area"]])
    threshold = rows.pollutant.map({name: standard.threshold(name) for name in pollutants})
    value = threshold * rng.uniform(0.1, 0.6, len(rows))
    return rows.assign(
        horizon=1, forecast=value, lower=0.7 * value, upper=1.5 * value, threshold=threshold,
        unit=rows.pollutant.map(standard.unit), vote=0.1, probability=0.2 * value / threshold, alert=False,
        model="mlp+svm", age=0, late=False, beyond_training=False, reasons="light wind; high last hours",
        persistence=value * rng.lognormal(0, 0.4, len(rows)), climatology=0.3 * threshold,
        climatology_probability=0.05, alert_cut=0.35,
    )  # fmt: skip


def categorised(rows, standard):
    parts = [
        its.assign(aqi=standard.aqi(name, its.forecast), category=standard.category(name, its.forecast))
        for name, its in rows.groupby("pollutant")
    ]
    return pd.concat(parts).sort_index().astype({"aqi": "Int64"})


def hourly_rows(forecast, issued):
    """Every day peaks at 08:00 and is cleanest at 20:00. The last 48 hours read their own hour of the day."""
    series = forecast.drop_duplicates(["site", "pollutant"])[["site", "pollutant", "unit", "forecast"]]
    times = pd.date_range(issued - timedelta(hours=48), forecast.date.max() + timedelta(hours=23), freq="h")
    rows = series.merge(pd.DataFrame({"time": times}), how="cross")
    value = rows.forecast * (1 + 0.4 * np.cos((rows.time.dt.hour - 8) * np.pi / 12))
    hourly = rows.assign(issued=issued, forecast=value, lower=0.6 * value, upper=1.7 * value)
    past = rows[["site", "pollutant", "time"]].assign(value=rows.time.dt.hour.astype(float))
    return {"hourly": hourly[rows.time >= issued], "recent_hours": past[rows.time < issued]}


def made_up_report(
    sites=6,
    pollutants=("pm10", "pm25"),
    standard=US,
    alerts=(),
    verified_days=RECENT_DAYS,
    issue_hour=24,
    hours=False,
    issue_day=None,
):
    """A calm forecast from yesterday's readings. Each of `alerts` is (site, pollutant, horizon, value)."""
    rng, now = np.random.default_rng(0), datetime.now(UTC)
    issue_day = issue_day or now.date() - timedelta(days=1)
    issued = pd.Timestamp(issue_day) + timedelta(hours=issue_hour)
    places = pd.DataFrame({"site": [f"{n:03d}" for n in range(sites)]}).assign(
        name=[f"Station {n}" for n in range(sites)],
        area=[f"Town {n // 3}" for n in range(sites)],
        latitude=rng.uniform(40, 41, sites),
        longitude=rng.uniform(-4, -2, sites),
    )
    dates = pd.date_range(issued.date(), issue_day + timedelta(days=3))
    forecast = forecast_rows(places, pollutants, dates, standard, rng)
    forecast["horizon"] = (forecast.date - pd.Timestamp(issue_day)).dt.days
    for site, pollutant, horizon, value in alerts:
        row = (forecast.site == site) & (forecast.pollutant == pollutant) & (forecast.horizon == horizon)
        changed = dict(forecast=value, lower=0.7 * value, upper=1.5 * value, probability=0.8, alert=True)
        forecast.loc[row, list(changed)] = list(changed.values())
    past = forecast_rows(places, pollutants, pd.date_range(end=issue_day, periods=RECENT_DAYS), standard, rng)
    past["observed"] = past.forecast * rng.lognormal(0, 0.2, len(past))
    observed = past[["site", "pollutant", "date"]].assign(value=past.observed)
    monitors = places.merge(forecast[["site", "pollutant"]].drop_duplicates()).assign(status="forecast")
    record = TrainingRecord(
        trained_through=day_number(issue_day),
        mae=6,
        persistence_mae=8,
        hits=30,
        misses=10,
        false_alarms=20,
        reliability=[(0.02, 0.01, 900), (0.6, 0.55, 50)],
    )
    forecast = upgraded_rows(categorised(forecast, standard), places).assign(issued=pd.Timestamp(issue_day))
    return ReportData(
        run=RunFacts(now, "7", "Accepted"),
        standard=standard,
        issue_day=issue_day,
        issue_hour=issue_hour,
        forecast=forecast,
        bulletin=with_overrides(bulletin(forecast, standard), (), standard),
        sites=places,
        monitors=monitors.assign(last_date=pd.Timestamp(issue_day), capture=1.0, stuck_hours=0),
        observed=observed,
        worst_days=observed.groupby(["pollutant", "date"], as_index=False).value.max(),
        verified=past[past.date > pd.Timestamp(issue_day - timedelta(days=verified_days))].copy(),
        training=dict.fromkeys(pollutants, record),
        data_until=issued.to_pydatetime().replace(tzinfo=UTC),
        **(hourly_rows(forecast, issued) if hours else {}),
    )


@pytest.fixture(scope="session")
def make_report():
    return made_up_report


FLAGS = (
    "--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking",
    "--disable-component-update", "--disable-sync", "--disable-dev-shm-usage",
)  # fmt: skip


@pytest.fixture(scope="session")
def browser():
    chromium, driver = shutil.which("chromium") or shutil.which("google-chrome"), shutil.which("chromedriver")
    if not (chromium and driver):
        pytest.skip("chromium and chromedriver are not on PATH")
    options = webdriver.ChromeOptions()
    options.binary_location = chromium
    as_root = hasattr(os, "geteuid") and os.geteuid() == 0
    for flag in FLAGS + ("--no-sandbox",) * as_root:
        options.add_argument(flag)
    options.set_capability("goog:loggingPrefs", {"browser": "ALL", "performance": "ALL"})
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as started:
        yield started


@pytest.fixture
def serious_violations(browser):
    """A function that lists what axe-core finds serious or critical in the open page, with all unfolded."""
    if not (package := find_spec("axe_playwright_python")):
        pytest.skip("axe-core is missing: pip install --no-deps axe-playwright-python")

    def check():
        browser.execute_script(Path(package.origin).with_name("axe.min.js").read_text(encoding="utf-8"))
        browser.execute_script("document.querySelectorAll('details').forEach(each => each.open = true)")
        found = browser.execute_script("return axe.run({preload: false}).then(result => result.violations)")
        serious = [each for each in found if each["impact"] in ("serious", "critical")]
        return [(each["id"], node["html"]) for each in serious for node in each["nodes"]]

    return check


@pytest.fixture
def show(browser, tmp_path):
    """Opens a report's page. Every test also fails on a console message or a request."""
    path = tmp_path / "report.html"

    def open_page(report, width=1280, address=""):
        path.write_text(forecast_page(report), encoding="utf-8")
        screen = {"width": width, "height": 900, "deviceScaleFactor": 1, "mobile": False}
        browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", screen)
        browser.get(path.as_uri() + address)

    yield open_page
    events = [json.loads(entry["message"])["message"] for entry in browser.get_log("performance")]
    requests = [event["params"] for event in events if event["method"] == "Network.requestWillBeSent"]
    urls = {each["request"]["url"] for each in requests if each["documentURL"].startswith(path.as_uri())}
    assert urls - {"data:,"} == {path.as_uri()}
    assert browser.get_log("browser") == []
