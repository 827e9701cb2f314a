"""The include's logic, compiled as C++ against terminal.h. This is no check of MQL5's syntax."""

import ctypes
import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from forecasters import BARS, TABLE, assert_forecasts, trained

import pynn

pytest.importorskip("onnx", reason="export needs the optional extra 'onnx'")
pytest.importorskip("onnxruntime", reason="export needs the optional extra 'onnx'")

from onnx_runner import open_session

DOUBLES, FLOATS = ctypes.POINTER(ctypes.c_double), ctypes.POINTER(ctypes.c_float)
RUNTIME = ctypes.CFUNCTYPE(None, DOUBLES, FLOATS, DOUBLES, FLOATS)
CHART = np.column_stack([BARS.index.as_unit("s").asi8, BARS[["open", "high", "low", "close"]]])


class Terminal:
    def __init__(self, forecaster, folder):
        if sys.platform == "win32" or not shutil.which("c++"):
            pytest.skip("the stand-in for MetaTrader needs a Unix C++ compiler")
        self.export = pynn.export_onnx(forecaster, folder / "model.onnx")
        code = re.sub(r"#resource .* (\w+)\[\]", r"int \1;", self.export.include.read_text())
        code = re.sub(r"(\w+) +(&?\w+)\[\]", r"Array<\1> \2", code)
        (folder / "model.h").write_text(code)
        flags = ["-DTAKES_BARS"] * forecaster.recipe.takes_bars
        source, library = Path(__file__).with_name("terminal.h"), folder / "terminal.so"
        command = ["c++", "-std=c++17", "-shared", "-fPIC", *flags, "-I", folder, "-x", "c++"]
        subprocess.run([*command, source, "-o", library], check=True)
        self.library, self.session = ctypes.CDLL(str(library)), open_session(self.export.path)
        self.callback, self.last_rows, self.fault = RUNTIME(self.run), [], 1.0

    def run(self, rows, state, forecast, next_state):
        pairs = zip(self.export.inputs.items(), (rows, state), strict=False)
        feed = {name: np.ctypeslib.as_array(at, shape).copy() for (name, shape), at in pairs}
        self.last_rows.append(next(iter(feed.values()))[0, -1])
        for output, at in zip(self.session.run(None, feed), (forecast, next_state), strict=False):
            np.ctypeslib.as_array(at, output.shape)[:] = output * self.fault

    def load(self):
        self.library.load.restype = ctypes.c_bool
        return self.library.load(self.callback)

    def tick(self, bars, period=300):
        """The forecast while the last of the first `bars` bars is forming."""
        chart, forecast = np.ascontiguousarray(CHART[:bars]), np.empty(2)
        self.library.tick.restype = ctypes.c_bool
        pointers = chart.ctypes.data_as(DOUBLES), forecast.ctypes.data_as(DOUBLES)
        return forecast if self.library.tick(pointers[0], bars, period, pointers[1]) else None


@pytest.mark.parametrize("suite", ["windowed", "stateful"])
def test_each_closed_bar_is_run_once_and_forecast_as_in_pynn(suite, tmp_path):
    forecaster = trained(suite=suite)
    terminal, expected = Terminal(forecaster, tmp_path), forecaster.predict(BARS)
    assert terminal.tick(2000) is None
    assert terminal.load()
    assert terminal.tick(512) is None
    assert terminal.tick(2000, period=3600) is None
    terminal.last_rows.clear()
    for bars in (2000, 2000, 2001, 2001, 2004, 2900):
        assert_forecasts(terminal.tick(bars), expected.loc[BARS.index[bars - 2]], forecaster, BARS)
    ran = np.array(terminal.last_rows)
    if forecaster.stateful:
        assert len(ran) > 900 + 256
        assert np.array_equal(ran, CHART[2899 - len(ran) : 2899, 1:])
    else:
        assert np.array_equal(ran, CHART[[1998, 1999, 2002, 2898], 1:])
    assert_forecasts(terminal.tick(1500), expected.loc[BARS.index[1498]], forecaster, BARS)

    terminal.fault = 1.01
    assert not terminal.load()
    assert terminal.tick(2901) is None


def test_column_names_stay_text(tmp_path):
    names = {"lead": 'цена "$name" */ \\', "level": "a\u2028b\n#import x.dll\\"}
    table = TABLE.rename(columns=names)
    forecaster = pynn.train(
        table, "lstm", suite="stateful", target=names["level"], updates=2, batch_size=99
    )
    terminal = Terminal(forecaster, tmp_path)
    assert terminal.load()
    lines = terminal.export.include.read_bytes().decode("ascii").splitlines()
    assert json.loads(lines[1].removeprefix("// Each row holds:")) == list(names.values())
    assert not any("import" in line for line in lines[3:])


def test_a_long_memory_gets_a_longer_warm_up_and_an_endless_one_a_warning(tmp_path):
    def warm_up(forget_bias):
        model = pynn.Sequential([pynn.LSTM(2, return_sequences=True)], (None, 160), seed=0)
        kernel, recurrent, _ = model.get_weights()
        model.set_weights([kernel / 100, recurrent * 0, np.repeat([0, forget_bias, 0, 0], 2)])
        export = pynn.export_onnx(pynn.Forecaster(model, trained().recipe), tmp_path / "a.onnx")
        return int(re.search(r"after (\d+) calls", export.include.read_text())[1])

    assert warm_up(1) == 256 < warm_up(4)
    with pytest.warns(UserWarning, match="remembers"):
        warm_up(9)
