"""What makes a day, and its value."""

import random
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from airspark.air.plausibility import stuck_hours
from airspark.air.standards import get_standard
from airspark.errors import InputError

DAY = "2024-03-20"
PM = "site,time,pm25"


def test_a_steady_day_is_not_truncated_by_rounding_error(save, daily, hours):
    [row] = daily(save([PM, *hours([9.1] * 24)])).to_dict("records")
    assert list(row.values()) == ["A", DAY, "pm25", 9.1, "ug/m3", 51, "Moderate"]


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        ([10] * 23 + [-999], {DAY: 10}),
        ([979, 999] * 12, {DAY: 989}),
        ([999] * 24, {}),
        ([4] * 20 + [-2] * 4, {DAY: 3}),
        ([20] * 18, {DAY: 20}),
        ([20] * 17, {}),
        ([20] * 17 + [""] * 7, {}),
        ([50] * 17, {}),
        ([51] * 17, {DAY: 51}),
        ([10] * 23 + [2410], {DAY: 110}),
        ([10] * 23 + [1e6], {DAY: 10}),
    ],
    ids=[
        "sentinel",
        "reaches 999",
        "stuck at 999",
        "negatives",
        "18",
        "17",
        "17+empty",
        "may exceed",
        "must exceed",
        "smoke",
        "absurd",
    ],
)
def test_the_daily_mean(save, values, hours, cells, expected):
    assert values(save([PM, *hours(cells)])) == expected


def test_flagged_zeros_do_not_dilute_the_mean(save, values, hours):
    assert values(save([PM + ",pm25_flag", *hours(["20,valid"] * 18 + ["0,invalid"] * 6)])) == {DAY: 20}
    assert values(save([PM + ",valid", *hours(["20,1"] * 18 + ["0,0"] * 6)])) == {DAY: 20}


def test_a_flag_that_could_mean_either_is_not_guessed(save, values, hours):
    with pytest.raises(InputError, match=r"line.* 2.*valid or invalid"):
        values(save([PM + ",flag", *hours(["20,1"] * 18 + ["0,0"] * 6)]))


def test_hours_1_to_24_belong_to_their_own_day(save, values):
    rows = [f"A,2023-12-31 {hour:02}:00,{34 if hour == 24 else 10}" for hour in range(1, 25)]
    assert values(save([PM, *rows])) == {"2023-12-31": 11}


def test_ozone_windows_start_in_the_us_day_and_end_in_the_eu_day(save, values, hours):
    rows = hours([30] * 20 + [80] * 8 + [30] * 27)
    assert values(save(["site,time,o3_ppb", *rows])) == {DAY: 0.08, "2024-03-21": 0.03}
    assert values(save(["site,time,o3_ugm3", *rows]), standard="eu") == {DAY: 55, "2024-03-21": 80}
    assert get_standard("us").statistic("o3").known_at == 24 + 7


def test_us_ozone_hours_are_truncated_before_they_are_averaged(save, daily, hours):
    cells = hours([70.9, 71.9] * 16)
    assert daily(save(["site,time,o3_ppb", *cells]))[["value", "aqi"]].values.tolist()[0] == [0.0705, 100]
    assert daily(save(["site,time,o3_ugm3", *cells]), standard="eu")["value"][0] == 71.4


def test_a_us_ozone_day_needs_13_windows(save, values, hours):
    assert values(save(["site,time,o3_ppb", *hours([30] * 24)])) == {}
    assert values(save(["site,time,o3_ppb", *hours([30] * 25)])) == {DAY: 0.03}


def test_one_high_hour_makes_a_day_and_the_mean_raises_its_index(save, daily, hours):
    table = daily(
        save(["site,time,so2_ppb", *hours([76]), *hours([75], site="B"), *hours([604] * 24, site="C")])
    )
    assert table[["site", "aqi"]].values.tolist() == [["A", 101], ["C", 300]]


def test_the_highest_hour_of_ozone_can_decide_the_index(save, daily, hours):
    assert daily(save(["site,time,o3_ppb", *hours([20] * 12 + [164] + [20] * 18)]))["aqi"].tolist() == [150]


def test_eu_days_have_no_index(save, daily):
    table = daily(save(["site,date,pm10", "A,2024-01-01,50", "A,2024-01-02,50.1"]), standard="eu")
    assert table[["aqi", "category"]].values.tolist() == [["", "Within limit"], ["", "Above limit"]]


@pytest.mark.parametrize("seed", range(3))
def test_the_lowest_instrument_with_a_valid_value_counts_in_any_row_order(save, values, hours, seed):
    rows = hours(["10,2"] * 12 + ["-999,2"] * 12) + hours(["30,10"] * 24)
    random.Random(seed).shuffle(rows)
    assert values(save([PM + ",poc", *rows])) == {DAY: 20}


def test_an_hour_listed_twice_counts_once(save, values, read, hours):
    path = save([PM, *hours([34] + [10] * 23), *hours([34])])
    assert values(path) == {DAY: 11}
    assert read(path).deliveries[0].duplicate == 1


def test_conflicting_repeats_do_not_depend_on_row_order(save, values):
    rows = ["A,2024-01-01,5", "A,2024-01-01,7", "A,2024-01-01,"]
    assert (
        values(save(["site,date,pm10", *rows]))
        == values(save(["site,date,pm10", *rows[::-1]]))
        == {"2024-01-01": 7}
    )


def test_site_ids_stay_as_written(save, daily):
    table = daily(save(["site,date,pm10", "007,2024-01-01,1", "7,2024-01-01,2", "NA,2024-01-01,3"]))
    assert table["site"].tolist() == ["007", "7", "NA"]


def test_days_keep_their_places_across_a_gap(save, read):
    [series] = read(save(["site,date,pm10", "A,2024-01-01,1", "A,2024-01-02,2", "A,2024-01-05,5"])).load(
        ["A"]
    )
    np.testing.assert_array_equal(series.published["pm10"], [1, 2, np.nan, np.nan, 5])


def test_readings_within_an_hour_average_as_their_variable_does(save, read):
    rows = ["A,2024-01-01 00:00,10,350,1", "A,2024-01-01 00:30,20,10,2"]
    [series] = read(save([PM + ",wind_direction,precipitation", *rows])).load(["A"])
    assert {name: grid[0, 0] for name, grid in series.hourly.items()} == {
        "pm25": 15,
        "wind_direction": 0,
        "precipitation": 3,
    }


def test_an_hour_needs_three_of_its_four_quarters(save, read):
    times = pd.date_range(DAY, periods=96, freq="15min").delete([0, 4, 5])
    [series] = read(save([PM, *(f"A,{time},8" for time in times)])).load(["A"])
    np.testing.assert_array_equal(series.hourly["pm25"][0, :3], [8, np.nan, 8])


def test_a_day_or_more_of_one_value_is_flagged():
    hourly = np.array([1.0] * 23 + [2.0] * 24 + [np.nan] * 25).reshape(3, 24)
    assert stuck_hours(hourly).ravel().tolist() == [False] * 23 + [True] * 24 + [False] * 25


def autumn_rows():
    """Two days of standard time in Madrid, written by the wall clock. The repeated hour is 34 and 58."""
    times = pd.date_range("2023-10-27 23:00", periods=48, freq="h", tz="UTC").tz_convert("Europe/Madrid")
    return times, [10] * 25 + [34, 58] + [10] * 21


AUTUMN = {"2023-10-28": 10, "2023-10-29": 13}


def test_the_repeated_autumn_hour_is_two_hours(save, values):
    times, cells = autumn_rows()
    with_offsets = save(
        [PM, *(f"A,{time.isoformat()},{cell}" for time, cell in zip(times, cells, strict=True))]
    )
    in_utc = save(
        [PM, *(f"A,{time:%FT%TZ},{cell}" for time, cell in zip(times.tz_convert("UTC"), cells, strict=True))]
    )
    by_the_clock = save([PM, *(f"A,{time:%F %R},{cell}" for time, cell in zip(times, cells, strict=True))])
    mapping = {"site": "site", "time": "time", "columns": {"pm25": "pm25"}, "timezone": "Europe/Madrid"}
    assert values(with_offsets) == values(in_utc, timezone="Europe/Madrid") == AUTUMN
    assert values(by_the_clock, formats=[mapping]) == AUTUMN


def test_utc_far_from_greenwich_needs_a_zone(save, values):
    with pytest.raises(InputError, match="set `timezone`"):
        values(save([PM + ",latitude,longitude", "A,2024-01-01T00:00Z,5,34,-118"]))


def test_the_command_ignores_the_hosts_zone_and_starts_nothing_heavy(save):
    times, cells = autumn_rows()
    path = save([PM, *(f"A,{time.isoformat()},{cell}" for time, cell in zip(times, cells, strict=True))])
    command = [
        sys.executable,
        "-X",
        "importtime",
        "-c",
        "from airspark.cli import main; main()",
        "daily",
        path,
    ]
    done = subprocess.run(command, env={"TZ": "Pacific/Auckland"}, capture_output=True, text=True, check=True)
    assert [line.split(",")[1:4:2] for line in done.stdout.splitlines()[1:]] == [
        [day, str(mean)] for day, mean in AUTUMN.items()
    ]
    assert not {line.split("|")[-1].strip() for line in done.stderr.splitlines()} & {
        "pyspark",
        "numba",
        "sklearn",
    }
