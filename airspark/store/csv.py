"""The one CSV writer: ISO dates, true and false, and text that a spreadsheet will not run."""

from __future__ import annotations

from typing import TYPE_CHECKING

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

if TYPE_CHECKING:
    import pandas as pd

_STARTS_A_FORMULA = r"^(\s*[=+\-@]|[\t\r])"
_PLAIN_NUMBER = r"^[+-]?\d+(\.\d+)?$"
_NEEDS_QUOTES = r'[",\r\n]'


def csv_bytes(frame: pd.DataFrame | pa.Table, header: bool = True) -> bytes:
    """`frame` as UTF-8 CSV. Pass `header=False` for the later pieces of one file."""
    table = frame if isinstance(frame, pa.Table) else pa.Table.from_pandas(frame, preserve_index=False)
    columns = [_for_spreadsheets(column) for column in table.columns]
    # Arrow quotes either every text cell or none.
    quoting = "needed" if any(map(_needs_quotes, columns)) else "none"
    sink = pa.BufferOutputStream()
    if header:
        sink.write((",".join(table.column_names) + "\n").encode())
    options = pyarrow.csv.WriteOptions(include_header=False, quoting_style=quoting)
    pyarrow.csv.write_csv(pa.table(columns, names=table.column_names), sink, options)
    return sink.getvalue().to_pybytes()


def _for_spreadsheets(column: pa.ChunkedArray) -> pa.ChunkedArray:
    if pa.types.is_dictionary(column.type):
        column = column.cast(column.type.value_type)
    if pa.types.is_timestamp(column.type):
        whole_days = pc.all(pc.equal(pc.floor_temporal(column, unit="day"), column), min_count=0).as_py()
        return column.cast(pa.date32() if whole_days else pa.timestamp("s", column.type.tz), safe=False)
    if pa.types.is_string(column.type) or pa.types.is_large_string(column.type):
        return _defuse_formulas(column.cast(pa.string()))
    return column


def _defuse_formulas(text: pa.ChunkedArray) -> pa.ChunkedArray:
    """A leading apostrophe keeps a cell as text. Ids such as `007` and `-5` are harmless and stay."""
    values = pc.unique(text)
    risky = pc.match_substring_regex(values, _STARTS_A_FORMULA)
    formulas = values.filter(pc.and_not(risky, pc.match_substring_regex(values, _PLAIN_NUMBER)))
    if not len(formulas):
        return text
    return pc.if_else(pc.is_in(text, formulas), pc.binary_join_element_wise("'", text, ""), text)


def _needs_quotes(column: pa.ChunkedArray) -> bool:
    if not pa.types.is_string(column.type):
        return False
    return bool(pc.any(pc.match_substring_regex(pc.unique(column), _NEEDS_QUOTES)).as_py())
