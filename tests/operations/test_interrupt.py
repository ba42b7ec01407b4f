import os
import signal
import subprocess
import sys

# The task interrupts its driver, so that the signal comes while Spark is at work.
PROGRAM = """
import os, signal, sys, time
from airspark.cli import main
from airspark.operations import commands

def train(job, *_):
    driver = os.getpid()
    job.cluster.map(lambda _: (time.sleep(0.5), os.kill(driver, signal.SIGINT), time.sleep(30)), [0])

commands.train_candidate = train
main(sys.argv[1:])
"""


def test_ctrl_c_during_training_ends_the_night_with_no_traceback_and_publishes_nothing(feed):
    feed.deliver("history.csv", feed.history())
    done = subprocess.run(
        [sys.executable, "-c", PROGRAM, "nightly", "--config", feed.config, "--as-of", str(feed.day(0))],
        capture_output=True,
        text=True,
    )
    assert (done.returncode, "Traceback" in done.stderr) == (128 + signal.SIGINT, False)
    assert (len(feed.manifest.log), feed.manifest.published) == (1, None)
    assert not [name for name in os.listdir(feed.store) if name == "scratch" or name.endswith(".lease")]
