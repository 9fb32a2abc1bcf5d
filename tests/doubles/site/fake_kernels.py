"""What the tests' CUDA kernels do, by name, since the fake GPU runs no machine code."""

import math

import numpy as np
from fake_gpu import DriverFault, gpu


def is_whole(image):
    return image.startswith(b"\x7fELF") and len(image) > 64


def run(name, grid, block, arguments):
    threads = [groups * size for groups, size in zip(grid, block, strict=True)]
    _KERNELS[name](threads, block, *(argument.item() for argument in arguments))
    gpu.clock_ms += 0.5 * (1 + abs(math.log2(math.prod(block) / 32)))  # a warp is the best


def _floats(address, count):
    return gpu.at(address, 4 * count).view(np.float32)


def _transpose(threads, block, dst, src, width, height):
    columns = min(threads[0], width)
    source = _floats(src, width * height).reshape(height, width)
    _floats(dst, width * height).reshape(width, height)[:columns] = source.T[:columns]


def _add_one(threads, block, x, n):
    if block[0] == 8:
        raise DriverFault("an illegal memory access was encountered")
    _floats(x, min(threads[0], n))[:] += 2 if block[0] == 4 else 1


_KERNELS = {"transpose": _transpose, "add_one": _add_one}
