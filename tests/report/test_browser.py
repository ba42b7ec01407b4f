"""The forecast page in Chromium."""

import re
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.common.by import By
from selenium.webdriver.support.ui import Select, WebDriverWait

from airspark.air.calendar import day_number
from airspark.air.standards import POLLUTANTS, get_standard
from airspark.publish.bulletin import bulletin, with_overrides
from airspark.report import explorer, words
from airspark.store.layout import upgraded_rows
from airspark.store.manifest import Override

SCRIPT = "<script>alert(1)</script>"


class Page:
    def __init__(self, browser):
        self.browser = browser

    def find(self, selector):
        return self.browser.find_element(By.CSS_SELECTOR, selector)

    def texts(self, selector):
        script = "return [...document.querySelectorAll(arguments[0])].map(e => e.textContent)"
        return self.browser.execute_script(script, selector)

    def rows(self, table):
        script = "return [...arguments[0].rows].map(row => [...row.cells].map(cell => cell.innerText))"
        headings, *rows = self.browser.execute_script(script, self.find(table))
        return [dict(zip(headings, row, strict=True)) for row in rows]

    def select(self, name, text):
        Select(self.find(f"#{name}")).select_by_visible_text(text)

    def press(self, *keys):
        ActionChains(self.browser).send_keys(*keys).perform()

    def click_alert(self, name):
        self.browser.execute_script("document.querySelectorAll('details').forEach(d => d.open = true)")
        self.find("#alerts").find_element(By.LINK_TEXT, name).click()

    def back(self, until):
        self.browser.back()
        WebDriverWait(self.browser, 10, 0.05).until(lambda _: self.charted == until)

    @property
    def listed(self):
        return self.texts("#table td button")

    @property
    def charted(self):
        return self.texts("#chart figcaption")[0]

    @property
    def filters(self):
        return [self.find(f"#{name}").get_property("value") for name in ("search", "pollutant", "only")]

    @property
    def marked(self):
        """The site and pollutant of the table's chosen row, as the chart would name them."""
        return ": ".join(self.texts("#table .chosen td")[:2])


@pytest.fixture
def page(browser):
    return Page(browser)


@pytest.fixture
def report(make_report):
    return make_report(alerts=[("001", "pm25", 1, 60), ("004", "pm10", 1, 160), ("005", "pm10", 2, 300)])


def day(report, horizon):
    return words.day(report.issue_day + timedelta(days=horizon))


def rebuilt(report, rows=None, overrides=()):
    """With the bulletin of its changed rows."""
    rows, standard = report.forecast if rows is None else rows, report.standard
    return replace(
        report, forecast=rows, bulletin=with_overrides(bulletin(rows, standard), overrides, standard)
    )


@pytest.mark.parametrize("width", [1280, 390])
def test_the_page_opens_on_the_bulletin_with_its_advice(page, show, make_report, width):
    report = make_report(alerts=[("004", "pm25", 1, 60)], hours=True)
    show(report, width)
    assert page.find(".bulletin td").location["y"] < 250
    assert page.texts(".bulletin tbody th") == ["Town 1", "Town 0"]
    chance = words.chance(report.bulletin.query("area == 'Town 1' and horizon == 1").probability.item())
    assert page.find(".bulletin td").text.splitlines() == [
        "AQI 154 Unhealthy", f"PM2.5; {chance} chance of an event", "Alert for PM2.5 (cut 35%)",
        "worst hour 08:00, cleanest 20:00",
    ]  # fmt: skip
    assert page.texts("#bulletin dd")[0] == report.standard.categories[3].advice


def test_a_forecaster_s_word_leads_with_the_model_s_own_beside_it(page, show, make_report):
    report = make_report(sites=30)
    issued, own = (
        day_number(report.issue_day),
        report.bulletin.query("area == 'Town 9' and horizon == 2").iloc[0],
    )
    word = dict(name="A. Ruiz", note=SCRIPT, category="Unhealthy", pollutant="pm10", alert=True)
    show(
        rebuilt(
            report, overrides=[Override(area="Town 9", day=issued + 2, issue_day=issued, made="", **word)]
        )
    )
    first = page.rows(".bulletin")[0]
    lines = first[day(report, 2)].splitlines()
    assert (first["Area"], lines[0]) == ("Town 9", "Unhealthy")
    assert lines[-2:] == [
        f"Set by A. Ruiz: {SCRIPT}",
        f"The model: AQI {own.aqi} {own.category}, {words.pollutant(own.pollutant)}",
    ]
    assert page.find("#asides").text == "A forecaster has changed the bulletin for 1 area."


def test_text_from_files_shows_as_text(page, show, report):
    report.sites.loc[1, "name"] = SCRIPT
    report.forecast.loc[report.forecast.site == "001", ["area", "reasons"]] = "</script><img src=x>"
    show(rebuilt(report))
    page.find(".bulletin a").click()
    assert set(page.listed) == {SCRIPT}
    assert page.find(".alerts a").text == page.listed[0] == SCRIPT
    assert page.charted == f"{SCRIPT}: PM2.5"
    assert page.find(".area").text == "</script><img src=x>"
    assert page.texts("img") == [] and len(page.texts("script")) == 2


def test_the_filters_narrow_the_table_and_the_map(page, show, report):
    report.sites.loc[3, "name"] = "Méndez Álvaro"
    show(report)
    assert (len(page.listed), len(page.texts("#map title"))) == (12, 6)
    page.select("area", "Town 1")
    page.select("pollutant", "PM10")
    assert sorted(page.listed) == ["Méndez Álvaro", "Station 4", "Station 5"]
    page.select("only", "Alerts")
    assert page.listed == ["Station 4"]
    page.select("day", day(report, 2))
    assert page.texts("#map title") == ["Station 5: PM10, Unhealthy"]
    page.select("only", "All forecasts")
    page.find("#search").send_keys("mendez")
    assert page.listed == ["Méndez Álvaro"]


def test_another_day_or_pollutant_keeps_the_chosen_site(page, show, make_report):
    report = make_report(sites=30, alerts=[("001", "pm25", 1, 60)])
    report.forecast.drop(report.forecast.query("site == '002' and pollutant == 'pm10'").index, inplace=True)
    show(report)
    page.select("day", day(report, 3))
    assert page.charted == page.marked == "Station 1: PM2.5"
    page.select("pollutant", "PM10")
    assert page.charted == page.marked == "Station 1: PM10"
    page.select("pollutant", "PM2.5")
    page.find("#search").send_keys("002")
    page.select("pollutant", "PM10")
    assert page.charted == "Station 2 has no PM10 forecast" and not page.find("#chart svg").is_displayed()
    page.select("pollutant", "All pollutants")
    assert page.charted == "Station 2: PM2.5"


def test_a_search_with_no_match_leaves_no_chart(page, show, report):
    show(report)
    page.find("#search").send_keys("station 3x")
    assert (page.listed, page.charted) == ([], "No forecast matches the filters")
    assert page.texts("#chart circle, #site-days td, #map circle") == []
    page.find("#search").send_keys(Keys.BACKSPACE)
    assert page.charted == page.marked and page.charted.startswith("Station 3")


def test_the_filters_table_and_chart_agree_after_an_alert_is_clicked_and_after_back(page, show, report):
    show(report)
    page.find("#search").send_keys("station 2")
    page.select("pollutant", "PM2.5")
    page.click_alert("Station 5")
    assert page.charted == page.marked == "Station 5: PM10"
    assert page.filters == ["", "", ""] and page.find("#count").text.endswith(day(report, 2))
    assert Select(page.find("#day")).first_selected_option.text == day(report, 2)
    page.back(until="Station 2: PM2.5")
    assert (page.filters, page.listed) == (["station 2", "PM2.5", ""], ["Station 2"])
    page.browser.get("about:blank")
    page.browser.back()
    assert (page.filters, page.listed) == (["station 2", "PM2.5", ""], ["Station 2"])
    page.find("a[href='#trust']").click()
    assert page.charted == page.marked == "Station 2: PM2.5"


def test_an_address_from_another_day_s_page_falls_back_to_the_defaults(page, show, report):
    show(report, address="#day=2001-01-01&pollutant=CO&site=gone&view=x,1&only=series")
    assert page.charted == page.marked == "Station 1: PM2.5" and len(page.listed) == 12


def test_a_heading_sorts_the_whole_table_and_more_rows_can_be_shown(page, show, make_report):
    show(make_report(sites=20, pollutants=("pm10",)))
    for expected in (["Station 0", "Station 1", "Station 2"], ["Station 19", "Station 18", "Station 17"]):
        page.find("#table th button").click()
        assert page.listed[:3] == expected
    page.find("#more").click()
    assert len(page.listed) == 20


def test_rows_can_be_reached_and_chosen_by_keyboard(page, show, report):
    show(report)
    page.find("#table th:last-child button").send_keys(Keys.TAB)
    page.press(Keys.ARROW_DOWN, Keys.ENTER)
    assert page.charted == page.marked == "Station 4: PM10"
    page.press(Keys.TAB, Keys.SPACE)
    assert page.charted == page.marked == ": ".join(page.texts("#table tr:nth-child(3) td")[:2])


def test_choosing_an_alert_charts_that_site_s_own_readings(page, show, report):
    show(report)
    page.click_alert("Station 4")
    charted = [float(note.split(": ")[1].split()[0]) for note in page.texts("#chart title")]
    own = "site == '004' and pollutant == 'pm10'"
    expected = (
        report.verified.query(own).forecast,
        report.observed.query(own).value,
        report.forecast.query(own).forecast,
    )
    np.testing.assert_allclose(charted, np.concatenate(expected), rtol=5e-3)


def test_a_site_s_days_appear_together_as_numbers_with_the_issue_day_first(page, show, make_report):
    report = make_report(
        alerts=[("001", "pm25", horizon, 60 + horizon) for horizon in range(4)], issue_hour=14
    )
    show(report)
    days = page.rows("#site-days")
    assert [(row["Day"], row["Forecast"]) for row in days] == [
        (day(report, n), f"6{n}.0 µg/m³") for n in range(4)
    ]
    assert days[0] | {"Day": ""} == {
        "Day": "", "Category to warn of": "AQI 154 Unhealthy", "Alert": "Alert", "Chance": "80%",
        "Cut": "35%", "Forecast": "60.0 µg/m³", "80% interval": "42.0 to 90.0",
        "Main reasons": "light wind; high last hours",
    }  # fmt: skip
    assert page.texts("#site-days .chosen td")[0] == day(report, 1)


@pytest.mark.parametrize(
    ("value", "text"), [(190.46, "190"), (190.5, "191"), (99.96, "100"), (1234.5, "1,235")]
)
def test_a_forecast_reads_the_same_all_over_the_page(page, show, make_report, value, text):
    report = make_report(alerts=[("001", "pm10", 1, value)])
    report.forecast.loc[report.forecast.alert, "probability"] = 0.62496
    show(report)
    own, listed = page.rows("#site-days")[0], page.rows("#table")[0]
    assert page.find(".alerts td:nth-child(5) b").text == text
    assert own["Forecast"] == listed["Forecast"] == f"{text} µg/m³"
    assert f"{text} µg/m³ at Station 1" in page.find("#pollutants").text
    assert page.texts("#chart title")[-3].startswith(f"{day(report, 1)}: {text} (")
    assert page.find(".alerts .n b").text == own["Chance"] == listed["Chance"] == "62%"


def test_a_site_s_last_and_coming_hours_are_charted_with_their_interval(page, show, make_report):
    report = make_report(alerts=[("001", "pm25", 1, 60)], issue_hour=14, hours=True)
    show(report)
    notes = page.texts("#hours title")
    coming = report.hourly.query("site == '001' and pollutant == 'pm25'")
    assert len(notes) == 48 + 10 + 72 and notes[47] == f"{day(report, 0)}, 13:00: 13.0"
    assert [note.split(": ")[0] for note in notes[48:]] == list(map(words.time, coming.time))
    charted = [list(map(float, re.findall(r"[\d.]+", note.split(": ")[1]))) for note in notes[48:]]
    np.testing.assert_allclose(charted, coming[["forecast", "lower", "upper"]], rtol=5e-3)


def test_the_map_names_its_towns_and_a_drag_moves_it_and_the_table(page, show, report):
    report.sites[["latitude", "longitude"]] = [[40 + n % 3 / 10, -4 + 2 * (n // 3)] for n in range(6)]
    show(report)
    assert sorted(page.texts("#map .area-name")) == ["Town 0", "Town 1"]
    drag = ActionChains(page.browser, duration=0).click_and_hold(page.find("#map svg"))
    drag.move_by_offset(-100, 0).move_by_offset(-100, 0).release().perform()
    assert page.texts("#map .area-name") == ["Town 1"]
    assert set(page.listed) == {"Station 3", "Station 4", "Station 5"}
    assert page.charted == "Station 1: PM2.5" and "not in the table" in page.find("#chart-note").text
    page.find("#map .site:last-of-type").click()
    assert page.charted == page.marked == "Station 4: PM10"
    page.find("#map svg").send_keys(Keys.ARROW_LEFT * 6)
    assert set(page.listed) == {"Station 0", "Station 1", "Station 2"}
    page.find("#whole-map").click()
    assert len(page.listed) == 12
    page.find("#zoom-in").click()
    assert page.texts("#map .area-name") == ["Town 1"]


def test_a_bare_network_on_its_first_run_needs_no_map(page, show, make_report):
    report = make_report(sites=1, standard=get_standard("eu"), verified_days=0)
    report.sites[["name", "latitude", "longitude", "area"]] = np.nan
    report.forecast[["area", "vote"]] = [None, np.nan]
    show(report)
    assert page.listed == ["000", "000"]
    assert "Area" not in page.texts("#table th")
    assert not page.find("#map").is_displayed() and page.find("#chart").is_displayed()


def test_a_forecast_from_the_first_release_has_no_cut_or_warning_to_show(page, show, report):
    rows = upgraded_rows(report.forecast.drop(columns=["alert_cut", "warn_category"]))
    show(rebuilt(report, rows))
    assert page.rows("#table")[0]["Category to warn of"] == "AQI 154 Unhealthy"
    assert "Cut" not in page.texts("#sites th") and "(cut" not in page.find("main").text


def test_a_warning_worse_than_the_central_forecast_leads(page, show, make_report):
    report = make_report(alerts=[("001", "pm25", 1, 30)])
    report.forecast.loc[report.forecast.alert, "warn_category"] = "Unhealthy"
    show(rebuilt(report))
    expected = ["Unhealthy", "central forecast: AQI 90 Moderate"]
    assert page.rows(".bulletin")[0][day(report, 1)].splitlines()[:2] == expected
    assert page.find(".alerts td:nth-child(3)").text.splitlines() == expected
    assert page.rows("#table")[0]["Category to warn of"].splitlines() == expected
    assert page.texts("#map title")[-1] == "Station 1: PM2.5, Unhealthy"


def test_a_stale_site_is_marked_beside_its_name_and_the_banner_names_the_pollutant(page, show, report):
    report.forecast.loc[report.forecast.eval("site == '003' and pollutant == 'pm10'"), ["late", "age"]] = [
        True,
        5,
    ]
    show(report)
    assert page.find(".banner:not([hidden])").text.startswith("Stale data: PM10 at 1 of 6 sites (Station 3).")
    page.select("only", "Stale, fallback or unusual")
    assert [row["Site"].splitlines() for row in page.rows("#table")] == [["Station 3", "data 5 days old"]]


def test_the_top_counts_each_pollutant_s_sites_and_names_the_worst(page, show, make_report):
    alerts = [(f"00{n}", "pm25", 1, 60 + n) for n in range(6)] + [("002", "no2", 1, 110)]
    report = make_report(pollutants=("pm25", "no2"), alerts=alerts)
    show(report)
    assert (
        page.find(".verdict").text
        == f"Alerts on {day(report, 1)}: PM2.5 at 6 of 6 sites, NO2 at 1 of 6 sites."
    )
    assert page.rows("#pollutants table")[0][day(report, 1)].splitlines() == [
        "AQI 158 Unhealthy", "65.0 µg/m³ at Station 5", "6 alerts, top chance 80% (cut 35%)",
    ]  # fmt: skip


def test_alerts_that_did_worse_than_persistence_s_are_marked_beside_the_skill(page, show, make_report):
    report = make_report(sites=1, pollutants=("pm10",))
    report.verified[["observed", "forecast", "persistence"]] = [160, 150, 200]
    report.verified["alert"] = np.arange(30) < 12
    show(report)
    assert page.find(".skill").text.splitlines() == [
        "+75% 30 recent days",
        "Alerts did worse than persistence's: caught 12 of 30 events with 0 false alarms; "
        "persistence 30 with 0",
    ]


def test_dead_monitors_are_listed_with_id_and_area(page, show, make_report):
    report = make_report(sites=451, pollutants=("pm10",), verified_days=0)
    show(replace(report, forecast=report.forecast.query("site == '000'")))
    page.find("#health summary").click()
    dead = {row["Id"]: (row["Site"], row["Area"]) for row in page.rows("#health details table")}
    assert len(dead) == 450 and dead["450"] == ("Station 450", "Town 150")


def test_the_page_explains_its_words(page, show, report):
    show(report)
    assert {"AQI", "Gate", "Out of fold", "SVM vote"} <= set(page.texts("#terms dt"))


def test_the_data_s_age_follows_the_reader_s_clock(page, show, report):
    show(replace(report, data_until=datetime.now(UTC) - timedelta(minutes=70)))
    assert page.find("#age").text == "1 hour old" and not page.find("#old-page").is_displayed()
    page.browser.execute_script(
        "const later = Date.now() + 4 * 864e5; Date.now = () => later;"
        "document.dispatchEvent(new Event('visibilitychange'))"
    )
    assert page.find("#age").text == "4 days old"
    assert "published 4 days ago" in page.find("#old-page").text


def test_a_network_too_large_for_the_page_keeps_its_alerts_and_says_what_is_left(
    page, show, make_report, monkeypatch
):
    for name, limit in (("SERIES", 20), ("SERIES_WITH_DAYS", 8), ("SERIES_WITH_HOURS", 8)):
        monkeypatch.setattr(explorer, name, limit)
    show(make_report(sites=30, alerts=[("029", "pm10", 3, 10)], hours=True))
    assert "forecast.csv also has the other 40" in page.find("#sites").text
    page.find("#more").click()
    assert len(page.listed) == 20
    notes = set()
    for row in range(20, 11, -1):
        page.find(f"#table tbody tr:nth-child({row}) button").send_keys(Keys.ENTER)
        notes.add(page.find("#chart-note").text)
    assert any("past days of the worst monitors only" in note and "hourly.csv" in note for note in notes)
    page.click_alert("Station 29")
    assert page.charted == page.marked == "Station 29: PM10"


def test_a_phone_never_scrolls_sideways(page, show, make_report):
    report = make_report(pollutants=POLLUTANTS, alerts=[("001", "pm25", 1, 40)], issue_hour=14, hours=True)
    report.sites.loc[1, "name"] = "A_long_station_name_without_spaces_" * 2
    show(report, width=360)
    assert page.browser.execute_script("return document.documentElement.scrollWidth") <= 360
