"""What the operations of one tile of samples share, and the two products that they launch."""

from typing import Any, NamedTuple

from pynn.backends.opencl.launches import Launches, Slot
from pynn.backends.program import Affine, Program, Recur, Tensor

ROWS_PER_SPLIT = 64


class Partials(NamedTuple):
    """Where a layer's gradient is gathered: `splits` copies of its stretch of the weights."""

    start: int
    first_weight: int
    size: int
    splits: int

    def place(self, tensor: Tensor) -> int:
        return self.start + tensor.offset - self.first_weight


def tensors_of(op: Affine | Recur) -> list[Tensor]:
    return [field for field in op if isinstance(field, Tensor)]


def blocks(launches: Launches, rows: int, columns: int) -> int:
    tile = 4 * launches.device.side
    return -(-rows // tile) * -(-columns // tile)


def lay_out_partials(launches: Launches, program: Program, samples: int) -> dict[int, Partials]:
    """By each layer's first weight. A small matrix needs many splits to fill the device."""
    layout, start = {}, 0
    for op in program.operations:
        if isinstance(op, Affine | Recur):
            size = sum(tensor.size for tensor in tensors_of(op))
            rows = samples * (op.steps if isinstance(op, Recur) else op.rows)
            wanted = 4 * launches.device.compute_units
            wanted //= blocks(launches, size // op.kernel.columns, op.kernel.columns)
            splits = max(1, min(wanted, rows // ROWS_PER_SPLIT))
            layout[op.kernel.offset] = Partials(start, op.kernel.offset, size, splits)
            start += splits * size
    return layout


class Tile(NamedTuple):
    launches: Launches
    weights: Any
    samples: int
    first: int  # the first sample's place in its batch
    training: bool
    state_size: int  # 0 where the job has no state
    depth: int
    partials: dict[int, Partials]

    def state_arguments(self, slot: str, offset: int) -> tuple[Slot, int, int]:
        return Slot(slot), self.first * self.state_size + offset, self.state_size

    def partials_buffer(self) -> Any:
        return self.launches.buffer(
            "partials", sum(p.splits * p.size for p in self.partials.values())
        )

    def apply_weights(
        self,
        y: Any,
        x: Any,
        rows: int,
        kernel: Tensor,
        bias: Tensor | None = None,
        transposed: bool = False,
    ) -> None:
        inputs, outputs = kernel.shape[:: -1 if transposed else 1]
        self.launches.add(
            *("apply_weights", blocks(self.launches, rows, outputs), y, x, self.weights),
            *(kernel.offset, bias.offset if bias else -1, rows, inputs, outputs, transposed),
        )

    def weight_gradient(
        self,
        op: Affine | Recur,
        sources: list[tuple[Any, Tensor]],
        slopes: Any,
        rows: int,
        bias_row: int = 0,
    ) -> None:
        """For one or two adjacent kernels, each with its input, and a row of the bias."""
        partials, outputs = self.partials[op.kernel.offset], op.kernel.columns
        (x, kernel), (h, _) = sources[0], sources[-1]
        inputs, lines = kernel.shape[0], sum(tensor.shape[0] for _, tensor in sources)
        bias = partials.place(op.bias) + bias_row * outputs if op.bias else -1
        self.launches.add(
            "weight_gradient",
            partials.splits * blocks(self.launches, lines + bool(op.bias), outputs),
            *(self.partials_buffer(), x, h, slopes, partials.place(kernel), bias),
            *(
                partials.size,
                partials.splits,
                rows,
                inputs,
                lines - inputs,
                outputs,
                self.first > 0,
            ),
        )


class Ports(NamedTuple):
    """An operation's place in the program and its buffers; dx is None if nothing needs it."""

    number: int
    x: Any
    y: Any
    dx: Any
    dy: Any
