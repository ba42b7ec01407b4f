import json
import re
from dataclasses import replace
from datetime import timedelta

import pandas as pd
import pytest
from selenium.webdriver.common.by import By

from airspark.air.calendar import day_number
from airspark.air.language import Language
from airspark.air.standards import get_standard, shipped
from airspark.config import load_settings
from airspark.errors import InputError
from airspark.publish.bulletin import bulletin, with_overrides
from airspark.report.public_page import public_page
from airspark.store.manifest import Override

US = get_standard("us")
TAG = "</script><img src=x>"


def text(html):
    return " ".join(re.sub(r"<(style|script)>.*?</\1>|<[^>]*>", " ", html, flags=re.S).split())


def in_language(make_report, **settings):
    chosen = load_settings(**settings)
    report = make_report(sites=1, standard=chosen.published_standard)
    return replace(report, language=chosen.language)


@pytest.mark.parametrize("code", ["en", "es", "zh"])
def test_a_shipped_language_has_every_word_and_covers_every_standard(code):
    english, language = Language(code="en").complete(US), Language(code=code).complete(US)
    assert language.words.keys() == english.words.keys()
    for standard in map(get_standard, shipped()):
        own = "es" if standard.name == "mx" else "en"
        texts = standard.names * (code != own)
        texts += [standard.title, *(each.advice for each in standard.categories)] * (code != "en")
        assert set(texts) <= language.translations.keys()
        assert len(set(map(language.translate, standard.names))) == len(standard.names)
        assert Language().complete(standard).code == own


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"standard": "mx"}, ["Buena", "No hace falta tomar precauciones.", "traducción automática"]),
        ({"standard": "mx", "language": "en"}, ["Extremely poor", "No precautions are needed."]),
        ({"standard": "cn", "language": "zh"}, ["轻度污染", "无需采取防护措施。", "机器翻译"]),
        ({"standard": "uk"}, ["4–6 Moderate", "No precautions are needed.", "10 Very High"]),  # noqa: RUF001
    ],
)
def test_the_page_and_the_bulletins_advice_are_in_one_language(make_report, settings, expected):
    report = in_language(make_report, **settings)
    page = text(public_page(report))
    assert [words for words in expected if words not in page] == []
    assert expected[1] in set(report.bulletin.advice)


def test_dates_are_the_languages_own():
    day = pd.Timestamp("2025-01-08")
    said = [Language(code=code).complete(US).day(day, "date") for code in ("en", "es-MX", "zh")]
    assert said == ["Wednesday 8 January 2025", "miércoles 8 de enero de 2025", "2025年1月8日 星期三"]


def test_a_users_file_may_be_partial_and_its_words_stay_text(make_report, tmp_path):
    own = f'code = "es"\n[words]\ntitle = "{TAG} $5"\n'
    own += '[translations]\n"No precautions are needed." = "{0} ¡Bien!"'
    (tmp_path / "own.toml").write_text(own, encoding="utf-8-sig")
    (tmp_path / "config.toml").write_text('language = "own.toml"')
    page = public_page(in_language(make_report, config=str(tmp_path / "config.toml")))
    assert TAG not in page and "&lt;img src=x&gt; $5" in page
    assert "{0} ¡Bien!" in page and "Qué significan los niveles" in page


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, "cannot read it"),
        (b"code = ", "at end of document"),
        (b'code = "\xe9s"', "cannot read it"),
        (b'title = "x"', "`title`"),
        (b'months = ["one"]', "`months`: .* 12"),
        (b'[words]\ntitel = "x"', "`words.titel` is not one of title"),
        (b'[words]\nissued = "$hora"', r"`words.issued` has no \$hora"),
        (b"[translations]\nGood = 1", "`translations.Good`"),
    ],
)
def test_a_bad_language_file_gets_a_clear_error(tmp_path, content, message):
    if content:
        (tmp_path / "own.toml").write_bytes(content)
    with pytest.raises(InputError, match=f"setting `language` is .*own.toml.*{message}"):
        load_settings(language=str(tmp_path / "own.toml"))


def test_an_unknown_code_gets_the_list():
    with pytest.raises(InputError, match="one of en, es, zh"):
        load_settings(language="fr")


def square(west):
    ring = [[west, 40], [west + 1, 40], [west + 1, 41], [west, 41], [west, 40]]
    return json.dumps({"type": "Polygon", "coordinates": [ring]})


@pytest.fixture(scope="module")
def report(make_report):
    """Ten areas. The model warns Town 1, a forecaster Town 0, and Town 2 has no monitor."""
    report = make_report(sites=30, hours=True, alerts=[("004", "pm25", 1, 60)])
    day = day_number(report.main_date)
    said = dict(name="Ana", note=TAG, category="Hazardous", pollutant="pm25", alert=True)
    override = Override(area="Town 0", day=day, issue_day=day - 1, made="", **said)
    table = with_overrides(bulletin(report.forecast, US), [override], US)
    next_day = dict(date=report.main_date, horizon=1)
    towns = pd.DataFrame({"name": ["São-João", TAG], "area": ["Town 0", "Town 1"], "longitude": [-3.5, -2.5]})
    return replace(
        report,
        bulletin=table.assign(estimated=table.area == "Town 2"),
        outlines=pd.DataFrame({"area": ["Town 0", "Town 1"], "geometry": [square(-4), square(-3)]}),
        surface=pd.DataFrame({"sure": [1, 0.3], "geometry": [square(-4), square(-3)]}).assign(
            category="Good", **next_day
        ),
        towns=towns.assign(place=["a", "b"], latitude=40.5, warn_category="Good", **next_day),
    )


@pytest.fixture
def visit(browser, tmp_path):
    def open_page(report, scripts=True, width=390):
        (path := tmp_path / "public.html").write_text(public_page(report), encoding="utf-8")
        screen = {"width": width, "height": 800, "deviceScaleFactor": 1, "mobile": False}
        browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", screen)
        browser.execute_cdp_cmd("Emulation.setScriptExecutionDisabled", {"value": not scripts})
        browser.get(path.as_uri())
        return lambda selector: [" ".join(each.text.split()) for each in select(selector) if each.text]

    def select(selector):
        return browser.find_elements(By.CSS_SELECTOR, selector)

    yield open_page
    browser.execute_cdp_cmd("Emulation.setScriptExecutionDisabled", {"value": False})
    assert browser.get_log("browser") == []  # which would have any request, since the page's policy bars them


def test_without_scripts_a_phone_gets_each_areas_warning_advice_and_hours(report, visit, browser):
    seen = visit(report, scripts=False)
    assert seen("#areas h2")[:2] == ["Town 0", "Town 1"] and seen("#search, #out-of-date") == []
    assert seen("header")[0].count(f"{report.run.published:%Y, %H:%M} UTC") == 1
    first = seen(".day")[0]
    assert "Alert 6 Hazardous " + US.categories[5].advice in first and TAG in first
    browser.find_element(By.CSS_SELECTOR, "[data-name='Town 1'] summary").click()
    warned = seen("[data-name='Town 1'] .day")[0]
    assert "4 Unhealthy" in warned and "Least polluted around 20:00 Most polluted around 08:00" in warned
    assert not re.search(r"\b(cut of|gate|model|persistence|probability)", text(browser.page_source))


def test_a_town_is_found_by_name_and_follows_its_areas_override(report, visit, browser):
    seen = visit(report)
    field = browser.find_element(By.ID, "find")
    field.send_keys("sao joao")
    assert seen(".place") == [f"São-João Town 0 6 {report.main_date:%A} Hazardous"]
    field.send_keys("x")
    assert seen(".place, #not-found") == ["No place has that name."]
    field.clear()
    field.send_keys("town 2")
    assert seen(".place h2") == ["Town 2 Estimated"] and len(seen(".day")) == 3


def test_the_hours_are_of_the_warned_pollutant_and_on_the_local_clock(make_report):
    report = make_report(sites=1, hours=True)
    hours = report.hourly
    hours = hours.assign(forecast=hours.forecast.where(hours.pollutant == "pm25", 1000 - hours.forecast))
    table = report.bulletin.assign(pollutant="pm25", warn_pollutant="pm10")
    in_july = pd.Timestamp("2024-07-01") - report.main_date
    table, hours = table.assign(date=table.date + in_july), hours.assign(time=hours.time + in_july)
    page = public_page(replace(report, bulletin=table, hourly=hours, zones={"Town 0": "Europe/Madrid"}))
    assert text(page).count("Least polluted around 09:00 Most polluted around 21:00") == 3


def test_the_map_fades_where_unsure_and_paints_an_override(report):
    shapes = re.findall(r'<path class="level(\d)"(?: opacity="(.*?)")? d="M(\d+) (\d+)', public_page(report))
    # A degree of longitude is cos(40.5) of one of latitude, and north is up.
    assert shapes == [("0", "0.7", "0", "658"), ("0", "0.21", "500", "658"), ("5", "", "0", "658")]


def test_a_page_says_that_it_is_out_of_date_by_the_readers_clock_or_from_the_start(report, visit):
    old = replace(report, issue_day=report.issue_day - timedelta(days=2))
    assert visit(old, scripts=False)("#out-of-date") == [
        "This forecast is out of date. Look for a newer one."
    ]
    left_up = replace(old, run=replace(old.run, published=old.run.published - timedelta(days=2)))
    assert visit(left_up, scripts=False)("#out-of-date") == []
    assert len(visit(left_up)("#out-of-date")) == 1


def test_axe_finds_nothing_serious_and_nothing_overflows(report, visit, browser, serious_violations):
    visit(replace(report, run=replace(report.run, simulated=True)), width=320)
    assert serious_violations() == []
    assert browser.execute_script("return document.documentElement.scrollWidth") <= 320
