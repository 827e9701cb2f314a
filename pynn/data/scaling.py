"""The scaling of features and targets, fitted on training rows."""

from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from pynn.data.arrays import Floats


@dataclass(frozen=True, eq=False)
class Scaling:
    """Features become (clip(x, lowest, highest) - centre) / spread; targets, y / target_spread.

    `lowest` and `highest` are both None where nothing is clipped.
    """

    centre: Floats
    spread: Floats
    target_spread: Floats
    lowest: Floats | None = None
    highest: Floats | None = None

    def __post_init__(self) -> None:
        bounds = [bound for bound in (self.lowest, self.highest) if bound is not None]
        by_feature = [self.centre, self.spread, *bounds]
        if len(bounds) == 1 or any(part.shape != (self.centre.size,) for part in by_feature):
            raise ValueError("the scaling's parts differ in length")
        if not all(np.isfinite(part).all() for part in (*by_feature, self.target_spread)):
            raise ValueError("the values are too large to scale")
        if (self.spread <= 0).any() or (self.target_spread <= 0).any():
            raise ValueError("the scaling's spreads must be positive")

    def features(self, raw: Floats) -> Floats:
        """Scale one row of features, or many, to float32. NaN stays NaN."""
        if self.lowest is not None:
            raw = np.clip(raw, self.lowest, self.highest)
        scaled = raw - self.centre
        scaled /= self.spread
        return scaled.astype(np.float32)

    def to_dict(self) -> dict[str, list[float]]:
        parts = {field.name: getattr(self, field.name) for field in fields(self)}
        return {name: part.tolist() for name, part in parts.items() if part is not None}

    @classmethod
    def from_dict(cls, parts: dict[str, Any]) -> "Scaling":
        return cls(**{name: np.array(part, np.float64) for name, part in dict(parts).items()})


def largest_magnitude(values: Floats) -> Floats:
    """For each column; 1 for a column of zeros."""
    return _or_one(np.abs(values).max(axis=0))


def root_mean_square(values: Floats) -> Floats:
    """For each column; 1 for a column of zeros."""
    with np.errstate(over="ignore"):  # Scaling refuses the infinite result, with the reason
        return _or_one(np.sqrt(np.square(values).mean(axis=0)))


def _or_one(spread: Floats) -> Floats:
    return np.where(spread > 0, spread, 1.0)
