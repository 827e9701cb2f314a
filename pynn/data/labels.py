"""What is to be forecast at each bar, and the bar at which that becomes known."""

from dataclasses import dataclass

import numpy as np

from pynn.data.arrays import Floats, Rows
from pynn.data.indicators import zigzag_vertices


@dataclass(frozen=True)
class Labels:
    """The first column of `values` always carries the direction in its sign."""

    values: Floats
    """(bars, targets); NaN where a label is missing or not yet final."""
    final: Rows
    """The bar from which each label is the same under any continuation. It never decreases."""

    def newest_known(self) -> Floats:
        """At each bar, the latest label that was final by then; zero before there was one."""
        latest = np.searchsorted(self.final, np.arange(len(self.final)), side="right") - 1
        return np.where(latest[:, None] >= 0, self.values[latest], 0.0)


def zigzag_labels(high: Floats, low: Floats, close: Floats) -> Labels:
    """Direction and distance, as a share of the close, to the first vertex after each bar."""
    bars = len(close)
    where, prices, final = zigzag_vertices(high, low)
    following = np.searchsorted(where, np.arange(bars), side="right")
    final = np.append(final, bars)[following]
    distance = (np.append(prices, np.nan)[following] - close) / close
    values = np.column_stack([np.where(distance >= 0, 1.0, -1.0), distance])
    values[final >= bars] = np.nan
    return Labels(values, final)


def return_labels(close: Floats, horizon: int) -> Labels:
    """The sign and size of the close's return over `horizon` bars.

    No change has the sign 0: counted as "up", it would make quiet hours look predictable.
    """
    change = _ahead(close, horizon) / close - 1
    return Labels(np.column_stack([np.sign(change), change]), np.arange(len(close)) + horizon)


def change_labels(level: Floats, horizon: int) -> Labels:
    """The change over `horizon` rows, which stays learnable where the level trends."""
    return Labels((_ahead(level, horizon) - level)[:, None], np.arange(len(level)) + horizon)


def _ahead(series: Floats, steps: int) -> Floats:
    return np.append(series[steps:], np.full(min(steps, len(series)), np.nan))
