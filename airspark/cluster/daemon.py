"""Spark's Python daemon for local runs: it imports once what each forked worker would import again."""

import gc
import runpy
import sys
from importlib import import_module

if __name__ == "__main__":
    # Spark puts its own zipped copy first, which has no bytecode and is compiled anew by every process.
    sys.path.sort(key=lambda entry: entry.endswith((".zip", ".jar")))
    gc.disable()
    for module in (
        "pyspark.worker",
        "airspark.spark.train",
        "airspark.spark.forecast",
    ):
        import_module(module)
    gc.freeze()  # A worker collects garbage after every task.
    gc.enable()
    runpy.run_module("pyspark.daemon", run_name="__main__")
