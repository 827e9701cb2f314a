"""What trading a model's direction at the next open would have earned, out of sample."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from statsmodels.regression.linear_model import OLS

from pynn.comparison.statistics import LEVEL
from pynn.comparison.trial import Trial
from pynn.data.arrays import Floats

# A test of the mean over more lags than this costs more than it tells.
MOST_LAGS = 500
# A spread of more than this many typical bar moves is not a price; it may be in pips.
WIDEST_SPREAD_IN_MOVES = 10


@dataclass(frozen=True)
class Trading:
    summary: dict[str, Any]
    curve: pd.DataFrame
    """The running sum of returns on a position of fixed size: "gross" and, with costs, "net"."""


def spreads_of(bars: pd.DataFrame, spread: float | None) -> tuple[Floats | None, str]:
    """Each bar's spread in price units, or None where it is unknown; and words for the report."""
    if spread is not None:
        return np.full(len(bars), spread), f"after a spread of {_decimal(spread)}"
    if "spread" not in bars or not (bars["spread"] > 0).any():
        return None, "before costs"
    quoted = bars["spread"].ffill().bfill().to_numpy(np.float64).clip(0)
    if (quoted == quoted.round()).all() and bars.attrs.get("point"):  # MetaTrader's points
        quoted = quoted * bars.attrs["point"]
    elif np.median(quoted) > WIDEST_SPREAD_IN_MOVES * bars["close"].diff().abs().mean():
        return None, "before costs (the file's spread is in unknown units: give --spread)"
    return quoted, f"after the file's spread (mean {_decimal(quoted.mean())})"


def _decimal(price: float) -> str:
    return np.format_float_positional(price, 3, fractional=False, trim="-")


def trade(trial: Trial, model: str, spread: float | None, block_rows: int) -> Trading:
    """Hold the direction of the seeds' mean forecast from the next open to the one after.

    Each unit bought or sold pays half the spread, and the last position is closed.
    """
    bars = trial.dataset.frame
    opens = bars["open"].to_numpy(np.float64)
    tradable = trial.rows + 2 < len(bars)
    entry = trial.rows[tradable] + 1
    position = np.sign(trial.entries[model].forecasts[:, tradable, 0].mean(axis=0))
    returns = {"gross": position * (opens[entry + 1] / opens[entry] - 1)}
    changes = np.abs(np.diff(position, prepend=0, append=0))
    spreads, costs = spreads_of(bars, spread)
    if spreads is not None:
        fills = np.append(entry, entry[-1] + 1)
        paid = changes * spreads[fills] / opens[fills] / 2
        returns["net"] = returns["gross"] - paid[:-1]
        returns["net"][-1] -= paid[-1]
    earned = returns.get("net", returns["gross"])
    lags = min(block_rows, MOST_LAGS, len(earned) // 4)
    mean = OLS(earned, np.ones(len(earned))).fit(cov_type="HAC", cov_kwds={"maxlags": lags})
    summary = {
        "model": model,
        "costs": costs,
        "trades": int(np.count_nonzero(changes[:-1] * position)),
        "return_before_costs": float(returns["gross"].sum()),
        "return": float(earned.sum()),
        "return_interval": (mean.conf_int(LEVEL)[0] * len(earned)).tolist(),
    }
    return Trading(summary, pd.DataFrame(returns, index=bars.index[entry + 1]).cumsum())
