"""Opens a DataFrame as a sheet, and knows one that a reader has already made."""

import numpy as np
import pandas as pd
import pyarrow as pa

from pynn._util.errors import InputError
from pynn.readers.names import count_roles, role_of
from pynn.readers.numbers import LARGEST
from pynn.readers.sheet import Column, Sheet, check_size, tidy_text
from pynn.readers.times import without_zone


def is_tidy(frame: pd.DataFrame) -> bool:
    """Whether `frame` came from a reader and still has the shape that it was given."""
    index = frame.index
    timed = index.name == "time" and index.dtype == "datetime64[us]"
    return (
        "notes" in frame.attrs
        and not frame.empty
        and (timed or isinstance(index, pd.RangeIndex))
        and index.is_monotonic_increasing
        and index.is_unique
        and frame.columns.is_unique
        and all(dtype == np.float64 for dtype in frame.dtypes)
        and not any((np.abs(frame[name].to_numpy()) >= LARGEST).any() for name in frame)
        and not (timed and frame.iloc[:, 0].hasnans and frame.isna().all(axis=1).any())
    )


def from_frame(frame: pd.DataFrame, label: str) -> Sheet:
    check_size(label, len(frame))
    if frame.empty:
        raise InputError(f"{label}: there are no rows of data")
    levels = [
        [" ".join(str(name).strip().splitlines()) for name in frame.columns.get_level_values(level)]
        for level in range(frame.columns.nlevels)
    ]
    names = max(levels, key=count_roles)
    symbols = next((level for level in levels if level is not names), [""] * len(names))
    columns = []
    for level in range(frame.index.nlevels):
        index = frame.index.get_level_values(level)
        is_position = index.name is None and index.dtype.kind in "iu" and index.max() < 10**7
        if not is_position:
            columns.append(Column(str(index.name or ""), _to_arrow(pd.Series(index))))
    for i, (name, symbol) in enumerate(zip(names, symbols, strict=True)):
        if symbol and not count_roles([name]) and role_of(symbol) == "time":
            name, symbol = symbol, ""
        columns.append(Column(name, _to_arrow(frame.iloc[:, i]), symbol))
    sheet = Sheet(label, columns, np.arange(len(frame), dtype=np.int32), "row")
    sheet.has_header = frame.columns.dtype.kind not in "iu"
    sheet.attrs, sheet.notes = dict(frame.attrs), list(frame.attrs.get("notes", []))
    return sheet


def _to_arrow(series: pd.Series) -> pa.ChunkedArray:
    """The values as numbers, times or text."""
    if isinstance(series.dtype, pd.PeriodDtype):
        series = series.dt.to_timestamp()
    elif isinstance(series.dtype, pd.DatetimeTZDtype):
        # pandas does this, because Arrow on Windows has no database of zones.
        series = pd.Series(without_zone(pd.DatetimeIndex(series)))
    elif series.dtype == object and pd.api.types.infer_dtype(series) in ("date", "datetime"):
        series = series.map(str, na_action="ignore")  # dates and zones may be mixed
    elif series.dtype.kind == "m":
        series = series.astype("string").str.removeprefix("0 days ")
    try:
        cells = pa.table([pa.array(series, from_pandas=True)], ["cells"])[0]
        if pa.types.is_date(cells.type):
            return cells.cast(pa.timestamp("us"))
        if pa.types.is_timestamp(cells.type) or pa.types.is_integer(cells.type):
            return cells
        if pa.types.is_floating(cells.type) or pa.types.is_boolean(cells.type):
            return cells.cast(pa.float64())
        return tidy_text(cells.cast(pa.string()))
    except pa.ArrowException, OverflowError:
        # Mixed objects are read as the text that they print as.
        return tidy_text(pa.chunked_array([pa.array(series.astype("string"))]).cast(pa.string()))
