"""Stand-ins for arrays, on which layers are called to describe a graph."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from importlib import import_module
from numbers import Real
from typing import TYPE_CHECKING, Any

from pynn._util.checks import whole_number
from pynn._util.errors import InputError, InputTypeError
from pynn._util.types import OpenShape

if TYPE_CHECKING:
    from pynn.nn.layers.base import Layer


@dataclass(frozen=True, eq=False, repr=False)
class Symbol:
    """A model's input, or what a layer makes of other symbols."""

    sample_shape: OpenShape
    layer: Layer | None = None
    inputs: tuple[Symbol, ...] = ()
    options: Mapping[str, Any] = field(default_factory=dict)

    __array_ufunc__ = None  # so that a NumPy number on the left defers to the methods below

    @property
    def shape(self) -> OpenShape:
        """With the batch axis first, as in Keras."""
        return (None, *self.sample_shape)

    def __repr__(self) -> str:
        return f"<output of {self.layer or 'Input'}, of shape {self.shape}>"

    def __add__(self, other: Symbol | float) -> Symbol:
        if isinstance(other, Symbol):
            return _layer("Add")([self, other])
        return _layer("Rescaling", 1.0, _constant(other))(self)

    def __sub__(self, other: Symbol | float) -> Symbol:
        if isinstance(other, Symbol):
            return _layer("Subtract")([self, other])
        return self + -_constant(other)

    def __rsub__(self, other: float) -> Symbol:
        return _layer("Rescaling", -1.0, _constant(other))(self)

    def __mul__(self, other: Symbol | float) -> Symbol:
        if isinstance(other, Symbol):
            return _layer("Multiply")([self, other])
        return _layer("Rescaling", _constant(other))(self)

    def __truediv__(self, other: float) -> Symbol:
        return self * (1 / _constant(other))

    def __neg__(self) -> Symbol:
        return self * -1.0

    __radd__, __rmul__ = __add__, __mul__

    def __getitem__(self, index: Any) -> Symbol:
        if index not in ((slice(None), -1), (slice(None), -1, slice(None))):
            raise InputError(f"of slices, pynn has only x[:, -1], the last step, not x[{index}]")
        return _layer("LastStep")(self)


def Input(
    shape: Sequence[int | None], *, dtype: str | None = None, name: str | None = None
) -> Symbol:
    """Where a graph starts. `shape` has no batch axis, and None stands for any number of steps."""
    if dtype not in (None, "float32"):
        raise InputError(f"give dtype={dtype!r} to the model, not to its Input")
    return Symbol(checked_shape(shape))


def checked_shape(shape: Sequence[int | None]) -> OpenShape:
    if not isinstance(shape, tuple | list) or not shape:
        raise InputTypeError(f"input_shape must be a tuple such as (40, 4), not {shape!r}")
    return tuple(
        None if size is None else whole_number("each size in input_shape", size) for size in shape
    )


def _layer(kind: str, *arguments: float) -> Layer:
    made: Layer = getattr(import_module("pynn.nn.layers"), kind)(*arguments)  # they import this
    return made


def _constant(value: object) -> float:
    if not isinstance(value, Real):
        raise InputTypeError(f"a layer's output combines with another or a number, not {value!r}")
    return float(value)
