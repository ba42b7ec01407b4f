"""Spark's Python daemon for local runs: it imports once what each forked worker would import again."""

import gc
import runpy
from importlib import import_module

from airspark.cluster import prefer_installed_pyspark

if __name__ == "__main__":
    prefer_installed_pyspark()
    gc.disable()
    for module in ("pyspark.worker", "airspark.spark.train", "airspark.spark.forecast"):
        import_module(module)
    gc.freeze()  # A worker collects garbage after every task.
    gc.enable()
    runpy.run_module("pyspark.daemon", run_name="__main__")
