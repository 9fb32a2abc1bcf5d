"""All that the cuda and opencl back ends share: a kernel, its launch sizes and its trial."""
