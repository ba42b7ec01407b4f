import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import airspark

PACKAGE = Path(airspark.__file__).parent
GUIDE = Path(__file__).parents[2] / "docs/architecture.md"


def test_the_guides_one_row_adds_a_pollutant(tmp_path):
    [row] = re.findall(r"```toml\n(\[nh3\].*?)```", GUIDE.read_text(), re.S)
    table = shutil.copytree(PACKAGE, tmp_path / "airspark") / "air/pollutants.toml"
    table.write_text(table.read_text() + row)
    dates, random = pd.date_range(end="2024-12-31", periods=150), np.random.default_rng(0)
    readings = pd.concat(
        pd.DataFrame({"site": site, "date": dates, "Ammonia (ppb)": random.normal(20, 1, 150).round(1)})
        for site in "ab"
    )
    readings.iloc[-3, -1] = 2_000
    readings.to_csv(tmp_path / "readings.csv", index=False)

    run = ["run", "readings.csv", "--threshold", "nh3=30", "--store", "out", "--master", "local[1]"]
    environment = os.environ | {"PYTHONPATH": str(tmp_path)}
    subprocess.run([sys.executable, "-m", "airspark", *run], cwd=tmp_path, env=environment, timeout=300)

    forecast = pd.read_csv(tmp_path / "out/forecast.csv")
    assert set(zip(forecast["pollutant"], forecast["unit"], strict=True)) == {("nh3", "ug/m3")}
    assert forecast["forecast"].to_numpy() == pytest.approx(20 * 17.031 / 24.465, rel=0.1)
    assert pd.read_csv(tmp_path / "out/suspects.csv")[["site", "check"]].values.tolist() == [["b", "spike"]]
    assert "Ammonia" in (tmp_path / "out/report.html").read_text()
