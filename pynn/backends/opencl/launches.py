"""A list of kernel launches whose arguments are set once, and the buffers that they use."""

from typing import Any, NamedTuple

import numpy as np

from pynn.arrays import Array
from pynn.backends.opencl.devices import Device, opencl
from pynn.errors import DeviceError

GENERAL_SOURCES = ("products.cl", "layers.cl", "training.cl")
MOST_INDEX = 2**31 - 1


class Slot(NamedTuple):
    """An argument that is filled in for each job, by `Launches.bind`."""

    name: str


def allocate(device: Device, size: int, content: Array | None = None) -> Any:
    """A buffer of `size` bytes."""
    if size > device.buffer_bytes:
        raise DeviceError(
            f"{device.name} has too little memory: the job needs a buffer of "
            f"{size / 2**20:,.1f} MiB, and the device allows {device.buffer_bytes / 2**20:,.1f} MiB"
        )
    cl = opencl()
    if content is None or not size:
        return cl.Buffer(device.context, cl.mem_flags.READ_WRITE, max(size, 8))
    flags = cl.mem_flags.READ_WRITE | cl.mem_flags.COPY_HOST_PTR
    return cl.Buffer(device.context, flags, hostbuf=content)


def upload(device: Device, array: Array | None) -> Any:
    return None if array is None else allocate(device, array.nbytes, np.ascontiguousarray(array))


class Launches:
    def __init__(self, device: Device, dtype: np.dtype[Any]) -> None:
        self.device, self.dtype, self.group = device, dtype, device.side**2
        self.launches: list[tuple[Any, tuple[int], tuple[int]]] = []
        self._buffers: dict[object, Any] = {}
        self._slots: list[tuple[Any, int, str]] = []

    @property
    def size(self) -> int:
        """Bytes of device memory."""
        return sum(buffer.size for buffer in self._buffers.values())

    def buffer(self, name: object, count: int) -> Any:
        """Room for `count` values. Tiles share it by name, so the largest must ask first."""
        if name not in self._buffers:
            if count > MOST_INDEX:
                raise DeviceError(f"a buffer of {count:,} values is past OpenCL's 32-bit indices")
            self._buffers[name] = allocate(self.device, count * self.dtype.itemsize)
            if self.size > self.device.memory_bytes:
                raise DeviceError(
                    f"{self.device.name} has too little memory: the job needs more than its "
                    f"{self.device.memory_bytes / 2**20:,.0f} MiB"
                )
        return self._buffers[name]

    def constant(self, name: object, array: Array) -> Any:
        if name not in self._buffers:
            self._buffers[name] = upload(self.device, array)
        return self._buffers[name]

    def compiled(self, sources: tuple[str, ...], **constants: int) -> Any:
        return self.device.program(sources, REAL_BITS=8 * self.dtype.itemsize, **constants)

    def add(
        self, name: str, groups: int, *arguments: Any, program: Any = None, items: int = 0
    ) -> None:
        """Launches `groups` work-groups of a general kernel, or of `items` items of `program`'s."""
        kernel = opencl().Kernel(program or self.compiled(GENERAL_SOURCES), name)
        for place, argument in enumerate(arguments):
            if isinstance(argument, Slot):
                self._slots.append((kernel, place, argument.name))
            else:
                kernel.set_arg(place, self._typed(argument))
        items = items or self.group
        if groups:
            self.launches.append((kernel, (groups * items,), (items,)))

    def each(self, name: str, count: int, *arguments: Any) -> None:
        """Launches one work-item for each of `count` results."""
        self.add(name, -(-count // self.group), count, *arguments)

    def bind(self, values: dict[str, Any]) -> None:
        """Slots that `values` leaves out become NULL."""
        for kernel, place, name in self._slots:
            kernel.set_arg(place, self._typed(values.get(name)))

    def enqueue(self, queue: Any, times: int = 1) -> None:
        enqueue = opencl().enqueue_nd_range_kernel
        for _ in range(times):
            for kernel, total, local in self.launches:
                enqueue(queue, kernel, total, local)

    def _typed(self, argument: Any) -> Any:
        if isinstance(argument, int):
            return np.int32(argument)
        return self.dtype.type(argument) if isinstance(argument, float) else argument
