"""The prices and costs at which positions in one or many symbols would have been filled."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from pynn._util.errors import InputError
from pynn._util.types import Array
from pynn.comparison.trading.costs import BASIS_POINT, Costs, SpreadSource, spreads_of
from pynn.data.arrays import Floats

YEAR = pd.Timedelta(days=365.25)


@dataclass(frozen=True)
class Fills:
    """One position's history, with a value for each slot of its ledger."""

    held: Floats
    traded: Floats
    """Units bought or sold."""
    gross: Floats
    net: Floats
    """Equal to `gross` where the costs are not known."""


class Ledger:
    """Has a slot for each bar of each symbol's test period, and one more that closes the position.

    Test row i was forecast at bar `row[i]` of `frames[symbol[i]]`. Its position, times its
    `leverage`, is held from that bar's fill to the next bar's. A bar with no forecast is flat.
    Returns are booked at the time of the forecast, as the mean over the symbols with a bar then.
    """

    def __init__(
        self,
        frames: Sequence[pd.DataFrame],
        symbol: ArrayLike,
        row: ArrayLike,
        costs: Costs,
        leverage: Floats | None = None,
        names: Sequence[str] | None = None,
    ) -> None:
        self.frames, self.costs = frames, costs
        self.names = [str(name) for name in (range(len(frames)) if names is None else names)]
        self._symbol, self._row = np.asarray(symbol, np.intp), np.asarray(row, np.intp)
        self.leverage = leverage
        last_tradable = np.array([len(frame) for frame in frames]) - costs.delay - 2
        self._tradable = self._row <= last_tradable[self._symbol]
        if not self._tradable.any():
            raise InputError(f"a delay of {costs.delay} bars leaves no test row to trade")
        symbols, rows = self._symbol[self._tradable], self._row[self._tradable]
        spans = pd.Series(rows).groupby(symbols).agg(["min", "max"])
        self.symbols: list[int] = spans.index.tolist()
        sizes = (spans["max"] - spans["min"] + 2).to_numpy()
        ends = np.cumsum(sizes)
        self.slots = [slice(end - size, end) for end, size in zip(ends, sizes, strict=True)]
        offsets = ends - sizes - spans["min"].to_numpy()
        self._slot_of_row = rows + offsets[np.searchsorted(self.symbols, symbols)]

        self.price, self.move, self.spread = np.zeros((3, ends[-1]))
        booked: Array = np.empty(ends[-1], "M8[us]")
        quotes = [spreads_of(frames[each], costs) for each in self.symbols]
        for each, first, slots, quote in zip(
            self.symbols, spans["min"], self.slots, quotes, strict=True
        ):
            bars = slice(first + costs.delay, first + costs.delay + slots.stop - slots.start)
            prices = frames[each]["open" if costs.delay else "close"].to_numpy(np.float64)[bars]
            times = frames[each].index[first : first + len(prices) - 1].to_numpy("M8[us]")
            self.price[slots] = prices
            self.move[slots][:-1] = prices[1:] / prices[:-1] - 1
            booked[slots] = np.append(times, times[-1])
            self.spread[slots] = 0 if quote.prices is None else quote.prices[bars]

        sources = {quote.source for quote in quotes}
        self.spread_source: SpreadSource = sources.pop() if len(sources) == 1 else "unknown units"
        self.unquoted = float(np.mean([quote.unquoted for quote in quotes]))
        self.knows_spread = self.spread_source in ("given", "file")
        # A commission alone stands for the whole cost, unless the file shows that there is more.
        self.knows_costs = self.knows_spread or (
            self.spread_source == "none" and costs.commission > 0
        )
        self.rate = (self.spread / self.price / 2 + costs.commission * BASIS_POINT) * (
            self.knows_costs
        )
        self._period, times = pd.factorize(booked, sort=True)
        self.times = pd.DatetimeIndex(times, name="time")
        symbols_held = np.bincount(np.delete(self._period, ends - 1))
        self.share: Floats = 1 / symbols_held[self._period]
        self.periods_per_year = periods_per_year(self.times)

    def delayed(self, delay: int) -> Ledger:
        """The same rows, filled after another delay, at no cost."""
        free = replace(self.costs, spread=0, commission=0, delay=delay)
        return Ledger(self.frames, self._symbol, self._row, free, self.leverage, self.names)

    def fill(self, position: ArrayLike) -> Fills:
        """`position` has a value for each test row, or one for them all."""
        wanted = np.broadcast_to(np.asarray(position, np.float64), self._row.shape)
        if self.leverage is not None:
            wanted = wanted * self.leverage
        held = np.zeros(len(self.price))
        held[self._slot_of_row] = np.nan_to_num(wanted[self._tradable], posinf=0, neginf=0)
        traded = np.abs(np.diff(held, prepend=0))
        gross = held * self.move
        return Fills(held, traded, gross, gross - traded * self.rate)

    def by_time(self, values: Floats) -> Floats:
        """The portfolio's share of each slot's value, summed for each of `times`."""
        return np.asarray(np.bincount(self._period, values * self.share, len(self.times)), float)

    def times_of(self, slots: slice) -> pd.DatetimeIndex:
        return self.times[self._period[slots][:-1]]

    def returns(self, position: ArrayLike) -> pd.DataFrame:
        """Each period's return: "gross" and, where the costs are known, "net"."""
        fills = self.fill(position)
        columns = {"gross": fills.gross} | ({"net": fills.net} if self.knows_costs else {})
        return pd.DataFrame({name: self.by_time(v) for name, v in columns.items()}, self.times)

    def sharpe(self, position: ArrayLike) -> tuple[float, float]:
        """The yearly Sharpe ratio after whatever costs are known, and before costs."""
        fills = self.fill(position)
        after, before = (
            sharpe_ratio(self.by_time(values), self.periods_per_year)
            for values in (fills.net, fills.gross)
        )
        return after, before


def periods_per_year(times: pd.DatetimeIndex) -> float:
    """As observed, so that weekends, holidays and trading hours need no calendar."""
    return float((len(times) - 1) / ((times[-1] - times[0]) / YEAR)) if len(times) > 1 else 1.0


def sharpe_ratio(returns: Floats, periods: float) -> float:
    """Yearly, for `periods` returns a year. It is 0 for returns that never vary."""
    deviation = returns.std(ddof=1) if len(returns) > 1 else 0
    return float(returns.mean() / deviation * np.sqrt(periods)) if deviation else 0.0
