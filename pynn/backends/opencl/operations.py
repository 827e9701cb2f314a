"""The launches of each operation. Each function adds those that go forward, and returns a function
that adds those that go backward."""

from collections.abc import Callable
from typing import Any

from pynn.backends import operations as ops
from pynn.backends.definitions import Activation
from pynn.backends.opencl.chains import Chain, chain
from pynn.backends.opencl.normalization import batch_normalize, broadcast, layer_normalize
from pynn.backends.opencl.products import ActivatedAffine, affine
from pynn.backends.opencl.recurrent import recur
from pynn.backends.opencl.tiles import Arguments, Backward, Ports, Tile


def activate(tile: Tile, op: ops.Activate, ports: Ports) -> Backward:
    (x,), (dx,), rows = ports.x, ports.dx, tile.samples * op.rows
    shared: Arguments = {"y": ports.y, "kind": op.kind}
    backward: Arguments = {"dx": dx, "dy": ports.dy}
    if op.kind >= Activation.SOFTMAX:
        name, count, shared["width"] = "softmax", rows, op.width
    else:
        name, count, shared["alpha"] = "activate", rows * op.width, float(op.alpha or 0)
        backward["x"] = x if op.keeps_inputs else None
    tile.launches.each(name, count, x=x, **shared)
    return lambda: tile.launches.each(f"{name}_backward", count, **shared, **backward)


def drop(tile: Tile, op: ops.Drop, ports: Ports) -> Backward:
    count, dropout = tile.samples * op.output_size, tile.dropout(op, op.output_size)
    tile.launches.each("drop", count, y=ports.y, x=ports.x[0], **dropout)
    return lambda: tile.launches.each("drop", count, y=ports.dx[0], x=ports.dy, **dropout)


def combine(tile: Tile, op: ops.Add | ops.Multiply, ports: Ports) -> Backward:
    def launch(y: Any, left: Any, right: Any) -> None:
        count, product = tile.samples * op.output_size, isinstance(op, ops.Multiply)
        tile.launches.each("combine", count, y=y, left=left, right=right, product=product)

    def backward() -> None:
        for dx, other in zip(ports.dx, reversed(ports.x), strict=True):
            if dx:
                launch(dx, ports.dy, other)

    launch(ports.y, *ports.x)
    return backward


def rescale(tile: Tile, op: ops.Rescale, ports: Ports) -> Backward:
    each, count, scale = tile.launches.each, tile.samples * op.output_size, float(op.scale)
    each("rescale", count, y=ports.y, x=ports.x[0], scale=scale, offset=float(op.offset))
    return lambda: each("rescale", count, y=ports.dx[0], x=ports.dy, scale=scale, offset=0.0)


def concatenate(tile: Tile, op: ops.Concatenate, ports: Ports) -> Backward:
    def copy(whole: Any, parts: tuple[Any, ...], back: bool) -> None:
        shared = {"whole": whole, "whole_width": op.left + op.right, "back": back}
        for part, width, column in zip(parts, (op.left, op.right), (0, op.left), strict=True):
            count = tile.samples * op.rows * width if part else 0
            tile.launches.each(
                "copy_columns", count, part=part, width=width, column=column, **shared
            )

    copy(ports.y, ports.x, back=False)
    return lambda: copy(ports.dy, ports.dx, back=True)


def _window(tile: Tile, op: ops.Unfold | ops.Pool, ports: Ports, history: int = 0) -> Arguments:
    """The WINDOW of sliding.cl."""
    constant, (positions, window) = tile.launches.constant, op.taps.shape
    users = ports.dy and constant(
        (ports.number, "users"), ops.users_of(op.taps, op.pixels, history)
    )
    sizes = {"pixels": op.pixels, "channels": op.channels, "positions": positions, "window": window}
    return {"taps": constant((ports.number, "taps"), op.taps), "users": users, **sizes}


def unfold(tile: Tile, op: ops.Unfold, ports: Ports) -> Backward:
    each, (x,), history = tile.launches.each, ports.x, op.history if tile.state_size else 0
    past = tile.state(op.state_offset) | {"history": history}
    window = _window(tile, op, ports, history) | past
    each("unfold", tile.samples * op.output_size, y=ports.y, x=x, **window)
    if history:
        sizes = {"pixels": op.pixels, "channels": op.channels}
        each("shift_history", tile.samples * op.channels, x=x, **sizes, **past)
    count = tile.samples * (history + op.pixels) * op.channels
    return lambda: each("unfold_backward", count, dx=ports.dx[0], dy=ports.dy, **window)


def pool(tile: Tile, op: ops.Pool, ports: Ports) -> Backward:
    each, notes = tile.launches.each, tile.tape(ports, "notes", op.output_size)
    shared = _window(tile, op, ports) | {"average": op.average, "notes": notes}
    each("pool", tile.samples * op.output_size, y=ports.y, x=ports.x[0], **shared)
    count = tile.samples * op.pixels * op.channels
    return lambda: each("pool_backward", count, dx=ports.dx[0], dy=ports.dy, **shared)


def attend(tile: Tile, op: ops.Attend, ports: Ports) -> Backward:
    launches, heads = tile.launches, tile.samples * op.heads
    shared = dict(zip(("q", "k", "v", "mask"), (*ports.x, None), strict=False))
    shared |= tile.dropout(op.dropout, op.heads * op.queries * op.keys)
    shared |= {
        "program": launches.compiled(
            "attention.cl", KEY_SIZE=op.key_size, VALUE_SIZE=op.value_size
        ),
        "notes": tile.tape(ports, "notes", 3 * op.heads * op.queries),
        "queries": op.queries,
        "keys": op.keys,
        "heads": op.heads,
        "earliest": op.earliest,
        "latest": op.latest,
        "scale": op.key_size**-0.5,
    }
    launches.each("attend", heads * op.queries, y=ports.y, **shared)

    def backward() -> None:
        (dq, dk, dv), dy = ports.dx[:3], ports.dy
        launches.each("attend_to_queries", heads * op.queries, dq=dq, dy=dy, y=ports.y, **shared)
        if dk or dv:
            launches.each("attend_to_keys", heads * op.keys, dk=dk, dv=dv, dy=dy, **shared)

    return backward


OPERATIONS: dict[type, Callable[[Tile, Any, Ports], Backward]] = {
    ops.Activate: activate,
    ActivatedAffine: affine,
    ops.Add: combine,
    ops.Affine: affine,
    ops.Attend: attend,
    ops.BatchNormalize: batch_normalize,
    ops.Broadcast: broadcast,
    Chain: chain,
    ops.Concatenate: concatenate,
    ops.Drop: drop,
    ops.LayerNormalize: layer_normalize,
    ops.Multiply: combine,
    ops.Pool: pool,
    ops.Recur: recur,
    ops.Rescale: rescale,
    ops.Unfold: unfold,
}
