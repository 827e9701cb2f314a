"""A set of features: its formulas, what they read, and their values for a frame."""

from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from pynn._util.checks import whole_number
from pynn._util.errors import InputError, InputTypeError
from pynn._util.threads import get_num_threads
from pynn.data._series import Stream
from pynn.data.arrays import Floats
from pynn.data.features.graph import Program
from pynn.data.features.parsing import parse, suggestion
from pynn.data.features.symbols import (
    PERIOD_TOLERANCE,
    duration,
    newest_closed,
    period_of,
    read_others,
)
from pynn.readers import read_bars, read_table
from pynn.readers.sources import Source

BAR_COLUMNS = ("open", "high", "low", "close", "volume", "spread")
THREADED_ROWS = 100_000


class Features:
    """Formulas, with a name for each. Nothing in it changes once it is made.

    The first `warm_up` rows have no values, however soon the formulas could give them.
    `symbols` holds the period, in seconds, of each other symbol that they read.
    """

    def __init__(
        self,
        formulas: Iterable[str],
        names: Iterable[str] | None = None,
        warm_up: int = 0,
        symbols: Mapping[str, float] | None = None,
    ) -> None:
        self.formulas = tuple(formulas)
        self._nodes = [parse(formula) for formula in self.formulas]
        self.names = self.formulas if names is None else tuple(map(str, names))
        if not self.formulas or len(self.names) != len(self.formulas):
            raise InputError("features need at least one formula, and a name for each")
        self.program = Program(self._nodes)
        self._hidden = whole_number("warm_up", warm_up, least=0)
        self.columns = tuple(name for name in self.program.inputs if name is not None)
        """What the formulas read. Another symbol's column is named as in "GBPUSD.close"."""
        read = {name.partition(".")[0] for name in self.columns if "." in name}
        self.symbols = {name: float(each) for name, each in (symbols or {}).items() if name in read}

    @classmethod
    def of(
        cls,
        given: str | Features | Iterable[str | Features],
        others: Mapping[str, Source] | None = None,
    ) -> Features:
        """From a set's name or a formula, or a list of those."""
        if isinstance(given, Mapping) or not isinstance(given, Iterable | Features):
            raise InputTypeError(
                f"features must be a list of formulas, or one of {', '.join(SETS)}, not {given!r}"
            )
        listed = [given] if isinstance(given, str | Features) else given
        named = (SETS.get(each, each) if isinstance(each, str) else each for each in listed)
        parts = [each if isinstance(each, Features) else cls([each]) for each in named]
        symbols = {name: period for part in parts for name, period in part.symbols.items()}
        for name, bars in read_others(others).items():
            if not (period := period_of(bars)):
                raise InputError(f"{name} needs at least two bars, to show its period")
            symbols.setdefault(name, period)
        return cls(
            [formula for part in parts for formula in part.formulas],
            [name for part in parts for name in part.names],
            max((part._hidden for part in parts), default=0),
            symbols,
        )

    @classmethod
    def of_table(cls, columns: Sequence[str]) -> Features:
        """Each column's level, and then each one's change."""
        levels = [f"col({str(name)!r})" for name in columns]
        changes = [f"change({level}, 1)" for level in levels]
        return cls([*levels, *changes], [*columns, *(f"{name} change" for name in columns)])

    @property
    def uses_time(self) -> bool:
        return None in self.program.inputs

    @property
    def outside(self) -> tuple[str, ...]:
        """The columns that are no part of the bars themselves, and so of their copies."""
        return tuple(name for name in self.columns if name not in BAR_COLUMNS)

    @property
    def warm_up(self) -> int:
        """How many rows at the start lack some feature."""
        return max(self._hidden, self.program.warm_up)

    @property
    def history(self) -> int:
        """How many earlier rows give a row the features that an endless past would."""
        return max(self._hidden, self.program.history)

    def join(self, frame: pd.DataFrame, others: Mapping[str, Source] | None = None) -> pd.DataFrame:
        """The frame with every column that the formulas read, other symbols' too."""
        notes = []
        for symbol, bars in read_others(others).items():
            if wanted := [name for name in self.columns if name.startswith(f"{symbol}.")]:
                frame = frame.assign(**self._joined(frame, symbol, bars, wanted))
                due = bars.index[-1] + pd.Timedelta(seconds=2 * (period_of(bars) or 0))
                if (late := int((frame.index > due).sum())) > len(frame) // 100 + 1:
                    notes.append(
                        f"{symbol} ends at {bars.index[-1]}, so its last bar stands for it in "
                        f"{late:,} rows that should have had a newer one."
                    )
        if notes:
            frame.attrs["notes"] = [*frame.attrs.get("notes", []), *notes]
        self._check(frame)
        return frame

    def values(self, frame: pd.DataFrame, stream: Stream | None = None) -> Floats:
        """(rows, features), with NaN where one is missing. A `stream` is moved past the rows."""
        self._check(frame)
        out, names = np.empty((len(self.formulas), len(frame))), self.program.inputs
        if stream or (threads := get_num_threads()) == 1 or len(frame) < THREADED_ROWS:
            columns = [input_values(frame, name) for name in names]
            (stream or self.stream()).run(columns, out, np.arange(len(out), dtype=np.intp))
            return out.T

        def fill(group: list[int]) -> None:
            program = Program([self._nodes[place] for place in group])
            columns = [inputs[name] for name in program.inputs]
            program.stream(self._hidden).run(columns, out, np.array(group, np.intp))

        with ThreadPoolExecutor(threads) as pool:
            inputs = dict(zip(names, pool.map(partial(input_values, frame), names), strict=True))
            list(pool.map(fill, self.program.groups(threads)))
        return out.T

    def stream(self) -> Stream:
        """For rows that come one at a time, each holding `program.inputs`."""
        return self.program.stream(self._hidden)

    def to_dict(self) -> dict[str, Any]:
        return {
            "formulas": list(self.formulas),
            "names": list(self.names),
            "warm_up": self._hidden,
            "symbols": dict(self.symbols),
        }

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> Features:
        return cls(stored["formulas"], stored["names"], stored["warm_up"], dict(stored["symbols"]))

    def __reduce__(self) -> tuple[Any, ...]:
        return Features.from_dict, (self.to_dict(),)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Features) and self.to_dict() == other.to_dict()

    def __hash__(self) -> int:
        return hash(self.formulas)

    def __repr__(self) -> str:
        return f"Features({list(self.formulas)!r})"

    def _joined(
        self, frame: pd.DataFrame, symbol: str, bars: pd.DataFrame, wanted: list[str]
    ) -> dict[str, Floats]:
        if frame.index.values.dtype.kind != "M":
            raise InputError(f"{symbol} is joined by time, but the rows have no times")
        found = period_of(bars)
        period = self.symbols.get(symbol) or found
        if found and period and abs(found / period - 1) > PERIOD_TOLERANCE:
            raise InputError(
                f"the model was trained on {symbol} bars {duration(period)} apart, "
                f"but these are {duration(found)} apart"
            )
        rows = newest_closed(frame.index, period_of(frame), bars.index, period)
        if len(rows) > 1 and (rows[-1] < 0 or rows[0] == len(bars) - 1 > 0):
            raise InputError(
                f"{symbol} runs from {bars.index[0]} to {bars.index[-1]}, which is outside the "
                f"rows' own {frame.index[0]} to {frame.index[-1]}"
            )
        joined = {}
        for name in wanted:
            if (field := name.removeprefix(f"{symbol}.")) not in bars.columns:
                there = ", ".join(map(str, bars.columns))
                raise InputError(f"{symbol} has no column {field!r}; it has {there}")
            joined[name] = np.append(input_values(bars, field), np.nan)[rows]
        return joined

    def _check(self, frame: pd.DataFrame) -> None:
        if self.uses_time and frame.index.values.dtype.kind != "M":
            raise InputError(
                "the formulas read the hour or the weekday, but the rows have no times; a column "
                'of that name is written col("hour")'
            )
        absent = next((name for name in self.columns if name not in frame.columns), None)
        if absent is None:
            return
        place = next(n for n, node in enumerate(self._nodes) if absent in Program([node]).inputs)
        symbol, _, field = absent.partition(".")
        if field and (symbol in self.symbols or field in BAR_COLUMNS):
            advice = f'; give its bars with others={{"{symbol}": FILE}} (--with {symbol}=FILE)'
        else:
            advice = suggestion(absent, [*frame.columns, *SETS])
            advice = advice or f"; its numeric columns are {', '.join(map(str, frame.columns))}"
        raise InputError(
            f"the formula {self.formulas[place]!r} reads {absent!r}, which the data lacks{advice}"
        )


def input_values(frame: pd.DataFrame, name: str | None) -> Floats:
    """A column as contiguous float64; for None, the rows' times in epoch seconds."""
    if name is None:
        times = np.asarray(frame.index.values)
        second = np.array(1, "M8[s]").astype(times.dtype).view(np.int64)
        return np.asarray(times.view(np.int64) / second)
    values = np.require(frame[name].to_numpy(np.float64, na_value=np.nan), requirements=["C", "A"])
    if (infinite := np.isinf(values)).any():
        raise InputError(f"column {name!r} is infinite at {frame.index[infinite][0]}")
    return values


def compute_features(
    source: Source,
    formulas: str | Iterable[str],
    others: Mapping[str, Source] | None = None,
    **reader_options: Any,
) -> pd.DataFrame:
    """One unscaled column for each formula, or for each feature of the set "book" or "momentum".

    A value is NaN until it has enough history, and where it is undefined. `others` maps the names
    of other symbols to their bars.
    """
    symbols = read_others(others)
    features = Features.of(formulas, symbols)
    own = {name for name in features.columns if name.partition(".")[0] not in symbols}
    frame = features.join(_read(source, own, reader_options), symbols)
    return pd.DataFrame(features.values(frame), frame.index, list(features.names), copy=False)


def _read(source: Source, columns: set[str], options: dict[str, Any]) -> pd.DataFrame:
    """As bars if the formulas name a part of a bar, which a file may spell otherwise."""
    if isinstance(source, pd.DataFrame) and not options and _is_ready(source, columns):
        return source
    if not columns & set(BAR_COLUMNS):
        return read_table(source, **options)
    try:
        return read_bars(source, **options)
    except InputError:
        with suppress(InputError):  # a table may have a volume, or a close and no times
            if columns <= set((table := read_table(source, **options)).columns):
                return table
        raise


def _is_ready(frame: pd.DataFrame, columns: set[str]) -> bool:
    """Whether the readers would change nothing that the formulas read."""
    times = frame.index
    return (
        isinstance(times, pd.DatetimeIndex)
        and times.tz is None
        and times.is_monotonic_increasing
        and times.is_unique
        and frame.columns.is_unique
        and all(name in frame.columns and frame[name].dtype.kind in "iuf" for name in columns)
        and not any("adj" in str(name).lower() for name in frame.columns)
    )


_TYPICAL = "(high + low + close) / 3"
_MAIN = f"macd({_TYPICAL}, 12, 48)"
_BOOK = {
    "rsi": f"rsi({_TYPICAL}, 12)",
    "macd": f"{_MAIN} / close",
    "signal": f"mean({_MAIN}, 12) / close",
    "macd-signal": f"({_MAIN} - mean({_MAIN}, 12)) / close",
}
# After three slow periods, the first price has a quarter of a percent of the slow EMA's weight.
BOOK = Features(_BOOK.values(), _BOOK, warm_up=144)
BOOK_RETURNS = Features([*BOOK.formulas, "returns(close, 1)"], [*_BOOK, "change"], BOOK.warm_up)

# Lim, Zohren and Roberts (2019). Their EMAs have the weight 1 / n, which is a span of 2 n - 1.
_MOMENTUM = {
    f"return {days}": f"returns(close, {days}) / (volatility(60) * sqrt({days}))"
    for days in (1, 21, 63, 126, 252)
}
for _fast, _slow in ((8, 24), (16, 48), (32, 96)):
    _line = f"macd(close, {2 * _fast - 1}, {2 * _slow - 1}) / std(close, 63)"
    _MOMENTUM[f"macd {_fast}-{_slow}"] = f"{_line} / std({_line}, 252)"
MOMENTUM = Features([f"clip({formula}, -5, 5)" for formula in _MOMENTUM.values()], _MOMENTUM)

SETS = {"book": BOOK, "momentum": MOMENTUM}
