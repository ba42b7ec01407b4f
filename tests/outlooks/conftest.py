import json
from http.server import BaseHTTPRequestHandler, HTTPServer
from itertools import count
from threading import Thread
from typing import ClassVar
from urllib.parse import parse_qsl, urlsplit

import numpy as np
import pandas as pd
import pytest

from airspark.cluster.mapper import LocalExecutor
from airspark.config import load_settings
from airspark.errors import InputError
from airspark.ingest import clock, open_meteo
from airspark.ingest.outlooks import read_outlooks
from airspark.ingest.parse import read_files


class Desk:
    """Reads outlooks for a network of two sites, or of `sites`, with no Spark."""

    def __init__(self, folder):
        self.folder, self.numbers = folder, count()
        self.sites = {"north": (48.2, 11.6), "south": (47.1, 11.4)}

    def write(self, text, name=None):
        path = self.folder / (name or f"outlook-{next(self.numbers):03}.csv")
        path.write_text(text if isinstance(text, str) else text.to_csv(index=False))
        return str(path)

    def network(self, settings):
        rows = [f"{site},2024-01-01,5,{north},{east}\n" for site, (north, east) in self.sites.items()]
        path = self.write("site,date,pm25,latitude,longitude\n" + "".join(rows), "readings.csv")
        return read_files(LocalExecutor(), [path], str(self.folder / "scratch"), settings).network

    def outlooks(self, *paths, **changes):
        settings = load_settings(outlook=list(map(str, paths)), **changes)
        return read_outlooks(LocalExecutor(), self.network(settings), str(self.folder / "scratch"), settings)

    def load(self, *paths, **changes):
        """Each site's rows, with readable times."""
        outlooks = self.outlooks(*paths, **changes)
        for message in outlooks.failed.values():
            raise InputError(message)
        return {site: self.dated(rows) for site, rows in outlooks.load(self.sites).items()}

    def north(self, *texts, **changes):
        return self.load(*map(self.write, texts), **changes)["north"]

    @staticmethod
    def dated(rows):
        stamps = {name: pd.to_datetime(rows[name], unit="s") for name in ("issued", "time")}
        return rows.assign(**{name: times.dt.strftime("%Y-%m-%d %H:%M") for name, times in stamps.items()})


@pytest.fixture
def desk(tmp_path):
    return Desk(tmp_path)


class OpenMeteo(BaseHTTPRequestHandler):
    """Answers as the service does, with weather that is a function of the time, the place and the lead."""

    UNITS: ClassVar = {
        "temperature_2m": "°C",
        "dew_point_2m": "°C",
        "relative_humidity_2m": "%",
        "cloud_cover": "%",
    }
    UNITS |= {"surface_pressure": "hPa", "precipitation": "mm", "wind_speed_10m": "km/h"}
    UNITS |= {"wind_direction_10m": "°", "shortwave_radiation": "W/m²", "boundary_layer_height": "m"}
    UNITS |= dict.fromkeys(["pm10", "pm2_5", "ozone", "nitrogen_dioxide"], "μg/m³")
    UNITS |= dict.fromkeys(["sulphur_dioxide", "carbon_monoxide"], "μg/m³")

    def do_GET(self):
        server, url = self.server, urlsplit(self.path)
        query = dict(parse_qsl(url.query))
        server.asked.append({"path": url.path, "at": server.now, **query})
        if fault := server.fault(server.asked[-1]):
            return self.send(*fault)
        times = pd.date_range(query["start_date"], f"{query['end_date']} 23:00", freq="h")
        latitudes = [float(text) for text in query["latitude"].split(",")]
        replies = [self.place(url.path, query["hourly"].split(","), times, each) for each in latitudes]
        for number, reply in enumerate(replies[1:], 1):
            reply["location_id"] = number
        self.send(200, replies if len(replies) > 1 else replies[0])

    def place(self, path, names, times, latitude):
        hourly, units = {"time": list(times.strftime("%Y-%m-%dT%H:%M"))}, {"time": "iso8601"}
        for name in names:
            variable, _, lead = name.partition("_previous_day")
            values = self.server.weather(variable, times, latitude, int(lead or 0)) + np.zeros(len(times))
            if path == "/v1/archive":
                values[times > self.server.now - pd.Timedelta(days=5)] = np.nan
            hourly[name] = [None if np.isnan(value) else round(value, 1) for value in values.tolist()]
            units[name] = "undefined" if np.isnan(values).all() else self.UNITS[variable]
        about = {"latitude": latitude + 0.02, "utc_offset_seconds": 0, "timezone": "GMT", "elevation": 29.0}
        return about | {"hourly_units": units, "hourly": hourly}

    def send(self, status, body, headers=()):
        self.send_response(status)
        for header in headers:
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(body if isinstance(body, bytes) else json.dumps(body).encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def service(monkeypatch):
    """A server on this machine, with a clock, `now`, that the client shares and that its waits move."""
    server = HTTPServer(("127.0.0.1", 0), OpenMeteo)
    server.now, server.asked, server.fault = pd.Timestamp("2024-06-01 13:20"), [], lambda asked: None
    server.weather = lambda variable, times, latitude, lead: 18.0 + lead
    server.settings = {"source": "open-meteo", "url": f"http://127.0.0.1:{server.server_port}"}

    def wait(seconds):
        server.now += pd.Timedelta(seconds=round(seconds))

    monkeypatch.setattr(clock, "now", lambda: server.now.tz_localize("UTC").to_pydatetime())
    monkeypatch.setattr(open_meteo, "sleep", wait)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    yield server
    server.shutdown()
    server.server_close()
