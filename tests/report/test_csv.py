import csv
import io
from datetime import date

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from airspark.store.csv import csv_bytes


def cells(text, dtype=object):
    written = csv_bytes(pd.DataFrame({"site": pd.Series([text], dtype=dtype), "value": -1.5}))
    return list(csv.reader(io.StringIO(written.decode(), newline="")))[1]


def test_values_are_spelled_plainly():
    frame = pd.DataFrame(
        {
            "site": ["007", None],
            "date": pd.to_datetime(["2020-01-02", "2020-12-31"]),
            "issued": [date(2020, 1, 1), date(2020, 12, 30)],
            "value": np.array([0.1, np.nan], "float32"),
            "aqi": [101.0, np.nan],
            "alert": [True, False],
        },
        index=[5, 3],
    )
    assert csv_bytes(frame).decode().splitlines() == [
        "site,date,issued,value,aqi,alert",
        "007,2020-01-02,2020-01-01,0.1,101,true",
        ",2020-12-31,2020-12-30,,,false",
    ]


@pytest.mark.parametrize("dtype", [object, "category", "string[pyarrow]"])
@pytest.mark.parametrize("text", ["=1+1", "+A1", "-2+3", "@SUM(A1)", "\t=1", " =1", '=LINK("a","b")'])
def test_a_formula_stays_text(text, dtype):
    assert cells(text, dtype) == ["'" + text, "-1.5"]


@pytest.mark.parametrize("text", ["007", "-5", "a=b", "Peña, north", 'the "old" mast', "two\nlines", "北京"])
def test_other_text_survives_unchanged(text):
    assert cells(text) == [text, "-1.5"]


def test_pieces_join_into_one_file():
    table = pa.table({"site": ["a", "b"], "n": [1, 2]})
    assert csv_bytes(table[:0]) + csv_bytes(table, header=False) == b"site,n\na,1\nb,2\n"
