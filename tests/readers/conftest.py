import io
import itertools

import pandas as pd
import pytest

from airspark.cluster.mapper import LocalExecutor
from airspark.config import Settings
from airspark.ingest.daily_values import write_daily
from airspark.ingest.parse import read_files


@pytest.fixture
def save(tmp_path):
    """Write lines, text or bytes to a file. Each is delivered later than the one before."""
    numbers = itertools.count(100)

    def write(content, name=None):
        path = tmp_path / "in" / (name or f"{next(numbers)}.csv")
        path.parent.mkdir(parents=True, exist_ok=True)
        text = content if isinstance(content, str | bytes) else "\n".join(content) + "\n"
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return str(path)

    return write


@pytest.fixture
def daily():
    """What `airspark daily` prints, as a table."""

    def run(*paths, settings=None, **options):
        out = io.StringIO()
        write_daily([str(path) for path in paths], settings or Settings(**options), out)
        return pd.read_csv(io.StringIO(out.getvalue()), dtype={"site": str}, keep_default_na=False)

    return run


@pytest.fixture
def values(daily):
    """Daily values by date, for files of one site and one pollutant."""

    def run(*paths, **options):
        table = daily(*paths, **options)
        assert not table["date"].duplicated().any()
        return dict(zip(table["date"], table["value"], strict=True))

    return run


@pytest.fixture
def read(tmp_path):
    def run(*paths, **options):
        return read_files(LocalExecutor(), paths, str(tmp_path / "parts"), Settings(**options))

    return run


@pytest.fixture
def hours():
    """Rows of the plain layout for one site, hour after hour."""

    def rows(cells, start="2024-03-20", site="A"):
        times = pd.date_range(start, periods=len(cells), freq="h")
        return [f"{site},{time:%Y-%m-%d %H:%M},{cell}" for time, cell in zip(times, cells, strict=True)]

    return rows
