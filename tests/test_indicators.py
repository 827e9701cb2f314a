"""Indicators and labels, against naive versions written from their definitions."""

import copy
import pickle

import numpy as np
import pandas as pd
import pytest
from markets import simulated_bars, with_another_future

from pynn.data import _series, indicators
from pynn.data.labels import return_labels, zigzag_labels


def naive_rsi(price, period):
    changes = np.diff(price)
    gains, losses = changes.clip(0), (-changes).clip(0)
    gain, loss = gains[:period].mean(), losses[:period].mean()
    result = np.full(len(price), np.nan)
    for bar in range(period, len(price)):
        if bar > period:
            gain = (gain * (period - 1) + gains[bar - 1]) / period
            loss = (loss * (period - 1) + losses[bar - 1]) / period
        result[bar] = 100 - 100 / (1 + gain / loss) if loss else 100 if gain else 50
    return result


def naive_macd(price, fast, slow, signal):
    series = pd.Series(price)
    main = series.ewm(span=fast, adjust=False).mean() - series.ewm(span=slow, adjust=False).mean()
    return main.to_numpy(), main.rolling(signal).mean().to_numpy()


def naive_zigzag(high, low, depth, backstep):
    def candidates(values):
        found, previous = {}, None
        for bar in range(depth, len(values)):
            lowest = values[bar - depth + 1 : bar + 1].min()
            if lowest != previous and lowest == values[bar]:
                found = {b: v for b, v in found.items() if bar - b > backstep or v <= lowest}
                found[bar] = lowest
            previous = lowest
        return found

    troughs, peaks, vertices = candidates(low), candidates(-high), []
    for bar in sorted({*troughs, *peaks}):
        if bar in troughs and bar in peaks and vertices:
            continue
        kind, price = (-1, low[bar]) if bar in troughs else (1, high[bar])
        if not vertices or vertices[-1][1] != kind:
            vertices.append((bar, kind, price))
        elif kind * price > kind * vertices[-1][2]:
            vertices[-1] = (bar, kind, price)
    line = np.full(len(high), np.nan)
    for bar, _, price in vertices:
        line[bar] = price
    return line


def prices(bars):
    return (bars[name].to_numpy() for name in ("high", "low", "close"))


@pytest.mark.parametrize("period", [1, 2, 12, 41])
def test_rsi_and_macd_match_their_definitions(period):
    price = simulated_bars(400, period)["close"].round(4).to_numpy()
    np.testing.assert_allclose(indicators.rsi(price, period), naive_rsi(price, period), atol=1e-9)
    np.testing.assert_allclose(
        indicators.macd(price, period, 48, period),
        naive_macd(price, period, 48, period),
        atol=1e-13,
    )


def test_rsi_is_fifty_where_nothing_moved_and_nan_until_defined():
    np.testing.assert_array_equal(indicators.rsi([3, 3, 3, 3, 4], 2), [np.nan, np.nan, 50, 50, 100])
    assert np.isnan(indicators.rsi([1.0, 2.0], 12)).all()


@pytest.mark.parametrize("seed", range(40))
def test_zigzag_matches_its_definition_on_prices_full_of_ties(seed):
    rng = np.random.default_rng(seed)
    middle = np.cumsum(rng.integers(-2, 3, 300))
    high, low = middle + rng.integers(0, 4, 300), middle - rng.integers(0, 4, 300)
    depth, backstep = rng.integers(1, 20), rng.integers(0, 25)
    np.testing.assert_array_equal(
        indicators.zigzag(high, low, depth, backstep), naive_zigzag(high, low, depth, backstep)
    )


def test_strided_read_only_and_pandas_inputs_work():
    price = simulated_bars(200, 0)["close"]
    strided = np.repeat(price.to_numpy(), 2)[::2]
    strided.flags.writeable = False
    np.testing.assert_array_equal(indicators.rsi(strided), indicators.rsi(price))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: indicators.rsi([]), "some values"),
        (lambda: indicators.rsi(np.ones((5, 2))), "one series"),
        (lambda: indicators.rsi(["1", "2"]), "real numbers"),
        (lambda: indicators.rsi([1, np.nan]), "position 1"),
        (lambda: indicators.rsi([1, 2], 0), "period"),
        (lambda: indicators.macd([1, 2], signal=1.5), "signal"),
        (lambda: indicators.zigzag([1, 2], [1]), "same length"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call()


def test_bar_features_are_the_books_and_the_same_bar_by_bar():
    high, low, close = prices(simulated_bars(400, 1))
    whole = _series.BarFeatures().run(high, low, close)
    typical = (high + low + close) / 3
    main, signal = naive_macd(typical, 12, 48, 12)
    lines = np.array([main, signal, main - signal]) / close
    expected = np.column_stack([naive_rsi(typical, 12), *lines, close / np.roll(close, 1) - 1])
    expected[: _series.WARM_UP] = np.nan
    np.testing.assert_allclose(whole, expected, rtol=1e-9, atol=1e-13)

    live = _series.BarFeatures()
    live.run(high[:205], low[:205], close[:205])
    for twin in (live.copy(), copy.deepcopy(live), pickle.loads(pickle.dumps(live)), live):
        steps = [twin.step(*bar) for bar in zip(high[205:], low[205:], close[205:], strict=True)]
        np.testing.assert_array_equal(steps, whole[205:])


def test_zigzag_labels_point_to_the_first_vertex_after_the_bar():
    high, low, close = prices(simulated_bars(1500, 2))
    labels, line = zigzag_labels(high, low, close), naive_zigzag(high, low, 48, 47)
    finished = np.flatnonzero(labels.final < len(close))
    assert 1000 < len(finished) < 1500
    assert np.isnan(labels.values[len(finished) :]).all()
    for bar in finished:
        vertex = next(price for price in line[bar + 1 :] if not np.isnan(price))
        direction = 1 if vertex >= close[bar] else -1
        assert tuple(labels.values[bar]) == (direction, (vertex - close[bar]) / close[bar])


@pytest.mark.parametrize("seed", range(4))
def test_a_final_label_is_the_same_under_any_continuation(seed):
    bars = simulated_bars(1200, seed, clustered=True)
    labels = zigzag_labels(*prices(bars))
    for now in np.unique(labels.final[labels.final < len(bars) - 1]):
        known = labels.final <= now
        for jump in (0.5, 0.998, 1, 1.002, 2):  # with new extremes on the very next bar
            other = zigzag_labels(*prices(with_another_future(bars, now, seed + 50, jump)))
            np.testing.assert_array_equal(other.final <= now, known)
            np.testing.assert_array_equal(other.values[known], labels.values[known])
            np.testing.assert_array_equal(
                other.newest_known()[: now + 1], labels.newest_known()[: now + 1]
            )


def test_return_labels_and_what_was_known_of_them():
    labels = return_labels(np.array([1.0, 2, 1, 1, 4]), 2)
    np.testing.assert_array_equal(labels.values[:3], [[0, 0], [-1, -0.5], [1, 3]])
    assert np.isnan(labels.values[3:]).all()
    np.testing.assert_array_equal(labels.newest_known()[:, 1], [0, 0, 0, -0.5, 3])
