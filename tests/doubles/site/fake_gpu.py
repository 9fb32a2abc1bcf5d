"""The machine behind the doubles. Tests change the attributes of `gpu` to set a scene.

Work on a stream is carried out only once something waits for it, so a missing wait shows.
"""

import ctypes
import os

import numpy as np


class Misuse(AssertionError):
    """A call that the real library would refuse, crash on, or answer with rubbish."""


class DriverFault(Exception):
    """An error of the driver, which each double reports in its library's own way."""


def require(condition, message):
    if not condition:
        raise Misuse(message)


class Strict:
    """Refuses to set a public attribute that the class does not declare."""

    def __setattr__(self, name, value):
        if not name.startswith("_") and not hasattr(type(self), name):
            raise AttributeError(f"'{type(self).__name__}' object has no attribute '{name}'")
        super().__setattr__(name, value)


class Queue:
    """A stream."""

    def __init__(self):
        self.waiting = []
        self.captured = None  # a list while capturing
        self.spoilt = False

    def put(self, label, work):
        (self.waiting if self.captured is None else self.captured).append((label, work))

    def drain(self):
        if self.captured is not None:
            self.spoilt = True
            raise DriverFault("operation not permitted when stream is capturing")
        while self.waiting:
            label, work = self.waiting.pop(0)
            gpu.history.append(label)
            try:
                work()
            except DriverFault as fault:
                gpu.fault, self.waiting = str(fault), []
                raise


class Gpu:
    def __init__(self):
        scene = os.environ.get("FAKE_GPU_FAULT")
        self.name = os.environ.get("FAKE_GPU_NAME", "Fake GPU")
        self.compute_capability = (9, 0)
        self.has_driver = scene != "no-driver"
        self.present = scene != "no-device" and os.environ.get("CUDA_VISIBLE_DEVICES") != ""
        self.lost = False
        self.fault = None  # once set, every call fails with it
        self.bus_id = "0000:3B:00.0"
        self.l2_bytes = 4096
        self.total_bytes = 1 << 30
        self.has_nvml = True
        self.unsupported = set()  # NVML queries
        self.top_mhz = self.mhz = 2000
        self.clock_reasons = 0
        self.mig = False
        self.pids = [os.getpid()]
        self.percents = None  # by pid, each one's recent use, if the driver tells it
        self.narrows_int64 = False
        self.faulty_kernels = False
        self.clock_ms = 0.0
        self.history = []  # the labels of all the work carried out
        self.contexts = 0
        self.queues = {}
        self.graphs = set()  # and executable graphs
        self.held = {}  # bytes, by the id of an engine or a context
        self.memory = {}
        self.pinned = {}
        self._next_address = 0x7000_0000_0000_0000

    def check(self):
        require(self.contexts, "no CUDA context is current")
        if self.lost or self.fault:
            raise DriverFault(self.fault or "unspecified launch failure")

    def queue(self, handle):
        require(type(handle) is int and handle in self.queues, f"{handle!r} is no stream handle")
        return self.queues[handle]

    def used_bytes(self):
        return sum(self.held.values()) + sum(block.size for block in self.memory.values())

    def fits(self, size):
        return self.used_bytes() + size <= self.total_bytes

    def allocate(self, size):
        self._not_capturing()
        if size <= 0:
            raise DriverFault("invalid argument")
        if not self.fits(size):
            raise DriverFault("out of memory")
        address = self._next_address
        self._next_address += (size // 256 + 2) * 256
        self.memory[address] = np.full(size, 0xAB, np.uint8)
        return address

    def free(self, address):
        self._not_capturing()
        if not self.fault:
            for queue in self.queues.values():
                queue.drain()
        del self.memory[address]

    def at(self, address, size):
        """Memory as a kernel sees it."""
        block = self.memory.get(address, self.pinned.get(address))
        if block is None or block.size < size:
            raise DriverFault("an illegal memory access was encountered")
        return block[:size]

    def on_host(self, address, size):
        require(address and address not in self.memory, "the host cannot reach this address")
        require(address not in self.pinned or self.pinned[address].size >= size, "too few bytes")
        return np.ctypeslib.as_array((ctypes.c_uint8 * size).from_address(address))

    def _not_capturing(self):
        require(all(q.captured is None for q in self.queues.values()), "a stream is capturing")


gpu = Gpu()
