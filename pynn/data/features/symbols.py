"""Bars' periods, and other symbols' bars as they were known when each bar closed."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pynn._util.errors import InputError, InputTypeError
from pynn.data.arrays import Rows
from pynn.readers import read_bars
from pynn.readers.sources import Source

# Months and quarters vary in length; MetaTrader's closest periods, M5 and M6, differ by more.
PERIOD_TOLERANCE = 0.12
DAY = 86_400
SHORTEST_MONTH, MEAN_MONTH = 28 * DAY, 30.44 * DAY


def period_of(frame: pd.DataFrame) -> float | None:
    """The usual number of seconds between rows, or None where they have no times."""
    times = frame.index.values
    if times.dtype.kind != "M" or len(times) < 2:
        return None
    # The lower quartile is not moved by nights, weekends or the gaps in a thin market.
    return float(np.quantile(np.diff(times) / np.timedelta64(1, "s"), 0.25, method="lower"))


def duration(seconds: float) -> str:
    units = (("d", DAY), ("h", 3_600), ("min", 60), ("s", 1))
    unit, size = next((pair for pair in units if seconds >= pair[1]), units[-1])
    return f"{seconds / size:g} {unit}"


def read_others(others: Mapping[str, Source] | None) -> dict[str, pd.DataFrame]:
    """Other symbols' bars, by the names that formulas use for them."""
    if others is None:
        return {}
    if not isinstance(others, Mapping):
        raise InputTypeError(
            'others must map names to bars, as in {"GBPUSD": "GBPUSD.csv"}, '
            f"not be a {type(others).__name__}"
        )
    for name in others:
        if not (isinstance(name, str) and name.isidentifier()):
            raise InputError(
                f"a formula cannot name a symbol {name!r}: use letters, digits and '_', "
                "with a letter first"
            )
    return {name: read_bars(source) for name, source in others.items()}


def newest_closed(
    times: pd.Index[Any], period: float | None, other: pd.Index[Any], other_period: float | None
) -> Rows:
    """For each bar, the newest of the `other` bars that had closed when it did; -1 for none."""
    own = _closing_times(times, period or 0)
    return np.searchsorted(_closing_times(other, other_period or 0), own, side="right") - 1


def _closing_times(index: pd.Index[Any], period: float) -> NDArray[Any]:
    """A row's time is when its bar opened. It closed a period later, or when the next opened."""
    times = np.asarray(index.values).astype("M8[us]")
    if period < SHORTEST_MONTH:
        closed = times + np.timedelta64(round(period * 1e6), "us")
    else:
        # Months vary in length, and are often dated by their last day.
        months, step = times.astype("M8[M]"), round(period / MEAN_MONTH)
        late = times - months >= np.timedelta64(24, "D")
        closed = (months + np.where(late, 1, step).astype("m8[M]")).astype(times.dtype)
    closed[:-1] = np.minimum(closed[:-1], times[1:])
    return np.asarray(closed)
