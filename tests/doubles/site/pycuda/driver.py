import atexit
import enum
import os
import sys
from contextlib import contextmanager

import fake_kernels
import numpy as np
from fake_gpu import DriverFault, Queue, Strict, gpu, require

if not gpu.has_driver:
    raise ImportError("libcuda.so.1: cannot open shared object file: No such file or directory")

_initialized = False


class Error(Exception):
    pass


class MemoryError(Error):
    pass


class LogicError(Error):
    pass


class RuntimeError(Error):
    pass


_LIMITS = {
    "MAX_THREADS_PER_BLOCK": 1024,
    "MAX_SHARED_MEMORY_PER_BLOCK": 49152,
    **{"MAX_BLOCK_DIM_X": 1024, "MAX_BLOCK_DIM_Y": 1024, "MAX_BLOCK_DIM_Z": 64},
    **{"MAX_GRID_DIM_X": 2**31 - 1, "MAX_GRID_DIM_Y": 65535, "MAX_GRID_DIM_Z": 65535},
}
device_attribute = enum.Enum(
    "device_attribute", ["L2_CACHE_SIZE", "MULTIPROCESSOR_COUNT", *_LIMITS]
)
function_attribute = enum.Enum("function_attribute", ["MAX_THREADS_PER_BLOCK", "SHARED_SIZE_BYTES"])


@contextmanager
def _call(name):
    try:
        gpu.check()
        yield
    except DriverFault as fault:
        kind = MemoryError if str(fault) == "out of memory" else LogicError
        raise kind(f"{name} failed: {fault}") from None


@atexit.register
def _abort_if_pushed():
    if gpu.contexts:
        print("PyCUDA would abort: a context is still pushed.", file=sys.stderr, flush=True)
        os._exit(134)


def init():
    global _initialized
    if not gpu.present:
        raise RuntimeError("cuInit failed: no CUDA-capable device is detected")
    _initialized = True


def get_driver_version():
    return 13020


class Device(Strict):
    def __init__(self, ordinal):
        require(_initialized, "init() comes first")
        require(ordinal == 0, "a job sees one device")

    def name(self):
        return gpu.name

    def compute_capability(self):
        return gpu.compute_capability

    def pci_bus_id(self):
        return gpu.bus_id

    def get_attribute(self, attribute):
        own = {"L2_CACHE_SIZE": gpu.l2_bytes, "MULTIPROCESSOR_COUNT": 16}
        return (_LIMITS | own)[attribute.name]

    def retain_primary_context(self):
        return Context()


class Context(Strict):
    def push(self):
        gpu.contexts += 1

    @staticmethod
    def pop():
        require(gpu.contexts, "no context is pushed")
        gpu.contexts -= 1


class Stream(Strict):
    def __init__(self):
        with _call("cuStreamCreate"):
            self._handle = 0x100 + len(gpu.queues)
            self._queue = gpu.queues[self._handle] = Queue()

    @property
    def handle(self):
        return self._handle

    def synchronize(self):
        with _call("cuStreamSynchronize"):
            self._queue.drain()


class Event(Strict):
    def __init__(self):
        with _call("cuEventCreate"):
            self._queue = self._ms = None

    def record(self, stream):
        with _call("cuEventRecord"):
            self._queue, self._ms, self._asked = stream._queue, None, False
            self._queue.put("event", lambda: setattr(self, "_ms", gpu.clock_ms))
        return self

    def query(self):
        """Never done when first asked."""
        with _call("cuEventQuery"):
            if self._asked:
                self._queue.drain()
            self._asked = True
        return self._ms is not None

    def time_since(self, start):
        require(None not in (start._ms, self._ms), "an event has not happened yet")
        return round(self._ms - start._ms, 6)


class DeviceAllocation(Strict):
    def __init__(self, address):
        self._address = address

    def __int__(self):
        return self._address

    def free(self):
        require(self._address in gpu.memory, "freed twice")
        gpu.free(self._address)


def mem_alloc(size):
    require(type(size) is int, "Boost.Python takes a plain int")
    with _call("cuMemAlloc"):
        return DeviceAllocation(gpu.allocate(size))


def mem_get_info():
    with _call("cuMemGetInfo"):
        return gpu.total_bytes - gpu.used_bytes(), gpu.total_bytes


def pagelocked_empty(shape, dtype):
    require(np.prod(shape) > 0, "no empty page-locked memory")
    with _call("cuMemHostAlloc"):
        array = np.empty(shape, dtype)
    gpu.pinned[array.ctypes.data] = _bytes(array)
    return array


def memcpy_htod_async(dest, src, stream):
    content = _bytes(src)
    with _call("cuMemcpyHtoDAsync"):
        stream._queue.put("copy in", lambda: np.copyto(gpu.at(dest, content.size), content))


def memcpy_dtoh_async(dest, src, stream):
    content = _bytes(dest)
    with _call("cuMemcpyDtoHAsync"):
        stream._queue.put("copy out", lambda: np.copyto(content, gpu.at(src, content.size)))


def memcpy_dtod_async(dest, src, size, stream):
    with _call("cuMemcpyDtoDAsync"):
        stream._queue.put("copy", lambda: np.copyto(gpu.at(dest, size), gpu.at(src, size)))


class Module(Strict):
    def __init__(self, image):
        self._image = image

    def get_function(self, name):
        with _call("cuModuleGetFunction"):
            if name.encode() not in self._image:
                raise DriverFault("named symbol not found")
        return Function(name)


def module_from_buffer(buffer):
    require(type(buffer) is bytes, "an image is bytes")
    with _call("cuModuleLoadDataEx"):
        if not fake_kernels.is_whole(buffer):
            raise DriverFault("device kernel image is invalid")
    return Module(buffer)


class Function(Strict):
    def __init__(self, name):
        self._name = name

    def get_attribute(self, attribute):
        return {"MAX_THREADS_PER_BLOCK": 512, "SHARED_SIZE_BYTES": 0}[attribute.name]

    def __call__(self, *args, grid, block, shared, stream):
        require(all(isinstance(arg, np.number) for arg in args), "a parameter has no C type")
        for sizes in (grid, block):
            require(type(sizes) is tuple and [*map(type, sizes)] == [int] * 3, "three plain ints")
        with _call("cuLaunchKernel"):
            if np.prod(block) > 512 or shared > _LIMITS["MAX_SHARED_MEMORY_PER_BLOCK"]:
                raise DriverFault("too many resources requested for launch")
            stream._queue.put("kernel", lambda: fake_kernels.run(self._name, grid, block, args))


def memset_d8_async(dest, data, size, stream):
    def fill():
        gpu.at(dest, size)[:] = data
        gpu.clock_ms += 0.05

    with _call("cuMemsetD8Async"):
        stream._queue.put(f"fill {size}", fill)


def _bytes(array):
    view = memoryview(array)  # refuses the types of ml_dtypes, as the real copies do
    require(view.contiguous, "the array is not contiguous")
    return np.frombuffer(view, np.uint8)
