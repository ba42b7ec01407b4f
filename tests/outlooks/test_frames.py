import pandas as pd
import pyarrow as pa
import pytest
from pandas.testing import assert_frame_equal

from airspark import api
from airspark.config import load_settings
from airspark.errors import InputError
from airspark.ingest.frames import outlooks_from_frame

ROWS = pd.DataFrame(
    {
        "site": ["north", "north", "south", "elsewhere"],
        "issued": pd.Timestamp("2024-06-01 09:00"),
        "time": pd.to_datetime(
            ["2024-06-02 00:00", "2024-06-02 03:00", "2024-06-02 06:00", "2024-06-02 00:00"]
        ),
        "temperature": [9.5, 8, 11, 12],
    }
)


@pytest.mark.parametrize("kind", ["spark", "pandas", "arrow"])
def test_a_table_in_memory_gives_what_its_file_does(desk, cluster, kind):
    convert = {"spark": cluster.spark.createDataFrame, "pandas": pd.DataFrame, "arrow": pa.table}[kind]
    settings, expected = load_settings(), desk.load(desk.write(ROWS))
    outlooks = outlooks_from_frame(
        cluster, convert(ROWS), desk.network(settings), str(desk.folder / "o"), settings
    )
    for site, rows in expected.items():
        assert_frame_equal(desk.dated(outlooks.load([site])[site]), rows)


def test_the_api_refuses_a_dataframe_that_matches_no_site(cluster, tmp_path):
    readings = cluster.spark.createDataFrame(
        [("a", "2024-06-01", 5.0)], "site string, date string, pm25 double"
    )
    with pytest.raises(InputError, match="the outlook's DataFrame: none of its sites"):
        api.train(readings, str(tmp_path), outlook=ROWS)
