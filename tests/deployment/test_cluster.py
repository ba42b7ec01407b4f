"""The compose file's own commands, run as processes on 127.0.0.1, or inside compose itself."""

import os
import re
import shlex
import signal
import subprocess
from contextlib import suppress

import psutil
import pytest
import yaml

COMPOSE_MASTER = os.environ.get("AIRSPARK_TEST_MASTER")
UNWRITABLE_HOME = "/dev/null/home"  # Unlike a folder's permissions, this stops root too.


class Standalone:
    def __init__(self, checkout, folder, environment, ports):
        self.checkout, self.folder, self.processes = checkout, folder, {}
        self.services = yaml.safe_load((checkout / "docker-compose.yml").read_text())["services"]
        self.environment = os.environ if COMPOSE_MASTER else environment
        self.environment = self.environment | {"HOME": UNWRITABLE_HOME, "TMPDIR": str(folder)}
        # These JVMs end too soon to repay the optimising compiler.
        self.environment["JAVA_TOOL_OPTIONS"] = "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC"
        for name in ("XDG_CACHE_HOME", "NUMBA_CACHE_DIR"):
            self.environment.pop(name, None)
        self.words = {
            "spark://master:7077": COMPOSE_MASTER or f"spark://127.0.0.1:{ports[0]}",
            "master": "127.0.0.1",
            "7077": str(ports[0]),
            "8080": str(ports[1]),
            "dist/airspark.zip": str(folder / "airspark.zip"),
        }
        subprocess.run(["make", "dist", f"DIST={folder}"], cwd=checkout, check=True, capture_output=True)

    def start(self, name, *more, words=()):
        service = self.services[name]
        command = re.sub(r"\$\{\w+:-(.*?)}", r"\1", service["command"].replace("CORES:-2", "CORES:-1"))
        words = self.words | {"/tmp/spark-work": str(self.folder / name)} | dict(words)
        with open(self.folder / f"{name}.log", "w") as log:
            self.processes[name] = subprocess.Popen(
                [*(words.get(word, word) for word in shlex.split(command)), *more],
                cwd=self.checkout,
                env=self.environment | service.get("environment", {}),
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        return self.processes[name]

    def submit(self, example, store):
        words = {"/inbox": str(example.inbox), "/data/job": str(store)}
        # The job's own --master must lose to spark-submit's.
        return self.start("job", "--config", str(example.config), "--master", "nonsense", words=words)

    def log(self, name):
        return (self.folder / f"{name}.log").read_text()

    def kill(self, name):
        """As when its machine dies: the worker, its executor and their Python processes."""
        process = self.processes.pop(name)
        with suppress(psutil.NoSuchProcess):
            for each in [psutil.Process(process.pid), *psutil.Process(process.pid).children(recursive=True)]:
                with suppress(psutil.NoSuchProcess):
                    each.send_signal(signal.SIGKILL)
        process.wait()


@pytest.fixture(scope="module")
def standalone(checkout, tmp_path_factory, environment, free_port, wait_until):
    cluster = Standalone(
        checkout, tmp_path_factory.mktemp("cluster"), environment, (free_port(), free_port())
    )
    try:
        if not COMPOSE_MASTER:
            cluster.start("master")
            wait_until(lambda: "ALIVE" in cluster.log("master"))
            cluster.start("worker-1")
            cluster.start("worker-2")
            wait_until(lambda: cluster.log("master").count("Registering worker") == 2)
        yield cluster
    finally:
        for name in [name for name, process in cluster.processes.items() if process.poll() is None]:
            cluster.kill(name)


def test_a_cluster_with_no_writable_home_forecasts_as_local_mode_does(standalone, example, tmp_path):
    assert standalone.submit(example, tmp_path).wait(600) == 0, standalone.log("job")
    example.assert_matches(tmp_path / "forecast.csv")
    for worker in () if COMPOSE_MASTER else ("worker-1", "worker-2"):
        assert any("Finished task" in log.read_text() for log in (standalone.folder / worker).rglob("stderr"))


@pytest.mark.slow
@pytest.mark.skipif(COMPOSE_MASTER is not None, reason="a container cannot kill its neighbour")
def test_a_worker_killed_in_training_changes_nothing(standalone, example, tmp_path, wait_until):
    job = standalone.submit(example, tmp_path)
    wait_until(lambda: "Training" in standalone.log("job") or job.poll() is not None)
    wait_until(lambda: is_running_a_task(standalone.folder / "worker-2") or job.poll() is not None)
    standalone.kill("worker-2")
    assert job.wait(600) == 0, standalone.log("job")
    assert "Lost executor" in standalone.log("job")
    example.assert_matches(tmp_path / "forecast.csv")


def is_running_a_task(work_folder):
    log = max(work_folder.rglob("stderr")).read_text()
    return log.count("Running task") > log.count("Finished task")
