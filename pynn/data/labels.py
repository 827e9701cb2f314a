"""What is forecast at each row, in what units, and the row at which that becomes known."""

import json
from abc import ABC, abstractmethod
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, final

import numpy as np

from pynn._util.checks import flag, number, one_of, whole_number
from pynn._util.errors import InputError
from pynn.data.arrays import Floats, Rows
from pynn.data.indicators import zigzag_vertices

if TYPE_CHECKING:
    import pandas as pd

# The span is that of the book's slow EMA, so that this asks a terminal for no more history.
VOLATILITY = "clip(volatility(48), 1e-9, 1e9)"
MOST_HORIZONS = 10_000
LONGEST_DELAY = 1000


class Outcomes(NamedTuple):
    """One series' raw material for labels, which `Label.at` looks up."""

    values: Floats
    """(rows, any number of columns)."""
    final: Rows
    """The row from which each label is the same under any continuation; for a label that is
    missing or not yet final, at least the number of rows."""


class Label(ABC):
    """A label is `unit * value + anchor` in the user's units, where both are formulas.

    Values are what models learn and are judged on. Adding a label takes one subclass.
    """

    name: ClassVar[str]
    targets: tuple[str, ...]
    horizon: int
    """How many rows ahead it looks, at most."""
    takes_bars: bool = True
    directional: bool = True
    """Whether the sign of the first target is a direction."""
    bounded: ClassVar[bool] = False
    """Whether scaled targets lie within -1..1, so that a model may end in tanh."""
    limit: ClassVar[float | None] = None
    """Where values are clipped, so that a few large moves cannot swamp the rest."""
    delay: int = 1
    column: str | None = None

    @abstractmethod
    def outcomes(self, frame: pd.DataFrame, unit: Floats) -> Outcomes: ...

    @property
    def unit(self) -> str:
        return "1"

    @property
    def anchor(self) -> str:
        return "0"

    @property
    def horizons(self) -> tuple[int, ...]:
        return (self.horizon,)

    @property
    def sizes(self) -> list[int]:
        """The targets that are amounts, as opposed to directions. Only they have units."""
        return list(range(len(self.targets)))

    @property
    def hold(self) -> int:
        """For how many rows a position is held."""
        return self.horizon

    @property
    def has_position(self) -> bool:
        return self.directional or self.name == "position"

    @property
    def signal_output(self) -> int:
        """The target that is traded."""
        return 0

    def at(self, outcomes: Floats, rows: Rows) -> Floats:
        """(rows, targets), before clipping. The rows' labels must be known."""
        return outcomes[rows]

    def clipped(self, values: Floats) -> Floats:
        return values if self.limit is None else values.clip(-self.limit, self.limit)

    def to_dict(self) -> dict[str, Any]:
        settings: dict[str, Any] = json.loads(json.dumps(asdict(self)))  # type: ignore[call-overload]
        return {"name": self.name, **settings}

    @staticmethod
    def from_dict(stored: dict[str, Any]) -> Label:
        settings = dict(stored)
        return LABELS[one_of("label", settings.pop("name"), LABELS)](**settings)


class Traded(Label):
    """Measured from the first price that could be traded: what is gone by then is no skill."""

    def __post_init__(self) -> None:
        whole_number("horizon", self.horizon)
        whole_number("delay", self.delay, 0, LONGEST_DELAY)

    def returns(self, frame: pd.DataFrame) -> Floats:
        fills = fill_prices(frame, self.delay)
        return ahead(fills, self.horizon) / fills - 1

    def final(self, rows: int) -> Rows:
        return np.arange(rows) + self.horizon + self.delay


@final
@dataclass(frozen=True)
class ZigZag(Label):
    """Direction and distance, as a share of the close, to the first vertex after each bar."""

    delay: int = 1
    name = "zigzag"
    targets = ("direction", "distance")
    horizon = 1
    bounded = True
    unit = "close"
    sizes = [1]  # noqa: RUF012

    def outcomes(self, frame: pd.DataFrame, unit: Floats) -> Outcomes:
        where, prices, final = zigzag_vertices(frame["high"], frame["low"])
        following = np.searchsorted(where, np.arange(len(frame)), side="right")
        distance = (np.append(prices, np.nan)[following] - unit) / unit
        values = np.column_stack([np.where(distance >= 0, 1.0, -1.0), distance])
        return Outcomes(values, np.append(final, len(frame))[following])


@final
@dataclass(frozen=True)
class Return(Traded):
    """The sign and size of the return over the horizon.

    No change has the sign 0: counted as "up", it would make quiet hours look predictable.
    """

    horizon: int = 1
    delay: int = 1
    in_volatility: bool = True
    name = "return"
    targets = ("direction", "return")
    limit = 3.0
    sizes = [1]  # noqa: RUF012

    @property
    def unit(self) -> str:
        return f"{VOLATILITY} * {self.horizon**0.5!r}" if self.in_volatility else "1"

    def outcomes(self, frame: pd.DataFrame, unit: Floats) -> Outcomes:
        change = self.returns(frame)
        return Outcomes(np.column_stack([np.sign(change), change / unit]), self.final(len(frame)))


@final
@dataclass(frozen=True)
class Barrier(Traded):
    """+1 or -1 for the barrier that is touched first, or 0 at the time limit.

    Each lies `width` times the horizon's volatility from the entry. A bar that opens between them
    and touches both does not tell which came first, and leaves no label.
    """

    horizon: int = 20
    delay: int = 1
    width: float = 1.0
    name = "barrier"
    targets = ("direction",)
    unit = VOLATILITY
    sizes = []  # noqa: RUF012

    def __post_init__(self) -> None:
        super().__post_init__()
        number("barrier", self.width, below=100, positive=True)

    def outcomes(self, frame: pd.DataFrame, unit: Floats) -> Outcomes:
        count, entry = len(frame), np.log(fill_prices(frame, self.delay))
        opens, highs, lows = (np.log(frame[name].to_numpy()) for name in ("open", "high", "low"))
        reach = self.width * self.horizon**0.5 * unit
        side, final = np.zeros(count), self.final(count)
        waiting = np.flatnonzero(np.isfinite(entry + reach))
        final[~np.isfinite(entry + reach)] = count
        for step in range(max(self.delay, 1), self.delay + self.horizon + 1):
            if not len(waiting := waiting[waiting + step < count]):
                break
            bar = waiting + step
            at_open, high, low = (
                np.trunc((prices[bar] - entry[waiting]) / reach[waiting]).clip(-1, 1)
                for prices in (opens, highs, lows)
            )
            if self.delay and step == self.delay + self.horizon:  # closed at this bar's open
                high = low = at_open
            within = np.where(high - low == 2, np.nan, np.sign(high + low))
            found = np.where(at_open != 0, at_open, within)
            touched = found != 0
            side[waiting[touched]], final[waiting[touched]] = found[touched], bar[touched]
            waiting = waiting[~touched]
        return Outcomes(side[:, None], final)


@final
@dataclass(frozen=True)
class Volatility(Label):
    """The root mean square of the next bars' returns, as a share above recent volatility."""

    horizon: int = 20
    name = "volatility"
    targets = ("volatility",)
    directional = False
    limit = 3.0
    unit = anchor = VOLATILITY

    def __post_init__(self) -> None:
        whole_number("horizon", self.horizon)

    def outcomes(self, frame: pd.DataFrame, unit: Floats) -> Outcomes:
        variance = (frame["close"].pct_change() ** 2).rolling(self.horizon).mean().to_numpy()
        realised = np.sqrt(ahead(variance, self.horizon).clip(0))
        return Outcomes((realised / unit - 1)[:, None], np.arange(len(frame)) + self.horizon)


@final
@dataclass(frozen=True)
class Position(Traded):
    """The model gives a position, and is judged on the next return in units of volatility.

    Outcomes are what the Sharpe loss takes: the return, the leverage and the cost of trading.
    """

    delay: int = 1
    commission: float = 0.0
    """In basis points, each way."""
    spread: float = 0.0
    name = "position"
    targets = ("position",)
    horizon = 1
    directional = False
    limit = 5.0
    # Lim, Zohren and Roberts's span. The floor keeps a stale price from being levered without end.
    unit = "clip(volatility(60), 1e-5, 1e9)"
    sizes = []  # noqa: RUF012

    def outcomes(self, frame: pd.DataFrame, unit: Floats) -> Outcomes:
        cost = self.commission * 1e-4 + self.spread / 2 / frame["close"].to_numpy()
        values = np.column_stack([self.returns(frame), 1 / unit, cost]).astype(np.float32)
        return Outcomes(values, self.final(len(frame)))

    def at(self, outcomes: Floats, rows: Rows) -> Floats:
        return np.multiply(outcomes[rows, :1], outcomes[rows, 1:2], dtype=np.float64)


@final
@dataclass(frozen=True)
class Column(Label):
    """A column's change over each horizon, which stays learnable where its level trends."""

    column: str = ""
    steps: tuple[int, ...] = (1,)
    season: int | None = None
    """The number of rows after which the series tends to repeat itself."""
    name = "column"
    takes_bars = False

    def __post_init__(self) -> None:
        steps = sorted({whole_number("horizon", step) for step in self.steps})
        if not 0 < len(steps) <= MOST_HORIZONS:
            raise InputError(f"give between 1 and {MOST_HORIZONS:,} horizons, not {len(steps):,}")
        object.__setattr__(self, "steps", tuple(steps))
        if self.season is not None:
            whole_number("season", self.season)

    @property
    def targets(self) -> tuple[str, ...]:  # type: ignore[override]
        if len(self.steps) == 1:
            return (self.column,)
        return tuple(f"{self.column}:h{step}" for step in self.steps)

    @property
    def horizons(self) -> tuple[int, ...]:
        return self.steps

    @property
    def horizon(self) -> int:  # type: ignore[override]
        return self.steps[-1]

    @property
    def signal_output(self) -> int:
        return len(self.steps) - 1

    @property
    def anchor(self) -> str:
        return column_formula(self.column)

    def outcomes(self, frame: pd.DataFrame, unit: Floats) -> Outcomes:
        """The levels alone: a row of changes for each would grow with the number of horizons."""
        level = frame[self.column].to_numpy(np.float64)
        final = np.arange(len(level)) + self.horizon
        missing = np.isnan(level)
        for step in self.steps if missing.any() else ():
            final[:-step][missing[step:]] = len(level)
        return Outcomes(level[:, None], final)

    def at(self, outcomes: Floats, rows: Rows) -> Floats:
        changes: Floats = outcomes[:, 0][rows[:, None] + self.steps]
        changes -= outcomes[rows]
        return changes


@final
@dataclass(frozen=True)
class Own(Label):
    """A column of the user's own labels, each of which is final `horizon` rows after its row."""

    column: str = ""
    horizon: int = 1
    delay: int = 1
    takes_bars: bool = True
    directional: bool = True
    name = "own"

    def __post_init__(self) -> None:
        whole_number("known_after", self.horizon)
        flag("takes_bars", self.takes_bars)

    @property
    def targets(self) -> tuple[str, ...]:  # type: ignore[override]
        return (self.column,)

    def outcomes(self, frame: pd.DataFrame, unit: Floats) -> Outcomes:
        values = frame[[self.column]].to_numpy(np.float64)
        return Outcomes(values, np.arange(len(frame)) + self.horizon)


LABELS: dict[str, type[Label]] = {
    label.name: label for label in (ZigZag, Return, Barrier, Volatility, Position, Column, Own)
}


def fill_prices(bars: pd.DataFrame, delay: int) -> Floats:
    """The price at which a forecast made at each bar's close is traded."""
    return ahead(bars["open" if delay else "close"].to_numpy(np.float64), delay)


def ahead(series: Floats, steps: int) -> Floats:
    return np.append(series[steps:], np.full(min(steps, len(series)), np.nan))


def column_formula(name: str) -> str:
    return f"col({name!r})"
