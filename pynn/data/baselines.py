"""Naive forecasts, which a model must beat to be worth having."""

from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from pynn.data.arrays import Floats, Rows
from pynn.data.labels import Column
from pynn.data.splits import Split

if TYPE_CHECKING:
    from pynn.data.dataset import Dataset

TREND_ROWS = 252
type Baseline = Callable[[Dataset, Split, Rows], Floats]


def naive_forecasts(dataset: Dataset, split: Split) -> dict[str, Floats]:
    """(test rows, outputs) for each baseline of the label, in the label's units."""
    label = dataset.label
    chosen: dict[str, Baseline] = {"constant": _mean_label, "persistence": _newest_label}
    if label.name == "position":
        chosen = {"long": _long, "trend": _trend}
    elif label.anchor != "0":
        chosen = {"constant": _mean_level, "persistence": _no_change}
    if isinstance(label, Column) and label.season:
        chosen["seasonal"] = _last_season
    return {name: _with_quantiles(each, dataset, split) for name, each in chosen.items()}


def _with_quantiles(baseline: Baseline, dataset: Dataset, split: Split) -> Floats:
    """A baseline's quantiles are those of its errors on the validation rows."""
    recipe = split.recipe
    if not recipe.quantiles:
        return baseline(dataset, split, split.test)
    validation, test = (
        (baseline(dataset, split, rows) / split.spread(rows))[:, recipe.output_targets]
        for rows in (split.validation, split.test)
    )
    return split.to_relative(recipe.uncrossed(test, split.conformal_shift(validation)), split.test)


def _mean_label(dataset: Dataset, split: Split, rows: Rows) -> Floats:
    return np.tile(dataset.labels(split.train).mean(axis=0), (len(rows), 1))


def _newest_label(dataset: Dataset, split: Split, rows: Rows) -> Floats:
    """The newest of the symbol's labels that were final at each row; zero before there was one."""
    newest = np.full(len(dataset.time), -1)
    for span in dataset.spans.values():
        known = np.flatnonzero(dataset.known[span]) + span.start
        settled = dataset.time[span].searchsorted(dataset.final[known])
        np.maximum.at(newest[span], settled, known)
        newest[span] = np.maximum.accumulate(newest[span])
    return np.where(newest[rows, None] >= 0, dataset.labels(newest[rows]), 0.0)


def _mean_level(dataset: Dataset, split: Split, rows: Rows) -> Floats:
    """Each series' mean in the training rows or, if it had none, no change."""
    train, series = split.train, len(dataset.symbols)
    # The first step's level stands for the others', which differ only at the ends.
    first = np.concatenate([dataset.actual(part)[:, 0] for part in _chunks(train, dataset)])
    counts = np.bincount(dataset.symbol[train], minlength=series)
    levels = np.bincount(dataset.symbol[train], first, series) / counts.clip(1)
    change = (levels[dataset.symbol[rows]] - dataset.anchor[rows]) / dataset.unit[rows]
    change = dataset.label.clipped(change * (counts[dataset.symbol[rows]] > 0))
    return np.repeat(change[:, None], len(dataset.label.targets), axis=1)


def _chunks(rows: Rows, dataset: Dataset) -> list[Rows]:
    return np.array_split(rows, 1 + len(rows) * len(dataset.label.targets) // 2**20)


def _no_change(dataset: Dataset, split: Split, rows: Rows) -> Floats:
    return np.zeros((len(rows), len(dataset.label.targets)))


def _last_season(dataset: Dataset, split: Split, rows: Rows) -> Floats:
    """The newest value at the same point of the season or, if that is missing, no change."""
    label = dataset.label
    assert isinstance(label, Column) and label.season
    earlier = rows[:, None] - (-np.array(label.steps) % label.season)
    first = dataset.borders[dataset.symbol[rows], None]
    levels = dataset.anchor[np.where(earlier >= first, earlier, rows[:, None])]
    changes: Floats = levels - dataset.anchor[rows, None]
    return np.nan_to_num(changes, copy=False)


def _long(dataset: Dataset, split: Split, rows: Rows) -> Floats:
    return np.ones((len(rows), 1))


def _trend(dataset: Dataset, split: Split, rows: Rows) -> Floats:
    """The sign of the return over a year of daily bars, or over as many as there have been."""
    close = np.concatenate([frame["close"] for frame in dataset.frames.values()])
    earlier = np.maximum(rows - TREND_ROWS, dataset.borders[dataset.symbol[rows]])
    trend: Floats = np.sign(close[rows] - close[earlier])
    return trend[:, None]
