"""Copies of a market that keep its volatility and leave no direction to predict."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pynn.readers.names import PRICES


def coin_flipped(bars: pd.DataFrame, rng: np.random.Generator) -> pd.DataFrame:
    """Mirror each bar's log moves about the previous close, or not, on the toss of a coin."""
    return _mirrored(bars, rng.random(len(bars)) < 0.5)


def coin_flipped_pool(
    rng: np.random.Generator, *groups: Mapping[str, pd.DataFrame]
) -> list[dict[str, pd.DataFrame]]:
    """Copies of all the frames. One coin serves each time, so that symbols still move together."""
    frames = [frame for group in groups for frame in group.values()]
    times = np.sort(pd.unique(np.concatenate([frame.index.values for frame in frames])))
    coins = rng.random(len(times)) < 0.5
    return [
        {name: _mirrored(f, coins[times.searchsorted(f.index.values)]) for name, f in group.items()}
        for group in groups
    ]


def _mirrored(bars: pd.DataFrame, chosen: NDArray[np.bool_]) -> pd.DataFrame:
    """The bars with the moves of the `chosen` ones turned upside down. Other columns stay."""
    prices = np.log(bars[list(PRICES)].to_numpy(np.float64))
    first_open = prices[0, 0]
    moves = prices - np.append(first_open, prices[:-1, 3])[:, None]
    moves[chosen] = -moves[chosen][:, [0, 2, 1, 3]]  # a mirrored low is a high
    # The same additions as the running sum makes, so that an unchanged close stays unchanged.
    previous_close = np.cumsum(np.append(first_open, moves[:-1, 3]))
    open_, high, low, close = np.exp(previous_close[:, None] + moves).T
    return bars.assign(open=open_, high=high, low=low, close=close)
