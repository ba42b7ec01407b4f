import os
import socket
import sys
import time
from datetime import date
from pathlib import Path

import pandas as pd
import pytest

from airspark.config import load_settings
from airspark.operations.commands import run
from airspark.simulation.network import Network
from airspark.simulation.write import write_network


class Example:
    """A small network and config, with the forecast that local mode gives for them."""

    end = date(2024, 12, 31)
    config_text = "horizons = 2\nmlp = { updates = 20000 }\n"

    def __init__(self, folder):
        self.inbox, self.config = folder / "inbox", folder / "airspark.toml"
        write_network(Network(6, 2, end=self.end, pollutants=("pm25",)), str(self.inbox))
        self.config.write_text(self.config_text)
        run([str(self.inbox)], load_settings(str(self.config), store=str(folder / "store")))
        self.forecast = pd.read_csv(folder / "store" / "forecast.csv")

    def assert_matches(self, forecast):
        assert self.forecast.vote.notna().all(), "the models should answer, not fallbacks"
        pd.testing.assert_frame_equal(pd.read_csv(forecast), self.forecast, check_exact=True)


@pytest.fixture(scope="session")
def example(cluster, tmp_path_factory):
    return Example(tmp_path_factory.mktemp("example"))


@pytest.fixture(scope="session")
def checkout():
    return Path(__file__).parents[2]


@pytest.fixture(scope="session")
def environment():
    """For a new process: this Python's commands first, and every Spark port on loopback."""
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    return os.environ | {"PATH": path, "PYSPARK_PYTHON": sys.executable, "SPARK_LOCAL_IP": "127.0.0.1"}


@pytest.fixture(scope="session")
def free_port():
    def find():
        with socket.create_server(("127.0.0.1", 0)) as server:
            return server.getsockname()[1]

    return find


@pytest.fixture(scope="session")
def wait_until():
    def wait(condition, seconds=180):
        deadline = time.monotonic() + seconds
        while not condition():
            assert time.monotonic() < deadline, "timed out"
            time.sleep(0.05)

    return wait
