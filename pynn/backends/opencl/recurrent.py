"""The launches of a recurrent layer, and how its work is laid over a device."""

from collections.abc import Callable
from typing import Any, NamedTuple

from pynn.backends.opencl.launches import Launches
from pynn.backends.opencl.tiles import Ports, Tile
from pynn.backends.program import Recur

# OpenCL does not report registers. Current GPUs give a work-item 255 words, and the rest of the
# kernel needs some; a CPU has few.
GPU_WEIGHT_BYTES, CPU_WEIGHT_BYTES = 176 * 4, 32 * 4
WANTED_ITEMS = 128


class Geometry(NamedTuple):
    """The constants of recurrent.cl, which explains them."""

    UNITS: int
    GRU: int
    LANES: int
    PARTS: int
    SLOTS: int
    CHAINS: int
    HELD: int
    IN_LOCAL: int

    def span(self, values: int) -> int:
        """One part's share of a vector, in whole fours."""
        return -(-values // (4 * self.PARTS)) * 4

    @property
    def exchanged(self) -> int:
        """The most values that a work-group exchanges."""
        return 2 * self.SLOTS * self.CHAINS * self.PARTS * self.span(4 * self.UNITS)


def geometry(launches: Launches, op: Recur, chains: int) -> Geometry:
    """Only PARTS changes the order of any sum, and it does not depend on the batch."""
    device, itemsize, units = launches.device, launches.dtype.itemsize, op.units
    room = (
        (GPU_WEIGHT_BYTES if device.is_gpu else CPU_WEIGHT_BYTES) // (op.gates * itemsize * 4) * 4
    )
    lanes = -(-units // -(-units // device.most_items))
    parts = max(1, min(-(-units // room), device.most_items // units))
    slots = max(1, min(WANTED_ITEMS, device.most_items) // (lanes * parts))
    # Several chains to an item pay only once there are groups enough for every compute unit.
    crowd = chains // (slots * device.compute_units) if device.is_gpu else 2
    shape = Geometry(units, op.gru, lanes, parts, slots, 2 if crowd >= 2 else 1, 0, True)
    if lanes < units or shape.span(units) > 2 * room:
        shape = shape._replace(CHAINS=4 if crowd >= 4 else shape.CHAINS)
    else:
        shape = shape._replace(HELD=min(room, shape.span(units)))
    partials = device.most_items * shape.CHAINS * op.gates
    return shape._replace(IN_LOCAL=(shape.exchanged + partials) * itemsize <= device.local_bytes)


def _launch(tile: Tile, op: Recur, name: str, chains: int, *arguments: Any) -> None:
    launches = tile.launches
    shape = geometry(launches, op, chains)
    groups = -(-chains // (shape.SLOTS * shape.CHAINS))
    size = groups * shape.exchanged
    scratch = None if shape.IN_LOCAL else launches.buffer(("exchange", size), size)
    launches.add(
        *(name, groups, tile.count, op.steps, *arguments, scratch),
        program=launches.compiled(("recurrent.cl",), **shape._asdict()),
        items=shape.LANES * shape.PARTS * shape.SLOTS,
    )


def recur(tile: Tile, op: Recur, ports: Ports) -> Callable[[], None]:
    launches, rows, width = tile.launches, tile.count * op.steps, op.kernel.columns
    matrix = (tile.weights, op.recurrent_kernel.offset)

    def buffer(name: str, per_row: int) -> Any:
        return launches.buffer((ports.number, name), rows * per_row)

    sums = buffer("sums", width)
    tape = [buffer(name, op.units) if tile.training else None for name in ("h", "extra")]
    recurrent_bias = op.bias.offset + width if op.bias else -1
    tile.apply_weights(sums, ports.x, rows, op.kernel, op.bias)
    _launch(
        *(tile, op, "recur", tile.count, ports.y, op.sequences, sums, *tape),
        *(*matrix, recurrent_bias, *tile.state_arguments("state", op.state_offset)),
    )

    def backward() -> None:
        length = min(tile.depth or op.steps + 1, op.steps + 1)
        # A depth equal to the steps cuts off only the starting state.
        overlapping = op.sequences and length < op.steps + bool(tile.state_size)
        in_place = not overlapping and length >= op.steps
        outer = sums if in_place else buffer("outer", width)
        inner = buffer("inner", width) if op.gru else outer
        for slopes in [] if in_place else dict.fromkeys([outer, inner]):
            launches.each("fill_zeros", rows * width, slopes)
        shape, transposed = geometry(launches, op, tile.count), None
        if shape.span(op.units) > shape.HELD:
            kernel = op.recurrent_kernel
            transposed = launches.buffer((ports.number, "transposed"), kernel.size)
            launches.each("transpose", kernel.size, transposed, *matrix, *kernel.shape)
        # Chains whose origins lie `length` apart never meet, so each launch adds without a race.
        for last in range(op.steps - 1, op.steps - 1 - (length if overlapping else 1), -1):
            per_sample = last // length + 1 if overlapping else 1
            _launch(
                *(tile, op, "recur_back", tile.count * per_sample, ports.dy, op.sequences, sums),
                *(*tape, outer, inner, *matrix, transposed, per_sample, last, length),
                *(op.sequences and not overlapping, overlapping),
                *tile.state_arguments("state_gradient", op.state_offset),
            )
        x, h = (ports.x, op.kernel), (tape[0], op.recurrent_kernel)
        if op.gru:
            tile.weight_gradient(op, [x], outer, rows)
            tile.weight_gradient(op, [h], inner, rows, bias_row=1)
        else:
            tile.weight_gradient(op, [x, h], outer, rows)
        if ports.dx:
            tile.pass_back(ports.dx, outer, rows, op.kernel)

    return backward
