"""The scaling of features and targets, fitted on training rows."""

from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from pynn._util.errors import InputError
from pynn.data import _series
from pynn.data.arrays import Floats, Rows


@dataclass(frozen=True, eq=False)
class Scaling:
    """Features become (clip(x, lowest, highest) - centre) / spread, and targets y / target_spread.

    `lowest` and `highest` are both None where nothing is clipped. `target_spread` and `shift` have
    a value for each output; `shift` is added to a network's outputs, to calibrate its quantiles.
    """

    centre: Floats
    spread: Floats
    target_spread: Floats
    shift: Floats
    lowest: Floats | None = None
    highest: Floats | None = None

    def __post_init__(self) -> None:
        bounds = [bound for bound in (self.lowest, self.highest) if bound is not None]
        by_feature = [self.centre, self.spread, *bounds]
        if (
            len(bounds) == 1
            or any(part.shape != (self.centre.size,) for part in by_feature)
            or self.shift.shape != self.target_spread.shape
        ):
            raise InputError("the scaling's parts differ in length")
        if not all(np.isfinite(p).all() for p in (*by_feature, self.target_spread, self.shift)):
            raise InputError("the values are too large to scale")
        if (self.spread <= 0).any() or (self.target_spread <= 0).any():
            raise InputError("the scaling's spreads must be positive")

    @property
    def terms(self) -> Floats:
        """For each feature, its lowest and highest values, its centre and its spread."""
        bounds = (-np.inf, np.inf) if self.lowest is None else (self.lowest, self.highest)
        return np.column_stack(np.broadcast_arrays(*bounds, self.centre, self.spread)).astype(float)

    def features(self, raw: Floats) -> Floats:
        """Scale (rows, features) to float32 in C order. NaN stays NaN."""
        return _series.scale(np.asarray(raw, np.float64), self.terms)

    def to_dict(self) -> dict[str, list[float]]:
        parts = {field.name: getattr(self, field.name) for field in fields(self)}
        return {name: part.tolist() for name, part in parts.items() if part is not None}

    @classmethod
    def from_dict(cls, parts: dict[str, Any]) -> Scaling:
        return cls(**{name: np.array(part, np.float64) for name, part in dict(parts).items()})


def summarise(features: Floats, rows: Rows) -> tuple[Floats, Floats, Floats, Floats]:
    """Each feature's mean, deviation (1 if it is constant), lowest and highest over `rows`."""
    found = []
    for feature in features.T:
        values = feature[rows]
        lowest, highest = values.min(), values.max()
        mean = values.mean().clip(lowest, highest)
        found.append((mean, root_mean_square(values - mean), lowest, highest))
    mean, deviation, lowest, highest = np.array(found).T.copy()
    return mean, deviation, lowest, highest


def largest_magnitude(values: Floats) -> Floats:
    """For each column; 1 for a column of zeros."""
    return _or_one(np.abs(values).max(axis=0))


def root_mean_square(values: Floats) -> Floats:
    """For each column; 1 for a column of zeros."""
    with np.errstate(over="ignore"):  # Scaling refuses the infinite result, with the reason
        return _or_one(np.sqrt(np.square(values).mean(axis=0)))


def _or_one(spread: Floats) -> Floats:
    return np.where(spread > 0, spread, 1.0)
