"""Hands launches to the driver. For a small model, this is most of a step's time."""

import ctypes
import sys
from functools import cache, lru_cache
from typing import Any, NamedTuple

from pynn.backends.opencl.devices import opencl

NO_STEP = -1


class Launch(NamedTuple):
    kernel: Any
    groups: int  # for each model
    items: int
    step: int | None = NO_STEP  # the STEP of prelude.cl; None stands for the batch's number

    def ranges(self, models: int, batch_number: int) -> tuple[tuple[int, int, int], ...]:
        """The global size, the local size and the offset."""
        step = batch_number if self.step is None else self.step
        return (self.groups * self.items, models, 1), (self.items, 1, 1), (0, 0, step + 1)


def enqueue(commands: Any, launches: list[Launch], models: int, batch_number: int) -> None:
    bare, queue = _without_events(), commands.int_ptr
    for launch in launches:
        ranges = launch.ranges(models, batch_number)
        whole, group, offset = _in_c(ranges)
        if bare(queue, launch.kernel.int_ptr, 3, offset, whole, group, 0, None, None):
            opencl().enqueue_nd_range_kernel(commands, launch.kernel, *ranges)  # names the error


@cache
def _without_events() -> Any:
    """PyOpenCL asks for an event with each launch, which costs more than the launch itself."""
    library = ctypes.CDLL("OpenCL" if sys.platform == "win32" else opencl()._cl.__file__)
    function, pointer, count = library.clEnqueueNDRangeKernel, ctypes.c_void_p, ctypes.c_uint32
    function.argtypes = [pointer, pointer, count, *[pointer] * 3, count, pointer, pointer]
    return function


@lru_cache(4096)
def _in_c(ranges: tuple[tuple[int, int, int], ...]) -> list[Any]:
    return [(ctypes.c_size_t * 3)(*each) for each in ranges]
