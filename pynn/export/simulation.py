"""Made-up rows on which to try an exported forecaster, and pynn's own forecasts for them."""

import warnings
from itertools import product

import numpy as np
import pandas as pd

from pynn._util.errors import InputError
from pynn._util.types import Array
from pynn.data.dataset import complete_windows
from pynn.data.labels import column_formula
from pynn.data.recipe import Recipe
from pynn.export.recipe import lookback_of, row_names
from pynn.forecasting import Forecaster
from pynn.forecasting.networks import forecast
from pynn.readers.names import PRICES

TOLERANCE = 1e-4  # of the targets' scale
CHECKED_ROWS = 200
WARM_UPS = (256, 512, 1024, 2048, 4096)
# The model does not keep its data, so rows are drawn at several sizes, and the best fit is taken.
PRICE_LEVELS, PRICE_MOVES, OTHER_LEVELS = (1.0, 1e2, 1e4), (1e-4, 1e-3, 1e-2), (1e3, 6.0, 0.0, -6.0)


def made_up_rows(forecaster: Forecaster, count: int) -> Array:
    """Rows whose features are about as large as those of the training rows."""
    recipe, scaling = forecaster.recipe, forecaster.recipe.fitted_scaling
    length = lookback_of(recipe) + CHECKED_ROWS

    def misfit(sizes: tuple[float, float, float]) -> tuple[float, float]:
        values = recipe.features.values(_frame(forecaster, _draw(recipe, length, *sizes)))
        scaled = np.abs((values[-CHECKED_ROWS:] - scaling.centre) / scaling.spread)
        typical = np.nan_to_num(scaled).mean(axis=0)
        return np.isnan(scaled).mean(), float(np.abs(np.log(typical + 0.01) + 1).sum())

    levels = OTHER_LEVELS if set(recipe.columns) - set(PRICES) else OTHER_LEVELS[:1]
    return _draw(recipe, count, *min(product(PRICE_LEVELS, PRICE_MOVES, levels), key=misfit))


def expected_forecasts(forecaster: Forecaster, rows: Array) -> tuple[Array, Array]:
    """pynn's forecast after each full lookback, from a fresh state, and the targets' scale.

    Both are NaN where it has none.
    """
    recipe, frame = forecaster.recipe, _frame(forecaster, rows)
    lookback = lookback_of(recipe)
    inputs = recipe.inputs(frame)[lookback - recipe.window :]
    unit, anchor = recipe.units.values(frame)[lookback - 1 :].T
    outputs = np.full((len(unit), len(recipe.output_names)), np.nan)
    if len(ends := complete_windows(inputs, recipe.window)):
        outputs[ends - recipe.window + 1] = forecast(forecaster.members, recipe, inputs, ends)
    outputs[np.isnan(unit + anchor)] = np.nan
    spread = np.where(np.isnan(outputs), np.nan, recipe.fitted_scaling.target_spread)
    scale = np.abs(recipe.from_relative(spread, unit, 0.0))
    return recipe.to_user_units(outputs, unit, anchor), scale


def worst_error(found: Array, expected: Array, scale: Array) -> float:
    """As a share of the scale; infinite if only one side has a forecast somewhere."""
    if np.isnan(expected).all():
        raise InputError(
            "the features have no values on made-up rows, so the export cannot be checked: does a "
            "formula divide by zero, or take the logarithm of a negative number, in most rows?"
        )
    if (np.isnan(found) != np.isnan(expected)).any():
        return np.inf
    return float(np.nanmax(np.abs(found - expected) / scale))


def rows_to_forget(forecaster: Forecaster) -> int:
    """How many rows a fresh state should run through, to forecast as an old one does."""
    if not forecaster.stateful:
        return 0
    lookback = lookback_of(forecaster.recipe)
    rows = made_up_rows(forecaster, lookback + 2 * WARM_UPS[-1])
    settled, scale = (part[-CHECKED_ROWS:] for part in expected_forecasts(forecaster, rows))
    for count in WARM_UPS:
        # Half as many must do here, since real bars may be remembered for longer.
        fresh, _ = expected_forecasts(forecaster, rows[-(lookback + count // 2 + CHECKED_ROWS) :])
        if not (np.abs(fresh[-CHECKED_ROWS:] - settled) > TOLERANCE / 10 * scale).any():
            return count
    warnings.warn(
        f"this model remembers more than {WARM_UPS[-1] // 2:,} rows, so its forecasts depend on "
        "where their history starts, in pynn and in the terminal alike",
        stacklevel=2,
    )
    return WARM_UPS[-1]


def _draw(recipe: Recipe, count: int, price: float, move: float, level: float) -> Array:
    scaling, markets, columns = recipe.fitted_scaling, {}, []
    features = {formula: place for place, formula in enumerate(recipe.features.formulas)}
    for place, name in enumerate(row_names(recipe)):
        rng = np.random.default_rng(place)
        if name is None:
            columns.append(np.arange(count) * (recipe.period or 3600) + 1e9)
            continue
        symbol, _, field = name.rpartition(".")
        own = features.get(name, features.get(column_formula(name)))
        if field in PRICES and (recipe.takes_bars or own is None):
            if symbol not in markets:
                markets[symbol] = _bars(rng, count, move) * price
            columns.append(markets[symbol][PRICES.index(field)])
        elif own is None:
            columns.append(level + (abs(level) / 6 or 1) * rng.uniform(-3, 3, count))
        else:
            spread = scaling.spread[features.get(f"change({column_formula(name)}, 1)", own)]
            columns.append(scaling.centre[own] + spread * rng.standard_normal(count))
    return np.column_stack(columns)


def _bars(rng: np.random.Generator, count: int, move: float) -> Array:
    """Opens, highs, lows and closes that start from 1."""
    change, up, down = rng.standard_normal((count, 3)).T * move
    close = np.exp(np.cumsum(change))
    open_ = np.append(1, close[:-1])
    high = np.maximum(open_, close) * np.exp(np.abs(up))
    return np.array([open_, high, np.minimum(open_, close) / np.exp(np.abs(down)), close])


def _frame(forecaster: Forecaster, rows: Array) -> pd.DataFrame:
    columns = list(forecaster.columns)
    frame = pd.DataFrame(rows[:, : len(columns)], columns=columns)
    if rows.shape[1] > len(columns):
        frame.index = pd.DatetimeIndex((rows[:, -1] * 1e6).astype(np.int64).view("M8[us]"))
    if forecaster.close_only:
        return frame.assign(**dict.fromkeys(PRICES, frame["close"]))
    return frame
