import re
from types import SimpleNamespace
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest

from airspark.air.standards import get_standard
from airspark.report import words
from airspark.report.page import Section, page, table
from airspark.report.plots import bars, calendar, lines

TAG = "<img src=x>"


def test_text_stays_text_in_every_kind_of_block():
    frame = pd.DataFrame({TAG: [TAG], "x": 1, "y": 2.0})
    days = pd.DataFrame({"date": pd.to_datetime(["2020-01-01"]), "value": 1.0})
    category = SimpleNamespace(name=TAG, colour=TAG)
    tagged = SimpleNamespace(categories=[category], level=lambda *_: [0], unit=lambda _: TAG)
    blocks = [
        TAG,
        table(frame, TAG),
        lines(frame, "x", "y", by=TAG, title=TAG),
        bars(frame, TAG, "y", title=TAG),
        calendar(days, "pm10", tagged),
    ]
    html = page(TAG, TAG, [Section(TAG, blocks)])
    assert "<img" not in html
    assert "&lt;img src=x&gt;" in html and "&amp;lt;" not in html


def test_a_table_formats_its_cells_and_says_what_it_left_out():
    frame = pd.DataFrame({"id": ["007", "8", "9"], "share": [0.256, np.nan, 0], "mae": [0.01234, 1234.5, 0]})
    html = table(frame, formats={"share": ".1%"}, limit=2)
    assert re.findall(r"<td[^>]*>(.*?)</td>", html) == ["007", "25.6%", "0.0123", "8", words.MISSING, "1,235"]
    assert "1 more row not shown" in html


def test_a_line_passes_its_ticks_and_breaks_at_a_gap():
    frame = pd.DataFrame({"x": [0, 1, 2, 3], "y": [0, np.nan, 10, 4]})
    svg = ElementTree.fromstring(lines(frame, "x", "y"))
    zero, _, four, _, _, ten = (
        path.get("d").split()[1].split("H")[0] for path in svg.iterfind(".//*[@class='grid']")
    )
    steps = re.findall(r"([ML])\S+ ([\d.]+)", svg.find(".//*[@class='line']").get("d"))
    assert steps == [("M", zero), ("M", ten), ("L", four)]


@pytest.mark.parametrize("values", [[0.0], [5.0, 5.0], [-3.0, np.inf, 1e-9]])
def test_degenerate_values_still_have_positions(values):
    frame = pd.DataFrame({"name": "a", "x": 1.0, "y": values})
    assert not re.search(r"nan|inf", lines(frame, "x", "y") + bars(frame, "name", "y"))


def test_a_calendar_puts_each_day_under_its_week_and_weekday():
    days = pd.DataFrame({"date": pd.to_datetime(["2024-01-01", "2024-01-07", "2024-01-08"])})
    svg = ElementTree.fromstring(calendar(days.assign(value=1.0), "pm10", get_standard("us")))
    monday, sunday, next_monday = ((int(cell.get("x")), int(cell.get("y"))) for cell in svg.iter("rect"))
    assert monday[0] == sunday[0] < next_monday[0]
    assert monday[1] == next_monday[1] < sunday[1]


def test_a_chance_never_reads_as_certain():
    assert [words.chance(p) for p in (0.001, 0.42, 0.999)] == ["<1%", "42%", ">99%"]
