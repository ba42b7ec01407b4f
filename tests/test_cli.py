import io
import subprocess
import sys

import pytest

from airspark.cli import main
from airspark.config import load_settings


def refusal(capsys, *arguments):
    with pytest.raises(SystemExit) as stopped:
        main([str(argument) for argument in arguments])
    assert stopped.value.code == 2
    return capsys.readouterr().err


@pytest.mark.parametrize(
    ("options", "named"),
    [
        (["--pollutant", "pm1"], "pm1"),
        (["--threshold", "high"], "threshold"),
        (["--threshold", "-5"], "threshold"),
        (["--threshold", "dust=5"], "dust"),
        (["--as-of", "yesterday"], "--as-of"),
        (["--config", "absent.toml"], "absent.toml"),
        ([], "absent.csv"),
    ],
)
def test_a_bad_option_is_named_and_makes_no_store(capsys, tmp_path, options, named):
    assert named in refusal(capsys, "run", "absent.csv", "--store", tmp_path / "store", *options)
    assert not (tmp_path / "store").exists()


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ("horizon = 2", "unknown setting `horizon`"),
        ("[svm]\nkernel = 'cubic'", "svm.kernel"),
        ("store = ", "line 1"),
    ],
)
def test_a_bad_setting_is_named(capsys, tmp_path, text, named):
    (tmp_path / "a.toml").write_text(text + "\n")
    assert named in refusal(capsys, "nightly", "--config", tmp_path / "a.toml")


@pytest.mark.parametrize(
    ("first", "last", "refit", "named"),
    [
        ("1/2/2024", "2024-03-01", "never", "--from"),
        ("2024-04-01", "2024-03-01", "never", "after"),
        ("2024-02-01", "2024-03-01", "0d", "--refit"),
    ],
)
def test_a_bad_period_is_named(capsys, tmp_path, first, last, refit, named):
    assert named in refusal(
        capsys, "backtest", "a.csv", "--from", first, "--to", last, "--refit", refit, "--out", tmp_path
    )


def test_options_override_the_config_whose_paths_start_at_its_folder(tmp_path):
    (tmp_path / "a.toml").write_text("inputs = 'in/*.csv'\nhorizons = 2\nthresholds = {pm10 = 50, o3 = 0.06}")
    settings = load_settings(str(tmp_path / "a.toml"), thresholds={"pm10": "45"}, store=None)
    assert (settings.inputs, settings.horizons) == ((str(tmp_path / "in/*.csv"),), 2)
    assert [settings.event_threshold(name) for name in ("pm10", "o3", "pm25")] == [45, 0.06, 35.5]


def test_a_bad_master_is_named_and_makes_no_store(tmp_path):
    (tmp_path / "a.csv").write_text("site,date,pm10\na,2024-01-01,5\n")
    command = [sys.executable, "-m", "airspark", "run", "a.csv", "--master", "localhost:7077"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, done.stderr.count("\n")) == (2, 1)
    assert "`master`" in done.stderr
    assert not (tmp_path / "airspark-store").exists()


def test_a_name_that_the_terminal_cannot_spell_is_escaped(tmp_path, monkeypatch):
    (tmp_path / "a.csv").write_text("site,date,pm10\nMünster,2024-01-01,25\n", encoding="utf-8")
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(io.BytesIO(), "ascii", write_through=True))
    with pytest.raises(SystemExit) as stopped:
        main(["init", str(tmp_path / "a.csv"), "--timezone", "UTC", "--out", str(tmp_path / "a.toml")])
    assert stopped.value.code == 0
    assert rb"M\xfcnster" in sys.stdout.buffer.getvalue()
