from types import SimpleNamespace

import pytest

from airspark.errors import InputError
from airspark.operations.job import check_executors
from airspark.readers.sources import find_sources
from airspark.store.files import write_bytes

# A memory:// file exists in the driver's process alone, as a laptop's files do for a cluster.


@pytest.fixture
def remote(cluster):
    return SimpleNamespace(local=False, cores=2, map=cluster.map)


def test_a_store_that_only_the_driver_sees_is_named(remote):
    with pytest.raises(InputError, match="executors cannot see the store memory://store"):
        check_executors(remote, "memory://store/scratch/run", [])


def test_an_input_that_only_the_driver_sees_is_named(remote, tmp_path):
    write_bytes("memory://inbox/today.csv", b"site,date,pm25\n")
    with pytest.raises(InputError, match=r"executors cannot see the input .*today\.csv"):
        check_executors(remote, f"{tmp_path}/scratch/run", find_sources(["memory://inbox"]))
