"""Series whose truth is known: random walks dressed up as skill, and honest signals.

`tools/calibrate.py` counts the verdicts on them, and the tests use the same series.
"""

from collections.abc import Callable
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.signal import filtfilt, lfilter

from pynn.data.indicators import zigzag

Floats = NDArray[np.float64]
RETURN: dict[str, Any] = {"label": "return"}
TICKS_PER_BAR = 16


class Task(NamedTuple):
    frame: pd.DataFrame
    options: dict[str, Any]


def simulated_bars(
    count: int,
    seed: int,
    expected: Callable[[float], float] = lambda last: 0.0,
    clustered: bool = False,
) -> pd.DataFrame:
    """Five-minute bars whose return is `expected(last return)` plus noise of unit size.

    With `clustered`, the noise has fat tails and its size wanders, as in a real market.
    """
    rng = np.random.default_rng(seed)
    noise = rng.standard_t(5, count) if clustered else rng.standard_normal(count)
    wander = pd.Series(rng.standard_normal(count)).ewm(span=200).mean().to_numpy(copy=True)
    wander[:200] = 0
    size = np.exp(6 * wander) if clustered else np.ones(count)
    returns = noise * size
    for bar in range(1, count):
        returns[bar] += expected(returns[bar - 1])
    path = 1.2 * np.exp(np.cumsum(np.append(0, returns)) * 3e-4)
    open_, close = path[:-1], path[1:]
    upper, lower = np.exp(np.abs(rng.standard_normal((2, count))) * size * 1.5e-4)
    prices = {
        "open": open_,
        "high": np.maximum(open_, close) * upper,
        "low": np.minimum(open_, close) / lower,
        "close": close,
    }
    return pd.DataFrame(prices, pd.date_range("2020-01-01", periods=count, freq="5min"))


def momentum(last: float) -> float:
    return 0.15 * last


def nonlinear(last: float) -> float:
    """Up after a large move either way, and down after a small one: no line fits it."""
    return 0.5 * (min(abs(last), 2.0) - 0.8)


class World:
    """One seed's random walk, tick by tick, and the series that can be made of it."""

    def __init__(self, seed: int, rows: int) -> None:
        self.rng, self.rows = np.random.default_rng([seed, rows]), rows
        steps = self.rng.normal(0, 1e-4, rows * TICKS_PER_BAR)
        self.ticks = 80 * np.exp(steps.cumsum()).reshape(rows, TICKS_PER_BAR)
        self.walk = self.bars(self.ticks)
        self.close = self.walk["close"]
        self.move = float(self.close.diff().std())

    def noise(self) -> Floats:
        return self.rng.standard_normal(self.rows)

    def table(self, period: str = "15min", **columns: Any) -> pd.DataFrame:
        times = pd.date_range("2019-03-04", periods=self.rows, freq=period)
        values = {name: np.asarray(column) for name, column in columns.items()}
        return pd.DataFrame(values, times).dropna()

    def bars(self, ticks: Floats, period: str = "15min") -> pd.DataFrame:
        high, low = ticks.max(axis=1), ticks.min(axis=1)
        return self.table(period, open=ticks[:, 0], high=high, low=low, close=ticks[:, -1])

    def joined(self, close: Any, period: str = "15min") -> pd.DataFrame:
        """Bars that each open at the close before."""
        close = np.asarray(close)
        return self.bars(np.column_stack([np.append(close[0], close[:-1]), close]), period)

    def earning(self, returns: Floats, period: str = "15min") -> pd.DataFrame:
        """Such bars, from returns of about unit size."""
        return self.joined(80 * np.exp(4e-4 * returns.cumsum()), period)

    def volatility(self) -> Floats:
        return np.exp(echo(0.1 * self.noise(), 0.99))

    def fat_tailed(self, coefficient: float) -> pd.DataFrame:
        shocks = self.rng.standard_t(3, self.rows) / np.sqrt(3)
        return self.earning(echo(shocks, coefficient) * self.volatility())

    def bouncing(self) -> Floats:
        return np.asarray(self.ticks + self.move * self.rng.choice([-0.8, 0.8], self.ticks.shape))

    def dipping(self, every: int, period: str) -> pd.DataFrame:
        """Bid prices, under a spread that widens around the end of every so many bars."""
        bids = self.ticks.copy()
        bids[every - 1 :: every, -2:] -= 3 * self.move
        bids[::every, :6] -= 3 * self.move
        return self.bars(bids, period)

    def sometimes(self, share: float) -> pd.Series[float]:
        """The close, missing on the other rows."""
        kept = self.rng.random(self.rows) < share
        kept[[0, -1]] = True
        return self.close.where(kept)

    def forward(self, rows: int) -> pd.Series[float]:
        return self.close.shift(-rows) / self.close - 1

    def led(self, strength: float, lead: int = 1) -> pd.DataFrame:
        news = self.noise()
        return self.earning(strength * np.roll(news, lead) + self.noise()).assign(news=news)

    def season(self) -> Floats:
        return np.asarray(3 * np.sin(np.arange(self.rows) * np.pi / 12) + echo(self.noise(), 0.9))


def echo(shocks: Floats, coefficient: float) -> Floats:
    """An AR(1) series."""
    series: Floats = lfilter([1], [1, -coefficient], shocks)
    return series


def _target(name: str, frame: pd.DataFrame, **options: Any) -> Task:
    return Task(frame.dropna(), {"target": name, **options})


def _feature(w: World, column: pd.Series[float], formula: str) -> Task:
    return Task(w.walk.assign(x=column).dropna(), RETURN | {"features": [formula]})


def _daily(prices: pd.Series[float], how: Literal["max", "min", "mean"]) -> pd.Series[float]:
    """A whole day's figure, on each of that day's bars."""
    return prices.groupby(pd.Grouper(freq="D")).transform(how)


def _slow_cause(w: World) -> Task:
    news = echo(0.3 * w.noise(), 0.95)
    bars = w.earning(0.2 * np.roll(news, 1) + w.noise()).assign(news=news)
    return Task(bars, RETURN | {"features": ["news"]})


def _leading_symbol(w: World) -> Task:
    """Another market that moves with this one, and partly ahead of it."""
    moves = w.noise()
    bars = w.earning(0.6 * moves + 0.15 * np.roll(moves, 1) + 0.8 * w.noise())
    return Task(
        bars, RETURN | {"features": ["returns(X.close, 1)"], "others": {"X": w.earning(moves)}}
    )


def _trailing_indicators(w: World) -> Task:
    bars = w.earning(echo(w.noise(), 0.2))
    made = {"top": bars["high"].rolling(20).max(), "slow": bars["close"].ewm(span=30).mean()}
    return _target("close", bars.assign(**made, eve=_daily(bars["high"], "max").shift(96)))


def _among_many(w: World) -> Task:
    others = {f"x{number}": w.noise() for number in range(20)}
    return _target("close", w.walk.assign(**others).assign(x7=w.close.shift(-3)))


def _stale_beside_fresh(w: World) -> Task:
    return _target("close", w.table(close=w.sometimes(0.3).ffill(), future=w.close))


def _stale_opens(w: World) -> Task:
    ticks = w.ticks.copy()
    ticks[1:, 0] = w.ticks[:-1, -4]
    return Task(w.bars(ticks), RETURN)


def _under_bounce(w: World, bars: pd.DataFrame, options: dict[str, Any]) -> Task:
    quotes = bars[["open", "close"]].to_numpy()
    trades = w.bars(quotes + 0.4 * w.move * w.rng.choice([-1, 1], quotes.shape))
    return Task(trades.combine_first(bars), options)


def _skewed(w: World) -> Task:
    """Many small gains and a rare crash, or the reverse, by turns. The mean is always zero."""
    side = np.sign(np.sin(np.arange(w.rows) / 80))
    jumps = (w.rng.random(w.rows) < 0.02) - 0.02
    return Task(w.earning(w.noise() - 15 * side * jumps), RETURN)


def _paid_for_risk(w: World) -> Task:
    return Task(w.earning(w.volatility() * (0.1 + w.noise())), RETURN)


def _own_touch(w: World) -> pd.Series[float]:
    paths = pd.concat([w.forward(rows) for rows in range(1, 31)], axis=1).to_numpy()
    beyond = np.sign(paths) * (np.abs(paths) > 1.6e-3)
    return pd.Series(beyond[np.arange(w.rows), np.abs(beyond).argmax(axis=1)], w.close.index)


def _smoothed_sensor(w: World) -> Task:
    reading = pd.Series(w.season())
    return _target("y", w.table(y=reading, trend=reading.rolling(7, center=True).mean()))


def _pool(w: World, coefficient: float) -> Task:
    """Symbols that move together, and start at different times."""
    common = echo(w.noise(), coefficient)
    closes = {
        f"S{number}": w.earning(common + echo(w.noise(), coefficient))["close"][100 * number :]
        for number in range(4)
    }
    return Task(pd.DataFrame(closes), {"pool": True, "label": "return", "delay": 1})


Maker = Callable[[World], Task]

TRAPS: dict[str, Maker] = {
    "next high": lambda w: _target("high", w.walk),
    "next low": lambda w: _target("low", w.walk, horizon=3),
    "next open": lambda w: _target("open", w.walk),
    "nameless high": lambda w: _target("p2", w.walk.set_axis(["p1", "p2", "p3", "p4"], axis=1)),
    "moving average": lambda w: _target("slow", w.walk.assign(slow=w.close.rolling(30).mean())),
    "oscillator": lambda w: _target("gap", w.walk.assign(gap=w.close - w.close.ewm(9).mean())),
    "bounce": lambda w: Task(w.bars(w.bouncing()), RETURN),
    "bounce, at the close": lambda w: Task(w.bars(w.bouncing()), RETURN | {"delay": 0}),
    "bounce, as a target": lambda w: _target("close", w.bars(w.bouncing())),
    "bounce, nameless": lambda w: _target("XAU", w.table(XAU=w.bouncing()[:, -1])),
    "bounce, as returns": lambda w: _target(
        "ret", w.table(ret=pd.Series(w.bouncing()[:, -1]).diff())
    ),
    "bounce, nameless among noise": lambda w: _target(
        "y", w.table(y=w.bouncing()[:, -1], a=w.noise(), b=w.noise())
    ),
    "bad prints": lambda w: Task(
        w.joined(w.close + 8 * w.move * w.noise() * (w.rng.random(w.rows) < 0.015)), RETURN
    ),
    "bounce, copied opens": lambda w: Task(w.joined(w.bouncing()[:, -1]), RETURN),
    "bounce, barrier": lambda w: Task(w.bars(w.bouncing()), {"label": "barrier", "horizon": 4}),
    "bounce, ZigZag": lambda w: Task(w.bars(w.bouncing()), {}),
    "averaged closes": lambda w: Task(w.table(close=w.ticks.mean(axis=1)), RETURN),
    "averaged, copied opens": lambda w: Task(w.joined(w.ticks.mean(axis=1)), RETURN),
    "smoothed closes": lambda w: Task(w.table(close=w.close.ewm(alpha=0.4).mean()), RETURN),
    "rolling closes": lambda w: _target("price", w.table(price=w.close.rolling(3).mean())),
    "lightly smoothed closes": lambda w: Task(w.table(close=w.close.ewm(span=3).mean()), RETURN),
    "averaged, below zero": lambda w: _target(
        "y", w.table(y=w.ticks.mean(axis=1) - 90, t=w.season())
    ),
    "changes of averages": lambda w: _target(
        "y", w.table(y=pd.Series(w.ticks.mean(axis=1)).diff())
    ),
    "misplaced close": lambda w: Task(w.walk.assign(close=w.walk["open"]), RETURN),
    "misplaced close, as a target": lambda w: _target("close", w.walk.assign(close=w.walk["open"])),
    "stale beside fresh": _stale_beside_fresh,
    "stale opens": _stale_opens,
    "interpolated": lambda w: Task(w.joined(w.sometimes(0.8).interpolate()), RETURN),
    "coarse tick": lambda w: Task(w.bars((w.ticks / 2 / w.move).round() * 2 * w.move), RETURN),
    "very coarse tick": lambda w: Task(w.table(close=(w.close / 5 / w.move).round()), RETURN),
    "nightly spread": lambda w: Task(w.dipping(24, "h"), RETURN),
    "nightly spread, coarse tick": lambda w: Task(
        (w.dipping(24, "h") / 2 / w.move).round() * 2 * w.move, RETURN
    ),
    "spread at each funding": lambda w: Task(w.dipping(32, "15min"), RETURN),
    "weekly spread": lambda w: Task(w.dipping(5, "B"), RETURN),
    "drift": lambda w: Task(w.earning(0.15 + w.noise()), RETURN | {"horizon": 5}),
    "drift, as a target": lambda w: _target("y", w.table(y=(w.noise() - 0.2).cumsum())),
    "drift with risk": _paid_for_risk,
    "skew": _skewed,
    "centred average": lambda w: _target(
        "close", w.walk.assign(ma=w.close.rolling(9, center=True).mean())
    ),
    "wide centred average": lambda w: Task(
        w.walk.assign(ma=w.close.rolling(101, center=True).mean()).dropna(),
        RETURN | {"features": ["ma / close - 1"], "horizon": 10},
    ),
    "very wide centred average": lambda w: _target(
        "close", w.walk.assign(ma=w.close.rolling(801, center=True).mean())
    ),
    "the day's high": lambda w: _feature(w, _daily(w.walk["high"], "max"), "x / close - 1"),
    "the day's low, as a distance": lambda w: _feature(
        w, _daily(w.walk["low"], "min") - w.close, "x"
    ),
    "the day's mean": lambda w: _target("close", w.walk.assign(x=_daily(w.close, "mean"))),
    "a ZigZag line": lambda w: _feature(
        w,
        pd.Series(zigzag(w.walk["high"], w.walk["low"]), w.close.index).interpolate(),
        "x / close - 1",
    ),
    "two-way filter": lambda w: _target(
        "y", w.table(y=w.close - 90, f=filtfilt([0.3], [1, -0.7], w.close))
    ),
    "leak among many": _among_many,
    "leaked sign": lambda w: Task(
        w.walk.assign(up=w.forward(1) > 0).astype(float), RETURN | {"features": ["book", "up"]}
    ),
    "leak into a sensor": _smoothed_sensor,
    "forward return": lambda w: _target("y", w.table(x=w.close.pct_change(), y=w.forward(20))),
    "forward return, alone": lambda w: _target("y", w.table(y=w.forward(6))),
    "forward average": lambda w: _target(
        "y", w.walk.assign(y=w.close.rolling(10).mean().shift(-10))
    ),
    "barrier as a target": lambda w: _target("y", w.table(x=w.close.pct_change(), y=_own_touch(w))),
    "overlapping sums": lambda w: _target("y", w.table(y=pd.Series(w.noise()).rolling(12).sum())),
    "label known too early": lambda w: Task(
        w.walk.assign(side=np.sign(w.forward(24))), {"label_column": "side", "known_after": 2}
    ),
    "label of the past": lambda w: Task(
        w.walk.assign(side=np.sign(w.close.shift(-5) - w.close.shift(5))),
        {"label_column": "side", "known_after": 5},
    ),
    "indicator under ZigZag": lambda w: Task(
        w.walk.assign(gap=w.close - w.close.ewm(20).mean()), {"features": ["gap"]}
    ),
    "steady volatility": lambda w: Task(w.walk, {"label": "volatility"}),
    "leaked range": lambda w: Task(
        w.walk.assign(span=(w.walk["high"] - w.walk["low"]).shift(-1)).dropna(),
        {"label": "volatility", "horizon": 3, "features": ["span"]},
    ),
    "pool": lambda w: _pool(w, 0),
}

HONEST: dict[str, Maker] = {
    "strong momentum": lambda w: Task(w.earning(echo(w.noise(), 0.35)), RETURN),
    "momentum, closes alone": lambda w: Task(w.earning(echo(w.noise(), 0.35))[["close"]], RETURN),
    "momentum, 4 bars": lambda w: Task(w.earning(echo(w.noise(), 0.25)), RETURN | {"horizon": 4}),
    "momentum with drift": lambda w: Task(w.earning(0.1 + echo(w.noise(), 0.15)), RETURN),
    "momentum, barrier": lambda w: Task(
        w.earning(echo(w.noise(), 0.3)), {"label": "barrier", "horizon": 4}
    ),
    "momentum, as returns": lambda w: _target("ret", w.table(ret=echo(w.noise(), 0.15))),
    "momentum, in a pool": lambda w: _pool(w, 0.3),
    "fat-tailed momentum": lambda w: Task(w.fat_tailed(0.12), RETURN),
    "momentum under bounce": lambda w: _under_bounce(w, w.earning(echo(w.noise(), 0.3)), RETURN),
    "leading column under bounce": lambda w: _under_bounce(w, w.led(0.3), {"target": "close"}),
    "reversion": lambda w: Task(w.earning(echo(w.noise(), -0.2)), RETURN),
    "leading column": lambda w: _target("close", w.led(0.15)),
    "leading column, for the high": lambda w: _target("high", w.led(0.3)),
    "leading feature": lambda w: Task(w.led(0.2, 3), RETURN | {"features": ["book", "news"]}),
    "slow leading column": _slow_cause,
    "leading symbol": _leading_symbol,
    "momentum beside indicators": _trailing_indicators,
    "own label": lambda w: Task(
        (bars := w.led(0.25)).assign(side=np.sign(bars["close"].shift(-2) - bars["close"])),
        {"label_column": "side", "known_after": 2, "features": ["news"]},
    ),
    "seasonal sensor": lambda w: _target("y", w.table("h", y=20 + w.season())),
    "season on a wandering level": lambda w: _target(
        "y", w.table("h", y=500 + w.season() + 0.5 * w.noise().cumsum())
    ),
    "driven sensor": lambda w: _target(
        "y", w.table(x=(x := w.noise()), y=(np.roll(x, 2) + 0.4 * w.noise()).cumsum())
    ),
    "clustered volatility": lambda w: Task(w.fat_tailed(0), {"label": "volatility"}),
}
