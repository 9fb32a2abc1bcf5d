"""Tunes a CUDA kernel, through nvcc and PyCUDA."""

from routetune.backends.kernel import KernelPlugin


class Plugin(KernelPlugin):
    implementation = "routetune.backends.cuda.backend:Cuda"
    suffix, libraries, needs_gpu = ".cu", ("pycuda",), True
    programs = (("nvcc", "--version"),)
    remedy = "Run `python -m routetune.backends.install cuda`, and put CUDA's nvcc on the PATH."
    example_source = 'extern "C" __global__ void add_one(float *x, int n) { x[threadIdx.x] += 1; }'

    @classmethod
    def advice(cls) -> str:
        from routetune.backends.install.plan import advice

        return advice("cuda")
