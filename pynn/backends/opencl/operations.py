"""The launches of each operation. Each function adds those that go forward, and returns a function
that adds those that go back."""

from collections.abc import Callable
from typing import Any

import numpy as np

from pynn.backends.opencl.launches import Slot
from pynn.backends.opencl.recurrent import recur
from pynn.backends.opencl.tiles import Ports, Tile
from pynn.backends.program import Activate, Activation, Affine, Drop, Pool, Recur, Unfold, users_of

Backward = Callable[[], None]


def affine(tile: Tile, op: Affine, ports: Ports) -> Backward:
    rows = tile.samples * op.rows
    tile.apply_weights(ports.y, ports.x, rows, op.kernel, op.bias)

    def backward() -> None:
        tile.weight_gradient(op, [(ports.x, op.kernel)], ports.dy, rows)
        if ports.dx:
            tile.apply_weights(ports.dx, ports.dy, rows, op.kernel, transposed=True)

    return backward


def activate(tile: Tile, op: Activate, ports: Ports) -> Backward:
    each, rows, (_, x, y, dx, dy) = tile.launches.each, tile.samples * op.rows, ports
    if op.kind == Activation.SOFTMAX:
        each("softmax", rows, y, x, op.width)
        return lambda: each("softmax_back", rows, dx, dy, y, op.width)
    each("activate", rows * op.width, y, x, op.kind)
    return lambda: each("activate_back", rows * op.width, dx, dy, x, y, op.kind)


def drop(tile: Tile, op: Drop, ports: Ports) -> Backward:
    def mask(target: Any, source: Any) -> None:
        words = map(np.uint32, (op.salt, tile.first * op.output_size % 2**32, op.threshold))
        arguments = (target, source, Slot("seeds"), Slot("step"), *words, op.boost)
        tile.launches.each("drop", tile.samples * op.output_size, *arguments)

    mask(ports.y, ports.x)
    return lambda: mask(ports.dx, ports.dy)


def _window(tile: Tile, op: Unfold | Pool, number: int, history: int = 0) -> tuple[Any, ...]:
    """The WINDOW arguments of layers.cl."""
    users = users_of(op.taps, op.pixels, history)
    constant = tile.launches.constant
    tables = constant((number, "taps"), op.taps), constant((number, "users"), users)
    return (*tables, op.pixels, op.channels, *op.taps.shape)


def unfold(tile: Tile, op: Unfold, ports: Ports) -> Backward:
    each, history = tile.launches.each, op.history if tile.state_size else 0
    window = _window(tile, op, ports.number, history)
    state, *place = tile.state_arguments("state", op.state_offset)
    each("unfold", tile.samples * op.output_size, ports.y, ports.x, *window, state, history, *place)
    if history:
        sizes = (op.pixels, op.channels)
        each("shift_history", tile.samples * op.channels, ports.x, *sizes, state, history, *place)
    count, slopes = tile.samples * (history + op.pixels) * op.channels, Slot("state_gradient")
    return lambda: each("unfold_back", count, ports.dx, ports.dy, *window, slopes, history, *place)


def pool(tile: Tile, op: Pool, ports: Ports) -> Backward:
    each, (number, x, y, dx, dy) = tile.launches.each, ports
    arguments = (*_window(tile, op, number), op.average)
    each("pool", tile.samples * op.output_size, y, x, *arguments)
    return lambda: each(
        "pool_back", tile.samples * op.pixels * op.channels, dx, dy, x, y, *arguments
    )


OPERATIONS: dict[type, Callable[[Tile, Any, Ports], Backward]] = {
    Affine: affine,
    Activate: activate,
    Drop: drop,
    Unfold: unfold,
    Pool: pool,
    Recur: recur,
}
