"""A pool of series with their features and labels, and its purged splits in time."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from pynn._util.errors import InputError
from pynn.data.arrays import Floats, Rows
from pynn.data.baselines import naive_forecasts
from pynn.data.coin_flips import coin_flipped_pool
from pynn.data.recipe import Recipe
from pynn.data.scaling import Scaling, root_mean_square
from pynn.data.splits import Split

Frames = Mapping[str, pd.DataFrame]

VALIDATION_SHARE = 0.2
TEST_SHARE_PER_FOLD = 0.2
LARGEST_TEST_SHARE = 0.5
FEWEST_TRAINING_ROWS = 20
# Enough labels to measure their spread, however many horizons there are.
LABELS_FOR_SCALING = 2**21
YEARLY_VOLATILITY = 0.15


@dataclass(frozen=True)
class Schedule:
    """Where the user wants the parts of a split to lie."""

    train_window: int | None = None
    validate_from: pd.Timestamp | int | None = None
    test_from: pd.Timestamp | int | None = None


class Dataset:
    """Unscaled features and labels. A single series is a pool of one, whose symbol is "".

    Rows are stacked symbol by symbol, each in time order. A time is a position in `timeline`.
    """

    def __init__(
        self,
        frames: Frames,
        recipe: Recipe,
        others: Frames | None = None,
        schedule: Schedule | None = None,
        notes: Sequence[str] = (),
    ) -> None:
        self.recipe, self.label, self.others = recipe, recipe.label, dict(others or {})
        self.schedule, self._notes = schedule or Schedule(), list(notes)
        self.frames = {name: recipe.features.join(f, self.others) for name, f in frames.items()}
        self.symbols = list(frames)
        self.pooled = self.symbols != [""]
        self.timeline = _timeline_of(self.frames)
        self.borders = np.cumsum([0, *map(len, frames.values())])
        self.spans = dict(zip(frames, (slice(*b) for b in pairwise(self.borders)), strict=True))
        count = self.borders[-1]
        self.features = np.empty((count, len(recipe.feature_names)), order="F")
        self.unit, self.anchor = np.empty((2, count))
        self.time, self.final = np.empty((2, count), np.int32)
        self.known, self._complete = np.zeros((2, count), bool)
        self.outcomes = np.concatenate([self._add(symbol) for symbol in frames])

    def _add(self, symbol: str) -> Floats:
        recipe, frame, span = self.recipe, self.frames[symbol], self.spans[symbol]
        self.features[span] = recipe.features.values(frame)
        self.unit[span], self.anchor[span] = recipe.units.values(frame).T
        self.time[span] = (
            self.timeline.get_indexer(frame.index) if self.pooled else range(len(frame))
        )
        values, final = self.label.outcomes(frame, self.unit[span])
        self.known[span] = (final < len(frame)) & np.isfinite(values).all(axis=1)
        times = np.append(self.time[span], np.int32(len(self.timeline)))
        self.final[span] = times[final.clip(0, len(frame))]
        self._complete[span][complete_windows(self.features[span], recipe.window)] = True
        self._complete[span] &= np.isfinite(self.unit[span] + self.anchor[span])
        return values

    def coin_flipped(self, rng: np.random.Generator) -> Dataset:
        """A copy with no direction to predict. All symbols share one coin at each time."""
        frames, others = coin_flipped_pool(rng, self.frames, self.others)
        return Dataset(frames, self.recipe, others, self.schedule, self._notes)

    @property
    def frame(self) -> pd.DataFrame:
        """The only series."""
        (frame,) = self.frames.values()
        return frame

    @cached_property
    def symbol(self) -> Rows:
        return np.repeat(np.arange(len(self.symbols)), np.diff(self.borders))

    @property
    def complete(self) -> Rows:
        """The rows that can be forecast."""
        return np.flatnonzero(self._complete)

    @property
    def labelled(self) -> Rows:
        return np.flatnonzero(self._complete & self.known)

    def index(self, rows: Rows) -> pd.Index[Any]:
        """The rows' times or, in a pool, their times and symbols."""
        if not self.pooled:
            return self.timeline.take(self.time[rows])
        levels: Any = [self.timeline, self.symbols]
        codes: Any = [self.time[rows], self.symbol[rows]]
        return pd.MultiIndex(levels, codes, names=[self.timeline.name, "symbol"])

    def labels(self, rows: Rows, clipped: bool = True) -> Floats:
        """(rows, targets) in the label's units; NaN where a label is missing or not yet final."""
        values = np.full((len(rows), len(self.label.targets)), np.nan)
        known = self.known[rows]
        values[known] = self.label.at(self.outcomes, rows[known])
        return self.label.clipped(values) if clipped else values

    def actual(self, rows: Rows) -> Floats:
        """What happened, in the user's units."""
        return self.to_user_units(self.labels(rows, clipped=False), rows)

    def to_user_units(self, values: Floats, rows: Rows) -> Floats:
        """`values` are (..., rows, targets or outputs), in the label's units."""
        return self.recipe.from_relative(values, self.unit[rows], self.anchor[rows])

    def baselines(self, split: Split) -> dict[str, Floats]:
        """The naive forecasts that suit the label, for the test rows and in the label's units."""
        return naive_forecasts(self, split)

    @property
    def leverage(self) -> Floats:
        """Under the label "position", what brings a full position to 15% of volatility a year."""
        years = (self.timeline[-1] - self.timeline[0]) / pd.Timedelta(days=365.25)
        a_year = float((len(self.timeline) - 1) / years)
        return np.asarray(YEARLY_VOLATILITY / np.sqrt(a_year) / self.unit)

    @cached_property
    def dropped(self) -> int:
        """How many windows touch a missing value, in their inputs or their label."""
        first = self.recipe.warm_up + self.recipe.window - 1
        count = 0
        for span in self.spans.values():
            lost = ~self._complete[span][first:]
            if self.label.column is not None:  # other labels are unknown only at the end
                lost = (lost | ~self.known[span][first:])[: -self.label.horizon]
            count += int(lost.sum())
        return count

    @property
    def notes(self) -> list[str]:
        """What was left out, in reading the data and in cutting its windows."""
        read = reading_notes(self.frames)
        for name, frame in self.others.items():
            read += [f"{name}: {note}" for note in frame.attrs.get("notes", [])]
        gaps = [f"Dropped {self.dropped:,} windows that touch missing values."] * bool(self.dropped)
        return list(dict.fromkeys([*read, *self._notes, *gaps]))

    def test_periods(self, folds: int) -> list[tuple[int, int]]:
        """The start and stop of each walk-forward fold, from the times alone."""
        count = len(self.timeline)
        if self.schedule.test_from is None:
            tested = round(count * min(folds * TEST_SHARE_PER_FOLD, LARGEST_TEST_SHARE))
        else:
            tested = count - self._time_of("test_from")
        if tested < folds:
            raise InputError(f"too few rows: {tested:,} cannot be cut into {folds:,} folds")
        return list(pairwise(count - tested + tested * k // folds for k in range(folds + 1)))

    def _time_of(self, option: str) -> int:
        given, times = getattr(self.schedule, option), self.timeline
        if not times[0] < given <= times[-1]:
            raise InputError(
                f"{option} is {given}, but must lie within the data, after {times[0]} and up to "
                f"{times[-1]}"
            )
        return int(times.searchsorted(given))

    def split(self, test_period: tuple[int, int] | None = None, validate: bool = True) -> Split:
        """Train and validate on what was known before the test period; with none, on all rows.

        Validation takes the newest rows, and training those whose labels were final before them.
        """
        end = len(self.timeline) if self.schedule.test_from is None else self._time_of("test_from")
        start, stop = test_period or (end, end)
        oldest = start - (self.schedule.train_window or start)
        known = self._complete & self.known & (self.final < start) & (self.time >= oldest)
        cut = self._validation_start(known, start, test_period) if validate else start
        train = np.flatnonzero(known & (self.final < cut))
        validation = np.flatnonzero(known & (self.time >= cut))
        test = np.flatnonzero(self._complete & (self.time >= start) & (self.time < stop))
        if len(train) < FEWEST_TRAINING_ROWS:
            raise InputError(self._too_few(len(train), start))

        variances = np.ones(len(self.symbols))
        if self.pooled and self.label.name == "column":
            scalings = self._scale_each(train, (self.time >= oldest) & (self.time < cut), variances)
            recipe = replace(self.recipe, by_symbol=scalings)
            inputs: Floats = np.full(self.features.shape, np.nan, np.float32)
            spreads: Floats = np.ones((len(self.symbols), len(recipe.output_names)))
            for number, (symbol, span) in enumerate(self.spans.items()):
                if scaling := scalings.get(symbol):
                    inputs[span] = scaling.features(self.features[span])
                    spreads[number] = scaling.target_spread
            # A series that starts too late to show its scale waits for the next fold.
            scaled = np.isin(self.symbols, list(scalings))[self.symbol]
            train, validation, test = (rows[scaled[rows]] for rows in (train, validation, test))
        else:
            scaling = self.recipe.scaled_on(self.features, train, self._some_labels(train))
            recipe = replace(self.recipe, scaling=scaling)
            inputs, spreads = scaling.features(self.features), scaling.target_spread[None]
        if validate and not len(validation):
            raise InputError(
                f"no row from {self.timeline[cut]} on is left for validation: each needs a label "
                f"that is final by {self.timeline[start - 1]}"
            )
        test = test[np.argsort(self.time[test], kind="stable")]
        return Split(
            recipe, inputs, self.outcomes, self.borders, spreads, variances, train, validation, test
        )

    def _validation_start(self, known: Any, start: int, period: tuple[int, int] | None) -> int:
        if self.schedule.validate_from is None:
            times = self.time[known]
            place = int(len(times) * (1 - VALIDATION_SHARE))
            return int(np.partition(times, place)[place]) if len(times) else 0
        cut = self._time_of("validate_from")
        if cut >= start:
            raise InputError(
                "validate_from must lie before the test rows, which start at "
                f"{self.timeline[start]}"
            )
        if period and self.schedule.test_from is not None:  # later folds move it along with them
            cut += start - self._time_of("test_from")
        return cut

    def _some_labels(self, rows: Rows) -> Floats:
        return self.labels(rows[:: -(-len(rows) * len(self.label.targets) // LABELS_FOR_SCALING)])

    def _scale_each(self, train: Rows, period: Any, variances: Floats) -> dict[str, Scaling]:
        """Fills in `variances`. Spreads are one multiple of them, so that a model's loss weighs
        the series as the pool's score does."""
        own = {}
        for number, (symbol, span) in enumerate(self.spans.items()):
            rows = train[slice(*np.searchsorted(train, [span.start, span.stop]))]
            if len(rows) >= FEWEST_TRAINING_ROWS:
                variances[number] = np.nanvar(self.anchor[span][period[span]]) or 1.0
                own[symbol] = rows, variances[number] ** 0.5
        if not own:
            raise InputError(f"too few rows: no series has {FEWEST_TRAINING_ROWS} training windows")
        spreads = [
            root_mean_square(self._some_labels(rows).ravel() / deviation)
            for rows, deviation in own.values()
        ]
        common = root_mean_square(np.array(spreads)) * np.ones((1, len(self.label.targets)))
        return {
            symbol: self.recipe.scaled_on(self.features, rows, common * deviation)
            for symbol, (rows, deviation) in own.items()
        }

    def _too_few(self, count: int, start: int) -> str:
        recipe, window = self.recipe, self.schedule.train_window
        kind = "bars" if recipe.takes_bars else "rows"
        part = f"{window:,} (train_window)" if window and window < start else f"first {start:,}"
        message = (
            f"too few {kind}: of {len(self.timeline):,}, the {part} are for training and "
            f"validation, and give {count} training windows of {recipe.window:,} {kind} with a "
            f"finished label, where at least {FEWEST_TRAINING_ROWS} are needed"
        )
        if self.dropped:
            gaps = np.isnan(self.features).sum(axis=0)
            worst = recipe.feature_names[gaps.argmax()].removesuffix(" change")
            if self.label.column is not None and (~self.known).sum() > gaps.max():
                worst = self.label.column
            return (
                f"{message}; {self.dropped:,} windows touch missing values, most of them in "
                f"{worst!r}"
            )
        if self.label.name == "zigzag":
            return f"{message}; a ZigZag leg takes about 100 bars, and --label return needs fewer"
        if max(recipe.horizon, recipe.warm_up) > start / 10:
            return (
                f"{message}; the features take {recipe.warm_up:,} {kind} to settle, and the "
                f"horizon of {recipe.horizon:,} is lost twice, once before each part"
            )
        return message


def reading_notes(frames: Frames) -> list[str]:
    """The readers' notes. Those of a pool that differ only in their numbers are given once."""
    if len(frames) == 1:
        return list(next(iter(frames.values())).attrs.get("notes", []))
    kinds: dict[str, list[tuple[str, str]]] = {}
    for symbol, frame in frames.items():
        for note in frame.attrs.get("notes", []):
            kinds.setdefault(re.sub(r"[\d,]+|s\b", "", note), []).append((symbol, note))
    notes = []
    for (symbol, note), *alike in kinds.values():
        shared = len(alike) == len(frames) - 1 and all(each == note for _, each in alike)
        more = f" Likewise for {len(alike):,} more series." * bool(alike)
        notes.append(note if shared else f"{symbol}: {note}{more}")
    return notes


def _timeline_of(frames: Frames) -> pd.Index[Any]:
    """Every time at which some series has a row."""
    timeline, *others = (frame.index for frame in frames.values())
    for times in others:
        timeline = timeline.union(times, sort=None)
    return timeline.rename("time" if timeline.dtype.kind == "M" else "row")


def complete_windows(features: Floats, window: int) -> Rows:
    """The rows at which a window of `window` rows ends with no feature missing."""
    gaps = np.append(0, np.cumsum(np.isnan(features).any(axis=1)))
    return np.flatnonzero(gaps[window:] == gaps[:-window]) + (window - 1)
