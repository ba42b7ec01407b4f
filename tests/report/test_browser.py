"""The forecast page in Chromium."""

import json
import re
from dataclasses import replace
from datetime import UTC, date, datetime, timedelta

import numpy as np
import pandas as pd
import pytest
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.common.actions.wheel_input import ScrollOrigin
from selenium.webdriver.common.by import By
from selenium.webdriver.support.ui import Select, WebDriverWait

from airspark.air.calendar import day_number
from airspark.air.standards import POLLUTANTS, get_standard
from airspark.publish.bulletin import bulletin, with_overrides
from airspark.report import explorer, words
from airspark.report.data import chips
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

    def choose(self, name):
        self.browser.find_element(By.XPATH, f"//table[@id='table']//button[text()='{name}']").click()

    def read(self, chart, steps):
        """What the chart's caption says on each of its first steps, as the arrow key moves along."""
        script = """
            const [svg, steps] = arguments, output = svg.parentNode.querySelector('output');
            return Array.from({length: steps}, (_, step) => {
              svg.dispatchEvent(new KeyboardEvent('keydown', {key: step ? 'ArrowRight' : 'Home'}));
              return output.textContent;
            })"""
        return self.browser.execute_script(script, self.find(f"{chart} svg"), steps)

    def boxes(self, selector):
        script = "return [...document.querySelectorAll(arguments[0])].map(e => e.getBoundingClientRect())"
        return self.browser.execute_script(script, selector)

    @property
    def focused(self):
        return self.browser.switch_to.active_element

    @property
    def view(self):
        return list(map(float, re.search(r"view=([^&]*)", self.browser.current_url)[1].split("%2C")))

    @property
    def listed(self):
        return self.texts("#table td button")

    @property
    def charted(self):
        return self.texts("#site h3")[0]

    @property
    def filters(self):
        return [self.find(f"#{name}").get_property("value") for name in ("search", "pollutant", "only")]

    @property
    def marked(self):
        """The site and pollutant of the table's chosen row, as the chart would name them."""
        return ": ".join(self.texts("#table .chosen :is(button, td:nth-child(2))"))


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


def overridden(report, area, horizon, category, pollutant="pm25", alert=False, note="rain"):
    issued = day_number(report.issue_day)
    word = dict(name="A. Ruiz", note=note, category=category, pollutant=pollutant, alert=alert)
    return rebuilt(
        report, overrides=[Override(area=area, day=issued + horizon, issue_day=issued, made="", **word)]
    )


@pytest.mark.parametrize("width", [1280, 390])
def test_the_first_screen_has_the_worst_warning_its_areas_and_the_data_s_age(page, show, make_report, width):
    alerts = [("001", "pm10", 1, 400), ("020", "pm25", 2, 300), ("028", "pm25", 3, 290)]
    report = overridden(make_report(sites=30, alerts=alerts, hours=True), "Town 3", 1, "Good")
    show(replace(report, run=replace(report.run, warnings=[f"Trouble {n}. " * 20 for n in range(4)])), width)
    assert page.find(".category").text == "Hazardous"
    assert (
        page.find(".where").text
        == f"PM2.5 in Town 6 and Town 9, between {day(report, 2)} and {day(report, 3)}."
    )
    assert all(box["bottom"] < 450 for box in page.boxes(".where, #age"))
    assert page.texts(".bulletin tbody th")[:4] == ["Town 6", "Town 9", "Town 3", "Town 0"]


def test_a_bulletin_s_day_has_its_warning_chance_hours_and_advice(page, show, make_report):
    report = make_report(alerts=[("004", "pm25", 1, 60)], hours=True)
    show(report)
    chance = words.chance(report.bulletin.query("area == 'Town 1' and horizon == 1").probability.item())
    assert " ".join(page.find(".bulletin td").text.split()) == (
        f"Unhealthy AQI 154 PM2.5 Alert {chance} chance Worst at 08:00, cleanest at 20:00"
    )
    assert page.texts("#bulletin dd")[0] == report.standard.categories[3].advice


def test_an_override_to_good_reaches_the_headline_the_bulletin_the_table_and_the_map(page, show, make_report):
    report = make_report(alerts=[("001", "pm25", 1, 60), ("002", "pm10", 1, 300)])
    show(overridden(report, "Town 0", 1, "Good", note=SCRIPT), address="#area=Town+0")
    assert page.find(".category").text == "Moderate"
    assert page.find("#alerts").text == (
        f"No alerts through {day(report, 3)}. A forecaster has changed the bulletin for 1 area."
    )
    cell = page.rows(".bulletin")[1][day(report, 1)]
    assert cell.startswith("Good") and f"Set by A. Ruiz: {SCRIPT}\nThe model: Unhealthy, AQI" in cell
    assert not page.texts(".alerting, #map .alert")
    assert {title.split(", ")[1] for title in page.texts("#map title")} == {"Good"}
    assert "Good\nSet by A. Ruiz. The model: Unhealthy" in [row["Warning"] for row in page.rows("#table")]


def test_text_from_files_shows_as_text(page, show, report):
    report.sites.loc[1, "name"] = SCRIPT
    report.forecast.loc[report.forecast.site == "001", ["area", "reasons"]] = "</script><img src=x>"
    show(rebuilt(replace(report, run=replace(report.run, warnings=[f"`{SCRIPT}` <img src=x>"]))))
    page.browser.find_element(By.LINK_TEXT, "</script><img src=x>").click()
    assert set(page.listed) == {SCRIPT} and page.charted == f"{SCRIPT}: PM2.5"
    assert page.texts("img") == [] and len(page.texts("script")) == 2


@pytest.mark.parametrize(
    "typed", ["st marys", "St. Mary's", "winston salem", "winstonsalem nc", "MARY\u2019S"]
)
def test_a_search_ignores_punctuation(page, show, report, typed):
    report.sites.loc[3, "name"] = "St. Mary's (Winston-Salem, NC)"
    show(report, address=f"#search={typed}")
    assert set(page.listed) == {report.sites.name[3]}


def test_the_filters_narrow_the_table_and_the_map(page, show, report):
    report.sites.loc[3, "name"] = "Méndez Álvaro"
    show(report)
    assert (len(page.listed), len(page.texts("#map title"))) == (8, 6)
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


def test_back_undoes_a_search_a_filter_and_a_choice_in_turn(page, show, report):
    show(report)
    page.find("#search").send_keys("town 1")
    page.select("pollutant", "PM10")
    page.choose("Station 3")
    page.find("nav a[href='#trust']").click()
    assert page.focused.text.startswith("Trust")
    page.browser.get("about:blank")
    for filters, charted in (
        (["town 1", "PM10", ""], "Station 3: PM10"),
        (["town 1", "PM10", ""], "Station 3: PM10"),
        (["town 1", "PM10", ""], "Station 1: PM10"),
        (["town 1", "", ""], "Station 1: PM2.5"),
        (["", "", ""], "Station 1: PM2.5"),
    ):
        page.browser.back()
        WebDriverWait(page.browser, 10, 0.05).until(
            lambda _, to=(filters, charted): (page.filters, page.charted) == to
        )


def test_an_address_from_another_day_s_page_falls_back_to_the_defaults(page, show, report):
    show(report, address="#day=2001-01-01&pollutant=CO&site=gone&view=x,1&only=series")
    assert page.charted == page.marked == "Station 1: PM2.5" and len(page.listed) == 8


def test_a_heading_sorts_the_whole_table_and_more_rows_can_be_shown(page, show, make_report):
    show(make_report(sites=20, pollutants=("pm10",)))
    for expected in (["Station 0", "Station 1", "Station 2"], ["Station 19", "Station 18", "Station 17"]):
        page.find("#table th button").click()
        assert page.listed[:3] == expected
    page.find("#more").send_keys(Keys.ENTER)
    assert len(page.listed) == 20 and page.focused.text == "Station 11"


def test_rows_can_be_reached_and_chosen_by_keyboard(page, show, report):
    show(report)
    page.find("#table th:last-child button").send_keys(Keys.TAB)
    page.press(Keys.ARROW_DOWN, Keys.ENTER)
    assert page.charted == page.marked == "Station 4: PM10" and page.focused.text == "Station 4"
    page.press(Keys.TAB, Keys.SPACE)
    assert (
        page.charted
        == page.marked
        == ": ".join(page.texts("#table tr:nth-child(3) :is(button, td:nth-child(2))"))
    )


def test_choosing_an_alert_charts_that_site_s_own_readings(page, show, report):
    show(report)
    page.choose("Station 4")
    said = " ".join(page.read("#chart", 33))
    charted = [
        float(value) for kind in ("observed", "forecast") for value in re.findall(rf"{kind} ([\d.]+)", said)
    ]
    own = "site == '004' and pollutant == 'pm10'"
    expected = (
        report.observed.query(own).value,
        report.verified.query(own).forecast,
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
        "Day": "", "Warning": "Unhealthy AQI 154 Alert", "SVM vote": "10%", "Chance": "80%",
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
    assert own["Forecast"] == listed["Forecast"] == f"{text} µg/m³"
    assert page.read("#chart", 31)[-1].startswith(f"{day(report, 1)}: forecast {text} (")
    assert own["Chance"] == listed["Chance"] == "62%"


def test_a_site_s_hours_are_read_by_keyboard_with_their_interval(page, show, make_report):
    report = make_report(alerts=[("001", "pm25", 1, 60)], issue_hour=14, hours=True)
    show(report)
    page.find("#hours svg").send_keys(Keys.ARROW_LEFT)
    assert page.find("#hours output").text == f"{day(report, 0)}, 13:00: observed 13.0"
    coming = report.hourly.query("site == '001' and pollutant == 'pm25'")
    notes = page.read("#hours", 48 + 10 + 72)[48:]
    assert [note.split(": ")[0] for note in notes] == list(map(words.time, coming.time))
    charted = [list(map(float, re.findall(r"[\d.]+", note.split(": ")[1]))) for note in notes]
    np.testing.assert_allclose(charted, coming[["forecast", "lower", "upper"]], rtol=5e-3)


def test_hours_follow_the_local_clock_into_summer_time(page, show, make_report):
    report = make_report(alerts=[("001", "pm25", 1, 60)], hours=True, issue_day=date(2024, 3, 29))
    zone = "Europe/Dublin"  # whose rules call its winter the saving
    show(replace(report, sites=report.sites.assign(zone=zone), zones={"Town 0": zone}))
    hours = [note.split(": ")[0] for note in page.read("#hours", 48 + 26)[-2:]]
    assert hours == ["Sun 31 Mar, 00:00", "Sun 31 Mar, 02:00"]
    assert re.findall(r"Worst at (\S+),", page.find(".bulletin tbody tr").text) == ["08:00", "09:00", "09:00"]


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
    assert "of 12 forecasts" in page.find("#count").text


def test_the_map_zooms_about_its_centre_and_by_wheel_and_lets_a_finger_scroll_past(page, show, report):
    show(report, address="#view=40.5,-3,100")
    page.find("#zoom-in").click()
    assert page.view == [40.5, -3, 200]
    svg = page.find("#map svg")
    ActionChains(page.browser, duration=0).scroll_from_origin(
        ScrollOrigin.from_element(svg), 0, -100
    ).perform()
    WebDriverWait(page.browser, 10, 0.05).until(lambda _: page.view[2] > 200)
    assert "pan-y" in svg.value_of_css_property("touch-action")


@pytest.mark.parametrize("width", [1280, 390])
def test_the_map_names_the_largest_area_first_and_covers_no_alert(page, show, make_report, width):
    report = make_report(sites=300, alerts=[(f"{n:03d}", "pm25", 1, 20) for n in range(0, 300, 6)])
    central = (report.sites.latitude - 40.5).abs().lt(0.2) & (report.sites.longitude + 3).abs().lt(0.4)
    report.forecast.loc[report.forecast.site.isin(report.sites.site[central]), "area"] = "City"
    show(report, width)
    assert page.texts("#map .area-name")[0] == "City"
    assert all(
        "alert" in dot.get_attribute("class")
        for dot in page.browser.find_elements(By.CSS_SELECTOR, "#map .site")[-3:]
    )
    alerts, names = page.boxes("#map .alert"), page.boxes("#map .area-name")
    centres = [(dot["x"] + dot["width"] / 2, dot["y"] + dot["height"] / 2) for dot in alerts]
    assert len(centres) == 50
    assert not any(
        n["left"] < x < n["right"] and n["top"] < y < n["bottom"] for n in names for x, y in centres
    )


def test_the_day_s_surface_and_the_outlines_lie_under_the_sites(page, show, report):
    shape = json.dumps({"type": "Polygon", "coordinates": [[[-4, 40], [-2, 40], [-2, 41], [-4, 40]]]})
    days = [report.main_date, report.main_date + timedelta(days=1)]
    surface = pd.DataFrame({"date": days, "category": "Moderate", "sure": [1, 0.3], "geometry": shape})
    show(replace(report, surface=surface, outlines=pd.DataFrame({"area": ["Town 0"], "geometry": shape})))
    assert page.find("#map .surface:first-child + .outline ~ .site")
    sure = float(page.find("#map .surface").get_attribute("opacity"))
    page.select("day", day(report, 2))
    assert float(page.find("#map .surface").get_attribute("opacity")) == pytest.approx(0.3 * sure)

    outlines = pd.DataFrame({"area": ["Town 0"], "geometry": shape})
    show(replace(overridden(report, "Town 0", 1, "Good"), surface=surface, outlines=outlines))
    cover = page.find("#map .surface + .surface")
    assert (cover.get_attribute("fill"), cover.get_attribute("opacity")) == (
        chips(report.standard)[0].colour,
        "1",
    )


def test_a_bare_network_on_its_first_run_needs_no_map(page, show, make_report):
    report = make_report(sites=1, standard=get_standard("eu"), verified_days=0)
    report.sites[["name", "latitude", "longitude", "area"]] = np.nan
    report.forecast[["area", "vote"]] = [None, np.nan]
    show(report)
    assert page.listed == ["000", "000"]
    assert not page.find("#map").is_displayed() and page.find("#chart").is_displayed()


def test_a_forecast_from_the_first_release_has_no_cut_or_warning_to_show(page, show, report):
    rows = upgraded_rows(report.forecast.drop(columns=["alert_cut", "warn_category"]))
    show(rebuilt(report, rows))
    assert page.rows("#site-days")[0]["Warning"] == "Unhealthy AQI 154 Alert"
    assert "Cut" not in page.texts("#sites th")


def test_a_warning_worse_than_the_central_forecast_leads_and_sorts(page, show, make_report):
    report = make_report(alerts=[("001", "pm25", 1, 30), ("004", "pm25", 1, 40)])
    report.forecast.loc[report.forecast.eval("alert and site == '001'"), "warn_category"] = "Unhealthy"
    show(rebuilt(report))
    central = "Central forecast: Moderate, AQI 90"
    cell = page.rows(".bulletin")[0][day(report, 1)]
    assert cell.startswith("Unhealthy\n") and central in cell
    assert page.listed[0] == "Station 1" and central in page.rows("#site-days")[0]["Warning"]
    assert page.texts("#map title")[-1] == "Station 1: PM2.5, Unhealthy"


@pytest.mark.parametrize(("issue_hour", "age"), [(24, 6), (14, 5)])
def test_a_stale_site_s_age_is_counted_from_its_last_valid_day(page, show, make_report, issue_hour, age):
    report, stale = make_report(issue_hour=issue_hour), "site == '003' and pollutant == 'pm10'"
    report.forecast.loc[report.forecast.eval(stale), "late"] = True
    report.monitors.loc[report.monitors.eval(stale), "last_date"] -= timedelta(days=5)
    show(report, address="#only=caveat")
    assert page.texts("#table mark") == [f"last valid day {day(report, -5)}, {age} days ago"]


def test_each_banner_is_in_plain_words_and_links_to_its_section(page, show, make_report):
    report = make_report(sites=8, pollutants=("pm25", "no2"))
    flags = {"late": True, "model": "fallback: persistence", "beyond_training": True}
    for site, (name, value) in enumerate([*flags.items(), ("model", "mlp (outlook missing)")]):
        report.forecast.loc[report.forecast.site == f"00{site}", name] = value
    warnings = [
        "The forecast leaves out 2 suspect pm25 readings: 004 (spike, up to 999 ug/m3). See pm25.csv.",
        "A rollback holds the model; end it with `airspark models rollback --release`.",
        "The override of 'Town 0' stands.",
    ]
    late = report.run.published + timedelta(days=1)
    run = replace(report.run, simulated=True, warnings=warnings, skipped={"co": "9 days"}, published=late)
    show(replace(report, run=run, forecast=report.forecast.query("pollutant == 'pm25'")))
    banners = page.browser.find_elements(By.CSS_SELECTOR, "main > .banner:not([hidden])")
    expected = [
        ("Not a current forecast", "Network health"),
        ("Simulated network", "not real."),
        ("NO2 has no forecast", "Network health"),
        ("The forecast leaves out 2 suspect PM2.5 readings", "999 µg/m³). See pm25.csv. Network health"),
        ("A rollback holds", "end it with airspark models rollback --release. Trust"),
        ("The override", "Bulletin"),
        ("CO has no model", "Trust"),
        ("Stale data: PM2.5 at 1 of 8 sites (Station 0)", "Network health"),
        ("Fallback forecasts", "These sites"),
        ("The outlook is missing", "These sites"),
        ("Conditions beyond", "These sites"),
    ]
    for banner, (start, end) in zip(banners, expected, strict=True):
        assert banner.text.startswith(start) and banner.text.endswith(end)
    for link in page.browser.find_elements(By.CSS_SELECTOR, ".banner a"):
        link.click()
        assert page.focused.text.startswith(link.text.replace("These sites", "Sites"))
    assert sorted(page.listed) == [f"Station {n}" for n in range(4)]


def test_trust_marks_a_day_that_persistence_won_in_a_month_that_it_lost(page, show, make_report):
    report = make_report(sites=1, pollutants=("pm10",))
    report.verified[["observed", "forecast", "persistence"]] = [160.0, 150.0, 200.0]
    report.verified.loc[report.verified.index[-1], ["forecast", "persistence"]] = [133.8, 170.9]
    report.verified["alert"] = np.arange(30) < 12
    show(report)
    _, last, week, month, training = page.rows(".periods")[0].values()
    assert last.startswith("26.2 against 10.9 µg/m³ Persistence did better")
    assert week.startswith("12.3 against 35.8 µg/m³\n") and training == "6.00 against 8.00 µg/m³"
    assert month.endswith(
        "Alerts did worse: caught 12 of 30 events with 0 false alarms; persistence 30 with 0"
    )


def test_health_accounts_for_every_monitor_worst_first(page, show, make_report):
    report = make_report(sites=460, pollutants=("pm10",), verified_days=0)
    report.monitors.loc[10:, "status"] = "retired"
    report.monitors.loc[1:2, "status"] = ["late", "silent"]
    report.monitors.loc[3, ["status", "pollutant", "last_date", "capture"]] = [
        "no valid day",
        "",
        pd.NaT,
        np.nan,
    ]
    report.monitors.loc[4, "capture"], report.monitors.loc[5, "stuck_hours"] = 0.5, 48
    show(replace(report, forecast=report.forecast.query("site == '000'")))
    assert page.find("#monitors b").text == "5 of 460 monitors"
    assert [re.match(r".*: \d+", text)[0] for text in page.texts(".state summary")] == [
        "No valid day: 1", "Silent: 1", "Late: 1", "Forecast, with gaps: 1", "Forecast, but stuck: 1",
        "Retired: 450",
    ]  # fmt: skip
    assert page.texts(".state td:nth-child(2)")[:6] == ["003", "002", "001", "004", "005", "010"]


@pytest.mark.parametrize("width", [1280, 390])
def test_axe_finds_nothing_serious(serious_violations, page, show, make_report, width):
    # The first fixture skips without axe-core, and must do so before `show` expects a page.
    alerts = [(f"00{n}", "pm25", 1, value) for n, value in enumerate((20, 40, 60, 150, 300))]
    report = overridden(make_report(alerts=alerts, hours=True), "Town 0", 2, "Good")
    report.forecast.loc[report.forecast.site == "002", "late"] = True
    report.monitors.loc[report.monitors.site == "002", "status"] = "late"
    show(report, width)
    assert serious_violations() == []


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
    report = make_report(sites=30, alerts=[("029", "pm10", 3, 10)], hours=True)
    show(report)
    assert "forecast.csv also has the other 40" in page.find("#sites").text
    page.find("#more").click()
    assert len(page.listed) == 20
    notes = set()
    for row in range(20, 11, -1):
        page.find(f"#table tbody tr:nth-child({row}) button").send_keys(Keys.ENTER)
        notes.add(page.find("#chart-note").text)
    assert any("past days of the worst monitors only" in note and "hourly.csv" in note for note in notes)
    page.select("day", day(report, 3))
    page.select("only", "Alerts")
    assert page.charted == page.marked == "Station 29: PM10"


def test_a_phone_never_scrolls_sideways(page, show, make_report):
    report = make_report(pollutants=POLLUTANTS, alerts=[("001", "pm25", 1, 40)], issue_hour=14, hours=True)
    report.sites.loc[1, "name"] = "A_long_station_name_without_spaces_" * 2
    show(report, width=360)
    assert page.browser.execute_script("return document.documentElement.scrollWidth") <= 360
