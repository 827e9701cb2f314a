"""Intervals and tests on rows that are not independent, by the circular block bootstrap."""

from collections.abc import Iterable
from math import ceil

import numpy as np

from pynn.data.arrays import Floats, Rows

LEVEL = 0.05
RESAMPLES = 2000
# Times are summed into this many bins at most, so the cost does not grow with the series.
MOST_BINS = 1000
FEWEST_BINS = 20


class Bootstrap:
    """Resamples time, in blocks no shorter than the labels' overlap.

    Each model brings one loss for each row, its mean over the seeds: seeds share their rows,
    so they add no samples. Nor do the symbols of a pool, whose rows share a `time`.
    """

    def __init__(
        self, losses: dict[str, Floats], shortest_block: int, time: Rows | None = None
    ) -> None:
        from arch.bootstrap import optimal_block_length

        time = np.arange(len(losses["ridge"])) if time is None else time
        self.bin_rows: int = ceil((time.max() + 1) / MOST_BINS)
        self._bin = time // self.bin_rows
        # In units of the lowest error, since arch's routines expect numbers of ordinary size.
        unit = min((np.abs(loss).mean() for loss in losses.values() if loss.any()), default=1.0)
        self.losses = {name: self._binned(loss) / unit for name, loss in losses.items()}
        first = next(name for name in ("constant", "long") if name in losses)
        gain = self.losses[first] - self.losses["ridge"]
        estimate = 1.0
        if len(gain) >= FEWEST_BINS and np.ptp(gain) > 1e-12 * np.abs(gain).max():
            with np.errstate(all="ignore"):
                estimate = optimal_block_length(gain.astype(np.float64))["circular"].iloc[0]
        needed = max(shortest_block / self.bin_rows, estimate if np.isfinite(estimate) else 1)
        self.block: int = min(ceil(needed), len(gain))
        # Each resample's share of each block, so that one product takes the means of them all.
        self._drawn = max(round(len(gain) / self.block), 1)
        starts = np.random.default_rng(0).integers(len(gain), size=(RESAMPLES, self._drawn))
        starts += len(gain) * np.arange(RESAMPLES)[:, None]
        counts = np.bincount(starts.ravel(), None, RESAMPLES * len(gain))
        self._draws = counts.reshape(RESAMPLES, -1) / self._drawn

    @property
    def block_rows(self) -> int:
        return self.block * self.bin_rows

    def _binned(self, values: Floats) -> Floats:
        bins: Floats = np.bincount(self._bin, values) / self.bin_rows
        return bins

    def _blocks(self, bins: Floats) -> Floats:
        """The mean of the block that starts at each bin, going round the end."""
        running = np.cumsum(np.concatenate([bins[-1:], bins, bins[: self.block - 1]]), axis=0)
        means: Floats = (running[self.block :] - running[: -self.block]) / self.block
        return means

    def _resampled(self, values: Floats) -> Floats:
        resampled: Floats = self._draws @ self._blocks(self._binned(values))
        return resampled

    def means(self, column: Floats) -> Floats:
        """The mean of a value for each row in each resample, leaving out NaN."""
        counts = self._resampled(1.0 - np.isnan(column))
        means: Floats = self._resampled(np.nan_to_num(column)) / np.maximum(counts, 1e-300)
        return means

    def interval(self, column: Floats) -> list[float]:
        """A 95% interval for that mean."""
        return interval_of(self.means(column))

    def intervals(self, columns: Iterable[Floats]) -> list[list[float]]:
        """One for each column of row values, with nothing missing."""
        sums = np.column_stack([self._binned(column) for column in columns])
        counts = self._resampled(np.ones(len(self._bin)))
        return [interval_of(each / counts) for each in (self._draws @ self._blocks(sums)).T]

    def confidence_set(self, names: list[str] | None = None) -> list[str]:
        """The Model Confidence Set: the models that cannot be told from the best, best first."""
        ranked = sorted(names or self.losses, key=lambda name: self.losses[name].mean())
        if self._drawn == 1:  # every resample would be the same
            return ranked
        losses = np.column_stack([self.losses[name] for name in ranked])
        mean = losses.mean(axis=0)
        luck = self._draws @ self._blocks(losses - mean)
        # Models with the same losses have no variance between them, and stand or fall together.
        errors = np.array([(luck - own[:, None]).std(axis=0) for own in luck.T]).clip(1e-12)
        behind = (mean[:, None] - mean) / errors
        kept = np.arange(len(ranked))
        while len(kept) > 1:
            worst = behind[np.ix_(kept, kept)].max(axis=1)
            by_luck = [((luck[:, [k]] - luck[:, kept]) / errors[k, kept]).max(axis=1) for k in kept]
            if worst.max() <= 0 or np.mean(np.max(by_luck, axis=0) >= worst.max()) > LEVEL:
                break
            kept = np.delete(kept, worst.argmax())
        return [ranked[k] for k in kept]

    def better_than(self, baseline: str, names: list[str]) -> tuple[list[str], float]:
        """Which of `names` beat the baseline at a family-wise 5%, and Hansen's SPA p-value."""
        leads = {name: self.losses[baseline] - self.losses[name] for name in names}
        ahead = [name for name in names if leads[name].mean() > 0]
        # A lead that never varies cannot be studentized, and needs no test.
        tested = [name for name, lead in leads.items() if np.ptp(lead) > 1e-12 * np.abs(lead).max()]
        p_values = {name: 0.0 for name in ahead if name not in tested}
        if tested and self._drawn > 1:
            found = self._superior(np.column_stack([leads[name] for name in tested]))
            p_values |= zip(tested, found.tolist(), strict=True)
        better = [name for name in ahead if p_values.get(name, 1) <= LEVEL]
        return better, min(p_values.values(), default=1.0)

    def _superior(self, leads: Floats) -> Floats:
        """Hansen's test, as in arch, but on all resamples at once: arch's loop takes seconds."""
        mean = leads.mean(axis=0)
        blocks = self._blocks(leads - mean)
        error = np.maximum(blocks.std(axis=0) / np.sqrt(self._drawn), 1e-150)
        luck = self._draws @ blocks
        variance = (self._draws @ blocks**2 - luck**2) / self._drawn
        # A model that is clearly worse keeps its handicap, so that it cannot hide a good one.
        clearly_worse = mean < -error * np.sqrt(2 * np.log(np.log(max(len(leads), 3))))
        errors = np.where(variance > 1e-9 * error**2, np.sqrt(variance.clip(0)), error)
        luckiest = ((luck + mean * clearly_worse) / errors).max(axis=1)
        p_values: Floats = (luckiest[:, None] >= mean / error).mean(axis=0)
        return p_values


def interval_of(resampled: Floats) -> list[float]:
    bounds: list[float] = np.quantile(resampled, [LEVEL / 2, 1 - LEVEL / 2]).tolist()
    return bounds
