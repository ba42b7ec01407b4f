"""No command overwrites a file that airspark did not write."""

import pytest

from airspark.cli import main
from airspark.errors import InputError
from airspark.operations import verify
from airspark.spark import backtest
from airspark.store.layout import COPIES

BACKTEST = ["backtest", "a.csv", "--from", "2024-01-01", "--to", "2024-01-02"]
SIMULATE = ["simulate", "--sites", "1", "--years", "1", "--daily"]


def status(*arguments):
    with pytest.raises(SystemExit) as stopped:
        main(list(map(str, arguments)))
    return stopped.value.code


@pytest.mark.parametrize("name", COPIES)
def test_a_store_is_not_started_beside_a_file_that_it_would_overwrite(feed, name):
    feed.store.mkdir()
    (feed.store / name).write_text("mine")
    with pytest.raises(InputError, match=name):
        feed.send("1.csv", {1: 10})
    assert feed.files() == {feed.store / name: b"mine"}


def test_a_file_put_in_a_store_under_a_name_that_it_has_yet_to_use_is_safe(feed):
    feed.send("1.csv", {1: 10})
    (feed.store / "report.html").write_text("mine")
    with pytest.raises(InputError, match=r"report\.html"):
        feed.night(0)


@pytest.mark.parametrize(
    ("command", "name"),
    [
        *((BACKTEST, name) for name in backtest.FILES),
        *((["verify", *BACKTEST[2:]], name) for name in verify.FILES),
        (["experiment", "svm", "a.csv"], "results.csv"),
        (["experiment", "mlp", "a.csv"], "report.html"),
        (SIMULATE, "simulated-00007.csv"),
    ],
)
def test_out_refuses_a_folder_with_a_file_that_it_would_overwrite(tmp_path, capsys, command, name):
    (tmp_path / name).write_text("mine")
    assert status(*command, "--out", tmp_path) == 2
    assert name in capsys.readouterr().err
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


def test_a_backtest_does_not_go_in_a_store(feed, capsys):
    feed.send("1.csv", {1: 10})
    assert status(*BACKTEST, "--out", feed.store) == 2
    assert "is a store" in capsys.readouterr().err


def test_out_replaces_its_own_files_until_the_user_edits_them(tmp_path):
    (tmp_path / "notes.csv").write_text("mine")
    assert [status(*SIMULATE, "--seed", seed, "--out", tmp_path) for seed in (1, 2)] == [0, 0]
    with open(tmp_path / "simulated-00001.csv", "a") as file:
        file.write("mine\n")
    assert status(*SIMULATE, "--out", tmp_path) == 2
