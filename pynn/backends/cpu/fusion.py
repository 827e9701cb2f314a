"""Operations that the CPU runs in a way of its own."""

from collections import Counter
from dataclasses import dataclass
from typing import final

import numpy as np

from pynn.backends.operations import Affine, Operation, Tensor, Unfold
from pynn.backends.program import INPUT, Node, Program

WHOLE_VECTORS = 16  # values, on every instruction set
FEWEST_POSITIONS = 24  # shorter samples make better products when they are unfolded together
FEWEST_WIDE_INPUTS, WIDE_OUTPUTS = 2048, range(9, 513)  # fewer outputs do better as dot products


@final
@dataclass(eq=False)
class Convolve(Operation):
    """An Unfold with no state and its Affine, where tap k is step t + first_shift + k dilation."""

    steps: int
    positions: int
    channels: int
    first_shift: int
    dilation: int
    kernel: Tensor
    bias: Tensor | None

    def __post_init__(self) -> None:
        self.output_size = self.positions * self.kernel.columns
        self.keeps_inputs, self.multiplications = True, self.positions * self.kernel.size


@final
@dataclass(eq=False)
class WideAffine(Operation):
    """The training of an Affine of one row, with many inputs and a kernel of its own."""

    kernel: Tensor
    bias: Tensor | None
    borrows: bool  # whether it alone reads the program's input, which then need not be gathered

    def __post_init__(self) -> None:
        self.output_size, self.scratch_size = self.kernel.columns, 16 * self.kernel.columns
        self.keeps_inputs, self.multiplications = True, self.kernel.size


def borrowed_size(program: Program) -> int:
    """How much of a sample's tape stays in the user's data."""
    borrows = any(isinstance(op, WideAffine) and op.borrows for op in program.operations)
    return program.input_size * borrows


def specialised(program: Program, training: bool) -> Program:
    """The same program for a call with no state, in less memory."""
    users = Counter(tensor.offset for op in program.operations for tensor in op.tensors)
    readers = Counter(value for node in program.nodes for value in node.inputs)
    sources = {node.output: node for node in program.nodes if readers[node.output] == 1}

    def fused(node: Node) -> Node:
        op = node.operation
        if training and isinstance(op, Affine) and _is_wide(op) and users[op.kernel.offset] == 1:
            borrows = node.inputs == (INPUT,) and readers[INPUT] == 1
            return node._replace(operation=WideAffine(op.kernel, op.bias, borrows))
        source = sources.get(node.inputs[0]) if node.inputs else None
        if source and isinstance(source.operation, Unfold) and isinstance(op, Affine):
            convolve = _convolution(source.operation, op)
            return Node(convolve, source.inputs, node.output) if convolve else node
        return node

    shapes = (program.input_shape, program.output_shape)
    nodes = list(map(fused, program.nodes))
    return Program(nodes, program.output, program.tensors, *shapes, program.state_size)


def _is_wide(op: Affine) -> bool:
    inputs, outputs = op.kernel.shape
    return op.rows == 1 and inputs >= FEWEST_WIDE_INPUTS and outputs in WIDE_OUTPUTS


def _convolution(unfold: Unfold, affine: Affine) -> Convolve | None:
    taps, (positions, window) = unfold.taps, unfold.taps.shape
    small = positions < FEWEST_POSITIONS or affine.kernel.columns < WHOLE_VECTORS
    if small or affine.rows != positions or unfold.channels % WHOLE_VECTORS:
        return None
    whole = np.flatnonzero(taps.min(axis=1) >= 0)
    if not len(whole):
        return None
    shifts = taps[whole[0]] - whole[0]
    first, dilation = int(shifts[0]), int(shifts[min(1, window - 1)] - shifts[0])
    steps = np.arange(positions)[:, None] + first + dilation * np.arange(window)
    if not np.array_equal(
        np.maximum(taps, -1), np.where(steps < unfold.pixels, steps, -1).clip(-1)
    ):
        return None
    sizes = (unfold.pixels, positions, unfold.channels)
    return Convolve(*sizes, first, dilation, affine.kernel, affine.bias)
