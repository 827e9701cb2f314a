"""Trained networks, together with the recipe that feeds them."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pynn._util.checks import one_of
from pynn._util.errors import InputError
from pynn._util.files import PathLike
from pynn.data.arrays import Floats, Rows
from pynn.data.dataset import complete_windows, reading_notes
from pynn.data.features import read_others
from pynn.data.recipe import Recipe
from pynn.data.sources import Sources, read_frames, respelled
from pynn.forecasting.live import Live
from pynn.forecasting.networks import forecast, is_stateful
from pynn.forecasting.positions import held
from pynn.nn import storage
from pynn.nn.model import Model
from pynn.readers.sources import Source

FORMAT = 2
Others = Mapping[str, Source] | None
type Positions = pd.Series[float]  # lazy, since only pandas' stubs take the subscript


class _Forecasts(NamedTuple):
    """One series' forecasts, in the label's units."""

    rows: Rows
    values: Floats
    unit: Floats
    anchor: Floats


class Forecaster:
    """What `pynn.train` gives: raw bars or rows in, forecasts in the user's units out.

    Its output is the mean of its `members`. One that is `close_only` was trained with no highs and
    lows, and so ignores them. `about` is JSON data that says what it was trained on.
    """

    def __init__(
        self,
        model: Model | Sequence[Model],
        recipe: Recipe,
        *,
        close_only: bool = False,
        about: dict[str, Any] | None = None,
    ) -> None:
        self.members = [model] if isinstance(model, Model) else list(model)
        features, outputs = len(recipe.feature_names), len(recipe.output_names)
        windowed = (recipe.window, features), (outputs,)
        stateful = (None, recipe.window * features), (None, outputs)
        for member in self.members:
            shapes = member.input_shape, member.output_shape
            if shapes not in (windowed, stateful, ((None, features), (outputs,))):
                raise InputError(
                    f"the network takes {shapes[0]} to {shapes[1]}, but the recipe needs "
                    f"{windowed[0]} to {windowed[1]}, or {stateful[0]} to {stateful[1]}"
                )
        self.recipe, self.close_only, self.about = recipe, close_only, about or {}

    @property
    def model(self) -> Model:
        """The first member."""
        return self.members[0]

    @property
    def columns(self) -> tuple[str, ...]:
        """What a bar or a row must hold, in order."""
        return self.recipe.columns

    @property
    def targets(self) -> tuple[str, ...]:
        """What a forecast holds, in order: the label's targets, then any quantiles."""
        return self.recipe.output_names

    @property
    def stateful(self) -> bool:
        return is_stateful(self.model)

    @property
    def symbols(self) -> list[str]:
        """Those of the pool that it was trained on; none for a single series."""
        return list(self.about.get("symbols", []))

    @property
    def trained_until(self) -> pd.Timestamp | int | None:
        """The time of the last bar that moved a weight or, without times, its row's number.

        A model of format 1 did not record it, and gives its data's last time.
        """
        if (last := self.about.get("trained_until", self.about.get("last"))) is None:
            return None
        return pd.Timestamp(last) if self.recipe.period else int(last)

    def for_symbol(self, symbol: str) -> Forecaster:
        """A pool's model, for one series: to forecast bar by bar, or to export."""
        recipe = self.recipe.for_symbol(symbol).named(symbol)
        about = self.about | {"symbols": [], "symbol": symbol}
        return Forecaster(self.members, recipe, close_only=self.close_only, about=about)

    def predict(
        self, source: Sources, *, others: Others = None, pool: bool = False, **reader_options: Any
    ) -> pd.DataFrame:
        """A forecast for every row with enough history, made when that row had closed.

        For many series the index is (time, symbol); unless the model is a pool's, they need `pool`.
        `attrs["notes"]` says what was left out, and which rows the model has seen before.
        """

        def in_user_units(recipe: Recipe, found: _Forecasts, count: int) -> Floats:
            return recipe.from_relative(found.values, found.unit, found.anchor)

        return self._table(source, others, pool, reader_options, in_user_units, self.targets)

    def positions(
        self, source: Sources, *, others: Others = None, pool: bool = False, **reader_options: Any
    ) -> Positions:
        """The position to hold after each row of `predict`, in -1..1, as the report trades it."""
        label = self.recipe.label
        if not label.has_position:
            raise InputError(f"a forecast of {self.targets[0]} has no direction to trade")

        def position(recipe: Recipe, found: _Forecasts, count: int) -> Floats:
            signals = np.zeros(count)
            signals[found.rows] = recipe.signal(found.values)
            return held(signals, label.hold)[found.rows]

        return self._table(source, others, pool, reader_options, position, ["position"])["position"]

    def live(
        self, history: Source | None = None, *, others: Others = None, **reader_options: Any
    ) -> Live:
        """An object that takes the bars after `history`, one at a time."""
        if self.recipe.by_symbol and reader_options.get("symbol") is not None:
            one = self.for_symbol(reader_options.pop("symbol"))
            return one.live(history, others=others, **reader_options)
        if history is None or self.recipe.by_symbol:
            return Live(self, None)
        if "" not in (frames := self._read(history, False, reader_options)):
            raise InputError(f"live takes one series: choose a symbol from {', '.join(frames)}")
        return Live(self, self.as_trained(frames[""], others))

    def summary(self) -> str:
        """What the model learned from, in a few sentences."""
        about, count = self.about, len(self.members)
        size = f"{self.model.count_params():,} parameters"
        name = about.get("model", "a network")
        text = f"Trained {name} ({size}{f'; the mean of {count} seeds' * (count > 1)})"
        if "training_rows" in about:
            series = f" of {len(self.symbols):,} series" * bool(self.symbols)
            text += f" on {about['training_rows']:,} windows{series}"
            text += f", from {about['first']} through {self.trained_until}"
        if "validation_from" in about:
            epochs = ", ".join(map(str, about["epochs"]))
            chose = f"the number of epochs ({epochs})" if epochs else "the penalty"
            uses = [f"chose {chose}"] * (name == "ridge" or bool(epochs))
            uses += ["calibrated the quantiles"] * bool(self.recipe.quantiles)
            text += (
                f". The {about['validation_rows']:,} windows from {about['validation_from']} on "
                f"first {' and '.join(uses)}, and were then learned too"
            )
        return f"{text}."

    def save(self, path: PathLike) -> None:
        """Write the networks and their recipe to one file, atomically. `pynn.load` opens it."""
        stored = {
            "format": FORMAT,
            "recipe": self.recipe.to_dict(),
            "close_only": self.close_only,
            "about": self.about,
        }
        storage.save(path, self.members, {"forecaster": stored})

    @staticmethod
    def restore(members: Sequence[Model], stored: dict[str, Any]) -> Forecaster:
        """Format 1 differs only in having one member, and a recipe of its own format 1."""
        if stored.get("format") not in range(1, FORMAT + 1):
            raise InputError(
                f"the forecaster has format {stored.get('format')!r}, and this pynn reads up to "
                f"format {FORMAT}. Upgrade pynn."
            )
        recipe = Recipe.from_dict(stored["recipe"])
        return Forecaster(members, recipe, close_only=stored["close_only"], about=stored["about"])

    def __repr__(self) -> str:
        targets = ", ".join(self.targets[:4]) + ", ..." * (len(self.targets) > 4)
        return (
            f"<Forecaster {self.about.get('model', '')!r} of {targets}: "
            f"{self.model.count_params():,} parameters, window {self.recipe.window}>"
        )

    def as_trained(self, frame: pd.DataFrame, others: Others = None) -> pd.DataFrame:
        """The frame in the form that the model learned from. Other data raises InputError."""
        recipe = self.recipe
        symbols = recipe.features.symbols
        own = [name for name in recipe.columns if name.partition(".")[0] not in symbols]
        frame = respelled(frame, own)
        if all(name in frame for name in own):
            frame = recipe.features.join(frame, others)
        recipe.check(frame)
        if self.close_only:
            return frame.assign(**dict.fromkeys(("open", "high", "low"), frame["close"]))
        # The reader fills a close-only file's highs and lows, which would change the features.
        reads_range = recipe.takes_bars and {"open", "high", "low"} & set(recipe.features.columns)
        if reads_range and frame["high"].equals(frame["low"]) and np.ptp(frame["close"]):
            raise InputError("the model needs highs and lows, but the data has only closing prices")
        return frame

    def _read(self, source: Any, pool: bool, options: dict[str, Any]) -> dict[str, pd.DataFrame]:
        """Each series of the source, by symbol; or one series, whose symbol is ""."""
        recipe, options = self.recipe, dict(options)
        if recipe.timeframe:
            options.setdefault("timeframe", recipe.timeframe)
        column = recipe.label.column if recipe.label.name == "column" else recipe.columns[0]
        column = None if recipe.takes_bars else column
        if pool or not self.about.get("pool"):
            return read_frames(source, pool, column, options)
        symbol = options.pop("symbol", None) or self.about.get("symbol")
        frames = read_frames(source, True, column, options)
        if len(frames) == 1:
            return {"": frames.popitem()[1]}
        if symbol is None:
            return frames
        return {"": frames[one_of("symbol", symbol, frames)]}

    def _table(
        self,
        source: Sources,
        others: Others,
        pool: bool,
        options: dict[str, Any],
        values: Callable[[Recipe, _Forecasts, int], Floats],
        names: Sequence[str],
    ) -> pd.DataFrame:
        if self.recipe.by_symbol and options.get("symbol") is not None:
            one = self.for_symbol(options.pop("symbol"))
            names = one.targets if names == self.targets else names
            return one._table(source, others, False, options, values, names)
        many = pool or bool(self.recipe.by_symbol) or isinstance(source, list | tuple)
        frames = self._read(source, many, options)
        pool = "" not in frames
        symbols, tables, refusals, skipped = read_others(others), {}, [], 0
        for symbol, frame in frames.items():
            try:
                recipe, frame = self.recipe.for_symbol(symbol), self.as_trained(frame, symbols)
                found = self._forecasts(recipe, frame)
            except InputError as error:
                if not pool:
                    raise
                refusals.append(f"{symbol}: {error}")
                continue
            index = frame.index[found.rows].rename(frame.index.name or "row")
            tables[symbol] = pd.DataFrame(values(recipe, found, len(frame)), index, list(names))
            frames[symbol] = frame
            skipped += len(frame) - recipe.warm_up - recipe.window + 1 - len(index)
        if not tables:
            raise InputError(refusals[0])
        table = pd.concat(tables, names=["symbol"]).swaplevel() if pool else tables[""]
        table = table.iloc[np.argsort(table.index.get_level_values(0), kind="stable")]
        table.attrs["notes"] = [
            *reading_notes(frames),
            *self._seen_before(table.index.get_level_values(0)),
            *[f"Left out {skipped:,} rows whose windows touch missing values."] * bool(skipped),
            *(f"Left out {refusal}." for refusal in refusals),
        ]
        return table

    def _forecasts(self, recipe: Recipe, frame: pd.DataFrame) -> _Forecasts:
        needed = recipe.warm_up + recipe.window
        if len(frame) < needed:
            raise InputError(f"too few rows: a forecast needs {needed:,}, not {len(frame):,}")
        inputs, units = recipe.inputs(frame), recipe.units.values(frame)
        rows = complete_windows(inputs, recipe.window)
        if not len(rows := rows[np.isfinite(units[rows]).all(axis=1)]):
            raise InputError(f"no {needed:,} rows in a row are free of missing values")
        outputs = forecast(self.members, recipe, inputs, rows)
        return _Forecasts(rows, recipe.to_relative(outputs), *units[rows].T)

    def _seen_before(self, times: pd.Index[Any]) -> list[str]:
        if not (self.recipe.period and "last" in self.about and times.dtype.kind == "M"):
            return []
        first, last = pd.Timestamp(self.about["first"]), self.trained_until
        seen = int(((times >= first) & (times <= last)).sum())
        note = f"{seen:,} forecasts lie in the training period, up to {last}: they are no test."
        return [note] if seen else []
