"""Nightly air-quality forecasts on Spark."""

__version__ = "0.3.0"
