from types import SimpleNamespace

import pytest
from pyspark import TaskContext

from airspark.cluster.dispatch import Cluster, pack
from airspark.errors import InputError


def test_a_costly_group_gets_a_task_to_itself():
    tasks = pack([1] * 50 + [50], 2)
    assert tasks.count(tasks[-1]) == 1


def test_groups_land_in_the_planned_tasks(cluster):
    costs = [9, 1, 1, 5, 3, 3, 2]
    landed = Cluster(cluster.spark, tasks=3).map(lambda _: TaskContext.get().partitionId(), costs, costs)
    assert landed == pack(costs, 3)


def test_an_input_error_in_a_task_reaches_the_driver_as_itself(cluster):
    def refuse(name):
        raise InputError(f"{name} is bad")

    with pytest.raises(InputError, match=r"^a\.csv is bad$"):
        cluster.map(refuse, ["a.csv", "b.csv"])


@pytest.mark.parametrize(
    ("given", "cores"),
    [
        ({}, 64),
        ({"dynamicAllocation.maxExecutors": "5", "executor.cores": "4"}, 20),
        ({"dynamicAllocation.enabled": "false"}, 2),
        ({"default.parallelism": "2"}, 2),
    ],
)
def test_dynamic_allocation_gets_tasks_for_executors_that_have_not_started(given, cores):
    conf = {f"spark.{name}": text for name, text in ({"dynamicAllocation.enabled": "true"} | given).items()}
    spark = SimpleNamespace(conf=conf, sparkContext=SimpleNamespace(master="yarn", defaultParallelism=2))
    assert Cluster(spark).cores == cores
