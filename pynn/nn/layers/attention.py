"""Attention, and the learned positions that tell it the order of the steps."""

from collections.abc import Mapping, Sequence
from math import prod
from typing import Any, final

import numpy as np

from pynn._util.checks import flag, number, whole_number
from pynn._util.errors import InputError
from pynn._util.types import Array, OpenShape, Shape
from pynn.backends import operations as ops
from pynn.backends.program import Value
from pynn.nn.initializers import INITIALIZERS, as_initializer
from pynn.nn.layers.base import Rowwise, Weight, features_of, optional_size, sequence_features
from pynn.nn.layers.basic import Projecting
from pynn.nn.lowering import Operand, Scope
from pynn.nn.regularizers import Regularizer
from pynn.nn.symbols import Symbol

CACHED_STEPS = 256  # that a stream attends to, where neither the layer nor its input sets a number


@final
class MultiHeadAttention(Projecting):
    """Called as `layer(query, value, key=None, use_causal_mask=False)`, each (steps, features).

    With `sliding_window`, a step attends only to those that are fewer than that many steps away.
    """

    distributes = False

    def __init__(
        self,
        num_heads: int,
        key_dim: int,
        value_dim: int | None = None,
        dropout: float = 0.0,
        use_bias: bool = True,
        output_shape: int | Sequence[int] | None = None,
        *,
        sliding_window: int | None = None,
        kernel_initializer: str = "glorot_uniform",
        bias_initializer: str = "zeros",
        kernel_regularizer: Regularizer = None,
        bias_regularizer: Regularizer = None,
        **common: Any,
    ) -> None:
        self.num_heads = whole_number("num_heads", num_heads)
        self.key_dim = whole_number("key_dim", key_dim)
        self.value_dim = whole_number("value_dim", key_dim if value_dim is None else value_dim)
        self.dropout = number("dropout", dropout, below=1)
        sizes = output_shape if isinstance(output_shape, Sequence | None) else [output_shape]
        self.output_sizes = sizes and tuple(whole_number("output_shape", size) for size in sizes)
        self.sliding_window = optional_size("sliding_window", sliding_window)
        super().__init__(
            use_bias,
            kernel_initializer,
            bias_initializer,
            kernel_regularizer,
            bias_regularizer,
            **common,
        )

    def get_config(self) -> dict[str, Any]:
        config = super().get_config()
        config["output_shape"] = config.pop("output_sizes")
        return config

    def __call__(  # type: ignore[override]
        self, query: Symbol, value: Symbol, key: Symbol | None = None, **options: Any
    ) -> Symbol:
        if options.get("return_attention_scores") is False:
            del options["return_attention_scores"]
        return self.connect([query, value] if key is None else [query, value, key], options)

    def check_call(self, inputs: int, options: Mapping[str, Any]) -> None:
        if inputs not in (2, 3):
            raise InputError(
                "takes a query and a value, so it needs a pynn.Model; in a stack, use "
                "TransformerBlock"
            )
        flag("use_causal_mask", options.get("use_causal_mask", False))
        super().check_call(1, {k: v for k, v in options.items() if k != "use_causal_mask"})

    def output_shape(self, shape: OpenShape, *others: OpenShape) -> OpenShape:
        for each in (shape, *others):
            sequence_features(each)
        alike = (shape, *others) if self.sliding_window else others
        if len({each[0] for each in alike} - {None}) > 1:
            raise InputError("the key and value, and under a window the query, need as many steps")
        return (shape[0], *(self.output_sizes or shape[1:]))

    def weights(self, shape: OpenShape, *others: OpenShape) -> list[Weight]:
        keys, values = (self.num_heads, self.key_dim), (self.num_heads, self.value_dim)
        query, key, value = ((features_of(each),) for each in (shape, others[-1], others[0]))
        return [
            *self._projection("query/", query, keys),
            *self._projection("key/", key, keys),
            *self._projection("value/", value, values),
            *self._projection("attention_output/", values, tuple(self.output_sizes or query)),
        ]

    def _projection(self, prefix: str, inputs: Shape, outputs: Shape) -> list[Weight]:
        kernel, *bias = self._kernel_and_bias(inputs, outputs, prefix)

        def as_matrix(rng: np.random.Generator, shape: Shape) -> Array:
            return kernel.initializer(rng, (prod(inputs), prod(outputs))).reshape(shape)

        return [kernel._replace(initializer=as_matrix), *bias]

    def state_parts(self, shape: OpenShape, *others: OpenShape, **options: Any) -> dict[str, Shape]:
        history = min(filter(None, (self.sliding_window, shape[0])), default=CACHED_STEPS) - 1
        if not history or not options.get("use_causal_mask"):
            return {}
        widths = (self.num_heads * self.key_dim, self.num_heads * self.value_dim, 1)
        names = ("keys", "values", "filled")
        return {name: (history, width) for name, width in zip(names, widths, strict=True)}

    def lower(self, scope: Scope, x: Operand, *others: Operand, **options: Any) -> Value:
        queries, keys = x.shape[0], others[0].shape[0]
        q, k, v = (
            scope.affine(operand, prefix).value
            for operand, prefix in ((x, "query/"), (others[-1], "key/"), (others[0], "value/"))
        )
        reach = min(self.sliding_window or queries + keys, queries + keys) - 1
        if scope.stepwise:
            reach = scope.state["keys"].shape[0] if scope.state else 0
        attend = ops.Attend(
            queries,
            keys,
            self.num_heads,
            self.key_dim,
            self.value_dim,
            earliest=-min(reach, queries),
            latest=0 if options.get("use_causal_mask") else min(reach, keys),
            dropout=scope.dropout(self.num_heads * queries * keys, self.dropout),
        )
        if scope.stepwise and reach:
            mixed = scope.builder.attend_in_stream(attend, q, k, v, reach, scope.state_offset)
        else:
            mixed = scope.add(attend, q, k, v)
        heads = Operand(mixed, (queries, self.num_heads * self.value_dim))
        return scope.affine(heads, "attention_output/").value

    def stream_obstacle(self, shape: OpenShape, *others: OpenShape, **options: Any) -> str | None:
        if options.get("use_causal_mask"):
            return None
        return "attends to later steps; it would not under use_causal_mask=True"


@final
class PositionEmbedding(Rowwise):
    """Adds a learned vector to each step. `sequence_length` defaults to the input's steps.

    In a stream, every row past that length takes the last vector, as a window's newest row does.
    """

    distributes = False

    def __init__(
        self, sequence_length: int | None = None, initializer: str = "random_uniform", **common: Any
    ) -> None:
        self.sequence_length = optional_size("sequence_length", sequence_length)
        self.initializer = as_initializer(initializer)
        super().__init__(**common)

    def weights(self, shape: OpenShape, *others: OpenShape) -> list[Weight]:
        features, length = sequence_features(shape), self.sequence_length or shape[0]
        if length is None:
            raise InputError("for any number of steps, it needs a sequence_length")
        if (shape[0] or 0) > length:
            raise InputError(f"its sequence_length is {length}")
        return [Weight("embeddings", (length, features), INITIALIZERS[self.initializer])]

    def state_parts(self, shape: OpenShape, *others: OpenShape, **options: Any) -> dict[str, Shape]:
        history = self.weights(shape)[0].shape[0] - 1
        return {"filled": (history, 1)} if history else {}

    def lower(self, scope: Scope, x: Operand, *others: Operand, **options: Any) -> Value:
        table, size = scope.weights["embeddings"], prod(x.shape)
        if scope.stepwise:
            vectors = scope.builder.positions_in_stream(table, x.shape[0], scope.state_offset)
        else:
            vectors = scope.add(ops.Broadcast(size, table))
        return scope.add(ops.Add(size), x.value, vectors)
