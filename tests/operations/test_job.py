import subprocess
import sys

import pytest

from airspark.cluster.mapper import DRIVER_COST, LocalExecutor, Workers
from airspark.config import Settings
from airspark.operations.job import start
from airspark.readers.settings import Affects

WITH_NO_SESSION = """
import sys
from airspark.cluster.mapper import Workers
import airspark.operations.override
with Workers() as workers:
    done = workers.mapper(100_000_000).map(abs, [-1])
    print(workers.has_session, done, {"pyspark", "numba"} & set(sys.modules))
"""


def test_small_work_and_overrides_import_neither_spark_nor_the_kernels():
    assert subprocess.check_output([sys.executable, "-c", WITH_NO_SESSION], text=True) == "False [1] set()\n"


def test_large_work_goes_to_the_callers_session_which_keeps_running(cluster):
    with Workers(spark=cluster.spark) as workers:
        assert isinstance(workers.mapper(DRIVER_COST), LocalExecutor)
        assert workers.mapper(DRIVER_COST + 1).spark is cluster.spark
    assert cluster.spark.range(2).count() == 2


def test_a_job_with_a_session_forecasts_in_spark_however_small_its_network(cluster, tmp_path):
    with start("nightly", Settings(store=str(tmp_path)), spark=cluster.spark) as job:
        job.transaction.commit()
        assert job.workers.forecaster(monitors=1).spark is cluster.spark


@pytest.mark.parametrize("what", list(Affects.EVERYTHING))
def test_a_setting_that_declares_nothing_affects_everything(what):
    class Later(Settings):
        new: int = 0

    assert Later(new=1).digest(what) != Later().digest(what)
    assert Later(quantiles=[0.5]).digest(what) == Later().digest(what)
    assert "new" not in Later.affecting(Affects.ONE_CALL)


def test_the_digest_of_the_parsing_settings_is_the_one_that_earlier_stores_hold():
    """With another, every file would be parsed again after an upgrade."""
    assert Settings().digest(Affects.PARSING) == "f9b87718d43a"
