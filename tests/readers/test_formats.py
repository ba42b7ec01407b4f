"""Publishers' formats, in small files written from their descriptions."""

from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from airspark.errors import InputError

DAY = "2024-07-20"
DOWNLOAD = (
    "Date,Site ID,POC,Daily Mean PM2.5 Concentration,Units,Daily AQI Value,"
    "CBSA Name,Site Latitude,Site Longitude"
)
SUMMARY = (
    "State Code,County Code,Site Num,Parameter Code,POC,Sample Duration,Pollutant Standard,Date Local,"
    "Units of Measure,Event Type,Observation Percent,Arithmetic Mean,1st Max Value"
)
EPA_HOURLY = (
    "State Code,County Code,Site Num,Parameter Code,POC,Date Local,Time Local,"
    "Date GMT,Time GMT,Sample Measurement,Units of Measure"
)
UTC_HOURS = pd.date_range(f"{DAY} 08:00", periods=24, freq="h")  # one day of Pacific standard time
LAST_IS_34 = [10] * 23 + [34]


@pytest.mark.parametrize(
    "site", ["060370002", "60370002", "06-037-0002", "6-37-2", "60370002.0", "6.0370002E+07"]
)
def test_an_epa_id_has_nine_digits_and_its_index_is_computed_anew(save, daily, site):
    table = daily(save([DOWNLOAD, f"07/20/2024,{site},1,12,ug/m3 LC,50,,34,-118"]))
    assert table[["site", "date", "aqi"]].values.tolist() == [["060370002", DAY, 56]]


def test_an_epa_id_that_a_spreadsheet_rounded_is_refused(save, daily):
    with pytest.raises(InputError, match="no site"):
        daily(save([DOWNLOAD, "07/20/2024,6.04E+07,1,12,ug/m3 LC,50,,34,-118"]))


def test_a_site_has_its_cbsa_and_its_earliest_position(save, read):
    rows = [
        f"07/{day}/2024,60370002,1,12,ug/m3 LC,50,Los Angeles,{at}"
        for day, at in [(22, "35,-119"), (21, "34,-118"), (20, ".,.")]
    ]
    [site] = read(save([DOWNLOAD, *rows])).sites.to_dict("records")
    assert (site["area"], site["latitude"], site["longitude"], site["rows"]) == ("Los Angeles", 34, -118, 3)


def test_epa_dates_are_month_first_unless_they_look_saved_day_first(save, values):
    def file(*dates):
        return save([DOWNLOAD, *(f"{date},60370002,1,12,ug/m3 LC,50,,34,-118" for date in dates)])

    assert list(values(file("01/02/2024", "01/05/2024"))) == ["2024-01-02", "2024-01-05"]
    assert list(values(file("12/01/2024", "13/01/2024"))) == ["2024-01-12", "2024-01-13"]
    with pytest.raises(InputError, match="date_order"):
        values(file("01/01/2024", "02/01/2024", "03/01/2024"))


def test_a_monitor_day_repeated_by_standard_duration_and_event_counts_once(save, daily):
    rows = [
        "88101,3,1 HOUR,,{},ug/m3,Included,100,40.58,90",
        "88101,3,24-HR BLK AVG,PM25 24-hour 2012,{},ug/m3,Excluded,100,8,8",
        "88101,3,24-HR BLK AVG,PM25 24-hour 2012,{},ug/m3,Included,100,40.5,40.5",
        "88101,3,24-HR BLK AVG,PM25 Annual 2012,{},ug/m3,Included,100,40.5,40.5",
        "88101,1,1 HOUR,,{},ug/m3,None,50,3,4",
        "88501,1,24 HOUR,,{},ug/m3,None,100,99,99",
        "42401,1,1 HOUR,SO2 1-hour 2010,{},Parts per billion,None,100,604,900",
        "42401,1,3-HR BLK AVG,SO2 3-hour 1971,{},Parts per billion,None,100,604,700",
        "44201,1,8-HR RUN AVG BEGIN HOUR,Ozone 8-Hour 2008,{},Parts per million,None,100,0.03,0.06",
        "44201,1,8-HR RUN AVG BEGIN HOUR,Ozone 8-hour 2015,{},Parts per million,None,100,0.03,0.054",
        "42101,1,1 HOUR,CO 1-hour 1971,{},Parts per million,None,100,1,9",
        "42101,1,8-HR RUN AVG END HOUR,CO 8-hour 1971,{},Parts per million,None,100,1,4.4",
    ]
    table = daily(save([SUMMARY, *("6,37,2," + row.format(DAY) for row in rows)]))
    assert table[["pollutant", "value", "aqi"]].values.tolist() == [
        ["co", 4.4, 50],
        ["o3", 0.054, 50],
        ["pm25", 40.5, 113],
        ["so2", 900, 300],
    ]


def test_epa_hourly_files_give_pollutants_and_weather_in_local_time(save, read):
    readings = {
        "42401": "5,Parts per billion",
        "62101": "50,Degrees Fahrenheit",
        "61103": "3.6,Knots",
        "61104": "270,Degrees Compass",
    }
    rows = [
        f"06,037,0002,{code},1,{DAY},23:00,2024-07-21,07:00,{reading}" for code, reading in readings.items()
    ]
    [series] = read(save([EPA_HOURLY, *rows])).load(["060370002"])
    assert np.datetime64(series.first_day, "D") == np.datetime64(DAY)
    assert {name: grid[0, 23] for name, grid in series.hourly.items()} == {
        "so2": 5,
        "temperature": 10,
        "wind_speed": 1.852,
        "wind_direction": 270,
    }


def test_an_unknown_unit_is_named_with_its_line(save, read, capsys):
    rows = [
        f"06,037,0002,42401,1,{DAY},0{hour}:00,,,5,{unit}"
        for hour, unit in enumerate(["ppb", "grains", "ppb"])
    ]
    [series] = read(save([EPA_HOURLY, *rows], "a.csv")).load(["060370002"])
    np.testing.assert_array_equal(series.hourly["so2"][0, :3], [5, np.nan, 5])
    assert "a.csv, line 3 ('5 42401 grains'): unknown unit" in capsys.readouterr().err


def test_airnow_files_without_a_header_make_a_local_day(save, daily):
    for at, value in zip(UTC_HOURS, LAST_IS_34, strict=True):
        rows = [
            f"{at:%m/%d/%y|%H:%M}|840060370002|Azusa, East|-8|{what}|AQMD"
            for what in (f"PM2.5|UG/M3|{value}", "NOX|PPB|3")
        ]
        path = save(rows, f"HourlyData_{at:%Y%m%d%H}.dat")
    assert daily(path.rpartition("/")[0])[["site", "date", "value"]].values.tolist() == [
        ["060370002", DAY, 11]
    ]


def test_airnow_files_with_a_column_per_pollutant(save, values):
    names = ",".join(f"{name},{name}_Unit" for name in ("PM25", "OZONE", "NO2", "CO", "SO2", "PM10"))
    rows = [
        f"060370002,Azusa,-8,{at:%m/%d/%Y,%H:%M},99,{value},UG/M3" + "," * 10
        for at, value in zip(UTC_HOURS, LAST_IS_34, strict=True)
    ]
    assert values(save([f"AQSID,SiteName,GMTOffset,ValidDate,ValidTime,PM25_AQI,{names}", *rows])) == {
        DAY: 11
    }


def test_openaq_hours_end_at_their_stamps(save, values):
    ends = (UTC_HOURS + pd.Timedelta(hours=1)).tz_localize("UTC").tz_convert("America/Los_Angeles")
    rows = [
        f"9,4,Azusa,{end.isoformat()},34,-118,pm25,µg/m³,{value}"
        for end, value in zip(ends, LAST_IS_34, strict=True)
    ]
    archive = save(["location_id,sensors_id,location,datetime,lat,lon,parameter,units,value", *rows])
    header = "location_id,x,location_name,datetimeLocal,latitude,longitude,parameter,unit,value,timezone"
    explorer = save([header, *(row + ",America/Los_Angeles" for row in rows)])
    assert values(archive, timezone="America/Los_Angeles") == values(explorer) == {DAY: 11}


def eea_file(save, point, code, starts, cells, period="hour"):
    size = len(cells)
    columns = {
        "Samplingpoint": [point] * size,
        "Pollutant": pa.array([code] * size, pa.int32()),
        "Start": pa.array(starts, pa.timestamp("ns")),
        "Value": pa.array([Decimal(str(cell or 0)) for cell in cells], pa.decimal128(38, 18)),
        "Unit": ["ug.m-3"] * size,
        "AggType": [period] * size,
        "Validity": [-1 if cell is None else 2 for cell in cells],
    }
    pq.write_table(pa.table(columns), path := save(b"", f"{point[3:]}.parquet"))
    return path


def test_eea_sampling_points_join_into_stations_in_their_own_time(save, daily):
    starts = pd.date_range(DAY, periods=24, freq="h")
    files = [
        eea_file(save, "DE/SPO.DE_DEBB021_PM1_dataGroup1", 5, starts, [9.1] * 18 + [None] * 6),
        eea_file(save, "DE/SPO.DE_DEBB021_PM2_dataGroup1", 6001, starts[:1], [7], "day"),
        eea_file(save, "FI/SPO-FI00425_00005_100", 5, starts - pd.Timedelta(hours=1), [34] + [10] * 23),
    ]
    assert daily(*files)[["site", "date", "pollutant", "value"]].values.tolist() == [
        ["DEBB021", DAY, "pm10", 9.1],
        ["DEBB021", DAY, "pm25", 7],
        ["FI00425", DAY, "pm10", 11],
    ]


def test_uk_air_tables_hold_several_sites_and_suspect_values(save, daily, read):
    titles = [
        "Hourly measurement data",
        "All Data GMT hour ending",
        "Site Name,,North,,,,South,",
        "Latitude,,56,,,,51,",
        "Longitude,,-3,,,,-1,",
    ]
    pm10 = "PM10 particulate matter (Hourly measured)"
    header = f"Date,Time,{pm10},Status,Volatile PM10 (Hourly measured),Status,{pm10},Status"
    rows = [
        f"{DAY},{hour:02}:00:00,{value},V ugm-3,1,V ugm-3,{value},{'S' if hour == 24 else 'P'} ugm-3"
        for hour, value in enumerate(LAST_IS_34, 1)
    ]
    path = save([*titles, header, *rows, "", "End"])
    assert daily(path)[["site", "date", "value"]].values.tolist() == [["North", DAY, 11], ["South", DAY, 10]]
    assert read(path).sites["latitude"].tolist() == [56, 51]


def test_ratification_can_withdraw_a_uk_air_reading(save, values):
    def file(last):
        rows = [f"20-07-2024,{hour:02}:00,{last if hour == 24 else '10,P,ugm-3'}" for hour in range(1, 25)]
        return save([",,North,,", "Date,time,Nitrogen dioxide,status,unit", *rows])

    provisional = file("300,P,ugm-3")
    assert values(provisional, standard="eu") == {DAY: 300}
    assert values(provisional, file(",,"), standard="eu") == {DAY: 10}


def test_openair_tables_take_the_files_name_and_assume_no_unit(save, daily, capsys):
    path = save(
        ["date,ws,wd,nox,no2,pm10", *(f"{DAY} {hour:02}:00:00,3,NA,80,40,20" for hour in range(24))],
        "kerbside.csv",
    )
    assert daily(path)[["site", "pollutant"]].values.tolist() == [["kerbside", "pm10"]]
    assert "units.no2" in capsys.readouterr().err
    assert daily(path, units={"no2": "ppb"})["value"].tolist() == [40, 20]


@pytest.mark.parametrize(
    ("columns", "message"),
    [("pm25,so2_24h_mean_ppb", "official so2 value beside it"), ("so2_ppb,so2_24h_mean", "names no unit")],
)
def test_a_second_scales_column_is_never_dropped_in_silence(save, read, columns, message):
    with pytest.raises(InputError, match=message):
        read(save(f"site,date,{columns}\na,2024-07-01,900,604\n"))


@pytest.mark.parametrize(
    ("points", "sites"),
    [
        (["SE/SPO-SE990011_00005_100", "SE/SPO-SE990012_00008_100"], ["SE990011", "SE990012"]),
        (["AT/SPO.09.A23.65511.5.1", "AT/SPO.09.A23.65516.8.1"], ["AT_09.A23"] * 2),
        (["CZ/SPO.CZ_AXYZA_PM10_1", "CZ/SPO.CZ_AXYZA_NO2_2"], ["CZ_AXYZA"] * 2),
    ],
)
def test_eea_stations_neither_merge_nor_split(save, daily, points, sites):
    starts = pd.date_range(DAY, periods=24, freq="h")
    files = [
        eea_file(save, point, code, starts, [9] * 24) for point, code in zip(points, (5, 8), strict=True)
    ]
    assert daily(*files)["site"].tolist() == sites


def test_eeas_own_table_joins_sampling_points_that_name_no_station(save, daily, capsys):
    starts = pd.date_range(f"{DAY} 01:00", periods=24, freq="h")
    files = [eea_file(save, f"GB/GB_SamplingPoint_{code}", code, starts, [9] * 24) for code in (5, 8)]
    assert daily(*files)["site"].nunique() == 2 and "set `sites`" in capsys.readouterr().err
    header = (
        "Air Quality Station EoI Code,Sampling Point Id,Air Quality Station Name,Latitude,Longitude,Timezone"
    )
    sites = save([header, *(f"GB0001A,GB_SamplingPoint_{code},North,56,-3,UTC+01" for code in (5, 7, 8))])
    assert daily(*files, sites=sites)[["site", "date"]].values.tolist() == [["GB0001A", DAY]] * 2


@pytest.mark.parametrize(
    ("point", "midnight", "options"),
    [
        ("FR/SPO-FR39008_5", 5, {"timezone": "Europe/Paris"}),
        ("FR/SPO-FR38001_5", -3, {}),
        ("ES/SP_35016012_10_49", 1, {"timezone": "Europe/Madrid"}),
        ("PT/SPO-PT07001_00005_100", 2, {"timezone": "Europe/Lisbon"}),
        ("FI/SPO-FI00425_00005_100", 0, {"eea_clocks": {"FI": "Etc/GMT-2"}}),
        ("IT/SPO.IT0001A_5_BETA", -1, {"eea_clocks": {"IT": "UTC", "FI": "Etc/GMT-2"}}),
    ],
)
def test_eea_days_start_at_the_stations_own_midnight(save, values, point, midnight, options):
    starts = pd.date_range(DAY, periods=24, freq="h") + pd.Timedelta(hours=midnight)
    assert values(eea_file(save, point, 5, starts, [34] + [10] * 22 + [34]), **options) == {DAY: 12}


def test_an_eea_daily_mean_does_not_hide_the_highest_hour(save, values):
    starts = pd.date_range(DAY, periods=24, freq="h")
    hourly = eea_file(save, "DE/SPO.DE_DEXX001_NO2_dataGroup1", 8, starts, [30] * 23 + [260])
    mean = eea_file(save, "DE/SPO.DE_DEXX001_NO2_dataGroup2", 8, starts[:1], [39.6], "day")
    assert (values(hourly, mean, standard="eu"), values(mean, standard="eu")) == ({DAY: 260}, {})


def test_filter_samples_in_epas_api_are_daily_values(save, values):
    header = "state_code,county_code,site_number,parameter_code,date_local,time_local,sample_measurement"
    row = f"99,001,0002,88101,{DAY},00:00,40,Micrograms/cubic meter (LC),24 HOUR"
    assert values(save([f"{header},units_of_measure,sample_duration", row])) == {DAY: 40}


@pytest.mark.parametrize(("names", "cells"), [("pollutant,value", "pm10,20"), ("pm10,pm10_qc", "20,{}")])
def test_openairs_narrow_and_ratified_tables(save, values, names, cells):
    rows = [f"aurn,North,N,{DAY} {hour:02}:00,3,{cells.format(hour < 12)}" for hour in range(24)]
    assert values(save([f"source,site,code,date,ws,{names}", *rows])) == {DAY: 20}


@pytest.mark.parametrize(
    ("header", "row", "name", "site"),
    [
        ("time_stamp,sensor_index,humidity,pm2.5_cf_1,pm2.5_atm", "{unix},77,40,99,{mean}", "a.csv", "77"),
        (
            "time_stamp,pm2.5_atm_a,pm2.5_atm_b",
            "{at:%FT%TZ},{a},{b}",
            "77 2024-07-20 60-Minute Average.csv",
            "77",
        ),
        ("UTCDateTime,mac_address,pm2_5_atm,pm2_5_atm_b", "{at:%Y/%m/%dT%T}z,8:3a,{a},{b}", "a.csv", "8:3a"),
        (
            "created_at,entry_id,PM2.5_ATM_ug/m3",
            "{at:%F %T} UTC,1,{mean}",
            "Park (outside) (34 -118).csv",
            "Park",
        ),
    ],
    ids=["api", "download tool", "sd card", "thingspeak"],
)
def test_purpleair(save, daily, header, row, name, site):
    rows = [
        row.format(at=at, unix=int(at.timestamp()), mean=mean, a=mean - 1, b=mean + 1)
        for at, mean in zip(UTC_HOURS, LAST_IS_34, strict=True)
    ]
    with pytest.raises(InputError, match="set `timezone`"):
        daily(path := save([header, *rows], name))
    table = daily(path, timezone="America/Los_Angeles", purpleair_correction=False)
    assert table[["site", "date", "pollutant", "value"]].values.tolist() == [[site, DAY, "pm25", 11]]


def test_purpleair_channels_that_disagree_are_set_aside(save, values, capsys):
    cells = ["10,3000"] * 2 + ["10,"] * 22
    rows = [f"{at:%FT%TZ},77,{cell}" for at, cell in zip(UTC_HOURS, cells, strict=True)]
    path = save(["time_stamp,sensor_index,pm2.5_atm_a,pm2.5_atm_b", *rows])
    assert values(path, timezone="America/Los_Angeles") == {DAY: 6.68}
    said = capsys.readouterr().err
    assert ("two channels disagree" in said, "assumes 50%" in said) == (True, True)


@pytest.mark.parametrize(
    ("names", "cells", "expected"),
    [
        ("time_stamp,humidity,pm2.5_atm", "20,10", 5.24 - 1.724 + 5.75),
        ("time_stamp,humidity,pm2.5_atm", "20,40", (0.524 + 0.786) / 2 * 40 - 1.724 + 5.75),
        ("time_stamp,humidity,pm2.5_atm", ",100", 80.04),
        ("time_stamp,humidity,pm2.5_atm", "50,235", (0.786 * 235 + 1.44 + 2.966 + 162.15 + 48.8189) / 2),
        ("time_stamp,humidity,pm2.5_atm", "20,500", 2.966 + 345 + 221),
        ("time_stamp,humidity,pm2.5_atm", "99,0", 0),
        ("time_stamp,pm2.5_cf_1", "150", 80.04),
        ("time_stamp,pm2.5_alt", "60", 60),
        ("UTCDateTime,mac_address,pm1_0_cf_1,pm2_5_cf_1,pm1_0_atm,pm2_5_atm", "8:3a,1,170,1,100", 80.04),
        ("UTCDateTime,mac_address,pm1_0_atm,pm2_5_atm,pm1_0_cf_1,pm2_5_cf_1", "8:3a,1,170,1,100", 80.04),
        ("created_at,PM2.5_CF1_ug/m3,Humidity_%,PM2.5_ATM_ug/m3", "170,40,100", 80.902),
        ("created_at,PM2.5_CF_ATM_ug/m3,Humidity_%,PM2.5_CF_1_ug/m3", "170,40,100", 80.902),
    ],
)
def test_purpleair_is_corrected_as_epa_does_whatever_its_labels(save, values, names, cells, expected):
    path = save([names, *(f"{at:%FT%TZ},{cells}" for at in UTC_HOURS)])
    assert values(path, timezone="America/Los_Angeles") == {DAY: pytest.approx(expected)}


def test_sparks_own_timestamps_are_in_utc(cluster, values, tmp_path):
    rows = [("A", int(at.timestamp()), float(value)) for at, value in zip(UTC_HOURS, LAST_IS_34, strict=True)]
    frame = cluster.spark.createDataFrame(pd.DataFrame(rows, columns=["site", "time", "pm25"]))
    frame.withColumn("time", frame["time"].cast("timestamp")).coalesce(1).write.parquet(str(tmp_path / "out"))
    assert values(str(tmp_path / "out"), timezone="America/Los_Angeles") == {DAY: 11}


def test_embassy_files_give_valid_raw_hours_by_their_ends(save, values):
    header = (
        "Site,Parameter,Date (LT),Year,Month,Day,Hour,NowCast Conc.,AQI,Raw Conc.,Conc. Unit,Duration,QC Name"
    )
    cells = ["-999,UG/M3,1 Hr,Missing", "985,UG/M3,1 Hr,Invalid"] * 2 + ["10,UG/M3,1 Hr,Valid"] * 19
    ends = pd.date_range(f"{DAY} 01:00", periods=24, freq="h")
    rows = [
        f"Dhaka,PM2.5 - Principal,{at:%F %I:%M %p,%Y,%m,%d,%H},77,99,{cell}"
        for at, cell in zip(ends, [*cells, "30,UG/M3,1 Hr,Valid"], strict=True)
    ]
    assert values(save([header, *rows])) == {DAY: 11}


def test_stateairs_older_files(save, values):
    rows = [
        f"Beijing,PM2.5,7/20/2024 {hour}:00,{cell},µg/mg³,1 Hr,Valid" for hour, cell in enumerate(LAST_IS_34)
    ]
    text = "\n".join(["A fact sheet", "", "Site,Parameter,Date (LST),Value,Unit,Duration,QC Name", *rows])
    assert values(save(text.encode("cp1252"))) == {DAY: 11}
