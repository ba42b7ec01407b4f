"""Forecasts between the monitors: kriging against a Gaussian process, the users' files, and one night."""

import json

import numpy as np
import pandas as pd
import pytest
import shapely
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import ConstantKernel, Matern
from sklearn.metrics.pairwise import haversine_distances

from airspark.config import load_settings
from airspark.errors import InputError
from airspark.ingest.clock import Period
from airspark.models.kriging import Kriging, Variogram, _in_space, learn_variogram
from airspark.operations.export import open_table
from airspark.operations.override import override
from airspark.readers.geography import read_geography
from airspark.readers.sites import Site
from airspark.spark.backtest import backtest_files

SITES = pd.DataFrame({"site": [*"abc"], "latitude": [52.1, 52.2, 52.6], "longitude": 21.0})
SITES["area"] = ["EPA's", "Mine", "EPA's"]
BOW_TIE = shapely.Polygon([(20, 52), (22, 53), (22, 52), (20, 53)])


def collection(*features):
    """GeoJSON of pairs of properties and shapes."""
    listed = [
        {"properties": given, "geometry": shape and shape.__geo_interface__} for given, shape in features
    ]
    return json.dumps({"type": "FeatureCollection", "features": listed})


def named(shape):
    return collection(({"name": "A"}, shape))


def read(folder, listed=None, **contents):
    paths = {name: folder / {"places": "towns.csv", "boundaries": "areas.geojson"}[name] for name in contents}
    for name, path in paths.items():
        path.write_text(contents[name], encoding="utf-8-sig")
    return read_geography(load_settings(**paths), SITES, listed or {})


def test_kriging_is_a_gaussian_process_with_an_unknown_mean():
    sites, places = np.array([[0, 179.5], [0.1, -179.4], [0.9, 180]]), np.array([[0.3, 179.9], [0, 179.5]])
    kernel = 0.65 * Matern(500, nu=0.5) + 0.175 * (Matern(0.3, nu=0.5) + Matern(15, nu=0.5))
    process = GaussianProcessRegressor(kernel + ConstantKernel(1e5), optimizer=None)
    values = np.array([1.0, 2.0, 4.0])
    mean, deviation = process.fit(_in_space(sites), values).predict(_in_space(places), return_std=True)
    kriging = Kriging(Variogram(500, 0.35), places, sites)
    np.testing.assert_allclose(kriging.estimate(values[:, None])[:, 0], mean, atol=2e-3)
    np.testing.assert_allclose(kriging.variance, deviation**2, atol=2e-3)
    km = 6371 * haversine_distances(np.radians(places), np.radians(sites))
    np.testing.assert_allclose(kriging.km, np.sort(km), atol=0.01)


def test_a_network_teaches_its_own_nugget_error_and_reach():
    random = np.random.default_rng(0)
    positions = random.uniform(0, 4, (60, 2))
    km = 6371 * haversine_distances(np.radians(positions))

    def learned(range_km, noise):
        field = np.linalg.cholesky(np.exp(-km / range_km)) @ random.normal(size=(60, 300))
        return learn_variogram(positions, field + noise * random.normal(size=field.shape))

    smooth, noisy, patchy = learned(600, 0), learned(600, 0.7), learned(120, 0)
    assert smooth.nugget < noisy.nugget and smooth.error < noisy.error
    assert smooth.reach_km == 300 and 70 < patchy.reach_km < 130  # exp(-96 / 120) is 0.45
    assert learn_variogram(positions, np.full((60, 300), np.nan)) == Variogram()


def test_polygons_give_areas_unless_the_user_did(tmp_path):
    found = read(
        tmp_path,
        {"b": Site(area="Mine", kind="Urban Traffic")},
        boundaries=collection(
            ({"NAME_1": "Łódź"}, shapely.box(20.9, 52, 21.1, 52.3)),
            ({"name": "007", "area": 1.5}, shapely.box(20, 51, 22, 52.5)),
        ),
        places="Place;Lat;Lon;Area\n001;52,1;21;\n002;51,5;21;\nNA;52,1;21;Own\n004;53;21;\n",
    )
    assert list(found["sites"].area) == ["Łódź", "Mine", "EPA's"]
    assert found["background"] == ["a", "c"]
    assert list(found["places"].area) == ["Łódź", "007", "Own", ""]
    assert list(found["places"].name) == ["001", "002", "NA", "004"]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("places", "town,x,y\na,1,2\n", "columns place, latitude and longitude"),
        ("places", "place,latitude,longitude\na,21,52\n", "seem to be swapped"),
        ("places", "place,latitude,longitude\na,5790000,500000\n", "line 2.*projected"),
        ("places", "place,latitude,longitude\na,52,\n", "line 2.*no position"),
        ("places", "place,latitude,longitude\na,52,21\na,52,20\n", "line 3.*own id"),
        ("boundaries", "PK not json", "not GeoJSON"),
        ("boundaries", collection(), "not GeoJSON"),
        ("boundaries", collection(({"id": 1}, BOW_TIE)), "needs the property `name`, but one has id"),
        ("boundaries", named(None), "not a Polygon"),
        ("boundaries", named(shapely.Point(21, 52)), "not a Polygon"),
        ("boundaries", named(BOW_TIE), "'A' is not valid: Self-intersection"),
        ("boundaries", named(shapely.box(52, 20, 53, 22)), "seem to be swapped"),
        ("boundaries", named(shapely.box(4e5, 5e6, 5e5, 6e6)), "projected"),
    ],
)
def test_a_bad_file_is_named_with_its_fault(tmp_path, name, content, message):
    with pytest.raises(InputError, match=rf"(towns.csv|areas.geojson).*{message}"):
        read(tmp_path, **{name: content})


def with_geography(agency):
    """A place at a background site, one at a traffic site, one in an area with no monitor and one far off."""
    sites = agency.network.drop_duplicates("site")[["latitude", "longitude"]].to_numpy()
    (south, west), (north, east) = sites.min(axis=0) - 0.05, sites.max(axis=0) + 0.05
    places = pd.DataFrame([*sites[:2], (north + 0.05, east - 0.1), (north + 9, east)], columns=["lat", "lon"])
    places.assign(place=["007", "kerb", "hill", "far"], name=["", "", "=1+1<i>", ""]).to_csv(
        agency.folder / "towns.csv", index=False
    )
    areas = {
        "Plain": shapely.box(west, south, east, north),
        "Hills": shapely.box(west, north, east, north + 1),
    }
    (agency.folder / "areas.json").write_text(collection(*(({"name": n}, a) for n, a in areas.items())))
    (agency.folder / "sites.csv").write_text("site,type\nsimulated-0002,traffic\n")
    files = {"places": "towns.csv", "boundaries": "areas.json", "sites": "sites.csv"}
    return {name: str(agency.folder / file) for name, file in files.items()}


def test_a_night_with_places_and_boundaries(established):
    store = established.store
    established.deliver("tonight.csv", established.rows_of(1))
    assert established.night(1, **with_geography(established))["status"] == 0
    places, sites = pd.read_csv(store / "places.csv", dtype={"place": str}), established.forecast
    at, amounts = dict(list(places.groupby("place"))), ["forecast", "lower", "upper"]
    np.testing.assert_allclose(at["007"][amounts], sites[sites.site == "simulated-0001"][amounts], rtol=0.01)
    assert (at["kerb"].nearest_km > 1).all()
    assert at["far"][[*amounts, "probability", "category"]].isna().all(axis=None)
    assert at["far"].reason.str.startswith("too far").all() and at["hill"].reason.isna().all()
    assert set(sites.area) == {"Plain"} and set(at["hill"].name) == {"'=1+1<i>"}

    bulletin = pd.read_csv(store / "bulletin.csv")
    assert list(bulletin.estimated) == list(bulletin.area == "Hills") == [True, True, False, False]
    assert list(bulletin.aqi[:2]) == list(at["hill"].aqi)
    assert list(bulletin.alert) == list(bulletin.probability >= bulletin.alert_cut)
    assert all("1+1<i>" not in (store / page).read_text() for page in ("report.html", "public.html"))

    features = json.loads((store / "surface.geojson").read_text())["features"]
    shapes = [(shapely.geometry.shape(each["geometry"]), each["properties"]) for each in features]
    for row in at["hill"].itertuples():
        over = [said for shape, said in shapes if shapely.contains_xy(shape, row.longitude, row.latitude)]
        assert [said["category"] for said in over if said["date"] == row.date] == [row.category]
    assert open_table("places", established.settings()).piece(0)["place"].to_pylist() == list(places.place)

    override(established.settings(), "Hills", established.day(2), "Ann", "Smoke", category="Hazardous")
    first = pd.read_csv(store / "bulletin.csv").iloc[0]
    assert (first.area, first.category, first.estimated) == ("Hills", "Hazardous", True)

    established.deliver("later.csv", established.rows_of(2))
    established.night(2)
    assert pd.read_csv(store / "places.csv").empty
    assert json.loads((store / "surface.geojson").read_text())["features"] == []


@pytest.mark.parametrize("is_nearest", [True, False])
def test_a_place_has_the_cuts_of_its_nearest_monitor(established, is_nearest):
    geography, rows = with_geography(established), established.rows_of(1)
    hill = pd.read_csv(geography["places"]).query("place == 'hill'")[["lat", "lon"]]
    background = rows[rows.site != "simulated-0002"]
    distances = haversine_distances(np.radians(hill), np.radians(background[["latitude", "longitude"]]))
    smoky = background.site.iloc[distances.argmin() if is_nearest else distances.argmax()]
    established.deliver("tonight.csv", rows.assign(pm25=rows.pm25.mask(rows.site == smoky, 70)))
    established.night(1, **geography)
    cuts = pd.read_csv(established.store / "bulletin.csv").groupby("area").alert_cut.agg(set)
    assert cuts["Plain"] == {0.2} and (cuts["Hills"] == {0.2}) == is_nearest


def test_later_readings_do_not_reach_a_backtests_places(agency):
    settings, tables = agency.settings(**with_geography(agency)), []
    for name, factor in (("plain", 1), ("changed", np.random.default_rng(0).uniform(1, 3, 120))):
        rows = agency.history(20).copy()
        rows.loc[rows.date > agency.day(0), "pm25"] *= factor
        period = Period.parse(str(agency.day(0)), str(agency.day(1)))
        backtest_files([agency.deliver("all.csv", rows)], period, settings, str(agency.folder / name))
        tables.append(pd.read_csv(agency.folder / name / "places.csv"))
    pd.testing.assert_frame_equal(*tables)
    assert tables[0].forecast.notna().sum() == 9
