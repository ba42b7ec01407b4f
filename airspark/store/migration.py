"""Reading the manifests of earlier formats. A store changes format with its next commit."""

from typing import Any

from airspark.store.manifest import FORMAT

Fields = dict[str, Any]


def upgraded(fields: Fields) -> Fields:
    """The fields of a manifest of any earlier format, as those of the current one."""
    for number in range(fields["format"], FORMAT):
        fields = _STEPS[number](fields) | {"format": number + 1}
    return fields


def _from_format_1(fields: Fields) -> Fields:
    # The log and `seen` are inline, and move to tables when the manifest is next written.
    published = ["forecast.csv", "areas.csv", "scores.csv", "report.html"] if fields["published"] else []
    return fields | {"copies": ["rejected.csv", "summary.json", *published]}


def _from_format_2(fields: Fields) -> Fields:
    return fields  # Format 3 only adds fields, but a release that ignored them would lose readings.


_STEPS = {1: _from_format_1, 2: _from_format_2}
