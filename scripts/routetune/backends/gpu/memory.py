"""Memory that grows to fit. It holds bare bytes, since PyCUDA knows no bfloat16 or fp8."""

from typing import Any

import numpy as np
import pycuda.driver as cuda
from numpy.typing import NDArray

Bytes = NDArray[np.uint8]


class DeviceBuffer:
    def __init__(self, stream: Any) -> None:
        self._stream = stream
        self._allocation: Any = None
        self._capacity = 0

    def reserve(self, size: int) -> int:
        """The address of at least `size` bytes, never null. Growing loses the content."""
        size = max(size, 1)
        if size > self._capacity:
            self.free()
            self._allocation = cuda.mem_alloc(size)
            self._capacity = size
        return int(self._allocation)

    def write(self, content: Bytes) -> int:
        """Gives the address."""
        address = self.reserve(content.size)
        if content.size:
            cuda.memcpy_htod_async(address, content, self._stream)
            self._stream.synchronize()
        return address

    def read(self, size: int) -> Bytes:
        """The first bytes, once the stream's work is done."""
        content = np.empty(size, np.uint8)
        if size:
            cuda.memcpy_dtoh_async(content, int(self._allocation), self._stream)
        self._stream.synchronize()
        return content

    def free(self) -> None:
        allocation, self._allocation, self._capacity = self._allocation, None, 0
        if allocation is not None:
            allocation.free()


class HostBuffer:
    """Page-locked, so that the GPU and a captured copy can reach it at the same address."""

    def __init__(self, stream: Any) -> None:
        self._stream = stream
        self._content: Bytes = np.empty(0, np.uint8)

    def reserve(self, size: int) -> int:
        size = max(size, 1)
        if size > self._content.size:
            self._content = cuda.pagelocked_empty(size, np.uint8)
        return int(self._content.ctypes.data)

    def write(self, content: Bytes) -> int:
        self._stream.synchronize()
        address = self.reserve(content.size)
        self._content[: content.size] = content
        return address

    def read(self, size: int) -> Bytes:
        self._stream.synchronize()
        return self._content[:size].copy()

    def free(self) -> None:
        self._content = np.empty(0, np.uint8)


Buffer = DeviceBuffer | HostBuffer
