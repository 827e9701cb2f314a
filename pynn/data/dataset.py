"""A frame's features and labels under a recipe, and their purged splits in time."""

from dataclasses import dataclass
from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np

from pynn.data.arrays import Floats, Rows
from pynn.data.recipe import Recipe

if TYPE_CHECKING:
    import pandas as pd

VALIDATION_SHARE = 0.2
TEST_SHARE_PER_FOLD = 0.2
LARGEST_TEST_SHARE = 0.5
FEWEST_TRAINING_ROWS = 20


@dataclass(frozen=True)
class Split:
    """All that fitting and testing need. A row stands for the window that ends at it."""

    recipe: Recipe
    """With its scaling fitted on `train`."""
    inputs: Floats
    """Scaled features for every row of the frame, float32."""
    targets: Floats
    """Scaled labels for every row of the frame, float32."""
    train: Rows
    validation: Rows
    test: Rows
    """It includes rows whose labels are not known: they are forecast, but not scored."""


class Dataset:
    """Unscaled features and labels, from which splits are cut."""

    def __init__(self, frame: "pd.DataFrame", recipe: Recipe) -> None:
        self.frame = frame
        self.recipe = recipe
        self.features = recipe.features(frame)
        self.labels = recipe.labels(frame)
        self.complete = complete_windows(self.features, recipe.window)
        self.labelled = self.complete[~np.isnan(self.labels.values[self.complete, 0])]

    @property
    def dropped(self) -> int:
        """How many windows touch a missing value, in their inputs or their label."""
        if self.recipe.takes_bars:
            return 0
        return max(len(self.frame) - self.recipe.window - self.recipe.horizon, 0) - len(
            self.labelled
        )

    @property
    def notes(self) -> list[str]:
        """What was left out, in reading the data and in cutting its windows."""
        gaps = f"Dropped {self.dropped:,} windows that touch missing values."
        return [*self.frame.attrs.get("notes", []), *([gaps] if self.dropped else [])]

    def test_periods(self, folds: int) -> list[tuple[int, int]]:
        """The start and stop of each walk-forward fold, from the number of rows alone."""
        rows = len(self.frame)
        tested = round(rows * min(folds * TEST_SHARE_PER_FOLD, LARGEST_TEST_SHARE))
        if tested < folds:
            raise ValueError(f"too few rows: {rows:,} cannot be cut into {folds:,} folds")
        return list(pairwise(rows - tested + tested * fold // folds for fold in range(folds + 1)))

    def split(self, test_period: tuple[int, int] | None = None) -> Split:
        """Train and validate on what was known before the test period; with none, on all rows.

        Validation takes the newest rows, and training those whose labels were final before them.
        """
        start, stop = test_period or (len(self.frame), len(self.frame))
        known = self.labelled[self.labels.final[self.labelled] < start]
        validation = known[int(len(known) * (1 - VALIDATION_SHARE)) :]
        train = known[self.labels.final[known] < validation[0]] if len(known) else known
        if len(train) < FEWEST_TRAINING_ROWS:
            raise ValueError(self._too_few(len(train), start))
        recipe = self.recipe.fitted(self.features[train], self.labels.values[train])
        scaling = recipe.fitted_scaling
        return Split(
            recipe,
            scaling.features(self.features),
            (self.labels.values / scaling.target_spread).astype(np.float32),
            train,
            validation,
            self.complete[(self.complete >= start) & (self.complete < stop)],
        )

    def _too_few(self, count: int, start: int) -> str:
        recipe = self.recipe
        kind = "bars" if recipe.takes_bars else "rows"
        message = (
            f"too few {kind}: of {len(self.frame):,}, the first {start:,} are for training and "
            f"validation, and give {count} training windows of {recipe.window} {kind} with a "
            f"finished label, where at least {FEWEST_TRAINING_ROWS} are needed"
        )
        if recipe.label == "zigzag":
            return f"{message}; a ZigZag leg takes about 100 bars, and --label return needs fewer"
        if self.dropped:
            gaps = self.frame[list(recipe.columns)].isna().sum()
            message += (
                f"; {self.dropped:,} windows touch missing values, most of them in "
                f"{gaps.idxmax()!r} (see --columns and --window)"
            )
        return message


def complete_windows(features: Floats, window: int) -> Rows:
    """The rows at which a window of `window` rows ends with no feature missing."""
    gaps = np.append(0, np.cumsum(np.isnan(features).any(axis=1)))
    return np.flatnonzero(gaps[window:] == gaps[:-window]) + (window - 1)
