"""Model versions: making one, choosing which serve, and rebuilding one from its recipe.

A version is its recipe: an issue day, settings, deliveries and reviews. Its arrays are used only by the
release that wrote them. Any other trains them again, as it does if they are damaged.
"""

import hashlib
import json
import uuid
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack, suppress
from importlib import metadata, resources
from importlib.resources.abc import Traversable

from airspark import __version__
from airspark.air.calendar import to_date
from airspark.air.plausibility import Review
from airspark.air.standards import get_standard
from airspark.config import Settings
from airspark.console import log_crash, notice
from airspark.errors import BusyError, DamagedFileError, InputError
from airspark.ingest.dataset import DailyDataset, build_days
from airspark.operations.job import Job, explain
from airspark.operations.versions import is_outdated, records, settings_of
from airspark.spark.model import BINDING_SETTINGS
from airspark.spark.train import Trained, train
from airspark.store.damage import damaged_model_files
from airspark.store.files import write_bytes
from airspark.store.layout import Store, first_run
from airspark.store.manifest import MODELS, OUTLOOKS, READINGS, Decision, Delivery, Version, parts_of
from airspark.store.outputs import PROVENANCE, Provenance, provenance_digest, read_provenance
from airspark.store.readings import Outlooks, Readings
from airspark.urls import without_secrets


def train_candidate(job: Job, days: DailyDataset, issue_day: int) -> Trained:
    """Train on the store as it is, in a folder that `add_version` keeps."""
    manifest, run, code = job.manifest, job.transaction.run, _code_version()
    previous = []  # Large regions may go on from these.
    for pollutant, model in records(job.store, manifest, manifest.serving).items():
        version = manifest.version(manifest.serving[pollutant])
        is_same_code = read_provenance(job.store, version.run).code == code
        if is_same_code and not damaged_model_files(job.store, version):
            previous.append(model)
    folder = job.store.url(MODELS, run)
    mapper = job.workers.forecaster(len(days.summary)) if previous else None
    trained = train(lambda: job.cluster, days, issue_day, job.settings, folder, previous, mapper)
    _record(job.store, run, trained, job.settings, manifest.deliveries, manifest.reviews)
    return trained


def add_version(job: Job, issue_day: int, candidate: Trained, decisions: Mapping[str, Decision]) -> None:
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
        issue_day=issue_day,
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
        if pollutant not in (job.settings.pollutants or [pollutant]):
            continue
        version = job.manifest.version(number)
        if until is not None and version.issue_day > until:
            version = _earlier_version(job, pollutant, version, until)
        version = with_usable_arrays(job, version)
        if pollutant not in version.decisions:
            job.warn(f"The {pollutant} model could not be rebuilt: run `airspark train`.", stale=True)
        elif conflict := conflicting_setting(job.store, version, pollutant, job.settings):
            raise InputError(f"{conflict}: train again, or leave the setting as it was")
        else:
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


def with_usable_arrays(job: Job, version: Version) -> Version:
    """`version`, rebuilt first if need be. It loses any pollutant that has too few readings left."""
    if damaged := damaged_model_files(job.store, version):
        job.warn(f"{job.store.url(damaged[0])} is damaged or missing, so its model is rebuilt.")
    elif is_outdated(job.store, version):
        notice(f"Version {version.number} is of another release, so it is rebuilt once from the readings.")
    else:
        return version
    try:
        rebuilt = _rebuilt(job, version)
    except Exception as error:
        # As when a training fails, fallbacks answer. The version is kept, so the next run tries again.
        log_crash("Rebuilding failed.", error)
        job.warn(f"Version {version.number} cannot be rebuilt ({explain(error)}).")
        return version.model_copy(update={"decisions": {}})
    _replace(job, rebuilt)
    return rebuilt


def rebuild_serving(job: Job) -> None:
    """Rebuild the serving versions that need it. If one cannot be, the exit status is 3."""
    for number in sorted(set(job.manifest.serving.values())):
        if not with_usable_arrays(job, job.manifest.version(number)).decisions:
            job.warn(f"Version {number} cannot forecast: run `airspark train`.", stale=True)


def _rebuilt(job: Job, version: Version) -> Version:
    """Train a version again, on what is left of its readings as they were known at its issue time."""
    if any(path.endswith(PROVENANCE) for path in damaged_model_files(job.store, version)):
        settings, reviews = job.settings, job.manifest.reviews
        hashes: Collection[str] = ()
    else:
        recipe = read_provenance(job.store, version.run)
        # These say where things are today, which may not be where they were.
        places = {name: getattr(job.settings, name) for name in ("store", "master", "sites")}
        thresholds = {name: model["threshold"] for name, model in recipe.models.items()}
        settings = Settings.model_validate(settings_of(recipe) | places | {"thresholds": thresholds})
        hashes = recipe.deliveries
        reviews = job.manifest.reviews if recipe.reviews is None else recipe.reviews
    job.check(parts_of(job.log.held))
    deliveries = _what_is_left(job, hashes)
    days = days_of(job, version, deliveries, settings, reviews)
    name = f"{job.transaction.run}-of-{first_run(version.run)}"
    own = settings.model_copy(update={"pollutants": tuple(version.decisions)})
    trained = train(lambda: job.cluster, days, version.issue_day, own, job.store.url(MODELS, name))
    if not trained.models:
        raise InputError("too few of its readings are left")
    _record(job.store, name, trained, settings, deliveries, reviews)
    changes = {
        "run": name,
        "digest": provenance_digest(job.store, name),
        "decisions": {each: version.decisions[each] for each in version.decisions if each in trained.models},
        "skipped": version.skipped | trained.skipped,
    }
    return version.model_copy(update=changes)


def days_of(
    job: Job,
    version: Version,
    deliveries: Sequence[Delivery],
    settings: Settings,
    reviews: Sequence[Review],
    sites: Sequence[str] | None = None,
) -> DailyDataset:
    """A daily table of these deliveries alone, as they were known at the version's issue time."""
    job.require_readings()
    readings = Readings(job.store.url(READINGS), deliveries, settings)
    outlooks = Outlooks(job.store.url(OUTLOOKS), job.outlooks().deliveries, readings.network, settings)
    folder = f"{job.transaction.scratch}/{uuid.uuid4().hex}"
    return build_days(job.cluster, readings, settings, folder, version.issue_day, outlooks, sites, reviews)


def _what_is_left(job: Job, hashes: Collection[str]) -> list[Delivery]:
    """A version's deliveries that still count or, if most of their rows are gone, all that count."""
    left = [each for each in job.manifest.deliveries if each.hash in hashes]
    rows = sum(entry.delivery.kept for entry in job.manifest.log if entry.delivery.hash in hashes)
    return left if sum(each.kept for each in left) > rows / 2 else job.manifest.deliveries


def _replace(job: Job, rebuilt: Version) -> None:
    """Commit a rebuilt version. During another run's training, it serves this run alone."""
    transaction = job.transaction
    with ExitStack() as stack:
        with suppress(BusyError):
            stack.enter_context(transaction.holding("work", patience=0))
        versions = tuple(rebuilt if each.number == rebuilt.number else each for each in job.manifest.versions)
        if transaction.holds("work"):
            transaction.change(versions=versions)
            transaction.commit()
        else:
            transaction.assume(versions=versions)


def _earlier_version(job: Job, pollutant: str, serving: Version, until: int) -> Version:
    """The last that served by `until`, and learned nothing that has since been withdrawn."""
    held = {delivery.hash for delivery in job.manifest.deliveries}
    for version in reversed(job.manifest.versions):
        if version.number < serving.number and version.issue_day <= until and version.accepted(pollutant):
            with suppress(DamagedFileError):
                if held.issuperset(read_provenance(job.store, version.run).deliveries):
                    return version
    raise InputError(
        f"the {pollutant} model was trained on readings up to {to_date(serving.issue_day)}, after the issue "
        f"day: run `airspark train --as-of {to_date(until)}` first"
    )


def _record(
    store: Store,
    folder: str,
    trained: Trained,
    settings: Settings,
    deliveries: Sequence[Delivery],
    reviews: tuple[Review, ...],
) -> None:
    """Write the recipe beside the arrays."""
    config = without_secrets(settings.model_dump_json(exclude={"store", "master", "study", "input_tables"}))
    paths = store.filesystem.find(f"{store.path}/{MODELS}/{folder}")
    provenance = Provenance(
        code=_code_version(),
        config=json.loads(config),
        deliveries={delivery.hash: delivery.path for delivery in deliveries},
        reviews=reviews,
        models={name: model.model_dump(exclude={"folder"}) for name, model in trained.models.items()},
        files=tuple(path.rpartition(f"{folder}/")[2] for path in paths),
    )
    write_bytes(store.url(MODELS, folder, PROVENANCE), provenance.model_dump_json().encode())
    for pollutant, reason in trained.skipped.items():
        notice(f"No model of {pollutant}: {reason}")


def _code_version() -> dict[str, str]:
    """The release, a digest that tells its commits apart, and the libraries that do the arithmetic."""
    digest = hashlib.sha256(b"".join(_sources(resources.files("airspark")))).hexdigest()[:12]
    libraries = {name: metadata.version(name) for name in ("numba", "numpy")}
    return {"airspark": __version__, "source": digest, **libraries}


def _sources(folder: Traversable) -> Iterator[bytes]:
    for entry in sorted(folder.iterdir(), key=lambda entry: entry.name):
        if entry.is_dir():
            yield from _sources(entry)
        elif entry.name.endswith((".py", ".toml")):
            yield entry.read_bytes()
