"""The manual's examples run, and its links and settings are real."""

import re
import shlex
import shutil
import subprocess
import tomllib
from pathlib import Path

import pandas as pd
import pytest

from airspark.cli import main
from airspark.config import Settings

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


def follow(commands, monkeypatch):
    """Run each line as a shell would, but airspark in this process, so that it shares the tests' Spark."""
    for line in commands.replace("\\\n", "").splitlines():
        program, *arguments = shlex.split(line, comments=True)
        if program == "cd":
            monkeypatch.chdir(*arguments)
        elif program == "airspark":
            with pytest.raises(SystemExit) as stopped:
                main(arguments)
            assert stopped.value.code == 0, line
        else:
            subprocess.run([program, *arguments], check=True)


def test_the_readmes_commands_make_a_forecast(cluster, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    follow("airspark simulate --sites 1 --years 1 --daily --pollutant pm25 --out my-files", monkeypatch)
    follow("".join(blocks("README.md", "sh")), monkeypatch)
    assert len(pd.read_csv("airspark-store/forecast.csv")) == 3


def test_the_tutorial_runs_as_written(cluster, tmp_path, monkeypatch, capsys):
    shutil.copytree(ROOT / "docs/tutorial", tmp_path / "docs/tutorial")
    monkeypatch.chdir(tmp_path)
    follow("".join(blocks("docs/tutorial.md", "sh")), monkeypatch)
    [shown] = [text for text in blocks("docs/tutorial.md", "text") if "Daily cycle" in text]
    assert shown in capsys.readouterr().out
    scores = pd.read_csv("backtest/scores.csv").query("by == 'overall' and method == 'forecast'")
    assert scores["skill"].min() > 0
    friday = pd.read_csv("airspark-store/bulletin.csv").iloc[0]
    assert (friday["issued"], friday["forecaster"], friday["late"]) == ("2024-12-26", "Ana Ruiz", False)


def test_the_python_apis_example_runs(cluster, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    exec("".join(blocks("docs/python-api.md", "python")), names)
    assert (names["forecast"].count(), names["predictions"].count()) == (4 * 3, 4 * 92)
    assert names["auc"] > 0.7


def test_the_configuration_page_names_every_setting_and_its_example_loads():
    text = (ROOT / "docs/configuration.md").read_text()
    assert [name for name in Settings.model_fields if not re.search(rf"[`\[]{name}\b", text)] == []
    assert Settings(**tomllib.loads(blocks("docs/configuration.md", "toml")[0])).issue_hour == 11


def test_imports_point_down_the_architecture_pages_table():
    table = (ROOT / "docs/architecture.md").read_text().partition("| In `airspark/`")[2].partition("\n\n")[0]
    rows = [re.findall(r"`(.*?)`", line.split("|")[1]) for line in table.splitlines()[2:]]
    layers = {name.removesuffix(".py").strip("/"): depth for depth, row in enumerate(rows) for name in row}
    shared = {"config", "console", "errors", "urls"}

    def depth(module):
        [found] = [depth for name, depth in layers.items() if f"{module}/".startswith(f"{name}/")]
        return found

    for path in (ROOT / "airspark").rglob("[a-z]*.py"):
        module = path.relative_to(ROOT / "airspark").with_suffix("").as_posix()
        imports = re.findall(r"from airspark\.([\w.]+) import (\w*)", path.read_text())
        used = {"/".join([*package.split("."), name]) for package, name in imports if package not in shared}
        assert module in shared or all(depth(other) >= depth(module) for other in used), module


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings]
