"""LSTM and GRU, with sigmoid gates."""

from abc import abstractmethod
from typing import Any, ClassVar, final

import numpy as np

from pynn._util.checks import flag, number, one_of, whole_number
from pynn._util.types import Array, OpenShape, Shape
from pynn.backends import operations as ops
from pynn.backends.definitions import Activation as Kind
from pynn.backends.program import Value
from pynn.nn.initializers import as_initializer
from pynn.nn.layers.base import (
    Weight,
    as_activation,
    features_of,
    sequence_features,
)
from pynn.nn.layers.basic import Projecting
from pynn.nn.lowering import Operand, Scope
from pynn.nn.regularizers import Regularizer, as_regularizer

MOST_UNITS = 4096


class Recurrent(Projecting):
    gate_names: ClassVar[tuple[str, ...]]
    state_names: ClassVar[tuple[str, ...]]
    distributes = False

    def __init__(
        self,
        units: int,
        activation: str | None = "tanh",
        *,
        return_sequences: bool = False,
        go_backwards: bool = False,
        dropout: float = 0.0,
        use_bias: bool = True,
        recurrent_initializer: str = "orthogonal",
        recurrent_regularizer: Regularizer = None,
        kernel_initializer: str = "glorot_uniform",
        bias_initializer: str = "zeros",
        kernel_regularizer: Regularizer = None,
        bias_regularizer: Regularizer = None,
        **common: Any,
    ) -> None:
        self.units = whole_number("units", units, most=MOST_UNITS)
        suited = [kind.name.lower() for kind in Kind if kind.suits_cells]
        self.activation = one_of(
            "activation for a recurrent layer", as_activation(activation), suited
        )
        self.return_sequences = flag("return_sequences", return_sequences)
        self.go_backwards = flag("go_backwards", go_backwards)
        self.dropout = number("dropout", dropout, below=1)
        self.recurrent_initializer = as_initializer(recurrent_initializer)
        self.recurrent_regularizer = as_regularizer(recurrent_regularizer)
        super().__init__(
            use_bias,
            kernel_initializer,
            bias_initializer,
            kernel_regularizer,
            bias_regularizer,
            **common,
        )

    def output_shape(self, shape: OpenShape, *others: OpenShape) -> OpenShape:
        sequence_features(shape)
        return (shape[0], self.units) if self.return_sequences else (self.units,)

    def weights(self, shape: OpenShape, *others: OpenShape) -> list[Weight]:
        width = len(self.gate_names) * self.units
        weights = [
            self._weight("kernel", (features_of(shape), width)),
            self._weight("recurrent_kernel", (self.units, width), "recurrent"),
            *([self._bias(width)] if self.use_bias else []),
        ]
        return [weight._replace(gates=self.gate_names) for weight in weights]

    @abstractmethod
    def _bias(self, width: int) -> Weight: ...

    def state_parts(self, shape: OpenShape, *others: OpenShape, **options: Any) -> dict[str, Shape]:
        return dict.fromkeys(self.state_names, (self.units,))

    def lower(self, scope: Scope, x: Operand, *others: Operand, **options: Any) -> Value:
        value = scope.drop_features(x, self.dropout)
        if self.go_backwards:
            value = scope.add(ops.reverse(*x.shape), value)
        recur = ops.Recur(
            steps=x.shape[0],
            gru=isinstance(self, GRU),
            sequences=self.return_sequences or scope.stepwise,
            kernel=scope.weights["kernel"],
            recurrent_kernel=scope.weights["recurrent_kernel"],
            bias=scope.weights.get("bias"),
            state_offset=scope.state_offset,
            activation=Kind[self.activation.upper()],
        )
        return scope.add(recur, value)

    def stream_obstacle(self, shape: OpenShape, *others: OpenShape, **options: Any) -> str | None:
        return "reads the steps backwards" if self.go_backwards else None


@final
class LSTM(Recurrent):
    """Long short-term memory. The forget gate's bias starts at 1."""

    gate_names, state_names = ("input", "forget", "cell", "output"), ("h", "c")

    def _bias(self, width: int) -> Weight:
        bias = self._weight("bias", (width,))

        def open_to_memory(rng: np.random.Generator, shape: Shape) -> Array:
            values = bias.initializer(rng, shape)
            values[self.units : 2 * self.units] = 1
            return values

        return bias._replace(initializer=open_to_memory)


@final
class GRU(Recurrent):
    """A gated recurrent unit in Keras's default form, reset_after=True."""

    gate_names, state_names = ("update", "reset", "candidate"), ("h",)

    def _bias(self, width: int) -> Weight:
        return self._weight("bias", (2, width))
