"""A trial: every model's out-of-sample forecasts on one dataset, all for the same rows."""

import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from pynn._util.errors import InputError
from pynn.comparison.execution import Job, Run, Runner
from pynn.comparison.search import Search, search
from pynn.data.arrays import Floats, Rows
from pynn.data.dataset import Dataset
from pynn.data.splits import Split
from pynn.forecasting.fitting import Fitted, fit
from pynn.forecasting.specs import RIDGE, RivalSpec, Spec

FEWEST_SCORED_ROWS = 20

Kind = Literal["baseline", "ridge", "network", "rival"]
Map = Callable[[Callable[[Any], Any], Iterable[Any]], Iterable[Any]]


@dataclass(frozen=True)
class Contest:
    """The models that enter beside the baselines and ridge, and how each is tried."""

    specs: list[Spec]
    seeds: int
    candidates: int | None
    """How many settings a search draws for each."""


@dataclass(frozen=True)
class Entry:
    """One model's part in a trial."""

    kind: Kind
    forecasts: Floats
    """(seeds, test rows, outputs), in the label's units."""
    parameters: int | None
    seconds: float = 0.0
    """For one fit."""
    jobs: list[list[Job]] = field(default_factory=list)
    runs: list[list[Run]] = field(default_factory=list)
    """Like `jobs`: by seed, then by fold."""
    divergence: str | None = None


@dataclass(frozen=True)
class Trial:
    dataset: Dataset
    periods: list[tuple[int, int]]
    splits: list[Split]
    ridges: list[Fitted]
    entries: dict[str, Entry]
    diverged: dict[str, Entry] = field(default_factory=dict)
    search: Search | None = None

    @cached_property
    def rows(self) -> Rows:
        """The dataset's test rows, in order of time and then of symbol."""
        return np.concatenate([split.test for split in self.splits])

    @cached_property
    def fold(self) -> Rows:
        return np.repeat(np.arange(len(self.splits)), [len(split.test) for split in self.splits])

    @cached_property
    def scored(self) -> NDArray[np.bool_]:
        """For each test row, whether its label is known."""
        return np.asarray(self.dataset.known[self.rows])

    @cached_property
    def time(self) -> Rows:
        """For each scored row, its place among the scored times."""
        times = self.dataset.time[self.rows[self.scored]]
        return np.asarray(np.unique_inverse(times).inverse_indices)

    @cached_property
    def labels(self) -> Floats:
        """Of the scored rows."""
        return self.dataset.labels(self.rows[self.scored])

    @property
    def baselines(self) -> list[str]:
        return [name for name, entry in self.entries.items() if entry.kind == "baseline"]

    @property
    def learners(self) -> list[str]:
        """The models that can show skill."""
        return [name for name in self.entries if name not in self.baselines]

    def mean_forecast(self, name: str) -> Floats:
        """The seeds' mean, which is what is traded and shipped."""
        mean: Floats = self.entries[name].forecasts.mean(axis=0, dtype=np.float64)
        return mean

    def stretches(self) -> tuple[int, int]:
        """How many independent stretches are scored, and over how many times labels overlap."""
        dataset, rows = self.dataset, self.rows[self.scored]
        times = int(self.time[-1]) + 1
        if dataset.label.name != "zigzag":
            return times // dataset.label.horizon, dataset.label.horizon
        keys = dataset.symbol[rows] * (len(dataset.timeline) + 1) + dataset.final[rows]
        legs = np.unique(keys, return_counts=True)[1]
        # The symbols of a pool may turn together, so only one symbol's share of the legs counts.
        return len(legs) * times // len(rows), int(legs.max())


def fit_baselines(dataset: Dataset, folds: int, each: Map = map) -> Trial:
    """Cut the folds, and enter the naive forecasts and ridge. `each` maps work over the folds."""
    periods = dataset.test_periods(folds)
    splits = list(each(dataset.split, periods))
    count = sum(int(dataset.known[split.test].sum()) for split in splits)
    if count < FEWEST_SCORED_ROWS:
        raise InputError(
            f"too few rows: the test period has {count} complete windows with a finished label, "
            f"where at least {FEWEST_SCORED_ROWS} are needed"
        )
    naive = list(each(dataset.baselines, splits))
    sizes = {"constant": len(dataset.label.targets)}
    entries = {
        name: Entry("baseline", _joined(fold[name] for fold in naive), sizes.get(name, 0))
        for name in naive[0]
    }
    ridges, forecasts, seconds = zip(*each(_fit_ridge, splits), strict=True)
    entries["ridge"] = Entry(
        "ridge", _joined(forecasts), ridges[-1].parameters, sum(seconds) / folds
    )
    return Trial(dataset, periods, splits, list(ridges), entries)


def _fit_ridge(split: Split) -> tuple[Fitted, Floats, float]:
    start = time.perf_counter()
    ridge = fit(RIDGE, split)
    return ridge, ridge.forecast(split.test), time.perf_counter() - start


def fit_models(
    trials: Sequence[Trial], contest: Contest, runner: Runner, title: str, keep_weights: bool
) -> list[Trial]:
    """The trials with the contest's models added. All their fits run as one batch."""
    searches = [
        search(contest.specs, trial.splits, contest.candidates, runner, title)
        if contest.candidates
        else None
        for trial in trials
    ]
    plans = [
        {
            spec.name: [
                [
                    Job(found.specs[spec.name][fold] if found else spec, split, seed, keep_weights)
                    for fold, split in enumerate(trial.splits)
                ]
                for seed in range(contest.seeds if spec.seeded else 1)
            ]
            for spec in contest.specs
        }
        for trial, found in zip(trials, searches, strict=True)
    ]
    every = [job for plan in plans for jobs in plan.values() for seed in jobs for job in seed]
    finished, results = iter(runner.run(every, title)), []
    for trial, found, plan in zip(trials, searches, plans, strict=True):
        new = {
            name: _entry(jobs, [[next(finished) for _ in seed] for seed in jobs])
            for name, jobs in plan.items()
        }
        diverged = {name: entry for name, entry in new.items() if entry.divergence}
        entries = {name: new[name] for name in new if name not in diverged} | trial.entries
        results.append(replace(trial, entries=entries, diverged=diverged, search=found))
    return results


def _entry(jobs: list[list[Job]], runs: list[list[Run]]) -> Entry:
    """A model that ever diverges is left unscored."""
    kind: Kind = "rival" if isinstance(jobs[0][0].spec, RivalSpec) else "network"
    every = [run for by_fold in runs for run in by_fold]
    if causes := [run.divergence for run in every if run.divergence]:
        divergence = f"in {len(causes)} of {len(every)} runs; {causes[0]}"
        return Entry(kind, np.empty(0), every[-1].parameters, divergence=divergence)
    joined = np.concatenate([run.outputs for run in every])
    forecasts = joined.reshape(len(runs), -1, joined.shape[-1])
    # Each run keeps a view, since forecasts of many horizons can take gigabytes.
    views = iter(np.split(joined, np.cumsum([len(run.outputs) for run in every])))
    runs = [[replace(run, outputs=next(views)) for run in by_fold] for by_fold in runs]
    seconds = float(np.mean([run.seconds for run in every]))
    return Entry(kind, forecasts, every[-1].parameters, seconds, jobs, runs)


def _joined(by_fold: Iterable[Floats]) -> Floats:
    return np.concatenate(list(by_fold))[None]
