"""Each shipped standard against its published table, typed again here, and standards of a user's own."""

import math
import os
import pickle
import subprocess
import sys
import zipapp
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest

from airspark.air.daily import SiteSeries, daily_values, second_values
from airspark.air.standards import POLLUTANTS, get_standard, shipped
from airspark.config import Settings, load_settings
from airspark.errors import InputError
from airspark.ingest.daily_values import daily_table
from airspark.urls import without_secrets

CHINA = dict(
    pm25="35 75 115 150 250 350 500", pm10="50 150 250 350 420 500 600", no2="40 80 180 280 565 750 940",
    o3="100 160 215 265 800", so2="50 150 475 800 1600 2100 2620", co="2 4 14 24 36 48 60",
)  # fmt: skip
TOPS = {
    "us": dict(
        pm25="9.0 35.4 55.4 125.4 225.4", pm10="54 154 254 354 424", o3="0.054 0.070 0.085 0.105",
        co="4.4 9.4 12.4 15.4 30.4", so2="35 75 185", no2="53 100 360 649 1249",
    ),
    "eu": dict(pm10="50", pm25="25", no2="200", so2="350", o3="120", co="10"),
    "eu-2030": dict(pm10="45", pm25="25", no2="50", so2="350", o3="120", co="10"),
    "who": dict(pm25="15", pm10="45", no2="25", o3="100", so2="40", co="4"),
    "eu-aqi": dict(
        pm25="5 15 50 90 140", pm10="15 45 120 195 270", no2="10 25 60 100 150", o3="60 100 120 160 180",
        so2="20 40 125 190 275",
    ),
    "uk": dict(
        pm25="11 23 35 41 47 53 58 64 70", pm10="16 33 50 58 66 75 83 91 100",
        no2="67 134 200 267 334 400 467 534 600", o3="33 66 100 120 140 160 187 213 240",
        so2="88 177 266 354 443 532 710 887 1064",
    ),
    "cn-2012": CHINA,
    "cn": CHINA | dict(pm25="35 60 115 150 250 350 500", pm10="50 120 250 350 420 500 600"),
    "in": dict(
        pm25="30 60 90 120 250", pm10="50 100 250 350 430", no2="40 80 180 280 400", o3="50 100 168 208",
        so2="40 80 380 800 1600", co="1.0 2.0 10.0 17.0 34.0",
    ),
    "mx": dict(
        pm25="15 25 79 130", pm10="45 50 132 213", no2="0.053 0.106 0.160 0.213",
        o3="0.058 0.090 0.135 0.175", so2="0.035 0.075 0.185 0.304", co="5.00 9.00 12.00 16.00",
    ),
}  # fmt: skip
NUMBERS = {"us": [50, 100, 150, 200, 300], "in": [50, 100, 200, 300, 400]}
CASES = [(name, pollutant) for name, table in TOPS.items() for pollutant in table]
OWN = """
celsius = 20
event = "Bad"
index = { name = "LQI", method = "band" }
categories = [
    { name = "Fine", colour = "#00ff00" },
    { name = "Bad", colour = "#ff0000", bands = 2, advice = "See https://example.org/air?town=1" },
]
[pollutants.pm10]
unit = "ug/m3"
statistic = "mean"
tops = [20, 40]
"""


def day_of(name, pollutant, hours):
    series = SiteSeries("a", 0, {pollutant: np.array([hours], float)})
    return daily_table([series], Settings(standard=name)).to_pylist()[0]


def test_every_shipped_standard_is_tested_and_says_what_it_was_checked_against():
    assert shipped() == sorted(TOPS)
    for name, table in TOPS.items():
        standard = get_standard(name)
        assert set(standard.rules) == set(table)
        assert standard.checked and all(category.advice for category in standard.categories)


@pytest.mark.parametrize(("name", "pollutant"), CASES)
def test_a_band_ends_at_its_top_and_the_next_starts_at_the_last_printed_digit(name, pollutant):
    standard, texts = get_standard(name), TOPS[name][pollutant].split()
    for band, text in enumerate(texts[: 4 if pollutant == "o3" and name.startswith("cn") else None]):
        edge = [float(text), float(Fraction(text) + Fraction(1, 10 ** len(text.partition(".")[2])))]
        levels = [b // 3 if name == "uk" else min(b, 5) for b in (band, band + 1)]
        assert standard.level(pollutant, edge).tolist() == levels
        if name in ("uk", "eu-aqi"):
            assert standard.aqi(pollutant, edge).tolist() == [band + 1, band + 2]
        elif name in NUMBERS:
            assert standard.aqi(pollutant, edge).tolist() == [NUMBERS[name][band], NUMBERS[name][band] + 1]
        elif not name.startswith("cn"):
            assert np.isnan(standard.aqi(pollutant, edge)).all()


@pytest.mark.parametrize(("name", "pollutant"), CASES)
def test_a_categorys_floor_is_the_lowest_value_in_it(name, pollutant):
    standard = get_standard(name)
    for level, floor in enumerate(standard.category_floors(pollutant), 1):
        if math.isinf(floor):
            assert standard.level(pollutant, [1e6]) < level
        else:
            assert standard.level(pollutant, [floor - 1e-6, floor]).tolist() == [level - 1, level]


@pytest.mark.parametrize(("name", "pollutant"), [case for case in CASES if case[0].startswith("cn")])
def test_chinas_index_joins_its_bands_and_rounds_up(name, pollutant):
    points, numbers = [0, *map(int, TOPS[name][pollutant].split())], [0, 50, 100, 150, 200, 300, 400, 500]
    tenths = range(1, points[-1] * 10 + 1, 1 if pollutant == "co" else 7)
    expected = []
    for each in tenths:
        value = Fraction(each, 10) if pollutant == "co" else (each + 5) // 10
        k = next(k for k, top in enumerate(points) if k and value <= top)
        slope = Fraction(numbers[k] - numbers[k - 1], points[k] - points[k - 1])
        expected.append(math.ceil(numbers[k - 1] + slope * (value - points[k - 1])))
    assert get_standard(name).aqi(pollutant, np.array(tenths) / 10).tolist() == expected


@pytest.mark.parametrize(
    ("name", "pollutant", "value", "second", "aqi"),
    [
        ("cn", "pm25", 900, np.nan, 500),
        ("cn", "pm25", 60.3, np.nan, 100),
        ("cn", "co", 4.04, np.nan, 100),
        ("cn", "pm25", 0, np.nan, 0),
        ("cn", "o3", 900, np.nan, 300),
        ("cn-2012", "o3", 900, 1000, 400),
        ("cn-2012", "o3", 100, 250, 125),
        ("in", "pm25", 45, np.nan, 75),  # 51 + 49 * 14 / 29
        ("in", "pm25", 380, np.nan, 500),
        ("in", "o3", 168, 300, 200),
        ("in", "o3", 209, 748, 400),
        ("in", "o3", 209, 749, 401),
        ("uk", "pm25", 35.49, np.nan, 3),
        ("uk", "pm25", 35.5, np.nan, 4),
    ],
)
def test_the_ends_of_scales_and_second_scales(name, pollutant, value, second, aqi):
    assert get_standard(name).aqi(pollutant, [value], [second]) == [aqi]


@pytest.mark.parametrize(
    ("name", "pollutant", "hours", "category"),
    [
        ("eu", "so2", [300] * 24, "Above limit"),
        ("eu", "so2", [125] * 24, "Within limit"),
        ("eu", "so2", [351] + [0] * 23, "Above limit"),
        ("eu-2030", "so2", [51] * 24, "Above limit"),
        ("eu-2030", "no2", [51] * 24, "Above limit"),
        ("eu-2030", "no2", [201] + [10] * 23, "Above limit"),
        ("eu-2030", "no2", [200] + [10] * 23, "Within limit"),
        ("eu-2030", "co", [4.1] * 24, "Above limit"),
        ("eu-aqi", "pm25", [51] + [1] * 23, "Poor"),
        ("who", "no2", [100] + [10] * 23, "Within guideline"),
    ],
)
def test_a_day_is_judged_by_every_limit_on_its_pollutant(name, pollutant, hours, category):
    assert day_of(name, pollutant, hours)["category"] == category


def test_the_eu_says_what_its_level_for_pm25_is_and_names_the_levels_passed():
    assert "no daily limit" in get_standard("eu").event_note("pm25")
    assert get_standard("eu-2030").event_note("pm25") == ""
    passed = get_standard("eu").level_passed("o3", [180, 181, 241, np.nan])
    assert passed.tolist() == ["", "information", "alert", ""]


def test_a_publishers_two_statistics_each_serve_the_standard_that_uses_them():
    series = SiteSeries("a", 0, {}, {"so2": np.array([90.0])}, {"so2": np.array([20.0])})
    assert daily_values(series, "so2", get_standard("eu")) == [90]
    assert second_values(series, "so2", get_standard("eu")) == [20]
    assert daily_values(series, "so2", get_standard("cn")) == [20]


def test_a_pollutant_that_the_standard_leaves_out_has_a_value_but_no_category_or_event():
    row = day_of("uk", "co", [30] * 24)
    assert (row["value"], row["unit"], row["aqi"], row["category"]) == (30, "mg/m3", None, "")
    assert np.isinf(get_standard("uk").category_floors("co")).all()
    assert Settings(standard="uk", thresholds={"co": 10}).event_threshold("co") == 10


def test_a_users_standard_travels_in_the_settings_and_outlives_its_file(tmp_path):
    (tmp_path / "town.toml").write_text("\ufeff" + OWN)
    (tmp_path / "config.toml").write_text('standard = "town.toml"')
    settings = load_settings(str(tmp_path / "config.toml"))
    (tmp_path / "town.toml").unlink()
    stored = Settings.model_validate_json(without_secrets(settings.model_dump_json()))
    assert stored.standard == pickle.loads(pickle.dumps(settings)).standard
    standard = get_standard(stored.standard)
    assert standard.name == "town" and standard.categories[1].advice.endswith("air?town=1")
    assert standard.aqi("pm10", [20, 21, 41]).tolist() == [1, 2, 3]
    assert standard.category("pm10", [20, 21, 41]).tolist() == ["Fine", "Bad", "Bad"]


@pytest.mark.parametrize("name", shipped())
def test_a_file_that_only_extends_a_standard_judges_as_it_does(name, tmp_path):
    (tmp_path / "own.toml").write_text(f'extends = "{name}"')
    own, theirs = get_standard(str(tmp_path / "own.toml")), get_standard(name)
    assert (own.rules, own.categories, own.index) == (theirs.rules, theirs.categories, theirs.index)
    assert [own.threshold(each) for each in POLLUTANTS] == [theirs.threshold(each) for each in POLLUTANTS]


@pytest.mark.parametrize(
    ("right", "wrong", "message"),
    [
        ("[20, 40]", "[40, 20]", "pm10.tops"),
        ("[20, 40]", "[20, 40, 60]", "do not fit"),
        ("[20, 40]", "[20, nan]", "finite"),
        ("[20, 40]", '[20, 40.5]\nrounding = "down"', "multiples"),
        ('"mean"', '"median"', "highest hour"),
        ('"mean"', "{ hours = 8, first = 5, last = 2, needed = 1 }", "needed"),
        ('"ug/m3"', '"ppb"', "must be ug/m3"),
        ("pm10]", "nh3]", "nh3"),
        ('event = "Bad"', 'event = "Fine"', "`event`"),
        ("#ff0000", "red;background:url(x)", "colour"),
        ('"band"', '"joined"', "a top for each"),
        ("celsius = 20", "celsius = 20\ncelcius = 20", "celcius"),
        ("celsius = 20", 'extends = "atlantis"', "`extends`"),
        ("celsius = 20", "celsius = ", "line 2"),
    ],
)
def test_a_malformed_standard_is_refused_with_its_fault(tmp_path, right, wrong, message):
    (tmp_path / "own.toml").write_text(OWN.replace(right, wrong))
    with pytest.raises(InputError, match=f"own.toml.*{message}"):
        load_settings(standard=str(tmp_path / "own.toml"))


@pytest.mark.parametrize(
    ("given", "message"), [("uss", "eu-aqi"), ("no.toml", "cannot read"), ("{x", "Expecting")]
)
def test_an_unknown_standard_is_refused(given, message):
    with pytest.raises(InputError, match=message):
        load_settings(standard=given)


def test_standards_are_read_from_a_zipped_package(tmp_path):
    def wanted(path):
        return path.parts[0] == "airspark" and "__pycache__" not in path.parts

    zipapp.create_archive(Path(__file__).parents[2], tmp_path / "a.zip", main="a:b", filter=wanted)
    code = "import airspark.air.standards as s; print('a.zip' in s.__file__, s.get_standard('cn-2012').name)"
    env = os.environ | {"PYTHONPATH": str(tmp_path / "a.zip")}
    said = subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, env=env, text=True)
    assert said.split() == ["True", "cn-2012"]


def test_chinas_daily_mean_needs_twenty_hours():
    hourly = np.where(np.arange(24) < [[19], [20]], 30.0, np.nan)
    values = daily_values(SiteSeries("a", 0, {"pm25": hourly}, {}, {}), "pm25", get_standard("cn"))
    np.testing.assert_equal(values, [np.nan, 30])
