"""Each model's scores with their intervals, and its forecasts as a table."""

from typing import Any

import numpy as np
import pandas as pd

from pynn.comparison.statistics import Bootstrap
from pynn.comparison.trial import Entry, Trial


def score_models(
    trial: Trial, bootstrap: Bootstrap, parameters: dict[str, int]
) -> dict[str, dict[str, Any]]:
    """The "models" part of results.json: the networks in `parameters`, then the baselines."""
    targets = trial.dataset.recipe.target_names
    sizes = {"constant": len(targets), "persistence": 0, "ridge": trial.ridge_parameters}
    actual, folds = trial.in_user_units(trial.actual), trial.fold[trial.scored]
    models: dict[str, dict[str, Any]] = {}
    for name, count in (parameters | sizes).items():
        if name in trial.diverged:
            models[name] = {"parameters": count, "diverged": trial.diverged[name], "test": None}
            continue
        entry, losses = trial.entries[name], trial.losses(name)
        by_row = losses.mean(axis=0)
        errors = np.square(trial.in_user_units(entry.forecasts) - actual).mean(axis=0)[trial.scored]
        mse, accuracy, *by_target = bootstrap.intervals([by_row, trial.hits(name), *errors.T])
        test = {
            "mse": float(by_row.mean()),
            "mse_interval": mse,
            "accuracy": trial.accuracy(name),
            "accuracy_interval": accuracy,
            "gain": trial.gain(name),
            "targets": {
                target: {"mse": float(error.mean()), "mse_interval": interval}
                for target, error, interval in zip(targets, errors.T, by_target, strict=True)
            },
            "mse_by_seed": losses.mean(axis=1).tolist(),
            "mse_by_fold": [
                float(by_row[folds == fold].mean()) if fold in folds else None
                for fold in range(len(trial.splits))
            ],
        }
        models[name] = {"parameters": count, "seconds": entry.seconds, "test": test}
        models[name] |= _learning(entry)
    return models


def _learning(entry: Entry) -> dict[str, Any]:
    runs = [run for by_fold in entry.runs for run in by_fold]
    if not runs:
        return {}
    epochs = [run.best_epoch for run in runs if run.best_epoch]
    return {
        "overfits": 2 * sum(run.overfits for run in runs) > len(runs),
        "best_epoch": int(np.median(epochs)) if epochs else None,
    }


def forecast_table(trial: Trial) -> pd.DataFrame:
    """Out-of-sample forecasts in the user's units, at the time that each could have been made."""
    columns: dict[str, Any] = {"fold": trial.fold + 1}
    sources = {"actual": trial.actual}
    for name, entry in trial.entries.items():
        for seed, forecasts in enumerate(entry.forecasts):
            sources[f"{name}:seed{seed}" if entry.runs else name] = forecasts
    for source, labels in sources.items():
        # A checked name leads each heading, so a spreadsheet never reads one as a formula.
        headings = (f"{source}:{target}" for target in trial.dataset.recipe.target_names)
        columns |= zip(headings, trial.in_user_units(labels).T, strict=True)
    index = trial.dataset.frame.index[trial.rows]
    return pd.DataFrame(columns, index.rename("time" if index.dtype.kind == "M" else "row"))
