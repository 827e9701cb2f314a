"""`read_bars`: market bars from whatever file a trader has."""

from typing import Any

import numpy as np
import pandas as pd

from pynn._util.errors import InputError
from pynn.readers.frames import is_tidy
from pynn.readers.names import PRICES, role_of
from pynn.readers.numbers import find_decimal, is_numeric, printed_decimals, read_numbers
from pynn.readers.options import Reading
from pynn.readers.order import as_frame, in_time_order
from pynn.readers.prices import (
    check_prices,
    check_ranges,
    find_adjusted,
    find_fields,
    find_point,
    find_quotes,
    settle_order,
)
from pynn.readers.sheet import Column, Floats, Sheet, listed
from pynn.readers.sources import Source, open_sheet
from pynn.readers.table import is_counter
from pynn.readers.timeframe import lengthen
from pynn.readers.times import DAY, SECOND, Micros

_FIELDS = (*PRICES, "volume", "spread")
# Keys that no file's column can have, for values that do not reach the frame.
_ASK, _ADJUSTED = "\nask", "\nadjusted"
_HEAD = 100
_TICKS = (
    "these are ticks, not bars; build bars from them with timeframe='1min' (--timeframe 1min), "
    "or read them as a table (read_table, --target)"
)


def read_bars(source: Source, **options: Any) -> pd.DataFrame:
    """Read bars from a file, a frame of pandas or polars, a Series or a record array.

    The result is indexed by "time", oldest first, and has float64 columns open, high, low and
    close; volume and spread if the source has them; and then its other numeric columns. Its
    `attrs` hold "notes" (what was dropped), "close_only" and "point" (None if unknown).

    `timeframe` builds longer bars, such as "5min" or "H4", from shorter bars or ticks, and
    `adjust=False` ignores Adj Close. Other options are needed only where an error asks for one:
    `dayfirst` for dates like 01/02/2024, `decimal` ("." or ",") for numbers like 1,234, `symbol`
    to choose among several, `duplicates` to keep the "first" or "last" of conflicting rows,
    `columns` to name every column ("_" skips), and `encoding`.
    """
    (bars,) = bars_by_symbol(source, Reading.of(options), pooled=False).values()
    return bars


def bars_by_symbol(source: Source, reading: Reading, *, pooled: bool) -> dict[str, pd.DataFrame]:
    if isinstance(source, pd.DataFrame) and reading.columns is None and _is_read(source):
        bars = lengthen(source.copy(deep=False), reading.timeframe)
        return {source.attrs.get("symbol", ""): _with_close_only(bars)}
    sheet, timeline, rest = open_sheet(source, reading, as_bars=True, pooled=pooled)
    if timeline is None:
        raise sheet.error(
            f"none of the columns {listed([column.name for column in rest])} holds dates; bars "
            "need a time column or a DatetimeIndex, which columns= (--columns) can name 'time'"
        )
    prices = [column for column in rest if role_of(column.name) in (*PRICES, "bid", "ask")]
    if prices or rest:
        sheet.drop(sheet.empty_rows(prices or rest), "empty row{s}")
    times = timeline.read(sheet, reading.dayfirst)
    mark = find_decimal(sheet, rest, reading.decimal)
    frames = {}
    for columns, symbols in sheet.series(rest):
        fields = _find_fields(sheet, columns, reading)
        printed = printed_decimals(fields["close"], mark)
        extras = _read_extras(sheet, [c for c in columns if c not in fields.values()], mark)
        sheet.release([column for column in sheet.columns if column not in fields.values()])
        values = _read_fields(sheet, fields, mark) | extras
        for symbol, rows in symbols.items():
            own = {name: column[rows] for name, column in values.items()}
            digits = int(np.bincount(printed[rows].clip(0), own["close"] > 0).argmax())
            frames[symbol] = _finish(sheet.part(symbol, rows), times[rows], own, digits, reading)
    return frames


def _find_fields(sheet: Sheet, columns: list[Column], reading: Reading) -> dict[str, Column]:
    if quotes := find_quotes(sheet, columns):
        if reading.timeframe is None:
            raise sheet.error(_TICKS)
        return {"close": quotes["close"], _ASK: quotes["ask"]}
    fields = find_fields(sheet, columns)
    adjusted = find_adjusted(columns, fields["close"])
    return fields | ({_ADJUSTED: adjusted} if adjusted else {})


def _read_fields(sheet: Sheet, fields: dict[str, Column], mark: str) -> dict[str, Floats]:
    values: dict[str, Floats] = {}
    for role, column in fields.items():
        values[role] = read_numbers(sheet, column, mark)
        sheet.check_ending(column, may_be_short=role not in PRICES)
        if role in PRICES:
            if "open" not in values:
                traded = ~np.isnan(values[role])
            elif role == "open":
                # A halted day has no open, or one of zero, and vendors write zero for unknown.
                traded = ~sheet.empty_rows([fields[name] for name in PRICES[:3]])
                traded &= (values[role] != 0) | ~(values[role] > 0).any()
            check_prices(sheet, column, values[role], traded)
            if role == "open":
                values[role][~traded] = np.nan
        sheet.release([column])
    return values


def _read_extras(sheet: Sheet, columns: list[Column], mark: str) -> dict[str, Floats]:
    """The other numeric columns. The bars do not need them, so a faulty one is only left out."""
    extras: dict[str, Floats] = {}
    unread = []
    for column in columns:
        if not (sheet.has_header and is_numeric(column)) or column.name in (*_FIELDS, *extras):
            unread.append(column)
            continue
        try:
            values = read_numbers(sheet, column, mark, may_be_huge=True)  # until a formula uses it
        except InputError as error:
            sheet.notes.append(f"Dropped a column: {error}.")
            continue
        # MetaTrader's real volume is zero for most symbols, and Finam repeats the period.
        is_filler = column.name == "<PER>" or (
            role_of(column.name) == "volume" and not values.any()
        )
        if column.name and not is_filler and not is_counter(column.name, values):
            extras[column.name] = values
    sheet.note_left_out(unread, "other column{s}")
    if extras:
        sheet.notes.append(
            f"Other columns are inputs only if a formula names them: {listed([*extras])}."
        )
    return extras


def _finish(
    sheet: Sheet, times: Micros, values: dict[str, Floats], printed: int, reading: Reading
) -> pd.DataFrame:
    """One symbol's bars, from its numbers."""
    is_ticks = "open" not in values and _are_ticks(times, values)
    if is_ticks and reading.timeframe is None:
        if len(np.unique(times[:_HEAD] % SECOND)) > _HEAD // 10:
            raise sheet.error(_TICKS)
        is_ticks = False  # closes on uneven days are bars still
    if is_ticks:
        rows = np.argsort(times, kind="stable")
        bars = as_frame(times[rows], {name: column[rows] for name, column in values.items()})
        # A tick may give only the side that changed.
        quotes = [name for name in ("close", _ASK) if name in bars]
        bars[quotes] = bars[quotes].ffill()
        bars = bars[bars["close"].notna()]
    else:
        # Beside other symbols, a row with no close is only a late start or a holiday.
        times = sheet.drop_read(np.isnan(values["close"]), times, values, "")
        halted = np.isnan(values.get("open", values["close"]))
        times = sheet.drop_read(halted, times, values, "bar{s} with no open, as on a halted day")
        bars = in_time_order(sheet, times, values, reading.duplicates, _FIELDS)
        clocks = np.asarray(bars.index, np.int64) % DAY
        if len(bars) > 3 and clocks[-1] and not clocks[:-1].any():
            sheet.notes.append(
                f"Dropped the last bar, which was still forming at {bars.index[-1]}."
            )
            bars = bars.iloc[:-1]
    if "open" not in values:
        for role in ("low", "high", "open"):
            bars.insert(0, role, bars["close"].to_numpy(copy=True))
    elif not sheet.has_header:
        bars = settle_order(sheet, bars)
    check_ranges(sheet, bars)
    point = find_point(bars, printed if sheet.separator else None)
    if _ADJUSTED in bars:
        adjusted = bars.pop(_ADJUSTED)
        _adjust(sheet, bars, adjusted if reading.adjust else bars["close"])
    if _ASK in bars:
        spread = bars.pop(_ASK) - bars["close"]
        bars.insert(4, "spread", (spread / point).round() if point else spread)
        bars.insert(4, "volume", 1.0)
    bars.attrs = {"point": point, **sheet.attrs, "notes": list(dict.fromkeys(sheet.notes))}
    return _with_close_only(lengthen(_with_close_only(bars), reading.timeframe, is_ticks))


def _are_ticks(times: Micros, values: dict[str, Floats]) -> bool:
    """Quotes are, and so are trades, whose times keep to no grid or are shared."""
    steps = np.abs(np.diff(times)) if len(times) > 1 else np.ones(1, np.int64)
    return _ASK in values or bool(
        np.gcd.reduce(steps) < np.median(steps) or (steps == 0).mean() > 0.05
    )


def _adjust(sheet: Sheet, bars: pd.DataFrame, adjusted: pd.Series[float]) -> None:
    factors = (adjusted / bars["close"]).bfill().ffill()
    if (factors <= 0).any():
        raise sheet.error(
            f"the adjusted close is not positive at {factors.idxmin()}; correct it, or take the "
            "prices as they are with adjust=False (--no-adjust)"
        )
    if ((factors - 1).abs() > 1e-6).any():
        for role in PRICES:
            bars[role] = bars[role] * factors
        sheet.notes.append("Adjusted the prices for splits and dividends, by the adjusted close.")


def _with_close_only(bars: pd.DataFrame) -> pd.DataFrame:
    closes = bars["close"].to_numpy()
    bars.attrs["close_only"] = all(np.array_equal(bars[role], closes) for role in PRICES[:3])
    return bars


def _is_read(frame: pd.DataFrame) -> bool:
    return (
        {"close_only", "point"} <= frame.attrs.keys()
        and frame.index.name == "time"
        and tuple(frame.columns[:4]) == PRICES
        and is_tidy(frame)
        and all((frame[role].to_numpy() > 0).all() for role in PRICES)
    )
