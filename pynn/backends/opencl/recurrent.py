"""The launches of a recurrent layer: on tensor cores, resident in registers, or step by step."""

from collections.abc import Callable
from typing import Any, NamedTuple

from pynn.backends.opencl import fused
from pynn.backends.opencl.launches import Launches
from pynn.backends.opencl.products import Product, claim, multiply, multiply_backward
from pynn.backends.opencl.tiles import Arguments, Backward, Ports, Tile, offset_of
from pynn.backends.operations import Recur, default_alpha

# OpenCL does not report registers. Current GPUs give a work-item 255 words, of which the rest of
# the kernel needs some, and more for each chain; a CPU has few.
GPU_WEIGHT_BYTES, CPU_WEIGHT_BYTES, BYTES_PER_CHAIN = 192 * 4, 64 * 4, 16 * 4
WANTED_ITEMS = 128
TAPES = ("h_tape", "extra_tape")
MOST_FUSED_INPUTS = 8
FULL_GROUPS = 6  # for each compute unit


class Geometry(NamedTuple):
    """The constants of resident.cl, which explains them."""

    UNITS: int
    PARTS: int
    SLOTS: int
    CHAINS: int
    ROOM: int
    INPUTS: int


def geometry(launches: Launches, op: Recur, chains: int) -> Geometry | None:
    """None if the layer does not fit. The batch changes nothing that orders a sum."""
    device, itemsize, units = launches.device, launches.dtype.itemsize, op.units
    budget = GPU_WEIGHT_BYTES if device.is_gpu else CPU_WEIGHT_BYTES
    alone, paired = ((budget - n * BYTES_PER_CHAIN) // (op.gates * itemsize) for n in (0, 1))
    parts = max(1, min(-(-units // paired), launches.most_items // units))
    span = -(-units // (4 * parts)) * 4
    slots = max(1, min(WANTED_ITEMS, launches.most_items) // (units * parts))
    local_values = 48 * slots * parts * span  # two sides and the partial sums, for three chains
    if (
        units > launches.most_items
        or span > 2 * alone
        or local_values * itemsize > device.local_bytes
    ):
        return None
    inputs = op.kernel.shape[0]
    inputs *= inputs <= MOST_FUSED_INPUTS and span + inputs <= paired
    # A second chain for each item pays once there are groups enough for every compute unit.
    pairs = chains * launches.models >= 2 * slots * device.compute_units or not device.is_gpu
    room = (budget - pairs * BYTES_PER_CHAIN) // itemsize
    # So does a third, for a small layer on a full device, though it spills a few registers.
    full = chains * launches.models >= FULL_GROUPS * 3 * slots * device.compute_units
    third = full and device.is_gpu and parts == 1 and itemsize == 4
    return Geometry(units, parts, slots, 1 + pairs + third, room, inputs)


def recur(tile: Tile, op: Recur, ports: Ports) -> Backward:
    if fused.suits(tile, op, ports):
        return fused.recur(tile, op, ports, _cell(op))
    launches, (x,), rows = tile.launches, ports.x, tile.samples * op.steps
    shape, width = geometry(launches, op, tile.samples), op.kernel.columns
    makes_input_sums = bool(shape and shape.INPUTS)
    gates = (tile.tape if makes_input_sums else tile.scratch)(ports, "gates", op.steps * width)
    shared = tile.state(op.state_offset) | {"samples": tile.samples, "steps": op.steps}
    shared |= {"sequences": op.sequences, "gates": gates}
    shared |= {tape: tile.tape(ports, tape, op.steps * op.units) for tape in TAPES}
    if not makes_input_sums:
        multiply(launches, gates, x, rows, op.kernel, op.bias)
    forward = shared | {"y": ports.y, "recurrent_bias": op.bias.offset + width if op.bias else -1}
    if shape:
        forward |= {"x": x, "input_matrix": op.kernel.offset, "bias": offset_of(op.bias)}
        forward |= {"matrix": op.recurrent_kernel.offset}
        _resident(launches, op, "resident_forward", tile.samples, forward)
    else:
        _stepwise(launches, op, back=False)(tile.samples, op.steps + 1, forward)

    def backward() -> None:
        outer, inner = _carry_back(tile, op, ports, shared)
        h = shared["h_tape"]
        if op.gru:
            of_inputs = Product(rows, op.kernel, x, outer)
            of_state = Product(rows, op.recurrent_kernel, h, inner, bias_row=1)
            partials = claim(tile, op, of_state)
            multiply_backward(tile, op, of_state, partials, None)
        else:
            of_inputs = Product(rows, op.kernel, x, outer, h=h, units=op.units)
            partials = claim(tile, op, of_inputs)
        multiply_backward(tile, op, of_inputs, partials, ports.dx[0])

    return backward


def _carry_back(tile: Tile, op: Recur, ports: Ports, shared: Arguments) -> tuple[Any, Any]:
    """Returns the buffers with the gradients of the input sums and of the recurrent sums."""
    launches, size, kernel = tile.launches, op.steps * op.kernel.columns, op.recurrent_kernel
    asked = tile.request.objective.depth if tile.request.objective else 0
    depth, in_sweeps, _ = op.truncation(asked, tile.request.state_gradient)
    in_place = not in_sweeps and depth >= op.steps
    outer = shared["gates"] if in_place else tile.scratch(ports, "outer", size)
    inner = tile.scratch(ports, "inner", size) if op.gru else outer
    for sums in [] if in_place else dict.fromkeys([outer, inner]):
        launches.each("rescale", tile.samples * size, y=sums, x=None, scale=0.0, offset=0.0)
    shared = shared | {"dy": ports.dy, "outer": outer, "inner": inner, "depth": depth}
    shared |= {"every_step": op.sequences and not in_sweeps, "accumulate": in_sweeps}
    if resident := geometry(launches, op, tile.samples):
        shared["transposed"] = target = launches.buffer((ports.number, "transposed"), kernel.size)
        sizes = {"rows": op.units, "columns": kernel.columns}
        launches.each("transpose", kernel.size, target=target, matrix=kernel.offset, **sizes)
    else:
        step_back = _stepwise(launches, op, back=True)
    # Chains whose origins lie `depth` apart never meet, so each launch adds without a race.
    for last in range(op.steps - 1, op.steps - 1 - (depth if in_sweeps else 1), -1):
        per_sample = last // depth + 1 if in_sweeps else 1
        arguments = shared | {"per_sample": per_sample, "last": last}
        if resident:
            _resident(launches, op, "resident_backward", tile.samples * per_sample, arguments)
        else:
            step_back(tile.samples * per_sample, min(depth, last + 2), arguments)
    return outer, inner


def _cell(op: Recur) -> dict[str, float]:
    """The constants of cells.cl."""
    return {"GRU": op.gru, "ACTIVATION": op.activation, "ALPHA": default_alpha(op.activation)}


def _compiled(launches: Launches, op: Recur, source: str, **constants: int) -> Any:
    return launches.compiled("cells.cl", source, **_cell(op), **constants)


def _resident(launches: Launches, op: Recur, name: str, chains: int, arguments: Arguments) -> None:
    shape = geometry(launches, op, chains)
    assert shape is not None
    is_gpu = launches.device.is_gpu
    tuning = {"IS_GPU": is_gpu, "PLAIN": is_gpu and not op.sequences}
    program = _compiled(launches, op, "resident.cl", **tuning, **shape._asdict())
    groups, items = -(-chains // (shape.SLOTS * shape.CHAINS)), op.units * shape.PARTS * shape.SLOTS
    launches.add(name, groups, program, items, **arguments)


def _stepwise(launches: Launches, op: Recur, back: bool) -> Callable[[int, int, Arguments], None]:
    """Packs the recurrent kernel for stepwise.cl; the result launches one of its kernels."""
    loads = 4 if launches.device.is_gpu and launches.dtype.itemsize == 4 else 2  # within 32 KiB
    side, program = launches.side, _compiled(launches, op, "stepwise.cl", LOADS=loads)
    depth, across = op.kernel.columns if back else op.units, -(-op.units // side)
    size = across * side * depth * (1 if back else 4)
    own = {"program": program, "packed": launches.buffer(("packed", size), size), "units": op.units}
    launches.each("pack_recurrent", size, matrix=op.recurrent_kernel.offset, back=back, **own)

    def launch(chains: int, rounds: int, arguments: Arguments) -> None:
        down = -(-chains // side)
        sizes = {"passed": 2 * down * depth * side, "carried": chains * op.units}
        buffers = {name: launches.buffer((name, count), count) for name, count in sizes.items()}
        name = "step_backward" if back else "step_forward"
        launches.add(name, down * across, rounds=rounds, **arguments, **own, **buffers)

    return launch
