"""Which row of a table is its header, and which format it is in."""

from collections.abc import Iterator

from airspark.errors import InputError
from airspark.readers import reasons
from airspark.readers.formats import eea, embassy, epa, mapped, openaq, plain, purpleair, ukair
from airspark.readers.formats.suggestion import suggestion
from airspark.readers.header import Header
from airspark.readers.layout import Layout
from airspark.readers.rows import UNDECODED
from airspark.readers.settings import ReadSettings
from airspark.readers.tables import Table

PUBLISHED = (*epa.LAYOUTS, *embassy.LAYOUTS, *openaq.LAYOUTS)


class UnrecognisedError(InputError):
    """No format or mapping fits a table."""


def recognise(table: Table, settings: ReadSettings) -> tuple[Header, Layout]:
    """The user's mappings come first, so that one can overrule a built-in format."""
    for mapping in settings.formats:
        for header in table.headers(mapping.encoding or settings.encoding):
            if mapping.header_rows == 2:
                header = header.joined()
                if not header.starts_with_data(mapping.time[0]):
                    continue  # the data starts further down
            if mapped.applies(mapping, header.file) and (layout := mapped.layout(header, mapping, settings)):
                return header, layout
    headers = []
    for header in map(epa.with_airnow_names, table.headers(settings.encoding)):
        headers.append(header)
        try:
            for layout in _candidates(header, settings):
                if layout and layout.fits(header):
                    return header, layout
        except InputError as error:
            raise InputError(_garbled(header) or f"line {header.last_line or 1}, {error}") from None
    raise UnrecognisedError(_describe(headers, settings))


def _candidates(header: Header, settings: ReadSettings) -> Iterator[Layout | None]:
    yield from PUBLISHED
    yield from eea.layouts(settings.eea_clocks)
    yield purpleair.layout(header, settings.purpleair_correction)
    yield ukair.layout(header)
    yield plain.layout(header, settings)


def _garbled(header: Header) -> str | None:
    text = "".join(header.names)
    return f"it has {reasons.GARBLED}" if UNDECODED in text or "\0" in text else None


def _describe(headers: list[Header], settings: ReadSettings) -> str:
    if not headers:
        return "it is empty, or has no columns separated by commas, semicolons, tabs or bars"
    header = max(headers, key=lambda header: sum(map(bool, header.names)))
    if problem := _garbled(header):
        return problem
    lines = [f"its format is not recognised. Its columns are: {', '.join(filter(None, header.names))[:2000]}"]
    for mapping in settings.formats:
        missing = [column for column in mapped.named_columns(mapping) if not header.has(column)]
        if mapped.applies(mapping, header.file):
            lines.append(f"The mapping for {mapping.files} needs: {', '.join(missing)}")
    return "\n".join(
        [
            *lines,
            "The plain layout needs `site`, `time` or `date`, and a variable such as `pm25`.",
            "Or describe the file in a config (--config), starting from:\n",
            suggestion(header),
        ]
    )
