"""Publishing a forecast under the store's overrides. This needs no readings, and Spark only for tables."""

import io
import json
from dataclasses import fields, replace
from typing import get_type_hints
from zipfile import ZipFile

import pandas as pd
from pydantic import TypeAdapter

from airspark.console import notice
from airspark.errors import InputError
from airspark.operations.job import Job
from airspark.publish.bulletin import KEYS, areas, bulletin, override_doubts, summarise, with_overrides
from airspark.publish.files import forecast_json, reporting_area, sites_geojson
from airspark.report.data import ReportData, under_overrides
from airspark.report.forecast_page import forecast_page
from airspark.report.headline import all_warnings, print_headline
from airspark.report.public_page import public_page
from airspark.store.csv import csv_bytes
from airspark.store.files import write_bytes
from airspark.store.manifest import PUBLISHED, Publication
from airspark.store.outputs import commit_publication, keep_table

Files = dict[str, bytes]

SNAPSHOT = "report-data.zip"  # what the page was made from, so that an override can make it again
_OTHERS = "fields.json"


def last_publication(job: Job) -> Publication:
    if not job.manifest.published:
        raise InputError(f"the store {job.store.root} has no forecast yet: run `airspark forecast`")
    return job.manifest.published


def with_bulletin(job: Job, report: ReportData) -> ReportData:
    """The report with the bulletin of its forecast, under the store's overrides."""
    table = bulletin(report.forecast, report.standard)
    if len(report.estimates):
        table = pd.concat([table, report.estimates]).sort_values(KEYS, ignore_index=True)
    return replace(report, bulletin=with_overrides(table, job.manifest.overrides, report.standard))


def publish_report(job: Job, report: ReportData, files: Files, publication: Publication) -> ReportData:
    """Apply the overrides, add the files that they bear on to `files`, and commit."""
    report = with_bulletin(job, report)
    rows, standard = report.forecast, report.standard
    for text in override_doubts(report.bulletin, job.manifest.overrides, standard):
        job.warn(text, stale=True)
    warnings = tuple(dict.fromkeys((*publication.warnings, *job.summary.warnings)))
    report = replace(report, run=replace(report.run, warnings=warnings))
    job.summary.warnings[:] = all_warnings(report)
    by_pollutant = summarise(rows, [*KEYS, "pollutant"], standard)
    files = files | {
        "bulletin.csv": csv_bytes(report.bulletin),
        "areas.csv": csv_bytes(under_overrides(areas(rows, standard), report.bulletin, standard)),
        "sites.geojson": sites_geojson(report),
        "forecast.json": forecast_json(report),
        "reportingarea.dat": reporting_area(report.bulletin, by_pollutant, report.zones),
        "public.html": public_page(report).encode(),
        "report.html": forecast_page(report).encode(),
    }
    publication = publication.model_copy(update={"run": job.transaction.run, "files": tuple(files)})
    write_bytes(job.store.url(PUBLISHED, publication.run, SNAPSHOT), pack(report))
    keep_table(job.transaction, "bulletins", report.bulletin)
    commit_publication(job.transaction, publication, files)
    job.summary.issue_day = report.issue_day
    job.summary.forecasts, job.summary.alerts = len(rows), int(rows["alert"].sum())
    publish_tables(job)
    return report


def publish_tables(job: Job) -> None:
    if job.settings.output_tables:
        from airspark.operations.output_tables import write_output_tables  # which needs Spark

        with job.transaction.publishing():
            write_output_tables(job, job.settings.output_tables)


def publish_and_print(job: Job, report: ReportData, files: Files, publication: Publication) -> None:
    print_headline(publish_report(job, report, files, publication))
    notice(f"Wrote {job.store.url('forecast.csv')} and {job.store.url('report.html')}")


def pack(report: ReportData) -> bytes:
    """A zip with each frame as Parquet, and the other fields as JSON."""
    content, others, kinds = io.BytesIO(), {}, get_type_hints(ReportData)
    with ZipFile(content, "w") as archive:
        for field in fields(report):
            if isinstance(value := getattr(report, field.name), pd.DataFrame):
                archive.writestr(f"{field.name}.parquet", value.to_parquet(index=False))
            else:
                others[field.name] = TypeAdapter(kinds[field.name]).dump_python(value, by_alias=True)
        archive.writestr(_OTHERS, json.dumps(others, default=str))
    return content.getvalue()


def unpack(content: bytes) -> ReportData:
    """Raises BadZipFile, KeyError or ValueError if it is damaged, or of a release with other fields."""
    values, kinds = {}, get_type_hints(ReportData)
    with ZipFile(io.BytesIO(content)) as archive:
        others = json.loads(archive.read(_OTHERS))
        for name in (field.name for field in fields(ReportData)):
            if name in others:
                values[name] = TypeAdapter(kinds[name]).validate_python(others[name])
            else:
                values[name] = pd.read_parquet(io.BytesIO(archive.read(f"{name}.parquet")))
    return ReportData(**values)
