"""Kernel launches whose arguments are set by name, once, and the buffers that they use."""

from collections.abc import Mapping
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from pynn._util.errors import DeviceError
from pynn._util.types import Array
from pynn.backends.opencl.devices import opencl
from pynn.backends.opencl.enqueuing import NO_STEP, Launch
from pynn.backends.opencl.queue import Queue

GENERAL_SOURCES = ("elementwise.cl", "sliding.cl", "normalization.cl", "training.cl")
MOST_INDEX = 2**31 - 1


class Slot(NamedTuple):
    """An argument that `Launches.bind` fills in, as it does any that a launch leaves out."""

    name: str


class GroupTooLargeError(Exception):
    """A compiled kernel allows fewer work-items than its launch needs."""

    def __init__(self, allowed: int) -> None:
        self.allowed = allowed


@cache
def _argument_names(program: Any, name: str) -> list[str]:
    kernel = opencl().Kernel(program, name)
    return [kernel.get_arg_info(i, opencl().kernel_arg_info.NAME) for i in range(kernel.num_args)]


class Launches:
    """For up to `models` models, in work-groups of up to `most_items`."""

    def __init__(self, queue: Queue, dtype: np.dtype[Any], models: int, most_items: int) -> None:
        self.queue, self.device, self.dtype = queue, queue.device, dtype
        self.models, self.most_items = models, most_items
        if most_items < 16:
            raise DeviceError(
                f"{self.device.name} allows work-groups of {most_items}; pynn needs 16"
            )
        self.side = next(side for side in (16, 8, 4) if side * side <= most_items)
        self.group = self.side**2
        self.stages: list[list[Launch]] = [[]]  # the host has work to do between stages
        self.size = 0  # bytes of device memory
        self._buffers: dict[object, Any] = {}
        self._slots: dict[str, list[tuple[Any, int]]] = {}

    def buffer(self, name: object, count: int) -> Any:
        """`count` values for each model. Tiles share it by name, so the largest must ask first."""
        if name not in self._buffers:
            count *= self.models
            if count > MOST_INDEX:
                raise DeviceError(f"a buffer of {count:,} values is past OpenCL's 32-bit indices")
            self.size += count * self.dtype.itemsize
            if self.size > self.device.memory_bytes:
                raise DeviceError(
                    f"{self.device.name} has too little memory: the job needs more than its "
                    f"{self.device.memory_bytes / 2**20:,.0f} MiB"
                )
            self._buffers[name] = self.queue.allocate(count * self.dtype.itemsize)
        return self._buffers[name]

    def constant(self, name: object, array: Array) -> Any:
        if name not in self._buffers:
            self._buffers[name] = self.queue.upload(array)
        return self._buffers[name]

    def compiled(self, *sources: str, **constants: float) -> Any:
        bits = 8 * self.dtype.itemsize
        return self.device.program(sources, REAL_BITS=bits, SIDE=self.side, **constants)

    def kernel(self, name: str, program: Any, items: int, arguments: Mapping[str, Any]) -> Any:
        program = program or self.compiled(*GENERAL_SOURCES)
        kernel, names = opencl().Kernel(program, name), _argument_names(program, name)
        if (allowed := self.device.most_items_of(kernel)) < items:
            raise GroupTooLargeError(allowed)
        if unknown := arguments.keys() - names:
            raise TypeError(f"the kernel {name} takes no {', '.join(sorted(unknown))}")
        for place, each in enumerate(names):
            argument = arguments.get(each, Slot(each))
            if isinstance(argument, Slot):
                self._slots.setdefault(argument.name, []).append((kernel, place))
            else:
                kernel.set_arg(place, self._typed(argument))
        return kernel

    def add(
        self,
        name: str,
        groups: int,
        /,
        program: Any = None,
        items: int = 0,
        rounds: int = 0,
        **arguments: Any,
    ) -> None:
        """Launches `groups` work-groups of a general kernel, or of `items` items of `program`'s.

        Given `rounds`, it runs so many times, and STEP tells it which. In a kernel that takes
        `members`, STEP is the batch's number.
        """
        program, items = program or self.compiled(*GENERAL_SOURCES), items or self.group
        if groups:
            kernel = self.kernel(name, program, items, arguments)
            follows_batch = "members" in _argument_names(program, name)
            steps = range(rounds) or [None if follows_batch else NO_STEP]
            self.stages[-1] += [Launch(kernel, groups, items, step) for step in steps]

    def each(self, name: str, count: int, /, **arguments: Any) -> None:
        """Launches one work-item for each of a model's `count` results."""
        self.add(name, -(-count // self.group), count=count, **arguments)

    def bind(self, values: Mapping[str, Any]) -> None:
        for name, places in self._slots.items():
            value = self._typed(values[name])
            for kernel, place in places:
                kernel.set_arg(place, value)

    def _typed(self, argument: Any) -> Any:
        if isinstance(argument, int):
            return np.int32(argument)
        return self.dtype.type(argument) if isinstance(argument, float) else argument
