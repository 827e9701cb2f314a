"""What an engine is handed: a graph of operations over flat weights, and a loss at its end."""

from collections.abc import Sequence
from functools import cached_property
from math import prod
from typing import NamedTuple

import numpy as np

from pynn._util.types import Shape
from pynn.backends.definitions import LossKind
from pynn.backends.operations import (
    Add,
    Affine,
    Attend,
    Broadcast,
    Operation,
    Recur,
    Rescale,
    Tensor,
    Unfold,
    after_history,
)

Value = int  # the name of what a node computes
INPUT: Value = 0


class Node(NamedTuple):
    operation: Operation
    inputs: tuple[Value, ...]
    output: Value


class Builder:
    """Collects nodes, each after those that it reads. Values are flat: a reshape needs no node."""

    def __init__(self) -> None:
        self.nodes: list[Node] = []

    def add(self, operation: Operation, *inputs: Value) -> Value:
        self.nodes.append(Node(operation, inputs, len(self.nodes) + 1))
        return len(self.nodes)

    def attend_in_stream(
        self, causal: Attend, q: Value, k: Value, v: Value, history: int, state_offset: int
    ) -> Value:
        """Causal attention over each step and the `history` before it, which a stream caches.

        The state is `history` keys, as many values, and for each a 1 once it has been filled.
        """
        steps, inputs = causal.queries, [q]
        widths = (causal.heads * causal.key_size, causal.heads * causal.value_size, 1)
        for value, width in zip((k, v, self.add(Broadcast(steps, None))), widths, strict=True):
            inputs.append(self.add(after_history(steps, width, history, state_offset), value))
            state_offset += history * width
        sizes = (causal.heads, causal.key_size, causal.value_size)
        return self.add(Attend(steps, history + steps, *sizes, 0, history, causal.dropout), *inputs)

    def positions_in_stream(self, table: Tensor, steps: int, state_offset: int) -> Value:
        """For each step of a stream, its row of `table` (positions, width); past the end, the last.

        The state is positions - 1 values, which turn to 1 as the steps pass.
        """
        history, size = table.shape[0] - 1, steps * table.shape[0]
        ones = self.add(Broadcast(steps, None))
        passed = self.add(after_history(steps, 1, history, state_offset), ones)
        taps = np.subtract.outer(history + np.arange(steps), np.arange(history + 2), dtype=np.int32)
        taps[:, -1] = -1
        reached, left = (
            self.add(Unfold(part.copy(), history + steps, 1), passed)
            for part in (taps[:, :-1], taps[:, 1:])
        )
        one_hot = self.add(Add(size), reached, self.add(Rescale(size, -1.0), left))
        return self.add(Affine(steps, table, None), one_hot)


class Program:
    """The nodes that lead to `output`, for one input shape. Engines cache plans by its identity."""

    def __init__(
        self,
        nodes: Sequence[Node],
        output: Value,
        tensors: list[Tensor],
        input_shape: Shape,
        output_shape: Shape,
        state_size: int,
    ) -> None:
        self.nodes, self.output = _leading_to(output, nodes), output
        self.tensors, self.state_size = tensors, state_size
        self.input_shape, self.output_shape = input_shape, output_shape
        self.input_size, self.output_size = prod(input_shape), prod(output_shape)
        self.width = output_shape[-1]
        self.operations = operations = [node.operation for node in self.nodes]
        self.recurrent = any(isinstance(op, Recur) for op in operations)
        self.batch_wide = any(op.batch_wide for op in operations)
        self.parameter_count = sum(tensor.size for tensor in tensors)
        self.multiplications = sum(op.multiplications for op in operations)
        # About how many values training keeps for the backward pass.
        self.tape_size = self.input_size + sum(
            op.output_size + op.scratch_size for op in operations
        )
        # Time, in multiply-adds: each value that is kept costs about as much as sixteen.
        self.cost = self.multiplications + 16 * self.tape_size

    @cached_property
    def without_last(self) -> Program:
        """The same, short of a final operation that keeps the shape."""
        shapes = (self.input_shape, self.output_shape)
        return Program(self.nodes, self.nodes[-1].inputs[0], self.tensors, *shapes, self.state_size)


def _leading_to(output: Value, nodes: Sequence[Node]) -> list[Node]:
    needed = {output}
    for node in reversed(nodes):
        if node.output in needed:
            needed.update(node.inputs)
    return [node for node in nodes if node.output in needed]


class Objective(NamedTuple):
    """The mean, over a batch's terms, of a loss on each row of outputs."""

    kind: LossKind
    delta: float = 1.0  # Huber's
    warm_up: int = 0
    depth: int = 0  # 0: all the way back
    weighted: bool = False  # whether each row of targets ends with a factor for its loss
    quantiles: tuple[float, ...] = ()  # pinball's, for each column; 0 asks for the squared error

    def settings(self, program: Program) -> Sequence[float]:
        """What `row_loss` in csrc/formulas.h takes for each column."""
        return self.quantiles or (self.delta,) * program.width

    def target_width(self, program: Program) -> int:
        """The values in a row of targets."""
        sparse = self.kind in (LossKind.SPARSE, LossKind.SPARSE_LOGITS)
        return (1 if sparse else program.width) + self.weighted

    def unscored_rows(self, program: Program) -> int:
        return self.warm_up * prod(program.output_shape[1:-1])

    def terms(self, program: Program) -> int:
        """How many terms one sample's mean loss has."""
        rows = program.output_size // program.width - self.unscored_rows(program)
        return rows if self.kind >= LossKind.CATEGORICAL else rows * program.width
