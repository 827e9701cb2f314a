"""How far forecasts lie from the labels, row by row."""

import numpy as np

from pynn.comparison.trial import Trial
from pynn.data.arrays import Floats


def error_weights(trial: Trial) -> Floats:
    """What each scored row's squared errors are multiplied by: (rows, targets or 1)."""
    dataset, scored = trial.dataset, trial.scored
    if dataset.label.name == "column" and dataset.pooled:  # each series counts once
        symbol = dataset.symbol[trial.rows[scored]]
        rows = np.bincount(symbol)
        variance = np.concatenate([split.variance(split.test) for split in trial.splits])[scored]
        weights: Floats = len(symbol) / np.count_nonzero(rows) / rows[symbol] / variance
        return weights[:, None]
    if dataset.label.name in ("zigzag", "return"):  # a direction and an amount weigh alike
        return np.concatenate([split.spread(split.test) for split in trial.splits])[scored] ** -2.0
    return np.ones((1, 1))


def error_units(trial: Trial) -> str:
    """What the mean of those is, in words."""
    dataset = trial.dataset
    if dataset.label.name == "column" and dataset.pooled:
        return "the mean over the series, each divided by its variance in the training rows"
    return {
        "zigzag": "the mean over the scaled targets",
        "return": "the mean over direction and return, the latter in units of recent volatility",
        "volatility": "for volatility as a share of its recent level",
        "position": "between the position and the next return in units of volatility",
    }.get(dataset.label.name, "in the target's units, squared")


def squared_errors(trial: Trial, forecasts: Floats, weights: Floats) -> Floats:
    """(scored rows, targets), weighted, for one seed's forecasts of the test rows."""
    errors: Floats = forecasts[trial.scored, : trial.labels.shape[1]] - trial.labels
    errors *= errors
    errors *= weights
    return errors


def losses(trial: Trial, name: str, weights: Floats) -> Floats:
    """(seeds, scored rows)."""
    seeds = trial.entries[name].forecasts
    return np.array([squared_errors(trial, seed, weights).mean(axis=1) for seed in seeds])


def gains(trial: Trial) -> dict[str, float]:
    """For each model, the share of the first baseline's error that it removes."""
    weights = error_weights(trial)
    errors = {name: float(losses(trial, name, weights).mean()) for name in trial.entries}
    return {name: gain(error, errors[trial.baselines[0]]) for name, error in errors.items()}


def gain(error: float, baseline: float) -> float:
    return 1 - error / baseline if baseline else 0.0


def hits(trial: Trial, name: str) -> Floats:
    """For each scored row, the share of seeds with the right direction.

    It is NaN where nothing moved, and a forecast of no move counts as half right.
    """
    label, scored = trial.dataset.label, trial.scored
    output = label.signal_output
    middle: Floats | float = 0.0
    if label.name == "own" and not label.directional:  # such as 0 and 1: above or below the mean
        middle = trial.entries["constant"].forecasts[0, scored, output]
    called = np.sign(trial.entries[name].forecasts[:, scored, output] - middle).mean(axis=0)
    moved = np.sign(trial.labels[:, output] - middle)
    return np.where(moved == 0, np.nan, (1 + called * moved) / 2)


def accuracy(found: Floats) -> float:
    return 0.5 if np.isnan(found).all() else float(np.nanmean(found))


def drift_forecasts(trial: Trial) -> Floats:
    """A column that goes on rising as it did in training. Beating persistence so is no skill."""
    dataset = trial.dataset
    step = np.diff(dataset.anchor, prepend=np.nan)
    rates = []
    for split in trial.splits:
        rows = split.train[np.isfinite(step[split.train])]
        symbol, count = dataset.symbol[rows], len(dataset.symbols)
        rate = np.bincount(symbol, step[rows], count) / np.bincount(symbol, None, count).clip(1)
        rates.append(rate[dataset.symbol[split.test]])
    return np.outer(np.concatenate(rates), np.array(dataset.label.horizons, float))
