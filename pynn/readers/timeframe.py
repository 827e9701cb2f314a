"""Longer bars from shorter bars or ticks."""

import re

import numpy as np
import pandas as pd

from pynn._util.errors import InputError
from pynn.readers.names import role_of
from pynn.readers.times import DAY, SECOND, Micros

_MONTH = 0  # months have no one length
_UNITS = {
    "s|secs?|seconds?": SECOND,
    "m|mins?|minutes?": 60 * SECOND,
    "h|hours?": 3600 * SECOND,
    "d|days?": DAY,
    "w|wk|weeks?": 7 * DAY,
    "mn|mo|months?": _MONTH,
}
_SUNDAY = 3 * DAY  # MetaTrader's weeks start on it
# A spread is paid at the open. Any other column is what was last known when the bar closed.
_RULES = {"open": "first", "high": "max", "low": "min", "volume": "sum", "spread": "first"}


def lengthen(frame: pd.DataFrame, timeframe: str | None, is_ticks: bool = False) -> pd.DataFrame:
    """A row for each finished period that has any, at the period's opening time."""
    if timeframe is None:
        return frame
    if frame.index.name != "time":
        raise InputError("timeframe= (--timeframe) needs a time column")
    times = np.asarray(frame.index, np.int64)
    starts, ends = _periods(times, timeframe)
    step = 0
    if not is_ticks:
        steps = np.diff(times)
        if len(steps) and steps.min() > 1.01 * (ends - starts).max():
            shortest = pd.Timedelta(int(steps.min()), "us")
            raise InputError(f"bars of {timeframe} cannot be built from rows {shortest} apart")
        if np.diff(starts).all():
            return frame
        lengths, counts = np.unique(steps, return_counts=True)
        step = int(lengths[counts.argmax()])
        if (astride := times + step > ends).any() and not frame.attrs.get("close_only", True):
            raise InputError(
                f"the bar at {frame.index[int(astride.argmax())]} lies in two periods of "
                f"{timeframe}; choose a timeframe that the file's bars fit into"
            )
    finished = starts < starts[-1] + (times[-1] + step >= ends[-1])
    if not finished.any():
        raise InputError(f"the rows do not finish one bar of {timeframe}")
    index = pd.DatetimeIndex(starts[finished].view("datetime64[us]"), name="time")
    # A single letter is a ticker.
    rules = {n: _RULES.get(role_of(n) if len(n) > 1 else "", "last") for n in frame.columns}
    bars: pd.DataFrame = frame[finished].groupby(index).agg(rules)
    rows = "ticks" if is_ticks else "rows"
    note = f"Built {len(bars):,} bars of {timeframe} from {len(frame):,} {rows}"
    note += "." if finished.all() else ", and dropped the last, which is unfinished."
    bars.attrs = {**frame.attrs, "notes": [*frame.attrs["notes"], note]}
    return bars


def _periods(times: Micros, timeframe: str) -> tuple[Micros, Micros]:
    """When each time's period starts and ends."""
    count, unit = _parse(timeframe)
    if unit == _MONTH:
        months = times.view("M8[us]").astype("M8[M]").view(np.int64) // count * count
        start, end = (m.view("M8[M]").astype("M8[us]") for m in (months, months + count))
        return start.view(np.int64), end.view(np.int64)
    length, origin = count * unit, _SUNDAY * (unit == 7 * DAY)
    starts = (times - origin) // length * length + origin
    return starts, starts + length


def _parse(timeframe: str) -> tuple[int, int]:
    # MetaTrader puts the unit first. 1M is a minute to some and a month to others.
    text = re.sub(r"^([A-Za-z]+)(\d+)$", r"\2\1", str(timeframe).strip()).lower()
    for names, unit in _UNITS.items():
        found = re.fullmatch(rf"([1-9]\d{{0,3}})? ?(?:{names})", text)
        if found and not str(timeframe).endswith("M"):
            return int(found[1] or 1), unit
    raise InputError(
        f"unknown timeframe {timeframe!r}: write it as 30s, 5min, 4h, 1D, 1W or 1mo, or as M5 or H4"
    )
