"""Finds OpenCL devices, and compiles the kernels for them."""

import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from importlib import resources
from typing import Any

from pynn._util.errors import DeviceError
from pynn.backends.definitions import c_definitions
from pynn.backends.opencl.structures import c_structures


@cache
def opencl() -> Any:
    try:
        import pyopencl
    except ImportError as error:
        raise DeviceError(
            f"OpenCL needs PyOpenCL, which did not load ({error}). Install pynn's 'opencl' extra: "
            "pip install '.[opencl]' in the checkout."
        ) from error
    return pyopencl


@cache
def _first_process() -> int:
    """The process that first called OpenCL; a fork inherits the answer."""
    return os.getpid()


@contextmanager
def reporting(doing: str) -> Iterator[None]:
    """Surrounds every call of OpenCL, and turns its errors into pynn's."""
    cl = opencl()
    if os.getpid() != _first_process():
        raise DeviceError(
            "OpenCL cannot run in a fork of a process that has used it, because the driver's "
            "threads are left behind. Start workers with multiprocessing.get_context('spawn')."
        )
    try:
        yield
    except cl.MemoryError as error:
        raise DeviceError(f"the OpenCL device ran out of memory while {doing}: {error}") from error
    except cl.Error as error:
        raise DeviceError(f"OpenCL failed while {doing}: {error}") from error


def _devices() -> list[Any]:
    """GPUs first; among them, those with their own memory, then the largest."""
    cl = opencl()
    with reporting("looking for a runtime (install your card's driver, or PoCL for a CPU)"):
        found = [device for platform in cl.get_platforms() for device in platform.get_devices()]
        if not found:
            raise DeviceError("the OpenCL runtime has no devices: check your card's driver")
        return sorted(
            found,
            key=lambda d: (
                not d.type & cl.device_type.GPU,
                d.host_unified_memory,
                -d.global_mem_size,
            ),
        )


def describe_devices() -> list[str]:
    return [
        f"opencl:{number}  {device.name.strip()} ({device.platform.name}), "
        f"{device.global_mem_size / 2**30:.1f} GiB, "
        f"{'with' if 'cl_khr_fp64' in device.extensions else 'no'} float64"
        for number, device in enumerate(_devices())
    ]


class Device:
    """A context on one device, with the limits that size every launch."""

    def __init__(self, device: Any) -> None:
        self.name: str = device.name.strip()
        self.context = opencl().Context([device])
        self.is_gpu = bool(device.type & opencl().device_type.GPU)
        self.has_float64 = "cl_khr_fp64" in device.extensions
        # From the A100 on. A GeForce card's, with another minor number, are too slow at TF32.
        self.has_tensor_cores: bool = (
            "cl_nv_device_attribute_query" in device.extensions
            and 8 <= device.compute_capability_major_nv <= 10
            and device.compute_capability_minor_nv == 0
        )
        self.compute_units: int = device.max_compute_units
        self.local_bytes: int = device.local_mem_size
        self.memory_bytes: int = device.global_mem_size
        self.buffer_bytes: int = device.max_mem_alloc_size
        self.most_items: int = min(256, device.max_work_group_size, device.max_work_item_sizes[0])
        self._programs: dict[tuple[Any, ...], Any] = {}
        self._handle = device

    def program(self, files: tuple[str, ...], **constants: float) -> Any:
        key = (files, *constants.items())
        if key not in self._programs:
            folder = resources.files("pynn.backends.opencl") / "_sources"
            names = ("prelude.cl", "formulas.h", "activations.cl", *files)
            prelude, *rest = ((folder / name).read_text(encoding="utf-8") for name in names)
            source = "\n".join([prelude, c_definitions(), c_structures(), *rest])
            options = [f"-D{name}={value + 0!r}" for name, value in constants.items()]
            options += ["-cl-std=CL1.2", "-cl-kernel-arg-info", "-cl-denorms-are-zero", "-w"]
            if "REGISTERS" in constants and "cl_nv_compiler_options" in self._handle.extensions:
                options.append(f"-cl-nv-maxrregcount={constants['REGISTERS']}")
            program = opencl().Program(self.context, source)
            with warnings.catch_warnings(action="ignore", category=opencl().CompilerWarning):
                # PyOpenCL's cache keeps binaries, which lose the names of arguments.
                self._programs[key] = program.build(options, cache_dir=False)
        return self._programs[key]

    def most_items_of(self, kernel: Any) -> int:
        """A kernel that needs many registers may be allowed fewer work-items than the device."""
        size = opencl().kernel_work_group_info.WORK_GROUP_SIZE
        return int(kernel.get_work_group_info(size, self._handle))


def open_device(number: str) -> Device:
    """`number` is the text after "opencl:", and may be empty."""
    return _open(number or "0")


@cache
def _open(number: str) -> Device:
    devices = _devices()
    if not number.isdecimal() or int(number) >= len(devices):
        raise DeviceError(f"there is no opencl:{number}; there is {'; '.join(describe_devices())}")
    with reporting("opening the device"):
        return Device(devices[int(number)])
