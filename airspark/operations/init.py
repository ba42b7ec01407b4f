"""The `init` command: draft a config, try it on the files, and show what was read."""

import json
import os
import re
import shlex
import sys
import tomllib
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import typer

from airspark.air.calendar import to_date
from airspark.air.daily import daily_values
from airspark.air.standards import POLLUTANTS, get_standard
from airspark.config import Settings, load_settings, resolved
from airspark.errors import InputError
from airspark.ingest.daily_values import drop_fault_codes, read_briefly
from airspark.ingest.draft import DATA, Draft
from airspark.readers.extract import recognise
from airspark.readers.layout import Header, Layout
from airspark.readers.settings import Mapping
from airspark.readers.sources import Source, fetch, find_sources
from airspark.readers.tables import Table, reading, tables
from airspark.report.page import render
from airspark.urls import canonical

MAPPING_KEYS = Mapping.model_fields.keys() - {"timezone"}  # A mapping's `timezone` is asked for as `clock`.
_NAMED_SETTING = re.compile(r"set `(date_order|stamp|decimal|period|timezone|time_format|encoding)\b")


class Answers(dict[str, Any]):
    """What the user has said, by dotted key, and what was assumed with no terminal to ask at."""

    def __init__(self, options: Sequence[str]) -> None:
        self.assumed: dict[str, str] = {}
        for key, _, text in (option.partition("=") for option in options):
            self.take(key, text)

    def take(self, key: str, text: str) -> Any:
        """A list, a number or `true` is written as in the config; anything else is text."""
        if not re.fullmatch(r"\w+(\.\w+)?|names\..+", key, re.ASCII):
            raise InputError(f"{key!r} is no setting: write --set KEY=VALUE")
        self[key] = text
        with suppress(ValueError):
            self[key] = json.loads(text) if key != "site_id" else text
        if key == "timezone":
            load_settings(None, timezone=text)
        return self[key]

    def ask(self, key: str, subject: object = "", default: Any = None) -> Any:
        """With a `subject` of None, only an answer that was given already."""
        kind = key.partition(".")[0]
        if key in self or kind in self or subject is None:
            return self.get(key, self.get(kind))
        question = DATA["questions"]["refused" if isinstance(subject, InputError) else kind].format(subject)
        shown = default if default is None or isinstance(default, str) else json.dumps(default)
        if sys.stdin.isatty():
            return self.take(key, typer.prompt(question, shown, prompt_suffix=" ", err=True))
        if default is None:
            option = f"--{key} " if key in ("timezone", "pollutant") else f"--set {key}="
            raise InputError(f"{question}\nThere is no terminal to ask at, so answer with {option}...")
        self.assumed[f"--set {shlex.quote(f'{key}={shown}')}"] = question
        return default

    def of(self, kinds: set[str]) -> dict[str, Any]:
        return {key: value for key, value in self.items() if key.partition(".")[0] in kinds}


def init(patterns: list[str], wanted: list[str], answers: Answers, out: str) -> None:
    """Write the config `out`, once it has read the `wanted` pollutants, or any, from the files."""
    if os.path.lexists(out):
        raise InputError(f"{out} is there already, and init overwrites nothing: choose another --out")
    sources, maps_plain, sites = find_sources(resolved(patterns, os.getcwd())), False, None
    top = {"inputs": [_seen_from(out, pattern) for pattern in patterns], "pollutants": wanted or None}
    while sites is None:
        maps_plain |= bool(answers.of(MAPPING_KEYS))
        text, left_out = _config(sources, top, answers, maps_plain)
        settings = _settings(text)
        try:
            sites = pd.DataFrame(_describe(sources, settings))
        except InputError as error:
            if (setting := _NAMED_SETTING.search(str(error))) and maps_plain and setting[1] not in answers:
                answers.ask(setting[1], error)
            elif maps_plain:
                raise
            maps_plain = True
            continue
        if sites.empty or not set(wanted) <= set(sites["pollutant"]):
            sought = " or no ".join(wanted) or "pollutant"
            raise InputError(f"no {sought} was read. Left out: {', '.join(left_out) or 'nothing'}")
        for name, hours in sites.groupby("pollutant")["running"].median().items():
            key = f"averaging_hours.{name}"
            if hours >= 1 and not answers.ask(key, None):
                answer = answers.ask(key, name, 24 if hours > 12 else 1)
                if answer != 1:
                    answers[key], sites = answer, None
    Path(out).parent.mkdir(parents=True, exist_ok=True)
    with open(out, "x", encoding="utf-8") as file:
        file.write(text)
    facts = {"sites": sites, "left_out": left_out, "assumed": answers.assumed, "settings": settings}
    facts |= {"standard": get_standard(settings.standard), "patterns": patterns, "out": out}
    print(render("init.txt", **facts, quote=shlex.join))


def _seen_from(config: str, pattern: str) -> str:
    """A config's relative paths start at its folder, so that it can be moved together with its files."""
    path = resolved(pattern, os.getcwd())
    if "://" in path or os.path.isabs(canonical(os.path.expanduser(pattern))):
        return path
    return os.path.relpath(path, os.path.dirname(os.path.abspath(config)))


def _config(sources: Sequence[Source], top: dict, answers: Answers, maps_plain: bool) -> tuple[str, list]:
    """The config's text, with a mapping for each table that needs one; and what it leaves out."""
    others = {key.partition(".")[0] for key in answers} - MAPPING_KEYS - {"clock", "pollutant"}
    entries, left_out = [top | answers.of(others)], dict[tuple, list[str]]()
    for source in sources:
        with reading(source.public_path), fetch(source) as file:
            for table in tables(source.name, file):
                settings, found = _settings(_toml(entries)), None
                with suppress(InputError):
                    found = recognise(table, settings)
                if found and tuple(found[0].names) in left_out:
                    continue
                is_plain = bool(found and found[1].format in ("plain", "openair"))
                if (is_plain or not found) and (draft := _draft(table, answers, top["pollutants"] or [])):
                    entries[0]["timezone"] = draft.clock(is_plain) or entries[0].get("timezone")
                    if maps_plain or not is_plain or draft.keys.get("timezone"):
                        draft.complete()
                        entries.append(_overruled(draft.keys, answers.of(MAPPING_KEYS)))
                        found = recognise(table, _settings(_toml(entries)))
                if found:
                    left_out[tuple(found[0].names)] = list(_unread(table, *found))
    return _toml(entries), list(dict.fromkeys(name for own in left_out.values() for name in own))


def _draft(table: Table, answers: Answers, wanted: list[str]) -> Draft | None:
    """The row with the most words is taken for the header. None for a sheet of notes."""
    keys = answers.of({"encoding"})
    if garbled := re.findall("[\0\ufffd]", "".join("".join(each.names) for each in table.headers("utf-8"))):
        keys["encoding"] = answers.ask("encoding", default="utf-16" if "\0" in garbled else "cp1252")
    rows = list(table.headers(load_settings(None, **keys).encoding))
    if not (rows := [each for each in rows if any(_count(r"\d", row) > 1 for row in each.below)]):
        return None
    header = max(rows, key=lambda each: (_count(r"[^\W\d_TZ]", each.names), _count(".", each.names)))
    upper = header.above[-1] if header.above else ()
    if len(upper) == len(header.names) and upper[0] and not header.names[0]:
        header, keys["header_rows"] = header.joined(), 2
    draft = Draft(table, header, answers.ask, wanted)
    draft.keys |= keys
    return draft


def _count(pattern: str, cells: Sequence[str]) -> int:
    return sum(bool(re.search(pattern, cell)) for cell in cells)


def _overruled(drafted: dict[str, Any], given: dict[str, Any]) -> dict[str, Any]:
    given = {re.sub(r"^names\.(.*)", r'names."\1"', key): value for key, value in given.items()}
    kept = {key: value for key, value in drafted.items() if key.partition(".")[0] not in given}
    return kept | {key: value for key, value in given.items() if value != "" or key.startswith("names.")}


def _unread(table: Table, header: Header, layout: Layout) -> Iterator[str]:
    """The columns, and the variables named by rows, that the layout does not read."""
    used, channel = layout.columns(header), layout.channels[0]
    yield from (f"column {name!r}" for at, name in enumerate(header.names) if name and at not in used)
    for batch in table.batches(header, used) if channel.is_named_by_row else ():
        for labels in batch.distinct(*channel.labels)[1]:
            if labels[0] and isinstance(channel.meaning(*labels), str):
                yield f"rows of {labels[0]!r}"


def _describe(sources: Sequence[Source], settings: Settings) -> Iterator[dict]:
    """Figures for each site and pollutant. Under 0 to 7 are the means of the day's eighths."""
    standard = get_standard(settings.standard)
    with read_briefly(sources, settings) as readings:
        for series in readings.load(readings.sites["site"]):
            for name in filter(series.has, POLLUTANTS):
                drop_fault_codes(series, name, standard)
                held = series.hourly[name] if name in series.hourly else series.published[name][:, None]
                if np.isfinite(held).any():
                    valid = np.isfinite(daily_values(series, name, standard)).sum()
                    row = {"site": series.site, "pollutant": name, "days": valid}
                    yield row | _figures(held, series.first_day)


def _figures(held: np.ndarray, first_day: int) -> dict:
    """Of readings as `[days, 24]`, or as `[days, 1]`."""
    first, last = np.flatnonzero(np.isfinite(held).any(axis=1))[[0, -1]]
    values = pd.Series(held[first : last + 1].ravel())
    figures = {"first": to_date(first_day + first), "last": to_date(first_day + last), "running": 0}
    figures |= {"complete": values.notna().mean(), "typical": values.median(), "highest": values.max()}
    hours = values * (1 if held.shape[1] == 24 else np.nan)
    # A running mean changes as it did an hour before. One of 24 hours takes each change back a day later.
    if (changes := hours.diff()).count() > 72:
        with np.errstate(invalid="ignore", divide="ignore"):
            hour, day = changes.autocorr(1), changes.autocorr(24)
        figures["running"] = 24 if hour > 0.3 and day < -0.25 else int(hour > 0.85)
    return figures | hours.groupby(hours.index % 24 // 3).mean().reindex(range(8)).to_dict()


def _settings(text: str) -> Settings:
    try:
        return load_settings(None, **tomllib.loads(text))
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"the answers do not make a config: {error}") from None


def _toml(entries: list[dict]) -> str:
    """The top-level keys, and then each mapping's."""
    given = [[pair for pair in each.items() if pair[1] is not None] for each in entries]
    lines = [[f"{key} = {json.dumps(value, ensure_ascii=False)}\n" for key, value in own] for own in given]
    return "\n[[formats]]\n".join(map("".join, lines))
