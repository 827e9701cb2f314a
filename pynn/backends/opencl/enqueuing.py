"""Hands launches to the driver, with no events: each would cost the device some microseconds."""

import ctypes
import sys
from functools import cache
from typing import Any

from pynn.backends.opencl.devices import opencl

NO_STEP = -1
# Windows finds no function through a library that only imports it.
WITH_EVENTS = sys.platform == "win32"
Range = ctypes.c_size_t * 3


class Launch:
    """`groups` for each model. `step` is the STEP of prelude.cl, or None for the batch's number."""

    def __init__(self, kernel: Any, groups: int, items: int, step: int | None = NO_STEP) -> None:
        self.kernel, self.follows_batch = kernel, step is None
        self.pointer = ctypes.c_void_p(kernel.int_ptr)
        self.whole, self.group = Range(groups * items, 1, 1), Range(items, 1, 1)
        self.offset = Range(0, 0, (step or 0) + 1)

    def with_event(self, commands: Any) -> Any:
        """Through PyOpenCL, which also raises the driver's errors."""
        ranges = map(tuple, (self.whole, self.group, self.offset))
        return opencl().enqueue_nd_range_kernel(commands, self.kernel, *ranges)


def enqueue(commands: Any, launches: list[Launch], models: int, batch_number: int) -> None:
    start, queue = None if WITH_EVENTS else _enqueue_kernel(), ctypes.c_void_p(commands.int_ptr)
    for each in launches:
        each.whole[1] = models
        if each.follows_batch:
            each.offset[2] = batch_number + 1
        if not start or start(
            queue, each.pointer, 3, each.offset, each.whole, each.group, 0, None, None
        ):
            each.with_event(commands)


@cache
def _enqueue_kernel() -> Any:
    """From the library that PyOpenCL has loaded, whose own call always asks for an event."""
    return ctypes.CDLL(opencl()._cl.__file__).clEnqueueNDRangeKernel
