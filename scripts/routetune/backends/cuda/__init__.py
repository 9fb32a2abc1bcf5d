"""Tunes a CUDA kernel, through nvcc and PyCUDA."""

from routetune.backends.kernel import KernelPlugin


class Plugin(KernelPlugin):
    implementation = "routetune.backends.cuda.backend:Cuda"
    suffix, libraries, needs_gpu = ".cu", ("pycuda",), True
    remedy = "Run pip install '.[cuda]' in a clone of routetune."
