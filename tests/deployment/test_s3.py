import io
import json
import os
import subprocess
from datetime import timedelta

import fsspec
import pytest
from moto.server import ThreadedMotoServer

from airspark.errors import BusyError
from airspark.store.transaction import Leases


@pytest.fixture
def s3(monkeypatch):
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    endpoint = f"http://127.0.0.1:{server.get_host_and_port()[1]}"
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    variables = {
        "FSSPEC_S3_ENDPOINT_URL": endpoint,
        "AWS_ENDPOINT_URL": endpoint,
        "AWS_ACCESS_KEY_ID": "test",
        "AWS_SECRET_ACCESS_KEY": "test",
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        "no_proxy": "127.0.0.1",
    }
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    filesystem = fsspec.filesystem("s3", endpoint_url=endpoint, use_listings_cache=False)
    filesystem.makedirs("air", exist_ok=True)
    yield filesystem, variables
    server.stop()


def test_two_nights_with_inputs_and_store_on_s3(s3, example, environment, tmp_path):
    filesystem, variables = s3
    filesystem.put(str(example.inbox), "air/inbox", recursive=True)
    config = tmp_path / "s3.toml"
    config.write_text(
        f'inputs = ["s3://air/inbox"]\nstore = "s3://air/store"\ntimezone = "UTC"\n{example.config_text}'
    )

    def night(day):
        command = ["airspark", "nightly", "--config", config, "--as-of", str(day)]
        inherited = {name: value for name, value in environment.items() if not name.startswith("AWS_")}
        done = subprocess.run(
            command, env=inherited | variables, cwd=tmp_path, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr
        return json.loads(filesystem.cat("air/store/summary.json"))

    night(example.end - timedelta(1))
    summary = night(example.end)
    assert (summary["unchanged"], summary["parsed"], summary["serving"]) == (1, [], {"pm25": 2})
    example.assert_matches(io.BytesIO(filesystem.cat("air/store/forecast.csv")))
    assert len(filesystem.ls("air/store/published")) == len(filesystem.ls("air/store/scored")) == 1
    assert not [path for path in filesystem.find("air/store") if "scratch" in path or path.endswith(".lease")]
    assert list(tmp_path.iterdir()) == [config]


def test_a_lease_on_s3_refuses_a_rival(s3):
    leases = Leases(s3[0], "air/leases")
    with leases.hold("work", "first"), pytest.raises(BusyError), leases.hold("work", "second"):
        pass
