"""The edge: what forecasts gain as positions, from the first price that could be traded.

A position is fixed before the move that it earns. So where prices cannot be predicted, the gains
are uncorrelated and have no mean, whatever made the forecasts and however their labels overlap.
Flipping each gain by a coin therefore shows what luck gives, and no model need be fitted again.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np
import pandas as pd

from pynn.comparison.series import ahead, changes
from pynn.data.arrays import Floats, Rows

# Stricter than the other tests, since a false claim about prices costs its reader money.
LEVEL = 0.02
FLIPS = 1999
MOST_COINS = 2000
CLIP = 3
VOLATILITY_SPAN = 60
SIGNAL_SPAN = 100
# Standard errors by which the test period's drift may differ from the true one.
DRIFT_MARGIN = 2
# Above this t statistic, what clipping adds to a gain is no accident.
CLIPPING_HELPS = 2
# Not a seed that anyone would pick for coin flips of their own.
ENTROPY = 0x70796E6E_636F696E


def moves_of(bars: pd.DataFrame, delay: int) -> pd.DataFrame:
    """What follows each bar, in units of the volatility known at its close.

    "move" runs from the fill, `delay` opens later, to the next bar's fill, and "gap" from the close
    to the fill. "last" is the bar's own change; "price" and "tick" are in the same units.
    """
    close, opens = (bars[name].to_numpy(np.float64) for name in ("close", "open"))
    last, fill = changes(close), ahead(opens, delay)
    size = pd.Series(np.abs(last))
    # The floor keeps the first move after a long halt from counting as a thousand.
    recent = size.ewm(span=VOLATILITY_SPAN).mean().clip(size.expanding().mean() / 10)
    volatility = np.sqrt(np.pi / 2) * recent.where(recent > 0).to_numpy()
    # A price that only repeats the last quotes was not on offer. Both tests are known at the fill.
    repeats = fill == ahead(close, delay - 1)
    if not np.array_equal(opens, close, equal_nan=True):
        repeats &= ahead(last, delay - 1) == 0
    steps = size[size > 1e-9 * np.abs(close)]
    columns = {
        "move": np.where(repeats, np.nan, ahead(fill, 1) - fill),
        "gap": fill - close,
        "last": last,
        "price": np.abs(close),
        "tick": steps.quantile(0.01) if len(steps) else 0.0,
    }
    return pd.DataFrame({name: values / volatility for name, values in columns.items()})


@dataclass(frozen=True)
class Book:
    """The scored rows of a claim about prices: symbol by symbol, and each in time order."""

    moves: pd.DataFrame
    """As `moves_of` gives them."""
    symbol: Rows
    fold: Rows
    time: Rows
    """Counted from the first test row. All symbols share one coin at each."""
    hold: int
    """For how many bars a forecast is held."""

    @cached_property
    def by_symbol(self) -> list[slice]:
        return _runs(self.symbol)

    @property
    def copies_opens(self) -> bool:
        """Whether the fill is nearly always the close before it."""
        return bool((self.moves["gap"].abs() < 1e-3).mean() > 0.9)

    def column(self, name: str) -> Floats:
        """Clipped, so that a few large moves cannot swamp the rest, and zero where unknown."""
        return np.nan_to_num(self.moves[name].to_numpy()).clip(-CLIP, CLIP)

    def standardised(self, forecasts: Floats) -> Floats:
        """A signal of unit size, by what its own model had forecast until then."""
        signal = np.zeros(len(forecasts))
        for part in _runs(self.symbol * (self.fold.max() + 1) + self.fold):
            own = pd.Series(forecasts[part] - forecasts[part.start])
            own -= own.expanding().mean()
            size = np.sqrt(own.pow(2).ewm(span=SIGNAL_SPAN * self.hold).mean())
            signal[part] = (own / size).fillna(0).clip(-CLIP, CLIP)
        return signal

    def held(self, signal: Floats) -> Floats:
        """The mean of each symbol's last `hold` signals."""
        position = np.empty(len(signal))
        for part in self.by_symbol:
            total = np.cumsum(signal[part])
            position[part] = (total - np.nan_to_num(ahead(total, -self.hold))) / self.hold
        return position

    def passive(self, position: Floats) -> Floats:
        """The part of a position that earns drift alone: a fixed amount, or a fixed risk."""
        passive = np.zeros(len(position))
        price = self.moves["price"].where(self.moves["move"].notna()).to_numpy()
        for part in self.by_symbol:
            if len(live := part.start + np.flatnonzero(np.isfinite(price[part]))):
                amount = price[live] / max(price[live].mean(), 1e-300)
                basis = np.column_stack([np.ones(len(live)), amount])
                passive[live] = basis @ np.linalg.lstsq(basis, position[live], rcond=1e-6)[0]
        return passive

    def by_coin(self, gains: Floats) -> Floats:
        """Summed over the symbols and, in a long test, over a few neighbouring bars."""
        times = int(self.time.max()) + 1
        return np.bincount(self.time * min(MOST_COINS, times) // times, gains).astype(float)


@dataclass(frozen=True)
class Edge:
    score: float
    """The t statistic of the gains, less what drift could have given."""
    p_value: float
    signal: Floats
    timing: Floats
    """The position, less its passive part."""
    gains: Floats


@dataclass(frozen=True)
class Edges:
    models: dict[str, Edge]
    copies: Floats
    """The best model's score under each set of coin flips."""

    @property
    def threshold(self) -> float:
        return float(np.sort(self.copies)[-int(LEVEL * (len(self.copies) + 1))])

    @property
    def ranking(self) -> list[str]:
        return sorted(self.models, key=lambda name: -self.models[name].score)

    @property
    def significant(self) -> list[str]:
        return [name for name in self.ranking if self.models[name].score > self.threshold]


def measure_edges(book: Book, forecasts: Mapping[str, Floats]) -> Edges:
    """Score each model's forecasts of direction, and rank it among the luckiest model's scores."""
    move = book.column("move")
    unclipped = np.nan_to_num(book.moves["move"].to_numpy())
    found, shares = {}, []
    for name, forecast in forecasts.items():
        signal = book.standardised(forecast)
        position = book.held(signal)
        passive = book.passive(position)
        timing = position - passive
        gains = timing * move
        score, share = _score(book, gains, passive * move)
        # Clipping must not make the gain, as it would of many small wins and a few large losses.
        if t_statistic(book, gains - timing * unclipped) > CLIPPING_HELPS:
            score = min(score, _score(book, timing * unclipped, passive * unclipped)[0])
        found[name] = (score, signal, timing, gains)
        shares.append(share)
    tosses = np.random.default_rng(ENTROPY).integers(2, size=(FLIPS, len(shares[0])), dtype=np.int8)
    copies = _t_statistic(((2 * tosses - 1) @ np.transpose(shares)).max(axis=1), len(shares[0]))
    models = {
        name: Edge(score, float((1 + np.sum(copies >= score)) / (1 + FLIPS)), *rest)
        for name, (score, *rest) in found.items()
    }
    return Edges(models, copies)


def t_statistic(book: Book, gains: Floats) -> float:
    return _score(book, gains, np.zeros(len(gains)))[0]


def _score(book: Book, gains: Floats, passive_gains: Floats) -> tuple[float, Floats]:
    """The edge, and each coin's part in it."""
    by_coin = book.by_coin(gains)
    size = max(float(np.linalg.norm(by_coin)), 1e-9)
    # The passive part was fitted in hindsight, which flatters a slow contrarian.
    doubt = DRIFT_MARGIN * np.linalg.norm(book.by_coin(passive_gains))
    share = np.array((by_coin.sum() - doubt) / size)
    return float(_t_statistic(share, len(by_coin))), by_coin / size


def _t_statistic(share: Floats, count: int) -> Floats:
    """From the sum of `count` values over the root of their sum of squares."""
    result: Floats = share * np.sqrt(max(count - 1, 1) / np.maximum(count - share**2, 1))
    return result


def _runs(keys: Rows) -> list[slice]:
    starts = [0, *(np.flatnonzero(np.diff(keys)) + 1), len(keys)]
    return [slice(*ends) for ends in pairwise(starts)]
