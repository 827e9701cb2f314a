"""What a layer is handed as it turns itself into operations."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from math import prod
from typing import NamedTuple

import numpy as np

from pynn._util.types import Array, Shape
from pynn.backends import operations as ops
from pynn.backends.definitions import Activation
from pynn.backends.operations import Tensor
from pynn.backends.program import Builder, Value


class Operand(NamedTuple):
    value: Value
    shape: Shape


@dataclass(frozen=True)
class Scope:
    """One call of a layer in one program."""

    builder: Builder
    weights: Mapping[str, Tensor]
    state: Mapping[str, Tensor]  # stretches of a stream's state
    training: bool
    stepwise: bool  # every value is (steps, width), as in a stream
    salt: int = 0  # tells this call's dropout masks from the others'
    copies: int = 1  # each value holds this many of its shape, as under TimeDistributed

    def within(self, layer_name: str, call_name: str, position: int) -> Scope:
        return replace(
            self,
            weights=_under(layer_name, self.weights),
            state=_under(call_name, self.state),
            salt=(self.salt * 0x2C1B3C6D + (position + 1) * 0x632BE5AB) % 2**32,
        )

    @property
    def state_offset(self) -> int:
        return min((part.offset for part in self.state.values()), default=0)

    def size(self, shape: Shape) -> int:
        return self.copies * prod(shape)

    def add(self, operation: ops.Operation, *inputs: Value) -> Value:
        return self.builder.add(operation, *inputs)

    def affine(self, x: Operand, prefix: str = "") -> Operand:
        """The last axis times "kernel", plus any "bias", whatever their shapes in Keras."""
        kernel, bias = self.weights[prefix + "kernel"], self.weights.get(prefix + "bias")
        columns = kernel.size // x.shape[-1]
        product = ops.Affine(
            self.size(x.shape[:-1]),
            kernel._replace(shape=(x.shape[-1], columns)),
            bias and bias._replace(shape=(columns,)),
        )
        return Operand(self.add(product, x.value), (*x.shape[:-1], columns))

    def activate(self, x: Operand, name: str, alpha: float | None = None) -> Value:
        if name == "linear":
            return x.value
        rows, kind = self.size(x.shape[:-1]), Activation[name.upper()]
        return self.add(ops.Activate(rows, x.shape[-1], kind, alpha), x.value)

    def rescale(self, x: Operand, scale: float, offset: float = 0.0) -> Operand:
        operation = ops.Rescale(self.size(x.shape), scale, offset)
        return Operand(self.add(operation, x.value), x.shape)

    def dropout(self, size: int, rate: float) -> ops.Drop | None:
        if not (self.training and rate):
            return None
        return ops.Drop(size, self.salt, int(rate * 2**32), 1 / (1 - rate))

    def drop_features(self, x: Operand, rate: float) -> Value:
        """Dropout with one mask for all the steps."""
        if not (drop := self.dropout(self.size(x.shape[-1:]), rate)):
            return x.value
        mask = self.add(drop, self.add(ops.Broadcast(drop.output_size, None)))
        masks = self.broadcast(Operand(mask, x.shape[-1:]), x.shape)
        return self.add(ops.Multiply(self.size(x.shape)), x.value, masks)

    def broadcast(self, x: Operand, shape: Shape) -> Value:
        value, given = x.value, (1,) * (len(shape) - len(x.shape)) + x.shape
        for axis, size in enumerate(shape):
            if given[axis] != size:
                outer, inner = self.size(shape[:axis]), prod(given[axis + 1 :])
                value = self.add(ops.repeat(outer, size, inner), value)
        return value

    def gather(self, x: Value, taps: Array, pixels: int, channels: int) -> Value:
        return self.add(ops.Unfold(*self._for_each_copy(taps, pixels), channels), x)

    def pool(self, x: Value, taps: Array, pixels: int, channels: int, average: bool) -> Value:
        return self.add(ops.Pool(*self._for_each_copy(taps, pixels), channels, average), x)

    def _for_each_copy(self, taps: Array, pixels: int) -> tuple[Array, int]:
        starts = pixels * np.arange(self.copies)[:, None, None]
        tiled = np.where(taps < 0, -1, taps + starts).reshape(-1, taps.shape[1])
        return np.ascontiguousarray(tiled, np.int32), self.copies * pixels


def _under(name: str, tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    prefix = name + "/"
    return {key[len(prefix) :]: each for key, each in tensors.items() if key.startswith(prefix)}
