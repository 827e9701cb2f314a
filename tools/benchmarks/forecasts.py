"""Whole fits: momentum networks beside PyTorch, many horizons beside neuralforecast, and a pool."""

import json
import os
import subprocess
import sys
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd

import pynn
from benchmarks.arena import Arena
from benchmarks.tables import duration, table
from pynn.data.splits import Split
from pynn.forecasting.fitting import fit
from pynn.forecasting.options import Options
from pynn.forecasting.specs import RIDGE, ModelSpec

EPOCHS = 5
HORIZON, TRAINING_ROWS, HELD_ROWS = 96, 8640, 2880


def momentum(arena: Arena) -> Iterator[str]:
    """The suite's LSTM on 40 symbols of 8,000 days: five epochs with validation, then a forecast
    for each validation row. Each figure is the best of three."""
    rows = []
    for threads in sorted({1, arena.threads}):
        ours, theirs = (_in_process(threads, name) for name in ("momentum_fit", "momentum_torch"))
        for part, own, other in zip(("Fit", "Forecasts"), ours, theirs, strict=True):
            rows.append([part, str(threads), duration(own), duration(other), f"{other / own:.2f}x"])
    return table(["Momentum LSTM", "Threads", "pynn", "PyTorch", "Ratio"], rows)


def horizons(arena: Arena) -> Iterator[str]:
    """ETTh1 at horizon 96, from the table in memory to the test error.

    PYNN_ETTH1 names the file, and PYNN_NEURALFORECAST_PYTHON a Python that has that library.
    """
    file, python = os.environ["PYNN_ETTH1"], os.environ["PYNN_NEURALFORECAST_PYTHON"]
    series = pynn.read_table(file).to_numpy()[: TRAINING_ROWS + 2 * HELD_ROWS]
    seen = series[:TRAINING_ROWS]

    def rows() -> Iterator[tuple[Any, ...]]:
        for name in ("ridge", "segment-gru", "segment-gru-mae", "segment-gru-all"):
            yield f"pynn `{name}`", *_in_process(arena.threads, "horizon_fit", file, name)
        with TemporaryDirectory() as folder:
            np.save(saved := Path(folder) / "series.npy", (series - seen.mean(0)) / seen.std(0))
            peer = [python, Path(__file__).with_name("neuralforecast_peer.py"), saved]
            for name in ("NHITS", "LSTM"):
                command = [*peer, name, HORIZON, HELD_ROWS, HELD_ROWS]
                yield f"neuralforecast {name}", *_output(arena.threads, command)

    cells = ([name, f"{mse:.3f}", duration(seconds)] for name, seconds, mse in rows())
    return table(["ETTh1, horizon 96", "Test MSE", "Time"], cells)


def pool(arena: Arena) -> Iterator[str]:
    """`pynn.train` on 500 symbols of 5,000 bars, for one epoch; the bars and imports count too."""
    rows = []
    for label in ("position", "return"):
        seconds, megabytes = _in_process(arena.threads, "pool_fit", label)
        rows.append([f"`{label}`", duration(seconds), f"{megabytes:,.0f} MB"])
    return table(["Label", "Time", "Peak memory"], rows)


def _in_process(threads: int, function: str, *arguments: Any) -> Any:
    call = f"from benchmarks import forecasts; print(forecasts.{function}(*{arguments!r}))"
    return _output(threads, [sys.executable, "-c", call])


def _output(threads: int, command: list[Any]) -> Any:
    path = os.pathsep.join([str(Path(__file__).parents[1]), os.environ.get("PYTHONPATH", "")])
    counts = dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS"), str(threads))
    settings = os.environ | counts | {"PYTHONPATH": path}
    done = subprocess.run(list(map(str, command)), env=settings, check=True, capture_output=True)
    return json.loads(done.stdout.splitlines()[-1])


def _closes(symbols: int, days: int) -> pd.DataFrame:
    moves = 0.01 * np.random.default_rng(0).standard_normal((days, symbols))
    names = [f"S{number}" for number in range(symbols)]
    return pd.DataFrame(np.exp(moves.cumsum(axis=0)), pd.bdate_range("1990", periods=days), names)


def _momentum_job() -> tuple[ModelSpec, Split]:
    options = Options.of(pool=True, label="position", commission=3, epochs=EPOCHS, patience=EPOCHS)
    (spec,) = options.specs()
    assert isinstance(spec, ModelSpec)
    return spec, options.dataset(_closes(40, 8000)).split()


def _best_of_three(call: Any) -> float:
    times = []
    for _ in range(3):
        started = time.perf_counter()
        call()
        times.append(time.perf_counter() - started)
    return min(times)


def momentum_fit() -> list[float]:
    spec, split = _momentum_job()
    calls = partial(fit, spec, split), partial(fit(spec, split).forecast, split.validation)
    return [_best_of_three(call) for call in calls]


def momentum_torch() -> list[float]:
    """The same sequences, layers, loss and optimiser."""
    import torch

    from pynn.forecasting.fitting import samples_of, trainee

    spec, split = _momentum_job()
    samples = samples_of(spec, split, trainee(spec, split.recipe))
    x, y, held_x, held_y = (
        torch.from_numpy(np.asarray(part, np.float32))
        for part in (samples["x"], samples["y"], *samples["validation_data"])
    )
    units, rate = spec.layers[0]["units"], spec.layers[1]["rate"]
    l2 = spec.layers[0]["kernel_regularizer"]["l2"]
    lstm, dense = torch.nn.LSTM(x.shape[2], units, batch_first=True), torch.nn.Linear(units, 1)

    def loss(inputs: Any, targets: Any, training: bool) -> Any:
        position = dense(torch.nn.functional.dropout(lstm(inputs)[0], rate, training)).tanh()
        change, leverage, cost = targets.unbind(2)
        held = position[:, :, 0] * leverage
        net = held * change - cost * held.diff(prepend=held[:, :1]).abs()
        return -(252**0.5) * net.mean() / net.std()

    def train() -> None:
        weights = [*lstm.parameters(), *dense.parameters()]
        adam = torch.optim.Adam(weights, spec.training.optimizer["learning_rate"], fused=True)
        for _ in range(EPOCHS):
            for batch in torch.randperm(len(x)).split(spec.training.batch_size):
                adam.zero_grad()
                (loss(x[batch], y[batch], True) + l2 * lstm.weight_ih_l0.square().sum()).backward()
                adam.step()
            with torch.inference_mode():
                loss(held_x, held_y, False).item()

    def forecast() -> None:
        window = split.recipe.window
        every = torch.from_numpy(split.inputs).unfold(0, window, 1).transpose(1, 2)
        with torch.inference_mode():
            for rows in torch.from_numpy(split.validation - window + 1).split(512):
                dense(lstm(every[rows])[1][0][0]).tanh()

    return [_best_of_three(train), _best_of_three(forecast)]


def horizon_fit(file: str, name: str) -> list[float]:
    rows = pynn.read_table(file).iloc[: TRAINING_ROWS + 2 * HELD_ROWS]
    started = time.perf_counter()
    options = Options.of(
        target="*",
        horizon=range(1, HORIZON + 1),
        window=720,
        models=[name],
        validate_from=rows.index[TRAINING_ROWS],
        test_from=rows.index[TRAINING_ROWS + HELD_ROWS],
    )
    dataset = options.dataset(rows)
    split = dataset.split(dataset.test_periods(1)[0])
    (spec,) = options.specs() or [RIDGE]
    test = split.test[dataset.known[split.test]]
    errors = np.square(fit(spec, split).forecast(test) - dataset.labels(test)).mean(axis=1)
    return [time.perf_counter() - started, float((errors / split.variance(test)).mean())]


def pool_fit(label: str) -> list[float]:
    import resource

    closes, started = _closes(500, 5000), time.perf_counter()
    pynn.train(closes, "lstm", pool=True, label=label, suite="momentum", epochs=1, progress=False)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e6
    return [time.perf_counter() - started, peak]
