import sys

import eccodes
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from pytest import approx
from scipy.interpolate import RegularGridInterpolator

from airspark.config import load_settings
from airspark.errors import InputError
from airspark.ingest.outlooks import read_outlooks

US_SITES = {"seattle": (47.61, -122.33), "denver": (39.74, -104.99), "boston": (42.36, -71.06)}
UTC = {"timezone": "UTC"}


def message(path, name):
    """A field's values as rows and columns, and the keys that describe its grid."""
    eccodes.codes_grib_multi_support_on()
    found = None
    with open(path, "rb") as file:
        while handle := eccodes.codes_grib_new_from_file(file):
            if eccodes.codes_get(handle, "shortName") == name:
                keys = [
                    "latitudeOfFirstGridPointInDegrees",
                    "longitudeOfFirstGridPointInDegrees",
                    "DxInMetres",
                ]
                grid = [
                    eccodes.codes_get(handle, key) for key in keys if eccodes.codes_is_defined(handle, key)
                ]
                found = eccodes.codes_get_values(handle).reshape(-1, eccodes.codes_get(handle, "Ni")), grid
            eccodes.codes_release(handle)
    eccodes.codes_grib_multi_support_off()
    return found


def lambert(latitude, longitude):
    """Snyder's formulas for NOAA's cone, tangent at 25 N about 95 W: x, y and the meridians' turn."""
    tangent = np.radians(25)
    cone = np.sin(tangent)
    ratio = np.tan(np.pi / 4 + tangent / 2) / np.tan(np.pi / 4 + np.radians(latitude) / 2)
    radius, turn = (
        6371229 / np.tan(tangent) * ratio**cone,
        cone * np.radians((longitude + 95 + 180) % 360 - 180),
    )
    return radius * np.sin(turn), -radius * np.cos(turn), turn


def on_lambert(path, name):
    values, (latitude, longitude, step) = message(path, name)
    x, y, _ = lambert(latitude, longitude)
    axes = y + step * np.arange(values.shape[0]), x + step * np.arange(values.shape[1])
    return RegularGridInterpolator(axes, values)(
        [lambert(*position)[1::-1] for position in US_SITES.values()]
    )


def at_us_sites(desk, path):
    desk.sites = US_SITES | {"madrid": (40.4, -3.7)}
    loaded = desk.load(path, **UTC)
    assert list(loaded) == list(US_SITES)
    return pd.concat(loaded.values())


def test_nams_fields_and_turned_winds_match_the_projections_own_formulas(desk, data_dir):
    path = data_dir / "formats/grids/nam.t00z.awp21100.tm00.grib2"
    rows = at_us_sites(desk, path)
    assert rows[["issued", "time"]].values.tolist() == [["2018-09-17 06:00", "2018-09-17 00:00"]] * 3
    assert rows["temperature"].tolist() == approx(on_lambert(path, "2t") - 273.15, abs=0.02)
    assert rows["pressure"].tolist() == approx(on_lambert(path, "sp") / 100, abs=0.2)
    u, v = on_lambert(path, "10u"), on_lambert(path, "10v")
    turn = np.array([lambert(*position)[2] for position in US_SITES.values()])
    assert rows["west_wind"].tolist() == approx(u * np.cos(turn) + v * np.sin(turn), abs=0.02)
    assert rows["south_wind"].tolist() == approx(v * np.cos(turn) - u * np.sin(turn), abs=0.02)
    assert abs(rows["west_wind"] - u).max() > 0.2


def test_noaas_hourly_mean_of_pm25_stands_for_the_hour_that_it_is_of(desk, data_dir):
    path = data_dir / "formats/grids/aqm.t12z.ave_1hr_pm25-PMTF.grib2"
    rows = at_us_sites(desk, path)
    assert (
        rows[["issued", "time", "hours"]].values.tolist() == [["2024-05-16 18:00", "2024-05-16 12:00", 1]] * 3
    )
    assert rows["pm25"].tolist() == approx(on_lambert(path, "pmtf"), abs=0.01)


def test_ecmwfs_global_grid_is_joined_at_its_seam(desk, data_dir):
    path = data_dir / "formats/grids/ecmwf-ifs-oper-surface.grib2"
    positions = np.random.default_rng(0).uniform((-70, -180), (70, 180), (12, 2))
    positions[:4, 1] = 179.9, 179.8, -0.1, 359.9
    desk.sites = {f"site {number:02}": tuple(each) for number, each in enumerate(positions)}
    values, (_, first) = message(path, "tcc")
    axes = np.linspace(90, -90, 721), np.linspace(0, 360, 1441)
    expected = RegularGridInterpolator(axes, np.c_[values, values[:, 0]])
    rows = pd.concat(desk.load(path, **UTC).values())
    assert set(rows["issued"]) == {"2026-03-10 10:00"}
    east = (positions[:, 1] - first) % 360
    assert rows["cloud_cover"].tolist() == approx(100 * expected((positions[:, 0], east)), abs=0.2)


def write_grib(path, *fields, **shared):
    """Each field is its value and its keys, on a grid of 5 by 5 degrees about the sites."""
    grid = {"Ni": 6, "Nj": 6, "dataDate": 20240601, "dataTime": 0}
    for axis, first, last, letter in (("latitude", 50, 45, "j"), ("longitude", 9, 14, "i")):
        grid |= {f"{axis}OfFirstGridPointInDegrees": first, f"{axis}OfLastGridPointInDegrees": last}
        grid[f"{letter}DirectionIncrementInDegrees"] = 1
    with open(path, "wb") as file:
        for value, keys in fields:
            handle = eccodes.codes_grib_new_from_samples("regular_ll_sfc_grib2")
            for key, setting in (grid | shared | keys).items():
                eccodes.codes_set(handle, key, setting)
            eccodes.codes_set_values(handle, np.zeros(36) + np.ravel(value))
            eccodes.codes_write(handle, file)
            eccodes.codes_release(handle)
    return path


def total(category, number, first, last, how="accum"):
    keys = {"productDefinitionTemplateNumber": 8, "parameterCategory": category, "parameterNumber": number}
    return keys | {"stepType": how, "stepRange": f"{first}-{last}"}


def test_gfs_rain_and_sun_come_apart_from_buckets_that_span_files(desk):
    (desk.folder / "gfs").mkdir()
    (desk.folder / "gfs/gfs.t00z.pgrb2.0p25.f003.idx").write_text("1:0:d=2024060100:APCP:surface")
    for end, bucket, since_start, sun in ((3, 1, 1, 100), (6, 3, 3, 200), (9, 4, 7, 500), (12, 4, 7, 600)):
        start = (end - 1) // 6 * 6
        fields = [(bucket, total(1, 8, start, end)), (since_start, total(1, 8, 0, end))]
        fields += [(sun, total(4, 192, start, end, "avg")), (283.15 + end, {"shortName": "2t", "step": end})]
        write_grib(desk.folder / f"gfs/gfs.t00z.pgrb2.0p25.f{end:03}", *fields, centre="kwbc")
    for pattern in ("gfs", "gfs/gfs.*"):
        rows = desk.load(desk.folder / pattern, timezone="Europe/Berlin")["north"]
        assert rows["time"].str[-5:].tolist() == ["01:00", "04:00", "07:00", "10:00", "13:00"]
        assert (set(rows["issued"]), set(rows["hours"])) == ({"2024-06-01 07:00"}, {3})
        assert rows["precipitation"][:4].tolist() == approx([1, 2, 4, 0])
        assert rows["solar_radiation"][:4].tolist() == approx([100, 300, 500, 700])
        assert rows["temperature"][1:].tolist() == approx([13, 16, 19, 22], abs=1e-3)


def test_ecmwfs_metres_of_rain_and_dew_points_and_camss_densities_are_converted(desk):
    ozone = {"productDefinitionTemplateNumber": 40, "parameterCategory": 20, "parameterNumber": 0}
    fields = [
        (0.002, {"paramId": 228, "stepRange": "0-1"}),
        (293.15, {"shortName": "2t"}),
        (283.15, {"shortName": "2d"}),
    ]
    fields += [
        (8e-8, ozone | {"constituentType": 0}),
        (250, {"typeOfLevel": "isobaricInhPa", "shortName": "t"}),
    ]
    row = desk.load(write_grib(desk.folder / "ifs.grib2", *fields), standard="eu", **UTC)["north"].iloc[0]
    expected = {"precipitation": 2, "temperature": 20, "humidity": 52.5, "o3": 80}
    assert row[list(expected)].to_dict() == approx(expected, rel=2e-3)


def test_executors_sample_a_grid(desk, cluster):
    settings = load_settings(outlook=[write_grib(desk.folder / "a.grib2", (290, {"shortName": "2t"}))], **UTC)
    outlooks = read_outlooks(cluster, desk.network(settings), str(desk.folder / "o"), settings)
    assert outlooks.load(["south"])["south"]["temperature"].tolist() == approx([16.85], abs=1e-3)


def test_a_point_with_no_value_is_left_out(desk):
    values = np.full((6, 6), 290.0)
    values[2, 3] = 9999
    path = write_grib(desk.folder / "a.grib2", (values, {"shortName": "2t", "bitmapPresent": 1}))
    assert desk.load(path, **UTC)["north"]["temperature"].tolist() == approx([16.85], abs=1e-3)


def test_a_grid_that_cannot_serve_is_named_with_its_fault(desk, monkeypatch):
    def fault(path):
        with pytest.raises(InputError, match=path.name) as raised:
            desk.load(path, **UTC)
        return str(raised.value)

    good = write_grib(desk.folder / "good.grib2", (290, {"shortName": "2t"}), (280, {"shortName": "2d"}))
    (cut := desk.folder / "cut.grib2").write_bytes(good.read_bytes()[:-20])
    assert "cannot be read as GRIB" in fault(cut)
    (cut := desk.folder / "cut.nc").write_bytes(b"\x89HDF\r\n")
    assert "cannot be read" in fault(cut)
    assert "none of the surface fields" in fault(
        write_grib(desk.folder / "a.grib2", (1, {"shortName": "cape"}))
    )
    lone = write_grib(desk.folder / "u.grib2", (1, {"shortName": "10u", "uvRelativeToGrid": 1}))
    assert "both components" in fault(lone)
    desk.sites = {"far": (51.5, 11), "opposite": (-48, -169)}
    assert "none of the sites lies" in fault(good)
    desk.sites = {"nowhere": ("", "")}
    assert "needs the sites' `latitude`" in fault(good)
    desk.sites = {"north": (48, 11)}
    monkeypatch.delitem(sys.modules, "airspark.readers.grids.grib")
    monkeypatch.setitem(sys.modules, "eccodes", None)
    assert "install airspark[grids]" in fault(good)


def regular(**variables):
    return xr.Dataset(variables, {"latitude": np.linspace(50, 45, 6), "longitude": np.linspace(9, 14, 6)})


def load(desk, data, **settings):
    data.to_netcdf(desk.folder / "model.nc")
    return desk.load(desk.folder / "model.nc", **UTC | settings)


def test_netcdf_with_several_runs_and_their_steps_as_the_copernicus_stores_give_it(desk):
    dims, shape = ("forecast_period", "forecast_reference_time", "latitude", "longitude"), (3, 2, 6, 6)
    slope = 280 + np.linspace(50, 45, 6)[:, None] - 2 * np.linspace(9, 14, 6) + np.zeros(shape)
    data = regular(
        t2m=(dims, slope, {"units": "K"}),
        tp=(dims, np.array([0, 0.001, 0.004])[:, None, None, None] + np.zeros(shape), {"units": "m"}),
        go3=(("model_level", *dims), np.full((1, *shape), 8.2856e-8), {"units": "kg kg**-1"}),
    ).assign_coords(
        forecast_period=pd.to_timedelta([0, 6, 12], "h"),
        forecast_reference_time=pd.to_datetime(["2024-06-01 00:00", "2024-06-01 12:00"]),
    )
    rows = load(desk, data, outlook_delay=2)["north"]
    assert rows["issued"].tolist() == ["2024-06-01 02:00"] * 3 + ["2024-06-01 14:00"] * 3
    assert rows["time"].str[-5:].tolist() == ["00:00", "06:00", "12:00", "12:00", "18:00", "00:00"]
    assert rows["temperature"].tolist() == approx([6.85 + 48.2 - 2 * 11.6] * 6, abs=0.02)
    assert rows["precipitation"].tolist() == approx([1, 3, np.nan] * 2, nan_ok=True)
    assert rows["o3"].tolist() == approx([0.05] * 6, rel=1e-3)


def test_cf_netcdf_on_a_projected_grid_has_its_winds_turned_and_its_rain_by_step(desk):
    # A polar stereographic grid about Greenwich: at 11.6 E, its y axis points 11.6 degrees east of north.
    x, y = np.meshgrid(np.linspace(0.11, 0.2, 10), np.linspace(-0.82, -0.7, 13))
    latitude, longitude = 90 - 2 * np.degrees(np.arctan(np.hypot(x, y) / 2)), np.degrees(np.arctan2(x, -y))

    def field(value, standard_name, units, **more):
        values = np.zeros((2, *x.shape)) + np.reshape(value, (-1, 1, 1))
        return ("time", "y", "x"), values, {"standard_name": standard_name, "units": units, **more}

    data = xr.Dataset(
        {
            "U": field(0, "x_wind", "m s-1"),
            "V": field(10, "y_wind", "m s-1"),
            "RAIN": field([5, 2], "precipitation_amount", "kg m-2", cell_methods="time: sum"),
            "run": ((), np.datetime64("2024-06-01", "ns"), {"standard_name": "forecast_reference_time"}),
        },
        {"time": pd.date_range("2024-06-01 01:00", periods=2, freq="h")}
        | {"lat": (("y", "x"), latitude), "lon": (("y", "x"), longitude)},
    )
    rows = load(desk, data)["north"]
    assert rows["precipitation"][:2].tolist() == [5, 2]
    turn = np.radians(11.6)
    assert rows.loc[1, ["west_wind", "south_wind", "wind_speed"]].tolist() == approx(
        [10 * np.sin(turn), 10 * np.cos(turn), 10], abs=0.02
    )


def test_camss_european_netcdf_names_its_run_in_words_and_one_that_does_not_is_refused(desk):
    values = np.array([12.0, 3])[None, :, None, None] + np.zeros((2, 2, 6, 6))
    data = regular(pm2p5_conc=(("time", "level", "latitude", "longitude"), values, {"units": "µg/m3"}))
    data = data.assign_coords(level=("level", [0, 500], {"units": "m"}))
    hours = "time", [24.0, 25.0], {"units": "hours", "long_name": "FORECAST time from 20240601"}
    rows = load(desk, data.assign_coords(time=hours))["south"]
    assert rows.iloc[0].tolist() == ["2024-06-01 10:00", "2024-06-02 00:00", 1, 12]
    with pytest.raises(InputError, match="forecast_reference_time"):
        load(desk, data.assign_coords(time=pd.date_range("2024-06-01", periods=2)))


@pytest.mark.parametrize("about", [{"FORECAST": "Europe, 20240601-20240607+[24H_36H]"}, {}])
def test_each_day_of_a_long_cams_file_is_its_own_run(desk, about):
    hours = "time", np.arange(24.0, 192, 12), {"units": "hours", "long_name": "FORECAST time from 20240601"}
    data = regular(pm10_conc=(("time", "latitude", "longitude"), np.ones((14, 6, 6)), {"units": "µg/m3"}))
    rows = load(desk, data.assign_coords(time=hours).assign_attrs(about))["south"]
    assert rows["issued"].tolist() == [f"2024-06-0{day} 10:00" for day in range(1, 8) for _ in "ab"]
    assert rows["time"].iloc[-1] == "2024-06-08 12:00"


def test_camss_analysis_is_no_outlook(desk, data_dir):
    desk.sites = {"jaen": (38.15, -2.8)}
    with pytest.raises(InputError, match="is an analysis"):
        desk.load(data_dir / "formats/grids/cams-europe-analysis.nc", **UTC)


def test_only_the_total_of_gefss_aerosols_is_read(desk, data_dir):
    desk.sites = {"johannesburg": (-26.25, 27.8775)}  # on a point of the grid
    [row] = desk.load(data_dir / "formats/grids/gefs-aerosols.grib2", **UTC)["johannesburg"].itertuples()
    assert row.pm25 == approx(31.5, abs=0.1)
    assert row.pm10 > row.pm25


@pytest.mark.parametrize(
    ("name", "levels", "about", "expected"),
    [
        ("isobaricInhPa", 500, {"units": "hPa"}, None),
        ("z", 500, {"units": "hPa", "positive": "down"}, None),
        ("height", 3000, {"units": "m"}, None),
        ("height", 2, {"units": "m"}, 10),
        ("hybrid", 1, {}, None),
        ("model_level", [1], {}, None),
        ("model_level", [1, 137], {}, 20),
        ("model_level_number", [1, 2], {"positive": "up"}, 10),
    ],
)
def test_a_netcdf_field_counts_only_at_the_ground(desk, name, levels, about, expected):
    dims = (name, "latitude", "longitude")
    values = 10.0 * np.arange(1, np.size(levels) + 1)[:, None, None] + np.zeros((6, 6))
    data = regular(pm10=(dims, values, {"units": "ug/m3"}), t2m=(dims[1:], values[0] + 280, {"units": "K"}))
    run = np.datetime64("2024-06-01", "ns")
    data = data.assign_coords({name: (name, np.ravel(levels), about), "time": run, "reftime": run})
    row = load(desk, data if np.ndim(levels) else data.squeeze(name))["north"].iloc[0]
    assert (row.get("pm10"), row["temperature"]) == approx((expected, 16.85))
