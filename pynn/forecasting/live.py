"""Forecasts for one new bar at a time, in constant time and memory."""

import hashlib
import json
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from pynn._util.errors import InputError, InputTypeError
from pynn.data._series import Window
from pynn.data.arrays import Floats
from pynn.data.dataset import complete_windows
from pynn.data.features import Features, read_others
from pynn.data.features.symbols import DAY, newest_closed
from pynn.data.recipe import LARGEST_VALUE
from pynn.forecasting.networks import forecast, windows
from pynn.forecasting.positions import held
from pynn.readers import to_timestamp
from pynn.readers.names import PRICES

if TYPE_CHECKING:
    from pynn.forecasting.forecaster import Forecaster

# Feeds mark an absent price with zero or with the largest double.
LOWEST_PRICE, HIGHEST_PRICE = 1e-15, 1e15


class _Past(NamedTuple):
    """All that earlier rows leave behind. A step makes a new one, and changes no part of this."""

    formulas: bytes
    window: bytes
    complete: int  # how many of the newest rows have every feature
    forecasts: tuple[Floats | None, ...]  # in the label's units, for as long as a position is held
    time: pd.Timestamp | None


class LiveState(NamedTuple):
    """A snapshot, which later steps do not change."""

    owner: str
    past: _Past
    networks: list[Floats]


class Live:
    """Made by `Forecaster.live`. Its forecasts are those of `predict` on all the bars so far."""

    def __init__(self, forecaster: Forecaster, history: pd.DataFrame | None = None) -> None:
        self._forecaster, self._members = forecaster, forecaster.members
        self._recipe = recipe = forecaster.recipe
        self._scaling, self._takes_bars = recipe.fitted_scaling, recipe.takes_bars
        self._streams = [member.stream() for member in self._members if forecaster.stateful]
        self._features = features = Features.of([recipe.features, recipe.units])
        self._formulas, self._uses_time = features.stream(), features.uses_time
        self._places = input_places(forecaster, features)
        self._values = np.empty(len(features.names))  # the features, then the unit and the anchor
        self._count = len(recipe.feature_names)
        self._window = np.full((1, recipe.window, self._count), np.nan, np.float32)
        self._slide = Window(self._window[0], self._values[:-2], self._scaling.terms).push
        self._past = _Past(self._formulas.state, self._window.tobytes(), 0, (), None)
        self._hold = recipe.label.hold
        if history is not None:
            self._warm_up(history)

    def step(
        self, bar: Any, time: Any = None, others: Mapping[str, Any] | None = None
    ) -> Floats | None:
        """Take a closed bar, and return its forecasts, or None without enough history.

        `bar` holds the forecaster's `columns`, by name or in order; NaN stands for a missing value
        that is not a price. With `time` (a date and time, or an epoch in any unit), a bar that is
        not newer than the last one is refused. `others` gives each other symbol's newest closed
        bar, or a DataFrame of its bars to choose that from. A refused bar changes nothing.
        """
        past, recipe = self._past, self._recipe
        when = None if time is None else self._later_time(time)
        row = self._row(self._with_others(bar, when, others) if others else bar)
        if self._uses_time:
            if when is None:
                raise InputError("the model reads the hour or the weekday: give the bar's time")
            row.append(when.timestamp())
        try:
            present = self._formulas.step([row[place] for place in self._places], self._values)
            self._slide()
            complete = 0 if present < self._count else past.complete + 1
            values = found = None
            if complete >= recipe.window:
                outputs = self._outputs(self._window)
                if present == len(self._values):
                    values = recipe.to_relative(outputs)
                    found = recipe.from_relative(values, *self._values[-2:].tolist())
        except BaseException:
            self._go_back(past)
            raise
        window, forecasts = self._window.tobytes(), (*past.forecasts, values)[-self._hold :]
        self._past = _Past(self._formulas.state, window, complete, forecasts, when or past.time)
        return found

    def peek(
        self, bar: Any, time: Any = None, others: Mapping[str, Any] | None = None
    ) -> Floats | None:
        """What `step` would give, for a bar that is still forming. The state stays as it is."""
        past, networks = self._past, [stream.state for stream in self._streams]
        try:
            return self.step(bar, time, others)
        finally:
            self._restore(past, networks)

    @property
    def position(self) -> float:
        """What to hold after the last bar, in -1..1, as `Forecaster.positions` gives it."""
        if not self._recipe.label.has_position:
            raise InputError(
                f"a forecast of {self._recipe.target_names[0]} has no direction to trade"
            )
        signal, forecasts = self._recipe.signal, self._past.forecasts
        signals = [0.0, *(0.0 if each is None else signal(each) for each in forecasts)]
        return float(held(np.array(signals), self._hold)[-1])

    @property
    def state(self) -> LiveState:
        return LiveState(self._owner(), self._past, [stream.state for stream in self._streams])

    @state.setter
    def state(self, saved: LiveState) -> None:
        if not isinstance(saved, LiveState):
            raise InputTypeError(
                f"a state must come from `live.state`, not be a {type(saved).__name__}"
            )
        if saved.owner != self._owner():
            raise InputError("the state belongs to another model, or to other weights")
        self._restore(saved.past, saved.networks)

    def __reduce__(self) -> tuple[Any, ...]:
        return Live, (self._forecaster,), self.state

    def __setstate__(self, state: LiveState) -> None:
        self.state = state

    def _owner(self) -> str:
        weights = [member.digest() for member in self._members]
        return hashlib.sha256(json.dumps([self._recipe.to_dict(), weights]).encode()).hexdigest()

    def _restore(self, past: _Past, networks: list[Floats]) -> None:
        for stream, state in zip(self._streams, networks, strict=True):
            stream.state = state
        self._go_back(past)

    def _go_back(self, past: _Past) -> None:
        self._formulas.state, self._past = past.formulas, past
        self._window.flat[:] = np.frombuffer(past.window, np.float32)

    def _outputs(self, window: Floats) -> Floats:
        if self._recipe.relative:
            window = np.asarray(windows(self._recipe, window[0], np.array([len(window[0]) - 1])))
        if self._streams:
            outputs = [stream.step(window.ravel()) for stream in self._streams]
        else:
            outputs = [member.predict(window)[0] for member in self._members]
        return outputs[0] if len(outputs) == 1 else np.asarray(sum(outputs)) / len(outputs)

    def _warm_up(self, history: pd.DataFrame) -> None:
        recipe, values = self._recipe, self._features.values(history, self._formulas)
        inputs, first = self._scaling.features(values[:, :-2]), max(len(history) - self._hold, 0)
        rows = complete_windows(inputs, recipe.window)
        recent, forecasts = rows[rows >= first], {}
        if self._streams and len(rows):
            x = windows(recipe, inputs, rows, flat=True)
            total = np.asarray(sum(stream.run(x) for stream in self._streams))
            outputs = total[rows >= first] / len(self._streams)
        elif len(recent):
            outputs = forecast(self._members, recipe, inputs, recent)
        for place, row in enumerate(recent.tolist()):
            if np.isfinite(values[row]).all():
                forecasts[row] = recipe.to_relative(outputs[place])
        window = self._window[0]
        window[-len(inputs) :] = inputs[-recipe.window :]
        last = history.index[-1]
        self._past = _Past(
            self._formulas.state,
            window.tobytes(),
            int(np.cumprod(~np.isnan(window[::-1]).any(axis=1)).sum()),
            tuple(forecasts.get(row) for row in range(first, len(history))),
            last if isinstance(last, pd.Timestamp) else None,
        )

    def _row(self, bar: Any) -> list[float]:
        row = _numbers(bar, self._recipe.columns)
        if self._takes_bars:
            for price in row[:4]:
                if not LOWEST_PRICE < price < HIGHEST_PRICE:
                    raise InputError(
                        f"the bar {row} holds {price}, which is no price: prices lie between "
                        f"{LOWEST_PRICE:g} and {HIGHEST_PRICE:g}"
                    )
            if row[1] < row[2]:
                raise InputError(f"the high is below the low in {row} (open, high, low, close)")
        for place in range(4 * self._takes_bars, len(row)):
            if abs(row[place]) > LARGEST_VALUE:
                raise InputError(
                    f"{self._recipe.columns[place]} is {row[place]:g}, which is infinite or too "
                    "large to be a measurement; for a missing value, give NaN"
                )
        return row

    def _with_others(
        self, bar: Any, time: pd.Timestamp | None, others: Mapping[str, Any]
    ) -> dict[str, float]:
        columns, row = self._recipe.columns, dict[str, float]()
        for symbol, other in others.items():
            fields = [c.partition(".")[2] for c in columns if c.startswith(f"{symbol}.")]
            if not fields:
                continue
            if isinstance(other, pd.DataFrame):
                other = self._newest_closed(symbol, other, time)
            elif isinstance(other, tuple | list | np.ndarray) and not hasattr(other, "_asdict"):
                other = dict(zip(PRICES, _numbers(other, PRICES), strict=True))
            values = _numbers(other, tuple(fields))
            row |= {f"{symbol}.{field}": x for field, x in zip(fields, values, strict=True)}
        own = tuple(name for name in columns if name not in row)
        return row | dict(zip(own, _numbers(bar, own), strict=True))

    def _newest_closed(self, symbol: str, bars: pd.DataFrame, time: pd.Timestamp | None) -> Any:
        if time is None:
            raise InputError(f"to choose among the bars of {symbol}, give the bar's time")
        bars, recipe = read_others({symbol: bars})[symbol], self._recipe
        period = recipe.features.symbols.get(symbol, recipe.period)
        (row,) = newest_closed(pd.DatetimeIndex([time]), recipe.period, bars.index, period)
        if row < 0:
            raise InputError(f"none of the bars of {symbol} had closed when the one at {time} did")
        return bars.iloc[row]

    def _later_time(self, given: Any) -> pd.Timestamp:
        time, last = to_timestamp(given, daily=(self._recipe.period or 0) >= DAY), self._past.time
        if last is not None and time <= last:
            raise InputError(f"the bar at {time} is not newer than the last, at {last}")
        return time


def input_places(forecaster: Forecaster, features: Features) -> list[int]:
    """Where each input of the formulas lies in a row of the model's columns, then the time."""
    places: dict[str | None, int] = {name: n for n, name in enumerate((*forecaster.columns, None))}
    if forecaster.close_only:
        places |= dict.fromkeys(PRICES, places["close"])
    return [places[name] for name in features.program.inputs]


def _numbers(bar: Any, columns: tuple[str, ...]) -> list[float]:
    try:
        if type(bar) is np.ndarray:
            bar = bar.tolist()
        elif hasattr(bar, "_asdict"):
            bar = bar._asdict()
        ordered = bar if isinstance(bar, tuple | list) else [bar[name] for name in columns]
        row = list(map(float, ordered))
    except (LookupError, TypeError, ValueError, OverflowError) as error:
        fault = f" ({type(error).__name__}: {error})"
    else:
        if len(row) == len(columns):
            return row
        fault = f", not {len(row)} values"
    raise InputError(f"a row needs one number for each of {', '.join(columns)}{fault}")
