"""Scores that are reported beside the loss. Each is taken over a whole epoch's outputs."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from typing import Any, ClassVar, final

import numpy as np

from pynn._util.checks import one_of
from pynn._util.configurable import Configurable, from_table
from pynn._util.errors import InputError
from pynn._util.types import Array
from pynn.nn import losses


class Metric(Configurable, ABC):
    default_name: ClassVar[str]
    rises: ClassVar[bool] = False

    def __init__(self, name: str | None = None) -> None:
        self.name = self.default_name if name is None else str(name)

    @abstractmethod
    def __call__(self, y_true: Array, y_pred: Array) -> Any:
        """A number, or values whose mean is the score."""

    def under(self, loss: losses.Loss) -> Metric:
        """The metric that this one stands for beside that loss."""
        return self


@final
class MeanSquaredError(Metric):
    default_name = "mean_squared_error"

    def __call__(self, y_true: Array, y_pred: Array) -> Any:
        return np.square(y_pred - y_true)


@final
class RootMeanSquaredError(Metric):
    default_name = "root_mean_squared_error"

    def __call__(self, y_true: Array, y_pred: Array) -> Any:
        return np.sqrt(np.square(y_pred - y_true).mean(dtype=float))


@final
class MeanAbsoluteError(Metric):
    default_name = "mean_absolute_error"

    def __call__(self, y_true: Array, y_pred: Array) -> Any:
        return np.abs(y_pred - y_true)


@final
class MeanAbsolutePercentageError(Metric):
    default_name = "mean_absolute_percentage_error"

    def __call__(self, y_true: Array, y_pred: Array) -> Any:
        return 100 * np.abs(y_pred - y_true) / np.maximum(np.abs(y_true), 1e-7)


@final
class BinaryAccuracy(Metric):
    default_name, rises = "binary_accuracy", True

    def __init__(self, name: str | None = None, threshold: float = 0.5) -> None:
        super().__init__(name)
        self.threshold = float(threshold)

    def __call__(self, y_true: Array, y_pred: Array) -> Any:
        return (y_pred > self.threshold) == (y_true > 0.5)


@final
class CategoricalAccuracy(Metric):
    default_name, rises = "categorical_accuracy", True

    def __call__(self, y_true: Array, y_pred: Array) -> Any:
        return y_pred.argmax(-1) == y_true.argmax(-1)


@final
class SparseCategoricalAccuracy(Metric):
    default_name, rises = "sparse_categorical_accuracy", True

    def __call__(self, y_true: Array, y_pred: Array) -> Any:
        return y_pred.argmax(-1) == y_true[..., 0]


@final
class Accuracy(Metric):
    """Of classes under cross-entropy, and otherwise of the first output's sign."""

    default_name, rises = "accuracy", True

    def __call__(self, y_true: Array, y_pred: Array) -> Any:
        return (y_pred[..., 0] >= 0) == (y_true[..., 0] >= 0)

    def under(self, loss: losses.Loss) -> Metric:
        if isinstance(loss, losses.BinaryCrossentropy):
            return BinaryAccuracy(self.name, 0.0 if loss.from_logits else 0.5)
        if isinstance(loss, losses.SparseCategoricalCrossentropy):
            return SparseCategoricalAccuracy(self.name)
        if isinstance(loss, losses.CategoricalCrossentropy):
            return CategoricalAccuracy(self.name)
        return self


@final
class FunctionMetric(Metric):
    def __init__(self, function: Callable[[Array, Array], Any]) -> None:
        super().__init__(getattr(function, "__name__", type(function).__name__))
        self.function = function

    def __call__(self, y_true: Array, y_pred: Array) -> Any:
        return self.function(y_true, y_pred)


BUILT_IN_METRICS: list[type[Metric]] = [
    *(MeanSquaredError, RootMeanSquaredError, MeanAbsoluteError, MeanAbsolutePercentageError),
    *(Accuracy, BinaryAccuracy, CategoricalAccuracy, SparseCategoricalAccuracy),
]
_BY_NAME: dict[str, type[Metric]] = {
    "acc": Accuracy,
    "mse": MeanSquaredError,
    "rmse": RootMeanSquaredError,
    "mae": MeanAbsoluteError,
    "mape": MeanAbsolutePercentageError,
    **{cls.default_name: cls for cls in BUILT_IN_METRICS},
}
MetricLike = str | Metric | Callable[[Array, Array], Any] | dict[str, Any]


def as_metrics(metrics: Iterable[MetricLike] | MetricLike | None) -> list[Metric]:
    given = metrics if isinstance(metrics, list | tuple | set) else [metrics] * bool(metrics)
    made = [_as_metric(metric) for metric in given]
    names = ["loss", *(metric.name for metric in made)]
    if len(set(names)) < len(names):
        raise InputError(f"each score needs a name of its own, but they are {', '.join(names)}")
    return made


def _as_metric(metric: Any) -> Metric:
    metric = metric() if isinstance(metric, type) else metric
    if isinstance(metric, Metric):
        return metric
    if isinstance(metric, dict):
        return from_table("metric", BUILT_IN_METRICS, metric)
    if callable(metric):
        return FunctionMetric(metric)
    return _BY_NAME[one_of("metric", str(metric).lower(), _BY_NAME)](metric)
