"""Model versions: making one, choosing which serve, and pruning the old."""

import hashlib
import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from importlib import metadata, resources
from importlib.resources.abc import Traversable

from airspark import __version__
from airspark.air.calendar import to_date
from airspark.air.standards import get_standard
from airspark.config import Settings
from airspark.console import notice
from airspark.errors import InputError
from airspark.ingest.dataset import DailyDataset
from airspark.operations.job import Job
from airspark.operations.versions import load_model
from airspark.spark.model import BINDING_SETTINGS, Model
from airspark.spark.train import train
from airspark.store.damage import damaged_model_files, provenance_digest
from airspark.store.layout import Store
from airspark.store.manifest import Decision, Version
from airspark.store.outputs import Provenance, model_folder, read_provenance, write_provenance
from airspark.urls import without_secrets


@dataclass(frozen=True)
class Candidate:
    issue_day: int
    models: dict[str, Model]
    skipped: dict[str, str]


def train_candidate(job: Job, days: DailyDataset, issue_day: int) -> Candidate:
    run, code = job.transaction.run, _code_version()
    serving = {name: job.manifest.version(number) for name, number in job.manifest.serving.items()}
    previous = [
        load_model(job.store, version, name)
        for name, version in serving.items()
        if read_provenance(job.store, version.run).code == code
    ]
    folder, mapper = model_folder(job.store, run), job.forecaster(days) if previous else None
    trained = train(lambda: job.cluster, days, issue_day, job.settings, folder, previous, mapper)
    provenance = Provenance(
        code=code,
        config=json.loads(
            without_secrets(job.settings.model_dump_json(exclude={"store", "master", "study"}))
        ),
        deliveries={delivery.hash: delivery.path for delivery in job.manifest.deliveries},
        models={name: model.model_dump(exclude={"folder"}) for name, model in trained.models.items()},
    )
    write_provenance(job.store, run, provenance)
    for pollutant, reason in trained.skipped.items():
        notice(f"No model of {pollutant}: {reason}")
    return Candidate(issue_day, trained.models, trained.skipped)


def add_version(job: Job, candidate: Candidate, decisions: Mapping[str, Decision]) -> None:
    """Keep the candidate, let its accepted models serve unless a rollback holds, and prune."""
    manifest = job.manifest
    if manifest.held:
        held = {"outcome": "held", "reason": "a rollback holds the serving model"}
        decisions = {
            name: decision.model_copy(update=held) if decision.outcome == "accepted" else decision
            for name, decision in decisions.items()
        }
    version = Version(
        number=manifest.versions[-1].number + 1 if manifest.versions else 1,
        run=job.transaction.run,
        issue_day=candidate.issue_day,
        decisions=dict(decisions),
        skipped=candidate.skipped,
        digest=provenance_digest(job.store, job.transaction.run),
    )
    accepted = [name for name, decision in decisions.items() if decision.outcome == "accepted"]
    serving = manifest.serving | dict.fromkeys(accepted, version.number)
    versions = (*manifest.versions, version)
    newest = versions[-job.settings.nightly.keep_versions :]
    kept = tuple(each for each in versions if each in newest or each.number in serving.values())
    job.transaction.change(versions=kept, serving=serving, decisions=manifest.decisions | version.decisions)
    job.summary.version, job.summary.decisions = version.number, version.decisions
    job.summary.skipped = candidate.skipped


def versions_for(job: Job, until: int | None) -> dict[str, Version]:
    """Each chosen pollutant's serving version or, if that was trained past `until`, the last before it."""
    chosen = {}
    for pollutant, number in job.manifest.serving.items():
        if pollutant in (job.settings.pollutants or [pollutant]):
            version = job.manifest.version(number)
            if until is not None and version.issue_day > until:
                version = _earlier_version(job, pollutant, version, until)
            if conflict := conflicting_setting(job.store, version, pollutant, job.settings):
                raise InputError(f"{conflict}: train again, or leave the setting as it was")
            chosen[pollutant] = version
    return chosen


def conflicting_setting(store: Store, version: Version, pollutant: str, settings: Settings) -> str | None:
    provenance = read_provenance(store, version.run)
    then = provenance.config | {"threshold": provenance.models[pollutant]["threshold"]}
    asked = settings.model_dump(mode="json") | {"threshold": settings.event_threshold(pollutant)}
    for name in (*BINDING_SETTINGS, "threshold"):
        if name == "standard" and then[name] != asked[name]:
            old, new = (get_standard(str(config[name])).name for config in (then, asked))
            new = "the present version of it" if new == old else new
            return f"the {pollutant} model was trained with standard = {old}, not {new}"
        if then[name] != asked[name]:
            return f"the {pollutant} model was trained with {name} = {then[name]}, not {asked[name]}"
    return None


def _earlier_version(job: Job, pollutant: str, serving: Version, until: int) -> Version:
    held = {delivery.hash for delivery in job.manifest.deliveries}
    for version in reversed(job.manifest.versions):
        in_time = version.number < serving.number and version.issue_day <= until
        usable = in_time and version.accepted(pollutant) and not damaged_model_files(job.store, version)
        if usable and held.issuperset(read_provenance(job.store, version.run).deliveries):
            return version
    raise InputError(
        f"the {pollutant} model was trained on readings up to {to_date(serving.issue_day)}, after the issue "
        f"day: run `airspark train --as-of {to_date(until)}` first"
    )


def _code_version() -> dict[str, str]:
    """The release, a digest that tells its commits apart, and the libraries that do the arithmetic."""
    digest = hashlib.sha256(b"".join(_sources(resources.files("airspark")))).hexdigest()[:12]
    libraries = {name: metadata.version(name) for name in ("numba", "numpy")}
    return {"airspark": __version__, "source": digest, **libraries}


def _sources(folder: Traversable) -> Iterator[bytes]:
    for entry in sorted(folder.iterdir(), key=lambda entry: entry.name):
        if entry.is_dir():
            yield from _sources(entry)
        elif entry.name.endswith(".py"):
            yield entry.read_bytes()
