"""What a model's positions would have earned, out of sample, beside always long."""

from collections.abc import Mapping
from dataclasses import dataclass
from statistics import NormalDist
from typing import TypedDict

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from pynn.comparison.trading.costs import BASIS_POINT, SpreadSource
from pynn.comparison.trading.ledger import Fills, Ledger, periods_per_year, sharpe_ratio
from pynn.data.arrays import Floats

ALWAYS_LONG = "always long"
# A test of the mean over more lags than this costs more than it tells.
MOST_LAGS = 500
DELAYS = (0, 1, 2, 3, 5)
# In basis points, for daily bars, which move by about DAILY_MOVE; shorter bars get a finer grid.
COSTS, DAILY_MOVE = (0, 1, 2, 3, 5, 10), 50

_Return = TypedDict("_Return", {"return": float})


class Performance(_Return):
    """Returns on a position of fixed size are summed. Costs are taken off where they are known."""

    return_before_costs: float
    sharpe: float
    sharpe_before_costs: float
    max_drawdown: float
    """The largest fall in that sum, as a positive number."""
    trades: int


class SymbolPerformance(Performance):
    always_long_return: float
    break_even_spread: float | None
    """The price at which the return, after commission, is zero; negative if it loses anyway."""
    mean_spread: float | None
    """The price that the trades paid, on average."""


class Decay(TypedDict):
    at: list[float]
    sharpe: dict[str, list[float]]
    """For the model and each benchmark."""


class TradingSummary(SymbolPerformance):
    model: str
    costs: str
    """In words."""
    costs_known: bool
    """If not, every figure is before costs."""
    spread_source: SpreadSource
    bars_without_spread: float
    commission: float
    delay: int
    filled_at: str
    """In words."""
    levered: bool
    periods_per_year: float
    break_even_cost: float | None
    """The whole cost, in basis points each way, at which the return is zero."""
    return_interval: list[float]
    excess_return: float
    """Over always long."""
    excess_interval: list[float]
    benchmarks: dict[str, Performance]
    by_cost: Decay
    """At each whole cost, in basis points each way."""
    by_delay: Decay
    """At each delay in bars, before costs."""
    symbols: dict[str, SymbolPerformance] | None


@dataclass(frozen=True)
class Trading:
    summary: TradingSummary
    curve: pd.DataFrame
    """Running sums of returns: each benchmark, "gross" and, where costs are known, "net"."""


def trade(
    ledger: Ledger,
    model: str,
    position: ArrayLike,
    block_rows: int,
    benchmarks: Mapping[str, ArrayLike] | None = None,
) -> Trading:
    """Trade `position`, and always long and any other `benchmarks` on the same terms."""
    positions = {model: position, ALWAYS_LONG: 1.0, **(benchmarks or {})}
    fills = {name: ledger.fill(each) for name, each in positions.items()}
    own, long, others = fills[model], fills[ALWAYS_LONG], list(positions)[1:]
    earned = {name: ledger.by_time(each.net) for name, each in fills.items()}
    excess = earned[model] - earned[ALWAYS_LONG]
    turnover = float(own.traded @ ledger.share)
    whole = _with_spreads(ledger, own, long, None)
    symbols = None
    if len(ledger.frames) > 1:
        symbols = {
            ledger.names[symbol]: _with_spreads(ledger, own, long, slots)
            for symbol, slots in zip(ledger.symbols, ledger.slots, strict=True)
        }
        # The symbols' prices have no common unit.
        whole["break_even_spread"], whole["mean_spread"] = None, ledger.costs.spread
    summary: TradingSummary = {
        "model": model,
        "costs": _in_words(ledger, whole["mean_spread"]),
        "costs_known": ledger.knows_costs,
        **whole,
        "break_even_cost": _ratio(whole["return_before_costs"], turnover * BASIS_POINT),
        "return_interval": _interval_of_sum(earned[model], block_rows),
        "excess_return": float(excess.sum()),
        "excess_interval": _interval_of_sum(excess, block_rows),
        "spread_source": ledger.spread_source,
        "bars_without_spread": ledger.unquoted,
        "commission": float(ledger.costs.commission),
        "delay": int(ledger.costs.delay),
        "filled_at": _filled_at(ledger),
        "levered": ledger.leverage is not None,
        "periods_per_year": ledger.periods_per_year,
        "benchmarks": {name: _performance(ledger, fills[name], None) for name in others},
        "by_cost": _by_cost(ledger, fills),
        "by_delay": _by_delay(ledger, positions),
        "symbols": symbols,
    }
    curve = pd.DataFrame({name: earned[name] for name in others}, ledger.times)
    return Trading(summary, curve.join(ledger.returns(position)).cumsum())


def _performance(ledger: Ledger, fills: Fills, slots: slice | None) -> Performance:
    """Of one symbol's `slots`, or with None, of the portfolio."""
    if slots is None:
        periods = ledger.periods_per_year
        net, gross = ledger.by_time(fills.net), ledger.by_time(fills.gross)
    else:
        periods = periods_per_year(ledger.times_of(slots))
        net, gross = fills.net[slots][:-1].copy(), fills.gross[slots][:-1]
        net[-1] += fills.net[slots][-1]  # closing the position
    total = np.cumsum(np.append(0, net))
    part = slots or slice(None)
    return {
        "return": float(net.sum()),
        "return_before_costs": float(gross.sum()),
        "sharpe": sharpe_ratio(net, periods),
        "sharpe_before_costs": sharpe_ratio(gross, periods),
        "max_drawdown": float((np.maximum.accumulate(total) - total).max()),
        "trades": int(np.count_nonzero(fills.traded[part] * fills.held[part])),
    }


def _with_spreads(
    ledger: Ledger, own: Fills, long: Fills, slots: slice | None
) -> SymbolPerformance:
    performance, part = _performance(ledger, own, slots), slots or slice(None)
    traded = own.traded[part]
    commission = traded.sum() * ledger.costs.commission * BASIS_POINT
    # What a spread of one unit of price would take from the return.
    exposure = traded / ledger.price[part] / 2
    paid = _ratio(exposure @ ledger.spread[part], exposure.sum()) if ledger.knows_spread else None
    left = performance["return_before_costs"] - commission
    return {
        "break_even_spread": _ratio(float(left), exposure.sum()),
        "mean_spread": paid if ledger.costs.spread is None else float(ledger.costs.spread),
        **performance,
        "always_long_return": _performance(ledger, long, slots)["return"],
    }


def _by_cost(ledger: Ledger, fills: dict[str, Fills]) -> Decay:
    move = max(np.abs(ledger.move).mean() / BASIS_POINT, 0.1)
    scale = min(10.0 ** round(np.log10(move / DAILY_MOVE)), 1)
    costs: list[float] = [round(cost * scale, 6) for cost in COSTS]
    sharpe = {}
    for name, each in fills.items():
        gross, traded = ledger.by_time(each.gross), ledger.by_time(each.traded) * BASIS_POINT
        sharpe[name] = [sharpe_ratio(gross - c * traded, ledger.periods_per_year) for c in costs]
    return {"at": costs, "sharpe": sharpe}


def _by_delay(ledger: Ledger, positions: dict[str, ArrayLike]) -> Decay:
    longest = ledger.costs.delay + max(slots.stop - slots.start for slots in ledger.slots) - 2
    delays = sorted({*(delay for delay in DELAYS if delay <= longest), ledger.costs.delay})
    sharpe: dict[str, list[float]] = {name: [] for name in positions}
    for delayed in map(ledger.delayed, delays):
        for name, position in positions.items():
            sharpe[name].append(delayed.sharpe(position)[1])
    return {"at": [*delays], "sharpe": sharpe}


def _interval_of_sum(returns: Floats, block_rows: int) -> list[float]:
    """95%, with Newey and West's allowance for returns that are not independent."""
    lags = min(block_rows, MOST_LAGS, len(returns) // 4)
    # Squares of moving sums give each autocovariance its Bartlett weight, in one pass.
    running = np.cumsum(np.pad(returns - returns.mean(), (lags + 1, lags)))
    variance = np.square(running[lags + 1 :] - running[: -lags - 1]).sum() / (lags + 1)
    margin = NormalDist().inv_cdf(0.975) * np.sqrt(variance)
    return [float(returns.sum() - margin), float(returns.sum() + margin)]


def _in_words(ledger: Ledger, mean_spread: float | None) -> str:
    if ledger.spread_source == "unknown units":
        return "before costs (the file's spread is in unknown units: give --spread or --point)"
    parts = []
    if ledger.costs.spread is not None:
        parts.append(f"a spread of {plain_number(ledger.costs.spread)}")
    elif ledger.knows_spread:
        paid = "" if mean_spread is None else f" ({plain_number(mean_spread)} on average)"
        parts.append(f"the file's spread{paid}")
    if ledger.costs.commission:
        parts.append(f"a commission of {plain_number(ledger.costs.commission)} bp each way")
    return f"after {' and '.join(parts)}" if parts else "before costs"


def _filled_at(ledger: Ledger) -> str:
    price = "close" if all(bars.attrs.get("close_only") for bars in ledger.frames) else "open"
    near = {0: "each bar's own close", 1: f"the next {price}"}
    return near.get(ledger.costs.delay, f"the {price} {ledger.costs.delay} bars later")


def plain_number(value: float) -> str:
    """Three significant digits and no exponent, as a trader writes a price."""
    return np.format_float_positional(float(value), 3, fractional=False, trim="-")


def _ratio(above: float, below: float) -> float | None:
    return float(above / below) if below else None
