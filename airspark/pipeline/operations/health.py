"""The check of the store's files with which every job starts, and how it works round the damaged ones."""

from collections.abc import Iterator
from functools import cache

from airspark.store.damage import damaged_files, damaged_model_files, mend_from_copies
from airspark.store.manifest import Manifest
from airspark.store.transaction import Transaction


def check_files(transaction: Transaction, among: Manifest) -> Iterator[str]:
    """Of the files in `among`, mend what has a copy and note the rest as `damaged`. Yields warnings."""
    store = transaction.store
    damaged = damaged_files(store, among)
    done = dict(mend_from_copies(transaction, damaged))
    if damaged:  # Another run may have retired a file meanwhile.
        damaged &= {*done, *transaction.manifest.paths()}
    transaction.assume(damaged=transaction.manifest.damaged | damaged.difference(done))
    for path in sorted(damaged):
        yield f"{store.url(path)} was damaged or missing: {done.get(path, 'the run does without it')}."


def check_models(transaction: Transaction) -> Iterator[tuple[str, bool]]:
    """Serve the last sound version in place of a damaged one. Yields warnings, and whether none is left."""
    store, manifest = transaction.store, transaction.manifest

    @cache
    def faults(number: int) -> list[str]:
        return damaged_model_files(store, manifest.version(number))

    serving = {}
    for pollutant, number in manifest.serving.items():
        earlier = [
            each.number for each in manifest.versions if each.number < number and each.accepted(pollutant)
        ]
        if sound := next((each for each in (number, *earlier[::-1]) if not faults(each)), None):
            serving[pollutant] = sound
        if sound != number:
            instead = f"version {sound} serves {pollutant}" if sound else f"{pollutant} has no model"
            text = (
                f"{store.url(faults(number)[0])} is damaged or missing, so {instead} until the next training."
            )
            yield text, not sound
    if serving == manifest.serving:
        return
    if transaction.holds("work"):
        transaction.change(serving=serving)
    else:
        sound_versions = tuple(each for each in manifest.versions if not faults(each.number))
        transaction.assume(serving=serving, versions=sound_versions)
