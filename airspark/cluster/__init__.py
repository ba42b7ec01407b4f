"""The Spark session, and how work is dealt to executors."""

import sys


def prefer_installed_pyspark() -> None:
    """Spark puts its own zipped copy first, which has no bytecode and is compiled anew by every process."""
    sys.path.sort(key=lambda entry: "/pyspark/python/lib/pyspark" in entry or "/pyspark/jars/" in entry)
