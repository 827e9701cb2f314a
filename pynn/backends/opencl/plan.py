"""Turns a program into the launches of one batch, in as many tiles as the device's memory needs."""

from typing import Any, NamedTuple

import numpy as np

from pynn.backends.opencl.launches import MOST_INDEX, Launches, Slot
from pynn.backends.opencl.operations import OPERATIONS
from pynn.backends.opencl.tiles import Partials, Ports, Tile, lay_out_partials
from pynn.backends.program import Objective, Program


class Purpose(NamedTuple):
    """Everything that decides a plan's launches."""

    program: Program
    samples: int
    objective: Objective | None = None
    with_state: bool = False
    keep_outputs: bool = False
    training: bool = False
    with_inputs: bool = False
    updates: bool = False
    clips_norm: bool = False


def add_batch(launches: Launches, weights: Any, purpose: Purpose) -> None:
    program, samples, objective = purpose[:3]
    device, sample_bytes = launches.device, program.tape_size * launches.dtype.itemsize
    room = min(device.memory_bytes // 16, device.buffer_bytes, MOST_INDEX)
    size = -(-samples // -(-samples // max(1, room // sample_bytes)))
    partials = lay_out_partials(launches, program, size) if purpose.training else {}
    for first in range(0, samples, size):
        tile = Tile(
            *(launches, weights, min(size, samples - first), first, purpose.training),
            state_size=program.state_size * purpose.with_state,
            depth=objective.depth if objective else 0,
            partials=partials,
        )
        _add_tile(tile, purpose)
    if objective:
        _add_closing(tile, purpose)


def _add_tile(tile: Tile, purpose: Purpose) -> None:
    launches, count = tile.launches, tile.samples
    program, objective = purpose.program, purpose.objective
    order = (Slot("order"), Slot("step"), Slot("batch"), tile.first)
    first_backward = 0 if purpose.with_inputs else program.first_with_weights
    slopes = [launches.buffer(("slopes", side), count * program.widest) for side in (0, 1)]
    x = launches.buffer("x", count * program.input_size) if tile.training else slopes[0]
    source = (Slot("values"), Slot("starts"), Slot("stride"), Slot("width"))
    launches.each("gather", count * program.input_size, x, *source, program.input_size, *order)
    backwards = []
    for number, op in enumerate(program.operations):
        dx, dy = slopes[number % 2], slopes[1 - number % 2]
        y = launches.buffer((number, "y"), count * op.output_size) if tile.training else dy
        passes_back = purpose.with_inputs or number > first_backward
        ports = Ports(number, x, y, dx if passes_back else None, dy)
        backwards.append(OPERATIONS[type(op)](tile, op, ports))
        x = y
    if purpose.keep_outputs:
        size = program.output_size
        launches.each("hand_over", count * size, Slot("outputs"), x, size, *order)
    if objective:
        rows = program.output_size // program.width
        dy = slopes[(len(program.operations) + (not tile.training)) % 2]
        launches.each(
            *("score", count * rows, launches.buffer("row losses", purpose.samples * rows), dy, x),
            *(Slot("targets"), Slot("target_width"), rows, program.width),
            *(objective.unscored_rows(program), objective.kind, objective.delta),
            *(1 / (objective.terms(program) * purpose.samples), *order),
        )
    if tile.training:
        for backward in reversed(backwards[first_backward:]):
            backward()
    if purpose.with_inputs:
        size = program.input_size
        launches.each("hand_over", count * size, Slot("input_gradient"), slopes[0], size, *order)


def _add_closing(tile: Tile, purpose: Purpose) -> None:
    launches, program = tile.launches, purpose.program
    slices, penalties = _slices(program, list(tile.partials.values()), launches.group)
    count, slice_losses = len(slices), launches.buffer("slice losses", len(slices))
    shared = (
        launches.constant("slices", np.array(slices, np.int32)),
        launches.constant("penalties", np.array(penalties, launches.dtype)),
        slice_losses,
        launches.buffer("slice squares", count),
        tile.weights,
        launches.buffer("gradient", program.parameter_count),
    )
    rule = (Slot("rule"), Slot("rates"), Slot("step"), program.parameter_count)
    at_once = purpose.updates and not purpose.clips_norm
    launches.add("reduce", count, *shared, tile.partials_buffer(), *rule, at_once)
    if purpose.clips_norm:
        launches.add("update_clipped", count, *shared, *rule)
    rows = purpose.samples * program.output_size // program.width
    terms = (launches.buffer("row losses", rows), rows, slice_losses, count)
    launches.add("finish_step", 1, Slot("losses"), *terms, Slot("step"))


def _slices(
    program: Program, layers: list[Partials], group: int
) -> tuple[list[tuple[int, ...]], list[tuple[float, float]]]:
    """The Slice structures of training.cl, and the L1 and L2 of each."""
    slices: list[tuple[int, ...]] = []
    penalties = []
    for tensor in program.tensors:
        before = [layer for layer in layers if layer.first_weight <= tensor.offset]
        layer = before[-1] if before else Partials(0, tensor.offset, 0, 0)
        starts, first = range(0, tensor.size, group), len(slices)
        for at in starts:
            place = (tensor.offset + at, min(group, tensor.size - at), layer.place(tensor) + at)
            slices.append((*place, layer.size, layer.splits, first, len(starts)))
            penalties.append((tensor.l1, tensor.l2))
    return slices, penalties
