"""Runs of small dense layers, each as one operation."""

from collections import Counter
from dataclasses import dataclass
from itertools import accumulate
from typing import Any, final

import numpy as np

from pynn.backends.definitions import Activation
from pynn.backends.opencl.launches import Launches
from pynn.backends.opencl.products import MANY_ROWS, ActivatedAffine
from pynn.backends.opencl.structures import Link
from pynn.backends.opencl.tiles import Arguments, Backward, Ports, Tile, offset_of
from pynn.backends.operations import Affine, Operation, Tensor
from pynn.backends.program import Node, Program, Value

ROWS_PER_GROUP, SPLITS_PER_UNIT = 16, 8
VALUES_PER_COLUMN, LOADS = 20, 8  # in local memory: for a column, and for a work-item


@final
@dataclass(eq=False)
class Chain(Operation):
    layers: tuple[Affine | ActivatedAffine, ...]

    def __post_init__(self) -> None:
        self.output_size, self.keeps_inputs = self.layers[-1].output_size, True

    @property
    def tensors(self) -> list[Tensor]:
        return [tensor for layer in self.layers for tensor in layer.tensors]


def with_chains(program: Program, launches: Launches, batch: int) -> Program:
    """Joins layers whose weights are their own, and whose outputs only the next one reads."""
    readers = Counter(value for node in program.nodes for value in node.inputs)
    users = Counter(tensor.offset for op in program.operations for tensor in op.tensors)
    most_inputs, most_outputs = _limits(launches)
    runs: dict[Value, tuple[tuple[Value, ...], tuple[Affine | ActivatedAffine, ...]]] = {}
    nodes = []
    for op, inputs, output in program.nodes:
        if (
            isinstance(op, Affine | ActivatedAffine)
            and batch * op.rows < MANY_ROWS
            and op.kernel.shape[0] <= most_inputs
            and op.kernel.columns <= most_outputs
            and users[op.kernel.offset] == 1
        ):
            start, before = runs.get(inputs[0], (inputs, ()))
            if before and readers[inputs[0]] == 1 and before[-1].rows == op.rows:
                runs[output] = start, (*before, op)
                nodes.append(Node(Chain((*before, op)), start, output))
                continue
            runs[output] = inputs, (op,)
        nodes.append(Node(op, inputs, output))
    shapes = (program.input_shape, program.output_shape)
    return Program(nodes, program.output, program.tensors, *shapes, program.state_size)


def chain(tile: Tile, op: Chain, ports: Ports) -> Backward:
    launches, rows = tile.launches, tile.samples * op.layers[0].rows
    groups, (most_inputs, most_outputs) = -(-rows // ROWS_PER_GROUP), _limits(launches)
    program = launches.compiled("chain.cl", INPUTS=most_inputs, OUTPUTS=most_outputs, LOADS=LOADS)
    *firsts, columns = accumulate((layer.kernel.columns for layer in op.layers), initial=0)
    links, alphas = zip(*map(_link, op.layers, firsts, strict=True), strict=True)

    def table(name: str, values: Any, dtype: Any = np.int32) -> Any:
        return launches.constant((ports.number, name), np.array(values, dtype))

    shared: Arguments = {"links": table("links", links), "link_count": len(links)}
    shared |= {"columns": columns, "rows": rows, "x": ports.x[0]}
    tape_size = 2 * groups * ROWS_PER_GROUP * columns
    shared["tape"] = ports.dy and launches.buffer((ports.number, "tape"), tape_size)
    own = {"alphas": table("alphas", alphas, launches.dtype), "y": ports.y}
    launches.add("chain_forward", groups, program, **shared, **own)

    def backward() -> None:
        partials = tile.partials.claim(op, tile.splits(groups, 1, 1, SPLITS_PER_UNIT))
        places = [[*map(tile.partials.place, (each.kernel, each.bias))] for each in op.layers]
        own = partials | {"places": table("places", places), "dy": ports.dy, "dx": ports.dx[0]}
        launches.add("chain_backward", partials["splits"], program, **shared, **own)

    return backward


def _limits(launches: Launches) -> tuple[int, int]:
    """The most inputs and outputs of a layer. A work-group takes 32 KiB at most."""
    room = min(launches.device.local_bytes, 32 << 10) // launches.dtype.itemsize
    columns = (room - LOADS * launches.group) // VALUES_PER_COLUMN
    outputs = min(launches.group // 4, columns // 2)
    return columns - outputs, outputs


def _link(layer: Affine | ActivatedAffine, first_column: int) -> tuple[Link, float]:
    """With its activation's alpha."""
    activate = layer.activate if isinstance(layer, ActivatedAffine) else None
    kind, alpha = (activate.kind, activate.alpha) if activate else (Activation.LINEAR, None)
    (inputs, outputs), bias = layer.kernel.shape, offset_of(layer.bias)
    return Link(inputs, outputs, layer.kernel.offset, bias, kind, first_column), alpha or 0
