"""The cuda back end."""

from functools import cached_property

from routetune.backends.base import Workload
from routetune.backends.gpu.device import open_device
from routetune.backends.kernel.backend import KernelBackend
from routetune.backends.kernel.device import KernelDevice
from routetune.errors import ConfigError


class Cuda(KernelBackend):
    source_file, program_file = "kernel.cu", "kernel.cubin"
    beside_engine = (*KernelBackend.beside_engine, source_file, program_file)

    def prepare(self) -> Workload:
        workload = super().prepare()
        if not workload.details["local_size"]:
            raise ConfigError(
                "CUDA's driver chooses no block size, so give the one to beat as kernel.local_size."
            )
        if "device" in self.settings.options["kernel"]:
            raise ConfigError("kernel.device is for OpenCL. Choose with CUDA_VISIBLE_DEVICES.")
        return workload

    @cached_property
    def device(self) -> KernelDevice:
        gpu = open_device()
        from routetune.backends.cuda.device import CudaDevice  # it needs the driver

        return CudaDevice(gpu, self.scratch / "cubins")
