"""Self-contained HTML pages in one look. Every string is escaped; only `Markup` passes as it is.

page("Study", "Beijing, PM10", [Section("Results", ["A paragraph.", table(frame), lines(...)])])
"""

from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any, NamedTuple

import jinja2
import pandas as pd
from markupsafe import Markup

from airspark.air.calendar import to_date
from airspark.report import words


class Section(NamedTuple):
    """Blocks are paragraphs (plain strings), or what `table` and the plots return.

    Plots that follow each other sit side by side where there is room.
    """

    title: str
    blocks: Sequence[str]


def page(title: str, subtitle: str, sections: Sequence[Section]) -> str:
    return render("page.html", title=title, subtitle=subtitle, sections=sections)


def table(
    frame: pd.DataFrame,
    caption: str = "",
    formats: Mapping[str, str] | None = None,
    limit: int = 500,
    file: str = "",
) -> Markup:
    """The first `limit` rows, under the column names. `formats` maps a column to a spec such as ".1%".

    `file` is the one beside the page that has the rest.
    """
    shown = frame.head(limit)
    numeric = [pd.api.types.is_numeric_dtype(dtype) for dtype in shown.dtypes]
    specs = [(formats or {}).get(name) for name in shown.columns]
    rows = [list(map(_cell, row, specs)) for row in shown.itertuples(index=False)]
    left_out = len(frame) - len(shown)
    return macros("table.html").table(caption, list(shown.columns), numeric, rows, left_out, file)


def render(template: str, **values: Any) -> str:
    return _environment().get_template(template).render(**values)


def macros(template: str) -> Any:
    return _environment().get_template(template).module


def _cell(value: Any, spec: str | None) -> str:
    if pd.isna(value):
        return words.MISSING
    if spec:
        return format(value, spec)
    if isinstance(value, str):
        return value
    return words.number(value) if pd.api.types.is_float(value) else str(value)


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("airspark.report"),
        autoescape=jinja2.select_autoescape(disabled_extensions=["txt"], default=True),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals.update(words=words, to_date=to_date)
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    return environment
