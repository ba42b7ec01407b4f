from datetime import date

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from pytest import approx

from airspark.errors import InputError
from airspark.simulation.network import Network
from airspark.simulation.write import outlook_tables, simulate


def test_the_outlook_is_biased_and_its_errors_grow_with_the_lead():
    network = Network(2, 1)
    outlook = pa.concat_tables(outlook_tables(network)).to_pandas()
    pairs = outlook.merge(network.table().to_pandas(), on=["site", "time"], suffixes=("", " observed"))
    lead = (pairs["time"] - pairs["issued"].dt.normalize()).dt.days
    errors = (pairs["temperature"] - pairs["temperature observed"]).groupby(lead)
    assert errors.mean()[0] == approx(1, abs=0.3)
    assert errors.std()[0] > 0.7 and errors.std().diff().min() > 0.1 and errors.std()[3] < 2
    assert np.median(pairs["wind_speed"] / pairs["wind_speed observed"]) == approx(1.2, abs=0.1)
    assert outlook[["issued", "time"]].max().tolist() == [
        pd.Timestamp("2024-12-31 06:00"),
        pd.Timestamp("2025-01-03 21:00"),
    ]
    assert outlook[outlook["time"] >= "2025"]["temperature"].nunique() > 20


def test_the_outlook_goes_beside_the_readings_and_leaves_them_as_they_were(tmp_path):
    for name, outlook in (("alone", None), ("readings", str(tmp_path / "outlook"))):
        simulate(2, 0.1, True, 0, str(tmp_path / name), date(2024, 6, 30), outlook=outlook)
    alone, beside = (
        [path.read_bytes() for path in (tmp_path / name).iterdir()] for name in ("alone", "readings")
    )
    assert alone == beside
    assert pd.read_csv(tmp_path / "outlook/simulated-outlook-00001.csv")["site"].nunique() == 2
    with pytest.raises(InputError, match="outside --out"):
        simulate(2, 0.1, True, 0, str(tmp_path), outlook=str(tmp_path / "outlook"))
