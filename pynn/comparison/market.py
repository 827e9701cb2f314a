"""Whether a label is a claim about prices, and if so, about which.

Bars' labels say so themselves. A column is judged by its name and by its values, since a claim
about prices must meet a stricter test than one about a sensor.
"""

import re
from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
import pandas as pd

from pynn.comparison.series import (
    MOST_ROWS,
    ahead,
    autocorrelations,
    centred,
    changes,
    correlation,
    has_no_memory,
    knowledge,
    reach_of,
)
from pynn.data.arrays import Floats
from pynn.data.dataset import Dataset
from pynn.readers.names import PRICES, count_roles, ranked_role, role_of

PRICE_WORDS = {"price", "px", "bid", "ask", "mid", "vwap", "settle", "settlement", "nav", "spot"}
RETURN_WORDS = {"ret", "rets", "return", "returns", "logret", "logreturn", "pnl"}
# A column with less memory than this, from one row to the next, is a flow and not a level.
LEVEL_MEMORY = 0.6
# A column is made from a price if the price's move explains this share of its surprises.
MADE_FROM_PRICE = 0.3
# A user's label is about direction if the moves around it explain this share of it.
DIRECTIONAL = 0.15
# A table holds prices if no more than one column in so many moves unlike them.
WALKS = 5
# Averaging gives a walk's changes a correlation of 0.25.
ONE_ROW_MEMORY = 0.17


@dataclass(frozen=True)
class Prices:
    """One symbol's prices, and how a forecast of its label becomes a view of their direction."""

    bars: pd.DataFrame
    """With "open" and "close", which may have gaps."""
    column: str
    """What the file calls them."""
    sign: float = 1.0
    offset: Floats | float = 0.0
    """The view is `sign * (forecast + offset)`, for a forecast in the label's units."""
    guessed: bool = False


def prices_claimed(dataset: Dataset, trust: Collection[str]) -> dict[str, Prices]:
    """For each symbol, the prices whose direction the label is about; none for a sensor."""
    label = dataset.label
    if label.name == "volatility":
        return {}
    found = {}
    for symbol, frame in dataset.frames.items():
        if label.column is None:
            prices: Prices | None = Prices(frame, "close")
        elif label.name == "own":
            prices = _behind_label(frame, label.column, label.horizon)
        else:
            prices = _behind_column(frame, label.column)
        if prices and not (prices.guessed and label.column in trust):
            found[symbol] = prices
    # One series that looks like a price does not make a pool of sensors a market, nor the reverse.
    if 2 * len(found) < len(dataset.frames):
        return {}
    return {
        symbol: found.get(symbol) or _own_prices(frame, label.column or "close", guessed=True)
        for symbol, frame in dataset.frames.items()
    }


def named_prices(frame: pd.DataFrame, preferred: str | None = None) -> Prices | None:
    """The prices that a table's names declare: `preferred`, if it is one, or else its close."""
    names = list(frame.columns)
    # A lone "c" is more likely the third column than a close.
    closes = [n for n in names if role_of(n) == "close" and (len(n) > 1 or count_roles(names) > 2)]
    closes.sort(key=lambda name: ranked_role(name)[1])
    closes += [name for name in names if _words(name) & PRICE_WORDS and _is_level(frame[name])]
    if closes:
        if preferred in closes and not _tracks(frame[preferred], frame[closes[0]]):
            closes.insert(0, preferred)
        close = frame[closes[0]]
        opens = [n for n in names if role_of(n) == "open" and _tracks(frame[n], close)]
        bars = pd.DataFrame({"open": frame[opens[0]] if opens else close, "close": close})
        return Prices(bars, closes[0])
    returns = [n for n in names if _words(n) & RETURN_WORDS and not _is_level(frame[n])]
    if not returns:
        return None
    column = preferred if preferred in returns else returns[0]
    close = _summed(frame[column])
    return Prices(pd.DataFrame({"open": close.shift(), "close": close}), column)


def _behind_column(frame: pd.DataFrame, target: str) -> Prices | None:
    values = frame[target].to_numpy(np.float64)
    if (prices := named_prices(frame, target)) is not None:
        close = prices.bars["close"]
        if _tracks(frame[target], close):
            return Prices(prices.bars, prices.column, offset=values - close.to_numpy())
        share = _surprise_shared(values, changes(close.to_numpy(np.float64)))
        if share**2 > MADE_FROM_PRICE or target == prices.column:
            offset = 0.0 if _is_level(frame[target]) else values
            return Prices(prices.bars, prices.column, np.copysign(1, share), offset)
        return _own_prices(frame, target, guessed=True) if _is_walk(values) else None
    if _passes_for_price(frame, target):
        return _own_prices(frame, target, guessed=True)
    if _passes_for_changes(frame, target):
        close = _summed(frame[target])
        return Prices(pd.DataFrame({"open": close, "close": close}), target, 1, values, True)
    return None


def _passes_for_price(frame: pd.DataFrame, target: str) -> bool:
    """A walk among walks, or one with the memory of bounce or averaging and no cause in sight."""
    values = frame[target].to_numpy(np.float64)
    if not _is_walk(values):
        return False
    columns = [frame[name].to_numpy(np.float64) for name in frame.columns]
    others = [column for column in columns if not _is_walk(column)]
    among_prices = np.nanmin(values) > 0 and WALKS * len(others) <= len(columns)
    if role_of(target) in PRICES or among_prices:
        return True
    moves = changes(values)
    return abs(correlation(moves, ahead(moves, 1))) > 0.05 and not _is_driven(moves, others)


def _passes_for_changes(frame: pd.DataFrame, target: str) -> bool:
    """The changes of such a walk: a clear memory of one row, with no echo at the second."""
    values = frame[target].to_numpy(np.float64)
    _, first, second = autocorrelations(values[-MOST_ROWS:], 2)
    if abs(first) < ONE_ROW_MEMORY or second > first**2 / 2 or not has_no_memory(values, after=1):
        return False
    return not _is_driven(values, [frame[n].to_numpy(np.float64) for n in frame if n != target])


def _is_driven(moves: Floats, columns: list[Floats]) -> bool:
    coming, noise = ahead(moves, 1), 0.02 + 4 / np.sqrt(len(moves))
    causes = (view for column in columns for view in (column, changes(column)))
    return any(abs(correlation(view, coming)) > noise for view in causes)


def _summed(returns: pd.Series[float]) -> pd.Series[float]:
    """Far from zero, a sum of returns is a price whose drift is the same amount on every row."""
    total = returns.fillna(0).cumsum()
    return total + 1e3 * float(total.abs().max() or 1)


def _behind_label(frame: pd.DataFrame, column: str, horizon: int) -> Prices | None:
    if (prices := named_prices(frame.drop(columns=column))) is None:
        return None
    values, close = frame[column].to_numpy(np.float64), prices.bars["close"].to_numpy(np.float64)
    known = knowledge(values[:, None], changes(close))
    # The reach of `knowledge` is short in a short file, so the label's own span is tried as well.
    # That is one regressor and not dozens, so a smaller share is beyond chance.
    coming = max(
        (correlation(values, ahead(close, rows) - close) for rows in {1, horizon}), key=abs
    )
    if max(known.past[0], known.future[0], 3 * coming**2) < DIRECTIONAL:
        return None
    return Prices(prices.bars, prices.column, np.copysign(1, coming))


def _own_prices(frame: pd.DataFrame, column: str, guessed: bool) -> Prices:
    bars = pd.DataFrame({"open": frame[column], "close": frame[column]})
    return Prices(bars, column, guessed=guessed)


def _surprise_shared(values: Floats, moves: Floats) -> float:
    """The correlation of a column with the row's move, beyond what the earlier rows told."""
    values, moves = values[-MOST_ROWS:], moves[-MOST_ROWS:]
    lags = range(1, min(reach_of(len(values)), 24) + 1)
    table = np.column_stack([ahead(s, -lag) for lag in (0, *lags) for s in (values, moves)])
    table = centred(table[np.isfinite(table).all(axis=1)])
    if len(table) < 4 * table.shape[1]:
        return 0.0
    table /= np.maximum(np.linalg.norm(table, axis=0), 1e-300)
    now, past = table[:, :2], table[:, 2:]
    return correlation(*(now - past @ np.linalg.lstsq(past, now, rcond=1e-9)[0]).T)


def _is_walk(values: Floats) -> bool:
    """Whether a column's changes neither recur nor undo each other for long."""
    values = values[np.isfinite(values)][-MOST_ROWS:]
    if len(values) < 200:
        return False
    values = np.log(values) if values.min() > 0 else values
    near, far = 4, max(min(reach_of(len(values)), 64), 8)
    spread = [np.var(values[rows:] - values[:-rows]) / rows for rows in (near, far)]
    size = pd.Series(np.abs(changes(values))).rolling(99, 1, center=True).mean().to_numpy()
    steady = changes(values) / np.where(size > 0, size, np.nan)
    return bool(spread[1] > 0.3 * spread[0]) and has_no_memory(steady, after=1)


def _is_level(column: pd.Series[float]) -> bool:
    return bool(autocorrelations(column.to_numpy(np.float64)[-MOST_ROWS:], 1)[1] > LEVEL_MEMORY)


def _tracks(column: pd.Series[float], close: pd.Series[float]) -> bool:
    """Whether a column is the same price, give or take some bars' moves."""
    return bool((column - close).abs().median() <= min(close.std(), 10 * close.diff().abs().mean()))


def _words(name: str) -> set[str]:
    return {word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)}
