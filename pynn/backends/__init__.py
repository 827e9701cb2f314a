"""Engines: each runs a `program` of `operations` behind the seam in `engine`."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import Any

from pynn._util.errors import InputError
from pynn._util.types import Array
from pynn.backends import cpu
from pynn.backends.engine import Engine


def create_engine(device: str, values: Array, mixed: bool = False) -> Engine:
    """`values` is (3, parameters): the weights and the optimiser's two moments.

    `mixed` lets a CPU that can do so take the products of float32 values in bfloat16.
    """
    if device == "cpu":
        return cpu.CpuEngine(values, mixed)
    if isinstance(device, str) and device.partition(":")[0] == "opencl":
        from pynn.backends.opencl import OpenCLEngine

        return OpenCLEngine(values, device.partition(":")[2])
    raise InputError(f"unknown device {device!r}: use 'cpu', 'opencl' or 'opencl:NUMBER'")


def together(engines: Sequence[Any]) -> AbstractContextManager[Callable[[], None]]:
    """Works on many models of one device at once; each ends as it would alone.

    Inside the block, their trainers and scorers only queue their work. The function that the block
    is given starts all that is queued; call it before waiting for a result or touching the weights.
    """
    if all(isinstance(engine, cpu.CpuEngine) for engine in engines):
        return cpu.together(engines)
    from pynn.backends import opencl

    return opencl.together(engines)


def supports_float64(device: str) -> bool:
    if device == "cpu":
        return True
    from pynn.backends.opencl.devices import open_device

    return open_device(device.partition(":")[2]).has_float64
