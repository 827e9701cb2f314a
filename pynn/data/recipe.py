"""The recipe: features, a label and scaling, which take a frame to a network and back.

The comparison, a trained model, its live updates and its exported graph all follow one recipe.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from pynn._util.checks import number, whole_number
from pynn._util.errors import InputError
from pynn.data.arrays import Floats, Rows
from pynn.data.features import BOOK, BOOK_RETURNS, PERIOD_TOLERANCE, Features, duration, period_of
from pynn.data.labels import Column, Label, Return, ZigZag, column_formula
from pynn.data.scaling import Scaling, largest_magnitude, root_mean_square, summarise
from pynn.readers.names import PRICES
from pynn.readers.pool import EVERY_COLUMN

if TYPE_CHECKING:
    import pandas as pd

FORMAT = 2
MOST_QUANTILES = 99
# Feeds mark an absent value with 1e30 or with the largest double. Nothing measured comes near.
LARGEST_VALUE = 1e29
# A market's features have fat tails, and one outlier should not drive a model far from all it saw.
MOST_DEVIATIONS = 6


@dataclass(frozen=True)
class Recipe:
    label: Label
    features: Features
    window: int
    columns: tuple[str, ...] = PRICES
    """What a bar or a row holds, in order."""
    period: float | None = None
    """The usual number of seconds between rows, where they have times."""
    relative: int = 0
    """How many leading features are taken relative to their last value in the window."""
    quantiles: tuple[float, ...] = ()
    timeframe: str | None = None
    """The period of the bars that are built from a file's shorter ones, or its ticks."""
    scaling: Scaling | None = None
    by_symbol: Mapping[str, Scaling] = field(default_factory=dict)
    """In place of `scaling` for a pool of columns, whose series each have their own units."""

    def __post_init__(self) -> None:
        whole_number("window", self.window)
        whole_number("relative", self.relative, 0, len(self.feature_names))
        levels = sorted({number("a quantile", q, below=1, positive=True) for q in self.quantiles})
        object.__setattr__(self, "quantiles", tuple(levels))
        if len(levels) > MOST_QUANTILES:
            raise InputError(f"give at most {MOST_QUANTILES} quantiles, not {len(levels):,}")
        if levels and not self.label.sizes:
            raise InputError(f"the label {self.label.name!r} is no amount, so it has no quantiles")
        for scaling in filter(None, (self.scaling, *self.by_symbol.values())):
            sizes = scaling.centre.shape + scaling.target_spread.shape
            if sizes != (len(self.feature_names), len(self.output_names)):
                raise InputError("the scaling does not fit the recipe's features and targets")

    @property
    def takes_bars(self) -> bool:
        return self.label.takes_bars

    @property
    def horizon(self) -> int:
        return self.label.horizon

    @property
    def warm_up(self) -> int:
        """How many rows at the start have no features."""
        return self.features.warm_up

    @property
    def feature_names(self) -> tuple[str, ...]:
        return self.features.names

    @property
    def target_names(self) -> tuple[str, ...]:
        return self.label.targets

    @cached_property
    def output_names(self) -> tuple[str, ...]:
        """The targets, then each quantile of those that are amounts."""
        names, sizes = self.target_names, self.label.sizes
        return (*names, *(f"{names[size]}:q{q}" for q in self.quantiles for size in sizes))

    @cached_property
    def output_targets(self) -> Rows:
        """For each output, the target that it forecasts."""
        return np.array([*range(len(self.target_names)), *self.label.sizes * len(self.quantiles)])

    @cached_property
    def quantile_outputs(self) -> Rows:
        """(quantiles, amounts): the outputs that must not fall down each column."""
        outputs = np.arange(len(self.target_names), len(self.output_names))
        return outputs.reshape(len(self.quantiles), len(self.label.sizes))

    @cached_property
    def in_unit(self) -> NDArray[np.bool_]:
        """For each output, whether it is a multiple of the label's unit."""
        return np.isin(self.output_targets, self.label.sizes)

    @cached_property
    def units(self) -> Features:
        """The label's unit and anchor, at each row."""
        return Features([self.label.unit, self.label.anchor], ["unit", "anchor"])

    @property
    def fitted_scaling(self) -> Scaling:
        if self.by_symbol:
            raise InputError(
                "each series of this pool has its own scale: choose one with --symbol or "
                f"`for_symbol`, from {', '.join(self.by_symbol)}"
            )
        if self.scaling is None:
            raise InputError("the recipe has no scaling yet: fit it on training rows first")
        return self.scaling

    def check(self, frame: pd.DataFrame) -> None:
        """Refuse a frame that lacks the recipe's columns, or has another period or a bad value."""
        if absent := [column for column in self.columns if column not in frame.columns]:
            raise InputError(f"the data lacks columns that the model needs: {', '.join(absent)}")
        period = period_of(frame)
        if period and self.period and abs(period / self.period - 1) > PERIOD_TOLERANCE:
            raise InputError(
                f"the model takes rows {duration(self.period)} apart, "
                f"but these are {duration(period)} apart"
            )
        for column in self.columns:
            check_values(frame, column, is_price=self.takes_bars and column in PRICES)

    def inputs(self, frame: pd.DataFrame) -> Floats:
        """Scaled float32 features, (rows, features), from which windows are cut."""
        return self.fitted_scaling.features(self.features.values(frame))

    def scaled_on(self, features: Floats, rows: Rows, labels: Floats) -> Scaling:
        """The scaling that the training `rows` give. `labels` may be those of a sample of them."""
        label, sizes = self.label, self.label.sizes
        target_spread = np.ones(len(self.target_names))
        amounts = labels[:, sizes].reshape(-1, 1)  # one spread, so that all steps weigh alike
        if sizes:
            target_spread[sizes] = (largest_magnitude if label.bounded else root_mean_square)(
                amounts
            )
        targets = target_spread[self.output_targets], np.zeros(len(self.output_names))
        centre, spread, lowest, highest = summarise(features, rows)
        if self.takes_bars:
            book = len(BOOK.formulas) * (self.features.formulas[:4] == BOOK.formulas)
            if book:  # the book's own scaling: RSI, then three MACD lines
                centre[:book] = 50, 0, 0, 0
                spread[:book] = 50, *largest_magnitude(np.array([lowest, highest]))[1:book]
            if book == len(centre):
                return Scaling(centre, spread, *targets)
            lowest = np.maximum(lowest, centre - MOST_DEVIATIONS * spread)
            highest = np.minimum(highest, centre + MOST_DEVIATIONS * spread)
        if self.relative:  # a level that is subtracted again may go where it likes
            lowest[: self.relative], highest[: self.relative] = -LARGEST_VALUE, LARGEST_VALUE
            spread[0] = target_spread[0]
        # Held to the training range, a trending level cannot drive a model far from all it saw.
        return Scaling(centre, spread, *targets, lowest, highest)

    def uncrossed(self, outputs: Floats, shift: Floats) -> Floats:
        """A network's outputs, for one row or many, with quantiles calibrated and in order."""
        if not self.quantiles:
            return outputs
        outputs, quantiles = outputs + shift, self.quantile_outputs
        outputs[..., quantiles] = np.maximum.accumulate(outputs[..., quantiles], axis=-2)
        return outputs

    def to_relative(self, outputs: Floats) -> Floats:
        """A network's outputs, for one row or many, in the label's units."""
        scaling = self.fitted_scaling
        return self.uncrossed(outputs, scaling.shift) * scaling.target_spread

    def from_relative(self, values: Floats, unit: Floats | float, anchor: Floats | float) -> Floats:
        """Targets or outputs in the label's units, in the user's. `unit` has a value a row."""
        if not isinstance(unit, float):  # a live bar has no time for this
            unit, anchor = np.asarray(unit)[..., None], np.asarray(anchor)[..., None]
        scaled: Floats = values * np.where(self.in_unit[: values.shape[-1]], unit, 1.0)
        scaled += anchor
        return scaled

    def to_user_units(
        self, outputs: Floats, unit: Floats | float, anchor: Floats | float
    ) -> Floats:
        return self.from_relative(self.to_relative(outputs), unit, anchor)

    def signal(self, values: Floats) -> Floats:
        """The position, in -1..1, that forecasts in the label's units call for."""
        traded = values[..., self.label.signal_output]
        return traded.clip(-1, 1) if self.label.name == "position" else np.sign(traded)

    def for_symbol(self, symbol: str) -> Recipe:
        """The recipe for one series of a pool. A pool of bars has one recipe for any symbol."""
        if not self.by_symbol:
            return self
        if symbol not in self.by_symbol:
            raise InputError(
                f"the model has not learned the scale of {symbol!r}, "
                f"only of {', '.join(self.by_symbol)}"
            )
        return replace(self, scaling=self.by_symbol[symbol], by_symbol={})

    def named(self, column: str) -> Recipe:
        """A recipe of the target "*", for the series in `column` of a wide table."""
        if not isinstance(self.label, Column) or self.label.column != EVERY_COLUMN:
            return self
        features = table_features([column], bool(self.relative))
        label = replace(self.label, column=column)
        return replace(self, label=label, features=features, columns=(column,))

    def to_dict(self) -> dict[str, Any]:
        """Plain values, which JSON keeps exactly."""
        return {
            "format": FORMAT,
            "label": self.label.to_dict(),
            "features": self.features.to_dict(),
            "window": self.window,
            "columns": list(self.columns),
            "period": self.period,
            "relative": self.relative,
            "quantiles": list(self.quantiles),
            "timeframe": self.timeframe,
            "scaling": self.scaling and self.scaling.to_dict(),
            "by_symbol": {symbol: each.to_dict() for symbol, each in self.by_symbol.items()},
        }

    @classmethod
    def from_dict(cls, stored: dict[str, Any]) -> Recipe:
        try:
            parts = _from_format_1(stored) if stored["format"] == 1 else dict(stored)
            if (version := parts.pop("format")) != FORMAT:
                raise InputError(f"it has format {version!r}; this pynn reads up to {FORMAT}")
            parts["label"] = Label.from_dict(parts["label"])
            parts["features"] = Features.from_dict(parts["features"])
            parts["columns"] = tuple(parts["columns"])
            parts["period"] = parts["period"] and float(parts["period"])
            parts["scaling"] = Scaling.from_dict(parts["scaling"]) if parts["scaling"] else None
            by_symbol = dict(parts["by_symbol"]).items()
            parts["by_symbol"] = {symbol: Scaling.from_dict(each) for symbol, each in by_symbol}
            return cls(**parts)
        except (KeyError, TypeError, ValueError) as error:
            raise InputError(f"the stored recipe cannot be read: {error}") from error


def _from_format_1(stored: dict[str, Any]) -> dict[str, Any]:
    """Format 1 had three labels, each with its own features, and plain returns from the close."""
    label: Label
    if stored["label"] == "zigzag":
        label, features = ZigZag(), BOOK
    elif stored["label"] == "return":
        label, features = Return(stored["horizon"], delay=0, in_volatility=False), BOOK_RETURNS
    else:
        label = Column(stored["target"], (stored["horizon"],))
        features = Features.of_table(stored["columns"])
    recipe = Recipe(label, features, stored["window"], tuple(stored["columns"]), stored["period"])
    scaling = stored["scaling"] and {**stored["scaling"], "shift": [0.0] * len(label.targets)}
    return recipe.to_dict() | {"scaling": scaling}


def table_features(columns: list[str], relative: bool) -> Features:
    """A table's own features. A window relative to its last value needs no changes beside it."""
    if relative:
        return Features([column_formula(column) for column in columns], columns)
    return Features.of_table(columns)


def check_values(frame: pd.DataFrame, column: str, is_price: bool = False) -> None:
    values = frame[column].to_numpy(np.float64, na_value=np.nan)
    if (absurd := np.abs(values) > LARGEST_VALUE).any():
        raise InputError(
            f"column {column!r} holds {values[absurd][0]:g} at {frame.index[absurd][0]}, which is "
            f"too large to be a measurement ({absurd.sum():,} such values in all); if it stands "
            "for no value, as MetaTrader's EMPTY_VALUE does, leave those cells empty"
        )
    if is_price and not (positive := values > 0).all():
        raise InputError(
            f"the {column} at {frame.index[~positive][0]} is not a positive price, and bar "
            "features are shares of the price; to forecast such a series, use --target COLUMN"
        )
