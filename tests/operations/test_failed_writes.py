import os
import re
import shutil
from collections import Counter
from contextlib import contextmanager
from unittest.mock import patch

import pytest

from airspark.cluster.dispatch import Cluster

# Each failure costs a whole night. All published files are written alike, so a few stand for the rest.
SAMPLES = ("forecast.csv", "report.html", "scores.csv")


def spared_in_quick_test(store):
    (published,) = store.glob("published/*")
    alike = [path.name for path in published.iterdir() if path.name not in SAMPLES]
    return ["scratch", *alike, *(f"published/ID/{name}" for name in alike)]


def failing_one_new_write(store, state, spared):
    """A context in which the first write that has never failed does, on the driver or an executor.

    Processes agree through the folder `state`. A closure, so that Spark ships it by value.
    """

    @contextmanager
    def context():
        replace, seen = os.replace, Counter()

        def flaky(source, target):
            name = re.sub(
                r"\d{8}T\d{6}Z-\w{8}(-\d+)?|[0-9a-f]{32}|\d{8}-\w{16}", "ID", os.path.relpath(target, store)
            )
            seen[name] += 1
            marker = state / f"{name.replace('/', ' ')} {seen[name]}"
            if not name.startswith(("..", *spared)) and not marker.exists():
                try:
                    (state / "armed").rename(marker)
                except FileNotFoundError:
                    return replace(source, target)
                raise OSError("the disk is full")
            return replace(source, target)

        with patch("os.replace", flaky):
            yield

    return context


@pytest.fixture(params=["each kind of file", pytest.param("every file", marks=pytest.mark.slow)])
def faults(request, established, tmp_path, monkeypatch):
    state = tmp_path / "faults"
    state.mkdir()
    spared = spared_in_quick_test(established.store) if request.param == "each kind of file" else []
    context = failing_one_new_write(str(established.store), state, spared)
    generate = Cluster.generate

    def generate_with_faults(self, function, *arguments, **options):
        def call(item):
            with context():
                return function(item)

        return generate(self, call, *arguments, **options)

    monkeypatch.setattr(Cluster, "generate", generate_with_faults)
    return state, context


def test_each_write_of_a_night_fails_in_turn_and_readers_see_a_whole_run(
    established, first_night, faults, tmp_path
):
    state, context = faults
    established.deliver("day-1.csv", established.rows_of(1))
    undisturbed, last_model = (established.copy_to(tmp_path / name) for name in ("undisturbed", "last-model"))
    undisturbed.night(1)
    with patch("airspark.operations.commands.train_candidate", side_effect=OSError):
        last_model.night(1)
    old, new, from_last_model = (
        (agency.store / "forecast.csv").read_bytes() for agency in (established, undisturbed, last_model)
    )

    while not (state / "armed").exists():
        (state / "armed").touch()
        try:
            with context():
                established.night(1)
        except Exception as error:
            assert "the disk is full" in str(error)
            established.assert_whole(old, new)
            continue
        if warnings := [text for text in established.warnings if text not in undisturbed.warnings]:
            assert "the disk is full" in warnings[0]
            established.assert_whole(from_last_model)
            # The night went on without its training. Undo it, so that its later writes get their turn.
            shutil.rmtree(established.store)
            shutil.copytree(first_night.store, established.store)

    failed = sorted(path.name for path in state.iterdir() if path.name != "armed")
    print(f"\n{len(failed)} writes failed in turn:", *failed, sep="\n  ")
    assert {"readings", "models", "issued", "scored", "published", "manifest.json", "forecast.csv"} <= {
        name.split()[0] for name in failed
    }
    established.assert_whole(new)
    established.assert_tidy()
    assert established.readings() == undisturbed.readings()
    assert len(established.manifest.log) == 2
    assert (established.store / "scores.csv").read_bytes() == (undisturbed.store / "scores.csv").read_bytes()
