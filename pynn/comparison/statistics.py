"""Intervals and tests on rows that are not independent, by arch's block bootstrap."""

from math import ceil

import numpy as np
from arch.bootstrap import MCS, SPA, CircularBlockBootstrap, optimal_block_length

from pynn.data.arrays import Floats

LEVEL = 0.05
RESAMPLES = 2000
# Rows are summed into this many bins at most, so the cost does not grow with the series.
MOST_BINS = 1000


class Bootstrap:
    """Resamples the scored rows in blocks no shorter than the labels' overlap.

    Each model brings one loss for each row, its mean over the seeds: seeds share their rows,
    so they add no samples.
    """

    def __init__(self, losses: dict[str, Floats], shortest_block: int) -> None:
        rows = len(losses["constant"])
        self.bin_rows = ceil(rows / MOST_BINS)
        # In units of the lowest error, since arch's routines expect numbers of ordinary size.
        unit = min((loss.mean() for loss in losses.values() if loss.any()), default=1.0)
        self.losses = {name: self._binned(loss) / unit for name, loss in losses.items()}
        gain = self.losses["constant"] - self.losses["ridge"]
        with np.errstate(all="ignore"):
            estimate = optimal_block_length(gain)["circular"].iloc[0]
        needed = max(shortest_block / self.bin_rows, estimate if np.isfinite(estimate) else 1)
        self.block = min(ceil(needed), len(gain))

    @property
    def block_rows(self) -> int:
        return self.block * self.bin_rows

    def _binned(self, values: Floats) -> Floats:
        return np.add.reduceat(values, np.arange(0, len(values), self.bin_rows)) / self.bin_rows

    def intervals(self, columns: list[Floats]) -> list[list[float]]:
        """A 95% interval for the mean of each column of row values, leaving out NaN."""
        sums = np.column_stack([self._binned(np.nan_to_num(column)) for column in columns])
        counts = np.column_stack([self._binned(np.isfinite(column) * 1.0) for column in columns])
        resampler = CircularBlockBootstrap(self.block, sums, counts, seed=0)
        means = resampler.apply(lambda s, c: s.sum(0) / np.maximum(c.sum(0), 1e-300), RESAMPLES)
        bounds: list[list[float]] = np.quantile(
            means, [LEVEL / 2, 1 - LEVEL / 2], axis=0
        ).T.tolist()
        return bounds

    def confidence_set(self) -> list[str]:
        """The Model Confidence Set: the models that cannot be told from the best, best first."""
        ranked = sorted(self.losses, key=lambda name: self.losses[name].mean())
        if self.block == len(self.losses["constant"]):  # every resample would be the same
            return ranked
        # Models with the same losses have no variance between them, so they enter as one.
        distinct, group = np.unique(
            np.array([self.losses[name] for name in ranked]), axis=0, return_inverse=True
        )
        if len(distinct) == 1:
            return ranked
        test = MCS(distinct.T, LEVEL, RESAMPLES, self.block, bootstrap="circular", seed=0)
        test.compute()
        included = {*test.included, group.flat[0]}
        return [name for name, index in zip(ranked, group.flat, strict=True) if index in included]

    def better_than(self, baseline: str, names: list[str]) -> tuple[list[str], float]:
        """Which of `names` beat the baseline at a family-wise 5%, and Hansen's SPA p-value."""
        benchmark = self.losses[baseline]
        ahead = [name for name in names if self.losses[name].mean() < benchmark.mean()]
        # A lead that never varies cannot be studentized, and needs no test.
        tested = [name for name in names if np.ptp(self.losses[name] - benchmark) > 0]
        better = {name for name in ahead if name not in tested}
        p_value = 0.0 if better else 1.0
        if tested and self.block < len(benchmark):
            rivals = np.column_stack([self.losses[name] for name in tested])
            test = SPA(benchmark, rivals, self.block, RESAMPLES, bootstrap="circular", seed=0)
            test.compute()
            better |= {tested[index] for index in np.asarray(test.better_models(LEVEL))}
            p_value = min(p_value, float(test.pvalues["consistent"]))
        return [name for name in ahead if name in better], p_value
