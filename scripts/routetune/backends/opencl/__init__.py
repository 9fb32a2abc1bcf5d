"""Tunes an OpenCL kernel, through PyOpenCL."""

from routetune.backends.kernel import KernelPlugin


class Plugin(KernelPlugin):
    implementation = "routetune.backends.opencl.backend:OpenCL"
    suffix, libraries = ".cl", ("pyopencl",)
    remedy = "Run pip install '.[opencl]' in a clone of routetune."
    example_source = "__kernel void add_one(__global float *x, int n) { x[get_global_id(0)]++; }"
