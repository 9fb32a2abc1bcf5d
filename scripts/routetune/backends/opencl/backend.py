"""The opencl back end."""

from functools import cached_property

from routetune.backends.kernel.backend import KernelBackend
from routetune.backends.kernel.device import KernelDevice


class OpenCL(KernelBackend):
    # A driver's binaries are its own affair, so the source is the program.
    source_file = program_file = "kernel.cl"
    beside_engine = (*KernelBackend.beside_engine, source_file)

    @cached_property
    def device(self) -> KernelDevice:
        from routetune.backends.opencl.choice import choose_device
        from routetune.backends.opencl.device import OpenCLDevice

        wanted = self.settings.options.get("kernel", {}).get("device", "")
        return OpenCLDevice(choose_device(wanted, self.settings.threads))
