"""The launches that train a small recurrent layer on tensor cores."""

from math import ceil

import numpy as np

from pynn.backends.opencl.devices import Device
from pynn.backends.opencl.tiles import Arguments, Backward, Ports, Tile, offset_of
from pynn.backends.operations import Recur

SOURCES = ("tensor_cores.cl", "fragments.cl", "fused.cl")
SEQUENCES_PER_GROUP, MOST_UNITS = 16, 64
# A work-item's registers, by how many of them hold weights and their gradients. With 168, a compute
# unit runs 12 warps instead of 8.
FEW_HELD, FEW_REGISTERS, MOST_HELD = 96, 168, 176
LEAST_GROUPS_PER_UNIT, SPLITS_PER_UNIT = 0.5, 8


def filling_batch(device: Device) -> int:
    """From so many sequences, of all models together, these kernels are the faster ones."""
    groups = ceil(LEAST_GROUPS_PER_UNIT * device.compute_units)
    return SEQUENCES_PER_GROUP * groups * device.has_tensor_cores


def suits(tile: Tile, op: Recur, ports: Ports) -> bool:
    """For full backpropagation from a zero state, with enough sequences to fill the device."""
    launches, objective = tile.launches, tile.request.objective
    if not (ports.dy and launches.device.has_tensor_cores and launches.dtype == np.float32):
        return False
    wide, groups = _wide(op), _groups(tile)
    return (
        not tile.state_size
        and op.truncation(objective.depth if objective else 0, False).depth >= op.steps
        and wide <= min(MOST_UNITS, launches.most_items // 4)
        and _held(op, ports) <= MOST_HELD
        and groups * SEQUENCES_PER_GROUP * launches.models >= filling_batch(launches.device)
        and groups * SEQUENCES_PER_GROUP * wide <= 4 * tile.samples * op.units  # not mostly padding
    )


def recur(tile: Tile, op: Recur, ports: Ports, cell: dict[str, float]) -> Backward:
    launches, groups, items = tile.launches, _groups(tile), 4 * _wide(op)
    tensors = (op.kernel, op.recurrent_kernel, op.bias)
    sizes = {"UNITS": op.units, "INPUTS": op.kernel.shape[0], "SEQUENCES": op.sequences}
    tuning: dict[str, int] = {"WITH_DX": bool(ports.dx[0]), "IS_GPU": launches.device.is_gpu}
    if _held(op, ports) <= FEW_HELD:
        tuning["REGISTERS"] = FEW_REGISTERS
    program = launches.compiled("cells.cl", *SOURCES, **cell, **sizes, **tuning)
    cells = groups * SEQUENCES_PER_GROUP * op.steps * _wide(op)
    shared: Arguments = {"samples": tile.samples, "steps": op.steps, "x": ports.x[0]}
    shared["tensors"] = np.array([*map(offset_of, tensors), 0], np.int32)
    for name, count in {"gates": op.gates * cells, "h_tape": cells, "extra_tape": cells}.items():
        shared[name] = launches.buffer((ports.number, "fused", name), count)
    launches.add("fused_forward", groups, program, items, y=ports.y, **shared)

    def backward() -> None:
        partials = tile.partials.claim(op, tile.splits(groups, 1, 1, SPLITS_PER_UNIT))
        gradients = np.array([*map(tile.partials.place, tensors), 0], np.int32)
        own: Arguments = partials | {"gradients": gradients, "dy": ports.dy, "dx": ports.dx[0]}
        launches.add("fused_backward", partials["splits"], program, items, **shared, **own)

    return backward


def _held(op: Recur, ports: Ports) -> int:
    """Going forward, two registers for each line. Going back, one, and one for each line's dx."""
    wide, inputs = _wide(op), op.kernel.shape[0]
    lines = wide + (inputs + op.gru) // 8 * 8 + 8
    return max(2 * lines, lines + wide * (1 + -(-inputs // wide) * bool(ports.dx[0])))


def _wide(op: Recur) -> int:
    return -(-op.units // 8) * 8


def _groups(tile: Tile) -> int:
    return -(-tile.samples // SEQUENCES_PER_GROUP)
