"""Each feature through each interface that users call, on a small file and a large one.

Networks train for one epoch, on one seed and one fold, so that what surrounds training shows.
"""

import os
import shlex
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd

import pynn
from benchmarks.arena import Arena
from benchmarks.programs import write_bars
from benchmarks.tables import duration, table

SIZES = (5_000, 200_000)
LIVE_BARS, SYMBOLS = 500, 10
FORMULAS = "--feature 'zscore(close, 100)' --feature 'atr(14) / close' --feature hour"
# The kind of file, the model, and the options.
FEATURES = {
    "The default": ("bars", "lstm", ""),
    "Returns": ("bars", "perceptron", "--label return"),
    "Barriers": ("bars", "perceptron", "--label barrier --horizon 24"),
    "Volatility": ("bars", "perceptron", "--label volatility --horizon 24"),
    "Formulas": ("bars", "perceptron", f"--label return {FORMULAS}"),
    "Quantiles": ("bars", "perceptron", "--label return --quantiles 0.1,0.9"),
    "Attention": ("bars", "attention", "--label return --suite attention"),
    "TCN": ("bars", "tcn", "--label return --suite modern"),
    "Stateful": ("bars", "lstm", "--label return --suite stateful"),
    "A pool of positions": ("pool", "lstm", "--pool --label position"),
    "A table's column": ("table", "perceptron", "--target load"),
    "Many horizons": ("table", "segment-gru", "--target load --horizon 1-96"),
}
ON_OPENCL = ("The default", "Attention", "Stateful", "A pool of positions", "Many horizons")
HEADER = ["`compare`", "`train`", "`predict`", "`export`", "`predict` in Python", "`live.step`"]


def interfaces(_: Arena) -> Iterator[str]:
    rows = (_row(name, size) for name in FEATURES for size in SIZES)
    return table(["Feature", "Rows", *HEADER, "Peak memory"], rows)


def on_opencl(_: Arena) -> Iterator[str]:
    """The first row of each kind of model also compiles its kernels."""
    rows = (_row(name, SIZES[-1], "opencl") for name in ON_OPENCL)
    return table(["Feature", "Rows", *HEADER, "Peak memory"], rows)


def _row(name: str, size: int, device: str = "cpu") -> list[str]:
    kind, model, text = FEATURES[name]
    placed, pooled = ["--device", device], ["--pool"] * (kind == "pool")
    options = [*shlex.split(text), "--epochs", "1", *placed]
    with TemporaryDirectory() as folder:
        file, saved = write_file(kind, Path(folder, "data.csv"), size), f"{folder}/model.pynn"
        once = ["--seeds", "1", "--folds", "1"]
        commands = [
            ["compare", file, *options, "--models", model, *once, "--out", f"{folder}/report"],
            ["train", file, *options, "--model", model, "--out", saved],
            ["predict", saved, file, *pooled, *placed, "--out", f"{folder}/forecasts.csv"],
            ["export", saved, *["--symbol", "S0"] * len(pooled), "--out", f"{folder}/model.onnx"],
        ]
        seconds, megabytes = zip(*map(_command, commands), strict=True)
        frame = (pynn.read_bars if kind == "bars" else pynn.read_table)(file)
        times = map(
            duration, [*seconds, *_in_python(pynn.load(saved, device), frame, bool(pooled))]
        )
    return [name, f"{size:,}", *times, f"{max(megabytes):,.0f} MB"]


def _command(arguments: list[str]) -> tuple[float, float]:
    """Its seconds, and the peak memory of its largest process."""
    started, quiet = time.perf_counter(), subprocess.DEVNULL
    process = subprocess.Popen(
        [sys.executable, "-m", "pynn", *arguments], stdout=quiet, stderr=quiet
    )
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, f"pynn {shlex.join(arguments)} failed"
    return time.perf_counter() - started, usage.ru_maxrss * 1024 / 1e6


def _in_python(forecaster: Any, frame: pd.DataFrame, pooled: bool) -> tuple[float, float]:
    started = time.perf_counter()
    forecaster.predict(frame)
    whole = time.perf_counter() - started
    if pooled:
        forecaster, frame = forecaster.for_symbol("S0"), pynn.read_bars(frame["S0"].rename("close"))
    live = forecaster.live(frame[:-LIVE_BARS])
    bars = list(frame[list(forecaster.columns)][-LIVE_BARS:].itertuples())
    started = time.perf_counter()
    for bar in bars:
        live.step(bar[1:], bar.Index)
    return whole, (time.perf_counter() - started) / LIVE_BARS


def write_file(kind: str, path: Path, rows: int) -> str:
    """Random walks, as bars or as a wide table of daily closes; or hourly seasonal readings."""
    if kind == "bars":
        return write_bars(path, rows)
    rng = np.random.default_rng(1)
    if kind == "pool":
        days = max(rows // SYMBOLS, 2500)
        names = [f"S{number}" for number in range(rows // days)]
        closes = 100 * np.exp(0.01 * rng.standard_normal((days, len(names))).cumsum(axis=0))
        frame = pd.DataFrame(closes, pd.bdate_range(end="2020", periods=days), names)
    else:
        season = np.sin(2 * np.pi * np.arange(rows)[:, None] / [24, 168, 24 * 365])
        values = 10 + season.cumsum(axis=1) + 0.3 * rng.standard_normal((rows, 3))
        hours = pd.date_range(end="2020", periods=rows, freq="h")
        frame = pd.DataFrame(values, hours, ["wind", "heat", "load"])
    frame.round(4).to_csv(path, index_label="date")
    return str(path)
