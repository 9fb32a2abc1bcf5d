"""Compiles, launches and times kernels on an OpenCL device."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import pyopencl as cl

from routetune.backends.kernel.arrays import Bytes
from routetune.backends.kernel.description import Kernel, Launch
from routetune.backends.kernel.device import KernelDevice, Launcher, Limits, LocalBytes, Program
from routetune.backends.kernel.sizes import in_three
from routetune.backends.opencl.signature import check_signature
from routetune.errors import MachineError, RouteError, nearest

_LEAST_FLUSH = 128 << 20  # some drivers report their first cache, and not their largest
_BUILD_VARIABLES = ("PYOPENCL_BUILD_OPTIONS", "POCL_EXTRA_BUILD_FLAGS", "POCL_WORK_GROUP_METHOD")


class OpenCLDevice(KernelDevice):
    def __init__(self, card: Any) -> None:
        self.card = card
        self.name, self.units = card.name.strip(), card.max_compute_units
        self.limits = Limits(
            card.max_work_group_size, in_three(card.max_work_item_sizes), card.local_mem_size
        )
        try:
            self.context = cl.Context([card])
            profiling = cl.command_queue_properties.PROFILING_ENABLE
            self.queue = cl.CommandQueue(self.context, properties=profiling)
        except cl.Error as error:
            raise MachineError(f"The OpenCL device {self.name} does not open: {error}") from error

    def environment(self) -> dict[str, str]:
        return {
            "device": self.name,
            "compute_units": str(self.units),
            "opencl": self.card.platform.version,
            "driver": self.card.driver_version,
        } | {name.lower(): os.environ[name] for name in _BUILD_VARIABLES if name in os.environ}

    @contextmanager
    def assigning_blame(self) -> Iterator[None]:
        """A lost device looks like a faulty kernel, until the default launch fails as well."""
        try:
            yield
        except cl.Error as error:
            raise RouteError(str(error)) from error

    def compile(self, source: str, kernel: Kernel) -> bytes:
        return source.encode()

    def load(self, image: bytes, kernel: Kernel) -> Program:
        program = cl.Program(self.context, image.decode())
        try:
            program.build([*kernel.options, "-cl-kernel-arg-info"])
        except cl.Error as error:
            # PyOpenCL puts the call's name before the compiler's log, and the options after it.
            log = str(error).partition(">:\n")[2].rpartition("(options:")[0].strip()
            raise RouteError(f"The kernel does not compile:\n{log or error}") from error
        compiled = {one.function_name: one for one in program.all_kernels()}
        if kernel.entry not in compiled:
            hint = nearest(kernel.entry, compiled)
            raise RouteError(f"kernel.entry: the source has no kernel '{kernel.entry}'. {hint}")
        check_signature(entry := compiled[kernel.entry], kernel)
        return Program(self._limits_of(entry), partial(_Launcher, self, entry))

    def _limits_of(self, compiled: Any) -> Limits:
        asked = cl.kernel_work_group_info
        threads, own_bytes, required = (
            compiled.get_work_group_info(what, self.card)
            for what in (asked.WORK_GROUP_SIZE, asked.LOCAL_MEM_SIZE, asked.COMPILE_WORK_GROUP_SIZE)
        )
        if own_bytes > self.limits.local_bytes:
            raise RouteError(f"The kernel declares {own_bytes} bytes of local memory, too many.")
        return replace(
            self.limits,
            threads=threads,
            local_bytes=self.limits.local_bytes - own_bytes,
            required=tuple(required) if any(required) else (),
        )

    def upload(self, content: Bytes, memory: Any = None) -> Any:
        if memory is None:
            memory = cl.Buffer(self.context, cl.mem_flags.READ_WRITE, content.size)
        cl.enqueue_copy(self.queue, memory, content)
        return memory

    def download(self, memory: Any, size: int) -> Bytes:
        content = np.empty(size, np.uint8)
        cl.enqueue_copy(self.queue, content, memory)
        return content

    def copy(self, source: Any, target: Any, size: int) -> None:
        cl.enqueue_copy(self.queue, target, source, byte_count=size)

    def flush_cache(self) -> None:
        cl.enqueue_fill_buffer(
            self.queue, self._flush_buffer, np.ones(1, np.uint32), 0, self._flush_buffer.size
        )

    @cached_property
    def _flush_buffer(self) -> Any:
        size = max(2 * self.card.global_mem_cache_size, _LEAST_FLUSH)
        size = min(size, self.card.max_mem_alloc_size) // 4 * 4
        return cl.Buffer(self.context, cl.mem_flags.READ_WRITE, size)


class _Launcher(Launcher):
    def __init__(
        self, device: OpenCLDevice, entry: Any, arguments: Sequence[Any], launch: Launch
    ) -> None:
        # A kernel object holds its arguments, so each launcher needs its own. That is no compile.
        own = cl.Kernel(entry.program, entry.function_name)
        for place, argument in enumerate(arguments):
            if isinstance(argument, LocalBytes):
                argument = cl.LocalMemory(argument.size)
            own.set_arg(place, argument.tobytes() if isinstance(argument, np.ndarray) else argument)
        self._device, self._compiled = device, own
        self._global = tuple(launch.global_size)
        self._local = tuple(launch.local_size) if launch.local_size else None

    def run(self) -> None:
        self._enqueue().wait()

    def time(self, launches: int, cold: bool, restore: Callable[[], None] | None) -> float:
        events = []
        for _ in range(launches):
            if restore:
                restore()
            if cold:
                self._device.flush_cache()
            events.append(self._enqueue())
        cl.wait_for_events(events)
        return float(sum(event.profile.end - event.profile.start for event in events) / 1e6)

    def _enqueue(self) -> Any:
        queue = self._device.queue
        return cl.enqueue_nd_range_kernel(queue, self._compiled, self._global, self._local)
