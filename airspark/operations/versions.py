"""Reading the kept versions, and the `models` commands. This imports neither Spark nor the kernels."""

import json
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from airspark import __version__
from airspark.air.calendar import to_date
from airspark.config import Settings
from airspark.console import notice
from airspark.errors import DamagedFileError, InputError
from airspark.report.page import render
from airspark.spark.model import Model
from airspark.store.damage import damaged_model_files
from airspark.store.layout import Store
from airspark.store.manifest import MODELS, Manifest, Version
from airspark.store.outputs import Provenance, read_provenance
from airspark.store.transaction import begin


def load_model(store: Store, version: Version, pollutant: str) -> Model:
    """Its record. To use its arrays, take the version from `serving.with_usable_arrays`."""
    fields = read_provenance(store, version.run).models[pollutant]
    return Model.model_validate({**fields, "folder": store.url(MODELS, version.run)})


def records(store: Store, manifest: Manifest, numbers: Mapping[str, int]) -> dict[str, Model]:
    """The record of each pollutant's version in `numbers`, unless that has been pruned or is damaged."""
    kept = {version.number: version for version in manifest.versions}
    found = {}
    for pollutant, number in numbers.items():
        with suppress(KeyError, DamagedFileError):
            found[pollutant] = load_model(store, kept[number], pollutant)
    return found


def is_outdated(store: Store, version: Version) -> bool:
    """Whether another release wrote its arrays."""
    return read_provenance(store, version.run).code["airspark"] != __version__


def can_serve(store: Store, manifest: Manifest) -> bool:
    """Whether the serving versions' arrays can be used as they are."""
    serving = map(manifest.version, set(manifest.serving.values()))
    return not any(damaged_model_files(store, each) or is_outdated(store, each) for each in serving)


def settings_of(provenance: Provenance) -> dict[str, Any]:
    """Those of a version's settings that this release has."""
    return {name: value for name, value in provenance.config.items() if name in Settings.model_fields}


def settings_as_trained(store: Store, settings: Settings) -> Settings:
    """`settings`, with whatever the user did not give taken from the serving versions."""
    manifest = store.require(tables=False)
    if not manifest.versions:
        raise InputError(f"the store {store.root} has no model yet: run `airspark train`")
    numbers = sorted(set(manifest.serving.values())) or [manifest.versions[-1].number]
    trained = {number: _nearest_provenance(store, manifest, number) for number in numbers}
    given = {name: getattr(settings, name) for name in ("store", *settings.model_fields_set)}
    thresholds = {
        name: trained[number].models[name]["threshold"]
        for name, number in manifest.serving.items()
        if name in trained[number].models
    }
    given["thresholds"] = ({} if settings.threshold else thresholds) | given.get("thresholds", {})
    chosen = [each.config["pollutants"] for each in trained.values()]
    pollutants = sorted(set().union(*chosen)) if all(chosen) else []
    config = settings_of(trained[numbers[-1]])
    return Settings.model_validate(config | {"pollutants": pollutants} | given)


def _nearest_provenance(store: Store, manifest: Manifest, number: int) -> Provenance:
    """That of a version or, if it is damaged, of the last before it."""
    for version in reversed([each for each in manifest.versions if each.number <= number]):
        with suppress(DamagedFileError):
            return read_provenance(store, version.run)
    return read_provenance(store, manifest.version(number).run)


def list_models(settings: Settings, as_json: bool = False) -> int:
    manifest, rows = Store(settings.store).require(tables=False), []
    for version in manifest.versions:
        issue_day = str(to_date(version.issue_day))
        skipped = {name: {"outcome": "skipped", "reason": why} for name, why in version.skipped.items()}
        for name, decision in (version.model_dump(mode="json")["decisions"] | skipped).items():
            keys = {"version": version.number, "issue_day": issue_day, "pollutant": name}
            rows.append(keys | {"serving": manifest.serving.get(name) == version.number} | decision)
    if as_json:
        print(json.dumps(rows, indent=2))
    else:
        print(render("models.txt", rows=rows), end="")
    if manifest.held:
        notice("A rollback holds the serving versions.")
    return 0


def show_model(settings: Settings, version: int | None = None) -> int:
    store = Store(settings.store)
    manifest = store.require(tables=False)
    newest = max(manifest.serving.values() or [each.number for each in manifest.versions], default=None)
    chosen = _find(manifest, newest if version is None else version)
    provenance = read_provenance(store, chosen.run)
    figures = ("threshold", "mae", "persistence_mae")
    shown = chosen.model_dump(mode="json") | {
        "issue_day": str(to_date(chosen.issue_day)),
        "serving": [name for name, number in manifest.serving.items() if number == chosen.number],
        "out_of_fold": {
            name: {key: model[key] for key in figures} for name, model in provenance.models.items()
        },
    }
    print(json.dumps(shown | provenance.model_dump(exclude={"models"}), indent=2))
    return 0


def rollback(settings: Settings, version: int | None = None, release: bool = False) -> int:
    """Serve `version`, by default each pollutant's previous one, until `release`."""
    if release and version is not None:
        raise InputError("give a version to roll back to, or --release, not both")
    store = Store(settings.store)
    store.require(tables=False)
    with begin(store, "work") as transaction:
        manifest = transaction.manifest
        if release:
            chosen = {}
        elif version is None:
            chosen = _previous(manifest)
        else:
            named = _find(manifest, version)
            chosen = dict.fromkeys(named.decisions, named.number)
        if not (chosen or release):
            raise InputError("there is no such model to roll back to: see `airspark models list`")
        transaction.change(serving=manifest.serving | chosen, held=not release)
        transaction.commit()
    if release:
        notice("Released: the next model that is accepted will serve.")
    else:
        serving = ", ".join(f"version {number} for {name}" for name, number in chosen.items())
        notice(f"Serving {serving} from the next forecast on, until `airspark models rollback --release`.")
    return 0


def _previous(manifest: Manifest) -> dict[str, int]:
    return {
        name: version.number
        for version in manifest.versions
        for name, decision in version.decisions.items()
        if decision.outcome == "accepted" and version.number < manifest.serving.get(name, 0)
    }


def _find(manifest: Manifest, number: int | None) -> Version:
    kept = {version.number: version for version in manifest.versions}
    if not kept:
        raise InputError("the store has no model yet: run `airspark train`")
    if number not in kept:
        raise InputError(f"there is no version {number}; the store keeps {', '.join(map(str, kept))}")
    return kept[number]
