"""Loads, launches and times kernels on an NVIDIA GPU."""

import os
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pycuda.driver as cuda

from routetune.backends.cuda import nvcc
from routetune.backends.gpu.device import Device
from routetune.backends.gpu.graph import AVAILABLE
from routetune.backends.gpu.memory import DeviceBuffer
from routetune.backends.gpu.timer import Timer
from routetune.backends.kernel.arrays import Bytes
from routetune.backends.kernel.description import Kernel, Launch
from routetune.backends.kernel.device import KernelDevice, Launcher, Limits, LocalBytes, Program
from routetune.backends.kernel.sizes import in_three
from routetune.errors import RouteError
from routetune.measure.records import TimingRecord

_BUILD_VARIABLES = ("NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS")


class CudaDevice(KernelDevice):
    def __init__(self, gpu: Device, cubins: Path) -> None:
        self.gpu, self._cubins = gpu, cubins
        self.name, self.units = gpu.name, gpu.multiprocessors
        self.stream, self._modules = cuda.Stream(), list[Any]()

        def most(what: str) -> int:
            return int(gpu.card.get_attribute(getattr(cuda.device_attribute, f"MAX_{what}")))

        self.limits = Limits(
            threads=most("THREADS_PER_BLOCK"),
            local_size=tuple(most(f"BLOCK_DIM_{axis}") for axis in "XYZ"),
            local_bytes=most("SHARED_MEMORY_PER_BLOCK"),
            groups=tuple(most(f"GRID_DIM_{axis}") for axis in "XYZ"),
        )

    def environment(self) -> dict[str, str]:
        found = {"nvcc": nvcc.version(), "cuda_graphs": "on" if AVAILABLE else "off"}
        flags = {name.lower(): os.environ[name] for name in _BUILD_VARIABLES if name in os.environ}
        return self.gpu.environment() | found | flags

    def assigning_blame(self) -> AbstractContextManager[None]:
        return self.gpu.assigning_blame()

    def compile(self, source: str, kernel: Kernel) -> bytes:
        architecture = f"sm_{self.gpu.compute_capability.replace('.', '')}"
        return nvcc.cubin(source, architecture, kernel.options, self._cubins)

    def load(self, image: bytes, kernel: Kernel) -> Program:
        module = cuda.module_from_buffer(image)
        try:
            function = module.get_function(kernel.entry)
        except cuda.LogicError as error:
            raise RouteError(
                f"kernel.entry: the source has no kernel '{kernel.entry}' ({error}). "
                'Declare it extern "C", or give its mangled name.'
            ) from error
        self._modules.append(module)  # which is unloaded with the last reference to it
        asked = cuda.function_attribute
        limits = replace(
            self.limits,
            threads=function.get_attribute(asked.MAX_THREADS_PER_BLOCK),
            local_bytes=self.limits.local_bytes - function.get_attribute(asked.SHARED_SIZE_BYTES),
        )
        return Program(limits, partial(_Launcher, self, function))

    def upload(self, content: Bytes, memory: Any = None) -> Any:
        memory = memory or DeviceBuffer(self.stream)
        memory.write(content)
        return memory

    def download(self, memory: Any, size: int) -> Bytes:
        content: Bytes = memory.read(size)
        return content

    def copy(self, source: Any, target: Any, size: int) -> None:
        cuda.memcpy_dtod_async(target.reserve(size), source.reserve(size), size, self.stream)


class _Launcher(Launcher):
    def __init__(
        self, device: CudaDevice, function: Any, arguments: Sequence[Any], launch: Launch
    ) -> None:
        assert launch.local_size, "prepare has made sure of a default"
        self._device, self._function = device, function
        self._parameters = [_parameter(one) for one in arguments if not isinstance(one, LocalBytes)]
        sizes = zip(launch.global_size, launch.local_size, strict=True)
        self._geometry = {
            "grid": in_three([extent // size for extent, size in sizes]),
            "block": in_three(launch.local_size),
            "shared": sum(one.size for one in arguments if isinstance(one, LocalBytes)),
        }
        self._timer: Timer | None = None

    def run(self) -> None:
        self._enqueue()
        self._device.stream.synchronize()

    def time(self, launches: int, cold: bool, restore: Callable[[], None] | None) -> float | None:
        if self._timer is None:
            self._timer = Timer(self._device.gpu, self._device.stream, self._enqueue, restore)
        return self._timer.time(launches, cold)

    def notes(self) -> TimingRecord:
        return self._timer.notes() if self._timer else {}

    def free(self) -> None:
        with suppress(cuda.Error):  # after a faulty kernel, whose error is already on its way up
            if self._timer:
                self._timer.free()

    def _enqueue(self) -> None:
        self._function(*self._parameters, **self._geometry, stream=self._device.stream)


def _parameter(argument: Any) -> Any:
    if isinstance(argument, DeviceBuffer):
        return np.uintp(argument.reserve(0))
    # PyCUDA packs no half-precision number, but the same bits as an integer do as well.
    return argument.view(f"u{argument.itemsize}")[()]
