"""A graph of layers: its shapes, where its weights lie, and the programs that run it."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property, lru_cache
from math import prod
from typing import TYPE_CHECKING, Any, NamedTuple, cast

import numpy as np

from pynn._util.checks import whole_number
from pynn._util.errors import InputError, InputTypeError
from pynn._util.types import Array, OpenShape, Shape
from pynn.backends.operations import Tensor
from pynn.backends.program import INPUT, Builder, Program
from pynn.nn.lowering import Operand, Scope
from pynn.nn.regularizers import L1L2
from pynn.nn.symbols import Symbol, checked_shape

if TYPE_CHECKING:
    from pynn.nn.layers.base import Layer, Weight

MOST_PARAMETERS = 1 << 28
MOST_VALUES = 1 << 30  # that training keeps for one sample


class Call(NamedTuple):
    """One use of a layer. Value 0 is the graph's input, and value n is what call n - 1 gives."""

    layer: int
    inputs: Sequence[int]
    options: Mapping[str, Any]


class LayerGraph:
    """The last call gives the output. Calls of one layer share its weights, but not its state."""

    def __init__(
        self, input_shape: Sequence[int | None], layers: Iterable[Layer], calls: Iterable[Call]
    ) -> None:
        self.input_shape = checked_shape(input_shape)
        self.layers, self.calls = list(layers), list(calls)
        if not self.calls:
            raise InputError("a model needs at least one layer")
        self.names = [
            layer.name or f"{type(layer).__name__.lower()}_{place}"
            for place, layer in enumerate(self.layers)
        ]
        if repeated := [name for name, count in Counter(self.names).items() if count > 1]:
            raise InputError(f"two layers are named {repeated[0]!r}")
        self.shapes: list[OpenShape] = [self.input_shape]
        self.call_names: list[str] = []
        self.state_parts: dict[str, Shape] = {}
        self._weights: dict[int, list[Weight]] = {}
        uses = Counter[int]()
        for call in self.calls:
            uses[call.layer] += 1
            again = f" (use {uses[call.layer]})" if uses[call.layer] > 1 else ""
            self._place(call, self.names[call.layer] + again)
        self.output_shape = self.shapes[-1]
        self.weights = [weight for _, own in sorted(self._weights.items()) for weight in own]
        self.parameter_count = sum(prod(weight.shape) for weight in self.weights)
        self.state_size = sum(map(prod, self.state_parts.values()))
        if self.parameter_count > MOST_PARAMETERS:
            raise InputError(
                f"the model has {self.parameter_count:,} parameters; "
                f"the limit is {MOST_PARAMETERS:,}"
            )
        self.program = lru_cache(maxsize=16)(self._program)

    @staticmethod
    def stack(input_shape: Sequence[int | None], layers: Sequence[Layer]) -> LayerGraph:
        return LayerGraph(input_shape, layers, (Call(n, (n,), {}) for n in range(len(layers))))

    @staticmethod
    def between(source: Symbol, result: Symbol) -> LayerGraph:
        if not isinstance(source, Symbol) or source.layer is not None:
            raise InputTypeError(f"a model's input must be one pynn.Input, not {source!r}")
        if not isinstance(result, Symbol):
            raise InputTypeError(f"a model's output must be one layer's output, not {result!r}")
        symbols, layers = traced(result)
        if any(x.layer is None and x is not source for each in symbols for x in each.inputs):
            raise InputError("the output depends on an Input that is not the model's")
        values = {symbol: value for value, symbol in enumerate([source, *symbols])}
        places = {id(layer): place for place, layer in enumerate(layers)}
        calls = [
            Call(places[id(each.layer)], [values[x] for x in each.inputs], each.options)
            for each in symbols
        ]
        return LayerGraph(source.sample_shape, layers, calls)

    def _place(self, call: Call, call_name: str) -> None:
        place = whole_number("a call's layer", call.layer, 0, len(self.layers) - 1)
        layer, name, last = self.layers[place], self.names[place], len(self.shapes) - 1
        shapes = [self.shapes[whole_number("a call's input", n, 0, last)] for n in call.inputs]
        self.shapes.append(layer.checked_output(name, shapes, call.options))
        self.call_names.append(call_name)
        weights = [
            each._replace(name=f"{name}/{each.name}", trainable=each.trainable and layer.trainable)
            for each in layer.weights(*shapes)
        ]
        shared = self._weights.setdefault(place, weights)
        if [each.shape for each in shared] != [each.shape for each in weights]:
            raise InputError(f"{name} is shared, but its inputs differ in their features")
        for part, shape in layer.state_parts(*shapes, **call.options).items():
            self.state_parts[f"{call_name}/{part}"] = shape

    @cached_property
    def tensors(self) -> list[Tensor]:
        """The weights' places. A stored checksum depends on their order."""
        tensors, offset = [], 0
        for each in self.weights:
            penalty = (each.trainable and each.regularizer) or L1L2()
            tensors.append(
                Tensor(each.name, each.shape, offset, penalty.l1, penalty.l2, each.trainable)
            )
            offset += prod(each.shape)
        return tensors

    @cached_property
    def listed_tensors(self) -> list[Tensor]:
        """The same, in the order of Keras's `get_weights`."""
        by_name = {tensor.name: tensor for tensor in self.tensors}
        return [
            by_name[weight.name]
            for _, own in sorted(self._weights.items())
            for weight in sorted(own, key=lambda weight: weight.rank)
        ]

    @cached_property
    def state(self) -> list[Tensor]:
        """The stretches of a stream's state."""
        starts = np.cumsum([0, *map(prod, self.state_parts.values())]).tolist()
        parts = self.state_parts.items()
        return [Tensor(*part, start) for part, start in zip(parts, starts, strict=False)]

    def initial_weights(self, rng: np.random.Generator) -> Array:
        flat = np.empty(self.parameter_count)
        for tensor, weight in zip(self.tensors, self.weights, strict=True):
            tensor.view(flat)[...] = weight.initializer(rng, weight.shape)
        return flat

    def stream_obstacle(self) -> str | None:
        """Why the graph cannot give one output for each new row, if it cannot."""
        if len(self.input_shape) > 2 or self.input_shape[-1] is None:
            return f"its input {self.input_shape} is not (steps, features)"
        for (place, inputs, options), output in zip(self.calls, self.shapes[1:], strict=True):
            shapes = (self.shapes[value] for value in inputs)
            if obstacle := self.layers[place].stream_obstacle(*shapes, **options):
                return f"{self.names[place]} {obstacle}"
            if len(output) > 2:
                return f"{self.names[place]} gives {output}, which is not (steps, features)"
        return None

    def summary(self) -> str:
        sources = ["input", *self.call_names]
        rows = [("Layer", "Output shape", "Parameters", ""), ("input", self.input_shape, "", "")]
        for value, (place, inputs, _) in enumerate(self.calls, 1):
            count = sum(prod(each.shape) for each in self._weights[place])
            counted = f"{count:,}" if sources[value] == self.names[place] else "shared"
            joins = "from " + ", ".join(sources[each] for each in dict.fromkeys(inputs))
            follows = set(inputs) == {value - 1}
            rows.append((sources[value], self.shapes[value], counted, "" if follows else joins))
        rows.append(("Total", "", f"{self.parameter_count:,}", ""))
        width = max(20, *map(len, sources)) + 2
        lines = (f"{row[0]:<{width}}{row[1]!s:<20}{row[2]:>12}  {row[3]}" for row in rows)
        return "\n".join(line.rstrip() for line in lines)

    def lower(self, scope: Scope, x: Operand) -> Operand:
        operands = [x]
        for position, (place, inputs, options) in enumerate(self.calls):
            layer, name = self.layers[place], self.names[place]
            given = [operands[value] for value in inputs]
            if scope.stepwise:
                shape: OpenShape = (x.shape[0], self.shapes[position + 1][-1])
            else:
                shape = layer.checked_output(name, [each.shape for each in given], options)
            if (size := prod(cast(Shape, shape))) > MOST_VALUES:
                raise _too_many_values(x.shape, size)
            inner = scope.within(name, self.call_names[position], position)
            operands.append(Operand(layer.lower(inner, *given, **options), cast(Shape, shape)))
        return operands[-1]

    def _program(self, shape: Shape, training: bool = False, stepwise: bool = False) -> Program:
        """The program for samples of `shape`; if `stepwise`, for (steps, features) rows."""
        self._check_input(shape, stepwise)
        weights, state = ({each.name: each for each in of} for of in (self.tensors, self.state))
        scope = Scope(Builder(), weights, state, training, stepwise)
        y = self.lower(scope, Operand(INPUT, shape))
        nodes = scope.builder.nodes
        # An engine packs a kernel as the matrix that its operation sees.
        seen = {each.name: each for node in nodes for each in node.operation.tensors}
        tensors = [seen.get(each.name, each) for each in self.tensors]
        program = Program(nodes, y.value, tensors, shape, y.shape, self.state_size)
        if program.tape_size > MOST_VALUES:
            raise _too_many_values(shape, program.tape_size)
        return program

    def _check_input(self, shape: Shape, stepwise: bool) -> None:
        if stepwise and (obstacle := self.stream_obstacle()):
            raise InputError(f"this model cannot take one row at a time: {obstacle}")
        expected = (None, self.input_shape[-1]) if stepwise else self.input_shape
        if len(shape) != len(expected) or any(
            wanted not in (None, given) for wanted, given in zip(expected, shape, strict=True)
        ):
            if stepwise:
                raise InputError(f"rows must have shape (n, {expected[1]}), not {shape}")
            wanted, given = (", ".join(map(str, ("n", *each))) for each in (expected, shape))
            raise InputError(f"x must have shape ({wanted}), n being the samples, not ({given})")
        if 0 in shape:
            raise InputError(f"the input is empty: it has shape {shape}")


def _too_many_values(shape: Shape, count: int) -> InputError:
    return InputError(
        f"one sample of shape {shape} needs {count:,} values inside the model; "
        f"the limit is {MOST_VALUES:,}"
    )


def traced(result: Symbol) -> tuple[list[Symbol], list[Layer]]:
    """The symbols that lead to `result`, each after its inputs, and their layers.

    The layers, and so the weights, are in Keras's order: the farthest from the result first, and
    of those equally far, the first that a search from the result meets.
    """
    symbols: list[Symbol] = []
    met: dict[int, Layer] = {}
    seen, waiting = set(), [(result, False)]
    while waiting:
        symbol, finished = waiting.pop()
        if finished:
            symbols.append(symbol)
        elif symbol not in seen and symbol.layer is not None:
            seen.add(symbol)
            met.setdefault(id(symbol.layer), symbol.layer)
            waiting += [(symbol, True), *((each, False) for each in reversed(symbol.inputs))]
    distances, layer_distances = Counter[Symbol](), Counter[int]()
    for symbol in reversed(symbols):
        distance = max(distances[symbol], layer_distances[id(symbol.layer)])
        layer_distances[id(symbol.layer)] = distance
        for each in symbol.inputs:
            distances[each] = max(distances[each], distance + 1)
    return symbols, sorted(met.values(), key=lambda layer: -layer_distances[id(layer)])
