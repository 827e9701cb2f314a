"""pynn: fast, gradient-checked neural networks for time series."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from pynn.errors import DeviceError, DivergenceError
from pynn.layers import (
    GRU,
    L1,
    L1L2,
    L2,
    LSTM,
    AveragePooling1D,
    AveragePooling2D,
    Conv1D,
    Conv2D,
    Dense,
    Dropout,
    Flatten,
    MaxPooling1D,
    MaxPooling2D,
    Reshape,
)
from pynn.losses import BinaryCrossentropy, CategoricalCrossentropy, Huber
from pynn.model import Sequential
from pynn.optimizers import SGD, Adam, AdamW, RMSprop
from pynn.samples import Windows
from pynn.threads import get_num_threads, set_num_threads
from pynn.version import VERSION

if TYPE_CHECKING:
    from pynn.comparison import compare
    from pynn.data import indicators
    from pynn.data.reading import read_bars, read_table
    from pynn.export import export_onnx
    from pynn.forecasting import Forecaster, train
    from pynn.gradcheck import check_gradients
    from pynn.loading import load

__version__ = VERSION
__all__ = [
    "GRU",
    "L1",
    "L1L2",
    "L2",
    "LSTM",
    "SGD",
    "Adam",
    "AdamW",
    "AveragePooling1D",
    "AveragePooling2D",
    "BinaryCrossentropy",
    "CategoricalCrossentropy",
    "Conv1D",
    "Conv2D",
    "Dense",
    "DeviceError",
    "DivergenceError",
    "Dropout",
    "Flatten",
    "Forecaster",
    "Huber",
    "MaxPooling1D",
    "MaxPooling2D",
    "RMSprop",
    "Reshape",
    "Sequential",
    "Windows",
    "check_gradients",
    "compare",
    "export_onnx",
    "get_num_threads",
    "indicators",
    "load",
    "read_bars",
    "read_table",
    "set_num_threads",
    "train",
]

# These bring in pandas, matplotlib and the like, so each loads when it is first used.
_LAZY = {
    "check_gradients": "pynn.gradcheck",
    "compare": "pynn.comparison",
    "export_onnx": "pynn.export",
    "Forecaster": "pynn.forecasting",
    "load": "pynn.loading",
    "read_bars": "pynn.data.reading",
    "read_table": "pynn.data.reading",
    "train": "pynn.forecasting",
}


def __getattr__(name: str) -> Any:
    if name == "indicators":
        return import_module("pynn.data.indicators")
    if name in _LAZY:
        return getattr(import_module(_LAZY[name]), name)
    raise AttributeError(f"module 'pynn' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
