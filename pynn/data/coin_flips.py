"""Copies of a market that keep its volatility and leave no direction to predict."""

from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    import pandas as pd


def coin_flipped(bars: "pd.DataFrame", rng: np.random.Generator) -> "pd.DataFrame":
    """Mirror each bar's log moves about the previous close, or not, on the toss of a coin."""
    prices = np.log(bars[["open", "high", "low", "close"]].to_numpy(np.float64))
    first_open = prices[0, 0]
    moves = prices - np.append(first_open, prices[:-1, 3])[:, None]
    mirrored = rng.random(len(bars)) < 0.5
    moves[mirrored] = -moves[mirrored][:, [0, 2, 1, 3]]  # a mirrored low is a high
    # The same additions as the running sum makes, so that an unchanged close stays unchanged.
    previous_close = np.cumsum(np.append(first_open, moves[:-1, 3]))
    open_, high, low, close = np.exp(previous_close[:, None] + moves).T
    return bars.assign(open=open_, high=high, low=low, close=close)
