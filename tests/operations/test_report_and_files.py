"""After each of several nights, report.html says what the CSV files beside it say."""

import html
import json
import re

import numpy as np
import pandas as pd
import pytest

from airspark.air.standards import get_standard
from airspark.operations.override import override

AREAS = {"North": ["simulated-0001", "simulated-0002"], "South": ["simulated-0003"]}
TO_THREE_DIGITS = {"rtol": 5e-3}


def part(page, name):
    return re.search(rf'<section id="{name}".*?</section>', page, re.DOTALL)[0]


def table_rows(markup):
    """Each row as the texts of its cells."""
    rows = (re.findall(r"<t[dh]\b.*?</t[dh]>", row, re.DOTALL) for row in markup.split("<tr")[1:])
    return [[" ".join(html.unescape(re.sub(r"<[^>]*>", " ", cell)).split()) for cell in row] for row in rows]


def percent(text):
    return {"<1%": 0, ">99%": 100}.get(text) if text[0] in "<>" else int(text[:-1])


def check_sites(page, forecast, history):
    data = json.loads(re.search(r'<script id="data".*?>(.*?)</script>', page, re.DOTALL)[1])
    shown = pd.DataFrame({name: column for name, column in data["rows"].items() if isinstance(column, list)})
    shown["site"], shown["date"] = (
        np.take(data["series"]["site"], shown.series),
        np.take(data["dates"], shown.day),
    )
    shown = shown.set_index(["site", "date"]).sort_index()
    filed = forecast.set_index(["site", "date"]).sort_index()
    assert list(shown.index) == list(filed.index)
    for name in ("forecast", "lower", "upper"):
        np.testing.assert_allclose(shown[name], filed[name], **TO_THREE_DIGITS)
    for name in ("probability", "alert_cut"):
        np.testing.assert_allclose(shown[name], 100 * filed[name], atol=0.5001)
    names = np.array([category["name"] for category in data["categories"]])
    assert (list(shown.aqi), list(shown.alert)) == (list(filed.aqi), list(filed.alert))
    assert (list(names[shown.level]), list(names[shown.warn_level])) == (
        list(filed.category),
        list(filed.warn_category),
    )
    readings = history.astype({"date": str}).pivot(index="site", columns="date", values="pm25")
    expected = readings.reindex(index=data["series"]["site"], columns=data["dates"][:30])
    np.testing.assert_allclose(np.array(data["series"]["observed"], float), expected, **TO_THREE_DIGITS)


def check_bulletin(page, bulletin):
    rows = {row[0]: row[1:] for row in table_rows(part(page, "bulletin"))[1:]}
    assert sum(map(len, rows.values())) == len(bulletin)
    for row in bulletin.itertuples():
        cell = rows["Sites in no area" if row.area == "all" else row.area][row.horizon - 1]
        assert cell.startswith(row.warn_category) and ("Alert" in cell) == row.alert
        assert re.search(rf"{row.category},? AQI {row.aqi}\b", cell)
        assert percent(re.search(r"(\S+) chance", cell)[1]) == pytest.approx(
            100 * row.probability, abs=0.5001
        )


def check_scores(page, scores):
    month, filed = table_rows(part(page, "trust"))[1][-2], scores.query("by == 'horizon' and horizon == 1")
    ours, theirs = (filed[filed.method == method].iloc[0] for method in ("forecast", "persistence"))
    assert (
        f"with {ours.false_alarms:.0f} false alarm" in month
        and f"caught {ours.hits:.0f} of {ours.hits + ours.misses:.0f}" in month
    )
    assert f"persistence {theirs.hits:.0f} with" in month
    errors = list(map(float, re.match(r"(\S+) against (\S+)", month).groups()))
    np.testing.assert_allclose(errors, [ours.mae, theirs.mae], **TO_THREE_DIGITS)


def test_the_page_agrees_with_the_files_night_after_night(established):
    for night in (1, 2, 3):
        established.deliver(f"{night}.csv", established.rows_of(night))
        # A low threshold, so that there are alerts to compare.
        established.night(night, areas=AREAS, threshold=8)
        page, forecast = (established.store / "report.html").read_text(), established.forecast
        check_sites(page, forecast, established.history(night))
        check_bulletin(page, pd.read_csv(established.store / "bulletin.csv"))
        check_scores(page, pd.read_csv(established.store / "scores.csv"))
        assert all((established.store / name).exists() for name in re.findall(r'href="(\w+\.csv)"', page))


def test_every_published_file_follows_an_override(established):
    store, day, names = established.store, established.day(2), get_standard("us").names
    established.deliver("1.csv", established.rows_of(1))
    established.night(1, areas=AREAS, threshold=1)
    assert established.forecast.alert.all()
    settings, words = (
        established.settings(areas=AREAS, threshold=100),
        {"North": "Hazardous", "South": "Good"},
    )
    for area, category in words.items():
        override(settings, area, day, "Ana", "smoke", category)
    expected = {(area, category, category == "Hazardous", "Ana") for area, category in words.items()}

    def said(rows):
        rows = rows[rows.area.isin(words) & (rows.date == str(day))]
        assert (rows.category == rows.warn_category).all()
        return set(rows[["area", "warn_category", "alert", "forecaster"]].itertuples(index=False, name=None))

    sites = pd.DataFrame(
        f["properties"] for f in json.loads((store / "sites.geojson").read_text())["features"]
    )
    assert said(pd.read_csv(store / "bulletin.csv")) == said(pd.read_csv(store / "areas.csv")) == expected
    assert said(pd.DataFrame(json.loads((store / "forecast.json").read_text())["bulletin"])) == expected
    assert said(sites) == expected
    assert list(sites.colour) == [
        get_standard("us").categories[names.index(n)].colour for n in sites.warn_category
    ]
    lines = [line.split("|") for line in (store / "reportingarea.dat").read_text().splitlines()]
    assert {(x[7], x[13], x[14] == "Yes", x[16]) for x in lines if x[16] != "airspark"} == expected

    page = (store / "report.html").read_text()
    assert '<p class="category">Hazardous</p>' in page and "PM2.5 in North, on" in page
    cells = {row[0]: row[1] for row in table_rows(part(page, "bulletin"))}
    assert all(cells[area].startswith(category) for area, category in words.items())
    data = json.loads(re.search(r'<script id="data".*?>(.*?)</script>', page, re.DOTALL)[1])
    rows = zip(*(data["rows"][name] for name in ("series", "day", "warn_level", "alert")), strict=True)
    shown = {(data["series"]["site"][s], names[w], a) for s, d, w, a in rows if data["dates"][d] == str(day)}
    assert shown == set(sites[["site", "warn_category", "alert"]].itertuples(index=False, name=None))
    public = re.sub(r"<style.*?</style>|<[^>]*>", " ", (store / "public.html").read_text(), flags=re.DOTALL)
    for area, category in words.items():
        assert re.search("|".join(names), public.rpartition(area)[2])[0] == category
