"""The launches of a recurrent layer: resident in registers where it fits, or else step by step."""

from collections.abc import Callable
from typing import Any, NamedTuple

from pynn.backends.opencl.launches import Launches
from pynn.backends.opencl.tiles import Ports, Tile
from pynn.backends.program import Recur

# OpenCL does not report registers. Current GPUs give a work-item 255 words, of which the rest of
# the kernel needs some, and more for each chain; a CPU has few.
GPU_WEIGHT_BYTES, CPU_WEIGHT_BYTES, BYTES_PER_CHAIN = 192 * 4, 64 * 4, 16 * 4
WANTED_ITEMS = 128
MOST_FUSED_INPUTS = 8


class Geometry(NamedTuple):
    """The constants of resident.cl, which explains them."""

    UNITS: int
    GRU: int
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
    parts = max(1, min(-(-units // paired), device.most_items // units))
    span = -(-units // (4 * parts)) * 4
    slots = max(1, min(WANTED_ITEMS, device.most_items) // (units * parts))
    local_values = 32 * slots * parts * span  # two sides and the partial sums, for two chains
    if (
        units > device.most_items
        or span > 2 * alone
        or local_values * itemsize > device.local_bytes
    ):
        return None
    inputs = op.kernel.shape[0]
    inputs *= inputs <= MOST_FUSED_INPUTS and span + inputs <= paired
    # A second chain for each item pays once there are groups enough for every compute unit.
    pairs = chains >= 2 * slots * device.compute_units or not device.is_gpu
    room = (budget - pairs * BYTES_PER_CHAIN) // itemsize
    return Geometry(units, op.gru, parts, slots, 1 + pairs, room, inputs)


def recur(tile: Tile, op: Recur, ports: Ports) -> Callable[[], None]:
    launches, rows, width = tile.launches, tile.samples * op.steps, op.kernel.columns
    shape, kernel = geometry(launches, op, tile.samples), op.recurrent_kernel

    def buffer(name: str, per_row: int) -> Any:
        return launches.buffer((ports.number, name), rows * per_row)

    gates = buffer("gates", width)
    tapes = [buffer(name, op.units) if tile.training else None for name in ("h", "extra")]
    biases = (op.bias.offset, op.bias.offset + width) if op.bias else (-1, -1)
    if not (shape and shape.INPUTS):
        tile.apply_weights(gates, ports.x, rows, op.kernel, op.bias)
    forward = (tile.samples, op.steps, ports.y, op.sequences, gates, *tapes, tile.weights)
    forward += (biases[1], *tile.state_arguments("state", op.state_offset))
    if shape:
        _resident(tile, op, "recur", tile.samples, *forward, ports.x, kernel.offset, biases[0])
    else:
        _stepwise(tile, op, back=False)(tile.samples, op.steps + 1, *forward)

    def backward() -> None:
        length = min(tile.depth or op.steps + 1, op.steps + 1)
        # A depth equal to the steps cuts off only the starting state.
        overlapping = op.sequences and length < op.steps + bool(tile.state_size)
        in_place = not overlapping and length >= op.steps
        outer = gates if in_place else buffer("outer", width)
        inner = buffer("inner", width) if op.gru else outer
        for slopes in [] if in_place else dict.fromkeys([outer, inner]):
            launches.each("fill_zeros", rows * width, slopes)
        if shape:
            transposed = launches.buffer((ports.number, "transposed"), kernel.size)
            launches.each(
                "transpose", kernel.size, transposed, tile.weights, kernel.offset, *kernel.shape
            )
        else:
            step_back = _stepwise(tile, op, back=True)
        # Chains whose origins lie `length` apart never meet, so each launch adds without a race.
        for last in range(op.steps - 1, op.steps - 1 - (length if overlapping else 1), -1):
            per_sample = last // length + 1 if overlapping else 1
            chains = tile.samples * per_sample
            arguments = (
                *(tile.samples, op.steps, ports.dy, op.sequences, gates, *tapes, outer, inner),
                *(per_sample, last, length, op.sequences and not overlapping, overlapping),
                *tile.state_arguments("state_gradient", op.state_offset),
            )
            if shape:
                _resident(tile, op, "recur_back", chains, *arguments, transposed)
            else:
                step_back(chains, min(length, last + 2), *arguments)
        x, h = (ports.x, op.kernel), (tapes[0], kernel)
        if op.gru:
            tile.weight_gradient(op, [x], outer, rows)
            tile.weight_gradient(op, [h], inner, rows, bias_row=1)
        else:
            tile.weight_gradient(op, [x, h], outer, rows)
        if ports.dx:
            tile.apply_weights(ports.dx, outer, rows, op.kernel, transposed=True)

    return backward


def _resident(tile: Tile, op: Recur, name: str, chains: int, *arguments: Any) -> None:
    shape = geometry(tile.launches, op, chains)
    assert shape is not None
    program = tile.launches.compiled(("cells.cl", "resident.cl"), **shape._asdict())
    groups, items = -(-chains // (shape.SLOTS * shape.CHAINS)), op.units * shape.PARTS * shape.SLOTS
    tile.launches.add(name, groups, *arguments, program=program, items=items)


def _stepwise(tile: Tile, op: Recur, back: bool) -> Callable[..., None]:
    """Packs the recurrent kernel for stepwise.cl; the result launches one of its kernels."""
    launches, side = tile.launches, tile.launches.device.side
    program = launches.compiled(("cells.cl", "stepwise.cl"), GRU=op.gru)
    depth, across = op.kernel.columns if back else op.units, -(-op.units // side)
    size = across * side * depth * (1 if back else 4)
    packed = launches.buffer(("packed", size), size)
    source = (tile.weights, op.recurrent_kernel.offset, op.units, back)
    launches.each("pack_recurrent", size, packed, *source, program=program)

    def launch(chains: int, rounds: int, *arguments: Any) -> None:
        down = -(-chains // side)
        sizes = {"passed": 2 * down * depth * side, "carried": chains * op.units}
        buffers = (launches.buffer(named, named[1]) for named in sizes.items())
        name = "step_backward" if back else "step_forward"
        launches.add(name, down * across, *arguments, op.units, *buffers, packed, program=program)
        launches.repeat_last(rounds)

    return launch
