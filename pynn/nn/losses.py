"""Losses. All but the Sharpe ratio are means over samples and outputs, as in Keras."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from math import sqrt
from typing import Any, ClassVar, final

import numpy as np

from pynn._util.checks import flag, number, one_of
from pynn._util.configurable import Configurable, from_table
from pynn._util.errors import InputError, InputTypeError
from pynn._util.types import Array, Shape
from pynn.backends.definitions import Activation, LossKind
from pynn.backends.operations import Activate
from pynn.backends.program import Objective, Program


class Loss(Configurable):
    kind: ClassVar[LossKind]

    def attach(self, program: Program) -> tuple[Program, Objective]:
        """The program to train, and what to minimise at its end."""
        return program, Objective(self.kind)

    def model_outputs(self, outputs: Array, objective: Objective) -> Array:
        """What the model gives where the attached program gives these."""
        return outputs

    def target_shape(self, outputs: Shape) -> Shape:
        return outputs

    def shaped(self, name: str, targets: Array, outputs: Shape) -> Array:
        """The targets for outputs of this shape. A last axis of size one may be left out."""
        wanted = self.target_shape(outputs)
        if wanted not in (targets.shape, (*targets.shape, 1)):
            reason = "as the outputs do" if wanted == outputs else f"for {type(self).__name__}"
            raise InputError(f"{name} must have shape {wanted}, {reason}, not {targets.shape}")
        return targets.reshape(wanted)

    def check_targets(self, targets: Array, width: int) -> None:
        """`width` is the outputs' last axis."""

    def example_targets(self, rng: np.random.Generator, outputs: Shape) -> Array:
        """For the gradient check."""
        return rng.uniform(size=self.target_shape(outputs))


@final
class MeanSquaredError(Loss):
    kind = LossKind.MSE


@final
class MeanAbsoluteError(Loss):
    kind = LossKind.MAE


@final
class Huber(Loss):
    kind = LossKind.HUBER

    def __init__(self, delta: float = 1.0) -> None:
        self.delta = number("delta", delta, positive=True)

    def attach(self, program: Program) -> tuple[Program, Objective]:
        return program, Objective(self.kind, self.delta)


@final
class Pinball(Loss):
    """Trains each output to be a quantile of its target; None asks for the squared error.

    The quantiles repeat along the outputs. The targets have the outputs' shape, or one column for
    each run of quantiles.
    """

    kind = LossKind.PINBALL

    def __init__(self, quantiles: float | Sequence[float | None]) -> None:
        levels = [quantiles] if np.isscalar(quantiles) else quantiles
        self.quantiles = tuple(
            None if level is None else number("a quantile", level, below=1, positive=True)
            for level in levels
        )

    def attach(self, program: Program) -> tuple[Program, Objective]:
        if not self.quantiles or program.width % len(self.quantiles):
            raise InputError(
                f"{len(self.quantiles)} quantiles do not divide the {program.width} outputs"
            )
        levels = tuple(level or 0.0 for level in self.quantiles)
        return program, Objective(self.kind, quantiles=levels * (program.width // len(levels)))

    def shaped(self, name: str, targets: Array, outputs: Shape) -> Array:
        narrow = (*outputs[:-1], outputs[-1] // len(self.quantiles))
        if narrow in (targets.shape, (*targets.shape, 1)):
            return targets.reshape(narrow).repeat(len(self.quantiles), -1)
        return super().shaped(name, targets, outputs)


class Crossentropy(Loss):
    logits_kind: ClassVar[LossKind]
    activation: ClassVar[Activation] = Activation.SOFTMAX

    def __init__(self, from_logits: bool = False) -> None:
        self.from_logits = flag("from_logits", from_logits)

    def attach(self, program: Program) -> tuple[Program, Objective]:
        if self.from_logits:
            return program, Objective(self.logits_kind)
        last = program.operations[-1] if program.operations else None
        if isinstance(last, Activate) and (last.kind, last.width) == (
            self.activation,
            program.width,
        ):
            # On logits, an output that is confidently wrong still has a gradient.
            return program.without_last, Objective(self.logits_kind)
        return program, Objective(self.kind)

    def model_outputs(self, outputs: Array, objective: Objective) -> Array:
        if self.from_logits or objective.kind == self.kind:
            return outputs
        if self.activation == Activation.SIGMOID:
            return np.asarray((1 + np.tanh(outputs / 2)) / 2)
        odds = np.exp(outputs - outputs.max(-1, keepdims=True))
        return np.asarray(odds / odds.sum(-1, keepdims=True))

    def check_targets(self, targets: Array, width: int) -> None:
        if targets.min() < 0 or targets.max() > 1:
            raise InputError(
                f"cross-entropy needs targets between 0 and 1, "
                f"but they run from {targets.min():g} to {targets.max():g}"
            )


@final
class BinaryCrossentropy(Crossentropy):
    kind, logits_kind, activation = LossKind.BINARY, LossKind.BINARY_LOGITS, Activation.SIGMOID


@final
class CategoricalCrossentropy(Crossentropy):
    kind, logits_kind = LossKind.CATEGORICAL, LossKind.CATEGORICAL_LOGITS


@final
class SparseCategoricalCrossentropy(Crossentropy):
    """Each target is the number of its class, from 0."""

    kind, logits_kind = LossKind.SPARSE, LossKind.SPARSE_LOGITS

    def target_shape(self, outputs: Shape) -> Shape:
        return (*outputs[:-1], 1)

    def check_targets(self, targets: Array, width: int) -> None:
        if (wrong := (targets < 0) | (targets >= width) | (targets % 1 != 0)).any():
            raise InputError(
                f"sparse cross-entropy needs class numbers from 0 to {width - 1}, but sample "
                f"{np.argwhere(wrong)[0, 0]} has {targets[wrong][0]:g}"
            )

    def example_targets(self, rng: np.random.Generator, outputs: Shape) -> Array:
        return rng.integers(outputs[-1], size=self.target_shape(outputs))


class BatchLoss(Loss, ABC):
    """A loss of the whole batch at once, computed in Python."""

    kind = LossKind.CUSTOM

    @abstractmethod
    def __call__(self, y_true: Array, y_pred: Array) -> tuple[float, Array]:
        """The loss, and its gradient by `y_pred`."""


@final
class Sharpe(BatchLoss):
    """Minus the Sharpe ratio, over `periods` steps, of a batch's returns net of costs.

    The outputs are positions, (samples, steps, 1). The targets, (samples, steps, 3), are the return
    that each position earns, its leverage, and the cost of trading one unit. The net return is
    position * leverage * return, less the cost of the change in position * leverage since the step
    before. A sequence's first step, and so an output with no steps, pays nothing.
    """

    VARIANCE_FLOOR: ClassVar[float] = 1e-18  # so that a flat batch has a finite ratio

    def __init__(self, periods: float = 252) -> None:
        self.periods = number("periods", periods, positive=True)

    def target_shape(self, outputs: Shape) -> Shape:
        if outputs[-1] != 1 or len(outputs) > 3:
            raise InputError(f"Sharpe takes one position a step, not outputs of shape {outputs}")
        return (*outputs[:-1], 3)

    def example_targets(self, rng: np.random.Generator, outputs: Shape) -> Array:
        return rng.uniform((-0.02, 0.5, 0), (0.03, 2, 0.01), self.target_shape(outputs))

    def __call__(self, y_true: Array, y_pred: Array) -> tuple[float, Array]:
        if y_pred.size == 1:  # one return has no spread
            return 0.0, np.zeros_like(y_pred)
        columns = y_true.reshape(len(y_true), -1, 3).transpose(2, 0, 1)
        returns, leverage, cost = np.ascontiguousarray(columns, float)
        held = y_pred.reshape(returns.shape) * leverage
        trades = np.diff(held, prepend=held[:, :1])
        signed_cost = cost * np.sign(trades)
        net = held * returns - signed_cost * trades
        mean = net.mean()
        net -= mean
        variance = np.square(net).mean() + self.VARIANCE_FLOOR
        scale = -sqrt(self.periods / variance)
        by_net = (1 - net * (mean / variance)) * (scale / net.size)
        by_trade = by_net * signed_cost
        by_held = by_net * returns - by_trade
        by_held[:, :-1] += by_trade[:, 1:]
        return float(scale * mean), (by_held * leverage).reshape(y_pred.shape)


LossFunction = Callable[[Array, Array], tuple[float, Array]]


@final
class FunctionLoss(BatchLoss):
    """A user's function. Files keep no code, so a model that was loaded knows only its name."""

    def __init__(self, name: str, function: LossFunction | None = None) -> None:
        self.name, self.function = name, function

    def get_config(self) -> dict[str, Any]:
        return {"type": "FunctionLoss", "name": self.name}

    def attach(self, program: Program) -> tuple[Program, Objective]:
        if not callable(self.function):
            raise InputError(
                f"the model's loss was the Python function {self.name}, and a file keeps no "
                "code: give it again, as loss="
            )
        return super().attach(program)

    def shaped(self, name: str, targets: Array, outputs: Shape) -> Array:
        if targets.shape[:1] != outputs[:1]:
            raise InputError(f"{name} must have {outputs[0]} samples, not shape {targets.shape}")
        return targets[..., None] if targets.shape == outputs[:-1] else targets

    def __call__(self, y_true: Array, y_pred: Array) -> tuple[float, Array]:
        assert self.function is not None
        result = self.function(y_true, y_pred.copy())
        paired = isinstance(result, tuple | list) and len(result) == 2
        if not paired or np.shape(result[0]) != () or np.shape(result[1]) != y_pred.shape:
            found = tuple(np.shape(each) for each in result) if paired else type(result).__name__
            raise InputTypeError(
                f"the loss {self.name}(y_true, y_pred) must return a number and its gradient by "
                f"y_pred, of shapes ((), {y_pred.shape}), not {found}"
            )
        return float(result[0]), np.asarray(result[1])


_BY_NAME: dict[str, type[Loss]] = {
    "mse": MeanSquaredError,
    "mae": MeanAbsoluteError,
    "huber": Huber,
    "binary_crossentropy": BinaryCrossentropy,
    "categorical_crossentropy": CategoricalCrossentropy,
    "sparse_categorical_crossentropy": SparseCategoricalCrossentropy,
    "sharpe": Sharpe,
    "mean_squared_error": MeanSquaredError,
    "mean_absolute_error": MeanAbsoluteError,
}
LossLike = str | Loss | Mapping[str, Any] | LossFunction


def as_loss(loss: LossLike) -> Loss:
    if isinstance(loss, Loss):
        return loss
    if isinstance(loss, Mapping):
        return from_table("loss", [*_BY_NAME.values(), Pinball, FunctionLoss], loss)
    if callable(loss) and not isinstance(loss, type):
        return FunctionLoss(getattr(loss, "__name__", type(loss).__name__), loss)
    return _BY_NAME[one_of("loss", loss.lower() if isinstance(loss, str) else loss, _BY_NAME)]()
